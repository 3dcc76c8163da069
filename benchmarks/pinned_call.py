"""What a pinned model call costs, and how large its recording is.

One openai SDK conversation runs on a bare mock transport, under spanlock's pins, and under vcrpy
with body matching. Each figure is the CPU time of its last ten calls, or three for vcrpy. No
instrumentor is on, as it would add the same to all.

Every request is checked and recorded. Loading the bundle and the verdict are not counted. vcrpy's
cassette is JSON.
"""

import json
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import httpx2
import openai
import vcr

import spanlock
from benchmarks.figures import Figure
from benchmarks.timing import best_of
from benchmarks.workloads import dialogue

_TIMED_CALLS = 10
TEXTS = dialogue(random.Random(0), 200)


def reply(turn: int) -> bytes:
    message = {"role": "assistant", "content": TEXTS[2 * turn + 1]}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    return json.dumps(
        {
            "id": "r",
            "object": "chat.completion",
            "created": 1,
            "model": "m",
            "choices": [choice],
            "usage": usage,
        }
    ).encode()


def _page(number: int) -> bytes:
    hits = [{"id": at, "text": TEXTS[(number + at) % len(TEXTS)]} for at in range(2)]
    return json.dumps({"page": number, "hits": hits}).encode()


def history(length: int) -> list[dict[str, str]]:
    roles = ("user", "assistant")
    return [{"role": roles[number % 2], "content": TEXTS[number]} for number in range(length)]


def converse(client: openai.OpenAI, turns: int, skipped: int = 0) -> float:
    """CPU seconds a call, at the end of the conversation."""
    messages: list[Any] = history(2 * skipped)
    began, timed_calls = 0.0, min(_TIMED_CALLS, turns - skipped)
    for turn in range(skipped, turns):
        began = time.process_time() if turn == turns - timed_calls else began
        messages.append({"role": "user", "content": TEXTS[2 * turn]})
        answer = client.chat.completions.create(model="m", messages=messages).choices[0].message
        assert answer.content == TEXTS[2 * turn + 1]
        messages.append({"role": "assistant", "content": answer.content})
    return (time.process_time() - began) / timed_calls


def mock_client(turns: int) -> openai.OpenAI:
    replies = iter([reply(turn) for turn in range(turns)])
    headers = {"content-type": "application/json"}
    transport = httpx2.MockTransport(
        lambda request: httpx2.Response(200, headers=headers, content=next(replies))
    )
    return openai.OpenAI(
        api_key="none",
        base_url="http://127.0.0.1:9",
        http_client=httpx2.Client(transport=transport),
    )


def recording(turns: int) -> spanlock.Run:
    with spanlock.record() as recorded:
        converse(mock_client(turns), turns)
    return recorded.run


@contextmanager
def live_server() -> Iterator[str]:
    """A model, and a web service with numbered pages."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self._send(_page(int(self.path.rpartition("=")[2])))

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self._send(_page(body["page"]) if "page" in body else reply(len(body["messages"]) // 2))

        def _send(self, body: bytes) -> None:
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def timed(
    around: Callable[[], AbstractContextManager[object]], client: openai.OpenAI, turns: int
) -> float:
    seconds = []
    with around():
        seconds.append(converse(client, turns))
    return seconds[0]


def figures(folder: Path, quick: bool) -> Iterator[Figure]:
    for turns in (_TIMED_CALLS,) if quick else (20, 200):
        cassette, run = folder / f"{turns}.json", recording(turns)
        yield from _calls(run, cassette, 1 if quick else 1000 // turns)
    spanlock.save(run, bundle := folder / "run.parquet", "full")
    yield Figure(
        work=f"{turns} turns: `full` bundle",
        ours=bundle.stat().st_size,
        peer="vcrpy's cassette",
        theirs=cassette.stat().st_size,
        unit="bytes",
        most_ratio=1 / 200,
    )


def _calls(run: spanlock.Run, cassette: Path, rounds: int) -> Iterator[Figure]:
    turns = len(run.steps)
    bare, ours = best_of(
        rounds,
        lambda: timed(nullcontext, mock_client(turns), turns),
        lambda: timed(lambda: spanlock.replay(run), mock_client(0), turns),
    )
    taped = partial(vcr.use_cassette, str(cassette), serializer="json")
    with live_server() as url:
        client = openai.OpenAI(api_key="none", base_url=url)
        with taped(record_mode="all", match_on=["method"]):
            converse(client, turns)
        with taped(record_mode="none", match_on=["method", "uri", "body"]):
            theirs = converse(client, turns, skipped=turns - 3)
    call = partial(Figure, work=f"A pinned model call: turn {turns}", ours=ours)
    yield call(peer="a bare mock", theirs=bare, most_ratio=1.3)
    yield call(peer="vcrpy", theirs=theirs)
