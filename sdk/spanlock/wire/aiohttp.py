"""aiohttp. This uses private parts of it.

An answer is fed to aiohttp's own parser through a connection in memory, so that the response is
a real one in every way.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

from spanlock.patches import Patches, setting
from spanlock.protocols.services import is_a_providers_socket
from spanlock.run.http import MAX_BODY_BYTES, Request
from spanlock.run.notices import Unseen
from spanlock.wire.stub import Fault, StubResponse
from spanlock.wire.tap import (
    Observer,
    Tap,
    going_to,
    is_nested,
    is_test_client,
    lower_cased,
    request_body,
)

_current_stub: ContextVar[StubResponse | None] = ContextVar("spanlock.stub", default=None)


def apply(library: ModuleType, patches: Patches, observer: Observer) -> None:
    real_request, real_connect = library.ClientSession._request, library.BaseConnector.connect
    streams = _Streams(library, patches)

    async def request(session: Any, method: str, url: Any, **options: Any) -> Any:
        if is_nested.get():
            return await real_request(session, method, url, **options)
        asked = options.get("auto_decompress")
        is_decoded = session.auto_decompress if asked is None else asked
        has_middlewares = hasattr(session, "_middlewares")
        tap = _tap(observer, session, method.upper(), url, options, only_providers=has_middlewares)
        if tap is not None:
            return await watched(
                tap, partial(real_request, session, method, url, **options), is_decoded
            )
        if has_middlewares and not is_test_client.get():
            own = (
                session._middlewares
                if options.get("middlewares") is None
                else options["middlewares"]
            )
            options["middlewares"] = (*own, partial(each_hop, is_decoded=is_decoded))
        return await real_request(session, method, url, **options)

    async def each_hop(request: Any, send: Any, *, is_decoded: bool) -> Any:
        """Here each redirect is a request of its own, with its cookies, and its body encoded."""
        method, url, headers = request.method, str(request.url), lower_cased(request.headers)
        tap = None
        if "upgrade" not in headers and observer.wants(method, url, headers, is_local=False):
            is_small = int(headers.get("content-length", 0)) <= MAX_BODY_BYTES
            body = await _read_ahead(library, request) if is_small else None
            tap = observer.tap(Request(method, url, headers, body), "aiohttp")
        if tap is None:
            with going_to(url):
                return await send(request)
        if tap.stub and (fault := tap.stub.recorded_fault()):
            send = partial(_fail_as_recorded, library, fault, send)
        return await watched(tap, partial(send, request), is_decoded)

    async def watched(tap: Tap, send: Callable[[], Awaitable[Any]], is_decoded: bool) -> Any:
        token = _current_stub.set(tap.stub)
        try:
            with tap.sending():
                response = await send()
        finally:
            _current_stub.reset(token)
        tap.begin(response.status, response.headers.items(), response.reason, is_decoded=is_decoded)
        streams.watch(response, tap)
        return response

    async def connect(connector: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if (stub := _current_stub.get()) is None:
            return await real_connect(connector, request, *args, **kwargs)
        return _connection(library, connector, request, stub)

    patches.set(library.ClientSession, "_request", request)
    patches.set(library.BaseConnector, "connect", connect)


def apply_to_test_client(library: ModuleType, patches: Patches, observer: Observer) -> None:
    """It reaches the application's own routes over a real socket."""
    client = library.TestClient
    for name in ("_request", "_ws_connect"):
        patches.set(client, name, setting(is_test_client, True, getattr(client, name)))


async def _read_ahead(library: ModuleType, request: Any) -> bytes:
    """A pipe or a generator can be read only once, so what it gave is sent in its place."""
    payload = request.body
    if not payload or isinstance(payload, library.BytesPayload):
        return await payload.as_bytes() if payload else b""
    copy = bytearray()

    async def write(data: bytes) -> None:
        copy.extend(data)

    await payload.write(SimpleNamespace(write=write))
    await payload.close()
    request._body = library.BytesPayload(
        body := bytes(copy), headers=payload.headers, content_type=payload.content_type
    )
    return body


