"""`spanlock import URL --since` over many pages of a backend, and over a quarter as many.

It runs with `--distinct`, against a stand-in for Phoenix with one trace to a page.
"""

import json
import random
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from benchmarks.figures import Figure
from benchmarks.timing import command_cost
from benchmarks.workloads import spans_of, task

_PADDING = "x" * 100_000  # As the body of a web request, which is no step.


def figures(folder: Path, quick: bool) -> Iterator[Figure]:
    most = 40 if quick else 1000
    peaks = [_peak(folder, pages) for pages in (most // 4, most)]
    yield Figure(
        work=f"Fetching {most:,} pages of 100 kB: peak memory",
        ours=peaks[1],
        peer=f"{most // 4} pages",
        theirs=peaks[0],
        unit="memory",
        most_ratio=1.2,
    )


def _peak(folder: Path, pages: int) -> int:
    class Phoenix(BaseHTTPRequestHandler):
        def log_message(self, *_: object) -> None:
            pass

        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            asked = dict(parse_qsl(urlsplit(self.path).query))
            self.wfile.write(json.dumps(_page(asked, pages)).encode())

    with HTTPServer(("127.0.0.1", 0), Phoenix) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/projects/p"
        command = [
            "spanlock",
            "import",
            url,
            "--since",
            "1970-01-02",
            "--distinct",
            "-o",
            str(pages),
        ]
        try:
            return command_cost([sys.executable, "-m", *command], folder)[1]
        finally:
            server.shutdown()


def _page(asked: dict[str, str], pages: int) -> dict[str, Any]:
    if "trace_id" not in asked:
        number = int(asked.get("cursor", 1))
        listed = [{"context": {"trace_id": f"{number:032x}"}}]
        return {"data": listed, "next_cursor": str(number + 1) if number < pages else None}
    dice = random.Random(number := int(asked["trace_id"], 16))
    spans = spans_of(dice, task(dice, random.Random(number % 10)), number * 10**11)
    return {
        "data": [
            {
                "name": span.name,
                "context": {"trace_id": asked["trace_id"], "span_id": span.span_id},
                "parent_id": span.parent_id,
                "start_time": span.start,
                "end_time": span.end,
                "attributes": {**span.attributes, "http.body": "" if span.parent_id else _PADDING},
            }
            for span in spans
        ]
    }
