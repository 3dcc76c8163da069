"""A tool's step: a model's request, joined with the span that served it and with its result."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Container, Hashable, Iterator
from operator import attrgetter
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from spanlock.assemble.tool_names import letters_of, renamed_stem, unnumbered
from spanlock.assemble.tree import Node, node_of
from spanlock.dialects.call import Call
from spanlock.dialects.shapes.leaves import values_in
from spanlock.dialects.shapes.messages import in_request_order
from spanlock.dialects.shapes.prompts import Link, PromptCache
from spanlock.run.content import Content, content_of, digest_or_empty, visible
from spanlock.run.message import (
    HOSTED_CALL,
    HOSTED_RESULT,
    OUTPUT_CALL,
    TOOL_CALL,
    TOOL_RESULT,
    Message,
    Part,
    Prompt,
)
from spanlock.run.notices import Unseen

_NO_NAME = re.compile(
    r"(execute|run|running|call|invoke|function)?tools?(call|node)?|unknown|function"
)


def recover_requests(models: list[Node]) -> None:
    """Without this, such an agent would seem to decide nothing, and match whatever it called."""
    complete: set[str] = set()
    for model in models:
        if model.call.instrumentor not in complete and model.call.asks_for_tools:
            complete.add(model.call.instrumentor)
    silent = [
        model
        for model in models
        if model.call.instrumentor not in complete and model.call.http is None
    ]
    waiting: dict[Prompt | None, list[Node]] = defaultdict(list)
    for model in silent:
        turn = _last_turn(model.call.prompt)
        if turn and (askers := waiting.get(turn.earlier)) and _may_have_said(askers[-1], turn):
            asker = askers.pop()
            output = (Message("assistant", turn.message.parts),)
            asker.call = replace(
                asker.call, output=output, unseen=asker.call.unseen | {Unseen.UNANSWERED_REQUESTS()}
            )
        if model.call.prompt is not None and model.call.error is None:
            waiting[model.call.prompt].append(model)


def _last_turn(prompt: Prompt | None) -> Prompt | None:
    """The turn whose results end the prompt."""
    if prompt is None or prompt.message.role != "tool":
        return None
    turn = next((link for link in prompt.backwards() if link.message.role != "tool"), None)
    return turn if turn and turn.message.parts_of(TOOL_CALL) else None


def _may_have_said(model: Node, turn: Prompt) -> bool:
    """Code may also write a tool call into the history, after a response that was whole."""
    call = model.call
    offered = {tool.name for tool in call.tools.parts} if call.tools else set()
    if any(request.name not in offered for request in turn.message.parts_of(TOOL_CALL)):
        return False
    if call.output is None:
        return not call.withheld
    shown = [part.content.fingerprint() for choice in call.output for part in choice.parts]
    beside = [part for part in turn.message.parts if part.type != TOOL_CALL]
    return not call.finish_reason and shown == [part.content.fingerprint() for part in beside]


def bind_results(models: list[Node], cache: PromptCache) -> None:
    unanswered: dict[Hashable, list[Node]] = defaultdict(list)
    read: set[Prompt] = set()
    for model in models:
        for result, asked_in in _new_results(model.call.prompt, read):
            if waiting := _candidates(result, asked_in, unanswered):
                tool = _closest(waiting, model, asked_in)
                tool.reply, tool.end = result, max(tool.end, model.start)
                model.cause = model.cause or tool.cause
        _order_results_without_requests(model, cache)
        requests = model.call.output[0].parts_of(TOOL_CALL) if model.call.output else []
        if model.call.http and model.call.output:
            model.tools += _hosted(model, model.call.output[0])
        for position, request in enumerate(requests):
            model.tools.append(tool := _requested(model, request))
            if request.id:
                unanswered[request.id].append(tool)
            unanswered[request.name, position].append(tool)
            if model.call.prompt is not None:
                unanswered[model.call.prompt, position, request.id].append(tool)
                unanswered[model.call.prompt, position, None, request.name].append(tool)
            if not request.id:
                unanswered[request.name, None].append(tool)


def _hosted(model: Node, said: Message) -> list[Node]:
    """The tools that the provider ran. A result follows its call, if it came in this response."""
    tools: list[Node] = []
    for part in said.parts:
        if part.type == HOSTED_CALL:
            tools.append(_requested(model, part))
            tools[-1].hosted = True
        elif part.type == HOSTED_RESULT:
            waiting = [tool for tool in tools if tool.reply is None]
            same_id = [tool for tool in waiting if tool.request and tool.request.id == part.id]
            if not (same_id or waiting):  # Its call was in an earlier response.
                waiting = [
                    _requested(model, Part(HOSTED_CALL, content_of({}), part.name or "tool"))
                ]
                waiting[0].hosted = True
                tools += waiting
            (same_id or waiting)[0].reply = part
    return tools


def _candidates(
    result: Part, asked_in: Prompt | None, unanswered: dict[Hashable, list[Node]]
) -> list[Node]:
    """The open requests that fit a result best."""
    place = (asked_in and asked_in.earlier, result.answers)
    keys = (
        (*place, result.id),
        result.id or (result.name, result.answers),
        # A response may lack the ids that its copy in the history has, or have others.
        (*place, None, result.name) if result.id else (result.name, None),
    )
    for key in keys:
        if waiting := unanswered.get(key):
            waiting[:] = [tool for tool in waiting if tool.reply is None]
            if waiting:
                return waiting
    return []


def _requested(model: Node, request: Part) -> Node:
    source = model.call
    call = Call(
        trace_id=source.trace_id,
        span_id="",
        parent_id="",
        start=model.end,
        end=model.end,
        instrumentor=source.instrumentor,
        span_name="",
        kind="tool",
        name=request.name,
    )
    node = node_of(call, has_span=False)
    node.request, node.cause = request, model
    node.container, node.path = model.container, model.path
    return node


def _new_results(prompt: Prompt | None, read: set[Prompt]) -> Iterator[tuple[Part, Prompt | None]]:
    """Results that no earlier call was sent, newest first, each with the turn that asked."""
    results: list[Part] = []
    in_last_turn = True  # Twin sub-agents may send the very same prompt.
    link = prompt
    while link is not None:
        if link.message.role == "assistant":
            for result in results:
                yield result, link
            results, in_last_turn = [], False
        if link in read and not in_last_turn:
            return
        read.add(link)
        for part in link.message.parts:
            if part.type == TOOL_RESULT:
                results.append(part)
        link = link.earlier
    for result in results:
        yield result, None


def _closest(tools: list[Node], answerer: Node, asked_in: Prompt | None) -> Node:
    if len(tools) == 1:
        return tools[0]
    return max(reversed(tools), key=lambda tool: _closeness(tool, answerer, asked_in))


def _closeness(tool: Node, answerer: Node, asked_in: Prompt | None) -> tuple[bool, ...]:
    """Call ids repeat, so prefer the request of this very conversation, then the nearest."""
    asker = tool.cause
    assert asker is not None and tool.request is not None
    same_turn = same_prompt = False
    if asked_in is not None:
        digest = tool.request.content.fingerprint()
        same_turn = any(
            part.content.fingerprint() == digest for part in asked_in.message.parts[:64]
        )
        same_prompt = asked_in.earlier is asker.call.prompt
    return (
        same_prompt,
        same_turn,
        asker.container is answerer.container,
        asker.parent is answerer.parent,
    )


def _order_results_without_requests(model: Node, cache: PromptCache) -> None:
    """Where the provider keeps the history, results arrive with no request beside them."""
    prompt = model.call.prompt
    if model.call.http:
        return  # Those were bound as they were read.
    if model.cause is None or not isinstance(prompt, Link) or not prompt.any_unbound:
        return
    messages = prompt.messages()
    loose = [
        index
        for index, message in enumerate(messages)
        if any(part.type == TOOL_RESULT and part.answers is None for part in message.parts)
    ]
    requests = [tool.request for tool in model.cause.tools if tool.request]
    bound = in_request_order([messages[index] for index in loose], requests)
    for index, message in zip(loose, bound, strict=True):
        messages[index] = message
    model.call = replace(model.call, prompt=cache.extend(None, messages))


class _MatchFields(Struct, gc=False):
    id: str
    name: str
    args: str
    result: str
    stem: str
    """The name's letters. Of a request: without the number that tells two of one name apart."""


