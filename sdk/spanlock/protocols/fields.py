"""Reading by taking: what a protocol does not take from an object is left over, and is compared."""

import fnmatch
import re
from collections.abc import Mapping, Set
from typing import TypeVar

from spanlock.run.canonical import Json

Value = TypeVar("Value")

EARLIER = " (earlier)"
"""Ends the key of values that a later event of a stream replaced."""
_TOP_LEVEL = "top_level"
_EMPTY: tuple[Json, ...] = (None, "", [], {})


class Volatile:
    """Paths that are not compared. Lists are passed through, and `*` is any run of characters."""

    def __init__(self, paths: str = "") -> None:
        self.paths = tuple(paths.split())
        self._matches = re.compile("|".join(map(fnmatch.translate, self.paths)) or "(?!)").match

    def __add__(self, paths: str) -> "Volatile":
        return Volatile(" ".join([*self.paths, paths]))

    def pruned(self, data: Json, above: str = "") -> Json:
        """An object that had nothing else goes too."""
        if isinstance(data, list):
            return [self.pruned(item, above) for item in data]
        if not isinstance(data, dict):
            return data
        kept = {}
        for key, item in data.items():
            path = above + key.removesuffix(EARLIER)
            if not self._matches(path):
                inner = self.pruned(item, f"{path}.")
                if inner != {} or item == {}:
                    kept[key] = inner
        return kept


class Fields(dict[str, Json]):
    """A copy of an object. Raises TypeError for anything else."""

    def __init__(self, data: Json) -> None:
        if not isinstance(data, (dict, Mapping)):
            raise TypeError("not an object")
        super().__init__({key: item for key, item in data.items() if item is not None})

    def take(self, *keys: str) -> Json:
        for key in keys:
            if key in self:
                return self.pop(key)
        return None

    def take_text(self, *keys: str) -> str:
        return self._take_a(str, keys) or ""

    def take_list(self, *keys: str) -> list[Json]:
        return self._take_a(list, keys) or []

    def take_fields(self, *keys: str) -> "Fields":
        return Fields(self._take_a(dict, keys) or {})

    def _take_a(self, kind: type[Value], keys: tuple[str, ...]) -> Value | None:
        for key in keys:
            if key in self and isinstance(value := self[key], kind):
                del self[key]
                return value
        return None

    def drop(self, key: str, usual: Json) -> None:
        """A field that has its usual value says no more than its absence."""
        if self.get(key) == usual:
            del self[key]

    def flatten(self, key: str) -> None:
        """Lift the fields of an inner object, so that all APIs name them alike."""
        if isinstance(inner := self.get(key), dict) and not inner.keys() & self.keys():
            self.update(Fields(self.pop(key)))

    def lift_settings(self, *groups: str, beside: Set[str]) -> None:
        """As `flatten`, for a request. A field outside the group must not equal one inside.

        So all but the fields known to stand `beside` the group go under `top_level`. To add to
        those would change the fingerprints of released bundles.
        """
        others = {key: self.pop(key) for key in sorted(self.keys() - beside - {*groups})}
        for group in groups:
            settings = self.take_fields(group)
            for key in settings.keys() - beside - self.keys() - {_TOP_LEVEL}:
                self[key] = settings.pop(key)
            self.put_back(group, dict(settings))
        self.put_back(_TOP_LEVEL, others)

    def put_back(self, key: str, rest: Json) -> None:
        if rest not in _EMPTY:
            self[key] = rest


def without_earlier(data: Json) -> Json:
    if isinstance(data, dict):
        return {key: without_earlier(data[key]) for key in data if not key.endswith(EARLIER)}
    return [*map(without_earlier, data)] if isinstance(data, list) else data


def without_empties(data: Json) -> Json:
    """One SDK leaves out what another sends as null or empty, and so do streams."""
    if isinstance(data, list):
        items = [without_empties(item) for item in data]
        return items if any(item not in _EMPTY for item in items) else []
    if not isinstance(data, dict):
        return data
    return {
        key: inner for key, item in data.items() if (inner := without_empties(item)) not in _EMPTY
    }
