"""What two runs did: their calls that may have changed something, in any order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from spanlock.comparison.answers import answer_divergence
from spanlock.comparison.comparator import Comparator, could_show
from spanlock.comparison.difference import Change, Divergence, Effect, Mover
from spanlock.comparison.failures import crash_of, has_failed, outage_in, says_it_timed_out
from spanlock.comparison.network import is_inside
from spanlock.comparison.options import Options
from spanlock.comparison.steps import other_arguments, other_pause
from spanlock.comparison.values import NOTHING, Excerpt, marked_whole
from spanlock.comparison.writes import compared_writes, other_writes, undone_writes
from spanlock.run.assertions.unknowns import unknown_steps
from spanlock.run.content import digest_or_empty, visible
from spanlock.run.display import step_text
from spanlock.run.manifest import Gap, unseen_steps
from spanlock.run.notices import Kind, Notice
from spanlock.run.places import place_in
from spanlock.run.run import Run
from spanlock.run.step import LATER_PAUSE, Step, arguments_of

_MOST_CANDIDATES = 50  # Each call that is left over is held to this many of the other run's.


class EffectNotice(Kind):
    """What a comparison of effects leaves out, or cannot judge."""

    FAILED = "{}, which failed"
    DECLINED = "{}, which was turned down"
    UNANSWERED = "whether {} ran, as one run only shows it asked for"
    OUTAGE = "the provider failed with {}, which is no fault of the agent", "Run it again later."


@dataclass
class Effects:
    divergences: list[Divergence] = field(default_factory=list)
    pairs: list[tuple[Step, Step]] = field(default_factory=list)
    """Equal or changed."""
    count: int = 0
    """Of the expected run's effects."""
    not_compared: list[Notice] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    """Of the actual run."""


def is_read_only(name: str, options: Options, *runs: Run) -> bool:
    """Of the runs' own declarations, the last run's is the one that holds today."""
    if options.names_as_read_only(name):
        return True
    declared = (run.manifest.read_only.get(name) for run in reversed(runs))
    return next((word for word in declared if word is not None), False)


def may_be_effect(step: Step, options: Options, *runs: Run) -> bool:
    """Whatever came of the call."""
    return (
        step.kind in ("tool", "custom")
        and step.operation != LATER_PAUSE  # How often a person is asked varies with the model.
        and not is_read_only(step.name, options, *runs)
        and not any(_gives_the_answer(step, run) for run in runs)
    )


def effects_of(run: Run, options: Options, beside: Run | None = None) -> list[Step]:
    """`beside` is the run that this one is expected of, or compared with."""
    runs = (run,) if beside is None else (beside, run)
    return [
        step for step in run.steps if may_be_effect(step, options, *runs) and not has_failed(step)
    ]


def has_own_answer(run: Run) -> bool:
    """Whether a test set it. What a suite's target or an agent's last tool returns is prose."""
    return (
        run.given_answer is not None
        and run.manifest.suite is None
        and not run.manifest.has_answer_from_tool
    )


def compare_effects(comparator: Comparator) -> Effects:
    """The calls alone, which is all that the other modes say of effects."""
    expected, actual, options = comparator.expected, comparator.actual, comparator.options
    olds, news = (
        [
            step
            for step in run.steps
            if may_be_effect(step, options, expected, actual)
            and could_show(step, other)
            and not (run is expected and is_inside(step, run, options.opaque))
        ]
        for run, other in ((expected, actual), (actual, expected))
    )
    old_failed, new_failed = _failed(olds, news, comparator.given)
    olds = [step for step in olds if step not in old_failed]
    news = [step for step in news if step not in new_failed]
    found = Effects(count=len(olds), pairs=_paired(comparator, olds, news))
    found.divergences = sorted(
        _differences(comparator, olds, news, found.pairs), key=lambda one: one.position
    )
    left_out = [
        (EffectNotice.DECLINED if step.unreached == "declined" else EffectNotice.FAILED)(step.name)
        for step in (*old_failed, *new_failed)
    ]
    left_out += [
        EffectNotice.UNANSWERED(old.name)
        for old, new in found.pairs
        if (old.evidence == "requested") != (new.evidence == "requested")
    ]
    found.not_compared = [*dict.fromkeys(left_out)]
    if any(writes := compared_writes(comparator)):
        found.count += len(writes[0])
        found.divergences += other_writes(comparator, *writes)
    elif not found.divergences:
        found.divergences = undone_writes(comparator, found.pairs)
    return found


