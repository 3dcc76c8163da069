"""LlamaIndex under OpenInference."""

from typing import Any

from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention, Instrumentor, Package
from spanlock.dialects.openinference import KIND, switch_on
from spanlock.dialects.shapes.blocks import arguments, plain_result
from spanlock.dialects.shapes.params import OFTEN_UNSEEN
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import content, mapping
from spanlock.run.lookup import text
from spanlock.run.notices import Unseen
from spanlock.run.span import Span

CONVENTION = Convention(["*llama_index"])


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    kind = attributes.get("openinference.span.kind")
    if kind == "LLM":
        call.unseen = OFTEN_UNSEEN | {Unseen.PARAM("temperature")}
        if "._prepare_" in span.name:
            call.kind = "plain"
    elif kind == "AGENT":
        call.kind = "plain"  # It is named after a class and method, not after the agent.
    elif kind == "TOOL":
        given = mapping(attributes.get("input.value"))
        if given and set(given) <= {"args", "kwargs"}:
            named = {key: item for key, item in given.get("kwargs", {}).items() if key != "ctx"}
            call.args = arguments({**named, "args": given["args"]} if given.get("args") else named)
        returned = mapping(attributes.get("output.value"))
        if "raw_output" in returned:
            blocks = returned.get("blocks")
            call.result = content(
                plain_result(blocks) if blocks else returned.get("content", returned["raw_output"])
            )
            if returned.get("is_error"):
                call.error = call.error or "error"


def stored_in(context: Any) -> object:
    """A workflow's store, if it is in memory. Its public ways in must all be awaited."""
    state = context.store._memory_storage.load_sync().data
    return state, getattr(state, "_data", None)


def _recognises(span: Span) -> bool:
    settings = text(span.attributes, "llm.invocation_parameters")
    is_like_it = "context_window" in settings or span.name.startswith("FunctionTool.")
    return is_like_it and KIND in span.attributes


LIBRARIES = (
    Instrumentor(
        "openinference.instrumentation.llama_index",
        recognises=_recognises,
        control_tools=("handoff",),
    ),
    Package("llama_index.core", switch_on("llama_index", "LlamaIndex"), context_types=("Context",)),
    Package(
        "workflows",
        context_types=("Context",),
        context_state=stored_in,
        pauses=("results.WaitingForEvent",),
    ),
)
