"""A call gets the recorded outcome that is its own, and no other."""

import asyncio
import json
from contextlib import suppress
from functools import cache, partial
from types import SimpleNamespace

import httpx
import pytest
from langchain_core.tools import BaseTool
from opentelemetry.sdk.trace import TracerProvider

import spanlock
from spanlock import Override, ReplayError, SpanlockError, record, replay
from support.bundles import not_capturing
from support.spans import Trace, chat, run_of, text

MISS, LIVE = "miss", "live"
BOTH = ("model", "tools")
LONG_ID = "call_0123456789"


def replayed(run, work, pin=BOTH, **options):
    """What `work` gave, and the block's result, whether or not it passed."""
    with suppress(ReplayError), replay(run, pin, **options) as block:
        given = work()
    return given, block.result


def decorated(name, args):
    return lambda: spanlock.tool(name=name)(lambda **_: LIVE)(**args)


class Untyped(BaseTool):
    description: str = "Takes anything."

    def _run(self, *args, **kwargs):
        return LIVE


def by_langchain(name, args, call_id=None):
    """A framework gives a call its id, and may give it bare text."""

    def call():
        result = Untyped(name=name).run(args, tool_call_id=call_id)
        return result.content if call_id else result

    return call


def over_mcp(name):
    """The model may know such a tool under a server's prefix."""
    from mcp import ClientSession

    # A pinned call never reaches the session, so it needs no server.
    session = object.__new__(ClientSession)
    return lambda: asyncio.run(session.call_tool(name, {})).content[0].text


def attempt(call):
    try:
        return call()
    except SpanlockError:
        return MISS


def outcomes(run, *calls, **options):
    found, result = replayed(run, lambda: [*map(attempt, calls)], **options)
    assert len(result.to_dict()["misses"]) == found.count(MISS)
    return found


def asked_for(*args, ids="{}".format):
    """One turn of calls to `f`, which return A, B and so on, and of which no span tells."""
    turn = [("f", each, result) for each, result in zip(args, "ABC", strict=False)]
    return chat([turn], tool_spans=False, ids=ids)


@pytest.mark.parametrize(
    ("recorded", "given", "outcome", "unchecked"),
    [
        ([{"x": 1}, {"x": 2}], {"x": 2}, "B", []),
        ([{"x": 1}], {"x": 2}, MISS, []),
        ([{"x": 1, "y": 1}], {"x": 1}, MISS, []),
        ([{"x": 1}], {"x": 1, "y": 1}, "A", ["f.args.y"]),
        ([{"x": 1}, {"x": 1, "y": 1}], {"x": 1, "y": 1}, "B", []),
        ([{"x": 1}], "x", MISS, []),
        ([[1]], {"x": [1]}, "A", []),
        ([[1]], {"x": [2]}, MISS, []),
        ([[1]], {"x": [1], "y": 1}, MISS, []),
    ],
    ids=str,
)
def test_a_tool_is_answered_by_its_arguments(recorded, given, outcome, unchecked):
    call = (decorated if isinstance(given, dict) else by_langchain)("f", given)
    found, result = replayed(asked_for(*recorded), partial(attempt, call))
    result = result.to_dict()
    assert (found, len(result["misses"])) == (outcome, outcome == MISS)
    assert [path for path in result["not_compared"] if path.startswith("f.args")] == unchecked


@pytest.mark.parametrize(
    ("pin", "prefix", "args", "outcome"),
    [
        ("tools", "", {"x": 1}, "B"),
        (("model", "tools"), LONG_ID, {"y": 1}, "B"),
        (("model", "tools"), "", {"y": 1}, MISS),
        ("tools", LONG_ID, {"y": 1}, MISS),
    ],
)
def test_an_id_tells_equal_calls_apart_and_only_a_pinned_models_stands_for_the_arguments(
    pin, prefix, args, outcome
):
    run = asked_for({"x": 1}, {"x": 1}, ids=f"{prefix}{{}}".format)
    assert outcomes(run, by_langchain("f", args, f"{prefix}1"), pin=pin) == [outcome]


