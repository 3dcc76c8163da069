"""Whether an object can get at an instance of a class, as a transport does at the one it wraps.

A replay must know that before the transport runs, and httpx has no way for one to declare it.
"""

import gc
import sys
import weakref
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from types import FunctionType, MethodType, ModuleType

from spanlock.run.values.forms import package_of

_DEEPEST = 8
_MOST_OBJECTS = 5000
# An event loop or a logger leads to everything.
_NOT_ENTERED = sys.stdlib_module_names - {
    "__main__",
    "builtins",
    "collections",
    "functools",
    "types",
}
_known: dict[tuple[int, type], bool] = {}


def holds(owner: object, kind: type) -> bool:
    """In an attribute, a closure or a global that its methods name. Or they make one.

    Not if it has one's method already bound, since a call of that would pass any patch by.
    """
    if (found := _known.get(key := (id(owner), kind))) is None:
        found = _reaches(owner, kind)
        with suppress(TypeError):
            weakref.finalize(owner, _known.pop, key, None)
            _known[key] = found
    return found


def _reaches(owner: object, kind: type) -> bool:
    found = False
    for item in _around(owner):
        if type(item) is MethodType and issubclass(type(item.__self__), kind):
            return False
        makes_one = type(item) is FunctionType and kind.__name__ in item.__code__.co_names
        found = found or makes_one or issubclass(type(item), kind)
    return found


def _around(owner: object) -> Iterable[object]:
    level = [owner, *(item for base in type(owner).__mro__ for item in vars(base).values())]
    seen: dict[int, object] = {}
    for _ in range(_DEEPEST):
        new = {id(item): item for item in level if id(item) not in seen}
        seen |= islice(new.items(), _MOST_OBJECTS - len(seen))
        level = [held for key, item in new.items() if key in seen for held in _held_by(item)]
    return seen.values()


def _held_by(item: object) -> Iterable[object]:
    kind = type(item)
    if type(item) is FunctionType:
        return [*(item.__closure__ or ()), *map(item.__globals__.get, item.__code__.co_names)]
    if issubclass(kind, type | MethodType | ModuleType):
        return ()
    return () if package_of(kind) in _NOT_ENTERED else gc.get_referents(item)
