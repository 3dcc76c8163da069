"""What is known about a run besides its steps."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal, TypeAlias, get_args

from msgspec import Struct

from spanlock.errors import SpanlockError
from spanlock.run.canonical import RULES_VERSION
from spanlock.run.expectation import Expectation
from spanlock.run.masks import Mask
from spanlock.run.notices import Notice, Unseen
from spanlock.run.scheme import Scheme
from spanlock.version import __version__

FORMAT_VERSION = 2

ContentLevel: TypeAlias = Literal["redacted", "standard", "full"]
PRIVACY_ORDER: tuple[ContentLevel, ...] = ("full", "standard", "redacted")
Source: TypeAlias = Literal["live", "file", "collector"]

ANY_STEP = "steps"
"""The field of a gap that may hide whole steps."""


def content_level(name: object) -> ContentLevel:
    levels: tuple[ContentLevel, ...] = get_args(ContentLevel)
    for level in levels:
        if name == level:
            return level
    raise SpanlockError(f"content={name!r} is not a content level. Use one of {', '.join(levels)}.")


def most_private(*levels: ContentLevel) -> ContentLevel:
    return max(levels, key=PRIVACY_ORDER.index)


class Gap(Struct, frozen=True):
    """Something that happened but that the spans do not show."""

    field: str
    """`prompt`, `tools`, `output`, `args`, `result`, `request`, `response`, or `steps`."""
    reason: Notice
    fix: str
    step: int | None = None


def unseen_steps(reason: Notice, fix: str = "") -> Gap:
    return Gap(ANY_STEP, reason, fix or reason.advice)


class Boundary(Struct, frozen=True):
    """What the recording covers."""

    recorded: tuple[str, ...] = ()
    """The kinds of step."""
    not_captured: tuple[Notice, ...] = ()

    def lacks(self, kind: Unseen) -> bool:
        return bool(kind.among(self.not_captured))

    def without(self, unseen: Iterable[Notice]) -> "Boundary":
        return Boundary(self.recorded, tuple(dict.fromkeys([*self.not_captured, *unseen])))


class Rate(Struct, frozen=True, kw_only=True):
    """How often later live runs of a test agreed with its baseline."""

    agreed: int
    runs: int
    mode: str
    excused: tuple[str, ...] = ()
    """The options that made agreeing easier. The rate does not hold for a check without them."""


class StagingCheck(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the collector found when it compared a run with its baseline. It holds no content."""

    baseline: str
    baseline_hash: str = ""
    """Of the baseline's content, assertions and masks. Empty where a case has no baseline."""
    mode: str
    verdict: str
    cause: str = ""
    step: int | None = None
    assertion: str | None = None
    """`failed` or `not graded`, if one of the baseline's stored assertions did not pass."""
    forbidden: bool = False
    """Whether it broke a `never_called`, which no rate excuses."""
    outage: bool = False
    """Whether it fell short while its provider was failing."""
    rate: Rate | None = None
    """The baseline's, if it holds under the collector's options."""
    last_active: datetime | None = None
    """The latest moment at which the run may have been going on."""


class SuiteVersions(Struct, frozen=True, kw_only=True):
    name: str
    version: str
    orchestration_version: str | None = None


class Manifest(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    rules_version: int = RULES_VERSION
    spanlock_version: str = __version__
    run_id: str
    recorded_at: datetime
    source: Source
    content: ContentLevel = "full"
    content_hash: str = ""
    key_id: str | None = None
    """Tells whether a key is the one that a redacted bundle was made with."""
    salt: str | None = None
    has_blocks: bool = False
    scrubbed: tuple[str, ...] = ()
    """The fields and the hook that were scrubbed with, besides the defaults."""
    scheme: Scheme = Scheme()
    instrumentors: Mapping[str, str] = {}
    service: str | None = None
    target_version: str | None = None
    git_commit: str | None = None
    test: str | None = None
    """The pytest node that recorded the run."""
    scope: Mapping[str, str] = {}
    masks: tuple[Mask, ...] = ()
    gaps: tuple[Gap, ...] = ()
    sampling: Mapping[str, Sequence[float | None]] = {}
    """Each sampling parameter's distinct values. None is the provider's default."""
    boundary: Boundary
    case: str | None = None
    """The name that the run's `spanlock.case` attribute or its suite gave it."""
    check: StagingCheck | None = None
    suite: SuiteVersions | None = None
    """The suite that recorded the run."""
    config_hash: str | None = None
    """Of the suite, the target's version and what the user adds, where any was given."""
    expectations: tuple[Expectation, ...] = ()
    wire: bool = False
    """Whether calls to providers were watched at the wire, so that none can be missing."""
    network: bool = False
    """Whether every other HTTP exchange was kept too."""
    attempts: bool = False
    """Whether requests were seen as they left, below the application's transports and retries."""
    frozen: bool = False
    """Whether the clock stood still, at `recorded_at`."""
    time_zone: str | None = None
    """Of that clock, as POSIX spells one."""
    key_variables: tuple[str, ...] = ()
    """The names, never the values, of the environment variables that held providers' keys."""
    crash: str | None = None
    """The type of the exception that the run ended in."""
    read_only: Mapping[str, bool] = {}
    """What tools declare of themselves."""
    answer_tools: tuple[str, ...] = ()
    """The tools with which the agent only handed over its answer."""
    has_answer_from_tool: bool = False
    """Whether the run's answer is what one of those was given, and not what a test set."""
    rate: Rate | None = None
