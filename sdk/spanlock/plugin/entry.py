"""What became of one block, in a form that xdist can send."""

from typing import Literal, TypeAlias

from msgspec import Struct

from spanlock.bundle.transcript.files import Mismatch
from spanlock.grade.counting.counts import Count
from spanlock.grade.results import CaseResult
from spanlock.review.change import BundleChanges
from spanlock.run.manifest import Rate
from spanlock.run.notices import Notice
from spanlock.workflow.updating import UpdateCost
from spanlock.workflow.variation import Variation

Failure: TypeAlias = Literal[
    "diverged",
    "inconclusive",
    "missing",
    "out of scope",
    "failed an assertion",
    "not graded",
    "stale",
]
Status: TypeAlias = Literal[
    "matched",
    "replayed",
    "counted",
    Failure,
    "recorded",
    "re-recorded",
    "updated",
    "renamed",
    "unchanged",
    "not judged",
]


class Warned(Struct, frozen=True):
    kind: str
    text: str

    @property
    def is_about_a_transcript(self) -> bool:
        return self.kind in Mismatch.__members__


class Entry(Struct, kw_only=True):
    name: str
    bundle: str
    test: str
    number: int = 0
    """Among the blocks of its test, several of which may share a bundle."""
    status: Status = "not judged"
    cause: str = ""
    """One line, equal for failures that have one cause."""
    place: str = ""
    """The level and path of a divergence."""
    mask: str = ""
    """The setting that would hide it, if it looks volatile."""
    effect: Literal["", "same answer", "ignored answer", "another answer", "other decisions"] = ""
    decision: str = ""
    """The first decision that changed."""
    changes: BundleChanges | None = None
    """From the bundle that was replaced."""
    noise: list[str] = []
    not_compared: list[str] = []
    notes: list[str] = []
    warnings: list[Warned] = []
    is_pending: bool = False
    is_pinned: bool = False
    count: Count | None = None
    """The whole test's, with its first block."""
    rate: Rate | None = None
    """Where one was just measured."""
    variation: Variation | None = None
    tools: list[str] = []
    """Where effects are compared, as are the patterns in `read_only`."""
    read_only: tuple[str, ...] = ()
    cost: UpdateCost | None = None
    taken_from: str = ""
    """The bundle that a renamed test took over."""
    result: CaseResult | None = None
    """Only where a report is asked for, and the test was not skipped."""

    def warn(self, *notices: Notice | None) -> None:
        self.warnings += [Warned(one.kind.name, str(one)) for one in notices if one]

    @property
    def verdict_line(self) -> str:
        return f"{self.status}: {self.cause}"
