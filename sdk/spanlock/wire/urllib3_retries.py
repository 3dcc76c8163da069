"""What urllib3 does between the attempts at one request, done here so that each one is seen.

The application's own `Retry` still decides, and so a change to it changes the requests.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any


def may_try_again(retries: Any, options: dict[str, Any]) -> bool:
    if options.get("redirect", True):
        # A redirect to another host must lose its credentials, which is left to urllib3.
        return bool(options.get("assert_same_host", True))
    return bool(retries.total is None or retries.total or retries.status_forcelist)


def with_retries(
    library: ModuleType,
    send: Callable[[str, str, dict[str, Any]], Any],
    pool: Any,
    method: str,
    url: str,
    options: dict[str, Any],
) -> Any:
    errors, retries = library.exceptions, options["retries"]
    follows = options.get("redirect", True)
    position = options.get("body_pos")
    options = options | {"redirect": False, "retries": _once(library, retries), "body_pos": None}
    while True:
        position = library.util.request.set_file_position(options.get("body"), position)
        try:
            response = send(method, url, options)
        except errors.HTTPError as failure:
            retries = _after_failure(errors, retries, failure, pool, method, url)
            retries.sleep()
            continue
        response.retries = retries
        location = follows and response.get_redirect_location()
        is_asked_back = bool(response.headers.get("Retry-After"))
        if not (location or retries.is_retry(method, response.status, is_asked_back)):
            return response
        if location and response.status == 303:
            method, options, position = "GET", _without_body(options, pool), None
        try:
            retries = retries.increment(method, url, response=response, _pool=pool)
        except errors.MaxRetryError:
            if not (retries.raise_on_redirect if location else retries.raise_on_status):
                return response
            response.drain_conn()
            raise
        response.drain_conn()
        (retries.sleep_for_retry if location else retries.sleep)(response)
        url = location or url


def _once(library: ModuleType, retries: Any) -> Any:
    """It fails as the last attempt under `retries` would."""
    total, connect, read = (
        False if limit is False else 0 for limit in (retries.total, retries.connect, retries.read)
    )
    return library.Retry(total, connect, read, allowed_methods=retries.allowed_methods)


def _after_failure(
    errors: Any, retries: Any, failure: Exception, pool: Any, method: str, url: str
) -> Any:
    gave_up = isinstance(failure, errors.MaxRetryError)
    cause = getattr(failure, "reason", failure) if gave_up else failure
    transient = errors.TimeoutError, errors.ProtocolError, errors.SSLError, errors.ProxyError
    if not isinstance(cause, transient):
        raise failure
    try:
        return retries.increment(method, url, error=cause, _pool=pool)
    except errors.MaxRetryError:
        if not gave_up:
            raise
    raise failure  # In a replay, only this one has the recorded words.


def _without_body(options: dict[str, Any], pool: Any) -> dict[str, Any]:
    headers = (options.get("headers") or pool.headers).items()
    kept = {name: value for name, value in headers if not name.lower().startswith("content-")}
    return options | {"body": None, "chunked": False, "headers": kept}
