"""httpx and httpx2. This uses a private method of theirs.

`_transport_for_url` is the one seam that sync, async, mocked and already built clients all pass.
A transport that wraps the library's own is the application's code: it runs, and is watched below.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, partial
from types import ModuleType
from typing import Any

from msgspec.structs import replace

from spanlock.patches import Patches
from spanlock.protocols.services import uncounted
from spanlock.run.http import MAX_BODY_BYTES, Request
from spanlock.wire.holding import holds
from spanlock.wire.stub import Fault, StubResponse
from spanlock.wire.tap import (
    Observer,
    Tap,
    going_to,
    holding_a_call,
    is_nested,
    request_body,
    taps_below,
)

_APPLICATIONS = frozenset({"ASGITransport", "WSGITransport", "_TestClientTransport"})
_IN_PROCESS = _APPLICATIONS | {"MockTransport"}
_in_providers_call = ContextVar("spanlock.providers_call", default=False)
"""Whether the request that a custom transport now has is one to a provider."""


def apply(library: ModuleType, patches: Patches, observer: Observer) -> None:
    def watch(client: Any, own: Any, method: str) -> None:
        choose, send = client._transport_for_url, getattr(own, method)

        def transport_for_url(self: Any, url: Any) -> Any:
            transport = choose(self, url)
            if is_nested.get() or isinstance(transport, _Transport):
                return transport
            is_custom = (
                type(transport) is not own
                and _kinds_of(transport).isdisjoint(_IN_PROCESS)
                and observer.sees_attempts()
                and holds(transport, own)
            )
            return (_Custom if is_custom else _Transport)(library, transport, observer)

        def send_watched(transport: Any, request: Any) -> Any:
            if is_nested.get() or not observer.sees_attempts():
                return send(transport, request)
            below = _Below(library, transport, observer)
            through = below.send if client is library.Client else below.send_async
            return through(request, partial(send, transport))

        async def send_watched_async(transport: Any, request: Any) -> Any:
            return await send_watched(transport, request)

        patches.set(client, "_transport_for_url", transport_for_url)
        patches.set(own, method, send_watched if client is library.Client else send_watched_async)

    watch(library.Client, library.HTTPTransport, "handle_request")
    watch(library.AsyncClient, library.AsyncHTTPTransport, "handle_async_request")


def _kinds_of(transport: object) -> set[str]:
    return {kind.__name__ for kind in type(transport).__mro__}


class _Transport:
    def __init__(self, library: ModuleType, real: Any, observer: Observer) -> None:
        self._library = library
        self._real = real
        self._observer = observer
        self._kinds = _kinds_of(real)
        self._stays_in_process = not self._kinds.isdisjoint(_IN_PROCESS)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def handle_request(self, request: Any) -> Any:
        return self.send(request, self._real.handle_request)

    async def handle_async_request(self, request: Any) -> Any:
        return await self.send_async(request, self._real.handle_async_request)

    def send(self, request: Any, real: Callable[[Any], Any]) -> Any:
        if (tap := self._tap(request, self._seen(request))) is None:
            with self._guarded(request):
                return real(request)
        if tap.stub is not None:
            return self._answered(request, tap)
        with tap.sending():
            return self._watched(real(request), tap)

    async def send_async(self, request: Any, real: Callable[[Any], Awaitable[Any]]) -> Any:
        if (tap := self._tap(request, await self._seen_async(request))) is None:
            with self._guarded(request):
                return await real(request)
        if tap.stub is not None:
            return await self._answered_async(request, tap)
        with tap.sending():
            return self._watched(await real(request), tap)

    def _seen(self, request: Any) -> Request | None:
        """None for one that is not wanted."""
        if not self._is_wanted(request, headers := dict(request.headers.items())):
            return None
        return _request(
            request, headers, self._readable(request).read() if self._may_read(headers) else None
        )

    async def _seen_async(self, request: Any) -> Request | None:
        if not self._is_wanted(request, headers := dict(request.headers.items())):
            return None
        content = await self._readable(request).aread() if self._may_read(headers) else None
        return _request(request, headers, content)

    def _answered(self, request: Any, tap: Tap) -> Any:
        stub = tap.stub
        assert stub is not None
        with tap.sending():
            stream = _in(self._library, _Stubbed)(stub, request)
            if not stub.status:
                list(stream)
            return self._stubbed(stub, stream, tap)

    async def _answered_async(self, request: Any, tap: Tap) -> Any:
        stub = tap.stub
        assert stub is not None
        with tap.sending():
            stream = _in(self._library, _Stubbed)(stub, request)
            if not stub.status:
                await anext(aiter(stream))
            return self._stubbed(stub, stream, tap)

    def _is_wanted(self, request: Any, headers: dict[str, str]) -> bool:
        is_local = not self._kinds.isdisjoint(_APPLICATIONS)
        return self._observer.wants(request.method, str(request.url), headers, is_local=is_local)

    def _readable(self, request: Any) -> Any:
        """httpx joins a body's pieces only at its end, when a reused buffer holds just the last."""
        if not hasattr(request, "_content"):
            request.stream = _in(self._library, _Copied)(request.stream, bytearray())
        return request

    def _may_read(self, headers: dict[str, str]) -> bool:
        if "transfer-encoding" in headers:
            return self._observer.answers()
        return int(headers.get("content-length", 0)) <= MAX_BODY_BYTES

    def _tap(self, request: Any, seen: Request | None) -> Tap | None:
        if seen is None or (tap := self._begin(seen)) is None:
            return None
        if seen.body is None and "transfer-encoding" in seen.headers:
            tap.sent = bytearray()
            request.stream = _in(self._library, _Copied)(request.stream, tap.sent)
        return tap

    def _begin(self, seen: Request) -> Tap | None:
        return self._observer.tap(seen, "httpx", only_providers=self._stays_in_process)

    @contextmanager
    def _guarded(self, request: Any) -> Iterator[None]:
        """A pooled connection that was opened before the block would pass the socket guard."""
        url = request.url
        token = _in_providers_call.set(False)  # A custom transport may have a client of its own.
        try:
            with going_to(str(url)):
                if not self._stays_in_process:
                    port = url.port or (443 if url.scheme == "https" else 80)
                    if refusal := self._observer.refusal(url.host, port):
                        raise self._library.ConnectError(refusal, request=request)
                yield
        finally:
            _in_providers_call.reset(token)

    def _stubbed(self, stub: StubResponse, stream: Any, tap: Tap) -> Any:
        headers = stub.all_headers()
        tap.begin(stub.status, headers, stub.reason)
        return self._library.Response(
            stub.status,
            headers=[(name, value.encode()) for name, value in headers],
            stream=_in(self._library, _Watched)(stream, tap),
            extensions={"reason_phrase": stub.reason.encode()} if stub.reason else None,
        )

    def _watched(self, response: Any, tap: Tap) -> Any:
        is_read = hasattr(response, "_content")  # As a mock's is.
        headers, reason = response.headers.multi_items(), response.reason_phrase
        tap.begin(response.status_code, headers, reason, is_decoded=is_read)
        if is_read:
            tap.add(response.content)
            tap.end()
        else:
            response.stream = _in(self._library, _Watched)(response.stream, tap)
        return response


