"""`--spanlock-update`: what reaches the provider and the tools, and what is written."""

import json

import pytest

import spanlock
from support.bundles import manifest_in, with_manifest
from support.commands import command
from support.projects import edit, pytest_in
from support.provider import chat
from support.shop import bundles, summary_of, usual

UPDATE = "--spanlock-update"
TESTS = """
import pytest
import spanlock
from agent import ask

PINS = {"network": "network", "tools": ("model", "tools"), "model": "model", "live": ()}

@pytest.mark.parametrize("order", PINS)
def test_refund(replay, order):
    with replay(order, pin=PINS[order], mask={"prompt.user": "uuid"}) as run:
        answer = ask(f"Refund {order}")
        run.expect(called="refund")
    assert answer == "Done."
"""


@pytest.fixture
def recorded(project, shop):
    project.makepyfile(test_agent=TESTS)
    project.agent, project.tests = project.path / "agent.py", project.path / "test_agent.py"
    assert "4 recorded" in summary_of(project, UPDATE, passed=4)
    assert len(shop.taken()[0]) == 12
    return bundles(project)


def test_only_the_requests_that_changed_are_paid_for(project, shop, recorded):
    summary = summary_of(project, UPDATE, passed=4)
    assert shop.taken()[0] == [] and bundles(project) == recorded
    assert "Paid for 0 model calls and 0 tokens; saved 12 calls and 60 tokens." in summary

    old = "2020-01-01T00:00:00Z"
    for path in project.path.glob("replays/*.parquet"):
        path.write_bytes(with_manifest(path.read_bytes(), recorded_at=old))
    edit(project.agent, "json.dumps(result)}", 'json.dumps(result) + "!" * (len(messages) > 4)}')
    summary = summary_of(project, UPDATE, "-p", "xdist", "-n2", passed=4)
    asked, served = shop.taken()
    assert [len(request["messages"]) for request in asked] == [6] * 4
    assert served.count("/refunds") == 3  # Twice with only the model pinned, and once live.
    assert "4 updated" in summary and "Paid for 4 model calls and 20 tokens; saved 8" in summary
    for name, data in bundles(project).items():
        before, after = manifest_in(recorded[name]), manifest_in(data)
        assert after["recorded_at"] == old
        assert all(after[key] == before[key] for key in ("masks", "expectations", "content"))
    pytest_in(project, "-k", "not live", passed=3)
    assert shop.taken()[0] == []


def test_a_tool_that_must_run_after_a_skipped_effect_starts_the_test_again(project, shop, recorded):
    shop.plan = lambda question, request: [*usual(question), ("close_account", {"order": "x"})]
    edit(project.agent, "json.dumps(result)}", 'json.dumps(result) + "!" * (len(messages) > 4)}')
    for pin in ("network", "tools"):
        summary = summary_of(project, UPDATE, "-k", pin, passed=1)
        asked, served = shop.taken()
        assert [len(request["messages"]) for request in asked] == [6, 8]
        assert served == ["/orders/search", "/refunds", "/closures"]
        assert "really ran for the update: close_account" in summary and "Paid for 2 " in summary
        assert "an attempt that was stopped early" in summary
    pytest_in(project, "-k", "network or tools", passed=2)


def test_a_failed_assertion_neither_goes_live_nor_writes(project, shop, recorded, monkeypatch):
    edit(project.tests, '== "Done."', '== "Other."')
    pytest_in(project, UPDATE, failed=4)
    assert shop.taken()[0] == []
    edit(project.agent, "careful", "kind")
    pytest_in(project, UPDATE, failed=4)
    assert len(shop.taken()[0]) == 12 and bundles(project) == recorded

    project.tests.write_text(TESTS.replace('run.expect(called="refund")', "pass"))
    shop.plan = lambda question, request: usual(question)[:1]
    assert "calls refund" in pytest_in(project, UPDATE, failed=4).text
    assert bundles(project) == recorded
    monkeypatch.setenv("CI", "true")
    assert pytest_in(project, UPDATE).ret == pytest.ExitCode.USAGE_ERROR


def test_no_live_call_gets_a_placeholder(project, shop):
    project.makepyfile(test_agent=TESTS)
    shop.plan = lambda question, request: usual(question, reason="sk-" + "a1B2" * 10)
    pytest_in(project, UPDATE, "-k", "tools", passed=1)
    shop.provider.received.clear()
    edit(
        project.path / "agent.py",
        "json.dumps(result)}",
        'json.dumps(result) + "!" * (len(messages) > 4)}',
    )
    pytest_in(project, UPDATE, "-k", "tools", passed=1)
    asked, _ = shop.taken()
    assert len(asked) == 2 and "scrubbed_" not in json.dumps(asked)


def test_no_live_call_gets_an_id_that_may_have_expired(project, model):
    project.makepyfile(
        test_agent="""
        import openai

        def test_chain(replay):
            client, last = openai.OpenAI(), None
            with replay(pin="model"):
                client.responses.create(model="m", input="Apart")
                for word in ("One", "Two", "Three"):
                    last = client.responses.create(model="m", input=word, previous_response_id=last).id
        """
    )
    model.script = lambda request, results: ("Yes.", [])
    pytest_in(project, UPDATE, passed=1)
    old, model.requests = set(model.results_before), []
    edit(project.path / "test_agent.py", "Three", "Four")
    summary = summary_of(project, UPDATE, passed=1)
    assert "Paid for 3 model calls" in summary and "refer to their answers by id" in summary
    assert [request["input"] for request in model.requests] == ["One", "Two", "Four"]
    assert old.isdisjoint(request["previous_response_id"] for request in model.requests)


