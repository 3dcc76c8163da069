"""Each fast path gives what the plain one does."""

import json
import pickle
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spanlock
from spanlock.run import memo
from spanlock.run.canonical import MAX_DEPTH, as_data, canonical_bytes, jsonable
from spanlock.run.content import content_of
from spanlock.run.masks import parse_masks
from spanlock.run.places import ANSWER
from spanlock.run.privacy.fields import Fields
from spanlock.run.privacy.scrubbing import Scrubber, ScrubRules, scrubbed
from spanlock.run.privacy.sealing import Key, Sealer
from spanlock.run.rewriting import ContentLister, Inventory
from support.spans import Trace, chat

seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)

NAMES = ["password", "Pass_Word", "x-api-key", "ACCESS-token", "api\u212aey", "e_mail", "passport"]
CREDENTIALS = [
    "-----BEGIN RSA PRIVATE KEY-----\nabc",
    "AKIA" + "A1" * 8,
    "ASIA" + "A1" * 8,
    "eyJ" + "a" * 9 + ".eyJ" + "b" * 9 + ".c",
    "https://me:hunter22@host",
    *(
        prefix + "A1" * 20
        for prefix in (
            *("sk-", "sk_live_", "rk_test_", "AIza", "ya29.", "ghp_", "gho_", "ghs_", "ghu_"),
            *("github_pat_", "glpat-", "xoxb-", "hf_", "gsk_", "Bearer ", "Basic "),
        )
    ),
]
FILLER = ["", " ", "\n", "\\n", "task-", "_", "I", "x", "é", "\N{ROCKET}", ":", "=", "{", "9"]

fields = st.tuples(
    *map(
        st.sampled_from,
        (
            NAMES,
            ["", '"', "'", '\\"'],
            ["", " ", "\n"],
            ":=",
            ["", " "],
            ['"hunter22"', "12345", "a"],
        ),
    )
).map("".join)
texts = st.lists(st.sampled_from(FILLER) | fields | st.sampled_from(CREDENTIALS), max_size=3).map(
    "".join
)
values = st.recursive(
    texts | st.integers(0, 99999) | st.none(),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from([*NAMES, "a", "b"]) | texts, inner, max_size=2)
        | inner.map(json.dumps)
    ),
    max_leaves=3,
)


@seeded
@given(texts)
def test_reading_backwards_misses_no_field(text):
    fields = Fields(frozenset({"email", "password", "apikey"}))
    assert fields.suspects(text, set()) >= bool(fields.in_text(text))


@seeded
@given(st.lists(values, min_size=1, max_size=3), st.sampled_from([(), ("email",)]))
def test_screening_loses_no_secret(items, named):
    contents = [content_of(item) for item in items]
    screened, plain = Scrubber(ScrubRules(named)), Scrubber(ScrubRules(named))
    screened.learn([(content, ANSWER) for content in contents])
    for content in contents:
        plain.search(content, ANSWER)
    assert screened.has_work == plain.has_work
    for content in contents:
        assert screened.content(content, ANSWER).value == plain.content(content, ANSWER).value


def test_an_inventory_has_each_value_that_a_rewriter_reaches():
    stored = Path(__file__).parent.parent / "promises" / "stored"
    files = [*stored.glob("*/*.parquet"), *stored.parent.parent.glob("traces/*/base.*")]
    runs = [run for file in files for run in spanlock.load_all(file)]
    assert len(runs) > 20
    for run in runs:
        assert set(Inventory(run).values) == {content for content, _ in ContentLister().new_in(run)}


def test_a_value_that_was_cleared_is_searched_again_under_other_rules():
    turns = [[("look_up", {"id": number}, {"email": "ada@example.com"})] for number in range(40)]
    assert "ada@" in str(scrubbed(chat(turns), ScrubRules()).steps[-2].result)
    assert "ada@" not in str(scrubbed(chat(turns), ScrubRules(("email",))).steps[-2].result)


def test_a_key_remembers_nothing_that_changes_a_later_run():
    run = Trace(0).conversation([[("now", {"zone": "UTC"}, {"day": "2026-01-02"})]]).run()

    def sealed(key, mask, with_blocks):
        copy = Sealer("redacted", parse_masks(mask), key, with_blocks=with_blocks).seal(run)
        return copy.manifest.content_hash, repr(copy.steps[1].returned)

    used = Key("secret")
    for how in [((), True), ((), False), ("date", False), ((), False), ("date", True)]:
        assert sealed(used, *how) == sealed(Key("secret"), *how) != sealed(Key("other"), *how)
    assert pickle.loads(pickle.dumps(used)).id == used.id


def test_memories_are_bounded():
    digests = memo.ByDigest()
    for number in range(10_000):
        digests.keep(str(number), number)
    assert 0 < len(digests) < 5000
    read = memo.by_text(lambda text: object())
    assert read("short") is read("short")
    assert read("long" * 100_000) is not read("long" * 100_000)


@pytest.mark.parametrize("depth", [MAX_DEPTH - 1, MAX_DEPTH, MAX_DEPTH + 1])
def test_json_text_is_opened_only_as_deep_as_it_can_be_encoded(depth):
    text = "[" * depth + "]" * depth
    assert isinstance(as_data(text), list) == (depth <= MAX_DEPTH)
    assert content_of(text).value == text


@seeded
@given(
    st.recursive(
        st.floats() | st.integers() | st.text(max_size=3) | st.booleans(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
        max_leaves=6,
    )
)
def test_text_and_data_have_one_canonical_form(value):
    data = jsonable([value])
    before = repr(data)
    assert canonical_bytes(as_data(json.dumps([value]))) == canonical_bytes(data)
    assert repr(data) == before
