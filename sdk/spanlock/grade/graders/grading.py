"""Running graders, so that none that fails, hangs or lacks content can cost another result."""

import threading
from collections.abc import Sequence

from msgspec import Struct

from spanlock.grade.graders.kinds import BaseGrader
from spanlock.grade.graders.view import Reading
from spanlock.run.assertions.grades import Finding, Grade
from spanlock.run.display import shortened
from spanlock.run.manifest import ContentLevel
from spanlock.run.privacy.secrets import without_credentials
from spanlock.run.run import Run, scrub_text


class Scores(Struct):
    """Weighted means. Each is None where it has no grader, or one that could not grade."""

    deterministic: float | None = None
    judged: float | None = None
    combined: float | None = None
    """Only where there are graders of both kinds."""


def scores_of(grades: Sequence[Grade]) -> Scores:
    exact = [grade for grade in grades if grade.model is None]
    judged = [grade for grade in grades if grade.model is not None]
    return Scores(_mean(exact), _mean(judged), _mean(grades) if exact and judged else None)


def _mean(grades: Sequence[Grade]) -> float | None:
    if not grades or any(grade.score is None for grade in grades):
        return None
    total = sum(grade.weight * (grade.score or 0) for grade in grades)
    return total / sum(grade.weight for grade in grades)


def grade_run(
    run: Run,
    graders: Sequence[BaseGrader],
    level: ContentLevel,
    *,
    structure_only: bool = False,
    timeout: float | None = None,
) -> list[Grade]:
    """`level` is that of the run's bundle, beyond which no grade quotes."""
    return [_grade(grader, Reading(run, structure_only), level, timeout) for grader in graders]


def _grade(
    grader: BaseGrader, reading: Reading, level: ContentLevel, timeout: float | None
) -> Grade:
    found, score = _examined(grader, reading, grader.timeout or timeout)
    may_quote = level == "full" or (level == "standard" and not reading.has_results)

    def clean(text: str) -> str:
        return without_credentials(scrub_text(reading.run.scrub, text))

    return Grade(
        name=clean(grader.label(redacted=level == "redacted")),
        kind=grader.kind,
        version=grader.version,
        weight=grader.weight,
        result=found.mark,
        score=score,
        reason=found._replace(quote=clean(found.quote)).told(may_quote=may_quote),
        model=grader.model,
        rubric=grader.rubric and without_credentials(grader.rubric),
    )


def _examined(
    grader: BaseGrader, reading: Reading, timeout: float | None
) -> tuple[Finding, float | None]:
    if not reading.run.steps:
        return Finding("not graded", "nothing was traced"), None
    outcomes: list[tuple[Finding, float | None]] = []

    def examine() -> None:
        try:
            outcomes.append(grader.examine(reading))
        except BaseException as error:  # sys.exit(0) in a grader must not end the suite.
            reason = f"it raised {type(error).__name__}"
            outcomes.append((Finding("not graded", reason, shortened(str(error), 200)), None))

    thread = threading.Thread(target=examine, daemon=True)
    thread.start()
    thread.join(timeout)
    if reading.lack or not outcomes:
        return Finding("not graded", reading.lack or f"it took more than {timeout:g} s"), None
    return outcomes[0]
