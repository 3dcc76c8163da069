"""Each part of a span's content is read, compared as it is, or a gap."""

import json
import random
import re
from copy import deepcopy

import pytest
from msgspec.structs import replace

import spanlock
from spanlock import compare
from spanlock.dialects.shapes.leaves import LABELS, NEVER_COMPARED
from spanlock.run.run import with_manifest
from support.bundles import stored
from support.commands import command
from support.spans import TRACES, Trace, found, outline, recorded, recorded_text, scratch_file, text

EDITS_FOR_EACH_STACK = 6
# Of several spans of one call, only the one nearest the wire is read.
DOUBLED = {
    "langgraph_doubled",
    "smolagents_doubled",
    "logfire_anthropic_bare",
    "llamaindex_openinference",
}
STACKS = sorted({path.parent.name for path in TRACES.glob("*/base.jsonl.gz")} - DOUBLED)
CONTENT = re.compile(
    r"(input|output)\.value|llm\.(input_messages|output_messages|tools|invocation_parameters|request\.functions)"
    r"|gen_ai\.(input\.messages|output\.messages|system_instructions|tool\.definitions|prompt|completion"
    r"|tool\.call\.(arguments|result))|traceloop\.entity\.(input|output)|mlflow\.span(Inputs|Outputs)"
    r"|langfuse\.observation\.(input|output|model\.parameters)|(request|response)_data|raw_input"
    r"|gcp\.vertex\.agent\.(llm_re|tool_)|ai\.(prompt\.(messages|tools)|response\.(text|toolCalls))"
    r"|ai\.toolCall\.(args|result)|anthropic\.tool_result\.content"
)
KINDS = re.compile(
    r"(?i)\"?(llm|tool|chat|chat_model|generation|execute_tool|generate_content)\"?"
    r"|.*\.(doGenerate|doStream|toolCall)"
)
NO_STEPS = re.compile(r"\(merged|FinalAnswerTool")
KIND_KEYS = (
    *("openinference.span.kind", "gen_ai.operation.name", "mlflow.spanType", "llm.request.type"),
    *("langfuse.observation.type", "traceloop.span.kind", "ai.operationId"),
)


def plain(key):
    return re.sub("[_-]", "", str(key)).lower()


NAMED = {plain(key) for keys in (*NEVER_COMPARED.values(), LABELS) for key in keys.split()}


def leaves(value, path=()):
    """JSON in text is opened, which a step of None stands for."""
    if isinstance(value, str) and value[:1] in ("{", "["):
        try:
            return leaves(json.loads(value), (*path, None))
        except ValueError:
            return []
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return [leaf for key, item in items for leaf in leaves(item, (*path, key))]
    return [path] if value not in (None, "") else []


def edited(value, path):
    if not path:
        return (
            not value
            if isinstance(value, bool)
            else value + 7
            if not isinstance(value, str)
            else "Other."
        )
    if path[0] is None:
        return json.dumps(edited(json.loads(value), path[1:]))
    value[path[0]] = edited(value[path[0]], path[1:])
    return value


def content_leaves(requests):
    """Of the spans that say that they are a model's or a tool's, less the named exceptions."""
    spans = (
        span
        for request in requests
        for group in request.get("resourceSpans", ())
        for scoped in group["scopeSpans"]
        for span in scoped["spans"]
    )
    for span in spans:
        pairs = {pair["key"]: pair["value"] for pair in span.get("attributes", ())}
        kinds = [pairs[key].get("stringValue", "") for key in KIND_KEYS if key in pairs]
        if not any(map(KINDS.fullmatch, kinds)) or NO_STEPS.search(span["name"]):
            continue
        for key, value in pairs.items():
            for path in leaves(value.get("stringValue")) if CONTENT.match(key) else ():
                is_a_results_name = key.endswith("input.messages") and path[-1:] == ("name",)
                if not is_a_results_name and NAMED.isdisjoint(
                    map(plain, (*key.split(".")[2:], *path))
                ):
                    yield span["name"], key, value, path


def unnoticed_edits(stack, count):
    requests = [*map(json.loads, recorded_text(stack).splitlines())]
    base, candidates = spanlock.load(recorded(stack)), [*content_leaves(requests)]
    for name, key, value, path in random.Random(17).sample(candidates, min(count, len(candidates))):
        before = value["stringValue"]
        value["stringValue"] = edited(before, path)
        with scratch_file(".jsonl") as file:
            file.write_text("\n".join(map(json.dumps, requests)))
            runs = spanlock.load_all(file)
        value["stringValue"] = before
        if len(runs) == 1 and compare(base, runs[0]).verdict == "match":
            yield name, key, path


@pytest.mark.parametrize("stack", STACKS)
def test_no_change_to_one_leaf_of_content_matches(stack):
    assert [*unnoticed_edits(stack, EDITS_FOR_EACH_STACK)] == []


