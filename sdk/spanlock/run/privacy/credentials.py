"""Finding credentials: by their shapes, and by a name beside them in data or in text."""

import re
from collections.abc import Iterable, Iterator, Set
from itertools import pairwise

from spanlock.run.canonical import Json
from spanlock.run.privacy.assignments import is_a_session, is_no_word, named_in, secrets_under
from spanlock.run.privacy.fields import Fields, Secret
from spanlock.run.privacy.names import (
    SecretKind,
    is_a_stand_in,
    is_secret,
    looks_issued,
    secret_kind_of,
)
from spanlock.run.privacy.shapes import Text, credentials_in

_DESCRIBES = frozenset({"type", "anyOf", "oneOf", "allOf", "$ref", "description", "properties"})
_VALUE_KEYS = ("value", "Value", "ParameterValue")
_NAMES_A_THING = re.compile(r"(?i)(?:id|name|user|login|type|scheme|method|arn|at|expir\w*)$")
_NAMING_KEYS = frozenset({"name", "key", "header", "parameterkey", "field"})


def unmistakable_in(text: str) -> list[Secret]:
    """For text such as a report's, where `password: expected` is no assignment."""
    scanned = Text(text)
    return _by_shape(scanned) + [one for one in named_in(scanned) if looks_issued(one.value)]


def hides(key: str, value: Json) -> bool:
    """Whether all that is under this key is secret."""
    if (kind := secret_kind_of(key)) is None:
        return False
    if isinstance(value, str):
        return is_secret(key, kind, value)
    if isinstance(value, dict) and not _DESCRIBES.isdisjoint(value):
        return False  # A schema's `password` describes the field, and is not one.
    return kind in (SecretKind.PASSWORD, SecretKind.KEY)


def _by_shape(text: Text) -> list[Secret]:
    return [secret for secret in credentials_in(text) if not is_a_stand_in(secret.value)]


def _in_text(text: str) -> list[Secret]:
    scanned = Text(text)
    return _by_shape(scanned) + named_in(scanned)


class CurrentRules:
    def __init__(self, keys: frozenset[str]) -> None:
        self.fields = Fields(keys)
        """The user's own."""

    def by_shape(self, text: str) -> list[Secret]:
        return _by_shape(Text(text))

    def in_text(self, text: str) -> list[Secret]:
        return _in_text(text) + self.fields.in_text(text)

    in_label = in_text

    hides = staticmethod(hides)

    def among(self, items: Json, is_a_schema: bool) -> Iterator[Secret]:
        """In an object or an array: what its items show together, or hold only in part."""
        if isinstance(items, list):
            yield from _in_list(items)
            return
        for key, value in items.items():
            if key.lower() in _NAMING_KEYS and isinstance(value, str):
                given = next((items[name] for name in _VALUE_KEYS if name in items), None)
                yield from _under(value, given, is_a_schema)
                if "domain" in items and isinstance(given, str) and is_a_session(value, given):
                    yield from _under("token" if looks_issued(given) else "secret", given, False)
            yield from _under(key, value, is_a_schema)

    def suspects(self, text: str, keys: Set[str], holders: Iterable[Json]) -> bool:
        """`text` has each key and string on a line of its own, and `holders` may pair them up."""
        return bool(
            any(map(secret_kind_of, keys))
            or _in_text(text)
            or any(any(self.among(holder, False)) for holder in holders)
            or self.fields.suspects(text, keys)
        )


def may_pair_up(keys: Set[str]) -> bool:
    """Whether an object with some of these keys could hold a name, and that name's value."""
    return not (keys.isdisjoint(_VALUE_KEYS) or _NAMING_KEYS.isdisjoint(map(str.lower, keys)))


def _under(name: str, value: Json, is_a_schema: bool) -> Iterator[Secret]:
    if (kind := secret_kind_of(name)) is None:
        return
    if isinstance(value, dict):
        if kind is SecretKind.COOKIES:
            value = [f"{key}={item}" for key, item in value.items() if isinstance(item, str)]
        elif kind is SecretKind.MAYBE:
            value = [item for key, item in value.items() if not _NAMES_A_THING.search(key)]
        else:
            value = value.get("default") or value.get("stringValue")
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str):
            found = secrets_under(name, kind, item)
            # In a schema, the text under such a name may only describe it.
            yield from (one for one in found if not is_a_schema or looks_issued(one.value))


def _in_list(items: list[Json]) -> Iterator[Secret]:
    """A header as a pair, a user with a password, or a command's arguments."""
    if not items or not isinstance(items[0], str):
        return
    items = [item if isinstance(item, str) else "" for item in items]
    if len(items) == 2 and (kind := secret_kind_of(items[0])):
        is_a_header = kind in (SecretKind.AUTHORIZATION, SecretKind.COOKIES)
        if is_a_header or is_no_word(items[1], 6) or looks_issued(items[1]):
            yield from secrets_under(items[0], kind, items[1])
    if any(item.startswith("-") for item in items):
        for option, value in pairwise(items):
            if option.startswith("--") and not value.startswith("-"):
                yield from _under(option, value, False)
        yield from _in_text(" ".join(item.replace(" ", "\n") for item in items))
