"""Whole provider requests and responses, which several instrumentors keep as one attribute."""

from collections.abc import Iterable, Mapping

import msgspec

from spanlock.dialects.call import Call
from spanlock.dialects.shapes.messages import joined, read_messages
from spanlock.dialects.shapes.params import read_params
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.protocols.table import PROTOCOLS
from spanlock.run.canonical import Json, as_data, jsonable
from spanlock.run.content import Content
from spanlock.run.http import Reply
from spanlock.run.lookup import dig, first, listed, text
from spanlock.run.message import Message
from spanlock.run.span import Attributes
from spanlock.run.step import cut_off_by

_WHERE_OUTCOMES_ARE: tuple[tuple[str | int, ...], ...] = (
    (0,),
    ("choices", 0),
    ("candidates", 0),
    ("response_metadata",),
    ("generations", 0, 0, "generation_info"),
    ("generations", 0, 0, "generationInfo"),
    ("generations", 0, 0, "message", "response_metadata"),
    ("generations", 0, 0, "message", "kwargs", "response_metadata"),
)
_RESPONSES = ("output.value", "mlflow.spanOutputs", "langfuse.observation.output")


def read_request(call: Call, body: Mapping[str, Json], cache: PromptCache) -> None:
    """A request of OpenAI's Chat Completions or Responses, Anthropic's Messages or Gemini."""
    config = first(body, "config", "generationConfig", "generation_config")
    settings = {**body, **config} if isinstance(config, Mapping) else body
    call.name = call.name or text(body, "model")
    messages = first(body, "messages", "contents", "input", "prompt")
    if messages is None:
        return
    system = first(settings, "system", "instructions", "system_instruction", "systemInstruction")
    base = cache.instructions(dig(system, "parts") or system)
    call.prompt = call.prompt or cache.extend(base, read_messages(messages))
    call.tools = call.tools or cache.tools(listed(first(settings, "tools", "functions")))
    if call.params is None:
        call.params = read_params(settings)


def read_response(call: Call, body: Mapping[str, Json]) -> None:
    call.response_id = call.response_id or text(body, "id", "responseId", "response_id")
    call.finish_reason = call.finish_reason or text(body, "finish_reason", "stop_reason")
    read_outcome(call, body)
    if call.output is not None:
        return
    generations = listed(body.get("generations"))
    generations = generations[0] if isinstance(dig(generations, 0), list) else generations
    if choices := listed(first(body, "choices", "candidates")) or generations:
        call.output = choices_of(first(choice, "message", "content", "text") for choice in choices)
    elif (turn := first(body, "message", "output")) is not None:
        call.output = choices_of([turn])
    elif (blocks := body.get("content")) is not None:
        call.output = choices_of([blocks if dig(blocks, "parts") else {"parts": blocks}])


def read_outcome(call: Call, body: Json) -> None:
    """Notes that a response, a choice or a message says that the output ended early."""
    heads = [body, *(dig(body, *path) for path in _WHERE_OUTCOMES_ARE)]
    for head in (head for head in heads if isinstance(head, Mapping)):
        reason = text(head, "finish_reason", "finishReason", "stop_reason", "stopReason")
        reason = (
            reason or text(head, "done_reason") or str(dig(head, "incomplete_details", "reason"))
        )
        if cut_off_by(reason):
            call.finish_reason = reason
            return


def whole_response(attributes: Attributes) -> Reply | None:
    """A replay can give this back, with all that no dialect reads from it."""
    for value in map(attributes.get, _RESPONSES):
        body = as_data(value)
        if isinstance(body, dict) and any(known.is_its_response(body) for known in PROTOCOLS):
            return Reply(200, body=Content(msgspec.json.encode(jsonable(body)).decode()))
    return None


def choices_of(raws: Iterable[Json]) -> tuple[Message, ...]:
    return tuple(joined(read_messages(raw, "assistant")) for raw in raws)