def test_only_a_relayed_call_may_have_another_name():
    calls = decorated("query", {}), over_mcp("x"), over_mcp("query")
    assert outcomes(chat([[("db_query", {}, "A")]]), *calls) == [MISS, MISS, "A"]


def test_a_call_that_never_ran_has_no_outcome_to_give():
    trace = Trace().conversation([[("f", {}, "A")]], tool_spans=False)
    trace.spans.pop()
    found, result = replayed(trace.run(), partial(attempt, decorated("f", {})), "tools")
    assert (result.pinned, found, len(result.to_dict()["misses"])) == ([], MISS, 1)


@pytest.mark.parametrize(
    ("override", "wanted"),
    [
        (Override("f", returns="X"), ["X", "X", "X"]),
        (Override("f", returns="X", times=1), ["X", "B", MISS]),
        (Override(2, returns="X"), ["A", "X", MISS]),
    ],
    ids=str,
)
def test_an_override_takes_the_place_of_the_calls_that_it_names(override, wanted):
    assert outcomes(asked_for({}, {}), *[decorated("f", {})] * 3, overrides=override) == wanted


def test_a_tool_inside_a_running_one_is_answered_from_that_ones_steps():
    results = ["A", "B"]
    inner = spanlock.tool(name="inner")(lambda: results.pop(0))
    outer = spanlock.tool(name="outer")(lambda x: inner())
    with record() as recording:
        outer(1), outer(2)
    with replay(recording.run, unordered="outer"):
        assert (outer(2), outer(1)) == ("B", "A")


@pytest.mark.parametrize("surplus", ["inside", "afterwards"])
def test_a_running_tool_lets_no_unrecorded_call_through(surplus):
    ran = []
    inner, pay = (spanlock.tool(name=name)(ran.append) for name in ("inner", "pay"))
    outer = spanlock.tool(name="outer")(lambda x: (ran.append("outer"), inner(0), x and pay(0)))
    with record() as recording:
        outer(0)

    def work():
        outer(0), outer(1)

    ran.clear()
    with pytest.raises(ReplayError), replay(recording.run, ignore="outer.args"):
        outer(1) if surplus == "inside" else work()
    assert ran == ["outer"]


@pytest.mark.parametrize(
    ("kinds", "pin", "runs"),
    [
        (["retrieval"], "tools", False),
        (["model"], "tools", True),
        (["model"], "outer", False),
        (["custom", "tool"], "tools", True),
        (["tool"], "outer", False),
    ],
    ids=str,
)
def test_a_pinned_tool_runs_only_to_reach_steps_inside_it(kinds, pin, runs):
    ran = []

    def descend(kind, *deeper):
        if kind == "tool":
            return spanlock.tool(name="inner")(lambda: "ok")()
        with spanlock.step("inner", kind, input="Hi") as step:
            step.set_output(descend(*deeper) if deeper else "ok")
        return "ok"

    outer = spanlock.tool(name="outer")(lambda: ran.append(1) or descend(*kinds))
    with record() as recording:
        outer()
    with replay(recording.run, pin):
        outer()
    assert len(ran) == 1 + runs


@pytest.mark.parametrize(
    ("name", "instrumentor", "others_have_spans", "is_due"),
    [
        ("f", "openai_agents", False, True),
        ("transfer_to_sales", "openai_agents", False, False),
        ("transfer_to_savings", "openai", False, True),
        ("f", "openai_agents", True, False),
    ],
)
def test_only_a_handoff_or_a_call_that_was_turned_down_need_not_come(
    name, instrumentor, others_have_spans, is_due
):
    trace = Trace(instrumentor=instrumentor).conversation([[(name, {}, "ok")]], tool_spans=False)
    if others_have_spans:
        trace.tool("other")
    _, result = replayed(trace.run(), lambda: None)
    assert (f"{name} (1 call)" in result.pinned) is is_due


