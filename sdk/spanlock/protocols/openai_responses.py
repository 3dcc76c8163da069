"""OpenAI's Responses API."""

from collections.abc import Iterator, Mapping

from spanlock.protocols import form
from spanlock.protocols.answer import Answer, is_call, text_of
from spanlock.protocols.fields import Fields, Volatile
from spanlock.protocols.openai_chat import BOOKKEEPING
from spanlock.protocols.protocol import (
    ParsedRequest,
    ParsedResponse,
    Protocol,
    keep_event,
    note_signature,
)
from spanlock.protocols.streams import Event
from spanlock.run import message as kinds
from spanlock.run.canonical import Json, as_data
from spanlock.run.lookup import dig, first, listed
from spanlock.run.message import REASONING, Message, Part

# The API echoes these, and some instrumentors read the request from the echo.
_ECHOED = (
    "instructions", "tools", "tool_choice", "parallel_tool_calls", "temperature", "top_p", "text",
    "max_output_tokens", "max_tool_calls", "truncation", "previous_response_id",
)  # fmt: skip
_ALSO_ECHOED = (
    "reasoning", "background", "frequency_penalty", "presence_penalty", "top_logprobs", "prompt",
    "conversation", "context_management",
)  # fmt: skip
_ASKS = ("input", "prompt", "instructions", "previous_response_id", "conversation")
_ARGUMENTS = (
    "arguments", "input", "action", "actions", "operation", "code", "queries", "revised_prompt",
)  # fmt: skip
_TEXTS = ("input_text", "output_text", "text")
_PROGRESS = frozenset(
    {"added", "delta", "done", "in_progress", "completed", "failed", "searching", "interpreting"}
    | {"generating", "partial_image"}
)
"""How the events end that only announce what an item will hold."""
_TEXT_EVENTS = {
    "output_text": ("content", "output_text"),
    "reasoning_text": ("content", "reasoning_text"),
    "reasoning_summary_text": ("summary", "summary_text"),
}


