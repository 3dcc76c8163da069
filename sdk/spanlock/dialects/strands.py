"""Strands Agents, whose tool spans keep arguments and results in message events."""

import re

from msgspec.structs import replace

from spanlock.dialects.call import Call
from spanlock.dialects.genai import tool_output
from spanlock.dialects.genai_events import CHOICE
from spanlock.dialects.library import Convention, Instrumentor, Package
from spanlock.dialects.shapes.blocks import arguments
from spanlock.dialects.shapes.params import OFTEN_UNSEEN
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import PLACEHOLDER, content
from spanlock.run.canonical import Json
from spanlock.run.notices import Unseen
from spanlock.run.span import Attributes, Span

_FAILURE = re.compile(r"Error: (?:(?P<type>\w+) - )?(?P<message>.*)", re.S)

CONVENTION = Convention(
    ["strands*"], matches=lambda span: span.attributes.get("gen_ai.system") == "strands-agents"
)


def read(span: Span, call: Call, cache: PromptCache) -> None:
    call.unseen = OFTEN_UNSEEN | {Unseen.PARAM("temperature"), Unseen.TOOLS()}
    span.attributes = _with_known_placeholders(span.attributes)
    span.events = [
        replace(event, attributes=_with_known_placeholders(event.attributes))
        for event in span.events
    ]
    call.instructions = cache.instructions(span.attributes.get("system_prompt"))
    if "gen_ai.tool.name" not in span.attributes:
        return
    if span.attributes.get("gen_ai.tool.status") == "error":
        call.error = call.error or "error"
    for event in span.events:
        if event.name == "gen_ai.tool.message" and "content" in event.attributes:
            call.args = arguments(event.attributes["content"])
        elif event.name == CHOICE and "message" in event.attributes:
            call.result = content(_outcome(tool_output(event.attributes["message"]), call))


def _outcome(result: Json, call: Call) -> Json:
    """A pinned tool raises its recorded message, and Strands would put its prefix on it again."""
    failure = _FAILURE.fullmatch(result) if call.error and isinstance(result, str) else None
    if failure is None:
        return result
    call.error = failure["type"] or call.error
    return failure["message"]


def _with_known_placeholders(attributes: Attributes) -> Attributes:
    """Anywhere else, `[REDACTED]` is something that a model or a tool really said."""
    return {
        key: PLACEHOLDER if value == "[REDACTED]" else value for key, value in attributes.items()
    }


LIBRARIES = (
    Instrumentor(
        "strands", "Take gen_ai_unredacted_attributes out of OTEL_SEMCONV_STABILITY_OPT_IN."
    ),
    Instrumentor("strands.telemetry.tracer", marker_attributes=("gen_ai.event.start_time",)),
    Package(
        "strands",
        min_version="strands-agents>=1",
        context_types=("ToolContext",),
        context_state=lambda context: context.agent.state.get(),
        pauses=("strands.interrupt.InterruptException",),
    ),
)
