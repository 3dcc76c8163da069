"""One operation over a suite's cases."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path

from spanlock.comparison.compare import compare_with
from spanlock.environment import shown
from spanlock.errors import SpanlockError
from spanlock.grade.regrade import all_grades
from spanlock.grade.results import RECORD, REEXECUTION, REGRADE, REPLAY, CaseResult
from spanlock.grade.usage import spending_of
from spanlock.run.freshness import staleness
from spanlock.run.manifest import most_private
from spanlock.run.notices import Warn
from spanlock.suites.cases import SuiteCase
from spanlock.suites.execution import Executed, Executor
from spanlock.suites.history import note_grades
from spanlock.suites.repeating import Repeater
from spanlock.workflow.updating import (
    Update,
    UpdateCost,
    cost_lines,
    cost_of_replay,
    lacks_what_pins_need,
)
from spanlock.workflow.variation import setup_lines
from spanlock.workflow.warnings import never_fails_warning

UPDATE, ADD_RUNS = "update", "add runs"


class Runner:
    def __init__(
        self, executor: Executor, action: str, cases: Sequence[SuiteCase], runs: int, verifies: bool
    ) -> None:
        """`action` is an operation, or one of the two other ways to record."""
        self._executor = executor
        self._action = action
        self._cases = cases
        self._verifies = verifies
        self._repeater = Repeater(executor, runs, len(cases))
        self._costs: list[UpdateCost] = []

    def run(self, jobs: int, on_done: Callable[[CaseResult], None]) -> list[CaseResult]:
        """In the order of the cases. Unlike an executor's, these threads do not outlast Ctrl-C."""
        cases, results = self._cases, {}
        with ThreadPool(jobs) as pool:
            numbered = pool.imap_unordered(
                lambda at: (at, self._result(cases[at])), range(len(cases))
            )
            for number, result in numbered:
                results[number] = result
                on_done(result)
        ordered = [results[number] for number in range(len(cases))]
        if self._action in (RECORD, REGRADE):  # Only these grade what a bundle holds.
            self._keep_grades(ordered)
        return ordered

    @property
    def notes(self) -> list[str]:
        cost = cost_lines(self._costs) if self._action == UPDATE else []
        return [*self._executor.notes, *cost]

    @property
    def suggestions(self) -> list[str]:
        return setup_lines(self._repeater.variations)

    def _result(self, case: SuiteCase) -> CaseResult:
        actions: dict[str, Callable[[SuiteCase], CaseResult]] = {
            RECORD: self._record,
            UPDATE: self._update,
            ADD_RUNS: self._repeater.add_runs,
            REEXECUTION: self._repeater.check,
            REPLAY: lambda case: self._executor.finish(self._executor.execute(case, REPLAY)),
            REGRADE: self._regrade,
        }
        try:
            return actions[self._action](case)
        except Exception as error:
            operation = RECORD if self._action in (UPDATE, ADD_RUNS) else self._action
            result = CaseResult(name=case.name, operation=operation)
            is_users = isinstance(error, SpanlockError)
            result.end("error", str(error) if is_users else f"spanlock raised {error!r}")
            return result

    def _record(self, case: SuiteCase) -> CaseResult:
        return self._verified(case, self._repeater.record(case))

    def _update(self, case: SuiteCase) -> CaseResult:
        executor, plan = self._executor, self._executor.plan
        old = executor.load(case) if case.bundle.exists() else None
        if old and plan.model and not lacks_what_pins_need(old, plan):
            replayed = executor.execute(case, REPLAY)
            if not replayed.attempt.is_a_mismatch:
                self._costs.append(cost_of_replay(old, plan))
                replayed.flow.renew_transcript()
                return executor.finish(replayed)
        update = Update()
        self._costs.append(update.cost)
        while (new := executor.execute(case, RECORD, update)).run and update.must_restart:
            pass
        if not new.passed or self._is_as_before(new):
            return new.result
        return self._verified(case, executor.finish(new))

    def _is_as_before(self, new: Executed) -> bool:
        """With the model live, the run that was to update the bundle is also its check."""
        old, plan = new.flow.expected, self._executor.plan
        if not (old and new.run) or plan.model or lacks_what_pins_need(old, plan):
            return False
        return bool(compare_with(old, new.run, self._executor.options))

    def _verified(self, case: SuiteCase, result: CaseResult) -> CaseResult:
        executor = self._executor
        if result.operation != RECORD or result.fixture is None:
            return result
        if warning := never_fails_warning(executor.load(case), executor.options):
            executor.note(None if executor.graders(case) else f"{case.name}: {warning}")
        if self._verifies and executor.plan.is_offline:
            replayed = executor.execute(case, REPLAY, grades=False)
            if why := replayed.attempt.why_no_replay or replayed.attempt.case.cause:
                executor.note(f"{case.name}: {Warn.DOES_NOT_REPLAY(why)}")
        return result

    def _regrade(self, case: SuiteCase) -> CaseResult:
        executor, suite = self._executor, self._executor.file.suite
        run = case.run or executor.load(case)
        result = CaseResult(name=case.name, operation=REGRADE)
        result.describe_bundle(run, shown(case.bundle))
        result.stale = staleness(run.manifest, executor.policy, executor.configuration)
        result.spending = spending_of(run, suite.prices, recorded=True)
        level = most_private(run.manifest.content, executor.privacy.level(executor.content, "full"))
        grades = all_grades(
            None,
            run,
            executor.graders(case),
            level,
            structure_only=executor.options.structure_only,
            timeout=suite.timeout,
            rules=executor.privacy.rules,
        )
        result.conclude(grades, strict_freshness=executor.policy.strict)
        return result

    def _keep_grades(self, results: list[CaseResult]) -> None:
        by_file: dict[Path, list[CaseResult]] = defaultdict(list)
        for case, result in zip(self._cases, results, strict=True):
            if result.operation == self._action:
                by_file[case.bundle].append(result)
        for bundle in filter(Path.is_file, by_file):
            try:
                note_grades(by_file[bundle], bundle)
            except SpanlockError as error:
                self._executor.note(f"Grades were not kept. {error}")
