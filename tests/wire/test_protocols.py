"""Every protocol, through its provider's own SDK: read, compared whole, and replayed."""

import base64
import copy
import json
import random
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

import httpx
import pytest

import spanlock
from support.provider import Reply, captured, chat, event, replayed, stored, user
from support.spans import found

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
FUNCTION = {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}
ARGUMENTS = {"city": "Oslo"}
CALL = {"id": "call_abc123xyz", "type": "function", "function": {"name": "weather", "arguments": json.dumps(ARGUMENTS)}}  # fmt: skip
HISTORY = [
    *user("Weather?"),
    {"role": "assistant", "tool_calls": [CALL | {"id": "call_earlier"}]},
    {"role": "tool", "tool_call_id": "call_earlier", "content": "Rain."},
]


@cache
def sdk(name, url):
    match name:
        case "openai":
            from openai import OpenAI

            return OpenAI(base_url=f"{url}/v1", api_key="none")
        case "anthropic":
            from anthropic import Anthropic

            return Anthropic(base_url=url, api_key="none")
        case "gemini":
            from google import genai

            return genai.Client(api_key="none", http_options={"base_url": url})
        case "bedrock":
            import boto3

            keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
            return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)
        case "cohere":
            import cohere

            return cohere.ClientV2(api_key="none", base_url=url)
        case "ollama":
            import ollama

            return ollama.Client(host=url)
        case "mistral":
            from mistralai.client import Mistral

            return Mistral(api_key="none", server_url=url)


def ask_chat(url, body, stream):
    got = sdk("openai", url).chat.completions.create(**body, stream=stream)
    return "".join(chunk.choices[0].delta.content or "" for chunk in got if chunk.choices) if stream else got.choices[0].message.content  # fmt: skip


def ask_mistral(url, body, stream):
    api = sdk("mistral", url).chat
    if stream:
        return "".join(
            chunk.data.choices[0].delta.content or ""
            for chunk in api.stream(**body)
            if chunk.data.choices
        )
    return api.complete(**body).choices[0].message.content


def ask_completions(url, body, stream):
    got = sdk("openai", url).completions.create(**body, stream=stream)
    return "".join(chunk.choices[0].text for chunk in (got if stream else [got]))


def ask_responses(url, body, stream):
    api = sdk("openai", url).responses
    if not stream:
        return api.create(**body).output_text
    with api.stream(**body) as events:
        return events.get_final_response().output_text


def ask_anthropic(url, body, stream):
    api = sdk("anthropic", url).messages
    if not stream:
        return "".join(getattr(block, "text", "") for block in api.create(**body).content)
    with api.stream(**body) as events:
        return "".join(events.text_stream)


def ask_gemini(url, body, stream):
    models = sdk("gemini", url).models
    options = {"model": "m", "contents": body["contents"], "config": {"tools": body["tools"], **body["generationConfig"]}}  # fmt: skip
    chunks = models.generate_content_stream(**options) if stream else [models.generate_content(**options)]  # fmt: skip
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    return "".join(part.text or "" for part in parts if not part.thought)


def ask_converse(url, body, stream):
    api = sdk("bedrock", url)
    if stream:
        events = api.converse_stream(modelId="m", **body)["stream"]
        blocks = [one.get("contentBlockDelta", {}).get("delta", {}) for one in events]
    else:
        blocks = api.converse(modelId="m", **body)["output"]["message"]["content"]
    return "".join(block.get("text", "") for block in blocks)


def ask_invoke(text_in, url, body, stream):
    api, options = sdk("bedrock", url), {"modelId": "m", "body": json.dumps(body)}
    if not stream:
        return text_in(json.load(api.invoke_model(**options)["body"]))
    events = api.invoke_model_with_response_stream(**options)["body"]
    return "".join(text_in(json.loads(one["chunk"]["bytes"])) for one in events)


def claudes_text(data):
    return "".join(
        block.get("text", "") for block in data.get("content") or [data.get("delta", {})]
    )


