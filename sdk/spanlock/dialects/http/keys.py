"""Which environment variables' keys a request carries, and where. Their values are never kept."""

import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeAlias
from urllib.parse import parse_qsl, unquote, unquote_plus, urlsplit

from spanlock.run.canonical import Json
from spanlock.run.http import Request, json_body

_PLAIN_NAME = re.compile(r"[A-Za-z_-]{1,40}")
SHORTEST_KEY = 8
"""A shorter value could be part of any word."""

Keys: TypeAlias = dict[str, tuple[str, ...]]
"""By place: the names of the variables, of which several may hold one value."""


def keys_in(request: Request) -> Keys:
    if not request.secrets:
        return {}
    url, body = unquote(request.url), (request.body or b"").decode(errors="replace")
    is_form = "x-www-form-urlencoded" in request.headers.get("content-type", "")
    texts = [
        *request.headers.items(),
        ("url", url),
        ("body", unquote_plus(body) if is_form else body),
    ]
    texts += _basic(request.headers.get("authorization", ""))
    whole = "\n".join([text for _, text in texts])
    found: dict[str, set[str]] = {}
    for key, names in request.secrets.items():
        for place, text in texts if key in whole else ():
            if key in text:
                for field, value in _fields(request, place, text):
                    if key in value and _stands_out(key, value):
                        found.setdefault(field, set()).update(names)
    return {place: tuple(sorted(names)) for place, names in found.items()}


def is_a_header(place: str) -> bool:
    return place.partition(".")[0] not in ("url", "path", "query", "body", "user", "password")


def _stands_out(key: str, text: str) -> bool:
    """A dummy may be so short that any word holds it."""
    return len(key) >= SHORTEST_KEY or bool(
        re.search(rf"(?<![\w-]){re.escape(key)}(?![\w-])", text)
    )


def _basic(header: str) -> list[tuple[str, str]]:
    if header.startswith("Basic "):
        with suppress(ValueError):
            user, _, password = b64decode(header[6:]).decode().partition(":")
            return [("user", user), ("password", password)]
    return []


def _fields(request: Request, place: str, text: str) -> Iterator[tuple[str, str]]:
    """The text, and then its parts, since two keys in it could change places."""
    yield place, text
    named: Iterable[tuple[str, str]] = ()
    if place == "url":
        address = urlsplit(request.url)
        path = (address.netloc + address.path).split("/")
        yield from ((f"path.{number}", unquote(one)) for number, one in enumerate(path))
        place, named = "query", parse_qsl(address.query)
    elif place == "body":
        data, raw = json_body(request), (request.body or b"").decode(errors="replace")
        named = parse_qsl(raw) if data is None else _texts_in(data, "")
    for name, value in named:
        is_a_key = any(key in name for key in request.secrets if len(key) >= SHORTEST_KEY)
        yield f"{place}.{name if _PLAIN_NAME.fullmatch(name) and not is_a_key else 'other'}", value


def _texts_in(data: Json, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(data, str):
        yield name, data
    elif isinstance(data, dict):
        for key, item in data.items():
            yield from _texts_in(item, key)
    elif isinstance(data, list):
        for item in data:
            yield from _texts_in(item, name)
