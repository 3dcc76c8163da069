"""Strands' interrupts, and the state that its tools may write."""

import pytest
from strands import Agent, ToolContext, tool
from strands.hooks import BeforeModelCallEvent, BeforeToolCallEvent, BeforeToolsEvent
from strands.models.openai import OpenAIModel

import spanlock
from support.provider import captured, replayed

EVERYTHING = ("model", "tools")


def agent(model, function, asks_at=None):
    model.calls = [("pay", {"euros": 5})]

    def work():
        client = {"base_url": model.url, "api_key": "none"}
        llm = OpenAIModel(client_args=client, model_id="m", stream=False)
        clerk = Agent(llm, tools=[function], callback_handler=None)
        if asks_at:
            clerk.hooks.add_callback(asks_at, lambda event: event.interrupt("sure"))
        result = clerk("Pay.")
        while result.interrupts:
            answers = [{"interruptId": one.id, "response": "yes"} for one in result.interrupts]
            result = clerk([{"interruptResponse": answer} for answer in answers])
        return str(result)

    return work


def paying(act=lambda context: None, wrap=lambda function: function):
    @tool(context=True)
    @wrap
    def pay(euros: int, tool_context: ToolContext) -> str:
        """Pay."""
        act(tool_context)
        return "Paid."

    return pay


@pytest.mark.parametrize("event", [BeforeToolCallEvent, BeforeToolsEvent])
def test_a_hook_that_no_longer_asks(event, model, misses_its_approval):
    pay = paying()
    bundle = misses_its_approval(asking := agent(model, pay, event), agent(model, pay))
    assert [step.paused for step in bundle.steps] == [False, True, False]
    replayed(bundle, asking, model, pin=EVERYTHING, tools=[pay])


def test_a_pause_that_is_about_no_call(model, misses_its_approval):
    pay = paying()
    misses_its_approval(agent(model, pay, BeforeModelCallEvent), agent(model, pay), "approval")


@pytest.mark.parametrize("wrap", [lambda function: function, spanlock.tool])
def test_a_tool_that_no_longer_asks(wrap, model, misses_its_approval):
    pay = paying(lambda context: context.interrupt("sure"), wrap)
    bundle = misses_its_approval(agent(model, pay), agent(model, paying(wrap=wrap)))
    assert [step.paused for step in bundle.steps] == [False, True, False]
    with pytest.raises(spanlock.SpanlockError, match="pay pauses for a person"):
        replayed(bundle, pytest.fail, model, pin=EVERYTHING, tools=[pay])


def test_only_a_tool_that_leaves_the_state_alone_is_pinned(model):
    reads = agent(model, paying(lambda context: context.agent.state.get(), spanlock.tool))
    replayed(captured(reads)[0], reads, model, pin=EVERYTHING)
    writes = agent(model, paying(lambda context: context.agent.state.set("paid", 5), spanlock.tool))
    with pytest.raises(spanlock.SpanlockError, match="changes the agent's state"):
        replayed(captured(writes)[0], writes, model, pin=EVERYTHING)
