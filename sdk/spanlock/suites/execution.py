"""One run of one case, in a process of its own."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path

from spanlock.bundle.parquet import from_bytes, to_bytes
from spanlock.bundle.privacy import Privacy
from spanlock.bundle.save import content_warning
from spanlock.comparison.effects import EffectNotice
from spanlock.comparison.failures import outage_in
from spanlock.comparison.options import Options
from spanlock.environment import shown, typed
from spanlock.errors import SpanlockError
from spanlock.formats.load import read_one
from spanlock.grade.graders.kinds import BaseGrader, Checks, as_graders
from spanlock.grade.results import RECORD, REPLAY, CaseResult
from spanlock.grade.usage import spending_of
from spanlock.pin.block import recorded_inputs
from spanlock.pin.plan import Plan
from spanlock.review.change import BundleChanges
from spanlock.run.expectation import Expectation
from spanlock.run.freshness import Configuration, Policy
from spanlock.run.privacy.scrubbing import Scrubber, scrubber_for
from spanlock.run.privacy.sealing import readable_run
from spanlock.run.run import Run, rehashed, scrub_text, with_manifest
from spanlock.suites.cases import SuiteCase
from spanlock.suites.isolation import Attempt, Job, Reusing, attempt
from spanlock.suites.suite import SuiteFile
from spanlock.workflow.flow import Flow
from spanlock.workflow.task import Task
from spanlock.workflow.updating import Update
from spanlock.workflow.variation import tools_known_in


@dataclass
class Executed:
    flow: Flow
    attempt: Attempt
    run: Run | None
    """Perhaps of a target that then crashed."""
    checks: list[Expectation]
    """Those of the suite and the case."""

    @property
    def result(self) -> CaseResult:
        return self.flow.result

    @property
    def passed(self) -> bool:
        return self.result.status in ("passed", "recorded")


@dataclass(kw_only=True)
class Executor:
    file: SuiteFile
    options: Options
    plan: Plan
    privacy: Privacy
    content: str | None
    policy: Policy
    configuration: Configuration
    strict_only: bool
    notes: dict[str, None] = field(default_factory=dict)
    changes: list[BundleChanges] = field(default_factory=list)
    tools: set[str] = field(default_factory=set)
    """Those of all runs so far, where effects are compared."""

    def execute(
        self, case: SuiteCase, operation: str, update: Update | None = None, *, grades: bool = True
    ) -> Executed:
        """Nothing is written yet."""
        suite, flow = self.file.suite, Flow(self._task(case, operation, update), Path.cwd())
        compares = operation == REPLAY or (suite.compare and operation != RECORD)
        if compares:
            self.require_bundle(case)
        if case.inputs is None and operation == RECORD and case.bundle.exists():
            self.load(case)  # The input is in it, so recording cannot mend it.
        if case.bundle.exists():
            flow.load()
        self.note(flow.transcript_warning())
        self.note(flow.secret_warning(self.record_command("--force")))
        made = attempt(self._job(case, flow, compares=compares), suite.timeout)
        result, run = flow.result, self._run_in(made, case, flow)
        result.take_outcome(made.case)
        if update and made.reused and run:
            update.note(made.reused, run)
        if self.options.mode == "effects":
            self.tools.update(*map(tools_known_in, filter(None, (flow.expected, run))))
        if result.status in ("crashed", "timed out"):  # The agent's own output is the detail.
            is_private = flow.shown_level == "redacted"
            scrubber = Scrubber(self.privacy.rules)
            result.detail = "" if is_private else scrub_text(scrubber.clean, result.detail)
            if self.options.mode == "effects" and run and (outage := outage_in(run)):
                result.end("inconclusive", EffectNotice.OUTAGE(outage.error).with_advice)
        elif run and grades:
            flow.grade(run, self.graders(case), suite.prices, suite.timeout)
        if flow.expected is not None and operation == REPLAY:
            result.spending = spending_of(flow.expected, suite.prices, recorded=True)
        graders = (grader for grader in self.graders(case) if isinstance(grader, Checks))
        checks = [check for grader in graders for check in grader.expectations]
        return Executed(flow, made, run, checks)

    def finish(self, executed: Executed) -> CaseResult:
        """Writes the bundle of a recording, or keeps a failed run for playback."""
        flow = executed.flow
        if executed.run and executed.attempt.case.status != "crashed":
            flow.finish(executed.run)
            self.changes += filter(None, [flow.changes])
            self.note(content_warning(flow.level) if flow.may_write else None)
        return flow.result

    def note(self, what: object) -> None:
        if what:
            self.notes[str(what)] = None

    def require_bundle(self, case: SuiteCase) -> None:
        if not case.bundle.exists():
            command = self.record_command()
            raise SpanlockError(f"There is no bundle {shown(case.bundle)}. Record it: {command}")

    def load(self, case: SuiteCase) -> Run:
        self.require_bundle(case)
        return read_one(shown(case.bundle), self.privacy)

    def graders(self, case: SuiteCase) -> list[BaseGrader]:
        return [*as_graders(self.file.suite.graders), *case.graders]

    def record_command(self, *more: str) -> str:
        return typed("spanlock", "record", "--suite", str(self.file.path), *more)

    def _run_in(self, made: Attempt, case: SuiteCase, flow: Flow) -> Run | None:
        if not made.run:
            return None
        (run,) = from_bytes(made.run, case.name)
        run = dataclasses.replace(
            run, origin=None, scrub=scrubber_for(run, flow.privacy.rules).clean
        )
        return with_manifest(rehashed(run), case=case.name)

    def _task(self, case: SuiteCase, operation: str, update: Update | None) -> Task:
        return Task(
            name=case.name,
            bundle=case.bundle,
            operation=operation,
            options=self.options,
            plan=self.plan,
            privacy=self.privacy,
            content=self.content,
            policy=self.policy,
            configuration=self.configuration,
            strict_only=self.strict_only,
            update=update,
        )

    def _job(self, case: SuiteCase, flow: Flow, *, compares: bool) -> Job:
        inputs, task, reuse = case.inputs, flow.task, None
        if inputs is None and flow.expected is not None:
            inputs = recorded_inputs(readable_run(flow.expected))
        if not inputs:
            raise SpanlockError(
                f"{shown(case.bundle)} holds no user message to give the target. List the case "
                "with its input."
            )
        if task.update is not None:
            paid = [to_bytes([run], effort=1) for run in task.update.paid]
            old = shown(case.bundle) if flow.expected else None
            reuse = Reusing(old, paid, task.update.limits, self.plan)
        assert self.file.suite.target is not None
        return Job(
            name=case.name,
            operation=task.operation,
            suite=self.file.suite.versions,
            target=self.file.suite.target,
            home=str(self.file.path.resolve().parent),
            inputs=inputs,
            bundle=shown(case.bundle) if compares else None,
            options=self.options,
            plan=task.plan_to_run,
            scrub=flow.privacy.rules.fields,
            strict_only=task.fails_out_of_scope,
            record_again=self.record_command("--force", "--case", case.name),
            update=self.record_command("--update"),
            reuse=reuse,
        )