class OpenAIResponses(Protocol):
    name = "openai-responses"
    title = "Responses"
    routes = (r"/responses$",)
    non_model_route = r"/responses/(?:input_tokens|compact)$|/conversations(?:/[^/]+/items)?$"
    usual_finish_reasons = ("completed", "completed")
    in_request = BOOKKEEPING
    in_block = Volatile(
        "id status logprobs authorization headers created_by parsed parsed_arguments"
    )
    in_response = BOOKKEEPING + (
        "id object created_at completed_at usage tool_usage billing output_text user_id *_scores "
        "*.content_filter_offsets"
    )

    def recognises(self, body: Mapping[str, Json], model: str) -> bool:
        has_model = "model" in body or isinstance(body.get("prompt"), dict)
        return has_model and first(body, *_ASKS) is not None

    def is_its_response(self, body: Mapping[str, Json]) -> bool:
        return body.get("object") == "response" and bool(body.get("output"))

    def read_request(self, body: Fields) -> ParsedRequest:
        system = body.take_text("instructions")
        items = [{"role": "system", "content": system}] if system else []
        items += listed(body.take("input", "items"))
        tools = [self.definition(Fields(tool)) for tool in body.take_list("tools")]
        return ParsedRequest(body.take_text("model"), items, tools, body)

    def form_of_request(self, body: Mapping[str, Json]) -> Iterator[str]:
        if not all(dig(tool, "type") for tool in listed(body.get("tools"))):
            yield "a tool has no type"
        if body.get("store") is False and (
            body.get("previous_response_id") or any(map(_is_stored, listed(body.get("input"))))
        ):
            yield "it refers to what the provider stores, with store off"

    def form_of_item(self, item: Mapping[str, Json], before: Json) -> Iterator[str]:
        kind, content = item.get("type") or "message", item.get("content")
        if kind == "message" and isinstance(content, list):
            usual = "output_text" if item.get("role") == "assistant" else "input_text"
            for block in content:
                if (its := dig(block, "type")) != usual and its in _TEXTS:
                    yield f"a block of type {its} is in a message of role {item.get('role')}"
            yield from form.of_blocks(content)
        elif kind == "reasoning":
            if item.get("summary") is None:
                yield "reasoning has no summary"
            if not first(item, "id", "encrypted_content"):
                yield "reasoning has no id"
        elif kind == "function_call":
            yield from form.of_call_ids([item.get("call_id")])
            yield from form.of_arguments(item.get("arguments"), str)
            if item.get("id") and item["id"] == item.get("call_id"):
                yield "a call's id is its call_id"
        elif kind == "function_call_output":
            yield from form.of_result(item.get("output"))
        if dig(before, "type") == "reasoning" and before.get("id") and not item.get("id"):
            yield "the item after reasoning has no id"

    def read_message(self, item: Json) -> Message:
        fields = Fields({"role": "user", "content": item} if isinstance(item, str) else item)
        kind = fields.take_text("type")
        if kind == "message" or (not kind and "role" in fields):
            role, blocks = fields.take_text("role"), listed(fields.take("content"))
            return self.message(role or "assistant", [*map(self._block, blocks)], fields)
        parts = self._item(kind or "item_reference", fields)
        return self.message("tool" if parts[0].type == kinds.TOOL_RESULT else "assistant", parts)

    def read_response(self, body: Fields, request: Mapping[str, Json]) -> ParsedResponse:
        parts = [
            part for item in body.take_list("output") for part in self.read_message(item).parts
        ]
        for key in (*_ECHOED, *_ALSO_ECHOED):
            body.take(key)
        status = body.take_text("status")
        reason = body.take_fields("incomplete_details")
        said = reason.take_text("reason") if status == "incomplete" else ""
        body.put_back("incomplete_details", reason)
        tokens = dig(body, "usage", "input_tokens"), dig(body, "usage", "output_tokens")
        choices = [self.message("assistant", parts)]
        return ParsedResponse(choices, body, body.take_text("id"), said or status, *tokens)

    def add_event(self, whole: dict[str, Json], name: str, data: dict[str, Json]) -> None:
        """Each stage repeats those before it, so pieces count only until the item is done."""
        subject, _, stage = str(data.get("type", name)).removeprefix("response.").rpartition(".")
        output = whole.setdefault("output", [])
        if isinstance(response := data.get("response"), dict):
            whole |= response | {"output": response.get("output") or output}
        elif stage not in _PROGRESS or not _is_about_an_item(subject, data):
            keep_event(whole, "", {key: data[key] for key in data.keys() - {"sequence_number"}})
        elif subject == "output_item":
            index = data.get("output_index", len(output) - (stage == "done"))
            output[index : index + 1] = [data["item"]]
        elif stage == "delta" and (item := dig(output, data.get("output_index", -1))):
            _add_delta(item, subject, data)

    def write(self, answer: Answer, request: Mapping[str, Json]) -> Json:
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
                **_settings(dig(answer.params, "reasoning")),
                **_settings(request.get("reasoning")),
            }
            or None,
            "id": answer.id,
            "object": "response",
            "created_at": 1,
            "model": answer.model,
            "status": "incomplete" if answer.hit_limit else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if answer.hit_limit else None,
            "output": [
                _item(answer, part, position)
                for position, part in enumerate(answer.choices[0].parts)
            ],
            "usage": usage,
        }

    def to_events(self, whole: Json, request: Mapping[str, Json]) -> Iterator[Event]:
        begun = whole | {"status": "in_progress", "output": [], "usage": None}
        steps = [Event("created", {"response": begun})]
        for index, item in enumerate(whole.get("output") or ()):
            where = {"output_index": index, "item_id": item.get("id")}
            steps += [Event(name, where | fields) for name, fields in _item_events(item)]
        steps.append(Event(whole.get("status") or "completed", {"response": whole}))
        for number, (name, fields) in enumerate(steps):
            kind = f"response.{name}"
            yield Event(kind, {"type": kind, "sequence_number": number, **fields})

    def _block(self, block: Json) -> Part:
        if not isinstance(block, dict):
            return self.part(kinds.TEXT, block)
        fields = Fields(block)
        kind = fields.take_text("type")
        if kind in _TEXTS:
            return self.part(kinds.TEXT, fields.take_text("text"), fields)
        if kind == "refusal":
            return self.part(kinds.TEXT, fields.take_text("refusal"), fields | {"refusal": True})
        if kind in ("input_image", "input_file", "input_audio", "input_video"):
            return self.whole_part(kinds.MEDIA, block)
        return self.whole_part(kinds.OTHER, block, kind)

    def _item(self, kind: str, fields: Fields) -> list[Part]:
        note_signature(fields, "encrypted_content")
        if kind == "reasoning":
            pieces = [*map(Fields, (*fields.take_list("summary"), *fields.take_list("content")))]
            thought = "\n\n".join(piece.take_text("text") for piece in pieces)
            for piece in pieces:
                piece.drop("type", "summary_text")
                piece.drop("type", "reasoning_text")
            fields["pieces"] = pieces
            return [self.part(REASONING, thought, fields)]
        if kind == "item_reference" or fields.keys() == {"id"}:  # It stands for an earlier item.
            return [self.part(kinds.OTHER, dict(fields), name=kind)]
        if kind == "mcp_approval_request":
            name, arguments = fields.take_text("name"), fields.take("arguments")
            return [self.call_part(name, arguments, fields.take_text("id"), fields)]
        if kind == "mcp_approval_response":
            call_id = fields.take_text("approval_request_id")
            return [self.result_part(self.in_block.pruned(fields), call_id, Fields({}))]
        if kind == "local_shell_call_output" and "call_id" not in fields:
            fields["call_id"] = fields.take_text("id")
        is_hosted = fields.get("execution") == "server" or "call_id" not in fields
        if kind.endswith("_call"):
            return self._call(kind.removesuffix("_call"), fields, is_hosted)
        if kind.endswith("_output") and is_hosted:
            return [self.whole_part(kinds.HOSTED_RESULT, fields, kind.removesuffix("_output"))]
        if kind.endswith("_output"):
            call_id, failed = fields.take_text("call_id"), fields.get("status") == "failed"
            return [
                self.result_part(fields.take("output", "tools"), call_id, fields, failed=failed)
            ]
        return [self.whole_part(kinds.OTHER, fields, kind)]

    def _call(self, kind: str, fields: Fields, is_hosted: bool) -> list[Part]:
        name, call_id = fields.take_text("name") or kind, fields.take_text("call_id")
        key = next((key for key in _ARGUMENTS if key in fields), "")
        arguments = fields.take(key) if key else None
        if not is_hosted or kind in ("function", "custom_tool"):
            if not key:
                arguments, fields = self.in_block.pruned(fields), Fields({})
            return [self.call_part(name, arguments, call_id, fields)]
        if key in ("code", "queries", "revised_prompt"):
            arguments = {key: arguments}
        elif isinstance(arguments, dict) and key == "action":
            arguments = dict(Fields(arguments))
            fields.put_back("sources", arguments.pop("sources", None))
        if kind == "tool_search":  # Its result is an item of its own.
            return [self.part(kinds.HOSTED_CALL, arguments or {}, fields, name=name)]
        call = self.part(kinds.HOSTED_CALL, arguments or {}, name=name)
        failed = fields.get("status") == "failed" or "error" in fields
        return [call, self.whole_part(kinds.HOSTED_RESULT, fields, name, failed=failed)]


