"""Open recording blocks, and which of them each span belongs to."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk import trace as sdk

from spanlock.adapters.interception import ToolInterceptor
from spanlock.assemble.intake import carries_content
from spanlock.assemble.seen_tools import SeenTool
from spanlock.capture.convert import log_ids, log_of, span_of
from spanlock.capture.feed import Feed
from spanlock.capture.http import (
    Attempt,
    KeyVariables,
    Provider,
)
from spanlock.capture.otel_sdk import watch_logs, watch_spans
from spanlock.capture.workers import Workers, current_task, current_worker, watch_workers
from spanlock.dialects.reader import read_span
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.table import instrumentor_named
from spanlock.patches import Patches
from spanlock.run.notices import Notice

open_blocks: list["Block"] = []
_current: ContextVar["Block | None"] = ContextVar("spanlock.block", default=None)
_pool_work: ContextVar[object] = ContextVar("spanlock.work", default=None)
_enclosing: ContextVar[tuple[sdk.Span, ...]] = ContextVar("spanlock.enclosing", default=())
"""Spans that began in this context, but that their instrumentor did not make current."""
current_tool: ContextVar[SeenTool | None] = ContextVar("spanlock.seen_tool", default=None)
_owners: dict[int, tuple["Block", ...]] = {}
"""By span id: the block that a span belongs to, and those around that block."""


class Block:
    def __init__(self, *, network: bool = False, allow: Sequence[str] = ()) -> None:
        self.network, self.allow = network, allow
        self.feed = Feed()
        self.feed.intake.watches_wire = True
        self.is_open = False
        self.sees_attempts = True
        self.interceptor: ToolInterceptor | None = None
        self.keeps_own_time = False
        """Whether the wall clock is frozen or coarse, so that spans' times give no order."""
        self.running: dict[sdk.Span, int] = {}
        """With when each began, by the monotonic clock."""
        self.unclaimed: list[sdk.Span] = []
        """Spans that began while this block was open, and may be any open block's."""
        self.leftovers: list[sdk.Span] = []
        """Spans that began while this block was open, in work that an earlier block left behind."""
        self.provider: Provider | None = None
        self.in_flight: dict[Attempt, tuple[object, int, int]] = {}
        """With the thread or task that made each, its task's number, and its worker's."""
        self.unclaimed_requests: list[str] = []
        self.not_captured: set[Notice] = set()
        self.key_variables = KeyVariables()
        self.threads: set[threading.Thread] = set()
        """Those that the block's code has started."""
        self._span_ids: list[int] = []
        self._task_numbers: dict[object, int] = {}
        self._workers = Workers()
        self._before: Block | None = None
        self.chain: tuple[Block, ...] = (self,)

    def open(self) -> None:
        self._before = _current.get()
        if self._before is not None and self._before.is_open:
            self.chain = (self, *self._before.chain)
        self.is_open = True
        open_blocks.append(self)
        _current.set(self)

    def close(self) -> None:
        for attempt in list(self.in_flight):
            attempt.emit_so_far()
        self.is_open = False
        open_blocks.remove(self)
        if _current.get() is self:  # A fixture may close the block in another context.
            _current.set(self._before)
        self.feed.backlog.close()
        self.feed.intake.callers = self._workers.callers()
        for span_id in self._span_ids:
            if not any(block.is_open for block in _owners.get(span_id, ())):
                _owners.pop(span_id, None)

    def adopt(self, span: sdk.Span, span_id: int) -> None:
        self.running[span] = time.perf_counter_ns()
        self._span_ids.append(span_id)
        if task_number := self._task_number():
            self.feed.task_numbers[span] = task_number

    def adopt_attempt(self, attempt: Attempt) -> None:
        worker = current_worker()
        for earlier, (its_worker, *_) in list(self.in_flight.items()):
            if its_worker is worker:  # What this request refers to may have come in that stream.
                earlier.emit_so_far()
        self.in_flight[attempt] = worker, self._task_number(), self._workers.begin(attempt.span_id)

    def take_attempt(self, attempt: Attempt, *, is_frozen: bool) -> None:
        if self.is_open and (found := self.in_flight.get(attempt)):
            offset = self.feed.clock_offset if is_frozen else None
            self.feed.backlog.put((attempt.span(found[1], found[2], offset), attempt.sent))
            if attempt.tap.ending is not None:
                self.in_flight.pop(attempt, None)
                self._workers.end(attempt.span_id)

    def _task_number(self) -> int:
        worker = current_task() or _pool_work.get()
        return self._task_numbers.setdefault(worker, len(self._task_numbers) + 1) if worker else 0


