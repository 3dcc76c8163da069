"""CrewAI, whose agents may end on a tool's result, and which waits for a person at a prompt.

This only sees the calls. `tools=` pins them.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from inspect import iscoroutinefunction
from typing import Any

from spanlock.adapters.interception import ToolCall, current_interceptor, note_pause, pausing
from spanlock.patches import Patches
from spanlock.run.canonical import as_data

_was_asked = ContextVar("spanlock.crewai", default=False)
"""Whether the hooks have put the call that is about to run to a person."""
_REVIEWS = ("_handle_human_feedback", "_ahandle_human_feedback")
_PAUSES = {
    "crewai.hooks.llm_hooks": ("request_human_input",),
    "crewai.agents.agent_executor": _REVIEWS,
    "crewai.agents.crew_agent_executor": _REVIEWS,
    "crewai.experimental.agent_executor": _REVIEWS,
    "crewai.flow.runtime": ("_run_human_feedback_step",),
}
"""The methods that ask a person. Their classes have moved and been renamed."""


def apply(patches: Patches) -> None:
    patches.where_possible("crewai.tools.base_tool", _patch_tools)
    patches.where_possible("crewai.tools.structured_tool", _patch_tools_asked_for_in_text)
    patches.where_possible("crewai.hooks.tool_hooks", _patch_tool_hooks)
    for module, methods in _PAUSES.items():
        patches.where_possible(module, partial(_patch_pauses, methods))


def _patch_tools(module: Any, patches: Patches) -> None:
    for kind in (module.BaseTool, module.Tool):
        for method in {"run", "arun"} & vars(kind).keys():
            patches.set(kind, method, _seen(getattr(kind, method), _given_to_run))


def _patch_tools_asked_for_in_text(module: Any, patches: Patches) -> None:
    kind = module.CrewStructuredTool
    for method in ("invoke", "ainvoke"):
        patches.set(kind, method, _seen(getattr(kind, method), _given_to_invoke))


def _given_to_run(tool: Any, /, *args: Any, **kwargs: Any) -> object:
    return dict(zip(tool.args_schema.model_fields, args, strict=False)) | kwargs


def _given_to_invoke(tool: Any, /, input: Any, *_: Any, **__: Any) -> object:
    return as_data(input)


def _seen(original: Callable[..., Any], arguments: Callable[..., object]) -> Callable[..., Any]:
    def call_of(tool: Any, /, *args: Any, **kwargs: Any) -> ToolCall:
        was_asked = _was_asked.get()
        _was_asked.set(False)
        given = arguments(tool, *args, **kwargs)
        return ToolCall(tool.name, given, is_only_seen=True, has_waited=was_asked)

    def run(*args: Any, **kwargs: Any) -> Any:
        interceptor, work = current_interceptor(), partial(original, *args, **kwargs)
        return interceptor.call(call_of(*args, **kwargs), work) if interceptor else work()

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        interceptor, work = current_interceptor(), partial(original, *args, **kwargs)
        return await (
            interceptor.call_async(call_of(*args, **kwargs), work) if interceptor else work()
        )

    return wraps(original)(run_async if iscoroutinefunction(original) else run)


def _patch_tool_hooks(module: Any, patches: Patches) -> None:
    kind = module.ToolCallHookContext
    begin, ask = kind.__init__, kind.request_human_input

    @wraps(begin)
    def initialise(*args: Any, **kwargs: Any) -> None:
        _was_asked.set(False)  # The last call may have been blocked, or answered from a cache.
        begin(*args, **kwargs)

    @wraps(ask)
    def request_human_input(context: Any, /, *args: Any, **kwargs: Any) -> Any:
        if context.tool_result is None:
            _was_asked.set(True)
        else:
            note_pause()
        return ask(context, *args, **kwargs)

    patches.set(kind, "__init__", initialise)
    patches.set(kind, "request_human_input", request_human_input)


def _patch_pauses(methods: tuple[str, ...], module: Any, patches: Patches) -> None:
    for kind in [*vars(module).values()]:
        if isinstance(kind, type) and kind.__module__ == module.__name__:
            for method in vars(kind).keys() & methods:
                patches.set(kind, method, pausing(getattr(kind, method)))