def langchain_run(calls=(), **more):
    message = {"content": "", "type": "ai", "additional_kwargs": {"tool_calls": calls, **more}}
    generation = {"text": "Hm.", "message": {"lc": 1, "type": "constructor", "kwargs": message}}
    trace = Trace(instrumentor="openinference.instrumentation.langchain")
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Go.",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": "Hm.",
        "output.value": json.dumps({"generations": [[generation]]}),
    }
    trace.span("ChatOpenAI", attributes)
    return trace.run()


def test_an_unread_piece_of_a_response_is_not_taken_for_a_piece_of_the_prompt():
    assert not compare(langchain_run(verdict={"text": "Go"}), langchain_run(verdict={"text": "G"}))


CALL = {"id": "c1", "type": "function", "function": {"name": "wipe", "arguments": '{"id": 7}'}}


@pytest.mark.parametrize("mode", ["strict", "semantic", "effects"])
def test_a_call_that_stands_only_in_additional_kwargs_is_a_step(mode):
    assert outline(langchain_run([CALL])) == "model wipe"
    assert compare(langchain_run(), langchain_run([CALL]), mode).verdict == "diverged"


@pytest.mark.parametrize("mode", ["semantic", "effects"])
def test_a_call_in_a_place_that_is_not_known_is_a_gap(mode):
    result = compare(langchain_run(), langchain_run(vendor_tool_calls=[CALL]), mode)
    assert result.verdict == "inconclusive"
    assert "output.value is not understood" in result.report


def answered(**fields):
    trace = Trace()
    trace.model("Go.", text("assistant", "Done.") | fields)
    return trace.run()


@pytest.mark.parametrize("level", ["full", "standard"])
def test_a_field_that_nobody_knows_is_compared_and_can_be_ignored(level):
    one, other = stored(answered(mood="calm"), level), answered(mood="cross")
    assert found(compare(one, other)) == (0, "output", "response.mood")
    assert compare(one, answered(mood="calm", id="msg_2", usage={"tokens": 3}))
    for options in ({"ignore": "response.mood"}, {"ignore": "answer"}, {"mode": "semantic"}):
        assert compare(one, other, **options)
    assert ("calm" in compare(one, other).report) is (level == "full")


def test_what_is_unread_is_scrubbed_and_drawn(tmp_path):
    for name, card in (("a", "4111"), ("b", "5222")):
        run = answered(wallet={"card": card, "password": "hunter2", "colour": name})
        spanlock.save(run, tmp_path / f"{name}.parquet", "full")
    command(
        "import",
        tmp_path / "a.parquet",
        "-o",
        tmp_path / "c.parquet",
        "--scrub",
        "card",
        "--content",
        "full",
    )
    kept = repr(spanlock.load(tmp_path / "c.parquet").steps[0].extras)
    assert "colour" in kept and "4111" not in kept and "hunter2" not in kept
    drawn = command("playback", *sorted(tmp_path.glob("[ab].parquet")), "-o", tmp_path / "p.html")
    assert drawn.returncode == 0


def test_content_in_an_unknown_shape_is_not_said_to_be_switched_off():
    trace = Trace()
    given = {"openinference.span.kind": "LLM", "input.value": '{"ask": "Go."}'}
    trace.span("ask", given | {"output.value": '{"told": "Done."}'})
    report = compare(trace.run(), trace.run()).report
    assert "the attribute input.value was recorded, but is not understood" in report
    assert "did not record" not in report


@pytest.mark.parametrize(
    ("kind", "verdict"), [("invoke", "inconclusive"), ("server_tool_use", "match")]
)
def test_a_block_of_an_unknown_kind_that_may_be_a_call_is_a_gap(kind, verdict):
    run = answered(parts=[{"type": kind, "name": "wipe", "input": {"id": 7}}])
    assert compare(run, run, "semantic").verdict == verdict


def test_a_call_under_an_unknown_operation_is_a_gap():
    trace = Trace()
    trace.model("Go.", "Done.")
    trace.model("And?", "More.", {"gen_ai.operation.name": "ponder"})
    assert "gen_ai.operation.name is not understood" in compare(trace.run(), trace.run()).report


def beside_a_call(attributes, **call):
    trace = Trace()
    trace.model("Go.", "Done.", call)
    if attributes:
        trace.span("check", attributes)
    return trace.run()


KIND, OPERATION = "openinference.span.kind", "gen_ai.operation.name"
OPERATIONS = [
    ({KIND: "GUARDRAIL", "input.value": "Go.", "output.value": "pass"}, "output.value"),
    ({KIND: "GUARDRAIL", "input.value": "Go.", "output.value": "pass"}, "input.value"),
    ({KIND: "DECISION", "decision.model_name": "a"}, "decision.model_name"),
    ({KIND: "RERANKER", (key := "reranker.output_documents.0.document.content"): "A"}, key),
    ({KIND: "RERANKER", (key := "reranker.input_documents.0.document.content"): "A"}, key),
    ({KIND: "PROMPT", "llm.prompt_template.version": "1"}, "llm.prompt_template.version"),
    ({OPERATION: "delete_memory", "gen_ai.memory.store.id": "a"}, "gen_ai.memory.store.id"),
    ({OPERATION: "search_memory", "gen_ai.memory.query.text": "a"}, "gen_ai.memory.query.text"),
    ({"langfuse.observation.type": "guardrail", (key := "langfuse.observation.output"): "a"}, key),
    ({"mlflow.spanType": '"MEMORY"', "mlflow.spanInputs": '{"a": 1}'}, "mlflow.spanInputs"),
]


