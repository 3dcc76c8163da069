"""Whether a drop in agreement is more than chance explains. The tests here are exact.

A suite is judged by Fisher's one-sided test, stratified by test, at 3.5%. A test that fails alone
is judged at 1.5%, shared among all tests. So chance fails at most 5% of nights.
"""

from collections.abc import Sequence
from math import comb
from typing import NamedTuple

# A check has two ways to be red by chance, which together take 5%.
SUITE_LEVEL = 0.035
ALONE_LEVEL = 0.015
MOST_RUNS = 60
_NEGLIGIBLE = 1e-15


class Table(NamedTuple):
    """One test's good runs and all its runs, when it was recorded and now."""

    good_then: int
    runs_then: int
    good_now: int
    runs_now: int


def chance_of_drop(tables: Sequence[Table]) -> float:
    """Of so few good runs now, if each test's good runs had fallen on its runs at random.

    This is Fisher's one-sided test with a stratum for each test, so no test's own rate is assumed.
    """
    chances, observed = {0: 1.0}, sum(table.good_now for table in tables)
    for table in tables:
        own, summed = _hypergeometric(table), dict[int, float]()
        for before, chance in chances.items():
            for good, its_chance in own.items():
                if before + good <= observed and chance > _NEGLIGIBLE:
                    summed[before + good] = summed.get(before + good, 0) + chance * its_chance
        chances = summed
    return min(1.0, sum(chances.values()))


def has_dropped(tables: Sequence[Table]) -> bool:
    return chance_of_drop(tables) <= SUITE_LEVEL


def runs_to_fail_alone(good_then: int, runs_then: int, tests: int) -> int | None:
    """How many bad runs in a row are too many for one of `tests`. None past the bound."""
    for runs in range(1, MOST_RUNS + 1):
        chance = comb(runs_then, good_then) / comb(runs_then + runs, good_then)
        if chance <= ALONE_LEVEL / tests:
            return runs
    return None


def unseen_drop(tables: Sequence[Table]) -> float | None:
    """The drop, spread over all tests, from which on a check is red about half of the time.

    It is a share of all runs. None where not even a night with no good run would be red.
    """
    tables = [table for table in tables if table.runs_then and table.runs_now]
    if not has_dropped(_at(tables, 0)):
        return None
    red, green = 0.0, 1.0
    for _ in range(7):
        share = (red + green) / 2
        red, green = (share, green) if has_dropped(_at(tables, share)) else (red, share)
    lost = sum(table.good_now for table in _at(tables, 1)) * (1 - red)
    return lost / sum(table.runs_now for table in tables)


def _hypergeometric(table: Table) -> dict[int, float]:
    good, runs = table.good_then + table.good_now, table.runs_then + table.runs_now
    ways = comb(runs, table.runs_now)
    possible = range(max(0, good - table.runs_then), min(good, table.runs_now) + 1)
    return {
        now: comb(good, now) * comb(runs - good, table.runs_now - now) / ways for now in possible
    }


def _at(tables: Sequence[Table], share: float) -> list[Table]:
    """A night that keeps this share of each recorded rate. What rounding loses is carried on."""
    night, owed = [], 0.0
    for table in tables:
        owed += share * table.runs_now * table.good_then / table.runs_then
        good = min(max(round(owed), 0), table.runs_now)
        night.append(table._replace(good_now=good))
        owed -= good
    return night
