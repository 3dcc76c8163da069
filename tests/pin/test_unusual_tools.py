"""Tools that do more than return: each replays truly, or is refused with the pin that works."""

import asyncio
import weakref
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Annotated
from unittest.mock import MagicMock
from uuid import uuid4

import httpx
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, TodoListMiddleware
from langchain.tools import InjectedToolCallId, ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from openai import AsyncOpenAI, OpenAI
from openinference.instrumentation.langchain import LangChainInstrumentor
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import agents
import spanlock
from support.model import fresh
from support.provider import Provider, captured, chat, replayed, stored, user
from support.repositories import Repository

THREAD = {"configurable": {"thread_id": "1"}}
EVERYTHING = ("model", "tools")


@pytest.fixture
def model():
    """Asks for `model.asks` once, and then repeats what it heard."""
    server = Provider()
    server.asks = ("pay", '{"euros": 5}')

    def script(request):
        last = request.json["messages"][-1]
        if last["role"] == "tool" or "tools" not in request.json:
            return chat(f"Heard {last['content']}")
        function = dict(zip(("name", "arguments"), server.asks, strict=True))
        call = {"id": fresh("call_"), "type": "function", "function": function}
        return chat(None, "tool_calls", tool_calls=[call])

    server.script = script
    yield server
    server.stop()


@pytest.fixture(params=["untraced", "traced"])
def llm(request, model):
    instrumentor = LangChainInstrumentor()
    if request.param == "traced":
        instrumentor.instrument()
    yield ChatOpenAI(model="m", base_url=model.url, api_key="none", max_retries=0)
    if request.param == "traced":
        instrumentor.uninstrument()


def is_refused_with_a_pin_that_works(agent, model, tmp_path, name, told):
    run, live = captured(agent, network=True)
    bundle = stored(run, tmp_path, "full")
    with pytest.raises(spanlock.SpanlockError, match=told) as raised:
        replayed(bundle, pytest.fail, model, pin=EVERYTHING)
    assert f'pin="network", or add unpinned=["{name}"]' in str(raised.value)
    assert replayed(bundle, agent, model, pin="network") == live
    assert replayed(bundle, agent, model, pin=EVERYTHING, unpinned=[name]) == live
    return bundle


def test_a_command_that_edits_the_state(llm, model, tmp_path):
    model.asks = ("write_todos", '{"todos": [{"content": "Pay", "status": "pending"}]}')
    graph = create_agent(llm, [], middleware=[TodoListMiddleware()])
    agent = lambda: graph.invoke({"messages": "Plan."})["todos"]  # noqa: E731
    is_refused_with_a_pin_that_works(agent, model, tmp_path, "write_todos", "Command")


