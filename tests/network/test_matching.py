"""Which recorded exchange answers a request, and what fails a block."""

import asyncio
import socket
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count, islice

import httpx
import pytest
import requests
from aiohttp import test_utils, web
from openai import OpenAI
from opentelemetry import trace

import spanlock
from support.provider import (
    Provider,
    Reply,
    captured,
    chat,
    offline,
    refusal,
    replayed,
    stored,
    user,
)


def getting(service, *targets):
    """As a tool would, which swallows its errors."""

    def work():
        answers = []
        for target in targets:
            method, _, path = target.rpartition(" ")
            with suppress(requests.RequestException):
                answers.append(requests.request(method or "GET", service.url + path).json())
        return answers

    return work


def test_a_tool_runs_and_its_request_and_the_model_are_answered(service, tmp_path):
    service.script = lambda request: chat("Go.") if "chat" in request.path else {"sky": "clear"}
    client, seen = OpenAI(base_url=service.url, api_key="none"), []

    @spanlock.tool
    def weather(city):
        seen.append(requests.get(f"{service.url}/weather", {"city": city}).json())

    def agent():
        weather("Oslo")
        return client.chat.completions.create(model="m", messages=user(str(seen[-1]))).choices[0]

    bundle, _ = offline(agent, service, tmp_path)
    assert seen == [{"sky": "clear"}] * 2
    with spanlock.replay(bundle, "network") as block:
        agent()
    assert block.result.pinned == ["model m (1 call)", "localhost (1 request)"]
    assert block.result.live == ["weather (1 call)"] and "subprocesses" in block.result.report

    replayed(bundle, agent, service, pin=("network", "weather"))
    assert len(seen) == 3
    with spanlock.replay(bundle, "model"):
        agent()
    assert service.received[-1].path == "/weather?city=Oslo"


@pytest.mark.parametrize(
    ("targets", "told"),
    [
        (("/a?city=Oslo", "/b?city=Bergen&days=3"), 'request.query.days, word 0: "2" -> "3"'),
        (("/a?city=Oslo", "/b?city=Bergen"), "GET http://localhost/b?days=2&city=Bergen"),
        (("/a?city=Oslo", "/c?city=Bergen&days=2"), '"b" -> "c"'),
        (("/a?city=Oslo", "DELETE /b?city=Bergen&days=2"), '"GET" -> "DELETE"'),
        (("/a?city=Oslo", "/a?city=Oslo", "/b?city=Bergen&days=2"), "one call too many"),
        (("/a?city=Oslo",), "one call too few"),
    ],
)
def test_a_changed_extra_or_missing_request_fails_the_block(targets, told, service, tmp_path):
    bundle, _ = offline(
        getting(service, "/a?city=Oslo", "/b?days=2&city=Bergen"), service, tmp_path
    )
    assert told in refusal(bundle, getting(service, *targets), service)


def test_reads_go_in_any_order_and_writes_do_not(service, tmp_path):
    bundle, _ = offline(getting(service, "/a", "/b", "POST /pay"), service, tmp_path)
    replayed(bundle, getting(service, "/b", "/a", "POST /pay"), service, pin="network")
    early = getting(service, "/a", "POST /pay", "/b")
    assert "then GET http://localhost/b" in refusal(bundle, early, service)
    replayed(bundle, early, service, pin="network", unordered="localhost")
    bundle, _ = offline(early, service, tmp_path)
    assert "then POST" in refusal(bundle, getting(service, "/a", "/b", "POST /pay"), service)


def test_repeated_requests_get_their_own_responses_in_turn(service, tmp_path):
    numbers = count()
    service.script = lambda request: {"n": next(numbers)}
    _, got = offline(getting(service, "/n", "/n", "POST /n", "/n"), service, tmp_path)
    assert [answer["n"] for answer in got] == [0, 1, 2, 3]