def current_block() -> Block | None:
    """The block whose context this is, else the only open one."""
    if (block := _current.get()) is not None:
        return block if block.is_open else None
    blocks = open_blocks.copy()  # Another thread may close one meanwhile.
    are_nested = blocks and all(other in blocks[-1].chain for other in blocks)
    return blocks[-1] if are_nested else None


def has_block_context() -> bool:
    return _current.get() is not None


def pins_here() -> ToolInterceptor | None:
    block = current_block() if open_blocks else None
    return (
        next((outer.interceptor for outer in block.chain if outer.interceptor), None)
        if block
        else None
    )


def is_step(span: sdk.Span) -> bool:
    """A span that is still open may not yet say what it is."""
    return span.end_time is None or read_span(span_of(span), PromptCache()).is_step


def _on_start(span: sdk.Span) -> None:
    block = _current.get()
    if block is not None and block.is_open:
        chain = block.chain
    elif span.parent is not None and span.parent.span_id in _owners:
        chain = _owners[span.parent.span_id]
    elif block is not None:
        chain = tuple(other for other in block.chain if other.is_open)
        for other in open_blocks:
            if other not in chain:
                other.leftovers.append(span)
    elif only := current_block():
        chain = only.chain
    else:
        chain = ()
        for other in open_blocks:
            other.unclaimed.append(span)
    if chain:
        _owners[span_id := span.context.span_id] = chain
        for owner in chain:
            owner.adopt(span, span_id)
        if current_tool.get() is not None:
            note_inside(f"{span_id:016x}")
        scope = span.instrumentation_scope
        if scope and not instrumentor_named(scope.name).sets_current_span:
            _enclosing.set((*(one for one in _enclosing.get() if one.end_time is None), span))


def _on_end(span: sdk.Span) -> None:
    chain = _owners.get(span.context.span_id, ())
    for block in chain:
        if span in block.running and block.is_open:
            if block.keeps_own_time or (chain[1:] and any(one.keeps_own_time for one in chain)):
                block.feed.times[span] = (block.running[span], time.perf_counter_ns())
            block.feed.backlog.put(span)
            block.running.pop(span, None)


def _on_log(record: Any) -> None:
    # A record that cannot be read leaves its span without content, which is then the gap.
    with contextlib.suppress(Exception):
        if (chain := _owners.get(log_ids(record)[1])) and carries_content(log := log_of(record)):
            for block in chain:
                block.feed.backlog.put(log)


def blocks_here() -> tuple[Block, ...]:
    block = _current.get()
    if block is None or not block.is_open:
        parent = trace.get_current_span().get_span_context().span_id
        if owners := _owners.get(parent):
            return tuple(owner for owner in owners if owner.is_open)
    block = block or current_block()
    return tuple(one for one in block.chain if one.is_open) if block else ()


def enclosing_id() -> str:
    """Of an open span that is further in than the current one, but was never made current."""
    still_open = [span for span in _enclosing.get() if span.end_time is None]
    if not still_open or not (chain := _owners.get((span := still_open[-1]).context.span_id)):
        return ""
    # The spans' own times tie on a coarse or frozen clock.
    began = {one.context.span_id: at for one, at in chain[0].running.copy().items()}
    current, inner = trace.get_current_span().get_span_context().span_id, span.context.span_id
    return f"{inner:016x}" if began.get(current, 0) < began.get(inner, 0) else ""


def note_inside(span_id: str) -> None:
    if (tool := current_tool.get()) is not None:
        tool.inner_ids.append(span_id)


def watch_spans_and_pools(patches: Patches) -> None:
    watch_spans(patches, _on_start, _on_end)
    watch_logs(patches, _on_log)
    watch_workers(patches, _on_thread, _in_this_block)


def _on_thread(thread: threading.Thread) -> None:
    block = current_block()
    for owner in block.chain if block else ():
        if has_block_context() or threading.current_thread() in owner.threads:
            owner.threads.add(thread)


def _in_this_block(work: Callable[..., Any]) -> Callable[..., Any]:
    """A pool's threads have no context, so work would go to whichever block is open by then."""
    block, tool = _current.get(), current_tool.get()

    def work_in_block(*args: Any, **kwargs: Any) -> Any:
        token, task_number = _current.set(block), _pool_work.set(object())
        inside = current_tool.set(tool)
        try:
            return work(*args, **kwargs)
        finally:
            _current.reset(token)
            _pool_work.reset(task_number)
            current_tool.reset(inside)

    return work_in_block if block else work
