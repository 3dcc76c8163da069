"""The OpenTelemetry GenAI conventions, with content in attributes, span events or log records."""

import re
from collections.abc import Mapping

from spanlock.dialects import genai_events
from spanlock.dialects.bodies import choices_of, read_outcome
from spanlock.dialects.call import Call, CallKind
from spanlock.dialects.library import CAPTURE_CONTENT, Convention, Instrumentor, Package
from spanlock.dialects.operations import add_operation
from spanlock.dialects.shapes.blocks import arguments, plain_result
from spanlock.dialects.shapes.leaves import without_volatile
from spanlock.dialects.shapes.messages import joined, read_messages
from spanlock.dialects.shapes.params import OFTEN_UNSEEN, genai_usage, read_params
from spanlock.dialects.shapes.prompts import PromptCache, are_whole_instructions, are_whole_tools
from spanlock.dialects.shapes.standard import standard_messages
from spanlock.dialects.shapes.values import content, decoded, structured
from spanlock.run.canonical import Json, as_data, jsonable
from spanlock.run.content import HIDDEN, Content
from spanlock.run.lookup import first, listed, text
from spanlock.run.notices import Cause, Unseen
from spanlock.run.span import Attributes, Span
from spanlock.run.step import cut_off_by

DETAILS_EVENT = "gen_ai.client.inference.operation.details"

_KINDS: dict[str, CallKind] = {
    "chat": "model",
    "text_completion": "model",
    "generate_content": "model",
    "embeddings": "embedding",
    "retrieval": "retrieval",
    "execute_tool": "tool",
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
}

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_SYSTEM, _TOOLS = "gen_ai.system_instructions", "gen_ai.tool.definitions"
_MAY_HAVE_ENDED_EARLY = re.compile(r'"finish_reason": ?"(?!stop"|tool_call)')
_CALL_ATTRIBUTES = (_OUTPUT, "gen_ai.completion.0.content", "gen_ai.tool.call.arguments")

CONVENTION = Convention(
    ["*"],
    settings=("gen_ai.request.",),
    request=(
        *(_INPUT, _SYSTEM, _TOOLS, "gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text"),
        *("gen_ai.prompt", "gen_ai.prompt.variables", "gen_ai.prompt.variable."),
        *genai_events.ROLES,
    ),
    response=(
        *(_OUTPUT, "gen_ai.completion", "gen_ai.tool.call.result", "gen_ai.retrieval.documents"),
        *("gen_ai.memory.records", genai_events.CHOICE),
    ),
)


def read(span: Span, call: Call, cache: PromptCache) -> None:
    call.kind = call.kind or _kind(span.attributes)
    if call.kind in (None, "plain"):
        _read_operation(span, call)
        return
    attributes = _with_details(span) if span.events else span.attributes
    if call.kind == "agent":
        _read_agent(span, attributes, call, cache)
        return
    call.agent = call.agent or _agent_name(attributes)
    if call.kind == "tool":
        _read_tool(span, attributes, call)
    elif call.kind == "retrieval":
        _read_retrieval(attributes, call)
    elif call.kind in ("model", "embedding"):
        call.name = call.name or text(attributes, "gen_ai.request.model", "gen_ai.response.model")
        call.usage = call.usage or genai_usage(attributes)
        if call.kind == "model":
            _read_model(span, attributes, call, cache)
        elif call.args is None and (raw := attributes.get("gen_ai.input.messages")):
            parts = [part for message in read_messages(structured(raw)) for part in message.parts]
            readable = all(part.content.readable for part in parts)
            call.args = content([part.content.value for part in parts]) if readable else HIDDEN


def _kind(attributes: Attributes) -> CallKind | None:
    if operation := attributes.get("gen_ai.operation.name"):
        return _KINDS.get(str(operation), "plain")
    # Spans from before the operation's name was required.
    if "gen_ai.tool.name" in attributes:
        return "tool"
    if "gen_ai.request.model" in attributes or "gen_ai.input.messages" in attributes:
        return "model"
    return None


