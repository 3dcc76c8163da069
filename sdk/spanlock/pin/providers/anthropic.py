"""Anthropic's Messages API."""

from collections.abc import Iterator

import msgspec

from spanlock.pin.providers.answer import Answer, Event, is_call, text_of
from spanlock.run.canonical import Json
from spanlock.run.message import REASONING, Part

ROUTE = r"/messages$"

# Most instrumentors drop the signature, and without one some frameworks take thinking for text.
_NO_SIGNATURE = "unrecorded"


def whole(answer: Answer, request: dict[str, Json]) -> Json:
    parts = answer.choices[0].parts

    return {
        "id": answer.id,
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": [_block(answer, part, position) for position, part in enumerate(parts)],
        "stop_reason": _stop_reason(answer),
        "stop_sequence": None,
        "usage": {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens},
    }


def events(answer: Answer, request: dict[str, Json]) -> Iterator[Event]:
    message = whole(answer, request)
    steps: list[Event] = [
        ("message_start", {"message": message | {"content": [], "stop_reason": None}})
    ]
    for index, block in enumerate(message["content"]):
        emptied, deltas = _in_pieces(block)
        steps.append(("content_block_start", {"index": index, "content_block": block | emptied}))
        steps += [("content_block_delta", {"index": index, "delta": delta}) for delta in deltas]
        steps.append(("content_block_stop", {"index": index}))
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    steps += [("message_delta", {"delta": ending, "usage": message["usage"]}), ("message_stop", {})]
    return ((name, {"type": name, **fields}) for name, fields in steps)


def _stop_reason(answer: Answer) -> str:
    if answer.hit_limit:
        return "max_tokens"
    if answer.finish_reason == "refusal":
        return "refusal"
    return "tool_use" if any(map(is_call, answer.choices[0].parts)) else "end_turn"


def _block(answer: Answer, part: Part, position: int) -> Json:
    if is_call(part):
        return {
            "type": "tool_use",
            "id": answer.call_id(part, position),
            "name": part.name,
            "input": part.content.data,
        }
    if part.type == REASONING:
        return {
            "type": "thinking",
            "thinking": text_of(part),
            "signature": part.id or _NO_SIGNATURE,
        }
    return {"type": "text", "text": text_of(part)}


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    if block["type"] == "tool_use":
        return {"input": {}}, [
            {
                "type": "input_json_delta",
                "partial_json": msgspec.json.encode(block["input"]).decode(),
            }
        ]
    keys = [key for key in ("text", "thinking", "signature") if key in block]
    return dict.fromkeys(keys, ""), [{"type": f"{key}_delta", key: block[key]} for key in keys]
