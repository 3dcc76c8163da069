"""Luck in which of two calls begins first never changes a verdict."""

from spanlock import compare
from support.spans import Trace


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


def test_steps_that_begin_on_one_tick_are_in_no_order():
    def run(second):
        trace = Trace(0)
        trace.tool("first", at=(1, 4))
        trace.tool("second", at=second)
        for name in ("left", "right"):
            trace.tool(name, at=(51, 52), parent=trace.agent(name, at=(50, 60)))
        return trace.run()

    assert compare(run((5, 9)), run((1, 1)))
    assert compare(run((5, 9)), run((0, 0))).divergence.path == "order"
