"""What real stacks leave out, make up, or put in another place than the conventions say."""

import json

import pytest

from spanlock import compare, load
from spanlock.run.span import Event
from support.model import ANSWER
from support.spans import Trace, found, outline, recorded, recorded_text, text


def edited(tmp_path, stack, old, new):
    spans = recorded_text(stack)
    assert old in spans
    (path := tmp_path / "edited.jsonl").write_text(spans.replace(old, new), "utf-8")
    return found(compare(load(recorded(stack)), load(path)))


@pytest.mark.parametrize(
    ("stack", "old", "new", "where"),
    [
        ("strands_legacy", "careful", "concise", (0, "prompt", "prompt.system")),
        ("agent_framework", "Search", "Scan", (0, "prompt", "tools.search_docs.description")),
        ("autogen_openinference", "Let me look", "Let me check", (0, "output", "output")),
    ],
)
def test_what_is_recorded_in_an_odd_place_is_compared(tmp_path, stack, old, new, where):
    assert edited(tmp_path, stack, old, new) == where


def test_only_an_agents_own_calls_take_its_settings():
    trace = Trace()
    agent = trace.agent("outer", at=(0, 50))
    agent.attributes |= {"gen_ai.system_instructions": "Be brief.", "gen_ai.request.top_p": 0.5}
    trace.model("Go.", "Done.", at=(1, 2), parent=agent)
    trace.model("Sum up.", "Done.", at=(4, 5), parent=trace.tool("f", at=(3, 9), parent=agent))
    trace.model(
        "Help.", "Done.", at=(11, 12), parent=trace.agent("inner", at=(10, 20), parent=agent)
    )
    calls = [step.exchange for step in trace.run().steps if step.exchange]
    assert [(call.prompt.length, "top_p" in call.params.value) for call in calls] == [
        (2, True),
        (1, False),
        (1, False),
    ]


@pytest.mark.parametrize("name", ["crewai_openinference_alone", "dspy_openinference_alone"])
@pytest.mark.parametrize("mode", ["strict", "semantic"])
def test_tools_alone_do_not_vouch_for_an_agent(name, mode):
    run = load(recorded("features", name))
    result = compare(run, run, mode)
    assert result.verdict == "inconclusive" and "instrument its client" in result.report
    assert outline(run).count("query_db") == 2 and "__call__" not in outline(run)


@pytest.mark.parametrize(
    ("attributes", "verdict"), [({}, "match"), ({"output.value": "Done."}, "inconclusive")]
)
def test_an_applications_own_agent_may_have_no_model_unless_it_answers(attributes, verdict):
    trace = Trace()
    (agent := trace.agent("script", at=(0, 9))).attributes.update(attributes)
    trace.tool("f", at=(1, 2), parent=agent)
    assert compare(trace.run(), trace.run()).verdict == verdict


@pytest.mark.parametrize(
    ("stack", "field"),
    [
        ("adk_gemini", "params.temperature"),
        ("autogen_openinference", "params.temperature"),
        ("autogen_openinference", "tools"),
    ],
)
def test_what_is_never_emitted_is_listed(stack, field):
    run = load(recorded(stack))
    assert field in compare(run, run).to_dict()["not_compared"]


def test_parameters_are_listed_where_no_span_shows_any():
    (trace := Trace()).model("Go.", "Done.")
    assert "params" not in compare(trace.run(), trace.run()).to_dict()["not_compared"]
    del trace.spans[0].attributes["gen_ai.request.temperature"]
    assert "params" in compare(trace.run(), trace.run()).to_dict()["not_compared"]


@pytest.mark.parametrize(
    ("asked", "answered", "results"),
    [
        (["f_1", "f_2"], ["f_0", "f_1"], ["A", "B"]),
        (["f_0", "f_1"], ["f_1", "f_0"], ["B", "A"]),
        (["fc_a", "fc_b"], ["call_x", "call_y"], ["A", "B"]),
        (["fc_a", "fc_b"], ["fc_b", "fc_a"], ["B", "A"]),
        (["call_a", "call_b"], ["call_x", "call_y"], [None, None]),
    ],
)
def test_results_go_by_order_only_where_the_ids_are_known_to_be_false(asked, answered, results):
    calls = [{"type": "tool_call", "id": each, "name": "f", "arguments": {}} for each in asked]
    replies = [
        {"type": "tool_call_response", "id": each, "response": result}
        for each, result in zip(answered, "AB", strict=True)
    ]
    trace, history = Trace(), [text("user", "Go."), {"role": "assistant", "parts": calls}]
    trace.model(history[:1], history[1])
    trace.model([*history, {"role": "tool", "parts": replies}], "Done.")
    assert [step.result for step in trace.run().steps if step.kind == "tool"] == results


def test_adks_output_tool_is_the_answer():
    run = load(recorded("features", "adk_gemini_output_schema"))
    assert "set_model_response" not in outline(run) and ANSWER in json.dumps(run.answer)


@pytest.mark.parametrize(
    ("said", "error"), [("Error: down", "error"), ("Error: KeyError - down", "KeyError")]
)
def test_strands_prefix_is_no_part_of_a_failure(said, error):
    trace = Trace(instrumentor="strands.telemetry.tracer")
    attributes = {"gen_ai.tool.name": "f", "gen_ai.tool.status": "error"}
    message = json.dumps([{"text": said}])
    trace.span("f", attributes, events=[Event("gen_ai.choice", {"message": message})])
    (step,) = trace.run().steps
    assert (step.error, step.result) == (error, "down")


def test_an_id_among_the_arguments_of_a_providers_own_tool_is_compared():
    def run(block_id, order):
        block = {"type": "mcp_tool_use", "id": block_id, "name": "get", "input": {"id": order}}
        (trace := Trace()).model("Go.", {"role": "assistant", "parts": [block, "Done."]})
        return trace.run()

    assert compare(run("a", 1), run("b", 1))
    assert found(compare(run("a", 1), run("a", 2))) == (0, "answer", "answer.input.id")


def test_one_spelling_of_a_parameter_does_not_hide_another():
    def run(effort, shape):
        spellings = {"gen_ai.request.output_config": effort, "gen_ai.request.output_format": shape}
        (trace := Trace()).model("Go.", "Done.", spellings)
        return trace.run()

    assert not compare(run("low", "json"), run("high", "json"))
    assert not compare(run("low", "json"), run("low", "text"))
