"""What spanlock must know of a library, besides how to read its spans.

A dialect's module lists its own in `LIBRARIES`, so that no other package names one.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from spanlock.run.message import Message
from spanlock.run.span import Attributes, Event, Span

CAPTURE_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@dataclass(frozen=True)
class Convention:
    """The spans that a dialect reads, by any one of the first three, and where their content is."""

    instrumentors: Collection[str] = ()
    """The names of instrumentation scopes, as globs."""
    attributes: Collection[str] = ()
    matches: Callable[[Span], bool] | None = None
    """For what no name shows. Every span pays for this one."""

    settings: Collection[str] = ()
    request: Collection[str] = ()
    response: Collection[str] = ()
    """The attributes and events that hold content, of which all must be accounted for.
    A name that ends in a dot stands for all that begin so."""


@dataclass(frozen=True)
class LogMapping:
    """For content in log records that are not emitted inside the span that they belong to."""

    names: tuple[str, ...]
    address_of: Callable[[Event], str]
    addresses_in: Callable[[Attributes], list[str]]


@dataclass(frozen=True)
class Instrumentor:
    name: str
    """How its instrumentation scope's name begins. The longest that fits a span applies."""
    content_setting: str = ""
    """What makes it record the content that it hides."""
    marker_attributes: tuple[str, ...] = ()
    """Attributes that give it away, in an export that drops the scope's name."""
    recognises: Callable[[Span], bool] | None = None
    """The same, where no attribute's name does."""
    is_whole_name: bool = False
    sets_current_span: bool = True
    control_tools: tuple[str, ...] = ()
    """Built-in tools with which an agent steers its framework."""
    input_heading: str = ""
    """What the framework puts before the user's words."""
    protocol: str = ""
    """Where its model calls are all in one."""
    logs: LogMapping | None = None


@dataclass(frozen=True)
class Package:
    """A library as it is imported."""

    module: str
    tracing: str = ""
    """The code that switches its tracing on."""
    min_version: str = ""
    """A requirement that rules out the last release to allow any OpenTelemetry SDK, which an
    installer takes when the later ones do not yet allow the newest."""
    is_client: bool = False
    """Whether it only calls a model, which needs no tracing to be recorded."""
    context_types: tuple[str, ...] = ()
    """Classes that it passes to a tool beside the model's arguments."""
    context_state: Callable[[Any], object] | None = None
    """Of such a context: what a tool may change in it, to steer the agent."""
    pauses: tuple[str, ...] = ()
    """The exceptions with which a tool stops to wait for a person."""
    rejection: str = ""
    """What the model is told by default, when a person turns a call down."""
    decorates_tools: bool = False
    """Whether its decorators trace a function, and so must go on running around a pin."""
    in_stable_order: Callable[[Message, Message | None], Message] | None = None
    """Sorts what it sends in a random order, given a message and the one before."""
