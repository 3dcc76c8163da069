"""Whether a tool wrote to the state that its framework handed it, which no pin could repeat."""

import sys
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any

from spanlock.run.values.fields import declared_fields, fields_of
from spanlock.run.values.forms import package_of

_MOST_VALUES = 20_000  # State may hold a whole index, and is read around every call.
_SCALARS = (type(None), str, bytes, int, float)
_COLLECTIONS: tuple[Any, ...] = (list, tuple, deque, set, frozenset, bytearray)


def watch_state(*readers: Callable[[], object]) -> Callable[[object], str]:
    """Call it before the tool. It gives the call's `obstacle`."""
    before = [*map(_snapshot, readers)]
    return lambda _: "" if [*map(_snapshot, readers)] == before else "changes the agent's state"


def _snapshot(read: Callable[[], object]) -> list[object]:
    """The nearest values first. None of their own code runs, and a client stays shut."""
    try:
        values = [read()]
    except AttributeError:  # This version of the framework keeps it elsewhere.
        return []
    marks: list[object] = []
    opened: set[int] = set()
    for value in values:
        if issubclass(type(value), _SCALARS):  # `isinstance` would ask a proxy what it stands for.
            marks.append(value)
        elif id(value) in opened or (parts := _parts(value)) is None:
            marks.append(id(value))
        else:
            opened.add(id(value))
            marks.append(len(parts))
            is_long = len(parts) > (room := max(_MOST_VALUES - len(values), 0))
            values += islice(reversed(parts), room) if is_long else parts
    return marks


def _parts(value: Any) -> list[object] | None:
    kind: Any = type(value)
    if issubclass(kind, dict):
        return [*chain.from_iterable([*dict.items(value)])]
    if base := next((base for base in _COLLECTIONS if issubclass(kind, base)), None):
        return [*base.__iter__(value)]
    is_own = _is_the_projects(kind)
    if not (is_own or kind is SimpleNamespace or declared_fields(kind)):
        return None
    # A library's private fields are its caches, and anyone may keep a connection in one.
    fields = fields_of(value).items()
    kept = (one for one in fields if one[0][:1] != "_" or (is_own and _is_data(one[1])))
    return [*chain.from_iterable(kept)]


def _is_data(value: object) -> bool:
    kind: type = type(value)
    is_built_in = issubclass(kind, (*_SCALARS, *_COLLECTIONS, dict))
    return value is not None and (is_built_in or _is_the_projects(kind))


@lru_cache(maxsize=1024)
def _is_the_projects(kind: type) -> bool:
    package = package_of(kind)
    is_installed = "-packages" in str(getattr(sys.modules.get(kind.__module__), "__file__", ""))
    return not is_installed and package not in sys.stdlib_module_names
