"""Canonical order: causal where there is a cause, and by content where steps ran side by side."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import count, pairwise
from operator import attrgetter

from msgspec import Struct

from spanlock.assemble.tree import START, Node, parents_first
from spanlock.run.canonical import canonical_bytes
from spanlock.run.content import visible
from spanlock.run.step import Lane

_DEEPEST_LANE = 32
_END = attrgetter("end")


class _Unit(Struct, gc=False):
    """Steps that stay together: one step, the tools of one turn, or a whole lane."""

    start: int
    end: int
    depth: int
    steps: list[Node]


def in_canonical_order(nodes: list[Node], steps: list[Node]) -> list[Node]:
    """Every step, each followed by those inside it."""
    depths = _respect_causes(steps)
    numbers = count()
    _mark_concurrent_spans(nodes, steps, numbers)
    children: dict[Node | None, list[Node]] = defaultdict(list)
    for step in steps:
        container = step.container
        while container is not None and not container.is_step:
            container = container.container
        step.container = container
        children[container].append(step)
    ordered: list[Node] = []
    stack = [iter(_sorted_siblings(children.pop(None, []), depths, numbers))]
    while stack or children:
        if not stack:  # Only contradictory spans leave a step inside itself.
            orphans = children.pop(next(iter(children)))
            for orphan in orphans:
                orphan.container = None
            stack.append(iter(_sorted_siblings(orphans, depths, numbers)))
        elif (upcoming := next(stack[-1], None)) is None:
            stack.pop()
        else:
            ordered.append(upcoming)
            if upcoming in children:
                stack.append(iter(_sorted_siblings(children.pop(upcoming), depths, numbers)))
    return ordered


def _respect_causes(steps: list[Node]) -> dict[Node, int]:
    """Make times agree with causes, as coarse or skewed clocks and lingering spans may not."""
    depths: dict[Node, int] = {}
    for model in sorted([step for step in steps if step.call.kind == "model"], key=START):
        cause = model.cause
        depths[model] = depths.get(cause, 0) + 2 if cause else 0
        if cause is not None:
            answered = [tool for tool in cause.tools if tool.reply]
            for tool in answered:
                if tool.start > model.start:
                    model.start, model.end = tool.start, max(tool.start, model.end)
            for step in (cause, *answered):
                if step.end > model.start:
                    step.end = max(step.start, model.start)
        for tool in model.tools:
            if tool.start < model.start:
                tool.start, tool.end = model.start, max(model.start, tool.end)
            if tool.start < model.end:
                model.end = tool.start
    return depths


def _mark_concurrent_spans(nodes: list[Node], steps: list[Node], numbers: Iterator[int]) -> None:
    """A span that is no step but holds some is a lane if it overlaps another such sibling."""
    branches: dict[Hashable, list[Node]] = defaultdict(list)
    seen: set[Node] = set()
    for step in steps:
        span = step.parent
        while span is not None and span not in seen and not span.is_step:
            seen.add(span)
            if not span.dropped:
                branches[span.parent or span.call.parent_id].append(span)
            span = span.parent
    lanes = [span for siblings in branches.values() for span in _overlapping(siblings)]
    if not lanes:
        return
    for span in lanes:
        span.lanes = ((span.start, span.end, next(numbers)),)
    for node in parents_first(nodes):
        if (parent := node.parent) is not None and parent.lanes and not parent.holds_steps:
            node.lanes = (*parent.lanes, *node.lanes)[:_DEEPEST_LANE]


def _overlapping(nodes: list[Node]) -> list[Node]:
    found: dict[Node, None] = {}
    longest: Node | None = None
    instants: dict[int, Node] = {}
    for node in sorted(nodes, key=lambda node: (node.start, -node.end)):
        if longest is not None and node.start < longest.end:
            found[longest] = found[node] = None
        if node.start == node.end and (twin := instants.setdefault(node.start, node)) is not node:
            found[twin] = found[node] = None  # On a coarse clock, either may have come first.
        if longest is None or node.end > longest.end:
            longest = node
    return list(found)


def _mark_concurrent_conversations(models: list[Node], numbers: Iterator[int]) -> None:
    """Where no span sets them apart, conversations that interleave are lanes too."""
    if all(
        model.cause is earlier and model.start >= earlier.end for earlier, model in pairwise(models)
    ):
        return
    conversation: dict[Node, list[Node]] = {}
    for model in models:
        conversation[model] = conversation.get(model.cause, []) if model.cause else []
        conversation[model].append(model)
    firsts = [model for model in models if conversation[model][0] is model]
    concurrent = {conversation[model][0] for model in _overlapping(models)}
    unfinished: list[Node] = []
    for first in firsts:
        unfinished = [other for other in unfinished if conversation[other][-1].end > first.start]
        # One that fits wholly inside another may be a sub-agent in a tool that has no span.
        crossed = [
            other
            for other in unfinished
            if conversation[other][-1].end < conversation[first][-1].end
        ]
        concurrent.update([first, *crossed] if crossed else [])
        unfinished = [*unfinished[-64:], first]
    for first in firsts:
        turns = conversation[first]
        if first in concurrent and (len(turns) > 1 or first.tools):
            end = max(step.end for turn in turns for step in (turn, *turn.tools))
            lane = (first.start, end, next(numbers))
            for turn in turns:
                turn.lanes = (*turn.lanes, lane)


def _sorted_siblings(
    siblings: list[Node], depths: dict[Node, int], numbers: Iterator[int]
) -> list[Node]:
    present = set(siblings)
    models = sorted(
        (step for step in siblings if step.call.kind == "model"),
        key=lambda step: (step.start, depths[step]),
    )
    by_lanes: dict[tuple[Lane, ...], list[Node]] = defaultdict(list)
    for model in models:
        by_lanes[model.lanes].append(model)
    for neighbours in by_lanes.values():
        _mark_concurrent_conversations(neighbours, numbers)
    units = []
    for step in siblings:
        if step.call.kind == "model" or step.cause not in present:
            units.append(_Unit(step.start, step.end, depths.get(step, 0), [step]))
        if step.tools and (tools := [tool for tool in step.tools if tool in present]):
            for tool in tools:
                tool.lanes = step.lanes
            start, end = min(map(START, tools)), max(map(_END, tools))
            units.append(_Unit(start, end, depths[step] + 1, tools))
    return _lane_by_lane(units, 0)


def _lane_by_lane(units: list[_Unit], depth: int) -> list[Node]:
    lanes: dict[Lane | None, list[_Unit]] = defaultdict(list)
    for unit in units:
        own = unit.steps[0].lanes
        lanes[own[depth] if depth < len(own) else None].append(unit)
    whole_lanes = [
        _Unit(lane[0], lane[1], 0, _lane_by_lane(members, depth + 1))
        for lane, members in lanes.items()
        if lane
    ]
    return _flattened(lanes[None] + whole_lanes)


def _flattened(units: list[_Unit]) -> list[Node]:
    """By start, except that blocks which all overlap go by content: which began first is luck."""
    ordered: list[_Unit] = []
    group: list[_Unit] = []
    first_end = 0
    for unit in sorted(units, key=attrgetter("start", "depth", "end")):
        if group and unit.start >= first_end:
            ordered += sorted(group, key=_content_key) if len(group) > 1 else group
            group = []
        first_end = min(first_end, unit.end) if group else unit.end
        group.append(unit)
    ordered += sorted(group, key=_content_key) if len(group) > 1 else group
    return [step for unit in ordered for step in unit.steps]


def _content_key(unit: _Unit) -> list[tuple[bool, tuple[str, ...], str, str, str]]:
    keys = []
    for step in unit.steps:
        call = step.call
        if call.prompt is not None:
            opening = "".join(str(part.content.value) for part in call.prompt.message.parts[:1])
            given = opening[:200] + call.prompt.fingerprint()
        else:
            args = visible(step.request.content if step.request else call.args or call.seen[0])
            given = canonical_bytes(args.data).decode() if args else ""
        keys.append((step.request is None, step.path, str(call.kind), call.name, given))
    return keys
