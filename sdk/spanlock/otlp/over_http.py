"""OTLP over HTTP."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from typing import Any, TypeAlias, get_args

from google.protobuf import json_format
from google.rpc.status_pb2 import Status

from spanlock.otlp.endpoint import MAX_REQUEST_BYTES, Endpoint, Reason, RefusalError, Signal
from spanlock.otlp.http_server import Connection, HttpServer, Response
from spanlock.otlp.senders import DECODERS, Senders
from spanlock.otlp.tls import Certificate

Page: TypeAlias = Callable[[], tuple[HTTPStatus, str, bytes]]
"""Gives the status, content type and body of a route that is not OTLP's."""

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_ROUTES: dict[str, Signal] = {f"/v1/{signal}": signal for signal in get_args(Signal)}
_STATUSES: dict[Reason, HTTPStatus] = {
    "malformed": HTTPStatus.BAD_REQUEST,
    "unsupported": HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
    "oversized": HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "unauthenticated": HTTPStatus.UNAUTHORIZED,
    "busy": HTTPStatus.SERVICE_UNAVAILABLE,
}


class HttpListener(HttpServer):
    def __init__(
        self,
        endpoint: Endpoint,
        host: str,
        port: int,
        certificate: Certificate | None = None,
        pages: Mapping[str, Page] = {},
    ) -> None:
        self._endpoint = endpoint
        self._pages = pages
        self._decoders = ThreadPoolExecutor(DECODERS, "spanlock-http")
        super().__init__(self._serve, Senders(endpoint.note_limit), host, port, certificate)

    def stop(self) -> None:
        super().stop()
        self._decoders.shutdown()

    async def _serve(self, request: Connection) -> Response:
        if page := self._pages.get(request.path):
            return Response(*page())
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        status, reply = await self._reply(request, kind)
        if kind == _JSON:
            return Response(status, kind, json_format.MessageToJson(reply, indent=None).encode())
        return Response(status, _PROTOBUF, reply.SerializeToString())

    async def _reply(self, request: Connection, kind: str) -> tuple[HTTPStatus, Any]:
        signal = _ROUTES.get(request.path)
        if signal is None:
            routes = ", ".join([*_ROUTES, *self._pages])
            return HTTPStatus.NOT_FOUND, Status(message=f"The routes are {routes}.")
        if request.method != "POST":
            return HTTPStatus.METHOD_NOT_ALLOWED, Status(message="Use POST.")
        encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
        try:
            self._endpoint.admit(request.headers.get("authorization", ""))
            if kind not in (_JSON, _PROTOBUF):
                raise RefusalError("unsupported", f"Send {_PROTOBUF} or {_JSON}.")
            if encoding not in _DECODINGS:
                raise RefusalError("unsupported", "Compress with gzip or zstd, or not at all.")
            body = _bounded(await request.body(MAX_REQUEST_BYTES))
            receive = partial(self._receive, signal, body, encoding, is_json=kind == _JSON)
            reply = await asyncio.wrap_future(self._decoders.submit(receive))
        except RefusalError as refusal:
            self._endpoint.note_refusal(signal, refusal.reason)
            return _STATUSES[refusal.reason], Status(message=str(refusal))
        return HTTPStatus.OK, reply

    def _receive(self, signal: Signal, body: bytes, encoding: str, *, is_json: bool) -> Any:
        try:
            body = _DECODINGS[encoding](body)
        except (OSError, EOFError, zlib.error) as error:
            raise RefusalError("malformed", "The body is cut short or damaged.") from error
        return self._endpoint.receive(signal, _bounded(body), is_json=is_json)


def _bounded(body: bytes) -> bytes:
    if len(body) > MAX_REQUEST_BYTES:
        raise RefusalError("oversized", f"A request may hold {MAX_REQUEST_BYTES >> 20} MiB.")
    return body


def _gunzipped(body: bytes) -> bytes:
    return gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_REQUEST_BYTES + 1)


def _inflated(body: bytes) -> bytes:
    inflater = zlib.decompressobj()
    data = inflater.decompress(body, MAX_REQUEST_BYTES + 1)
    if not inflater.eof and len(data) <= MAX_REQUEST_BYTES:
        raise EOFError
    return data


def _unframed(codec: str, body: bytes) -> bytes:
    import pyarrow as pa

    stream = pa.CompressedInputStream(pa.BufferReader(body), codec)
    return bytes(stream.read(MAX_REQUEST_BYTES + 1))


# By the Collector's names. Each gives at most one byte more than the limit.
_DECODINGS: dict[str, Callable[[bytes], bytes]] = {
    "identity": bytes,
    "gzip": _gunzipped,
    "deflate": _inflated,
    "zlib": _inflated,
    "zstd": partial(_unframed, "zstd"),
    "lz4": partial(_unframed, "lz4"),
}
