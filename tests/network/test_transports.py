"""What lies between a client and its socket is the application's code: transports and retries."""

import asyncio
import dataclasses
import http.client
import io
import json
import re
import socket
import time
from contextlib import closing, suppress
from functools import partial

import httpx
import httpx2
import pytest
import requests
import urllib3
from msgspec.structs import replace
from openai import AsyncOpenAI, OpenAI
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from spanlock import ReplayError, replay
from support.provider import Reply, captured, chat, offline, refusal, replayed, stored, user


def wrapping(library, edit=lambda request: request, tries=1):
    class Wrapper(library.BaseTransport, library.AsyncBaseTransport):
        def __init__(self):
            self.inner = library.HTTPTransport(verify=False)
            self.inner_async = library.AsyncHTTPTransport(verify=False)

        def handle_request(self, request):
            for _ in range(tries - 1):
                if (response := self.inner.handle_request(edit(request))).is_success:
                    return response
                response.read()
                time.sleep(0.001)
            return self.inner.handle_request(edit(request))

        async def handle_async_request(self, request):
            for _ in range(tries - 1):
                if (got := await self.inner_async.handle_async_request(edit(request))).is_success:
                    return got
                await got.aread()
            return await self.inner_async.handle_async_request(edit(request))

        def close(self):
            self.inner.close()

        async def aclose(self):
            await self.inner_async.aclose()

    return Wrapper()


@pytest.fixture(params=["httpx", "httpx2", "async httpx", "async httpx2"])
def post(request, service):
    library = httpx2 if request.param.endswith("2") else httpx

    async def post_async(transport):
        async with library.AsyncClient(transport=transport) as client:
            return (await client.post(f"{service.url}/pay", json={"sum": 5})).status_code

    def post(**options):
        transport = wrapping(library, **options)
        with suppress(library.TransportError):
            if request.param.startswith("async"):
                return asyncio.run(post_async(transport))
            with library.Client(transport=transport) as client:
                return client.post(f"{service.url}/pay", json={"sum": 5}).status_code

    return post


def editing(tenant="acme", path="/v2/pay", currency="EUR"):
    def edit(request):
        return type(request)(
            request.method,
            request.url.copy_with(path=path),
            headers={"x-tenant": tenant},
            json=json.loads(request.content) | {"currency": currency},
        )

    return edit


def test_what_a_transport_does_to_a_request_is_compared(post, service, tmp_path):
    bundle, _ = offline(partial(post, edit=editing()), service, tmp_path)
    for change in ({"tenant": "other"}, {"path": "/v3/pay"}, {"currency": "USD"}):
        (value,) = change.values()
        assert value[1:3] in refusal(bundle, partial(post, edit=editing(**change)), service)
    assert "request.url" in refusal(bundle, post, service)


def test_a_transports_retries_are_counted(post, service, tmp_path):
    service.gives(Reply({}, 503), Reply({}, 503), {})
    bundle, status = offline(partial(post, tries=3), service, tmp_path)
    assert status == 200 and "DIVERGENCE" in refusal(bundle, partial(post, tries=2), service)


def by_subclass(edit):
    class Transport(httpx.HTTPTransport):
        def handle_request(self, request):
            return super().handle_request(edit(request))

    return Transport(verify=False)


def by_closure(edit):
    inner = httpx.HTTPTransport(verify=False)

    class Transport(httpx.BaseTransport):
        def handle_request(self, request):
            return inner.handle_request(edit(request))

    return Transport()


def by_making_one(edit):
    class Transport(httpx.BaseTransport):
        def handle_request(self, request):
            return httpx.HTTPTransport(verify=False).handle_request(edit(request))

    return Transport()


def by_layers(edit):
    @dataclasses.dataclass
    class Router(httpx.BaseTransport):
        routes: dict

        def handle_request(self, request):
            return self.routes["*"].handle_request(request)

    return Router({"*": wrapping(httpx, edit)})


@pytest.mark.parametrize("made", [by_subclass, by_closure, by_making_one, by_layers])
def test_however_it_gets_at_the_real_one(made, service, tmp_path):
    def work(**change):
        client = httpx.Client(transport=made(editing(**change)))
        return client.post(service.url, json={}).json()

    bundle, _ = offline(work, service, tmp_path)
    assert '"EUR" -> "USD"' in refusal(bundle, partial(work, currency="USD"), service)