def ask_cohere(url, body, stream):
    api = sdk("cohere", url)
    if not stream:
        return api.chat(**body).message.content[0].text
    events = api.chat_stream(**body)
    return "".join(one.delta.message.content.text for one in events if one.type == "content-delta")


def ask_ollama(url, body, stream):
    got = sdk("ollama", url).chat(**body, stream=stream)
    return "".join(chunk.message.content for chunk in (got if stream else [got]))


def aws_frames(events):
    for name, data in events:
        headers = {":event-type": name, ":message-type": "event"}
        head = b"".join(bytes([len(k)]) + k.encode() + struct.pack(">BH", 7, len(v)) + v.encode() for k, v in headers.items())  # fmt: skip
        payload = json.dumps(data).encode()
        frame = struct.pack(">II", len(head) + len(payload) + 16, len(head))
        frame += struct.pack(">I", zlib.crc32(frame)) + head + payload
        yield frame + struct.pack(">I", zlib.crc32(frame))


def aws_stream(*events):
    return Reply(pieces=[*aws_frames(events)], headers={"content-type": "application/vnd.amazon.eventstream"})  # fmt: skip


def invoke_stream(*chunks):
    encoded = (base64.b64encode(json.dumps(chunk).encode()).decode() for chunk in chunks)
    return aws_stream(*(("chunk", {"bytes": data}) for data in encoded))


def typed_stream(*events):
    return Reply(pieces=[event(data, data["type"]) for data in events])