def test_a_command_that_only_answers_is_pinned(llm, model):
    ran = []

    @tool
    def pay(euros: int, call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Pay."""
        ran.append(euros)
        return Command(update={"messages": [ToolMessage("Paid.", tool_call_id=call_id)]})

    def agent():
        return create_agent(llm, [pay]).invoke({"messages": "Pay."})["messages"][-1].content

    run, live = captured(agent)
    assert (replayed(run, agent, model, pin=EVERYTHING), ran) == (live, [5])


def test_an_artifact(llm, model, tmp_path):
    @tool(response_format="content_and_artifact")
    def pay(euros: int):
        """Pay."""
        return "Paid.", {"receipt": 7}

    def agent():
        return create_agent(llm, [pay]).invoke({"messages": "Pay."})["messages"][-2].artifact

    is_refused_with_a_pin_that_works(agent, model, tmp_path, "pay", "artifact")


def test_an_interrupt_is_one_sound_call(llm, model, tmp_path):
    @tool
    def pay(euros: int) -> str:
        """Pay."""
        return "Paid." if interrupt("Sure?") else "Not paid."

    def agent():
        graph = create_agent(llm, [pay], checkpointer=InMemorySaver())
        asked = graph.invoke({"messages": "Pay."}, THREAD)["__interrupt__"][0].value
        return asked, graph.invoke(Command(resume=True), THREAD)["messages"][-1].content

    bundle = is_refused_with_a_pin_that_works(agent, model, tmp_path, "pay", "pauses for a person")
    steps = [(step.kind, step.error, step.result) for step in bundle.steps]
    assert steps[1:] == [("tool", None, "Paid."), ("model", None, "Heard Paid.")]


def with_langchain(llm, model, pay, decision):
    middleware = [HumanInTheLoopMiddleware({"pay": True})]
    graph = create_agent(llm, [pay], checkpointer=InMemorySaver(), middleware=middleware)
    graph.invoke({"messages": "Pay."}, THREAD)
    chosen = {"type": "approve"} if decision else {"type": "reject", "message": "Too much."}
    return graph.invoke(Command(resume={"decisions": [chosen]}), THREAD)["messages"][-1].content


def pydantic_agent(model, **options):
    provider = OpenAIProvider(base_url=model.url, api_key="none")
    output = [str, pydantic_ai.DeferredToolRequests]
    return pydantic_ai.Agent(OpenAIChatModel("m", provider=provider), output_type=output, **options)


def resumed(agent, answer):
    paused = agent.run_sync("Pay.")
    results = pydantic_ai.DeferredToolResults()
    answer(paused.output, results)
    return agent.run_sync(
        message_history=paused.all_messages(), deferred_tool_results=results
    ).output


def with_pydantic_ai(llm, model, pay, decision):
    agent = pydantic_agent(model, tools=[pydantic_ai.Tool(pay, requires_approval=True)])
    return resumed(
        agent,
        lambda asked, given: given.approvals.update({asked.approvals[0].tool_call_id: decision}),
    )


def with_the_agents_sdk(llm, model, pay, decision):
    async def run():
        async with AsyncOpenAI(base_url=model.url, api_key="none") as client:
            tools = [agents.function_tool(pay, needs_approval=True)]
            agent = agents.Agent(
                "a", model=agents.OpenAIChatCompletionsModel("m", client), tools=tools
            )
            config = agents.RunConfig(tracing_disabled=True)
            paused = await agents.Runner.run(agent, "Pay.", run_config=config)
            state = paused.to_state()
            (state.approve if decision else state.reject)(paused.interruptions[0])
            return (await agents.Runner.run(agent, state, run_config=config)).final_output

    return asyncio.run(run())


@pytest.mark.parametrize("framework", [with_langchain, with_pydantic_ai, with_the_agents_sdk])
def test_approved_and_rejected_are_different_decisions_and_both_replay(framework, llm, model):
    ran = []

    def pay(euros: int) -> str:
        """Pay."""
        ran.append(euros)
        return "Paid."

    def deciding(decision):
        return lambda: framework(llm, model, pay, decision)

    runs = {decision: captured(deciding(decision)) for decision in (True, False)}
    for decision, (run, live) in runs.items():
        assert [(step.kind, step.error) for step in run.steps] == [
            ("model", None),
            ("tool", None),
            ("model", None),
        ]
        assert replayed(run, deciding(decision), model, pin=EVERYTHING) == live
        assert not spanlock.compare(run, runs[not decision][0], "semantic")
        with pytest.raises(spanlock.ReplayError):
            replayed(run, deciding(not decision), model, pin=EVERYTHING)
    assert ran == [5]
    runs[False][0].expect(never_called="pay")


def test_a_tool_return_with_more_than_its_value(model, tmp_path):
    def pay(euros: int):
        return pydantic_ai.ToolReturn("Paid.", metadata={"receipt": 7})

    def agent():
        messages = pydantic_agent(model, tools=[pay]).run_sync("Pay.").all_messages()
        return messages[2].parts[0].metadata

    is_refused_with_a_pin_that_works(agent, model, tmp_path, "pay", "ToolReturn")


def give_the_result(asked, given):
    given.calls[asked.calls[0].tool_call_id] = "Paid elsewhere."


def test_a_deferred_call(model, tmp_path):
    def pay(euros: int):
        raise pydantic_ai.CallDeferred

    def agent():
        return resumed(pydantic_agent(model, tools=[pay]), give_the_result)

    bundle = is_refused_with_a_pin_that_works(agent, model, tmp_path, "pay", "pauses")
    assert (bundle.steps[1].error, bundle.steps[1].result) == (None, "Paid elsewhere.")


def test_a_schema_with_no_function(model):
    def in_a_framework():
        external = pydantic_ai.ExternalToolset([pydantic_ai.ToolDefinition(name="pay")])
        return resumed(pydantic_agent(model, toolsets=[external]), give_the_result)

    def as_structured_output():
        schema = {"type": "function", "function": {"name": "pay", "parameters": {}}}
        client = OpenAI(base_url=model.url, api_key="none")
        said = client.chat.completions.create(model="m", messages=user("Pay."), tools=[schema])
        return said.choices[0].message.tool_calls[0].function.arguments

    for agent in (in_a_framework, as_structured_output):
        run, live = captured(agent)
        assert replayed(run, agent, model, pin=EVERYTHING) == live


def test_with_no_tracing_a_tool_may_call_a_model_fail_or_end_the_run(model):
    ran = []
    llm = ChatOpenAI(model="m", base_url=model.url, api_key="none")

    def summarise(euros: int) -> str:
        return llm.invoke(f"Sum up {euros}.").content

    def refuse(euros: int) -> str:
        ran.append("refuse")
        raise KeyError("card")

    def finish(euros: int) -> str:
        ran.append("finish")
        return "Done."

    for function in (summarise, refuse, finish):
        pay = tool("pay", description="Pay.", return_direct=function is finish)(function)

        def agent(pay=pay):
            try:
                return create_agent(llm, [pay]).invoke({"messages": "Pay."})["messages"][-1].content
            except KeyError as error:
                return error.args

        run, live = captured(agent)
        assert replayed(run, agent, model, pin=EVERYTHING) == live
    assert ran == ["refuse", "finish"]


@pytest.mark.parametrize("hint", [True, False])
def test_a_servers_hint_that_a_tool_only_reads_is_kept_by_langchain(hint, model):
    quote = tool(f"quote_{hint}", description="Quote.")(lambda euros: "Paid.")
    quote.metadata = {"readOnlyHint": hint}
    graph = create_agent(ChatOpenAI(model="m", base_url=model.url, api_key="none"), [quote])
    runs = []
    for euros in (5, 6):
        model.asks = (quote.name, f'{{"euros": {euros}}}')
        runs.append(captured(lambda: graph.invoke({"messages": "Pay."}))[0])
    assert bool(spanlock.compare(*runs, "effects")) is hint


@pytest.mark.parametrize("framework", [with_langchain, with_pydantic_ai, with_the_agents_sdk])
def test_a_call_that_was_put_to_a_person_says_so(framework, llm, model, tmp_path):
    def pay(euros: int) -> str:
        """Pay."""
        return "Paid."

    run, _ = captured(lambda: framework(llm, model, pay, True))
    assert [step.paused for step in stored(run, tmp_path).steps] == [False, True, False]


@pytest.mark.parametrize("mode", ["strict", "semantic", "effects"])
def test_an_approval_that_is_no_longer_asked_for_is_a_difference(llm, model, mode, tmp_path):
    def agent(ask):
        @tool
        def pay(euros: int) -> str:
            """Pay."""
            return "Paid." if ask("Sure?") else "Not paid."

        graph = create_agent(llm, [pay], checkpointer=InMemorySaver())
        if "__interrupt__" in graph.invoke({"messages": "Pay."}, THREAD):
            graph.invoke(Command(resume=True), THREAD)

    bundle = stored(captured(lambda: agent(interrupt))[0], tmp_path)
    replayed(bundle, lambda: agent(interrupt), model, mode=mode)
    with pytest.raises(spanlock.ReplayError, match="does not pause for a person"):
        replayed(bundle, lambda: agent(bool), model, mode=mode)
    replayed(bundle, lambda: agent(bool), model, mode=mode, ignore="pay.approval")


def reviewing(llm, reviews, is_a_breakpoint=False):
    def work():
        graph = StateGraph(dict)
        graph.add_node("draft", lambda state: {"text": llm.invoke("Draft.").content})
        graph.add_node("send", lambda state: {"said": [interrupt("Sure?") for _ in range(reviews)]})
        graph.add_edge(START, "draft").add_edge("draft", "send")
        app = graph.compile(InMemorySaver(), interrupt_before=["send"] * is_a_breakpoint)
        app.invoke({}, THREAD)
        for given in [None] * is_a_breakpoint + [Command(resume=True)] * reviews:
            app.invoke(given, THREAD)

    return work


@pytest.mark.parametrize("how", [(1, False), (0, True)])
def test_a_graph_that_no_longer_pauses_between_its_nodes(how, llm, model, tmp_path):
    asking, silent = reviewing(llm, *how), reviewing(llm, 0)
    bundle = stored(captured(asking)[0], tmp_path)
    assert [step.name for step in bundle.steps] == ["m", "approval"]
    replayed(bundle, asking, model)
    with pytest.raises(spanlock.ReplayError, match="approval"):
        replayed(bundle, silent, model)
    for mode in ("semantic", "effects"):
        assert spanlock.compare(bundle, captured(silent)[0], mode).verdict == "diverged"


def guarded(llm, needs_approval, shown=lambda call: call):
    """The usual graph, with a node of its own that asks before some tools."""

    def pay(euros: int) -> str:
        """Pay."""
        return "Paid."

    def approve(state):
        [call] = state["messages"][-1].tool_calls
        if needs_approval(state):
            interrupt(shown(call))

    def work():
        asker = llm.bind_tools([pay])
        graph = StateGraph(MessagesState).add_node(approve).add_node("tools", ToolNode([pay]))
        graph.add_node("model", lambda state: {"messages": asker.invoke(state["messages"])})
        graph.add_node("last", lambda state: interrupt("Was that all?") and None)
        graph.add_conditional_edges("model", tools_condition, {"tools": "approve", END: "last"})
        graph.add_edge(START, "model").add_edge("approve", "tools").add_edge("tools", "model")
        app = graph.compile(InMemorySaver())
        state = app.invoke({"messages": "Pay."}, THREAD)
        while "__interrupt__" in state:
            state = app.invoke(Command(resume=True), THREAD)

    return work


def test_a_node_that_no_longer_guards_a_call_though_the_graph_still_pauses(llm):
    asking, again, silent = (captured(guarded(llm, lambda _, on=on: on))[0] for on in (1, 1, 0))
    assert spanlock.compare(asking, again, "effects")
    assert "pay(euros=" in (report := spanlock.compare(asking, silent, "effects").report)
    assert "does not pause for a person" in report


def asking_in_a_tool(llm, shown):
    def pay(euros: int) -> str:
        """Pay."""
        return "Paid." if interrupt(shown({"euros": euros})) else "No."

    def work():
        graph = create_agent(llm, [pay], checkpointer=InMemorySaver())
        graph.invoke({"messages": "Pay."}, THREAD)
        graph.invoke(Command(resume=True), THREAD)

    return work


@pytest.mark.parametrize("agent", [asking_in_a_tool, lambda llm, shown: guarded(llm, bool, shown)])
def test_what_a_person_is_shown_is_compared_but_for_its_ids(agent, llm, model, tmp_path):
    whole = agent(llm, lambda call: {"approve": call, "ticket": str(uuid4())})
    bundle = stored(captured(whole)[0], tmp_path, "full")
    replayed(bundle, whole, model)
    blank = agent(llm, lambda call: {"approve": {}, "ticket": str(uuid4())})
    with pytest.raises(spanlock.ReplayError, match=r"approval\.asks"):
        replayed(bundle, blank, model)


def test_a_review_shows_what_a_person_is_now_shown(llm, tmp_path, monkeypatch):
    repo = Repository(tmp_path / "repo", monkeypatch)
    old, new = (captured(guarded(llm, bool, lambda _, q=q: q))[0] for q in ("Pay 5?", "Go on?"))
    (transcript := repo.bundle("pay").with_suffix(".transcript")).parent.mkdir()
    transcript.touch()
    repo.replace({"pay": old}, {"pay": new}, "full")
    assert "shows the person something else" in repo.changes()
    assert "Go on?" in transcript.read_text()


def test_a_failed_replay_lists_as_live_only_the_tools_that_ran(llm, model):
    bundle, _ = captured(guarded(llm, lambda _: False))
    with pytest.raises(spanlock.ReplayError) as raised:
        replayed(bundle, lambda: llm.invoke("Something else."), model)
    assert raised.value.result.live == []


def test_how_often_a_graph_pauses_is_no_effect(llm):
    once, twice = (captured(reviewing(llm, reviews))[0] for reviews in (1, 2))
    assert spanlock.compare(once, twice, "effects")
    assert not spanlock.compare(once, twice, "semantic")


class Ledger:
    def __init__(self):
        self._lines, self._client = [], None

    def add(self, line):
        self._lines.append(line)

    def connect(self):
        self._client = self._client or httpx.Client()
        self._client.close()


@dataclass
class Shop:
    client: httpx.Client = field(default_factory=httpx.Client)
    ledger: Ledger = field(default_factory=Ledger)
    totals: dict = field(default_factory=lambda: {"paid": 0, "rate": float("nan")})


def with_deps(llm, model, act):
    def pay(ctx: pydantic_ai.RunContext[Shop], euros: int) -> str:
        act(ctx.deps)
        return "Paid."

    return lambda shop: pydantic_agent(model, tools=[pay]).run_sync("Pay.", deps=shop)


def with_a_runtime(llm, model, act):
    def pay(euros: int, runtime: ToolRuntime[Shop]) -> str:
        """Pay."""
        act(runtime.context)
        return "Paid."

    graph = create_agent(llm, [pay], context_schema=Shop)
    return lambda shop: graph.invoke({"messages": "Pay."}, context=shop)


def with_a_run_context(llm, model, act):
    @agents.function_tool
    def pay(wrapper: agents.RunContextWrapper[Shop], euros: int) -> str:
        act(wrapper.context)
        return "Paid."

    async def run(shop):
        async with AsyncOpenAI(base_url=model.url, api_key="none") as client:
            agent = agents.Agent(
                "a", model=agents.OpenAIChatCompletionsModel("m", client), tools=[pay]
            )
            config = agents.RunConfig(tracing_disabled=True)
            await agents.Runner.run(agent, "Pay.", context=shop, run_config=config)

    return lambda shop: asyncio.run(run(shop))


def in_a_shop(run):
    def work():
        run(shop := Shop())
        shop.client.close()
        return shop.totals["paid"], shop.ledger._lines

    return work


@pytest.mark.parametrize("framework", [with_deps, with_a_runtime, with_a_run_context])
def test_a_tool_that_writes_to_what_the_run_was_given(framework, llm, model, tmp_path):
    for write in (lambda shop: shop.totals.update(paid=5), lambda shop: shop.ledger.add("Paid.")):
        agent = in_a_shop(framework(llm, model, write))
        is_refused_with_a_pin_that_works(agent, model, tmp_path, "pay", "changes the agent's state")

    def use_its_clients(shop):
        shop.client.cookies.set("session", "1")
        shop.ledger.connect()

    agent = in_a_shop(framework(llm, model, use_its_clients))
    replayed(captured(agent)[0], agent, model, pin=EVERYTHING)


def test_what_the_run_was_given_may_hold_proxies_and_lazy_values(llm, model):
    touched = []

    class Lazy(list):
        def __iter__(self):
            touched.append("loaded")
            return super().__iter__()

    def work():
        gone = weakref.proxy(Ledger())
        odd = [MagicMock(spec=dict), gone, Lazy(), SimpleNamespace(**{"": 1})]
        return with_deps(llm, model, lambda shop: None)(odd).output

    run, live = captured(work)
    assert replayed(run, work, model, pin=EVERYTHING) == live and touched == []


def test_a_tool_that_runs_for_the_steps_inside_it_may_write(llm, model):
    agent = in_a_shop(with_deps(llm, model, lambda shop: shop.ledger.add(llm.invoke("Hi.").text)))
    run, live = captured(agent)
    assert replayed(run, agent, model, pin=EVERYTHING) == live


def test_a_pause_comes_after_the_branches_beside_it(llm):
    asked = asyncio.Event()

    async def review(state):
        asked.set()
        interrupt("Sure?")

    async def draft(state):
        await asked.wait()
        await llm.ainvoke("Draft.")

    graph = StateGraph(dict).add_node(review).add_node(draft)
    app = graph.add_edge(START, "review").add_edge(START, "draft").compile(InMemorySaver())
    run, _ = captured(lambda: asyncio.run(app.ainvoke({}, THREAD)))
    assert [step.name for step in run.steps] == ["m", "approval"]


def test_a_function_tool_still_gives_its_function_inside_a_block():
    def look_up() -> str:
        return "Found."

    tool = agents.function_tool(look_up)
    outside = getattr(tool, "__wrapped__", None)
    with spanlock.record():
        assert getattr(tool, "__wrapped__", None) is outside
        assert not hasattr(agents.FunctionTool, "__wrapped__")