def test_retries_are_replayed_without_their_pauses_and_are_counted(service, tmp_path):
    service.gives(Reply({}, 503))

    def trying(times, pause):
        def work():
            for attempt in range(times):
                time.sleep(pause if attempt else 0)
                with suppress(requests.RequestException):
                    requests.post(service.url)

        return work

    bundle, _ = offline(trying(3, 0), service, tmp_path)
    replayed(bundle, trying(3, 3600), service, pin="network")
    assert "too many" in refusal(bundle, trying(4, 0), service)
    assert "2 times" in refusal(bundle, trying(2, 0), service)


def test_concurrent_requests_finish_as_they_did(service, tmp_path):
    service.script = lambda request: time.sleep(int(request.path[1:]) / 8) or {"is": request.path}

    async def race():
        async with httpx.AsyncClient(verify=False) as client:
            calls = [asyncio.create_task(client.post(f"{service.url}/{n}")) for n in (2, 0, 1)]
            return [(await call).json() for call in asyncio.as_completed(calls)]

    def in_threads():
        with ThreadPoolExecutor(4) as pool:
            return list(
                pool.map(lambda n: requests.post(f"{service.url}/0{'0' * n}").json(), range(12))
            )

    offline(lambda: asyncio.run(race()), service, tmp_path)
    offline(in_threads, service, tmp_path)


@pytest.mark.parametrize(
    "option",
    [
        {"mask": "uuid"},
        {"ignore": "request.body.id"},
        {"mask": {"localhost.request.body.id": "uuid"}},
    ],
)
def test_masks_and_ignore_apply_to_requests(option, service, tmp_path):
    def work(amount=5):
        requests.post(service.url, json={"id": str(uuid.uuid4()), "amount": amount})

    bundle, _ = offline(work, service, tmp_path, **option)
    assert 'mask={"localhost.request.body.id": "uuid"}' in refusal(bundle, work, service)
    assert "body.amount" in refusal(bundle, lambda: work(6), service, **option)


def test_a_server_of_the_tests_own_may_move_or_stay_live(service, tmp_path):
    moved = Provider()
    bundle, live = offline(getting(service, "/a"), service, tmp_path)
    assert replayed(bundle, getting(moved, "/a"), moved, pin="network") == live

    def both():
        return getting(service, "/a")(), len(getting(moved, "/b")())

    for host in ("127.0.0.1", "localhost"):
        offline(both, service, tmp_path, allow=f"{host}:{moved.server_port}")
    assert len(moved.received) == 4
    moved.stop()


def test_other_connections_are_refused_and_mocks_are_left_alone(service, tmp_path):
    mock = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200)))
    bundle, _ = offline(
        lambda: mock.get(f"http://x/{uuid.uuid4()}") and getting(service, "/a")(), service, tmp_path
    )

    def connect():
        with suppress(OSError):
            socket.create_connection(service.server_address).close()
        getting(service, "/a")()

    address = f"127.0.0.1:{service.server_port}"
    assert f'allow="{address}"' in refusal(bundle, connect, service)

    def in_a_new_thread():
        (thread := threading.Thread(target=connect)).start()
        thread.join()

    assert f'allow="{address}"' in refusal(bundle, in_a_new_thread, service)


def test_telemetry_is_neither_counted_nor_sent(service):
    bundle, _ = captured(getting(service, "/a", "POST /v1/traces/ingest"), network=True)
    for times in (0, 2):
        work = getting(service, "/a", *["POST /v1/traces/ingest"] * times)
        replayed(bundle, work, service, pin="network")


def test_what_a_library_fetches_at_its_first_use_may_come_or_not(service, tmp_path):
    prices = "/BerriAI/litellm/main/model_prices_and_context_window.json"
    providers = "/api/models/a/b?expand=inferenceProviderMapping"
    first, _ = captured(getting(service, prices, providers, "/a"), network=True)
    replayed(first, getting(service, "/a"), service, pin="network")

    def work():
        getting(service, "/a")()
        return [requests.get(service.url + path).status_code for path in (prices, providers)]

    assert replayed(first, work, service, pin="network") == [404, 200]
    later, _ = captured(getting(service, "/a"), network=True)
    assert "/api/models/a/b" in refusal(later, work, service)


