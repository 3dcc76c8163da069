"""Fresh ids, history that the provider keeps, and its routes that are no model call."""

import itertools
import json
from functools import partial

import pytest
import requests

import spanlock
from support.model import fresh
from support.provider import Reply, captured, chat, replayed, stored, user
from support.spans import found


def response(*output, status="completed", identity=None):
    return {"id": identity or fresh("resp_"), "model": "m", "status": status, "output": [*output]}


def said(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": fresh("msg_"), "role": "assistant", "content": content}


def asked(city):
    ids = {"id": fresh("fc_"), "call_id": fresh("call_")}
    return {
        "type": "function_call",
        "name": "weather",
        "arguments": json.dumps({"city": city}),
        **ids,
    }


def with_kept_history(request):
    if request.path.endswith("/conversations"):
        return {"id": fresh("conv_"), "created_at": len(fresh(""))}
    if "function_call_output" in request.body.decode():
        return response(said("Rain."))
    return response(asked("Oslo"), asked("Bergen"))


def weather(client, keeps, *, swapped=False):
    link = {"conversation": client.conversations.create().id} if keeps == "conversation" else {}
    first = client.responses.create(model="m", input="Weather?", **link)
    results = [
        {"type": "function_call_output", "call_id": call.call_id, "output": text}
        for call, text in zip(first.output, ("sun", "rain")[:: -1 if swapped else 1], strict=True)
    ]
    link = link or {"previous_response_id": first.id}
    return client.responses.create(model="m", input=results[::-1], **link).output_text


@pytest.mark.parametrize("keeps", ["conversation", "response"])
def test_history_that_the_provider_keeps_matches_under_fresh_ids(keeps, provider, client, tmp_path):
    provider.script = with_kept_history
    run, _ = captured(work := partial(weather, client, keeps))
    assert [step.result for step in run.steps[1:]] == ["sun", "rain", "Rain."]
    bundle = stored(run, tmp_path)
    assert found(spanlock.compare(bundle, captured(work)[0])) == "match"
    assert replayed(bundle, work, provider) == "Rain."
    assert found(spanlock.compare(bundle, captured(partial(work, swapped=True))[0]))[:2] == (1, "tool result")  # fmt: skip


def test_an_id_is_compared_by_what_it_points_to(provider, client):
    provider.script = lambda request: response(said("Yes."))

    def go_on_from(which):
        earlier = [client.responses.create(model="m", input=text).id for text in ("A", "B")]
        client.responses.create(model="m", input="C", previous_response_id=[*earlier, "resp_x", "resp_y"][which])  # fmt: skip

    runs = [captured(partial(go_on_from, which))[0] for which in range(4)]
    for one, other in itertools.combinations(runs, 2):
        assert found(spanlock.compare(one, other))[0] == 2
    assert "issued at step 1" in spanlock.compare(*runs[:2]).report
    with pytest.raises(spanlock.ReplayError, match="step 2"):
        replayed(runs[0], partial(go_on_from, 1), provider)


def test_a_calls_id_in_the_text_of_a_later_message_is_no_difference(provider, client):
    def call():
        return {
            "id": fresh("call_"),
            "type": "function",
            "function": {"name": "f", "arguments": "{}"},
        }

    def work():
        asking = client.chat.completions.create(model="m", messages=user("Go."))
        note = f"Call id: {asking.choices[0].message.tool_calls[0].id}\nObservation: done"
        client.chat.completions.create(model="m", messages=user("Go.") + user(note))

    provider.script = lambda request: chat(None, "tool_calls", tool_calls=[call()])
    assert found(spanlock.compare(captured(work)[0], captured(work)[0])) == "match"


def test_an_id_in_a_searchs_results_is_data(provider, client):
    def finding(customer):
        results = [{"file_id": "file-stored", "attributes": {"customer_id": customer}}]
        provider.gives(
            response({"type": "file_search_call", "id": fresh("fs_"), "results": results})
        )
        return captured(partial(client.responses.create, model="m", input="Who?"))[0]

    assert found(spanlock.compare(finding("cust_alice"), finding("cust_mallory")))[:2] == (
        1,
        "tool result",
    )


@pytest.mark.parametrize(
    "edits",
    [
        [{"input": [{"type": "image_generation_call", "id": name}]} for name in ("ig_cat", "ig_dog")],
        [{"input": f"https://tickets.test/?issue_key=PROJ-100{n}&token=a\nRead"} for n in (1, 2)],
        [{"input": [{"type": "function_call_output", "output": "a", **ids}]} for ids in ({}, {"call_id": "c"})],
        [{"previous_response_id": name} for name in ("resp_a", "resp_b")],
    ],
    ids=["an earlier item", "an address", "a result's id", "no input"],
)  # fmt: skip
def test_what_this_run_was_not_issued_is_compared_as_it_is(edits, provider):
    provider.gives(response(said("Yes.")))
    one, other = (partial(requests.post, f"{provider.url}/v1/responses", json={"model": "m", **edit}) for edit in edits)  # fmt: skip
    run, _ = captured(one)
    replayed(run, one, provider)
    with pytest.raises(spanlock.ReplayError, match="step 0"):
        replayed(run, other, provider)


def test_polls_for_a_response_in_the_background_vary_freely(provider, client):
    def polled(times, text="Done."):
        begun = partial(response, identity=fresh("resp_"))
        provider.gives(
            begun(status="queued"), *[begun(status="in_progress")] * times, begun(said(text))
        )

    def work():
        got = client.responses.create(model="m", input="Go.", background=True)
        while got.status != "completed":
            got = client.responses.retrieve(got.id)
        return got.output_text

    polled(3)
    run, _ = captured(work)
    assert run.answer == replayed(run, work, provider) == "Done."
    polled(1)
    assert found(spanlock.compare(run, captured(work)[0])) == "match"
    polled(1, "Failed.")
    assert found(spanlock.compare(run, captured(work)[0], "semantic")) == (0, "answer", "answer")


def test_an_upload_and_its_id(provider, client, tmp_path):
    def script(request):
        if "/files" not in request.path:
            return response(said("A contract."))
        return {"id": request.path.partition("/files/")[2] or fresh("file-"), "created_at": len(provider.received)}  # fmt: skip

    def work(data=b"the terms of a private contract"):
        file = client.files.create(file=("a.pdf", data), purpose="user_data")
        content = [{"type": "input_file", "file_id": file.id}]
        client.responses.create(model="m", input=[{"role": "user", "content": content}])
        return client.files.delete(file.id).id

    provider.script = script
    run, file_id = captured(work)
    bundle = stored(run, tmp_path)
    assert len(bundle.steps) == 1 and found(spanlock.compare(bundle, captured(work)[0])) == "match"
    assert replayed(bundle, work, provider) == file_id
    with pytest.raises(spanlock.ReplayError, match=r"files\.request\.body\.file"):
        replayed(bundle, partial(work, b"other terms"), provider)


def moderating(request):
    return {"id": fresh("modr-"), "results": [{"flagged": False}]} if "moder" in request.path else chat("Hi.")  # fmt: skip


@pytest.mark.parametrize("level", ["full", "standard", "redacted"])
def test_a_run_of_one_exchange_is_compared_on_both_sides(level, provider, client, tmp_path):
    def moderated(text="Hi."):
        return captured(partial(client.moderations.create, input=text))[0]

    provider.script = moderating
    bundle = stored(moderated(), tmp_path, level)
    assert not bundle.steps and found(spanlock.compare(bundle, moderated())) == "match"
    assert found(spanlock.compare(bundle, moderated("Ho."))) == (0, "prompt", "moderations.request.body.input")  # fmt: skip
    assert spanlock.compare(bundle, moderated("Ho."), ignore="moderations.request.body.input")
    provider.gives({"id": fresh("modr-"), "results": [{"flagged": True}]})
    assert found(spanlock.compare(bundle, moderated()))[2].startswith("moderations.response.body.results")  # fmt: skip


def test_a_missing_or_moved_exchange_diverges(provider, client):
    acts = {
        "m": partial(client.moderations.create, input="Hi."),
        "c": partial(client.chat.completions.create, model="m", messages=user("Hi.")),
    }
    provider.script = moderating
    before, after, without = (captured(lambda order=order: [acts[act]() for act in order])[0] for order in ("mc", "cm", "c"))  # fmt: skip
    assert found(spanlock.compare(before, after)) == (0, "structure", "order")
    for mode in ("strict", "semantic"):
        assert found(spanlock.compare(before, without, mode)) == (0, "structure", "moderations")
        assert found(spanlock.compare(without, before, mode)) == (0, "structure", "moderations")
    assert spanlock.compare(before, without, ignore="moderations")
    assert spanlock.compare(before, before, "semantic").to_dict()["not_compared"] == ["what moderations sent and got"]  # fmt: skip
    with pytest.raises(spanlock.ReplayError, match="moderations"):
        replayed(before, acts["c"], provider)
    with pytest.raises(spanlock.ReplayError, match="moderations"):
        replayed(without, lambda: [act() for act in acts.values()], provider)


def test_a_tools_exchange_is_compared_and_in_semantic_mode_only_counted(provider, client):
    def run(*texts):
        work = lambda: [client.moderations.create(input=text) for text in texts][:0]  # noqa: E731
        return captured(spanlock.tool(name="check")(work))[0]

    provider.script = moderating
    assert found(spanlock.compare(run("Hi."), run("Ho."))) == (0, "prompt", "moderations.request.body.input")  # fmt: skip
    assert spanlock.compare(run("Hi."), run("Ho."), "semantic")
    assert not spanlock.compare(run("Hi."), run(), "semantic")
    assert not spanlock.compare(run("Hi."), run("Hi.", "Hi."), "semantic")


def test_one_route_does_not_stand_for_another(provider, client):
    provider.gives({"data": []})
    models, files = (captured(work)[0] for work in (client.models.list, client.files.list))
    assert not spanlock.compare(models, files, "semantic")


def test_two_ids_of_equal_calls_cannot_become_one(provider, client):
    provider.script = lambda request: response(said("Yes."))

    def run(*chosen):
        def work():
            ids = [client.responses.create(model="m", input="A").id for _ in range(2)]
            for text, which in zip("BC", chosen, strict=True):
                client.responses.create(model="m", input=text, previous_response_id=ids[which])

        return captured(work)[0]

    assert spanlock.compare(run(0, 1), run(1, 0))
    assert not spanlock.compare(run(0, 1), run(0, 0))


def test_an_exchange_inside_a_pinned_tool_is_not_looked_for(provider, client):
    @spanlock.tool
    def is_allowed(text: str) -> bool:
        return not client.moderations.create(input=text).results[0].flagged

    provider.script = moderating
    run, _ = captured(partial(is_allowed, "Hi."))
    assert replayed(run, partial(is_allowed, "Hi."), provider, pin=("model", "tools")) is True


def test_a_binary_response(provider, client, tmp_path):
    def speak():
        return client.audio.speech.create(model="s", voice="alloy", input="Hi.").read()

    provider.gives(
        *(Reply(bytes([255, 0, n]), headers={"content-type": "audio/mpeg"}) for n in (1, 2))
    )
    bundle = stored(captured(speak)[0], tmp_path)
    assert replayed(bundle, speak, provider) == b"\xff\0\1"
    assert found(spanlock.compare(bundle, captured(speak)[0]))[2] == "audio.speech.response.body.fingerprint"  # fmt: skip


def test_show_lists_an_exchange_and_the_rest_of_a_response(provider, client, cli, tmp_path):
    provider.gives(
        {"results": [{"flagged": True}]}, chat("Hi", "length", annotations=[{"url": "u"}])
    )
    with spanlock.record() as recording:
        client.moderations.create(input="Some words.")
        client.chat.completions.create(model="m", messages=user("Hi."))
    spanlock.save(recording.run, tmp_path / "a.parquet")
    shown = cli("show", "a.parquet").stdout
    assert shown.index("exchange moderations") < shown.index("step 0")
    assert all(text in shown for text in ("Some words.", "flagged", '"length"', "annotations"))
    assert (
        json.loads(cli("show", "a.parquet", "--json").stdout)["exchanges"][0]["name"]
        == "moderations"
    )
    assert cli("playback", "a.parquet", "-o", "a.html").returncode == 0
    assert "Some words." in (tmp_path / "a.html").read_text("utf-8")


def cited(file):
    message = said("Yes.")
    message["content"][0]["annotations"] = [{"type": "file_citation", "file_id": file}]
    return response(message)


@pytest.mark.parametrize(
    "reply",
    [
        cited,
        lambda name: response(said("Yes.")) | {"routing": {"policy_id": name}},
        lambda name: response({"type": "file_search_call", "results": [{"status": "open", "id": name}]}),
    ],
    ids=["a cited file", "a setting", "a result with a status"],
)  # fmt: skip
def test_an_id_that_a_response_only_mentions_is_compared(reply, provider, client):
    def run(name):
        provider.gives(reply(name))
        return captured(partial(client.responses.create, model="m", input="Who?"))[0]

    assert spanlock.compare(run("that_of_alice"), run("that_of_alice"))
    assert not spanlock.compare(run("that_of_alice"), run("that_of_bob"))


def drawing(request):
    return response(*({"type": "image_generation_call", "id": fresh("ig_")} for _ in range(2)))


def test_two_ids_in_one_response_are_told_apart(provider, client):
    def run(which):
        def work():
            image = client.responses.create(model="m", input="Draw.").output[which]
            client.responses.create(model="m", input=[{"type": "item_reference", "id": image.id}])

        return captured(work)[0]

    provider.script = drawing
    assert spanlock.compare(run(0), run(0)) and not spanlock.compare(run(0), run(1))


def test_an_id_in_a_history_that_was_sent_before_still_counts(provider, client):
    def run(*chosen):
        def work():
            ids = [client.responses.create(model="m", input=text).id for text in "AB"]
            for which in chosen:
                client.responses.create(model="m", input=f"Look at {ids[which]}")

        return captured(work)[0]

    provider.script = lambda request: response(said("Yes."))
    assert spanlock.compare(run(0, 1, 0), run(0, 1, 0))
    assert not spanlock.compare(run(0, 1, 0), run(0, 1, 1))


def test_a_result_for_a_call_of_another_run_is_compared_by_its_id(provider, client):
    def run(call):
        result = {"type": "function_call_output", "call_id": call, "output": "sun"}
        return captured(partial(client.responses.create, model="m", input=[result]))[0]

    provider.gives(response(said("Yes.")))
    assert not spanlock.compare(run("call_one"), run("call_two"))


def test_the_ids_in_what_is_only_fetched_are_data(provider, client):
    def run(file):
        provider.gives({"object": "list", "data": [{"object": "file", "id": file}]})
        return captured(client.files.list)[0]

    assert not spanlock.compare(run("file-contract"), run("file-invoice"))


def test_results_that_keep_their_order_and_change_their_calls_differ(provider, client):
    def run(step):
        def work():
            first = client.responses.create(model="m", input="Weather?")
            results = [
                {"type": "function_call_output", "call_id": call.call_id, "output": text}
                for call, text in zip(first.output[::step], ("sun", "rain"), strict=True)
            ]
            client.responses.create(model="m", input=results, previous_response_id=first.id)

        return work

    provider.script = with_kept_history
    with pytest.raises(spanlock.ReplayError) as raised:
        replayed(captured(run(1))[0], run(-1), provider)
    assert raised.value.result.to_dict()["misses"]


def test_a_request_that_continues_something_else_gets_no_answer(provider):
    statuses = []

    def ask(earlier):
        body = {"model": "m", "input": "Why?", "previous_response_id": earlier}
        statuses.append(requests.post(f"{provider.url}/v1/responses", json=body).status_code)

    provider.gives(response(said("Yes.")))
    with pytest.raises(spanlock.ReplayError):
        replayed(captured(partial(ask, "resp_a"))[0], partial(ask, "resp_b"), provider)
    assert statuses == [200, 400]
