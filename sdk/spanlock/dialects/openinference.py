"""OpenInference, the convention of Arize Phoenix's instrumentors."""

import re
from collections.abc import Mapping

from spanlock.dialects import bodies
from spanlock.dialects.call import Call, CallKind
from spanlock.dialects.genai import documents, retrieval_args, tool_output
from spanlock.dialects.library import Convention, Instrumentor, Package
from spanlock.dialects.operations import add_operation
from spanlock.dialects.shapes.blocks import arguments
from spanlock.dialects.shapes.messages import as_choices, read_message
from spanlock.dialects.shapes.params import read_params, read_usage
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import (
    TruncatedError,
    content,
    is_placeholder,
    mapping,
    numbered,
    structured,
)
from spanlock.run.canonical import Json
from spanlock.run.content import HIDDEN
from spanlock.run.lookup import dig, first, listed, text
from spanlock.run.message import TOOL_CALL, Message
from spanlock.run.notices import Unseen
from spanlock.run.span import Attributes, Span

KIND = "openinference.span.kind"
INPUT_MESSAGES = "llm.input_messages."

UNHIDE = "Unset the OPENINFERENCE_HIDE_* variables and TraceConfig's hide_* options."
AS_DICTS = "Pass messages as dicts: its instrumentor cannot read the SDK's own objects."
TRACE_THE_MODEL = (
    "To see the model, instrument its client too (for OpenAI's: pip install "
    "openinference-instrumentation-openai, then OpenAIInstrumentor().instrument())."
)
NOTHING_TRACED = (
    "Call the agent inside the block. If its model is not reached over HTTP, or the run comes from "
    "traces, switch on your framework's OpenTelemetry tracing (pydantic-ai: "
    "Agent.instrument_all()), or install an instrumentor (pip install "
    "openinference-instrumentation-openai, then OpenAIInstrumentor().instrument()), or mark your "
    "code with @spanlock.tool and spanlock.step()."
)

_KINDS: dict[str, CallKind] = {
    "LLM": "model",
    "TOOL": "tool",
    "RETRIEVER": "retrieval",
    "EMBEDDING": "embedding",
    "AGENT": "agent",
}
_FLATTENED_ITEMS = frozenset({"message", "function_call", "custom_tool_call", "reasoning"})
_NOT_FLATTENED = re.compile(
    r'"(?:type": ?"(?:file|input_file|input_audio|(?!function_call"|custom_tool_call")\w+_call)"'
    r'|(?:refusal|reasoning_content)": ?")'
)
_OBJECT_REPR = re.compile(r"<[^\n]{1,200} at 0x[0-9a-fA-F]+>")
_STORED_PROMPT = ("prompt.id", "llm.prompt_template.version")
_RESPONSE_IDS = (
    ("id",),
    ("response_id",),
    ("raw", "id"),
    ("generations", 0, 0, "message", "kwargs", "response_metadata", "id"),
)


def switch_on(library: str, instrumentor: str) -> str:
    return (
        f"pip install openinference-instrumentation-{library.replace('_', '-')}, then "
        f"openinference.instrumentation.{library}.{instrumentor}Instrumentor().instrument()"
    )


def _lost_its_kind(span: Span) -> bool:
    """An attribute limit may have cut it off."""
    return (
        span.dropped > 0
        and any(key.startswith("llm.") for key in span.attributes)
        and "llm.request.type" not in span.attributes
    )


CONVENTION = Convention(
    attributes=[KIND],
    matches=_lost_its_kind,
    settings=("llm.invocation_parameters",),
    request=(
        *("input.value", INPUT_MESSAGES, "llm.tools", "llm.tools.", "llm.prompts", "llm.prompts."),
        *("llm.prompt_template.variables", "embedding.embeddings.", "reranker.input_documents."),
    ),
    response=(
        *("output.value", "llm.output_messages.", "llm.choices.", "llm.function_call"),
        *("retrieval.documents.", "reranker.output_documents."),
    ),
)


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    call.kind = call.kind or _KINDS.get(str(attributes.get(KIND, "LLM")).upper(), "plain")
    if call.kind == "agent":
        call.name = call.name or text(attributes, "agent.name") or span.name
    if not call.is_step:
        _read_operation(span, call)
        return
    if call.kind == "model":
        _read_model(attributes, call, cache)
    elif call.kind == "tool":
        _read_tool(span, call)
    elif call.kind == "retrieval":
        call.name = span.name
        if (query := attributes.get("input.value")) is not None:
            call.args = retrieval_args(query)
        found = [dig(item, "document") for item in numbered(attributes, "retrieval.documents.")]
        hidden = is_placeholder(attributes.get("output.value")) and not found
        call.result = HIDDEN if hidden else documents(found)
    else:
        _read_embedding(attributes, call)
    for side in ("input", "output"):
        _check_whole(attributes, side)


