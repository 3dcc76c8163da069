"""What the HTTP clients report to: an observer of all calls, and a tap on one."""

import io
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from http.client import responses
from typing import Any, Protocol

from spanlock.run.http import FAILURE, MAX_BODY_BYTES, REASON, Ending, Request, Response
from spanlock.run.notices import Notice
from spanlock.wire.stub import StubResponse

is_nested: ContextVar[bool] = ContextVar("spanlock.nested", default=False)
"""Whether a call is already being watched, as when one client sends through another."""
is_test_client: ContextVar[bool] = ContextVar("spanlock.test_client", default=False)
"""Whether a connection is a test client's, to the application's own routes."""
taps_below: ContextVar[list["Tap"] | None] = ContextVar("spanlock.taps_below", default=None)
"""While a custom transport has a request: the calls that it has made for it."""
_held_call: ContextVar["HeldCall | None"] = ContextVar("spanlock.held_call", default=None)
addressee: ContextVar[str] = ContextVar("spanlock.addressee", default="")
"""The URL of a request that goes out unwatched, which tells whom a pooled connection reaches."""


class HeldCall:
    """A call to a provider, while a custom transport has it.

    Whatever the transport sends unwatched meanwhile could be that call in another form.
    """

    def __init__(self) -> None:
        self.token_urls: set[str] = set()
        self.is_over = False


@contextmanager
def holding_a_call() -> Iterator[None]:
    token = _held_call.set(call := HeldCall())
    try:
        yield
    finally:
        call.is_over = True  # A task that began meanwhile keeps its copy of the context.
        _held_call.reset(token)


def held_call() -> HeldCall | None:
    call = _held_call.get()
    return None if call is None or call.is_over else call


class Tap:
    """Keeps a copy of a response as the client reads it. It never reads by itself."""

    def __init__(self, stub: StubResponse | None, on_change: Callable[["Tap"], None]) -> None:
        self.stub = stub
        self.ending: Ending | None = None
        self.status = 0
        self.sent: bytearray | None = None
        """A request's body that could be copied only as it went out."""
        self._on_change = on_change
        self.headers: list[tuple[str, str]] = []
        self._encoding = self._exception = ""
        self._notes: list[tuple[str, str]] = []
        self._body: bytearray | None = bytearray()

    def begin(
        self,
        status: int,
        headers: Iterable[tuple[str, str]],
        reason: str | None,
        *,
        is_decoded: bool = False,
    ) -> None:
        if reason and reason != responses.get(status):
            self._notes.append((REASON, reason))
        self.status, self.headers = status, [(name.lower(), value) for name, value in headers]
        self._encoding = "" if is_decoded else dict(self.headers).get("content-encoding", "")
        self._on_change(self)

    def add(self, data: bytes) -> None:
        if self._body is not None and self.ending is None:
            self._body += data
            if len(self._body) > MAX_BODY_BYTES:
                self._body = None
            self._on_change(self)

    def end(self, ending: Ending = "whole", exception: str = "", message: object = None) -> None:
        if self.ending is None:
            self._notes += [] if message is None else [(FAILURE, str(message))]
            self.ending, self._exception = ending, exception
            self._on_change(self)
            self._body = None

    def fail(self, error: BaseException) -> None:
        names = [kind.__name__ for kind in type(error).__mro__]
        if not isinstance(error, Exception):
            self.end("cancelled")
        else:
            self.end(
                "timeout" if "timeout" in "".join(names).lower() else "broken", names[0], error
            )

    @contextmanager
    def sending(self) -> Iterator[None]:
        if (taps := taps_below.get()) is not None:
            taps.append(self)
        token = is_nested.set(True)
        try:
            yield
        except BaseException as error:
            self.fail(error)
            raise
        finally:
            is_nested.reset(token)

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if not isinstance(error, GeneratorExit):
                self.fail(error)
            raise
        self.end()

    def response(self) -> Response:
        """As far as it has come."""
        body = None if self._body is None else decoded(bytes(self._body), self._encoding)
        return Response(
            self.status,
            self.headers + self._notes,
            body,
            self.ending or "abandoned",
            self._exception,
        )


