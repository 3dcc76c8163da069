"""Tool calls that an adapter saw, and those that paused for a person or were turned down."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from itertools import chain, repeat
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from spanlock.assemble.same_call import same_name
from spanlock.assemble.tool_names import letters_of
from spanlock.assemble.tree import Node
from spanlock.dialects.call import Call
from spanlock.dialects.native import INSTRUMENTOR
from spanlock.dialects.table import PAUSES, REJECTIONS
from spanlock.run.canonical import Json
from spanlock.run.content import digest_or_empty
from spanlock.run.lookup import dig, listed
from spanlock.run.step import APPROVAL, LATER_PAUSE, PAUSE, WAITS, Unreached


class SeenTool(NamedTuple):
    call: Call
    inner_ids: list[str]
    """Of the spans, requests and tool calls that began inside it."""
    is_status_only: bool = False
    """Whether it only tells what became of a call, and is no call itself."""


def with_seen_tools(
    calls: Sequence[Call], seen: Sequence[SeenTool]
) -> tuple[list[Call], list[SeenTool]]:
    """A call that has a span adds only what it knows to that. Gives those that have none, too."""
    merged, spanless = list(calls), []
    spans = sorted((call.start, at) for at, call in enumerate(calls) if call.kind == "tool")
    running: list[int] = []
    upcoming, pauses = deque(spans), chain([PAUSE], repeat(LATER_PAUSE))
    for tool in sorted(seen, key=lambda tool: tool.call.start):
        call = tool.call
        if call.operation == PAUSE:
            spanless.append(tool._replace(call=replace(call, operation=next(pauses))))
            continue
        while upcoming and upcoming[0][0] <= call.end:
            running.append(upcoming.popleft()[1])
        running = [at for at in running if calls[at].end >= call.start]
        same = [at for at in running if _is_span_of(calls[at], call)]
        its_own = {call.parent_id, call.enclosing_id, *tool.inner_ids}
        same = [
            at
            for at in same
            if calls[at].span_id in its_own or (call.call_id and calls[at].call_id)
        ] or same
        for at in same:
            merged[at] = (_with_status if tool.is_status_only else _as_seen)(merged[at], call)
        spanless += [] if same or tool.is_status_only else [tool]
    # A framework may mark the span of a call that a person turned down as failed.
    return [replace(one, error=None) if one.is_declined else one for one in merged], spanless


def _with_status(span: Call, status: Call) -> Call:
    return replace(
        span,
        call_id=span.call_id or status.call_id,
        is_paused=span.is_paused or status.is_paused,
        is_declined=span.is_declined or (status.is_declined and status.is_bypassed),
        is_bypassed=span.is_bypassed or status.is_bypassed,
    )


def _as_seen(span: Call, call: Call) -> Call:
    """The span's own copy of an equal result may have more, such as its types."""
    is_other = call.result and digest_or_empty(call.result) != digest_or_empty(span.result)
    is_outside = call.result and span.instrumentor != INSTRUMENTOR
    return replace(
        span,
        args=call.seen[0] if is_outside else span.args,  # A callback may have changed them.
        obstacle=span.obstacle or call.obstacle,
        is_paused=span.is_paused or is_a_pause(call),
        was_resumed=span.was_resumed or call.was_resumed,
        unread=(span.unread or {}) | call.unread if call.unread else span.unread,
        error=span.error or (call.error if call.result else None),  # A callback may take it.
        is_declined=False,
        is_bypassed=False,
        seen=call.seen,
        result=call.result if is_other else span.result,
    )


def _is_span_of(span: Call, call: Call) -> bool:
    if span.start > call.end or span.end < call.start:
        return False
    if span.call_id and call.call_id:
        return span.call_id == call.call_id
    return same_name(span.name, call.name) or letters_of(span.name) == letters_of(call.name)


