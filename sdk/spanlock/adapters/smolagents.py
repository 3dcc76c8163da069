"""smolagents, whose CodeAgent calls tools from the model's code, where no message shows them."""

from collections.abc import Iterator
from contextvars import ContextVar
from functools import wraps
from typing import Any

from spanlock.adapters.interception import (
    ToolCall,
    current_interceptor,
    intercepted_names,
    is_decorated,
)
from spanlock.dialects.smolagents import note_results
from spanlock.patches import Patches, setting

_is_running = ContextVar("spanlock.smolagents", default=False)


def apply(patches: Patches) -> None:
    patches.where_possible("smolagents.tools", _patch_tools)
    patches.where_possible("smolagents.agents", _patch_agents)


def is_running() -> bool:
    return _is_running.get()


def _patch_tools(module: Any, patches: Patches) -> None:
    original = module.Tool.__call__

    @wraps(original)
    def call(tool: Any, *args: Any, **kwargs: Any) -> Any:
        if (interceptor := current_interceptor()) is None:
            return original(tool, *args, **kwargs)
        is_final = tool.name == "final_answer"
        is_wrapped = is_decorated(tool.forward) or intercepted_names[tool.name] > 0
        seen = ToolCall(
            tool.name,
            _named(tool, args, kwargs),
            function=tool.forward,
            keeps_result=is_final,
            is_only_seen=is_final or is_wrapped,
            gives_answer=is_final,
        )
        return interceptor.call(seen, lambda: original(tool, *args, **kwargs))

    patches.set(module.Tool, "__call__", call)


def _patch_agents(module: Any, patches: Patches) -> None:
    """A managed agent is called as a tool is."""
    original, asker = module.MultiStepAgent.__call__, module.ToolCallingAgent

    @wraps(original)
    def call(agent: Any, task: str, **kwargs: Any) -> Any:
        if (interceptor := current_interceptor()) is None:
            return original(agent, task, **kwargs)
        seen = ToolCall(agent.name or "agent", {"task": task, **kwargs}, is_only_seen=True)
        return interceptor.call(seen, lambda: original(agent, task, **kwargs))

    patches.set(module.MultiStepAgent, "__call__", call)
    patches.set(asker, "_step_stream", setting(_is_running, True, asker._step_stream))
    process = asker.process_tool_calls

    @wraps(process)
    def process_tool_calls(*args: Any, **kwargs: Any) -> Iterator[Any]:
        results = {}
        for item in process(*args, **kwargs):
            if hasattr(item, "observation"):
                results[item.id] = item.observation
            yield item
        if len(results) > 1:
            note_results([results[call_id] for call_id in sorted(results)])

    patches.set(asker, "process_tool_calls", process_tool_calls)


def _named(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """A model passes the same argument by place, by name or in one dict."""
    given = {key: value for key, value in kwargs.items() if key != "sanitize_inputs_outputs"}
    is_one_dict = len(args) == 1 and not given and isinstance(args[0], dict)
    if is_one_dict and args[0].keys() <= tool.inputs.keys():
        return dict(args[0])
    return dict(zip(tool.inputs, args, strict=False)) | given
