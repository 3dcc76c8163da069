"""What some frameworks record once, on the agent's span, and not on each of its model calls."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from spanlock.assemble.tree import Node, parents_first
from spanlock.dialects.call import Call
from spanlock.dialects.shapes.prompts import Link, PromptCache
from spanlock.run.content import HIDDEN
from spanlock.run.message import TEXT, TOOL_DEFINITION, Message, Part, Prompt

_HIDDEN_INSTRUCTIONS = Message("system", (Part(TEXT, HIDDEN),))
_HIDDEN_TOOLS = Message("tools", (Part(TOOL_DEFINITION, HIDDEN),))


def inherit_from_agents(nodes: list[Node], cache: PromptCache) -> None:
    """Instructions, tool definitions and parameters, where the calls lack them."""
    if not any(_has_settings(node.call) for node in nodes):
        return
    for agent, models in _models_by_agent(nodes).items():
        settings = agent.call
        for model in models:
            params = (settings.params or {}) | (model.call.params or {})
            model.call = replace(model.call, params=params, flaw=settings.flaw)
        if not any(model.call.tools for model in models):
            for model in models:
                model.call.tools = _HIDDEN_TOOLS if settings.flaw else settings.tools
        hidden = cache.link(None, _HIDDEN_INSTRUCTIONS) if settings.flaw else None
        if instructions := settings.instructions or hidden:
            _inherit_instructions([model.call for model in models], instructions, cache)


def _has_settings(call: Call) -> bool:
    """A damaged span may have had some."""
    return call.kind == "agent" and bool(
        call.instructions or call.tools or call.params or call.flaw
    )


def _models_by_agent(nodes: list[Node]) -> dict[Node, list[Node]]:
    """Only an agent's own calls, and not those inside its tools or sub-agents."""
    agents: dict[Node | None, Node | None] = {None: None}
    models: dict[Node, list[Node]] = defaultdict(list)
    for node in parents_first(nodes):
        agent = None if node.holds_steps else agents[node.parent]
        agents[node] = node if node.call.kind == "agent" else agent
        if (
            agent
            and _has_settings(agent.call)
            and node.is_step
            and node.call.prompt
            and node.call.http is None
            and node.call.instrumentor == agent.call.instrumentor
        ):
            models[agent].append(node)
    return models


def _inherit_instructions(calls: list[Call], instructions: Link, cache: PromptCache) -> None:
    sent, wanted = _system_texts(call.prompt for call in calls), _system_texts([instructions])
    if not sent:
        longer: dict[Prompt | None, Link] = {None: instructions}
        for call in calls:
            for link in call.prompt.links_beyond(longer) if call.prompt else ():
                longer[link] = cache.link(longer[link.earlier], link.message)
            call.prompt = longer[call.prompt]
    elif not all(any(piece in text for text in sent) for piece in wanted):
        # Nothing tells where in the prompts they went, so they are compared beside them.
        for call in calls:
            call.params = {**(call.params or {}), "instructions": "\n".join(wanted)}


def _system_texts(prompts: Iterable[Prompt | None]) -> list[str]:
    links: dict[Prompt, None] = {}
    for prompt in filter(None, prompts):
        links |= dict.fromkeys(prompt.links_beyond(links))
    messages = (link.message for link in links if link.message.role in ("system", "developer"))
    contents = (part.content for message in messages for part in message.parts)
    return [str(content.value) for content in contents if content.readable]
