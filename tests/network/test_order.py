"""Which changes in the order of requests fail, and which are luck."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import requests

import spanlock
from support.provider import Reply, captured, chat, offline, refusal, replayed, user


@pytest.fixture
def doing(service):
    """Each word is a call: to the model, to moderation, a read or a write. `a|b` overlap."""
    meeting = threading.Barrier(2)

    def script(request):
        if b"together" in request.body:
            meeting.wait(30)
        return chat("Yes.") if "chat" in request.path else {}

    def do(word):
        if "|" in word:
            with ThreadPoolExecutor(2) as pool:
                [*pool.map(do, (f"{one}-together" for one in word.split("|")))]
        elif word.startswith("ask"):
            body = {"model": "m", "messages": user(word)}
            requests.post(f"{service.url}/v1/chat/completions", json=body)
        elif word.startswith("check"):
            sdk = {"user-agent": "OpenAI/Python 1"}
            requests.post(f"{service.url}/v1/moderations", json={"input": word}, headers=sdk)
        else:
            requests.request("GET" if word.startswith("read") else "POST", f"{service.url}/{word}")

    service.script = script
    return lambda words: lambda: [*map(do, words.split())]


@pytest.mark.parametrize(
    ("before", "after", "options"),
    [
        ("ask send", "send ask", {}),
        ("send ask", "ask send", {}),
        ("check send", "send check", {}),
        ("send pay ask", "send ask pay", {}),
        ("ask1|ask2 check ask", "ask1|ask2 ask check", {}),
        ("check ask", "ask check", {"unordered": "search"}),
        ("read1 read2 send", "read2 send read1", {}),
        ("read1 read2 send", "read1 send read2", {}),
    ],
)
def test_a_call_that_changed_places_in_its_thread(before, after, options, doing, service, tmp_path):
    bundle, _ = offline(doing(before), service, tmp_path, **options)
    assert ", then " in refusal(bundle, doing(after), service, **options)


@pytest.mark.parametrize(
    ("before", "after", "options"),
    [
        ("ask read", "read ask", {}),
        ("ask send", "send ask", {"unordered": "localhost"}),
        ("ask check", "check ask", {"unordered": "moderations"}),
        ("check1|ask", "ask|check1", {}),
    ],
)
def test_one_whose_place_is_free(before, after, options, doing, service, tmp_path):
    bundle, _ = offline(doing(before), service, tmp_path, **options)
    replayed(bundle, doing(after), service, pin="network", **options)


def test_the_calls_of_two_tasks_go_in_any_order(doing, service, tmp_path):
    def work(*words):
        with ThreadPoolExecutor(1) as pool:
            return len([*pool.map(lambda word: doing(word)(), words)])

    bundle, _ = offline(partial(work, "ask", "send"), service, tmp_path)
    replayed(bundle, partial(work, "send", "ask"), service, pin="network")


def test_a_write_may_follow_a_retry_or_come_between_its_attempts_as_it_did(doing, service):
    def run(words, *statuses):
        service.gives(*(Reply({}, status) for status in statuses))
        return captured(doing(words), network=True)[0]

    assert spanlock.compare(run("pay ship", 200, 200), run("pay pay ship", 503, 200, 200))
    between = run("pay ship pay read1 read2", 503, 200, 200, 200, 200)
    assert spanlock.compare(between, run("pay ship pay read2 read1", 503, 200, 200, 200, 200))


def test_a_write_while_a_response_is_still_open_is_in_order(service):
    def run(is_left_open):
        def work():
            first = requests.post(f"{service.url}/first", stream=is_left_open)
            requests.post(f"{service.url}/second")
            requests.get(f"{service.url}/{'ab'[is_left_open]}")
            requests.get(f"{service.url}/{'ba'[is_left_open]}")
            return first.content

        return captured(work, network=True)[0]

    assert spanlock.compare(run(False), run(True))


def test_calls_to_providers_that_never_overlap_keep_their_order(doing, service, tmp_path):
    def work(*words):
        with ThreadPoolExecutor(1) as pool:
            return [pool.submit(doing(word)).result() for word in words]

    bundle, _ = offline(partial(work, "check", "ask"), service, tmp_path)
    assert ", then " in refusal(bundle, partial(work, "ask", "check"), service)
