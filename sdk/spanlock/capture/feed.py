"""From the agent's threads to an intake, through a queue that never drops anything."""

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from opentelemetry.sdk.trace import ReadableSpan

from spanlock.assemble.intake import Intake
from spanlock.capture.convert import span_of
from spanlock.dialects.http.reader import SentRequest
from spanlock.run.http import HttpSpan
from spanlock.run.manifest import Gap, unseen_steps
from spanlock.run.notices import Cause
from spanlock.run.span import Log, Span

Item = TypeVar("Item")

# The thread looks for work by itself, since waking it would cost the agent ten times the rest.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 0.05
_FEW_ITEMS = 24  # A small test is over before a thread would pay for itself.
_MOST_ITEMS = 4096
_MOST_ITEMS_TO_WRITE = 256  # A caller that must catch up waits until they are written.
_MOST_BYTES = 16 << 20
_LARGE = 128 << 10  # An item this large is cheaper to read while it is still in the CPU's cache.
_live: "weakref.WeakSet[Backlog[Any]]" = weakref.WeakSet()


class Backlog(Generic[Item]):
    """When the thread falls behind, the caller does the work, so memory stays bounded."""

    def __init__(self, work: Callable[[Item], int]) -> None:
        """`work` returns the size of the item in bytes, and must not raise."""
        self._work = work
        self._after: Callable[[], None] | None = None
        self._most_items = _MOST_ITEMS
        self._has_thread: bool
        self.lock: threading.RLock
        self._reset()
        _live.add(self)

    def keep_up_with(self, after: Callable[[], None]) -> None:
        """Have the thread call this after each round, from the first item on. It must not raise."""
        self._after, self._most_items, self._limit = after, _MOST_ITEMS_TO_WRITE, 0

    def put(self, item: Item) -> None:
        items = self._items
        items.append(item)
        if len(items) > self._limit:
            self._catch_up()

    def _catch_up(self) -> None:
        if self._has_thread:
            self.drain()
        else:
            self._has_thread, self._limit = True, 3 * _FEW_ITEMS  # It needs time to start.
            threading.Thread(target=self._run, name="spanlock", daemon=True).start()

    def drain(self) -> None:
        """Return once everything that was put before has been worked on."""
        with self.lock:
            largest, items = 0, self._items
            for _ in range(len(items)):
                # A finalizer may have ended a span, and drained, within `work`.
                if items and (size := self._work(items.popleft())) > largest:
                    largest = size
            if largest and self._has_thread:
                self._limit = (
                    1 if largest > _LARGE else min(self._most_items, _MOST_BYTES // largest)
                )

    def close(self) -> None:
        _live.discard(self)
        self._closed.set()
        self.drain()

    def _reset(self) -> None:
        self._limit = _FEW_ITEMS
        self._has_thread = False
        self._items: deque[Item] = deque()
        self.lock = threading.RLock()
        self._closed = threading.Event()

    def _run(self) -> None:
        pause = _SHORTEST_PAUSE
        while not self._closed.wait(pause):
            pause = _SHORTEST_PAUSE if self._items else min(2 * pause, _LONGEST_PAUSE)
            self.drain()
            if self._after:
                self._after()


def _restart_after_fork() -> None:
    for backlog in list(_live):
        backlog._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_after_fork)


_LARGE_ATTRIBUTES = ("gen_ai.input.messages", "input.value")


def size_of(span: Span) -> int:
    size = 1
    for key in _LARGE_ATTRIBUTES:
        if isinstance(value := span.attributes.get(key), str):
            size += len(value)
    return size


class Feed:
    def __init__(self) -> None:
        self.intake = Intake(logs_come_first=True)
        self.times: dict[ReadableSpan, tuple[int, int]] = {}
        """Monotonic times to use in place of a span's own."""
        self.task_numbers: dict[ReadableSpan, int] = {}
        self.unexported: dict[object, dict[str, str]] = {}
        """Attributes that no exporter of the application's may see."""
        self.clock_offset = time.time_ns() - time.perf_counter_ns()
        self.backlog: Backlog[ReadableSpan | Log | tuple[HttpSpan, SentRequest | None]] = Backlog(
            self._take
        )

    def _take(self, item: ReadableSpan | Log | tuple[HttpSpan, SentRequest | None]) -> int:
        try:
            if isinstance(item, Log):
                self.intake.add(item)
                return 0
            if isinstance(item, tuple):
                self.intake.add_http(*item)
                return 1 + len(item[0].request.body or b"") + len(item[0].response.body or b"")
            span = span_of(item)
            if self.unexported and item in self.unexported:
                span.attributes = {**span.attributes, **self.unexported.pop(item)}
            span.task_number = self.task_numbers.pop(item, 0) if self.task_numbers else 0
            if self.times and item in self.times:
                span.start, span.end = (
                    moment + self.clock_offset for moment in self.times.pop(item)
                )
            self.intake.add(span)
            return size_of(span)
        except Exception as error:  # Capture never raises into the agent.
            self.intake.gaps.append(unseen_steps(Cause.UNREADABLE_SPAN(type(error).__name__)))
            return 0


def still_open(spans: Iterable[ReadableSpan]) -> list[Gap]:
    """Innermost first, as the span that keeps the others open is the one to name."""
    names = dict.fromkeys(str(span.name) for span in reversed(list(spans)))
    return [unseen_steps(Cause.OPEN_SPAN(repr(name))) for name in names]
