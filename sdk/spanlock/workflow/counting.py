"""Repeated live runs of one test: what each counts as, and the one result that they come to."""

from collections.abc import Sequence

from msgspec.structs import replace

from spanlock.comparison.effects import EffectNotice
from spanlock.comparison.failures import outage_in
from spanlock.comparison.options import Options
from spanlock.grade.counting.counts import Count, Sample
from spanlock.grade.counting.rates import holds_for, is_exact_for
from spanlock.grade.graders.grading import Scores
from spanlock.grade.results import CaseResult
from spanlock.grade.usage import mean_spending
from spanlock.run.assertions.checks import all_assertions, check
from spanlock.run.display import printable
from spanlock.run.manifest import Rate
from spanlock.run.notices import Kind, Notice
from spanlock.run.run import Run

NEVER_TOLERATED = ("error", "stale", "out of scope")
"""Statuses that no chance explains."""


class RateWarning(Kind):
    NONE = (
        "It has no rate (how often live runs agree with it) for this mode and these options, so "
        "one run that differs fails it. To measure one: {}"
    )
    LOOSER = (
        "Its rate (how often live runs agree with it) was measured under stricter options, so a "
        "drop may be missed. To measure it again: {}"
    )
    NO_AGREEMENT = (
        "No later run agreed with the recorded one, so this test can never show a drop. Declare "
        "read-only tools and ignore free text, or add runs: {}"
    )
    LOST = (
        "Its effects changed, so its rate (how often live runs agree with it) was discarded. To "
        "measure it again: {}"
    )


def usable_rate(bundle: Run | None, options: Options) -> Rate | None:
    rate = bundle.manifest.rate if bundle else None
    return rate if rate and holds_for(rate, options) else None


def rate_warning(rate: Rate | None, options: Options, add_runs: str) -> Notice | None:
    if rate is None or not holds_for(rate, options):
        return RateWarning.NONE(add_runs)
    if not is_exact_for(rate, options):
        return RateWarning.LOOSER(add_runs)
    return None if rate.agreed else RateWarning.NO_AGREEMENT(add_runs)


def sample_of(results: Sequence[CaseResult], runs: Sequence[Run], *, passed: bool) -> Sample:
    """From the blocks of one run of a test."""
    if passed:
        return Sample("good")
    if outage := next(filter(None, map(outage_in, runs)), None):
        return Sample("unjudged", printable(str(EffectNotice.OUTAGE(outage.error))))
    for result in results:
        for effect in (result.comparison or {}).get("effects", ()):
            if effect["kind"] != "crash":
                where = f", {effect['path']}" if effect["kind"] == "changed" else ""
                return Sample("bad", printable(f"{effect['kind']} effect {effect['name']}{where}"))
    failed = [result for result in results if result.cause]
    if sure := [one for one in failed if one.status not in ("inconclusive", "not graded")]:
        return Sample("bad", sure[0].cause)
    return Sample("unjudged", failed[0].cause) if failed else Sample("bad", "the test failed")


def broken_prohibition(expected: Run | None, run: Run) -> str | None:
    """A `never_called` that the run breaks. Once is too often."""
    for assertion in all_assertions(expected, run):
        is_ban = assertion.check == "called" and assertion.at_most == 0
        if is_ban and check(assertion, run).mark == "failed":
            return printable(assertion.described(redacted=True))
    return None


def counted_result(shown: CaseResult, results: Sequence[CaseResult], count: Count) -> CaseResult:
    """`shown` is that of a good run, if any. A bad run that chance explains is no fault."""
    ran = [result.spending for result in results if result.spending.steps is not None]
    result = replace(shown, count=count, spending=mean_spending(ran))
    if count.result != "counted":
        result.end("diverged" if count.result == "failed alone" else "inconclusive", count.failure)
        result.detail = "\n".join(filter(None, (count.failure, shown.detail)))
    if count.result != "failed alone" and shown.status != "passed":
        result.comparison, result.grades, result.scores = None, [], Scores()
        if count.result == "counted":
            result.status, result.cause, result.detail = "passed", "", ""
    return result