def _is_stored(item: Json) -> bool:
    """Whether only its id tells the provider what it holds."""
    is_a_reference = dig(item, "type") in ("reasoning", "item_reference") and item.get("id")
    return bool(is_a_reference and not item.get("encrypted_content"))


def _is_about_an_item(subject: str, data: dict[str, Json]) -> bool:
    """Some hosts do not say which."""
    is_known = subject in _TEXT_EVENTS or subject.endswith(("_item", "_part", "_arguments"))
    return is_known or bool(subject and data.keys() & {"item_id", "output_index"})


def _add_delta(item: dict[str, Json], subject: str, data: dict[str, Json]) -> None:
    if subject in _TEXT_EVENTS:
        key, kind = _TEXT_EVENTS[subject]
        pieces = item[key] = item.get(key) or []
        if data.get(f"{key}_index", 0) >= len(pieces):
            pieces.append({"type": kind, "text": ""})
        pieces[-1]["text"] += data["delta"]
    elif subject == "function_call_arguments":
        item["arguments"] = item.get("arguments", "") + data["delta"]


def _settings(value: Json) -> dict[str, Json]:
    data = as_data(value)
    return data if isinstance(data, dict) else {}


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
    emptied: dict[str, Json] = {
        "function_call": {"arguments": ""},
        "message": {"content": []},
        "reasoning": {"summary": []},
    }
    yield Event("output_item.added", {"item": item | emptied.get(item["type"], {})})
    if item["type"] == "function_call":
        done = {"arguments": item["arguments"], "name": item["name"]}
        yield Event("function_call_arguments.delta", {"delta": item["arguments"]})
        yield Event("function_call_arguments.done", done)
    for key, part_event in (("content", "content_part"), ("summary", "reasoning_summary_part")):
        for index, part in enumerate(item.get(key) or ()):
            where, field = {f"{key}_index": index}, "text" if "text" in part else "refusal"
            text_event = "reasoning_summary_text" if key == "summary" else part["type"]
            text = part.get(field, "")
            yield Event(f"{part_event}.added", {**where, "part": part | {field: ""}})
            yield Event(f"{text_event}.delta", {**where, "delta": text, "logprobs": []})
            yield Event(f"{text_event}.done", {**where, field: text, "logprobs": []})
            yield Event(f"{part_event}.done", {**where, "part": part})
    yield Event("output_item.done", {"item": item})
