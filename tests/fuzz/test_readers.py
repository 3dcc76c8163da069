"""Every input gives a result or a SpanlockError."""

import contextlib
import json
import random

import pytest

from fuzz.targets import TARGETS
from spanlock import SpanlockError
from spanlock.comparison.options import Options
from spanlock.pin.journal import Journal
from spanlock.pin.model.endpoint import Endpoint
from spanlock.pin.plan import Plan
from spanlock.run.privacy.scrubbing import ScrubRules
from support.spans import chat


@pytest.mark.parametrize("name", TARGETS)
def test_seeded_inputs(name, tmp_path):
    dice, results = random.Random(0), 0
    for _ in range(100):
        with contextlib.suppress(SpanlockError):
            TARGETS[name](dice.randbytes(64), tmp_path)
            results += 1
    assert results, "no input got past the reader"


@pytest.mark.parametrize(
    "flaw",
    [
        {"stream": True, "stream_options": [1]},
        {"tools": '[{"type":'},
        {"tools": [{"function": {"name": "f", "parameters": json.loads("[" * 120 + "]" * 120)}}]},
    ],
    ids=["stream options", "tools cut short", "tools nested too deeply"],
)
def test_a_malformed_model_request_is_refused(flaw):
    journal = Journal(chat(), Plan(model=True), Options(), ScrubRules())
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go."}]
    body = json.dumps({"model": "m", "messages": messages} | flaw).encode()
    assert Endpoint(journal).reply("/v1/chat/completions", body, is_retry=False).status == 400
    assert "malformed" in journal.refusals[0]
