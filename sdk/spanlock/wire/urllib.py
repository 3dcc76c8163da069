"""The standard library's `urllib.request`."""

import builtins
import http.client
import socket
from types import ModuleType
from typing import Any
from urllib.error import URLError

from spanlock.patches import Patches
from spanlock.run.http import Ending
from spanlock.wire.http_client import played, watch
from spanlock.wire.stub import Fault, with_errno
from spanlock.wire.tap import Observer, going_to, is_nested, lower_cased, tapped

_WRAPPED = "URLError of "


def apply(library: ModuleType, patches: Patches, observer: Observer) -> None:
    real = library.AbstractHTTPHandler.do_open

    def do_open(handler: Any, connection: Any, request: Any, **options: Any) -> Any:
        method, url, tap = request.get_method(), request.full_url, None
        if not is_nested.get():
            headers = lower_cased(dict(request.header_items()))
            tap, request._data = tapped(observer, method, url, headers, request.data, "urllib")
        if tap is None:
            with going_to(url):
                return real(handler, connection, request, **options)
        with tap.sending():
            response: Any
            if tap.stub is None:
                try:
                    response = real(handler, connection, request, **options)
                except URLError as error:
                    ending: Ending = (
                        "timeout" if isinstance(error.reason, TimeoutError) else "broken"
                    )
                    tap.end(ending, _WRAPPED + type(error.reason).__name__, error.reason)
                    raise
            else:
                try:
                    response = played(tap.stub, method)
                except Fault as fault:
                    raise _error(fault) from None
                response.url, response.msg = url, response.reason
            watch(response, tap)
            return response

    patches.set(library.AbstractHTTPHandler, "do_open", do_open)


def _error(fault: Fault) -> Exception:
    name = fault.exception.removeprefix(_WRAPPED)
    kinds = (getattr(module, name, None) for module in (http.client, builtins, socket))
    kind = next((one for one in kinds if isinstance(one, type) and issubclass(one, OSError)), None)
    error = with_errno(
        kind or (TimeoutError if fault.kind == "timeout" else ConnectionError), str(fault)
    )
    is_wrapped = name != fault.exception or not (kind or fault.kind == "timeout")
    return URLError(error) if is_wrapped else error
