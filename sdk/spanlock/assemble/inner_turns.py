"""Model clients that run tools themselves, and so put a whole conversation in one span."""

from collections import defaultdict, deque

from msgspec.structs import replace

from spanlock.assemble.tree import Node, node_of, span_around
from spanlock.run.manifest import Gap, unseen_steps
from spanlock.run.message import TOOL_CALL
from spanlock.run.notices import Cause, Unseen


def unfold_turns(nodes: list[Node]) -> list[Gap]:
    """Adds a node for each turn that such a span shows. Gives a gap where it shows nothing."""
    clients = [node for node in nodes if node.is_step and node.call.runs_tools]
    if not clients:
        return []
    inside = _steps_inside(nodes)
    run_by_code = {client.call.tools for client in clients if _was_given_results(client)}
    gaps = []
    for client in clients:
        call, steps = client.call, inside[client]
        if call.first_prompt:
            nodes += [span_around([client]), *_earlier_turns(client, steps)]
        elif call.runs_tools == "unseen" and call.tools not in run_by_code:
            gaps = [unseen_steps(Cause.UNTRACED_TOOLS(), call.advice)]
        elif any(step.call.kind == "tool" for step in steps):
            nodes.append(span_around([client]))
            client.call = replace(call, unseen=call.unseen | {Unseen.MERGED_MODEL_CALLS()})
    return gaps


def _was_given_results(client: Node) -> bool:
    """A request alone proves less: a client hands one back when it reaches its limit of calls."""
    given = client.call.first_prompt or client.call.prompt
    return given is not None and given.message.role == "tool"


def _steps_inside(nodes: list[Node]) -> dict[Node | None, list[Node]]:
    inside: dict[Node | None, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.is_step:
            inside[next((span for span in node.ancestors() if span.is_step), None)].append(node)
    return inside


def _earlier_turns(client: Node, steps: list[Node]) -> list[Node]:
    """The span has no times for them, so each is an instant after the tools of the one before."""
    call = client.call
    assert call.prompt is not None
    unplaced: dict[tuple[object, str], deque[Node]] = defaultdict(deque)
    for step in steps:
        unplaced[step.call.kind, step.call.name].append(step)
    bare = replace(call, usage=None, response_id="", finish_reason="", error=None, reply=None)
    turns, now = [], client.start
    for link in call.prompt.links_beyond({call.first_prompt}):
        if link.message.role != "assistant":
            continue
        turn = node_of(
            replace(bare, prompt=link.earlier, output=(link.message,), start=now, end=now + 1)
        )
        turn.parent = client.parent
        turns.append(turn)
        queues = (unplaced["tool", part.name] for part in link.message.parts_of(TOOL_CALL))
        now = max([now + 2, *(queue.popleft().end for queue in queues if queue)])
    if others := [step for queue in unplaced.values() for step in queue]:
        now = max(now, *(step.end for step in others))
        client.call = replace(call, unseen=call.unseen | {Unseen.INNER_ORDER()})
    client.start, client.end = now, max(now, client.end)
    return turns
