"""`mode="effects"`: the calls that may have changed something, in any order."""

import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spanlock
from spanlock import SpanlockError, compare
from support.bundles import stored
from support.commands import command
from support.spans import Trace, chat
from support.verdicts import with_lost_spans

LOOK = ("get_order", {"order": "A1"}, "paid")
REFUND = ("refund", {"order": "A1", "amount": 20, "note": "late by a week"}, "ok")
MAIL = ("send_mail", {"to": "ann"}, "sent")


def effects(one, other, **options):
    return compare(one, other, "effects", **{"read_only": "get_*"} | options)


def calls(*made, **last):
    trace = Trace()
    trace.model("Go.", "Done.")
    for call in made:
        trace.tool(*call, **(last if call is made[-1] else {}))
    return trace.run()


@pytest.mark.parametrize("level", ["full", "standard", "redacted"])
def test_lookups_order_and_wording_are_free_and_arguments_are_not(level):
    bundle = stored(chat([[LOOK], [REFUND], [MAIL]]), level, key="k")
    other = chat([[MAIL, REFUND], [LOOK, LOOK]], answer="All set.", system="Be kind.")
    changed = chat([[MAIL, ("refund", REFUND[1] | {"amount": 25}, "ok")]])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPANLOCK_KEY", "k")
        assert effects(bundle, other).report.startswith("MATCH (effects): 2 effects")
        head = effects(bundle, changed).report.splitlines()[0]
    assert head == "DIVERGENCE at step 3: changed effect refund, args.amount"


def test_the_report_leads_with_the_word_and_lists_the_other_effects():
    reworded = ("refund", REFUND[1] | {"note": "late by a month"}, "ok")
    result = effects(
        chat([[LOOK], [REFUND], [MAIL]]), chat([[LOOK], [reworded, ("close", {}, "ok")]])
    )
    assert 'args.note, word 3: "week" -> "month"' in "\n".join(result.report.splitlines()[:6])
    assert "extra effect close" in result.report and "missing effect send_mail" in result.report
    kinds = {effect["name"]: effect["kind"] for effect in result.to_dict()["effects"]}
    assert kinds == {"refund": "changed", "close": "extra", "send_mail": "missing"}


names = st.sampled_from(["get_a", "pay", "mail"])
runs = st.lists(st.tuples(names, st.integers(0, 2), st.booleans()), max_size=5)


@settings(max_examples=80)
@given(runs, runs)
def test_runs_match_exactly_when_their_writes_that_did_not_fail_are_the_same_bag(olds, news):
    def run(made):
        trace = Trace(0)
        trace.model("Go.", "Done.")
        for name, number, fails in made:
            trace.tool(name, {"n": number}, error="refused" if fails else None)
        return trace.run()

    def bag(made):
        return Counter(call for call in made if call[0] != "get_a" and not call[2])

    assert bool(effects(run(olds), run(news))) == (bag(olds) == bag(news))


def test_a_failed_call_is_listed_and_one_that_timed_out_counts():
    result = effects(calls(LOOK), calls(LOOK, REFUND, error="no such order"))
    assert "neither run has an effect" in result.report and "refund, which failed" in result.report
    assert (
        effects(calls(LOOK), calls(LOOK, REFUND, error="TimeoutError: 30 s")).verdict == "diverged"
    )
    by_message = calls(LOOK, ("refund", {}, "the request timed out"), error="x")
    assert effects(stored(calls(LOOK)), by_message).verdict == "diverged"
    assert effects(stored(by_message), by_message).verdict == "match"


def test_a_call_that_was_only_asked_for_counts():
    trace = Trace()
    part = {"type": "tool_call", "id": "c", "name": "refund", "arguments": json.dumps(REFUND[1])}
    trace.model("Go.", {"role": "assistant", "parts": [part]})
    assert "extra effect refund" in effects(chat(), trace.run()).report
    assert "whether refund ran" in effects(chat([[REFUND]]), trace.run()).report


def test_what_may_be_hidden_is_no_match_and_no_missing_effect():
    assert effects(calls(REFUND), with_lost_spans(calls(LOOK))).verdict == "inconclusive"
    assert effects(calls(LOOK), with_lost_spans(calls(REFUND))).verdict == "diverged"
    for name, verdict in (("refund", "inconclusive"), ("get_order", "match")):
        trace = Trace()
        trace.span(name, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name})
        assert effects(trace.run(), trace.run()).verdict == verdict


def test_the_answer_counts_only_where_it_is_set():
    one, other = chat(answer="Yes."), chat(answer="No.")
    assert effects(one, other)
    one.answer, other.answer = {"ok": True}, {"ok": False}
    assert effects(stored(one), other).divergence.path == "answer.ok"


