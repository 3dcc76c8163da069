"""From the listeners into the spool."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from spanlock.assemble.intake import carries_content
from spanlock.otlp import ids
from spanlock.otlp.endpoint import Endpoint, Limit, Reason, RefusalError, Signal
from spanlock.run.span import Log, Span
from spanlock_collector.logs import ThrottledLog
from spanlock_collector.metrics import Metrics
from spanlock_collector.reporter import Reporter
from spanlock_collector.spool.database import SpoolError
from spanlock_collector.spool.fragments import fragments_of
from spanlock_collector.spool.spool import Spool
from spanlock_collector.spooled_run import bears_on_a_verdict

_TROUBLE_SECONDS = 5
_LARGE_BYTES = 4 << 20
_log = ThrottledLog(logging.getLogger(__name__))


class SpoolingEndpoint(Endpoint):
    def __init__(
        self, spool: Spool, metrics: Metrics, token: str | None, reporter: Reporter | None
    ) -> None:
        self.token = token
        self._spool = spool
        self._metrics = metrics
        self._reporter = reporter
        self._matters = bears_on_a_verdict if reporter else lambda _: True
        self._failed_at = float("-inf")
        self._turn = threading.Lock()

    def trouble(self) -> str | None:
        """Why senders are being turned away."""
        failing = time.monotonic() - self._failed_at < _TROUBLE_SECONDS
        return self._obstacle() or ("The spool cannot be written." if failing else None)

    def admit(self, authorization: str) -> None:
        super().admit(authorization)
        if shortage := self._obstacle():
            _log.warning(f"{shortage} Senders are asked to wait.")
            raise RefusalError("busy", shortage)

    def receive(self, signal: Signal, body: bytes, *, is_json: bool) -> Any:
        """Decoding takes several times a body's size, so large ones go one at a time."""
        with self._turn if len(body) > _LARGE_BYTES else nullcontext():
            return super().receive(signal, body, is_json=is_json)

    def take(self, items: Sequence[Span | Log], rejected: Sequence[Span]) -> None:
        wanted = [item for item in items if isinstance(item, Span) or _belongs_to_a_span(item)]
        for span in rejected:  # Its run must know that it has a hole.
            if ids.is_valid_trace(span.trace_id):
                span.span_id = ""
                wanted.append(span)
        try:
            if wanted:
                self._spool.traces.add(fragments_of(wanted), self._spool.clock.now(), self._matters)
                self._failed_at = float("-inf")
        except RecursionError as error:
            raise RefusalError("malformed", "A value is nested too deeply.") from error
        except SpoolError as error:
            self._failed_at = time.monotonic()
            _log.warning(f"{error} Senders are asked to wait.")
            raise RefusalError("busy", "The spool cannot be written.") from error
        are_logs = bool(items) and isinstance(items[0], Log)
        (self._metrics.received_logs if are_logs else self._metrics.received).inc(len(items))
        self._metrics.rejected.inc(len(rejected))

    def note_refusal(self, signal: Signal, reason: Reason) -> None:
        self._metrics.refused.labels(reason).inc()
        if reason != "busy":
            _log.warning(f"Refused a request with {signal} as {reason}.")
        elif self._reporter and signal != "metrics":
            self._reporter.note_shut()

    def note_limit(self, limit: Limit) -> None:
        self._metrics.limits.labels(limit).inc()
        _log.warning(f"The limit on {limit} is reached, so the quietest sender was dropped.")

    def _obstacle(self) -> str | None:
        if self._reporter and not self._reporter.is_known:
            return "The output cannot be written, so a gate would not know of this collector."
        return self._spool.shortage()


def _belongs_to_a_span(log: Log) -> bool:
    return carries_content(log) and ids.is_valid_trace(log.trace_id)
