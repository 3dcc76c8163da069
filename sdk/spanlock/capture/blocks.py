"""Open recording blocks, and which of them each span belongs to."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import wraps
from typing import Any

from opentelemetry.sdk import trace as sdk

from spanlock.assemble.intake import carries_content
from spanlock.capture.convert import log_ids, log_of, span_of
from spanlock.capture.feed import Feed
from spanlock.capture.gate import ToolGate
from spanlock.capture.patches import Patches, SharedPatches
from spanlock.capture.sdk_logs import watch_logs
from spanlock.capture.sdk_spans import watch_spans
from spanlock.dialects.reader import read_span
from spanlock.dialects.shapes.prompts import PromptBook

open_blocks: list["Block"] = []
_current: ContextVar["Block | None"] = ContextVar("spanlock.block", default=None)
_pool_work: ContextVar[object] = ContextVar("spanlock.work", default=None)
_owners: dict[int, tuple["Block", ...]] = {}
"""By span id: the block that a span belongs to, and those around that block."""


class Block:
    def __init__(self) -> None:
        self.feed = Feed()
        self.is_open = False
        self.gate: ToolGate | None = None
        self.keeps_own_time = False
        """Whether the wall clock is frozen, so that spans' own times say nothing of their order."""
        self.running: dict[sdk.Span, int] = {}
        """With when each began, by the monotonic clock."""
        self.unclaimed: list[sdk.Span] = []
        """Spans that began while this block was open, and may be any open block's."""
        self.leftovers: list[sdk.Span] = []
        """Spans that began while this block was open, in work that an earlier block left behind."""
        self._span_ids: list[int] = []
        self._strands: dict[object, int] = {}
        self._before: Block | None = None
        self.chain: tuple[Block, ...] = (self,)

    def open(self) -> None:
        _PATCHES.acquire()
        self._before = _current.get()
        if self._before is not None and self._before.is_open:
            self.chain = (self, *self._before.chain)
        self.is_open = True
        open_blocks.append(self)
        _current.set(self)

    def close(self) -> None:
        self.is_open = False
        open_blocks.remove(self)
        if _current.get() is self:  # A fixture may close the block in another context.
            _current.set(self._before)
        _PATCHES.release()
        self.feed.backlog.close()
        for span_id in self._span_ids:
            if not any(block.is_open for block in _owners.get(span_id, ())):
                _owners.pop(span_id, None)

    def adopt(self, span: sdk.Span) -> None:
        self.running[span] = time.perf_counter_ns()
        self._span_ids.append(span.context.span_id)
        loop = asyncio._get_running_loop()  # The public form raises, which is slow.
        if worker := (loop and asyncio.current_task(loop)) or _pool_work.get():
            self.feed.strands[span] = self._strands.setdefault(worker, len(self._strands) + 1)


def current_block() -> Block | None:
    """The block whose context this is, else the only open one."""
    if (block := _current.get()) is not None:
        return block if block.is_open else None
    blocks = open_blocks.copy()  # Another thread may close one meanwhile.
    are_nested = blocks and all(other in blocks[-1].chain for other in blocks)
    return blocks[-1] if are_nested else None


def has_block_context() -> bool:
    return _current.get() is not None


def current_gate() -> ToolGate | None:
    block = current_block() if open_blocks else None
    return next((outer.gate for outer in block.chain if outer.gate), None) if block else None


def is_step(span: sdk.Span) -> bool:
    """A span that is still open may not yet say what it is."""
    return span.end_time is None or read_span(span_of(span), PromptBook()).is_step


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
        _owners[span.context.span_id] = chain
        for owner in chain:
            owner.adopt(span)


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


def _carry_into_thread_pools(patches: Patches) -> None:
    """A pool's threads have no context, so work would go to whichever block is open by then."""
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @wraps(submit)
    def submit_in_block(
        pool: ThreadPoolExecutor, work: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        block = _current.get()

        def work_in_block(*args: Any, **kwargs: Any) -> Any:
            token, strand = _current.set(block), _pool_work.set(object())
            try:
                return work(*args, **kwargs)
            finally:
                _current.reset(token)
                _pool_work.reset(strand)

        same_process = type(pool).__name__ != "InterpreterPoolExecutor"
        return submit(pool, work_in_block if block and same_process else work, *args, **kwargs)

    patches.set(ThreadPoolExecutor, "submit", submit_in_block)


def _apply(patches: Patches) -> None:
    watch_spans(patches, _on_start, _on_end)
    watch_logs(patches, _on_log)
    _carry_into_thread_pools(patches)


_PATCHES = SharedPatches(_apply)