@pytest.mark.parametrize(("mode", "passes"), [("strict", False), ("semantic", True)])
def test_with_a_live_model_the_mode_is_the_users(mode, passes):
    def work():
        with spanlock.step("m", "model", input=[BRIEF, text("user", "B")]) as step:
            step.set_output("Done.")

    _, result = replayed(chat(question="A"), work, "tools", mode=mode)
    assert bool(result) is passes


def test_a_pinned_tool_that_ran_past_the_pins_fails_the_block():
    def work():
        attributes = {
            "gen_ai.tool.name": "pay",
            "gen_ai.tool.call.arguments": "{}",
            "gen_ai.tool.call.result": "paid",
        }
        TracerProvider().get_tracer("own").start_span("pay", attributes=attributes).end()

    with record() as recording:
        work()
    with (
        pytest.raises(ReplayError, match="pay cannot be intercepted and ran"),
        replay(recording.run),
    ):
        work()


@cache
def client():
    return httpx.Client(verify=False)  # Loading certificates takes longer than a test.


def ask(*messages, name="m"):
    """The number in the reply, which `calls` puts there, or else the reply."""
    body = {"model": name, "messages": messages}
    response = client().post("http://127.0.0.1:9/v1/chat/completions", json=body)
    if response.is_error:
        return MISS
    reply = response.json()["choices"][0]["message"]["content"]
    return int(reply.removeprefix("Call ")) if reply and reply.startswith("Call ") else reply


def chosen(run, *requests, **options):
    """Which call answers each request."""
    return replayed(run, lambda: [ask(*messages) for messages in requests], "model", **options)[0]


def calls(*prompts):
    trace = Trace()
    for number, prompt in enumerate(prompts):
        trace.model(prompt, f"Call {number}")
    return trace.run()


HI, YES, BRIEF = text("user", "Hi"), text("assistant", "Yes?"), text("system", "Be brief.")
RESULT = {"role": "tool", "content": "ok"}


@pytest.mark.parametrize(
    ("sent", "ignore", "step"),
    [
        ([HI], (), 0),
        ([BRIEF, HI], (), 1),
        ([text("developer", "Be brief."), HI], (), 1),
        ([HI, YES], (), 2),
        ([text("user", '{"b": 2, "a": 1}')], (), 3),
        ([text("user", '{"b": 3, "a": 1}')], (), MISS),
        ([HI, YES, RESULT, YES], (), MISS),
        ([HI, YES, RESULT, YES], "prompt.user", MISS),
        ([HI, YES, RESULT, YES], "prompt", 0),
        ([text("system", "Hi")], (), MISS),
        ([text("user", "Be brief."), HI], (), MISS),
    ],
)
def test_a_model_is_answered_by_its_texts_and_turns(sent, ignore, step):
    run = calls([HI], [BRIEF, HI], [HI, YES], json.dumps({"a": 1, "b": 2}))
    assert chosen(run, sent, ignore=ignore) == [step]


def test_each_answer_is_given_once():
    run = calls([HI], [HI], [BRIEF, HI])
    assert chosen(run, *[[HI]] * 3, *[[BRIEF, HI]] * 2) == [0, 1, MISS, 2, MISS]


def test_after_an_override_a_changed_prompt_is_served_and_noted():
    run, override = calls([HI], [BRIEF, HI]), Override(0, returns="X")
    found, result = replayed(run, lambda: [ask(HI), ask(text("user", "X?"))], overrides=override)
    assert found == ["X", 1]
    assert "Changed requests got recorded answers at step 1." in result.caveats


@pytest.mark.parametrize(("system", "step"), [("Be brief.", 0), ("Be terse.", MISS)])
def test_an_agent_that_sends_results_as_user_text_is_held_to_its_system_text(system, step):
    seen = {"role": "tool", "parts": [{"type": "server_tool_call_response", "response": "42"}]}
    sent = [text("system", system), HI, YES, text("user", "It gave 42")]
    assert chosen(calls([BRIEF, HI, YES, seen]), sent) == [step]


