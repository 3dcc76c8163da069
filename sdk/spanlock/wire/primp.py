"""primp, through which ddgs and duckduckgo_search search the web.

Only primp can make its responses, so each one is handed to it through a loopback socket.
"""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

from spanlock.patches import Patches
from spanlock.wire.native import NativeCall, watched, watched_async
from spanlock.wire.stub import Fault, StubResponse
from spanlock.wire.tap import Observer

_METHODS = ("get", "head", "options", "delete", "post", "put", "patch")
_OF_THE_CLIENT = ("impersonate", "impersonate_os", "verify", "ca_cert_file", "connect_timeout")
_PATIENCE = 30.0


def apply(library: ModuleType, patches: Patches, observer: Observer) -> None:
    """Its shortcuts do not go through `request` by themselves."""
    for client, watch in ((library.Client, watched), (library.AsyncClient, watched_async)):
        patches.set(client, "request", watch(client.request, _Call, library, observer))
        for name in _METHODS:
            patches.set(client, name, _shortcut(name.upper()))

    def request(*args: Any, **kwargs: Any) -> Any:
        settings = {name: kwargs.pop(name) for name in _OF_THE_CLIENT if name in kwargs}
        return library.Client(**settings).request(*args, **kwargs)

    patches.set(library, "request", request)
    for name in _METHODS:
        patches.set(library, name, partial(request, name.upper()))


def _shortcut(method: str) -> Callable[..., Any]:
    return lambda client, *args, **kwargs: client.request(method, *args, **kwargs)


class _Call(NativeCall):
    is_read_once = True

    def headers_of(self, response: Any) -> list[tuple[str, str]]:
        headers = [pair for pair in response.headers.items() if pair[0].lower() != "set-cookie"]
        return headers + [("set-cookie", "=".join(pair)) for pair in response.cookies.items()]

    def rebuilt(self, whole: StubResponse, send: Callable[..., Any]) -> Any:
        url = _served(whole.head() + whole.pieces[0])
        is_async = isinstance(self.client, self.library.AsyncClient)
        kind = self.library.AsyncClient if is_async else self.library.Client
        client = kind(proxy=url, follow_redirects=False)  # So as to use no proxy of the machine's.
        return send(client, "HEAD" if self.method == "HEAD" else "GET", url)

    def finished(self, response: Any, whole: StubResponse) -> Any:
        url = whole.final_url or self.url
        if new := response.cookies.keys() - self._cookies(url):
            with suppress(Exception):  # It may have no jar.
                self.client.set_cookies(url, {name: response.cookies[name] for name in new})
        return _Response(response, url)

    def _cookies(self, url: str) -> dict[str, str]:
        with suppress(Exception):  # It raises where there are none.
            return dict(self.client.get_cookies(url))
        return {}

    def error(self, fault: Fault) -> Exception:
        name = "TimeoutError" if fault.kind == "timeout" else "ConnectError"
        kinds = (getattr(self.library, one, None) for one in (fault.exception, name))
        errors = (one for one in kinds if isinstance(one, type) and issubclass(one, Exception))
        return next(errors, RuntimeError)(str(fault))


class _Response:
    """primp's own, but for where it came from."""

    def __init__(self, real: Any, url: str) -> None:
        vars(self).update(_real=real, url=url)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._real, name, value)

    def __enter__(self) -> "_Response":
        return self

    def __exit__(self, *_: object) -> None:
        self._real.close()

    async def __aenter__(self) -> "_Response":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._real.aclose()

    def raise_for_status(self) -> None:
        try:
            self._real.raise_for_status()
        except Exception as error:
            error.args = tuple(
                part.replace(self._real.url, self.url) if isinstance(part, str) else part
                for part in error.args
            )
            vars(error).update({"url": self.url} if hasattr(error, "url") else {})
            raise


def _served(response: bytes) -> str:
    """The address of a server that answers one request."""
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(_PATIENCE)

    def answer() -> None:
        with suppress(OSError), listener, listener.accept()[0] as connection:
            with connection.makefile("rb") as request:
                while request.readline().strip():
                    pass
            connection.sendall(response)

    url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    threading.Thread(target=answer, daemon=True).start()
    return url
