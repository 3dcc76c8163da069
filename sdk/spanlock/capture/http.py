"""spanlock as an instrumentor of HTTP clients. Its spans go only to the open blocks."""

import os
import random
import time
from collections.abc import Callable, Collection, Mapping
from typing import Protocol

from msgspec.structs import replace
from opentelemetry import trace

from spanlock.dialects.http.credentials import Credentials, is_credential, path_of
from spanlock.dialects.http.keys import keys_in
from spanlock.dialects.http.network import looks_secret
from spanlock.dialects.http.reader import SentRequest
from spanlock.protocols.services import (
    KEY_VARIABLE,
    is_from_an_sdk,
    is_to_a_provider,
    key_variable,
    with_companions,
)
from spanlock.protocols.table import is_model_path, route_of
from spanlock.run.http import MAX_BODY_BYTES, HttpSpan, Request, json_body
from spanlock.run.notices import Notice
from spanlock.wire.stub import StubResponse
from spanlock.wire.tap import Tap, request_body

_ids = random.Random()
"""Apart from the one that a test may have seeded."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ids.seed)


def new_id(size: int) -> str:
    return _ids.randbytes(size).hex()


def current_ids() -> tuple[str, str]:
    """The trace and the parent of what begins here."""
    context = trace.get_current_span().get_span_context()
    if not context.is_valid:
        return new_id(16), ""
    return f"{context.trace_id:032x}", f"{context.span_id:016x}"


class Provider(Protocol):
    """Stands in for the providers in a replay."""

    def answer(self, request: Request, client: str) -> StubResponse | None:
        """None lets the call go out."""

    def refusal(self, host: str, port: int) -> str | None: ...

    def unsupported(self, what: Notice) -> None: ...


class Attempt:
    """One request in flight, until its span is given to `emit`."""

    def __init__(
        self,
        request: Request,
        stub: StubResponse | None,
        emit: Callable[["Attempt"], None],
        enclosing_id: str = "",
    ) -> None:
        self._trace_id, self._parent_id = current_ids()
        self.is_dispatched = False
        self.sent = stub.sent if stub else None
        self.span_id = self.sent.call.span_id if self.sent else new_id(8)
        self._enclosing_id = enclosing_id
        self._emit = emit
        self._began_at = self._changed_at = time.time_ns()
        self._began = self._changed = time.perf_counter_ns()
        self._has_news = False
        self.request = request
        self.tap = Tap(stub, self._note_change)

    def span(
        self, task_number: int = 0, worker: int = 0, clock_offset: int | None = None
    ) -> HttpSpan:
        """With an offset from the monotonic clock, the wall clock is not used."""
        start, end = self._began_at, max(self._began_at, self._changed_at)
        if clock_offset is not None:
            start, end = self._began + clock_offset, self._changed + clock_offset
        request = self.request
        if self.tap.sent is not None:
            request = replace(request, body=request_body(self.tap.sent, request.headers))
        return HttpSpan(
            trace_id=self._trace_id,
            span_id=self.span_id,
            parent_id=self._parent_id,
            enclosing_id=self._enclosing_id,
            start=start,
            end=end,
            task_number=task_number,
            worker=worker,
            is_dispatched=self.is_dispatched,
            request=request,
            response=self.tap.response(),
        )

    def emit_so_far(self) -> None:
        """A client may leave a stream and never close it."""
        if self.tap.status and self.tap.ending is None and self._has_news:
            self._has_news = False
            self._emit(self)

    def _note_change(self, tap: Tap) -> None:
        self._has_news = True
        if tap.ending != "abandoned":  # That may be as late as a garbage collection.
            self._changed, self._changed_at = time.perf_counter_ns(), time.time_ns()
        if tap.ending is not None:
            self._emit(self)


def may_be_to_a_provider(
    method: str, url: str, headers: Mapping[str, str], *, is_local: bool
) -> bool:
    if is_local:
        return is_from_an_sdk(headers) and is_to_a_provider(url, headers)
    return is_to_a_provider(url, headers) or (method == "POST" and is_model_path(path_of(url)))


def is_a_providers_call(request: Request) -> bool:
    if is_to_a_provider(request.url, request.headers):
        return True
    if request.body is None:  # Only its size can say that it is worth a gap.
        return int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES
    return route_of(path_of(request.url), json_body(request)) is not None


class KeyVariables:
    """The names that a replay must give a value, for its clients to be built without a key."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.recorded: Collection[str] = ()
        """In a replay: those of the bundle, whose stand-ins need not look like keys."""
        self._seen: set[int] = set()
        self._secrets: tuple[int, dict[str, tuple[str, ...]]] = (-1, {})

    def secrets(self) -> dict[str, tuple[str, ...]]:
        """By value, the names of those that hold keys. An agent may load more inside the block."""
        if self._secrets[0] != len(os.environ):
            found: dict[str, tuple[str, ...]] = {}
            for name in filter(KEY_VARIABLE.fullmatch, os.environ):
                value = os.environ.get(name, "")
                if (looks_secret(value) and "/" not in value[:1]) or (
                    value and name in self.recorded
                ):
                    found[value] = (*found.get(value, ()), name)
            self._secrets = len(os.environ), found
        return self._secrets[1]

    def note(self, request: Request, sent: SentRequest | None = None) -> None:
        """A replay has read the request already, as `sent`."""
        headers = request.headers
        if request.to == "network":
            self.names.update(*(sent.keys if sent else keys_in(request)).values())
            return
        mark = hash((headers.get("user-agent"), *map(headers.get, filter(is_credential, headers))))
        if mark in self._seen:
            return
        self._seen.add(mark)
        credentials = Credentials(headers)
        keys = filter(KEY_VARIABLE.fullmatch, os.environ)
        self.names.update(name for name in keys if credentials.include(os.environ.get(name, "")))
        self.names.update(filter(None, [key_variable(headers)]))
        self.names = with_companions(self.names)