class Short(httpx.HTTPTransport):
    def handle_request(self, request):
        return httpx.Response(200, json=chat("Cached."))


def test_a_transport_may_hold_a_proxy_for_a_function(service, tmp_path):
    def work():
        transport = wrapping(httpx)
        transport.hook = type("Proxy", (), {"__module__": property(lambda _: "hooks")})()
        with httpx.Client(transport=transport) as client:
            return client.get(service.url).status_code

    assert offline(work, service, tmp_path)[1] == 200


def test_a_transport_that_now_drops_a_request_fails(service, tmp_path):
    def work(kind):
        requests.get(service.url)
        return httpx.Client(transport=kind(verify=False)).post(service.url).status_code

    bundle, _ = offline(partial(work, httpx.HTTPTransport), service, tmp_path)
    assert "too few" in refusal(bundle, partial(work, Short), service)


def ask(service, transport, text="Hi."):
    client = OpenAI(
        base_url=service.url,
        api_key="none",
        max_retries=0,
        http_client=httpx.Client(transport=transport),
    )
    return client.chat.completions.create(model="m", messages=user(text)).choices[0].message.content


def test_a_model_call_is_one_step_as_its_transport_sent_it(service, tmp_path):
    def work(model):
        def edit(request):
            body = json.loads(request.content) | {"model": model}
            headers = {k: v for k, v in request.headers.items() if k != "content-length"}
            return httpx.Request("POST", request.url, headers=headers, json=body)

        return ask(service, wrapping(httpx, edit, tries=2))

    service.gives(Reply({}, 503), chat("Hello."))
    bundle = stored(captured(partial(work, "large"))[0], tmp_path)
    assert [(step.name, step.result) for step in bundle.steps] == [("large", "Hello.")]
    assert replayed(bundle, partial(work, "large"), service) == "Hello."
    assert '"large" -> "small"' in refusal(bundle, partial(work, "small"), service, pin="model")


def test_a_model_call_that_a_transport_disguises_is_still_pinned(service, tmp_path):
    def disguise(request):
        return httpx.Request("POST", f"{service.url}/relay", json=[json.loads(request.content)])

    service.gives(chat("Hello."))
    work = partial(ask, service, wrapping(httpx, disguise))
    bundle = stored(captured(work)[0], tmp_path)
    assert replayed(bundle, work, service) == "Hello."
    assert '"Hi" -> "Ho"' in refusal(bundle, partial(work, "Ho."), service, pin="model")


def test_a_transport_that_answers_a_model_call_is_its_provider(service, tmp_path):
    service.gives(chat("Hello."))
    cached, real = (partial(ask, service, one) for one in (Short(), wrapping(httpx)))
    assert replayed(stored(captured(cached)[0], tmp_path), real, service) == "Cached."
    assert replayed(stored(captured(real)[0], tmp_path), cached, service) == "Hello."


class ByItsPool(httpx.HTTPTransport):
    def handle_request(self, request):
        headers = request.headers.raw
        got = self._pool.request("POST", str(request.url), headers=headers, content=request.read())
        return httpx.Response(got.status, headers=got.headers, content=got.content)


class BySocket(httpx.HTTPTransport):
    def handle_request(self, request):
        with closing(http.client.HTTPConnection(request.url.host, request.url.port)) as connection:
            connection.request("POST", request.url.path, request.read())
            return httpx.Response(200, json=json.load(connection.getresponse()))


class ByRelay(httpx.HTTPTransport):
    def handle_request(self, request):
        got = requests.post(str(request.url.join("/relay")), json=[json.loads(request.read())])
        return httpx.Response(200, json=got.json())


@pytest.mark.parametrize("kind", [ByItsPool, BySocket, ByRelay])
def test_a_transport_that_passes_its_real_one_by_reaches_no_provider(kind, service, tmp_path):
    service.gives(chat("Hello."))
    with kind(verify=False) as transport:
        work = partial(ask, service, transport)
        bundle = stored(captured(work)[0], tmp_path)  # This leaves a connection in the pool.
        assert "a custom transport" in refusal(bundle, work, service, pin="model")


