"""From what `tools=[...]` holds to the Python functions that are to be intercepted."""

import inspect
import sys
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from spanlock.capture.tools import is_decorated
from spanlock.errors import SpanlockError

# Where frameworks' tool objects keep the function that they were made of.
_FUNCTION_ATTRIBUTES = ("func", "function", "real_fn", "entrypoint", "forward", "__wrapped__")
_ADAPTED_PACKAGES = ("langchain", "agents.", "pydantic_ai")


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
    found = {name: entry for name, entry in found.items() if not _has_an_adapter(entry)}
    for name, entry in found.items():
        if code_holder(entry) is None:
            raise SpanlockError(
                f"tools= holds {name}, in which there is no Python function to intercept. Pass "
                "the function that does its work, or put @spanlock.tool on that."
            )
    return found


def _name_of(entry: object) -> str:
    """A framework's tool may be named otherwise than its function."""
    names = (
        getattr(entry, "name", None),
        getattr(entry, "tool_name", None),
        getattr(getattr(entry, "metadata", None), "name", None),
        getattr(entry, "__name__", None),
    )
    return next((name for name in names if isinstance(name, str)), repr(entry))


def _has_an_adapter(entry: object) -> bool:
    return any(kind.__module__.startswith(_ADAPTED_PACKAGES) for kind in type(entry).__mro__)


def _in_module(module: ModuleType, wanted: Collection[str]) -> dict[str, Any]:
    found = {name: function for name in wanted if (function := _search(module, name))}
    for table in vars(module).values():
        if isinstance(table, dict) and any(name in table for name in wanted):
            # Its other entries are tools too.
            found |= {name: entry for name, entry in table.items() if code_holder(entry)}
    return found


def code_holder(entry: Any) -> FunctionType | None:
    """The function itself, or the one inside a method, a cache or a framework's tool."""
    entry = getattr(entry, "__func__", entry)
    if isinstance(entry, FunctionType):
        return entry
    if isinstance(entry, type | partial):
        return None
    for attribute in _FUNCTION_ATTRIBUTES:
        inner = getattr(entry, attribute, None)
        if isinstance(inner := getattr(inner, "__func__", inner), FunctionType):
            innermost = inspect.unwrap(inner, stop=is_decorated)
            return innermost if isinstance(innermost, FunctionType) else inner
    return None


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
    is_standard = module.__name__.partition(".")[0] in sys.stdlib_module_names
    return not is_standard and "site-packages" not in str(getattr(module, "__file__", ""))
