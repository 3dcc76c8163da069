"""An openai SDK conversation that is recorded at the wire: its size, its memory and its cost.

It runs on a mock transport, with 800 new bytes a turn and fresh ids. A stream has an event for
every six characters or fewer. A call's time includes saving it. Memory is what Python allocates.
"""

import json
import random
import re
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
import openai

import spanlock
from benchmarks.figures import Figure
from benchmarks.timing import best_of, cpu_seconds
from benchmarks.workloads import dialogue

_TOKEN = re.compile(r"\s*\S{1,6}|\s+")


class Conversation:
    """Each response has fresh ids, a time and usage. A stream has an event for each token."""

    def __init__(self, turns: int, *, streamed: bool) -> None:
        self._dice = random.Random(0)
        self._texts = dialogue(self._dice, turns)
        self._streamed = streamed
        self._turn = 0
        self.sent = 0
        """Bytes of requests."""
        transport = httpx2.MockTransport(self._respond)
        self._client = openai.OpenAI(
            api_key="none",
            base_url="http://127.0.0.1:9",
            http_client=httpx2.Client(transport=transport),
        )

    def talk(self) -> None:
        messages: list[Any] = []
        for turn, question in enumerate(self._texts[::2]):
            self._turn = turn
            messages.append({"role": "user", "content": question})
            got: Any = self._client.chat.completions.create(
                model="m", messages=messages, stream=self._streamed
            )
            deltas = [chunk.choices[0].delta for chunk in got] if self._streamed else []
            text = "".join(part.content or "" for part in deltas or [got.choices[0].message])
            messages.append({"role": "assistant", "content": text})

    def record(self, bundle: Path) -> None:
        with spanlock.record() as recording:
            self.talk()
        spanlock.save(recording.run, bundle, "full")

    def _respond(self, request: httpx2.Request) -> httpx2.Response:
        self.sent += len(request.content)
        text, turn = self._texts[2 * self._turn + 1], self._turn
        envelope = {
            "id": f"chatcmpl-{self._dice.randbytes(14).hex()}",
            "created": 1_800_000_000 + 2 * turn,
            "model": "m",
        }
        headers = {"x-request-id": f"req_{self._dice.randbytes(16).hex()}"}
        if not self._streamed:
            message = {"role": "assistant", "content": text}
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            usage = {
                "prompt_tokens": len(request.content) // 4,
                "completion_tokens": len(text) // 4,
            }
            body = envelope | {"object": "chat.completion", "choices": [choice], "usage": usage}
            return httpx2.Response(200, headers=headers, json=body)
        choices: list[dict[str, Any]] = [
            {"index": 0, "delta": {"content": token}} for token in _TOKEN.findall(text)
        ]
        choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
        chunks = (
            envelope | {"object": "chat.completion.chunk", "choices": [one]} for one in choices
        )
        events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
        headers["content-type"] = "text/event-stream"
        return httpx2.Response(200, headers=headers, content=events.encode())


def figures(folder: Path, quick: bool) -> Iterator[Figure]:
    turns, whole, streamed = 10 if quick else 200, folder / "a.parquet", folder / "b.parquet"
    (conversation := Conversation(turns, streamed=False)).record(whole)
    Conversation(turns, streamed=True).record(streamed)
    size = partial(Figure, unit="bytes")
    yield size(
        work=f"{turns} turns over HTTP: `full` bundle",
        ours=whole.stat().st_size,
        peer="the requests",
        theirs=conversation.sent,
        most=110 << 10,
    )
    yield size(
        work=f"{turns} turns over HTTP: streamed",
        ours=streamed.stat().st_size,
        peer="not streamed",
        theirs=whole.stat().st_size,
        most_ratio=2,
    )
    bare, recorded = best_of(
        1 if quick else 3,
        lambda: cpu_seconds(Conversation(turns, streamed=False).talk) / turns,
        lambda: cpu_seconds(partial(Conversation(turns, streamed=False).record, whole)) / turns,
    )
    yield Figure(
        work=f"{turns} turns over HTTP: recording a call",
        ours=recorded,
        peer="a bare mock",
        theirs=bare,
    )
    for length in (turns, 2 * turns):
        conversation = Conversation(length, streamed=False)
        tracemalloc.start()
        with spanlock.record():
            conversation.talk()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield Figure(
            work=f"{length} turns over HTTP: peak memory",
            ours=peak,
            peer="the requests",
            theirs=conversation.sent,
            unit="memory",
        )
