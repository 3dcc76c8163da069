"""Braintrust's spans, under the attributes that it takes over OpenTelemetry."""

from spanlock.dialects import bodies, payloads
from spanlock.dialects.call import Call, CallKind
from spanlock.dialects.library import Convention, Instrumentor
from spanlock.dialects.shapes.params import read_usage
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import decoded, mapping
from spanlock.run.lookup import first, text
from spanlock.run.span import Span

INSTRUMENTOR = "braintrust"
KIND = "braintrust.span_attributes"
INPUT, OUTPUT = "braintrust.input_json", "braintrust.output_json"
METADATA, METRICS = "braintrust.metadata", "braintrust.metrics"

_KINDS: dict[str, CallKind] = {"llm": "model", "tool": "tool"}

CONVENTION = Convention(attributes=[KIND], request=(INPUT,), response=(OUTPUT,))


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    call.kind = call.kind or _KINDS.get(text(mapping(attributes[KIND]), "type"))
    given, returned = decoded(attributes.get(INPUT)), decoded(attributes.get(OUTPUT))
    metadata = mapping(attributes.get(METADATA))
    if call.kind == "model" and "embed" in span.name.lower():
        call.kind, call.name = "embedding", text(metadata, "model")
    if call.kind == "model":
        # Its wrappers put the rest of the request and of the response among the user's metadata.
        settings = {**metadata, **mapping(metadata.get("invocation_params"))}
        payloads.read_model(call, given, returned, settings, cache)
        bodies.read_outcome(call, metadata)
        metrics = mapping(attributes.get(METRICS))
        call.usage = read_usage(*map(metrics.get, ("prompt_tokens", "completion_tokens")))
    elif call.is_step:
        call.name = call.name or span.name
        call.call_id = str(first(metadata, "tool_call_id", "toolCallId") or "")
        payloads.read_call(call, given, returned)


LIBRARIES = (
    Instrumentor(
        INSTRUMENTOR,
        "Export the rows with their input and output, and log them without a masking function.",
        marker_attributes=(KIND,),
    ),
)
