"""What some frameworks record once, on the agent's span, and not on each of its model calls."""

from collections import defaultdict

from msgspec.structs import replace

from spanlock.assemble.tree import Node, parents_first
from spanlock.dialects.call import Call
from spanlock.dialects.shapes.link import Link
from spanlock.dialects.shapes.prompts import PromptBook
from spanlock.run.message import Prompt


def inherit_from_agents(nodes: list[Node], book: PromptBook) -> None:
    """Instructions, tool definitions and parameters, where the calls lack them."""
    if not any(_has_settings(node.call) for node in nodes):
        return
    for agent, models in _models_by_agent(nodes).items():
        settings = agent.call
        models = [model for model in models if model.call.instrumentor == settings.instrumentor]
        if settings.instructions and not any(_has_instructions(model.call) for model in models):
            _add_instructions(models, settings.instructions, book)
        has_tools = any(model.call.tools for model in models)
        for model in models:
            if (call := model.call).prompt is not None:
                model.call = replace(
                    call,
                    tools=call.tools if has_tools else settings.tools,
                    params=(settings.params or {}) | (call.params or {}),
                )


def _has_settings(call: Call) -> bool:
    return call.kind == "agent" and bool(call.instructions or call.tools or call.params)


def _models_by_agent(nodes: list[Node]) -> dict[Node, list[Node]]:
    """Only an agent's own calls, and not those inside its tools or sub-agents."""
    agents: dict[Node | None, Node | None] = {None: None}
    models: dict[Node, list[Node]] = defaultdict(list)
    for node in parents_first(nodes):
        agent = None if node.holds_steps else agents[node.parent]
        agents[node] = node if node.call.kind == "agent" else agent
        if agent and node.is_step and _has_settings(agent.call):
            models[agent].append(node)
    return models


def _has_instructions(call: Call) -> bool:
    links = call.prompt.backwards() if call.prompt else ()
    return any(link.message.role in ("system", "developer") for link in links)


def _add_instructions(models: list[Node], instructions: Link, book: PromptBook) -> None:
    longer: dict[Prompt | None, Link] = {None: instructions}
    for model in models:
        if (prompt := model.call.prompt) is not None:
            for link in prompt.links_beyond(longer):
                longer[link] = book.link(longer[link.earlier], link.message)
            model.call = replace(model.call, prompt=longer[prompt])