def test_live_runs_are_compared_by_request_and_strictly_by_response(service, tmp_path):
    def run(target, sky):
        service.gives({"sky": sky})
        return captured(getting(service, target), network=True)[0]

    bundle = stored(run("/a?city=Oslo", "clear"), tmp_path)
    verdicts = [
        spanlock.compare(bundle, run(target, sky), mode).verdict
        for target, sky in (("/a?city=Oslo", "clear"), ("/a?city=Oslo", "grey"), ("/a", "clear"))
        for mode in ("strict", "semantic")
    ]
    assert verdicts == ["match", "match", "diverged", "match", "diverged", "diverged"]


def test_a_bundle_that_cannot_answer_says_what_to_record(service, tmp_path):
    @spanlock.tool
    def look():
        return getting(service, "/a")()

    with pytest.raises(spanlock.SpanlockError, match=r"record\(network=True\)"):
        replayed(captured(look)[0], look, service, pin="network")
    with pytest.raises(spanlock.SpanlockError, match="content=full"):
        replayed(stored(captured(look, network=True)[0], tmp_path), look, service, pin="network")


def test_a_tool_named_network_keeps_the_word(service):
    ran = []

    @spanlock.tool
    def network():
        ran.append(1)

    @spanlock.tool
    def other():
        return getting(service, "/a")()

    run, _ = captured(lambda: (network(), other()))
    with spanlock.replay(run, "network"):
        network(), other()
    assert (len(ran), len(service.received)) == (1, 2)


def test_unpinned_tools_run_and_may_connect(service):
    ran = []

    @spanlock.tool
    def pay():
        ran.append("pay")

    @spanlock.tool
    def ask():
        return getting(service, "/ok")()

    run, _ = captured(lambda: (ask(), pay()))
    with spanlock.replay(run, unpinned=["ask"]) as block:
        ask(), pay()
    assert (ran, len(service.received), block.result.live) == (["pay"], 2, ["ask (1 call)"])
    for options, told in (
        ({"unpinned": "aks"}, "ask, pay"),
        ({"pin": "model", "unpinned": "ask"}, "Add 'tools' to pin="),
    ):
        with pytest.raises(spanlock.SpanlockError, match=told), spanlock.replay(run, **options):
            pass


