"""OpenLLMetry (Traceloop): its decorators, and its older, flattened messages."""

from collections.abc import Mapping

from spanlock.dialects.call import Call, CallKind
from spanlock.dialects.library import Convention, Instrumentor, Package
from spanlock.dialects.openinference import AS_DICTS
from spanlock.dialects.shapes.blocks import arguments
from spanlock.dialects.shapes.messages import as_choices, read_message
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import content, decoded, numbered, structured
from spanlock.run.canonical import Json, as_data
from spanlock.run.lookup import dig, first, text
from spanlock.run.message import Message
from spanlock.run.notices import Unseen
from spanlock.run.span import Span

_TRACE_CONTENT = "Set TRACELOOP_TRACE_CONTENT=true."
_REQUEST_KINDS: dict[str, CallKind] = {
    "chat": "model",
    "completion": "model",
    "embedding": "embedding",
}

CONVENTION = Convention(
    attributes=["llm.request.type", "traceloop.span.kind", "gen_ai.prompt.0.content"],
    request=("gen_ai.prompt.", "llm.request.functions.", "traceloop.entity.input"),
    response=("gen_ai.completion.", "traceloop.entity.output"),
)


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    entity = attributes.get("traceloop.span.kind")
    if entity == "agent":
        call.kind, call.name = "agent", text(attributes, "traceloop.entity.name")
    elif entity == "tool":
        _read_tool(span, call)
    elif entity is None:
        call.kind = call.kind or _REQUEST_KINDS.get(text(attributes, "llm.request.type") or "chat")
    if call.kind == "embedding":
        if texts := [dig(item, "content") for item in numbered(attributes, "gen_ai.prompt.")]:
            call.args = content(texts)
    elif call.kind == "model":
        call.prompt = call.prompt or cache.from_flat(attributes, "gen_ai.prompt.", _message)
        named = map(attributes.get, ("traceloop.prompt.key", "traceloop.prompt.version"))
        call.note_prompt(*named)
        if functions := numbered(attributes, "llm.request.functions."):
            call.tools = cache.tools(functions)
        if span.instrumentor.endswith("ollama"):
            _note_what_ollamas_spans_lack(span, call)
        choices = [
            item for item in numbered(attributes, "gen_ai.completion.") if isinstance(item, Mapping)
        ]
        call.finish_reason = str(dig(choices, 0, "finish_reason") or "")
        said = [_message(item) for item in choices if "content" in item or "tool_calls" in item]
        if said and call.output is None:
            count = decoded(first(attributes, "gen_ai.request.n", "gen_ai.request.choice.count"))
            call.output = as_choices(said, several=count not in (None, 1))


def _note_what_ollamas_spans_lack(span: Span, call: Call) -> None:
    if call.tools:
        call.unseen |= {Unseen.UNANSWERED_REQUESTS()}
    if span.attributes.get("llm.request.type") == "completion":
        call.unseen |= {Unseen.SYSTEM_PROMPT()}


def _message(raw: Json) -> list[Message]:
    """Content that was not text is there as JSON, down to an empty string."""
    body = raw.get("content")
    if body in ('""', "null"):
        return read_message({**raw, "content": ""})
    blocks = as_data(body)
    if raw.get("role") == "thinking":
        return read_message({"role": "assistant", "reasoning_content": body})
    if raw.get("role") != "tool" and isinstance(blocks, list) and dig(blocks, 0, "type"):
        return read_message({**raw, "content": blocks})
    return read_message(raw)


def _read_tool(span: Span, call: Call) -> None:
    attributes = span.attributes
    call.kind = "tool"
    call.name = text(attributes, "gen_ai.tool.name", "traceloop.entity.name")
    given = structured(attributes.get("traceloop.entity.input"))
    if call.args is None and given is not None:
        if isinstance(given, Mapping) and set(given) == {"args", "kwargs"}:
            given = {"args": given["args"], **given["kwargs"]} if given["args"] else given["kwargs"]
        call.args = arguments(given)
    if call.result is None and "traceloop.entity.output" in attributes:
        call.result = content(decoded(attributes["traceloop.entity.output"]))


LIBRARIES = (
    Instrumentor("opentelemetry.instrumentation.", _TRACE_CONTENT),
    Instrumentor("opentelemetry.instrumentation.groq", f"{_TRACE_CONTENT} {AS_DICTS}"),
    Instrumentor("traceloop", _TRACE_CONTENT, marker_attributes=("llm.request.type",)),
    Package("traceloop", decorates_tools=True),
)
