"""Tools on an MCP server. The server is still asked for its list of tools, and for nothing else.

This reads the client session's private table of output schemas, and its task group.
"""

import gc
import sys
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import msgspec

from spanlock.adapters.declarations import declare_served
from spanlock.adapters.interception import ToolCall, current_interceptor
from spanlock.adapters.outcomes import result_text
from spanlock.dialects.shapes.blocks import plain_result
from spanlock.dialects.shapes.values import decoded
from spanlock.dialects.table import is_a_relay
from spanlock.patches import Patches
from spanlock.run.canonical import Json
from spanlock.run.content import Content
from spanlock.run.lookup import dig
from spanlock.run.objects import to_json
from spanlock.run.step import Step

_MODULE = "mcp.client.session"
_this_block = SimpleNamespace(has_had_a_session=False)
"""An agent may list its tools in one session, and open another for each call."""


def apply(patches: Patches) -> None:
    patches.where_possible(_MODULE, _patch_session)


def may_serve(tool: Step) -> bool:
    """Older clients emit no spans, and a fixture may have opened a session before the block.

    The SDK keeps no list of its sessions, and nothing is patched outside a block, so only the
    garbage collector knows of such a one.
    """
    if (module := sys.modules.get(_MODULE)) is None:
        return False
    session = module.ClientSession
    if is_a_relay(tool.instrumentor) or _this_block.has_had_a_session:
        return True
    return any(type(one) is session and not _is_closed(one) for one in gc.get_referrers(session))


def _is_closed(session: Any) -> bool:
    """One that an earlier test left stays in memory for as long as luck has it."""
    tasks = getattr(session, "_task_group", None)
    return tasks is not None and bool(tasks.cancel_scope.cancel_called)


def _patch_session(module: Any, patches: Patches) -> None:
    session = module.ClientSession
    result_type = import_module("mcp.types").CallToolResult
    original, original_list, enter = session.call_tool, session.list_tools, session.__aenter__

    async def enter_noted(self: Any) -> Any:
        patches.set(_this_block, "has_had_a_session", True)
        return await enter(self)

    patches.set(session, "__aenter__", enter_noted)

    async def call_tool(
        self: Any, name: str, arguments: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if (interceptor := current_interceptor()) is None:
            return await original(self, name, arguments, *args, **kwargs)
        schema = getattr(self, "_tool_output_schemas", {}).get(name)

        def recorded(step: Step, sent: Content | None) -> Any:
            is_empty = step.result in (None, "") and step.error is None
            fields = _fields("" if is_empty else result_text(step), None if step.error else schema)
            return result_type.model_validate(fields | {"isError": step.error is not None})

        def synthetic(value: Any) -> Any:
            if isinstance(value, result_type):
                return value
            text = value if isinstance(value, str) else msgspec.json.encode(to_json(value)).decode()
            return result_type.model_validate(_fields(text, schema))

        call = ToolCall(
            name,
            arguments or {},
            recorded=recorded,
            synthetic=synthetic,
            relayed=True,
            plain=_plain,
        )
        return await interceptor.call_async(
            call, lambda: original(self, name, arguments, *args, **kwargs)
        )

    async def list_tools(self: Any, *args: Any, **kwargs: Any) -> Any:
        listed = await original_list(self, *args, **kwargs)
        for tool in listed.tools:
            hints = tool.annotations.model_dump(by_alias=True) if tool.annotations else {}
            declare_served(tool.name, tool.description, read_only=hints.get("readOnlyHint") is True)
        return listed

    patches.set(session, "call_tool", call_tool)
    patches.set(session, "list_tools", list_tools)


def _plain(result: Any) -> Json:
    return plain_result(to_json(getattr(result, "content", result)))


def _fields(text: str, schema: Json) -> dict[str, Json]:
    """A result as the server would shape it, by the output schema that it listed for the tool."""
    structured = None
    if schema and set(schema.get("properties", ())) == {"result"}:
        is_text = dig(schema, "properties", "result", "type") == "string"
        structured = {"result": text if is_text else decoded(text or "null")}
    elif schema and isinstance(data := decoded(text), dict):
        structured = data
    return {
        "content": [{"type": "text", "text": text}] if text else [],
        "structuredContent": structured,
    }
