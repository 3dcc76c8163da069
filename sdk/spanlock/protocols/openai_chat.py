"""OpenAI's Chat Completions, as it and the many compatible hosts speak it, Mistral among them."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from spanlock.protocols import form
from spanlock.protocols.answer import Answer, is_call, joined_text, text_of
from spanlock.protocols.fields import Fields, Volatile
from spanlock.protocols.protocol import (
    BEDROCK_INVOKE,
    SIGNED,
    ParsedRequest,
    ParsedResponse,
    Protocol,
    keep_event,
    note_signature,
)
from spanlock.protocols.streams import Event, merge
from spanlock.run import message as kinds
from spanlock.run.canonical import Json
from spanlock.run.lookup import dig, listed
from spanlock.run.message import Message, Part

BOOKKEEPING = Volatile(
    "stream stream_options user safety_identifier metadata store service_tier prompt_cache_* "
    "cache_salt session_id request_id"
)
_MEDIA = frozenset({"image_url", "input_audio", "file", "video_url", "audio_url", "document_url"})


class OpenAIChat(Protocol):
    name = "openai-chat"
    title = "Chat Completions"
    routes: ClassVar[tuple[str, ...]] = (r"/chat/completions$", BEDROCK_INVOKE)
    streamed_keys = frozenset(
        {"content", "text", "refusal", "arguments", "input", "transcript", "data"}
        | {"reasoning", "reasoning_content", "summary", "signature"}
    )
    in_request = BOOKKEEPING + "usage"
    in_block = Volatile(
        "cache_control index *.index channel *signature reasoning_details.id "
        "reasoning_details.data audio.expires_at parsed function.parsed_arguments"
    )
    in_response = Volatile(
        "id object created usage usage_breakdown system_fingerprint service_tier obfuscation p "
        "request_id provider x_groq time_info timings metrics prompt_logprobs prompt_token_ids "
        "choices.index choices.logprobs choices.token_ids choices.seed *_scores "
        "amazon-bedrock-invocationMetrics *.invocationMetrics"
    )

    def is_its_response(self, body: Mapping[str, Json]) -> bool:
        is_whole = body.get("object") == "chat.completion" and dig(body, "choices", 0, "message")
        return self.name == OpenAIChat.name and bool(is_whole)

    def read_request(self, body: Fields) -> ParsedRequest:
        tools = [self._definition(Fields(tool)) for tool in body.take_list("tools", "functions")]
        return ParsedRequest(body.take_text("model"), body.take_list("messages"), tools, body)

    def form_of_request(self, body: Mapping[str, Json]) -> Iterator[str]:
        for tool in listed(body.get("tools")):
            kind = dig(tool, "type")
            if not kind:
                yield "a tool has no type"
            elif kind == "function" and not dig(tool, kind):
                yield "a tool's fields are not under function"
            if dig(tool, "function", "input_schema"):
                yield "a tool's schema is under input_schema"

    def form_of_item(self, item: Mapping[str, Json], before: Json) -> Iterator[str]:
        role, calls = item.get("role"), listed(item.get("tool_calls"))
        yield from form.of_role(role, "system", "developer", "user", "assistant", "tool")
        yield from (form.of_result if role == "tool" else form.of_blocks)(item.get("content"))
        if role == "assistant" and dig(before, "tool_calls"):
            yield "a message stands between calls and their results"
        if item.get("tool_calls") == []:
            yield "a list of calls is empty"
        for detail in listed(item.get("reasoning_details")):
            if dig(detail, "type") == "reasoning.encrypted" and not dig(detail, "data"):
                yield "encrypted reasoning has no data"
        yield from self.form_of_calls(calls)

    def form_of_calls(self, calls: list[Json]) -> Iterator[str]:
        yield from form.of_call_ids([call.get("id") for call in calls])
        for call in calls:
            if not call.get("type"):
                yield "a call has no type"
            if call.get("type") != "custom":
                yield from form.of_arguments(dig(call, "function", "arguments"), str)

    def read_message(self, item: Json) -> Message:
        fields = Fields(item)
        role = fields.take_text("role") or "assistant"
        if role in ("tool", "function"):
            value, call_id = fields.take("content"), fields.take_text("tool_call_id")
            return Message("tool", (self.result_part(value, call_id, fields),))
        parts = []
        if thought := self.take_reasoning(fields):
            parts.append(self.part(kinds.REASONING, thought))
        for tool in fields.take_list("executed_tools"):
            parts += self._executed(Fields(tool))
        parts += map(self.read_block, listed(fields.take("content")))
        if refusal := fields.take("refusal"):
            parts.append(self.part(kinds.TEXT, refusal, {"refusal": True}))
        parts += [self._call(Fields(call)) for call in fields.take_list("tool_calls")]
        if function := fields.take("function_call"):
            parts.append(self._call(Fields({"function": function})))
        fields.drop("prefix", False)
        return self.message(role, parts, fields, fields.take_text("name"))

    def take_reasoning(self, fields: Fields) -> str:
        thought = fields.take_text("reasoning_content", "reasoning")
        fields.drop("reasoning", thought)
        return thought

    def read_block(self, block: Json) -> Part:
        if not isinstance(block, dict):
            return self.part(kinds.TEXT, block)
        fields = Fields(block)
        kind = fields.take_text("type")
        if kind == "text":
            return self.part(kinds.TEXT, fields.take_text("text"), fields)
        if kind == "thinking":
            pieces = listed(fields.get("thinking"))
            texts = [piece if isinstance(piece, str) else dig(piece, "text") for piece in pieces]
            if all(isinstance(text, str) for text in texts):
                fields.take("thinking")
                fields.drop("closed", True)
                note_signature(fields, "signature")
                return self.part(kinds.REASONING, "".join(texts), fields)
        if kind in _MEDIA:
            return self.whole_part(kinds.MEDIA, block)
        return self.whole_part(kinds.OTHER, block, kind)

    def read_response(self, body: Fields, request: Mapping[str, Json]) -> ParsedResponse:
        choices = [Fields(choice) for choice in body.take_list("choices")]
        messages = [self.read_choice(choice) for choice in choices]
        reason = choices[0].take_text("finish_reason") if choices else ""
        for choice in choices[:1]:
            choice.drop("native_finish_reason", reason)
        body["choices"] = choices
        usage = body.get("usage") or dig(body, "x_groq", "usage")
        tokens = dig(usage, "prompt_tokens"), dig(usage, "completion_tokens")
        return ParsedResponse(messages, body, body.take_text("id"), reason, *tokens)

    def read_choice(self, choice: Fields) -> Message:
        return self.read_message(choice.take_fields("message"))

    def add_event(self, whole: dict[str, Json], name: str, data: dict[str, Json]) -> None:
        if "choices" not in data and name not in ("", "message", "chunk"):
            keep_event(whole, name, data)
            return
        for choice in data.get("choices") or ():
            choice.setdefault("index", 0)
            delta = choice["message"] = choice.pop("delta", None) or choice.get("message") or {}
            held: dict[str, Json] = next(
                (old for old in whole.get("choices", ()) if old["index"] == choice["index"]), {}
            )
            _align(held.get("message", {}), delta)
        merge(whole, data, self.streamed_keys)

    def finish(self, whole: dict[str, Json]) -> None:
        whole["object"] = "chat.completion"
        whole.get("choices", []).sort(key=lambda choice: choice["index"])

    def write(self, answer: Answer, request: Mapping[str, Json]) -> Json:
        choices = [
            {
                "index": index,
                "message": written_message(answer, choice),
                "finish_reason": written_finish(answer, choice),
                "logprobs": None,
            }
            for index, choice in enumerate(answer.choices)
        ]
        usage = {
            "prompt_tokens": answer.input_tokens,
            "completion_tokens": answer.output_tokens,
            "total_tokens": answer.input_tokens + answer.output_tokens,
        }
        return {
            "id": answer.id,
            "object": "chat.completion",
            "created": 1,
            "model": answer.model,
            "choices": choices,
            "usage": usage,
        }

    def to_events(self, whole: Json, request: Mapping[str, Json]) -> Iterator[Event]:
        first = Fields(whole) | {"object": "chat.completion.chunk"}
        choices, usage = first.pop("choices", []), first.pop("usage", None)
        envelope: dict[str, Json] = {
            key: first[key] for key in ("id", "object", "created", "model") if key in first
        }
        for index, choice in enumerate(map(Fields, choices)):
            message = dict(choice.pop("message", {}))
            calls = [
                {"tool_calls": [call | {"index": position}]}
                for position, call in enumerate(message.pop("tool_calls", None) or ())
            ]
            for delta in (message, *calls):
                piece = {"index": index, "delta": delta, "finish_reason": None}
                yield Event("", first | {"choices": [piece]})
                first = envelope
            yield Event("", envelope | {"choices": [choice | {"index": index, "delta": {}}]})
        if first is not envelope:
            yield Event("", first | {"choices": []})
        if dig(request, "stream_options", "include_usage"):
            yield Event("", envelope | {"choices": [], "usage": usage})
        yield Event("", "[DONE]")

    def _definition(self, tool: Fields) -> Part:
        inner = tool.take_fields("function", "custom")
        tool.drop("type", "function")
        return self.definition(inner, tool) if inner else self.definition(tool)

    def _call(self, call: Fields) -> Part:
        function = call.take_fields("function", "custom")
        name, arguments = function.take_text("name"), function.take("arguments", "input")
        call.drop("type", "function")
        call.put_back("function", function)
        call.take("id (earlier)")
        if _has_a_signature(call):
            call[SIGNED] = True
        return self.call_part(name, arguments, call.take_text("id"), call)

    def _executed(self, tool: Fields) -> list[Part]:
        name = tool.take_text("type")
        return [
            self.part(kinds.HOSTED_CALL, tool.take("arguments") or {}, name=name),
            self.whole_part(kinds.HOSTED_RESULT, tool, name),
        ]


def _align(held: dict[str, Json], delta: dict[str, Json]) -> None:
    """Make a delta add up with what came before it, where hosts stream in ways of their own."""
    if any(isinstance(side.get("content"), list) for side in (held, delta)):
        for side in (held, delta):
            if isinstance(text := side.get("content"), str):
                side["content"] = [{"type": "text", "text": text}] if text else []
    for tool in delta.get("executed_tools") or ():  # Said once as it begins, and again as it ends.
        for old in held.get("executed_tools", ()):
            if all(old.get(key) == tool.get(key) for key in ("index", "arguments")):
                tool.pop("arguments", None)


def written_message(answer: Answer, choice: Message) -> dict[str, Json]:
    calls = [
        {
            "id": answer.call_id(part, position),
            "type": "function",
            "function": {"name": part.name, "arguments": text_of(part)},
        }
        for position, part in enumerate(filter(is_call, choice.parts))
    ]
    message: dict[str, Json] = {
        "role": "assistant",
        "content": joined_text(choice, kinds.TEXT) or (None if calls else ""),
    }
    extras = {"tool_calls": calls, "reasoning_content": joined_text(choice, kinds.REASONING)}
    return message | {key: value for key, value in extras.items() if value}


def written_finish(answer: Answer, choice: Message) -> str:
    usual = "tool_calls" if any(map(is_call, choice.parts)) else "stop"
    return answer.ending(usual, "length", "content_filter")


def _has_a_signature(data: Json) -> bool:
    """Each gateway has a place of its own for it."""
    return isinstance(data, dict) and any(
        (key.endswith("signature") and item) or _has_a_signature(item) for key, item in data.items()
    )
