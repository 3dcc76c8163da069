"""The runs in files, folders, globs and standard input."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from itertools import islice
from typing import IO, Protocol

from spanlock.assemble.build import build_run
from spanlock.assemble.gaps import missing_parents
from spanlock.assemble.grouping import TraceGroups
from spanlock.assemble.intake import Intake, carries_content
from spanlock.bundle.files import unreadable
from spanlock.bundle.privacy import Privacy, key_of, load_privacy
from spanlock.bundle.stand_ins import refuse_stand_in
from spanlock.bundle.store import opened
from spanlock.dialects.call import Call
from spanlock.dialects.table import PAUSES
from spanlock.errors import SpanlockError
from spanlock.formats.files import streams
from spanlock.formats.files.listing import SourceFile, files_of, is_url
from spanlock.formats.files.span_store import SpanStore
from spanlock.formats.files.tables import parquet_records
from spanlock.formats.files.tracefile import (
    Fault,
    NotATraceFileError,
    read_records,
    read_trace_file,
)
from spanlock.formats.parts import Incomplete, Item
from spanlock.formats.table import KNOWN
from spanlock.run.canonical import Json
from spanlock.run.manifest import Gap
from spanlock.run.privacy.scrubbing import scrubbed
from spanlock.run.run import Run
from spanlock.run.span import Log, Span
from spanlock.run.summary import has_failed_step

_PARQUET_MAGIC = b"PAR1"
_MOST_GAPS = 10


@dataclass
class Found:
    """A run, with what a selection may ask of it."""

    run: Run
    trace_ids: list[str]
    failed: bool = False
    attributes: set[tuple[str, str]] = field(default_factory=set)
    """The values, on any span or resource, of the attributes that were asked for."""
    starts: Sequence[int] = (0,)
    """When each of its traces began, on the clock of the run's steps."""


class Prefilter(Protocol):
    """Turns runs down at a first look, which spares them a second reading and the scrubbing."""

    def look_at(self, found: Found) -> None:
        """At one trace, which another may yet join. It is not scrubbed, so keep none of it."""

    def turns_down(self, trace: str) -> bool:
        """Asked once, oldest first, of each trace that proves to be a run by itself."""


