"""LangGraph's pauses that belong to no tool call: a node's `interrupt()`, and breakpoints."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from spanlock.adapters.interception import note_pause
from spanlock.patches import Patches
from spanlock.run.values.forms import package_of

_about_calls: deque[object] = deque(maxlen=256)


def apply(patches: Patches) -> None:
    patches.where_possible("langgraph.pregel._loop", _patch_loops)


def is_a_graphs_method(function: object) -> bool:
    owner = type(getattr(function, "__self__", None))
    return any(package_of(kind) == "langgraph" for kind in owner.__mro__)


@contextmanager
def pauses_are_a_calls() -> Iterator[None]:
    """Around code whose interrupts are noted on the tool calls that they hold up."""
    try:
        yield
    except Exception as error:
        _about_calls.extend(_interrupts_in(error) or ())
        raise


def questions_in(outcome: object) -> list[object]:
    return [getattr(interrupt, "value", None) for interrupt in _interrupts_in(outcome) or ()]


def _patch_loops(module: Any, patches: Patches) -> None:
    """By the time a graph stops its other branches have ended, so the pause has a fixed place."""
    leave, leave_async = module.SyncPregelLoop.__exit__, module.AsyncPregelLoop.__aexit__

    def stop(loop: Any, kind: object, error: object, traceback: object) -> Any:
        _note(loop, error)
        return leave(loop, kind, error, traceback)

    async def stop_async(loop: Any, kind: object, error: object, traceback: object) -> Any:
        _note(loop, error)
        return await leave_async(loop, kind, error, traceback)

    patches.set(module.SyncPregelLoop, "__exit__", stop)
    patches.set(module.AsyncPregelLoop, "__aexit__", stop_async)


def _note(loop: Any, error: object) -> None:
    if (interrupts := _interrupts_in(error)) is None or getattr(loop, "is_nested", False):
        return
    known = {*map(id, _about_calls.copy())}
    if not interrupts:  # A breakpoint.
        note_pause()
    for interrupt in interrupts:
        if id(interrupt) not in known:
            note_pause(getattr(interrupt, "value", None))


def _interrupts_in(error: Any) -> Sequence[object] | None:
    if not any(kind.__name__ == "GraphInterrupt" for kind in type(error).__mro__):
        return None
    return [*error.args[0]] if error.args else []
