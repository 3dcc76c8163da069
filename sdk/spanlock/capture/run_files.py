"""Where an exporter's spans go: all into one file, or each run into a file of its own.

A late step is added to its bundle, unless 8 MiB of later runs have come since. Unfinished runs and
failed writes may hold 64 MiB, past which the largest are written in parts, with gaps.
"""

import logging
import os
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from opentelemetry.sdk.trace import ReadableSpan

from spanlock.assemble.build import build_run
from spanlock.assemble.gaps import missing_parents
from spanlock.assemble.grouping import group_calls
from spanlock.assemble.intake import Intake
from spanlock.bundle.files import delete_file, replace_file
from spanlock.bundle.transcript.files import replace_bundle
from spanlock.capture.feed import still_open
from spanlock.dialects.call import Call
from spanlock.errors import SpanlockError
from spanlock.run.manifest import Gap, unseen_steps
from spanlock.run.message import TOOL_CALL, last_results
from spanlock.run.notices import Cause, Kind
from spanlock.run.run import Run, with_manifest
from spanlock.run.span import Log, Span

Encode: TypeAlias = Callable[[Run], bytes]
Running: TypeAlias = Collection[ReadableSpan] | None
"""The spans that are open. None behind another processor, which does not show them."""

MOST_UNWRITTEN = 64 << 20
MOST_WRITTEN = 8 << 20
"""Of the runs that are kept once they are written, for a late step to join."""
MOST_SPANS_IN_A_FILE = 200_000
_MOST_IDS = 10_000
_NEIGHBOURS = 16
_A_SPAN = 2048
_logger = logging.getLogger("spanlock")


class Trigger(IntEnum):
    """To write. Each does all that those before it do."""

    ROUND = 0
    """Finished runs, but for those that were written a moment ago."""
    EXPORT = 1
    """Those too."""
    FLUSH = 2
    """Also the one file, and runs that failed to be written a moment ago."""
    END = 3
    """Also unfinished runs."""


class Split(Kind):
    AT_LIMIT = (
        "the exporter held {} MiB of unfinished runs, its limit, and wrote this one in parts",
        "End a run's root span sooner, or send the spans to spanlock-collector.",
    )
    LATE = (
        "these steps came after the rest of their trace, which is in another bundle",
        "End a run's root span after its last step.",
    )
    FILE_IS_FULL = (
        "the run has more than {} spans, the limit for one file, and the rest are left out",
        "Give BundleExporter a folder, which takes a file for each run.",
    )


class _Trace:
    def __init__(self, trace_id: str) -> None:
        self.id = trace_id
        self.intake = Intake(logs_come_first=True)
        self.has_root = False
        self.remote_parents: set[str] = set()
        self.size = _A_SPAN
        self._last_prompt = 0

    def add(self, item: Span | Log, has_remote_parent: bool) -> None:
        self.intake.add(item)
        if isinstance(item, Log):
            self.size += _A_SPAN + len(str(item.event.body))
            return
        self.has_root = self.has_root or has_remote_parent or not item.parent_id
        if has_remote_parent:
            self.remote_parents.add(item.parent_id)
        holders = [item.attributes, *(event.attributes for event in item.events)]
        size = sum(len(v) for holder in holders for v in holder.values() if type(v) is str)
        if "gen_ai.request.model" in item.attributes or "llm.model_name" in item.attributes:
            last, self._last_prompt = self._last_prompt, size
            size -= last if last < size else 0  # A history that is sent again is held once.
        self.size += _A_SPAN + size

    def gaps(self, calls: Sequence[Call], running: Iterable[ReadableSpan] | None) -> list[Gap]:
        if running is None:  # A parent that never came is open or lost.
            is_whole = missing_parents(calls) <= self.remote_parents
            return [] if is_whole else [unseen_steps(Cause.NOT_EXPORTED())]
        ended = {call.span_id for call in calls}
        return still_open(span for span in running if f"{span.context.span_id:016x}" not in ended)


