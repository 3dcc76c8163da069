"""A quick look at many values at once, which spares most of them the search for secrets."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import UNSET

from spanlock.run.canonical import Json, as_data
from spanlock.run.content import Content
from spanlock.run.memo import ByDigest
from spanlock.run.privacy.secrets import credentials_in, field_detector, folded

_BATCH = 32


class Screen:
    """It may suspect an innocent value, but never clears one that holds a secret."""

    def __init__(self, keys: frozenset[str]) -> None:
        self._keys = keys
        self._has_field = field_detector(keys)
        self._cleared = ByDigest[None]()

    def suspects(self, contents: Iterable[Content]) -> set[str]:
        """The digests of the values that must be searched."""
        cleared = self._cleared
        values = {
            content.digest or content.fingerprint(): content.value
            for content in contents
            if content.value is not UNSET and content.digest not in cleared
        }
        digests, suspects = list(values), set()
        for start in range(0, len(digests), _BATCH):
            batch = digests[start : start + _BATCH]
            all_clear = self._is_clear([values[digest] for digest in batch])
            for digest in batch:
                if all_clear or (len(batch) > 1 and self._is_clear([values[digest]])):
                    cleared.keep(digest, None)
                else:
                    suspects.add(digest)
        return suspects

    def _is_clear(self, values: list[Json]) -> bool:
        items = [*map(as_data, values)]
        texts: list[str] = []
        keys: set[str] = set()
        for item in items:  # The list grows as objects and arrays are opened.
            if isinstance(item, str):
                texts.append(item)
            elif isinstance(item, dict):
                keys.update(item)
                items += item.values()
            elif isinstance(item, list):
                items += item
        text = "\n".join([*texts, *keys])
        has_named_key = not self._keys.isdisjoint(map(folded, keys))
        return not (has_named_key or credentials_in(text) or self._has_field(text))


screen_for = lru_cache(maxsize=16)(Screen)
