"""Anthropic's Messages API, direct and on Vertex and Bedrock."""

from collections.abc import Iterator, Mapping

import msgspec

from spanlock.protocols import form
from spanlock.protocols.answer import Answer, is_call, text_of
from spanlock.protocols.fields import Fields, Volatile
from spanlock.protocols.protocol import (
    BEDROCK_INVOKE,
    ParsedRequest,
    ParsedResponse,
    Protocol,
    json_or_text,
    keep_event,
    note_signature,
)
from spanlock.protocols.streams import Event, merge
from spanlock.run import message as kinds
from spanlock.run.canonical import Json
from spanlock.run.lookup import dig, listed
from spanlock.run.message import REASONING, Message, Part

# Most instrumentors drop the signature, and without one some frameworks take thinking for text.
_NO_SIGNATURE = "unrecorded"


class Anthropic(Protocol):
    name = "anthropic"
    title = "Anthropic Messages"
    routes = (
        r"/messages$",
        r"/models/(?P<model>(?!count-tokens)[^/:]+):(?:rawPredict|streamRawPredict)$",
        BEDROCK_INVOKE,
    )
    non_model_route = r"/messages/count_tokens$|/count-tokens:rawPredict$"
    streamed_keys = frozenset({"text", "thinking", "signature", "partial_json", "content"})
    usual_finish_reasons = ("end_turn", "tool_use")
    in_request = Volatile(
        "stream metadata service_tier cache_control anthropic_version "
        "mcp_servers.authorization_token"
    )
    in_block = Volatile(
        "cache_control *.cache_control *encrypted_* *.page_age *.retrieved_at caller.tool_id"
    )
    in_response = Volatile(
        "id type role usage request_id container.expires_at context_management.*_tokens "
        "amazon-bedrock-invocationMetrics *.invocationMetrics"
    )

    def recognises(self, body: Mapping[str, Json], model: str) -> bool:
        named = "anthropic_version" if model else "model"
        return named in body and super().recognises(body, model)

    def is_its_response(self, body: Mapping[str, Json]) -> bool:
        return body.get("type") == "message" and bool(
            body.get("stop_reason") and body.get("content")
        )

    def read_request(self, body: Fields) -> ParsedRequest:
        system = body.take("system")
        items = [{"role": "system", "content": system}] if system else []
        tools = [*map(Fields, body.take_list("tools"))]
        for tool in tools:
            tool.drop("type", "custom")
        messages = body.take_list("messages")
        if dig(messages, 0, "role") == "system":  # The API does not take it for `system`.
            messages = [messages[0] | {"among": "messages"}, *messages[1:]]
        items += messages
        return ParsedRequest(body.take_text("model"), items, [*map(self.definition, tools)], body)

    def form_of_request(self, body: Mapping[str, Json]) -> Iterator[str]:
        for tool in listed(body.get("tools")):
            if dig(tool, "type") in (None, "custom") and dig(tool, "input_schema") is None:
                yield "a tool has no input_schema"

    def form_of_item(self, item: Mapping[str, Json], before: Json) -> Iterator[str]:
        yield from form.of_role(item.get("role"), "system", "user", "assistant")
        yield from form.of_blocks(item.get("content"))
        yield from form.of_texts(item.get("content"))
        blocks = listed(item.get("content"))
        calls = [block for block in blocks if dig(block, "type") == "tool_use"]
        results = [block for block in blocks if dig(block, "type") == "tool_result"]
        yield from form.of_call_ids([call.get("id") for call in calls])
        for call in calls:
            yield from form.of_arguments(call.get("input"), dict)
        for result in results:
            yield from form.of_result(result.get("content"))

    def read_message(self, item: Json) -> Message:
        fields = Fields(item)
        role, blocks = fields.take_text("role"), listed(fields.take("content"))
        return self.message(role, [*map(self._block, blocks)], fields)

    def read_response(self, body: Fields, request: Mapping[str, Json]) -> ParsedResponse:
        choice = self.read_message({"role": "assistant", "content": body.take("content")})
        tokens = dig(body, "usage", "input_tokens"), dig(body, "usage", "output_tokens")
        return ParsedResponse(
            [choice], body, body.take_text("id"), body.take_text("stop_reason"), *tokens
        )

    def add_event(self, whole: dict[str, Json], name: str, data: dict[str, Json]) -> None:
        kind = data.pop("type", name)
        blocks = whole.setdefault("content", [])
        if kind == "message_start":
            message = data.pop("message")
            blocks += message.pop("content", None) or ()
            merge(whole, message)
        elif kind == "content_block_start":
            blocks.append(data.pop("content_block"))
        elif kind == "content_block_delta":
            delta = data.pop("delta")
            if delta.pop("type", "") == "citations_delta":
                delta["citations"] = [delta.pop("citation")]
            merge(dig(blocks, data.get("index", -1)) or blocks[-1], delta, self.streamed_keys)
        elif kind == "message_delta":
            merge(whole, data.pop("delta", {}))
        elif kind not in ("content_block_stop", "message_stop"):
            keep_event(whole, kind, data)
            return
        data.pop("index", None)
        merge(whole, data)

    def finish(self, whole: dict[str, Json]) -> None:
        for block in whole.get("content", ()):
            if arguments := block.pop("partial_json", ""):
                block["input"] = json_or_text(arguments)

    def write(self, answer: Answer, request: Mapping[str, Json]) -> Json:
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

    def to_events(self, whole: Json, request: Mapping[str, Json]) -> Iterator[Event]:
        steps = [("message_start", {"message": whole | {"content": [], "stop_reason": None}})]
        for index, block in enumerate(whole.get("content") or ()):
            emptied, deltas = _in_pieces(block)
            steps.append(
                ("content_block_start", {"index": index, "content_block": block | emptied})
            )
            steps += [("content_block_delta", {"index": index, "delta": delta}) for delta in deltas]
            steps.append(("content_block_stop", {"index": index}))
        ending = {key: whole.get(key) for key in ("stop_reason", "stop_sequence")}
        steps += [("message_delta", {"delta": ending, "usage": whole.get("usage")})]
        for name, fields in (*steps, ("message_stop", {})):
            yield Event(name, {"type": name, **fields})

    def _block(self, block: Json) -> Part:
        if not isinstance(block, dict):
            return self.part(kinds.TEXT, block)
        fields = Fields(block)
        kind = fields.take_text("type")
        fields.drop("caller", {"type": "direct"})
        if kind == "text":
            return self.part(kinds.TEXT, fields.take_text("text"), fields)
        if kind in ("thinking", "redacted_thinking"):
            note_signature(fields, "signature", "data")
            return self.part(REASONING, fields.take_text("thinking"), fields)
        if kind.endswith("tool_use"):
            name, call_id = fields.take_text("name"), fields.take_text("id")
            part = kinds.TOOL_CALL if kind == "tool_use" else kinds.HOSTED_CALL
            return self.part(part, fields.take("input") or {}, fields, name=name, id=call_id)
        if kind.endswith("tool_result"):
            call_id, failed = fields.take_text("tool_use_id"), fields.take("is_error") is True
            if kind == "tool_result":
                return self.result_part(fields.take("content"), call_id, fields, failed=failed)
            failed = failed or str(dig(fields, "content", "type")).endswith("_error")
            return self.whole_part(kinds.HOSTED_RESULT, fields, id=call_id, failed=failed)
        if kind in ("image", "document"):
            return self.whole_part(kinds.MEDIA, block)
        return self.whole_part(kinds.OTHER, block, kind)


def _stop_reason(answer: Answer) -> str:
    usual = "tool_use" if any(map(is_call, answer.choices[0].parts)) else "end_turn"
    return answer.ending(usual, "max_tokens", "refusal", "stop_sequence", "pause_turn")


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
    if block["type"].endswith("tool_use"):
        arguments = msgspec.json.encode(block["input"]).decode()
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
    keys = [key for key in ("text", "thinking", "signature") if key in block]
    return dict.fromkeys(keys, ""), [{"type": f"{key}_delta", key: block[key]} for key in keys]
