"""Retries, concurrency, keys, and calls that cannot be answered."""

import asyncio
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import partial

import anthropic
import boto3
import groq
import grpc
import openai
import pytest
import requests
from google import genai

import spanlock
from support.provider import Reply, captured, chat, chat_chunks, event, replayed, stored, user
from support.spans import Trace, found
from wire.test_protocols import APIS

BUSY = Reply({"error": {"message": "Slow down."}}, 429, {"retry-after-ms": "20"})


def say(client, text="Hi.", **options):
    got = client.chat.completions.create(model="m", messages=user(text), **options)
    return got.choices[0].message.content


def test_the_sdks_retries_are_one_step_and_replay_without_their_delay(
    provider, client, monkeypatch
):
    def work():
        raw = client.chat.completions.with_raw_response.create(model="m", messages=user("Hi."))
        return raw.retries_taken

    provider.gives(BUSY, BUSY, chat("Hello."), chat("Hello."))
    run, retries = captured(work)
    assert retries == 2 and [step.error for step in run.steps] == [None]
    assert found(spanlock.compare(run, captured(work)[0])) == "match"
    monkeypatch.setattr(time, "sleep", (delays := []).append)
    assert replayed(run, work, provider) == 2 and delays == [0, 0]
    with pytest.raises(spanlock.ReplayError, match="429"):
        replayed(run, partial(say, client.with_options(max_retries=0)), provider)


def test_the_applications_own_retry_is_a_step(provider, client):
    def work(client):
        with pytest.raises(openai.RateLimitError, match="Slow down"):
            say(client)
        return say(client)

    provider.gives(BUSY, chat("Hello."))
    run, _ = captured(partial(work, client.with_options(max_retries=0)))
    assert [step.error for step in run.steps] == ["429", None]
    assert replayed(run, partial(work, client), provider) == "Hello."


def test_an_error_event_replays_after_what_came_before_it(provider, client):
    def work():
        words = []
        with pytest.raises(openai.APIError, match="Overloaded"):
            words += (chunk.choices[0].delta.content for chunk in client.chat.completions.create(model="m", messages=user("Hi."), stream=True))  # fmt: skip
        return words

    provider.gives(Reply(pieces=[*chat_chunks("A", "B")[:2], event({"error": {"type": "busy", "message": "Overloaded"}})]))  # fmt: skip
    run, words = captured(work)
    assert run.steps[0].error == "busy" and replayed(run, work, provider) == words == ["A", "B"]


def test_a_call_that_the_agent_gave_up_on_is_given_up_again(provider):
    async def work():
        async with openai.AsyncOpenAI(base_url=provider.url, api_key="none") as client:
            call = asyncio.create_task(
                client.chat.completions.create(model="m", messages=user("Hi."))
            )
            while not provider.received:
                await asyncio.sleep(0.01)
            done, _ = await asyncio.wait([call], timeout=0.3)
            call.cancel()
            return "answered" if done else "too slow"

    provider.script = lambda request: provider.never.wait(30) and None
    run, outcome = captured(lambda: asyncio.run(work()))
    assert outcome == replayed(run, lambda: asyncio.run(work()), provider) == "too slow"


def test_concurrent_calls_finish_in_the_recorded_order(provider, client):
    all_asked, turns = threading.Barrier(3), {name: threading.Event() for name in "cab"}

    def script(request):
        all_asked.wait(30)
        turns["c"].set()
        turns[name := request.json["messages"][0]["content"]].wait(30)
        return chat(name)

    def work(workers=3):
        order = ""
        with ThreadPoolExecutor(workers) as pool:
            for done in as_completed([pool.submit(say, client, name) for name in "abc"]):
                order += done.result()
                turns["cabb"[len(order)]].set()
        return order

    provider.script = script
    run, order = captured(work)
    assert order == replayed(run, work, provider) == "cab"
    assert replayed(run, partial(work, 1), provider) == "abc"  # Made sequential, it does not hang.


