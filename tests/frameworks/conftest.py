"""Frameworks that are too big for the project's environment. `scripts/frameworks` runs these."""

import json

import pytest

import spanlock
from support.model import fresh
from support.provider import Provider, captured, chat, refusal, replayed, stored


@pytest.fixture
def model():
    """Makes each of `model.calls` in a turn of its own, and then repeats the results."""
    server = Provider()

    def script(request):
        heard = [one["content"] for one in request.json["messages"] if one["role"] == "tool"]
        if len(heard) >= len(server.calls):
            return chat(f"Heard {heard}")
        name, args = server.calls[len(heard)]
        function = {"name": name, "arguments": json.dumps(args)}
        call = {"id": fresh("call_"), "type": "function", "function": function}
        return chat(None, "tool_calls", tool_calls=[call])

    server.script = script
    yield server
    server.stop()


@pytest.fixture
def misses_its_approval(model, tmp_path):
    """Checks two agents that differ only in that the first asks a person."""

    def check(asking, silent, told="does not pause for a person", **options):
        run, live = captured(asking, network=True)
        bundle, other = stored(run, tmp_path, "full"), captured(silent, network=True)[0]
        assert not run.manifest.gaps and not any(step.error for step in run.steps)
        assert replayed(bundle, asking, model, pin="network", **options) == live
        assert told in refusal(bundle, silent, model, **options)
        for mode in ("strict", "semantic", "effects"):
            assert spanlock.compare(bundle, other, mode).verdict == "diverged"
        return bundle

    return check
