"""Which calls of a pinned tool run, raise or wait."""

import asyncio
import contextlib
import threading

import pytest

import spanlock
from spanlock import Override, ReplayError, replay
from support.spans import Trace, captured, found


@pytest.fixture
def countdown():
    """A tool that calls itself down to 0, and notes each call that really runs."""

    @spanlock.tool
    def countdown(n):
        countdown.ran.append(n)
        return f"{n} {countdown(n - 1)}" if n > countdown.last else "go"

    countdown.ran, countdown.last = [], 0
    return countdown


def test_the_innermost_call_of_a_recursive_tool_is_pinned(countdown):
    run = captured(lambda: countdown(2))
    countdown.ran.clear()
    with replay(run):
        assert countdown(2) == "2 1 go"
    assert countdown.ran == [2, 1]


def test_a_recursive_tool_that_stops_early_fails_the_block(countdown):
    run = captured(lambda: countdown(2))
    countdown.last = 1
    with pytest.raises(ReplayError), replay(run):
        countdown(2)


def test_an_override_that_raises_does_so_on_every_call_of_its_tool():
    charge = spanlock.tool(name="charge")(lambda: "paid")
    with replay(captured(charge), overrides=Override("charge", raises=TimeoutError)):
        for _ in range(3):
            with pytest.raises(TimeoutError):
                charge()


def test_an_override_that_raises_at_one_step_spares_the_next_call():
    charge = spanlock.tool(name="charge")(lambda: "paid")
    run = captured(lambda: (charge(), charge()))
    with replay(run, overrides=Override(0, raises=TimeoutError)):
        with pytest.raises(TimeoutError):
            charge()
        assert charge() == "paid"


def test_an_override_may_answer_a_tool_that_the_bundle_never_called():
    charge, notify = (spanlock.tool(name=name)(lambda: "live") for name in ("charge", "notify"))
    with replay(captured(charge), overrides=Override("notify", returns="sent")):
        assert (charge(), notify()) == ("live", "sent")


def test_the_agents_own_error_gives_way_only_to_an_unanswered_call():
    charge = spanlock.tool(name="charge")(lambda amount: "paid")
    run = captured(lambda: charge(5))

    def work(amount):
        with contextlib.suppress(Exception):
            charge(amount)
        raise KeyError

    with pytest.raises(ReplayError, match="ends in KeyError"), replay(run):
        work(5)
    with pytest.raises(ReplayError) as raised, replay(run):
        work(6)
    assert found(raised.value.result) == (0, "tool call", "args.amount")


def test_a_live_tool_that_changed_before_a_miss_is_named_first():
    check, charge = (spanlock.tool(name=name)(lambda amount: "ok") for name in ("check", "charge"))
    run = captured(lambda: (check(5), charge(5)))
    with pytest.raises(ReplayError) as raised, replay(run, "charge"):
        check(6), charge(6)
    assert found(raised.value.result) == (0, "tool call", "args.amount")


def two_fetches():
    trace = Trace(0, "spanlock")
    for name in "ab":
        trace.tool("fetch", {"name": name}, at=(0, 9))
    return trace.run()


def test_a_tool_in_a_thread_waits_for_the_one_that_is_to_finish_first():
    fetch = spanlock.tool(name="fetch")(lambda name: "live")
    with replay(two_fetches(), finish_order=[1, 0]):
        (first := threading.Thread(target=fetch, args=["a"])).start()
        first.join(0.05)
        was_waiting = first.is_alive()
        fetch("b")
        first.join()
    assert was_waiting


def test_a_tool_in_a_task_waits_for_the_one_that_is_to_finish_first():
    finished = []

    @spanlock.tool
    async def fetch(name): ...

    async def noted(name):
        await fetch(name)
        finished.append(name)

    async def main():
        async with replay(two_fetches(), finish_order=[1, 0]):
            await asyncio.gather(noted("a"), noted("b"))

    asyncio.run(main())
    assert finished == ["b", "a"]


def test_a_block_is_not_taken_for_a_tool_of_the_same_name():
    plan = spanlock.tool(name="plan")(lambda: "the tool's")

    def work():
        with spanlock.step("plan") as step:
            step.set_output("the block's")
        return plan()

    with replay(captured(work)):
        assert work() == "the tool's"
