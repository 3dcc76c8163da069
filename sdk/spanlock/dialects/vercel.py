"""The Vercel AI SDK's `ai.*` spans. Its newer integration speaks the GenAI conventions."""

from spanlock.dialects.bodies import choices_of
from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention, Instrumentor
from spanlock.dialects.shapes.blocks import arguments
from spanlock.dialects.shapes.params import read_params, read_usage
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import content, decoded, structured
from spanlock.run.canonical import as_data
from spanlock.run.lookup import first, listed, text
from spanlock.run.notices import Unseen
from spanlock.run.span import Attributes, Span

_RECORD_CONTENT = "Set recordInputs and recordOutputs to true in the call's telemetry options."

CONVENTION = Convention(
    attributes=["ai.operationId"],
    settings=("ai.settings.",),
    request=("ai.prompt.messages", "ai.prompt.tools", "ai.toolCall.args", "ai.toolCall.input"),
    response=(
        *("ai.response.text", "ai.response.object", "ai.response.reasoning"),
        *("ai.response.toolCalls", "ai.response.files", "ai.toolCall.result", "ai.toolCall.output"),
    ),
)


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    operation = text(attributes, "ai.operationId").rpartition(".")[2]
    if operation in ("doGenerate", "doStream"):
        _read_model(attributes, call, cache)
    elif operation == "toolCall":
        call.kind, call.name = "tool", text(attributes, "ai.toolCall.name")
        call.call_id = text(attributes, "ai.toolCall.id")
        if (given := first(attributes, "ai.toolCall.args", "ai.toolCall.input")) is not None:
            call.args = arguments(structured(given))
        if (returned := first(attributes, "ai.toolCall.result", "ai.toolCall.output")) is not None:
            call.result = content(decoded(returned))
    elif operation == "doEmbed":
        call.kind, call.name = "embedding", text(attributes, "ai.model.id")
        call.usage = read_usage(attributes.get("ai.usage.tokens"), None)
        if values := listed(as_data(attributes.get("ai.values"))):
            call.args = content([decoded(value) for value in values])
    else:
        call.kind, call.name = "agent", text(attributes, "ai.telemetry.functionId")


def _read_model(attributes: Attributes, call: Call, cache: PromptCache) -> None:
    call.kind, call.name = "model", text(attributes, "ai.model.id")
    call.response_id = text(attributes, "ai.response.id")
    call.finish_reason = text(attributes, "ai.response.finishReason")
    call.usage = read_usage(
        first(attributes, "ai.usage.inputTokens", "ai.usage.promptTokens"),
        first(attributes, "ai.usage.outputTokens", "ai.usage.completionTokens"),
    )
    call.params = read_params(attributes, "ai.settings.") | read_params(attributes, "ai.prompt.")
    call.unseen = frozenset({Unseen.PARAM("response_format")})
    if (raw := attributes.get("ai.prompt.messages")) is not None:
        call.prompt = cache.from_json(None, raw)
    if call.prompt is not None or attributes.get("ai.prompt.tools"):
        call.tools = cache.tools(listed(as_data(attributes.get("ai.prompt.tools"))))
    turn = {
        "reasoning_content": attributes.get("ai.response.reasoning"),
        "content": first(attributes, "ai.response.text", "ai.response.object"),
        "tool_calls": attributes.get("ai.response.toolCalls"),
    }
    if any(value is not None for value in turn.values()):
        call.output = choices_of([turn])


LIBRARIES = (
    Instrumentor("ai", _RECORD_CONTENT, marker_attributes=("ai.operationId",), is_whole_name=True),
    Instrumentor("gen_ai", _RECORD_CONTENT, is_whole_name=True),
)
