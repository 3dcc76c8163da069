"""Ollama's own API."""

from collections.abc import Iterator, Mapping

from spanlock.protocols import form
from spanlock.protocols.answer import Answer, is_call, joined_text
from spanlock.protocols.fields import Fields, Volatile
from spanlock.protocols.openai_chat import OpenAIChat
from spanlock.protocols.protocol import ParsedRequest, ParsedResponse
from spanlock.protocols.streams import Event, merge
from spanlock.run.canonical import Json
from spanlock.run.lookup import dig
from spanlock.run.message import MEDIA, REASONING, TEXT, Message

_TOP_LEVEL = frozenset(
    {"model", "messages", "prompt", "suffix", "system", "template", "images", "tools", "format"}
    | {"stream", "keep_alive", "think", "raw", "context", "logprobs", "top_logprobs"}
)


class Ollama(OpenAIChat):
    name = "ollama"
    title = "Ollama"
    routes = (r"/api/(?:chat|generate)$",)
    framing = "lines"
    streams_by_default = True
    streamed_keys = frozenset({"content", "thinking", "response"})
    needs_call_ids = False
    usual_finish_reasons = ("stop", "stop")
    in_request = Volatile("stream keep_alive")
    in_block = Volatile("*.index")
    in_response = Volatile("created_at done *_duration *_count context logprobs")

    def recognises(self, body: Mapping[str, Json], model: str) -> bool:
        return "model" in body and ("prompt" in body or super().recognises(body, model))

    def read_request(self, body: Fields) -> ParsedRequest:
        body.lift_settings("options", beside=_TOP_LEVEL)
        if "prompt" in body and "messages" not in body:
            system = body.take_text("system")
            user = {"role": "user", "content": body.take("prompt"), "images": body.take("images")}
            body["messages"] = [{"role": "system", "content": system}, user] if system else [user]
        return super().read_request(body)

    def read_message(self, item: Json) -> Message:
        fields = Fields(item)
        images = [] if fields.get("role") == "tool" else fields.take_list("images")
        message = super().read_message(fields)
        pictures = [self.part(MEDIA, {"image": image}) for image in images]
        return Message(message.role, (*message.parts, *pictures), message.name)

    def form_of_calls(self, calls: list[Json]) -> Iterator[str]:
        for call in calls:
            yield from form.of_arguments(dig(call, "function", "arguments"), dict)

    def take_reasoning(self, fields: Fields) -> str:
        return fields.take_text("thinking")

    def read_response(self, body: Fields, request: Mapping[str, Json]) -> ParsedResponse:
        if "message" not in body:
            body["message"] = {"content": body.take("response"), "thinking": body.take("thinking")}
        tokens = body.get("prompt_eval_count"), body.get("eval_count")
        return ParsedResponse(
            [self.read_choice(body)], body, "", body.take_text("done_reason"), *tokens
        )

    def add_event(self, whole: dict[str, Json], name: str, data: dict[str, Json]) -> None:
        merge(whole, data, self.streamed_keys)

    def finish(self, whole: dict[str, Json]) -> None:
        """Its chunks have the shape of the whole."""

    def write(self, answer: Answer, request: Mapping[str, Json]) -> Json:
        choice = answer.choices[0]
        text, thought = joined_text(choice, TEXT), joined_text(choice, REASONING)
        calls = [
            {"function": {"name": part.name, "arguments": part.content.data}}
            for part in filter(is_call, choice.parts)
        ]
        extras = Fields({"thinking": thought or None, "tool_calls": calls or None})
        message = {"message": {"role": "assistant", "content": text, **extras}}
        return (message if "messages" in request else {"response": text, **extras}) | {
            "model": answer.model,
            "created_at": "1970-01-01T00:00:01Z",
            "done": True,
            "done_reason": "length" if answer.hit_limit else "stop",
            "prompt_eval_count": answer.input_tokens,
            "eval_count": answer.output_tokens,
        }

    def to_events(self, whole: Json, request: Mapping[str, Json]) -> Iterator[Event]:
        yield Event("", whole)
