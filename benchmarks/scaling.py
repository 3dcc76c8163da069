"""Ten times the work: from two sets of spans to their bundles, and on to a report.

Two runs are assembled, saved, loaded and compared, and the report is written.
"""

import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import mean

import spanlock
from benchmarks.figures import Figure
from benchmarks.timing import best_of, cpu_seconds
from benchmarks.workloads import fan_out, many_tasks, run_of, spans_of, with_last_request_changed
from spanlock.run.span import Span


def figures(folder: Path, quick: bool) -> Iterator[Figure]:
    dice, size = random.Random(0), 6 if quick else 500
    shapes: dict[str, Callable[[int], list[Span]]] = {
        "steps": partial(many_tasks, dice),
        "parallel calls": lambda calls: spans_of(dice, fan_out(dice, calls)),
    }
    for name, make in shapes.items():
        # The small size runs ten times, or its best round would only be the luckier one.
        few, many = (partial(_timed, folder, make, *each) for each in ((size, 10), (10 * size, 1)))
        theirs, ours = best_of(1 if quick else 4, few, many)
        work = f"From spans to a report: {10 * size:,} {name}"
        yield Figure(work=work, ours=ours, peer=f"{size:,}", theirs=theirs, most_ratio=12)


def _timed(folder: Path, make: Callable[[int], list[Span]], count: int, repeats: int) -> float:
    return mean(cpu_seconds(partial(_work, folder, make(count))) for _ in range(repeats))


def _work(folder: Path, spans: list[Span]) -> None:
    old, new = folder / "old.parquet", folder / "new.parquet"
    spanlock.save(run_of(spans), old)
    spanlock.save(run_of(with_last_request_changed(spans)), new)
    assert "EUR" in spanlock.compare(spanlock.load(old), spanlock.load(new)).report
