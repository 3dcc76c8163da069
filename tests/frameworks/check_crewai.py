"""CrewAI offers a tool under a name of its own making, and numbers a second one of that name."""

import pytest
from crewai import LLM, Agent, Crew, Task
from crewai.flow import Flow, human_feedback, start
from crewai.hooks import (
    clear_all_global_hooks,
    register_after_tool_call_hook,
    register_before_llm_call_hook,
    register_before_tool_call_hook,
)
from crewai.tools import BaseTool, tool
from openinference.instrumentation.crewai import CrewAIInstrumentor

import spanlock
from support.provider import captured, chat, replayed

EVERYTHING = ("model", "tools")
ran = []


@tool("Look Up Order")
def look(order: str) -> str:
    """Look."""
    ran.append(order)
    return "Open."


class Charge(BaseTool):
    name: str = "ChargeCard"
    description: str = "Charge."
    card: str

    def _run(self, euros: int) -> str:
        ran.append(self.card)
        return f"Paid {euros} by {self.card}."


@pytest.fixture(params=["untraced", "traced"])
def tracing(request):
    if request.param == "traced":
        CrewAIInstrumentor().instrument()
    yield
    if request.param == "traced":
        CrewAIInstrumentor().uninstrument()


def test_renamed_tools_are_one_step_each_and_are_pinned(model, tracing):
    tools, five = [look, Charge(card="a"), Charge(card="b")], {"euros": 5}
    model.calls = [
        ("look_up_order", {"order": "7"}),
        ("charge_card_2", five),
        ("charge_card", five),
    ]
    ran.clear()

    def work():
        llm = LLM("openai/gpt-4o", base_url=model.url, api_key="none")
        agent = Agent(role="Clerk", goal="Pay.", backstory="None.", tools=tools, llm=llm)
        task = Task(description="Pay.", expected_output="A receipt.", agent=agent)
        return Crew(agents=[agent], tasks=[task]).kickoff().raw

    run, live = captured(work, network=True)
    assert [step.name for step in run.steps if step.kind == "tool"] == [*dict(model.calls)]
    with pytest.raises(spanlock.ReplayError, match='pin="network"'):
        replayed(run, work, model, pin=EVERYTHING)
    assert replayed(run, work, model, pin=EVERYTHING, tools=tools) == live
    assert ran == ["7", "b", "a"]
    assert replayed(run, work, model, pin="network") == live


def crew(model, tools=(), hook=None, in_text=False, **task):
    def work():
        llm = LLM("openai/gpt-4o", base_url=model.url, api_key="none")
        if in_text:
            vars(llm)["supports_function_calling"] = lambda: False
        agent = Agent(role="Clerk", goal="Pay.", backstory="None.", tools=[*tools], llm=llm)
        tasks = [Task(description="Pay.", expected_output="A receipt.", agent=agent, **task)]
        if hook:
            hook(lambda context: context.request_human_input("Sure?") or None)
        try:
            return Crew(agents=[agent], tasks=tasks).kickoff().raw
        finally:
            clear_all_global_hooks()

    return work


@pytest.fixture
def person(monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: "")


@pytest.mark.parametrize("in_text", [False, True])
def test_a_call_that_is_no_longer_put_to_a_person(
    in_text, model, person, tracing, misses_its_approval
):
    model.calls = [("look_up_order", {"order": "7"})]
    if in_text:
        action = 'Thought: Look.\nAction: look_up_order\nAction Input: {"order": "7"}'
        model.gives(chat(action), chat("Final Answer: Open."))
    asking = crew(model, [look], register_before_tool_call_hook, in_text)
    bundle = misses_its_approval(asking, crew(model, [look], None, in_text))
    assert [step.paused for step in bundle.steps] == [False, True, False]
    ran.clear()
    replayed(bundle, asking, model, pin=EVERYTHING, tools=[look])
    assert ran == []


@pytest.mark.parametrize(
    "how",
    [
        {"human_input": True},
        {"hook": register_after_tool_call_hook},
        {"hook": register_before_llm_call_hook},
    ],
)
def test_a_review_that_is_gone(how, model, person, misses_its_approval):
    model.calls = [("look_up_order", {"order": "7"})]
    misses_its_approval(crew(model, [look], **how), crew(model, [look]), "approval")


def test_a_flow_that_no_longer_asks(model, person, misses_its_approval):
    def flow(reviewed):
        class Draft(Flow):
            @start()
            @reviewed
            def write(self):
                return LLM("openai/gpt-4o", base_url=model.url, api_key="none").call("Go.")

        return lambda: bool(Draft().kickoff())

    model.calls = []
    misses_its_approval(flow(human_feedback(message="Sure?")), flow(lambda step: step), "approval")


def test_a_tool_whose_result_is_the_answer(model, tracing):
    model.calls, results = [("last_word", {})], ["Open."]

    @tool("Last Word", result_as_answer=True)
    def last_word() -> str:
        """Look."""
        return results[0]

    run, live = captured(work := crew(model, [last_word]))
    assert [(step.evidence, step.result) for step in run.steps[1:]] == [("span", "Open.")]
    results[0] = "Closed."
    with pytest.raises(spanlock.ReplayError, match="Closed"):
        replayed(run, work, model)
    assert replayed(run, work, model, pin=EVERYTHING, tools=[last_word]) == live
