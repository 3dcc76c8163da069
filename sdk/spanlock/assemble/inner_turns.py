"""Model clients that run tools themselves, and so put a whole conversation in one span."""

from collections import defaultdict, deque

from msgspec.structs import replace

from spanlock.assemble.tree import Node
from spanlock.dialects.advice import TRACE_AUTOMATIC_CALLS
from spanlock.dialects.shapes.link import Link
from spanlock.run.manifest import ANY_STEP, MERGED_MODEL_CALLS, Gap
from spanlock.run.message import TOOL_CALL

_GAP = Gap(
    ANY_STEP, "the model's client may have run tools that were not traced", TRACE_AUTOMATIC_CALLS
)


def unfold_turns(nodes: list[Node]) -> list[Gap]:
    """Adds a node for each turn that such a span shows. Gives a gap where it shows nothing."""
    clients = [node for node in nodes if node.is_step and node.call.runs_tools]
    if not clients:
        return []
    inside: dict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.is_step and node.call.kind == "tool" and node.parent:
            inside[node.parent].append(node)
    gaps = []
    for client in clients:
        call = client.call
        if call.first_prompt and call.prompt:
            nodes += _earlier_turns(client, inside[client])
        elif inside[client]:
            client.call = replace(call, unseen=call.unseen | {MERGED_MODEL_CALLS})
        elif call.runs_tools == "unseen":
            gaps = [_GAP]
    return gaps


def _earlier_turns(client: Node, tools: list[Node]) -> list[Node]:
    """The span has no times for them, so each is an instant after the tools of the one before."""
    call = client.call
    assert call.prompt is not None
    spans: dict[str, deque[Node]] = defaultdict(deque)
    for tool in tools:
        spans[tool.call.name].append(tool)
    turns, now = [], client.start
    for link in call.prompt.links_beyond({call.first_prompt}):
        if link.message.role != "assistant":
            continue
        assert isinstance(link.earlier, Link)
        said = replace(call, prompt=link.earlier, output=(link.message,), start=now, end=now + 1)
        turn = Node(replace(said, usage=None, response_id="", finish_reason="", error=None))
        turn.parent = client.parent
        turns.append(turn)
        served = [
            spans[part.name].popleft()
            for part in link.message.parts_of(TOOL_CALL)
            if spans[part.name]
        ]
        now = max([now + 2, *(span.end for span in served)])
    client.start, client.end = now, max(now, client.end)
    return turns
