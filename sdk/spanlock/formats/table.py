"""The formats, and finding their records inside whatever an API or a table puts around them.

Of some formats, only one form was tried on what the real product wrote: Langfuse's download,
LangSmith's posts and patches, single rows of Braintrust, what ddtrace 4.16 sends, and ClickHouse's
`otel_traces`, filled by a script. None of Logfire's was.
"""

from collections.abc import Iterable, Iterator
from typing import Protocol

from spanlock.formats import (
    braintrust,
    clickhouse,
    datadog,
    flat,
    jaeger,
    langfuse,
    langsmith,
    logfire,
    mlflow,
    otlp_json,
    zipkin,
)
from spanlock.formats.columns import rows_of
from spanlock.formats.parts import Fragment, Item, Partial, page_of
from spanlock.run.canonical import MAX_DEPTH, Json
from spanlock.run.lookup import dig
from spanlock.run.span import Span


class Format(Protocol):
    NAME: str

    def recognises(self, record: dict[str, Json]) -> bool: ...

    def read(self, record: dict[str, Json]) -> Iterable[Item | Fragment]: ...


FORMATS: tuple[Format, ...] = (
    *(otlp_json, jaeger, langfuse, langsmith, braintrust, datadog, logfire, clickhouse),
    *(mlflow, zipkin, flat),
)
KNOWN = f"{', '.join(entry.NAME for entry in FORMATS)}, each also under gzip or zstd"

_USUAL_KEYS = ("data", "spans", "traces", "trace", "result", "runs", "items", "events", "rows")
_ABOUT_SPANS = frozenset({"scores", "feedback", "annotations", "evaluations", "links", "info"})
_MOST_WRAPPERS = 8
_MARKS_OF_A_PART = (
    (("status",), "PARTIAL"),
    (("meta", "status"), "timeout"),
    (("info", "state"), "IN_PROGRESS"),
    (("trace_info", "state"), "IN_PROGRESS"),
)


class UnknownFormatError(Exception):
    """Its argument is the JSON value that no format recognises."""


def read_json(value: Json, depth: int = 0) -> Iterator[Item | Fragment]:
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, list):
        for item in value:
            yield from read_json(item, depth + 1)
    elif not isinstance(value, dict):
        raise UnknownFormatError(value)
    elif (rows := rows_of(value)) is not None:
        yield from _enclosed(value, [rows], depth)
    elif entry := _format_of(value):
        yield from entry.read(value)
    elif inside := _contents(value):
        yield from _enclosed(value, inside, depth)
    elif value:
        raise UnknownFormatError(value)


def _format_of(record: dict[str, Json]) -> Format | None:
    return next((entry for entry in FORMATS if entry.recognises(record)), None)


def _contents(envelope: dict[str, Json]) -> list[Json]:
    """All that holds records, under any name. Failing that, what ought to have."""
    inside = [item for key, item in envelope.items() if key not in _ABOUT_SPANS and _holds(item, 0)]
    usual = (envelope[key] for key in _USUAL_KEYS if isinstance(envelope.get(key), list | dict))
    return inside or [*usual][:1]


def _holds(value: Json, depth: int) -> bool:
    if depth > _MOST_WRAPPERS:
        return False
    if isinstance(value, list):
        return any(_holds(item, depth + 1) for item in value[:3])
    return isinstance(value, dict) and (
        _format_of(value) is not None
        or any(_holds(item, depth + 1) for key, item in value.items() if key not in _ABOUT_SPANS)
    )


def _enclosed(
    envelope: dict[str, Json], inside: list[Json], depth: int
) -> Iterator[Item | Fragment]:
    traces = set()
    for item in read_json(inside, depth + 1):
        if isinstance(item, Span):
            traces.add(item.trace_id)
        yield item
    if any(dig(envelope, *path) == mark for path, mark in _MARKS_OF_A_PART):
        yield from map(Partial, traces)
    if page := page_of(envelope, frozenset(traces)):
        yield page