def test_nor_does_an_async_one(service, tmp_path):
    class Transport(httpx.AsyncHTTPTransport):
        async def handle_async_request(self, request):
            headers, body = request.headers.raw, await request.aread()
            got = await self._pool.request("POST", str(request.url), headers=headers, content=body)
            return httpx.Response(got.status, headers=got.headers, content=got.content)

    async def work():
        async with httpx.AsyncClient(transport=Transport(verify=False)) as own:
            client = AsyncOpenAI(base_url=service.url, api_key="-", max_retries=0, http_client=own)
            await client.chat.completions.create(model="m", messages=user("Hi."))

    service.gives(chat("Hello."))
    bundle = stored(captured(lambda: asyncio.run(work()))[0], tmp_path)
    told = refusal(bundle, lambda: asyncio.run(work()), service, pin="model")
    assert "a custom transport" in told


@pytest.mark.parametrize("client", [requests, httpx])
@pytest.mark.parametrize("errand", ["token", "allowed"])
def test_a_transport_may_fetch_a_token_or_reach_an_allowed_host(client, errand, service, tmp_path):
    def edit(request):
        grant = {"grant_type": "client_credentials"} if errand == "token" else {}
        client.post(f"{service.url}/side", data=grant)
        return request

    def work():
        answer = ask(service, wrapping(httpx, edit))
        client.get(f"{service.url}/after")
        return answer

    service.gives(chat("Hello."))
    bundle = stored(captured(work)[0], tmp_path)
    service.received.clear()
    with replay(bundle, pin="model", allow=["localhost"] if errand == "allowed" else []):
        assert work() == "Hello."
    assert [request.path for request in service.received] == ["/side", "/after"]


def test_a_transports_log_and_what_it_sends_later_are_not_the_call(service, tmp_path):
    later = []

    async def report():
        await asyncio.sleep(0)
        async with httpx.AsyncClient(verify=False) as client:
            await client.post(f"{service.url}/usage")

    class Transport(httpx.AsyncHTTPTransport):
        async def handle_async_request(self, request):
            log.sendto(b"asking", log.getsockname())
            response = await super().handle_async_request(request)
            later.append(asyncio.create_task(report()))
            return response

    async def work():
        async with httpx.AsyncClient(transport=Transport(verify=False)) as own:
            client = AsyncOpenAI(base_url=service.url, api_key="-", http_client=own)
            await client.chat.completions.create(model="m", messages=user("Hi."))
        await later.pop()

    service.gives(chat("Hello."))
    with socket.socket(type=socket.SOCK_DGRAM) as log:
        log.bind(("127.0.0.1", 0))
        bundle = stored(captured(lambda: asyncio.run(work()))[0], tmp_path)
        service.received.clear()
        with replay(bundle, pin="model"):
            asyncio.run(work())
    assert [request.path for request in service.received] == ["/usage"]


def paying(url, retries, **options):
    def work():
        with requests.Session() as session:
            session.mount("http://", HTTPAdapter(max_retries=retries))
            try:
                return session.put(url, **options).status_code
            except requests.RequestException as error:
                return type(error), re.sub("0x\\w+", "", str(error))

    return work


def test_a_bundle_that_was_recorded_above_them_is_replayed_there(service, tmp_path):
    service.gives({})
    run, _ = captured(lambda: httpx.post(f"{service.url}/pay", json={}), network=True)
    older = dataclasses.replace(run, manifest=replace(run.manifest, attempts=False))
    client = httpx.Client(transport=wrapping(httpx, editing()))
    work = partial(client.post, f"{service.url}/pay", json={})
    assert replayed(stored(older, tmp_path, "full"), work, service, pin="network").is_success
    assert "request.url" in refusal(run, work, service)


@pytest.mark.parametrize("failure", [Reply({}, 503), None])
def test_a_retry_that_is_removed_or_shortened_fails(failure, service, tmp_path):
    service.gives(failure, failure, {})
    retry = Retry(2, status_forcelist=[503])
    bundle, status = offline(paying(service.url, retry), service, tmp_path)
    assert (status, len(service.received)) == (200, 3)
    replayed(bundle, paying(service.url, retry.new(total=5)), service, pin="network")
    for other in (0, retry.new(total=1), retry.new(allowed_methods=["GET"])):
        assert "DIVERGENCE" in refusal(bundle, paying(service.url, other), service)


