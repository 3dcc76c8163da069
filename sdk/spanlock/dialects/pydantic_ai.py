"""pydantic-ai: its output tools, and the attributes of its older instrumentation versions."""

from functools import lru_cache

from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention, Instrumentor, Package
from spanlock.dialects.shapes.blocks import arguments
from spanlock.dialects.shapes.params import OFTEN_UNSEEN, read_params
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import content, mapping
from spanlock.run.lookup import dig, first, listed, text
from spanlock.run.notices import Unseen
from spanlock.run.span import Span

_cached_mapping = lru_cache(maxsize=64)(mapping)

CONVENTION = Convention(
    ["pydantic-ai"],
    ["model_request_parameters"],
    request=("tool_arguments",),
    response=("tool_response",),
)


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    if "agent_name" in attributes and "gen_ai.request.model" not in attributes:
        call.kind, call.name = "agent", text(attributes, "agent_name")
    if "tool_arguments" in attributes:
        call.args = arguments(attributes["tool_arguments"])
    if "tool_response" in attributes:
        call.result = content(attributes["tool_response"])
    raw = attributes.get("model_request_parameters")
    if raw is None:
        return
    request = _cached_mapping(raw) if isinstance(raw, str) else mapping(raw)
    output_tools = listed(request.get("output_tools"))
    call.output_tools = frozenset(text(tool, "name") for tool in output_tools)
    call.params = read_params(attributes, "gen_ai.request.")
    call.unseen = OFTEN_UNSEEN - {Unseen.PARAM("response_format")} | {
        Unseen.PARAM("stop"),
        Unseen.PARAM("reasoning_effort"),
    }
    if native := first(request, "native_tools", "builtin_tools"):
        call.params["native_tools"] = native
    if schema := dig(request, "output_object", "json_schema"):
        call.params["response_format"] = schema
    if thinking := request.get("thinking"):
        call.params["reasoning"] = thinking
    if "gen_ai.tool.definitions" not in attributes:
        fields = ("name", "description", "parameters_json_schema")
        tools = listed(request.get("function_tools")) + output_tools
        call.tools = cache.tools([{key: tool.get(key) for key in fields} for tool in tools])


LIBRARIES = (
    Instrumentor(
        "pydantic-ai",
        "Pass InstrumentationSettings(include_content=True).",
        marker_attributes=("model_request_parameters", "gen_ai.agent.call.id"),
    ),
    Package(
        "pydantic_ai",
        "pydantic_ai.Agent.instrument_all()",
        context_types=("RunContext",),
        pauses=("ApprovalRequired", "CallDeferred"),
        rejection="The tool call was denied.",
    ),
)
