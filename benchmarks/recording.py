"""What recording costs on the agent's thread, and in all.

200 tasks of six steps go into one `standard` bundle. For the agent's thread, the agent pauses after
every 48 steps. For all threads, a step is timed from span to file, and the cost of the bare spans
is taken from both sides; the peer encodes every span and sends nothing.
"""

import gc
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypeAlias

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.trace import Tracer

import spanlock
from benchmarks.figures import Figure
from benchmarks.timing import best_of, cpu_seconds
from benchmarks.workloads import AGENT, INSTRUMENTOR, Attributes, emit, task

Setup: TypeAlias = Callable[[], AbstractContextManager[Tracer]]

_TASKS = 200  # Their spans fit the batch processor's queue, so it drops none.
_STEPS = 6 * _TASKS
_BURST = 48
_PAUSE = 0.012
"""After each burst of steps the agent waits, as for a model. One that never did would be given a
share of the background thread's work."""
_dice = random.Random(0)


class _Encoder(SpanExporter):
    """The OTLP exporter's work, short of sending."""

    def __init__(self) -> None:
        self.spans = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        encode_spans(spans).SerializeToString()
        self.spans += len(spans)
        return SpanExportResult.SUCCESS


def figures(folder: Path, quick: bool) -> Iterator[Figure]:
    rounds, bundle = 1 if quick else 12, folder / "run.parquet"

    def fingerprinter() -> SpanProcessor:
        return spanlock.FingerprintProcessor(spanlock.BundleExporter(bundle))

    def processed() -> AbstractContextManager[Tracer]:
        return _provided(fingerprinter())

    @contextmanager
    def in_block() -> Iterator[Tracer]:
        with _provided() as tracer, spanlock.record() as recording:
            yield tracer
        spanlock.save(recording.run, bundle)

    idle, hook = best_of(rounds, lambda: _hooks(SpanProcessor()), lambda: _hooks(fingerprinter()))
    yield Figure(
        work="A span, on the agent's thread: the processor's hooks",
        ours=hook,
        peer="empty hooks",
        theirs=idle,
        most=1e-6,
    )
    setups = (_provided, processed, in_block)
    bare, *ours = best_of(rounds, *[_on_thread(setup) for setup in setups])
    names = ("with the processor", "in `record()`")
    for name, cost, target in zip(names, ours, (1.15, None), strict=True):
        work = f"A span, on the agent's thread: {name}"
        yield Figure(work=work, ours=cost, peer="no processor", theirs=bare, most_ratio=target)

    bare, *ours, batched = best_of(rounds, *[_in_all(setup) for setup in (*setups, _batched)])
    assert len(spanlock.load(bundle).steps) == _STEPS
    for name, cost in zip(names, ours, strict=True):
        yield Figure(
            work=f"A 2 KB step, on all threads: {name}",
            ours=cost - bare,
            peer="`BatchSpanProcessor`",
            theirs=batched - bare,
            most_ratio=0.6,
        )


@contextmanager
def _provided(*processors: SpanProcessor) -> Iterator[Tracer]:
    provider = TracerProvider(shutdown_on_exit=False)
    for processor in processors:
        provider.add_span_processor(processor)
    yield provider.get_tracer(INSTRUMENTOR)
    provider.shutdown()


@contextmanager
def _batched() -> Iterator[Tracer]:
    with _provided(BatchSpanProcessor(encoder := _Encoder())) as tracer:
        yield tracer
    assert encoder.spans == _STEPS + _TASKS


def _tasks() -> list[list[Attributes]]:
    """New ones for each round, so that no cache has seen them."""
    return [task(_dice) for _ in range(_TASKS)]


def _act(tracer: Tracer, steps: list[Attributes]) -> None:
    with tracer.start_as_current_span("agent", attributes=AGENT):
        emit(tracer, steps)


def _in_all(setup: Setup) -> Callable[[], float]:
    def work(tasks: list[list[Attributes]]) -> None:
        with setup() as tracer:
            for steps in tasks:
                _act(tracer, steps)

    def measure() -> float:
        tasks = _tasks()
        return cpu_seconds(lambda: work(tasks)) / _STEPS

    return measure


def _on_thread(setup: Setup) -> Callable[[], float]:
    def measure() -> float:
        tasks, spent = _tasks(), 0.0
        gc.collect()
        with setup() as tracer:
            for start in range(0, _TASKS, _BURST // 6):
                began = time.thread_time()
                for steps in tasks[start : start + _BURST // 6]:
                    _act(tracer, steps)
                spent += time.thread_time() - began
                time.sleep(_PAUSE)
        return spent / (_STEPS + _TASKS)

    return measure


def _hooks(processor: SpanProcessor) -> float:
    with _provided() as tracer:
        steps = [attributes for steps in _tasks() for attributes in steps]
        started = [tracer.start_span("step", attributes=attributes) for attributes in steps]
    spans, spent = [span for span in started if isinstance(span, Span)], 0.0
    for span in spans:
        span.end()
    for start in range(0, len(spans), _BURST):
        burst = spans[start : start + _BURST]
        began = time.thread_time()
        for span in burst:
            processor.on_start(span)
            processor.on_end(span)
        spent += time.thread_time() - began
        time.sleep(_PAUSE)
    processor.shutdown()
    return spent / len(spans)
