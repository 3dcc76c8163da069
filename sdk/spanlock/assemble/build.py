"""Calls to a run."""

from collections.abc import Sequence

from msgspec.structs import replace

from spanlock.assemble.describe import manifest_of
from spanlock.assemble.ending import answer_tools, crash_in
from spanlock.assemble.gaps import not_understood, step_gaps, unreadable_span, unseen_models
from spanlock.assemble.inheriting import inherit_from_agents
from spanlock.assemble.inner_turns import unfold_turns
from spanlock.assemble.intake import Intake
from spanlock.assemble.merge_spans import merge_spans
from spanlock.assemble.order import in_canonical_order
from spanlock.assemble.seen_tools import (
    Decisions,
    SeenTool,
    decisions_among,
    fold_pauses,
    has_paused,
    is_a_pause,
    new_parents,
    note_held_up,
    why_unreached,
    with_seen_tools,
)
from spanlock.assemble.tools import bind_results, bind_spans, recover_requests
from spanlock.assemble.tree import START, Node, build_tree, locate
from spanlock.assemble.wire import in_enclosing_spans, merge_wire, place_exchanges
from spanlock.dialects.call import Call
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.run.content import HIDDEN, Content, content_of, visible
from spanlock.run.http import INSTRUMENTOR as WIRE
from spanlock.run.manifest import Boundary, Source
from spanlock.run.run import Calls, Run, SpanView, with_view
from spanlock.run.step import ModelCall, Step


def build_run(intake: Intake, source: Source, calls: Sequence[Call] | None = None) -> Run:
    """Assemble one run, of all the intake's calls or of those given.

    It has no content hash until it is scrubbed or sealed, since both may change its content.
    """
    calls = intake.calls() if calls is None else calls
    wire = intake.wire_calls()
    run = _assembled(intake, source, calls, wire and in_enclosing_spans(wire, calls))
    if not (wire or intake.seen_tools or (intake.watches_wire and any(map(is_a_pause, calls)))):
        return run
    if not calls:
        return with_view(run, SpanView([], None, tuple(intake.gaps), Boundary()))
    bare = _assembled(intake, source, calls, [], as_format_1=True)
    gaps, boundary = bare.manifest.gaps, bare.manifest.boundary
    return with_view(run, SpanView(bare.steps, bare.answer_step, gaps, boundary))


def _assembled(
    intake: Intake,
    source: Source,
    calls: Sequence[Call],
    wire: Sequence[Call],
    *,
    as_format_1: bool = False,
) -> Run:
    seen_tools = [] if as_format_1 else intake.seen_tools
    spanless: list[SeenTool] = []
    if seen_tools:
        calls, spanless = with_seen_tools(calls, seen_tools)
        calls += in_enclosing_spans([tool.call for tool in spanless], calls)
    calls = _with_operations(calls, wire)
    parents = new_parents(spanless, [*calls, *wire])
    nodes = build_tree([*calls, *(call for call in wire if call.kind != "exchange")], parents)
    wired = [node for node in nodes if node.call.http]
    for node in wired:
        node.is_step = False
    merge_spans(nodes)
    if wired:
        noted = {node: node.call.facts for node in nodes if node.call.facts}
        merge_wire(nodes, wired)
        for node, facts in noted.items():
            node.call = replace(node.call, facts=facts)
    if not as_format_1:
        fold_pauses(nodes)
    exchange_nodes = place_exchanges(
        nodes, [call for call in wire if call.kind == "exchange"], parents
    )
    untraced = unfold_turns(nodes)
    inherit_from_agents(nodes, intake.prompt_cache)
    locate(nodes)
    ordered = in_canonical_order(nodes, _with_tool_steps(nodes, intake.prompt_cache))
    if seen_tools:
        note_held_up(ordered)
    origin = min((call.start for call in (*calls, *wire)), default=0)
    indexes = {node: index for index, node in enumerate(ordered)}
    indexes |= {node: index for index, node in enumerate(exchange_nodes, len(ordered))}
    issuers = {attempt: index for node, index in indexes.items() for attempt in node.call.attempts}
    decisions = decisions_among(seen_tools) if seen_tools else None
    steps = [_step(node, indexes, issuers, origin, decisions) for node in ordered]

    gaps = [
        *intake.gaps,
        *untraced,
        *not_understood(nodes),
        *(unreadable_span(call) for call in calls if call.flaw and call.kind is None),
    ]
    for step, node in zip(steps, ordered, strict=True):
        gaps += step_gaps(step, node.call)
    answerer = _answering_call(ordered)
    answer = _answer_from_tool(nodes, answerer)
    more_gaps, unseen = unseen_models(nodes)
    manifest = manifest_of(
        intake, ordered or exchange_nodes, source, origin, gaps + more_gaps, unseen
    )
    exchanges = [_step(node, indexes, issuers, origin) for node in exchange_nodes]
    for node in ordered:  # With no cycle left, the tree is freed without the garbage collector.
        node.tools.clear()
    return Run(
        Calls(steps, exchanges),
        replace(
            manifest,
            crash=crash_in(nodes),
            answer_tools=answer_tools(calls),
            has_answer_from_tool=answer is not None,
        ),
        None if answerer is None else indexes[answerer],
        answer,
    )


