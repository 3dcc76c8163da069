"""One request through the proxy: sent on to its provider or answered in its place, and recorded."""

import secrets
import threading
import urllib.request
from collections.abc import Iterator
from concurrent.futures import Future, wait
from http.client import HTTPException, HTTPResponse
from typing import Protocol

from msgspec.structs import replace

from spanlock.assemble.intake import Intake
from spanlock.capture.http import Attempt, KeyVariables, Provider
from spanlock.capture.proxy.upstreams import signed_for_upstream
from spanlock.errors import SpanlockError
from spanlock.run.http import Request
from spanlock.run.notices import Notice
from spanlock.wire.stub import Fault, StubResponse
from spanlock.wire.tap import Tap, is_nested, request_body

_OF_ONE_CONNECTION = frozenset(
    {"connection", "keep-alive", "transfer-encoding", "content-length", "host", "expect", "upgrade"}
    | {"te", "http2-settings"}
)


class Client(Protocol):
    """The child's end of one request. Writing raises OSError once it has left."""

    def begin(self, status: int, headers: list[tuple[str, str]]) -> None: ...

    def send(self, data: bytes) -> None: ...

    def end(self) -> None: ...

    def has_left(self) -> bool: ...


class Relay:
    def __init__(self, intake: Intake, lock: threading.Lock, provider: Provider | None) -> None:
        """`lock` guards the intake."""
        self._intake = intake
        self._lock = lock
        self._provider = provider
        self._in_flight: set[Attempt] = set()
        self._is_over = False
        self.key_variables = KeyVariables()
        self.not_captured: set[Notice] = set()
        # With no handler for redirects or errors: those are the child's to act on.
        self._opener = urllib.request.OpenerDirector()
        for handler in ("ProxyHandler", "HTTPHandler", "HTTPSHandler"):
            self._opener.add_handler(getattr(urllib.request, handler)())
        self._opener.addheaders = []

    def pass_on(self, request: Request, client: Client) -> None:
        """Raises Fault where the child must see its connection fail."""
        seen = replace(request, body=request_body(request.body, request.headers))
        for earlier in self._in_flight.copy():  # This one may refer to what came in their streams.
            earlier.emit_so_far()
        stub = self._provider.answer(seen, "proxy") if self._provider else None
        attempt = Attempt(seen, stub, self._emit)
        self._in_flight.add(attempt)
        self.key_variables.note(request)
        tap = attempt.tap
        with tap.sending():
            pieces = _played(stub, tap) if stub else self._fetched(request, tap, client)
            try:
                first = next(pieces, b"")
                client.begin(tap.status, _for_the_next_hop(tap.headers))
                client.send(first)
                for piece in pieces:
                    client.send(piece)
                tap.end()
                client.end()
            except OSError:
                tap.end("abandoned")
                raise

    def may_tunnel(self, what: Notice) -> bool:
        self.not_captured.add(what)
        try:
            if self._provider:
                self._provider.unsupported(what)
        except SpanlockError:
            return False
        return True

    def finish(self) -> None:
        """The child has ended, and will not read what is still on its way."""
        for attempt in self._in_flight.copy():
            attempt.tap.end("abandoned")
        self._is_over = True

    def _emit(self, attempt: Attempt) -> None:
        span = attempt.span()
        _, *ids = attempt.request.headers.get("traceparent", "").split("-")
        span.trace_id, span.parent_id = ids[:2] if len(ids) == 3 else (secrets.token_hex(16), "")
        with self._lock:
            if not self._is_over:
                self._intake.add_http(span, attempt.sent)
                self._intake.watches_wire = True
        if attempt.tap.ending:
            self._in_flight.discard(attempt)

    def _fetched(self, request: Request, tap: Tap, client: Client) -> Iterator[bytes]:
        """The first piece is empty, and comes as soon as the headers have."""
        headers = dict(_for_the_next_hop([*request.headers.items()]))
        headers = signed_for_upstream(replace(request, headers=headers))
        onward = urllib.request.Request(
            request.url, request.body or None, headers, method=request.method
        )
        pending: Future[HTTPResponse] = Future()
        threading.Thread(target=self._open, args=(onward, pending), daemon=True).start()
        while not wait([pending], 0.02).done:
            if client.has_left():
                tap.end("timeout")
                raise Fault("timeout")
        try:
            with pending.result() as response:
                tap.begin(response.status, response.getheaders(), response.reason)
                yield b""
                while data := response.read1(1 << 16):
                    tap.add(data)
                    yield data
                if response.length:
                    raise Fault("broken")
        except (OSError, HTTPException):
            raise Fault("broken") from None

    def _open(self, request: urllib.request.Request, pending: Future[HTTPResponse]) -> None:
        is_nested.set(True)
        try:
            pending.set_result(self._opener.open(request))
        except Exception as error:
            pending.set_exception(error)


def _played(stub: StubResponse, tap: Tap) -> Iterator[bytes]:
    if stub.status:
        tap.begin(stub.status, stub.headers, stub.reason)
        yield b""
    try:
        for piece in stub.body():
            tap.add(piece)
            yield piece
    except Fault as fault:
        tap.end(fault.kind)
        raise


def _for_the_next_hop(headers: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers if name not in _OF_ONE_CONNECTION]
