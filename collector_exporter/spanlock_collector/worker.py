"""The background jobs: making runs, delivering them, and reporting to the gate."""

import logging
import threading
import time
from collections.abc import Callable

from spanlock.errors import SpanlockError
from spanlock_collector.baseline_folder import BaselineFolder
from spanlock_collector.config import Config
from spanlock_collector.logs import ThrottledLog
from spanlock_collector.metrics import Metrics
from spanlock_collector.packing import Packer
from spanlock_collector.ready_runs import ReadyRuns
from spanlock_collector.reporter import Reporter
from spanlock_collector.spool.spool import Spool
from spanlock_collector.uploader import Uploader

_TICK_SECONDS = 0.05
_RETRY_SECONDS = 1
_BEAT_SECONDS = 2
_FIRST_REPORT_SECONDS = 5
_HOUR = 3600
_logger = logging.getLogger(__name__)
_log = ThrottledLog(_logger)


class Worker:
    def __init__(
        self,
        spool: Spool,
        config: Config,
        metrics: Metrics,
        reporter: Reporter | None,
        trouble: Callable[[], str | None],
    ) -> None:
        """`trouble` says why senders are turned away."""
        self._spool = spool
        self._config = config
        self._metrics = metrics
        self._reporter = reporter
        self._trouble = trouble
        folder = config.baselines
        self._baselines = BaselineFolder(folder, config.options, metrics) if folder else None
        self._ready_runs = ReadyRuns(spool, config)
        self._packer = Packer(spool, config, metrics, self._baselines)
        self._uploader = Uploader(spool, config.out)
        self._stopping, self._has_reported = threading.Event(), threading.Event()
        self.jobs = [self._make_runs, self._deliver, *([self._report] if reporter else [])]
        self._threads = [
            threading.Thread(target=self._repeat, args=(job,), daemon=True) for job in self.jobs
        ]
        started = time.monotonic()
        self._next_selection = self._next_expiry = self._next_beat = self._next_look = started
        self._next_forgetting = started + _HOUR  # A sender may have waited out a long stop.

    @property
    def is_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def start(self) -> None:
        for thread in self._threads:
            thread.start()
        if self._reporter and not self._reporter.is_known:  # Or the first senders are refused.
            self._has_reported.wait(_FIRST_REPORT_SECONDS)

    def reload_baselines(self) -> None:
        if self._baselines:
            self._baselines.must_reload = True

    def drain(self) -> bool:
        """Write all that the spool holds. False if some of it has to wait for the next start."""
        self._stopping.set()
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join()
        try:
            while self._sweep(draining=True):
                pass
            if drafts := sum(map(self._packer.pack_drafts, self._ready_runs.unfinished())):
                _logger.info("Unfinished runs, which the next start resumes: %d", drafts)
            if self._reporter:
                self._reporter.announce(self._uploader.output)
            self._uploader.deliver()
            if self._reporter:
                self._reporter.sign_off(self._uploader.output)
            self._spool.database.shrink()
        except (SpanlockError, OSError) as error:
            _logger.error("%s The spool keeps the rest for the next start.", error)
            return False
        return True

    def _repeat(self, job: Callable[[], None]) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            try:
                job()
                pause = _TICK_SECONDS
            except Exception as error:
                known = isinstance(error, SpanlockError | OSError)
                cause = str(error) if known else f"Unexpected {type(error).__name__}."
                _log.warning(f"{cause} Nothing is lost, and it will be tried again.")
                pause = _RETRY_SECONDS

    def _make_runs(self) -> None:
        spool, now = self._spool, time.monotonic()
        # With nothing else left to make room, the clock must run, or the spool stays full.
        is_stuck = self._uploader.is_partly_blocked and spool.outbox.size < spool.traces.size
        awaits_output = spool.outbox.changes and not is_stuck and self._trouble()
        spool.clock.run(self._is_known and not awaits_output)
        if self._baselines and (now >= self._next_look or self._baselines.must_reload):
            self._baselines.current()
            self._next_look = now + _BEAT_SECONDS
        if now < self._next_selection:
            return
        waiting = spool.traces.items
        try:
            while self._sweep(draining=False) and not self._stopping.is_set():
                spool.clock.run(not self._trouble())
            if now >= self._next_forgetting:
                spool.ledger.expire()
                self._next_forgetting = now + _HOUR
        finally:
            if waiting:
                spool.database.shrink()
        # Runs gather meanwhile, so that a file holds many.
        self._next_selection = time.monotonic() + min(self._config.idle / 2, 30)

    @property
    def _is_known(self) -> bool:
        return self._reporter is None or self._reporter.is_known

    def _sweep(self, *, draining: bool) -> bool:
        selection = self._ready_runs.gather(draining=draining)
        if selection.ready or selection.late or selection.failed:
            self._packer.pack(selection)
        return selection.has_more

    def _deliver(self) -> None:
        try:
            if self._config.retention and time.monotonic() >= self._next_expiry:
                self._next_expiry = time.monotonic() + _HOUR  # A failure must not stop the rest.
                self._uploader.expire(self._config.retention)
            # A gate that takes this collector for stopped relies on the drafts that it left.
            if self._spool.outbox.changes and self._is_known:
                self._uploader.deliver()
        except SpanlockError:
            self._metrics.output_errors.inc()
            raise

    def _report(self) -> None:
        if not self._reporter or time.monotonic() < self._next_beat:
            return
        try:
            self._reporter.report(self._uploader.output, self._trouble())
        except SpanlockError:
            self._metrics.output_errors.inc()
            raise
        finally:
            self._has_reported.set()
        self._next_beat = time.monotonic() + min(self._config.idle, _BEAT_SECONDS)
