"""Capturing a child process in any language, over OTLP."""

import os
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO

from spanlock.assemble.build import build_run
from spanlock.assemble.gaps import missing_parents
from spanlock.assemble.intake import Intake
from spanlock.bundle.privacy import load_privacy
from spanlock.errors import SpanlockError
from spanlock.otlp.endpoint import Endpoint, Reason, Signal
from spanlock.otlp.loopback import HOST, LoopbackListener
from spanlock.run.manifest import ANY_STEP, Gap
from spanlock.run.privacy.scrubbing import scrubbed
from spanlock.run.run import Run
from spanlock.run.span import Log, Span
from spanlock.scope.detector import scope_of_child

_ROOMY = "1000000"
_SETTINGS = {
    "OTEL_SDK_DISABLED": "false",
    "OTEL_TRACES_EXPORTER": "otlp",
    "OTEL_LOGS_EXPORTER": "otlp",
    "OTEL_METRICS_EXPORTER": "none",
    "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
    "OTEL_EXPORTER_OTLP_INSECURE": "true",
    "OTEL_TRACES_SAMPLER": "always_on",
    "OTEL_ATTRIBUTE_COUNT_LIMIT": _ROOMY,
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": _ROOMY,
    "OTEL_SPAN_EVENT_COUNT_LIMIT": _ROOMY,
    "OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT": _ROOMY,
    "OTEL_BSP_MAX_QUEUE_SIZE": _ROOMY,
    "OTEL_BLRP_MAX_QUEUE_SIZE": _ROOMY,
    # Small, prompt batches stay under the limit on a request even when prompts are long.
    "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "32",
    "OTEL_BSP_SCHEDULE_DELAY": "200",
    "OTEL_BLRP_SCHEDULE_DELAY": "200",
}
_FLUSH = "Shut the tracer provider down before the program exits, so that it sends its last spans."
_NO_SPANS = (
    "Start an OpenTelemetry SDK with an OTLP exporter that reads OTEL_EXPORTER_OTLP_ENDPOINT "
    "(Python: run it under opentelemetry-instrument), and shut it down before the program exits."
)


@dataclass(frozen=True)
class ChildRun:
    run: Run
    status: int
    instrumentors: dict[str, str]
    """Of all spans, steps or not."""


class _IntakeEndpoint(Endpoint):
    """Whatever was sent but refused becomes a gap."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._lock = threading.Lock()

    def take(self, items: Sequence[Span | Log], rejected: Sequence[Span]) -> None:
        with self._lock:
            for item in items:
                self._intake.add(item)
        if rejected:
            self._note_loss("a span had an invalid id")

    def note_refusal(self, signal: Signal, reason: Reason) -> None:
        if signal != "metrics":
            self._note_loss(f"a request with {signal} was {reason}")

    def _note_loss(self, reason: str) -> None:
        self._intake.gaps.append(Gap(ANY_STEP, reason, "See the exporter's own log for the cause."))


def run_child(
    command: Sequence[str], variables: Mapping[str, str] = {}, *, output: IO[str] | None = None
) -> ChildRun:
    """Run a command to its end. All the spans that it sends are one run."""
    rules = load_privacy().rules
    intake = Intake()
    listener = LoopbackListener(_IntakeEndpoint(intake))
    try:
        status = subprocess.call(
            [_program(command[0]), *command[1:]],
            env=_environment(listener.url) | dict(variables),
            stdout=output,
        )
    except OSError as error:
        raise SpanlockError(
            f"Cannot run {shlex.join(command)}: {error.strerror}. Check the command after `--`."
        ) from error
    finally:
        listener.stop()
    calls = intake.calls()

    if not calls:
        intake.gaps.append(Gap(ANY_STEP, "the command sent no spans", _NO_SPANS))
    elif missing_parents(calls):
        intake.gaps.append(
            Gap(ANY_STEP, "a span never arrived, though spans inside it did", _FLUSH)
        )
    run = build_run(intake, "live", calls)
    run.manifest.scope = scope_of_child(run)
    return ChildRun(scrubbed(run, rules), status, {call.instrumentor: "" for call in calls})


def _program(name: str) -> str:
    """Windows finds only .exe files by itself, and npm, npx and their like are .cmd files."""
    return (shutil.which(name) if sys.platform == "win32" else None) or name


def _environment(endpoint: str) -> dict[str, str]:
    """The child's own endpoints, credentials and limits go, as does any parent span."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OTEL_EXPORTER_OTLP_", "TRACEPARENT", "TRACESTATE"))
        and not (name.startswith("OTEL_") and name.endswith("LENGTH_LIMIT"))
    }
    direct = ",".join(
        filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), HOST))
    )
    return (
        kept
        | _SETTINGS
        | {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "NO_PROXY": direct, "no_proxy": direct}
    )
