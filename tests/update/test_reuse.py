"""Which recorded answers an update may put in a new bundle: those the real thing would give."""

import pytest

import spanlock
from support.bundles import manifest_in, with_manifest
from support.projects import edit, pytest_in
from support.provider import Reply, chat, chat_chunks
from support.shop import bundles, summary_of

UPDATE = "--spanlock-update"
PINS = pytest.mark.parametrize("pin", ["network", ("model", "tools")], ids=["network", "tools"])
STEPS = """
import os, threading
import spanlock
from agent import close_account, get_order, post, refund

def say(text):
    post("/v1/chat/completions", dict(model="m", messages=[dict(role="user", content=text)] * 2))

def look():
    get_order("1")

def pay():
    refund("1", 20)

def close():
    close_account("1")

def beside(*works):
    turns = [threading.Event() for _ in works]

    def run(number):
        if number:
            turns[number - 1].wait()
        works[number]()
        turns[number].set()

    threads = [threading.Thread(target=run, args=[number]) for number in range(len(works))]
    for method in ("start", "join"):
        for thread in threads:
            getattr(thread, method)()

def test_steps(replay):
    with replay("steps", pin={pin!r}, read_only="get_*"):
        {steps}
"""
LOOK, PAY, CLOSE = "/orders/search", "/refunds", "/closures"


def updated(project, shop, pin, old, new):
    """What really reaches the shop when the test's steps change."""
    project.makepyfile(test_agent=STEPS.format(pin=pin, steps=old))
    pytest_in(project, UPDATE, passed=1)
    shop.taken()
    edit(project.path / "test_agent.py", f"        {old}", f"        {new}")
    assert "1 updated" in summary_of(project, UPDATE, passed=1)
    return shop.taken()[1]


@PINS
@pytest.mark.parametrize(
    ("old", "new", "served"),
    [
        ("say('a'); look(); pay()", "say('b'); pay(); look()", [PAY, LOOK]),
        ("say('a'); pay(); look()", "say('b'); look()", [LOOK]),
        ("say('a'); pay(); close()", "say('b'); close(); pay()", [CLOSE, PAY]),
        ("pay(); say('a'); beside(look)", "say('b'); beside(look)", [LOOK]),
        ("say('a'); look(); pay(); look()", "say('b'); look(); pay(); look()", []),
        ("say('a'); look(); pay()", "say('b'); look()", []),
        ("say('a'); beside(look, pay)", "say('b'); beside(pay, look)", []),
    ],
)
def test_a_result_is_reused_only_after_the_effects_that_it_followed(
    project, shop, pin, old, new, served
):
    assert updated(project, shop, pin, old, new) == served


CHAINS = """
import openai

def test_chain(replay):
    client = openai.OpenAI()
    with replay(pin="model"):
        first = client.responses.create(model="m", input="One").id
        second = client.responses.create(model="m", input="Two").id
        client.responses.create(model="m", input="Why?", previous_response_id=first)
"""


def test_an_answer_is_not_reused_for_a_request_that_continues_another_response(project, model):
    project.makepyfile(test_agent=CHAINS)
    model.script = lambda request, results: ("Yes.", [])
    pytest_in(project, UPDATE, passed=1)
    model.requests = []
    edit(project.path / "test_agent.py", "id=first", "id=second")
    pytest_in(project, UPDATE, passed=1)
    assert [request["input"] for request in model.requests] == ["Two", "Why?"]


def test_an_answer_is_not_reused_for_a_request_in_another_api(project, model):
    project.makepyfile(
        test_agent="""
        import openai

        def test_two(replay):
            client = openai.OpenAI()
            with replay(pin="model"):
                for text in ("One", "Two"):
                    said = [{"role": "user", "content": text}]
                    client.chat.completions.create(model="m", messages=said)
        """
    )
    model.script = lambda request, results: ("Yes.", [])
    pytest_in(project, UPDATE, passed=1)
    model.requests = []
    edit(project.path / "test_agent.py", "chat.completions.create", "responses.create")
    edit(project.path / "test_agent.py", "messages=", "input=")
    edit(project.path / "test_agent.py", "Two", "Three")
    pytest_in(project, UPDATE, passed=1)
    assert len(model.requests) == 2