def new_parents(tools: Sequence[SeenTool], calls: Sequence[Call]) -> dict[str, str]:
    """By span id: the tool that is the parent of what began inside it, and has none in there."""
    parents = {call.span_id: call.parent_id for call in calls} if tools else {}
    moved: dict[str, str] = {}
    for tool, inner_ids, _ in tools:
        inside = set(inner_ids)
        moved |= {one: tool.span_id for one in inside if parents.get(one) not in inside}
    return moved


def is_a_pause(call: Call) -> bool:
    return call.is_paused or (call.error is not None and call.error.endswith(PAUSES))


class Decisions(NamedTuple):
    """The ids of the calls that were put to a person, as adapters saw them."""

    asked: Collection[str] = ()
    declined: Collection[str] = ()


def decisions_among(seen: Sequence[SeenTool]) -> Decisions:
    calls = [tool.call for tool in seen if tool.call.call_id]
    return Decisions(
        {call.call_id for call in calls if is_a_pause(call) or call.was_resumed},
        {call.call_id for call in calls if call.is_declined},
    )


def has_paused(node: Node, decisions: Decisions) -> bool:
    ids = (node.call.call_id, node.request.id if node.request else "")
    is_marked = node.call.obstacle == WAITS or node.call.was_resumed
    return is_marked or any(one in decisions.asked for one in ids)


def fold_pauses(nodes: list[Node]) -> None:
    """A tool that waits for a person is called again from its start. That is one call."""
    paused: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in nodes:
        call = node.call
        if not node.is_step or call.kind != "tool" or not (paused or is_a_pause(call)):
            continue
        waiting = paused[call.name, call.call_id or digest_or_empty(call.args or call.seen[0])]
        passes = [call] if is_a_pause(call) else []
        if waiting:
            passes.append(waiting[-1].call)
            waiting.pop().drop()
        # A pause that the framework makes, before the function, happens under a pin too.
        is_its_own = any(one.obstacle == WAITS or not one.is_bypassed for one in passes)
        node.call = replace(call, obstacle=WAITS if is_its_own else call.obstacle)
        if questions := [one for each in reversed(passes) for one in _questions(each)]:
            node.call.unread = (call.unread or {}) | {APPROVAL: {"asks": questions}}
        if is_a_pause(call):
            node.call.error = node.call.result = None
            node.call.seen = (call.seen[0], None)
            waiting.append(node)


def _questions(call: Call) -> list[Json]:
    return listed(dig(call.unread, APPROVAL, "asks"))


def note_held_up(steps: Sequence[Node]) -> None:
    """A pause between a model's request and its tool is that call's approval, wherever it is made.

    Beside other branches, that would be luck.
    """
    pauses = sorted(
        step.call.start for step in steps if step.call.operation in (PAUSE, LATER_PAUSE)
    )
    if not pauses:
        return
    turns = sorted(step.call.start for step in steps if step.call.kind == "model")
    for tool in steps:
        if tool.call.kind == "tool" and tool.cause and not (tool.lanes or tool.hosted):
            asked = tool.cause.call.end
            until = tool.call.start if tool.has_span else _first_after(asked, turns)
            if _first_after(asked, pauses) < until:
                tool.call = replace(tool.call, was_resumed=True)


def _first_after(moment: int, moments: Sequence[int]) -> float:
    return moments[at] if (at := bisect_left(moments, moment)) < len(moments) else inf


def why_unreached(node: Node, declined: Collection[str]) -> Unreached:
    """For a call that was answered, though its function did not run."""
    is_bypassed = node.call.is_bypassed
    if node.call.is_declined:
        return "declined"
    if (node.has_span and not is_bypassed) or node.hosted:
        return ""
    if node.reply is None or node.request is None:
        return "by framework" if is_bypassed and not node.call.is_paused else ""
    answer = node.reply.content
    said = str(answer.value)[:200] if answer.readable else ""
    if node.request.id in declined or any(rejection in said for rejection in REJECTIONS):
        return "declined"
    return "by framework" if is_bypassed or (node.cause and node.cause.call.is_dispatched) else ""
