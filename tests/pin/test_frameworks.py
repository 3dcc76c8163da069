"""Frameworks in this process: concurrency, failures and finishing order."""

import asyncio
import functools
import itertools
import random

import pydantic
import pytest
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool, ToolException
from langchain_openai import ChatOpenAI
from mcp import ClientSession
from mcp.shared.memory import create_client_server_memory_streams
from openai import OpenAI
from openinference.instrumentation.langchain import LangChainInstrumentor
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.capabilities import Instrumentation

import agents
from spanlock import Override, ReplayError, record, replay


@pytest.fixture
def tracing():
    """Switches an instrumentor on for one test."""
    agents.set_trace_processors([])  # Nothing goes to OpenAI's own trace service.
    active = []
    yield lambda kind: active.append(kind()) or active[-1].instrument()
    for instrumentor in active:
        instrumentor.uninstrument()
    agents.set_trace_processors([])


def traced_agent(name, **options):
    return Agent("openai-chat:m", name=name, capabilities=[Instrumentation()], **options)


def captured(work):
    with record() as recording:
        outcome = work()
    return recording.run, outcome


@pytest.mark.long
@pytest.mark.parametrize("same_prompt", [False, True], ids=["own prompts", "one prompt"])
def test_four_concurrent_sub_agents_get_their_own_answers_every_time(same_prompt, model):
    numbers, dice, heard = itertools.count(), random.Random(0), {}

    def script(request, results):
        if "tools" not in request:
            return f"finding {next(numbers)}", []
        return (
            ("Done.", [])
            if results
            else (None, [("research", {"topic": topic}) for topic in "abcd"])
        )

    async def research(topic: str) -> str:
        await asyncio.sleep(dice.random() / 500)
        heard[topic] = (await researcher.run("Go." if same_prompt else topic)).output
        return heard[topic]

    model.script = script
    researcher, lead = traced_agent("researcher"), traced_agent("lead", tools=[research])

    async def main():
        async with record() as recording:
            await lead.run("Research.")
        truth = dict(heard)
        model.stop()
        for _ in range(100):
            heard.clear()
            async with replay(recording.run):
                await lead.run("Research.")
            assert heard == truth
        return truth

    assert len(set(asyncio.run(main()).values())) == 4


def fails_once(error):
    """A script that asks again after a failure, and a tool that can run only twice."""
    outcomes = [{"millions": 4.2}, error]

    def query(metric: str) -> dict:
        """Read a figure."""
        if isinstance(outcome := outcomes.pop(), Exception):
            raise outcome
        return outcome

    return (
        query,
        lambda request, results: (
            ("Done.", []) if results == 2 else (None, [("query", {"metric": f"try {results}"})])
        ),
    )


def test_pydantic_ai_retries_again(model):
    query, model.script = fails_once(ModelRetry("No such metric."))
    agent = traced_agent("finance", tools=[query])
    run, _ = captured(lambda: agent.run_sync("Go."))
    with replay(run) as again:
        agent.run_sync("Go.")
    assert again.steps[1].error.endswith("ToolRetryError")


@pytest.mark.parametrize("is_async", [False, True])
def test_langchain_handles_the_error_again(is_async, model, tracing):
    query, model.script = fails_once(ToolException("No such metric."))
    agent = create_agent(
        ChatOpenAI(model="m"), [StructuredTool.from_function(query, handle_tool_error=True)]
    )
    question = {"messages": [("user", "Go.")]}

    def work():
        state = asyncio.run(agent.ainvoke(question)) if is_async else agent.invoke(question)
        return [
            (message.status, message.content)
            for message in state["messages"]
            if message.type == "tool"
        ]

    tracing(LangChainInstrumentor)
    run, seen = captured(work)
    with replay(run):
        assert work() == seen == [("error", "No such metric."), ("success", '{"millions": 4.2}')]


@pytest.mark.parametrize("is_async", [False, True])
def test_langchain_turns_down_bad_arguments_again(is_async, model, tracing):
    def refund(order: int) -> str:
        """Refund an order."""
        ran.append(order)
        return "Refunded."

    turns = [(None, [("refund", {"order": "x"})]), (None, [("refund", {"order": 1})]), ("Ok.", [])]
    ran, model.script = [], lambda request, results: turns[results]
    agent, question = create_agent(ChatOpenAI(model="m"), [refund]), {"messages": [("user", "Go.")]}

    def work():
        return asyncio.run(agent.ainvoke(question)) if is_async else agent.invoke(question)

    tracing(LangChainInstrumentor)
    run, _ = captured(work)
    with replay(run) as again:
        work()
    assert (ran, bool(again.steps[1].error)) == ([1], True)

    with replay(run, overrides=Override("refund", returns="Declined.", times=1)):
        assert work()["messages"][-2].content == "Declined."
    with (
        pytest.raises(ReplayError, match="the override never applied"),
        replay(run, overrides=Override(1, returns="Declined.")),
    ):
        work()

    turns.insert(2, (None, [("refund", {"order": "again"})]))
    with replay(run, "tools", overrides=Override("refund", returns="Declined.")):
        assert work()["messages"][-2].status == "error"

    turns[0] = (None, [("refund", {"order": "y"})])
    with pytest.raises(ReplayError, match='"x" -> "y"'), replay(run, "tools"):
        work()
    assert ran == [1]