def _read_operation(span: Span, call: Call) -> None:
    attributes, kind = span.attributes, text(span.attributes, KIND).upper()
    returned = attributes.get("output.value")
    if kind in ("GUARDRAIL", "DECISION"):
        model = text(attributes, "decision.request.model_name", "decision.model_name")
        args = content({"model": model}) if model else None
        add_operation(call, kind.lower(), span.name, args, content(tool_output(returned)))
    elif kind == "RERANKER":
        keys = {"query": "query", "model": "model_name", "top_k": "top_k"}
        given = {name: attributes.get(f"reranker.{key}") for name, key in keys.items()}
        args = content({name: value for name, value in given.items() if value is not None})
        ranked = [
            dig(item, "document") for item in numbered(attributes, "reranker.output_documents.")
        ]
        add_operation(call, "reranker", span.name, args, documents(ranked), "retrieval")
    elif kind == "PROMPT" and any(named := [*map(attributes.get, _STORED_PROMPT)]):
        add_operation(call, "prompt", span.name).note_prompt(*named)
    elif kind not in ("CHAIN", "AGENT") and numbered(attributes, "llm.output_messages."):
        call.unread_calls = KIND


def message_of(raw: Json) -> list[Message]:
    message = dict(dig(raw, "message"))
    if contents := listed(message.pop("contents", None)):
        # Where both are set, `content` repeats the text of `contents`.
        blocks = [block for item in contents if (block := _block(item))]
        if message.get("role") != "tool" or "content" not in message:
            message["content"] = blocks or message.get("content")
    calls = [dig(item, "tool_call") for item in listed(message.pop("tool_calls", None))]
    if name := message.get("function_call_name"):
        calls.append({"name": name, "arguments": message.get("function_call_arguments_json")})
    calls = calls or [call for item in contents if (call := dig(item, "tool_call"))]
    return read_message({**message, "tool_calls": calls})


def _block(item: Json) -> Json:
    block = dig(item, "message_content")
    return None if block is None or block.get("type") == "tool_use" else block


def _check_whole(attributes: Attributes, side: str) -> None:
    """A length limit leaves no mark but JSON that breaks off."""
    value = attributes.get(f"{side}.value")
    is_json = attributes.get(f"{side}.mime_type") == "application/json"
    if is_json and isinstance(value, str) and value[:1] in ("{", "[") and value[-1] not in "]}\n":
        structured(value)
        raise TruncatedError


def _read_model(attributes: Attributes, call: Call, cache: PromptCache) -> None:
    settings = mapping(attributes.get("llm.invocation_parameters"))
    call.name = text(settings, "model") or text(
        attributes, "llm.request.model_name", "llm.model_name"
    )
    if call.params is None and "llm.invocation_parameters" in attributes:
        call.params = read_params(settings)
    elif call.params is None:
        call.unseen |= {Unseen.PARAM("temperature")}
    call.finish_reason = text(attributes, "llm.finish_reason")
    call.usage = read_usage(
        attributes.get("llm.token_count.prompt"),
        attributes.get("llm.token_count.completion"),
        attributes.get("llm.cost.total"),
    )
    call.note_prompt(*map(attributes.get, _STORED_PROMPT))
    response = mapping(attributes.get("output.value"))
    bodies.read_outcome(call, response)
    call.usage = call.usage or read_usage(
        dig(response, "usage", "prompt_tokens"), dig(response, "usage", "completion_tokens")
    )
    if call.instrumentor.endswith(("openai", "openai_agents", "litellm")):
        _read_what_is_not_flattened(attributes, response, call, cache)
    call.prompt = call.prompt or cache.from_flat(attributes, INPUT_MESSAGES, message_of)
    if call.prompt is None and (
        prompts := listed(attributes.get("llm.prompts")) or numbered(attributes, "llm.prompts.")
    ):
        texts = [dig(prompt, "prompt", "text") or prompt for prompt in prompts]
        call.prompt = cache.extend(
            None, [message for item in texts for message in read_message(item)]
        )
    if schemas := [dig(tool, "tool", "json_schema") for tool in numbered(attributes, "llm.tools.")]:
        call.tools = cache.tools(schemas)
    elif call.prompt is not None and Unseen.TOOLS() not in call.unseen:
        call.tools = call.tools or cache.tools(listed(first(settings, "tools", "functions")))

    turns = [message_of(raw) for raw in numbered(attributes, "llm.output_messages.")]
    if turns and call.output is None:
        call.output = as_choices(turns, several=(call.params or {}).get("n", 1) != 1)
    if "generations" in response and not call.asks_for_tools:
        _read_calls_that_were_left_out(response, call)
    ids = (dig(response, *path) for path in _RESPONSE_IDS)
    call.response_id = next((found for found in ids if isinstance(found, str)), "")
    if call.output is None:
        _read_unflattened_output(attributes, response, call)
    if call.prompt is None and (request := mapping(attributes.get("input.value"))).get("model"):
        bodies.read_request(call, request, cache)
    # In a shape that nothing here reads, this is still a call, and must leave a gap.
    is_unread = call.prompt is None and call.output is None
    call.withheld |= is_unread and "input.value" in attributes and "output.value" in attributes


