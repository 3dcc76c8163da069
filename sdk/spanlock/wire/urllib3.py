"""urllib3, and so requests and botocore."""

from functools import partial
from types import ModuleType
from typing import Any

from spanlock.patches import Patches
from spanlock.run.http import Ending
from spanlock.wire.http_client import played, watch
from spanlock.wire.stub import Fault, StubResponse
from spanlock.wire.tap import Observer, Tap, going_to, is_nested, lower_cased, tapped
from spanlock.wire.urllib3_retries import may_try_again, with_retries

_GAVE_UP = "MaxRetryError of "
_PARAMETERS = (
    "body", "headers", "retries", "redirect", "assert_same_host", "timeout", "pool_timeout",
    "release_conn", "chunked", "body_pos", "preload_content", "decode_content",
)  # fmt: skip


def apply(library: ModuleType, patches: Patches, observer: Observer) -> None:
    real = library.HTTPConnectionPool.urlopen

    def urlopen(pool: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        if is_nested.get():
            return real(pool, method, url, *args, **kwargs)
        options = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
        retries = library.Retry.from_int(
            options.get("retries"), options.get("redirect", True), pool.retries
        )
        if (
            may_try_again(retries, options)
            and observer.wants(method, *_address_and_headers(pool, url, options), is_local=False)
            and observer.sees_attempts()
        ):
            options["retries"] = retries
            return with_retries(library, partial(send, pool), pool, method, url, options)
        return send(pool, method, url, options)

    def send(pool: Any, method: str, url: str, options: dict[str, Any]) -> Any:
        address, headers = _address_and_headers(pool, url, options)
        tap, body = tapped(observer, method, address, headers, options.get("body"), "urllib3")
        options = options | {"body": body}
        if tap is None:
            with going_to(address):
                return real(pool, method, url, **options)
        with tap.sending():
            try:
                if tap.stub is None:
                    response = real(pool, method, url, **options)
                else:
                    response = _stubbed(library, tap.stub, pool, method, url, options)
            except library.exceptions.HTTPError as error:
                _note_failure(library, error, tap)
                raise
            _watch(response, tap, options)
            return response

    patches.set(library.HTTPConnectionPool, "urlopen", urlopen)


def _address_and_headers(
    pool: Any, url: str, options: dict[str, Any]
) -> tuple[str, dict[str, str]]:
    address = url if "://" in url.partition("?")[0] else _origin(pool) + url
    return address, lower_cased(options.get("headers") or pool.headers)


def _origin(pool: Any) -> str:
    host = f"[{pool.host}]" if ":" in pool.host else pool.host
    return f"{pool.scheme}://{host}" + (f":{pool.port}" if pool.port else "")


def _watch(response: Any, tap: Tap, options: dict[str, Any]) -> None:
    inner = getattr(response, "_fp", response)
    if not options.get("preload_content", True) and hasattr(inner, "getheaders"):
        watch(inner, tap)
        return
    is_decoded = options.get("decode_content", True)
    tap.begin(response.status, response.headers.items(), response.reason, is_decoded=is_decoded)
    tap.add(inner.getvalue() if hasattr(inner, "getvalue") else response.data or b"")
    tap.end()


def _note_failure(library: ModuleType, error: Exception, tap: Tap) -> None:
    gave_up = isinstance(error, library.exceptions.MaxRetryError)
    name = type(getattr(error, "reason", error) if gave_up else error).__name__
    ending: Ending = "timeout" if "Timeout" in name else "broken"
    tap.end(ending, _GAVE_UP + name if gave_up else name, error)


def _stubbed(
    library: ModuleType,
    stub: StubResponse,
    pool: Any,
    method: str,
    url: str,
    options: dict[str, Any],
) -> Any:
    try:
        inner = played(stub, method)
    except Fault as fault:
        raise _error(library.exceptions, fault, pool, url) from None
    return library.HTTPResponse(
        inner,
        inner.getheaders(),
        inner.status,
        inner.version,
        reason=inner.reason,
        original_response=inner,
        request_method=method,
        request_url=url,
        **{key: options[key] for key in ("preload_content", "decode_content") if key in options},
    )


def _error(errors: Any, fault: Fault, pool: Any, url: str) -> Any:
    name, message = fault.exception.removeprefix(_GAVE_UP), str(fault)
    error: Exception
    if name in ("ConnectTimeoutError", "ResponseError", "SSLError"):
        error = getattr(errors, name)(message)
    elif fault.kind == "timeout":
        error = errors.ReadTimeoutError(pool, url, message)
    elif name in ("NewConnectionError", "NameResolutionError"):
        error = errors.NewConnectionError(pool, message)
    elif name == "ProxyError":
        error = errors.ProxyError(message, errors.NewConnectionError(pool, message))
    else:
        error = errors.ProtocolError(message)
    if name != fault.exception:
        error = errors.MaxRetryError(pool, url, error)
    error.args = (message,)  # It was recorded whole, and these classes add to it.
    return error
