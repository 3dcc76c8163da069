"""AutoGen under OpenInference, which keeps thoughts and tool results outside the messages."""

from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention, Instrumentor
from spanlock.dialects.openinference import INPUT_MESSAGES, KIND, TRACE_THE_MODEL, message_of
from spanlock.dialects.shapes.blocks import tool_result
from spanlock.dialects.shapes.messages import joined, read_message
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import mapping, numbered, structured
from spanlock.run.canonical import Json
from spanlock.run.lookup import listed, text
from spanlock.run.message import Message
from spanlock.run.span import Span

CONVENTION = Convention(["*autogen_agentchat"])


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    if attributes.get(KIND) == "AGENT":
        call.name = text(attributes, "graph.node.id")
    elif attributes.get(KIND) == "LLM":
        call.prompt = cache.from_flat(attributes, INPUT_MESSAGES, _messages)
        thought = mapping(attributes.get("output.value")).get("thought")
        if thought and (outputs := numbered(attributes, "llm.output_messages.")):
            call.output = (joined(_messages({**outputs[0], "thought": thought})),)


def _messages(raw: Json) -> list[Message]:
    if results := listed(raw.get("function")):
        return [Message("tool", (tool_result(structured(result)),)) for result in results]
    thought = read_message(raw["thought"], "assistant") if raw.get("thought") else []
    return thought + message_of(raw)


LIBRARIES = (
    Instrumentor("autogen-core", f"AutoGen's own spans have no content. {TRACE_THE_MODEL}"),
)
