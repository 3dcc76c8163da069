"""Which recorded answer a request gets, where the bundle comes from another instrumentor."""

import json

import httpx2
import pytest

import spanlock
from spanlock import ReplayError, record, replay
from spanlock.run.sealing import Sealer
from spanlock.run.secrets import placeholder
from support.spans import Trace, chat, found, text

BRIEF = {"role": "system", "content": "Be brief."}


@pytest.fixture(scope="module")
def client():
    with httpx2.Client(verify=False) as client:  # Loading certificates takes longer than a test.
        yield client


@pytest.fixture
def ask(client, model):
    """One traced model call. `traced` is its span's copy of the messages, if that differs."""

    def ask(*messages, tools=(), traced=None):
        offered = [{"type": "function", "function": {"name": name}} for name in tools]
        with spanlock.step("m", "model", input=traced or messages, tools=offered) as step:
            body = {"model": "m", "messages": messages, "tools": offered}
            response = client.post(f"{model.url}/v1/chat/completions", json=body)
            step.set_output(reply := response.raise_for_status().json()["choices"][0]["message"])
        return reply

    return ask


def user(words):
    return {"role": "user", "content": words}


def result_for(reply, content="ok"):
    return {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": content}


def where_it_fails(bundle, work, pin="model", **options):
    with pytest.raises(ReplayError) as raised, replay(bundle, pin, **options):
        work()
    return found(raised.value.result)


look_up = spanlock.tool(name="look_up")(lambda: "ok")
LOOK_UP = [("look_up", {}, "ok")]


def test_a_question_that_changes_after_a_tool_result_is_a_miss(ask):
    def work():
        reply = ask(BRIEF, user("Go."))
        ask(BRIEF, user("Stop."), reply, result_for(reply))

    assert where_it_fails(chat([LOOK_UP], tool_spans=False), work) == (2, "prompt", "prompt.user")


def test_a_text_that_the_bundle_has_scrubbed_is_no_change_and_the_rest_of_it_is(ask):
    trace = Trace(0)
    trace.model([text("user", "Hi."), text("user", f"I am {placeholder('ann@a.test')}.")], "Ok")
    with replay(trace.run()):
        assert ask(user("Hi."), user("I am ann@a.test."))["content"] == "Ok"
    for words in ("I am bob@a.test.", "I was ann@a.test."):
        where = where_it_fails(trace.run(), lambda words=words: ask(user("Hi."), user(words)))
        assert where == (0, "prompt", "prompt.user")


def test_a_scrubbed_conversation_is_followed_through_its_turns(ask):
    with replay(chat([LOOK_UP], question=f"I am {placeholder('ann@a.test')}.")):
        reply = ask(BRIEF, user("I am ann@a.test."))
        last = ask(BRIEF, user("I am ann@a.test."), reply, result_for(reply, look_up()))
    assert last["content"] == "Done."


def test_a_model_may_have_asked_for_a_tool_that_it_was_never_offered(ask, model):
    model.script = lambda request, results: (None, [("made_up", {})])
    with record() as recording:
        ask(user("Go."), tools=["look_up"])
    with replay(recording.run):
        ask(user("Go."), tools=["look_up"])


def test_an_instrumentor_may_respell_a_result_as_long_as_it_does_so_each_time(ask, model):
    model.script = lambda request, results: ("Ok", []) if results else (None, [("look_up", {})])

    def work():
        reply = ask(user("Go."))
        sent, traced = (
            [user("Go."), reply, result_for(reply, words)] for words in (look_up(), "<text>")
        )
        ask(*sent, traced=traced)

    with record() as recording:
        work()
    with replay(recording.run):
        work()


def test_changed_conversations_knowingly_keep_their_own_answers_by_call_ids(ask):
    trace = Trace(0)
    for start, name in enumerate("AB"):
        trace.conversation([LOOK_UP], answer=name, question=name, start=start)

    with replay(trace.run(), pin_prompts=False):
        replies = [ask(BRIEF, user(name)) for name in "AB"]
        results = [result_for(reply, look_up()) for reply in replies]
        heard = [ask(user("New."), replies[at], results[at])["content"] for at in (1, 0)]
    assert heard == ["B", "A"]


@pytest.mark.parametrize("question", ["Go.", "Changed."])
def test_a_model_call_gets_the_answer_of_the_tool_that_it_is_inside(question, ask, model):
    answers = ["B", "A"]
    model.script = lambda request, results: (answers.pop(), [])

    @spanlock.tool(exclude="question")
    def research(topic, question):
        with spanlock.step("think"):
            return ask(user(question))["content"]

    with record() as recording:
        research("a", "Go."), research("b", "Go.")
    with replay(recording.run, unordered="research", pin_prompts=False, ignore="answer"):
        assert (research("b", question), research("a", question)) == ("B", "A")


def test_a_tool_that_is_pinned_by_name_runs_to_reach_a_pinned_model(ask, model):
    model.script = lambda request, results: ("Ok", [])
    research = spanlock.tool(name="research")(lambda: ask(user("Go."))["content"])
    with record() as recording:
        research()
    with replay(recording.run, ("model", "research")) as again:
        research()
    assert [step.kind for step in again.steps] == ["tool", "model"]


def test_a_standard_bundle_serves_every_pin_if_only_its_retrievals_are_fingerprints(ask):
    trace = Trace(0)
    documents = {
        "gen_ai.retrieval.query.text": "q",
        "gen_ai.retrieval.documents": json.dumps(["d"]),
    }
    trace.span("search", {"gen_ai.operation.name": "retrieval"} | documents)
    trace.model("Go.", "Ok")
    with replay(Sealer("standard", ()).seal(trace.run())):
        with spanlock.step("search", "retrieval", input={"query": "q"}) as step:
            step.set_output(["d"])
        ask(user("Go."))
