"""Datadog's LLM Observability, whose spans have a kind, an input and an output."""

from collections.abc import Mapping

from spanlock.dialects import bodies, payloads
from spanlock.dialects.call import Call, CallKind
from spanlock.dialects.library import Convention, Instrumentor
from spanlock.dialects.shapes.blocks import tool_call, tool_result
from spanlock.dialects.shapes.messages import as_choices, read_message
from spanlock.dialects.shapes.params import OFTEN_UNSEEN, read_params, read_usage
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import TruncatedError, mapping
from spanlock.run.canonical import Json, as_data
from spanlock.run.lookup import first, listed, text
from spanlock.run.message import Message
from spanlock.run.span import Span

INSTRUMENTOR = "ddtrace.llmobs"
PREFIX = "datadog.llmobs."
_KIND, _INPUT, _OUTPUT = f"{PREFIX}kind", f"{PREFIX}input", f"{PREFIX}output"
_DROPPED = "[This value has been dropped because"
_KINDS: dict[str, CallKind] = {
    "llm": "model",
    "tool": "tool",
    "retrieval": "retrieval",
    "embedding": "embedding",
    "agent": "agent",
}

CONVENTION = Convention(
    attributes=[_KIND],
    settings=(f"{PREFIX}tool_definitions",),
    request=(_INPUT,),
    response=(_OUTPUT,),
)


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    call.kind = _KINDS.get(text(attributes, _KIND), "plain")
    call.name = span.name
    if not call.is_step:
        return
    given, returned = mapping(attributes.get(_INPUT)), mapping(attributes.get(_OUTPUT))
    if any(text(side, "value").startswith(_DROPPED) for side in (given, returned)):
        raise TruncatedError
    if call.kind in ("model", "embedding"):
        call.name = text(attributes, f"{PREFIX}model_name")
        metrics = mapping(attributes.get(f"{PREFIX}metrics"))
        call.usage = read_usage(metrics.get("input_tokens"), metrics.get("output_tokens"))
    if call.kind == "model":
        _read_model(span, given, returned, call, cache)
    else:
        call.call_id = text(mapping(attributes.get(f"{PREFIX}metadata")), "tool_id")
        sides = (as_data(first(side, "documents", "value")) for side in (given, returned))
        payloads.read_call(call, *sides)


def _read_model(
    span: Span,
    given: Mapping[str, Json],
    returned: Mapping[str, Json],
    call: Call,
    cache: PromptCache,
) -> None:
    settings = mapping(span.attributes.get(f"{PREFIX}metadata"))
    call.params, call.unseen, call.withheld = read_params(settings), OFTEN_UNSEEN, True
    bodies.read_outcome(call, settings)
    call.prompt = cache.extend(
        None, [one for raw in _raws(given) for one in _messages(raw, "user")]
    )
    if turns := [_messages(raw, "assistant") for raw in _raws(returned)]:
        call.output = as_choices(turns, several=call.params.get("n", 1) != 1)
    if definitions := listed(span.attributes.get(f"{PREFIX}tool_definitions")):
        call.tools = cache.tools([*map(_definition, definitions)])
    prompt = mapping(given.get("prompt"))
    call.note_prompt(prompt.get("id"), prompt.get("version"))


def _raws(side: Mapping[str, Json]) -> list[Json]:
    return listed(side.get("messages")) or listed(side.get("value") or None)


def _messages(raw: Json, role: str) -> list[Message]:
    """A message has its calls and results beside its text, each with a `tool_id`."""
    if not isinstance(raw, Mapping):
        return read_message(raw, role)
    calls, results = (
        [{**item, "id": item.get("tool_id")} for item in listed(raw.get(key))]
        for key in ("tool_calls", "tool_results")
    )
    own = {"role": raw.get("role"), "content": raw.get("content"), "id": raw.get("tool_id")}
    messages = [Message("tool", (tool_result(result),)) for result in results]
    messages += read_message(own, role) if own["content"] or not (calls or results) else []
    return messages + ([Message("assistant", tuple(map(tool_call, calls)))] if calls else [])


def _definition(raw: Mapping[str, Json]) -> Json:
    return {"parameters" if key == "schema" else key: value for key, value in raw.items()}


LIBRARIES = (
    Instrumentor(
        INSTRUMENTOR,
        "Give the span its input and output with LLMObs.annotate(), and let no span processor "
        "remove them.",
    ),
)
