"""Credentials on the network are never stored, and never matched on."""

import os
import socket
from contextlib import suppress

import pyarrow.parquet as pq
import pytest
import requests
from openai import OpenAI

import spanlock
from support.provider import Reply, captured, offline, refusal, replayed, stored, user

SECRET = "zq81f7Kd03pLm95xTT"


def everything_in(bundle):
    return str(pq.ParquetFile(bundle.origin).read().to_pylist())


@pytest.mark.parametrize(
    "options",
    [
        lambda key: {"headers": {"Authorization": f"Bearer {key}"}},
        lambda key: {"headers": {"X-RapidAPI-Key": key}},
        lambda key: {"auth": ("ann", key)},
        lambda key: {"cookies": {"session": key}},
        lambda key: {"params": {"q": "Oslo", "appid": key}},
        lambda key: {"params": {"q": "Oslo", "key": key}},
        lambda key: {"params": {"q": "Oslo", "access_token": key}},
        lambda key: {"params": {"q": "Oslo", "X-Amz-Signature": key, "X-Amz-Date": key}},
        lambda key: {"json": {"q": "Oslo", "api_key": key}},
        lambda key: {"data": {"q": "Oslo", "apiKey": key}},
    ],
)
def test_in_any_place_and_whatever_stands_in_for_it(options, service, tmp_path):
    def using(key):
        return lambda: requests.post(service.url, **options(key)).json()

    bundle, _ = offline(using(SECRET), service, tmp_path)
    assert SECRET not in everything_in(bundle)
    replayed(bundle, using("dummy"), service, pin="network")


def test_a_key_that_is_no_credential_is_compared(service, tmp_path):
    def look_up(key):
        return lambda: requests.get(service.url, {"key": key}).json()

    bundle, _ = offline(look_up("PROJ-1234"), service, tmp_path)
    assert "query.key" in refusal(bundle, look_up("PROJ-1235"), service)


def test_a_variable_in_the_path_needs_no_value_later(service, tmp_path, monkeypatch):
    service.gives({"ok": True})

    def work():
        return requests.get(f"{service.url}/bot{os.environ['CHAT_TOKEN']}/send").json()

    monkeypatch.setenv("CHAT_TOKEN", SECRET)
    bundle, _ = offline(work, service, tmp_path)
    assert SECRET not in everything_in(bundle)
    monkeypatch.delenv("CHAT_TOKEN")
    replayed(bundle, work, service, pin="network")


def test_one_that_comes_back_is_scrubbed_from_the_tools_result_too(service, tmp_path):
    service.script = lambda request: {"you sent": request.headers["x-api-key"]}

    @spanlock.tool
    def echo():
        return requests.get(service.url, headers={"x-api-key": SECRET}).json()

    bundle = stored(captured(echo, network=True)[0], tmp_path, "full")
    assert SECRET not in everything_in(bundle)
    replayed(bundle, echo, service, pin="network")


@pytest.mark.parametrize("is_cached_first", [False, True])
def test_a_token_may_be_fetched_or_not(is_cached_first, service, tmp_path):
    token = {"access_token": SECRET, "refresh_token": "short", "instance": "eu"}
    service.script = lambda request: token if request.path == "/auth" else {"is": "data"}

    def agent(has_token, secret):
        grant = {"grant_type": "client_credentials", "client_secret": secret}
        got = {} if has_token else requests.post(f"{service.url}/auth", grant).json()
        bearer = {"authorization": f"Bearer {got.get('access_token', 'cached')}"}
        return requests.get(f"{service.url}/data", headers=bearer).json()

    bundle, _ = offline(lambda: agent(is_cached_first, "hunter2"), service, tmp_path)
    assert not any(text in everything_in(bundle) for text in (SECRET, "hunter2", "short"))
    replayed(bundle, lambda: agent(not is_cached_first, "other"), service, pin="network")


def test_a_login_and_its_session(service, tmp_path):
    def logging_in(token):
        cookie = {"set-cookie": f"sid={token[::-1]}; Path=/"}
        service.gives(Reply({"token": token, "next_page_token": "p2" * 10}, headers=cookie), {})

        def work():
            with requests.Session() as session:
                got = session.post(f"{service.url}/login").json()
                session.get(service.url, headers={"x-auth": got["token"]})
                return got["next_page_token"], list(session.cookies.keys())

        return work

    bundle, _ = offline(logging_in(SECRET), service, tmp_path)
    assert SECRET not in everything_in(bundle) and SECRET[::-1] not in everything_in(bundle)
    assert spanlock.compare(bundle, captured(logging_in(SECRET + "2"), network=True)[0])


