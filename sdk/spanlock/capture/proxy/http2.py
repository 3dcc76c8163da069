"""HTTP/2 without TLS on the proxy's ports. AWS's JavaScript client for Bedrock speaks no other."""

import socket
import threading
from contextlib import suppress

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import H2Error

from spanlock.capture.proxy.relay import Relay
from spanlock.capture.proxy.upstreams import Upstream
from spanlock.run.http import Request
from spanlock.wire.stub import Fault


class Http2Connection:
    def __init__(self, connection: socket.socket, upstream: Upstream, relay: Relay) -> None:
        self._socket = connection
        self._upstream = upstream
        self._relay = relay
        self.state = H2Connection(H2Configuration(client_side=False, header_encoding="latin-1"))
        self.changed = threading.Condition()
        """It guards the state, and tells a sender that it may have room again."""
        self.streams: dict[int, _Stream] = {}

    def serve(self) -> None:
        self.state.initiate_connection()
        with suppress(OSError, H2Error):
            while data := self._socket.recv(1 << 16):
                with self.changed:
                    for event in self.state.receive_data(data):
                        self._take(event)
                    self.flush()
                    self.changed.notify_all()
        with self.changed:
            self.streams.clear()
            self.changed.notify_all()

    def flush(self) -> None:
        self._socket.sendall(self.state.data_to_send())

    def _take(self, event: events.Event) -> None:
        if isinstance(event, events.RequestReceived):
            headers = {str(name): str(value) for name, value in event.headers}
            self.streams[event.stream_id] = _Stream(self, event.stream_id, headers)
        elif isinstance(event, events.DataReceived):
            self.streams[event.stream_id].body += event.data
            self.state.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, events.StreamEnded):
            stream = self.streams[event.stream_id]
            threading.Thread(target=self._answer, args=(stream,), daemon=True).start()
        elif isinstance(event, events.StreamReset):
            self.streams.pop(event.stream_id, None)

    def _answer(self, stream: "_Stream") -> None:
        headers = {name: value for name, value in stream.headers.items() if name[0] != ":"}
        url = self._upstream.url(stream.headers[":path"], headers)
        request = Request(stream.headers[":method"], url, headers, bytes(stream.body))
        with suppress(OSError, H2Error):
            try:
                self._relay.pass_on(request, stream)
            except Fault:
                with self.changed:
                    self.state.reset_stream(stream.number, ErrorCodes.INTERNAL_ERROR)
                    self.flush()
        self.streams.pop(stream.number, None)


class _Stream:
    def __init__(self, connection: Http2Connection, number: int, headers: dict[str, str]) -> None:
        self._connection = connection
        self.number = number
        self.headers = headers
        self.body = bytearray()

    def begin(self, status: int, headers: list[tuple[str, str]]) -> None:
        with self._connection.changed:
            self._state().send_headers(self.number, [(":status", str(status)), *headers])
            self._connection.flush()

    def send(self, data: bytes) -> None:
        with self._connection.changed:
            while data:
                state = self._state()
                room = min(
                    state.local_flow_control_window(self.number), state.max_outbound_frame_size
                )
                if room <= 0:
                    self._connection.changed.wait()
                    continue
                state.send_data(self.number, data[:room])
                self._connection.flush()
                data = data[room:]

    def end(self) -> None:
        with self._connection.changed:
            self._state().end_stream(self.number)
            self._connection.flush()

    def has_left(self) -> bool:
        return self.number not in self._connection.streams

    def _state(self) -> H2Connection:
        if self.has_left():
            raise ConnectionResetError
        return self._connection.state
