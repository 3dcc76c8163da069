"""One `replay` block, from finding its bundle to what it leaves behind."""

from dataclasses import replace
from typing import NoReturn
from unittest import SkipTest

import pytest

from spanlock.bundle.pending import PendingRuns
from spanlock.comparison.effects import EffectNotice
from spanlock.comparison.hints import Syntax
from spanlock.comparison.outcome import Outcome
from spanlock.comparison.report import FORMAT_1_NOTE, unfit_to_record
from spanlock.environment import shown, typed
from spanlock.errors import SpanlockError
from spanlock.grade.results import RECORD, REPLAY, CaseResult
from spanlock.pin.block import BlockState
from spanlock.pin.execution import Reexecution, assertion_lines
from spanlock.pin.result import ControlledReplay
from spanlock.pin.session import Session
from spanlock.plugin.causes import describe_divergence
from spanlock.plugin.entry import Entry, Status
from spanlock.plugin.flags import flag, record_command, spelling
from spanlock.plugin.ledger import Ledger
from spanlock.plugin.names import claim
from spanlock.plugin.purpose import RunPurpose
from spanlock.run.assertions.checks import all_assertions, assertion_identities
from spanlock.run.assertions.grades import shortfalls
from spanlock.run.display import printable
from spanlock.run.notices import Unseen, Warn
from spanlock.run.run import Run, first_prompt, with_manifest
from spanlock.run.summary import is_empty
from spanlock.workflow.flow import Flow
from spanlock.workflow.history import History, continues
from spanlock.workflow.task import Task
from spanlock.workflow.variation import tools_known_in


