"""The spool's SQLite file."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from spanlock.errors import SpanlockError

FORMAT_VERSION = 2
_APPLICATION_ID = 0x53504C4B  # SPLK
_ROWS_AT_ONCE = 128

# `parcels` holds the fragments. Released spools have that name.
_SCHEMA = f"""
BEGIN;
CREATE TABLE parcels (id INTEGER PRIMARY KEY AUTOINCREMENT, trace TEXT, start INTEGER, data BLOB);
CREATE INDEX parcels_by_trace ON parcels (trace, start);
CREATE TABLE traces (trace TEXT PRIMARY KEY, heard REAL, start INTEGER, label TEXT, items INTEGER,
                     bytes INTEGER, held INTEGER DEFAULT 0, received REAL);
CREATE INDEX traces_by_time ON traces (held, heard);
CREATE INDEX traces_by_label ON traces (label) WHERE label IS NOT NULL;
CREATE TABLE written (trace TEXT PRIMARY KEY, at REAL, file TEXT, run TEXT, label TEXT, seen BLOB);
CREATE INDEX written_by_label ON written (label) WHERE label IS NOT NULL;
CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, action TEXT, file TEXT, data BLOB);
CREATE TABLE drafts (file TEXT);
CREATE TABLE identity AS SELECT lower(hex(randomblob(8))) AS id;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = 1;
COMMIT;
"""
# The first and last numbers of what could be a step in a trace, and its service if it has just one.
_TO_FORMAT_2 = """
BEGIN;
ALTER TABLE traces ADD COLUMN first INTEGER DEFAULT 0;
ALTER TABLE traces ADD COLUMN last INTEGER DEFAULT 0;
ALTER TABLE traces ADD COLUMN service TEXT;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
PRAGMA user_version = 2;
COMMIT;
"""


class SpoolError(SpanlockError):
    """The disk is full or failing. What the spool held before is intact."""


class Database:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = threading.RLock()
        self.on_commit: list[Callable[[], None]] = []
        """What to do, still under the lock, if the open transaction succeeds."""
        path = folder / "spool.sqlite"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite gives its other files the permissions of this one.
            os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
            path.chmod(0o600)
            if all(entry.name.startswith(("spool.sqlite", "aside")) for entry in folder.iterdir()):
                with suppress(PermissionError):  # A mounted volume may be another's.
                    folder.chmod(0o700)
            self._connection = sqlite3.connect(
                path, timeout=2, isolation_level=None, check_same_thread=False
            )
            self._prepare(path)
        except (OSError, sqlite3.Error) as error:
            advice = (
                "Another spanlock-collector is using it. Give each its own --spool."
                if "locked" in str(error)
                else "Give --spool a writable folder on a local disk."
            )
            raise SpanlockError(f"Cannot open the spool {path}: {error}. {advice}") from error

    def query(self, statement: str, *values: object) -> list[Any]:
        with self.lock, self._errors():
            return self._connection.execute(statement, values).fetchall()

    def fact(self, name: str) -> str | None:
        rows = self.query("SELECT value FROM facts WHERE name = ?", name)
        return rows[0][0] if rows else None

    def set_fact(self, name: str, value: str) -> None:
        self.query("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, value)

    def with_rows(self, statement: str, rows: Sequence[Sequence[object]]) -> list[Any]:
        """Run a statement in which `{}` stands for VALUES and the rows.

        `executemany` would queue for the interpreter's lock once a row, behind the making of runs.
        """
        found = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            marks = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            values = [value for row in some for value in row]
            found += self.query(statement.format(f"VALUES {marks}"), *values)
        return found

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """On disk once the block ends, or not at all. An inner one is part of the outer."""
        with self.lock, self._errors():
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._connection.execute("COMMIT")
                for action in self.on_commit:
                    action()
            finally:
                self.on_commit.clear()
                self._connection.rollback()

    def shrink(self) -> None:
        """Give freed pages back to the disk, and with them the content that they held."""
        with self.lock, self._errors():
            self._connection.executescript(
                "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);"
            )

    def close(self) -> None:
        with self.lock:
            self._connection.close()

    def _prepare(self, path: Path) -> None:
        run = self._connection.execute
        run("PRAGMA locking_mode = EXCLUSIVE")  # This is also what keeps a second instance out.
        application, version = (
            run(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        is_new = not run("SELECT 1 FROM sqlite_master").fetchone()
        if not is_new and application != _APPLICATION_ID:
            raise SpanlockError(f"{path} is not a spool. Give --spool a folder of its own.")
        if version > FORMAT_VERSION:
            raise SpanlockError(
                f"{path} has spool format {version}, which is newer than this spanlock reads "
                f"({FORMAT_VERSION}). Upgrade spanlock."
            )
        for setting in (
            "page_size = 16384",
            "auto_vacuum = INCREMENTAL",
            "journal_mode = WAL",
            "synchronous = FULL",
            "secure_delete = ON",
            "cache_size = -16000",
            "journal_size_limit = 33554432",
            "temp_store = MEMORY",
        ):
            run(f"PRAGMA {setting}").fetchall()
        if is_new:
            self._connection.executescript(_SCHEMA)
        if version < 2:
            self._connection.executescript(_TO_FORMAT_2)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise SpoolError(
                f"Cannot use the spool {self.folder}: {error}. Check its disk."
            ) from error