def test_a_suite_updates_in_the_same_way(project, shop):
    cases = [{"name": "a", "input": "Refund a"}]
    project.makepyfile(
        suite=f"import spanlock\nsuite = spanlock.Suite(name='s', target='agent:ask', cases={cases})"
    )
    update = ("record", "--suite", "suite.py", "--update")
    assert command(*update).returncode == 0
    before, _ = bundles(project), shop.taken()
    assert "saved 3 calls" in command(*update).stdout and bundles(project) == before
    edit(
        project.path / "agent.py",
        "json.dumps(result)}",
        'json.dumps(result) + "!" * (len(messages) > 4)}',
    )
    assert f"intended: spanlock {' '.join(update)}" in command("replay", *update[1:3]).stdout
    done = command(*update)
    assert done.returncode == 0 and "Paid for 1 model call " in done.stdout
    assert [len(each) for each in shop.taken()] == [1, 0] and bundles(project) != before


def test_renamed_tests_take_over_and_only_bundles_of_tests_that_are_gone_are_deleted(project, shop):
    def write(path, *tests):
        body = "\n@pytest.mark.skipif({}, reason='')\ndef test_{}(replay):\n    with replay({}pin='network'):\n        ask('Refund {}')\n"
        (project.path / path).parent.mkdir(exist_ok=True)
        (project.path / path).write_text(
            "import pytest\nfrom agent import ask\n" + "".join(body.format(*test) for test in tests)
        )

    stays = [(False, "kept", "", "k"), (False, "skipped", "'skipped', ", "s")]
    write("test_a.py", *stays, *((False, name, "", name) for name in ("old", "moves", "gone")))
    pytest_in(project, UPDATE, passed=5)
    shop.taken()
    stays[1] = (True, *stays[1][1:])
    write("test_a.py", *stays, (False, "new", "", "old"), (False, "twin", "", "k"))
    write("more/test_b.py", (False, "moved", "", "moves"))
    pytest_in(project, passed=1, skipped=1, failed=3)
    summary = summary_of(project, UPDATE, passed=4, skipped=1)
    assert {request["messages"][1]["content"] for request in shop.taken()[0]} == {"Refund k"}
    assert "2 renamed" in summary and "1 unused" in summary
    left = {
        "skipped",
        "test_a.test_kept",
        "test_a.test_new",
        "test_a.test_twin",
        "test_b.test_moved",
    }
    assert set(bundles(project)) == left | {"test_a.test_gone"}

    delete = "--spanlock-delete-unused"
    assert "filtered out" in summary_of(project, delete, "-k", "kept", passed=1)
    assert "1 deleted" in summary_of(project, delete, passed=4, skipped=1)
    assert (
        set(bundles(project)) == left == {path.stem for path in project.path.rglob("*.transcript")}
    )


def test_no_live_call_gets_a_placeholder_from_a_recorded_response(project, shop):
    project.makepyfile(test_agent=TESTS)
    script = shop.provider.script
    shop.provider.script = lambda request: (
        {"password": "hunter22"} if "search" in request.path else script(request)
    )
    pytest_in(project, UPDATE, "-k", "network", passed=1)
    shop.provider.received.clear()
    edit(project.path / "agent.py", "json.dumps(result)}", 'json.dumps(result) + "!"}')
    pytest_in(project, UPDATE, "-k", "network", passed=1)
    asked, _ = shop.taken()
    assert len(asked) == 2 and "scrubbed_" not in json.dumps(asked)


def test_nothing_recorded_is_reused_after_an_effect_has_really_run(project, shop):
    project.makepyfile(test_agent=TESTS)
    pytest_in(project, UPDATE, "-k", "network or tools", passed=2)
    shop.taken()
    shop.plan = lambda question, request: [("close_account", {"order": "x"}), *usual(question)]
    edit(project.path / "agent.py", "careful", "kind")
    pytest_in(project, UPDATE, "-k", "network or tools", passed=2)
    assert shop.taken()[1] == ["/closures", "/orders/search", "/refunds"] * 2


def test_a_reused_placeholder_is_still_listed_as_not_compared(project, shop):
    project.makepyfile(
        test_agent="""
        from agent import get_order, post

        def test_order(replay):
            with replay("order", pin="network"):
                post("/v1/chat/completions", {"model": "m", "messages": [{}, {"content": "Order 1"}]})
                get_order("1")
        """
    )
    shop.provider.script = lambda request: (
        {"password": "hunter22"} if "search" in request.path else chat("Done.")
    )
    pytest_in(project, UPDATE, passed=1)
    edit(project.path / "test_agent.py", "Order 1", "Order 2")
    assert "1 updated" in summary_of(project, UPDATE, passed=1)
    assert shop.taken()[1] == ["/orders/search"]
    bundle = spanlock.load(project.path / "replays/order.parquet")
    assert "the scrubbed value of password" in spanlock.compare(bundle, bundle).report
    pytest_in(project, passed=1)
