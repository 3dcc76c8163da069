"""Fingerprints stay put. A change that moves one must raise RULES_VERSION, and only then this file."""

import hashlib
import json
from pathlib import Path

import pytest
import xxhash

import spanlock
from spanlock.run.canonical import RULES_VERSION, canonical_bytes
from spanlock.run.content import content_of
from spanlock.run.privacy.sealing import Key
from spanlock.run.privacy.secrets import placeholder
from support.spans import TRACES

VECTORS = json.loads(Path(__file__).with_name("fingerprints.json").read_text("utf-8"))


def test_the_vectors_are_of_todays_rules():
    assert VECTORS["rules_version"] == RULES_VERSION


@pytest.mark.parametrize("vector", VECTORS["values"], ids=lambda vector: vector["json"])
def test_a_value(vector):
    content = content_of(json.loads(vector["json"]))
    assert canonical_bytes(content.data).decode() == vector["canonical"]
    assert (
        content.fingerprint()
        == vector["fingerprint"]
        == xxhash.xxh3_128_hexdigest(vector["canonical"].encode())
    )


def test_a_keyed_fingerprint_and_a_placeholder():
    keyed = VECTORS["keyed"]
    by_the_manual = hashlib.blake2b(
        keyed["fingerprint"].encode(),
        key=hashlib.blake2b(keyed["key"].encode()).digest(),
        digest_size=16,
    )
    assert (
        Key(keyed["key"]).sign(keyed["fingerprint"]) == keyed["signed"] == by_the_manual.hexdigest()
    )
    assert Key(keyed["key"]).id == keyed["key_id"]
    assert placeholder(VECTORS["scrubbed"]["value"]) == VECTORS["scrubbed"]["placeholder"]


def test_every_dialect_gives_the_runs_that_it_gave():
    def hashes(name):
        return [run.manifest.content_hash for run in spanlock.load_all(TRACES / name)]

    assert {name: hashes(name) for name in VECTORS["runs"]} == VECTORS["runs"]