@dataclass
class Reader:
    group_by: str | None = None
    wanted_attributes: frozenset[str] = frozenset()
    privacy: Privacy = field(default_factory=load_privacy)
    prefilter: Prefilter | None = None
    since: datetime | None = None
    errors: bool = False
    """With either, a URL stands for many traces of its project. A prefilter still selects."""
    on_bytes: Callable[[int], None] = lambda count: None
    on_traces: Callable[[int, int], None] = lambda done, total: None
    faults: list[Fault] = field(default_factory=list)
    skipped_files: list[str] = field(default_factory=list)
    instrumentors: dict[str, str] = field(default_factory=dict)
    """Those of the traces that held no step."""
    stepless: int = 0
    """How many traces held no step."""
    not_understood: dict[tuple[str, str], Span] = field(default_factory=dict)
    """As an intake's."""
    _incomplete: Incomplete = field(default_factory=Incomplete)

    def read(self, sources: Sequence[str]) -> Iterator[Found]:
        urls = [source for source in sources if is_url(source)]
        files = [file for source in sources if source not in urls for file in files_of(source)]
        origins: list[str] = []
        with closing(SpanStore()) as store:
            for file in files:
                try:
                    yield from self._read_file(file, store, origins)
                except NotATraceFileError:
                    if file.is_named:
                        raise
                    self.skipped_files.append(file.name)
            for url in urls:
                origins.append(self._download(url, store))
            if len(self.skipped_files) == len(files) and not urls:
                raise SpanlockError(
                    f"{', '.join(sources)} holds no bundle or trace file. spanlock reads {KNOWN}."
                )
            yield from self._assemble(
                store, origins[0] if len(origins) == 1 else ", ".join(origins if urls else sources)
            )

    def _download(self, url: str, store: SpanStore) -> str:
        from spanlock.formats.backends.table import Download

        download = Download(url, self.on_bytes)
        self._keep(download.items(self.since, self.errors), download.name, store)
        return download.name

    def _keep(self, items: Iterable[Item | Fault], name: str, store: SpanStore) -> None:
        for item in items:
            if isinstance(item, Span) or (isinstance(item, Log) and carries_content(item)):
                store.add(item)
            elif isinstance(item, Fault):
                self.faults.append(item)
            elif not isinstance(item, Log):
                self._incomplete.add(item, name)

    def _read_file(self, file: SourceFile, store: SpanStore, origins: list[str]) -> Iterator[Found]:
        try:
            with file.open() as stream:
                yield from self._read_stream(stream, file.name, store, origins)
        except OSError as error:
            raise unreadable(file.name, error) from error

    def _read_stream(
        self, file: IO[bytes], name: str, store: SpanStore, origins: list[str]
    ) -> Iterator[Found]:
        head, chunks = streams.peek(
            streams.decompressed(streams.chunks_of(file, self.on_bytes), name)
        )
        refuse_stand_in(head, name)
        if head.startswith(_PARQUET_MAGIC) or name.endswith(".parquet"):
            from spanlock.bundle.parquet import from_bytes
            from spanlock.bundle.schema import FORMAT_KEY

            try:
                data = b"".join(chunks)
            except streams.CutShortError:
                data = b""
            rows = None if data.rfind(FORMAT_KEY) >= 0 else parquet_records(data, name)
            if rows is None:
                yield from map(self._stored, from_bytes(data, name))
                return
            self._keep(read_records(rows, name), name, store)
        else:
            self._keep(read_trace_file(chunks, name), name, store)
        origins.append(name)

    def _stored(self, run: Run) -> Found:
        manifest = run.manifest
        if manifest.content == "redacted":
            run = dataclasses.replace(run, key=key_of(manifest))
            run = dataclasses.replace(
                run, open_blocks=cache(partial(opened, run, self.privacy.store))
            )
        known = {"service.name": manifest.service, "service.version": manifest.target_version}
        failed = has_failed_step(run) or manifest.crash is not None
        return Found(
            run, [manifest.run_id], failed, {(key, value) for key, value in known.items() if value}
        )

    def _assemble(self, store: SpanStore, origin: str) -> Iterator[Found]:
        """Any trace may continue any other, so all are read before one is known to be a run."""
        traces = store.traces()
        done = len(traces)
        for members in self._grouped(store, traces):
            self.on_traces(done := done + len(members), 2 * len(traces))
            if self.prefilter and len(members) == 1 and self.prefilter.turns_down(members[0]):
                continue
            intake, survey = _survey(store.items(members), self.wanted_attributes)
            calls = intake.calls()
            found = self._found(members, intake, calls, survey)
            if found.run.manifest.gaps and len(self.not_understood) < _MOST_GAPS:
                self.not_understood |= intake.not_understood
            if found.run.steps:
                clean = scrubbed(found.run, self.privacy.rules)
                found.run = dataclasses.replace(clean, origin=origin)
                yield found
            else:
                self.stepless += len(members)
                self.instrumentors.update((call.instrumentor, "") for call in calls)
        if self.faults and self.stepless == len(traces):
            gap = self.faults[0].gap()
            raise SpanlockError(f"{gap.reason}, and the rest holds no agent steps. {gap.fix}")

    def _grouped(self, store: SpanStore, traces: list[str]) -> list[list[str]]:
        if len(traces) == 1:
            return [traces]
        groups = TraceGroups()
        keys = [self.group_by] if self.group_by else self.wanted_attributes
        done = 0
        for batch in store.batches(traces):  # Stage by stage, as a loop over less code runs faster.
            self.on_traces(done, 2 * len(traces))
            done += len(batch)
            read = []
            for trace in batch:
                intake, survey = _survey(store.items([trace]), keys)
                read.append((trace, intake, intake.calls(), survey))
            for trace, _, calls, survey in read:
                groups.add(trace, calls, survey.attributes if self.group_by else ())
            if self.prefilter and not self.group_by:
                runs = [
                    self._found([trace], intake, calls, survey)
                    for trace, intake, calls, survey in read
                    if any(call.is_step for call in calls)
                ]
                for found in runs:
                    self.prefilter.look_at(found)
        return groups.groups()

    def _found(
        self, traces: list[str], intake: Intake, calls: Sequence[Call], survey: "_Survey"
    ) -> Found:
        if self.faults:
            intake.gaps += self._gaps_from_faults(traces, calls)
        if self._incomplete:
            intake.gaps += self._incomplete.gaps(traces, is_orphaned=bool(missing_parents(calls)))
        run = build_run(intake, "file", calls)
        failed = survey.failed or has_failed_step(run)
        return Found(run, traces, failed, survey.attributes, _starts(calls))

    def _gaps_from_faults(self, traces: list[str], calls: Sequence[Call]) -> list[Gap]:
        """Any broken record may have held a parent that is missing."""
        is_orphaned = bool(missing_parents(calls))
        start, end = min(call.start for call in calls), max(call.end for call in calls)
        touching = (
            fault for fault in self.faults if is_orphaned or fault.might_touch(traces, start, end)
        )
        return [fault.gap() for fault in islice(touching, _MOST_GAPS)]


@dataclass
class _Survey:
    failed: bool = False
    attributes: set[tuple[str, str]] = field(default_factory=set)


def _survey(items: Iterable[Span | Log], keys: Collection[str]) -> tuple[Intake, _Survey]:
    intake, survey = Intake(logs_come_first=True, keeps_responses=True), _Survey()
    for item in items:
        intake.add(item)
        if isinstance(item, Span):
            survey.failed = survey.failed or (item.error is not None and not _only_paused(item))
            if keys:
                survey.attributes.update(attribute_values(item, keys))
    return intake, survey


def _only_paused(span: Span) -> bool:
    """A framework waits for a person by raising an exception, which marks each span it leaves."""
    names = [event.attributes.get("exception.type") for event in span.events]
    names += span.attributes.get("error.type"), re.split("[:(]", span.error or "", maxsplit=1)[0]
    return any(str(name).endswith(PAUSES) for name in names)


def _starts(calls: Sequence[Call]) -> list[int]:
    first: dict[str, int] = {}
    for call in calls:
        first[call.trace_id] = min(call.start, first.get(call.trace_id, call.start))
    times = sorted(first.values())
    return [time - times[0] for time in times]


def attribute_values(span: Span, keys: Iterable[str]) -> Iterator[tuple[str, str]]:
    for key in keys:
        value: Json = span.attributes.get(key, span.resource.get(key))
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is not None and item != "":
                yield key, str(item).lower() if isinstance(item, bool) else str(item)