def chat_stream(*deltas):
    envelope = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    choices = [{"delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"delta": {}, "finish_reason": "tool_calls"})
    chunks = [event(envelope | {"choices": [{"index": 0, **choice}]}) for choice in choices]
    chunks.append(event(envelope | {"choices": [], "usage": chat("")["usage"]}))
    return Reply(pieces=[*chunks, b"data: [DONE]\n\n"])


@dataclass
class Api:
    ask: Callable
    path: str
    request: dict
    response: dict
    stream: Reply | None
    """The same response, in pieces. None if the API has no stream."""
    steps: tuple = ("m", "weather")


CHAT = Api(
    ask_chat,
    "/v1/chat/completions",
    {"model": "m", "messages": HISTORY, "tools": [FUNCTION], "temperature": 0.5},
    chat("One moment.", "tool_calls", tool_calls=[CALL], reasoning_content="Look it up."),
    chat_stream(
        {"role": "assistant", "reasoning_content": "Look it up."}, {"content": "One "}, {"content": "moment."},
        {"tool_calls": [CALL | {"index": 0, "function": {"name": "weather", "arguments": '{"ci'}}]},
        {"tool_calls": [{"index": 0, "function": {"name": "", "arguments": 'ty": "Oslo"}'}}]},
    ),
)  # fmt: skip
RESPONSE = {
    "id": "resp_1", "object": "response", "created_at": 1, "model": "m", "status": "completed",
    "output": [
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Search."}], "encrypted_content": "gAAA"},
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search", "query": "Oslo"}},
        {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "phase": "commentary", "content": [
            {"type": "output_text", "text": "One moment.", "annotations": [{"type": "url_citation", "url": "https://yr.test", "title": "Yr"}]}]},
        {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "weather", "arguments": json.dumps(ARGUMENTS)},
    ],
}  # fmt: skip
CLAUDE_BLOCKS = [
    {"type": "thinking", "thinking": "Search.", "signature": "Eq0B"},
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "Oslo"}},
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [{"type": "web_search_result", "url": "https://yr.test", "title": "Yr", "encrypted_content": "Eq"}]},
    {"type": "text", "text": "One moment."},
    {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": ARGUMENTS},
]  # fmt: skip
CLAUDE = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "usage": {"input_tokens": 3, "output_tokens": 2}}  # fmt: skip
CLAUDE_REQUEST = {
    "max_tokens": 9, "system": "Be brief.", "tools": [{"name": "weather", "input_schema": SCHEMA}],
    "messages": [
        {"role": "user", "content": [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}]},
        {"role": "assistant", "content": [CLAUDE_BLOCKS[4] | {"id": "toolu_0"}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_0", "content": "Rain.", "is_error": True}]},
    ],
}  # fmt: skip
CLAUDE_EVENTS = [
    {"type": "message_start", "message": CLAUDE | {"content": []}},
    {"type": "ping"},
    *({"type": "content_block_start", "index": n, "content_block": CLAUDE_BLOCKS[n]} for n in range(3)),
    {"type": "content_block_start", "index": 3, "content_block": {"type": "text", "text": ""}},
    *({"type": "content_block_delta", "index": 3, "delta": {"type": "text_delta", "text": text}} for text in ("One ", "moment.")),
    {"type": "content_block_start", "index": 4, "content_block": CLAUDE_BLOCKS[4] | {"input": {}}},
    *({"type": "content_block_delta", "index": 4, "delta": {"type": "input_json_delta", "partial_json": text}} for text in ('{"ci', 'ty": "Oslo"}')),
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 2}},
    {"type": "message_stop"},
]  # fmt: skip
GEMINI_PARTS = [
    {"text": "Work it out.", "thought": True},
    {"executableCode": {"language": "PYTHON", "code": "print(1)"}},
    {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "1"}},
    {"text": "One "}, {"text": "moment."},
    {"functionCall": {"name": "weather", "args": ARGUMENTS}, "thoughtSignature": "Eq0B"},
]  # fmt: skip
TOOL_USE = {"toolUseId": "tooluse_1", "name": "weather"}
OLLAMA_CALLS = [{"function": {"name": "weather", "arguments": ARGUMENTS}}]
APIS = {
    "chat": CHAT,
    "mistral": Api(ask_mistral, CHAT.path, CHAT.request, CHAT.response, CHAT.stream),
    "completions": Api(
        ask_completions, "/v1/completions", {"model": "m", "prompt": "Weather?", "max_tokens": 9},
        {"model": "m", "choices": [{"index": 0, "text": "One moment.", "finish_reason": "length"}]},
        Reply(pieces=[event({"model": "m", "choices": [{"index": 0, "text": text, "finish_reason": reason}]}) for text, reason in (("One ", None), ("moment.", "length"))]),
        ("m",),
    ),
    "responses": Api(
        ask_responses, "/v1/responses",
        {"model": "m", "instructions": "Be brief.", "tools": [{"type": "web_search"}, {"type": "function", **FUNCTION["function"]}], "reasoning": {"effort": "low"},
         "input": [{"role": "user", "content": [{"type": "input_image", "image_url": "https://pictures.test/a.png", "detail": "low"}]}]},
        RESPONSE,
        typed_stream({"type": "response.created", "response": RESPONSE | {"output": [], "status": "in_progress"}}, {"type": "response.completed", "response": RESPONSE}),
        ("m", "web_search", "weather"),
    ),
    "anthropic": Api(
        ask_anthropic, "/v1/messages", {"model": "m", **CLAUDE_REQUEST},
        CLAUDE | {"content": CLAUDE_BLOCKS, "stop_reason": "tool_use"}, typed_stream(*CLAUDE_EVENTS), ("m", "web_search", "weather"),
    ),
    "anthropic on bedrock": Api(
        partial(ask_invoke, claudes_text), "/model/m/invoke", {"anthropic_version": "1", **CLAUDE_REQUEST},
        CLAUDE | {"content": CLAUDE_BLOCKS, "stop_reason": "tool_use"}, invoke_stream(*CLAUDE_EVENTS), ("m", "web_search", "weather"),
    ),
    "llama on bedrock": Api(
        partial(ask_invoke, lambda data: data["generation"]), "/model/m/invoke", {"prompt": "Weather?", "max_gen_len": 9},
        {"generation": "One moment.", "stop_reason": "length"}, invoke_stream({"generation": "One "}, {"generation": "moment.", "stop_reason": "length"}), ("m",),
    ),
    "titan on bedrock": Api(
        partial(ask_invoke, lambda data: data.get("results", [data])[0]["outputText"]), "/model/m/invoke", {"inputText": "Weather?", "textGenerationConfig": {"maxTokenCount": 9}},
        {"results": [{"outputText": "One moment.", "completionReason": "LENGTH"}]}, invoke_stream({"outputText": "One "}, {"outputText": "moment.", "completionReason": "LENGTH"}), ("m",),
    ),
    "gemini": Api(
        ask_gemini, "/v1beta/models/m:generateContent",
        {"contents": [{"role": "user", "parts": [{"text": "Weather?"}]}], "generationConfig": {"temperature": 0.5},
         "tools": [{"functionDeclarations": [{"name": "weather", "description": "Of a city."}]}]},
        {"modelVersion": "m", "candidates": [{"content": {"role": "model", "parts": GEMINI_PARTS}, "finishReason": "STOP"}]},
        Reply(pieces=[event({"modelVersion": "m", "candidates": [{"content": {"role": "model", "parts": [part]}, **({"finishReason": "STOP"} if "functionCall" in part else {})}]}) for part in GEMINI_PARTS]),
        ("m", "code_execution", "weather"),
    ),
    "converse": Api(
        ask_converse, "/model/m/converse",
        {"system": [{"text": "Be brief."}], "messages": [{"role": "user", "content": [{"text": "Weather?"}]}], "inferenceConfig": {"maxTokens": 9},
         "toolConfig": {"tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]}},
        {"output": {"message": {"role": "assistant", "content": [{"text": "One moment."}, {"toolUse": TOOL_USE | {"input": ARGUMENTS}}]}}, "stopReason": "tool_use"},
        aws_stream(
            ("messageStart", {"role": "assistant"}),
            *(("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": text}}) for text in ("One ", "moment.")),
            ("contentBlockStart", {"contentBlockIndex": 1, "start": {"toolUse": TOOL_USE}}),
            ("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"toolUse": {"input": json.dumps(ARGUMENTS)}}}),
            ("messageStop", {"stopReason": "tool_use"}),
        ),
    ),
    "cohere": Api(
        ask_cohere, "/v2/chat", CHAT.request,
        {"id": "c1", "finish_reason": "TOOL_CALL", "message": {"role": "assistant", "tool_plan": "Look it up.", "content": [{"type": "text", "text": "One moment."}], "tool_calls": [CALL]}},
        typed_stream(
            {"type": "message-start", "id": "c1", "delta": {"message": {"role": "assistant"}}},
            {"type": "tool-plan-delta", "delta": {"message": {"tool_plan": "Look it up."}}},
            {"type": "content-start", "index": 0, "delta": {"message": {"content": {"type": "text", "text": ""}}}},
            *({"type": "content-delta", "index": 0, "delta": {"message": {"content": {"text": text}}}} for text in ("One ", "moment.")),
            {"type": "tool-call-start", "index": 0, "delta": {"message": {"tool_calls": CALL}}},
            {"type": "message-end", "delta": {"finish_reason": "TOOL_CALL"}},
        ),
    ),
    "ollama": Api(
        ask_ollama, "/api/chat", {"model": "m", "messages": user("Weather?"), "options": {"num_ctx": 512}},
        {"model": "m", "message": {"role": "assistant", "content": "One moment.", "tool_calls": OLLAMA_CALLS}, "done": True, "done_reason": "stop"},
        Reply(pieces=[
            json.dumps({"model": "m", "message": {"role": "assistant", **said}, **end}).encode() + b"\n"
            for said, end in (({"content": "One "}, {"done": False}), ({"content": "moment.", "tool_calls": OLLAMA_CALLS}, {"done": True, "done_reason": "stop"}))
        ]),
    ),
}  # fmt: skip
each_api = pytest.mark.parametrize("api", APIS.values(), ids=APIS)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def asking(api, provider, stream):
    provider.gives(api.stream if stream and api.stream else api.response)
    return partial(api.ask, provider.url, api.request, stream)


@each_api
@both_ways
def test_a_call_is_read_and_replays_whole_or_streamed(api, stream, provider, tmp_path):
    run, said = captured(asking(api, provider, stream))
    assert said == run.answer == "One moment."
    assert tuple(step.name for step in run.steps) == api.steps
    assert len(api.steps) == 1 or run.steps[-1].args == ARGUMENTS
    bundle = stored(run, tmp_path)
    assert replayed(bundle, asking(api, provider, stream), provider) == said
    assert replayed(bundle, asking(api, provider, not stream), provider) == said


@each_api
def test_how_a_response_was_cut_into_chunks_is_not_compared(api, provider):
    whole, streamed = (captured(asking(api, provider, stream))[0] for stream in (False, True))
    assert found(result := spanlock.compare(whole, streamed)) == "match", result.report


@each_api
@both_ways
def test_an_override_is_written_in_the_requests_protocol(api, stream, provider):
    run, _ = captured(work := asking(api, provider, stream))
    assert replayed(run, work, provider, overrides=spanlock.Override(0, returns="No.")) == "No."


def test_a_recording_answers_a_request_in_another_protocol(provider):
    body = {"model": "m", "messages": user("Hi.")}
    run, _ = captured(partial(ask_chat, provider.url, body, False))
    work = partial(ask_anthropic, provider.url, body | {"max_tokens": 9}, True)
    with spanlock.replay(run, pin="model") as block:
        assert work() == "Hello."
    assert "params.max_tokens" in block.result.to_dict()["not_compared"]
    with pytest.raises(spanlock.ReplayError, match='"Hi" -> "Ho"'):
        replayed(run, partial(ask_responses, provider.url, {"model": "m", "input": "Ho."}, False), provider)  # fmt: skip


NEVER_COMPARED = {
    "id", "call_id", "tool_use_id", "toolUseId", "signature", "thoughtSignature", "encrypted_content",
    "created", "created_at", "usage", "object", "index", "done", "anthropic_version",
}  # fmt: skip
FREE_OF_MEANING = {("type",), ("role",), ("output", "message", "role"), ("candidates", 0, "content", "role"), ("output", 2, "status"), ("output", 1, "status"), ("output", 2, "role")}  # fmt: skip


def edits(data, path=()):
    """Each leaf changed, and a new field in each object."""
    if isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            if key not in NEVER_COMPARED:
                for inner, edited in edits(item, (*path, key)):
                    (whole := copy.copy(data))[key] = edited
                    yield inner, whole
        if isinstance(data, dict):
            yield (*path, "new"), data | {"new_field": "x"}
    elif path not in FREE_OF_MEANING:
        yield path, not data if isinstance(data, bool) else data + type(data)(1)


def moves(data, path=()):
    """Each field of an inner object moved out of it, and each of the request's moved into one."""
    for key, item in data.items() if isinstance(data, dict) else enumerate(data):
        if not isinstance(item, dict | list):
            continue
        for inner, edited in moves(item, (*path, key)):
            (whole := copy.copy(data))[key] = edited
            yield inner, whole
        for moved in item.keys() - data.keys() if type(item) is type(data) is dict else ():
            rest = {name: value for name, value in item.items() if name != moved}
            outer = {name: value for name, value in data.items() if name != key}
            yield (*path, key, moved), outer | ({key: rest} if rest else {}) | {moved: item[moved]}
        for moved in data.keys() - {key} if not path and type(item) is dict else ():
            outer = {name: value for name, value in data.items() if name != moved}
            yield (moved, "into", key), outer | {key: item | {moved: data[moved]}}


@pytest.mark.parametrize("name", [name for name in APIS if name != "mistral"])
def test_no_edit_to_a_request_or_a_response_passes(name):
    api = APIS[name]

    def send(request, response):
        transport = httpx.MockTransport(lambda _: httpx.Response(200, json=response))
        body = request | ({"stream": False} if name == "ollama" else {})
        httpx.Client(transport=transport).post(f"http://models.test{api.path}", json=body)

    run, _ = captured(partial(send, api.request, api.response))
    passed = [
        path
        for path, response in edits(api.response)
        if spanlock.compare(run, captured(partial(send, api.request, response))[0])
    ]
    for path, request in (*edits(api.request), *moves(api.request)):
        with suppress(spanlock.ReplayError):
            with spanlock.replay(run, pin="model"):
                send(request, api.response)
            passed.append(path)
        passed += [path] if spanlock.compare(run, captured(partial(send, request, api.response))[0]) else []  # fmt: skip
    assert passed == []


@pytest.mark.parametrize("name", ["chat", "responses", "anthropic", "cohere"])
def test_an_unknown_event_is_compared(name, provider):
    api = APIS[name]

    def with_event(value):
        unknown = event({"type": "new_event", "value": value}, "new_event")
        provider.gives(Reply(pieces=[api.stream.pieces[0], unknown, *api.stream.pieces[1:]]))
        body = api.request | {"stream": True}
        return captured(lambda: httpx.post(provider.url + api.path, json=body, verify=False))[0]

    assert spanlock.compare(with_event(1), with_event(1))
    assert found(spanlock.compare(with_event(1), with_event(2)))[2].startswith("response.events")


def test_a_tool_that_the_provider_ran_is_a_decision_and_is_never_pinned_as_a_tool(provider):
    api = APIS["responses"]
    run, _ = captured(work := asking(api, provider, False))
    assert replayed(run, work, provider, pin=("model", "tools")) == "One moment."
    provider.gives(json.loads(json.dumps(RESPONSE).replace('"query": "Oslo"', '"query": "Bergen"')))
    other, _ = captured(work)
    assert found(spanlock.compare(run, other, "semantic")) == (1, "tool call", "args.query")
    assert spanlock.compare(run, other, ignore="web_search.args")


def test_a_messages_own_fields_do_not_keep_a_redacted_run_from_being_graded(provider, tmp_path):
    run, _ = captured(asking(APIS["responses"], provider, False))
    run.expect(never_called="refund")
    assert spanlock.regrade(stored(run, tmp_path, "redacted")).passed


def weather(city):
    return "Rain."


def test_a_pinned_tool_gives_its_result_without_the_wrapper_that_gemini_needs(provider):
    def work():
        models = sdk("gemini", provider.url).models
        turn = models.generate_content(model="m", contents="Weather?").candidates[0].content
        result = {
            "name": "weather",
            "response": {"result": weather(**turn.parts[-1].function_call.args)},
        }
        models.generate_content(model="m", contents=["Weather?", turn, {"role": "user", "parts": [{"function_response": result}]}])  # fmt: skip
        return result["response"]

    provider.gives(APIS["gemini"].response)
    run, live = captured(work)
    assert replayed(run, work, provider, pin=("model", "tools"), tools=[weather]) == live


def test_history_that_lost_its_signature_differs_but_another_signature_does_not(provider):
    def sending(**signature):
        turn = {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "Hm.", **signature}],
        }
        body = {"model": "m", "max_tokens": 9, "messages": [*user("A"), turn, *user("B")]}
        return captured(partial(ask_anthropic, provider.url, body, False))[0]

    provider.gives(APIS["anthropic"].response)
    assert spanlock.compare(sending(signature="one"), sending(signature="other"))
    assert found(spanlock.compare(sending(signature="one"), sending()))[:2] == (0, "prompt")


