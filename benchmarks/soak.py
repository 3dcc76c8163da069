"""Two spanlock-collectors behind a real Collector, with slow senders, kills and a full disk.

    scripts/otelcol && python -m benchmarks.soak

It needs Linux. One instance is killed again and again, and the other lives throughout, so that its
memory can be watched. A limit of nothing on the size of files stands for a full disk.

Both have baselines. It runs for ten minutes, with 200 silent or slow connections. Memory is
compared between the second quarter of that time and the last.
"""

import argparse
import contextlib
import http.client
import json
import os
import random
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import spanlock
from benchmarks.collector_load import encoded
from benchmarks.workloads import run_of, spans_of, task, with_last_request_changed
from spanlock.run.span import Span

_ROOT = Path(__file__).parents[1]
_HOST = "127.0.0.1"
_COMMAND = [sys.executable, "-m", "spanlock_collector"]
_PLACES = ["--out", "out", "--baselines", "baselines"]
_RUNS_A_SECOND = 10
_SLOW_SENDERS = 200
_MOST_GROWTH = 1.15


class Instance:
    def __init__(self, folder: Path, name: str, idle: float) -> None:
        self.folder, self.http, self.grpc = folder, _free_port(), _free_port()
        self._flags = ["--spool", name, "--idle", str(idle), "--semantic"]
        self._flags += ["--http", f"{_HOST}:{self.http}", "--grpc", f"{_HOST}:{self.grpc}"]
        self._log = folder / f"{name}.log"
        self.start()

    def start(self) -> None:
        with self._log.open("a") as log:
            command = [*_COMMAND, *_PLACES, *self._flags]
            self.process = subprocess.Popen(command, cwd=self.folder, stderr=log)
        _await_port(self.http, self.process)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def limit_files(self, size: int) -> None:
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def megabytes(self) -> float:
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * resource.getpagesize() / 1e6


