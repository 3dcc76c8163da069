"""Bedrock's Converse API, whose shapes Amazon's own models also take through Invoke."""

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
from spanlock.run.message import Message, Part

_OTHER_ENDINGS = ("stop_sequence", "guardrail_intervened", "content_filtered")
_METRICS = "amazon-bedrock-invocationMetrics"
_TOP_LEVEL = frozenset(
    {"messages", "system", "toolConfig", "guardrailConfig", "promptVariables", "outputConfig"}
    | {"additionalModelRequestFields", "additionalModelResponseFieldPaths", "requestMetadata"}
    | {"performanceConfig", "serviceTier", "schemaVersion"}
)


class BedrockConverse(Protocol):
    name = "bedrock-converse"
    title = "Bedrock Converse"
    routes = (r"/model/(?P<model>.+)/converse(?P<stream>-stream)?$",)
    framing = "eventstream"
    streamed_keys = frozenset({"text", "signature", "input", "redactedContent"})
    usual_finish_reasons = ("end_turn", "tool_use")
    in_request = Volatile("requestMetadata performanceConfig serviceTier schemaVersion")
    in_response = Volatile(
        f"usage metrics p performanceConfig serviceTier {_METRICS} *.invocationMetrics"
    )

    def recognises(self, body: Mapping[str, Json], model: str) -> bool:
        return True  # A managed prompt needs no messages.

    def read_request(self, body: Fields) -> ParsedRequest:
        body.lift_settings("inferenceConfig", beside=_TOP_LEVEL)
        system, config = body.take_list("system"), body.take_fields("toolConfig")
        items = [{"role": "system", "content": system}] if system else []
        tools = []
        for tool in map(Fields, config.take_list("tools")):
            if "cachePoint" not in tool:
                tools.append(self.definition(tool.take_fields("toolSpec", "systemTool"), tool))
        body.put_back("toolChoice", config.take("toolChoice"))
        body.put_back("toolConfig", dict(config))
        return ParsedRequest("", [*items, *body.take_list("messages")], tools, body)

    def form_of_item(self, item: Mapping[str, Json], before: Json) -> Iterator[str]:
        if item.get("role") != "assistant":  # Some of its models do write them.
            yield from form.of_texts(item.get("content"))
        calls = _under("toolUse", item)
        yield from form.of_call_ids([dig(call, "toolUseId") for call in calls])
        for call in calls:
            yield from form.of_arguments(dig(call, "input"), dict)
        if _under("toolResult", item) and _under("toolResult", before):
            yield form.SPLIT_RESULTS

    def read_message(self, item: Json) -> Message:
        fields = Fields(item)
        blocks = [Fields(block) for block in fields.take_list("content")]
        parts = [self._block(block) for block in blocks if block.keys() - {"cachePoint"}]
        return self.message(fields.take_text("role"), parts, fields)

    def read_response(self, body: Fields, request: Mapping[str, Json]) -> ParsedResponse:
        output = body.take_fields("output")
        choice = self.read_message(output.take_fields("message") | {"role": "assistant"})
        body.put_back("output", output)
        tokens = dig(body, "usage", "inputTokens"), dig(body, "usage", "outputTokens")
        return ParsedResponse([choice], body, "", body.take_text("stopReason"), *tokens)

    def add_event(self, whole: dict[str, Json], name: str, data: dict[str, Json]) -> None:
        blocks = whole.setdefault("blocks", {})
        for kind, event in (data if name in ("", "chunk") else {name: data}).items():
            if kind in ("contentBlockStart", "contentBlockDelta"):
                piece = event.get("start") or event.get("delta") or {}
                if isinstance(piece.get("toolResult"), list):
                    piece["toolResult"] = {"content": piece["toolResult"]}
                merge(
                    blocks.setdefault(event.get("contentBlockIndex"), {}), piece, self.streamed_keys
                )
            elif kind in ("messageStop", "metadata"):
                merge(whole, event)
            elif kind not in ("messageStart", "contentBlockStop", _METRICS):
                keep_event(whole, kind, event)

    def finish(self, whole: dict[str, Json]) -> None:
        blocks = [*whole.pop("blocks", {}).values()]
        for block in blocks:
            if (call := block.get("toolUse")) and isinstance(call.get("input", ""), str):
                call["input"] = json_or_text(call.get("input", ""))
            if (thought := block.get("reasoningContent")) and "redactedContent" not in thought:
                block["reasoningContent"] = {"reasoningText": thought}
        whole["output"] = {"message": {"role": "assistant", "content": blocks}}

    def write(self, answer: Answer, request: Mapping[str, Json]) -> Json:
        parts = answer.choices[0].parts
        reason = self.usual_finish_reasons[any(map(is_call, parts))]
        blocks = [_written(answer, part, position) for position, part in enumerate(parts)]
        return {
            "output": {"message": {"role": "assistant", "content": blocks}},
            "stopReason": answer.ending(reason, "max_tokens", *_OTHER_ENDINGS),
            "usage": {
                "inputTokens": answer.input_tokens,
                "outputTokens": answer.output_tokens,
                "totalTokens": answer.input_tokens + answer.output_tokens,
            },
            "metrics": {"latencyMs": 0},
        }

    def to_events(self, whole: Json, request: Mapping[str, Json]) -> Iterator[Event]:
        rest = Fields(whole)
        yield Event("messageStart", {"role": "assistant"})
        for index, block in enumerate(dig(rest.take("output"), "message", "content") or ()):
            where = {"contentBlockIndex": index}
            start, deltas = _in_pieces(block)
            if start:
                yield Event("contentBlockStart", where | {"start": start})
            yield from (Event("contentBlockDelta", where | {"delta": delta}) for delta in deltas)
            yield Event("contentBlockStop", where)
        keys = [key for key in ("stopReason", "additionalModelResponseFields") if key in rest]
        yield Event("messageStop", {key: rest.pop(key) for key in keys})
        yield Event("metadata", dict(rest))

    def _block(self, block: Fields) -> Part:
        block.take("cachePoint")
        if "text" in block:
            return self.part(kinds.TEXT, block.take("text"), block)
        if thought := block.take_fields("reasoningContent"):
            thought.flatten("reasoningText")
            note_signature(thought, "signature", "redactedContent")
            return self.part(kinds.REASONING, thought.take_text("text"), block | thought)
        if call := block.take_fields("toolUse"):
            call.drop("type", "tool_use")
            name, call_id = call.take_text("name"), call.take_text("toolUseId")
            return self.call_part(name, call.take("input"), call_id, block | call)
        if result := block.take_fields("toolResult"):
            value, call_id = result.take("content"), result.take_text("toolUseId")
            result.drop("status", "success")
            failed = result.get("status") == "error"
            return self.result_part(value, call_id, Fields(block | result), failed=failed)
        is_media = block.keys() & {"image", "document", "video", "audio"}
        return self.whole_part(kinds.MEDIA if is_media else kinds.OTHER, block)


