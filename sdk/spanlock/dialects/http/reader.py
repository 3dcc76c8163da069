"""A request and its response as a call: a model call, an embedding or an exchange."""

import re
from collections.abc import Container
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

from msgspec.structs import replace

from spanlock.dialects.call import Call
from spanlock.dialects.http import bodies, network
from spanlock.dialects.http.credentials import Credentials, compared_headers, may_be_signed, path_of
from spanlock.dialects.http.ids import IssuedIds
from spanlock.dialects.http.keys import Keys, keys_in
from spanlock.dialects.http.prompts import PromptReader
from spanlock.dialects.shapes.params import read_usage
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.protocols.fields import Fields, without_empties
from spanlock.protocols.form import with_field_order
from spanlock.protocols.protocol import SIGNED, UNKNOWN_SHAPE, ParsedResponse, Protocol
from spanlock.protocols.services import error_type, is_retry
from spanlock.protocols.streams import read_events
from spanlock.protocols.table import Route, non_model_route_of, route_of
from spanlock.run import message as kinds
from spanlock.run.canonical import Json, NotJsonError, as_data, jsonable
from spanlock.run.content import Content, content_of
from spanlock.run.http import INSTRUMENTOR, Http, HttpSpan, Reply, Request, Response, json_body
from spanlock.run.lookup import dig
from spanlock.run.message import Message, Part
from spanlock.run.privacy.replies import BodyScrubber

_HOST_PREFIX = re.compile(r".*?/v\d+\w*(?:/projects/[^/]+/locations/[^/]+)?(?=/)")
_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")
_SAID = frozenset({kinds.TEXT, kinds.REASONING, kinds.TOOL_CALL})


@dataclass
class SentRequest:
    """A request that has been read, with what it takes to read its response."""

    call: Call
    request: Request
    route: Route | None
    """None for an exchange."""
    body: Json
    credentials: Credentials
    keys: Keys
    """On the network: the environment's keys that it carries."""

    def copy(self) -> "SentRequest":
        """Reading a response fills in the call."""
        return SentRequest(
            replace(self.call), self.request, self.route, self.body, self.credentials, self.keys
        )