class OneFile:
    def __init__(self, path: Path, encode: Encode) -> None:
        self._path, self._encode = path, encode
        self._trace = _Trace("")
        self._count = 0
        self._version = _version_of(path)

    def add(self, item: Span | Log, has_remote_parent: bool) -> None:
        self._count += 1
        if self._count <= MOST_SPANS_IN_A_FILE:
            self._trace.intake.add(item)
            if has_remote_parent and isinstance(item, Span):
                self._trace.remote_parents.add(item.parent_id)

    def note(self, trace_id: str, gap: Gap) -> None:
        if gap not in self._trace.intake.gaps:
            self._trace.intake.gaps.append(gap)

    def write(self, running: Running, trigger: Trigger) -> bool:
        if trigger < Trigger.FLUSH:
            return True
        calls = self._trace.intake.calls()
        gaps = self._trace.gaps(calls, running)
        if self._count > MOST_SPANS_IN_A_FILE:
            gaps.append(unseen_steps(Split.FILE_IS_FULL(f"{MOST_SPANS_IN_A_FILE:,}")))
        try:
            if (run := _run_of(self._trace.intake, calls, gaps)).steps:
                self._save(run)
        except SpanlockError as error:
            _logger.error("spanlock: %s", error)
            return False
        return True

    def _save(self, run: Run) -> None:
        data = self._encode(run)
        if _version_of(self._path) in (self._version, None):
            replace_bundle(self._path, data, add_transcript=False)
        else:  # Another process has written it since.
            self._path = _new_file(folder_for(self._path), run, data)
        self._version = _version_of(self._path)


def folder_for(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(".parquet"))


def _version_of(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := path.stat()).st_ino, status.st_mtime_ns
    return None


@dataclass(eq=False)
class _Group:
    """The traces of one run, so far."""

    traces: list[_Trace]
    files: list[Path] = field(default_factory=list)
    """What this process has written of it. Each is replaced only by one that holds all of it."""
    requests: set[str] = field(default_factory=set)
    is_alone: bool = False
    """Whether it has a call that no agent's or request's span encloses."""
    not_before: float = 0.0
    pause: float = 0.0
    """After its last write, if that failed."""

    @property
    def size(self) -> int:
        return sum(trace.size for trace in self.traces)

    def is_due(self, trigger: Trigger, now: float) -> bool:
        return now >= self.not_before or trigger >= (
            Trigger.FLUSH if self.pause else Trigger.EXPORT
        )

    def calls(self) -> list[Call]:
        return [call for trace in self.traces for call in trace.intake.calls()]