class Case:
    def __init__(self, item: pytest.Item, ledger: Ledger, task: Task, purpose: RunPurpose) -> None:
        self._purpose = purpose
        self._config = item.config
        self.ledger = ledger
        self._pending = PendingRuns(item.config.rootpath)
        self._judged = self._was_skipped = False
        self.has_raised = False
        self.meets_assertions = True
        self.flow = Flow(task, item.config.rootpath)
        self.was_written = False
        self.outcome: Outcome | None = None
        self.entry = Entry(name=task.name, bundle=str(task.bundle), test=item.nodeid)
        self.block = BlockState(self._begin, self._end)

    @property
    def task(self) -> Task:
        return self.flow.task

    @property
    def is_ready_to_write(self) -> bool:
        return self.task.records and self._judged

    def _begin(self) -> Session:
        __tracebackhide__ = True
        try:
            self._choose_task()
            if not self.task.records and not self.task.bundle.exists():
                self._fail_as_missing()
            self.flow.load()
            self.entry.warn(self.flow.transcript_warning())
            self.entry.warn(self.flow.secret_warning(self.re_record()))
            return self._session()
        except SpanlockError as error:
            self.flow.result.end("error", str(error))
            raise type(error)(str(error)) from None  # The traceback is of no use to the test.

    def _choose_task(self) -> None:
        __tracebackhide__ = True
        task, config = self._purpose.prepare(self.task), self._config
        # A test's assertions expect its overrides, so it can neither record nor run live.
        if task.plan.overrides and task.operation != REPLAY:
            pytest.skip("it has overrides, which need pins, and --spanlock-live turns pins off")
        may_record = self.ledger.is_recording and self._is_as_asked and not task.plan.overrides
        if may_record and (flag(config, "re-record") or not task.bundle.exists()):
            task = replace(task, operation=RECORD)
        self.flow = Flow(task, config.rootpath)
        # Under update, tests may share a bundle. The one that writes it claims it then.
        if may_record and not flag(config, "update"):
            self.claim(only_if_claimed=not task.records)

    def claim(self, *, only_if_claimed: bool = False) -> None:
        folder = self.ledger.claims_folder()
        claim(folder, self.task.bundle, self.entry.test, only_if_claimed=only_if_claimed)

    @property
    def _is_as_asked(self) -> bool:
        return self._purpose.kind == "as asked"

    def _fail_as_missing(self) -> NoReturn:
        __tracebackhide__ = True
        bundle, command = shown(self.task.bundle), record_command(self._config)
        self.entry.status = "missing"
        self.flow.result.end("error", f"there is no bundle {bundle}")
        by_whom = " with a test that has no overrides" if self.task.plan.overrides else ""
        pytest.fail(f"There is no bundle {bundle}.\nRecord it{by_whom}: {command}", pytrace=False)

    def _session(self) -> Session:
        flow, task = self.flow, self.task
        if (
            task.records
            and task.plan.controls
            and flow.level == "redacted"
            and not task.privacy.store
        ):
            raise SpanlockError(
                f"{shown(task.bundle)} would be redacted, and pins need its content. Set "
                "SPANLOCK_STORE to a folder outside git."
            )
        return Session(
            flow.expected,
            task.plan_to_run,
            task.options,
            flow.privacy.rules,
            self.re_record(),
            is_recording=task.records,
            reuse=flow.reuse(),
        )

    def _end(self, error: BaseException | None) -> None:
        """An unanswered call fails the block at once, as what follows from it is only noise."""
        __tracebackhide__ = True
        self.has_raised = error is not None
        self._was_skipped = isinstance(error, pytest.skip.Exception | SkipTest)
        self._require_a_fresh_start()
        if self.task.update and (reuse := self.block.session.reuse):
            self.task.update.note(reuse.reused, self.block.run)
            if self.task.update.must_restart:
                pytest.fail(
                    "This run was stopped, so that the test can start again.", pytrace=False
                )
        if self.block.session.was_interrupted and isinstance(error, Exception | None):
            raised = f"\nThe agent then raised {type(error).__name__}." if error else ""
            raise pytest.fail.Exception(f"{self.judge()}{raised}", pytrace=False) from None

    def _require_a_fresh_start(self) -> None:
        """Otherwise the run would be recorded, or counted, as if the agent had changed."""
        __tracebackhide__ = True
        earlier = None if self.entry.number else self._purpose.began_with
        if earlier and continues(earlier, first_prompt(self.block.run)):
            self._judged = True
            self.flow.result.end("error", str(History.KEPT()))
            pytest.fail(History.KEPT().with_advice, pytrace=False)

    def judge(self) -> str | None:
        """Compare and check, once. Returns why the test fails, if it does."""
        if self._judged or self._was_skipped or not self.block.is_finished:
            return None
        self._judged = True
        return failure_of(self, self.block.settled_run())

    def explain(self) -> str | None:
        """For a test that failed by itself: where its run left the recorded one."""
        if self._judged or not self.block.is_finished:
            return None
        self._judged = True
        return explanation_of(self)

    def conclude(self, *, test_passed: bool) -> None:
        """`test_passed` leaves aside the verdicts of the test's blocks."""
        if self.task.options.mode == "effects" and self.block.is_finished:
            runs = filter(None, (self.flow.expected, self.block.run))
            self.entry.tools = sorted({name for run in runs for name in tools_known_in(run)})
            self.entry.read_only = self.task.options.read_only
        if self.flow.result.playback is None and self._is_as_asked:
            self.flow.failed_run.discard()
        if not self._is_as_asked or self.task.plan.overrides:
            return
        self._pending.discard(self.task.bundle)
        if test_passed and self.entry.status == "diverged" and self._can_be_accepted():
            run = self.block.run
            run = with_manifest(run, expectations=all_assertions(self.flow.expected, run))
            self._pending.keep(self.entry.name, self.task.bundle, self.flow.bundle_bytes(run))
            self.entry.is_pending = True

    def tolerate(self, status: Status, result: CaseResult | None = None) -> None:
        """The test's repeated runs are its verdict, and not this one."""
        result = self.flow.result = result or self.flow.result
        if result.count is None:
            result.status, result.cause, result.detail = "recorded", "", ""
            result.comparison, result.grades = None, []
        entry = self.entry
        entry.status, entry.cause = _STATUSES.get(result.status, status), result.cause
        entry.place, entry.mask, entry.effect, entry.is_pending = "", "", "", False
        entry.result = entry.result and result
        self._pending.discard(self.task.bundle)  # One run among many is nothing to accept.

    def final_result(self, *, test_failed: bool) -> CaseResult:
        """For the report, in which a block passes only if its test did."""
        result = self.flow.result
        is_unwritten = self.task.records and self.entry.status == "not judged"
        if (test_failed or is_unwritten) and not result.cause:
            result.end("failed", "the test failed")
        return result

    def syntax(self) -> Syntax:
        accept = f"spanlock accept {typed(self.entry.name)}"
        if self.ledger.repeats:  # One run among many is nothing to accept.
            runs = flag(self._config, "add-runs") or flag(self._config, "runs")
            mode = self.task.options.mode
            accept = f"{self.re_record()} --spanlock-mode {mode} --spanlock-runs {runs}"
        elif not self._can_be_accepted():
            fault = (
                "what the new run failed to capture" if self.meets_assertions else "the assertions"
            )
            accept = f"fix {fault}, then {self.re_record()}"
        return Syntax(
            accept,
            f"pytest {spelling(self._config, 'semantic')}",
            "--spanlock-reveal",
            self.re_record(),
            update="pytest --spanlock-update",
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


_STATUSES: dict[str, Status] = {
    "diverged": "diverged",
    "inconclusive": "inconclusive",
    "out of scope": "out of scope",
    "stale": "stale",
    "failed": "failed an assertion",
    "not graded": "not graded",
}


def failure_of(case: Case, run: Run) -> str | None:
    if run.manifest.boundary.lacks(Unseen.LEFTOVER_WORK):
        case.entry.warn(Warn.NOT_COMPARED(Unseen.LEFTOVER_WORK()))
    lines = _compare(case, run)
    case.flow.grade(run)
    lines += _unmet_assertions(case, run) + _staleness(case) + _newer_scrubbing(case, run)
    if case.flow.result.status in ("passed", "recorded"):
        return None
    case.entry.status, case.entry.cause = _STATUSES[case.flow.result.status], case.flow.result.cause
    lines += [] if case.flow.result.status == "stale" else _playback(case, run)
    return "\n".join([shown(case.task.bundle), *lines])


def explanation_of(case: Case) -> str:
    syntax = replace(case.syntax(), accept=f"fix the test, then {case.re_record()}")
    lines = []
    if case.has_raised and is_empty(case.block.run):  # Its own error says why nothing was traced.
        return ""
    if (execution := case.block.result) is not None:
        if not case.task.records:
            case.flow.compare(case.block.run, execution, syntax)
            case.flow.note_spending(case.block.run)
        had_outage = EffectNotice.OUTAGE.among(gap.reason for _, gap in execution.outcome.gaps)
        if execution.divergence or had_outage or isinstance(execution, ControlledReplay):
            lines.append(execution.render(syntax, colour=case.ledger.has_colour()))
    return "\n".join(lines + _playback(case, case.block.run))


def _compare(case: Case, run: Run) -> list[str]:
    result, entry, colour = case.flow.result, case.entry, case.ledger.has_colour()
    replays = result.operation == REPLAY
    execution = case.block.result
    if itself := case.flow.compare(run, execution, case.syntax()):
        return [unfit_to_record(itself, case.syntax(), colour=colour)]
    if isinstance(execution, Reexecution):
        case.outcome, case.meets_assertions = execution.outcome, not shortfalls(execution.grades)
    if execution is None or case.task.records:
        return []
    if execution.verdict != "match":
        entry.is_pinned = replays and not case.task.plan.overrides
        was_refused = isinstance(execution, ControlledReplay) and execution.was_refused
        if execution.outcome.divergences and not was_refused:
            describe_divergence(entry, execution.outcome, ran_live=not replays)
        return [execution.render(case.syntax(), colour=colour)]
    if result.status == "out of scope":
        advice = f"Run it on the recorded hardware, or record it here: {case.re_record()}"
        return [result.cause, advice]
    entry.status = "replayed" if replays else "matched"
    entry.not_compared = [*map(str, execution.outcome.not_compared)]
    entry.warn(*map(Warn.NOT_COMPARED, execution.outcome.excused))
    entry.notes += [FORMAT_1_NOTE] if execution.outcome.comparator.predates_the_wire else []
    if isinstance(execution, ControlledReplay):
        entry.notes += [f"Controlled replay: {caveat}" for caveat in execution.main_caveats]
        entry.warn(*([] if case.task.plan.overrides else execution.particular_caveats))
    elif (scope := execution.outcome.scope).verdict == "mismatch":
        entry.warn(Warn.OTHER_SCOPE(scope.report))
    return []


def _unmet_assertions(case: Case, run: Run) -> list[str]:
    if shortfalls(grades := case.flow.result.grades):
        stored = case.flow.expected.manifest.expectations if case.flow.expected else []
        advice = f"To change what the bundle asserts, edit the test, then {case.re_record()}"
        if case.flow.expected and case.flow.expected.manifest.test is None:
            advice = (
                "No test put these assertions in the bundle. To drop them, delete it and run: "
                "pytest --spanlock-update"
            )
        elif case.task.records:
            stored = []
        return [*assertion_lines(grades), advice] if stored else assertion_lines(grades)
    if case.flow.expected and not case.task.records and not case.task.plan.overrides:
        own, kept = assertion_identities(run, case.flow.expected)
        is_its_own = case.flow.expected.manifest.test in (None, case.entry.test)
        if is_its_own and not own <= kept:
            case.entry.warn(Warn.ASSERTIONS_NOT_STORED(case.re_record()))
    return []


def _staleness(case: Case) -> list[str]:
    stale = [Warn.STALE(why, case.re_record()) for why in case.flow.result.stale]
    if case.task.policy.strict:
        return [*map(str, stale)]
    case.entry.warn(*stale)
    return []


def _newer_scrubbing(case: Case, run: Run) -> list[str]:
    """The bundle may still hold what is now scrubbed, and may differ for that alone."""
    if (
        case.task.records
        or not case.flow.expected
        or case.flow.expected.manifest.test != case.entry.test
    ):
        return []
    if set(run.manifest.scrubbed) <= set(case.flow.expected.manifest.scrubbed):
        return []
    case.entry.warn(warning := Warn.NEWER_SCRUBBING(case.re_record()))
    return [str(warning)]


def _playback(case: Case, run: Run) -> list[str]:
    case.flow.keep_failed(run)
    return (
        [f"To see it: {printable(case.flow.result.playback)}"] if case.flow.result.playback else []
    )
