"""Google's ADK, whose tool span also covers the callbacks and the approval around a function.

This tells the two apart. It pins nothing: `tools=` does that, inside the callbacks.
"""

from dataclasses import replace
from typing import Any

from spanlock.adapters.interception import ToolCall, current_interceptor, pausing
from spanlock.adapters.state import watch_state
from spanlock.patches import Patches
from spanlock.run.values.reading import read_value


def apply(patches: Patches) -> None:
    patches.where_possible("google.adk.tools.function_tool", _patch_tools)
    patches.where_possible("google.adk.tools.tool_context", _patch_confirmations)
    patches.where_possible("google.adk.plugins.plugin_manager", _patch_callbacks)
    patches.where_possible("google.adk.workflow.utils._workflow_hitl_utils", _patch_workflows)


def _patch_tools(module: Any, patches: Patches) -> None:
    original = module.FunctionTool.run_async

    async def run_async(tool: Any, *, args: dict[str, Any], tool_context: Any) -> Any:
        if (interceptor := current_interceptor()) is None or not _is_the_users(tool):
            return await original(tool, args=args, tool_context=tool_context)
        obstacle = watch_state(lambda: _state(tool_context))
        call = replace(_call(tool, args, tool_context), obstacle=obstacle)
        return await interceptor.call_async(
            call, lambda: original(tool, args=args, tool_context=tool_context)
        )

    patches.set(module.FunctionTool, "run_async", run_async)


def _patch_callbacks(module: Any, patches: Patches) -> None:
    """Every call begins here, and one that a callback answers goes no further."""
    original = module.PluginManager.run_before_tool_callback

    async def before(manager: Any, *, tool: Any, tool_context: Any, **others: Any) -> Any:
        if (interceptor := current_interceptor()) and _is_seen(tool):
            decision = getattr(tool_context, "tool_confirmation", None)
            with interceptor.status_of(
                tool.name, tool_context.function_call_id or ""
            ) as call_status:
                call_status.is_bypassed = True
                call_status.is_declined = decision is not None and not decision.confirmed
        return await original(manager, tool=tool, tool_context=tool_context, **others)

    patches.set(module.PluginManager, "run_before_tool_callback", before)
    _patch_results(module, patches)


def _patch_results(module: Any, patches: Patches) -> None:
    """Of any other tool. Its span may have no content, and no prompt shows a transfer's result."""
    original = module.PluginManager.run_after_tool_callback

    async def after(manager: Any, **given: Any) -> Any:
        if (interceptor := current_interceptor()) and not _is_seen(tool := given["tool"]):
            interceptor.call(
                _call(tool, given["tool_args"], given["tool_context"]), lambda: given["result"]
            )
        return await original(manager, **given)

    patches.set(module.PluginManager, "run_after_tool_callback", after)


def _call(tool: Any, args: dict[str, Any], context: Any) -> ToolCall:
    return ToolCall(
        tool.name,
        args,
        context.function_call_id or "",
        plain=_unwrapped,
        keeps_result=True,
        is_only_seen=True,
        state_changes=lambda: _kept_changes(context),
    )


def _kept_changes(context: Any) -> object:
    """The call's own, whatever runs beside it. The session keeps no others."""
    changes = context.actions.state_delta.items()
    return read_value({key: new for key, new in changes if not key.startswith("temp:")}).data


def _patch_confirmations(module: Any, patches: Patches) -> None:
    original = module.ToolContext.request_confirmation

    def request_confirmation(context: Any, *args: Any, **kwargs: Any) -> Any:
        if (interceptor := current_interceptor()) and context.function_call_id:
            with interceptor.status_of("", context.function_call_id) as call_status:
                call_status.is_paused = True
        return original(context, *args, **kwargs)

    patches.set(module.ToolContext, "request_confirmation", request_confirmation)


def _patch_workflows(module: Any, patches: Patches) -> None:
    patches.set(module, "create_request_input_event", pausing(module.create_request_input_event))


def _is_seen(tool: Any) -> bool:
    """A subclass may call its function by itself."""
    return getattr(type(tool).run_async, "__module__", "") == __name__ and _is_the_users(tool)


def _is_the_users(tool: Any) -> bool:
    return not str(getattr(tool.func, "__module__", "")).startswith("google.adk.")


def _state(context: Any) -> str:
    return repr((context.actions, context.state.to_dict()))


def _unwrapped(result: Any) -> object:
    return result["result"] if isinstance(result, dict) and result.keys() == {"result"} else result
