"""The threads, tasks and pieces of pool work that make requests, and which of them ran in turn.

One that its starter waited for, with no other request of that starter's meanwhile, is as good as
a function call. The order of its requests among the starter's is then no luck.
"""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import wraps
from itertools import count, takewhile
from math import inf
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct

from spanlock.patches import Patches

_tick = count(1).__next__
"""Only the order of moments matters, and a test may have stopped every clock."""


class _Worker(Struct, eq=False):
    starter: "_Worker | None" = None
    began: float = 0
    joined: float = 0
    """When its starter had waited for it. Zero for a task."""
    runs_tools: bool = False

    def and_its_starters(self) -> Iterator["_Worker"]:
        worker: _Worker | None = self
        while worker is not None:
            yield worker
            worker = worker.starter


class _Request(Struct):
    worker: _Worker
    began: float
    ended: float = inf


_workers: WeakKeyDictionary[object, _Worker] = WeakKeyDictionary()
"""By task, thread or future."""
_pool = threading.local()  # Not a context variable: `to_thread` runs its work in another context.


def current_worker() -> object:
    return current_task() or threading.current_thread()


def current_task() -> object:
    loop = asyncio._get_running_loop()  # The public form raises, which is slow.
    return loop and asyncio.current_task(loop)


def _here() -> _Worker:
    if not current_task() and (work := getattr(_pool, "work", None)):
        assert isinstance(work, _Worker)
        return work
    return _workers.setdefault(current_worker(), _Worker())


def note_a_tool() -> None:
    _here().runs_tools = True


class Workers:
    """Those of one block, numbered as they are met."""

    def __init__(self) -> None:
        self._opener = _here()
        self._numbers: dict[_Worker, int] = {}
        self._requests: dict[str, _Request] = {}

    def begin(self, request_id: str) -> int:
        """Gives the number of the worker that makes it."""
        self._requests[request_id] = _Request(worker := _here(), _tick())
        return self._number(worker)

    def end(self, request_id: str) -> None:
        self._requests[request_id].ended = _tick()

    def callers(self) -> dict[int, int]:
        """For each worker that ran in turn: the outermost one that it so ran for."""
        numbers = self._numbers.copy()  # A thread that outlasts the block may still add one.
        if numbers.keys() <= {self._opener}:
            return {}
        alone, callers = self._alone(), {self._opener: self._opener}
        for leaf in numbers:
            unknown = takewhile(lambda one: one not in callers, leaf.and_its_starters())
            for worker in reversed([*unknown]):
                caller = callers[worker.starter] if worker.starter and worker in alone else worker
                # Nothing shows that a task was awaited. But for a tool's or the test's own, its
                # starter may be one that hands out others' messages as they happen to come.
                is_awaited = worker.joined or caller.runs_tools or caller is self._opener
                callers[worker] = caller if is_awaited else worker
        return {number: self._number(callers[one]) for one, number in numbers.items()}

    def _number(self, worker: _Worker) -> int:
        return self._numbers.setdefault(worker, len(self._numbers))

    def _alone(self) -> set[_Worker]:
        busy: dict[_Worker, list[tuple[float, float, _Worker | None]]] = defaultdict(list)
        ends: dict[_Worker, float] = {}
        for request in sorted(self._requests.values(), key=lambda request: -request.ended):
            busy[request.worker].append((request.began, request.ended, None))
            for worker in request.worker.and_its_starters():
                if worker in ends:
                    break
                ends[worker] = max(request.ended, worker.joined)
                if worker.starter:
                    busy[worker.starter].append((worker.began, ends[worker], worker))
        return {worker for periods in busy.values() for worker in _overlapped_by_none(periods)}


def _overlapped_by_none(periods: list[tuple[float, float, _Worker | None]]) -> Iterator[_Worker]:
    periods.sort(key=lambda period: period[0])
    busy_until: float = 0
    next_starts = [*(began for began, _, _ in periods[1:]), inf]
    for (began, ended, worker), next_start in zip(periods, next_starts, strict=True):
        if worker and busy_until < began and ended < next_start:
            yield worker
        busy_until = max(busy_until, ended)


def watch_workers(
    patches: Patches,
    on_thread: Callable[[threading.Thread], None],
    carried: Callable[[Callable[..., Any]], Callable[..., Any]],
) -> None:
    """Both are called in the starter's context. `carried` gives what a pool runs for some work."""
    create_task = asyncio.BaseEventLoop.create_task
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @wraps(create_task)
    def create_watched_task(*args: Any, **kwargs: Any) -> Any:
        is_a_callback = asyncio._get_running_loop() and not current_task()
        worker = _Worker(None if is_a_callback else _here(), _tick())
        task = create_task(*args, **kwargs)
        _workers.setdefault(task, worker)  # An eager one has begun already.
        return task

    @wraps(start)
    def start_watched(thread: threading.Thread) -> None:
        _workers[thread] = _Worker(_here(), _tick(), inf)
        on_thread(thread)
        start(thread)

    @wraps(submit)
    def submit_watched(pool: Any, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if type(pool).__name__ == "InterpreterPoolExecutor":  # It shares no memory.
            return submit(pool, work, *args, **kwargs)
        worker, work = _Worker(_here(), _tick(), inf), carried(work)

        def watched(*args: Any, **kwargs: Any) -> Any:
            _pool.work = worker
            try:
                return work(*args, **kwargs)
            finally:
                _pool.work = None

        _workers[future := submit(pool, watched, *args, **kwargs)] = worker
        return future

    patches.set(asyncio.BaseEventLoop, "create_task", create_watched_task)
    patches.set(threading.Thread, "start", start_watched)
    patches.set(ThreadPoolExecutor, "submit", submit_watched)
    patches.set(threading.Thread, "join", _joining(threading.Thread.join))
    patches.set(Future, "result", _joining(Future.result))


def _joining(wait: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(wait)
    def joining(awaited: object, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return wait(awaited, *args, **kwargs)
        finally:
            if worker := _workers.get(awaited):
                worker.joined = min(worker.joined, _tick())

    return joining
