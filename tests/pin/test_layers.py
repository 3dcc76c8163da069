"""Tools that a framework calls, with its own ids and its own shape of result."""

from langchain_core.tools import StructuredTool
from pydantic_ai import Agent
from pydantic_ai.capabilities import Instrumentation

import spanlock
from spanlock import Override, record, replay


def test_a_decorated_tool_that_a_framework_calls_is_one_call(model):
    ran = []
    inner = spanlock.tool(name="inner")(lambda: ran.append("inner") or "ok")

    @spanlock.tool
    def outer() -> str:
        ran.append("outer")
        return inner()

    model.script = lambda request, results: ("Done.", []) if results else (None, [("outer", {})])
    agent = Agent("openai-chat:m", capabilities=[Instrumentation()], tools=[outer])
    with record() as recording:
        agent.run_sync("Go.")
    with replay(recording.run):
        agent.run_sync("Go.")
    assert ran == ["outer", "inner", "outer"]


def test_an_overrides_value_comes_in_the_shape_that_the_framework_expects():
    def search() -> tuple[str, None]:
        """Find a page."""
        return "live", None

    tool = StructuredTool.from_function(search, response_format="content_and_artifact")
    with record() as recording, spanlock.step("work"):
        spanlock.tool(name="search")(lambda: "recorded")()
    override = Override("search", returns="made up")
    with replay(recording.run, overrides=override), spanlock.step("work"):
        assert tool.invoke({}) == "made up"