def test_a_miss_in_a_tool_that_nothing_traces_is_reported_before_its_result(service, tmp_path):
    call = {"id": "call_1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    service.gives(chat(None, "tool_calls", tool_calls=[call]), {"sky": "clear"}, chat("Go."))
    client = OpenAI(base_url=service.url, api_key="none")

    def agent(city):
        ask = lambda messages: client.chat.completions.create(model="m", messages=messages)  # noqa: E731
        asked = ask(user("Well?")).choices[0].message
        result = str(getting(service, f"/sky?city={city}")())
        ask([*user("Well?"), asked, {"role": "tool", "tool_call_id": "call_1", "content": result}])

    bundle, _ = offline(lambda: agent("Oslo"), service, tmp_path)
    report = refusal(bundle, lambda: agent("Bergen"), service)
    assert 'localhost.request.query.city, word 0: "Oslo" -> "Bergen"' in report


def test_a_request_between_two_model_calls_is_named_before_the_prompt_that_it_spoils(
    service, tmp_path
):
    service.script = lambda request: chat("Hi.") if request.body else {"path": request.path}

    def work(units="m"):
        try:
            weather = requests.get(f"{service.url}/weather?units={units}").text
        except OSError as error:
            weather = str(error)
        asked = {"model": "m", "messages": user(weather)}
        return requests.post(f"{service.url}/v1/chat/completions", json=asked).status_code

    bundle, _ = offline(work, service, tmp_path)
    report = refusal(bundle, lambda: work("f"), service)
    assert 'query.units, word 0: "m" -> "f"' in report
    assert "localhost.request.query.units is f" in report


def test_a_miss_is_named_before_the_tool_call_that_it_leaves_unanswered(service, tmp_path):
    call = {"id": "c", "type": "function", "function": {"name": "research", "arguments": "{}"}}
    service.gives(chat(None, tool_calls=[call]), chat("Found."), chat("Done."))

    def say(*messages):
        asked = {"model": "m", "messages": messages}
        response = requests.post(f"{service.url}/v1/chat/completions", json=asked)
        return response.json()["choices"][0]["message"]

    def work(topic="tea"):
        asks, found = say(*user("Go.")), say(*user(f"Look into {topic}."))["content"]
        return say(*user("Go."), asks, {"role": "tool", "tool_call_id": "c", "content": found})

    bundle, _ = offline(work, service, tmp_path)
    assert '"tea" -> "coffee"' in refusal(bundle, lambda: work("coffee"), service)


def related(text):
    """As Gmail takes a message."""
    body = f"--b\r\nContent-Type: message/rfc822\r\n\r\nTo: ann@example.com\r\n\r\n{text}\r\n--b--"
    return {"data": body, "headers": {"content-type": "multipart/related; boundary=b"}}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"json": {"to": "Ann"}}, {"data": {"to": "Ann"}}),
        ({"json": {"to": "Ann"}}, {"data": '{"to": "Ann"}'}),
        ({"path": "/projects/a%2Fb"}, {"path": "/projects/a/b"}),
        ({"path": "/caf%E9"}, {"path": "/caf%E8"}),
        *(
            ({"headers": {name: "one"}}, {"headers": {name: "other"}})
            for name in ("Accept", "X-User-Id", "x-amz-copy-source", "x-amz-acl", "Dropbox-API-Arg")
        ),
        ({"files": {"raw": (None, b"\xff")}}, {"files": {"raw": (None, b"\xfe")}}),
        (related("Yes."), related("No.")),
        [{"data": "<a/>", "headers": {"content-type": kind}} for kind in ("text/xml", "text/html")],
        ({"path": "/?order=ord_1a2b3c4d5e6f7a8b"}, {"path": "/?order=ord_1a2b3c4d5e6f7a8c"}),
        ({"path": "/?key=monkey"}, {"path": "/?key=donkey"}),
        ({"json": {"key": "reports/2024/march.csv"}}, {"json": {"key": "reports/2024/april.csv"}}),
        ({"json": {"grant_type": "viewer"}}, {"json": {"grant_type": "owner"}}),
        ({"path": "/roles?grant_type=viewer"}, {"path": "/roles?grant_type=owner"}),
        ({"path": "/runs/batch", "json": [1]}, {"path": "/runs/batch", "json": [2]}),
    ],
)
def test_requests_that_a_server_tells_apart_do_not_match(before, after, service, tmp_path):
    def sending(path="/", **options):
        def work():
            getting(service, "/a")()
            with suppress(requests.RequestException):
                requests.post(service.url + path, **options)

        return work

    bundle, _ = offline(sending(**before), service, tmp_path)
    assert "DIVERGENCE" in refusal(bundle, sending(**after), service)


def test_a_server_inside_the_block_may_answer_its_own_test_client(service, tmp_path):
    async def talk():
        async def echo(request):
            await (peer := web.WebSocketResponse()).prepare(request)
            await peer.send_str(await peer.receive_str())
            return peer

        (app := web.Application()).router.add_get("/", echo)
        async with test_utils.TestClient(test_utils.TestServer(app)) as client:
            await (peer := await client.ws_connect("/")).send_str("Hi.")
            return await peer.receive_str()

    offline(lambda: (asyncio.run(talk()), getting(service, "/a")()), service, tmp_path)


def test_a_run_that_ends_in_its_recorded_error_is_still_judged(service, tmp_path):
    def work(*targets):
        getting(service, *targets)()
        raise LookupError

    with pytest.raises(LookupError), spanlock.record(network=True) as recording:
        work("/a", "POST /undo")
    with pytest.raises(LookupError):
        replayed(recording.run, lambda: work("/a", "POST /undo"), service, pin="network")
    assert "too few" in refusal(recording.run, lambda: work("/a"), service)


