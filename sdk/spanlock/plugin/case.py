"""One `replay` block, from finding its bundle to what it leaves behind."""

import shlex
from typing import NoReturn

import pytest

from spanlock.bundle.pending import PendingRuns
from spanlock.bundle.save import bundle_bytes
from spanlock.comparison.hints import Voice
from spanlock.comparison.outcome import Outcome
from spanlock.environment import shown
from spanlock.errors import SpanlockError
from spanlock.formats.load import read_one
from spanlock.grade.failed_runs import FailedRun
from spanlock.grade.freshness import staleness
from spanlock.grade.results import RECORD, REEXECUTION, REPLAY, CaseResult
from spanlock.pin.block import BlockState
from spanlock.pin.fitness import needed_level
from spanlock.pin.session import Session
from spanlock.plugin import verdict
from spanlock.plugin.entry import Entry
from spanlock.plugin.flags import flag, record_command, spelling
from spanlock.plugin.ledger import Ledger
from spanlock.plugin.names import claim
from spanlock.plugin.terms import Terms
from spanlock.plugin.trials import TRIALS, Trials
from spanlock.run.assertions.checks import all_assertions
from spanlock.run.manifest import ContentLevel
from spanlock.run.privacy.redacted import require_key
from spanlock.run.run import Run


class Case:
    def __init__(self, item: pytest.Item, ledger: Ledger, terms: Terms) -> None:
        self._config = item.config
        self.ledger = ledger
        self._pending = PendingRuns(item.config.rootpath)
        self.failed_run = FailedRun(item.config.rootpath, terms.bundle, item.nodeid)
        self._judged = False
        self.has_raised = False
        self.meets_assertions = True
        self.terms = terms
        self.trials = item.stash.get(TRIALS, Trials(in_progress=False))
        self.expected: Run | None = None
        self.outcome: Outcome | None = None
        self.records = False
        self.entry = Entry(name=terms.name, bundle=str(terms.bundle), test=item.nodeid)
        replays = terms.plan.controls and not flag(item.config, "live")
        self.result = CaseResult(name=terms.name, operation=REPLAY if replays else REEXECUTION)
        self.block = BlockState(self._begin, self._end)

    @property
    def level(self) -> ContentLevel:
        """Unless a level is asked for, a bundle keeps the one that it has."""
        held = self.expected.manifest.content if self.expected else "standard"
        return needed_level(self.terms.plan, self.terms.privacy.level(self.terms.content, held))

    @property
    def is_ready_to_write(self) -> bool:
        return self.records and self._judged and not self.trials.in_progress

    def _begin(self) -> Session:
        """Whatever can fail without the agent does, before a run is paid for."""
        __tracebackhide__ = True
        terms, config = self.terms, self._config
        exists, plan = terms.bundle.exists(), terms.plan
        # A test's assertions expect its overrides, so it can neither record nor run live.
        may_record = self.ledger.is_recording and not plan.overrides
        self.records = may_record and (flag(config, "re-record") or not exists)
        self.result.operation = RECORD if self.records else self.result.operation
        if plan.overrides and flag(config, "live"):
            pytest.skip("it has overrides, which need the pins that --spanlock-live drops")
        if may_record:
            claim(
                self.ledger.claims_folder(),
                terms.bundle,
                self.entry.test,
                only_if_claimed=not self.records,
            )
        if self.trials.in_progress and not self.records:
            pytest.skip("nothing to record")
        if self.trials.failure:
            pytest.fail(self.trials.failure, pytrace=False)
        if not exists and not self.records:
            self._fail_as_missing()
        try:
            self.expected = self._load() if exists else None
            if self.expected is not None and not self.records:
                self.result.describe_bundle(self.expected, shown(terms.bundle))
                self.result.stale = staleness(
                    self.expected.manifest, terms.policy, terms.configuration
                )
            return self._session()
        except SpanlockError as error:
            self.result.end("error", str(error))
            raise type(error)(str(error)) from None  # The traceback is of no use to the test.

    def _fail_as_missing(self) -> NoReturn:
        __tracebackhide__ = True
        bundle, command = shown(self.terms.bundle), record_command(self._config)
        self.entry.status = "missing"
        self.result.end("error", f"there is no bundle {bundle}")
        by_whom = " with a test that has no overrides" if self.terms.plan.overrides else ""
        pytest.fail(f"There is no bundle {bundle}.\nRecord it{by_whom}: {command}", pytrace=False)

    def _load(self) -> Run | None:
        try:
            run = read_one(self.terms.bundle, self.terms.privacy)
        except SpanlockError:
            if self.records:
                return None
            raise
        require_key(run)
        return run

    def _session(self) -> Session:
        terms, plan = self.terms, self.terms.plan
        if self.records and plan.controls and self.level == "redacted" and not terms.privacy.store:
            raise SpanlockError(
                f"{shown(terms.bundle)} would be redacted, and pins need its content. Set "
                "SPANLOCK_STORE to a folder outside git."
            )
        if self.records or flag(self._config, "live"):
            plan = plan.without_pins()
        return Session(
            self.expected,
            plan,
            terms.options,
            terms.privacy.rules,
            self.re_record(),
            is_recording=self.records,
        )

    def _end(self, error: BaseException | None) -> None:
        """An unanswered call fails the block at once, as what follows from it is only noise."""
        __tracebackhide__ = True
        self.has_raised = error is not None
        if self.block.session.was_interrupted and isinstance(error, Exception | None):
            raised = f"\nThe agent then raised {type(error).__name__}." if error else ""
            raise pytest.fail.Exception(f"{self.judge()}{raised}", pytrace=False) from None

    def judge(self) -> str | None:
        """Compare and check, once. Returns why the test fails, if it does."""
        if self._judged or not self.block.is_finished:
            return None
        self._judged = True
        run = self.block.settled_run()
        if self.trials.in_progress:
            self.trials.runs.setdefault(self.entry.name, []).append(run)
            return None
        return verdict.failure_of(self, run)

    def explain(self) -> str | None:
        """For a test that failed by itself: where its run left the recorded one."""
        if self._judged or not self.block.is_finished:
            return None
        self._judged = True
        return verdict.explanation_of(self)

    def conclude(self, *, test_passed: bool) -> None:
        """`test_passed` leaves aside the verdicts of the test's blocks."""
        if self.result.playback is None:
            self.failed_run.discard()
        if self.trials.in_progress or self.terms.plan.overrides:
            return
        self._pending.discard(self.terms.bundle)
        if test_passed and self.entry.status == "diverged" and self._can_be_accepted():
            self.block.run.manifest.expectations = all_assertions(self.expected, self.block.run)
            self._pending.keep(self.entry.name, self.terms.bundle, self.new_bundle())
            self.entry.is_pending = True

    def final_result(self, *, test_failed: bool) -> CaseResult:
        """For the report, in which a block passes only if its test did."""
        result = self.result
        is_unwritten = self.records and self.entry.status == "not judged"
        if (test_failed or is_unwritten) and not result.cause:
            result.end("failed", "the test failed")
        return result

    def new_bundle(self) -> bytes:
        run, terms = self.block.run, self.terms
        run.manifest.test = self.entry.test
        terms.configuration.stamp(run.manifest)
        return bundle_bytes(run, self.level, terms.options.masks, terms.privacy)

    def voice(self) -> Voice:
        accept = f"spanlock accept {shlex.quote(self.entry.name)}"
        if not self._can_be_accepted():
            fault = "the new run's gaps" if self.meets_assertions else "the assertions"
            accept = f"mend {fault}, then {self.re_record()}"
        return Voice(
            accept,
            f"pytest {spelling(self._config, 'semantic')}",
            "--spanlock-reveal",
            self.re_record(),
        )

    def _can_be_accepted(self) -> bool:
        """A pinned run never can: its answers are those of the old prompts."""
        return (
            self.outcome is not None
            and self.meets_assertions
            and all(side != "actual" for side, _ in self.outcome.gaps)
        )

    def re_record(self) -> str:
        return f"pytest {spelling(self._config, 're-record')}"
