"""Strands, whose interrupts leave no mark on a span. `tools=` pins its tools."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from spanlock.adapters.interception import current_interceptor, note_pause
from spanlock.patches import Patches


def apply(patches: Patches) -> None:
    patches.where_possible("strands.types.interrupt", _patch_hooks_and_tools)
    patches.where_possible("strands.middleware.stages", _patch_middleware)


def _patch_hooks_and_tools(module: Any, patches: Patches) -> None:
    asker = module._Interruptible
    patches.set(asker, "interrupt", _noting(asker.interrupt))


def _patch_middleware(module: Any, patches: Patches) -> None:
    asker = module.ExecuteToolContext
    patches.set(asker, "interrupt", _noting(asker.interrupt))


def _noting(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def interrupt(asker: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(asker, *args, **kwargs)
        except Exception as error:
            if type(error).__name__ == "InterruptException":
                _note(asker)
            raise

    return interrupt


def _note(asker: Any) -> None:
    """A hook may hold up one call, all those of a turn, or something that is no call."""
    if (interceptor := current_interceptor()) is None:
        return
    blocks = getattr(asker, "message", {}).get("content", ())
    of_the_turn = [block["toolUse"] for block in blocks if "toolUse" in block]
    calls = [asker.tool_use] if hasattr(asker, "tool_use") else of_the_turn
    for call in calls:
        with interceptor.status_of(call["name"], call["toolUseId"]) as call_status:
            call_status.is_paused = True
            call_status.is_bypassed = type(asker).__name__ != "ToolContext"
    if not calls:
        note_pause()