def test_a_request_too_many_is_found_behind_many_that_only_scrubbing_sets_apart(service):
    def run(count, **options):
        work = lambda: [  # noqa: E731
            requests.post(service.url, json={"card": "4242"}) for _ in range(count)
        ]
        return captured(work, network=True, **options)[0]

    assert spanlock.compare(run(21, scrub="card"), run(21))
    assert not spanlock.compare(run(20, scrub="card"), run(21))


def test_effects_name_the_writes_that_they_leave_out(service):
    def run(*paths):
        work = spanlock.tool(name="work")(getting(service, *paths))
        return captured(work, network=True)[0]

    old, new = run("/a"), run("/a", "POST /b")
    assert "what localhost sent" in spanlock.compare(old, new, "effects").report
    assert "what localhost sent" not in spanlock.compare(old, old, "effects").report


def test_where_no_tool_shows_the_requests_that_write_are_the_effects(service):
    def run(*amounts, query="a"):
        def work():
            httpx.post(f"{service.url}/search", json={"query": query})
            for amount in amounts:
                httpx.get(f"{service.url}/{uuid.uuid4()}")
                httpx.post(f"{service.url}/refunds", json={"amount": amount})

        return captured(work, network=True)[0]

    def report(other, **options):
        return spanlock.compare(run(20, 5), other, "effects", **options).report

    assert "MATCH" in report(run(5, 20)) and "3 effects" in report(run(5, 20))
    assert "changed effect localhost/refunds" in report(run(200, 5))
    assert "missing effect localhost/refunds" in report(run(5))
    assert "extra effect localhost/refunds" in report(run(20, 20, 5))
    assert 'read_only=["localhost/search"]' in report(run(20, 5, query="b"))
    assert "2 effects" in report(run(20, 5, query="b"), read_only="localhost/search")


def test_a_request_is_made_by_a_span_that_is_not_current_though_the_clock_shows_a_tie(service):
    tracer = trace.get_tracer("openinference.instrumentation.langchain")
    tool = {"openinference.span.kind": "TOOL", "tool.name": "look_up", "input.value": "{}"}

    def work():
        now = time.time_ns()
        with trace.get_tracer("app").start_as_current_span("request", start_time=now):
            span = tracer.start_span("look_up", attributes=tool, start_time=now)
            httpx.get(service.url)
            span.end()

    run, _ = captured(work, network=True)
    assert [run.steps[exchange.parent].name for exchange in run.exchanges] == ["look_up"]


def test_requests_tell_whether_a_tool_that_only_messages_show_did_its_work(service):
    call = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": "{}"}}

    def run(status=200, *, waits=False, searches=0):
        def work():
            ask = partial(
                OpenAI(base_url=service.url, api_key="none").chat.completions.create, model="m"
            )
            service.gives(
                chat(None, "tool_calls", tool_calls=[call]),
                *[{}] * searches,
                Reply({}, status),
                chat("Done."),
            )
            messages = [*user("Go"), ask(messages=user("Go")).choices[0].message]
            if not waits:
                for path in ["search"] * searches + ["refunds"]:
                    httpx.post(f"{service.url}/{path}")
                ask(messages=[*messages, {"role": "tool", "tool_call_id": "c", "content": "Sent."}])

        return captured(work, network=True)[0]

    def report(old, new):
        return spanlock.compare(old, new, "effects").report

    assert "MATCH" in report(run(searches=1), run()) and "MATCH" in report(run(500), run(500))
    assert "it fails with 500" in report(run(), run(500))
    assert "missing effect localhost/refunds" in report(run(), run(waits=True))
    assert "extra effect localhost/refunds" in report(run(waits=True), run())


