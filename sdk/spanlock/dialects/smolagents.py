"""smolagents, under OpenInference and at the wire."""

import ast
from collections import deque

from msgspec.structs import replace

from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention, Instrumentor, Package
from spanlock.dialects.openinference import INPUT_MESSAGES, KIND, message_of, switch_on
from spanlock.dialects.shapes.blocks import arguments, tool_call
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import content, mapping
from spanlock.run.canonical import Json
from spanlock.run.content import content_of
from spanlock.run.lookup import listed, text
from spanlock.run.message import OBSERVATION, TEXT, Message, Part
from spanlock.run.span import Span

_FINAL_ANSWER = "final_answer"
_CALLS_HEADING = "Calling tools:\n"
_RESULTS_HEADING = "Observation:\n"
_turns: deque[tuple[str, str]] = deque(maxlen=1024)
"""The latest turns' results, joined as they came and sorted."""

CONVENTION = Convention(["*smolagents"])


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    kind = attributes.get(KIND)
    if kind == "AGENT":
        call.name = span.name.removesuffix(".run")
    elif kind == "LLM":
        call.output_tools = frozenset({_FINAL_ANSWER})
        call.prompt = cache.from_flat(attributes, INPUT_MESSAGES, _message)
        call.has_stable_prompt = call.prompt is not None
    elif kind == "TOOL":
        call.gives_answer = text(attributes, "tool.name") == _FINAL_ANSWER
        given = mapping(attributes.get("input.value"))
        if "kwargs" in given:
            names = mapping(attributes.get("tool.parameters"))
            positional = listed(given.get("args"))
            named = dict(zip(names, positional, strict=False))
            if len(named) < len(positional):
                named["args"] = positional[len(named) :]
            call.args = arguments(named | given["kwargs"])


def _message(raw: Json) -> list[Message]:
    """History holds a turn's calls as a Python literal and their results as one text.

    Both are in the order of the calls' random ids, so both are sorted here. Each result is still
    compared exactly at its own step.
    """
    (message,) = message_of(raw)
    if message.role.endswith(("tool-response", "tool_response")):
        return [Message("tool", tuple(map(_observation, message.parts)))]
    body = str(message.parts[0].content.value) if message.parts else ""
    if message.role.endswith(("tool-call", "tool_call")) and body.startswith(_CALLS_HEADING):
        try:
            calls = ast.literal_eval(body.removeprefix(_CALLS_HEADING))
        except (SyntaxError, ValueError, MemoryError):
            return [message]
        parts = sorted(map(tool_call, calls), key=lambda part: (part.name, part.content.digest))
        return [Message("assistant", tuple(parts))]
    return [message]


def _in_stable_order(message: Message, before: Message | None) -> Message:
    """The same at the wire, where only their wording shows whose messages they are."""
    asked = _several_calls(before) if before else None
    if not message.parts or not isinstance(body := message.parts[-1].content.value, str):
        return message
    if message.role == "assistant" and (calls := _several_calls(message)):
        calls.sort(key=lambda call: repr(call.get("function")))
        body = f"{body.rpartition(_CALLS_HEADING)[0]}{_CALLS_HEADING}{calls}"
    elif asked and body.startswith(_RESULTS_HEADING):
        body = _RESULTS_HEADING + _results_sorted(body.removeprefix(_RESULTS_HEADING), len(asked))
    else:
        return message
    return replace(
        message, parts=(*message.parts[:-1], replace(message.parts[-1], content=content_of(body)))
    )


def note_results(results: list[str]) -> None:
    """Those of one turn, in the order in which they are joined. Nothing marks where one ends."""
    _turns.append(("\n".join(results).rstrip("\n"), "\n".join(sorted(results)).strip("\n")))


def _results_sorted(body: str, count: int) -> str:
    """Only whole results change places. A later message may have been joined on to them."""
    known = [turn for turn in _turns.copy() if f"{body}\n".startswith(f"{turn[0]}\n")]
    if known:
        joined, stable = max(reversed(known), key=lambda turn: len(turn[0]))
        return stable + body.removeprefix(joined)
    lines = body.split("\n")
    return "\n".join(sorted(lines)) if len(lines) == count else body


def _several_calls(message: Message) -> list[dict[str, Json]] | None:
    body = message.parts[-1].content.value if message.parts else None
    if not isinstance(body, str) or _CALLS_HEADING not in body:
        return None
    try:
        calls = [*map(dict, ast.literal_eval(body.rpartition(_CALLS_HEADING)[2]))]
    except (SyntaxError, TypeError, ValueError, MemoryError):
        return None
    return calls if len(calls) > 1 else None


def _observation(part: Part) -> Part:
    if part.type != TEXT or not part.content.readable:
        return part
    lines = [line for line in str(part.content.value).splitlines() if "Call id: " not in line]
    return Part(OBSERVATION, content("\n".join(sorted(lines))))


def _recognises(span: Span) -> bool:
    return KIND in span.attributes and (
        "sanitize_inputs_outputs" in text(span.attributes, "input.value")[:400]
        or "smolagents.max_steps" in span.attributes
        or span.name.endswith(("Model.generate", "Model.generate_stream"))
    )


LIBRARIES = (
    Instrumentor(
        "openinference.instrumentation.smolagents",
        recognises=_recognises,
        input_heading="New task:\n",
    ),
    Package("smolagents", switch_on("smolagents", "Smolagents"), in_stable_order=_in_stable_order),
)
