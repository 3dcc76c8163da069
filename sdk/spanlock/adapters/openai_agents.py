"""The OpenAI Agents SDK's function tools. This uses the private parts of its tool invoker."""

import copy
import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from spanlock.adapters import openai_agents_builtins
from spanlock.adapters.interception import ToolCall, current_interceptor
from spanlock.adapters.outcomes import as_failure, as_value
from spanlock.adapters.state import watch_state
from spanlock.patches import Patches
from spanlock.run.canonical import as_data
from spanlock.run.content import Content
from spanlock.run.http import INSTRUMENTOR as WIRE
from spanlock.run.lookup import listed
from spanlock.run.step import Step

_FIELD = "on_invoke_tool"


def apply(patches: Patches) -> None:
    patches.where_possible("agents.tool", _patch_tools)
    patches.where_possible("agents.run_internal.tool_execution", _patch_approvals)
    openai_agents_builtins.apply(patches)


def is_running() -> bool:
    """It keeps a current span even where its tracing is off."""
    current = getattr(sys.modules.get("agents.tracing"), "get_current_span", None)
    return current is not None and current() is not None


def is_handoff(tool: Step) -> bool:
    is_untraced = tool.instrumentor == WIRE and "agents.handoffs" in sys.modules
    return tool.name.startswith("transfer_to_") and ("agents" in tool.instrumentor or is_untraced)


def _patch_tools(module: Any, patches: Patches) -> None:
    gated: dict[tuple[int, int], _Invoker] = {}

    def read(tool: Any) -> Any:
        invoker = vars(tool)[_FIELD]
        if current_interceptor() is None:
            return invoker
        # The SDK checks that it reads the same object before and after a call is approved.
        return gated.setdefault((id(tool), id(invoker)), _Invoker(tool, invoker))

    def write(tool: Any, invoker: Any) -> None:
        vars(tool)[_FIELD] = invoker.real if isinstance(invoker, _Invoker) else invoker

    patches.set(module.FunctionTool, _FIELD, property(read, write))
    if wrapped := vars(module.FunctionTool).get("__wrapped__"):
        patches.set(module.FunctionTool, "__wrapped__", _WithOwnInvoker(wrapped))


class _WithOwnInvoker:
    """Around a descriptor of the SDK's, which fails unless it finds the invoker that it made."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __get__(self, tool: Any, owner: type) -> Any:
        return self._real.__get__(None if tool is None else SimpleNamespace(**vars(tool)), owner)


def _patch_approvals(module: Any, patches: Patches) -> None:
    """A call has a span even where it only waits for its approval, or is turned down."""
    executor = module._FunctionToolBatchExecutor
    original = executor._maybe_execute_tool_approval

    async def approve(self: Any, *, tool_call: Any, **others: Any) -> Any:
        result = await original(self, tool_call=tool_call, **others)
        if result is not None and (interceptor := current_interceptor()):
            with interceptor.status_of(tool_call.name, tool_call.call_id) as call_status:
                call_status.is_bypassed = True
                call_status.is_paused = type(result.run_item).__name__ == "ToolApprovalItem"
                call_status.is_declined = not call_status.is_paused
        return result

    patches.set(executor, "_maybe_execute_tool_approval", approve)


class _Invoker:
    def __init__(self, tool: Any, real: Any) -> None:
        self._tool = tool
        self.real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("real"), name)

    async def __call__(self, context: Any, arguments: str) -> Any:
        # Inside the SDK's own error handling where there is one, so that it sees an override raise.
        inner = getattr(self.real, "_invoke_tool_impl", None)

        async def intercepted(context: Any, arguments: str) -> Any:
            interceptor, run = current_interceptor(), inner or self.real
            wrote = watch_state(lambda: context.context if _takes_context(run) else None)
            call = ToolCall(
                self._tool.name,
                as_data(arguments or "{}"),
                getattr(context, "tool_call_id", ""),
                recorded=self._recorded,
                obstacle=lambda outcome: _obstacle(outcome) or wrote(outcome),
            )
            return await (
                interceptor.call_async(call, lambda: run(context, arguments))
                if interceptor
                else run(context, arguments)
            )

        if inner is None:
            return await intercepted(context, arguments)
        twin = copy.copy(self.real)
        twin._invoke_tool_impl = intercepted
        return await twin(context, arguments)

    def _recorded(self, step: Step, sent: Content | None) -> Any:
        if step.error not in (None, "error"):
            raise as_failure(step)
        if step.error and (span := import_module("agents").get_current_span()):
            # The SDK turned the exception into this text, and its span kept no type.
            span.set_error({"message": "Error running tool", "data": {"tool_name": step.name}})
        recorded = step.returned.value if step.returned else None
        if not isinstance(recorded, str):
            return recorded
        value = as_value(step, _own_function(self.real))
        said = sent.value if sent and isinstance(sent.value, str) else recorded
        # The model is sent `str()` of a result, while the span has its JSON.
        if isinstance(value, bool | int | float) or (recorded == said != str(value)):
            return recorded
        return _saying(said, value) if type(value) in (dict, list) and str(value) != said else value


def _obstacle(outcome: Any) -> str:
    is_media = any(type(item).__name__.startswith("ToolOutput") for item in listed(outcome))
    return "gives the model a file or a picture" if is_media else ""


def _saying(text: str, value: Any) -> Any:
    """For a tuple or a model that the spans cannot rebuild."""
    return type("Recorded", (type(value),), {"__str__": lambda self: text})(value)


def _takes_context(invoker: Any) -> bool:
    """One that does not must not be blamed for what a tool beside it wrote."""
    cells = getattr(invoker, "__closure__", None) or ()
    return all(getattr(cell.cell_contents, "takes_context", True) for cell in cells)


def _own_function(invoker: Any) -> Callable[..., Any] | None:
    """The tool's function is somewhere in the invoker's closure."""
    cells = getattr(getattr(invoker, "_invoke_tool_impl", invoker), "__closure__", None) or ()
    functions = (cell.cell_contents for cell in cells if inspect.isroutine(cell.cell_contents))
    return next(
        (found for found in functions if not str(found.__module__).startswith("agents.")), None
    )
