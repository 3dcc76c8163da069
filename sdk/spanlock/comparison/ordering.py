"""Steps out of order: each run finished one before it began the other, and they disagree."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from spanlock.run.step import Step


class Pair(NamedTuple):
    expected: Step
    actual: Step
    family: Hashable
    """Pairs of one family may come in any order."""


_Interval = Callable[[Step], tuple[int, int]]


def first_swap(pairs: Sequence[Pair]) -> tuple[Pair, Pair] | None:
    """The earliest pair that was before another in the expected run, and after it in the actual."""
    if _both_ascend(pairs):
        return None
    swaps = (
        swap
        for some, old_interval in _views(pairs, 0)
        for fewer, new_interval in _views(some, 1)
        for swap in _swaps(fewer, old_interval, new_interval)
    )
    return min(swaps, key=lambda swap: (swap[0].expected.index, swap[1].actual.index), default=None)


def _both_ascend(pairs: Sequence[Pair]) -> bool:
    """Whether each pair began, in both runs, after all that came before its family."""
    old = new = latest_old = latest_new = -1
    current: Hashable = None
    for expected, actual, family in pairs:
        if family != current:
            old, new, current = latest_old, latest_new, family
        if expected.start <= old or actual.start <= new or expected.lanes or actual.lanes:
            return False
        if expected.start > latest_old:
            latest_old = expected.start
        if actual.start > latest_new:
            latest_new = actual.start
    return True


def _views(
    pairs: Sequence[Pair], side: int, depth: int = 0
) -> Iterator[tuple[Sequence[Pair], _Interval]]:
    """All the pairs as seen from outside their lanes, and then those of each lane from inside."""
    yield pairs, lambda step: step.interval(depth)
    by_lane: dict[Hashable, list[Pair]] = defaultdict(list)
    for pair in pairs:
        if len(lanes := (pair.actual if side else pair.expected).lanes) > depth:
            by_lane[lanes[depth]].append(pair)
    for members in by_lane.values():
        if len(members) > 1:
            yield from _views(members, side, depth + 1)


def _swaps(pairs: Sequence[Pair], old: _Interval, new: _Interval) -> Iterator[tuple[Pair, Pair]]:
    """Sweep backwards, keeping the soonest to end, in the actual run, of all that began later."""
    later = sorted(pairs, key=lambda pair: old(pair.expected))
    soonest: list[tuple[tuple[int, int], Pair]] = []  # The best two, of different families.
    for pair in sorted(pairs, key=lambda pair: old(pair.expected)[::-1], reverse=True):
        while later and _before(old(pair.expected), old(later[-1].expected)):
            other = later.pop()
            soonest.append((new(other.actual), other))
            soonest.sort(key=lambda item: item[0][::-1])
            best = soonest[0]
            soonest = [best, *[item for item in soonest if item[1].family != best[1].family][:1]]
        for interval, other in soonest:
            if other.family != pair.family and _before(interval, new(pair.actual)):
                yield pair, other
                break


def _before(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return one[1] <= other[0] and one != other