_Key: TypeAlias = Callable[[Any], Hashable]
"""Of `_MatchFields`. A request has its id at hand, so that pass makes none."""
_BY_ID: _Key = attrgetter("id")
_BY_NAME: _Key = lambda fields: (fields.name,)  # noqa: E731
_MOST_RIVALS = 64
# Each has a pass of its own, so that a weak match never takes a strong one's request.
_STRONGEST_FIRST: tuple[_Key, ...] = (
    _BY_ID,
    lambda fields: (fields.name, fields.args, fields.result),
    lambda fields: (fields.name, fields.args),
    _BY_NAME,
    lambda fields: (letters_of(fields.name), fields.args),
    lambda fields: (fields.stem, fields.args),
    lambda fields: (letters_of(fields.name),),
)


def bind_spans(models: list[Node], spans: list[Node]) -> None:
    claimed: dict[Node, Node] = {}
    for key_of in _STRONGEST_FIRST:
        if key_of is _BY_NAME:
            spans = _claim_likest(models, spans, claimed)
        if not (spans := spans and _claim_requests(models, spans, key_of, claimed)):
            break
    for model in models:
        for position, tool in enumerate(model.tools):
            if tool in claimed:
                model.tools[position] = _join(tool, claimed[tool])
    _place_unrequested(models, spans)


