"""Answering HTTP requests in-process. This uses a private method of httpx and httpx2.

`_transport_for_url` is the one seam that sync, async, aiohttp-backed and already built clients of
the providers' SDKs all pass through.
"""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from spanlock.capture.patches import Patches
from spanlock.pin.active import active_controls
from spanlock.pin.controls import Controls


def intercept_http(patches: Patches) -> None:
    for library in (import_module(name) for name in ("httpx", "httpx2") if find_spec(name)):
        for client in (library.Client, library.AsyncClient):
            patches.set(
                client, "_transport_for_url", _intercepting(library, client._transport_for_url)
            )


def _intercepting(library: Any, original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def transport_for_url(client: Any, url: Any) -> Any:
        real, controls = original(client, url), active_controls()
        return real if controls is None else _Transport(library, real, controls)

    return transport_for_url


class _Transport:
    def __init__(self, library: Any, real: Any, controls: Controls) -> None:
        self._library = library
        self._real = real
        self._controls = controls

    def handle_request(self, request: Any) -> Any:
        if self._may_be_a_model_call(request):
            request.read()
        return self._answer(request) or self._real.handle_request(request)

    async def handle_async_request(self, request: Any) -> Any:
        if self._may_be_a_model_call(request):
            await request.aread()
        return self._answer(request) or await self._real.handle_async_request(request)

    def _may_be_a_model_call(self, request: Any) -> bool:
        return request.method == "POST" and "json" in request.headers.get("content-type", "")

    def _answer(self, request: Any) -> Any:
        library, controls, url = self._library, self._controls, request.url
        controls.notice_new_frameworks()
        reply = None
        if controls.endpoint and self._may_be_a_model_call(request):
            is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
            reply = controls.endpoint.reply(url.path, request.content, is_retry=is_retry)
        if reply is None:
            # A pooled connection that was opened before the block would pass the socket guard.
            in_memory = type(self._real).__name__ in (
                "MockTransport",
                "ASGITransport",
                "WSGITransport",
            )
            port = url.port or (443 if url.scheme == "https" else 80)
            if not in_memory and (refusal := controls.guard.refusal(url.host, port)):
                raise library.ConnectError(refusal, request=request)
            return None
        if reply.fault is not None:
            failure = library.ReadTimeout if reply.fault is TimeoutError else library.ConnectError
            raise failure("spanlock: this call fails in the replay.", request=request)
        return library.Response(reply.status, headers=reply.headers, content=reply.body)
