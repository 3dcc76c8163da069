"""The frameworks whose tools can be seen and pinned, each once it is imported."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from spanlock.adapters import (
    adk,
    autogen,
    crewai,
    langchain,
    langgraph,
    llama_index,
    mcp,
    openai_agents,
    pydantic_ai,
    smolagents,
    strands,
)
from spanlock.patches import Patches
from spanlock.run.step import Step


class Adapter(NamedTuple):
    apply: Callable[[Patches], None]
    instrumentor: str = ""
    """For an agent framework: part of the name of the instrumentors that record it."""
    tool_class: str = ""
    """The class of the tools that the adapter intercepts."""
    is_running: Callable[[], bool] = lambda: False
    """Whether the framework is making the model call at hand."""
    dispatches: bool = False
    """Whether it calls every tool that has a function itself, and never leaves that to its user."""
    may_serve: Callable[[Step], bool] = lambda tool: False
    """For a client of tool servers: whether this call may come to it."""
    handles_itself: Callable[[Step], bool] = lambda tool: False
    """Whether a call that has no span reaches no function of the user's."""
    takes_a_state: Callable[[object], bool] = lambda function: False
    """Whether a function runs one of its graphs, which is given a state and a thread's id."""


ADAPTERS = (
    Adapter(
        pydantic_ai.apply,
        "pydantic-ai",
        "pydantic_ai.tools.Tool",
        pydantic_ai.is_running,
        dispatches=True,
    ),
    Adapter(
        langchain.apply, "langchain", "langchain_core.tools.base.BaseTool", langchain.is_running
    ),
    Adapter(
        openai_agents.apply,
        "openai_agents",
        "agents.tool.FunctionTool",
        openai_agents.is_running,
        dispatches=True,
        handles_itself=openai_agents.is_handoff,
    ),
    Adapter(adk.apply),
    Adapter(autogen.apply),
    Adapter(crewai.apply),
    Adapter(langgraph.apply, takes_a_state=langgraph.is_a_graphs_method),
    Adapter(llama_index.apply),
    Adapter(strands.apply),
    Adapter(smolagents.apply, is_running=smolagents.is_running),
    Adapter(mcp.apply, may_serve=mcp.may_serve),
)


def apply_adapters(patches: Patches) -> None:
    for adapter in ADAPTERS:
        adapter.apply(patches)


def traces_a_framework(instrumentor: str) -> bool:
    """Whether an adapter intercepts the tools that this instrumentor gives spans to."""
    return any(one.instrumentor and one.instrumentor in instrumentor for one in ADAPTERS)


def will_be_intercepted(tool: Step) -> bool:
    # A framework's instrumentor would have given it a span, had the framework called it.
    is_called_by_hand = tool.evidence != "span" and traces_a_framework(tool.instrumentor)
    is_in_a_framework = not is_called_by_hand and any(one.is_running() for one in ADAPTERS)
    return is_in_a_framework or any(adapter.may_serve(tool) for adapter in ADAPTERS)


def is_dispatching() -> bool:
    return any(adapter.dispatches and adapter.is_running() for adapter in ADAPTERS)


def is_handled_by_its_framework(tool: Step) -> bool:
    return any(adapter.handles_itself(tool) for adapter in ADAPTERS)


def takes_a_state(function: object) -> bool:
    return any(adapter.takes_a_state(function) for adapter in ADAPTERS)


def is_a_frameworks_tool(entry: object) -> bool:
    """A project may have a package of the same name, such as `agents`."""
    paths = (adapter.tool_class.rpartition(".") for adapter in ADAPTERS)
    classes = (getattr(sys.modules.get(module), name, None) for module, _, name in paths)
    return any(kind in type(entry).__mro__ for kind in classes)