def judge_effects(comparator: Comparator) -> Effects:
    """The calls, how the runs ended, and an answer that the test set."""
    expected, actual = comparator.expected, comparator.actual
    found = compare_effects(comparator)
    if (outage := outage_in(actual)) and not outage_in(expected):
        # What the agent did until then still counts. What it never got to do does not.
        found.divergences = [one for one in found.divergences if one.effect != "missing"]
        found.gaps.append(unseen_steps(EffectNotice.OUTAGE(outage.error)))
        return found
    if (crash := crash_of(actual)) and crash != crash_of(expected):
        change = Change(("error",), Excerpt("the run ends well"), Excerpt(f"it ends in {crash}"))
        last = max(len(expected.steps) - 1, 0)
        found.divergences.insert(0, Divergence(last, "structure", change, "code", effect="crash"))
    if has_own_answer(expected) or has_own_answer(actual):
        found.divergences += filter(None, [answer_divergence(comparator, {})])
    return found


def _gives_the_answer(step: Step, run: Run) -> bool:
    return step.name in run.manifest.answer_tools


def _failed(
    olds: Sequence[Step], news: Sequence[Step], given: tuple[Run, Run]
) -> tuple[list[Step], list[Step]]:
    """A message that one run has readable also tells of the same message in the other."""
    timeouts = {
        digest_or_empty(step.returned)
        for steps, run in zip((olds, news), given, strict=True)
        for step in steps
        if step.error is not None and says_it_timed_out(run.steps[step.index])
    }

    def known(steps: Sequence[Step]) -> list[Step]:
        return [s for s in steps if has_failed(s) and digest_or_empty(s.returned) not in timeouts]

    return known(olds), known(news)


def _paired(
    comparator: Comparator, olds: Sequence[Step], news: Sequence[Step]
) -> list[tuple[Step, Step]]:
    """Equal calls first, and then each with the likest of its name."""

    def whole(step: Step) -> Hashable:
        sides = map(visible, (step.requested, step.executed))
        return tuple(comparator.digest(side, place_in(step, "args")) for side in sides)

    def asked(step: Step) -> Hashable:
        return comparator.digest(arguments_of(step), place_in(step, "args"))

    partners: dict[Step, Step] = {}
    keys: list[tuple[Callable[[Step], Hashable], bool]] = [
        (whole, True),
        (asked, True),
        (lambda step: None, True),  # A digest misses a value that only one run has scrubbed.
        (lambda step: None, False),
    ]
    for key, must_be_equal in keys:
        free: dict[Hashable, list[Step]] = defaultdict(list)
        taken = set(partners.values())
        for new in news:
            if new not in taken:
                free[new.kind, new.name, key(new)].append(new)
        for old in olds if free else ():
            if old in partners or not (queue := free.get((old.kind, old.name, key(old)))):
                continue
            few = queue[:_MOST_CANDIDATES]
            equal = (new for new in few if not other_arguments(comparator, old, new))
            if partner := next(equal, None) if must_be_equal else _likest(old, few):
                queue.remove(partner)
                partners[old] = partner
    return [(old, partners[old]) for old in olds if old in partners]


def _likest(old: Step, news: Sequence[Step]) -> Step:
    def fields(step: Step) -> dict[str, object]:
        args = arguments_of(step)
        data = args and (args.outline if args.sealed else args.data)
        return data if isinstance(data, dict) else {}

    recorded = fields(old).items()
    return max(news, key=lambda new: sum(item in recorded for item in fields(new).items()))


def _differences(
    comparator: Comparator,
    olds: Sequence[Step],
    news: Sequence[Step],
    pairs: Sequence[tuple[Step, Step]],
) -> Iterator[Divergence]:
    for old, new in pairs:
        if found := other_arguments(comparator, old, new):
            yield replace(found, level="tool call", effect="changed", name=old.name)
        elif change := other_pause(comparator, old, new):
            yield Divergence(
                old.index, "tool call", change, "code", effect="changed", name=old.name
            )
    paired = {step for pair in pairs for step in pair}
    sides: list[tuple[Effect, Sequence[Step], Run]] = [
        ("missing", olds, comparator.actual),
        ("extra", news, comparator.expected),
    ]
    for effect, steps, other in sides:
        # Where a run may hide calls, that it shows none proves nothing.
        if comparator.options.structure_only or not unknown_steps(other):
            lone = (step for step in steps if step not in paired)
            yield from (_unpaired(step, effect, comparator.expected) for step in lone)


def _unpaired(step: Step, effect: Effect, expected: Run) -> Divergence:
    there = marked_whole(step_text(step))
    mover: Mover = "model" if step.requested else "code"
    if effect == "missing":
        change, index, extra = Change(("steps",), there, NOTHING), step.index, None
    else:
        change, extra = Change(("steps",), NOTHING, there), step.index
        index = min(step.index, len(expected.steps))
    return Divergence(index, "structure", change, mover, extra=extra, effect=effect, name=step.name)
