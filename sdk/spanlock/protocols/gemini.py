"""Google's Gemini API, direct and on Vertex."""

import re
from collections.abc import Iterator, Mapping

from spanlock.protocols import form
from spanlock.protocols.answer import Answer, is_call, text_of
from spanlock.protocols.fields import Fields, Volatile, without_empties
from spanlock.protocols.protocol import (
    SIGNED,
    ParsedRequest,
    ParsedResponse,
    Protocol,
    note_signature,
)
from spanlock.protocols.streams import merge
from spanlock.run import message as kinds
from spanlock.run.canonical import Json
from spanlock.run.lookup import dig, listed
from spanlock.run.message import REASONING, Message, Part

_BLOCKED = ("SAFETY", "RECITATION", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "OTHER")
_MODEL = r"/(?:models|tunedModels|endpoints)/(?P<model>[^/:]+)"
_NO_SIGNATURES = ("skip_thought_signature", "c2tpcF90aG91Z2h0X3NpZ25hdHVy")
"""How the value begins that switches the check off, as it is and in base 64."""
_TOP_LEVEL = frozenset(
    {"model", "contents", "tools", "labels", "store", "systemInstruction", "system_instruction"}
    | {"toolConfig", "tool_config", "safetySettings", "safety_settings"}
    | {"serviceTier", "service_tier"}
    | {"cachedContent", "cached_content", "modelArmorConfig", "generateContentRequest"}
)


