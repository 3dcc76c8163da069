"""The Claude Agent SDK: its CLI's own spans and logs, and its OpenInference instrumentor."""

from spanlock.dialects import bodies
from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention, Instrumentor, LogMapping, Package
from spanlock.dialects.openinference import switch_on
from spanlock.dialects.shapes.messages import read_message
from spanlock.dialects.shapes.params import OFTEN_UNSEEN, read_usage
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import content, structured
from spanlock.run.lookup import listed, text
from spanlock.run.notices import Unseen
from spanlock.run.span import Attributes, Event, Span

_CLI = "com.anthropic.claude_code"

CONVENTION = Convention(
    [f"{_CLI}*", "*claude_agent_sdk"],
    request=("api_request_body", "claude_code.api_request_body"),
    response=("api_response_body", "claude_code.api_response_body"),
)


def read(span: Span, call: Call, cache: PromptCache) -> None:
    if span.instrumentor.startswith(_CLI):
        _read_cli(span, call, cache)
    elif span.attributes.get("openinference.span.kind") == "AGENT":
        _read_query(span, call, cache)


def _log_address(event: Event) -> str:
    """The CLI logs bodies under the whole interaction's span, so they are filed by request."""
    if event.name.endswith("api_response_body"):
        return text(event.attributes, "request_id")
    return text(event.attributes, "request_body_id")


def _log_addresses(attributes: Attributes) -> list[str]:
    """Where a span or a log of the CLI says that more of its call is filed."""
    return [str(attributes[key]) for key in ("request_id", "request_body_id") if key in attributes]


def _read_cli(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    kind = attributes.get("span.type")
    if kind == "tool":
        call.kind, call.name = "tool", text(attributes, "tool_name")
        call.call_id = text(attributes, "tool_use_id")
    elif kind == "llm_request":
        call.kind = "model"
        call.usage = read_usage(*map(attributes.get, ("input_tokens", "output_tokens", "cost_usd")))
    else:
        call.kind = "plain"
    for event in span.events:
        if event.name == "tool.output" and "output" in event.attributes:
            call.result = content(event.attributes["output"])
        elif event.name.endswith("api_response_body") and "body" in event.attributes:
            bodies.read_response(call, structured(event.attributes["body"]))
        elif event.name.endswith("api_request_body") and "body" in event.attributes:
            request = structured(event.attributes["body"])
            # The CLI's version rides in the system prompt as a header for billing.
            system = [
                block
                for block in listed(request.get("system"))
                if "x-anthropic-billing-header" not in str(block)
            ]
            bodies.read_request(call, {**request, "system": system or None}, cache)


def _read_query(span: Span, call: Call, cache: PromptCache) -> None:
    """The model calls happen in the CLI's process, so one step stands for them all."""
    attributes = span.attributes
    if "input.value" not in attributes and "output.value" not in attributes:
        return
    call.kind, call.start = "model", call.end
    call.unseen = OFTEN_UNSEEN | {
        Unseen.PARAM("temperature"),
        Unseen.TOOLS(),
        Unseen.SYSTEM_PROMPT(),
        Unseen.MERGED_MODEL_CALLS(),
    }
    if "input.value" in attributes:
        call.prompt = cache.extend(None, read_message(text(attributes, "input.value")))
    if "output.value" in attributes:
        call.output = bodies.choices_of([text(attributes, "output.value")])


LIBRARIES = (
    Instrumentor(
        _CLI,
        "Set OTEL_LOG_RAW_API_BODIES=1, OTEL_LOG_TOOL_DETAILS=1 and OTEL_LOG_TOOL_CONTENT=1, "
        "and export logs too.",
        marker_attributes=("anthropic.custom_base_url",),
        logs=LogMapping(
            ("api_request_body", "api_response_body", "claude_code.api_re"),
            _log_address,
            _log_addresses,
        ),
    ),
    Package("claude_agent_sdk", switch_on("claude_agent_sdk", "ClaudeAgentSDK")),
)
