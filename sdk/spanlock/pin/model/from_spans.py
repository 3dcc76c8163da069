"""The providers, for a bundle that holds only what instrumentors saw."""

import re
from collections.abc import Callable

from spanlock.dialects.http.credentials import path_of
from spanlock.pin.journal import Journal
from spanlock.pin.model import composing
from spanlock.pin.model.span_matching import ModelPins, RequestReader
from spanlock.pin.notices import Refusal
from spanlock.protocols.services import is_retry
from spanlock.protocols.table import Route, route_of
from spanlock.run.canonical import Json
from spanlock.run.http import Request, json_body
from spanlock.run.lookup import text
from spanlock.run.notices import Notice
from spanlock.run.step import Step
from spanlock.wire.stub import StubResponse

_STATUSES = {
    "BadRequest": 400, "Authentication": 401, "PermissionDenied": 403, "NotFound": 404,
    "Conflict": 409, "Unprocessable": 422, "RateLimit": 429, "ServiceUnavailable": 503,
    "Overloaded": 529, "ClientError": 400,
}  # fmt: skip
# A test with a format 1 bundle must go on as it did: these calls were answered or refused, and
# all others went out.
_ANSWERED_IN_FORMAT_1 = re.compile(r"/(?:chat/completions|responses|messages)$|enerateContent$")
_REFUSED_IN_FORMAT_1 = re.compile(
    r"/(?:v1/completions|api/chat|api/generate|v2/chat|model/[^/]+/(?:converse|invoke)[\w-]*)$"
    r"|[rR]awPredict$"
)


class ProviderFromSpans:
    def __init__(self, journal: Journal, objection: Callable[[Step], Notice | None]) -> None:
        """`objection` says why a step's answer must not be handed to the agent."""
        self._journal = journal
        self._objection = objection
        self._pins = ModelPins(journal)
        self._reader = RequestReader(journal.scrubber)
        self._failures: dict[bytes | None, StubResponse] = {}

    def answer(self, request: Request, client: str) -> StubResponse | None:
        journal, path, body = self._journal, path_of(request.url), json_body(request)
        route = route_of(path, body) if request.method == "POST" else None
        if journal.run.manifest.format_version == 1:
            was_seen = client in ("httpx", "proxy")
            if was_seen and _REFUSED_IN_FORMAT_1.search(path):
                return self._refusal(Refusal.NOT_IN_FORMAT_1(path))
            is_answered = was_seen and route and _ANSWERED_IN_FORMAT_1.search(path)
            if not is_answered and client != "proxy":
                journal.went_live.add(path)
                return None
        if route is None or route.protocol.embeds:
            return self._refusal(Refusal.NOT_IN_SPANS(path))
        with journal.lock:
            if is_retry(request.headers) and request.body in self._failures:
                return self._failures[request.body]  # A recorded failure outlasted these retries.
            try:
                return self._reply(route, body, request.body)
            except (AttributeError, TypeError, ValueError):
                return self._refusal(Refusal.MALFORMED_REQUEST(path))

    def _refusal(self, reason: Notice) -> StubResponse:
        return composing.error(400, self._journal.refuse(reason))

    def _reply(self, route: Route, body: Json, data: bytes | None) -> StubResponse:
        journal = self._journal
        request = self._reader.read(body, route.model or text(body, "model"))
        step = self._pins.choose(request)
        if isinstance(step, str):
            return composing.error(400, step)
        override = journal.override_for(step)
        if override and override.fails:
            return composing.overridden_failure(override)
        if override is None and (objection := self._objection(step)):
            return self._refusal(objection)
        journal.served.add(step.index)
        answer = composing.answer_for(step, request.model, override)
        if not answer.choices:
            return self._failures.setdefault(data, _recorded_failure(step.error or ""))
        self._reader.remember(answer.id, request, answer.choices[0])
        whole = step.reply.body.data if step.reply and step.reply.body and not override else None
        if not (isinstance(whole, dict) and route.protocol.is_its_response(whole)):
            whole = route.protocol.write(answer, body)
        return composing.as_asked(route, whole, body)


def _recorded_failure(kind: str) -> StubResponse:
    if "Timeout" in kind or "Connect" in kind:
        return composing.fault(is_timeout="Timeout" in kind)
    named = next((status for name, status in _STATUSES.items() if name in kind), 500)
    return composing.error(
        int(kind) if kind.isdecimal() and 400 <= int(kind) < 600 else named,
        f"spanlock: the recorded call failed with {kind}.",
    )
