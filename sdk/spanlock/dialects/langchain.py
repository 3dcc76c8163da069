"""LangChain and LangGraph: the wrappers that OpenInference and OpenLLMetry pass through."""

from collections.abc import Mapping

from spanlock.dialects.call import Call
from spanlock.dialects.genai import documents, retrieval_args
from spanlock.dialects.library import Convention, Instrumentor, Package
from spanlock.dialects.openinference import KIND, switch_on
from spanlock.dialects.shapes.blocks import arguments, plain_result
from spanlock.dialects.shapes.messages import without_langchain_wrapper
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import content, mapping, structured
from spanlock.run.canonical import Json, as_data
from spanlock.run.lookup import dig, first, listed, text
from spanlock.run.notices import Unseen
from spanlock.run.span import Span

CONVENTION = Convention(["*langchain"])


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    if "traceloop.span.kind" in attributes or "gen_ai.operation.name" in attributes:
        _read_openllmetry(span, call)
        return
    kind = attributes.get("openinference.span.kind")
    if kind == "AGENT":
        # The instrumentor gives this kind to any node with "agent" in its name.
        call.kind = "plain"
    if kind not in ("LLM", "TOOL", "RETRIEVER"):
        return
    metadata = mapping(attributes.get("metadata"))
    call.agent = text(metadata, "lc_agent_name")
    if kind == "TOOL":
        call.call_id = text(metadata, "lc_tool_call_id")
        call.bare_args = True
        read_tool_message(
            as_data(attributes.get("output.value")), text(attributes, "tool.name"), call
        )
    elif kind == "LLM":
        schema = dig(
            mapping(attributes.get("llm.invocation_parameters")),
            "ls_structured_output_format",
            "schema",
        )
        schema = schema or dig(metadata, "ls_structured_output_format", "schema")
        if name := dig(schema, "function", "name") or dig(schema, "title"):
            call.output_tools = frozenset({str(name)})


def _read_openllmetry(span: Span, call: Call) -> None:
    attributes = span.attributes
    call.agent = text(attributes, "traceloop.association.properties.lc_agent_name")
    given = first(attributes, "traceloop.entity.input", "gen_ai.tool.call.arguments")
    returned = first(attributes, "traceloop.entity.output", "gen_ai.tool.call.result")
    operation = attributes.get("gen_ai.operation.name")
    if attributes.get("traceloop.span.kind") == "tool" or operation == "execute_tool":
        call.kind = "tool"
        call.call_id = text(attributes, "traceloop.association.properties.lc_tool_call_id")
        if isinstance(given := structured(given), Mapping) and "input_str" in given:
            call.args = arguments(first(given, "inputs", "input_str"))
            call.bare_args = given.get("inputs") is None
        if isinstance(returned := structured(returned), Mapping) and "output" in returned:
            call.result = content(returned["output"])
            read_tool_message(returned["output"], text(attributes, "traceloop.entity.name"), call)
    elif operation in ("retrieval", "vector_db_retrieve"):
        call.kind, call.name = "retrieval", text(attributes, "traceloop.entity.name")
        if (query := mapping(given).get("query")) is not None:
            call.args = retrieval_args(query)
        if "documents" in mapping(returned):
            call.result = documents(listed(mapping(returned)["documents"]))


def is_a_tool_message(raw: Json) -> bool:
    message = without_langchain_wrapper(raw)
    return isinstance(message, Mapping) and "tool_call_id" in message and "content" in message


def read_tool_message(output: Json, name: str, call: Call) -> None:
    """A ToolMessage, alone or in a `Command`, carries an id of its own that differs every run."""
    if isinstance(output, Mapping) and set(output) == {"output"}:  # As LangChain.js has it.
        output = output["output"]
    messages = listed(dig(output, "update", "messages")) or [output]
    message = without_langchain_wrapper(messages[-1])
    if is_a_tool_message(message):
        call.call_id = call.call_id or text(message, "tool_call_id")
        call.result = content(plain_result(message["content"]))
        if message.get("artifact") is not None:
            call.unseen = frozenset({Unseen.ARTIFACT(name)})
        if set(mapping(dig(output, "update"))) - {"messages"}:
            call.unseen |= {Unseen.STATE_UPDATE(name)}
        if message.get("status") == "error":
            call.error = call.error or "error"


def _is_openinferences(span: Span) -> bool:
    metadata = text(span.attributes, "metadata") if KIND in span.attributes else ""
    return any(mark in metadata for mark in ('"ls_', '"langgraph_', '"lc_'))


LIBRARIES = (
    Instrumentor(
        "openinference.instrumentation.langchain",
        recognises=_is_openinferences,
        sets_current_span=False,
    ),
    Instrumentor(
        "opentelemetry.instrumentation.langchain",
        marker_attributes=(
            "traceloop.association.properties.ls_provider",
            "traceloop.association.properties.langgraph_node",
        ),
    ),
    Package("langchain_core", switch_on("langchain", "LangChain")),
    Package(
        "langchain", rejection="User rejected the tool call for", context_types=("ToolRuntime",)
    ),
    Package(
        "langgraph", pauses=("GraphInterrupt", "NodeInterrupt"), context_types=("ToolRuntime",)
    ),
)
