"""OpenAI's Responses API."""

from collections.abc import Iterator

from spanlock.dialects.shapes.values import dig, mapping
from spanlock.pin.providers.answer import Answer, Event, is_call, text_of
from spanlock.run.canonical import Json
from spanlock.run.message import REASONING, Part

ROUTE = r"/responses$"

# The API echoes these, and some instrumentors read the request from the echo.
_ECHOED = (
    "instructions", "tools", "tool_choice", "parallel_tool_calls", "temperature", "top_p", "text",
    "max_output_tokens", "max_tool_calls", "truncation", "previous_response_id",
)  # fmt: skip


def whole(answer: Answer, request: dict[str, Json]) -> Json:
    usage = {
        "input_tokens": answer.input_tokens,
        "output_tokens": answer.output_tokens,
        "total_tokens": answer.input_tokens + answer.output_tokens,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    return {
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        **{key: request[key] for key in _ECHOED if request.get(key) is not None},
        # Its default differs from model to model, so only the recording knows it.
        "reasoning": {
            **mapping(dig(answer.params, "reasoning")),
            **mapping(request.get("reasoning")),
        }
        or None,
        "id": answer.id,
        "object": "response",
        "created_at": 1,
        "model": answer.model,
        "status": "incomplete" if answer.hit_limit else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if answer.hit_limit else None,
        "output": [
            _item(answer, part, position) for position, part in enumerate(answer.choices[0].parts)
        ],
        "usage": usage,
    }


def events(answer: Answer, request: dict[str, Json]) -> Iterator[Event]:
    response = whole(answer, request)
    steps: list[Event] = [
        ("created", {"response": response | {"status": "in_progress", "output": [], "usage": None}})
    ]
    for index, item in enumerate(response["output"]):
        where = {"output_index": index, "item_id": item["id"]}
        steps += [(name, where | fields) for name, fields in _item_events(item)]
    steps.append((response["status"], {"response": response}))
    for number, (name, fields) in enumerate(steps):
        yield f"response.{name}", {"type": f"response.{name}", "sequence_number": number, **fields}


def _item(answer: Answer, part: Part, position: int) -> Json:
    suffix = f"{answer.id}_{position}"
    if is_call(part):
        return {
            "type": "function_call",
            # Some instrumentors record the item's id in place of the call's.
            "id": part.id if part.id.startswith("fc_") else f"fc_{suffix}",
            "call_id": answer.call_id(part, position),
            "name": part.name,
            "arguments": text_of(part),
            "status": "completed",
        }
    if part.type == REASONING:
        summary = [{"type": "summary_text", "text": text_of(part)}] if text_of(part) else []
        return {
            "type": "reasoning",
            "id": f"rs_{suffix}",
            "summary": summary,
            "encrypted_content": part.id or None,
        }
    content = [{"type": "output_text", "text": text_of(part), "annotations": [], "logprobs": []}]
    return {
        "type": "message",
        "id": f"msg_{suffix}",
        "role": "assistant",
        "status": "completed",
        "content": content,
    }


def _item_events(item: Json) -> Iterator[Event]:
    emptied = {
        "function_call": {"arguments": ""},
        "message": {"content": []},
        "reasoning": {"summary": []},
    }
    yield "output_item.added", {"item": item | emptied[item["type"]]}
    if item["type"] == "function_call":
        yield "function_call_arguments.delta", {"delta": item["arguments"]}
        yield "function_call_arguments.done", {"arguments": item["arguments"], "name": item["name"]}
    for key, part_event, text_event in (
        ("content", "content_part", "output_text"),
        ("summary", "reasoning_summary_part", "reasoning_summary_text"),
    ):
        for part in item.get(key, ()):
            where = {f"{key}_index": 0}
            yield f"{part_event}.added", {**where, "part": part | {"text": ""}}
            yield f"{text_event}.delta", {**where, "delta": part["text"], "logprobs": []}
            yield f"{text_event}.done", {**where, "text": part["text"], "logprobs": []}
            yield f"{part_event}.done", {**where, "part": part}
    yield "output_item.done", {"item": item}
