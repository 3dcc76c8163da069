"""The traces that wait in the spool."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import xxhash

from spanlock_collector.spool.database import Database
from spanlock_collector.spool.fragments import LOGS_FIRST, Fragment

_SMALL_TRACE_BYTES = 4 << 20
_SELECT = (
    "SELECT trace, heard, label, items, bytes, (SELECT max(id) FROM parcels), received, first "
    "FROM traces"
)
_ADD_UP = "items = items + excluded.items, bytes = bytes + excluded.bytes"


class WaitingTrace(NamedTuple):
    """A trace as it was when it was listed."""

    id: str
    heard: float
    """When it last grew, by the idle clock."""
    label: str | None
    """A digest of its --group-by attribute."""
    items: int
    size: int
    last_fragment: int
    received: float
    """When it last grew, by the wall clock."""
    first: int | None
    """The number of the first thing in it that could bear on a verdict."""


class WaitingTraces:
    def __init__(self, database: Database, group_by: str | None) -> None:
        self._database = database
        self._group_by = group_by
        self.items = self.size = 0
        # A sender may be waiting to retry, so time spent down is not idleness.
        database.query("UPDATE traces SET heard = 0, held = 0 WHERE heard > 0 OR held")
        self._count(*database.query("SELECT total(items), total(bytes) FROM traces")[0])

    def add(
        self, fragments: Sequence[Fragment], now: float, matters: Callable[[Fragment], bool]
    ) -> None:
        """`matters` says whether a fragment could bear on a verdict."""
        rows, sums, received = [], [], time.time()
        for fragment in fragments:
            start, data = fragment.start, fragment.encoded()
            items = len(fragment.spans) + len(fragment.logs)
            began = None if start == LOGS_FIRST else start
            rows.append((fragment.trace, start, data))
            offset, service = (1, fragment.service) if matters(fragment) else (None, None)
            label = self._label(fragment)
            sums.append(
                (fragment.trace, received, now, began, label, offset, service, items, len(data))
            )
        with self._database.transaction():
            number = f"column6 + {self.last_number()}"
            self._database.with_rows("INSERT INTO parcels (trace, start, data) {}", rows)
            self._database.with_rows(
                "INSERT INTO traces "
                "(trace, received, heard, start, label, first, last, service, items, bytes) "
                f"SELECT column1, column2, column3, column4, column5, {number}, {number}, column7, "
                "column8, column9 FROM ({}) WHERE true "
                f"ON CONFLICT (trace) DO UPDATE SET {_ADD_UP}, heard = excluded.heard, held = 0, "
                "received = max(received, excluded.received), "
                "start = coalesce(min(start, excluded.start), start, excluded.start), "
                "label = coalesce(label, excluded.label), "
                "service = CASE WHEN first IS NULL THEN excluded.service "
                "WHEN excluded.first IS NULL OR service = excluded.service THEN service END, "
                "first = coalesce(first, excluded.first), last = coalesce(excluded.last, last)",
                sums,
            )
            if self._group_by:  # A group is idle only when all of its traces are.
                self._database.with_rows(
                    f"UPDATE traces SET heard = {now!r}, held = 0 WHERE label IN "
                    "(SELECT label FROM traces WHERE trace IN ({}))",
                    [(fragment.trace,) for fragment in fragments],
                )
            self._count_on_commit(sums)

    def idle_since(self, moment: float, most: int, most_bytes: int) -> list[WaitingTrace]:
        """The longest idle of those not held, in whole groups, up to about that size."""
        found: dict[str, WaitingTrace] = {}
        query = f"{_SELECT} WHERE held = 0 AND heard <= ? ORDER BY heard, rowid LIMIT ?"
        for trace in map(WaitingTrace._make, self._database.query(query, moment, most)):
            if most_bytes <= 0:
                break
            for member in () if trace.id in found else self._group_of(trace):
                found[member.id] = member
                most_bytes -= member.size
        return list(found.values())

    def earliest_start(self, besides: Sequence[WaitingTrace]) -> int | None:
        """Of the traces that are not held."""
        known = {trace.id for trace in besides}
        query = (
            "SELECT trace, start FROM traces WHERE held = 0 AND start >= 0 ORDER BY start LIMIT ?"
        )
        rows = self._database.query(query, len(known) + 1)
        return next((start for trace, start in rows if trace not in known), None)

    def last_number(self) -> int:
        """Each fragment that is received has a higher number than all before it."""
        rows = self._database.query("SELECT seq FROM sqlite_sequence WHERE name = 'parcels'")
        return int(rows[0][0]) if rows else 0

    def oldest_that_matter(self) -> list[tuple[int, str | None, str]]:
        """For each service, a number and its trace. One that may join another's run is of none."""
        return self._database.query(
            "SELECT min(first), CASE WHEN label IS NULL AND NOT EXISTS "
            "(SELECT 1 FROM written WHERE written.trace = traces.trace) THEN service END AS owner, "
            "trace FROM traces WHERE first IS NOT NULL GROUP BY owner"
        )

    def hold(self, traces: Sequence[WaitingTrace]) -> None:
        """Leave them out of `idle_since` until they grow."""
        self._database.with_rows(
            "UPDATE traces SET held = 1 WHERE (trace, heard, items) IN ({})",
            [(trace.id, trace.heard, trace.items) for trace in traces],
        )

    def held(self) -> set[str]:
        return {row[0] for row in self._database.query("SELECT trace FROM traces WHERE held = 1")}

    def release(self) -> None:
        self._database.query("UPDATE traces SET held = 0 WHERE held = 1")

    def fragments(self, trace: WaitingTrace) -> Iterator[tuple[int, bytes]]:
        """Each with its number: logs first, then by time. A large trace comes piece by piece."""
        query, values = self._database.query, (trace.id, trace.last_fragment)
        where = "FROM parcels WHERE trace = ? AND id <= ? ORDER BY start, id"
        if trace.size < _SMALL_TRACE_BYTES:
            yield from query(f"SELECT id, data {where}", *values)
            return
        for (number,) in query(f"SELECT id {where}", *values):
            yield from query("SELECT id, data FROM parcels WHERE id = ?", number)

    def remove(self, traces: Sequence[WaitingTrace]) -> None:
        """What came after they were listed stays."""
        sums = [(trace.id, trace.last_fragment, -trace.items, -trace.size) for trace in traces]
        with self._database.transaction():
            self._database.with_rows(
                "DELETE FROM parcels WHERE id IN "
                "(SELECT id FROM ({}) CROSS JOIN parcels ON trace = column1 AND id <= column2)",
                [(trace.id, trace.last_fragment) for trace in traces],
            )
            self._database.with_rows(
                "INSERT INTO traces (trace, last, items, bytes) {} "
                f"ON CONFLICT (trace) DO UPDATE SET {_ADD_UP}, "
                "first = CASE WHEN last > excluded.last THEN excluded.last + 1 END",
                sums,
            )
            self._database.with_rows(
                "DELETE FROM traces WHERE items = 0 AND trace IN ({})",
                [(trace.id,) for trace in traces],
            )
            self._count_on_commit(sums)

    def _count_on_commit(self, sums: Sequence[tuple[Any, ...]]) -> None:
        items, size = sum(row[-2] for row in sums), sum(row[-1] for row in sums)
        self._database.on_commit.append(lambda: self._count(items, size))

    def _count(self, items: float, size: float) -> None:
        self.items += int(items)
        self.size += int(size)

    def _group_of(self, trace: WaitingTrace) -> list[WaitingTrace]:
        if trace.label is None:
            return [trace]
        rows = self._database.query(f"{_SELECT} WHERE label = ?", trace.label)
        return list(map(WaitingTrace._make, rows))

    def _label(self, fragment: Fragment) -> str | None:
        value = fragment.label(self._group_by) if self._group_by else None
        return value and xxhash.xxh3_128_hexdigest(value.encode())
