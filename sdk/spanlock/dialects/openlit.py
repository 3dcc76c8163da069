"""OpenLIT, whose messages follow the GenAI conventions but are not whole."""

from spanlock.dialects import bodies
from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention, Instrumentor
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import PLACEHOLDER
from spanlock.run.lookup import text
from spanlock.run.notices import Unseen
from spanlock.run.span import Span

_MESSAGES = "gen_ai.input.messages"

CONVENTION = Convention(["openlit.*"])


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    if _MESSAGES not in attributes:
        return
    instructions = cache.instructions(attributes.get("gen_ai.system_instructions"))
    prompt = cache.from_json(None, attributes[_MESSAGES])
    if prompt and instructions and instructions in prompt.backwards():
        call.prompt = prompt  # The instructions are only a copy of its system message.
    if prompt and prompt.any_unbound:
        call.unseen = frozenset({Unseen.REQUESTS_IN_HISTORY()})
    is_responses_api = attributes.get("openai.api.type") == "responses"
    if is_responses_api and '"tool_call"' in text(attributes, "gen_ai.output.messages"):
        call.output = bodies.choices_of([PLACEHOLDER])  # It keeps only the last call of a turn.


LIBRARIES = (
    Instrumentor(
        "openlit",
        "Pass capture_message_content=True. For the Responses API's tool calls, "
        "use another instrumentor.",
    ),
)