class _Custom(_Transport):
    """Where it answers a call to a provider by itself, as from a cache, it is the provider."""

    def send(self, request: Any, real: Callable[[Any], Any]) -> Any:
        with self._running(request, self._seen(request)) as ran:
            ran.response = real(request)
        if ran.replaced_by is None:
            return ran.response
        ran.response.close()
        return self._answered(request, ran.replaced_by)

    async def send_async(self, request: Any, real: Callable[[Any], Awaitable[Any]]) -> Any:
        with self._running(request, await self._seen_async(request)) as ran:
            ran.response = await real(request)
        if ran.replaced_by is None:
            return ran.response
        await ran.response.aclose()
        return await self._answered_async(request, ran.replaced_by)

    @contextmanager
    def _running(self, request: Any, seen: Request | None) -> Iterator["_Ran"]:
        call = seen if seen and self._observer.is_for_a_provider(seen) else None
        with _watching_below(call) as taps:
            yield (ran := _Ran())
        if taps or (tap := self._tap(request, call)) is None:
            return
        if tap.stub is None:
            with tap.sending():
                self._watched(ran.response, tap)
        else:
            ran.replaced_by = tap


class _Ran:
    response: Any = None
    replaced_by: Tap | None = None
    """One that has the recorded response, which goes to the client in place of the transport's."""


