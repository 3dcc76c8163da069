"""Runs of a test whose reports are held back, so that one can be chosen to stand for it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pytest

from spanlock.plugin.case import Case
from spanlock.plugin.fixture import CASES, attach_entries
from spanlock.plugin.purpose import PURPOSE, RunPurpose
from spanlock.plugin.pytest_internals import finish_teardown, run_held
from spanlock.run.run import Run, first_prompt


@dataclass
class Attempt:
    reports: list[pytest.TestReport]
    cases: list[Case]

    @property
    def failure(self) -> pytest.TestReport | None:
        return next((report for report in self.reports if report.failed), None)

    @property
    def was_skipped(self) -> bool:
        """Or was expected to fail. A subtest's report comes before its test's own."""
        last = {report.when: report for report in self.reports}
        return any(report.skipped for report in last.values())

    @property
    def passed(self) -> bool:
        return self.failure is None and not self.was_skipped

    @property
    def runs(self) -> list[Run]:
        return [case.block.run for case in self.cases if case.block.is_finished]

    def overrule(self, failure: str | None) -> None:
        """Make the test pass, or fail with this text."""
        self.reports = [*{report.when: report for report in self.reports}.values()]
        for report in self.reports:
            report.outcome, report.longrepr = "passed", None
        if failure is not None:
            self.reports[-2].outcome, self.reports[-2].longrepr = "failed", failure


class Attempts:
    def __init__(self, item: pytest.Item, own_hook: Callable[..., object]) -> None:
        self.item = item
        self._own_hook = own_hook
        self._first: Attempt | None = None

    def run(self, purpose: RunPurpose) -> Attempt:
        if self._first and self._first.runs and purpose.kind != "verify":  # That one only warns.
            purpose = replace(purpose, began_with=first_prompt(self._first.runs[0]))
        self.item.stash[PURPOSE], self.item.stash[CASES] = purpose, []
        reports = run_held(self.item, self._own_hook)
        attempt = Attempt(reports, self.item.stash[CASES])
        del self.item.stash[PURPOSE], self.item.stash[CASES]
        self._first = self._first or attempt
        return attempt

    def publish(self, attempt: Attempt, nextitem: pytest.Item | None) -> None:
        *reports, last = attempt.reports
        if (teardown := finish_teardown(self.item, nextitem)).failed and last.when == "teardown":
            last.outcome, last.longrepr = "failed", last.longrepr or teardown.longrepr
        if attempt.cases:
            attach_entries(last, attempt.cases)
        for report in (*reports, last):
            self.item.ihook.pytest_runtest_logreport(report=report)