def test_a_new_test_that_leaves_its_prompts_free_takes_over_no_other_bundle(project, shop):
    test = "from agent import ask\ndef test_{0}(replay):\n    with replay(pin='network'{1}):\n        ask('{0} 1')"
    project.makepyfile(test_agent=test.format("gone", ""))
    pytest_in(project, UPDATE, passed=1)
    shop.taken()
    project.makepyfile(test_agent=test.format("other", ", pin_prompts=False"))
    assert "1 recorded" in summary_of(project, UPDATE, passed=1)
    assert len(shop.taken()[0]) == 3


TOKEN = """
import functools, json, os, urllib.request

def send(path, data=None, **headers):
    request = urllib.request.Request(os.environ["SHOP_URL"] + path, data, headers)
    return json.load(urllib.request.urlopen(request))

@functools.cache
def token():
    return send("/oauth/token", b"grant_type=client_credentials")["access_token"]

def test_order(replay):
    with replay("order", pin="network"):
        send("/orders/1", authorization=f"Bearer {token()}")
"""


@pytest.mark.parametrize("was_recorded", [True, False])
def test_a_token_that_is_left_over_from_a_replay_is_not_sent(project, shop, was_recorded):
    real = "a1B2c3D4" * 4
    shop.provider.script = lambda request: {"access_token": real} if request.body else {}
    project.makepyfile(test_agent=TOKEN + ("" if was_recorded else "token()  # Early."))
    pytest_in(project, UPDATE, passed=1)
    before, _ = bundles(project), shop.taken()
    project.makepyfile(test_agent=TOKEN.replace("orders/1", "orders/22"))
    assert "a token that a replay gave" in pytest_in(project, UPDATE, failed=1).text
    assert shop.taken()[1] == [] and bundles(project) == before

    edit(project.path / "test_agent.py", "@functools.cache", "")
    pytest_in(project, UPDATE, passed=1)
    assert shop.provider.received[-1].headers["authorization"] == f"Bearer {real}"


def test_a_tool_that_really_runs_gets_no_placeholder(project, shop):
    project.makepyfile(
        test_agent="""
        import json, os, pathlib, urllib.request
        import spanlock

        @spanlock.tool
        def save(user, name):
            pathlib.Path(name).write_text(json.dumps(user))

        def test_user(replay):
            with replay("user", pin=("network", "save")):
                save(json.load(urllib.request.urlopen(os.environ["SHOP_URL"])), "old.json")
        """
    )
    shop.provider.script = lambda request: {"password": "hunter22"}
    pytest_in(project, UPDATE, passed=1)
    edit(project.path / "test_agent.py", "old.json", "new.json")
    pytest_in(project, UPDATE, passed=1)
    assert "hunter22" in (project.path / "new.json").read_text()


BELOW = """
import os, httpx, requests
from requests.adapters import HTTPAdapter, Retry

URL = os.environ["SHOP_URL"]

class Routing(httpx.HTTPTransport):
    def handle_request(self, request):
        request.url = request.url.copy_with(query=b"region=eu")
        return super().handle_request(request)

def test_order(replay):
    client, session = httpx.Client(transport=Routing()), requests.Session()
    session.mount(URL, HTTPAdapter(max_retries=Retry(2, status_forcelist=[503])))
    with replay("order", pin="network"):
        client.post(URL + "/v1/chat/completions", json={"model": "m", "messages": [{"content": "One"}]})
        session.get(URL + "/stock", headers={"x-api-key": os.environ["SHOP_API_KEY"]})
"""


def test_transports_retries_and_keys_count_in_an_update(project, shop, monkeypatch):
    def sent_after(old, new):
        edit(project.path / "test_agent.py", old, new)
        shop.provider.received.clear()
        assert "1 updated" in summary_of(project, UPDATE, passed=1)
        pytest_in(project, passed=1)
        return [request.path.rpartition("/")[2] for request in shop.provider.received]

    monkeypatch.setenv("SHOP_API_KEY", "a1B2c3D4" * 4)
    monkeypatch.setenv("ADMIN_API_KEY", "e5F6g7H8" * 4)
    shop.provider.script = lambda request: chat("Yes.") if request.body else Reply({}, 503)
    project.makepyfile(test_agent=BELOW.replace("[503]", "[503], raise_on_status=False"))
    pytest_in(project, UPDATE, passed=1)
    assert sent_after("One", "Two") == ["completions?region=eu"]
    assert sent_after("=eu", "=us") == ["completions?region=us"]
    assert sent_after("Retry(2", "Retry(3") == ["stock"]
    assert sent_after("SHOP_API", "ADMIN_API") == ["stock"] * 4
    assert sent_after("Retry(3", "Retry(1") == []


