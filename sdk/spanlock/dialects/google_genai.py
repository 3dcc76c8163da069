"""Google's Gen AI SDK. Given functions, it calls them, and the model again, inside one span.

With such automatic calls, OpenInference shows no times or usage for each turn, no call before a
request that fails, and under `ignore_call_history` none before the one that reaches
`maximum_remote_calls`. Tools declared with `parameters_json_schema` look like functions to it.
"""

from collections.abc import Mapping

from spanlock.dialects import bodies
from spanlock.dialects.call import Call
from spanlock.dialects.library import CAPTURE_CONTENT, Convention, Instrumentor, Package
from spanlock.dialects.openinference import INPUT_MESSAGES, message_of, switch_on
from spanlock.dialects.shapes.messages import read_messages
from spanlock.dialects.shapes.params import genai_usage
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import PLACEHOLDER, mapping
from spanlock.protocols.gemini import Gemini
from spanlock.run.canonical import Json, as_data
from spanlock.run.lookup import dig, listed, text
from spanlock.run.notices import Unseen
from spanlock.run.span import Span

_OPENINFERENCE = "openinference.instrumentation.google_genai"
_OPENLLMETRY = "opentelemetry.instrumentation.google_generativeai"
_OFFICIAL = "opentelemetry.instrumentation.google_genai"


TRACE_AUTOMATIC_CALLS = (
    "To see Gemini's automatic function calls, use opentelemetry-instrumentation-google-genai, "
    "or OpenInference's GoogleGenAIInstrumentor without ignore_call_history. The second shows "
    "none where the request fails."
)

CONVENTION = Convention([_OPENINFERENCE, _OPENLLMETRY, _OFFICIAL])


def read(span: Span, call: Call, cache: PromptCache) -> None:
    call.runs_tools, call.advice = "traced", TRACE_AUTOMATIC_CALLS
    if span.instrumentor == _OPENINFERENCE:
        _read_openinference(span, call, cache)
    elif span.instrumentor == _OPENLLMETRY:
        _read_openllmetry(span, call)


def _read_openllmetry(span: Span, call: Call) -> None:
    call.unseen = frozenset({Unseen.EARLIER_CHUNKS()})
    output, usage = text(span.attributes, "gen_ai.output.messages"), genai_usage(span.attributes)
    is_too_short = usage is not None and len(output.encode()) < (usage.output_tokens or 0)
    if is_too_short or "function_call=None" in output:  # Or the repr of an empty last part.
        call.output = bodies.choices_of([PLACEHOLDER])
    # All that it shows of a function is its name, where a declaration has more.
    tools = listed(as_data(span.attributes.get("gen_ai.tool.definitions")))
    if any(set(mapping(tool)) == {"name"} for tool in tools):
        call.runs_tools = "unseen"
    if not tools and "gen_ai.system_instructions" not in span.attributes:
        call.unseen |= {
            Unseen.SYSTEM_PROMPT(),
            Unseen.UNANSWERED_REQUESTS(),
        }  # It reads no config that is a dict.


def _read_openinference(span: Span, call: Call, cache: PromptCache) -> None:
    request, response = (
        mapping(span.attributes.get(f"{side}.value")) for side in ("input", "output")
    )
    history = response.get("automatic_function_calling_history")
    parts = listed(dig(response, "candidates", 0, "content", "parts"))
    if history is None and _may_be_functions(request) and not any(map(_is_call, parts)):
        call.runs_tools = "unseen"  # The call may have failed, or keep no history.
    if not history:
        return
    sent = len(listed(request.get("contents")))
    first_prompt = cache.from_flat(span.attributes, INPUT_MESSAGES, message_of)
    if not sent or first_prompt is None:
        call.runs_tools = "unseen"
        return
    turns = history[sent:]
    if span.name.endswith("Stream"):
        # Its history is that of each chunk, one after another, and its parts are every turn's.
        start = max(at for at in range(len(history)) if history[at : at + sent] == history[:sent])
        turns = history[start + sent :]
        parts = _after_the_calls_of(turns, parts)
    if turns:
        call.first_prompt = first_prompt
        call.prompt = cache.extend(first_prompt, read_messages(turns))
        call.output = bodies.choices_of([{"parts": parts}])


def _may_be_functions(request: Mapping[str, Json]) -> bool:
    """The SDK describes a function by JSON Schema."""
    tools = listed(request.get("tools"))
    declared = (each for tool in tools for each in listed(dig(tool, "function_declarations")))
    return any(key.endswith("_json_schema") for declaration in declared for key in declaration)


def _after_the_calls_of(turns: list[Json], parts: list[Json]) -> list[Json]:
    earlier = sum(_is_call(part) for turn in turns for part in listed(turn.get("parts")))
    places = [place for place, part in enumerate(parts) if _is_call(part)]
    return parts[places[earlier - 1] + 1 :] if 0 < earlier <= len(places) else parts


def _is_call(part: Json) -> bool:
    return dig(part, "function_call") is not None


LIBRARIES = (
    Instrumentor(_OPENINFERENCE, protocol=Gemini.name),
    Instrumentor(_OFFICIAL, f"Set {CAPTURE_CONTENT}=SPAN_ONLY.", protocol=Gemini.name),
    Instrumentor(
        _OPENLLMETRY,
        "Set TRACELOOP_TRACE_CONTENT=true. For streams, use OpenInference's instrumentor instead.",
        protocol=Gemini.name,
    ),
    Package("google.genai", switch_on("google_genai", "GoogleGenAI"), is_client=True),
)
