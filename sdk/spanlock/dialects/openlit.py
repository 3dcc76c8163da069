"""OpenLIT, which copies the system message to where instructions outside the history belong."""

from spanlock.dialects.call import Call
from spanlock.dialects.shapes.prompts import PromptBook
from spanlock.run.manifest import REQUESTS_IN_HISTORY
from spanlock.run.span import Span

_MESSAGES = "gen_ai.input.messages"


def applies(span: Span) -> bool:
    return span.instrumentor.startswith("openlit.") and _MESSAGES in span.attributes


def read(span: Span, call: Call, book: PromptBook) -> None:
    instructions = book.instructions(span.attributes.get("gen_ai.system_instructions"))
    prompt = book.from_json(None, span.attributes[_MESSAGES])
    if prompt and instructions and instructions in prompt.backwards():
        call.prompt = prompt
    call.unseen = frozenset({REQUESTS_IN_HISTORY})