class BedrockNova(BedrockConverse):
    name = "bedrock-nova"
    title = "Bedrock Invoke, with Amazon's messages"
    routes = (BEDROCK_INVOKE,)

    def recognises(self, body: Mapping[str, Json], model: str) -> bool:
        block = dig(body, "messages", 0, "content", 0)
        return isinstance(block, dict) and "type" not in block

    def to_events(self, whole: Json, request: Mapping[str, Json]) -> Iterator[Event]:
        return (Event("", {name: data}) for name, data in super().to_events(whole, request))


def _under(key: str, message: Json) -> list[Json]:
    return [block[key] for block in listed(dig(message, "content")) if dig(block, key)]


def _written(answer: Answer, part: Part, position: int) -> Json:
    if is_call(part):
        call_id = answer.call_id(part, position)
        return {"toolUse": {"toolUseId": call_id, "name": part.name, "input": part.content.data}}
    if part.type == kinds.REASONING:
        signature = {"signature": part.id} if part.id else {}
        return {"reasoningContent": {"reasoningText": {"text": text_of(part), **signature}}}
    return {"text": text_of(part)}


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    if "toolUse" in block:
        call = Fields(block["toolUse"])
        arguments = msgspec.json.encode(call.take("input") or {}).decode()
        return {"toolUse": dict(call)}, [{"toolUse": {"input": arguments}}]
    if "toolResult" in block:
        result = Fields(block["toolResult"])
        content = result.take_list("content")
        return {"toolResult": dict(result)}, [{"toolResult": content}]
    if thought := dig(block, "reasoningContent", "reasoningText"):
        return None, [{"reasoningContent": {key: value}} for key, value in thought.items()]
    return None, [block]
