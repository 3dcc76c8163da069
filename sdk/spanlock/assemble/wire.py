"""Calls that were seen at the wire: their attempts folded, and joined with instrumentors' spans."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from spanlock.assemble.merge_spans import CLOCK_SLACK
from spanlock.assemble.same_call import traits_of
from spanlock.assemble.tree import START, Node, node_of
from spanlock.dialects.call import Call
from spanlock.dialects.reader import with_output_calls
from spanlock.run.content import digest_or_empty, visible
from spanlock.run.http import NETWORK, Reply

_RETRIED = frozenset({401, 408, 409, 425, 429})


def fold_attempts(attempts: Iterable[Call]) -> list[Call]:
    calls: dict[str, Call] = {}
    unsettled: dict[Hashable, list[Call]] = defaultdict(list)
    for call in sorted(attempts, key=lambda call: call.start):
        assert call.http is not None
        key = _request_key(call) if unsettled or _may_be_repeated(call) else None
        earlier = [one for one in unsettled.get(key, ()) if _repeats(call, one)]
        if before := max(
            earlier, key=lambda one: one.task_number == call.task_number, default=None
        ):
            assert before.http is not None
            unsettled[key].remove(before)
            del calls[before.span_id]
            http = replace(call.http, replies=before.http.replies + call.http.replies)
            ids = before.attempts + call.attempts
            call = replace(call, start=before.start, http=http, attempts=ids)
        calls[call.span_id] = call
        if _may_be_repeated(call):
            unsettled[key].append(call)
    return list(calls.values())


def invites_a_retry(reply: Reply) -> bool:
    is_transient = reply.status in _RETRIED or reply.status >= 500
    return is_transient or 300 <= reply.status < 400 or reply.ending in ("timeout", "broken")


def _may_be_repeated(call: Call) -> bool:
    assert call.http is not None
    return call.error is not None or _is_poll(call) or invites_a_retry(call.http.replies[-1])


def _is_poll(call: Call) -> bool:
    return call.is_pending and call.kind == "exchange" and call.is_safe


def _repeats(call: Call, before: Call) -> bool:
    """Where a client does not count its attempts, the application's own retry looks the same."""
    assert before.http is not None
    last = before.http.replies[-1]
    if before.end > call.start or (
        before.http.protocol == NETWORK and call.parent_id != before.parent_id
    ):
        return False
    if call.is_retry or _is_poll(before) or 300 <= last.status < 400:
        return True
    return call.is_retry is None and call.parent_id == before.parent_id and invites_a_retry(last)


def _request_key(call: Call) -> Hashable:
    assert call.http is not None
    return (
        call.name,
        call.prompt,
        call.tools,
        repr(call.params),
        digest_or_empty(visible(call.args)),
        digest_or_empty(call.http.request),
        call.refers_to,
    )


_KINDS = ("model", "embedding")


def merge_wire(nodes: list[Node], wired: list[Node]) -> None:
    """The wire's content wins. A span still says whose call it was, and what it was for."""
    spans = [node for node in nodes if node.is_step and node.call.kind in _KINDS]
    groups = _by_span(spans, wired) if spans else {}
    for node in wired:
        node.is_step = True
    for span, calls in groups.items():
        for node in calls:
            node.call = _as_seen_by(node.call, span.call, is_alone=len(calls) == 1)
        if len(calls) == 1:
            (node,) = calls
            span.call, span.start, span.end = node.call, node.start, node.end
            node.drop()
            continue
        # The client ran tools itself, or tried again in other words.
        for node in calls:
            if span not in node.ancestors():
                node.parent = span
        span.is_step, span.dropped = False, span.call.runs_tools is None


def place_exchanges(nodes: list[Node], calls: list[Call], parents: Mapping[str, str]) -> list[Node]:
    """Each in the step that made it. An instrumentor may take one for a model call: its span
    stays a step where it shows what was asked and answered, and otherwise gives way."""
    exchanges = sorted(map(node_of, calls), key=START)
    if not exchanges:
        return []
    by_id = {node.call.span_id: node for node in nodes if node.call.span_id}
    unwired = [
        node for node in nodes if node.is_step and node.call.kind in _KINDS and not node.call.http
    ]
    for exchange in exchanges:
        exchange.parent = by_id.get(parents.get(exchange.call.span_id, exchange.call.parent_id))
    to_providers = [one for one in exchanges if one.call.http and one.call.http.protocol != NETWORK]
    for span, made in _by_span(unwired, to_providers).items():
        if span in unwired and (span.call.prompt is None or span.call.output is None):
            span.drop()
        elif span in unwired:
            for exchange in made:
                exchange.container = span
    for exchange in exchanges:
        around = (node for node in exchange.ancestors() if node.holds_steps)
        exchange.container = exchange.container or next(around, None)
    return exchanges


