"""An HTTP server on a background thread, to which a waiting connection costs next to nothing."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any, NamedTuple

import h11

from spanlock.otlp.endpoint import RETRY_SECONDS, RefusalError
from spanlock.otlp.senders import MOST_CONNECTIONS, Sender, Senders
from spanlock.otlp.tls import Certificate

_QUIET_SECONDS = 120  # Longer than clients keep an idle connection, so that they close it first.
_HANDSHAKE_SECONDS = 10
_GRACE_SECONDS = 2
_CHUNK_BYTES = 1 << 18


class Response(NamedTuple):
    status: HTTPStatus
    kind: str
    body: bytes


_HEADERS = {
    HTTPStatus.UNAUTHORIZED: [("WWW-Authenticate", "Bearer")],
    HTTPStatus.METHOD_NOT_ALLOWED: [("Allow", "POST")],
    HTTPStatus.SERVICE_UNAVAILABLE: [("Retry-After", str(RETRY_SECONDS))],
}


class Connection:
    """It stands for its present request. Reading raises RefusalError where that breaks off."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, senders: Senders
    ) -> None:
        self._reader, self._writer, self._senders = reader, writer, senders
        self._protocol = h11.Connection(h11.SERVER, max_incomplete_event_size=1 << 16)
        self._sender = Sender(self.drop)
        self.method = self.path = ""
        self.headers: dict[str, str] = {}

    @property
    def is_idle(self) -> bool:
        return self._protocol.their_state is h11.IDLE

    def drop(self, refusal: RefusalError) -> None:
        self._reader.set_exception(refusal)

    async def body(self, most: int) -> bytes:
        """It ends soon after `most` bytes."""
        if self._protocol.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        chunks, size = [], 0
        while size <= most and isinstance(event := await self._next_event(), h11.Data):
            chunks.append(event.data)
            self._senders.heard(self._sender, size := size + len(event.data))
        self._sender.is_served = True
        return b"".join(chunks)

    async def serve(self, handle: "Handler") -> None:
        try:
            with self._senders.joined(self.drop) as self._sender:
                while await self._serve_one(handle):
                    self._protocol.start_next_cycle()
        except RefusalError as refusal:
            is_busy = refusal.reason == "busy"
            status = HTTPStatus.SERVICE_UNAVAILABLE if is_busy else HTTPStatus.BAD_REQUEST
            # Between requests a client expects no word, and simply connects again.
            if self._protocol.our_state is h11.IDLE and not (is_busy and self.method):
                self._respond(Response(status, "text/plain", f"{refusal}\n".encode()))
        finally:
            self._writer.close()

    async def _serve_one(self, handle: "Handler") -> bool:
        if not isinstance(request := await self._next_event(), h11.Request):
            return False
        self.method = request.method.decode()
        self.path = request.target.decode("latin-1").partition("?")[0]
        self.headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        response = await handle(self)
        self._sender.is_served = False
        # A sender that is cut off in mid-request never sees the status, and would try again.
        with contextlib.suppress(RefusalError):
            self._senders.heard(self._sender, 0)
            while (
                self._protocol.their_state is h11.SEND_BODY
                and not self._protocol.they_are_waiting_for_100_continue
            ):
                await self._next_event()
        self._respond(response)
        try:
            await asyncio.wait_for(self._writer.drain(), _QUIET_SECONDS)
        except (OSError, asyncio.TimeoutError):
            self._writer.transport.abort()
            return False
        return self._protocol.our_state is h11.DONE and self._protocol.their_state is h11.DONE

    async def _next_event(self) -> Any:
        try:
            while (event := self._protocol.next_event()) is h11.NEED_DATA:
                data = await asyncio.wait_for(self._reader.read(_CHUNK_BYTES), _QUIET_SECONDS)
                self._protocol.receive_data(data)
                self._senders.heard(self._sender, self._sender.size)
        except h11.RemoteProtocolError as error:
            raise RefusalError("malformed", "The request is cut short, or is not HTTP.") from error
        except (OSError, asyncio.TimeoutError) as error:  # No fault of the data.
            if self.is_idle:
                return None
            self.drop(refusal := RefusalError("busy", "The body did not arrive in time."))
            raise refusal from error
        return event

    def _respond(self, response: Response) -> None:
        status, kind, body = response
        headers = [("Content-Type", kind), ("Content-Length", str(len(body)))]
        headers += _HEADERS.get(status, [])
        headers += [] if self._protocol.their_state is h11.DONE else [("Connection", "close")]
        has_body = self.is_idle or self.method != "HEAD"
        self._send(
            h11.Response(status_code=status.value, reason=status.phrase, headers=headers),
            *([h11.Data(body)] if has_body else []),
            h11.EndOfMessage(),
        )

    def _send(self, *events: h11.Event) -> None:
        data = b"".join(self._protocol.send(event) or b"" for event in events)
        if not self._writer.is_closing():
            self._writer.write(data)


Handler = Callable[[Connection], Awaitable[Response]]


class HttpServer:
    def __init__(
        self,
        handle: Handler,
        senders: Senders,
        host: str,
        port: int,
        certificate: Certificate | None,
    ) -> None:
        """Raises OSError if the address cannot be had."""
        self._handle, self._senders = handle, senders
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        self._socket = socket.create_server(
            address, family=family, dualstack_ipv6=host == "::", backlog=MOST_CONNECTIONS
        )
        self.port = int(self._socket.getsockname()[1])
        self._tls: dict[str, Any] = {}
        if certificate is not None:
            self._tls = {"ssl": certificate.context(), "ssl_handshake_timeout": _HANDSHAKE_SECONDS}
        self._connections: dict[Connection, asyncio.Future[None]] = {}
        self._loop = asyncio.new_event_loop()
        self._stopping = self._loop.create_future()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete,
            args=(self._run(),),
            name="spanlock-http",
            daemon=True,
        )
        self._thread.start()

    def stop(self) -> None:
        """Requests that have come whole are answered first."""
        self._loop.call_soon_threadsafe(self._stopping.set_result, None)
        self._thread.join()
        self._loop.close()

    async def _run(self) -> None:
        server = await asyncio.start_server(
            self._accept,
            sock=self._socket,
            backlog=MOST_CONNECTIONS,
            limit=_CHUNK_BYTES,
            **self._tls,
        )
        await self._stopping
        server.close()
        deadline = self._loop.time() + _GRACE_SECONDS
        while self._connections:
            for connection in self._connections:
                if connection.is_idle or self._loop.time() >= deadline:
                    connection.drop(RefusalError("busy", "The listener is stopping."))
            await asyncio.wait(self._connections.values(), timeout=0.02)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = Connection(reader, writer, self._senders)
        task = self._connections[connection] = asyncio.create_task(connection.serve(self._handle))
        task.add_done_callback(lambda _: self._connections.pop(connection))
