"""`spanlock import --distinct` on a large OTLP JSON Lines file, and on one a tenth of its size.

Each is imported once, and has 50 traces in flight and 40 distinct behaviours.
"""

import json
import random
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.figures import Figure
from benchmarks.timing import command_cost, cpu_seconds
from benchmarks.workloads import INSTRUMENTOR, spans_of, task
from spanlock.run.span import Span

_TRACES_IN_FLIGHT = 50
_BEHAVIOURS = 40
_TRACE_ID = re.compile(rb'"traceId": "..')


def figures(folder: Path, quick: bool) -> Iterator[Figure]:
    megabytes, source = 10 if quick else 1000, folder / "traces.jsonl"
    _write(part := folder / "part.jsonl", megabytes * 10**5)
    _repeat(part, source, 10)
    costs = []
    for path in (part, source):
        command = ["spanlock", "import", path.name, "--distinct", "-o", path.stem]
        costs.append(command_cost([sys.executable, "-m", *command], folder))
    (tenth, _), (seconds, memory) = costs
    whole = partial(Figure, work=f"Importing {megabytes:,} MB of traces: time", ours=seconds)
    yield whole(peer=f"{megabytes // 10} MB", theirs=tenth, most_ratio=12)
    yield whole(peer="`json.loads`", theirs=cpu_seconds(lambda: _parse(source)), most_ratio=8)
    yield Figure(
        work=f"Importing {megabytes:,} MB of traces: peak memory",
        ours=memory,
        peer="the file",
        theirs=source.stat().st_size,
        unit="memory",
        most=500e6,
    )


def _parse(path: Path) -> None:
    with path.open("rb") as file:
        for line in file:
            json.loads(line)


def _write(path: Path, size: int) -> None:
    """Each line has one span of many traces, as a busy service's batches do."""
    dice = random.Random(0)
    with path.open("w") as file:
        while file.tell() < size:
            kinds = [random.Random(dice.randrange(_BEHAVIOURS)) for _ in range(_TRACES_IN_FLIGHT)]
            traces = [spans_of(dice, task(dice, kind), 1000 * file.tell()) for kind in kinds]
            for spans in zip(*traces, strict=True):
                scoped = {"scope": {"name": INSTRUMENTOR}, "spans": list(map(_as_json, spans))}
                print(json.dumps({"resourceSpans": [{"scopeSpans": [scoped]}]}), file=file)


def _repeat(part: Path, whole: Path, copies: int) -> None:
    """Each copy's traces have ids of their own. A part holds far more than any cache."""
    with whole.open("wb") as output:
        for copy in range(copies):
            with part.open("rb") as lines:
                output.writelines(_TRACE_ID.sub(b'"traceId": "%02x' % copy, line) for line in lines)


def _as_json(span: Span) -> dict[str, Any]:
    return {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "parentSpanId": span.parent_id,
        "name": span.name,
        "startTimeUnixNano": str(span.start),
        "endTimeUnixNano": str(span.end),
        "attributes": [{"key": key, "value": _any(item)} for key, item in span.attributes.items()],
    }


def _any(value: object) -> dict[str, Any]:
    if isinstance(value, tuple):
        return {"arrayValue": {"values": list(map(_any, value))}}
    return {{str: "stringValue", int: "intValue", float: "doubleValue"}[type(value)]: value}