def test_a_retry_that_is_added_fails_and_its_pauses_are_skipped(service, tmp_path):
    service.gives(Reply({}, 503))
    retry = Retry(2, status_forcelist=[503])
    bundle, _ = offline(paying(service.url, retry), service, tmp_path)
    slow = retry.new(backoff_factor=3600, backoff_max=3600)
    replayed(bundle, paying(service.url, slow), service, pin="network")
    assert "too many" in refusal(bundle, paying(service.url, retry.new(total=3)), service)


@pytest.mark.parametrize(
    "retry",
    [
        Retry(2, status_forcelist=[503]),
        Retry(2, status_forcelist=[503], raise_on_status=False),
        Retry(2, read=False),
        Retry(None, connect=1, read=1, status=1),
        Retry(2, allowed_methods=["GET"]),
    ],
)
@pytest.mark.parametrize("failure", ["status", "asked back", "hang-up", "refused"])
def test_retries_end_as_they_do_outside_a_block(retry, failure, service, tmp_path):
    replies = {"status": Reply({}, 503), "asked back": Reply({}, 429, {"retry-after": "0"})}
    service.gives(replies.get(failure))
    with socket.create_server(("127.0.0.1", 0)) as closed:
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}/"

    def work():
        url = nowhere if failure == "refused" else service.url
        return paying(url, retry, data=io.BytesIO(b"file"))()

    outside, sent = work(), [one.body for one in service.received]
    assert offline(work, service, tmp_path)[1] == outside
    assert [one.body for one in service.received] == sent * 2


@pytest.mark.parametrize("status", [303, 307])
def test_a_pools_own_redirects_are_requests(status, service, tmp_path):
    service.gives(Reply({}, status, {"location": "/there"}), {})

    def work(**options):
        with urllib3.HTTPConnectionPool(*service.server_address) as pool:
            return pool.urlopen("POST", "/here", b"x", **options).status

    work()
    bundle, _ = offline(work, service, tmp_path)
    sent = [(one.method, one.path, one.body) for one in service.received]
    assert sent[2:] == sent[:2]
    assert "too few" in refusal(bundle, partial(work, redirect=False), service)


@pytest.mark.parametrize(
    ("retry", "failure"),
    [
        (Retry(1), None),
        (Retry(None, read=1), None),
        (Retry(0, status_forcelist=[503]), Reply({}, 503)),
    ],
)
def test_each_kind_of_retry_runs_in_a_replay(retry, failure, service, tmp_path):
    service.gives(failure, {})
    bundle, live = offline(paying(service.url, retry), service, tmp_path)
    with suppress(ReplayError):
        assert replayed(bundle, paying(service.url, 0), service, pin="network") != live


def test_a_transport_that_sends_by_other_means_does_not_run_in_a_replay(service, tmp_path):
    ran = []

    class Fake(httpx.BaseTransport):
        def handle_request(self, request):
            ran.append(request)
            return httpx.Response(200)

    class Bound(httpx.BaseTransport):
        def __init__(self):
            self.handle_request = httpx.HTTPTransport(verify=False).handle_request

    class Forwarding(httpx.BaseTransport):
        send = httpx.HTTPTransport(verify=False).handle_request

        def handle_request(self, request):
            return self.send(request)

    def work(transport, path="/a"):
        return httpx.Client(transport=transport).post(service.url + path).status_code

    for transport in (Fake(), Forwarding(), Bound()):
        bundle, _ = offline(partial(work, transport), service, tmp_path)
        assert '"a" -> "b"' in refusal(bundle, partial(work, transport, "/b"), service)
    assert len(ran) == 1


def test_a_retry_that_is_gone_is_named_though_it_left_the_error_unread(service, tmp_path):
    class Retrying(httpx.HTTPTransport):
        def handle_request(self, request):
            while (response := super().handle_request(request)).is_error:
                response.close()
            return response

    def through(transport):
        with httpx.Client(transport=transport(verify=False)) as client:
            return client.get(service.url).status_code

    service.gives(Reply({"error": "busy"}, 503), {})
    bundle, _ = offline(partial(through, Retrying), service, tmp_path)
    told = refusal(bundle, partial(through, httpx.HTTPTransport), service)
    assert "2 times" in told and "REFUSED" not in told
