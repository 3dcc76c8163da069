"""What is given to `spanlock.step()`, as attributes of the GenAI conventions."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from spanlock.capture.emitting import encoded
from spanlock.dialects.shapes.messages import read_messages
from spanlock.run import message as kinds
from spanlock.run.canonical import Json
from spanlock.run.message import Message, Part
from spanlock.run.objects import to_json

_MESSAGE_KEYS = frozenset({"role", "content", "tool_calls"})
_PART_TYPES = {kinds.MEDIA: "blob", kinds.OBSERVATION: "server_tool_call_response"}


def token_attributes(values: Mapping[str, Iterable[object] | None]) -> dict[str, str]:
    return {key: _encoded_tokens(value) for key, value in values.items() if value is not None}


def _encoded_tokens(tokens: Any) -> str:
    items = tokens.tolist() if hasattr(tokens, "tolist") else list(tokens)
    # A prompt has thousands, which are too many to convert one by one.
    if isinstance(items, list) and set(map(type, items)) <= {int, str}:
        with contextlib.suppress(UnicodeError):
            return msgspec.json.encode(items).decode()
    items = to_json(items)
    if not isinstance(items, list):
        return encoded([items])
    is_batch_of_one = len(items) == 1 and isinstance(items[0], list)
    return encoded(items[0] if is_batch_of_one else items)


def encoded_messages(value: object, role: str) -> str:
    """Messages in any provider's shape. Any other value is the text of one message."""
    data = to_json(value)
    items = data if isinstance(data, list) else [data]
    if all(isinstance(item, dict) and not _MESSAGE_KEYS.isdisjoint(item) for item in items):
        with contextlib.suppress(ValueError, AttributeError, TypeError):
            return encoded([*map(_message, read_messages(items, role))])
    text = data if isinstance(data, str) else encoded(data)
    return encoded([{"role": role, "parts": [{"type": "text", "content": text}]}])


def _message(message: Message) -> Json:
    parts = [*map(_part, message.parts)]
    return {"role": message.role, "name": message.name or None, "parts": parts}


def _part(part: Part) -> Json:
    value = part.content.value if part.content.readable else None
    if part.type == kinds.TOOL_CALL:
        return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": value or {}}
    if part.type == kinds.TOOL_RESULT:
        return {"type": "tool_call_response", "id": part.id, "name": part.name, "response": value}
    return {"type": _PART_TYPES.get(part.type, part.type), "content": value}