def test_a_crash_diverges_and_an_outage_is_inconclusive():
    def work(error=None):
        with spanlock.record() as recording, spanlock.step("think"):
            pass
        if error:
            with pytest.raises(error), spanlock.record() as recording:  # noqa: PT012
                with spanlock.step("think"):
                    pass
                raise error
        return recording.run

    assert "the agent crashed" in effects(stored(work()), work(KeyError)).report
    for error, verdict in (("RateLimitError", "inconclusive"), ("BadRequestError", "diverged")):
        trace = Trace()
        trace.model("Go.", None, {"error.type": error})
        result = effects(chat([[REFUND]]), trace.run())
        assert result.verdict == verdict and "structure_only" not in result.report


@pytest.mark.parametrize("mode", ["strict", "semantic"])
def test_the_other_modes_say_what_became_of_the_effects(mode):
    def line(turns):
        return compare(chat([[LOOK], [REFUND]]), chat(turns), mode, read_only="get_*").report

    assert "effects:  unchanged" in line([[REFUND]])
    assert "effects:  extra effect refund" in line([[LOOK, LOOK], [REFUND], [REFUND]])


def test_the_command_takes_flags_and_settings_and_its_advice_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spanlock.save(chat([[LOOK], [REFUND]]), "a.parquet")
    spanlock.save(chat([[REFUND]]), "b.parquet")
    diff = ("diff", "a.parquet", "b.parquet")
    advice = command(*diff, "--mode", "effects").stdout.partition(", add ")[2].splitlines()[0]
    assert command(*diff, "--mode", "effects", *advice.split()).returncode == 0
    (tmp_path / "pyproject.toml").write_text('[tool.spanlock]\nmode="effects"\nread-only=["get_*"]')
    assert [command(*diff, *more).returncode for more in ((), ("--mode", "strict"))] == [0, 1]
    assert "'strict', 'semantic' or 'effects'" in command(*diff, "--mode", "effect").stderr
    with pytest.raises(SpanlockError, match="'strict', 'semantic' or 'effects'"):
        compare(chat(), chat(), "loose")


def test_a_decorated_tool_declares_itself_read_only(tmp_path):
    @spanlock.tool(read_only=True)
    def peek_at_stock(item):
        return 3

    @spanlock.tool
    def reserve_stock(item):
        return "ok"

    def run(*looked_at, reserved="pen"):
        with spanlock.record() as recording:
            for item in looked_at:
                peek_at_stock(item)
            reserve_stock(reserved)
        return recording.run

    bundle = stored(run("pen", "ink"), "redacted")
    assert compare(bundle, run(), "effects")
    assert compare(run(), run("pad"), "effects")
    assert compare(bundle, run(reserved="ink"), "effects").verdict == "diverged"


def test_a_name_that_a_writing_function_also_bears_is_an_effect():
    def run(function, item):
        with spanlock.record() as recording:
            function(item)
        return recording.run

    @spanlock.tool(name="stock_level", read_only=True)
    def read(item): ...

    @spanlock.tool(name="stock_level")
    def write(item): ...

    assert compare(run(write, "pen"), run(write, "ink"), "effects").verdict == "diverged"


def test_a_tool_that_now_always_fails_is_named():
    found = effects(calls(REFUND, LOOK), calls(REFUND, LOOK, error="HTTPError"))
    assert found.verdict == "match" and "that get_order now fails" in found.report
    assert "now fails" not in effects(calls(LOOK), calls(LOOK, [*LOOK], error="E")).report
    report = effects(calls(REFUND), calls(REFUND, error="OperationalError: locked")).report
    assert "refund was called, but failed with OperationalError" in report


def test_an_answer_that_only_one_run_sets_is_compared():
    one, other = chat(answer="Yes."), chat(answer="No.")
    one.answer = "Yes."
    assert not effects(one, other) and not effects(other, one)


def test_an_outage_that_the_baseline_had_too_excuses_no_missing_effect():
    def run(*made):
        trace = Trace()
        for call in made:
            trace.tool(*call)
        trace.model("Go.", None, {"error.type": "RateLimitError"})
        return trace.run()

    assert "missing effect refund" in effects(run(LOOK, REFUND), run(LOOK)).report


def test_one_call_stands_for_only_one():
    other = ("refund", REFUND[1] | {"amount": 25}, "ok")
    assert "missing effect refund" in effects(calls(REFUND, other), calls(REFUND)).report
    assert "extra effect refund" in effects(calls(REFUND), calls(REFUND, other)).report


def test_with_structure_only_a_missing_effect_counts_though_spans_are_lost():
    result = effects(calls(REFUND), with_lost_spans(calls(LOOK)), structure_only=True)
    assert "missing effect refund" in result.report