def test_a_recorded_attempt_that_is_left_over_fails_though_the_decisions_match():
    trace = Trace()
    trace.model("Hi", None, {"error.type": "Timeout", "gen_ai.request.model": "busy"})
    trace.model("Hi", "Ok")
    assert spanlock.compare(trace.run(), run_of(trace.spans[1:]), "semantic")
    found, result = replayed(trace.run(), partial(ask, HI), pin_prompts=False)
    assert (found, result.verdict, result.to_dict()["leftovers"]) == ("Ok", "diverged", [0])


@pytest.mark.parametrize(
    ("sent", "step"),
    [
        ([text("system", "Other."), text("user", "B")], 1),
        ([text("system", "Be terse."), text("user", "Other.")], 2),
        ([BRIEF, text("user", "Other."), YES], 3),
    ],
)
def test_a_changed_prompt_knowingly_gets_the_nearest_answer(sent, step):
    a, b = text("user", "A"), text("user", "B")
    run = calls([BRIEF, a], [BRIEF, b], [text("system", "Be terse."), a], [BRIEF, a, YES])
    assert chosen(run, sent, pin_prompts=False) == [step]


def heard(result, call_id):
    call = {"type": "tool_call", "id": call_id, "name": "f", "arguments": {}}
    response = {"type": "tool_call_response", "id": call_id, "response": result}
    return [HI, {"role": "assistant", "parts": [call]}, {"role": "tool", "parts": [response]}]


@pytest.mark.parametrize(("sent", "position"), [(("B", "new"), 1), (("B", "3"), 2)])
def test_equal_texts_are_told_apart_by_results_and_then_by_ids(sent, position):
    run = calls(heard("A", "1"), heard("B", "2"), heard("B", "3"))
    assert chosen(run, heard(*sent)) == [position]


@pytest.mark.parametrize(
    ("recorded", "asked", "same"),
    [
        ("gpt-5-2026-01-01", "gpt-5", True),
        ("openai/gpt-5", "gpt-5", True),
        ("gemini-2.0-flash-001", "models/gemini-2.0-flash", True),
        ("claude-sonnet-4", "claude-sonnet-4-latest", True),
        ("claude-sonnet-4", "claude-sonnet-4-5", False),
        ("gpt-5-mini-2026-01-01", "gpt-5", False),
    ],
)
def test_a_models_name_may_gain_a_provider_or_a_release(recorded, asked, same):
    trace = Trace()
    trace.model([HI], "Ok", {"gen_ai.request.model": recorded})
    assert replayed(trace.run(), partial(ask, HI, name=asked))[0] == ("Ok" if same else MISS)


@pytest.mark.parametrize(("answer", "verdict"), [("A", "match"), ("B", "diverged")])
def test_a_given_answer_is_held_even_where_the_last_model_call_was_skipped(answer, verdict):
    trace = Trace()
    trace.model("Hi", "Ok", at=(1, 2), parent=trace.tool("outer", at=(0, 9)))
    (run := trace.run()).answer = "A"
    with suppress(ReplayError), replay(run, "outer") as block:
        decorated("outer", {})()
        block.answer = answer
    assert block.result.verdict == verdict


def test_a_miss_is_named_ahead_of_what_the_run_that_it_cut_short_lacks():
    trace = Trace()
    trace.model("Hi", "Hello.", parent=trace.agent("helper", at=(0, 99)))
    found, result = replayed(trace.run(), partial(ask, text("user", "Ho")))
    first = result.to_dict()["divergence"]
    assert (found, first["level"]) == (MISS, "prompt")
    assert (first["token"]["expected"], first["token"]["actual"]) == ("Hi", "Ho")


