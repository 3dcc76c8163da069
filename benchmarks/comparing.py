"""Comparing two long runs: spanlock from files, and agentevals on lists that are in memory.

spanlock loads two `standard` bundles and gives the verdict, without the report. Only the rows that
differ are decoded, unless branches ran side by side. agentevals' strict match gets one OpenAI
message a step, and no prompts.
"""

import json
import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from agentevals.trajectory.match import create_trajectory_match_evaluator

import spanlock
from benchmarks.figures import Figure
from benchmarks.timing import best_of, cpu_seconds
from benchmarks.workloads import many_tasks, run_of, with_last_request_changed

_strict_match = create_trajectory_match_evaluator(trajectory_match_mode="strict")


def figures(folder: Path, quick: bool) -> Iterator[Figure]:
    steps = 200 if quick else 10_000
    spans = many_tasks(random.Random(0), steps)
    runs = {"expected": spans, "again": spans, "changed": with_last_request_changed(spans)}
    for name in runs:
        spanlock.save(run := run_of(runs[name]), folder / f"{name}.parquet")
        (folder / f"{name}.json").write_text(json.dumps(list(map(_message, run.steps))))
    del spans, runs, run  # A large heap would slow the garbage collector, for both sides.

    for name, outcome in (("again", "equal"), ("changed", "the last differs")):
        ours, theirs = best_of(
            1 if quick else 5, partial(_ours, folder, name), partial(_theirs, folder, name)
        )
        yield Figure(
            work=f"Comparing {steps:,} steps, from files: {outcome}",
            ours=ours,
            peer="agentevals, in memory",
            theirs=theirs,
            most_ratio=1 / 8,
        )


def _ours(folder: Path, name: str) -> float:
    def compare() -> None:
        expected, actual = (spanlock.load(folder / f"{run}.parquet") for run in ("expected", name))
        assert bool(spanlock.compare(expected, actual)) == (name == "again")

    return cpu_seconds(compare)


def _theirs(folder: Path, name: str) -> float:
    expected, actual = (
        json.loads((folder / f"{run}.json").read_text()) for run in ("expected", name)
    )

    def compare() -> None:
        result = _strict_match(outputs=actual, reference_outputs=expected)
        assert result["score"] == (name == "again")

    return cpu_seconds(compare)


def _message(step: Any) -> dict[str, Any]:
    """One OpenAI message for each step. The prompts, which spanlock compares too, are left out."""
    if step.kind == "tool":
        return {"role": "tool", "tool_call_id": step.call_id, "content": step.returned.value}
    calls = [
        {
            "id": part.id,
            "type": "function",
            "function": {"name": part.name, "arguments": json.dumps(part.content.value)},
        }
        for part in step.model_call.requests()
    ]
    if calls:
        return {"role": "assistant", "content": "", "tool_calls": calls}
    return {"role": "assistant", "content": step.model_call.output[0].parts[0].content.value}
