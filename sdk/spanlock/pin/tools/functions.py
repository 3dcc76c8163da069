"""Plain functions, named in `tools=[...]`.

The agent holds its own references to them, in tables and closures, so replacing a module's
attribute would miss those. The function object's code is swapped instead.
"""

import contextlib
import inspect
import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from spanlock.adapters.interception import intercepted_names, is_decorated
from spanlock.adapters.table import is_a_frameworks_tool
from spanlock.assemble.tool_names import offered_as
from spanlock.capture.tools import Tool
from spanlock.dialects.table import PACKAGES
from spanlock.errors import SpanlockError

# Where frameworks' tool objects keep the function that they were made of.
_FUNCTION_ATTRIBUTES = (
    "func",
    "function",
    "real_fn",
    "entrypoint",
    "forward",
    "_run",
    "__wrapped__",
)
_TRACERS = [package.module for package in PACKAGES if package.decorates_tools]


def find_functions(entries: Iterable[object], wanted: Collection[str]) -> dict[str, Any]:
    """By tool name. In a module, only the names that are `wanted` are looked for."""
    found: dict[str, Any] = {}
    for entry in entries:
        if isinstance(entry, str):
            raise SpanlockError(
                f"tools= takes functions, not the name {entry!r}. To pin by name, use pin=."
            )
        if isinstance(entry, ModuleType):
            found |= _in_module(entry, wanted)
        elif isinstance(entry, Mapping):
            found |= entry
        else:
            found[_name_of(entry)] = entry
    found = {name: entry for name, entry in found.items() if not is_a_frameworks_tool(entry)}
    for name, entry in found.items():
        if code_holder(entry) is None:
            raise SpanlockError(
                f"tools= holds {name}, in which there is no Python function to intercept. Pass "
                "the function that does its work, or put @spanlock.tool on that."
            )
    _refuse_shared_methods(found)
    return found


def _refuse_shared_methods(found: Mapping[str, Any]) -> None:
    """Two objects of one class run the same function, whose calls could not be told apart."""
    first: dict[FunctionType | None, str] = {}
    for name, entry in found.items():
        other = first.setdefault(code_holder(entry), name)
        if found[other] != entry:
            raise SpanlockError(
                f"tools= holds {other} and {name}, which run the same function. Give each a "
                "function of its own, or put @spanlock.tool on one that both call."
            )


def _name_of(entry: object) -> str:
    """A framework's tool may be named otherwise than its function."""
    names = (
        getattr(entry, "name", None),
        getattr(entry, "tool_name", None),
        getattr(getattr(entry, "metadata", None), "name", None),
        getattr(entry, "__name__", None),
    )
    return next((name for name in names if isinstance(name, str)), repr(entry))


def _in_module(module: ModuleType, wanted: Collection[str]) -> dict[str, Any]:
    found = {name: function for name in wanted if (function := _search(module, name))}
    for entry in vars(module).values():  # A framework's tool goes by a name of its own.
        is_an_object = not isinstance(entry, FunctionType) and code_holder(entry)
        if is_an_object and set(offered_as(name := _name_of(entry), wanted)) - found.keys():
            found[name] = entry
    for table in vars(module).values():
        if isinstance(table, dict) and any(name in table for name in wanted):
            # Its other entries are tools too.
            found |= {name: entry for name, entry in table.items() if code_holder(entry)}
    return found


def code_holder(entry: Any) -> FunctionType | None:
    """The function itself, or the one inside a method, a cache or a framework's tool."""
    with contextlib.suppress(Exception):  # A table may hold a proxy that raises at any touch.
        if isinstance(entry, type | partial):
            return None
        if function := _as_function(entry):
            return _inside_wrappers(function, _TRACERS)
        for attribute in _FUNCTION_ATTRIBUTES:
            if function := _as_function(getattr(entry, attribute, None)):
                return _without_wrappers(function, entry)
    return None


def _as_function(value: object) -> FunctionType | None:
    value = getattr(value, "__func__", value)
    return value if isinstance(value, FunctionType) else None


