"""Which changes `spanlock changes` lists, and in what order."""

import json
import random
import re
import shutil
from contextlib import suppress
from decimal import Decimal
from textwrap import dedent

import httpx
import pytest
from openai import OpenAI

import spanlock
from support.bundles import amended, keyed
from support.commands import command
from support.provider import Provider
from support.spans import Trace, captured, chat, recorded, text

CAREFUL = "You are a careful support agent. Refund only what was paid. The customer is {}."
BRIEF = CAREFUL.replace("careful", "brief")


def support(number, system=CAREFUL, amount=30, table="orders", more=(), **details):
    turns = [
        [("get_order", {"order": number, "table": table}, {"total": 30})],
        [("refund", {"order": number, "amount": amount}, "refunded")],
        *more,
    ]
    return chat(turns, system=system.format(number), question=f"Refund {number}.", **details)


def entries(output):
    return re.findall(r"^  (\S.*), in ", output, re.M)


def test_one_edit_in_many_tests_is_one_entry_below_every_changed_decision(repo):
    news = {f"t{number}": support(number, BRIEF) for number in range(6)}
    news["t1"] = support(1, BRIEF, answer="All done.")
    news["t2"] = support(2, BRIEF, table="archive")
    news["t4"] = support(4, BRIEF, amount=300)
    news["t5"] = support(5, BRIEF, more=[[("close_account", {"order": 5}, "closed")]])
    repo.replace({f"t{number}": support(number) for number in range(7)}, news)
    assert repo.changes("--read-only", "get_*") == dedent("""\
        Effects
          close_account is now called, in t5
            + close_account(order=5)
          refund is called with other arguments, in t4
            - refund(amount=30, order=4)
            + refund(amount=300, order=4)
        Other decisions
          get_order is called with other arguments, in t2
            - get_order(order=2, table="orders")
            + get_order(order=2, table="archive")
        Answers
          answer changed, in t1
            - Done.
            + All done.
        Inputs
          prompt.system changed, in 6 tests: t0, t1, t2, and 3 more
            - You are a careful support agent. Refund only what was paid. The ...
            + You are a brief support agent. Refund only what was paid. The ...
        6 bundles: 6 changed. Effects changed in 2.
        """)


def test_the_odd_change_comes_before_one_that_many_tests_have(repo):
    def logged(number, **details):
        return support(number, more=[[("audit", {"order": number}, "ok")]], **details)

    news = {"a": logged(1), "b": logged(2, amount=3), "c": logged(3, amount=3), "d": logged(4)}
    repo.replace({name: support(number) for number, name in enumerate("abcd", 1)}, news)
    output = repo.changes()
    assert entries(output) == [
        "refund is called with other arguments",
        *["audit is now called"] * 4,
    ]
    assert "in 2 tests (shown for the first): b, c" in output


def test_a_second_edit_in_one_test_is_not_hidden_behind_the_first(repo):
    both = BRIEF.replace("customer", "enemy")
    repo.replace(
        {name: support(name) for name in "abc"},
        {"a": support("a", BRIEF), "b": support("b", both), "c": support("c", BRIEF)},
    )
    assert re.search(r"in 3 tests.*brief.*changed, in b\n.*enemy", repo.changes(), re.S)


def test_every_planted_change_is_listed_beside_an_edit_that_comes_first(repo):
    chance, olds, news, planted = random.Random(7), {}, {}, {}
    for name in "abcdefghijkl":
        calls = [(chance.choice("fg"), {"n": chance.randrange(3)}, "ok") for _ in range(5)]
        olds[name] = chat([calls[:2], calls[2:]], system=CAREFUL)
        planted[name] = [f"{name}{at}" for at in chance.sample(range(5), 2)]
        for mark in planted[name]:
            tool, args, result = calls[at := int(mark[1])]
            calls[at] = chance.choice(
                [
                    (mark, args, result),
                    (tool, {"n": mark}, result),
                    (tool, args | {mark: 1}, result),
                ]
            )
        news[name] = chat([calls[:2], calls[2:]], system=BRIEF)
    repo.replace(olds, news)
    effects = repo.changes().partition("\nInputs")[0]
    assert [mark for marks in planted.values() for mark in marks if mark not in effects] == []


