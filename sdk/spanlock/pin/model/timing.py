"""Time in a replay: retries do not wait, and concurrent calls finish in their recorded order.

Time is counted in polls of a millisecond, since a test may have stopped every clock.
"""

import asyncio
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import partial
from itertools import repeat
from types import ModuleType
from typing import Any

from spanlock.capture.blocks import has_block_context
from spanlock.capture.workers import current_worker
from spanlock.patches import Patches
from spanlock.pin.journal import Journal, active_journal
from spanlock.pin.notices import Refusal
from spanlock.run.run import position_of
from spanlock.run.step import Step
from spanlock.wire.stub import Fault, StubResponse

_hurried: ContextVar[object] = ContextVar("spanlock.hurried", default=None)
"""The thread or task whose next sleep is skipped. Tasks that it starts inherit the variable."""
_AFTER_A_MISS = 0.01


def skip_next_sleep() -> None:
    _hurried.set(current_worker())


def stop_skipping() -> None:
    _hurried.set(None)


def shorten_sleeps(patches: Patches) -> None:
    real = time.sleep
    patches.set(time, "sleep", lambda seconds: real(_shortened(seconds)))

    def shorten(library: ModuleType) -> None:
        real_async = library.sleep

        async def sleep(delay: float, *args: Any, **kwargs: Any) -> Any:
            return await real_async(_shortened(delay), *args, **kwargs)

        patches.set(library, "sleep", sleep)

    shorten(asyncio)
    patches.on_import("anyio", shorten)


def _shortened(seconds: float) -> float:
    if seconds and _hurried.get() is not None and _hurried.get() is current_worker():
        stop_skipping()
        return 0
    # The block has failed by then, and an agent's own retries could put that off for minutes.
    is_lost = has_block_context() and (journal := active_journal()) and journal.was_interrupted
    return min(seconds, _AFTER_A_MISS) if is_lost else seconds


_PATIENCE = 2000  # Without any progress. After that, the agent is taken to be sequential.
_GRACE = 1000  # Beyond the time after which the agent gave a call up when it was recorded.
_HEAD_START = 10  # At most, for the agent to act on the call before.


def wait_to_be_given_up(stub: StubResponse, call: Step, journal: Journal) -> None:
    """The rest never came, so the agent has to give up again, by its own timeout or choice."""

    def outlasted() -> Fault:
        journal.refuse(Refusal.OUTLASTED(position_of(call, journal.run)))
        return Fault("timeout")

    polls = (call.end - call.start) // 10**6 + _GRACE
    stub.must_wait, stub.fault = partial(next, repeat(True, polls), False), outlasted


class FinishOrder:
    def __init__(self, calls: Iterable[Step]) -> None:
        self._calls = sorted(calls, key=lambda call: call.end)
        self._ends = [call.end for call in self._calls]
        self._places = {call.index: place for place, call in enumerate(self._calls)}
        self._workers: dict[int, object] = {}
        self._finished: set[int] = set()
        self._has_given_up = False

    def must_wait(self, call: Step) -> Callable[[], bool]:
        """Gives a test of whether the call must still wait. It has finished once that is false."""
        self._workers[call.index] = current_worker()
        return partial(next, self._waiting(call), False)

    def _waiting(self, call: Step) -> Iterator[bool]:
        first, place = bisect_right(self._ends, call.start), self._places.get(call.index, 0)
        worker = self._workers[call.index]
        others = [
            one for one in self._calls[first:place] if self._workers.get(one.index) is not worker
        ]
        for before in reversed(others):
            progress, idle = self._progress(), 0
            while before.index not in self._finished and not self._has_given_up:
                yield True
                idle = idle + 1 if progress == self._progress() else 0
                progress = self._progress()
                self._has_given_up |= idle > _PATIENCE
        if others and not self._has_given_up:
            yield from [True] * min(_HEAD_START, (call.end - others[-1].end) // 10**6 + 2)
        self._finished.add(call.index)

    def _progress(self) -> int:
        return len(self._workers) + len(self._finished)
