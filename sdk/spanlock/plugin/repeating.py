"""`--spanlock-runs`: measuring a test's rate of agreement, and holding a live check to it."""

from spanlock.comparison.noise import learn_noise
from spanlock.environment import refusal_in_ci
from spanlock.grade.counting.counts import Count, Repeats, Sample
from spanlock.grade.counting.rates import is_exact_for
from spanlock.grade.results import REEXECUTION
from spanlock.plugin.attempts import Attempt, Attempts
from spanlock.plugin.case import Case
from spanlock.plugin.flags import add_runs_command, flag
from spanlock.plugin.ledger import Ledger
from spanlock.plugin.purpose import RunPurpose
from spanlock.run.manifest import Rate
from spanlock.workflow.counting import (
    NEVER_TOLERATED,
    RateWarning,
    broken_prohibition,
    counted_result,
    rate_warning,
    sample_of,
    usable_rate,
)
from spanlock.workflow.variation import variation_of
from spanlock.workflow.warnings import never_fails_warning

_SAMPLE = RunPurpose("sample")


class Repeater:
    """Each method gives the attempt that stands for the test."""

    def __init__(self, attempts: Attempts, ledger: Ledger) -> None:
        self._attempts = attempts
        self._ledger = ledger
        self._runs: int = flag(ledger.config, "runs")

    def after(self, first: Attempt, *, may_retry: bool) -> Attempt:
        if self._runs == 1 or not first.cases or first.was_skipped:
            return first
        if any(case.task.records for case in first.cases):
            return self._record(first, self._runs - 1, may_retry)
        if self._lacks_its_rate(first):
            return self.add_runs(self._runs, first)
        if any(case.task.operation != REEXECUTION for case in first.cases):
            return first  # Pinned blocks are never counted.
        for case in first.cases:
            if case.flow.expected:
                rate, options = case.flow.expected.manifest.rate, case.task.options
                case.entry.warn(rate_warning(rate, options, self._add_runs_command(case)))
        rates = [usable_rate(case.flow.expected, case.task.options) for case in first.cases]
        return self._check(first, rates[0]) if rates[0] and all(rates) else first

    def add_runs(self, runs: int, first: Attempt | None = None) -> Attempt:
        """To the rates of bundles that exist. A pinned `first` keeps its own verdict."""
        is_live = first and all(case.task.operation == REEXECUTION for case in first.cases)
        samples = self._samples(runs, [first] if first and is_live else [])
        last = samples[-1]
        if _is_final(last) or not any(sample.cases for sample in samples):
            return first if first and last.was_skipped else last
        shown = first if first and not is_live else _best(samples)
        if shown is not first or is_live:
            shown.overrule(None)
            for case in shown.cases:
                case.tolerate("counted")
        for case in shown.cases:
            if case.entry.status == "replayed":  # That was one run, and all the others were live.
                case.entry.status = "counted"
        self._store(shown, samples, afresh=False)
        return shown

    def _record(self, attempt: Attempt, left: int, may_retry: bool) -> Attempt:
        """The first run that passes is the baseline, as the commonest would bias the rate."""
        while may_retry and left and not attempt.passed and not _is_final(attempt):
            attempt, left = self._attempts.run(RunPurpose()), left - 1
        if not attempt.passed:
            return attempt
        samples = self._samples(left, [])
        if samples and samples[-1].failure and _is_final(samples[-1]):
            return samples[-1]
        if not any(sample.was_skipped for sample in samples):
            self._store(attempt, samples, afresh=True)
        return attempt

    def _check(self, first: Attempt, rate: Rate) -> Attempt:
        ledger, attempts = self._ledger, [first]
        repeats = Repeats(rate, self._runs, ledger.tests_with_blocks, ledger.red_mark().exists)
        while not _is_final(attempts[-1]):
            repeats.samples.append(_sample(attempts[-1]))
            if not repeats.wants_more:
                count = repeats.count(self._attempts.item.nodeid)
                return self._counted(attempts, repeats.samples, count)
            attempts.append(self._attempts.run(_SAMPLE))
        return attempts[-1]

    def _counted(self, attempts: list[Attempt], samples: list[Sample], count: Count) -> Attempt:
        telling = (a for a, s in zip(attempts, samples, strict=True) if s.cause == count.commonest)
        shown = _best(attempts) if count.result == "counted" else next(telling)
        shown.cases = shown.cases or attempts[0].cases
        example = f"\nOne of them:\n{shown.failure.longreprtext}" if shown.failure else ""
        verdict = "INCONCLUSIVE" if count.result == "inconclusive" else "FAILED ALONE"
        shown.overrule(
            None if count.result == "counted" else f"{verdict}: {count.failure}{example}"
        )
        for number, (case, first) in enumerate(zip(shown.cases, attempts[0].cases, strict=False)):
            results = [one.cases[number].flow.result for one in attempts if one.cases[number:]]
            case.entry.warnings = first.entry.warnings
            case.tolerate("counted", counted_result(case.flow.result, results, count))
            case.flow.result.count = None if number else count
        shown.cases[0].entry.count = count
        if count.result == "failed alone":
            self._ledger.red_mark().touch()
        return shown

    def _samples(self, runs: int, samples: list[Attempt]) -> list[Attempt]:
        while len(samples) < runs and not (samples and _is_final(samples[-1])):
            samples.append(self._attempts.run(_SAMPLE))
        return samples

    def _store(self, shown: Attempt, samples: list[Attempt], *, afresh: bool) -> None:
        marks = [*map(_sample, samples)]
        for number, case in enumerate(shown.cases):
            options = case.task.options
            rate = case.flow.add_to_rate(marks, afresh=afresh)
            case.entry.rate = rate
            case.entry.notes = []  # What a replay cannot show, the live runs just did.
            case.entry.warnings = [
                w for w in case.entry.warnings if w.kind != RateWarning.LOST.name
            ]
            case.entry.warn(rate_warning(rate, options, self._add_runs_command(case)))
            baseline = case.block.run if case.task.records else case.flow.expected
            others = [
                sample.runs[number]
                for sample, mark in zip(samples, marks, strict=True)
                if sample.runs[number:] and mark.mark != "unjudged"
            ]
            if baseline is not None and not case.task.records:  # A recording has warned already.
                case.entry.warn(never_fails_warning(baseline, options))
            if baseline is None or not others:
                continue
            if options.mode == "effects":
                may_quote = case.flow.shown_level != "redacted"
                case.entry.variation = variation_of(baseline, others, options, may_quote=may_quote)
            else:
                case.entry.noise = learn_noise(baseline, others, options).lines(case.syntax())

    def _lacks_its_rate(self, attempt: Attempt) -> bool:
        """A rate of effects that is missing is recorded as a missing bundle is."""
        if not self._ledger.is_recording or refusal_in_ci("") or _is_final(attempt):
            return False
        if attempt.failure and any(case.task.operation != REEXECUTION for case in attempt.cases):
            return False
        return all(not case.task.plan.overrides for case in attempt.cases) and any(
            case.task.options.mode == "effects"
            and case.flow.expected
            and not is_exact_for(case.flow.expected.manifest.rate, case.task.options)
            for case in attempt.cases
        )

    def _add_runs_command(self, case: Case) -> str:
        return add_runs_command(case.task.options.mode, max(self._runs, 4))


def _sample(attempt: Attempt) -> Sample:
    results = [case.flow.result for case in attempt.cases]
    return sample_of(results, attempt.runs, passed=attempt.passed)


def _best(attempts: list[Attempt]) -> Attempt:
    return max(attempts, key=lambda attempt: (attempt.passed, len(attempt.runs)))


def _is_final(attempt: Attempt) -> bool:
    """Whether this run settles the test by itself."""
    for case in attempt.cases:
        expected = None if case.task.records else case.flow.expected
        if case.block.is_finished and (ban := broken_prohibition(expected, case.block.run)):
            case.flow.result.end("failed", cause := f"a run broke the assertion: {ban}")
            if attempt.failure and case.entry.status != "failed an assertion":
                attempt.failure.sections.append((f"spanlock: {case.entry.name}", cause))
                case.entry.status, case.entry.cause = "failed an assertion", cause
            return True
    statuses = {case.flow.result.status for case in attempt.cases}
    return attempt.was_skipped or not statuses.isdisjoint(NEVER_TOLERATED)
