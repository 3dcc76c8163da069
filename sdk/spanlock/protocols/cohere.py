"""Cohere's chat API, version 2. Its messages are nearly those of Chat Completions."""

from collections.abc import Iterator, Mapping

from spanlock.protocols.answer import Answer, joined_text
from spanlock.protocols.fields import Fields, Volatile
from spanlock.protocols.openai_chat import OpenAIChat, written_message
from spanlock.protocols.protocol import ParsedResponse, keep_event
from spanlock.protocols.streams import Event, merge
from spanlock.run.canonical import Json
from spanlock.run.lookup import dig
from spanlock.run.message import REASONING, TEXT

_LISTS = {"content": "content", "tool-call": "tool_calls", "citation": "citations"}


class Cohere(OpenAIChat):
    name = "cohere"
    title = "Cohere"
    routes = (r"/v2/chat$",)
    streamed_keys = frozenset({"text", "thinking", "tool_plan", "arguments"})
    usual_finish_reasons = ("COMPLETE", "TOOL_CALL")
    in_request = Volatile("stream priority")
    in_block = Volatile("index *.index")
    in_response = Volatile("id usage logprobs")

    def recognises(self, body: Mapping[str, Json], model: str) -> bool:
        return "model" in body and super().recognises(body, model)

    def take_reasoning(self, fields: Fields) -> str:
        return fields.take_text("tool_plan")

    def read_response(self, body: Fields, request: Mapping[str, Json]) -> ParsedResponse:
        usage = dig(body, "usage", "tokens")
        tokens = dig(usage, "input_tokens"), dig(usage, "output_tokens")
        choices, reason = [self.read_choice(body)], body.take_text("finish_reason")
        return ParsedResponse(choices, body, body.take_text("id"), reason, *tokens)

    def add_event(self, whole: dict[str, Json], name: str, data: dict[str, Json]) -> None:
        kind = data.pop("type", name)
        subject = kind.rpartition("-")[0]
        if subject not in (*_LISTS, "message", "tool-plan"):
            keep_event(whole, kind, data)
            return
        delta, index = data.pop("delta", None) or {}, data.pop("index", 0)
        message, key = delta.get("message", {}), _LISTS.get(subject, "")
        if isinstance(message.get(key), dict):
            message[key] = [message[key] | {"index": index}]
        merge(whole, data | delta, self.streamed_keys)

    def finish(self, whole: dict[str, Json]) -> None:
        for key in _LISTS.values():
            for element in dig(whole, "message", key) or ():
                element.pop("index", None)

    def write(self, answer: Answer, request: Mapping[str, Json]) -> Json:
        choice = answer.choices[0]
        text, calls = joined_text(choice, TEXT), written_message(answer, choice).get("tool_calls")
        message = {
            "role": "assistant",
            "content": [{"type": "text", "text": text}] if text else None,
            "tool_plan": joined_text(choice, REASONING) or None,
            "tool_calls": calls,
        }
        tokens = {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens}
        return {
            "id": answer.id,
            "message": dict(Fields(message)),
            "finish_reason": "MAX_TOKENS"
            if answer.hit_limit
            else self.usual_finish_reasons[bool(calls)],
            "usage": {"tokens": tokens, "billed_units": tokens},
        }

    def to_events(self, whole: Json, request: Mapping[str, Json]) -> Iterator[Event]:
        rest = Fields(whole)
        message = rest.take_fields("message")
        begun = {"id": rest.take("id"), "delta": {"message": {"role": "assistant"}}}
        steps: list[tuple[str, Json]] = [("message-start", begun)]
        if plan := message.get("tool_plan"):
            steps.append(("tool-plan-delta", {"delta": {"message": {"tool_plan": plan}}}))
        for subject, key in _LISTS.items():
            for index, element in enumerate(message.get(key, ())):
                for stage, piece in zip(("start", "delta"), _in_pieces(element), strict=False):
                    delta = {"index": index, "delta": {"message": {key: piece}}}
                    steps.append((f"{subject}-{stage}", delta))
                steps.append((f"{subject}-end", {"index": index}))
        for name, fields in (*steps, ("message-end", {"delta": dict(rest)})):
            yield Event(name, {"type": name, **fields})


def _in_pieces(element: dict[str, Json]) -> list[Json]:
    if function := element.get("function"):
        arguments = {"function": {"arguments": function.get("arguments", "")}}
        return [element | {"function": function | {"arguments": ""}}, arguments]
    key = element.get("type")
    return [element | {key: ""}, {key: element[key]}] if key in ("text", "thinking") else [element]