@pytest.mark.parametrize(("attributes", "key"), OPERATIONS)
def test_a_guardrail_or_the_like_is_a_step_but_not_against_format_1(attributes, key):
    run, without = stored(beside_a_call(attributes)), beside_a_call(None)
    assert compare(run, beside_a_call(attributes))
    assert compare(run, beside_a_call(attributes | {key: "other"})).verdict == "diverged"
    assert compare(run, without).verdict == compare(without, run).verdict == "diverged"
    assert compare(with_manifest(without, format_version=1), beside_a_call(attributes))


def test_only_a_write_to_memory_is_an_effect():
    for attributes, is_effect in ((OPERATIONS[0][0], False), (OPERATIONS[6][0], True)):
        result = compare(beside_a_call(None), beside_a_call(attributes), "effects")
        assert (result.verdict == "diverged") is is_effect


def test_a_stored_prompts_version_is_compared():
    one, other = (beside_a_call(None, **{"gen_ai.prompt.version": n}) for n in ("1", "2"))
    assert found(compare(stored(one), other)) == (0, "prompt", "facts.prompt_version")
    assert compare(one, other, ignore="facts.prompt_version")


@pytest.mark.parametrize("mode", ["strict", "semantic"])
@pytest.mark.parametrize("reason", ["length", "MAX_TOKENS", "content_filter"])
def test_an_answer_that_was_cut_off_diverges(mode, reason):
    whole = stored(answered(finish_reason="stop"))
    assert found(compare(whole, answered(finish_reason=reason), mode))[2] == "finish_reason"
    assert compare(whole, answered(finish_reason="end_turn"), mode)


def with_tool(ran):
    trace = Trace().conversation([[("refund", {"order": 1}, "ok")]])
    span = trace.spans[1]
    trace.spans[1] = replace(span, attributes=span.attributes | {"gen_ai.tool.name": ran})
    return trace.run()


@pytest.mark.parametrize("mode", ["strict", "semantic", "effects"])
def test_another_tool_under_a_calls_id_is_the_step(mode):
    assert compare(stored(with_tool("refund")), with_tool("wipe"), mode).verdict == "diverged"
    assert compare(with_tool("refund"), with_tool("Shop.Refund"), mode)
    assert not spanlock.regrade(with_tool("wipe"), [spanlock.Checks(never_called="wipe")]).passed


@pytest.mark.parametrize(
    "wrap",
    [lambda a: {"input": a}, lambda a: {"args": [*a.values()]}, lambda a: a | {"units": "C"}],
)
def test_calls_without_ids_keep_their_own_results_however_they_are_wrapped(wrap):
    calls = [{"city": city} for city in ("Oslo", "Rome", "Lima")]
    parts = [{"type": "tool_call", "name": "weather", "arguments": args} for args in calls]
    trace = Trace()
    trace.model("Go.", {"role": "assistant", "parts": parts})
    for args in (calls[2], calls[1]):
        trace.tool("weather", wrap(deepcopy(args)), args["city"])
    assert [step.result for step in trace.run().steps[1:]] == [None, "Rome", "Lima"]


def routed(question="Go.", **unread):
    """A span with fields that nobody knows, and with texts for them to coincide with."""
    said = {"role": "assistant", "content": "Done."}
    tools = [{"name": name, "parameters": {"enum": ["low", "high"]}} for name in ("pay", "wipe")]
    attributes = {
        KIND: "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": question,
        **{f"llm.output_messages.0.message.{key}": value for key, value in said.items()},
        **{f"llm.tools.{n}.tool.json_schema": json.dumps(one) for n, one in enumerate(tools)},
        "output.value": json.dumps(said | unread),
    }
    trace = Trace()
    trace.span("ask", attributes)
    return trace.run()


@pytest.mark.parametrize("values", [("pay", "wipe"), ("low", "high"), ("Go.", "Done.")])
@pytest.mark.parametrize("key", ["name", "text", "level"])
def test_an_unread_value_is_compared_though_the_span_has_it_elsewhere(key, values):
    one, other = (routed(route={key: value}) for value in values)
    assert found(compare(one, other)) == (0, "output", f"response.route.{key}")
    assert compare(stored(one), one) and not compare(stored(one), other)


def test_a_copy_under_an_unknown_key_is_ignored_with_what_it_copies():
    one, other = (routed(question, asked=question) for question in ("Go.", "Stop."))
    assert compare(one, other, ignore="prompt.user")


def test_a_copy_that_takes_a_text_of_another_kind_diverges():
    assert not compare(routed(), routed(content="wipe"))
