"""Logfire's own model instrumentation, and the `events` list of its first format."""

from collections.abc import Mapping

from spanlock.dialects import bodies, genai_events
from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention, Instrumentor, Package
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import mapping, structured
from spanlock.run.canonical import Json
from spanlock.run.lookup import dig, listed, text
from spanlock.run.span import Event, Span

CONVENTION = Convention(
    ["logfire*"],
    ["logfire.span_type", "logfire.json_schema"],
    request=("request_data", "events"),
    response=("response_data",),
)


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    if attributes.get("logfire.span_type") == "pending_span":
        call.kind = "plain"  # An early copy of a span that is sent again when it ends.
        return
    if call.kind is None and "request_data" in attributes:
        request = structured(attributes["request_data"])
        if (
            span.name.startswith("Embedding")
            or attributes.get("gen_ai.operation.name") == "embeddings"
        ):
            return
        call.kind = "model"
        bodies.read_request(call, request, cache)
        _read_response(structured(attributes.get("response_data")), span, call)
    elif call.prompt is None and "events" in attributes and "gen_ai.request.model" in attributes:
        events = [
            Event(text(item, "event.name"), body=item)
            for item in listed(structured(attributes["events"]))
        ]
        genai_events.read_model(events, None, call, cache)


def _read_response(response: Json, span: Span, call: Call) -> None:
    if not isinstance(response, Mapping):
        return
    if "combined_chunk_content" in response:
        call.output = bodies.choices_of([response["combined_chunk_content"]])
        return
    if "anthropic" in span.instrumentor:
        for request in listed(dig(response, "message", "tool_calls")):
            function = request["function"]
            function["arguments"] = mapping(function["arguments"]).get("input")
    bodies.read_response(call, response)


LIBRARIES = (
    Instrumentor(
        "logfire",
        "Read every stream to its end, and pass scrubbing=False to logfire.configure().",
        marker_attributes=("request_data",),
    ),
    Package("logfire", min_version="logfire>=3.6", decorates_tools=True),
)
