"""OTLP over HTTP."""

import contextlib
import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Mapping
from http import HTTPStatus
from typing import Any, TypeAlias, get_args

from google.protobuf import json_format
from google.rpc.status_pb2 import Status

from spanlock.otlp.endpoint import (
    MAX_REQUEST_BYTES,
    RETRY_SECONDS,
    Endpoint,
    Reason,
    RefusalError,
    Signal,
)
from spanlock.otlp.tls import Certificate
from spanlock.otlp.wsgi import WsgiServer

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
_HEADERS = {
    HTTPStatus.UNAUTHORIZED: [("WWW-Authenticate", "Bearer")],
    HTTPStatus.METHOD_NOT_ALLOWED: [("Allow", "POST")],
    HTTPStatus.SERVICE_UNAVAILABLE: [("Retry-After", str(RETRY_SECONDS))],
}


class HttpListener(WsgiServer):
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
        super().__init__(self._serve, host, port, certificate)

    def _serve(
        self, environ: dict[str, Any], start_response: Callable[..., Any]
    ) -> Iterable[bytes]:
        if page := self._pages.get(environ["PATH_INFO"]):
            status, kind, body = page()
        else:
            kind = environ.get("CONTENT_TYPE", "").partition(";")[0].strip().lower()
            status, reply = self._reply(environ, kind)
            if kind == _JSON:
                body = json_format.MessageToJson(reply, indent=None).encode()
            else:
                kind, body = _PROTOBUF, reply.SerializeToString()
        _discard_rest(environ)
        headers = [("Content-Type", kind), ("Content-Length", str(len(body)))]
        start_response(f"{status.value} {status.phrase}", headers + _HEADERS.get(status, []))
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]

    def _reply(self, environ: dict[str, Any], kind: str) -> tuple[HTTPStatus, Any]:
        signal = _ROUTES.get(environ["PATH_INFO"])
        if signal is None:
            routes = ", ".join([*_ROUTES, *self._pages])
            return HTTPStatus.NOT_FOUND, Status(message=f"The routes are {routes}.")
        if environ["REQUEST_METHOD"] != "POST":
            return HTTPStatus.METHOD_NOT_ALLOWED, Status(message="Use POST.")
        try:
            self._endpoint.admit(environ.get("HTTP_AUTHORIZATION", ""))
            if kind not in (_JSON, _PROTOBUF):
                raise RefusalError("unsupported", f"Send {_PROTOBUF} or {_JSON}.")
            reply = self._endpoint.receive(signal, _body(environ), is_json=kind == _JSON)
        except RefusalError as refusal:
            self._endpoint.note_refusal(signal, refusal.reason)
            return _STATUSES[refusal.reason], Status(message=str(refusal))
        return HTTPStatus.OK, reply


def _body(environ: dict[str, Any]) -> bytes:
    encoding = environ.get("HTTP_CONTENT_ENCODING", "").strip().lower() or "identity"
    if encoding not in ("identity", "gzip", "deflate"):
        raise RefusalError("unsupported", "Compress with gzip, or not at all.")
    try:
        body: bytes = environ["wsgi.input"].read(MAX_REQUEST_BYTES + 1)
    except OSError as error:  # A stalled connection, and no fault of the data.
        raise RefusalError("busy", "The body did not arrive in time.") from error
    except ValueError as error:
        raise RefusalError("malformed", "The body's chunks are damaged.") from error
    if len(body) <= MAX_REQUEST_BYTES:
        if len(body) < int(environ.get("CONTENT_LENGTH") or 0):
            raise RefusalError("malformed", "The body is cut short.")
        body = body if encoding == "identity" else _decompressed(body, encoding)
    if len(body) > MAX_REQUEST_BYTES:
        raise RefusalError("oversized", f"A request may hold {MAX_REQUEST_BYTES >> 20} MiB.")
    return body


def _decompressed(body: bytes, encoding: str) -> bytes:
    """At most one byte more than the limit."""
    try:
        if encoding == "gzip":
            return gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_REQUEST_BYTES + 1)
        inflater = zlib.decompressobj()
        data = inflater.decompress(body, MAX_REQUEST_BYTES + 1)
        if not inflater.eof and len(data) <= MAX_REQUEST_BYTES:
            raise EOFError
    except (OSError, EOFError, zlib.error) as error:
        raise RefusalError("malformed", "The body is cut short or damaged.") from error
    return data


def _discard_rest(environ: dict[str, Any]) -> None:
    """A sender that is cut off in mid-request never sees the status, and would try again."""
    with contextlib.suppress(OSError, ValueError):
        while environ["wsgi.input"].read(1 << 20):
            pass
