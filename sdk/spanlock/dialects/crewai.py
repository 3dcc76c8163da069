"""CrewAI under OpenInference. Only its event listener gives spans to model calls."""

from msgspec.structs import replace

from spanlock.dialects import bodies
from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention
from spanlock.dialects.openinference import INPUT_MESSAGES, KIND, message_of
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.run.canonical import Json, as_data
from spanlock.run.lookup import dig, text
from spanlock.run.message import Message
from spanlock.run.notices import Unseen
from spanlock.run.span import Span

CONVENTION = Convention(["openinference.instrumentation.crewai*"])


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    if attributes.get(KIND) == "AGENT":
        call.name = text(attributes, "graph.node.id")  # The span's name holds the task's text.
    elif attributes.get(KIND) == "LLM":
        call.prompt = cache.from_flat(attributes, INPUT_MESSAGES, _messages)
        output = as_data(attributes.get("output.value"))
        if isinstance(output, list) and dig(output, 0, "function"):
            call.output = bodies.choices_of([{"tool_calls": output}])
            call.unseen = frozenset({Unseen.TEXT_BESIDE_A_CALL()})


def _messages(raw: Json) -> list[Message]:
    """In history, a tool's name is its repr."""
    return [
        Message(
            message.role,
            tuple(replace(part, name=part.name.strip("'")) for part in message.parts),
            message.name,
        )
        for message in message_of(raw)
    ]