def _tap(
    observer: Observer,
    session: Any,
    method: str,
    url: Any,
    options: dict[str, Any],
    *,
    only_providers: bool,
) -> Tap | None:
    try:
        full = session._build_url(url)
        address = str(full.update_query(options["params"]) if options.get("params") else full)
    except (TypeError, ValueError):
        return None  # aiohttp will say what is wrong with it.
    headers = lower_cased(session.headers) | lower_cased(dict(options.get("headers") or ()))
    if headers.get("upgrade") == "websocket":
        if is_a_providers_socket(address, headers):
            observer.unsupported(Unseen.WEBSOCKET(f"{full.host}{full.path}"))
        return None
    if not observer.wants(method, address, headers, is_local=is_test_client.get()):
        return None
    data = options.get("data")
    if options.get("json") is not None:
        data = session.json_serialize(options["json"])
    request = Request(method, address, headers, request_body(data, headers))
    return observer.tap(request, "aiohttp", only_providers=only_providers)


class _Streams:
    """Copies what arrives for each watched response. A stream takes no attribute of its own."""

    def __init__(self, library: ModuleType, patches: Patches) -> None:
        self._reader = reader = library.StreamReader
        self._taps: dict[Any, Tap] = {}
        real_feed, real_fail = reader.feed_data, reader.set_exception

        def feed_data(stream: Any, data: bytes, *args: Any) -> Any:
            if tap := self._taps.get(stream):
                tap.add(data)
            return real_feed(stream, data, *args)

        def set_exception(stream: Any, error: BaseException, *args: Any) -> Any:
            if tap := self._taps.pop(stream, None):
                is_closed_by_client = type(error) is library.ClientConnectionError
                tap.end("abandoned") if is_closed_by_client else tap.fail(error)
            return real_fail(stream, error, *args)

        patches.set(reader, "feed_data", feed_data)
        patches.set(reader, "set_exception", set_exception)

    def watch(self, response: Any, tap: Tap) -> None:
        stream = response.content
        if response._body is not None or not isinstance(stream, self._reader):  # As a mock's is.
            tap.add(response._body or b"")
            tap.end()
            return
        tap.add(b"".join(getattr(stream, "_buffer", ())))
        if error := stream.exception():
            tap.fail(error)
            return

        def end() -> None:
            self._taps.pop(stream, None)
            tap.end()

        self._taps[stream] = tap
        stream.on_eof(end)


async def _fail_as_recorded(library: ModuleType, fault: Fault, send: Any, request: Any) -> Any:
    """Raises what no connection in memory could cause."""
    if fault.exception in ("ClientConnectorError", "ClientConnectorDNSError"):
        cause = str(fault).partition(" [")[2].removesuffix("]")
        raise getattr(library, fault.exception)(request.connection_key, OSError(None, cause))
    if fault.exception in ("TimeoutError", "ConnectionTimeoutError"):
        raise getattr(library, fault.exception, asyncio.TimeoutError)(*filter(None, [str(fault)]))
    return await send(request)


def _connection(library: ModuleType, connector: Any, request: Any, stub: StubResponse) -> Any:
    loop = asyncio.get_running_loop()
    protocol = import_module("aiohttp.client_proto").ResponseHandler(loop)
    protocol.connection_made(_Transport(library, protocol, stub))
    protocol.force_close()  # It must not go into the pool.
    return library.connector.Connection(connector, request.connection_key, protocol, loop)


class _Transport(asyncio.Transport):
    def __init__(self, library: ModuleType, protocol: Any, stub: StubResponse) -> None:
        super().__init__()
        self._library = library
        self._protocol = protocol
        self._playback = stub
        self._feeding: asyncio.Task[None] | None = None
        self._is_closing = False

    def write(self, data: Any) -> None:
        self._feeding = self._feeding or asyncio.create_task(self._feed())

    def is_closing(self) -> bool:
        return self._is_closing

    def close(self) -> None:
        if not self._is_closing:
            self._is_closing = True
            if self._feeding:
                self._feeding.cancel()

    abort = close

    def pause_reading(self) -> None:
        """All of it is in memory already."""

    resume_reading = pause_reading

    async def _feed(self) -> None:
        stub, protocol = self._playback, self._protocol
        try:
            if stub.status:
                protocol.data_received(stub.head())
            async for piece in stub.body_async():
                protocol.data_received(stub.framed(piece))
            protocol.data_received(stub.tail())
        except Fault as fault:
            # aiohttp drops what is unread when a connection fails.
            while (payload := protocol._payload) is not None and payload._buffer:
                await asyncio.sleep(0.001)
            if fault.kind == "timeout":
                protocol._on_read_timeout()
            else:
                protocol.connection_lost(None)
