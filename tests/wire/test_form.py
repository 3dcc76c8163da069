"""Requests that say the same as the recorded ones, in a form that a provider treats otherwise."""

import json

import httpx
import pytest

from support.provider import captured, refusal, replayed, stored, user

PATH = "/v1/chat/completions"
ROWS = [{"type": "invoice", "total": 3}]
SCHEMA = {"type": "object", "properties": {"why": {}, "total": {}}, "required": ["why", "total"]}
IDS = ("call_1", "call_2")
CHAT = {
    "model": "m",
    "tools": [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}],
    "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Hi."}]},
        {"role": "assistant", "content": "Hello."},
        *user("Find them."),
        {"role": "assistant", "content": "Looking.", "reasoning_details": [{"type": "reasoning.encrypted", "data": "gA"}],
         "tool_calls": [{"id": one, "type": "function", "function": {"name": "find", "arguments": "{}"}, "extra_content": {"google": {"thought_signature": "Eq"}}} for one in IDS]},
        *({"role": "tool", "tool_call_id": one, "content": json.dumps(ROWS)} for one in IDS),
    ],
}  # fmt: skip
RESPONSES = {
    "model": "m",
    "tools": [{"type": "function", "name": "find", "parameters": SCHEMA}],
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi."}]},
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "find", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "call_1", "output": json.dumps(ROWS)},
    ],
}  # fmt: skip
ANTHROPIC = {
    "model": "m",
    "system": "Be brief.",
    "tools": [{"name": "find", "input_schema": SCHEMA}],
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Hi."}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "call_1", "name": "find", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_1", "content": json.dumps(ROWS)}]},
    ],
}  # fmt: skip
GEMINI = {
    "systemInstruction": {"parts": [{"text": "Be brief."}]},
    "contents": [
        {"role": "user", "parts": [{"text": "Hi."}]},
        {"role": "model", "parts": [{"functionCall": {"id": one, "name": "find", "args": {"n": 1}}, "thoughtSignature": "Eq"} for one in IDS]},
        {"role": "user", "parts": [{"functionResponse": {"id": one, "name": "find", "response": {"n": 1}}} for one in IDS]},
    ],
}  # fmt: skip
CONVERSE = {
    "messages": [
        {"role": "user", "content": [{"text": "Hi."}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": one, "name": "find", "input": {}}} for one in IDS]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": one, "content": [{"text": "3"}]}} for one in IDS]},
    ],
}  # fmt: skip
OLLAMA = {
    "model": "m",
    "stream": False,
    "messages": [*user("Hi."), {"role": "assistant", "tool_calls": [{"function": {"name": "find", "arguments": {}}}]}],
}  # fmt: skip
REQUESTS = {
    "/v1/chat/completions": CHAT,
    "/v1/responses": RESPONSES,
    "/v1/messages": ANTHROPIC,
    "/v1beta/models/m:generateContent": GEMINI,
    "/model/m/converse": CONVERSE,
    "/api/chat": OLLAMA,
    "/model/m/invoke": {"prompt": "Hi."},
}

# Each edit is a statement about the request `r`, whose messages are `m`.
EDITS = {
    "/v1/chat/completions": {
        "m[3]['tool_calls'][1].pop('id'); m[3]['tool_calls'][0].pop('id')": "a call has no id",
        "m[3]['tool_calls'][0].pop('type')": "a call has no type",
        "m[3]['tool_calls'][0]['function']['arguments'] = {}": "arguments are not text",
        "m[3]['tool_calls'][0]['function'].pop('arguments')": "arguments are not text",
        "m[3]['tool_calls'][0].pop('extra_content')": "signed",
        "m[3]['reasoning_details'][0].pop('data')": "reasoning has no data",
        "m[3:4] = [m[3] | {'tool_calls': m[3]['tool_calls'][:1]}, {'role': 'assistant', 'tool_calls': m[3]['tool_calls'][1:]}]": "between calls and",
        "m[4]['content'] = ROWS": "a result is data",
        "m[4]['role'] = 'function'": "has the role function",
        "m[1]['tool_calls'] = []": "a list of calls is empty",
        "m[0]['content'] = ['Hi.']": "holds bare text",
        "r['tools'][0].pop('type')": "a tool has no type",
        "r['tools'][0].update(r['tools'][0].pop('function'))": "not under function",
        "f = r['tools'][0]['function']; f['input_schema'] = f.pop('parameters')": "under input_schema",
        "r['response_format']['json_schema']['schema'] = SCHEMA | {'properties': {'total': {}, 'why': {}}}": "schema.(order)",
    },
    "/v1/responses": {
        "r['store'] = False": "with store off",
        "r['tools'][0].pop('type')": "a tool has no type",
        "m[0]['content'][0]['type'] = 'output_text'": "block of type output_text",
        "m[1].pop('summary')": "reasoning has no summary",
        "m[1].pop('id')": "reasoning has no id",
        "m[2].pop('id')": "after reasoning has no id",
        "m[2]['id'] = 'call_1'": "id is its call_id",
        "m[2]['arguments'] = {}": "arguments are not text",
        "m[3]['output'] = ROWS": "a result is data",
    },
    "/v1/messages": {
        "r['system'] = ['Be brief.']": "holds bare text",
        "t = r['tools'][0]; t['parameters'] = t.pop('input_schema')": "no input_schema",
        "m[0]['content'].append({'type': 'text', 'text': ''})": "a text block is empty",
        "m[1]['content'][0].pop('id')": "a call has no id",
        "m[1]['content'][0]['input'] = '{}'": "arguments are not an object",
        "m[2]['content'][0]['content'] = ROWS": "a result is data",
        "m[2]['role'] = 'tool'": "has the role tool",
    },
    "/v1beta/models/m:generateContent": {
        "m.insert(0, r.pop('systemInstruction') | {'role': 'system'})": "among the contents",
        "m[1]['role'] = 'assistant'": "has the role assistant",
        "m[1]['parts'][0]['functionCall']['args'] = '{\"n\": 1}'": "arguments are not an object",
        "m[1]['parts'][0]['thoughtSignature'] = 'skip_thought_signature_validator'": "stands for none",
        "m[2:] = [{'role': 'user', 'parts': [part]} for part in m[2]['parts']]": "several messages",
        "m[2]['parts'][0]['functionResponse']['response'] = '{\"n\": 1}'": "result is not an object",
    },
    "/model/m/converse": {
        "m[1]['content'][0]['toolUse']['input'] = '{}'": "arguments are not an object",
        "m[2:] = [{'role': 'user', 'content': [block]} for block in m[2]['content']]": "several messages",
        "[(b.get('toolUse') or b['toolResult']).update(toolUseId='a') for one in m[1:] for b in one['content']]": "two calls have one id",
    },
    "/api/chat": {"m[1]['tool_calls'][0]['function']['arguments'] = '{}'": "arguments are not an object"},
    "/model/m/invoke": {"r['inputText'] = r.pop('prompt')": "the prompt is under inputText"},
}  # fmt: skip
HARMLESS = {
    "/v1/chat/completions": [
        "m[0]['content'] = 'Hi.'",
        "m[1].update(tool_calls=None, refusal=None, parsed=None)",
        "m[3]['tool_calls'][0]['function']['parsed_arguments'] = {}",
        "m[4]['content'] = [{'type': 'text', 'text': json.dumps(ROWS, indent=1)}]",
        "m[4:] = m[:3:-1]",
        "m[0]['content'].append({'type': 'text', 'text': ''})",
        "r['store'] = False",
    ],
    "/v1/responses": ["m[0]['content'] = 'Hi.'", "m[2].update(status='completed', parsed_arguments={})", "r['store'] = True"],
    "/v1/messages": ["r['system'] = [{'type': 'text', 'text': 'Be brief.'}]"],
    "/v1beta/models/m:generateContent": ["m[1:2] = [{'role': 'model', 'parts': [part]} for part in m[1]['parts']]"],
}  # fmt: skip


