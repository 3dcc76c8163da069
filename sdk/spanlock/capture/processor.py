"""`spanlock.FingerprintProcessor`."""

import contextlib
import os
import weakref
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from spanlock.assemble.intake import carries_content
from spanlock.capture.convert import log_of
from spanlock.capture.exporter import BundleExporter
from spanlock.capture.feed import Backlog
from spanlock.capture.run_files import Trigger
from spanlock.capture.sigterm import write_before_sigterm
from spanlock.run.span import Log

_MOST_OPEN = 4096


class FingerprintProcessor(SpanProcessor):
    """Fingerprints a provider's spans in the background, and drops none.

    Add it to a `LoggerProvider` as well where an instrumentor puts its content in log records.
    """

    def __init__(self, exporter: BundleExporter) -> None:
        self._exporter = exporter
        self._backlog: Backlog[ReadableSpan | Log] = Backlog(self._take)
        self._put = self._backlog.put
        self._running: dict[int, Span] = {}
        self._inherited: dict[int, Span] = {}
        self._stopped = False
        self._leave_sigterm = write_before_sigterm(self)
        if exporter.writes_each_run:
            self._backlog.keep_up_with(self._write_finished)
        if hasattr(os, "register_at_fork"):
            forget = weakref.WeakMethod(self._forget_parent)
            os.register_at_fork(after_in_child=lambda: (method := forget()) and method())

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        self._running[id(span.context)] = span

    def on_end(self, span: ReadableSpan) -> None:
        if not self._stopped:
            self._put(span)
        self._running.pop(id(span.context), None)

    def on_emit(self, log_record: Any) -> None:
        # A record that cannot be read leaves its span without content, which is then the gap.
        with contextlib.suppress(Exception):
            if not self._stopped and carries_content(log := log_of(log_record)):
                self._put(log)

    emit = on_emit  # Its name in older SDKs.

    def enabled(self, **query: object) -> bool:
        return True

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Write now. This takes as long as it needs, since giving up would lose the run."""
        return self._write(Trigger.FLUSH)

    def shutdown(self, timeout_millis: int = 30_000) -> None:
        if not self._stopped:
            self._stopped = True
            self.write_all()
            self._backlog.close()
            self._leave_sigterm()

    def write_all(self) -> bool:
        """Unfinished runs too. Not public."""
        return self._write(Trigger.END)

    def _write(self, trigger: Trigger) -> bool:
        self._backlog.drain()
        return self._exporter.write(self._running.values(), trigger)

    def _write_finished(self) -> None:
        self._exporter.write(self._running.values(), Trigger.ROUND)
        if len(self._running) > _MOST_OPEN:  # Some instrumentors never end a span that failed.
            for key in list(self._running)[: -_MOST_OPEN // 2]:
                self._running.pop(key, None)

    def _take(self, item: ReadableSpan | Log) -> int:
        if self._inherited and not isinstance(item, Log) and id(item.context) in self._inherited:
            return 0
        return self._exporter.take(item)

    def _forget_parent(self) -> None:
        """The spans that are open are the parent's to write, though this process may end them."""
        self._inherited = self._inherited | self._running
        self._running.clear()
        self._backlog.keep_up_with(self._write_finished)
