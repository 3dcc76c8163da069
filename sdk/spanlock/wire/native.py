"""What clients that are not written in Python have in common.

Their sockets cannot be guarded and their redirects cannot be seen, so a whole call is one exchange:
its request is made of the call's arguments, and its response is read to the end at once.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, wraps
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import unquote_plus, urlencode, urljoin, urlsplit

import msgspec

from spanlock.run.http import Request
from spanlock.wire.stub import FINAL_URL, Fault, StubResponse
from spanlock.wire.tap import Observer, Tap, is_nested, lower_cased, request_body

_FORM = "application/x-www-form-urlencoded"
_FRAMING = ("content-length", "content-encoding", "transfer-encoding", "connection")


class NativeCall(ABC):
    """One call of a client's `request`, with its arguments by name."""

    is_read_once = False
    """Whether a look at a response's body uses it up."""

    def __init__(self, library: ModuleType, client: Any, options: dict[str, Any]) -> None:
        self.library = library
        self.client = client
        self.options = options
        self.method = str(options["method"]).upper()
        url = urljoin(getattr(client, "base_url", None) or "", options["url"]).partition("#")[0]
        queries = (getattr(client, "params", None), options.get("params"))
        query = "&".join(urlencode(one, doseq=True) for one in queries if one)
        self.url = f"{url}{'&' if '?' in url else '?'}{query}" if query else url

    @abstractmethod
    def headers_of(self, response: Any) -> list[tuple[str, str]]: ...

    @abstractmethod
    def rebuilt(self, whole: StubResponse, send: Callable[..., Any]) -> Any:
        """The library's response, or an awaitable of it. `send` is its own `request`."""

    @abstractmethod
    def finished(self, response: Any, whole: StubResponse) -> Any:
        """The response as the caller gets it."""

    @abstractmethod
    def error(self, fault: Fault) -> Exception: ...

    def live_options(self) -> dict[str, Any]:
        return self.options

    def failed_response(self, error: Exception) -> Any:
        """The response, if the error only reports its status."""
        return None

    def tap(self, observer: Observer) -> Tap | None:
        """None for a call that is to go out unseen."""
        if is_nested.get():
            return None
        headers = _headers(self.client.headers) | _headers(self.options.get("headers"))
        if observer.wants(self.method, self.url, headers, is_local=False):
            request = Request(self.method, self.url, headers, self._body(headers))
            if tap := observer.tap(request, self.library.__name__):
                return tap
        address = urlsplit(self.url)
        port = address.port or (443 if address.scheme == "https" else 80)
        if refusal := observer.refusal(address.hostname or "", port):
            raise self.error(Fault("broken", message=refusal))
        return None

    def received(self, response: Any) -> StubResponse:
        framing = () if self.method == "HEAD" else _FRAMING
        is_moved = unquote_plus(response.url) != unquote_plus(self.url)
        return StubResponse(
            response.status_code,
            [pair for pair in self.headers_of(response) if pair[0].lower() not in framing],
            [response.content],
            reason=getattr(response, "reason", ""),
            final_url=response.url if is_moved else "",
        )

    @contextmanager
    def sending(self, tap: Tap) -> Iterator[None]:
        with tap.sending():
            try:
                yield
            except Fault as fault:
                raise self.error(fault) from None
            except Exception as error:
                if (response := self.failed_response(error)) is not None:
                    _noted(self.received(response), tap)
                raise

    def _body(self, headers: dict[str, str]) -> bytes | None:
        options = self.options
        data = options.get("content") or options.get("data")
        if options.get("multipart") is not None:
            return None
        if files := options.get("files"):
            contents = {name: Path(path).read_bytes() for name, path in files.items()}
            return msgspec.json.encode({"data": data, "files": contents}, enc_hook=str)
        if options.get("json") is not None:
            headers.setdefault("content-type", "application/json")
            return msgspec.json.encode(options["json"], enc_hook=str)
        if isinstance(data, Mapping | list | tuple):
            headers.setdefault("content-type", _FORM)
            data = urlencode(data, doseq=True)
        return request_body(data, headers)


def watched(
    real: Callable[..., Any], kind: type[NativeCall], library: ModuleType, observer: Observer
) -> Callable[..., Any]:
    begin = _binder(real, kind, library)

    @wraps(real)
    def request(client: Any, *args: Any, **kwargs: Any) -> Any:
        call = begin(client, args, kwargs)
        if (tap := call.tap(observer)) is None:
            return real(client, *args, **kwargs)
        with call.sending(tap):
            if tap.stub is None:
                response = real(client, **call.live_options())
                whole = _noted(call.received(response), tap)
            else:
                whole = _noted(replace(tap.stub, pieces=[*tap.stub.body()]), tap)
        if tap.stub or call.is_read_once:
            response = call.rebuilt(whole, real)
        return call.finished(response, whole)

    return request


def watched_async(
    real: Callable[..., Any], kind: type[NativeCall], library: ModuleType, observer: Observer
) -> Callable[..., Any]:
    begin = _binder(real, kind, library)

    @wraps(real)
    async def request(client: Any, *args: Any, **kwargs: Any) -> Any:
        call = begin(client, args, kwargs)
        if (tap := call.tap(observer)) is None:
            return await real(client, *args, **kwargs)
        with call.sending(tap):
            if tap.stub is None:
                response = await real(client, **call.live_options())
                whole = _noted(call.received(response), tap)
            else:
                pieces = [piece async for piece in tap.stub.body_async()]
                whole = _noted(replace(tap.stub, pieces=pieces), tap)
        if tap.stub or call.is_read_once:
            response = call.rebuilt(whole, real)
        return call.finished(await response if inspect.isawaitable(response) else response, whole)

    return request


def _noted(whole: StubResponse, tap: Tap) -> StubResponse:
    notes = [(FINAL_URL, whole.final_url)] if whole.final_url else []
    tap.begin(whole.status, [*whole.headers, *notes], whole.reason, is_decoded=True)
    tap.add(body := b"".join(whole.pieces))
    tap.end()
    return replace(whole, pieces=[body])


@cache  # Each block patches anew, and a native function's signature is slow to read.
def _binder(
    real: Callable[..., Any], kind: type[NativeCall], library: ModuleType
) -> Callable[..., NativeCall]:
    names = [*inspect.signature(real).parameters][1:]
    return lambda client, args, kwargs: kind(
        library, client, dict(zip(names, args, strict=False)) | kwargs
    )


def _headers(given: Any) -> dict[str, str]:
    """They may come as a mapping, as pairs or as lines."""
    items = given.items() if hasattr(given, "items") else given or ()
    lines = (item.decode("latin-1") if isinstance(item, bytes) else item for item in items)
    pairs = (item.partition(":")[::2] if isinstance(item, str) else item for item in lines)
    return {name: value.strip() for name, value in lower_cased(dict(pairs)).items()}