def sending(provider, path, edit=""):
    request = json.loads(json.dumps(REQUESTS[path]))
    messages = request.get("messages") or request.get("input") or request.get("contents")
    exec(edit, globals() | {"r": request, "m": messages})
    return lambda: httpx.post(provider.url + path, json=request, verify=False).raise_for_status()


def recorded(provider, path, tmp_path):
    provider.gives({})
    return stored(captured(sending(provider, path))[0], tmp_path, "standard")


@pytest.mark.parametrize("path", EDITS)
def test_a_request_in_another_form_does_not_replay(path, provider, tmp_path):
    bundle = recorded(provider, path, tmp_path)
    for edit, named in EDITS[path].items():
        assert named in refusal(bundle, sending(provider, path, edit), provider, pin="model"), edit


@pytest.mark.parametrize("path", HARMLESS)
def test_a_spelling_that_the_provider_takes_alike_replays(path, provider, tmp_path):
    bundle = recorded(provider, path, tmp_path)
    for edit in HARMLESS[path]:
        assert replayed(bundle, sending(provider, path, edit), provider).is_success, edit


@pytest.mark.parametrize("path", REQUESTS)
def test_a_usual_request_has_no_form_to_show(path, provider):
    provider.gives({})
    run, _ = captured(sending(provider, path))
    assert run.steps[0].kind == "model" and run.steps[0].http.request is None


def test_the_order_of_optional_fields_counts_unless_their_schema_is_ignored(provider, tmp_path):
    def asking(*fields):
        schema = {
            "type": "object",
            "properties": {name: {} for name in fields},
            "required": ["total"],
        }
        return sending(provider, PATH, f"r['response_format']['json_schema']['schema'] = {schema}")

    provider.gives({})
    bundle = stored(captured(asking("why", "total"))[0], tmp_path, "standard")
    assert "(order)" in refusal(bundle, asking("total", "why"), provider, pin="model")
    assert replayed(bundle, asking("total", "how"), provider, ignore="params.response_format")


def test_an_ignored_result_may_be_an_empty_list(provider, tmp_path):
    bundle = recorded(provider, PATH, tmp_path)
    found_nothing = sending(provider, PATH, "m[4]['content'] = []")
    assert replayed(bundle, found_nothing, provider, ignore="find.result")


def test_where_a_signed_answer_was_cut_in_the_history_does_not_count(provider, tmp_path):
    def after(*chunks):
        turns = [{"role": "model", "parts": [{"text": chunk}]} for chunk in chunks]
        turns[-1]["parts"][0]["thoughtSignature"] = "Eq"
        return sending(provider, "/v1beta/models/m:generateContent", f"m[1:] = [*{turns}, m[0]]")

    provider.gives({})
    bundle = stored(captured(after("Hello there."))[0], tmp_path)
    for chunks in [("Hello there.", ""), ("Hel", "lo there.")]:
        assert replayed(bundle, after(*chunks), provider)
    assert "here" in refusal(bundle, after("Hello ", "here."), provider, pin="model")


def test_each_item_of_stored_reasoning_counts(provider, tmp_path):
    provider.gives({})
    twice = sending(provider, "/v1/responses", "m.insert(1, m[1] | {'id': 'rs_0'})")
    bundle = stored(captured(twice)[0], tmp_path)
    once = sending(provider, "/v1/responses")
    assert "level:    prompt" in refusal(bundle, once, provider, pin="model")
