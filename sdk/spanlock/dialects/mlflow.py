"""MLflow Tracing, which keeps each call's inputs and outputs whole, and every attribute as JSON."""

from collections.abc import Mapping

from spanlock.dialects import bodies, langchain, payloads
from spanlock.dialects.call import Call, CallKind
from spanlock.dialects.genai import documents, retrieval_args
from spanlock.dialects.library import Convention, Instrumentor, Package
from spanlock.dialects.openinference import TRACE_THE_MODEL
from spanlock.dialects.operations import add_operation
from spanlock.dialects.shapes.blocks import arguments
from spanlock.dialects.shapes.params import read_usage
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import content, decoded, mapping, structured
from spanlock.run.canonical import Json
from spanlock.run.lookup import text
from spanlock.run.span import Span

TYPE = "mlflow.spanType"
_KINDS: dict[str, CallKind] = {
    "CHAT_MODEL": "model",
    "LLM": "model",
    "TOOL": "tool",
    "RETRIEVER": "retrieval",
    "EMBEDDING": "embedding",
    "AGENT": "agent",
}
_OPERATIONS = ("GUARDRAIL", "RERANKER", "MEMORY")

CONVENTION = Convention(
    attributes=[TYPE],
    settings=("invocation_params",),
    request=("mlflow.spanInputs",),
    response=("mlflow.spanOutputs",),
)


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    kind = str(decoded(attributes[TYPE]))
    call.kind = call.kind or _KINDS.get(kind)
    if not call.is_step and kind not in _OPERATIONS:
        return
    given, returned = (_value(span, key) for key in ("mlflow.spanInputs", "mlflow.spanOutputs"))
    if not call.is_step:
        add_operation(call, kind.lower(), span.name, only_reads=kind != "MEMORY")
        return
    call.agent = text(mapping(attributes.get("metadata")), "lc_agent_name")
    if call.kind == "model":
        settings = mapping(attributes.get("invocation_params"))  # LangChain's are apart.
        bodies.read_request(call, {**settings, **mapping(given)}, cache)
        bodies.read_response(call, mapping(returned))
        if call.prompt is None or call.output is None:
            payloads.read_model(call, given, returned, settings, cache)
        usage = mapping(attributes.get("mlflow.chat.tokenUsage"))
        call.usage = read_usage(usage.get("input_tokens"), usage.get("output_tokens"))
        call.withheld = True  # In a shape that nothing here reads, this is still a call.
    elif call.kind == "embedding":
        call.name = text(mapping(given), "model")
        call.args = None if given is None else content(mapping(given).get("input", given))
    else:
        call.name, is_search = span.name, call.kind == "retrieval"
        if given is not None:
            call.args = retrieval_args(given) if is_search else arguments(given)
            call.bare_args = not isinstance(given, Mapping)
        if returned is not None:
            call.result = documents(returned) if is_search else content(returned)
            langchain.read_tool_message(returned, call.name, call)


def _value(span: Span, key: str) -> Json:
    raw = span.attributes.get(key)
    value = structured(raw)  # This notices one that was cut short.
    return decoded(raw) if value is raw else value


LIBRARIES = (
    Instrumentor(
        "mlflow",
        f"Its span has no inputs or no outputs. {TRACE_THE_MODEL}",
        marker_attributes=(TYPE,),
    ),
    Package("mlflow", decorates_tools=True),
)
