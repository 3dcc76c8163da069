"""Google's Agent Development Kit, whose older format keeps Gemini-shaped JSON in attributes."""

from collections.abc import Mapping

from spanlock.dialects import bodies
from spanlock.dialects.call import Call
from spanlock.dialects.library import CAPTURE_CONTENT, Convention, Instrumentor, Package
from spanlock.dialects.shapes.blocks import arguments
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import content, mapping, structured
from spanlock.protocols.gemini import Gemini
from spanlock.run.content import HIDDEN
from spanlock.run.lookup import first
from spanlock.run.notices import Unseen
from spanlock.run.span import Span

_PREFIX = "gcp.vertex.agent."
_INSTRUMENTORS = ("gcp.vertex.agent", "openinference.instrumentation.google_adk")
_CONTROL_TOOLS = ("transfer_to_agent", "exit_loop")
_OUTPUT_TOOLS = frozenset({"set_model_response"})

CONVENTION = Convention(
    _INSTRUMENTORS,
    [f"{_PREFIX}llm_request", f"{_PREFIX}event_id"],
    request=(f"{_PREFIX}llm_request", f"{_PREFIX}tool_call_args"),
    response=(f"{_PREFIX}llm_response", f"{_PREFIX}tool_response"),
)


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    call.output_tools = _OUTPUT_TOOLS
    if attributes.get("gen_ai.tool.name") == "(merged tools)":
        call.kind = "plain"
    elif "gen_ai.tool.name" in attributes:
        _read_tool(span, call)
    elif f"{_PREFIX}llm_request" in attributes:
        call.kind = "model"
        if response := structured(attributes.get(f"{_PREFIX}llm_response")):
            bodies.read_response(call, response)
        if request := structured(attributes[f"{_PREFIX}llm_request"]):
            bodies.read_request(call, request, cache)
    elif span.instrumentor == "gcp.vertex.agent":
        call.unseen = frozenset({Unseen.PARAM("temperature")})


def _read_tool(span: Span, call: Call) -> None:
    attributes = span.attributes
    given = structured(first(attributes, f"{_PREFIX}tool_call_args", "gen_ai.tool.call.arguments"))
    returned = structured(first(attributes, f"{_PREFIX}tool_response", "gen_ai.tool.call.result"))
    if returned is None:  # OpenInference has the whole response, with the call's id.
        returned = mapping(attributes.get("output.value")).get("response")
    if given == {} and returned == {}:  # This is how ADK writes content that is switched off.
        call.args = call.result = HIDDEN
        return
    if given is not None:
        call.args = arguments(given)
    if returned is not None:
        wrapped = isinstance(returned, Mapping) and set(returned) == {"result"}
        call.result = content(returned["result"] if wrapped else returned)


LIBRARIES = (
    Instrumentor(
        "gcp.vertex.agent",
        "Set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true, "
        "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental "
        f"and {CAPTURE_CONTENT}=SPAN_ONLY.",
        marker_attributes=(f"{_PREFIX}event_id",),
        control_tools=_CONTROL_TOOLS,
    ),
    Instrumentor(
        "openinference.instrumentation.google_adk",
        control_tools=_CONTROL_TOOLS,
        protocol=Gemini.name,
    ),
    Package(
        "google.adk",
        min_version="google-adk>=1.15",
        context_types=("ToolContext", "Context"),
        context_state=lambda context: repr(context.actions),
        rejection="This tool call is rejected.",
    ),
)
