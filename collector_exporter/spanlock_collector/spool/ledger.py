"""The ids in written runs, by which a redelivered span is told from a late one."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spanlock_collector.spool.database import Database

MEMORY_SECONDS = 24 * 3600
_ID_BYTES = 8


class LedgerEntry(NamedTuple):
    trace: str
    file: str | None
    """None for a run that was left out on purpose."""
    run: str
    label: str | None
    """What a later trace of the run would share: its group, or a tool call's id."""
    seen: bytes
    """The ids of its spans and logs, end to end."""

    def seen_ids(self) -> set[bytes]:
        return {self.seen[at : at + _ID_BYTES] for at in range(0, len(self.seen), _ID_BYTES)}


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, entries: Sequence[LedgerEntry]) -> None:
        now = time.time()
        self._database.with_rows(
            "INSERT OR REPLACE INTO written (trace, file, run, label, seen, at) {}",
            [(*entry, now) for entry in entries],
        )

    def of_traces(self, traces: Iterable[str]) -> dict[str, LedgerEntry]:
        return {entry.trace: entry for entry in self._where("trace", traces)}

    def of_label(self, label: str) -> list[LedgerEntry]:
        return self._where("label", [label])

    def expire(self) -> None:
        self._database.query("DELETE FROM written WHERE at < ?", time.time() - MEMORY_SECONDS)

    def _where(self, column: str, values: Iterable[str]) -> list[LedgerEntry]:
        query = f"SELECT trace, file, run, label, seen FROM written WHERE {column} IN ({{}})"
        return [
            LedgerEntry(*row) for row in self._database.with_rows(query, [(v,) for v in values])
        ]
