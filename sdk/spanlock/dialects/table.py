"""The dialects in the order in which they read a span: the particular before the general."""

from collections.abc import Callable
from functools import lru_cache
from typing import Protocol, TypeAlias

from spanlock.dialects import (
    adk,
    anthropic,
    autogen,
    claude_agent,
    crewai,
    dspy,
    google_genai,
    langchain,
    langfuse,
    llamaindex,
    logfire,
    mcp,
    mistral,
    mlflow,
    native,
    openai_agents,
    openinference,
    openlit,
    openllmetry,
    pydantic_ai,
    smolagents,
    strands,
    vercel,
)
from spanlock.dialects.call import Call
from spanlock.dialects.shapes.prompts import PromptBook
from spanlock.run.span import Span


class Dialect(Protocol):
    def applies(self, span: Span) -> bool:
        """Goes by the instrumentor, `dropped`, the attributes' keys and `gen_ai.system` alone."""

    def read(self, span: Span, call: Call, book: PromptBook) -> None: ...


DIALECTS: tuple[Dialect, ...] = (
    native,
    mcp,
    adk,
    anthropic,
    autogen,
    claude_agent,
    crewai,
    dspy,
    google_genai,
    langchain,
    llamaindex,
    mistral,
    openai_agents,
    openlit,
    pydantic_ai,
    smolagents,
    strands,
    vercel,
    logfire,
    openinference,
    openllmetry,
    langfuse,
    mlflow,
)

Reader: TypeAlias = Callable[[Span, Call, PromptBook], None]

_MOST_KEYS = 48  # A span with more has its messages flattened into keys, and is one of a kind.
_SYSTEM = "gen_ai.system"


def readers_of(span: Span) -> list[Reader]:
    attributes = span.attributes
    system = attributes.get(_SYSTEM)
    if len(attributes) > _MOST_KEYS or span.dropped or not (system is None or type(system) is str):
        return _readers(span)
    return _readers_by_outline(span.instrumentor, system, *attributes)


@lru_cache(maxsize=256)
def _readers_by_outline(instrumentor: str, system: str | None, *keys: str) -> list[Reader]:
    attributes = {key: system if key == _SYSTEM else None for key in keys}
    return _readers(Span("", "", attributes=attributes, instrumentor=instrumentor))


def _readers(span: Span) -> list[Reader]:
    return [dialect.read for dialect in DIALECTS if dialect.applies(span)]