@pytest.mark.parametrize(("level", "kept"), [("standard", ["Oslo"]), ("redacted", [])])
def test_a_response_is_kept_as_a_tools_result_is(level, kept, service, tmp_path):
    service.gives(Reply({"diagnosis": "measles"}, headers={"x-patient": "Annika"}))
    run, _ = captured(lambda: requests.get(f"{service.url}/Oslo"), network=True)
    text = everything_in(stored(run, tmp_path, level))
    assert [word for word in ("Oslo", "measles", "Annika") if word in text] == kept


def test_variables_that_hold_one_dummy_are_not_told_apart(service, tmp_path, monkeypatch):
    service.gives({"ok": True})
    names = ("CHAT_TOKEN", "RATES_KEY")

    def work():
        return [requests.get(f"{service.url}/{os.environ[name]}/go").json() for name in names]

    for number, name in enumerate(names):
        monkeypatch.setenv(name, f"{number}{SECRET[number:]}{number}")
    bundle, _ = offline(work, service, tmp_path)
    for name in names:
        monkeypatch.delenv(name)
    replayed(bundle, work, service, pin="network")


@pytest.mark.parametrize("is_cached_first", [False, True])
def test_a_crumb_is_a_token(is_cached_first, service, tmp_path):
    service.script = lambda request: Reply(b"aB3xk9LmQ2z" if "getcrumb" in request.path else {})

    def quote(is_cached):
        crumb = "old" if is_cached else requests.get(f"{service.url}/v1/test/getcrumb").text
        return requests.get(f"{service.url}/quote", {"crumb": crumb}).json()

    bundle, _ = offline(lambda: quote(is_cached_first), service, tmp_path)
    assert "aB3xk9LmQ2z" not in everything_in(bundle)
    replayed(bundle, lambda: quote(not is_cached_first), service, pin="network")


@pytest.mark.parametrize("is_cached_first", [False, True])
def test_a_download_that_a_library_caches_is_let_through(
    is_cached_first, service, tmp_path, monkeypatch
):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest: resolve("127.0.0.1", *rest))

    def work(is_cached):
        with spanlock.step("count"):
            if not is_cached:
                host = f"openaipublic.blob.core.windows.net:{service.server_port}"
                with requests.Session() as session:
                    session.trust_env = False
                    session.get(f"http://{host}/encodings/o200k_base.tiktoken")

    bundle = stored(captured(lambda: work(is_cached_first), network=True)[0], tmp_path, "full")
    with spanlock.replay(bundle, "network"):
        work(not is_cached_first)
    assert len(service.received) == 1


def test_a_stand_in_key_has_the_prefix_that_its_sdk_looks_for(service, tmp_path, monkeypatch):
    def work():
        kind, _, _ = (key := os.environ["HF_TOKEN"]).partition("_")
        return requests.get(f"{service.url}/{kind}", headers={"authorization": key}).json()

    monkeypatch.setenv("HF_TOKEN", "hf_a1b2c3d4e5f6a7b8")
    run, live = captured(work, network=True)
    monkeypatch.delenv("HF_TOKEN")
    assert replayed(stored(run, tmp_path, "full"), work, service, pin="network") == live


REAL = {"A_TOKEN": SECRET, "B_TOKEN": SECRET[::-1], "C_TOKEN": SECRET.upper()}
PLACES = {
    "header": lambda a, b: {"headers": {"Authorization": f"Bearer {a}"}},
    "headers": lambda a, b: {"headers": {"X-App-Key": a, "X-Api-Key": b}},
    "basic": lambda a, b: {"auth": (a, b)},
    "query": lambda a, b: {"params": {"appid": a, "api_key": b}},
    "json": lambda a, b: {"json": {"api_key": a, "client_secret": b}},
    "form": lambda a, b: {"data": {"api_key": a, "client_secret": b}},
    "path": lambda a, b: {"path": f"/{a}/{b}"},
}


