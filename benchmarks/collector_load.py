"""`spanlock-collector` from gRPC to redacted Parquet, on 2 KB spans in batches of 512.

One collector takes batches as fast as it answers. Its start-up is not counted. Replies are timed by
the clock, at that full load.
"""

import os
import random
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import grpc
import pyarrow.parquet as pq
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.figures import Figure
from benchmarks.timing import best_of, cpu_seconds, in_bytes
from benchmarks.workloads import INSTRUMENTOR, spans_of, task
from spanlock.run.span import Span

_BATCH = 512
_SPANS_A_RUN, _STEPS_A_RUN = 7, 6
_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_MARK = b"\xfe\xed\xfa\xce\xfe\xed"
"""Begins each trace id, and is replaced each time that the requests are sent again."""


@dataclass
class _Cost:
    seconds: float
    memory: int
    replies: list[float]


def figures(folder: Path, quick: bool) -> Iterator[Figure]:
    requests = _requests(_SPANS_A_RUN * (1 if quick else 10))
    rounds = 1 if quick else 28
    spans = rounds * len(requests) * _BATCH
    start_up = _served(folder / "empty", requests, 0, idle=1)
    steady = _served(folder / "steady", requests, rounds, idle=1)
    backlog = _served(folder / "backlog", requests, rounds, idle=3600)
    [floor] = best_of(5, lambda: cpu_seconds(lambda: _walk(requests)))
    floor /= len(requests) * _BATCH
    yield Figure(
        work="The collector: a 2 KB span",
        ours=(steady.seconds - start_up.seconds) / spans,
        peer="parsing it",
        theirs=floor,
        most_ratio=6,
    )
    sent = rounds * sum(map(len, requests))
    memory = partial(Figure, peer="the requests", theirs=sent, unit="memory", most=400e6)
    yield memory(work=f"The collector: peak memory over {spans:,} spans", ours=steady.memory)
    yield memory(work="The collector: with all in its backlog", ours=backlog.memory)
    replies = sorted(steady.replies)
    yield Figure(
        work=f"The collector: p99 reply to {_BATCH} spans",
        ours=replies[len(replies) * 99 // 100],
        peer="the median",
        theirs=replies[len(replies) // 2],
    )


def _served(folder: Path, requests: list[bytes], rounds: int, idle: float) -> _Cost:
    """Send each request that many times, as new traces, and check that all were written."""
    folder.mkdir()
    command = [sys.executable, "-m", "spanlock_collector", "--out", "out", "--spool", "spool"]
    with (log := folder / "log").open("w") as output:
        child = subprocess.Popen(
            [*command, "--grpc", "127.0.0.1:0", "--idle", str(idle)], cwd=folder, stderr=output
        )
    replies = []
    try:
        while not (found := re.search(r"Listening on --grpc (\S+)", log.read_text())):
            if child.poll() is not None:
                raise RuntimeError(log.read_text())
            time.sleep(0.05)
        with grpc.insecure_channel(found[1], [("grpc.enable_http_proxy", 0)]) as channel:
            export = channel.unary_unary(_EXPORT)
            for number in range(rounds):
                for request in requests:
                    fresh = request.replace(_MARK, (number + 1).to_bytes(len(_MARK), "big"))
                    began = time.perf_counter()
                    export(fresh)
                    replies.append(time.perf_counter() - began)
    finally:
        child.send_signal(signal.SIGTERM)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    steps = sum(pq.read_metadata(file).num_rows for file in folder.rglob("*.parquet"))
    if status or steps * _SPANS_A_RUN != rounds * len(requests) * _BATCH * _STEPS_A_RUN:
        raise RuntimeError(f"The collector wrote {steps} steps:\n{log.read_text()[-2000:]}")
    return _Cost(usage.ru_utime + usage.ru_stime, in_bytes(usage.ru_maxrss), replies)


def _walk(requests: list[bytes]) -> None:
    for data in requests:
        for group in ExportTraceServiceRequest.FromString(data).resource_spans:
            for span in group.scope_spans[0].spans:
                _ = {
                    pair.key: getattr(pair.value, pair.value.WhichOneof("value"))
                    for pair in span.attributes
                }


def _requests(count: int) -> list[bytes]:
    dice, spans, requests = random.Random(0), list[Span](), list[bytes]()
    while len(requests) < count:
        spans += spans_of(dice, task(dice))
        if len(spans) >= _BATCH:
            requests.append(encoded(spans[:_BATCH]))
            del spans[:_BATCH]
    return requests


def encoded(spans: list[Span]) -> bytes:
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add(resource={"attributes": _pairs(spans[0].resource)})
    scoped = group.scope_spans.add(scope={"name": INSTRUMENTOR})
    for span in spans:
        scoped.spans.add(
            trace_id=_MARK + bytes.fromhex(span.trace_id)[len(_MARK) :],
            span_id=bytes.fromhex(span.span_id),
            parent_span_id=bytes.fromhex(span.parent_id),
            name=span.name,
            start_time_unix_nano=span.start,
            end_time_unix_nano=span.end,
            attributes=_pairs(span.attributes),
        )
    return bytes(request.SerializeToString())


def _pairs(attributes: Any) -> list[dict[str, Any]]:
    return [{"key": key, "value": _any(value)} for key, value in attributes.items()]


def _any(value: object) -> dict[str, Any]:
    if isinstance(value, tuple):
        return {"array_value": {"values": list(map(_any, value))}}
    return {{str: "string_value", int: "int_value", float: "double_value"}[type(value)]: value}