def _read_what_is_not_flattened(
    attributes: Attributes, response: Mapping[str, Json], call: Call, cache: PromptCache
) -> None:
    """The flattened messages leave out files, refusals, reasoning and built-in tools' calls."""
    items = [dig(item, "type") for item in listed(response.get("output"))]
    message = mapping(dig(response, "choices", 0, "message"))
    if (
        set(items) - _FLATTENED_ITEMS
        or first(message, "refusal", "reasoning_content")
        or dig(response, "output", -1, "content", 0, "refusal")
    ):
        bodies.read_response(call, response)
    given = attributes.get("input.value")
    if isinstance(given, str) and _NOT_FLATTENED.search(given):
        request = structured(given)
        if isinstance(request, list):
            request = {"input": request, "instructions": response.get("instructions")}
        bodies.read_request(call, request, cache)


def _read_calls_that_were_left_out(response: Mapping[str, Json], call: Call) -> None:
    """The flattened message has only those that LangChain has parsed."""
    if message := dig(response, "generations", 0, 0, "message"):
        whole = bodies.choices_of([message])
        call.output = whole if whole[0].parts_of(TOOL_CALL) else call.output


def _read_unflattened_output(
    attributes: Attributes, response: Mapping[str, Json], call: Call
) -> None:
    if "choices" in response or "candidates" in response:
        bodies.read_response(call, response)
    elif generation := dig(response, "generations", 0, 0, "text"):
        call.output = bodies.choices_of([generation])
    elif call.prompt and not response and isinstance(value := attributes.get("output.value"), str):
        # Of a stream, some keep only its repr.
        call.output = None if _OBJECT_REPR.fullmatch(value) else bodies.choices_of([value])


def _read_tool(span: Span, call: Call) -> None:
    attributes = span.attributes
    call.name = call.name or text(attributes, "tool.name") or span.name
    call.call_id = call.call_id or text(attributes, "tool.id", "tool_call.id")
    if call.args is None and (raw := attributes.get("input.value")) is not None:
        call.args = arguments(raw)
    if call.result is None and "output.value" in attributes:
        call.result = content(tool_output(attributes["output.value"]))


def _read_embedding(attributes: Attributes, call: Call) -> None:
    call.name = text(attributes, "embedding.model_name", "llm.model_name")
    call.usage = read_usage(attributes.get("llm.token_count.prompt"), None)
    items = numbered(attributes, "embedding.embeddings.")
    texts = [found for item in items if (found := dig(item, "embedding", "text")) is not None]
    if texts:
        call.args = HIDDEN if any(map(is_placeholder, texts)) else content(texts)
    elif is_placeholder(attributes.get("input.value")):
        call.args = HIDDEN


LIBRARIES = (
    Instrumentor(
        "openinference", f"{UNHIDE} For a large image, raise OPENINFERENCE_BASE64_IMAGE_MAX_LENGTH."
    ),
    Instrumentor(
        "openinference.instrumentation",
        recognises=lambda span: KIND in span.attributes,
        is_whole_name=True,
    ),
    Instrumentor(
        "openinference.instrumentation.groq",
        "Its instrumentor records no streamed response: leave stream= off, or use "
        f"opentelemetry-instrumentation-groq. {UNHIDE}",
    ),
    Instrumentor(
        "litellm",
        "LiteLLM's own spans leave out tool calls. In their place, pip install "
        "openinference-instrumentation-litellm, then LiteLLMInstrumentor().instrument().",
    ),
    Instrumentor(
        "semantic_kernel",
        "Set SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE=true. Its model "
        f"spans have no content even then. {TRACE_THE_MODEL}",
    ),
    Package("openinference", decorates_tools=True),
    Package("openai", switch_on("openai", "OpenAI"), is_client=True),
)
