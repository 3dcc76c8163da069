"""Which of the spool's traces are ready, and which of them are one run."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from spanlock.assemble.grouping import JoinKeys, TraceGroups, join_keys_of
from spanlock.assemble.merge_spans import CLOCK_SLACK
from spanlock.run.manifest import Gap, unseen_steps
from spanlock.run.notices import Cause
from spanlock_collector.config import PATIENCE, Config
from spanlock_collector.spool.database import SpoolError
from spanlock_collector.spool.ledger import LedgerEntry
from spanlock_collector.spool.spool import Spool
from spanlock_collector.spool.traces import WaitingTrace
from spanlock_collector.spooled_run import Completeness, SpooledRun

_BATCH_TRACES = 2000
_BATCH_BYTES = 4 << 20
MOST_HELD_SPANS = 250_000
CUT_SHORT = unseen_steps(Cause.CUT_SHORT())
LOST_PARENT = unseen_steps(
    Cause.LOST_PARENT(), f"{CUT_SHORT.fix} Check that nothing on the way drops single spans."
)
_Group: TypeAlias = tuple[WaitingTrace, ...]


@dataclass
class Selection:
    """One batch. Nothing in the spool has changed yet."""

    ready: list[tuple[SpooledRun, Gap | None]] = field(default_factory=list)
    late: list[tuple[SpooledRun, LedgerEntry]] = field(default_factory=list)
    """Traces whose run was written before."""
    failed: list[tuple[WaitingTrace, Exception]] = field(default_factory=list)
    has_more: bool = False
    reread_bytes: int = 0
    """Of the runs that had been held, and were read again for this batch."""


class _Held(NamedTuple):
    """A trace that is idle but visibly unfinished. Its content stays in the spool alone."""

    trace: WaitingTrace
    completeness: Completeness
    join_keys: JoinKeys


class ReadyRuns:
    def __init__(self, spool: Spool, config: Config) -> None:
        self._spool = spool
        self._idle = config.idle
        self._keys = {key for key, _ in config.where}
        self._held: dict[str, _Held] = {}
        self._joined: dict[_Group, Completeness] = {}

    def gather(self, *, draining: bool) -> Selection:
        """When draining, every trace counts as idle."""
        traces, now = self._spool.traces, self._spool.clock.now()
        self._forget_what_changed()
        moment = float("inf") if draining else now - self._idle
        listed = traces.idle_since(moment, _BATCH_TRACES, _BATCH_BYTES)
        is_full = len(listed) >= _BATCH_TRACES or sum(t.size for t in listed) >= _BATCH_BYTES
        selection = Selection(has_more=bool(listed) and (is_full or draining))
        fresh = self._read(listed, selection)
        has_bare = any(completeness.is_bare for completeness in self._completeness(fresh))
        unread_start = traces.earliest_start(besides=listed) if has_bare else None
        waiting: list[_Group] = []
        for group, completeness, spooled in self._runs(fresh, selection):
            quiet = now - max(trace.heard for trace in group)
            may_go_on = quiet < PATIENCE * self._idle and _may_go_on(completeness, unread_start)
            gap = LOST_PARENT if completeness.lacks_a_parent else None
            if may_go_on or not self._select(group, spooled, gap, selection):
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

    def _read(self, listed: Sequence[WaitingTrace], selection: Selection) -> dict[str, SpooledRun]:
        written = self._spool.ledger.of_traces(trace.id for trace in listed)
        spooled_runs = {}
        for trace in listed:
            self._held.pop(trace.id, None)  # One of its --group-by group has been listed.
        for spooled in self._tried([(trace,) for trace in listed], selection, written):
            if earlier := written.get(name := spooled.traces[0].id):
                selection.late.append((spooled, earlier))
            else:
                spooled_runs[name] = spooled
        return spooled_runs

    def _tried(
        self,
        groups: Sequence[_Group],
        selection: Selection,
        written: Mapping[str, LedgerEntry] = {},
    ) -> list[SpooledRun]:
        """All are read before any is assembled, as a loop over less code runs faster."""
        read, assembled = [], []
        for group in groups:
            with _failing_alone(group, selection):
                seen = earlier.seen_ids() if (earlier := written.get(group[0].id)) else ()
                read.append(SpooledRun(self._spool.traces, group, self._keys, seen))
        for spooled in read:
            with _failing_alone(spooled.traces, selection):
                _ = spooled.completeness  # This assembles the run.
                assembled.append(spooled)
        return assembled

    def _completeness(self, fresh: dict[str, SpooledRun]) -> Iterator[Completeness]:
        yield from (held.completeness for held in self._held.values())
        yield from (spooled.completeness for spooled in fresh.values())

    def _groups(self, fresh: dict[str, SpooledRun]) -> list[_Group]:
        traces = {name: held.trace for name, held in self._held.items()}
        traces |= {name: spooled.traces[0] for name, spooled in fresh.items()}
        may_join = any(
            completeness.is_bare or completeness.awaits_a_tool
            for completeness in self._completeness(fresh)
        )
        if not may_join and not any(trace.label for trace in traces.values()):
            return [(trace,) for trace in traces.values()]
        groups = TraceGroups()
        for name, trace in traces.items():
            groups.add(name, (), filter(None, [trace.label]))
            groups.add_join_keys(
                _join_keys(fresh[name]) if name in fresh else self._held[name].join_keys
            )
        return [tuple(traces[name] for name in names) for names in groups.groups()]

    def _runs(
        self, fresh: dict[str, SpooledRun], selection: Selection
    ) -> Iterator[tuple[_Group, Completeness, SpooledRun | None]]:
        """With its reading, where it is in memory anyway."""
        known, self._joined = self._joined, {}
        for group in self._groups(fresh):
            if len(group) == 1:
                spooled = fresh.get(group[0].id)
                yield group, (spooled or self._held[group[0].id]).completeness, spooled
            elif completeness := known.get(group):
                self._joined[group] = completeness
                yield group, completeness, None
            else:
                for spooled in self._tried([group], selection):
                    self._joined[group] = spooled.completeness
                    is_fresh = all(trace.id in fresh for trace in group)
                    yield group, spooled.completeness, spooled if is_fresh else None

    def _select(
        self, group: _Group, spooled: SpooledRun | None, gap: Gap | None, selection: Selection
    ) -> bool:
        """False if the batch has no room to read it again."""
        if spooled is None:
            if selection.reread_bytes >= _BATCH_BYTES:
                selection.has_more = True
                return False
            selection.reread_bytes += sum(trace.size for trace in group)
        spooled_runs = self._tried([group], selection) if spooled is None else [spooled]
        selection.ready += [(one, gap) for one in spooled_runs]
        return True

    def _hold(
        self, waiting: list[_Group], fresh: dict[str, SpooledRun], selection: Selection
    ) -> None:
        """Each held span costs a little memory, so past a limit the oldest runs go, and say so."""
        before, self._held, room = self._held, {}, MOST_HELD_SPANS
        too_many = unseen_steps(Cause.TOO_MANY_OPEN(f"{MOST_HELD_SPANS:,}"))
        for group in sorted(waiting, key=lambda group: -max(trace.heard for trace in group)):
            room -= sum(trace.items for trace in group)
            if room < 0 and self._select(group, None, too_many, selection):
                continue
            for trace in group:
                spooled = fresh.get(trace.id)
                held = (
                    _Held(trace, spooled.completeness, _join_keys(spooled))
                    if spooled
                    else before[trace.id]
                )
                self._held[trace.id] = held
        self._spool.traces.hold([held.trace for name, held in self._held.items() if name in fresh])


@contextlib.contextmanager
def _failing_alone(traces: Sequence[WaitingTrace], selection: Selection) -> Iterator[None]:
    """Whatever a trace holds, it must not stop the others."""
    try:
        yield
    except SpoolError:
        raise
    except Exception as error:
        selection.failed += [(trace, error) for trace in traces]


def _join_keys(spooled: SpooledRun) -> JoinKeys:
    with contextlib.suppress(Exception):  # A trace that cannot be joined is a run of its own.
        return join_keys_of(spooled.traces[0].id, spooled.calls)
    return JoinKeys()


def _may_go_on(completeness: Completeness, unread_start: int | None) -> bool:
    if completeness.lacks_a_parent or completeness.awaits_a_tool:
        return True
    # A trace that began earlier, and is not idle yet, may turn out to be the same run.
    return (
        completeness.is_bare
        and unread_start is not None
        and unread_start <= completeness.end + CLOCK_SLACK
    )
