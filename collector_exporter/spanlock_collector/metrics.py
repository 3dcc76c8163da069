"""What the service counts, for Prometheus."""

from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from spanlock.comparison.outcome import Verdict
from spanlock.otlp.endpoint import Reason
from spanlock_collector.spool.spool import Spool


class Metrics:
    def __init__(self, spool: Spool) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        counter, gauge = self._counter, self._gauge
        self.received = counter("received_spans", "Spans acknowledged, redelivered ones too.")
        self.received_logs = counter("received_logs", "Log records acknowledged.")
        self.rejected = counter("rejected_spans", "Spans rejected for an invalid id.")
        self.refused = counter("refused_requests", "Requests refused.", "reason", get_args(Reason))
        self.duplicates = counter("duplicates", "Redelivered spans and logs, once found.")
        self.runs = counter("runs", "Runs queued for the output.")
        self.skipped = counter(
            "skipped_traces", "Traces left out.", "reason", ("no_steps", "where", "sample")
        )
        self.set_aside = counter(
            "set_aside_traces", "Traces kept in the spool's aside.", "reason", ("late", "failed")
        )
        self.verdicts = counter("verdicts", "Runs compared.", "verdict", get_args(Verdict))
        self.output_errors = counter("output_errors", "Failed attempts to change the output.")
        limits = ("connections", "request_bytes", "open_spans", "aside", "pattern")
        self.limits = counter("limits_reached", "Times that a limit was passed.", "limit", limits)
        self.baseline_reloads = counter(
            "baseline_reloads", "Changes of the baselines.", "result", ("done", "failed")
        )
        gauge("backlog_spans", "Spans and logs in the spool.").set_function(
            lambda: spool.traces.items
        )
        gauge("backlog_files", "Changes that wait for the output.").set_function(
            lambda: spool.outbox.changes
        )
        gauge("backlog_bytes", "What counts against --max-spool.").set_function(lambda: spool.size)

    def _counter(
        self, name: str, meaning: str, label: str = "", values: tuple[str, ...] = ()
    ) -> Counter:
        labels = [label] if label else []
        counter = Counter(f"spanlock_collector_{name}", meaning, labels, registry=self.registry)
        for value in values:  # A series that starts at zero has a rate from its first event on.
            counter.labels(value)
        return counter

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"spanlock_collector_{name}", meaning, registry=self.registry)