def _claim_requests(
    models: list[Node], spans: list[Node], key_of: _Key, claimed: dict[Node, Node]
) -> list[Node]:
    """Note in `claimed` which span serves each request. Gives the spans that are left."""
    open_requests, upcoming = _OpenRequests(claimed), deque(models)
    left, by_id = [], key_of is _BY_ID
    for span in spans:
        while upcoming and upcoming[0].start <= span.start:
            model = upcoming.popleft()
            for tool in model.tools:
                if tool not in claimed and (
                    key := key_of(tool.request if by_id else _fields_of_request(tool))
                ):
                    open_requests.add(model, tool, key)
        key = span.call.call_id if by_id else key_of(_fields_of_span(span))
        request = open_requests.find(span, key, by_id=by_id)
        if request is None:
            left.append(span)
        else:
            claimed[request] = span
    return left


def _claim_likest(models: list[Node], spans: list[Node], claimed: dict[Node, Node]) -> list[Node]:
    """A span may wrap, rename or add to the arguments, so their values tell whose they are."""
    requests: dict[str, list[Node]] = defaultdict(list)
    left, upcoming = [], deque(models)
    for span in spans:
        while upcoming and upcoming[0].start <= span.start:
            for tool in upcoming.popleft().tools:
                requests[tool.call.name] += [] if tool in claimed else [tool]
        rivals = requests[span.call.name] = [
            tool
            for tool in requests[span.call.name][-_MOST_RIVALS:]
            if tool not in claimed and not (tool.reply and tool.end < span.start)
        ]
        rivals = [tool for tool in rivals if span.container in (None, tool.container)]
        scores = [_likeness(tool, span) for tool in rivals] if len(rivals) > 1 else []
        if scores and scores.count(max(scores)) == 1:
            claimed[rivals[scores.index(max(scores))]] = span
        else:
            left.append(span)
    return left


def _likeness(tool: Node, span: Node) -> tuple[float, ...]:
    """How much of the request's arguments the span has, and then of its result."""
    assert tool.request is not None
    pairs = (
        (tool.request.content, span.call.args or span.call.seen[0]),
        (tool.reply.content if tool.reply else None, span.call.result),
    )
    shares = []
    for asked, ran in pairs:
        wanted, present = values_in(asked), values_in(ran)
        shares.append(len(wanted & present) / len(wanted) if wanted else 0)
    return tuple(shares)


