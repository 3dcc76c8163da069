"""The proxy's ports, one for each variable, and HTTP/1.1 on them."""

import contextlib
import select
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from spanlock.capture.proxy.http2 import Http2Connection
from spanlock.capture.proxy.relay import Relay
from spanlock.capture.proxy.upstreams import Upstream
from spanlock.otlp.loopback import HOST, HTTP2_OPENING, splice
from spanlock.run.http import Request
from spanlock.run.notices import Unseen
from spanlock.wire.stub import Fault


class Proxy:
    def __init__(self, upstreams: Mapping[str, Upstream], relay: Relay) -> None:
        self._servers = {name: _Server(upstream, relay) for name, upstream in upstreams.items()}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="spanlock-proxy", daemon=True)
        self._thread.start()

    @property
    def variables(self) -> dict[str, str]:
        return {
            name: f"http://{HOST}:{server.server_address[1]}{server.upstream.path}"
            for name, server in self._servers.items()
        }

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        for server in self._servers.values():
            server.server_close()

    def _serve(self) -> None:
        with selectors.DefaultSelector() as selector:
            for server in self._servers.values():
                selector.register(server, selectors.EVENT_READ, server)
            while not self._stopping.is_set():
                for key, _ in selector.select(0.02):
                    key.data.handle_request()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    timeout = 0

    def __init__(self, upstream: Upstream, relay: Relay) -> None:
        super().__init__((HOST, 0), _Handler)
        self.upstream = upstream
        self.relay = relay

    def server_bind(self) -> None:
        """Without the look-up of its own name, which can take seconds."""
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(OSError, ValueError):  # The child went away, or spoke no HTTP.
            if self._opens_http2():
                Http2Connection(self.connection, self.server.upstream, self.server.relay).serve()
            else:
                super().handle()

    def _opens_http2(self) -> bool:
        """Windows refuses MSG_WAITALL beside MSG_PEEK, so this waits for the bytes itself."""
        for _ in range(1000):
            seen = self.connection.recv(len(HTTP2_OPENING), socket.MSG_PEEK)
            if seen in (b"", HTTP2_OPENING) or not HTTP2_OPENING.startswith(seen):
                break
            time.sleep(0.01)
        return bool(seen == HTTP2_OPENING)

    def do_POST(self) -> None:
        headers = {name.lower(): ", ".join(self.headers.get_all(name, ())) for name in self.headers}
        url = self.server.upstream.url(self.path, headers)
        if "upgrade" in headers and headers["upgrade"].lower() == "websocket":
            self._tunnel(url)
            return
        request = Request(self.command, url, headers, self._body(headers))
        try:
            self.server.relay.pass_on(request, self)
        except Fault:
            self.close_connection = True

    do_GET = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = do_POST

    def begin(self, status: int, headers: list[tuple[str, str]]) -> None:
        self._has_body = self.command != "HEAD" and status not in (204, 304)
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        if self._has_body:
            self.send_header("transfer-encoding", "chunked")
        self.end_headers()

    def send(self, data: bytes) -> None:
        if data and self._has_body:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def end(self) -> None:
        if self._has_body:
            self.wfile.write(b"0\r\n\r\n")

    def has_left(self) -> bool:
        try:
            is_readable = select.select([self.connection], [], [], 0)[0]
            return bool(is_readable) and not self.connection.recv(1, socket.MSG_PEEK)
        except (OSError, ValueError):
            return True

    def log_message(self, format: str, *args: Any) -> None:
        """A path may hold a key."""

    def _body(self, headers: Mapping[str, str]) -> bytes:
        if "chunked" not in headers.get("transfer-encoding", "").lower():
            return self._read(int(headers.get("content-length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            body += self._read(size)
            self._read(2)
        while self.rfile.readline().strip():
            pass
        return bytes(body)

    def _read(self, size: int) -> bytes:
        """Half a request must not reach a provider as a whole one."""
        if not 0 <= size < 1 << 32 or len(data := self.rfile.read(size)) < size:
            raise ValueError("the body is not of its stated size")
        return data

    def _tunnel(self, url: str) -> None:
        self.close_connection, address = True, urlsplit(url)
        if not self.server.relay.may_tunnel(Unseen.WEBSOCKET(f"{address.hostname}{address.path}")):
            self.send_error(400, "spanlock cannot answer a WebSocket")
            return
        is_secure = address.scheme == "https"
        server = socket.create_connection(
            (address.hostname, address.port or (443 if is_secure else 80))
        )
        if is_secure:
            server = ssl.create_default_context().wrap_socket(
                server, server_hostname=address.hostname
            )
        self.headers.replace_header("host", address.netloc)
        lines = [self.requestline, *(f"{name}: {value}" for name, value in self.headers.items())]
        with server:
            server.sendall("\r\n".join([*lines, "", ""]).encode("latin-1"))
            splice(self.connection, server)
