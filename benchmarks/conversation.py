"""A long conversation, each of whose spans holds all that came before.

A model call a turn resends the history, with 800 new bytes, inside `record()`. A step is timed from
span to file. Only new messages are decoded, but the rest of a prompt, 470 KB on average, must be
compared with the last one.
"""

import random
import resource
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider

import spanlock
from benchmarks.figures import Figure
from benchmarks.timing import best_of, cpu_seconds, in_bytes
from benchmarks.workloads import INSTRUMENTOR, conversation, dialogue, emit

_TURNS = 1000


def figures(folder: Path, quick: bool) -> Iterator[Figure]:
    dice, bundle = random.Random(0), folder / "run.parquet"
    tracer = TracerProvider().get_tracer(INSTRUMENTOR)

    def talk(texts: list[str]) -> None:
        emit(tracer, conversation(texts))

    def record(texts: list[str]) -> None:
        with spanlock.record() as recording:
            talk(texts)
        spanlock.save(recording.run, bundle, "full")

    def timed(work: Callable[[list[str]], None]) -> Callable[[], float]:
        return lambda: cpu_seconds(partial(work, dialogue(dice, _TURNS))) / _TURNS

    record(dialogue(dice, 2))  # Loading pyarrow is no part of the conversation's memory.
    talk(texts := dialogue(dice, _TURNS))
    before = _peak_memory()
    record(texts)
    added = _peak_memory() - before
    raw = sum(len(str(value)) for span in conversation(texts) for value in span.values())
    run = spanlock.load(bundle)
    assert len(run.steps) == _TURNS and run.answer == texts[-1]
    spanlock.save(run, redacted := folder / "redacted.parquet", "redacted")
    sizes = {"`full`": (bundle.stat().st_size, 400), "redacted": (redacted.stat().st_size, 100)}

    bare, recorded = best_of(1 if quick else 15, timed(talk), timed(record))
    yield Figure(
        work="1,000 turns of spans: added to a step",
        ours=recorded - bare,
        peer="making the span",
        theirs=bare,
        most=150e-6,
    )
    spans = partial(Figure, peer="the spans", theirs=raw)
    yield spans(work="1,000 turns of spans: added memory", ours=added, unit="memory", most=100e6)
    for level, (size, most) in sizes.items():
        yield spans(
            work=f"1,000 turns of spans: {level} bundle", ours=size, unit="bytes", most=most << 10
        )


def _peak_memory() -> int:
    return in_bytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