def test_a_parameter_is_ignored_by_its_usual_name_in_any_protocol(provider):
    def with_limit(tokens, model="m"):
        provider.gives(chat("Hello.") | {"model": model})
        body = {"model": model, "messages": user("Hi."), "max_completion_tokens": tokens}
        return captured(partial(ask_chat, provider.url, body, False))[0]

    assert found(spanlock.compare(with_limit(1), with_limit(2))) == (0, "model", "params.max_completion_tokens")  # fmt: skip
    assert spanlock.compare(
        with_limit(1), with_limit(2, "n"), ignore=["params.max_tokens", "model"]
    )


def test_embeddings_replay_and_their_vectors_are_not_compared(provider, client):
    def embed(text="Oslo", vector=(0.25, 0.5)):
        provider.gives({"model": "e", "data": [{"index": 0, "embedding": vector}]})
        return client.embeddings.create(model="e", input=text).data[0].embedding

    run, _ = captured(embed)
    assert [(step.kind, step.name, step.args) for step in run.steps] == [
        ("embedding", "e", ["Oslo"])
    ]
    assert spanlock.compare(run, captured(partial(embed, vector=(0.2500001, 0.5)))[0])
    assert replayed(run, partial(embed, vector=(9, 9)), provider) == [0.25, 0.5]
    with pytest.raises(spanlock.ReplayError, match='"Oslo" -> "Bergen"'):
        replayed(run, partial(embed, "Bergen"), provider)


