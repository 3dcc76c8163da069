"""What one test's runs come to, and when a recorded rate holds."""

from itertools import chain, repeat

import pytest

from spanlock.comparison.options import parse_options
from spanlock.grade.counting.counts import Count, Repeats, Sample, agreement_of
from spanlock.grade.counting.rates import holds_for, rate_to_keep, rate_under, with_more_runs
from spanlock.run.manifest import Rate
from spanlock.run.run import with_manifest
from support.spans import chat

MARKS = {"+": "good", "-": "bad", "?": "unjudged"}


@pytest.mark.parametrize(
    ("marks", "is_red", "taken", "result", "table"),
    [
        ("+", False, 4, "counted", (4, 4)),
        ("+-", False, 4, "counted", (1, 4)),
        ("-", False, 6, "failed alone", (0, 4)),
        ("-", True, 4, "counted", (0, 4)),
        ("----+", False, 5, "counted", (0, 4)),
        ("--??-", False, 8, "failed alone", (0, 2)),
        ("+-?", False, 4, "counted", (1, 2)),
        ("+?", False, 4, "inconclusive", (1, 1)),
        ("-?", False, 4, "inconclusive", (0, 1)),
    ],
)
def test_the_runs_of_a_steady_test(marks, is_red, taken, result, table):
    """The last mark goes on for ever."""
    repeats = Repeats(Rate(agreed=3, runs=3, mode="effects"), 4, 1, lambda: is_red)
    coming = chain(marks, repeat(marks[-1]))
    while repeats.wants_more:
        repeats.samples.append(Sample(MARKS[next(coming)]))
    count = repeats.count("test")
    assert (len(repeats.samples), count.result, count.table[2:]) == (taken, result, table)


def test_tests_without_runs_on_either_side_do_not_hide_a_drop():
    def count(good_then, runs_then, good_now, runs_now):
        return Count(
            test="", good_then=good_then, runs_then=runs_then, good_now=good_now, runs_now=runs_now
        )

    empty = [count(0, 0, 4, 4), count(3, 3, 0, 0)]
    agreement = agreement_of([count(3, 3, 1, 4)] * 3 + empty)
    assert (agreement.tests, agreement.has_dropped) == (3, True)
    assert agreement_of(empty) is None


def options(mode="effects", ignore=(), mask=(), unordered=(), structure_only=False, read_only=()):
    return parse_options(mode, ignore, mask, unordered, structure_only, False, read_only)


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        (options("strict"), options("semantic")),
        (options("semantic"), options()),
        (options(), options(ignore="answer")),
        (options(), options(mask="uuid")),
        (options(), options(unordered="search")),
        (options(), options(structure_only=True)),
        (options(), options(read_only="get_*")),
    ],
)
def test_a_rate_holds_for_no_stricter_check_and_grows_only_under_its_own(strict, loose):
    rate = rate_under(strict, 2, 3)
    assert holds_for(rate, strict) and holds_for(rate, loose)
    assert not holds_for(rate_under(loose, 2, 3), strict)
    assert with_more_runs(rate, strict, [True, False]) == rate_under(strict, 3, 5)
    assert with_more_runs(rate, loose, [True, False]) == rate_under(loose, 1, 2)


def test_a_rate_is_kept_only_for_a_baseline_that_matches_the_old_one():
    rate, refund = rate_under(options(), 2, 3), ("refund", {}, "ok")
    old = with_manifest(chat([[refund]]), rate=rate)
    assert rate_to_keep(old, chat([[refund]], answer="Other."), options("strict")) == rate
    assert rate_to_keep(old, chat(), options()) is None