def call(name, result="ok", **args):
    return name, args, result


def turns(*calls):
    return chat([[each] for each in calls])


def failing(error):
    trace = Trace()
    trace.tool("charge", error=error)
    return trace.run()


def asked(prompt="Go.", **attributes):
    trace = Trace()
    trace.model(prompt, "Done.", {f"gen_ai.{key}": item for key, item in attributes.items()})
    return trace.run()


def offered(**tools):
    definitions = [{"type": "function", "name": name, "description": tools[name]} for name in tools]
    return asked(**{"tool.definitions": json.dumps(definitions)})


def expecting(run, **checks):
    run.expect(**checks)
    return run


def remembering(kept):
    trace, first = Trace(), [text("user", "Hello.")]
    trace.model(first, "Hi.")
    trace.model([*first, *[text("assistant", "Hi.")] * kept, text("user", "Bye.")], "Bye.")
    return trace.run()


def paying(amount):
    @spanlock.tool
    def pay(amount):
        return "paid"

    return captured(lambda: pay(Decimal(amount)))


def test_each_kind_of_change(repo):
    a, b, user = call("a"), call("b"), text("user", "Go.")
    pairs = {
        "a is called once more": (turns(a), turns(a, a)),
        "b is no longer called": (turns(a, b), turns(a)),
        "b is called earlier": (turns(a, b), turns(b, a)),
        "a returns something else": (turns(a), turns(call("a", "no"))),
        "charge ends in another way": (failing(None), failing("Declined")),
        "pay is called with other arguments": (paying("1.10"), paying("1.11")),
        "The model changed": (asked(), asked(**{"request.model": "n"})),
        "params changed": (asked(), asked(**{"request.max_tokens": 5})),
        "tools.b is new": (offered(a="Adds."), offered(a="Adds.", b="Bans.")),
        "tools.a changed": (offered(a="Adds."), offered(a="Deletes.")),
        "The tools come in another order": (offered(a="", b=""), offered(b="", a="")),
        "prompt.system is gone": (asked([text("system", "Be kind."), user]), asked([user])),
        "The model is sent less of the earlier turns": (remembering(1), remembering(0)),
        "An assertion is gone": (expecting(turns(a), never_called="b"), turns(a)),
    }
    names = {f"t{number:02}": title for number, title in enumerate(pairs)}
    repo.replace(*({name: pairs[names[name]][side] for name in names} for side in (0, 1)))
    found = re.findall(r"^  (\S.*), in (t\d+)$", repo.changes(), re.M)
    assert sorted((name, title) for title, name in found) == [*names.items()]


def test_real_stacks_differ_only_in_what_was_edited(repo):
    variants = {
        "args_change": "query_db is called with other arguments",
        "extra_call": "query_db is now called",
        "answer_change": "answer changed",
        "prompt_edit": "prompt.system changed",
        "result_change": "search_docs returns something else",
        "again": None,
    }
    base = spanlock.load(recorded("pydantic_ai_native"))
    news = {name: spanlock.load(recorded("pydantic_ai_native", name)) for name in variants}
    repo.replace(dict.fromkeys(variants, base), news)
    output = repo.changes()
    assert entries(output) == [*filter(None, variants.values())]
    assert "6 bundles: 5 changed, 1 recorded again with no change." in output


def test_a_difference_that_has_no_kind_of_its_own_is_still_listed(repo):
    user = text("user", "Go.")
    repo.replace({"a": asked([user])}, {"a": asked([user, user])})
    assert entries(repo.changes()) == ["prompt.user changed"]