def _read_operation(span: Span, call: Call) -> None:
    attributes = span.attributes
    operation = text(attributes, "gen_ai.operation.name")
    if "memory" in operation:
        keys = {"store": "store.id", "record": "record.id", "query": "query.text"}
        given = {name: attributes.get(f"gen_ai.memory.{key}") for name, key in keys.items()}
        # A record that was made just now has a new id in each run.
        args = {name: without_volatile(value) for name, value in given.items() if value is not None}
        records = attributes.get("gen_ai.memory.records")
        found = None if records is None else documents(structured(records))
        if operation.startswith("search"):
            add_operation(call, operation, operation, content(args), found, "retrieval")
        else:
            written = {"records": found.value} if found and found.readable else {}
            add_operation(call, operation, operation, content(args | written), only_reads=False)
    elif operation == "plan" or "guardrail" in operation or "rerank" in operation:
        add_operation(call, operation, text(attributes, "gen_ai.guardrail.name"))
    elif operation and any(key in attributes for key in _CALL_ATTRIBUTES):
        call.unread_calls = "gen_ai.operation.name"


def _with_details(span: Span) -> Attributes:
    details: dict[str, Json] = {}
    for event in span.events:
        if event.name == DETAILS_EVENT:
            details.update(event.attributes)
            if isinstance(event.body, Mapping):
                details.update(event.body)
    return {**details, **span.attributes} if details else span.attributes


def _agent_name(attributes: Attributes) -> str:
    if "gen_ai.agent.name" not in attributes and "gen_ai.workflow.name" not in attributes:
        return ""
    name = text(attributes, "gen_ai.agent.name", "gen_ai.workflow.name")
    return "" if name == attributes.get("gen_ai.agent.id") else name


def _read_agent(span: Span, attributes: Attributes, call: Call, cache: PromptCache) -> None:
    call.name = call.name or _agent_name(attributes)
    if span.dropped and "gen_ai.operation.name" in attributes:
        call.flaw = Cause.DROPPED
    call.params = jsonable(read_params(attributes, "gen_ai.request."))
    instructions = attributes.get("gen_ai.system_instructions")
    call.instructions = call.instructions or cache.instructions(instructions)
    if (raw := attributes.get("gen_ai.tool.definitions")) is not None:
        call.tools = cache.tools(raw)


def _read_model(span: Span, attributes: Attributes, call: Call, cache: PromptCache) -> None:
    call.response_id = call.response_id or text(attributes, "gen_ai.response.id")
    reasons = attributes.get("gen_ai.response.finish_reasons")
    if reasons := reasons if type(reasons) in (tuple, list) else listed(as_data(reasons)):
        is_telling = not call.finish_reason or cut_off_by(str(reasons[0]))
        call.finish_reason = str(reasons[0]) if is_telling else call.finish_reason
    if call.params is None:
        call.params = read_params(attributes, "gen_ai.request.")
        # With none at all, nothing shows that this instrumentor records any.
        unseen = OFTEN_UNSEEN if call.params else OFTEN_UNSEEN | {Unseen.PARAMS()}
        call.unseen = call.unseen | unseen if call.unseen else unseen
    if output_type := attributes.get("gen_ai.output.type"):
        call.params.setdefault("response_format", output_type)
    if call.output is None and (raw := attributes.get("gen_ai.output.messages")) is not None:
        _read_output(raw, call, call.params.get("n", 1) != 1)
    if call.tools is None and (raw := attributes.get(_TOOLS)) is not None:
        call.tools = cache.tools(raw)
        call.read_whole += (_TOOLS,) if type(raw) is str and are_whole_tools(raw) else ()
    system = attributes.get(_SYSTEM)
    if call.prompt is None and (raw := attributes.get(_INPUT)) is not None:
        call.prompt = cache.from_json(cache.instructions(system), raw)
        call.read_whole += (_INPUT,) if cache.was_standard else ()
        call.read_whole += (
            (_SYSTEM,) if type(system) is str and are_whole_instructions(system) else ()
        )
    if "gen_ai.prompt.name" in attributes or "gen_ai.prompt.version" in attributes:
        named = map(attributes.get, ("gen_ai.prompt.name", "gen_ai.prompt.version"))
        call.note_prompt(*named)
    if call.prompt is None or call.output is None:
        genai_events.read_model(span.events, system, call, cache)


