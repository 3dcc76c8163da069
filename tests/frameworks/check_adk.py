"""ADK's state, callbacks and approvals: each replays truly, or is refused with the pin that works."""

import asyncio

import pytest
from google.adk import Agent, Workflow
from google.adk.events import RequestInput
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool, ToolContext
from google.genai import types

import spanlock
from support.model import fresh
from support.provider import captured, chat, replayed, stored

EVERYTHING = ("model", "tools")
ran = []


def pay(euros: int):
    ran.append(euros)
    return {"paid": euros}


def fail(euros: int):
    ran.append(euros)
    raise KeyError("card")


def assign(euros: int, tool_context: ToolContext):
    tool_context.state["paid"] = euros


def append(euros: int, tool_context: ToolContext):
    tool_context.state["cart"].append(euros)


def agent(model, tool, confirmed=True, **options):
    """Gives the answer and the session's state."""
    model.calls = [(getattr(tool, "func", tool).__name__, {"euros": 5})]
    llm = LiteLlm("openai/m", api_base=model.url, api_key="none")
    ran.clear()

    async def run():
        runner = InMemoryRunner(Agent(name="a", model=llm, tools=[tool], **options))
        ids = {"user_id": "u", "session_id": "s"}
        sessions, name = runner.session_service, runner.app_name
        await sessions.create_session(app_name=name, state={"cart": []}, **ids)

        async def say(part):
            return [e async for e in runner.run_async(new_message=types.UserContent(part), **ids)]

        events = await say("Pay.")
        for call in [call for event in events for call in event.get_function_calls()][1:]:
            given = {"id": call.id, "name": call.name, "response": {"confirmed": confirmed}}
            events = await say(types.Part(function_response=given))
        session = await sessions.get_session(app_name=name, **ids)
        return events[-1].content.parts[0].text, session.state

    return lambda: asyncio.run(run())


@pytest.mark.parametrize("tool", [assign, append])
def test_a_tool_that_changes_the_state(tool, model):
    run, live = captured(work := agent(model, tool), network=True)
    with pytest.raises(spanlock.SpanlockError, match=r'state.*pin="network", or add unpinned='):
        replayed(run, pytest.fail, model, pin=EVERYTHING, tools=[tool])
    assert replayed(run, work, model, pin="network") == live
    assert replayed(run, work, model, pin=EVERYTHING, unpinned=[tool.__name__]) == live


def edit_in_place(tool_context, tool_response, **_):
    tool_context.state["last"] = tool_response["paid"]
    tool_response["paid"] += 1


CALLBACKS = {
    "answers": (pay, "before_tool", lambda **_: {"cached": True}, []),
    "edits arguments": (pay, "before_tool", lambda args, **_: args.update(euros=4), [4]),
    "wraps": (pay, "after_tool", lambda tool_response, **_: {"got": tool_response}, [5]),
    "edits in place": (pay, "after_tool", edit_in_place, [5]),
    "takes an error": (fail, "on_tool_error", lambda error, **_: {"no": repr(error)}, [5]),
}


@pytest.mark.parametrize("case", CALLBACKS)
def test_a_callback_runs_around_a_pinned_tool(case, model):
    tool, when, callback, calls = CALLBACKS[case]
    work = agent(model, tool, **{f"{when}_callback": callback})
    run, live = captured(work)
    assert replayed(run, work, model, pin=EVERYTHING, tools=[tool]) == live
    assert ran == calls


def test_approved_and_rejected_are_different_decisions(model):
    tool, options = (
        FunctionTool(pay, require_confirmation=True),
        {"pin": EVERYTHING, "tools": [pay]},
    )
    for confirmed in (True, False):
        run, live = captured(work := agent(model, tool, confirmed))
        assert [(step.kind, step.error) for step in run.steps][1:-1] == [("tool", None)]
        run.expect(**{"called" if confirmed else "never_called": "pay"})
        assert (replayed(run, work, model, **options), ran) == (live, [5] * confirmed)
        with pytest.raises(spanlock.ReplayError):
            replayed(run, agent(model, tool, not confirmed), model, **options)
        assert ran == []


def test_a_transfer_is_whole_though_no_span_has_content(model, monkeypatch):
    monkeypatch.setenv("ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS", "false")
    helper = Agent(name="b", model=LiteLlm("openai/m", api_base=model.url, api_key="none"))
    work = agent(model, pay, sub_agents=[helper])
    call = {"name": "transfer_to_agent", "arguments": '{"agent_name": "b"}'}
    model.gives(chat(None, tool_calls=[{"id": "c", "function": call}]), chat("Hello."))
    run, _ = captured(work, network=True)
    assert [step.kind for step in run.steps] == ["model", "tool", "model"]
    assert not run.manifest.gaps


def test_a_confirmation_that_is_gone(model, misses_its_approval):
    misses_its_approval(
        agent(model, FunctionTool(pay, require_confirmation=True)), agent(model, pay)
    )


def test_a_workflow_that_no_longer_asks(model, misses_its_approval):
    def workflow(asks):
        def review(node_input):
            return RequestInput(message="Sure?") if asks else None

        llm = LiteLlm("openai/m", api_base=model.url, api_key="none")
        graph = Workflow(name="w", edges=[("START", Agent(name="a", model=llm), review)])
        return lambda: bool(asyncio.run(InMemoryRunner(node=graph).run_debug("Go.", quiet=True)))

    model.calls = []
    misses_its_approval(workflow(True), workflow(False), "approval")


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_state_that_reaches_no_prompt_is_compared(is_wrapped, model, tmp_path):
    written = {}

    def note(euros: int, tool_context: ToolContext):
        tool_context.state.update(written | {"temp:scratch": fresh("")})

    work = agent(model, spanlock.tool(note) if is_wrapped else note)
    written["paid"] = "five"
    run, _ = captured(work)
    bundle = stored(run, tmp_path)
    replayed(bundle, work, model)
    assert "five" not in repr(bundle.steps[1].extras)
    for written in ({"paid": "six"}, {}, {"paid": "five", "vip": True}):  # noqa: B007
        with pytest.raises(spanlock.ReplayError, match="response"):
            replayed(bundle, work, model)
        replayed(bundle, work, model, ignore="note.response")
