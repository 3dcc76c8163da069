"""Tool steps: a model's request, the tool's span and the result in a later prompt, joined."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from spanlock.assemble.tree import START, Node
from spanlock.dialects.call import Call
from spanlock.dialects.shapes.prompts import Link, PromptBook, in_request_order
from spanlock.run.content import Content, content_of, visible
from spanlock.run.manifest import OUTPUT_FUNCTION
from spanlock.run.message import OUTPUT_CALL, TOOL_CALL, TOOL_RESULT, Message, Part, Prompt


def link_tools(nodes: list[Node], book: PromptBook) -> list[Node]:
    """Return the run's steps, with a tool step for every request."""
    models = sorted(
        [node for node in nodes if node.is_step and node.call.kind == "model"], key=START
    )
    spans = [node for node in nodes if node.is_step and node.call.kind == "tool"]
    _bind_results(models, book)
    _bind_spans(models, spans)
    spanless = [tool for model in models for tool in model.tools if not tool.has_span]
    return [node for node in nodes if node.is_step] + spanless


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
    node = Node(call, has_span=False)
    node.request, node.cause = request, model
    node.container, node.path = model.container, model.path
    return node


def _bind_results(models: list[Node], book: PromptBook) -> None:
    unanswered: dict[Hashable, list[Node]] = defaultdict(list)
    read: set[Prompt] = set()
    for model in models:
        for result, asked_in in _new_results(model.call.prompt, read):
            exact = unanswered.get((asked_in and asked_in.earlier, result.answers, result.id), [])
            waiting = [tool for tool in exact if tool.reply is None]
            if not waiting:
                waiting = unanswered[result.id or (result.name, result.answers)]
                waiting = waiting or ([] if result.id else unanswered[result.name, None])
                waiting[:] = [tool for tool in waiting if tool.reply is None]
            if waiting:
                tool = _closest(waiting, model, asked_in)
                tool.reply, tool.end = result, max(tool.end, model.start)
                model.cause = model.cause or tool.cause
        _order_results_without_requests(model, book)
        requests = model.call.output[0].parts_of(TOOL_CALL) if model.call.output else []
        for position, request in enumerate(requests):
            model.tools.append(tool := _requested(model, request))
            if request.id:
                unanswered[request.id].append(tool)
            unanswered[request.name, position].append(tool)
            if model.call.prompt is not None:
                unanswered[model.call.prompt, position, request.id].append(tool)
            if not request.id:
                unanswered[request.name, None].append(tool)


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


def _order_results_without_requests(model: Node, book: PromptBook) -> None:
    """Where the provider keeps the history, results arrive with no request beside them."""
    prompt = model.call.prompt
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
    model.call = replace(model.call, prompt=book.extend(None, messages))


class _OpenRequests:
    """Requests that no span has claimed, grouped by turn, with the newest turn last."""

    def __init__(self) -> None:
        self._turns: dict[Hashable, list[tuple[Node, deque[Node]]]] = defaultdict(list)

    def add(self, model: Node, tool: Node, key: Hashable) -> None:
        turns = self._turns[key]
        if not turns or turns[-1][0] is not model:
            turns.append((model, deque()))
        turns[-1][1].append(tool)

    def claim(
        self, span: Node, key: Hashable, *, by_id: bool, claimed: dict[Node, Node]
    ) -> Node | None:
        turns = self._turns.get(key, [])
        best: tuple[tuple[bool, bool], Node] | None = None
        for position in reversed(range(len(turns))):
            model, queue = turns[position]
            while queue and queue[0] in claimed:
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


def _keys(name: str, args: Content | None, result: Content | None) -> list[Hashable]:
    """From the strongest evidence to the weakest."""
    digests = [content.fingerprint() if content else "" for content in (args, result)]
    return [(name, *digests), (name, digests[0]), (name,)]


def _bind_spans(models: list[Node], spans: list[Node]) -> None:
    claimed: dict[Node, Node] = {}
    # Each kind of evidence has a pass of its own, so that a weak match never takes a strong one's.
    for strength in (None, 0, 1, 2):
        if not spans:
            break
        open_requests, upcoming = _OpenRequests(), deque(models)
        left = []
        for span in spans:
            while upcoming and upcoming[0].start <= span.start:
                model = upcoming.popleft()
                for tool in model.tools:
                    if tool not in claimed and (key := _request_key(tool, strength)):
                        open_requests.add(model, tool, key)
            key = _span_key(span, strength)
            found = key and open_requests.claim(span, key, by_id=strength is None, claimed=claimed)
            if isinstance(found, Node):
                claimed[found] = span
            else:
                left.append(span)
        spans = left
    for model in models:
        for position, tool in enumerate(model.tools):
            if tool in claimed:
                model.tools[position] = _join(tool, claimed[tool])
    _place_unrequested(models, spans)


def _request_key(tool: Node, strength: int | None) -> Hashable:
    assert tool.request is not None
    if strength is None:
        return tool.request.id
    args = tool.request.content
    return _keys(tool.request.name, args, tool.reply.content if tool.reply else None)[strength]


def _span_key(span: Node, strength: int | None) -> Hashable:
    call = span.call
    return call.call_id if strength is None else _keys(call.name, call.args, call.result)[strength]


def _join(tool: Node, span: Node) -> Node:
    assert tool.request is not None and tool.cause is not None
    span.request, span.reply, span.cause = tool.request, tool.reply, tool.cause
    span.container = tool.container
    span.path = tool.path or span.path
    call, name = span.call, tool.request.name or span.call.name
    if call.bare_args or name != call.name:
        span.call = replace(call, name=name, args=_named(call, tool.request))
    return span


def _named(call: Call, request: Part) -> Content | None:
    """Give a lone argument back the name that LangChain's instrumentors leave out."""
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
                    asker.call, unseen=asker.call.unseen | {f"{OUTPUT_FUNCTION} {span.call.name}"}
                )
        elif asker.call.output is None and asker.call.error is None:
            span.cause = asker
            asker.tools.append(span)
