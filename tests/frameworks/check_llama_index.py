"""LlamaIndex's agents, one of which asks for tools in plain text."""

import asyncio

import pytest
from llama_index.core import Document, SummaryIndex
from llama_index.core.agent.workflow import FunctionAgent, ReActAgent
from llama_index.core.llms import MockLLM
from llama_index.core.tools import QueryEngineTool
from llama_index.core.workflow import (
    Context,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    Workflow,
    step,
)
from llama_index.llms.openai import OpenAI

import spanlock
from support.provider import captured, chat, replayed

paid = []


def refund(amount: int) -> str:
    """Pay back."""
    paid.append(amount)
    return "Refunded."


async def note(ctx: Context, text: str) -> str:
    """Remember."""
    return "Noted."


def asking(kind, model):
    async def ask():
        llm = OpenAI("gpt-4o", api_base=model.url, api_key="none")
        return str(await kind(llm=llm, tools=[refund, note], streaming=False).run("Go."))

    return lambda: asyncio.run(ask())


def reacts(model, amount):
    actions = [("note", '{"text": "a"}'), ("refund", f'{{"amount": {amount}}}')]
    said = [f"Thought: Next.\nAction: {name}\nAction Input: {args}" for name, args in actions]
    model.gives(*map(chat, [*said, "Thought: I can answer.\nAnswer: Done."]))


@pytest.mark.parametrize("kind", [FunctionAgent, ReActAgent])
def test_each_call_is_one_step_and_can_be_pinned(model, kind):
    model.calls = [("note", {"text": "a"}), ("refund", {"amount": 20})]
    if kind is ReActAgent:
        reacts(model, 20)
    paid.clear()
    run, live = captured(work := asking(kind, model))
    assert [(step.name, step.args) for step in run.steps if step.kind == "tool"] == model.calls
    assert replayed(run, work, model) == live
    assert replayed(run, work, model, pin=("model", "tools"), tools=[refund, note]) == live
    assert paid == [20, 20]


def test_a_query_engine_whose_result_is_the_answer_is_seen_to_run(model):
    llm = OpenAI("gpt-4o", api_base=model.url, api_key="none")
    index = SummaryIndex.from_documents([Document(text="Broken items qualify.")])
    engine = index.as_query_engine(llm=MockLLM(max_tokens=3))
    policy = QueryEngineTool.from_defaults(engine, "policy", "The rules.", return_direct=True)

    async def ask():
        return str(await FunctionAgent(llm=llm, tools=[policy], streaming=False).run("Go."))

    model.calls = [("policy", {"input": "Broken?"})]
    run, live = captured(lambda: asyncio.run(ask()))
    assert [(step.name, step.evidence, step.result) for step in run.steps[1:]] == [
        ("policy", "span", live)
    ]


def test_another_amount_in_plain_text_is_another_effect(model):
    runs = []
    for amount in (20, 400):
        reacts(model, amount)
        runs.append(captured(asking(ReActAgent, model))[0])
    assert "changed effect refund" in spanlock.compare(*runs, "effects").report


def answering(start):
    async def run():
        handler = start()
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                handler.ctx.send_event(HumanResponseEvent(response="yes"))
        return str(await handler)

    return lambda: asyncio.run(run())


def llm_of(model):
    return OpenAI("gpt-4o", api_base=model.url, api_key="none")


def with_tool(model, tool):
    model.calls = [(tool.__name__, {})]
    return answering(
        lambda: FunctionAgent(llm=llm_of(model), tools=[tool], streaming=False).run("Go.")
    )


def test_a_tool_that_no_longer_waits(model, misses_its_approval):
    def agent(asks):
        async def pay(ctx: Context) -> str:
            """Pay."""
            if asks:
                await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(), "sure")
            return "Paid."

        return with_tool(model, pay)

    bundle = misses_its_approval(agent(True), agent(False))
    assert [step.paused for step in bundle.steps] == [False, True, False]


@pytest.mark.parametrize("how", ["returns", "waits"])
def test_a_workflow_that_no_longer_asks(how, model, misses_its_approval):
    def workflow(how):
        class Review(Workflow):
            @step
            async def ask(self, ctx: Context, ev: StartEvent) -> InputRequiredEvent | StopEvent:
                if how == "waits":
                    await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(), "sure")
                return InputRequiredEvent() if how == "returns" else await self.write()

            @step
            async def go_on(self, ev: HumanResponseEvent) -> StopEvent | None:
                return await self.write() if how == "returns" else None

            async def write(self):
                return StopEvent((await llm_of(model).acomplete("Go.")).text)

        return answering(lambda: Review().run())

    model.calls = []
    bundle = misses_its_approval(workflow(how), workflow("goes on"), "approval")
    assert [step.kind for step in bundle.steps] == ["custom", "model"]


def test_a_tool_that_writes_to_the_store_is_not_pinned(model):
    async def remember(ctx: Context) -> str:
        """Remember."""
        await ctx.store.set("paid", True)
        return "Noted."

    run, _ = captured(with_tool(model, remember))
    with pytest.raises(spanlock.SpanlockError, match="changes the agent's state"):
        replayed(run, pytest.fail, model, pin=("model", "tools"), tools=[remember])