class Gemini(Protocol):
    name = "gemini"
    result_wrappers = ("result", "output")
    title = "Gemini"
    routes = (_MODEL + r":(?:generateContent|(?P<stream>streamGenerateContent))$",)
    non_model_route = _MODEL + r":(?:countTokens|computeTokens)$|/cachedContents$"
    needs_call_ids = False
    usual_finish_reasons = ("STOP", "STOP")
    in_request = Volatile("labels serviceTier service_tier")
    in_block = Volatile("*.confidenceScores *.apiKeyString")
    in_response = Volatile(
        "responseId createTime usageMetadata candidates.index candidates.avgLogprobs "
        "candidates.logprobsResult candidates.tokenCount *Score"
    )

    def recognises(self, body: Mapping[str, Json], model: str) -> bool:
        return "contents" in body

    def read_request(self, body: Fields) -> ParsedRequest:
        body.lift_settings("generationConfig", "generation_config", beside=_TOP_LEVEL)
        system = body.take_fields("systemInstruction", "system_instruction")
        items = [system | {"role": "system"}] if system else []
        items += listed(body.take("contents"))
        tools: list[Part] = []
        for tool in map(_camel_cased, listed(body.take("tools"))):
            tools += map(self.definition, map(Fields, tool.take_list("functionDeclarations")))
            tools += [
                self.whole_part(kinds.TOOL_DEFINITION, tool[key], key) for key in sorted(tool)
            ]
        return ParsedRequest(body.take_text("model"), items, tools, body)

    def form_of_request(self, body: Mapping[str, Json]) -> Iterator[str]:
        if dig(body, "contents", 0, "role") == "system":
            yield "the instructions are among the contents"

    def form_of_item(self, item: Mapping[str, Json], before: Json) -> Iterator[str]:
        yield from form.of_role(item.get("role"), None, "system", "user", "model", "tool")
        parts = _parts_of(item)
        for call in _under("functionCall", parts):
            yield from form.of_arguments(call.get("args") or {}, dict)
        if results := _under("functionResponse", parts):
            if _under("functionResponse", _parts_of(before)):
                yield form.SPLIT_RESULTS
            if not all(isinstance(result.get("response"), dict) for result in results):
                yield "a result is not an object"
        for signature in _under("thoughtSignature", parts):
            if str(signature).startswith(_NO_SIGNATURES):
                yield "a signature is the one that stands for none"

    def read_message(self, item: Json) -> Message:
        fields = Fields(item)
        role = fields.take_text("role") or "user"
        parts = [self._part(_camel_cased(part)) for part in listed(fields.take("parts"))]
        return self.message("assistant" if role == "model" else role, parts, fields)

    def read_response(self, body: Fields, request: Mapping[str, Json]) -> ParsedResponse:
        candidates = [*map(Fields, body.take_list("candidates"))]
        choices = [*map(self._choice, candidates)]
        reason = candidates[0].take_text("finishReason") if candidates else ""
        body["candidates"] = candidates
        body.put_back("model", body.take("modelVersion"))
        usage = body.get("usageMetadata")
        tokens = dig(usage, "promptTokenCount"), dig(usage, "candidatesTokenCount")
        return ParsedResponse(choices, body, body.take_text("responseId"), reason, *tokens)

    def add_event(self, whole: dict[str, Json], name: str, data: dict[str, Json]) -> None:
        for candidate in data.get("candidates") or ():
            index = candidate.setdefault("index", 0)
            for held in whole.get("candidates", ()):  # Each chunk may rate the text so far.
                if held["index"] == index and candidate.get("safetyRatings"):
                    held.pop("safetyRatings", None)
        merge(whole, data)

    def write(self, answer: Answer, request: Mapping[str, Json]) -> Json:
        candidates = [
            {
                "index": index,
                "content": {"role": "model", "parts": [*map(_part, choice.parts)]},
                "finishReason": answer.ending("STOP", "MAX_TOKENS", *_BLOCKED),
            }
            for index, choice in enumerate(answer.choices)
        ]
        usage = {
            "promptTokenCount": answer.input_tokens,
            "candidatesTokenCount": answer.output_tokens,
            "totalTokenCount": answer.input_tokens + answer.output_tokens,
        }
        return {
            "responseId": answer.id,
            "modelVersion": answer.model,
            "candidates": candidates,
            "usageMetadata": usage,
        }

    def _choice(self, candidate: Fields) -> Message:
        said = self.read_message(candidate.take_fields("content") | {"role": "model"})
        grounding = Fields(without_empties(candidate.take_fields("groundingMetadata")))
        if not grounding:
            return said
        if said.parts_of(kinds.HOSTED_CALL):
            return self.message("assistant", said.parts, {"groundingMetadata": grounding})
        key = next((key for key in grounding if key.endswith("Queries")), "")
        name = "google_search" if key == "webSearchQueries" else "grounding"
        search = [
            self.part(kinds.HOSTED_CALL, {"queries": grounding.take_list(key)}, name=name),
            self.whole_part(kinds.HOSTED_RESULT, grounding, name),
        ]
        return self.message("assistant", [*search, *said.parts])

    def _part(self, fields: Fields) -> Part:
        note_signature(fields, "thoughtSignature")
        if "text" in fields:
            kind = REASONING if fields.take("thought") else kinds.TEXT
            return self.part(kind, fields.take("text"), fields)
        if "inlineData" in fields or "fileData" in fields:
            return self.part(
                kinds.MEDIA, {key: fields.pop(key) for key in fields.keys() - {SIGNED}}, fields
            )
        keys = ("functionCall", "functionResponse", "toolCall", "toolResponse", "executableCode")
        key = next((key for key in (*keys, "codeExecutionResult") if key in fields), "")
        inner = _camel_cased(fields.take_fields(key))
        call_id = inner.take_text("id")
        if key == "functionCall":
            name, arguments = inner.take_text("name"), inner.take("args")
            return self.call_part(name, arguments, call_id, Fields(fields | inner))
        if key == "functionResponse":
            return self.result_part(inner.take("response"), call_id, Fields(fields | inner))
        name = str(inner.get("toolType", "code_execution")).lower()
        if key == "toolCall":
            inner.take("toolType")
            return self.part(
                kinds.HOSTED_CALL, inner.take("args") or {}, fields | inner, name=name, id=call_id
            )
        if key == "executableCode":
            return self.part(kinds.HOSTED_CALL, dict(inner), fields, name=name, id=call_id)
        if key:
            return self.part(
                kinds.HOSTED_RESULT, self.in_block.pruned(inner), fields, name=name, id=call_id
            )
        if fields.keys() <= {SIGNED}:
            return self.part(kinds.TEXT, "", fields)
        return self.whole_part(kinds.OTHER, fields)


def _parts_of(content: Json) -> list[Fields]:
    return [*map(_camel_cased, listed(dig(content, "parts")))]


def _under(key: str, parts: list[Fields]) -> list[Json]:
    return [part[key] for part in parts if key in part]


def _camel_cased(data: Json) -> Fields:
    """The API takes both spellings."""
    return Fields(
        {re.sub(r"_(.)", lambda found: found[1].upper(), key): item for key, item in data.items()}
    )


def _part(part: Part) -> Json:
    if is_call(part):
        return {
            "functionCall": {
                "name": part.name,
                "args": part.content.data,
                **({"id": part.id} if part.id else {}),
            }
        }
    return {"text": text_of(part), **({"thought": True} if part.type == REASONING else {})}