def test_runs_with_gaps_are_not_called_the_same(repo):
    hidden = spanlock.load(recorded("pydantic_ai_native", "no_content"))
    repo.replace({"a": hidden}, {"a": amended(hidden, run_id="another")})
    assert entries(repo.changes()) == ["What neither recording captured is not compared"]


def test_a_long_argument_hides_no_other(repo):
    repo.replace({"a": turns()}, {"a": turns(call("mail", body="word " * 200, to="Eve"))})
    assert '+   to="Eve"' in repo.changes()


def test_what_the_settings_mask_or_ignore_is_no_change(repo):
    (repo.path / "pyproject.toml").write_text('[tool.spanlock]\nignore = ["answer"]\n')
    repo.replace(
        {"a": chat([[call("log", day="2024-01-01")]])},
        {"a": chat([[call("log", day="2024-02-02")]], answer="Other.")},
    )
    assert entries(repo.changes()) == ["log is called with other arguments"]
    assert "1 recorded again with no change" in repo.changes("--mask", "date")


def test_calls_at_the_wire_and_on_the_network(repo, model):
    client, web, service = OpenAI(), httpx.Client(), Provider()
    service.script = lambda request: {"ok": True}

    def run(amount, effort):
        with spanlock.record(network=True) as recording, suppress(httpx.HTTPError):
            messages = [{"role": "user", "content": "Go."}]
            client.chat.completions.create(model="m", messages=messages, reasoning_effort=effort)
            web.post(f"{service.url}/refunds", json={"amount": amount})
        return recording.run

    olds, news = {"a": run(1, "low"), "b": run(1, "low")}, {"a": run(2, "high"), "b": run(1, "low")}
    service.stop()
    repo.replace(olds, news)
    output = repo.changes()
    assert entries(output) == ["POST localhost is called with other arguments", "params changed"]
    assert "amount=2" in output and "1 recorded again with no change" in output


@pytest.mark.parametrize(
    ("recorded_with", "read_with", "has_store", "is_compared"),
    [("k", "k", True, True), ("k", None, False, True), (None, None, True, True), (None, None, False, False)],
)  # fmt: skip
def test_nothing_of_a_redacted_bundle_is_shown(
    repo, monkeypatch, recorded_with, read_with, has_store, is_compared
):
    monkeypatch.setenv("SPANLOCK_STORE", str(repo.path.parent / "store") * has_store)
    new = support("Ada", BRIEF, amount=300, more=[[call("ban", who="Ada")]])
    with keyed(recorded_with):
        repo.replace({"a": support("Ada")}, {"a": new}, "redacted")
    with keyed(read_with):
        output = repo.changes()
        everything = output + repo.written(".html").read_text("utf-8")
    assert not re.search("Ada|careful|brief|refunded", everything)
    assert "ban is now called" in output
    assert ("refund is called with other arguments" in output) == is_compared
    assert ("Only the names of calls are compared" in output) != is_compared


def test_the_more_private_of_two_bundles_decides_what_is_shown(repo):
    repo.replace({"a": turns(call("a", "Ada"))}, {}, "full")
    repo.save({"a": turns(call("a", "Bob"))})
    output = repo.changes()
    assert entries(output) == ["The content level changed", "a returns something else"]
    assert "Ada" not in output


def test_added_removed_and_renamed_tests(repo):
    repo.replace(
        {name: support(name) for name in ("moved", "again", "edited", "gone")},
        {"anew": support("again"), "changed": support("edited", amount=1), "new": support("new")},
    )
    shutil.move(repo.bundle("moved"), repo.bundle("elsewhere"))
    for name in ("again", "edited", "gone"):
        repo.bundle(name).unlink()
    repo.git("add", "replays/anew.parquet")
    assert repo.changes("--read-only", "get_*") == dedent("""\
        Effects
          refund is called with other arguments, in changed
            - refund(amount=30, order="edited")
            + refund(amount=1, order="edited")
        Added, removed and renamed
          removed gone
            - refund(amount=30, order="gone")
          added new
            + refund(amount=30, order="new")
          renamed again to anew
          renamed edited to changed
          renamed moved to elsewhere
        5 bundles: 1 changed, 1 added, 1 removed, 3 renamed. Effects changed in 1.
        """)


