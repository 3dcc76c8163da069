"""curl_cffi, which yfinance and many scrapers use."""

import urllib.request
from collections.abc import AsyncIterator, Callable
from email.message import Message
from types import ModuleType, SimpleNamespace
from typing import Any

from spanlock.patches import Patches
from spanlock.wire.native import NativeCall, watched, watched_async
from spanlock.wire.stub import Fault, StubResponse
from spanlock.wire.tap import Observer


def apply(library: ModuleType, patches: Patches, observer: Observer) -> None:
    for session, watch in ((library.Session, watched), (library.AsyncSession, watched_async)):
        patches.set(session, "request", watch(session.request, _Call, library, observer))


class _Call(NativeCall):
    def live_options(self) -> dict[str, Any]:
        return self.options | {"stream": False, "content_callback": None}

    def headers_of(self, response: Any) -> list[tuple[str, str]]:
        return [(name, value or "") for name, value in response.headers.multi_items()]

    def failed_response(self, error: Exception) -> Any:
        is_status = isinstance(error, self.library.exceptions.HTTPError)
        response = getattr(error, "response", None)
        return response if is_status and response is not None and not response.ok else None

    def rebuilt(self, whole: StubResponse, send: Callable[..., Any]) -> Any:
        library = self.library
        response = getattr(self.client, "response_class", library.Response)()
        response.request = library.Request(self.url, self.client.headers, self.method)
        response.url, response.content = whole.final_url or self.url, whole.pieces[0]
        response.status_code, response.reason = whole.status, whole.phrase
        response.ok = whole.status < 400
        response.headers = library.Headers([*whole.headers])
        response.default_encoding = self.options.get("default_encoding", "utf-8")
        cookies = Message()
        for cookie in response.headers.get_list("set-cookie"):
            cookies["set-cookie"] = cookie
        for jar in (response.cookies.jar, self.client.cookies.jar):
            jar.extract_cookies(
                SimpleNamespace(info=lambda: cookies), urllib.request.Request(response.url)
            )
        if getattr(self.client, "raise_for_status", False):
            response.raise_for_status()
        return response

    def finished(self, response: Any, whole: StubResponse) -> Any:
        body = response.content

        async def pieces(*_: object, **__: object) -> AsyncIterator[bytes]:
            yield body

        if self.options.get("stream"):
            response.iter_content, response.aiter_content = lambda *_, **__: iter([body]), pieces
        if callback := self.options.get("content_callback"):
            callback(body)
        return response

    def error(self, fault: Fault) -> Exception:
        errors = self.library.exceptions
        kind: Any = getattr(errors, fault.exception, None)
        if not (isinstance(kind, type) and issubclass(kind, errors.RequestException)):
            kind = errors.Timeout if fault.kind == "timeout" else errors.ConnectionError
        error: Exception = kind(str(fault))
        return error