@pytest.mark.parametrize(
    ("new", "served"),
    [
        ("say('b'); pay(); look()", [PAY]),
        ("say('b'); refund('1', 30); look()", [PAY, LOOK]),
        ("say('b'); pay(); close(); look()", [PAY, CLOSE, LOOK]),
        ("say('b'); look()", [LOOK]),
    ],
)
def test_an_effect_that_is_not_pinned_counts_too(project, shop, new, served):
    assert updated(project, shop, ("model", "get_order"), "say('a'); pay(); look()", new) == served


def two_questions(options="pin='model'", second="'Two'"):
    return f"""
        import datetime, os, httpx

        def test_two(replay):
            with replay("two", {options}), httpx.Client(base_url=os.environ["SHOP_URL"]) as client:
                for text in (f"One {{datetime.datetime.now().year}}", {second}):
                    body = {{"model": "m", "messages": [{{"role": "user", "content": text}}]}}
                    client.post("/v1/chat/completions", json=body)
        """


def asked_after_an_edit(project, shop, old, new):
    project.makepyfile(test_agent=old)
    pytest_in(project, UPDATE, passed=1)
    shop.provider.received.clear()
    shop.provider.script = lambda request: chat("Yes.")
    project.makepyfile(test_agent=new)
    assert "1 updated" in summary_of(project, UPDATE, passed=1)
    return shop.provider.received


@pytest.mark.parametrize("status", [200, 400])
def test_a_recorded_failure_is_asked_for_again(project, shop, status):
    shop.provider.gives(Reply(chat("") | {"error": {"type": "overloaded"}}, status), chat("Yes."))
    assert len(asked_after_an_edit(project, shop, two_questions(), two_questions(second="3"))) == 2


def test_no_live_call_gets_a_cookie_from_a_reused_answer(project, shop):
    shop.provider.gives(Reply(chat("Yes."), headers={"set-cookie": "session=a1B2c3D4e5F6; Path=/"}))
    [asked] = asked_after_an_edit(project, shop, two_questions(), two_questions(second="3"))
    assert "cookie" not in asked.headers


def test_a_frozen_clock_stays_where_it_was(project, shop):
    shop.provider.gives(chat("Yes."))
    frozen = "pin='model', freeze_time=True"
    project.makepyfile(
        test_agent=two_questions(frozen).replace("datetime.datetime.now().year", "2020")
    )
    pytest_in(project, UPDATE, passed=1)
    path = project.path / "replays/two.parquet"
    path.write_bytes(with_manifest(path.read_bytes(), recorded_at="2020-06-01T00:00:00Z"))
    assert (
        len(asked_after_an_edit(project, shop, two_questions(frozen), two_questions(frozen, "3")))
        == 1
    )


def test_a_stream_that_was_left_is_not_reused(project, shop):
    test = """
        import os, httpx

        def test_stream(replay):
            with replay("stream", pin="model"):
                url, body = os.environ["SHOP_URL"] + "/v1/chat/completions", {"model": "m"}
                body["messages"] = [{"role": "user", "content": "One"}]
                with httpx.stream("POST", url, json=body | {"stream": True}) as response:
                    next(response.iter_raw())
                httpx.post(url, json=body | {"seed": 1})
        """
    left = Reply(pieces=[chat_chunks("Ye", "s.")[0], shop.provider.never])
    shop.provider.gives(left, chat("Yes."))
    assert len(asked_after_an_edit(project, shop, test, test.replace(": 1}", ": 22}"))) == 2