def test_a_prompts_edit_hides_no_other_order_or_response(repo, model):
    client, web, service = OpenAI(), httpx.Client(), Provider()
    service.script = lambda request: {"ok": True}

    def run(prompt, *paths):
        with spanlock.record(network=True) as recording:
            client.chat.completions.create(
                model="m", messages=[{"role": "user", "content": prompt}]
            )
            for path in paths:
                web.post(service.url + path)
        return recording.run

    olds = {"a": run("Go.", "/pay", "/ship")}
    service.script = lambda request: {"ok": "ship" in request.path}
    news = {"a": run("Run.", "/ship", "/pay")}
    service.stop()
    a, b, c = ([call("move", to=place)] for place in "ABC")
    olds["b"], news["b"] = chat([a, b, c], question="Go."), chat([a, c, b], question="Run.")
    repo.replace(olds, news)
    assert entries(repo.changes()) == [
        "Requests on the network come in another order",
        "move is called earlier",
        "prompt.user changed",
        "POST localhost returns something else",
    ]
    command("transcribe", repo.bundle("a"))
    transcript = repo.bundle("a").with_suffix(".transcript")
    assert re.findall("http POST .*/(.*)", transcript.read_text()) == ["ship", "pay"]


def test_one_edit_in_two_calls_shows_both_and_only_equal_calls_are_counted(repo):
    def refunds(amount):
        return chat([[("refund", {"order": order, "amount": amount}, "ok")] for order in (1, 3, 3)])

    repo.replace({"t": refunds(40)}, {"t": refunds(20)})
    assert (
        "+ refund(amount=20, order=1)\n    - refund(amount=40, order=3)\n"
        "    + refund(amount=20, order=3)\n      (2 times)"
    ) in repo.changes()


def reacting(amount=30, status="Refunded", heading="Observation"):
    """An agent that asks for its tool in plain text, and is told the result so."""
    refund = spanlock.tool(name="refund")(lambda amount: f"{status} {amount}.")
    history = [{"role": "user", "content": "Refund it."}]
    with spanlock.record() as recording:
        with spanlock.step("m", "model", input=history) as call:
            call.set_output(said := f'Action: refund {{"amount": {amount}}}')
        history.append({"role": "assistant", "content": said.replace('"', "'")})
        history.append({"role": "user", "content": f"{heading}: {refund(amount)}"})
        with spanlock.step("m", "model", input=history) as call:
            call.set_output("Done.")
    return recording.run


@pytest.mark.parametrize(
    ("change", "listed"),
    [
        ({"amount": 300}, ["refund is called with other arguments", "output changed"]),
        ({"status": "Queued"}, ["refund returns something else"]),
        ({"heading": "Result"}, ["prompt.user changed"]),
    ],
)
def test_a_turn_in_plain_text_is_not_listed_again_as_history(change, listed, repo):
    repo.replace({"t": reacting()}, {"t": reacting(**change)})
    assert entries(repo.changes()) == listed


def test_a_turn_that_now_repeats_anothers_words_has_changed(repo):
    def saying(*asides):
        trace = Trace(0)
        for number, aside in enumerate(asides):
            call = {"type": "tool_call", "id": f"c{number}", "name": "look", "arguments": {}}
            parts = [{"type": "text", "content": aside}, call]
            trace.model(f"Turn {number}.", {"role": "assistant", "parts": parts})
        return trace.run()

    repo.replace({"t": saying("Wait.", "Checking.")}, {"t": saying("Wait.", "Wait.")})
    assert entries(repo.changes()) == ["output changed"]
