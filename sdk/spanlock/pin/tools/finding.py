"""From what `tools=[...]` holds to the Python functions that are to be intercepted."""

import contextlib
import sys
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from spanlock.errors import SpanlockError
from spanlock.pin.adapters.table import is_a_frameworks_tool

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
# Their decorators must go on running, for a pinned call to have the span that was recorded.
_TRACERS = ("langfuse", "logfire", "mlflow", "openinference", "opentelemetry", "traceloop")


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
        _package(module.__name__) for module in modules if module and not _is_the_projects(module)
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
        if isinstance(member, ModuleType) and _is_the_projects(member)
    ]
    return next((table[name] for table in tables if code_holder(table.get(name))), None)


def _is_the_projects(module: ModuleType) -> bool:
    is_installed = "-packages" in str(getattr(module, "__file__", ""))  # site- or dist-
    return not is_installed and _package(module.__name__) not in sys.stdlib_module_names
