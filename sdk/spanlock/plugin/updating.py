"""`--spanlock-update`: a test runs pinned, and again for each block that has left its bundle."""

from dataclasses import replace
from pathlib import Path

from spanlock.formats.load import read_one
from spanlock.grade.results import RECORD, REPLAY
from spanlock.pin.result import ControlledReplay
from spanlock.plugin.attempts import Attempt, Attempts
from spanlock.plugin.case import Case
from spanlock.plugin.ledger import Ledger
from spanlock.plugin.purpose import RunPurpose
from spanlock.plugin.renames import Orphan, orphans_for
from spanlock.workflow.flow import Flow
from spanlock.workflow.task import Task
from spanlock.workflow.updating import Update, cost_of_replay, lacks_what_pins_need


class Updater:
    def __init__(self, attempts: Attempts, ledger: Ledger) -> None:
        self._attempts = attempts
        self._ledger = ledger
        self._updates: dict[Path, Update] = {}
        self._orphans: dict[Path, list[Orphan]] = {}
        """By a bundle that is missing: those that may be its own under an earlier name."""
        self._own_tasks: dict[Path, Task] = {}
        """By the orphan that is being tried in its place."""

    def run(self) -> Attempt:
        while True:
            self._own_tasks = {}
            attempt = self._attempts.run(RunPurpose(prepare=self._prepare))
            needs = [self._needs_another_run(case, attempt) for case in attempt.cases]
            if attempt.was_skipped or not any(needs):
                break
        for case in attempt.cases:
            self._conclude(case, passed=attempt.passed)
        return attempt

    def _prepare(self, task: Task) -> Task:
        bundle, plan = task.bundle, task.plan
        if plan.overrides:
            return task
        if not bundle.exists():
            if bundle not in self._orphans:
                self._orphans[bundle] = orphans_for(task, self._ledger)
            for orphan in self._orphans[bundle][:1]:
                self._own_tasks[orphan.path] = task
                # Trying it must cost nothing, and only its prompts show whose it is.
                plan = replace(plan, model=plan.model or orphan.has_model, pin_prompts=True)
                operation = REPLAY if plan.controls else task.operation
                return replace(task, bundle=orphan.path, plan=plan, operation=operation)
        elif (
            plan.model
            and bundle not in self._updates
            and not lacks_what_pins_need(read_one(bundle, task.privacy), plan)
        ):
            return task
        # With the model live, a first run in order to compare would be paid for.
        return replace(task, operation=RECORD, update=self._updates.setdefault(bundle, Update()))

    def _needs_another_run(self, case: Case, attempt: Attempt) -> bool:
        task, is_finished = case.task, case.block.is_finished
        if (own := self._own_tasks.get(task.bundle)) is not None:
            if case.flow.result.status != "error" and (not is_finished or _matches(case)):
                return False
            others = self._orphans[own.bundle][1:]
            run = case.block.run if is_finished else None
            self._orphans[own.bundle] = [one for one in others if not run or one.opens_like(run)]
            return True
        if not is_finished or task.plan.overrides:
            return False
        if task.update is not None:
            return task.update.must_restart
        result = case.block.result
        if is_mismatch := isinstance(result, ControlledReplay) and result.is_a_mismatch:
            self._updates[task.bundle] = Update()
        return is_mismatch

    def _conclude(self, case: Case, *, passed: bool) -> None:
        task, entry = case.task, case.entry
        if task.update is not None:
            entry.cost = task.update.cost
        elif case.flow.expected is not None and case.block.is_finished:
            entry.cost = cost_of_replay(case.flow.expected, task.plan)
            if passed and task.bundle not in self._own_tasks and not task.plan.overrides:
                case.flow.renew_transcript()
                entry.warnings = [one for one in entry.warnings if not one.is_about_a_transcript]
        if (own := self._own_tasks.get(task.bundle)) is not None and passed:
            Flow(own, self._ledger.config.rootpath).amend(task.bundle, test=own.test)
            entry.status, entry.taken_from = "renamed", str(task.bundle)


def _matches(case: Case) -> bool:
    result = case.block.result
    return result is not None and result.verdict == "match"
