"""LangSmith's runs, under the attributes that its SDK gives them when it exports OpenTelemetry."""

from collections.abc import Mapping

from spanlock.dialects import payloads
from spanlock.dialects.call import Call, CallKind
from spanlock.dialects.library import Convention, Instrumentor
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import as_literal, mapping, structured
from spanlock.run.canonical import Json
from spanlock.run.lookup import dig, text
from spanlock.run.span import Span

INSTRUMENTOR = "langsmith"
KIND = "langsmith.span.kind"
INPUTS, OUTPUTS = "gen_ai.prompt", "gen_ai.completion"
SETTINGS = "langsmith.invocation_params"
METADATA = "langsmith.metadata."

_KINDS: dict[str, CallKind] = {
    "llm": "model",
    "tool": "tool",
    "retriever": "retrieval",
    "embedding": "embedding",
}

CONVENTION = Convention(
    attributes=[KIND], settings=(SETTINGS,), request=(INPUTS,), response=(OUTPUTS,)
)


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    call.kind = call.kind or _KINDS.get(text(attributes, KIND).lower(), "plain")
    if not call.is_step:
        return
    given, returned = structured(attributes.get(INPUTS)), structured(attributes.get(OUTPUTS))
    call.agent = text(attributes, f"{METADATA}lc_agent_name")
    if call.kind == "model":
        call.name = text(attributes, f"{METADATA}ls_model_name")
        if given is not None or returned is not None:
            settings = mapping(attributes.get(SETTINGS))
            payloads.read_model(call, given or None, returned or None, settings, cache)
        return
    call.name = text(attributes, "gen_ai.tool.name") or span.name
    if given or returned:  # Content that is switched off is two empty objects.
        payloads.read_call(call, _bare(given, "input"), _bare(returned, "output"))


def _bare(value: Json, key: str) -> Json:
    """LangSmith stores only objects, and makes one of any other value."""
    is_wrapped = isinstance(value, Mapping) and len(value) == 1 and key in value
    inner = dig(value, key) if is_wrapped else value
    return as_literal(inner) if key == "input" else inner


LIBRARIES = (
    Instrumentor(
        INSTRUMENTOR,
        "Unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS, and export runs with their "
        "inputs and outputs.",
        marker_attributes=(KIND,),
    ),
)
