"""An instrumented application under gunicorn: its workers' memory, and what SIGTERM loses.

    python -m benchmarks.server [--requests 100000] [--workers 4] [--processor own|batch]

It needs gunicorn and Linux. Every tenth request belongs to a trace that other workers see too.

Each worker has a `FingerprintProcessor`. Memory is compared between the end of the first tenth and
the end. A whole run takes about 17 minutes of CPU time.
"""

import argparse
import json
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opentelemetry.propagate import extract
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import spanlock

_SAMPLES = 10
_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def application(folder: str, processor: str) -> Callable[..., Iterable[bytes]]:
    provider = TracerProvider()
    kind = BatchSpanProcessor if processor == "batch" else spanlock.FingerprintProcessor
    provider.add_span_processor(kind(spanlock.BundleExporter(folder)))
    tracer = provider.get_tracer("server")

    @spanlock.tool(tracer_provider=provider)
    def look_up(number: int) -> str:
        return f"Order {number} has shipped. " * 40

    def serve(request: dict[str, Any], respond: Callable[..., object]) -> Iterable[bytes]:
        caller = extract({"traceparent": request.get("HTTP_TRACEPARENT", "")})
        with tracer.start_as_current_span("GET /ask", caller):
            found = look_up(int(request["QUERY_STRING"]))
            with spanlock.step("m", "model", input=found, tracer_provider=provider) as step:
                step.set_output("It has shipped.")
        respond("200 OK", [])
        return [b"ok"]

    return serve


@dataclass
class Result:
    bundles: int
    lost: int
    doubled: int
    with_gaps: int
    worker_megabytes: list[int]
    """The largest worker's resident memory, after each tenth of the requests."""
    seconds_to_stop: float


def run(folder: Path, requests: int, workers: int = 4, processor: str = "own") -> Result:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        options = [f"--bind=fd://{listener.fileno()}", f"--workers={workers}", "--preload"]
        options += ["--timeout=300", "--graceful-timeout=300", "--log-level=warning"]
        options += ["--no-control-socket"]
        target = f"benchmarks.server:application({str(folder)!r}, {processor!r})"
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, target],
            cwd=Path(__file__).parents[1],
            pass_fds=[listener.fileno()],
        )
    memory = []
    try:
        with ThreadPoolExecutor(workers) as clients:
            for part in range(_SAMPLES):
                numbers = range(requests * part // _SAMPLES, requests * (part + 1) // _SAMPLES)
                list(clients.map(lambda number: _ask(url, number), numbers))
                memory.append(_largest_child(server.pid))
    finally:
        began = time.monotonic()
        server.send_signal(signal.SIGTERM)
        server.wait()
    stopped = time.monotonic() - began
    seen, with_gaps, bundles = Counter[int](), 0, [*folder.glob("*.parquet")]
    for found in map(spanlock.load, bundles):
        seen.update(step.args["number"] for step in found.steps if step.kind == "tool")
        with_gaps += bool(found.manifest.gaps)
    doubled = seen.total() - len(seen)
    return Result(len(bundles), requests - len(seen), doubled, with_gaps, memory, round(stopped, 1))


def _ask(url: str, number: int) -> None:
    shared = {"traceparent": f"00-{1 + number // 100:032x}-{1 + number:016x}-01"}
    request = urllib.request.Request(f"{url}/?{number}", headers={} if number % 10 else shared)
    with _NO_PROXY.open(request, timeout=300) as response:
        response.read()


def _largest_child(pid: int) -> int:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    statuses = (Path(f"/proc/{child}/status").read_text() for child in children)
    return max(int(status.partition("VmRSS:")[2].split()[0]) for status in statuses) // 1000


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.server", description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--processor", choices=["own", "batch"], default="own")
    with tempfile.TemporaryDirectory() as folder:
        result = run(Path(folder), **vars(parser.parse_args()))
    print(json.dumps(vars(result)))
    sys.exit(bool(result.lost or result.doubled))


if __name__ == "__main__":
    main()
