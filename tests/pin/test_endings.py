"""A block that ends in an error is judged, since its caller may expect the error."""

from unittest import SkipTest

import pytest
from openai import OpenAI

import spanlock
from support.provider import Provider, replayed, user


@pytest.fixture
def model():
    server = Provider()
    with OpenAI(base_url=server.url, api_key="none", max_retries=0) as client:
        server.ask = lambda: client.chat.completions.create(model="m", messages=user("Hi."))
        yield server
    server.stop()


@spanlock.tool
def look():
    raise LookupError("no such order")


def agent(model, error=None, turns=1, last_tool_fails=False):
    def work():
        for _ in range(turns):
            model.ask()
        if last_tool_fails:
            with pytest.raises(LookupError):
                look()
        if error:
            raise error

    return work


def recorded(work):
    try:
        with spanlock.record() as recording:
            work()
    except (ValueError, SystemExit):
        pass
    return recording.run


@pytest.mark.parametrize("last_tool_fails", [False, True])
@pytest.mark.parametrize("before", [None, ValueError])
def test_an_error_that_the_recording_did_not_end_in(before, last_tool_fails, model):
    run = recorded(agent(model, before, last_tool_fails=last_tool_fails))
    with pytest.raises(spanlock.ReplayError, match="ends in KeyError") as raised:
        replayed(run, agent(model, KeyError, last_tool_fails=last_tool_fails), model)
    assert isinstance(raised.value.__cause__, KeyError)


@pytest.mark.parametrize("error", [ValueError, SystemExit, AssertionError])
def test_an_error_comes_out_as_it_is_only_if_the_run_matches(error, model):
    run = recorded(agent(model, None if error is AssertionError else error, turns=2))
    with pytest.raises(error):
        replayed(run, agent(model, error, turns=2), model)
    with pytest.raises(spanlock.ReplayError):
        replayed(run, agent(model, error), model)


def test_a_program_that_now_exits_with_a_failure(model):
    run = recorded(agent(model, SystemExit(0)))
    with pytest.raises(spanlock.ReplayError, match="ends in SystemExit"):
        replayed(run, agent(model, SystemExit(1)), model)


@pytest.mark.parametrize("error", [SkipTest, KeyboardInterrupt])
def test_a_test_that_is_called_off_gets_no_verdict(error, model):
    with pytest.raises(error):
        replayed(recorded(agent(model)), agent(model, error, turns=0), model)


def test_the_error_that_an_override_causes_is_the_tests_to_judge(model):
    run, override = recorded(agent(model)), spanlock.Override(0, status=429)
    with pytest.raises(Exception, match="429") as raised:
        replayed(run, agent(model), model, overrides=override)
    assert not isinstance(raised.value, spanlock.SpanlockError)