class Soak:
    def __init__(
        self, folder: Path, otelcol: str, idle: float, stack: contextlib.ExitStack
    ) -> None:
        self._folder, self._idle, self._port = folder, idle, _free_port()
        self._ending = threading.Event()
        self._acknowledged: list[str] = []
        self._memory: list[float] = []
        self._replies: list[float] = []
        self._tally: Counter[str] = Counter()
        spanlock.save(
            run_of(_spans(random.Random(0), "")), folder / "baselines/task.parquet", "redacted"
        )
        self._mortal = Instance(folder, "mortal", idle)
        stack.callback(self._mortal.kill)
        self._steady = Instance(folder, "steady", idle)
        stack.callback(self._steady.kill)
        (overlay := folder / "overlay.yaml").write_text(json.dumps(self._overlay()))
        with (folder / "otelcol.log").open("w") as log:
            front = subprocess.Popen(
                [otelcol, f"--config={_ROOT / 'otel-collector.yaml'}", f"--config={overlay}"],
                cwd=folder,
                stderr=log,
            )
        stack.callback(front.wait)
        stack.callback(front.kill)
        _await_port(self._port, front)

    def run(self, seconds: float) -> dict[str, Any]:
        jobs = (self._traffic, self._faults, self._slow_senders, self._gates)
        with ThreadPoolExecutor(len(jobs)) as pool:
            running = [pool.submit(job) for job in jobs]
            self._ending.wait(seconds)
            self._ending.set()
            for job in running:
                job.result()
        self._send(_spans(random.Random(4), "calm"))
        calm = self._gate("calm")
        for instance in (self._mortal, self._steady):
            instance.process.terminate()
            instance.process.wait()
        runs = spanlock.load_all(self._folder / "out")
        written = Counter(run.manifest.run_id[-20:] for run in runs)
        quarter = max(len(self._memory) // 4, 1)
        return dict(sorted(self._tally.items())) | {
            "wrong passes": self._tally["gates with a diverged run, exit 0"],
            "exit of the last gate": calm,
            "runs acknowledged": len(self._acknowledged),
            "runs not written once": sum(written[trace] != 1 for trace in self._acknowledged),
            "runs with a gap": sum(bool(run.manifest.gaps) for run in runs),
            "MB in the second quarter": round(statistics.median(self._memory[quarter:][:quarter])),
            "MB in the last quarter": round(statistics.median(self._memory[-quarter:])),
            "slowest /healthz, in ms": round(max(self._replies) * 1000),
        }

    def _overlay(self) -> dict[str, Any]:
        """The filter processor splits traces by id, as the load-balancing exporter would."""
        retry = {"initial_interval": "200ms", "max_interval": f"{self._idle / 4}s"}
        retry |= {"max_elapsed_time": "0"}
        mortal = {"endpoint": f"http://{_HOST}:{self._mortal.http}", "compression": "zstd"}
        steady = {"endpoint": f"{_HOST}:{self._steady.grpc}", "tls": {"insecure": True}}
        steady |= {"sending_queue": {"storage": "file_storage", "queue_size": 100_000}}
        halves = {"traces": "otlp_http/spanlock", "traces/steady": "otlp_grpc/steady"}
        endpoints = {"http": self._port, "grpc": _free_port()}
        protocols = {name: {"endpoint": f"{_HOST}:{port}"} for name, port in endpoints.items()}
        return {
            "receivers": {"otlp": {"protocols": protocols}},
            "processors": {
                f"filter/{n}": {"trace_conditions": [f'IsMatch(span.trace_id.string, "{end}$$")']}
                for n, end in enumerate(("[0-7]", "[89a-f]"))
            },
            "exporters": {
                "otlp_http/spanlock": mortal | {"retry_on_failure": retry},
                "otlp_grpc/steady": steady | {"retry_on_failure": retry},
            },
            "service": {
                "telemetry": {"metrics": {"level": "none"}},
                "pipelines": {
                    name: {"receivers": ["otlp"], "processors": [f"filter/{n}"], "exporters": [to]}
                    for n, (name, to) in enumerate(halves.items())
                },
            },
        }

    def _send(self, spans: list[Span]) -> None:
        for piece in (spans[:3], spans[3:]):
            if (status := _request(self._port, "/v1/traces", encoded(piece))) != 200:
                raise RuntimeError(f"The Collector answered {status}.")
        self._acknowledged.append(spans[0].trace_id[-20:])

    def _gate(self, version: str) -> int:
        flags = ["--since", "2026-01-01", "--service-version", version, "--wait", "120"]
        with (self._folder / "gate.log").open("a") as log:
            command = [*_COMMAND, "gate", *_PLACES, *flags]
            return subprocess.call(command, cwd=self._folder, stdout=log, stderr=log)

    def _traffic(self) -> None:
        dice = random.Random(1)
        while not self._ending.wait(1 / _RUNS_A_SECOND):
            self._send(_spans(dice, "background"))

    def _gates(self) -> None:
        """Each round is a version of the service, whose bad run comes after its good ones."""
        dice, number = random.Random(2), 0
        while not self._ending.is_set():
            version = str(number := number + 1)
            for _ in range(4):
                self._send(_spans(dice, version))
            self._tally[f"gates with none, exit {self._gate(version)}"] += 1
            self._send(with_last_request_changed(_spans(dice, version)))
            self._tally[f"gates with a diverged run, exit {self._gate(version)}"] += 1

    def _faults(self) -> None:
        dice = random.Random(3)
        while not self._ending.wait(dice.uniform(0.3, 4) * self._idle):
            if self._tally["kills"] <= self._tally["full disks"]:
                self._tally["kills"] += 1
                self._mortal.kill()
                self._ending.wait(dice.random() * self._idle)
                self._mortal.start()
            else:
                self._tally["full disks"] += 1
                (instance := dice.choice([self._mortal, self._steady])).limit_files(0)
                self._ending.wait(dice.uniform(0.5, 2) * self._idle)
                instance.limit_files(resource.RLIM_INFINITY)

    def _slow_senders(self) -> None:
        """Half say nothing, and half send a byte of a body each second."""
        head = b"POST /v1/traces HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
        with contextlib.ExitStack() as stack:
            senders = [
                stack.enter_context(socket.create_connection((_HOST, self._steady.http)))
                for _ in range(_SLOW_SENDERS)
            ]
            for sender in senders[::2]:
                sender.sendall(head + b"Content-Length: 1000000\r\n\r\n")
            while not self._ending.wait(1):
                for sender in senders[::2]:
                    sender.sendall(b" ")
                began = time.perf_counter()
                _request(self._steady.http, "/healthz")
                self._replies.append(time.perf_counter() - began)
                self._memory.append(self._steady.megabytes())


def _spans(dice: random.Random, version: str) -> list[Span]:
    *steps, root = spans_of(dice, task(dice, random.Random(0)))
    root = replace(root, attributes={**root.attributes, "spanlock.case": "task"})
    origin = {**root.resource, "service.version": version}
    return [replace(span, resource=origin) for span in (*steps, root)]


def _request(port: int, path: str, body: bytes | None = None) -> int:
    with contextlib.closing(http.client.HTTPConnection(_HOST, port, timeout=120)) as connection:
        headers = {"Content-Type": "application/x-protobuf"}
        connection.request("POST" if body else "GET", path, body, headers)
        return connection.getresponse().status


def _free_port() -> int:
    with socket.create_server((_HOST, 0)) as server:
        return int(server.getsockname()[1])


def _await_port(port: int, process: "subprocess.Popen[bytes]") -> None:
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex((_HOST, port)) == 0:
                return
        time.sleep(0.05)
    raise RuntimeError(f"{process.args!r} ended as it started. Use --folder to keep its log.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--idle", type=float, default=8)
    parser.add_argument("--otelcol", default=shutil.which("otelcol", path=_ROOT / "build"))
    parser.add_argument("--folder", type=Path, help="an empty one, to keep the logs and output")
    options = parser.parse_args()
    if not options.otelcol:
        parser.error("There is no Collector. Run scripts/otelcol, or give --otelcol.")
    os.environ["SPANLOCK_KEY"] = "a key for the soak"
    with contextlib.ExitStack() as stack:
        folder = options.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        found = Soak(folder.resolve(), options.otelcol, options.idle, stack).run(options.seconds)
    print(json.dumps(found, indent=2))
    has_grown = found["MB in the last quarter"] > _MOST_GROWTH * found["MB in the second quarter"]
    faults = ("wrong passes", "runs not written once", "exit of the last gate")
    sys.exit(any(found[fault] for fault in faults) or (has_grown and options.seconds >= 600))


if __name__ == "__main__":
    main()
