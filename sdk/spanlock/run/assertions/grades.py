"""What a check or a grader made of a run. A grade never changes a comparison's verdict."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from spanlock.run.display import printable

Mark: TypeAlias = Literal["passed", "failed", "not graded"]


class Finding(NamedTuple):
    mark: Mark
    reason: str = ""
    """Holds none of the run's content."""
    quote: str = ""
    """May hold some, and so is shown only where the content level allows."""

    def told(self, *, may_quote: bool) -> str:
        return ": ".join(filter(None, (self.reason, self.quote if may_quote else "")))


class Grade(Struct, kw_only=True, frozen=True):
    name: str
    kind: Literal["stored assertion", "check", "function", "judge"]
    version: str = "1"
    weight: float = 1.0
    result: Mark
    score: float | None = None
    """From 0 to 1. None where it was not graded."""
    reason: str = ""
    model: str | None = None
    """The model that judged. None for a deterministic grade."""
    rubric: str | None = None

    def __str__(self) -> str:
        reason = f" ({self.reason})" if self.reason else ""
        return printable(f"{self.result}: {self.name}{reason}")


def score_of(mark: Mark) -> float | None:
    return None if mark == "not graded" else float(mark == "passed")


def worst(marks: Iterable[Mark]) -> Mark:
    """Where there is none, nothing was graded."""
    found = set(marks)
    if "failed" in found:
        return "failed"
    return "passed" if found == {"passed"} else "not graded"


def shortfalls(grades: Sequence[Grade]) -> list[Grade]:
    """Those that did not pass, failures first."""
    return sorted(
        (grade for grade in grades if grade.result != "passed"), key=lambda grade: grade.result
    )


def named_apart(grades: Iterable[Grade]) -> list[Grade]:
    seen: Counter[str] = Counter()
    named = []
    for grade in grades:
        seen[grade.name] += 1
        count = seen[grade.name]
        named.append(replace(grade, name=f"{grade.name} ({count})") if count > 1 else grade)
    return named
