"""A whole offline test: loading its recording, the conversation, and the verdict.

It is the conversation of `pinned_call`, from its start, with a `standard` bundle. cassetter loads a
YAML cassette and matches method, address and JSON body. With the network pinned there are 20 model
calls, the bundle is `full`, and the other exchanges are small GETs and POSTs.

The floor has nothing of spanlock's: pyarrow reads the bundle, and the SDK talks to a bare mock.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cassetter
import httpx2
import openai
import pyarrow as pa
import pyarrow.parquet as pq

import spanlock
from benchmarks.figures import Figure
from benchmarks.pinned_call import TEXTS, converse, live_server, mock_client
from benchmarks.timing import best_of, cpu_seconds

_CASSETTER = "cassetter"
_SHORT = 3


def figures(folder: Path, quick: bool) -> Iterator[Figure]:
    with live_server() as url, httpx2.Client(base_url=url) as web:
        client = openai.OpenAI(api_key="none", base_url=url)
        for turns in (_SHORT,) if quick else (_SHORT, 20, 100):
            both = offline(partial(converse, client, turns), folder / str(turns), "model")
            ours, theirs = best_of(1 if quick else 600 // turns, *both)
            work = f"A whole offline test: {turns} turns"
            yield Figure(work=work, ours=ours, peer=_CASSETTER, theirs=theirs, most_ratio=1)

        _, taped = offline(partial(converse, client, _SHORT), folder / "short", "model")
        floor, theirs = best_of(
            1 if quick else 200, partial(_floor, folder / "short.parquet"), taped
        )
        work = f"A whole offline test: {_SHORT} turns' floor, without spanlock"
        yield Figure(work=work, ours=floor, peer=_CASSETTER, theirs=theirs)

        turns, few = (2, 4) if quick else (20, 100)
        small, large = (
            offline(partial(browse, client, web, turns, count), folder / f"web{count}", "network")
            for count in (few, 10 * few)
        )
        ours, theirs, tenfold = best_of(1 if quick else 10, *small, large[0])
        work = f"A whole offline test: {turns} turns and {{:,}} exchanges"
        yield Figure(work=work.format(few), ours=ours, peer=_CASSETTER, theirs=theirs, most_ratio=1)
        yield Figure(
            work=work.format(10 * few), ours=tenfold, peer=str(few), theirs=ours, most_ratio=12
        )


def _floor(bundle: Path) -> float:
    client = mock_client(_SHORT)

    def test() -> None:
        file = pq.ParquetFile(pa.BufferReader(bundle.read_bytes()), pre_buffer=False)
        file.read(use_threads=False)
        converse(client, _SHORT)

    return cpu_seconds(test)


def browse(client: openai.OpenAI, web: httpx2.Client, turns: int, exchanges: int) -> None:
    """After each model call, a tool fetches pages and searches in turn."""
    messages: list[Any] = []
    for turn in range(turns):
        messages.append({"role": "user", "content": TEXTS[2 * turn]})
        answer = client.chat.completions.create(model="m", messages=messages).choices[0].message
        messages.append({"role": "assistant", "content": answer.content})
        for page in range(turn * exchanges // turns, (turn + 1) * exchanges // turns):
            if page % 2:
                found = web.post("/search", json={"page": page, "query": TEXTS[turn][:50]})
            else:
                found = web.get("/pages", params={"page": page})
            assert found.json()["page"] == page


def offline(
    test: Callable[[], object], stem: Path, pin: str
) -> tuple[Callable[[], float], Callable[[], float]]:
    """Records the test with each, and gives what times it under spanlock and under cassetter."""
    bundle, network = stem.with_suffix(".parquet"), pin == "network"
    taped = partial(
        cassetter.use_cassette, stem.with_suffix(".yaml"), match_on=["method", "uri", "json_body"]
    )
    with spanlock.record(network=network) as recording:
        test()
    spanlock.save(recording.run, bundle, "full" if network else "standard")
    with taped(record_mode="all"):
        test()

    def pinned() -> None:
        with spanlock.replay(bundle, pin=pin):
            test()

    def from_cassette() -> None:
        with taped(record_mode="none"):
            test()

    return partial(cpu_seconds, pinned), partial(cpu_seconds, from_cassette)
