"""The dialects in the order in which they read a span: the particular before the general."""

from collections.abc import Hashable
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple, Protocol

from spanlock.dialects import (
    adk,
    anthropic,
    autogen,
    braintrust,
    claude_agent,
    crewai,
    datadog,
    dspy,
    genai,
    google_genai,
    langchain,
    langfuse,
    langsmith,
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
from spanlock.dialects.library import CAPTURE_CONTENT, Convention, Instrumentor, Package
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.unread import ContentNames
from spanlock.run.span import Span


class Dialect(Hashable, Protocol):
    CONVENTION: Convention

    def read(self, span: Span, call: Call, cache: PromptCache) -> None: ...


class Readers(NamedTuple):
    """The dialects of one span, with the names of the attributes that they take for content."""

    dialects: tuple[Dialect, ...]
    names: ContentNames


class Dialects:
    """Spans with the same telling names have the same readers, so those are worked out once."""

    def __init__(self, *dialects: Dialect) -> None:
        self.all = dialects
        self._identifying = frozenset(
            key for dialect in dialects for key in dialect.CONVENTION.attributes
        )
        self._tests = [(one, test) for one in dialects if (test := one.CONVENTION.matches)]
        self._known = lru_cache(maxsize=256)(self._readers)

    def of(self, span: Span) -> Readers:
        shown: tuple[Dialect, ...] = ()
        for dialect, test in self._tests:
            if test(span):
                shown += (dialect,)
        return self._known(
            span.instrumentor, self._identifying.intersection(span.attributes), shown
        )

    def _readers(
        self, instrumentor: str, attributes: frozenset[str], shown: tuple[Dialect, ...]
    ) -> Readers:
        dialects = tuple(
            dialect
            for dialect in self.all
            if dialect in shown
            or not attributes.isdisjoint(dialect.CONVENTION.attributes)
            or any(fnmatchcase(instrumentor, name) for name in dialect.CONVENTION.instrumentors)
        )
        return Readers(dialects, ContentNames([dialect.CONVENTION for dialect in dialects]))


DIALECTS = Dialects(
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
    langsmith,
    langfuse,
    mlflow,
    braintrust,
    datadog,
    genai,
)

_LIBRARIES = [library for dialect in DIALECTS.all for library in getattr(dialect, "LIBRARIES", ())]
_INSTRUMENTORS = [library for library in _LIBRARIES if isinstance(library, Instrumentor)]
PACKAGES = [library for library in _LIBRARIES if isinstance(library, Package)]
PAUSES = tuple(name for package in PACKAGES for name in package.pauses)
REJECTIONS = tuple(package.rejection for package in PACKAGES if package.rejection)
LOG_MAPPINGS = [known.logs for known in _INSTRUMENTORS if known.logs]

TRACE_THE_MODEL, NOTHING_TRACED = openinference.TRACE_THE_MODEL, openinference.NOTHING_TRACED
is_a_relay = mcp.is_a_relay

_ANY = Instrumentor(
    "", f"Set {CAPTURE_CONTENT}=SPAN_ONLY, or switch on your instrumentor's own content capture."
)


@lru_cache(maxsize=256)
def instrumentor_named(name: str) -> Instrumentor:
    fitting = [
        known
        for known in (*_INSTRUMENTORS, _ANY)
        if (name == known.name if known.is_whole_name else name.startswith(known.name))
    ]
    fitting.sort(key=lambda known: -len(known.name))
    setting = next(known.content_setting for known in fitting if known.content_setting)
    return replace(fitting[0], content_setting=setting)


def guessed_instrumentor(span: Span) -> str:
    """For exports that drop its name."""
    recognised = (one.name for one in _INSTRUMENTORS if one.recognises and one.recognises(span))
    signed = (
        one.name
        for one in _INSTRUMENTORS
        if any(key in span.attributes for key in one.marker_attributes)
    )
    return next(recognised, "") or next(signed, "")