def _read_output(raw: Json, call: Call, several_choices: bool) -> None:
    if several_choices:
        call.output = choices_of(listed(structured(raw)))
    else:  # Several messages are then the items of one turn.
        standard = standard_messages(raw)
        call.read_whole += (_OUTPUT,) if standard else ()
        call.output = (joined(standard or read_messages(structured(raw), "assistant")),)
    if type(raw) is not str or _MAY_HAVE_ENDED_EARLY.search(raw):
        read_outcome(call, structured(raw))


def _read_tool(span: Span, attributes: Attributes, call: Call) -> None:
    call.name = call.name or text(attributes, "gen_ai.tool.name") or span.name.split(" ")[-1]
    call.call_id = call.call_id or text(attributes, "gen_ai.tool.call.id")
    if call.args is None and (raw := attributes.get("gen_ai.tool.call.arguments")) is not None:
        call.args = arguments(raw)
        structured(raw)  # Arguments are JSON, so this notices a value that was cut short.
    if call.result is None and "gen_ai.tool.call.result" in attributes:
        call.result = content(tool_output(attributes["gen_ai.tool.call.result"]))


def tool_output(raw: Json) -> Json:
    """A result without its content blocks, or the quotes of a JSON-encoded string."""
    if isinstance(raw, str) and raw[:1] == '"':
        return decoded(raw)
    if isinstance(raw, str) and raw[:1] == "{":  # Blocks come as a list.
        return raw
    data = as_data(raw)
    plain = plain_result(data)
    return raw if plain is data else plain


def _read_retrieval(attributes: Attributes, call: Call) -> None:
    call.name = call.name or text(attributes, "gen_ai.data_source.id") or "retrieval"
    if call.args is None and (query := attributes.get("gen_ai.retrieval.query.text")) is not None:
        limit = first(attributes, "gen_ai.request.top_k", "gen_ai.retrieval.top_k")
        call.args = retrieval_args(query, limit)
    if call.result is None and (raw := attributes.get("gen_ai.retrieval.documents")) is not None:
        call.result = documents(structured(raw))


def retrieval_args(query: Json, limit: Json = None) -> Content:
    if content(query).hidden:
        return HIDDEN
    return content({"query": query} if limit is None else {"query": query, "top_k": limit})


def documents(raw: Json) -> Content:
    """Ids are often made afresh, and scores wobble, so a document with text is that text."""
    kept = []
    for document in listed(raw):
        if isinstance(document, Mapping):
            body = first(document, "content", "page_content", "text")
            document = document.get("id") if body is None else body
        if content(document).hidden:
            return HIDDEN
        kept.append(document)
    return content(kept)


LIBRARIES = (
    Instrumentor(
        "opentelemetry.instrumentation.openai_v2",
        f"Set {CAPTURE_CONTENT}=true, and export logs too.",
    ),
    Instrumentor(
        "opentelemetry.instrumentation.botocore",
        f"Set {CAPTURE_CONTENT}=true, and export logs too.",
    ),
    Instrumentor("opentelemetry.instrumentation.genai", f"Set {CAPTURE_CONTENT}=SPAN_ONLY."),
    Instrumentor("opentelemetry.util.genai", f"Set {CAPTURE_CONTENT}=SPAN_ONLY."),
    Instrumentor("agent_framework", "Set ENABLE_SENSITIVE_DATA=true."),
    Instrumentor("@mastra", "Mastra's model spans hold no response, whatever its settings."),
    Package("opentelemetry", decorates_tools=True),
)