def _without_wrappers(function: FunctionType, tool: object) -> FunctionType:
    """The framework's own wrappers go on running. The user's decorators are part of the tool."""
    modules = (sys.modules.get(kind.__module__) for kind in type(tool).__mro__)
    libraries = {
        _package(module.__name__) for module in modules if module and not is_the_projects(module)
    }
    return _inside_wrappers(function, {"pydantic", *_TRACERS, *libraries})


def _inside_wrappers(function: FunctionType, libraries: Collection[str]) -> FunctionType:
    while _package(function.__globals__.get("__name__", "")) in libraries:
        if (inner := _as_function(getattr(function, "__wrapped__", None))) is None:
            break
        function = inner
    return function


def _package(module: str) -> str:
    return module.partition(".")[0]


def _search(module: ModuleType, name: str) -> Any:
    """In the module itself, in its tables of tools, and in the project modules that it imports."""
    members = list(vars(module).values())
    tables = [vars(module), *(member for member in members if isinstance(member, dict))]
    tables += [
        vars(member)
        for member in members
        if isinstance(member, ModuleType) and is_the_projects(member)
    ]
    return next((table[name] for table in tables if code_holder(table.get(name))), None)


def is_the_projects(module: ModuleType) -> bool:
    is_installed = "-packages" in str(getattr(module, "__file__", ""))  # site- or dist-
    return not is_installed and _package(module.__name__) not in sys.stdlib_module_names


_DISPATCH = "<dispatch>"
_BODIES: dict[Callable[[Any], bool], tuple[str, str]] = {
    inspect.isasyncgenfunction: (
        "async def",
        "async for item in call(*args, **kwargs): yield item",
    ),
    inspect.isgeneratorfunction: ("def", "return (yield from call(*args, **kwargs))"),
    inspect.iscoroutinefunction: ("async def", "return await call(*args, **kwargs)"),
    callable: ("def", "return call(*args, **kwargs)"),
}
_lock = threading.Lock()
_holders: Counter[FunctionType] = Counter()
_originals: dict[FunctionType, CodeType] = {}


@contextmanager
def intercepted(entry: Any, name: str, *, traced: bool) -> Iterator[None]:
    function = code_holder(entry)
    assert function is not None
    if is_decorated(function):
        yield
        return
    forget = getattr(entry, "cache_clear", lambda: None)  # A cache would mix real and pinned.
    with _lock:
        if not _holders[function]:
            _swap(function, name, traced)
        _holders[function] += 1
        intercepted_names[name] += 1
    forget()
    try:
        yield
    finally:
        forget()
        with _lock:
            _holders[function] -= 1
            intercepted_names[name] -= 1
            if not _holders[function]:
                function.__code__ = _originals.pop(function)
                del _holders[function], vars(function)["__signature__"]


def _swap(function: FunctionType, name: str, traced: bool) -> None:
    signature = inspect.signature(function)
    real = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    real.__kwdefaults__, real.__annotations__ = function.__kwdefaults__, function.__annotations__
    vars(real).update(vars(function))
    dispatch = Tool(real, name, traced=traced).wrapper()
    _originals[function] = function.__code__
    vars(function)["__signature__"] = signature
    function.__code__ = _trampoline(function, dispatch)


def _trampoline(function: FunctionType, dispatch: Callable[..., Any]) -> CodeType:
    """Code that calls `dispatch`, with as many free variables as the function has cells."""
    keyword, body = next(shape for test, shape in _BODIES.items() if test(function))
    cells = "".join(f"cell{number}," for number in range(len(function.__closure__ or ())))
    source = f"""
def outer({cells}):
    {keyword} trampoline(*args, **kwargs):
        if 0: ({cells})
        call = {_DISPATCH!r}
        {body}
"""
    code = compile(source, "<spanlock>", "exec")
    for _ in range(2):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    constants = tuple(
        dispatch if constant == _DISPATCH else constant for constant in code.co_consts
    )
    own = function.__code__  # Some frameworks read a tool's source as they wrap it.
    return code.replace(
        co_consts=constants,
        co_name=own.co_name,
        co_filename=own.co_filename,
        co_firstlineno=own.co_firstlineno,
    )
