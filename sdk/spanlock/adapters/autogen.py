"""AutoGen, whose tool spans have no content, and whose agents may end on a tool's result.

This only sees the calls. `tools=` pins them.
"""

from functools import wraps
from typing import Any

from spanlock.adapters.interception import ToolCall, current_interceptor, note_pause, pausing
from spanlock.patches import Patches


def apply(patches: Patches) -> None:
    patches.where_possible("autogen_core.tools._base", _patch_tools)
    patches.where_possible("autogen_agentchat.agents._user_proxy_agent", _patch_user_proxy)
    patches.where_possible("autogen_agentchat.agents._code_executor_agent", _patch_code_approval)


def _patch_tools(module: Any, patches: Patches) -> None:
    original = module.BaseTool.run_json

    @wraps(original)
    async def run_json(tool: Any, args: Any, *more: Any, **named: Any) -> Any:
        if (interceptor := current_interceptor()) is None:
            return await original(tool, args, *more, **named)
        call_id = named.get("call_id") or ""
        shown = tool.return_value_as_string
        call = ToolCall(tool.name, dict(args), call_id, plain=shown, is_only_seen=True)
        return await interceptor.call_async(call, lambda: original(tool, args, *more, **named))

    patches.set(module.BaseTool, "run_json", run_json)


def _patch_user_proxy(module: Any, patches: Patches) -> None:
    patches.set(module.UserProxyAgent, "_get_input", pausing(module.UserProxyAgent._get_input))


def _patch_code_approval(module: Any, patches: Patches) -> None:
    original = module.CodeExecutorAgent.execute_code_block

    @wraps(original)
    async def execute_code_block(agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        if getattr(agent, "_approval_func", None) is not None:
            note_pause()
        return await original(agent, *args, **kwargs)

    patches.set(module.CodeExecutorAgent, "execute_code_block", execute_code_block)
