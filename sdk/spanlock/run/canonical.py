"""The canonical form of a JSON value, which decides what counts as equal.

Key order, spacing and the spelling of numbers never count: `1.0` is `1`, but `true` is not.
"""

import base64
import json
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import msgspec
import xxhash

Json: TypeAlias = Any

# Raise this with any change, here or in a dialect, that gives old content a new fingerprint.
RULES_VERSION = 1
MAX_DEPTH = 100

_AS_THEY_ARE = frozenset({str, int, bool, type(None)})
_MOST_DIGITS = 4000  # Python cannot print a much longer integer.

_hash = xxhash.xxh3_128_hexdigest
_decode = msgspec.json.Decoder().decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class NotJsonError(ValueError):
    """A value that JSON cannot carry as it is."""


def parse_json(text: str | bytes) -> Json:
    """Decode JSON, with the NaN and lone surrogates that Python writes. Raises ValueError.

    Only Python's parser takes those, and it is two to six times slower on all other text.
    """
    try:
        try:
            return _decode(text)
        except (msgspec.DecodeError, UnicodeError):
            return jsonable(json.loads(text))
    except RecursionError:
        raise NotJsonError("it is nested too deeply") from None


def parse_json_at(text: str, start: int) -> tuple[Json, int]:
    """A document that other text may follow, and where it ends. Raises ValueError."""
    try:
        return json.JSONDecoder().raw_decode(text, start)
    except RecursionError:
        raise NotJsonError("it is nested too deeply") from None


def as_data(value: Json) -> Json:
    """Open text that is wholly a JSON object or array; leave all else alone."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            data = parse_json(value)
            return data if is_modest(value) else jsonable(data)
        except ValueError:
            return value
    return value


def canonical_bytes(data: Json) -> bytes:
    """Encode a value so that equal values give equal bytes. Raises NotJsonError."""
    try:
        return _encode_sorted(data if type(data) is str else _with_fixed_numbers(data, 0))
    except (UnicodeError, TypeError) as error:
        raise NotJsonError(str(error)) from None


def digest_of(data: Json) -> str:
    """Of the canonical bytes. Raises NotJsonError."""
    try:  # Not through `canonical_bytes`, as nothing is called more often than this.
        return _hash(
            _encode_sorted(data if type(data) in _AS_THEY_ARE else _with_fixed_numbers(data, 0))
        )
    except (UnicodeError, TypeError) as error:
        raise NotJsonError(str(error)) from None


def combine(*digests: str) -> str:
    """One digest for a sequence of digests and labels."""
    return _hash("\0".join(digests).encode("utf-8", "backslashreplace"))


def clean_text(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def jsonable(value: object, depth: int = 0) -> Json:
    """Respell what JSON cannot carry: bytes, NaN, lone surrogates, keys that are not text."""
    if isinstance(value, str):
        return value if type(value) is str and value.isascii() else clean_text(str.__str__(value))
    if value is None or value is True or value is False:
        return value
    if isinstance(value, int):
        return int(value) if value.bit_length() < 14_000 else hex(value)  # Python cannot print it.
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else json.dumps(value)
    if depth >= MAX_DEPTH:
        raise NotJsonError(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(value, (dict, Mapping)):
        return {clean_text(str(key)): jsonable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [jsonable(item, depth + 1) for item in value]
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    raise NotJsonError(f"a {type(value).__name__} is not JSON")


def is_modest(text: str) -> bool:
    """Whether JSON text has no room to be too deep, or to hold too long a number."""
    return len(text) < 2 * MAX_DEPTH or (
        len(text) < _MOST_DIGITS and text.count("{") + text.count("[") < MAX_DEPTH
    )


def _with_fixed_numbers(value: Json, depth: int) -> Json:
    kind = type(value)
    if kind is dict and depth < MAX_DEPTH:
        fixed = value
        for key, item in value.items():
            if type(item) not in _AS_THEY_ARE:
                fixed = dict(value) if fixed is value else fixed
                fixed[key] = _with_fixed_numbers(item, depth + 1)
        return fixed
    if kind is list and depth < MAX_DEPTH:
        if _AS_THEY_ARE.issuperset(map(type, value)):
            return value
        return [_with_fixed_numbers(item, depth + 1) for item in value]
    if kind in _AS_THEY_ARE:
        return value
    if kind is float and math.isfinite(value):
        return fixed_number(value)
    raise NotJsonError(f"a {kind.__name__} cannot be encoded here")


@lru_cache(maxsize=256)  # A model's parameters come with every call.
def fixed_number(value: float) -> int | msgspec.Raw:
    """Encoders spell floats differently, and Python's repr is the one that stays put."""
    return int(value) if value.is_integer() else msgspec.Raw(repr(value).encode())


def digest_of_fixed(data: Json) -> str:
    """Of decoded JSON whose floats are fixed already."""
    return _hash(_encode_sorted(data))
