"""One task, from loading its bundle to what it leaves behind, but for running the agent."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from spanlock.bundle.files import read_file
from spanlock.bundle.privacy import Privacy
from spanlock.bundle.save import bundle_bytes
from spanlock.bundle.transcript.files import renew_transcript, replace_bundle, transcript_warning
from spanlock.comparison.compare import compare_with
from spanlock.comparison.hints import Syntax
from spanlock.comparison.options import Options
from spanlock.comparison.outcome import Outcome
from spanlock.comparison.report import cause_line, unfit_to_record
from spanlock.environment import shown
from spanlock.formats.load import read_one
from spanlock.grade.counting.counts import Sample
from spanlock.grade.counting.rates import rate_to_keep, with_more_runs
from spanlock.grade.graders.kinds import BaseGrader
from spanlock.grade.regrade import all_grades
from spanlock.grade.results import RECORD, REPLAY, CaseResult
from spanlock.grade.usage import Prices, spending_of
from spanlock.pin.execution import Execution, step_counts
from spanlock.pin.preflight import needed_level
from spanlock.pin.reuse import Reuse
from spanlock.review.bundles import changes_of
from spanlock.review.change import BundleChanges
from spanlock.run.assertions.grades import shortfalls
from spanlock.run.freshness import staleness
from spanlock.run.manifest import ContentLevel, Rate
from spanlock.run.masks import Mask
from spanlock.run.notices import Notice
from spanlock.run.privacy.alike import secret_warning
from spanlock.run.privacy.sealing import readable_if_possible, require_key
from spanlock.run.run import Run, as_judged_against, with_manifest
from spanlock.run.summary import is_empty
from spanlock.workflow.failed_runs import FailedRun
from spanlock.workflow.predecessor import Predecessor, predecessor_of, read_if_whole
from spanlock.workflow.task import Task


class Flow:
    """Call `load`, run the agent, and then call `compare`, `grade` and `write` or `keep_failed`."""

    def __init__(self, task: Task, project: Path) -> None:
        self.task = task
        self.expected: Run | None = None
        self.result = CaseResult(name=task.name, operation=task.operation)
        self.failed_run = FailedRun(project, task.bundle, task.test or "")
        self.changes: BundleChanges | None = None
        """Once a bundle has been replaced."""
        self._project = project
        self._predecessor = Predecessor()

    def load(self) -> None:
        """Whatever can fail without the agent does, before a run is paid for."""
        task, path = self.task, shown(self.task.bundle)
        if task.records:
            import_module("spanlock.bundle.parquet")  # pyarrow may not fit the installed NumPy.
        mends = task.records and not (task.update and task.bundle.exists())
        if (expected := (read_if_whole if mends else read_one)(path, task.privacy)) is None:
            return
        require_key(expected)
        self.expected = expected
        if task.records:
            self._predecessor = predecessor_of(
                expected,
                by_test=bool(task.test),
                by_suite=task.configuration.suite is not None,
                updates=task.update is not None,
            )
        else:
            self.result.describe_bundle(expected, path)
            self.result.stale = staleness(expected.manifest, task.policy, task.configuration)

    @property
    def privacy(self) -> Privacy:
        """To run the agent with."""
        return self.task.privacy.plus(self._predecessor.scrubbed)

    @property
    def masks(self) -> Sequence[Mask]:
        """Of a new bundle."""
        return self._predecessor.masks_with(self.task.options.masks)

    @property
    def level(self) -> ContentLevel:
        """Of a new bundle. Unless a level is asked for, a bundle keeps the one that it has."""
        held = self.expected.manifest.content if self.expected else "standard"
        return needed_level(self.task.plan, self.task.privacy.level(self.task.content, held))

    @property
    def shown_level(self) -> ContentLevel:
        """How much a report or a failed run may hold: no more than the bundle does."""
        if self.task.records or self.expected is None:
            return self.level
        return self.task.privacy.level(self.expected.manifest.content)

    def compare(self, run: Run, execution: Execution | None, syntax: Syntax) -> Outcome | None:
        """Gives the run's comparison with itself, where that makes it unfit to record."""
        task = self.task
        return note_comparison(
            self.result,
            run,
            None if task.records else execution,
            self.expected,
            task.options,
            syntax,
            strict_only=task.fails_out_of_scope,
        )

    def grade(
        self,
        run: Run,
        graders: Sequence[BaseGrader] = (),
        prices: Prices | None = None,
        timeout: float | None = None,
    ) -> None:
        """Settles the result. A bundle's assertions do not hold for an overridden run."""
        task, run = self.task, self._predecessor.with_its_assertions(run)
        expected = None if task.records else self.expected
        self.note_spending(run, prices)
        grades = all_grades(
            None if task.plan_to_run.overrides else expected,
            as_judged_against(run, expected),
            graders,
            self.shown_level,
            structure_only=task.options.structure_only,
            timeout=timeout,
            rules=self.privacy.rules,
        )
        self.result.conclude(grades, strict_freshness=task.policy.strict)

    def note_spending(self, run: Run, prices: Prices | None = None) -> None:
        prices = {} if prices is None and self.task.looks_up_prices else prices
        if self.expected is None or self.task.records:
            self.result.spending = spending_of(run, prices, recorded=False)
        elif self.task.operation == REPLAY:
            self.result.spending = spending_of(self.expected, prices, recorded=True)
        else:
            self.result.spending = spending_of(run, prices, recorded=False)
            self.result.recorded_spending = spending_of(self.expected, prices, recorded=True)

    def reuse(self) -> Reuse | None:
        task, old = self.task, self.expected and readable_if_possible(self.expected)
        if (update := task.update) is None:
            return None
        return Reuse(old, update.paid, update.limits, task.plan, task.options, self.privacy.rules)

    @property
    def breaks_stored_assertions(self) -> bool:
        return any(grade.kind == "stored assertion" for grade in shortfalls(self.result.grades))

    @property
    def may_write(self) -> bool:
        """A run that graders fail is still evidence. One that breaks its bundle's word is not."""
        is_whole = self.result.status != "inconclusive"
        return self.task.records and is_whole and not self.breaks_stored_assertions

    def bundle_bytes(self, run: Run) -> bytes:
        run = with_manifest(self._predecessor.with_its_assertions(run), test=self.task.test)
        run = self.task.configuration.stamped(run)
        run = with_manifest(run, rate=rate_to_keep(self.expected, run, self.task.options))
        if self.expected and self.task.update and self.task.update.holds_old_answers:
            old = self.expected.manifest  # Reuse must not make a bundle fresh.
            dated = ("recorded_at", "target_version", "config_hash", "suite")
            run = with_manifest(run, **{name: getattr(old, name) for name in dated})
            # Only a response on the network is reused with placeholders.
            if self.task.plan.network:
                run = with_manifest(run, scheme=run.manifest.scheme.with_numbers_of(old.scheme))
        return bundle_bytes(run, self.level, self.masks, self.privacy)

    def write(self, run: Run) -> None:
        from spanlock.bundle.parquet import from_bytes  # pyarrow is slow to import.

        is_reviewed = bool(self.task.test or self.task.configuration.suite)
        data = self.bundle_bytes(run)
        replace_bundle(self.task.bundle, data, self._project, add_transcript=is_reviewed)
        written = next(from_bytes(data, self.task.name))
        self.result.describe_bundle(written, shown(self.task.bundle))
        if self.expected is not None:
            new = read_one(shown(self.task.bundle), self.privacy)
            self.changes = changes_of(self.task.name, self.expected, new, self.task.options)

    def amend(self, source: Path | None = None, **facts: object) -> None:
        """Write the bundle again, or `source` in its place, with other facts in its manifest."""
        from spanlock.bundle.parquet import from_bytes, to_bytes

        source = source or self.task.bundle
        runs = from_bytes(read_file(source), shown(source))
        data = to_bytes(with_manifest(run, **facts) for run in runs)
        is_reviewed = bool(self.task.test or self.task.configuration.suite)
        replace_bundle(self.task.bundle, data, self._project, add_transcript=is_reviewed)

    def add_to_rate(self, samples: Sequence[Sample], *, afresh: bool) -> Rate:
        """Runs that could not be judged are left out."""
        kept = None if afresh or self.expected is None else self.expected.manifest.rate
        agreements = (sample.mark == "good" for sample in samples if sample.mark != "unjudged")
        self.amend(rate=(rate := with_more_runs(kept, self.task.options, agreements)))
        return rate

    def renew_transcript(self) -> None:
        """Of a bundle that needs no recording again."""
        if self.expected is not None:
            renew_transcript(self.task.bundle, self.expected, self._project)

    def transcript_warning(self) -> Notice | None:
        if self.task.records:
            return None
        return transcript_warning(self.task.bundle, self.expected, self._project)

    def secret_warning(self, record_again: str) -> Notice | None:
        return None if self.task.records else secret_warning(self.expected, record_again)

    def keep_failed(self, run: Run, *, beside_bundle: bool = True) -> None:
        """For playback. The page compares in the mode that the verdict came from."""
        options = self.task.options
        mode = (self.result.comparison or {}).get("mode", options.mode)
        self.result.playback = self.failed_run.keep(
            self.expected if beside_bundle else None,
            self._predecessor.with_its_assertions(run),
            self.shown_level,
            replace(options, mode=mode),
            self.privacy,
        )

    def finish(self, run: Run) -> None:
        """For a face whose verdict is final as soon as the run is graded."""
        if self.may_write:
            self.write(run)
        elif self.task.records and self.breaks_stored_assertions:
            self.result.detail = (
                f"{shown(self.task.bundle)} is not replaced, because of its stored assertions. To "
                "drop them, delete it first."
            )
        if self.result.status in ("passed", "recorded", "stale"):
            self.failed_run.discard()
        else:
            self.keep_failed(run, beside_bundle=not self.task.records)


def note_comparison(
    result: CaseResult,
    run: Run,
    execution: Execution | None,
    expected: Run | None,
    options: Options,
    syntax: Syntax,
    *,
    strict_only: bool,
) -> Outcome | None:
    """Apart from `Flow`, since a suite does this in the process that ran the agent."""
    if execution is not None:
        report = execution.render(syntax)
        result.describe_execution(execution, report, strict_only=strict_only, bundle=expected)
        return None
    result.boundary.live = step_counts(run.steps)
    itself = compare_with(run, run, options).outcome
    if not itself.gaps or not (result.operation == RECORD or is_empty(run)):
        return None
    result.end("inconclusive", cause_line(itself), unfit_to_record(itself, syntax))
    return itself
