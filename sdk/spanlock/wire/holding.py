"""Whether an object can get at an instance of a class, as a transport does at the one it wraps."""

import gc
import sys
import weakref
from collections.abc import Iterable
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType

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
    """In an attribute, a closure or a global that its methods name. Or they make one."""
    if (found := _known.get(key := (id(owner), kind))) is None:
        found = _reaches(owner, kind)
        with suppress(TypeError):
            weakref.finalize(owner, _known.pop, key, None)
            _known[key] = found
    return found


def _reaches(owner: object, kind: type) -> bool:
    level = [owner, *(item for base in type(owner).__mro__ for item in vars(base).values())]
    seen: set[int] = set()
    for _ in range(_DEEPEST):
        further: list[object] = []
        for item in level:
            if id(item) not in seen and len(seen) < _MOST_OBJECTS:
                seen.add(id(item))
                if issubclass(type(item), kind) or (
                    type(item) is FunctionType and kind.__name__ in item.__code__.co_names
                ):
                    return True
                further += _held_by(item)
        level = further
    return False


def _held_by(item: object) -> Iterable[object]:
    """A method that is already bound would pass any patch by, so it does not count."""
    kind = type(item)
    if type(item) is FunctionType:
        return [*(item.__closure__ or ()), *map(item.__globals__.get, item.__code__.co_names)]
    if issubclass(kind, type | MethodType | ModuleType):
        return ()
    return () if kind.__module__.partition(".")[0] in _NOT_ENTERED else gc.get_referents(item)
