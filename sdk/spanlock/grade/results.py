"""One case's result, with where it came from. `proto/spanlock/v1/report.proto` is its schema."""

from datetime import datetime
from typing import Any, Literal, TypeAlias

from msgspec import Struct, field

from spanlock.comparison.report import place_line
from spanlock.grade.counting.counts import Count
from spanlock.grade.graders.grading import Scores, scores_of
from spanlock.grade.usage import Spending
from spanlock.pin.execution import Execution, Reexecution, step_counts
from spanlock.pin.result import ControlledReplay
from spanlock.run.assertions.grades import Grade, named_apart, shortfalls
from spanlock.run.display import printable
from spanlock.run.manifest import SuiteVersions
from spanlock.run.run import Run

Status: TypeAlias = Literal[
    "passed",
    "recorded",
    "failed",
    "diverged",
    "crashed",
    "timed out",
    "error",
    "stale",
    "out of scope",
    "inconclusive",
    "not graded",
]
RECORD, REGRADE = "record", "regrade"
REEXECUTION, REPLAY = Reexecution.operation, ControlledReplay.operation
_HOW_TO_REVEAL = (
    "The bundle is redacted. To show its content here, add --reveal (in pytest, --spanlock-reveal)."
)
CANNOT_SHOW = {
    RECORD: "Recording keeps one run of the agent. It does not check that the run is right.",
    REEXECUTION: Reexecution.cannot_show,
    REPLAY: ControlledReplay.cannot_show,
    REGRADE: "A regrade proves nothing about today's agent: only the graders ran.",
}


class Fixture(Struct, kw_only=True):
    """A bundle, and the versions that it was recorded under."""

    path: str | None
    recorded_at: datetime
    content_hash: str
    content: str
    target_version: str | None
    suite: SuiteVersions | None
    git_commit: str | None


class CaptureBoundary(Struct, kw_only=True):
    recorded: list[str] = []
    pinned: list[str] = []
    overridden: list[str] = []
    live: list[str] = []
    not_captured: list[str] = []


class Flip(Struct, kw_only=True):
    """One grader's earlier and present grades of one recorded run. None where it had none."""

    before: Grade | None
    after: Grade | None


class CaseResult(Struct, kw_only=True):
    name: str
    operation: str
    status: Status = "not graded"
    cause: str = ""
    detail: str = ""
    """The comparison's report, or the end of a crash's output."""
    playback: str | None = None
    """The command that shows the failure."""
    fixture: Fixture | None = None
    boundary: CaptureBoundary = field(default_factory=CaptureBoundary)
    comparison: dict[str, Any] | None = None
    grades: list[Grade] = []
    scores: Scores = field(default_factory=Scores)
    spending: Spending = field(default_factory=Spending)
    recorded_spending: Spending | None = None
    """The bundle's, where a live run was compared with it."""
    count: Count | None = None
    stale: list[str] = []
    flips: list[Flip] = []
    was: Status | None = None
    """What the earlier grades made of the case, where some flipped."""

    def describe_bundle(self, run: Run, path: str | None) -> None:
        manifest = run.manifest
        self.fixture = Fixture(
            path=path,
            recorded_at=manifest.recorded_at,
            content_hash=manifest.content_hash,
            content=manifest.content,
            target_version=manifest.target_version,
            suite=manifest.suite,
            git_commit=manifest.git_commit,
        )
        self.boundary.recorded = step_counts(run.steps)
        unseen = (f"{gap.field} ({gap.reason})" for gap in manifest.gaps)
        self.boundary.not_captured = [
            *map(str, manifest.boundary.not_captured),
            *dict.fromkeys(unseen),
        ]

    def describe_execution(
        self, result: Execution, report: str, *, strict_only: bool, bundle: Run | None = None
    ) -> None:
        """`bundle` is the expected run as it is stored. A report quotes no more than that holds."""
        boundary = self.boundary
        boundary.pinned, boundary.overridden = result.pinned, result.overridden
        boundary.live = result.live
        # Grades are the case's own, and stand once.
        self.comparison = {
            key: value for key, value in result.to_dict().items() if key not in ("passed", "grades")
        }
        if (verdict := result.verdict) != "match":
            self.status, self.cause, self.detail = verdict, result.cause, report
            if verdict == "diverged" and bundle is not None and _was_opened(bundle, result):
                self._withhold_text(result)
        elif strict_only and (scope := result.outcome.scope).verdict == "mismatch":
            self.status, self.cause = "out of scope", scope.report

    def take_outcome(self, other: "CaseResult") -> None:
        """What the process that ran the agent found."""
        self.status, self.cause, self.detail = other.status, other.cause, other.detail
        self.comparison, ours, theirs = other.comparison, self.boundary, other.boundary
        ours.pinned, ours.overridden, ours.live = theirs.pinned, theirs.overridden, theirs.live

    def _withhold_text(self, result: Execution) -> None:
        assert self.comparison is not None
        lines = [f"REFUSED: {printable(reason)}" for reason in self.comparison.get("refusals", ())]
        if (first := result.divergence) is not None:
            self.comparison["divergence"]["token"] = None
            self.cause = self.cause if lines else place_line(first)
            lines.append(f"DIVERGENCE at step {first.step}: {place_line(first)}")
        self.detail = "\n".join([*lines, _HOW_TO_REVEAL])

    def conclude(self, grades: list[Grade], *, strict_freshness: bool = False) -> None:
        """Settle the status. A grade can spoil a match, and can never mend anything."""
        self.grades, self.scores = named_apart(grades), scores_of(grades)
        is_open = self.status == "not graded"
        if not is_open and not (self.status == "inconclusive" and self.comparison):
            return
        worst = next(iter(shortfalls(self.grades)), None)
        if self.stale and strict_freshness:
            self.end("stale", "; ".join(self.stale))
        elif worst and (is_open or worst.result == "failed"):
            reason = f" ({worst.reason})" if worst.reason else ""
            self.end(worst.result, printable(worst.name + reason))
        elif not is_open:
            return
        elif grades or self.comparison:
            self.status = "passed"
        elif self.operation == RECORD:
            self.status = "recorded"
        else:
            self.cause = "it has no grader and no stored assertion"

    def end(self, status: Status, cause: str, detail: str = "") -> None:
        self.status, self.cause, self.detail = status, cause, detail or self.detail


def _was_opened(bundle: Run, result: Execution) -> bool:
    """Whether a redacted bundle was compared by its blocks, and nobody asked to see those."""
    comparator = result.outcome.comparator
    levels = (bundle.manifest.content, comparator.expected.manifest.content)
    return levels[0] == "redacted" != levels[1] and not comparator.options.reveal
