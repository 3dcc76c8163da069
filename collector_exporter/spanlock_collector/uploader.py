"""From the spool's outbox to the output."""

import logging
import time
from datetime import datetime, timedelta, timezone
from functools import cached_property

from msgspec.structs import replace

from spanlock.bundle.folder import Folder
from spanlock.bundle.parquet import from_bytes, to_bytes
from spanlock.errors import SpanlockError
from spanlock.run.display import counted
from spanlock.run.manifest import unseen_steps
from spanlock.run.notices import Cause
from spanlock.run.run import Run, with_manifest
from spanlock_collector.layout import EFFORT, files_until, open_output
from spanlock_collector.spool.outbox import OutputChange
from spanlock_collector.spool.spool import Spool

LATE = unseen_steps(Cause.LATE_SPANS())
_log = logging.getLogger(__name__)


class Uploader:
    def __init__(self, spool: Spool, location: str) -> None:
        self._spool = spool
        self._location = location
        self.is_partly_blocked = False
        """Whether the last failure was of some partitions only."""
        try:
            _ = self.output
        except SpanlockError as error:
            if not isinstance(error.__cause__, OSError):  # An outage may pass; a typo will not.
                raise

    @cached_property
    def output(self) -> Folder:
        return open_output(self._location)

    def deliver(self) -> None:
        """Carry out what is queued. Raises SpanlockError at the end if a partition failed."""
        failures: dict[str, SpanlockError] = {}
        for queued in self._spool.outbox.queue():
            if queued.partition not in failures:
                change = self._spool.outbox.change(queued)
                try:
                    self._carry_out(change)
                except SpanlockError as error:
                    failures[queued.partition] = error
                else:
                    self._spool.outbox.remove(queued)
        if failures:
            try:
                self._probe("")
                self.is_partly_blocked = True
            except SpanlockError:
                self.is_partly_blocked = False
            raise next(iter(failures.values()))

    def expire(self, retention: timedelta) -> None:
        self._spool.aside.expire(time.time() - retention.total_seconds())
        last = (datetime.now(timezone.utc) - retention - timedelta(days=1)).date()
        for name in files_until(self.output, last):
            self.output.delete(name)
            _log.info("Deleted %s, which is past --retention", self.output.shown_name(name))

    def _carry_out(self, change: OutputChange) -> None:
        if change.action == "write":
            self._write(change.file, change.data)
            _log.info("Wrote %s", self.output.shown_name(change.file))
        elif change.action == "mark":
            self._mark(change)
        else:
            self.output.delete(change.file)
            self.output.settle(change.file)

    def _write(self, name: str, data: bytes) -> None:
        self.output.write(name, data)
        self.output.settle(name)

    def _probe(self, folder: str) -> None:
        self.output.write(probe := f"{folder}.probe-{self._spool.id}", b"probe")
        self.output.delete(probe)

    def _mark(self, change: OutputChange) -> None:
        data, shown = self.output.read(change.file), self.output.shown_name(change.file)
        if data is None:
            if self.output.local:  # One that is out of reach looks empty, but cannot be made.
                self._probe(change.file.rpartition("/")[0] + "/")
            return
        try:
            runs = list(from_bytes(data, shown))
        except SpanlockError:  # No reader takes it, so it misleads none.
            _log.warning("Cannot mark a run in %s, which is damaged.", shown)
            return
        wanted = set(change.data.decode().split())
        if unmarked := [
            run for run in runs if run.manifest.run_id in wanted and LATE not in run.manifest.gaps
        ]:
            marked = {run: _with_late_spans(run) for run in unmarked}
            self._write(change.file, to_bytes(map(marked.get, runs, runs), effort=EFFORT))
            _log.info("Marked %s in %s as having a gap", counted(len(unmarked), "run"), shown)


def _with_late_spans(run: Run) -> Run:
    if check := run.manifest.check:
        cause = check.cause if check.forbidden else str(LATE.reason)
        check = replace(check, verdict="inconclusive", cause=cause, step=None, outage=False)
        check = replace(check, last_active=datetime.now(timezone.utc))
    return with_manifest(run, gaps=(*run.manifest.gaps, LATE), check=check)