class _OpenRequests:
    """Requests that no span has claimed, grouped by turn, with the newest turn last."""

    def __init__(self, claimed: Container[Node]) -> None:
        self._claimed = claimed
        self._turns: dict[Hashable, list[tuple[Node, deque[Node]]]] = defaultdict(list)

    def add(self, model: Node, tool: Node, key: Hashable) -> None:
        turns = self._turns[key]
        if not turns or turns[-1][0] is not model:
            turns.append((model, deque()))
        turns[-1][1].append(tool)

    def find(self, span: Node, key: Hashable, *, by_id: bool) -> Node | None:
        turns = self._turns.get(key, [])
        best: tuple[tuple[bool, bool], Node] | None = None
        for position in reversed(range(len(turns))):
            model, queue = turns[position]
            while queue and queue[0] in self._claimed:
                queue.popleft()
            # A request that was answered before this span began was served by something else.
            if not queue or (not by_id and queue[0].reply and queue[0].end < span.start):
                del turns[position]
            elif (
                by_id
                or span.container is None
                or model.container is span.container
                or span.container.call.kind == "custom"
            ):
                fit = (model.container is span.container, model.parent is span.parent)
                if best is None or fit > best[0]:
                    best = (fit, queue[0])
                if all(fit):
                    break
        return best[1] if best else None


def _fields_of_request(tool: Node) -> _MatchFields:
    assert tool.request is not None
    result = tool.reply.content if tool.reply else None
    return _MatchFields(
        tool.request.id,
        tool.request.name,
        digest_or_empty(tool.request.content),
        digest_or_empty(result),
        unnumbered(tool.request.name),
    )


def _fields_of_span(span: Node) -> _MatchFields:
    call = span.call
    args = call.args or call.seen[0]
    return _MatchFields(
        call.call_id,
        call.name,
        digest_or_empty(args),
        digest_or_empty(call.result),
        renamed_stem(call.name),
    )


def _join(tool: Node, span: Node) -> Node:
    assert tool.request is not None and tool.cause is not None
    span.request, span.reply, span.cause = tool.request, tool.reply, tool.cause
    span.container, span.hosted = tool.container, tool.hosted
    span.path = tool.path or span.path
    call, name = span.call, tool.request.name or span.call.name
    has_its_id = call.call_id == tool.request.id != ""
    if name != call.name and has_its_id and _is_another_tool(call.name, name, tool.cause.call):
        span.call = replace(call, asked_for=name)
        return span
    if call.bare_args or name != call.name:
        span.call = replace(call, name=name, args=_named(call, tool.request))
    return span


def _is_another_tool(ran: str, asked: str, model: Call) -> bool:
    """Frameworks respell a name and put a server's before it, and some spans have none."""
    if model.tools and any(offered.name == ran for offered in model.tools.parts):
        return True
    one, other = (re.sub(r"[\W_]", "", name.lower()) for name in (ran, asked))
    return not (one.endswith(other) or other.endswith(one) or _NO_NAME.fullmatch(one))


def _named(call: Call, request: Part) -> Content | None:
    """Give a lone argument back the name that some instrumentors leave out."""
    args, asked = visible(call.args), request.content.data
    if args is None or not call.bare_args or not isinstance(asked, dict) or len(asked) != 1:
        return call.args
    ((key, value),) = asked.items()
    if args.fingerprint() == content_of(value).fingerprint() or args.value == str(value):
        return request.content
    return args if isinstance(args.data, dict) else content_of({key: args.value})


def _place_unrequested(models: list[Node], spans: list[Node]) -> None:
    """Drop the spans of output tools, and let a model whose output is hidden own what follows."""
    latest: dict[Node | None, Node] = {}
    upcoming = deque(models)
    for span in spans:
        while upcoming and upcoming[0].start <= span.start:
            model = upcoming.popleft()
            latest[model.container] = model
        asker = latest.get(span.container)
        if asker is None:
            continue
        said = asker.call.output[0] if asker.call.output else Message("assistant")
        if span.call.gives_answer or any(
            part.name == span.call.name for part in said.parts_of(OUTPUT_CALL)
        ):
            span.drop()
            if not span.call.gives_answer:
                asker.call = replace(
                    asker.call, unseen=asker.call.unseen | {Unseen.OUTPUT_FUNCTION(span.call.name)}
                )
        elif asker.call.output is None and asker.call.error is None:
            span.cause = asker
            asker.tools.append(span)
