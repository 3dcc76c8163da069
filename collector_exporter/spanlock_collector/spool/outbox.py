"""Changes to the output. Each has the same effect however often it is carried out."""

from typing import Literal, NamedTuple, TypeAlias

from spanlock_collector.spool.database import Database

Action: TypeAlias = Literal["write", "mark", "delete"]


class OutputChange(NamedTuple):
    action: Action
    file: str
    data: bytes = b""
    """The file's bytes, or the ids of the runs to mark as having a gap, with spaces between."""


class QueuedChange(NamedTuple):
    id: int
    file: str
    size: int
    number: int = 0
    """Of the first thing received that it accounts for, or 0 if that is unknown."""

    @property
    def partition(self) -> str:
        return self.file.rpartition("/")[0]


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        rows = database.query("SELECT id, file, length(data) FROM outbox ORDER BY id")
        self._queue = {row[0]: QueuedChange(*row) for row in rows}
        self.size = sum(queued.size for queued in self._queue.values())

    @property
    def changes(self) -> int:
        return len(self._queue)

    def queue(self) -> list[QueuedChange]:
        """Those of one partition must be carried out in this order."""
        with self._database.lock:
            return list(self._queue.values())

    def add(self, change: OutputChange, number: int = 0, *, is_draft: bool = False) -> None:
        """A draft is a file that the next start withdraws."""
        query = self._database.query
        with self._database.transaction():
            query("INSERT INTO outbox (action, file, data) VALUES (?, ?, ?)", *change)
            [(row,)] = query("SELECT last_insert_rowid()")
            if is_draft:
                query("INSERT INTO drafts VALUES (?)", change.file)
            queued = QueuedChange(row, change.file, len(change.data), number)
            self._database.on_commit.append(lambda: self._enter(queued))

    def withdraw_drafts(self) -> None:
        with self._database.transaction():
            for (file,) in self._database.query("SELECT file FROM drafts"):
                self.add(OutputChange("delete", file))
                self._database.query("DELETE FROM drafts WHERE file = ?", file)

    def change(self, queued: QueuedChange) -> OutputChange:
        query = "SELECT action, file, data FROM outbox WHERE id = ?"
        return OutputChange(*self._database.query(query, queued.id)[0])

    def remove(self, queued: QueuedChange) -> None:
        with self._database.transaction():
            self._database.query("DELETE FROM outbox WHERE id = ?", queued.id)
            self._database.on_commit.append(lambda: self._leave(queued))

    def _enter(self, queued: QueuedChange) -> None:
        self._queue[queued.id] = queued
        self.size += queued.size

    def _leave(self, queued: QueuedChange) -> None:
        del self._queue[queued.id]
        self.size -= queued.size