class HttpReader:
    """It reads one run's calls in the order in which they ended."""

    def __init__(self, cache: PromptCache, credentials: Container[tuple[str, str]] = ()) -> None:
        """`credentials` has hosts, each with a field of its requests that is known to hold one."""
        self._credentials = credentials
        self._prompt_cache = cache
        self._ids = IssuedIds()
        self._prompts = PromptReader(cache)
        self._in_background: dict[str, SentRequest] = {}

    def read(self, span: HttpSpan, sent: SentRequest | None = None) -> Call:
        sent = sent.copy() if sent else self.read_request(span.request)
        call = sent.call
        call.trace_id, call.span_id, call.parent_id = span.trace_id, span.span_id, span.parent_id
        call.start, call.end, call.task_number = span.start, span.end, span.task_number
        call.enclosing_id = span.enclosing_id
        call.is_dispatched = span.is_dispatched
        self.read_response(sent, span.response, span.span_id)
        assert call.http is not None
        call.http = replace(call.http, worker=span.worker)
        return call

    def read_request(self, request: Request) -> SentRequest:
        if request.to == "network":
            call = network.read_request(request, self._credentials)
            return SentRequest(call, request, None, None, Credentials({}), keys_in(request))
        try:
            return self._read_request(request, json_body(request))
        except (NotJsonError, RecursionError):  # Too deep to take apart, so its bytes are compared.
            return self._read_request(request, None)

    def _read_request(self, request: Request, body: Json) -> SentRequest:
        call = Call(
            trace_id="", span_id="", parent_id="", start=0, end=0, instrumentor=INSTRUMENTOR,
            span_name="", is_retry=is_retry(request.headers), is_safe=request.method == "GET",
        )  # fmt: skip
        path = path_of(request.url)
        route = route_of(path, body) if request.method == "POST" else None
        sent = SentRequest(call, request, route, body, Credentials(request.headers), {})
        sent.credentials.note_in(body)
        issuers: list[str] = []
        rest: dict[str, Json] = {
            "headers": compared_headers(request.headers),
            "query": sent.credentials.query(urlsplit(request.url).query),
        }
        is_read = self._read_body(sent, route or non_model_route_of(path, body), rest, issuers)
        if route and is_read:
            call.kind = "embedding" if route.protocol.embeds else "model"
            deployment = found[1] if (found := _DEPLOYMENT.search(path)) else ""
            call.name = call.name or deployment
            rest["deployment"] = None if deployment == call.name else deployment
            if route.protocol.embeds:
                rest, call.params = rest | (call.params or {}), None
            model, protocol = call.name, route.protocol.name
        else:
            sent.route, model, protocol = None, call.name, ""
            path = self._ids.labelled(_HOST_PREFIX.sub("", path, count=1), issuers)
            call.kind, call.name = "exchange", _exchange_name(path)
            rest |= {"method": request.method, "path": path}
            if not is_read:
                content_type = request.headers.get("content-type", "")
                data = bodies.without_tool_results(body)
                rest["body"] = data or bodies.request_data(request.body or b"", content_type)
        kept = {key: value for key, value in rest.items() if value not in (None, "", {})}
        request_rest = content_of(self._cleaned(sent, kept, issuers)) if kept else None
        call.http = Http(protocol, model, request_rest, is_stream=bool(route and route.framing))
        call.refers_to = tuple(issuers)
        return sent

    def read_response(self, sent: SentRequest, response: Response, issuer: str) -> None:
        call, credentials = sent.call, sent.credentials
        if sent.request.to == "network":
            network.read_response(call, sent.request, sent.keys, response, issuer)
            return
        assert call.http is not None
        headers = credentials.response_headers(response.headers)
        content_type = next((value for name, value in headers if name == "content-type"), "")
        text, encoding = bodies.kept_text(response.body or b"", content_type, response.ending)
        text = text if encoding == "base64" else credentials.removed_from(text)
        is_answer = 200 <= response.status < 300 and encoding != "base64"
        whole = _whole(sent.route, text) if sent.route and is_answer else None
        if sent.route and sent.route.framing and may_be_signed(str(whole)):
            text = _without_split_signatures(text, credentials)
            whole = _whole(sent.route, text)
        reply = Reply(
            response.status,
            Content(headers) if headers else None,
            Content(text) if text else None,
            encoding,
            response.ending,
            response.exception,
        )
        call.http, call.attempts = replace(call.http, replies=(reply,)), (issuer,)
        data = bodies.response_data(text, encoding, content_type) if whole is None else whole
        if sent.request.method == "POST" or call.refers_to:
            self._ids.note(data, sent.request.url.encode() + (sent.request.body or b""), issuer)
        call.is_pending = bodies.is_pending(data) and reply.ending == "whole"
        if whole is None or not self._read_answer(sent, whole, reply):
            self._read_opaque(sent, data, reply)
        if call.is_pending and call.response_id:
            self._in_background[call.response_id] = sent
        elif not call.is_pending and (begun := self._in_background.pop(str(dig(data, "id")), None)):
            self._read_answer(begun, data, reply)

    def _read_body(
        self, sent: SentRequest, route: Route | None, rest: dict[str, Json], issuers: list[str]
    ) -> bool:
        if route is None:
            return False
        call, protocol = sent.call, route.protocol
        try:
            asked = protocol.read_request(Fields(sent.body))
        except UNKNOWN_SHAPE:
            return False
        call.name = route.model or asked.model
        if asked.model not in ("", call.name):
            asked.params["model"] = asked.model
        params = self._cleaned(sent, protocol.in_request.pruned(asked.params), issuers)
        call.params = with_field_order(jsonable(params))
        if protocol.embeds:
            call.args = content_of(self._cleaned(sent, asked.items, issuers))
            return True
        cleaned = partial(self._cleaned_part, sent)
        tools = Message("tools", tuple([cleaned(part, issuers) for part in asked.tools]))
        call.tools = self._prompt_cache.intern(tools)
        history = self._prompts.read(protocol, asked.items, cleaned)
        call.prompt = history.prompt
        issuers += history.issuers
        facts = {*history.form, *protocol.form_of_request(sent.body)}
        rest["form"] = "; ".join(sorted(facts))
        return True

    def _read_answer(self, sent: SentRequest, whole: dict[str, Json], reply: Reply) -> bool:
        call = sent.call
        assert sent.route is not None and call.http is not None
        protocol = sent.route.protocol
        try:
            answered = protocol.read_response(Fields(whole), sent.body)
        except UNKNOWN_SHAPE:
            return False
        call.response_id, call.finish_reason = answered.id, answered.finish_reason
        call.usage = read_usage(answered.input_tokens, answered.output_tokens)
        has_ended = answered.finish_reason not in ("", *bodies.PENDING) or "error" in answered.rest
        has_ended = has_ended or protocol.embeds
        is_partial = not has_ended and reply.ending in ("abandoned", "cancelled")
        rest = {} if is_partial else _rest_of(protocol, answered)
        if reply.failed and not has_ended:
            call.error = rest["ending"] = bodies.FAILURES[reply.ending]
        elif "error" in rest:
            call.error = str(dig(rest, "error", "type") or "error")
        if not protocol.embeds:
            choices = [self._choice(sent, choice, is_partial) for choice in answered.choices]
            has_said = any(choice.parts for choice in choices)
            call.output = None if call.error and not has_said else tuple(choices) or (_NOTHING,)
            self._prompts.note_calls(choices[0] if choices else _NOTHING)
        response = content_of(self._cleaned(sent, rest, None)) if rest else None
        call.http = replace(call.http, response=response, is_partial=is_partial)
        return True

    def _read_opaque(self, sent: SentRequest, data: Json, reply: Reply) -> None:
        call = sent.call
        assert call.http is not None
        is_left = reply.ending in ("abandoned", "cancelled") and not isinstance(data, dict)
        rest = {
            "status": reply.status,
            "error_type": error_type(dict(reply.headers.value) if reply.headers else {}),
            "body": None if is_left else bodies.compared_body(data),
            "ending": bodies.FAILURES[reply.ending]
            if reply.failed and reply.ending in bodies.FAILURES
            else "",
        }
        if failure := bodies.failure_of(reply):
            call.error = failure
        elif call.kind == "model":
            call.output = (_NOTHING,)
        kept = {key: value for key, value in rest.items() if value not in (None, "", 0)}
        response = content_of(self._cleaned(sent, kept, None))
        call.http = replace(call.http, response=response, is_partial=is_left)

    def _choice(self, sent: SentRequest, choice: Message, is_partial: bool) -> Message:
        run_there = {part.id for part in choice.parts if part.type == kinds.TOOL_RESULT}
        parts = []
        for part in choice.parts:
            if part.details and SIGNED in part.details.value:
                details = {key: item for key, item in part.details.value.items() if key != SIGNED}
                part = replace(part, details=content_of(details) if details else None)
            if part.type == kinds.TOOL_RESULT:
                part = replace(part, type=kinds.HOSTED_RESULT)
            elif part.type == kinds.TOOL_CALL and part.id in run_there:
                part = replace(part, type=kinds.HOSTED_CALL)
            is_half_said = is_partial and part.type not in _SAID
            is_blank = part.type == kinds.TEXT and part.content.value == "" and not part.details
            if not (is_half_said or is_blank):
                part = self._cleaned_part(sent, part, None)
                is_begun = is_partial and part.type == kinds.TOOL_CALL
                parts.append(replace(part, type=kinds.BEGUN_CALL) if is_begun else part)
        return self._prompt_cache.intern(Message(choice.role, tuple(parts), choice.name))

    def _cleaned_part(self, sent: SentRequest, part: Part, issuers: list[str] | None) -> Part:
        def cleaned(content: Content) -> Content:
            value = self._cleaned(sent, content.value, issuers)
            return content if value == content.value else content_of(value)

        is_the_models_own = issuers is None and part.type in _SAID
        content = part.content if is_the_models_own else cleaned(part.content)
        return replace(part, content=content, details=part.details and cleaned(part.details))

    def _cleaned(self, sent: SentRequest, data: Json, issuers: list[str] | None) -> Json:
        """Without what varies or is secret in its texts. `issuers` is None for a response."""

        def cleaned(text: str) -> str:
            text = sent.credentials.removed_from(text)
            if issuers is None:
                return self._ids.labelled(bodies.abridged(text), [])
            return self._ids.labelled(text, issuers)

        return bodies.with_texts(data, cleaned)


