"""Replies that were never received as they are given: composed answers, failures and refusals.

A request in another API or streaming mode than the recorded one gets a composed reply. So does one
to a bundle made from spans, unless a span holds the whole response.
"""

from functools import partial

import msgspec

from spanlock.pin.plan import NOT_GIVEN, Override
from spanlock.protocols.answer import Answer
from spanlock.protocols.services import error_reply
from spanlock.protocols.streams import CONTENT_TYPES, write_events
from spanlock.protocols.table import Route
from spanlock.run import message as kinds
from spanlock.run.canonical import Json
from spanlock.run.content import content_of
from spanlock.run.message import Message, Part
from spanlock.run.objects import to_json
from spanlock.run.step import Step, Usage
from spanlock.wire.stub import Fault, StubResponse

SERVABLE = frozenset({kinds.TEXT, kinds.REASONING, kinds.TOOL_CALL, kinds.OUTPUT_CALL})
_JSON = ("content-type", "application/json")


def answer_for(step: Step, model: str, override: Override | None = None) -> Answer:
    call, usage = step.model_call, step.usage or Usage()
    assert call is not None
    said = [
        Message(choice.role, tuple([part for part in choice.parts if part.type in SERVABLE]))
        for choice in call.output or ()
    ]
    return Answer(
        call.response_id or f"resp_spanlock_{step.index}",
        model,
        (_synthetic(override),) if override else tuple(said),
        "" if override else call.finish_reason,
        usage.input_tokens or 0,
        usage.output_tokens or 0,
        call.params.data if call.params else None,
    )


def as_asked(route: Route, whole: Json, request: Json) -> StubResponse:
    """A whole response, streamed if the request says so."""
    if route.framing is None:
        return StubResponse(200, [_JSON], [msgspec.json.encode(whole)])
    pieces = [
        write_events([event], route.framing) for event in route.protocol.to_events(whole, request)
    ]
    return StubResponse(200, [("content-type", CONTENT_TYPES[route.framing])], pieces)


def overridden_failure(override: Override) -> StubResponse:
    if override.status is not None:
        return error(override.status, "spanlock: an override makes this call fail.", may_retry=True)
    return fault(is_timeout=isinstance(override.error(), TimeoutError))


def fault(*, is_timeout: bool) -> StubResponse:
    return StubResponse(0, fault=partial(Fault, "timeout" if is_timeout else "broken"))


def error(status: int, message: str, *, may_retry: bool = False) -> StubResponse:
    """A response, since SDKs retry or wrap an exception."""
    headers, body = error_reply(status, message, may_retry=may_retry)
    return StubResponse(status, [_JSON, *headers], [msgspec.json.encode(body)])


def _synthetic(override: Override) -> Message:
    given = [] if override.returns is NOT_GIVEN else [override.returns]
    said = [Part(kinds.TEXT, content_of(to_json(value))) for value in given]
    asked = [
        Part(kinds.TOOL_CALL, content_of(to_json(args)), name) for name, args in override.tool_calls
    ]
    return Message("assistant", (*said, *asked))
