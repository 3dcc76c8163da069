"""Spans and logs in, in any order; calls out."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from spanlock.assemble.gaps import oversized
from spanlock.assemble.seen_tools import SeenTool
from spanlock.assemble.wire import fold_attempts
from spanlock.dialects.bodies import whole_response
from spanlock.dialects.call import Call
from spanlock.dialects.http.reader import HttpReader, SentRequest
from spanlock.dialects.reader import read_span
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.table import LOG_MAPPINGS, guessed_instrumentor
from spanlock.run.canonical import NotJsonError
from spanlock.run.http import HttpSpan
from spanlock.run.manifest import Gap
from spanlock.run.span import Attributes, Event, Log, Span

SpanKey: TypeAlias = tuple[str, str]
"""A trace id and a span id."""

_MOST_KEPT = 10
_CONTENT_LOGS = ("gen_ai.", *(name for mapping in LOG_MAPPINGS for name in mapping.names))


class Provenance(Struct):
    """What the spans of one trace say of their origin."""

    resources: list[Attributes] = []
    instrumentors: dict[str, str] = {}


class Intake:
    """Reads each span as it comes and keeps only the call, so memory follows new content."""

    def __init__(self, *, logs_come_first: bool = False, keeps_responses: bool = False) -> None:
        """In a live process a span's logs precede its end. Over OTLP they may not."""
        self._logs_come_first = logs_come_first
        self._keeps_responses = keeps_responses
        self.prompt_cache = PromptCache()
        self.gaps: list[Gap] = []
        self.provenance: dict[str, Provenance] = defaultdict(Provenance)
        self._calls: dict[SpanKey, Call] = {}
        self._logs: dict[SpanKey, list[Event]] = {}
        self._awaiting_logs: dict[SpanKey, tuple[Span, int]] = {}
        self.not_understood: dict[tuple[str, str], Span] = {}
        """A few spans for `doctor`, by their instrumentor and the attribute in question."""
        self.watches_wire = False
        self._http: HttpReader | None = None
        self._attempts: dict[str, Call] = {}
        self.callers: Mapping[int, int] = {}
        """By a worker's number: the one that waited for it."""
        self.seen_tools: list[SeenTool] = []
        self.secrets: set[str] = set()
        """Credentials of exchanges on the network, which may turn up anywhere else."""

    def add_http(self, span: HttpSpan, sent: SentRequest | None = None) -> None:
        """A stream that is still open may come more than once, and its last state counts."""
        self._http = self._http or HttpReader(self.prompt_cache)
        call = self._attempts[span.span_id] = self._http.read(span, sent)
        self.secrets.update(call.secrets)
        if span.request.body is None or span.response.body is None:
            self.gaps.append(
                oversized(call, "request" if span.request.body is None else "response")
            )

    def wire_calls(self) -> list[Call]:
        calls = fold_attempts(self._attempts.values())
        for call in calls if self.callers else ():
            if call.http and call.http.worker in self.callers:
                call.http = replace(call.http, worker=self.callers[call.http.worker])
        return calls

    def add(self, item: Span | Log) -> None:
        key = (item.trace_id, item.span_id)
        if isinstance(item, Log):
            addresses = (mapping.address_of(item.event) for mapping in LOG_MAPPINGS)
            key = (item.trace_id, next(filter(None, addresses), item.span_id))
            if carries_content(item) and (key not in self._calls or key in self._awaiting_logs):
                self._logs.setdefault(key, []).append(item.event)
        elif key not in self._calls or self._calls[key].kind == "plain":
            # A redelivered span counts once, but an early copy gives way to the real one.
            if not item.instrumentor:
                item = replace(item, instrumentor=guessed_instrumentor(item))
            self._read(key, item)

    def calls(self) -> list[Call]:
        for key, (span, logs_read) in list(self._awaiting_logs.items()):
            if len(self._logs_of(key, span)) > logs_read:
                self._read(key, span)
        return list(self._calls.values())

    def forget(self, trace_ids: Collection[str]) -> None:
        """Let go of traces that have been written."""
        tables: list[dict[SpanKey, Any]] = [self._calls, self._logs, self._awaiting_logs]
        for table in tables:
            for key in [key for key in table if key[0] in trace_ids]:
                del table[key]
        for trace_id in trace_ids:
            self.provenance.pop(trace_id, None)
        self.prompt_cache = PromptCache()

    def _logs_of(self, key: SpanKey, span: Span) -> list[Event]:
        events = list(self._logs.get(key, ()))
        addresses = _log_addresses(span.attributes)
        for address in addresses:  # The list grows, as one log may point to another.
            for event in self._logs.get((span.trace_id, address), ()):
                events.append(event)
                addresses += set(_log_addresses(event.attributes)) - set(addresses)
        return events

    def _read(self, key: SpanKey, span: Span) -> None:
        logs = self._logs_of(key, span) if self._logs else []
        whole = replace(span, events=[*span.events, *_in_order(logs)]) if logs else span
        call = self._calls[key] = read_span(whole, self.prompt_cache)
        if self._keeps_responses and call.kind == "model" and call.output:
            with suppress(NotJsonError):
                call.reply = whole_response(span.attributes)
        if (call.not_understood or call.unread_calls) and len(self.not_understood) < _MOST_KEPT:
            for attribute in filter(
                None, (call.unread_calls, *(call.not_understood or {}).values())
            ):
                self.not_understood.setdefault((call.instrumentor, attribute), whole)
        incomplete = call.prompt is None or call.output is None
        if call.kind == "model" and (incomplete or (logs and not self._logs_come_first)):
            self._awaiting_logs[key] = (span, len(logs))
        else:
            self._awaiting_logs.pop(key, None)
            self._logs.pop(key, None)
        if call.is_step:
            origin = self.provenance[span.trace_id]
            origin.instrumentors.setdefault(span.instrumentor, span.instrumentor_version)
            if span.resource not in origin.resources:
                origin.resources.append(span.resource)


def carries_content(log: Log) -> bool:
    return bool(log.span_id) and log.event.name.startswith(_CONTENT_LOGS)


def _log_addresses(attributes: Attributes) -> list[str]:
    return [address for mapping in LOG_MAPPINGS for address in mapping.addresses_in(attributes)]


def _in_order(events: list[Event]) -> list[Event]:
    """Sorted by time, with redelivered records once."""
    ordered: list[Event] = []
    same_time: Mapping[int, list[Event]] = defaultdict(list)
    for event in sorted(events, key=lambda event: event.time):
        if not event.time or event not in same_time[event.time]:
            same_time[event.time].append(event)
            ordered.append(event)
    return ordered