_NOTHING = Message("assistant")


def _whole(route: Route, text: str) -> dict[str, Json] | None:
    """None for a body that is not the protocol's, such as a proxy's page."""
    try:
        if route.framing is None and isinstance(data := as_data(text), dict):
            return data
        events = read_events(text)
        if not any(isinstance(event.data, dict) for event in events):
            return None
        if not text.endswith("\n") and isinstance(events[-1].data, str):
            events.pop()  # Half an event, which no client would act on.
        return route.protocol.from_events(events)
    except UNKNOWN_SHAPE:
        return None


def _without_split_signatures(text: str, credentials: Credentials) -> str:
    def cleaned(value: Json) -> Json:
        return bodies.with_texts(value, credentials.removed_from)

    return BodyScrubber(credentials.removed_from, cleaned, {}, drops_tokens=True).scrubbed(text)


def _rest_of(protocol: Protocol, answered: ParsedResponse) -> dict[str, Json]:
    """The finish reason is left out where the parts imply it, so that they are what is reported."""
    rest: dict[str, Json] = without_empties(protocol.in_response.pruned(answered.rest))
    asks = bool(answered.choices and answered.choices[0].parts_of(kinds.TOOL_CALL))
    if not protocol.embeds and answered.finish_reason != protocol.usual_finish_reasons[asks]:
        rest["finish_reason"] = answered.finish_reason or "(none)"
    return rest


def _exchange_name(path: str) -> str:
    """The route's own words. A model's name may look like one."""
    words = re.split("[/:]", re.sub(r"(/(?:models?|deployments))/[^/:]+", r"\1", path))
    return ".".join(word for word in words if re.fullmatch(r"[A-Za-z_-]+", word)) or "request"
