"""Luck in which of two calls begins first never changes a verdict."""

import pytest

from spanlock import compare
from support.spans import Trace, text


def test_twins_of_which_one_fails_pair_up_though_their_results_are_ignored():
    def run(times):
        trace = Trace(0)
        trace.tool("fetch", result="ok", at=times[0])
        trace.tool("fetch", result="late", at=times[1]).attributes["error.type"] = "Timeout"
        return trace.run()

    assert compare(run([(0, 9), (1, 9)]), run([(1, 9), (0, 9)]), ignore="result")


def test_calls_that_decide_alike_are_in_no_order_among_themselves():
    def run(*calls):
        trace = Trace(0)
        for prompt, at in calls:
            trace.model(prompt, "Ok", at=at)
        return trace.run()

    in_turn = run(("Q", (0, 4)), ("Q", (5, 9)), ("Q", (10, 14)))
    assert compare(in_turn, run(("Reworded", (0, 4)), ("Q", (5, 9)), ("Q", (6, 14))), "semantic")


def test_on_a_coarse_clock_an_instant_comes_before_what_began_with_it():
    def run(check, charge):
        trace = Trace(0)
        trace.tool("check", at=check)
        trace.tool("charge", at=charge)
        return trace.run()

    instant_first, in_turn, swapped = (
        run((1, 1), (1, 50)),
        run((1, 2), (3, 50)),
        run((51, 52), (1, 50)),
    )
    assert compare(instant_first, in_turn) and compare(in_turn, instant_first)
    for pair in ((instant_first, swapped), (swapped, instant_first)):
        assert compare(*pair).divergence.path == "order"


@pytest.mark.parametrize("mode", ["strict", "semantic"])
@pytest.mark.parametrize(
    "instants", [[(0, 0), (0, 0)], [(0, 1), (0, 1)], [(0, 1), (0, 2)], [(0, 2), (1, 2)]]
)
def test_equal_conversations_of_instants_match_in_whatever_order_their_spans_came(instants, mode):
    def run(seed):
        trace = Trace(seed)
        for call_id, (asks, answers) in zip("ab", instants, strict=True):
            request = {"type": "tool_call", "id": call_id, "name": "f", "arguments": {}}
            result = {"type": "tool_call_response", "id": call_id, "response": "ok"}
            history = [text("user", "Go."), {"role": "assistant", "parts": [request]}]
            trace.model(history[:1], history[1], at=(asks, asks))
            trace.model(
                [*history, {"role": "tool", "parts": [result]}], "Done.", at=(answers, answers)
            )
        return trace.run()

    assert all(compare(run(0), run(seed), mode) for seed in range(1, 12))