@pytest.mark.parametrize("failure", [Reply({}, 503), Reply({}, 400), Reply({}, 307), None])
@pytest.mark.parametrize("options", [{}, {"pin_prompts": False}, {"mode": "effects"}])
def test_a_failing_write_is_sent_as_often_as_it_was(failure, options, service, tmp_path):
    service.gives(failure)
    tries = [getting(service, *["POST /pay"] * times) for times in (2, 1, 3)]
    bundle, _ = offline(tries[0], service, tmp_path, **options)
    assert all("DIVERGENCE" in refusal(bundle, other, service, **options) for other in tries[1:])


def test_a_write_must_not_overtake_the_retry_of_another(service, tmp_path):
    service.gives(Reply({}, 503), {}, {})
    bundle, _ = offline(getting(service, "POST /pay", "POST /pay", "POST /ship"), service, tmp_path)
    early = getting(service, "POST /pay", "POST /ship", "POST /pay")
    assert "then POST http://localhost/pay" in refusal(bundle, early, service)
    service.gives(Reply({}, 503), {}, {})
    offline(early, service, tmp_path)


@pytest.mark.parametrize("then", [409, 200])
def test_a_write_that_timed_out_is_an_effect_whatever_came_of_its_retry(then, service):
    def run(*timeouts):
        def work():
            requests.post(f"{service.url}/notes")
            for timeout in timeouts:
                with suppress(requests.Timeout):
                    requests.post(
                        f"{service.url}/refunds",
                        timeout=timeout,
                        headers={"x-timeout": str(timeout)},
                    )

        return captured(work, network=True)[0]

    def script(request):
        if request.headers.get("x-timeout") == "0.05":
            service.never.wait(30)
        return Reply({}, then if "refunds" in request.path else 200)

    service.script = script
    usual = run(30) if then == 200 else run()
    assert spanlock.compare(usual, run(30), "effects")
    assert (
        "extra effect localhost/refunds" in spanlock.compare(usual, run(0.05, 30), "effects").report
    )


def test_an_only_write_that_comes_or_goes_is_an_effect(service):
    reads, writes = (
        captured(getting(service, *targets), network=True)[0] for targets in (["/a"], ["POST /a"])
    )
    assert "extra effect localhost/a" in spanlock.compare(reads, writes, "effects").report
    assert "missing effect localhost/a" in spanlock.compare(writes, reads, "effects").report


def test_a_run_that_kept_no_network_is_compared_without_it(service):
    work = lambda: (spanlock.tool(name="f")(lambda: 1)(), getting(service, "POST /a")())  # noqa: E731
    kept, unkept = (captured(work, network=network)[0] for network in (True, False))
    for mode in ("strict", "effects"):
        assert spanlock.compare(kept, unkept, mode) and spanlock.compare(unkept, kept, mode)


def test_a_host_that_is_ignored_or_now_allowed_is_not_missed(service, tmp_path):
    def work(*targets):
        return spanlock.tool(name="f")(lambda: 1)(), len(getting(service, *targets)()) * 0

    bundle, _ = offline(partial(work, "POST /a"), service, tmp_path)
    for option in ("ignore", "allow"):
        replayed(bundle, work, service, pin="network", **{option: "localhost"})


def test_equal_requests_may_get_each_others_responses_but_not_one_twice(service):
    def run(*numbers):
        service.gives(*({"n": number} for number in numbers))
        return captured(getting(service, *["/n"] * len(numbers)), network=True)[0]

    assert spanlock.compare(run(1, 2), run(2, 1))
    assert not spanlock.compare(run(1, 2), run(1, 1))
    assert spanlock.compare(run(1, 2), run(1, 3), "semantic")
    assert not spanlock.compare(run(1, 2), run(1), "semantic")
    assert not spanlock.compare(run(1), run(1, 2), "semantic")