def _with_operations(calls: Sequence[Call], wire: Sequence[Call]) -> Sequence[Call]:
    """A guardrail or the like is a step of a run, but does not make one."""
    operations = [call.operation_step for call in calls if call.operation_step]
    is_a_run = operations and (wire or any(call.is_step for call in calls))
    return [*calls, *operations] if is_a_run else calls


def _step(
    node: Node,
    indexes: dict[Node, int],
    issuers: dict[str, int],
    origin: int,
    decisions: Decisions | None = None,
) -> Step:
    call = node.call
    assert call.kind is not None and call.kind != "agent" and call.kind != "plain"
    http = call.http
    if http and call.refers_to:
        known = [issuers[attempt] for attempt in call.refers_to if attempt in issuers]
        http = replace(http, refers_to=tuple(known))
    step = Step(
        index=indexes[node],
        kind=call.kind,
        name=call.name,
        evidence="span" if node.has_span else "inferred" if node.reply else "requested",
        path=node.path,
        error=call.error,
        parent=indexes.get(node.container) if node.container else None,
        cause=indexes.get(node.cause) if node.cause else None,
        start=node.start - origin,
        end=node.end - origin,
        lanes=node.lanes
        and tuple((start - origin, end - origin, lane) for start, end, lane in node.lanes),
        usage=call.usage,
        instrumentor=call.instrumentor,
        http=http,
        extras=_extras(call) if call.unread or call.facts else None,
    )
    if call.kind == "model" or call.kind == "exchange":
        return replace(step, model_call=model_call_of(call), reply=call.reply)
    requested, executed, returned = _arguments_and_result(node)
    unreached = why_unreached(node, decisions.declined if decisions else ())
    is_a_decision = unreached == "declined" and node.cause and node.cause.call.http
    has_failed = node.reply and node.reply.failed and not (node.has_span or is_a_decision)
    return replace(
        step,
        error="error" if has_failed else call.error,
        requested=requested,
        executed=executed,
        returned=returned,
        call_id=node.request.id if node.request else call.call_id,
        hosted=node.hosted,
        unreached=unreached,
        paused=decisions is not None and has_paused(node, decisions),
        timed_out=call.timed_out,
        obstacle=call.obstacle,
        asked_for=call.asked_for,
        operation=call.operation,
    )


def _extras(call: Call) -> dict[str, Content]:
    extras = {**(call.unread or {}), "facts": call.facts}
    return {key: content_of(value) for key, value in extras.items() if value}


def model_call_of(call: Call) -> ModelCall | None:
    """An exchange has a prompt too, where it counts or stores one."""
    if call.kind != "model" and not (call.kind == "exchange" and call.prompt):
        return None
    return ModelCall(
        params=None if call.params is None else content_of(call.params),
        tools=call.tools,
        prompt=call.prompt,
        output=call.output,
        input_tokens=call.input_tokens,
        output_tokens=call.output_tokens,
        finish_reason=call.finish_reason,
        response_id=call.response_id,
    )


def _arguments_and_result(node: Node) -> tuple[Content | None, Content | None, Content | None]:
    """As they were requested, as they were executed, and what was returned."""
    call = node.call
    requested = node.request.content if node.request else None
    returned = visible(call.result) or (node.reply.content if node.reply else call.result)
    if any(call.seen) and call.args is None and not visible(call.result):
        args, result = call.seen  # The wire's copies come first, as they are what spans have too.
        is_failure = call.error is not None and call.instrumentor == WIRE
        return requested, None if requested else args, result if is_failure else returned or result
    # A span with neither side has its content off. One with only arguments returned nothing.
    if (
        call.kind in ("tool", "retrieval")
        and node.has_span
        and call.args is None
        and not visible(call.result)
    ):
        return requested, None if visible(requested) else HIDDEN, returned or HIDDEN
    return requested, visible(call.args) if visible(requested) else call.args, returned


def _answering_call(steps: list[Node]) -> Node | None:
    """The last model output of the last top-level agent to finish."""
    ranks = []
    for index, node in enumerate(steps):
        if node.call.kind == "model" and (node.call.output is not None or node.call.error is None):
            container = node.container
            while container is not None and container.call.kind == "custom":
                container = container.container
            lane_end = node.lanes[0][1] if node.lanes else node.end
            ranks.append((container is None, lane_end, node.end, index))
    return steps[max(ranks)[-1]] if ranks else None


def _answer_from_tool(nodes: list[Node], answerer: Node | None) -> Content | None:
    """Some agents end by calling a function with the answer."""
    if answerer is None:
        return None
    finals = [
        node
        for node in nodes
        if node.call.gives_answer
        and node.start >= answerer.start
        and node.container is answerer.container
    ]
    return finals[-1].call.result if finals else None


def _with_tool_steps(nodes: list[Node], cache: PromptCache) -> list[Node]:
    """The run's steps. A tool's step joins its request, its span and its result."""
    models = sorted(
        [node for node in nodes if node.is_step and node.call.kind == "model"], key=START
    )
    spans = [node for node in nodes if node.is_step and node.call.kind == "tool"]
    recover_requests(models)
    bind_results(models, cache)
    bind_spans(models, spans)
    spanless = [tool for model in models for tool in model.tools if not tool.has_span]
    return [node for node in nodes if node.is_step] + spanless
