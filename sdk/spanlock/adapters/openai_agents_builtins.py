"""The OpenAI Agents SDK's shell, patch, computer and free-form tools, by its private actions.

An action gets a copy of its tool with another executor, so approvals and hooks still run.
"""

import copy
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

from spanlock.adapters.interception import ToolCall, ToolInterceptor, current_interceptor
from spanlock.adapters.outcomes import as_failure, result_text
from spanlock.patches import Patches
from spanlock.run.canonical import as_data
from spanlock.run.content import Content
from spanlock.run.lookup import dig, first
from spanlock.run.step import Step

_EDITS = ("create_file", "update_file", "delete_file")
_Stand = Callable[[ToolInterceptor, dict[str, Any], Any], Any]
"""Of the interceptor, the model's call and the real executor: what takes the executor's place."""


def apply(patches: Patches) -> None:
    patches.on_import("agents.run_internal.tool_actions", partial(_patch_actions, patches))


def _patch_actions(patches: Patches, module: Any) -> None:
    for patch in (
        partial(_patch_action, "ShellAction", "shell_tool", "executor", _shell),
        partial(_patch_action, "LocalShellAction", "local_shell_tool", "executor", _local_shell),
        partial(_patch_action, "ApplyPatchAction", "apply_patch_tool", "editor", _editor),
        partial(_patch_action, "CustomToolAction", "custom_tool", "on_invoke_tool", _free_form),
        _patch_computer,
    ):
        with suppress(AttributeError):  # A version may lack this kind of tool.
            patch(module, patches)


def _patch_action(
    name: str, holder: str, field: str, stand_in: _Stand, module: Any, patches: Patches
) -> None:
    action = getattr(module, name)
    original = action.execute

    async def execute(*, call: Any, **others: Any) -> Any:
        real = getattr(getattr(call, holder), field)
        if real is None or (interceptor := current_interceptor()) is None:
            return await original(call=call, **others)
        call, tool = copy.copy(call), copy.copy(getattr(call, holder))
        setattr(tool, field, stand_in(interceptor, asked := _as_sent(call.tool_call), real))
        setattr(call, holder, tool)
        with interceptor.status_of(tool.name, asked.get("call_id") or "") as call_status:
            item = await original(call=call, **others)
            call_status.is_paused = type(item).__name__ == "ToolApprovalItem"
            call_status.is_bypassed = True  # Unless the executor is seen to be called.
            call_status.is_declined = (
                bool(getattr(tool, "needs_approval", None)) and not call_status.is_paused
            )
        return item

    patches.set(action, "execute", staticmethod(execute))


def _patch_computer(module: Any, patches: Patches) -> None:
    original = module.ComputerAction._execute_action_and_capture

    async def act(computer: Any, tool_call: Any) -> Any:
        if (interceptor := current_interceptor()) is None:
            return await original(computer, tool_call)
        asked = _as_sent(tool_call)
        call = _call("computer", first(asked, "action", "actions"), asked, _screenshot)
        return await _gated(interceptor, replace(call, keeps_result=False), original)(
            computer, tool_call
        )

    patches.set(module.ComputerAction, "_execute_action_and_capture", staticmethod(act))


def _shell(interceptor: ToolInterceptor, asked: dict[str, Any], executor: Any) -> Any:
    def plain(result: Any) -> object:
        return asdict(result) if type(result).__name__ == "ShellResult" else str(result)

    call = _call("shell", asked.get("action"), asked, _shell_result)
    return _gated(interceptor, replace(call, plain=plain), executor)


def _local_shell(interceptor: ToolInterceptor, asked: dict[str, Any], executor: Any) -> Any:
    return _gated(interceptor, _call("local_shell", asked.get("action"), asked, _text), executor)


def _free_form(interceptor: ToolInterceptor, asked: dict[str, Any], invoke: Any) -> Any:
    call = _call(asked["name"], as_data(asked.get("input")), asked, _text)
    return _gated(interceptor, replace(call, plain=str), invoke)


def _editor(interceptor: ToolInterceptor, asked: dict[str, Any], editor: Any) -> Any:
    def plain(result: Any) -> object:
        if type(result).__name__ == "ApplyPatchResult":
            return asdict(result)
        return result if isinstance(result, dict) else {"output": result and str(result)}

    async def edit(name: str, operation: Any) -> Any:
        call = _call("apply_patch", asked.get("operation"), asked, _value)
        if call.args is None:  # It is one of several in a call.
            args = {"type": operation.type, "path": operation.path, "diff": operation.diff}
            call = replace(call, args=args, id="")
        return await _gated(interceptor, replace(call, plain=plain), getattr(editor, name))(
            operation
        )

    return SimpleNamespace(**{name: partial(edit, name) for name in _EDITS})


def _call(
    name: str, args: Any, asked: dict[str, Any], result: Callable[[Step, Content | None], Any]
) -> ToolCall:
    def recorded(step: Step, sent: Content | None) -> Any:
        if step.error is not None and not isinstance(_value(step, sent), dict):
            raise as_failure(step)
        return result(step, sent)

    return ToolCall(name, args, asked.get("call_id") or "", recorded=recorded, keeps_result=True)


def _gated(
    interceptor: ToolInterceptor, call: ToolCall, executor: Callable[..., Any]
) -> Callable[..., Any]:
    async def run(*args: Any) -> Any:
        result = executor(*args)
        return await result if inspect.isawaitable(result) else result

    return lambda *args: interceptor.call_async(call, partial(run, *args))


def _as_sent(item: Any) -> dict[str, Any]:
    return dict(item.model_dump(exclude_unset=True) if hasattr(item, "model_dump") else item)


def _value(step: Step, sent: Content | None) -> Any:
    return step.returned.value if step.returned else None


def _text(step: Step, sent: Content | None) -> str:
    return result_text(step)


def _shell_result(step: Step, sent: Content | None) -> Any:
    if not isinstance(value := _value(step, sent), dict):
        return result_text(step)
    sdk = sys.modules["agents"]
    outputs = [
        sdk.ShellCommandOutput(**(output | {"outcome": sdk.ShellCallOutcome(**output["outcome"])}))
        if isinstance(output.get("outcome"), dict)
        else output
        for output in value["output"]
    ]
    return sdk.ShellResult(**(value | {"output": outputs}))


def _screenshot(step: Step, sent: Content | None) -> str:
    value = sent.value if sent else _value(step, sent)
    return str(value if isinstance(value, str) else dig(value, "image_url")).rpartition(",")[2]
