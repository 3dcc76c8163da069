"""LlamaIndex, whose ReActAgent asks for tools in plain text, where no message shows a call.

This only sees the calls. `tools=` pins them.
"""

from functools import partial, wraps
from operator import attrgetter
from typing import Any

from spanlock.adapters.interception import ToolCall, current_interceptor, note_pause
from spanlock.adapters.state import watch_state
from spanlock.dialects.llamaindex import stored_in
from spanlock.patches import Patches

_TOOLS = {
    "function_tool": "FunctionTool",
    "query_engine": "QueryEngineTool",
    "retriever_tool": "RetrieverTool",
}


def apply(patches: Patches) -> None:
    for module, kind in _TOOLS.items():
        patches.where_possible(f"llama_index.core.tools.{module}", partial(_patch_tools, kind))
    patches.where_possible("workflows.context.context", _patch_context)
    patches.where_possible("workflows.runtime.types.results", _patch_results)


def _patch_tools(name: str, module: Any, patches: Patches) -> None:
    kind = getattr(module, name)
    plain, awaited = kind.call, kind.acall

    @wraps(plain)
    def call(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (interceptor := current_interceptor()) is None:
            return plain(tool, *args, **kwargs)
        return interceptor.call(_call(tool, args, kwargs), lambda: plain(tool, *args, **kwargs))

    @wraps(awaited)
    async def acall(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (interceptor := current_interceptor()) is None:
            return await awaited(tool, *args, **kwargs)
        seen = _call(tool, args, kwargs)
        return await interceptor.call_async(seen, lambda: awaited(tool, *args, **kwargs))

    patches.set(kind, "call", call)
    patches.set(kind, "acall", acall)


def _call(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall:
    context = getattr(tool, "ctx_param_name", None)
    named = {key: value for key, value in kwargs.items() if key != context}
    if args:
        fields = tool.metadata.get_parameters_dict().get("properties", ())
        named |= zip(fields, args, strict=False)
    name = tool.metadata.get_name()
    wrote = watch_state(lambda: stored_in(kwargs.get(context or "")))
    return ToolCall(name, named, plain=attrgetter("content"), obstacle=wrote, is_only_seen=True)


def _patch_context(module: Any, patches: Patches) -> None:
    wait, write = module.Context.wait_for_event, module.Context.write_event_to_stream

    @wraps(wait)
    async def wait_for_event(context: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return await wait(context, *args, **kwargs)
        except Exception as error:
            if type(error).__name__ == "WaitingForEvent":
                _note_if_it_asks(*args, *kwargs.values())
            raise

    @wraps(write)
    def write_event_to_stream(context: Any, /, *args: Any, **kwargs: Any) -> Any:
        _note_if_it_asks(*args, *kwargs.values())
        return write(context, *args, **kwargs)

    patches.set(module.Context, "wait_for_event", wait_for_event)
    patches.set(module.Context, "write_event_to_stream", write_event_to_stream)


def _patch_results(module: Any, patches: Patches) -> None:
    """A workflow's step asks by returning the question."""
    original = module.StepWorkerResult.__init__

    def initialise(outcome: Any, /, **fields: Any) -> None:
        original(outcome, **fields)
        _note_if_it_asks(fields.get("result"))

    patches.set(module.StepWorkerResult, "__init__", initialise)


def _note_if_it_asks(*events: object) -> None:
    kinds = (kind for event in events for kind in type(event).__mro__)
    if any(kind.__name__ == "InputRequiredEvent" for kind in kinds):
        note_pause(stops_the_tool=True)