class Observer(Protocol):
    def wants(self, method: str, url: str, headers: Mapping[str, str], *, is_local: bool) -> bool:
        """Whether this may be a call to keep. `is_local`: it goes to the application itself."""

    def tap(self, request: Request, client: str, *, only_providers: bool = False) -> Tap | None:
        """None where the body shows that it is not."""

    def is_for_a_provider(self, request: Request) -> bool: ...

    def tap_provider(self, request: Request, client: str) -> Tap | None:
        """For a call to a provider, which a transport may have made unrecognisable."""

    def sees_attempts(self) -> bool:
        """Whether a request is watched below the application's transports and retries."""

    def tap_lookup(self, request: Request) -> Tap | None:
        """None where the network is not recorded, or a client looks up the host that it calls."""

    def answers(self) -> bool:
        """Whether this is a replay, which needs all of a request before it can choose a reply."""

    def refusal(self, host: str, port: int) -> str | None:
        """Why any other call may not be made."""

    def unsupported(self, what: Notice) -> None:
        """A call to a provider that can be neither recorded nor answered. This may raise."""


@contextmanager
def going_to(url: str) -> Iterator[None]:
    token = addressee.set(url)
    try:
        yield
    finally:
        addressee.reset(token)


def lower_cased(headers: Mapping[str, str | bytes] | None) -> dict[str, str]:
    return {
        str(name).lower(): value.decode("latin-1") if isinstance(value, bytes) else str(value)
        for name, value in (headers or {}).items()
    }


def request_body(body: object, headers: Mapping[str, str]) -> bytes | None:
    """None where it is too large, or where a look would use it up."""
    if isinstance(body, io.BufferedIOBase | io.RawIOBase | io.TextIOBase) and body.seekable():
        with suppress(OSError):  # A text file that has been iterated over cannot tell.
            at, data = body.tell(), body.read(MAX_BODY_BYTES + 1)
            body.seek(at)
            body = data
    if isinstance(body, str):
        body = body.encode(errors="replace")
    if not isinstance(body, bytes | bytearray | memoryview):
        return b"" if body is None else None
    plain = decoded(bytes(body), headers.get("content-encoding", ""))
    return bytes(body) if plain == b"" else plain  # It is not encoded as its header says.


def as_it_goes_out(body: Any, copy: bytearray) -> Iterator[bytes]:
    """A body that can be read only once, from an iterator or from what has `read`."""
    for piece in iter(lambda: body.read(1 << 16) or None, None) if hasattr(body, "read") else body:
        # The caller may fill the same buffer again.
        data = piece.encode() if isinstance(piece, str) else bytes(memoryview(piece))
        if len(copy) <= MAX_BODY_BYTES:
            copy += data
        yield data


def tapped(
    observer: Observer, method: str, url: str, headers: dict[str, str], body: Any, client: str
) -> tuple[Tap | None, Any]:
    """For a client that sends as it is called. Gives the body to send in place of its own."""
    if not observer.wants(method, url, headers, is_local=False):
        return None, body
    content = request_body(body, headers)
    is_one_shot = content is None and not isinstance(body, str | bytes | bytearray | memoryview)
    if is_one_shot and observer.answers():
        body = [*as_it_goes_out(body, copy := bytearray())]
        content, is_one_shot = request_body(copy, headers), False
    tap = observer.tap(Request(method, url, headers, content), client)
    if tap and is_one_shot:
        tap.sent = bytearray()
        body = as_it_goes_out(body, tap.sent)
    return tap, body


def decoded(body: bytes, encoding: str) -> bytes | None:
    """None where it is over the limit. Of a stream that was cut, as much as can be read."""
    for name in reversed(encoding.lower().replace(",", " ").split()):
        plain = bytearray()
        with suppress(OSError, zlib.error):
            for piece in _decompressed(body, name):
                plain += piece
                if len(plain) > MAX_BODY_BYTES:
                    break
        body = bytes(plain)
    return body if len(body) <= MAX_BODY_BYTES else None


def _decompressed(body: bytes, name: str) -> Iterator[bytes]:
    if name in ("gzip", "x-gzip", "deflate"):
        has_header = name != "deflate" or body[:1] in (b"\x1f", b"\x78")
        while body:  # A gzip file may have several members.
            member = zlib.decompressobj(47 if has_header else -15)
            yield member.decompress(body, MAX_BODY_BYTES + 1)
            body = member.unused_data
    elif name in ("br", "zstd"):
        import pyarrow as pa

        stream = pa.CompressedInputStream(pa.BufferReader(body), "brotli" if name == "br" else name)
        yield from iter(lambda: stream.read(4096), b"")
    else:
        yield body