def test_requests_with_the_same_text_are_told_apart_by_all_else(provider, client):
    provider.script = lambda request: chat(request.json["response_format"]["type"])

    async def work(kinds):
        return await asyncio.gather(*(asyncio.to_thread(say, client, response_format={"type": kind}) for kind in kinds))  # fmt: skip

    barrier, script = threading.Barrier(2), provider.script
    provider.script = lambda request: (barrier.wait(30), script(request))[1]
    run, _ = captured(lambda: asyncio.run(work(["text", "json_object"])))
    assert replayed(run, lambda: asyncio.run(work(["json_object", "text"])), provider) == ["json_object", "text"]  # fmt: skip


def test_several_choices_are_decisions(provider, client):
    def with_choices(*texts):
        choices = [chat(text)["choices"][0] | {"index": n} for n, text in enumerate(texts)]
        provider.gives(chat("") | {"choices": choices})
        return captured(partial(say, client, n=2))[0]

    assert found(spanlock.compare(with_choices("A", "B"), with_choices("A", "C"), "semantic")) == (0, "answer", "answer")  # fmt: skip


def test_no_key_is_needed_whatever_variable_held_it(provider, monkeypatch, tmp_path):
    import os

    def work():
        own = openai.OpenAI(base_url=provider.url, api_key=os.environ["ACME_LLM_TOKEN"])
        return say(own), say(groq.Groq(base_url=provider.url))

    with monkeypatch.context() as keys:
        keys.setenv("ACME_LLM_TOKEN", "a1b2c3d4e5f6")
        keys.setenv("GROQ_API_KEY", "f6e5d4c3b2a1")
        bundle = stored(captured(work)[0], tmp_path)
    assert replayed(bundle, work, provider) == ("Hello.", "Hello.")
    assert "ACME_LLM_TOKEN" not in os.environ


class NoCredentials:
    """Stands where a cloud's credentials would, which fetch a token on first use."""

    expired, token, quota_project_id = True, None, None

    def refresh(self, request):
        raise AssertionError("A token was fetched.")


def no_token():
    raise AssertionError("A token was fetched.")


def on_azure(url, is_live):
    token = (lambda: "a-token") if is_live else no_token
    return say(
        openai.AzureOpenAI(azure_endpoint=url, api_version="1", azure_ad_token_provider=token)
    )


def claude_on_vertex(url, is_live):
    access = {"access_token": "a-token"} if is_live else {"credentials": NoCredentials()}
    client = anthropic.AnthropicVertex(base_url=url, region="r", project_id="p", **access)
    return client.messages.create(model="m", max_tokens=9, messages=user("Hi.")).id


def claude_on_bedrock(url, is_live):
    keys = {"aws_access_key": "a", "aws_secret_key": "b"} if is_live else {}
    client = anthropic.AnthropicBedrock(base_url=url, aws_region="us-east-1", **keys)
    return client.messages.create(model="m", max_tokens=9, messages=user("Hi.")).id


def gemini_on_vertex(url, is_live):
    from google.oauth2.credentials import Credentials

    credentials = Credentials("a-token") if is_live else NoCredentials()
    with genai.Client(vertexai=True, project="p", location="r", credentials=credentials, http_options={"base_url": url}) as client:  # fmt: skip
        return client.models.generate_content(model="m", contents="Hi.").model_version


def on_bedrock(url, is_live):
    keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b"} if is_live else {}
    client = boto3.Session().client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)
    return client.converse(modelId="m", **APIS["converse"].request)["stopReason"]


@pytest.mark.parametrize(
    ("work", "api"),
    [(on_azure, "chat"), (claude_on_vertex, "anthropic"), (claude_on_bedrock, "anthropic"), (gemini_on_vertex, "gemini"), (on_bedrock, "converse")],
)  # fmt: skip
def test_a_pinned_block_fetches_no_token(work, api, provider):
    provider.gives(APIS[api].response)
    run, live = captured(partial(work, provider.url, True))
    assert run.steps[0].name == "m"
    assert replayed(run, partial(work, provider.url, False), provider) == live


def test_other_aws_services_are_not_the_provider(provider, client):
    def work():
        keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b"}
        boto3.client("sqs", "us-east-1", endpoint_url=provider.url, **keys).list_queues()
        return say(client)

    run, _ = captured(work)
    with spanlock.replay(run, pin="model"):
        work()
    assert [request.path for request in provider.received] == ["/", "/v1/chat/completions", "/"]