@pytest.fixture
def holding(monkeypatch):
    def holding(**values):
        for name in REAL:
            monkeypatch.setenv(name, values.get(name, ""))
            if name not in values:
                monkeypatch.delenv(name)

    holding(**REAL)
    return holding


def sending(service, *orders, place="header", method="POST"):
    def send(a, b, target):
        options = PLACES[place](os.environ[f"{a}_TOKEN"], os.environ[f"{b}_TOKEN"])
        url = service.url + target + options.pop("path", "")
        with suppress(requests.RequestException):
            return requests.request(method, url, **options).json()

    return lambda: [send(*order[:2], f"/{order[2:]}") for order in orders]


@pytest.mark.parametrize("place", PLACES)
def test_variables_that_change_places_are_told_apart(place, holding, service, tmp_path):
    service.gives({})
    work, swapped = (
        sending(service, *orders, place=place) for orders in (("ABx", "BAy"), ("BAx", "ABy"))
    )
    bundle, _ = offline(work, service, tmp_path)
    assert not any(value in everything_in(bundle) for value in REAL.values())
    for values in (REAL, {}, {"A_TOKEN": "one", "B_TOKEN": "two"}, {"A_TOKEN": "a"}):
        holding(**values)
        replayed(bundle, work, service, pin="network")
        assert "request.keys." in refusal(bundle, swapped, service)
    replayed(bundle, swapped, service, pin="network", ignore="localhost.request.keys")
    holding(A_TOKEN="dummy", B_TOKEN="dummy")
    replayed(bundle, work, service, pin="network")


def test_another_variable_may_stand_in_only_for_one_that_is_not_set(holding, service, tmp_path):
    bundle, _ = offline(sending(service, "AA"), service, tmp_path)
    assert "C_TOKEN" in refusal(bundle, sending(service, "CC"), service)
    holding(C_TOKEN=SECRET)
    replayed(bundle, sending(service, "CC"), service, pin="network")
    holding(A_TOKEN=SECRET, C_TOKEN=SECRET)
    bundle, _ = offline(sending(service, "AA"), service, tmp_path)
    for values in (REAL, {}):
        holding(**values)
        replayed(bundle, sending(service, "AA"), service, pin="network")


def test_requests_that_only_their_keys_set_apart(holding, service, tmp_path):
    service.gives({"is": "Ann"}, {"is": "Bob"})
    bundle, live = offline(sending(service, "AA", "BB", method="GET"), service, tmp_path)
    reads = sending(service, "BB", "AA", method="GET")
    assert replayed(bundle, reads, service, pin="network") == live[::-1]
    bundle, _ = offline(sending(service, "AA", "BB"), service, tmp_path)
    assert "B_TOKEN" in refusal(bundle, sending(service, "BB", "AA"), service)
    service.gives(Reply({}, 401), {})
    bundle, _ = offline(sending(service, "AA", "BB"), service, tmp_path)
    assert "B_TOKEN" in refusal(bundle, sending(service, "AA", "AA"), service)


def test_the_providers_key_sent_to_another_service(holding, service, tmp_path, monkeypatch):
    def work(variable):
        OpenAI(base_url=service.url).chat.completions.create(model="m", messages=user("Hi."))
        with suppress(requests.RequestException):
            requests.post(service.url, headers={"Authorization": os.environ[variable]})

    monkeypatch.setenv("OPENAI_API_KEY", SECRET[1:])
    bundle, _ = offline(lambda: work("B_TOKEN"), service, tmp_path)
    holding()
    monkeypatch.delenv("OPENAI_API_KEY")
    replayed(bundle, lambda: work("B_TOKEN"), service, pin="network")
    assert "OPENAI_API_KEY" in refusal(bundle, lambda: work("OPENAI_API_KEY"), service)


def test_a_key_may_be_left_out_only_if_its_variable_is_not_set(holding, service, tmp_path):
    def without_it():
        with suppress(requests.RequestException):
            requests.post(f"{service.url}/")

    service.gives({})
    bundle, _ = offline(sending(service, "AA"), service, tmp_path)
    for values in (REAL, {"A_TOKEN": "dummy"}):
        holding(**values)
        assert "(none)" in refusal(bundle, without_it, service)
    holding()
    replayed(bundle, without_it, service, pin="network")