JUNK = [None, 0, "x", "\ud800", [], [0], [[]], {}, {"type": "x"}, json.loads("[" * 150 + "]" * 150)]


def with_junk(data, dice):
    if not isinstance(data, dict | list) or not data or dice.random() < 0.1:
        return dice.choice(JUNK)
    key, whole = (
        dice.choice([*data] if isinstance(data, dict) else range(len(data))),
        copy.copy(data),
    )
    whole[key] = with_junk(data[key], dice)
    return whole


@pytest.mark.parametrize("name", [name for name in APIS if name != "mistral"])
def test_whatever_shape_a_body_has_it_is_recorded_and_replayed(name, tmp_path):
    api, dice = APIS[name], random.Random(0)

    def send(request, reply):
        transport = httpx.MockTransport(lambda _: httpx.Response(200, content=reply, headers=api.stream.headers if is_stream else {}))  # fmt: skip
        client = httpx.Client(transport=transport, headers={"user-agent": "OpenAI/Python 1"})
        return client.post(f"http://models.test{api.path}", content=json.dumps(request)).content

    for turn in range(45):
        is_stream = (
            turn % 3 == 2 and bool(api.stream) and "vnd.amazon" not in str(api.stream.headers)
        )
        request = (
            with_junk(api.request, dice) if turn % 3 == 0 else api.request | {"stream": is_stream}
        )
        reply = json.dumps(with_junk(api.response, dice) if turn % 3 else api.response).encode()
        if is_stream:
            pieces = [*api.stream.pieces]
            head, brace, rest = pieces[at := dice.randrange(len(pieces))].partition(b"{")
            pieces[at] = (
                head
                + json.dumps(with_junk(json.loads(brace + rest or "0"), dice)).encode()
                + b"\n\n"
            )
            reply = b"".join(pieces)
        run, got = captured(partial(send, request, reply))
        assert got == reply and not run.manifest.gaps, (request, reply)
        with spanlock.replay(stored(run, tmp_path), pin="model"):
            assert send(request, b"") == reply


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("ollama", {"options": {"temperature": 0}}, {"temperature": 0}),
        ("ollama", {"options": {"top_level": {"seed": 1}}}, {"seed": 1}),
        ("llama on bedrock", {"messages": None, "prompt": "Hi."}, {"messages": None, "inputText": "Hi."}),
        ("anthropic", {"system": "Be brief."}, {"messages": [{"role": "system", "content": "Be brief."}, *user("Hi.")]}),
    ],
)  # fmt: skip
def test_a_field_that_moves_to_where_its_api_does_not_read_it_differs(name, right, wrong, provider):
    def sending(fields):
        body = {"model": "m", "messages": user("Hi."), "stream": False} | fields
        return lambda: httpx.post(provider.url + APIS[name].path, json=body, verify=False)

    provider.gives(APIS[name].response)
    run, _ = captured(sending(right))
    with pytest.raises(spanlock.ReplayError):
        replayed(run, sending(wrong), provider)
