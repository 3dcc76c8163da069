"""OTLP over gRPC."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from spanlock.otlp.endpoint import (
    MAX_REQUEST_BYTES,
    RETRY_SECONDS,
    Endpoint,
    Reason,
    RefusalError,
    Signal,
)
from spanlock.otlp.senders import DECODERS, MOST_CONNECTIONS, Senders
from spanlock.otlp.tls import Certificate

_SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_CODES: dict[Reason, Any] = {
    "unauthenticated": grpc.StatusCode.UNAUTHENTICATED,
    "oversized": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "busy": grpc.StatusCode.UNAVAILABLE,
}


class GrpcListener:
    def __init__(
        self, endpoint: Endpoint, host: str, port: int, certificate: Certificate | None = None
    ) -> None:
        """Raises OSError if the address cannot be had."""
        self._endpoint = endpoint
        self._senders = Senders(endpoint.note_limit)
        self._decoders = threading.Semaphore(DECODERS)
        # By default grpcio stops at 4 MiB, and lets two servers share a port.
        options = [
            ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
            ("grpc.so_reuseport", 0),
            ("grpc.server_handshake_timeout_ms", 10_000),
            ("grpc.max_connection_idle_ms", 120_000),
        ]
        # On the wire a stream of one message is the same, and here it is seen before its body.
        handlers = [
            grpc.method_handlers_generic_handler(
                service,
                {"Export": grpc.stream_unary_rpc_method_handler(partial(self._export, signal))},
            )
            for signal, service in _SERVICES.items()
        ]
        # A call has a thread while its body arrives. The spare ones are for dropping others.
        threads = ThreadPoolExecutor(MOST_CONNECTIONS + DECODERS, "spanlock-grpc")
        self._server = grpc.server(threads, handlers, options=options)
        self.port = self._bind(f"[{host}]:{port}" if ":" in host else f"{host}:{port}", certificate)
        self._server.start()

    def stop(self) -> None:
        self._server.stop(grace=2).wait()

    def _bind(self, address: str, certificate: Certificate | None) -> int:
        try:
            if certificate is None:
                return int(self._server.add_insecure_port(address))
            pair = (certificate.key.read_bytes(), certificate.chain.read_bytes())
            return int(self._server.add_secure_port(address, grpc.ssl_server_credentials([pair])))
        except RuntimeError as error:
            raise OSError("it is in use, or is not this machine's") from error

    def _export(self, signal: Signal, bodies: Iterator[bytes], context: Any) -> bytes:
        try:
            self._endpoint.admit(dict(context.invocation_metadata()).get("authorization", ""))
            with self._senders.joined(lambda _: context.cancel()) as sender:
                if (body := next(bodies, None)) is None:
                    context.abort(grpc.StatusCode.CANCELLED, "The request did not arrive.")
                self._senders.heard(sender, len(body or b""))
                sender.is_served = True
                with self._decoders:
                    response = self._endpoint.receive(signal, body or b"", is_json=False)
            reply: bytes = response.SerializeToString()
        except RefusalError as refusal:
            self._endpoint.note_refusal(signal, refusal.reason)
            code = _CODES.get(refusal.reason, grpc.StatusCode.INVALID_ARGUMENT)
            if refusal.reason == "busy":
                status = Status(code=code.value[0], message=str(refusal))
                status.details.add().Pack(RetryInfo(retry_delay={"seconds": RETRY_SECONDS}))
                context.set_trailing_metadata(
                    [("grpc-status-details-bin", status.SerializeToString())]
                )
            context.abort(code, str(refusal))
        return reply
