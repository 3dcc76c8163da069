"""A prompt in and a text out: OpenAI's completions, and Bedrock's models that have no messages."""

from collections.abc import Iterator, Mapping

from spanlock.protocols.answer import Answer, joined_text
from spanlock.protocols.fields import Fields, Volatile
from spanlock.protocols.openai_chat import OpenAIChat
from spanlock.protocols.protocol import BEDROCK_INVOKE, ParsedRequest, ParsedResponse, Protocol
from spanlock.protocols.streams import Event, merge
from spanlock.run.canonical import Json
from spanlock.run.lookup import dig, first, listed, text
from spanlock.run.message import TEXT, Message

_TEXTS = ("text", "generation", "completion", "outputText")
_REASONS = ("finish_reason", "stop_reason", "completionReason")


class Completions(OpenAIChat):
    name = "openai-completions"
    title = "Completions"
    routes = (r"(?<!/chat)/completions$",)
    in_block = Volatile()

    def recognises(self, body: Mapping[str, Json], model: str) -> bool:
        return "prompt" in body and ("model" in body or "max_tokens" in body)

    def read_request(self, body: Fields) -> ParsedRequest:
        prompts = listed(body.take("prompt"))
        is_tokens = any(isinstance(prompt, int) for prompt in prompts)
        items = [
            {"role": "user", "content": [item]} for item in ([prompts] if is_tokens else prompts)
        ]
        return ParsedRequest(body.take_text("model"), items, [], body)

    def form_of_item(self, item: Mapping[str, Json], before: Json) -> Iterator[str]:
        """Its items are made here."""
        return iter(())

    def read_choice(self, choice: Fields) -> Message:
        return self.message("assistant", [self.part(TEXT, choice.take_text("text"))])

    def finish(self, whole: dict[str, Json]) -> None:
        super().finish(whole)
        whole["object"] = "text_completion"

    def write(self, answer: Answer, request: Mapping[str, Json]) -> Json:
        whole = super().write(answer, request) | {"object": "text_completion"}
        for choice in whole["choices"]:
            choice["text"] = choice.pop("message")["content"] or ""
        return whole

    def to_events(self, whole: Json, request: Mapping[str, Json]) -> Iterator[Event]:
        yield from (Event("", whole), Event("", "[DONE]"))


class BedrockText(Protocol):
    name = "bedrock-text"
    title = "Bedrock Invoke, with a prompt"
    routes = (BEDROCK_INVOKE,)
    streamed_keys = frozenset(_TEXTS)
    usual_finish_reasons = ("stop", "stop")
    in_response = Volatile(
        "id *_id created usage *[tT]oken_count *[tT]okenCount *tokens *logprobs *index "
        "system_fingerprint amazon-bedrock-invocationMetrics *.invocationMetrics"
    )

    def recognises(self, body: Mapping[str, Json], model: str) -> bool:
        return isinstance(first(body, "prompt", "inputText", "message"), str)

    def read_request(self, body: Fields) -> ParsedRequest:
        is_grouped = "inputText" in body
        text = body.take("prompt", "inputText", "message")
        if is_grouped:
            body.lift_settings("textGenerationConfig", beside=set())
        return ParsedRequest("", [text], [], body)

    def form_of_request(self, body: Mapping[str, Json]) -> Iterator[str]:
        """A model reads only one of the three."""
        return (f"the prompt is under {key}" for key in ("inputText", "message") if body.get(key))

    def read_message(self, item: Json) -> Message:
        return self.message("user", [self.part(TEXT, item)])

    def read_response(self, body: Fields, request: Mapping[str, Json]) -> ParsedResponse:
        lists = ("results", "outputs", "generations", "completions", "choices")
        key = next((key for key in lists if isinstance(body.get(key), list)), "")
        choices = [Fields(choice) for choice in body[key]] if key else [body]
        messages = []
        for choice in choices:
            choice.flatten("data")
            messages.append(self.message("assistant", [self.part(TEXT, choice.take_text(*_TEXTS))]))
        if key:
            body[key] = choices
        reason = choices[0].take_text(*_REASONS) if choices else ""
        given = first(body, "prompt_token_count", "inputTextTokenCount")
        made = body.get("generation_token_count") or dig(choices, 0, "tokenCount")
        return ParsedResponse(messages, body, text(body, "id"), reason, given, made)

    def add_event(self, whole: dict[str, Json], name: str, data: dict[str, Json]) -> None:
        for key in ("outputs", "generations", "choices"):
            for choice in data.get(key) or ():
                choice.setdefault("index", 0)
        merge(whole, data, self.streamed_keys)

    def write(self, answer: Answer, request: Mapping[str, Json]) -> Json:
        """Each family of models reads keys of its own, and passes over the others'."""
        texts = dict.fromkeys(_TEXTS, joined_text(answer.choices[0], TEXT))
        choice = texts | dict.fromkeys(_REASONS, answer.finish_reason or "stop")
        return choice | {key: [choice] for key in ("results", "outputs", "generations")}
