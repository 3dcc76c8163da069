"""The span tree while it is being assembled."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter

from msgspec import Struct

from spanlock.dialects.call import STEP_KINDS, Call
from spanlock.run.message import Part
from spanlock.run.step import Lane

START = attrgetter("start")


class Node(Struct, eq=False):
    """A span, or a tool call that has none."""

    call: Call
    start: int
    end: int
    is_step: bool
    seen_by: tuple[str, ...]
    has_span: bool = True
    parent: "Node | None" = None
    dropped: bool = False
    hosted: bool = False
    container: "Node | None" = None
    """The nearest step that this one ran inside."""
    path: tuple[str, ...] = ()
    lanes: tuple[Lane, ...] = ()
    cause: "Node | None" = None
    tools: "list[Node]" = []
    """For a model call: the tools of its turn, in the order in which it asked."""
    request: Part | None = None
    reply: Part | None = None
    """The tool's result as a later prompt has it."""

    def drop(self) -> None:
        """It was merged into another node, or found to be no call."""
        self.dropped, self.is_step = True, False

    @property
    def holds_steps(self) -> bool:
        """A model call holds none: some frameworks run tools before they end its span."""
        return self.is_step and self.call.kind != "model" and not self.call.operation

    def ancestors(self) -> Iterator["Node"]:
        node = self.parent
        while node is not None:
            yield node
            node = node.parent


def node_of(call: Call, *, has_span: bool = True) -> Node:
    return Node(call, call.start, call.end, call.kind in STEP_KINDS, (call.instrumentor,), has_span)


def build_tree(calls: Iterable[Call], parents: Mapping[str, str] = {}) -> list[Node]:
    """Link calls to their parents. The result is in start order, whatever the arrival order.

    `parents` has, by span id, those that take the place of a span's own.
    """
    by_key = {(call.trace_id, call.span_id): node_of(call) for call in calls}
    for node in by_key.values():
        node.parent = by_key.get((node.call.trace_id, node.call.parent_id))
    if parents:
        by_id = {node.call.span_id: node for node in by_key.values()}
        for span_id in parents.keys() & by_id.keys():
            by_id[span_id].parent = by_id.get(parents[span_id])
    nodes = sorted(by_key.values(), key=_start_order)
    _break_cycles(nodes)
    return nodes + _task_spans(nodes)


def _task_spans(nodes: list[Node]) -> list[Node]:
    """Siblings that one task ran in turn get a span around them, where other tasks ran some too."""
    if not any(node.call.task_number for node in nodes):
        return []
    by_parent: dict[Node | None, dict[int, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for node in nodes:
        if node.call.task_number:
            by_parent[node.parent][node.call.task_number].append(node)
    added = []
    for tasks in by_parent.values():
        for members in tasks.values():
            if len(tasks) > 1 and len(members) > 1:
                added.append(span_around(members))
    return added


def span_around(siblings: list[Node]) -> Node:
    """A new parent, which becomes a lane if it overlaps another."""
    first = siblings[0]
    call = Call(
        trace_id=first.call.trace_id,
        span_id="",
        parent_id=first.call.parent_id,
        start=first.start,
        end=max(sibling.end for sibling in siblings),
        instrumentor="",
        span_name="",
        kind="plain",
    )
    around = node_of(call)
    around.parent = first.parent
    for sibling in siblings:
        sibling.parent = around
    return around


def parents_first(nodes: Iterable[Node]) -> list[Node]:
    ordered: list[Node] = []
    seen: set[Node] = set()
    for node in nodes:
        if node not in seen and (node.parent is None or node.parent in seen):
            seen.add(node)
            ordered.append(node)
            continue
        chain = []
        link: Node | None = node
        while link is not None and link not in seen:
            seen.add(link)
            chain.append(link)
            link = link.parent
        ordered += reversed(chain)
    return ordered


def locate(nodes: Iterable[Node]) -> None:
    """Give each node its container and its path of agents."""
    for node in parents_first(nodes):
        if (parent := node.parent) is not None:
            node.container = parent if parent.holds_steps else parent.container
            node.path = parent.path
        name = node.call.name if node.call.kind == "agent" else node.call.agent
        if name and node.path[-1:] != (name,):
            node.path = (*node.path, name)


def _start_order(node: Node) -> tuple[int, int, int]:
    # On a coarse clock two calls of one conversation may tie, and the shorter prompt came first.
    return node.start, node.call.prompt.length if node.call.prompt else 0, -node.end


def _break_cycles(nodes: list[Node]) -> None:
    walked_from: dict[Node, Node] = {}
    for origin in nodes:
        node = origin
        while node not in walked_from:
            walked_from[node] = origin
            if node.parent is None:
                break
            if walked_from.get(node.parent) is origin:
                node.parent = None
                break
            node = node.parent
