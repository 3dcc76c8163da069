"""Which environment variables' keys a request carries, and where. Their values are never kept."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import parse_qsl, unquote, unquote_plus, urlsplit

from spanlock.run.canonical import Json
from spanlock.run.http import Request, json_body

_PLAIN_NAME = re.compile(r"[A-Za-z_-]{1,40}")
_SHORTEST_KEY = 8


def keys_in(request: Request) -> dict[str, tuple[str, ...]]:
    """By place: the names of the variables, of which several may hold one value."""
    found: dict[str, set[str]] = {}
    for place, text in _texts(request) if request.secrets else ():
        for key, names in request.secrets.items():
            if key in text and _stands_out(key, text):
                found.setdefault(place, set()).update(names)
    return {place: tuple(sorted(names)) for place, names in found.items()}


def _stands_out(key: str, text: str) -> bool:
    """A dummy may be so short that any word holds it."""
    return len(key) >= _SHORTEST_KEY or bool(
        re.search(rf"(?<![\w-]){re.escape(key)}(?![\w-])", text)
    )


def _texts(request: Request) -> Iterator[tuple[str, str]]:
    def has_a_key(text: str) -> bool:
        return any(key in text for key in request.secrets)

    def named(name: str) -> str:
        is_a_key = any(key in name for key in request.secrets if len(key) >= _SHORTEST_KEY)
        return name if _PLAIN_NAME.fullmatch(name) and not is_a_key else "other"

    for name, value in request.headers.items():
        yield name, value
        if value.startswith("Basic "):
            with suppress(ValueError):
                user, _, password = b64decode(value[6:]).decode().partition(":")
                yield from (("user", user), ("password", password))
    if has_a_key(unquote(request.url)):
        address = urlsplit(request.url)
        path = (address.netloc + address.path).split("/")
        yield from ((f"path.{number}", unquote(one)) for number, one in enumerate(path))
        yield from ((f"query.{named(name)}", value) for name, value in parse_qsl(address.query))
        yield "url", unquote(request.url)
    body = (request.body or b"").decode(errors="replace")
    is_form = "x-www-form-urlencoded" in request.headers.get("content-type", "")
    if has_a_key(body) or (is_form and has_a_key(unquote_plus(body))):
        fields = _fields(json_body(request), "")
        for name, value in [*fields, *(parse_qsl(body) if is_form else ())]:
            yield f"body.{named(name)}", value
        yield "body", body


def _fields(data: Json, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(data, str):
        yield name, data
    elif isinstance(data, dict):
        for key, item in data.items():
            yield from _fields(item, key)
    elif isinstance(data, list):
        for item in data:
            yield from _fields(item, name)