def by_websocket(url):
    with openai.OpenAI(api_key="none", websocket_base_url=url.replace("http", "ws")).realtime.connect(model="m"):  # fmt: skip
        pass


def by_grpc(url):
    method = "/google.ai.generativelanguage.v1beta.GenerativeService/GenerateContent"
    with grpc.insecure_channel(url.removeprefix("http://")) as channel:
        channel.unary_unary(method)(b"", timeout=1)


@pytest.mark.parametrize(("work", "name"), [(by_websocket, "a WebSocket to 127.0.0.1/realtime"), (by_grpc, "the gRPC call /google.ai")])  # fmt: skip
def test_a_call_that_cannot_be_answered_is_refused_by_name(work, name, provider, client):
    run, _ = captured(partial(say, client))
    with pytest.raises(spanlock.ReplayError, match=f"REFUSED: {name}") as raised:
        replayed(run, partial(work, provider.url), provider)
    assert "Use the provider's HTTP API, and record again." in str(raised.value)
    run, live = captured(over_http := partial(say, client, "Now by HTTP."))
    assert replayed(run, over_http, provider) == live


def test_a_malformed_request_is_refused_until_its_code_is_fixed(provider):
    trace = Trace(0)
    trace.model("Hi.", "Hello there.")

    def work(**body):
        body = {"model": "m", "messages": user("Hi."), **body}
        return requests.post(f"{provider.url}/v1/chat/completions", json=body).json()

    with pytest.raises(spanlock.ReplayError, match=r"completions is malformed\. Fix the code"):
        replayed(trace.run(), partial(work, messages=[["user", "Hi."], 5]), provider)
    assert "Hello there." in str(replayed(trace.run(), work, provider))


def test_a_bundle_from_traces_replays_with_no_instrumentor_and_lets_nothing_out(provider, client):
    trace = Trace(0)
    trace.model("Hi.", "Hello there.")
    imported = trace.run()

    def work(text="Hi."):
        got = client.chat.completions.create(model=imported.steps[0].name, messages=user(text))
        return got.choices[0].message.content

    assert replayed(imported, work, provider) == "Hello there."
    with pytest.raises(spanlock.ReplayError, match='"Hi" -> "Ho"'):
        replayed(imported, partial(work, "Ho."), provider)
    with pytest.raises(spanlock.ReplayError, match="hold no response for /v1/embeddings"):
        replayed(
            imported, embed := partial(client.embeddings.create, model="e", input="Hi."), provider
        )
    provider.gives({"model": "e", "data": [{"index": 0, "embedding": [0.5]}]})
    assert replayed(captured(embed)[0], embed, provider).data[0].embedding == [0.5]


def test_an_async_stream_that_its_sdk_drains_is_given_once(provider):
    async def work():
        async with openai.AsyncOpenAI(base_url=provider.url, api_key="none") as client:
            stream = await client.chat.completions.create(
                model="m", messages=user("Hi."), stream=True
            )
            return [chunk.choices[0].delta.content async for chunk in stream]

    provider.gives(Reply(pieces=chat_chunks("A", "B")))
    run, live = captured(lambda: asyncio.run(work()))
    assert replayed(run, lambda: asyncio.run(work()), provider) == live == ["A", "B", None]


def first_chunks(client, count):
    with client.chat.completions.create(model="m", messages=user("Hi."), stream=True) as stream:
        return [chunk.choices[0].delta for chunk in itertools.islice(stream, count)]


@pytest.mark.parametrize("ends", [False, True], ids=["endless", "whole in one piece"])
def test_a_stream_that_is_closed_early_replays(ends, provider, client):
    chunks = chat_chunks("Do ", "not")
    provider.gives(Reply(pieces=[b"".join(chunks)] if ends else [chunks[0], provider.never]))
    run, live = captured(partial(first_chunks, client, 1))
    assert replayed(run, partial(first_chunks, client, 1), provider) == live


