"""A run as rows."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from spanlock.bundle.schema import MessageOrNumber, StepData, StoredPrompt, StoredView, ViewRow
from spanlock.bundle.streams import packed
from spanlock.run.content import Content
from spanlock.run.http import Http
from spanlock.run.message import Message, Part, Prompt
from spanlock.run.run import Run, SpanView, calls_of
from spanlock.run.step import ModelCall, Step, Tokens
from spanlock.run.summary import summary_of

LONG_RUN = 100
_encode = msgspec.json.Encoder(enc_hook=str).encode  # The hook words notices.


def rows_of(run: Run) -> Iterator[tuple[Any, ...]]:
    """In the order of the schema's columns. The first row carries the manifest."""
    encoder, calls, run_id = _StepEncoder(), calls_of(run), run.manifest.run_id
    view = run.span_view
    for step in calls:
        data = encoder.encode(step)
        data.gives_answer = step.index == run.answer_step
        if view and step is calls[-1]:
            data.span_view = _stored_view(view, encoder)
        if step.index == 0:
            data.given_answer = _stored(run.given_answer)
            data.summary = summary_of(run) if len(run.steps) >= LONG_RUN else None
        usage = msgspec.structs.astuple(step.usage) if step.usage else (None, None, None)
        yield (
            run_id,
            step.index,
            step.kind,
            step.name,
            step.digest or step.fingerprint,
            step.evidence,
            step.error,
            step.parent,
            step.start,
            step.end - step.start,
            *usage,
            _encode(data),
            _encode(run.manifest) if step.index == 0 else None,
        )


def _stored_view(view: SpanView, encoder: "_StepEncoder") -> StoredView:
    rows = []
    for step in view.steps:
        data = encoder.encode(step)
        data.gives_answer = step.index == view.answer_step
        place = (step.parent, step.start, step.end - step.start)
        rows.append(
            ViewRow(step.kind, step.name, step.evidence, step.error, *place, step.usage, data)
        )
    return StoredView(rows, view.gaps, view.boundary)


def _store_http(http: Http, data: StepData) -> None:
    replies = []
    for number, reply in enumerate(http.replies):
        body = _stored(reply.body)
        if body and body.readable and (stream := packed(body.value)):
            data.streams[number], body = stream, None
        replies.append(replace(reply, headers=_stored(reply.headers), body=body))
    data.http = replace(
        http, request=_stored(http.request), response=_stored(http.response), replies=tuple(replies)
    )


def _stored(content: Content | None) -> Content | None:
    """Readable content goes without its digest, which would not compress and can be made again."""
    if content is None or content.value is UNSET:
        return content
    if content.exact is None and content.types is None:
        return Content(content.value)
    return replace(content, digest="", exact=_stored(content.exact), types=_stored(content.types))


def _stored_part(part: Part) -> Part:
    if part.details is not None:
        return replace(part, content=_stored(part.content), details=_stored(part.details))
    return part if part.content.value is UNSET else replace(part, content=_stored(part.content))


def _stored_tokens(tokens: Tokens) -> Tokens:
    return Tokens(_stored(tokens.ids) or tokens.ids, _stored(tokens.texts))


class _StepEncoder:
    def __init__(self) -> None:
        self._row = -1
        self._numbers: dict[str, int] = {}
        self._known: dict[Message, int] = {}
        """The same numbers by object, which is cheaper to look up."""
        self._homes: dict[Prompt, tuple[int, int]] = {}
        """For each link: a row whose prompt holds it, and that prompt's length."""
        self._requests: dict[int | None, dict[tuple[str, str], int]] = {}

    def encode(self, step: Step) -> StepData:
        self._row += 1
        data = StepData(
            path=step.path,
            instrumentor=step.instrumentor,
            cause_back=0 if step.cause is None else step.index - step.cause,
            lanes=step.lanes,
            hosted=step.hosted,
            unreached=step.unreached,
            paused=step.paused,
            timed_out=step.timed_out,
            obstacle=step.obstacle,
            asked_for=step.asked_for,
            operation=step.operation,
            reply=step.reply and replace(step.reply, body=_stored(step.reply.body)),
        )
        self._requests.pop(step.index, None)  # The span view numbers its steps afresh.
        if step.extras:
            data.extras = {key: _stored(one) or one for key, one in step.extras.items()}
        if step.http is not None:
            _store_http(step.http, data)
        if step.model_call is not None:
            self._model_call(step.index, step.model_call, data)
            return data
        if step.requested is not None:
            asked = step.requested.identity()
            data.request = self._requests.get(step.cause, {}).get((step.call_id, asked))
            data.ran_as_requested = step.executed is not None and step.executed.identity() == asked
        if data.request is None:
            data.call_id, data.requested = step.call_id, _stored(step.requested)
        data.executed = None if data.ran_as_requested else _stored(step.executed)
        data.returned = _stored(step.returned)
        return data

    def _model_call(self, index: int, model_call: ModelCall, data: StepData) -> None:
        data.params = _stored(model_call.params)
        data.tools = model_call.tools and self._message(model_call.tools)
        data.prompt = self._prompt(self._row, model_call.prompt) if model_call.prompt else None
        data.output = (
            None if model_call.output is None else [*map(self._message, model_call.output)]
        )
        data.input_tokens = model_call.input_tokens and _stored_tokens(model_call.input_tokens)
        data.output_tokens = model_call.output_tokens and _stored_tokens(model_call.output_tokens)
        data.finish_reason, data.response_id = model_call.finish_reason, model_call.response_id
        if requests := model_call.requests():
            self._requests[index] = {
                (part.id, part.content.identity()): position
                for position, part in enumerate(requests)
            }

    def _prompt(self, index: int, prompt: Prompt) -> StoredPrompt:
        stored, added = StoredPrompt(), []
        link: Prompt | None = prompt
        while link is not None and link not in self._homes:
            added.append(link.message)
            self._homes[link] = (index, prompt.length)
            link = link.earlier
        if link is not None:
            home, length = self._homes[link]
            stored.back = index - home
            stored.keep = None if length == link.length else link.length
        stored.add = [*map(self._message, reversed(added))]
        return stored

    def _message(self, message: Message) -> MessageOrNumber:
        if (number := self._known.get(message)) is not None:
            return number
        count = len(self._numbers)
        number = self._known[message] = self._numbers.setdefault(message.identity(), count)
        if number < count:
            return number
        return Message(message.role, tuple(map(_stored_part, message.parts)), message.name)