@contextmanager
def _watching_below(providers_call: Request | None) -> Iterator[list[Tap]]:
    outer, taps = taps_below.get(), list[Tap]()
    tokens = taps_below.set(taps), _in_providers_call.set(providers_call is not None)
    try:
        with holding_a_call() if providers_call else nullcontext():
            yield taps
    finally:
        taps_below.reset(tokens[0])
        _in_providers_call.reset(tokens[1])
        if outer is not None:
            outer += taps


class _Below(_Transport):
    """The library's own transport, when something other than a client sends through it."""

    def _is_wanted(self, request: Any, headers: dict[str, str]) -> bool:
        return _in_providers_call.get() or super()._is_wanted(request, headers)

    def _begin(self, seen: Request) -> Tap | None:
        if not _in_providers_call.get():
            return super()._begin(seen)
        if any(tap.status >= 400 or not tap.status for tap in taps_below.get() or ()):
            seen = replace(seen, headers=uncounted(seen.headers))
        return self._observer.tap_provider(seen, "httpx")


def _request(request: Any, headers: dict[str, str], content: bytes | None) -> Request:
    body = None if content is None else request_body(content, headers)
    return Request(request.method, str(request.url), headers, body)


class _Watched:
    """A client may drop one iterator over a stream, and go on with another."""

    def __init__(self, real: Any, tap: Tap) -> None:
        self._real = real
        self._tap = tap

    def __iter__(self) -> Iterator[bytes]:
        with self._tap.reading():
            for data in self._real:
                self._tap.add(data)
                yield data

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._tap.reading():
            async for data in self._real:
                self._tap.add(data)
                yield data

    def close(self) -> None:
        self._tap.end("abandoned")
        self._real.close()

    async def aclose(self) -> None:
        self._tap.end("abandoned")
        await self._real.aclose()


class _Copied:
    """A request's body, which goes out as it is made."""

    def __init__(self, real: Any, copy: bytearray) -> None:
        self._real = real
        self._copy = copy

    def __iter__(self) -> Iterator[bytes]:
        return map(self._kept, self._real)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for data in self._real:
            yield self._kept(data)

    def _kept(self, data: bytes) -> bytes:
        if len(self._copy) <= MAX_BODY_BYTES:
            self._copy += data
        return bytes(data)  # The caller may fill the same buffer again.


class _Stubbed:
    library: ModuleType

    def __init__(self, stub: StubResponse, request: Any) -> None:
        self._playback = stub
        self._request = request
        self._body, self._body_async = stub.body(), stub.body_async()

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from iter(partial(next, self._body, None), None)  # Closing this leaves it open.
        except Fault as fault:
            raise self._error(fault) from None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for piece in self._body_async:
                yield piece
        except Fault as fault:
            raise self._error(fault) from None

    def _error(self, fault: Fault) -> Exception:
        library = self.library
        kind: Any = getattr(library, fault.exception, None)
        if not (isinstance(kind, type) and issubclass(kind, library.TransportError)):
            broken = library.ReadError if self._playback.status else library.ConnectError
            kind = library.ReadTimeout if fault.kind == "timeout" else broken
        error: Exception = kind(str(fault), request=self._request)
        return error


@cache
def _in(library: ModuleType, stream: type) -> Any:
    """A client checks that a stream is of its own library's classes."""
    bases = (stream, library.SyncByteStream, library.AsyncByteStream)
    return type(stream.__name__, bases, {"library": library})
