"""A collector's side of the gate: it says what it still holds, or takes nothing.

A collector that has just started must take spans for ten seconds before the gate trusts it, so that
senders have retried.
"""

import secrets
import socket
import time

import msgspec

from spanlock.bundle.folder import Folder
from spanlock.run.canonical import digest_of
from spanlock_collector.progress import Report, report_file, stopped_file
from spanlock_collector.spool.spool import Spool

_KNOWN_TO = "known_to"
_RETRIES_SECONDS = 10
"""Senders that were turned away have tried again by then."""


class Reporter:
    def __init__(self, spool: Spool, location: str, idle: float) -> None:
        self._spool = spool
        self._location = digest_of(location)
        self._grace = min(idle, _RETRIES_SECONDS)
        self._life, self._beat = secrets.token_hex(8), 0
        self._shut_at = time.monotonic()
        self.is_known = spool.database.fact(_KNOWN_TO) == self._location
        """Whether a gate would wait for this collector. Until then it may take no span."""

    def note_shut(self) -> None:
        """Senders are being turned away."""
        self._shut_at = time.monotonic()

    def announce(self, output: Folder) -> None:
        if self.is_known:
            return
        output.delete(stopped_file(self._spool.id))
        output.settle(stopped_file(self._spool.id))
        if output.read(report_file(self._spool.id)) is None:
            self._write(output, "It is starting.")
            output.settle(report_file(self._spool.id))
        self._spool.database.set_fact(_KNOWN_TO, self._location)
        self.note_shut()
        self.is_known = True

    def report(self, output: Folder, trouble: str | None) -> None:
        if trouble:
            self.note_shut()
        self.announce(output)
        is_recent = time.monotonic() - self._shut_at < self._grace
        self._write(output, trouble or ("Senders may still be retrying." if is_recent else ""))

    def sign_off(self, output: Folder) -> None:
        """Call it only when all is written, and nothing more can come."""
        self._spool.database.set_fact(_KNOWN_TO, "")
        self.is_known = False
        output.write(stopped_file(self._spool.id), self._life.encode())

    def _write(self, output: Folder, shut: str) -> None:
        received, pending = self._spool.account()
        self._beat += 1
        report = Report(
            life=self._life,
            beat=self._beat,
            host=socket.gethostname(),
            clock=time.time(),
            received=received,
            pending=pending,
            shut=shut,
        )
        output.write(report_file(self._spool.id), msgspec.json.encode(report))
