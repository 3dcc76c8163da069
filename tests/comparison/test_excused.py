"""Differences that a match passes over, and names."""

import pytest

from spanlock import compare
from support.spans import Trace


def refund(error=None):
    (trace := Trace(0)).tool("refund", error=error)
    return trace.run()


@pytest.mark.parametrize(
    ("before", "options", "listed"),
    [
        (None, {}, ["that refund now fails"]),
        ("KeyError: 1", {}, []),
        (None, {"ignore": "error"}, ["error"]),
    ],
)
def test_a_tool_that_newly_fails_is_named_in_a_semantic_match(before, options, listed):
    result = compare(refund(before), refund("OSError: down"), "semantic", **options)
    assert result and result.to_dict()["not_compared"] == listed


def test_an_answer_that_the_test_gave_is_never_passed_over():
    runs = refund(), refund()
    runs[0].answer, runs[1].answer = 25, 35
    assert compare(*runs).divergence.level == "answer"
