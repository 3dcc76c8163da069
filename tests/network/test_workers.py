"""The order of writes that different threads or tasks make counts wherever it is no luck."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypedDict

import httpx
import pytest
import requests
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

from support.provider import offline, refusal, replayed


async def post(url):
    async with httpx.AsyncClient(verify=False) as client:
        await client.post(url)


async def later(url, seconds):
    await asyncio.sleep(seconds)
    await post(url)


async def to_thread(urls):
    for url in urls:
        await asyncio.to_thread(requests.post, url)


async def tasks(urls):
    for url in urls:
        await asyncio.create_task(post(url))


async def in_one_of_two_branches(urls):
    await asyncio.gather(to_thread(urls), post(f"{min(urls)}/beside"))


async def after_two_branches(urls):
    await asyncio.gather(post(f"{min(urls)}/one"), post(f"{min(urls)}/other"))
    await tasks(urls)


async def in_one_of_two_tools(urls):
    @tool
    async def settle():
        """Settle."""
        await tasks(urls)

    await asyncio.gather(settle.ainvoke({}), post(f"{min(urls)}/beside"))


async def graph_nodes(urls):
    graph, before = StateGraph(TypedDict("State", {"n": int})), START
    for number, url in enumerate(urls):

        async def node(state, url=url):
            await post(url)

        graph.add_node(str(number), node).add_edge(before, before := str(number))
    await graph.compile().ainvoke({"n": 0})


def loops(urls):
    for url in urls:
        asyncio.run(post(url))


def pool_work(urls):
    with ThreadPoolExecutor(2) as pool:
        for url in urls:
            pool.submit(requests.post, url).result()


def threads(urls):
    for url in urls:
        (thread := threading.Thread(target=requests.post, args=(url,))).start()
        thread.join()


def doing(how, service, *paths):
    def work():
        if asyncio.iscoroutine(begun := how([service.url + path for path in paths])):
            asyncio.run(begun)

    return work


IN_TURN = (to_thread, tasks, in_one_of_two_branches, in_one_of_two_tools, after_two_branches)


@pytest.mark.parametrize("how", [*IN_TURN, graph_nodes, loops, pool_work, threads])
def test_writes_that_were_each_waited_for_keep_their_order(how, service, tmp_path):
    bundle, _ = offline(doing(how, service, "/reserve", "/charge"), service, tmp_path)
    told = refusal(bundle, doing(how, service, "/charge", "/reserve"), service)
    assert "POST http://localhost/reserve, then POST http://localhost/charge" in told


async def gathered(delays, urls):
    await asyncio.gather(*map(later, urls, delays))


async def left_to_run(delays, urls):
    task = asyncio.create_task(later(urls[0], delays[0]))
    await later(urls[1], delays[1])
    await task


async def handed_out(delays, urls):
    """A session's writer starts a task for each message, whoever it is from."""
    queue, started = asyncio.Queue(), []

    async def writer():
        for _ in urls:
            started.append(asyncio.create_task(post(await queue.get())))

    async def send(url, delay):
        await asyncio.sleep(delay)
        await queue.put(url)

    session = asyncio.create_task(writer())
    await post(f"{urls[0]}/first")
    await asyncio.gather(session, *map(send, urls, delays))
    await asyncio.gather(*started)


def submitted_as_they_come(delays, urls):
    with ThreadPoolExecutor(2) as pool:
        futures = []
        for _, url in sorted(zip(delays, urls, strict=True)):
            futures.append(pool.submit(requests.post, url))
            time.sleep(max(delays))
        for future in futures:
            future.result()


@pytest.mark.parametrize("how", [gathered, left_to_run, handed_out, submitted_as_they_come])
def test_writes_that_only_happened_not_to_overlap_go_in_any_order(how, service, tmp_path):
    bundle, _ = offline(doing(partial(how, (0, 0.2)), service, "/a", "/b"), service, tmp_path)
    replayed(bundle, doing(partial(how, (0.2, 0)), service, "/a", "/b"), service, pin="network")
    assert [call.path for call in service.received[-2:]] == ["/a", "/b"]
