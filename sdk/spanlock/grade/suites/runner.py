"""One operation over a suite's cases."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from pathlib import Path

from spanlock.bundle.files import replace_file
from spanlock.bundle.parquet import from_bytes
from spanlock.bundle.privacy import Privacy
from spanlock.bundle.save import bundle_bytes, content_warning
from spanlock.comparison.options import Options
from spanlock.environment import shown
from spanlock.errors import SpanlockError
from spanlock.formats.load import read_one
from spanlock.grade.failed_runs import FailedRun
from spanlock.grade.freshness import Configuration, Policy, staleness
from spanlock.grade.graders.kinds import as_graders
from spanlock.grade.regrade import all_grades
from spanlock.grade.results import RECORD, REGRADE, REPLAY, CaseResult
from spanlock.grade.suites.cases import SuiteCase
from spanlock.grade.suites.history import note_grades
from spanlock.grade.suites.isolation import Job, attempt
from spanlock.grade.suites.suite import SuiteFile
from spanlock.grade.usage import spending_of
from spanlock.pin.fitness import needed_level
from spanlock.pin.inputs import recorded_inputs
from spanlock.pin.plan import Plan
from spanlock.run.assertions.checks import assertions_to_carry
from spanlock.run.assertions.grades import Grade, shortfalls
from spanlock.run.manifest import ContentLevel, most_private
from spanlock.run.privacy.redacted import readable_run, require_key
from spanlock.run.privacy.scrubbing import Scrubber
from spanlock.run.run import Run, content_hash_of, scrub_text


@dataclass(kw_only=True)
class Runner:
    file: SuiteFile
    operation: str
    options: Options
    plan: Plan
    privacy: Privacy
    content: str | None
    policy: Policy
    configuration: Configuration
    strict_only: bool
    notes: dict[str, None] = field(default_factory=dict)

    def run(
        self, cases: Sequence[SuiteCase], jobs: int, on_done: Callable[[CaseResult], None]
    ) -> list[CaseResult]:
        """In the order of the cases. Unlike an executor's, these threads do not outlast Ctrl-C."""
        results = {}
        with ThreadPool(jobs) as pool:
            numbered = pool.imap_unordered(
                lambda at: (at, self._result(cases[at])), range(len(cases))
            )
            for number, result in numbered:
                results[number] = result
                on_done(result)
        ordered = [results[number] for number in range(len(cases))]
        if self.operation in (RECORD, REGRADE):  # Only these grade what a bundle holds.
            self._keep_grades(cases, ordered)
        return ordered

    def _result(self, case: SuiteCase) -> CaseResult:
        try:
            return self._regrade(case) if self.operation == REGRADE else self._execute(case)
        except Exception as error:
            result = CaseResult(name=case.name, operation=self.operation)
            is_users = isinstance(error, SpanlockError)
            result.end("error", str(error) if is_users else f"spanlock raised {error!r}")
            return result

    def _regrade(self, case: SuiteCase) -> CaseResult:
        run = case.run or self._load(case)
        result = CaseResult(name=case.name, operation=REGRADE)
        self._describe(result, run, case.bundle)
        result.spending = spending_of(run, self.file.suite.prices, recorded=True)
        level = most_private(run.manifest.content, self.privacy.level(self.content, "full"))
        grades = self._grades(case, None, run, level)
        result.conclude(grades, strict_freshness=self.policy.strict)
        return result

    def _execute(self, case: SuiteCase) -> CaseResult:
        suite, records = self.file.suite, self.operation == RECORD
        compares = self.operation == REPLAY or (suite.compare and not records)
        expected = self._load(case) if compares else self._load_if_there(case)
        level = self._level(expected)
        carried = assertions_to_carry(expected) if records and expected else []
        made = attempt(self._job(case, expected, compares=compares), suite.timeout)
        result = made.case
        if result.status in ("crashed", "timed out"):  # The agent's own output is the detail.
            result.detail = "" if level == "redacted" else self._scrubbed(result.detail)
        if expected is not None and not records:
            self._describe(result, expected, case.bundle)
        if expected is not None and self.operation == REPLAY:
            result.spending = spending_of(expected, suite.prices, recorded=True)
        if not made.run:
            return result
        (run,) = from_bytes(made.run, case.name)
        run.origin, run.scrub = None, Scrubber(self.privacy.rules).clean
        run.manifest.content_hash, run.manifest.expectations = content_hash_of(run), carried
        if self.operation != REPLAY:
            result.spending = spending_of(run, suite.prices, recorded=False)
        grades = self._grades(case, None if records else expected, run, level)
        result.conclude(grades, strict_freshness=self.policy.strict)
        failed = FailedRun(Path.cwd(), case.bundle)
        if records and result.status != "inconclusive":
            self._record(case, result, run, level)
        if result.status in ("passed", "recorded", "stale"):
            failed.discard()
        else:
            other = None if records else expected
            result.playback = failed.keep(other, run, level, self.options, self.privacy)
        return result

    def _record(self, case: SuiteCase, result: CaseResult, run: Run, level: ContentLevel) -> None:
        """A run that graders fail is still evidence. One that breaks its bundle's word is not."""
        if any(grade.kind == "stored assertion" for grade in shortfalls(result.grades)):
            result.detail = (
                f"{shown(case.bundle)} is not replaced, because of its stored assertions."
            )
            return
        self.configuration.stamp(run.manifest)
        run.manifest.case = case.name
        data = bundle_bytes(run, level, self.options.masks, self.privacy)
        replace_file(case.bundle, data)
        result.describe_bundle(next(from_bytes(data, case.name)), shown(case.bundle))
        if warning := content_warning(level):
            self.notes[warning] = None

    def _load(self, case: SuiteCase) -> Run:
        if not case.bundle.exists():
            raise SpanlockError(
                f"There is no bundle {shown(case.bundle)}. Record it: {self._record_command()}"
            )
        return read_one(shown(case.bundle), self.privacy)

    def _load_if_there(self, case: SuiteCase) -> Run | None:
        """Recording again is how a damaged bundle is mended."""
        try:
            return self._load(case) if case.bundle.exists() else None
        except SpanlockError:
            if self.operation != RECORD or case.inputs is None:
                raise
            return None

    def _level(self, expected: Run | None) -> ContentLevel:
        """Unless a level is asked for, a bundle keeps the one that it has."""
        held = expected.manifest.content if expected else "standard"
        if expected is not None:
            require_key(expected)
        if self.operation != RECORD:
            return self.privacy.level(held if expected else self.content)
        return needed_level(self.plan, self.privacy.level(self.content, held))

    def _job(self, case: SuiteCase, expected: Run | None, *, compares: bool) -> Job:
        inputs = case.inputs
        if inputs is None and expected is not None:
            inputs = recorded_inputs(readable_run(expected))
        if not inputs:
            raise SpanlockError(
                f"{shown(case.bundle)} holds no user message to give the target. List the case "
                "with its input."
            )
        assert self.file.suite.target is not None
        return Job(
            name=case.name,
            operation=self.operation,
            target=self.file.suite.target,
            home=str(self.file.path.resolve().parent),
            inputs=inputs,
            bundle=shown(case.bundle) if compares else None,
            options=self.options,
            plan=self.plan if self.operation == REPLAY else self.plan.without_pins(),
            scrub=self.privacy.rules.fields,
            strict_only=self.strict_only,
            record_again=self._record_command("--force", "--case", case.name),
        )

    def _grades(
        self, case: SuiteCase, expected: Run | None, run: Run, level: ContentLevel
    ) -> list[Grade]:
        return all_grades(
            expected,
            run,
            [*as_graders(self.file.suite.graders), *case.graders],
            level,
            structure_only=self.options.structure_only,
            timeout=self.file.suite.timeout,
            rules=self.privacy.rules,
        )

    def _describe(self, result: CaseResult, run: Run, bundle: Path) -> None:
        result.describe_bundle(run, shown(bundle))
        result.stale = staleness(run.manifest, self.policy, self.configuration)

    def _keep_grades(self, cases: Sequence[SuiteCase], results: list[CaseResult]) -> None:
        by_file: dict[Path, list[CaseResult]] = defaultdict(list)
        for case, result in zip(cases, results, strict=True):
            by_file[case.bundle].append(result)
        for bundle in filter(Path.is_file, by_file):
            try:
                note_grades(by_file[bundle], bundle)
            except SpanlockError as error:
                self.notes[f"Grades were not kept. {error}"] = None

    def _scrubbed(self, text: str) -> str:
        return scrub_text(Scrubber(self.privacy.rules).clean, text)

    def _record_command(self, *more: str) -> str:
        return shlex.join(["spanlock", "record", "--suite", str(self.file.path), *more])