class FileForEachRun:
    """A run is written when its root span ends, and again if more of it comes soon after."""

    def __init__(self, folder: Path, encode: Encode) -> None:
        self._folder, self._encode = folder, encode
        self._traces: dict[str, _Trace] = {}
        self._groups: dict[_Trace, _Group] = {}
        self._changed: dict[_Group, None] = {}
        """Since they were last looked at."""
        self._unwritten: dict[_Group, None] = {}
        self._waiting: dict[_Group, None] = {}
        """Those of the unwritten that have finished."""
        self._written: dict[_Group, int] = {}
        """With their sizes, oldest first."""
        self._size = self._written_size = 0
        self._askers: dict[str, dict[_Group, None]] = defaultdict(dict)
        """By a tool call's id."""
        self._earlier_parts: dict[str, Gap] = {}
        """By the id of a trace that was written and let go: the gap of what comes after."""
        self._quiet_until = 0.0

    def add(self, item: Span | Log, has_remote_parent: bool) -> None:
        trace = self._touched(item.trace_id)
        self._size -= trace.size
        try:
            trace.add(item, has_remote_parent)
        finally:
            self._size += trace.size

    def note(self, trace_id: str, gap: Gap) -> None:
        self._touched(trace_id).intake.gaps.append(gap)

    def write(self, running: Running, trigger: Trigger) -> bool:
        """False if a run could not be written."""
        final = trigger is Trigger.END
        if not (self._changed or self._waiting or final):
            return True
        open_spans = _by_trace(running)
        finished = [
            group
            for group in (self._unwritten if final else self._changed)
            if final or all(_has_finished(trace, open_spans) for trace in group.traces)
        ]
        self._changed.clear()
        self._waiting.update(dict.fromkeys(finished))
        self._join(finished)
        now = time.monotonic()
        due = [group for group in self._waiting if group.is_due(trigger, now)]
        results = [self._write(group, open_spans) for group in due]
        self._stay_within_limits(open_spans)
        return all(results)

    def _touched(self, trace_id: str) -> _Trace:
        if (trace := self._traces.get(trace_id)) is None:
            trace = self._traces[trace_id] = _Trace(trace_id)
            trace.intake.gaps += filter(None, [self._earlier_parts.get(trace_id)])
            self._groups[trace] = _Group([trace])
            self._size += trace.size
        group = self._groups[trace]
        self._written_size -= self._written.pop(group, 0)
        self._changed[group] = self._unwritten[group] = None
        return trace

    def _join(self, finished: Sequence[_Group]) -> None:
        """Without a span around it, each call of a run is a trace of its own."""
        others: dict[_Group, None] = {}
        for group in finished:
            calls = [call for call in group.calls() if call.is_step]
            group.requests |= _requests_in(calls)
            group.is_alone = any(not call.parent_id for call in calls) or (
                0 < len(calls) == len(group.calls())
            )
            for call_id in group.requests:
                self._askers[call_id][group] = None
        for group in finished:
            for call_id in _answers_in(group.calls()) - group.requests:
                if askers := self._askers.get(call_id):
                    others |= dict.fromkeys([group, *islice(reversed(askers), _NEIGHBOURS)])
        near = [*islice(reversed(self._written), _NEIGHBOURS), *finished]
        others |= dict.fromkeys(near if finished and any(one.is_alone for one in near) else ())
        if len(others) > 1:
            for calls in group_calls(call for group in others for call in group.calls()):
                groups = (self._groups[self._traces[call.trace_id]] for call in calls)
                self._merge([*dict.fromkeys(groups)])

    def _merge(self, groups: list[_Group]) -> None:
        first, *rest = sorted(groups, key=lambda group: not group.files)
        for group in rest:
            self._unlist(group)
            first.traces += group.traces
            first.files += group.files
            first.requests |= group.requests
            self._groups.update(dict.fromkeys(group.traces, first))
            for call_id in group.requests:
                self._askers[call_id][first] = None
        if rest:
            self._written_size -= self._written.pop(first, 0)
            self._unwritten[first] = self._waiting[first] = None

    def _write(self, group: _Group, open_spans: Mapping[str, list[ReadableSpan]] | None) -> bool:
        began = time.thread_time()
        try:
            self._save(group, open_spans)
        except Exception as error:  # Nothing may be raised into the application.
            group.pause = min(2 * group.pause or 1, 60)
            group.not_before = time.monotonic() + group.pause
            self._complain(error if isinstance(error, SpanlockError) else type(error).__name__)
            return False
        # A run that keeps growing is written again and again, in a tenth of the time at most.
        group.not_before = time.monotonic() + min(10 * (time.thread_time() - began), 1)
        group.pause = 0
        del self._unwritten[group]
        self._waiting.pop(group, None)
        self._written[group] = group.size
        self._written_size += group.size
        return True

    def _save(self, group: _Group, open_spans: Mapping[str, list[ReadableSpan]] | None) -> None:
        whole, calls, gaps = Intake(), list[Call](), list[Gap]()
        for trace in group.traces:
            calls += (own := trace.intake.calls())
            gaps += trace.intake.gaps
            gaps += trace.gaps(own, None if open_spans is None else open_spans.get(trace.id, ()))
            whole.provenance.update(trace.intake.provenance)
        whole.prompt_cache = group.traces[0].intake.prompt_cache
        if not any(call.kind not in ("plain", None) for call in calls):
            return
        if not (run := _run_of(whole, calls, gaps)).steps:
            return
        data = self._encode(run)
        if group.files:
            replace_file(group.files[0], data)
        else:
            group.files.append(_new_file(self._folder, run, data))
        while len(group.files) > 1:
            delete_file(group.files.pop())

    def _stay_within_limits(self, open_spans: Mapping[str, list[ReadableSpan]] | None) -> None:
        if self._size - self._written_size > MOST_UNWRITTEN:
            gap = unseen_steps(Split.AT_LIMIT(MOST_UNWRITTEN >> 20))
            for group in sorted(self._unwritten, key=lambda group: -group.size):
                if self._size - self._written_size < 0.75 * MOST_UNWRITTEN:
                    break
                is_cut = group not in self._waiting
                group.traces[0].intake.gaps += [gap] * is_cut
                if not self._write(group, open_spans):
                    _logger.error("spanlock: The run %s is lost.", group.traces[0].id)
                self._forget(group, gap if is_cut else None)
        # The latest stays whatever its size, as it is the likeliest to go on.
        while self._written_size > MOST_WRITTEN and (
            len(self._written) > 1 or self._written_size > MOST_UNWRITTEN
        ):
            self._forget(next(iter(self._written)), None)

    def _forget(self, group: _Group, gap: Gap | None) -> None:
        self._unlist(group)
        for trace in group.traces:
            del self._traces[trace.id], self._groups[trace]
            self._size -= trace.size
            if group.files:
                self._earlier_parts[trace.id] = gap or _LATE
        if len(self._earlier_parts) > _MOST_IDS:
            self._earlier_parts = dict(islice(self._earlier_parts.items(), _MOST_IDS // 10, None))

    def _unlist(self, group: _Group) -> None:
        self._written_size -= self._written.pop(group, 0)
        for table in (self._changed, self._unwritten, self._waiting):
            table.pop(group, None)
        for call_id in group.requests:
            self._askers[call_id].pop(group, None)
            if not self._askers[call_id]:
                del self._askers[call_id]

    def _complain(self, cause: object) -> None:
        if (now := time.monotonic()) >= self._quiet_until:
            self._quiet_until = now + 10
            _logger.error("spanlock: A run is not written, and will be tried again. %s", cause)


_LATE = unseen_steps(Split.LATE())


def _by_trace(running: Running) -> dict[str, list[ReadableSpan]] | None:
    if running is None:
        return None
    spans = defaultdict(list)
    for span in list(running):
        spans[f"{span.context.trace_id:032x}"].append(span)
    return spans


def _has_finished(trace: _Trace, open_spans: Mapping[str, list[ReadableSpan]] | None) -> bool:
    """A span that its instrumentor never ends must not hold its run back for ever."""
    return trace.has_root or (open_spans is not None and trace.id not in open_spans)


def _requests_in(calls: Iterable[Call]) -> set[str]:
    outputs = (call.output[0] for call in calls if call.output)
    return {part.id for output in outputs for part in output.parts_of(TOOL_CALL) if part.id}


def _answers_in(calls: Sequence[Call]) -> set[str]:
    results = {part.id for call in calls for part in last_results(call.prompt)}
    return results | {call.call_id for call in calls if call.kind == "tool"}


def _run_of(intake: Intake, calls: Sequence[Call], gaps: Iterable[Gap]) -> Run:
    run = build_run(intake, "live", calls)
    return with_manifest(run, gaps=tuple(dict.fromkeys([*run.manifest.gaps, *gaps])))


def _new_file(folder: Path, run: Run, data: bytes) -> Path:
    """Named for its run. Other processes may have parts of the same trace, so none is replaced."""
    plain = folder / f"{run.manifest.run_id}.parquet"
    marked = plain.with_stem(f"{plain.stem}-{secrets.token_hex(6)}")
    replace_file(scratch := folder / f".{marked.stem}.tmp", data)
    try:
        os.link(scratch, plain)
    except OSError:  # It exists, or this file system has no links.
        replace_file(marked, data)
        return marked
    finally:
        delete_file(scratch)
    return plain