def test_only_the_requests_inside_a_pinned_tool_are_spared(service, tmp_path):
    pinned = spanlock.tool(name="pinned")(getting(service, "POST /a"))

    def work(*targets):
        return pinned(), spanlock.tool(name="runs")(lambda: getting(service, *targets)()[:0])()

    bundle, _ = offline(partial(work, "POST /b"), service, tmp_path)
    pin = ("network", "pinned")
    replayed(bundle, partial(work, "POST /b"), service, pin=pin)
    assert "too few" in refusal(bundle, work, service, pin=pin)
    assert "DIVERGENCE" in refusal(bundle, partial(work, "POST /b", "POST /a"), service, pin=pin)


def test_a_request_with_a_scrubbed_field_is_answered_and_still_compared(service, tmp_path):
    def work(amount=5):
        with suppress(requests.RequestException):
            return requests.post(service.url, json={"card": "4242 1", "amount": amount}).json()

    run, live = captured(work, network=True, scrub="card")
    bundle = stored(run, tmp_path, "full")
    assert replayed(bundle, work, service, pin="network") == live
    assert "body.amount" in refusal(bundle, partial(work, 6), service)


def test_reading_more_of_a_response_than_was_recorded_fails(service, tmp_path):
    service.gives(Reply(pieces=[b"one", service.never]))

    def work(pieces=1):
        with requests.get(service.url, stream=True) as response, suppress(OSError):
            return [*islice(response.iter_content(None), pieces)]

    bundle, _ = offline(work, service, tmp_path)
    assert "waits for more" in refusal(bundle, partial(work, 2), service)


def test_a_response_that_one_run_left_unread_is_not_compared(service):
    left, read = (
        captured(
            lambda stream=stream: requests.get(service.url, stream=stream).close(), network=True
        )[0]
        for stream in (True, False)
    )
    assert spanlock.compare(left, read) and spanlock.compare(read, left)


def test_an_idempotency_key_counts_by_being_there(service, tmp_path):
    def paying(*names):
        with suppress(requests.RequestException):
            requests.post(service.url, headers={name: str(uuid.uuid4()) for name in names})

    bundle, _ = offline(partial(paying, "Idempotency-Key"), service, tmp_path)
    assert "idempotency-key" in refusal(bundle, paying, service)


def test_a_tool_that_writes_less_is_not_said_to_leave_the_effects_unchanged(service, tmp_path):
    def settling(*targets):
        return spanlock.tool(name="settle")(lambda: getting(service, *targets)() and None)

    bundle, _ = offline(settling("/a", "POST /credit", "POST /close"), service, tmp_path)
    assert "write something else" in refusal(bundle, settling("/a", "POST /credit"), service)
    assert "unchanged" in refusal(bundle, settling("POST /credit", "POST /close"), service)


@pytest.mark.parametrize(
    ("header", "values", "counts"),
    [
        ("X-Branch", ("north", "south"), True),
        ("X-Guest-Id", ("G-7", "G-8"), True),
        ("X-Guest-Id", (str(uuid.UUID(int=1)), str(uuid.UUID(int=2))), True),
        ("X-Request-Id", ("1", "2"), False),
        ("X-Acme-OS", ("Linux", "MacOS"), False),
        ("X-Shop-Token", ("one", "two"), False),
        ("X-Admin-Pass", ("one", "two"), False),
        ("X-Entry", ("d41d8cd98f00b204", "9e107d9d372bb682"), False),
    ],
)
def test_a_header_of_the_applications_own(header, values, counts, service, tmp_path):
    def asking(value):
        with suppress(requests.RequestException):
            requests.get(service.url, headers={header: value})

    bundle, _ = offline(partial(asking, values[0]), service, tmp_path)
    if counts:
        assert header.lower() in refusal(bundle, partial(asking, values[1]), service)
    else:
        replayed(bundle, partial(asking, values[1]), service, pin="network")


def test_a_new_request_is_not_taken_for_an_edit_of_one_that_was_made(service, tmp_path):
    bundle, _ = offline(getting(service, "/bookings"), service, tmp_path)
    told = refusal(bundle, getting(service, "/bookings", "POST /cancel"), service)
    assert "POST http://localhost/cancel  (one call too many)" in told