def in_enclosing_spans(wire: list[Call], calls: Sequence[Call]) -> list[Call]:
    """A model's span is left to `merge_wire`: a batch opens several before it sends any."""
    around = {call.span_id: call for call in calls if call.kind not in _KINDS}
    return [
        replace(call, trace_id=span.trace_id, parent_id=span.span_id)
        if call.enclosing_id and (span := around.get(call.enclosing_id))
        else call
        for call in wire
    ]


def _as_seen_by(wire: Call, span: Call, *, is_alone: bool) -> Call:
    call = replace(
        wire,
        instrumentor=span.instrumentor,
        agent=span.agent,
        output_tools=span.output_tools,
        trace_id=span.trace_id,
        span_id=span.span_id if is_alone else wire.span_id,
        parent_id=span.parent_id,
    )
    if span.kind == wire.kind:
        call.name = span.name or wire.name
    if wire.error is not None and (is_alone or span.error):
        call.error = span.error or wire.error
    if is_alone:
        call.usage = span.usage if span.usage and span.usage.cost else wire.usage or span.usage
        call.input_tokens, call.output_tokens = span.input_tokens, span.output_tokens
    if span.output_tools and wire.output:
        call.output = tuple([with_output_calls(choice, call) for choice in wire.output])
    return call


def _by_span(spans: list[Node], wired: list[Node]) -> dict[Node, list[Node]]:
    groups: dict[Node, list[Node]] = defaultdict(list)
    by_id: dict[str, list[Node]] = defaultdict(list)
    for span in spans:
        by_id[span.call.response_id].append(span)
    loose = []
    for node in wired:
        same_id = by_id.get(node.call.response_id, []) if node.call.response_id else []
        around = next((outer for outer in node.ancestors() if outer.is_step), None)
        if around and around.call.kind in _KINDS and _lasts_over(around, node):
            is_anothers = len(same_id) == 1 and around.call.response_id != node.call.response_id
            groups[same_id[0] if is_anothers and around.call.response_id else around].append(node)
        elif len(same_id) == 1 and _lasts_over(same_id[0], node):
            groups[same_id[0]].append(node)
        else:
            loose.append(node)
    # Many instrumentors never make their span the current one, and some make it afterwards.
    taken: set[Node] = set()
    free = [span for span in spans if span not in groups]
    for *_, span, node in sorted(_candidates(free, loose), key=lambda found: found[:2]):
        if span not in groups and node not in taken:
            groups[span].append(node)
            taken.add(node)
    return groups


def _lasts_over(span: Node, node: Node) -> bool:
    return span.start - CLOCK_SLACK <= node.start <= span.end + CLOCK_SLACK


def _candidates(spans: list[Node], wired: list[Node]) -> Iterator[tuple[int, int, Node, Node]]:
    """Each with its rank: by how much agrees, and then by how close the two began."""
    traits = {node: traits_of(node.call) for node in (*spans, *wired)} if spans and wired else {}
    for span in spans:
        for node in wired:
            theirs, ours = traits[span], traits[node]
            lasts_over = _lasts_over(span, node)
            same_id = bool(ours.id) and ours.id == theirs.id
            same_answer = bool(ours.returned) and ours.returned == theirs.returned
            # A span may be made once the call is over, or end before a lazy stream has begun.
            is_apart = same_id or same_answer
            is_blank = (
                ours.kind == "exchange" and not theirs.returned and span.parent is node.parent
            )
            if (theirs.kind == ours.kind or is_blank) and (lasts_over or is_apart):
                score = 8 * same_id + 4 * (bool(ours.given) and ours.given == theirs.given)
                score += 2 * same_answer + (ours.failed == theirs.failed) + 4 * lasts_over
                yield -score, abs(node.start - span.start), span, node
