"""The GenAI conventions before 1.37: one span event or log record for each message."""

from collections.abc import Mapping, Sequence

from spanlock.dialects.bodies import choices_of
from spanlock.dialects.call import Call
from spanlock.dialects.shapes.messages import read_message
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import mapping, unflatten
from spanlock.run.canonical import Json, as_data
from spanlock.run.lookup import dig, text
from spanlock.run.span import Event

CHOICE = "gen_ai.choice"
ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_BLOCK_KEYS = frozenset(
    {"type", "text", "toolUse", "toolResult", "reasoningContent", "image", "document"}
)


def read_model(events: Sequence[Event], system: Json, call: Call, cache: PromptCache) -> None:
    messages, choices = [], {}
    for event in events:
        fields = fields_of(event)
        if event.name == CHOICE:
            choices[text(fields, "index") or "0"] = _choice(fields)
            call.finish_reason = call.finish_reason or text(fields, "finish_reason")
        elif event.name in ROLES:
            messages += read_message(_message(fields), ROLES[event.name])
    if messages and call.prompt is None:
        base = None if messages[0].role == "system" else cache.instructions(system)
        call.prompt = cache.extend(base, messages)
    if choices and call.output is None:
        call.output = choices_of(choices[index] for index in sorted(choices))


def fields_of(event: Event) -> Mapping[str, Json]:
    """A log record has its fields in the body, and a span event in the attributes."""
    body = mapping(event.body) or mapping(event.attributes.get("gen_ai.event.content"))
    if body:
        return body
    fields = unflatten(event.attributes.items(), "")
    return fields if isinstance(fields, Mapping) else {}


def _message(fields: Mapping[str, Json]) -> Json:
    data = as_data(fields.get("content"))
    if isinstance(data, Mapping) and "parts" in data:
        return data
    if "id" not in fields and _is_blocks(data):
        return {**fields, "content": data}
    return fields


def _choice(fields: Mapping[str, Json]) -> Json:
    message = as_data(fields.get("message"))
    if _is_blocks(message):
        return {"content": message}
    if isinstance(message, Mapping) and (
        not message or {"role", "content", "tool_calls"} & set(message)
    ):
        return _message({"tool_calls": fields.get("tool_calls"), **message})
    return fields["message"] if message is not None else _message(fields)


def _is_blocks(data: Json) -> bool:
    head = dig(data, 0) if isinstance(data, list | tuple) else None
    return isinstance(head, Mapping) and not _BLOCK_KEYS.isdisjoint(head)