def test_a_tool_that_was_answered_is_not_blamed_for_the_miss_of_the_next():
    def work():
        parts = [
            {"type": "tool_call", "id": str(x), "name": "f", "arguments": {"x": x}} for x in (1, 3)
        ]
        with spanlock.step("m", "model", input=[BRIEF, text("user", "Go.")]) as step:
            step.set_output({"role": "assistant", "parts": parts})
        return [attempt(by_langchain("f", {"x": x})) for x in (1, 3)]

    found, result = replayed(asked_for({"x": 1}, {"x": 2}), work, "tools")
    assert (found, result.divergence.step, result.divergence.path) == (["A", MISS], 2, "args.x")


def test_an_id_that_is_unknown_or_repeated_does_not_stand_for_the_arguments():
    turns = [[("f", {"x": 1}, "A")], [("f", {"x": 2}, "B")]]
    calls = by_langchain("f", {"x": 3}, f"{LONG_ID}x"), by_langchain("f", {"x": 2}, LONG_ID)
    assert outcomes(chat(turns, tool_spans=False, ids=lambda _: LONG_ID), *calls) == [MISS, "B"]


def test_a_relayed_call_gets_the_tool_of_its_very_name_before_a_longer_one():
    assert outcomes(chat([[("db_query", {}, "A"), ("query", {}, "B")]]), over_mcp("query")) == ["B"]


@pytest.mark.parametrize(
    ("added", "reply"),
    [([text("user", "And now?")], "Ok"), ([text("user", "Stop.")], MISS), ([], MISS)],
)
def test_text_added_to_a_history_that_the_provider_kept_is_held_too(added, reply):
    _, asking, result = heard("A", LONG_ID)
    trace = Trace(0)
    trace.model([BRIEF, HI], asking)
    trace.model([BRIEF, result, text("user", "And now?")], "Ok")
    first, second = chosen(trace.run(), [BRIEF, HI], [BRIEF, HI, asking, result, *added])
    assert first != MISS and second == reply


def test_a_request_is_not_answered_from_a_conversation_that_has_yet_to_begin():
    begun, given = heard("A", ""), heard("A", "")
    given[1]["parts"][0]["arguments"] = {"from": "an earlier day"}
    trace = Trace(0)
    trace.model([HI], begun[1])
    trace.model(begun, "Begun."), trace.model(given, "Given.")
    assert chosen(trace.run(), given) == ["Given."]


def test_equal_calls_without_an_id_are_answered_in_turn_whoever_asked_for_them():
    trace = Trace(0).conversation([[("f", {}, "A")]])
    trace.tool("f", result="B")
    assert outcomes(trace.run(), *[decorated("f", {})] * 2) == ["A", "B"]


def test_a_late_call_of_an_overridden_tool_excuses_no_step_before_the_first_override():
    log, pay, ship = (spanlock.tool(name=name)(lambda x: "ok") for name in ("log", "pay", "ship"))
    with record() as recording:
        log(1), pay(1), ship(1)
    overrides = [Override("log", returns="X"), Override("ship", returns="X")]
    with pytest.raises(ReplayError), replay(recording.run, overrides=overrides):
        ship(1), log(2)


def test_an_overridden_call_is_held_to_its_recorded_arguments():
    log, pay = (spanlock.tool(name=name)(lambda x: "ok") for name in ("log", "pay"))
    with record() as recording:
        log(1), pay(1)
    with (
        pytest.raises(ReplayError, match=r"args\.x"),
        replay(recording.run, overrides=Override("pay", returns="X")),
    ):
        log(1), pay(2)


@pytest.mark.parametrize("cause", ["miss", "refusal", None])
def test_only_an_unanswered_call_explains_a_crash_that_follows(cause):
    def work():
        ask(BRIEF if cause == "miss" else HI)
        if cause == "refusal":
            client().post("http://127.0.0.1:9/v1/embeddings", json={"model": "m", "input": "Hi"})
        raise KeyError("it follows")

    with pytest.raises(ReplayError) as raised, replay(calls([HI])):
        work()
    assert ("ends in KeyError" in str(raised.value)) is (cause is None)


