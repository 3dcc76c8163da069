"""What becomes of a selection: files of runs, marks on earlier runs, and entries for the ledger."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone

import msgspec
import xxhash
from msgspec.structs import replace

from spanlock.bundle.parquet import to_bytes
from spanlock.run.canonical import digest_of
from spanlock.run.key import Key
from spanlock.run.manifest import Gap, Manifest, unseen_steps
from spanlock.run.notices import Cause
from spanlock.run.patterns import Limit, PatternCostError
from spanlock.run.privacy.scrubbing import scrubbed_for_sealing
from spanlock.run.privacy.sealing import Sealer
from spanlock.run.privacy.secrets import without_credentials
from spanlock.run.run import Run, with_manifest
from spanlock_collector.baselines import Baselines
from spanlock_collector.config import Config
from spanlock_collector.layout import EFFORT, LONE_VERDICTS, RUNS, new_file, partition_of
from spanlock_collector.ready_runs import Selection
from spanlock_collector.spool.ledger import Ledger, LedgerEntry
from spanlock_collector.spool.outbox import OutputChange
from spanlock_collector.spooled_run import SpooledRun
from spanlock_collector.uploader import LATE
from spanlock_collector.verdicts import LoneVerdict

_CONTINUES = unseen_steps(Cause.EARLY_SPANS())


class Batch:
    """It changes nothing in the spool."""

    def __init__(
        self,
        selection: Selection,
        config: Config,
        key: Key,
        baselines: Baselines | None,
        ledger: Ledger,
    ) -> None:
        self._config, self._key, self._baselines, self._ledger = config, key, baselines, ledger
        self.failed = list(selection.failed)
        self.late: list[SpooledRun] = []
        """Those that would have changed their run."""
        self.manifests: list[Manifest] = []
        self.lone: list[LoneVerdict] = []
        self.blocks: dict[str, bytes] = {}
        self.written: list[LedgerEntry] = []
        self.skipped: Counter[str] = Counter()
        self.costly: set[str] = set()
        """The runs on which a mask reached its limit."""
        self._runs: dict[str, list[tuple[Run, SpooledRun]]] = defaultdict(list)
        self._marks: dict[str, set[str]] = defaultdict(set)
        # All are scrubbed before any is sealed, as a loop over less code runs faster.
        kept = [(self._kept(spooled, gap), spooled) for spooled, gap in selection.ready]
        for run, spooled in kept:
            if run is not None:
                with self._failing_alone(spooled):
                    self._add_sealed(run, spooled)
        for spooled, earlier in selection.late:
            self._add_late(spooled, earlier)
        self.changes = [*self._files_of_runs(), *self._lone_verdicts()]
        self.changes += [
            OutputChange("mark", file, " ".join(sorted(runs)).encode())
            for file, runs in self._marks.items()
        ]

    @contextmanager
    def _failing_alone(self, spooled: SpooledRun) -> Iterator[None]:
        """Whatever a trace holds, it must not stop the others."""
        try:
            yield
        except Exception as error:
            self.failed += [(trace, error) for trace in spooled.traces]

    def _kept(self, spooled: SpooledRun, gap: Gap | None) -> Run | None:
        """Its run, scrubbed and checked, if it is to be written."""
        if not spooled.has_steps or not spooled.run.steps:
            self.skipped["no_steps"] += len(spooled.traces)
            self._leave_undecided(spooled, "the run has no step")
        elif not spooled.attributes >= self._config.where:
            self._skip(spooled, "where")
        else:
            gaps = [*filter(None, [gap]), *self._earlier_part(spooled)]
            with self._failing_alone(spooled):
                return self._checked(spooled, gaps)
        return None

    def _checked(self, spooled: SpooledRun, gaps: list[Gap]) -> Run | None:
        config, manifest = self._config, spooled.run.manifest
        run = spooled.run
        if gaps or manifest.gaps or spooled.case:
            all_gaps = tuple(dict.fromkeys([*manifest.gaps, *gaps]))
            run = with_manifest(run, gaps=all_gaps, case=spooled.case)
        run = scrubbed_for_sealing(run, config.privacy.rules)
        if self._baselines:
            partial = str(gaps[0].reason) if gaps else ""
            try:
                check = self._baselines.check(run, config.content, partial)
            except PatternCostError as error:
                check = self._baselines.undecided(spooled.case or "", error.limit)
                self.costly.add(manifest.run_id)
            if check:
                run = with_manifest(run, check=replace(check, last_active=spooled.last_active))
        # By id, so that every instance and every restart makes the same choice.
        lot = xxhash.xxh3_64_intdigest(min(t.label or t.id for t in spooled.traces).encode())
        if lot >= config.sample * 2**64 and run.manifest.check is None:
            self._skip(spooled, "sample")
            return None
        return run

    def _add_sealed(self, run: Run, spooled: SpooledRun) -> None:
        config, manifest = self._config, spooled.run.manifest
        with_blocks = bool(config.privacy.store)
        sealer = Sealer(
            config.content,
            config.options.masks,
            self._key,
            with_blocks=with_blocks,
            leaves_gaps=True,
        )
        sealed = sealer.seal(run)
        if Limit.PATTERN.among(gap.reason for gap in sealed.manifest.gaps):
            self.costly.add(manifest.run_id)
        self.blocks |= sealer.blocks
        partition = partition_of(sealed.manifest.service, manifest.recorded_at)
        self._runs[partition].append((sealed, spooled))

    def _skip(self, spooled: SpooledRun, reason: str) -> None:
        self.skipped[reason] += len(spooled.traces)
        self.written += _entries(spooled, None, "")

    def _earlier_part(self, spooled: SpooledRun) -> list[Gap]:
        labels = {trace.label for trace in spooled.traces if trace.label}
        labels.update(map(digest_of, spooled.answered_requests()))
        earlier = [entry for label in labels for entry in self._ledger.of_label(label)]
        for entry in earlier:
            if entry.file:
                self._marks[entry.file].add(entry.run)
        return [_CONTINUES] if earlier else []

    def _add_late(self, spooled: SpooledRun, earlier: LedgerEntry) -> None:
        self.written.append(earlier._replace(seen=b"".join(spooled.seen[earlier.trace])))
        self._leave_undecided(spooled, str(LATE.reason))  # Its run may not have known its case.
        if earlier.file and spooled.could_change_a_run:
            self._marks[earlier.file].add(earlier.run)
            self.late.append(spooled)

    def _leave_undecided(self, spooled: SpooledRun, cause: str) -> None:
        if self._baselines and spooled.case and spooled.attributes >= self._config.where:
            began = min(call.start for call in spooled.calls) / 1e9
            service, version = (spooled.resource.get(f"service.{k}") for k in ("name", "version"))
            check = self._baselines.undecided(spooled.case, cause)
            verdict = LoneVerdict(
                run_id=spooled.traces[0].id,
                recorded_at=datetime.fromtimestamp(began or _now().timestamp(), timezone.utc),
                service=None if service is None else without_credentials(str(service)),
                target_version=None if version is None else without_credentials(str(version)),
                check=replace(check, last_active=spooled.last_active),
            )
            self.lone.append(verdict)

    def _files_of_runs(self) -> Iterator[OutputChange]:
        for partition, runs in self._runs.items():
            try:
                data = _encoded(runs)
            except Exception:
                runs = [(run, spooled) for run, spooled in runs if self._is_fit(run, spooled)]
                if not runs:
                    continue
                data = _encoded(runs)
            yield OutputChange("write", file := new_file(partition, RUNS), data)
            for run, spooled in runs:
                self.manifests.append(run.manifest)
                self.written += _entries(spooled, file, run.manifest.run_id)

    def _is_fit(self, run: Run, spooled: SpooledRun) -> bool:
        with self._failing_alone(spooled):
            _encoded([(run, spooled)])
            return True
        return False

    def _lone_verdicts(self) -> Iterator[OutputChange]:
        if self._baselines:  # Nothing says that a trace which cannot be read was no case.
            check = self._baselines.undecided("", "a trace could not be made a run")
            self.lone += [
                LoneVerdict(run_id=trace.id, recorded_at=_now(), check=check)
                for trace, _ in self.failed
            ]
        partitions: dict[str, list[LoneVerdict]] = defaultdict(list)
        for verdict in self.lone:
            partitions[partition_of(verdict.service, verdict.recorded_at)].append(verdict)
        for partition, verdicts in partitions.items():
            yield OutputChange(
                "write", new_file(partition, LONE_VERDICTS), msgspec.json.encode(verdicts)
            )


def _now() -> datetime:
    return datetime.now(timezone.utc)


def _encoded(runs: list[tuple[Run, SpooledRun]]) -> bytes:
    return to_bytes([run for run, _ in runs], effort=EFFORT)


def _entries(spooled: SpooledRun, file: str | None, run: str) -> list[LedgerEntry]:
    request = (call_id := spooled.open_request()) and digest_of(call_id)
    return [
        LedgerEntry(trace.id, file, run, trace.label or request, b"".join(spooled.seen[trace.id]))
        for trace in spooled.traces
    ]