@pytest.mark.parametrize("mode", ["strict", "semantic"])
def test_a_tool_call_in_a_stream_that_was_left_is_compared_as_far_as_it_came(
    mode, provider, client
):
    def begun(name, arguments):
        call = {"index": 0, "id": "c", "function": {"name": name, "arguments": arguments}}
        chunk = event({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]})
        provider.gives(Reply(pieces=[chunk, provider.never]))
        return captured(partial(first_chunks, client, 1))[0]

    refund = begun("refund", '{"order": 1}')
    assert spanlock.compare(refund, begun("refund", '{"ord'), mode)
    for other in (begun("delete", '{"order": 1}'), begun("refund", '{"order": 2')):
        assert found(spanlock.compare(refund, other, mode))[0] == 0


def test_a_sleep_after_a_failure_that_was_not_retried_is_kept(provider, client, monkeypatch):
    def work():
        with pytest.raises(openai.RateLimitError):
            say(client.with_options(max_retries=0))
        time.sleep(0.001)

    provider.gives(BUSY)
    run, _ = captured(work)
    monkeypatch.setattr(time, "sleep", (delays := []).append)
    replayed(run, work, provider)
    assert delays == [0.001]


def test_aws_errors_that_differ_only_in_their_header_diverge(provider):
    def failing(kind):
        provider.gives(Reply({"message": "No."}, 400, {"x-amzn-errortype": f"{kind}:http://a/"}))
        with spanlock.record() as recording, pytest.raises(Exception, match=kind):
            on_bedrock(provider.url, True)
        return recording.run

    runs = failing("ValidationException"), failing("ServiceQuotaExceededException")
    assert found(spanlock.compare(*runs)) == (0, "output", "response.error_type")


def test_an_overridden_status_has_the_name_that_gemini_gives_it(provider):
    provider.gives(APIS["gemini"].response)
    run, _ = captured(
        work := partial(APIS["gemini"].ask, provider.url, APIS["gemini"].request, False)
    )
    with spanlock.replay(run, "model", overrides=spanlock.Override(0, status=429)):
        with pytest.raises(genai.errors.ClientError, match="RESOURCE_EXHAUSTED"):
            work()
        work()


def test_a_tool_that_the_bundle_has_no_result_for_is_said_to_be_unpinned(provider, client):
    provider.gives(APIS["chat"].response)
    run, _ = captured(partial(say, client))
    with spanlock.replay(run, ("model", "tools")) as block:
        say(client)
    assert (
        "no result for weather, so any function of that name was not pinned" in block.result.report
    )


def test_masks_choose_the_answer_too(provider, client):
    provider.script = lambda request: chat(json.dumps(len(provider.received)))
    run, _ = captured(partial(say, client, "It is 2026-01-05."))
    assert replayed(run, partial(say, client, "It is 2027-03-09."), provider, mask="date") == "1"


def test_a_request_that_was_turned_down_and_is_now_sent_twice_is_no_retry(provider):
    def work(times):
        for _ in range(times):
            asked = {"model": "m", "messages": user("Hi.")}
            requests.post(f"{provider.url}/v1/chat/completions", json=asked)

    provider.gives(Reply({"error": {"message": "Too long."}}, 400))
    run, _ = captured(partial(work, 1))
    replayed(run, partial(work, 1), provider)
    with pytest.raises(spanlock.ReplayError, match="too many"):
        replayed(run, partial(work, 2), provider)


def test_a_last_call_that_fails_changes_the_effects_though_the_agent_swallows_it(provider, client):
    def work():
        with suppress(openai.BadRequestError):
            say(client)

    provider.gives(chat("Hello."), Reply({"error": {"message": "Too long."}}, 400))
    result = spanlock.compare(captured(work)[0], captured(work)[0], "effects")
    assert result.verdict == "diverged" and "ends in 400" in result.report


def test_an_embedding_that_was_not_answered_is_not_listed_as_live(client, provider):
    def work(question):
        provider.gives(chat("Hello."), {"data": [{"index": 0, "embedding": [0.5]}]})
        client.chat.completions.create(model="m", messages=user(question))
        client.embeddings.create(model="e", input=question, encoding_format="float")

    def other_input():
        client.chat.completions.create(model="m", messages=user("Hi."))
        client.embeddings.create(model="e", input="Other.", encoding_format="float")

    with pytest.raises(spanlock.ReplayError) as raised:
        replayed(captured(partial(work, "Hi."))[0], other_input, provider)
    assert raised.value.result.live == []