def test_the_first_override_is_that_of_the_earliest_step_whichever_applied_first():
    log, pay, ship = (spanlock.tool(name=name)(lambda x: "ok") for name in ("log", "pay", "ship"))
    with record() as recording:
        log(1), pay(1), ship(1)
    overrides = [Override("log", returns="X"), Override("ship", returns="X")]
    with replay(recording.run, overrides=overrides):
        ship(1), log(1)


def test_an_ignored_prompt_may_gain_both_texts_and_turns():
    assert chosen(calls([HI]), [BRIEF, HI, YES, HI], ignore="prompt") == [0]


@pytest.mark.parametrize(("recorded", "sent"), [(("", ""), ("", "")), ("12", ("new", "2"))])
def test_results_whose_ids_are_not_known_are_compared_in_turn(recorded, sent):
    def prompt(ids):
        (_, asking, first), (_, more, second) = map(heard, "AB", ids)
        return [HI, asking | {"parts": asking["parts"] + more["parts"]}, first, second]

    found, result = replayed(calls(prompt(recorded)), partial(ask, *prompt(sent)), "model")
    assert (found, result.verdict) == (0, "match")


def test_a_call_that_is_seen_at_two_layers_is_one_call_though_another_is_due():
    trace = Trace(0)
    for x in (0, 10):
        trace.tool("inner", at=(x + 1, x + 2), parent=trace.tool("f", {"x": x}, at=(x, x + 5)))
    inner = spanlock.tool(name="f")(lambda x: LIVE)
    assert outcomes(trace.run(), partial(spanlock.tool(name="f")(inner), x=0)) == [LIVE]


@pytest.mark.parametrize(("call_id", "outcome"), [("call_0123456", MISS), ("call_01234567", "A")])
def test_only_a_long_id_stands_for_arguments_of_another_shape(call_id, outcome):
    run = asked_for({"x": 1}, ids=lambda _: call_id)
    assert outcomes(run, by_langchain("f", "x=1", call_id)) == [outcome]


def test_a_span_with_no_arguments_answers_a_call_with_none():
    trace = Trace(0)
    del trace.tool("f").attributes["gen_ai.tool.call.arguments"]
    assert outcomes(trace.run(), decorated("f", {})) == ["ok"]


def test_an_override_answers_an_awaited_call_that_the_bundle_lacks():
    @spanlock.tool
    async def g():
        return LIVE

    assert outcomes(
        asked_for({}), lambda: asyncio.run(g()), overrides=Override("g", returns="X")
    ) == ["X"]


def test_a_call_without_an_id_is_not_given_what_was_sent_for_another():
    from pydantic_ai.toolsets import FunctionToolset

    def call(x):
        """pydantic-ai's tools get a result as the model was sent it, where that is known."""
        context = SimpleNamespace(tool_call_id=None)
        return asyncio.run(FunctionToolset().call_tool("f", {"x": x}, context, None))

    turn = [("f", {"x": 1}, "A"), ("f", {"x": 2}, "B")]
    trace = Trace(instrumentor="pydantic-ai").conversation(
        [turn], tool_spans=False, ids=lambda _: ""
    )
    assert outcomes(trace.run(), partial(call, 1), partial(call, 2)) == ["A", "B"]


def test_a_tool_that_cannot_be_pinned_is_found_after_one_that_can():
    run = not_capturing(chat([[("f", {}, "ok"), ("g", {}, "ok")]]), "g.update")
    with pytest.raises(spanlock.SpanlockError, match="g changes the graph's state"):
        replay(run, "tools").__enter__()


def test_a_replay_that_matches_has_not_passed_if_an_assertion_failed():
    run = calls([HI])
    assert replayed(run, partial(ask, HI))[1].passed
    run.expect(max_steps=0)
    _, result = replayed(run, partial(ask, HI))
    assert (result.verdict, result.passed) == ("match", False)


def test_a_result_may_be_wrapped_on_its_way_to_the_model():
    sent = heard({"result": "A"}, "1")
    found, result = replayed(calls(heard("A", "1")), partial(ask, *sent), "model")
    assert (found, result.verdict) == (0, "match")
