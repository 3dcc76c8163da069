"""pydantic-ai's function tools. Its MCP tools are pinned by the MCP adapter."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import wraps
from importlib import import_module
from typing import Any

from spanlock.adapters.interception import ToolCall, current_interceptor
from spanlock.adapters.outcomes import as_failure, as_value, result_text
from spanlock.adapters.state import watch_state
from spanlock.patches import Patches
from spanlock.run.content import Content
from spanlock.run.lookup import listed
from spanlock.run.step import Step

_RETRY_ADVICE = "\n\nFix the errors and try again."  # Older versions add this by themselves.
_WRAPPED_FAILURES = {
    "ToolRetryError": "ModelRetry",
    "ToolFailedError": "ToolFailed",
    "error": "ModelRetry",
}
_is_running = ContextVar("spanlock.pydantic_ai", default=False)


def apply(patches: Patches) -> None:
    patches.where_possible("pydantic_ai.toolsets.function", _patch_tools)
    patches.where_possible("pydantic_ai.agent", _patch_agent)


def is_running() -> bool:
    return _is_running.get()


def _patch_agent(module: Any, patches: Patches) -> None:
    """Every way to run an agent goes through `iter`."""
    original = module.Agent.iter

    @asynccontextmanager
    async def iterate(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        interceptor, answers = current_interceptor(), kwargs.get("deferred_tool_results")
        if interceptor and answers:
            for call_id in answers.approvals:
                with interceptor.status_of("", call_id) as call_status:
                    call_status.was_resumed = True
        was_running = _is_running.get()
        _is_running.set(True)
        try:
            async with original(*args, **kwargs) as run:
                yield run
        finally:
            _is_running.set(was_running)  # A stream may be closed in another context.

    patches.set(module.Agent, "iter", wraps(original)(iterate))


def _patch_tools(module: Any, patches: Patches) -> None:
    toolset = module.FunctionToolset
    exceptions = import_module("pydantic_ai.exceptions")
    original = toolset.call_tool

    async def call_tool(
        self: Any, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any
    ) -> Any:
        if (interceptor := current_interceptor()) is None:
            return await original(self, name, tool_args, ctx, tool)
        function = getattr(self.tools.get(name), "function", None)
        takes_context = getattr(self.tools.get(name), "takes_ctx", True)
        wrote = watch_state(lambda: ctx.deps if takes_context else None)

        def recorded(step: Step, sent: Content | None) -> Any:
            if step.error is None:
                return as_value(
                    step, function, sent if step.instrumentor == "pydantic-ai" else None
                )
            # The span shows the exception that the framework made of the tool's own.
            own = getattr(
                exceptions, _WRAPPED_FAILURES.get(step.error.rpartition(".")[2], ""), None
            )
            raise own(result_text(step).removesuffix(_RETRY_ADVICE)) if own else as_failure(step)

        call = ToolCall(
            name,
            tool_args,
            ctx.tool_call_id or "",
            recorded=recorded,
            relayed=True,
            obstacle=lambda outcome: _obstacle(outcome) or wrote(outcome),
        )
        return await interceptor.call_async(
            call, lambda: original(self, name, tool_args, ctx, tool)
        )

    patches.set(toolset, "call_tool", call_tool)


def _obstacle(outcome: Any) -> str:
    if type(outcome).__name__ == "ToolReturn":
        if outcome.content or outcome.metadata is not None:
            return "gives content or metadata beside its result, in a ToolReturn"
        outcome = outcome.return_value
    is_media = any(type(item).__module__ == "pydantic_ai.messages" for item in listed(outcome))
    return "gives the model a file or a picture" if is_media else ""