def test_the_agents_sdk_with_a_handoff_a_failure_and_an_override(model, tracing):
    query, script = fails_once(ValueError("No such metric."))
    model.script = lambda request, results: (
        script(request, results - 1) if results else (None, [("transfer_to_finance", {})])
    )
    finance = agents.Agent("finance", model="m", tools=[agents.function_tool(query)])
    triage = agents.Agent("triage", model="m", handoffs=[finance])

    def work():
        result = asyncio.run(agents.Runner.run(triage, "Go."))
        return [item.output for item in result.new_items if item.type == "tool_call_output_item"]

    tracing(OpenAIAgentsInstrumentor)
    run, seen = captured(work)
    with replay(run):
        assert work() == seen
    with replay(run, overrides=Override(5, raises=TimeoutError("too slow"))):
        assert work()[1].startswith("An error occurred")


@pytest.mark.parametrize(
    ("order", "finished"), [("recorded", "bca"), ("reversed", "acb"), ([3, 1, 2], "cab")]
)
def test_parallel_tools_finish_in_the_chosen_order(order, finished, model):
    model.script = lambda request, results: (
        ("Done.", []) if results else (None, [("wait", {"name": name}) for name in "abc"])
    )
    done = {name: asyncio.Event() for name in "abc"}

    async def wait(name: str) -> str:
        if before := {"c": "b", "a": "c"}.get(name):
            await done[before].wait()
            await asyncio.sleep(0.01)
        done[name].set()
        return name

    agent = traced_agent("finance", tools=[wait])
    run, _ = captured(lambda: asyncio.run(agent.run("Go.")))
    with replay(run, finish_order=order) as again:
        asyncio.run(agent.run("Go."))
    assert (
        "".join(step.result for step in sorted(again.steps[1:4], key=lambda step: step.end))
        == finished
    )


def test_a_changed_tool_description_fails_by_its_span(model):
    model.script = lambda request, results: ("Done.", [])

    def agent(description):
        def query() -> str: ...

        query.__doc__ = description
        return traced_agent("finance", tools=[query])

    run, _ = captured(lambda: agent("Read a figure.").run_sync("Go."))
    with (
        pytest.raises(ReplayError, match=r'tools.query.description, word 0: "Read" -> "Write"'),
        replay(run),
    ):
        agent("Write a figure.").run_sync("Go.")


class Point(pydantic.BaseModel):
    x: int


@pytest.mark.parametrize(
    "value", [3, "3", None, True, [], (1, 2), '{"a": 1}', {"a": None}, [Point(x=1)]], ids=repr
)
@pytest.mark.parametrize("framework", ["pydantic-ai", "agents", "langchain"])
def test_results_of_every_shape_without_an_annotation(framework, value, model, tracing):
    model.script = lambda request, results: ("Done.", []) if results else (None, [("give", {})])
    values = [value]

    def give():
        """Give a value."""
        return values.pop()

    if framework == "pydantic-ai":
        work = functools.partial(traced_agent("a", tools=[give]).run_sync, "Go.")
    elif framework == "langchain":
        work = functools.partial(
            create_agent(ChatOpenAI(model="m"), [give]).invoke, {"messages": [("user", "Go.")]}
        )
    else:
        work = functools.partial(
            agents.Runner.run_sync,
            agents.Agent("a", model="m", tools=[agents.function_tool(give)]),
            "Go.",
        )
    if instrumentor := {"agents": OpenAIAgentsInstrumentor, "langchain": LangChainInstrumentor}.get(
        framework
    ):
        tracing(instrumentor)
    with replay(captured(work)[0]) as run:
        work()
    assert run.result.pinned[-1] == "give (1 call)"


async def a_closed_session():
    async with (
        create_client_server_memory_streams() as (streams, _),
        ClientSession(*streams) as one,
    ):
        return one


def test_a_tool_that_a_graphs_own_node_calls_is_refused_before_it_runs(model, tracing):
    _left_by_another_test = asyncio.run(a_closed_session())
    model.script = lambda request, results: ("Done.", []) if results else (None, [("repay", {})])
    refunds, chat = [], ChatOpenAI(model="m")

    def work():
        asked = chat.invoke("Go.")
        refunds.append(1)
        chat.invoke(
            [("user", "Go."), asked, ToolMessage("ok", tool_call_id=asked.tool_calls[0]["id"])]
        )

    tracing(LangChainInstrumentor)
    run, _ = captured(work)
    with (
        pytest.raises(ReplayError, match="repay cannot be intercepted and would run"),
        replay(run),
    ):
        work()
    assert refunds == [1]


def test_after_a_session_in_the_block_a_tool_is_refused_only_if_no_other_serves_it(model):
    model.script = lambda request, results: ("Done.", []) if results else (None, [("repay", {})])

    def work():
        asyncio.run(a_closed_session())  # As an agent's, that opens another for each call.
        create, asked = OpenAI().chat.completions.create, [{"role": "user", "content": "Go."}]
        said = create(model="m", messages=asked).choices[0].message
        result = {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "ok"}
        create(model="m", messages=[*asked, said, result])

    run, _ = captured(work)
    with pytest.raises(ReplayError, match="repay cannot be intercepted and ran"), replay(run):
        work()


def test_an_output_function_is_listed_as_live(model):
    model.script = lambda request, results: (None, [("final_result", {"text": "Hi"})])

    def send_mail(text: str) -> str:
        return text

    agent = traced_agent("a", output_type=send_mail)
    with replay(captured(lambda: agent.run_sync("Go."))[0]) as run:
        agent.run_sync("Go.")
    assert run.result.live == ["the output function final_result"]
