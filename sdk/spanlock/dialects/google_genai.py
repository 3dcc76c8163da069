"""Google's Gen AI SDK. Given functions, it calls them, and the model again, inside one span."""

from collections.abc import Mapping

from spanlock.dialects.call import Call
from spanlock.dialects.openinference import INPUT_MESSAGES, message_of
from spanlock.dialects.shapes import wire
from spanlock.dialects.shapes.messages import read_messages
from spanlock.dialects.shapes.prompts import PromptBook
from spanlock.dialects.shapes.values import dig, listed, mapping
from spanlock.run.canonical import Json, as_data
from spanlock.run.span import Span

_OPENINFERENCE = "openinference.instrumentation.google_genai"
_OPENLLMETRY = "opentelemetry.instrumentation.google_generativeai"
_OFFICIAL = "opentelemetry.instrumentation.google_genai"


def applies(span: Span) -> bool:
    return span.instrumentor in (_OPENINFERENCE, _OPENLLMETRY, _OFFICIAL)


def read(span: Span, call: Call, book: PromptBook) -> None:
    call.runs_tools = "traced"
    if span.instrumentor == _OPENINFERENCE:
        _read_history(span, call, book)
    elif span.instrumentor == _OPENLLMETRY:
        # All that it shows of a function is its name, where a declaration has more.
        tools = listed(as_data(span.attributes.get("gen_ai.tool.definitions")))
        if any(set(mapping(tool)) == {"name"} for tool in tools):
            call.runs_tools = "unseen"


def _read_history(span: Span, call: Call, book: PromptBook) -> None:
    response = mapping(span.attributes.get("output.value"))
    if not (history := listed(response.get("automatic_function_calling_history"))):
        return
    sent = len(listed(mapping(span.attributes.get("input.value")).get("contents")))
    first_prompt = book.from_flat(span.attributes, INPUT_MESSAGES, message_of)
    if not sent or first_prompt is None:
        call.runs_tools = "unseen"
        return
    # A stream's history is that of each chunk, one after another, and its parts are every turn's.
    start = max(at for at in range(len(history)) if history[at : at + sent] == history[:sent])
    if not (turns := read_messages(history[start + sent :])):
        return
    call.first_prompt, call.prompt = first_prompt, book.extend(first_prompt, turns)
    call.output = wire.choices_of([{"parts": _last_turn(response, history[start + sent :])}])


def _last_turn(response: Mapping[str, Json], turns: list[Json]) -> list[Json]:
    parts = listed(dig(response, "candidates", 0, "content", "parts"))
    earlier = [part for turn in turns for part in listed(turn.get("parts")) if _is_call(part)]
    places = [place for place, part in enumerate(parts) if _is_call(part)]
    repeats = earlier and [parts[place] for place in places[: len(earlier)]] == earlier
    return parts[places[len(earlier) - 1] + 1 :] if repeats else parts


def _is_call(part: Json) -> bool:
    return dig(part, "function_call") is not None
