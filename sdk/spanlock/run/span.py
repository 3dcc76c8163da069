"""Spans and log records, the same whether they came live, from a file or over the wire."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from msgspec import Struct

Attributes: TypeAlias = Mapping[str, Any]
MAX_TIME = 2**63 - 1
"""In nanoseconds: the most that a bundle or a spool can store."""


class Event(Struct, gc=False):
    """A span event, or a log record that was emitted inside a span."""

    name: str
    attributes: Attributes = {}
    body: Any = None
    time: int = 0
    dropped: int = 0
    """How many attributes a limit cut off."""


class Span(Struct, gc=False):
    trace_id: str
    span_id: str
    parent_id: str = ""
    name: str = ""
    start: int = 0
    """Nanoseconds since the epoch, as is `end`."""
    end: int = 0
    attributes: Attributes = {}
    events: Sequence[Event] = ()
    error: str | None = None
    """The status description of a failed span, which may be empty. None if it did not fail."""
    instrumentor: str = ""
    instrumentor_version: str = ""
    resource: Attributes = {}
    dropped: int = 0
    """How many attributes and events a limit cut off."""
    task_number: int = 0
    """Live only: the asyncio task or the piece of pool work that began the span."""
    remote_parent: bool | None = None
    """Whether the parent is in another process. None where the sender does not say."""


class Log(Struct, gc=False):
    trace_id: str
    span_id: str
    event: Event