@pytest.mark.parametrize("pin", ["network", ("model", "tools")], ids=["network", "tools"])
def test_a_pin_that_is_added_gets_the_bundle_that_it_needs(project, shop, pin):
    level = ", content='full'" if pin == "network" else ""
    steps = STEPS.replace("{pin!r}", "{pin}").format
    project.makepyfile(test_agent=steps(pin=f"'model'{level}", steps="say('a'); pay()"))
    pytest_in(project, UPDATE, passed=1)
    shop.taken()
    project.makepyfile(test_agent=steps(pin=repr(pin), steps="say('a'); pay()"))
    assert "1 updated" in summary_of(project, UPDATE, passed=1)
    assert shop.taken() == ([], [PAY])
    pytest_in(project, passed=1)


def test_a_reused_tool_result_does_not_make_a_bundle_fresh(project, shop):
    project.makepyfile(test_agent=STEPS.format(pin=("model", "tools"), steps="look(); say('a')"))
    pytest_in(project, UPDATE, passed=1)
    path, old = project.path / "replays/steps.parquet", "2020-01-01T00:00:00Z"
    path.write_bytes(with_manifest(path.read_bytes(), recorded_at=old))
    edit(project.path / "test_agent.py", "say('a')", "say('b')")
    assert "1 updated" in summary_of(project, UPDATE, passed=1)
    assert manifest_in(path.read_bytes())["recorded_at"] == old


def test_a_tool_with_a_scrubbed_result_really_runs(project, shop):
    script = shop.provider.script
    shop.provider.script = lambda request: (
        {"password": "hunter22"} if request.path == LOOK else script(request)
    )
    assert updated(project, shop, ("model", "tools"), "look(); say('a')", "look(); say('b')") == [
        LOOK
    ]


def test_a_tool_with_steps_inside_it_really_runs(project, shop):
    shop.plan = lambda question, request: []
    old = "spanlock.tool(lambda: say('a'), name='get_help')(); say('x')"
    updated(project, shop, ("model", "tools"), old, old.replace("'x'", "'y'"))
    steps = spanlock.load(project.path / "replays/steps.parquet").steps
    assert [step.name for step in steps] == ["get_help", "m", "m"]


def test_a_renamed_test_that_fails_takes_over_nothing(project, shop):
    test = STEPS.format(pin="network", steps="say('a')").replace('"steps", ', "")
    project.makepyfile(test_agent=test)
    pytest_in(project, UPDATE, passed=1)
    before = bundles(project)
    project.makepyfile(test_agent=test.replace("test_steps", "test_moved") + "    assert False")
    pytest_in(project, UPDATE, failed=1)
    assert bundles(project) == before


PARTS = """
import os, httpx, pytest

X = os.environ["VALUE"]
CHAT = {"model": "m", "messages": [{"role": "user", "content": "One"}]}
REQUESTS = {
    "model": ("/v1/chat/completions", CHAT | {"model": X}),
    "parameter": ("/v1/chat/completions", CHAT | {"stop": X}),
    "tool": ("/v1/chat/completions", CHAT | {"tools": [{"function": {"name": X}}]}),
    "query": (f"/v1/chat/completions?region={X}", CHAT),
    "deployment": (f"/openai/deployments/{X}/chat/completions", CHAT),
    "second model": ("/v1beta/models/m:generateContent", {"model": X, "contents": [{"parts": []}]}),
    "embedded text": ("/v1/embeddings", {"model": "m", "input": X}),
    "embedding parameter": ("/v1/embeddings", {"model": "m", "input": "a", "task": X}),
    "exchange": ("/v1/moderations", {"input": X}),
    "method": ("/v1/files/a", None),
}

@pytest.mark.parametrize("part", REQUESTS)
def test_part(replay, part):
    path, body = REQUESTS[part]
    method = "POST" if body else {"old": "GET", "new": "DELETE"}[X]
    headers = {"user-agent": "OpenAI/Python 2.0", "x-stainless-lang": "python", "part": part}
    with replay(pin="model"):
        httpx.request(method, os.environ["SHOP_URL"] + path, json=body, headers=headers)
"""


def test_a_change_to_any_part_of_a_request_is_paid_for(project, shop, monkeypatch):
    project.makepyfile(test_agent=PARTS)
    shop.provider.gives(chat("Yes."))
    for value in ("old", "new"):
        monkeypatch.setenv("VALUE", value)
        pytest_in(project, UPDATE, passed=10)
    parts = [request.headers["part"] for request in shop.provider.received]
    assert parts[10:] == parts[:10]
