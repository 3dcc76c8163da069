"""A selection's files take the place of its spans in the spool, in one transaction."""

import logging
from functools import partial

from spanlock.bundle.privacy import key_to_write_with
from spanlock.bundle.store import BlockStore
from spanlock.errors import SpanlockError
from spanlock.run.manifest import Manifest
from spanlock.run.notices import Cause
from spanlock_collector.baseline_folder import BaselineFolder
from spanlock_collector.baselines import result_of
from spanlock_collector.batch import Batch
from spanlock_collector.config import Config
from spanlock_collector.metrics import Metrics
from spanlock_collector.raw_spans import scrubbed_files
from spanlock_collector.ready_runs import Selection
from spanlock_collector.spool.spool import Spool
from spanlock_collector.spool.traces import WaitingTrace
from spanlock_collector.spooled_run import SpooledRun
from spanlock_collector.verdicts import LoneVerdict

_NOT_KEPT = "It is not kept, as aside/ may hold only a quarter of --max-spool."
_log = logging.getLogger(__name__)


class Packer:
    def __init__(
        self, spool: Spool, config: Config, metrics: Metrics, baselines: BaselineFolder | None
    ) -> None:
        self._spool = spool
        self._config = config
        self._metrics = metrics
        self._baselines = baselines
        self._key = key_to_write_with()

    def pack(self, selection: Selection) -> None:
        batch = self._batch(selection)
        spooled_runs = [spooled for spooled, _ in (*selection.ready, *selection.late)]
        done = {trace.id: trace for spooled in spooled_runs for trace in spooled.traces}
        for trace, error in batch.failed:
            done[trace.id] = trace
            # Another library's message may quote the trace's content.
            cause = error if isinstance(error, SpanlockError) else type(error).__name__
            self._set_aside(trace, "failed", f"could not be made a run ({cause})")
        for spooled in batch.late:
            self._set_aside(spooled.traces[0], "late", "grew after its run was written")
        number = min(t.last_fragment if t.first is None else t.first for t in done.values())
        with self._spool.database.transaction():
            for change in batch.changes:
                self._spool.outbox.add(change, number)
            self._spool.ledger.add(batch.written)
            self._spool.traces.remove(list(done.values()))
            # Before the backlog is seen to fall, so that the metrics always add up.
            self._spool.database.on_commit.insert(0, lambda: self._count(batch, spooled_runs))

    def pack_drafts(self, selection: Selection) -> int:
        """Write runs but keep their spans, so that the next start can finish them."""
        batch = self._batch(selection)
        with self._spool.database.transaction():
            for change in batch.changes:
                self._spool.outbox.add(change, is_draft=change.action == "write")
        return len(batch.manifests)

    def _batch(self, selection: Selection) -> Batch:
        baselines = self._baselines.current() if self._baselines else None
        batch = Batch(selection, self._config, self._key, baselines, self._spool.ledger)
        if batch.blocks and (store := self._config.privacy.store):
            BlockStore(store).put(batch.blocks)  # First, so that no run is ever without them.
        return batch

    def _set_aside(self, trace: WaitingTrace, reason: str, what: str) -> None:
        files = scrubbed_files(
            partial(self._spool.traces.fragments, trace), self._config.privacy.rules
        )
        folder, dropped = self._spool.aside.keep(trace.id, files)
        self._metrics.limits.labels("aside").inc(dropped)
        self._metrics.set_aside.labels(reason).inc()
        where = f"To look at it: spanlock doctor {folder}" if folder else _NOT_KEPT
        _log.warning("The trace %s %s. %s", trace.id, what, where)

    def _count(self, batch: Batch, spooled_runs: list[SpooledRun]) -> None:
        self._metrics.runs.inc(len(batch.manifests))
        reasons = [gap.reason for manifest in batch.manifests for gap in manifest.gaps]
        self._metrics.limits.labels("open_spans").inc(len(Cause.TOO_MANY_OPEN.among(reasons)))
        self._metrics.limits.labels("pattern").inc(len(batch.costly))
        self._metrics.duplicates.inc(sum(spooled.duplicates for spooled in spooled_runs))
        for reason, count in batch.skipped.items():
            self._metrics.skipped.labels(reason).inc(count)
        judged: list[Manifest | LoneVerdict] = [*batch.manifests, *batch.lone]
        for run in judged:
            if (check := run.check) is not None:
                self._metrics.verdicts.labels(result := result_of(check)).inc()
                if result != "match":
                    details = (run.run_id, result, check.baseline, check.cause)
                    _log.warning("The run %s is %s against %r: %s", *details)
