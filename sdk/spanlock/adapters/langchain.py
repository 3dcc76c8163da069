"""LangChain's and LangGraph's tools. This replaces three of their private methods, on a copy."""

import copy
import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial, wraps
from typing import Any

from spanlock.adapters.declarations import declare_served
from spanlock.adapters.interception import ToolCall, ToolInterceptor, current_interceptor
from spanlock.adapters.langgraph import pauses_are_a_calls, questions_in
from spanlock.adapters.outcomes import as_failure, as_value, result_text
from spanlock.adapters.state import watch_state
from spanlock.patches import Patches, setting
from spanlock.run.content import Content
from spanlock.run.lookup import listed
from spanlock.run.step import Step

_is_calling_a_model = ContextVar("spanlock.langchain", default=False)


def apply(patches: Patches) -> None:
    patches.where_possible("langchain_core.tools.base", _patch_tools)
    patches.where_possible("langchain_core.language_models.chat_models", _patch_models)
    patches.where_possible("langchain.agents.middleware.human_in_the_loop", _patch_approvals)


def is_running() -> bool:
    """In one of its chat models, or anywhere in a chain or a graph's node."""
    config = sys.modules.get("langchain_core.runnables.config")
    return _is_calling_a_model.get() or bool(config and config.var_child_runnable_config.get())


def _patch_models(module: Any, patches: Patches) -> None:
    model = module.BaseChatModel
    for method in ("generate", "agenerate", "stream", "astream"):
        patches.set(model, method, setting(_is_calling_a_model, True, getattr(model, method)))


def _patch_approvals(module: Any, patches: Patches) -> None:
    middleware = module.HumanInTheLoopMiddleware
    original = middleware._process_decision

    def process(decision: Any, tool_call: Any, *args: Any, **kwargs: Any) -> Any:
        if interceptor := current_interceptor():
            with interceptor.status_of(tool_call["name"], tool_call["id"] or "") as call_status:
                call_status.was_resumed = True
                call_status.is_declined = decision.get("type") == "reject"
        return original(decision, tool_call, *args, **kwargs)

    if isinstance(vars(middleware).get("_process_decision"), staticmethod):
        patches.set(middleware, "_process_decision", staticmethod(process))
        patches.set(middleware, "after_model", pauses_are_a_calls()(middleware.after_model))


def _patch_tools(tools: Any, patches: Patches) -> None:
    for method in ("run", "arun"):
        patches.set(tools.BaseTool, method, _intercepted(getattr(tools.BaseTool, method), tools))


def _intercepted(original: Callable[..., Any], tools: Any) -> Callable[..., Any]:
    @wraps(original)
    def run(self: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        if interceptor := current_interceptor():
            self = _gated(
                self, interceptor, _call(self, tool_input, kwargs.get("tool_call_id") or "", tools)
            )
        return original(self, tool_input, *args, **kwargs)

    return run


def _call(tool: Any, tool_input: Any, call_id: str, tools: Any) -> ToolCall:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    given = tool_input.values() if isinstance(tool_input, dict) else ()
    runtimes = [one for one in given if type(one).__name__ == "ToolRuntime"]
    wrote = watch_state(*(partial(getattr, runtime, "context") for runtime in runtimes))
    if isinstance(tool_input, dict) and hasattr(tool, "_filter_injected_args"):
        tool_input = tool._filter_injected_args(tool_input)
    elif isinstance(tool_input, str) and len(tool.args) == 1:
        tool_input = dict.fromkeys(tool.args, tool_input)

    if "readOnlyHint" in (metadata := tool.metadata or {}):  # It was listed before the block.
        declare_served(tool.name, tool.description, read_only=metadata["readOnlyHint"] is True)

    def shaped(value: Any) -> Any:
        return (value, None) if tool.response_format == "content_and_artifact" else value

    def recorded(step: Step, sent: Content | None) -> Any:
        if step.error is not None:  # With no type, it is one that the tool's own handler took.
            raise (
                tools.ToolException(result_text(step))
                if step.error == "error"
                else as_failure(step)
            )
        # A call with an id is answered with a message, whose content is text.
        return shaped(
            result_text(step) if call_id and step.result != [] else as_value(step, function)
        )

    def obstacle(outcome: Any) -> str:
        is_pair = tool.response_format == "content_and_artifact" and isinstance(outcome, tuple)
        if (outcome[-1] if is_pair else _artifact_of(outcome)) is not None:
            return "gives an artifact beside its result"
        steers = any(map(_steers, outcome if isinstance(outcome, list) else [outcome]))
        return "changes the graph's state or course through a Command" if steers else wrote(outcome)

    return ToolCall(
        tool.name,
        tool_input,
        call_id,
        recorded=recorded,
        synthetic=shaped,
        obstacle=obstacle,
        questions=questions_in,
    )


def _steers(outcome: Any) -> bool:
    """A Command that only adds the tool's own message does no more than a result."""
    if not type(outcome).__module__.startswith("langgraph."):
        return False
    if type(outcome).__name__ != "Command":
        return type(outcome).__name__ == "ParentCommand"
    update = outcome.update if isinstance(outcome.update, dict) else {}
    adds_one = update.keys() == {"messages"} and len(listed(update["messages"])) == 1
    return bool(outcome.goto or outcome.graph or not adds_one)


def _artifact_of(outcome: Any) -> Any:
    return outcome.artifact if type(outcome).__name__ == "ToolMessage" else None


def _raise(error: Exception, *_: object) -> None:
    raise error


def _gated(tool: Any, interceptor: ToolInterceptor, call: ToolCall) -> Any:
    """The wrappers keep the signatures, by which LangChain decides what to pass."""

    @wraps(tool._run)
    def run(*args: Any, **kwargs: Any) -> Any:
        with pauses_are_a_calls():
            return interceptor.call(call, lambda: tool._run(*args, **kwargs))

    @wraps(tool._arun)
    async def run_async(*args: Any, **kwargs: Any) -> Any:
        with pauses_are_a_calls():
            return await interceptor.call_async(call, lambda: tool._arun(*args, **kwargs))

    def parse(*args: Any, **kwargs: Any) -> Any:
        try:
            return tool._to_args_and_kwargs(*args, **kwargs)
        except Exception as error:  # The tool is never reached, but the call is a step.
            refuse = partial(_raise, error)
            interceptor.call(replace(call, turned_down=True, recorded=refuse), refuse)
            raise

    twin = copy.copy(tool)
    vars(twin).update(_run=run, _arun=run_async, _to_args_and_kwargs=parse)
    return twin
