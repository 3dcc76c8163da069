"""The OpenAI Agents SDK, under OpenInference or Logfire."""

from collections.abc import Mapping

from spanlock.dialects import bodies
from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention, Instrumentor, Package
from spanlock.dialects.openinference import KIND, switch_on
from spanlock.dialects.shapes.blocks import arguments
from spanlock.dialects.shapes.params import read_params, read_usage
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import content, mapping, structured
from spanlock.run.canonical import Json, as_data
from spanlock.run.lookup import dig, text
from spanlock.run.notices import Unseen
from spanlock.run.span import Span

_SERVER_DEFAULTS: dict[str, Json] = {
    "temperature": 1,
    "top_p": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "truncation": "disabled",
    "format": {"type": "text"},
    "verbosity": "medium",
}

CONVENTION = Convention(
    ["*openai_agents"],
    settings=("model_settings",),
    request=("raw_input", "input"),
    response=("response", "output"),
)


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    if span.instrumentor.startswith("logfire"):
        _read_logfire(span, call, cache)
        return
    kind = attributes.get("openinference.span.kind")
    # The model's `transfer_to_...` call is the step. This span only marks the switch.
    is_handoff = (
        kind == "TOOL" and "tool.name" not in attributes and span.name.startswith("handoff")
    )
    is_workflow = kind == "AGENT" and {"graph.node.id", "agent.name", "llm.system"}.isdisjoint(
        attributes
    )
    if is_handoff or is_workflow:
        call.kind = "plain"
    elif kind == "LLM" and "created_at" in (
        echo := mapping(attributes.get("llm.invocation_parameters"))
    ):
        call.params = _without_defaults(read_params(echo))
    elif kind == "LLM":  # Over Chat Completions.
        call.unseen = frozenset({Unseen.TOOLS(), Unseen.PARAM("response_format")})
        streamed = dig(as_data(attributes.get("output.value")), 0, "output")
        call.output = None if streamed is None else bodies.choices_of([streamed])


def _without_defaults(params: Mapping[str, Json]) -> dict[str, Json]:
    """These parameters are the server's echo, in which it has filled in its defaults."""
    kept = {name: value for name, value in params.items() if value != _SERVER_DEFAULTS.get(name)}
    if isinstance(shape := kept.pop("response_format", None), Mapping) and (
        chosen := _without_defaults(shape)
    ):
        kept["response_format"] = chosen
    return kept


def _read_logfire(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    template = text(attributes, "logfire.msg_template") or span.name
    if template.startswith("Agent run"):
        call.kind, call.name = "agent", text(attributes, "name")
    elif template.startswith("Function"):
        call.kind, call.name = "tool", text(attributes, "name")
        if attributes.get("input") not in (None, "null"):
            call.args = arguments(attributes["input"])
            call.result = content(attributes.get("output"))
    elif template.startswith("Responses API"):
        call.kind = "model"
        call.params = read_params(mapping(attributes.get("model_settings")))
        usage = mapping(attributes.get("usage"))
        call.usage = read_usage(usage.get("input_tokens"), usage.get("output_tokens"))
        call.withheld = True
        response = structured(attributes.get("response"))
        if isinstance(response, dict):
            given = attributes.get("raw_input")
            request = {key: response.get(key) for key in ("instructions", "tools")}
            bodies.read_request(call, {**request, "input": structured(given)}, cache)
            bodies.read_response(call, response)


def _recognises(span: Span) -> bool:
    is_like_it = span.name in ("response", "generation", "Agent workflow")
    return KIND in span.attributes and (is_like_it or span.name.startswith("handoff to "))


LIBRARIES = (
    Instrumentor("openinference.instrumentation.openai_agents", recognises=_recognises),
    Package(
        "agents.run_context",
        switch_on("openai_agents", "OpenAIAgents"),
        context_types=("RunContextWrapper",),
        rejection="Tool execution was not approved.",
    ),
)
