"""Which of the spool's traces are ready, and which of them are one run."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from spanlock.assemble.grouping import Ties, TraceGroups, ties_of
from spanlock.assemble.merge_spans import CLOCK_SLACK
from spanlock.run.manifest import Gap, unseen_steps
from spanlock.run.notices import Cause
from spanlock_collector.config import PATIENCE, Config
from spanlock_collector.reading import Reading, Signs
from spanlock_collector.spool.database import SpoolError
from spanlock_collector.spool.ledger import Written
from spanlock_collector.spool.spool import Spool
from spanlock_collector.spool.traces import Waiting

_BATCH_TRACES = 2000
_BATCH_BYTES = 4 << 20
MOST_HELD_SPANS = 250_000
CUT_SHORT = unseen_steps(Cause.CUT_SHORT())
LOST_PARENT = unseen_steps(
    Cause.LOST_PARENT(), f"{CUT_SHORT.fix} Check that nothing on the way drops single spans."
)
_Group: TypeAlias = tuple[Waiting, ...]


@dataclass
class Selection:
    """One batch. Nothing in the spool has changed yet."""

    ripe: list[tuple[Reading, Gap | None]] = field(default_factory=list)
    late: list[tuple[Reading, Written]] = field(default_factory=list)
    """Traces whose run was written before."""
    failed: list[tuple[Waiting, Exception]] = field(default_factory=list)
    has_more: bool = False
    reread_bytes: int = 0
    """Of the runs that had been held, and were read again for this batch."""


class _Held(NamedTuple):
    """A trace that is idle but visibly unfinished. Its content stays in the spool alone."""

    trace: Waiting
    signs: Signs
    ties: Ties


class ReadyRuns:
    def __init__(self, spool: Spool, config: Config) -> None:
        self._spool = spool
        self._idle = config.idle
        self._keys = {key for key, _ in config.where}
        self._held: dict[str, _Held] = {}
        self._joined: dict[_Group, Signs] = {}

    def gather(self, *, draining: bool) -> Selection:
        """When draining, every trace counts as idle."""
        traces, now = self._spool.traces, self._spool.clock.now()
        self._forget_what_changed()
        moment = float("inf") if draining else now - self._idle
        listed = traces.idle_since(moment, _BATCH_TRACES, _BATCH_BYTES)
        is_full = len(listed) >= _BATCH_TRACES or sum(t.size for t in listed) >= _BATCH_BYTES
        selection = Selection(has_more=bool(listed) and (is_full or draining))
        fresh = self._read(listed, selection)
        has_bare = any(signs.is_bare for signs in self._signs(fresh))
        unread_start = traces.earliest_start(besides=listed) if has_bare else None
        waiting: list[_Group] = []
        for group, signs, reading in self._runs(fresh, selection):
            quiet = now - max(trace.heard for trace in group)
            may_go_on = quiet < PATIENCE * self._idle and _may_go_on(signs, unread_start)
            gap = LOST_PARENT if signs.lacks_a_parent else None
            if may_go_on or not self._select(group, reading, gap, selection):
                waiting.append(group)
        self._hold(waiting, fresh, selection)
        return selection

    def unfinished(self) -> Iterator[Selection]:
        """The runs that are being held, as far as they have come."""
        self._forget_what_changed()
        selection = Selection()
        for group in self._groups({}):
            if not self._select(group, None, CUT_SHORT, selection):
                yield selection
                self._select(group, None, CUT_SHORT, selection := Selection())
        yield selection

    def _forget_what_changed(self) -> None:
        held = self._spool.traces.held()
        if not held <= self._held.keys():  # A batch was gathered, and then could not be stored.
            self._spool.traces.release()
            held = set()
        self._held = {trace: kept for trace, kept in self._held.items() if trace in held}

    def _read(self, listed: Sequence[Waiting], selection: Selection) -> dict[str, Reading]:
        written = self._spool.ledger.of_traces(trace.id for trace in listed)
        readings = {}
        for trace in listed:
            self._held.pop(trace.id, None)  # One of its --group-by group has been listed.
        for reading in self._tried([(trace,) for trace in listed], selection, written):
            if earlier := written.get(name := reading.traces[0].id):
                selection.late.append((reading, earlier))
            else:
                readings[name] = reading
        return readings

    def _tried(
        self, groups: Sequence[_Group], selection: Selection, written: Mapping[str, Written] = {}
    ) -> list[Reading]:
        """All are read before any is assembled, as a loop over less code runs faster."""
        read, assembled = [], []
        for group in groups:
            with _failing_alone(group, selection):
                seen = earlier.seen_ids() if (earlier := written.get(group[0].id)) else ()
                read.append(Reading(self._spool.traces, group, self._keys, seen))
        for reading in read:
            with _failing_alone(reading.traces, selection):
                _ = reading.signs  # This assembles the run.
                assembled.append(reading)
        return assembled

    def _signs(self, fresh: dict[str, Reading]) -> Iterator[Signs]:
        yield from (held.signs for held in self._held.values())
        yield from (reading.signs for reading in fresh.values())

    def _groups(self, fresh: dict[str, Reading]) -> list[_Group]:
        traces = {name: held.trace for name, held in self._held.items()}
        traces |= {name: reading.traces[0] for name, reading in fresh.items()}
        may_join = any(signs.is_bare or signs.awaits_a_tool for signs in self._signs(fresh))
        if not may_join and not any(trace.label for trace in traces.values()):
            return [(trace,) for trace in traces.values()]
        groups = TraceGroups()
        for name, trace in traces.items():
            groups.add(name, (), filter(None, [trace.label]))
            groups.add_ties(_ties(fresh[name]) if name in fresh else self._held[name].ties)
        return [tuple(traces[name] for name in names) for names in groups.groups()]

    def _runs(
        self, fresh: dict[str, Reading], selection: Selection
    ) -> Iterator[tuple[_Group, Signs, Reading | None]]:
        """With its reading, where it is in memory anyway."""
        known, self._joined = self._joined, {}
        for group in self._groups(fresh):
            if len(group) == 1:
                reading = fresh.get(group[0].id)
                yield group, (reading or self._held[group[0].id]).signs, reading
            elif signs := known.get(group):
                self._joined[group] = signs
                yield group, signs, None
            else:
                for reading in self._tried([group], selection):
                    self._joined[group] = reading.signs
                    is_fresh = all(trace.id in fresh for trace in group)
                    yield group, reading.signs, reading if is_fresh else None

    def _select(
        self, group: _Group, reading: Reading | None, gap: Gap | None, selection: Selection
    ) -> bool:
        """False if the batch has no room to read it again."""
        if reading is None:
            if selection.reread_bytes >= _BATCH_BYTES:
                selection.has_more = True
                return False
            selection.reread_bytes += sum(trace.size for trace in group)
        readings = self._tried([group], selection) if reading is None else [reading]
        selection.ripe += [(one, gap) for one in readings]
        return True

    def _hold(self, waiting: list[_Group], fresh: dict[str, Reading], selection: Selection) -> None:
        """Each held span costs a little memory, so past a limit the oldest runs go, and say so."""
        before, self._held, room = self._held, {}, MOST_HELD_SPANS
        too_many = unseen_steps(Cause.TOO_MANY_OPEN(f"{MOST_HELD_SPANS:,}"))
        for group in sorted(waiting, key=lambda group: -max(trace.heard for trace in group)):
            room -= sum(trace.items for trace in group)
            if room < 0 and self._select(group, None, too_many, selection):
                continue
            for trace in group:
                reading = fresh.get(trace.id)
                held = _Held(trace, reading.signs, _ties(reading)) if reading else before[trace.id]
                self._held[trace.id] = held
        self._spool.traces.hold([held.trace for name, held in self._held.items() if name in fresh])


@contextlib.contextmanager
def _failing_alone(traces: Sequence[Waiting], selection: Selection) -> Iterator[None]:
    """Whatever a trace holds, it must not stop the others."""
    try:
        yield
    except SpoolError:
        raise
    except Exception as error:
        selection.failed += [(trace, error) for trace in traces]


def _ties(reading: Reading) -> Ties:
    with contextlib.suppress(Exception):  # A trace that cannot be joined is a run of its own.
        return ties_of(reading.traces[0].id, reading.calls)
    return Ties()


def _may_go_on(signs: Signs, unread_start: int | None) -> bool:
    if signs.lacks_a_parent or signs.awaits_a_tool:
        return True
    # A trace that began earlier, and is not idle yet, may turn out to be the same run.
    return signs.is_bare and unread_start is not None and unread_start <= signs.end + CLOCK_SLACK
