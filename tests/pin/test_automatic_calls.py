"""Google's SDK calls the tools itself, inside the span of one request."""

import pytest
from google import genai

import spanlock
from spanlock.pin.tools import gemini
from spanlock.pin.tools.outcomes import as_value
from support.model import ANSWER
from support.spans import outline, recorded

pytestmark = pytest.mark.usefixtures("instrumented")
STEPS = "model search_docs model query_db query_db model"


def tools(ran, wrap=lambda function: function):
    def search_docs(query: str) -> str:
        """Search the finance handbook."""
        ran.append(query)
        return "Operating margin is revenue minus costs, divided by revenue."

    def query_db(metric: str, currency: str) -> dict:
        """Read one figure from the ledger."""
        ran.append(metric)
        return {"millions": 4.2 if metric.startswith("revenue") else 3.15, "currency": currency}

    return [wrap(search_docs), wrap(query_db)]


def ask(functions, streamed=False):
    client = genai.Client()
    request = {
        "model": "finance-1",
        "contents": "What was the 2023 operating margin?",
        "config": {
            "system_instruction": "You are a careful finance assistant.",
            "temperature": 0,
            "tools": functions,
        },
    }
    if streamed:
        return list(client.models.generate_content_stream(**request))[-1].text
    return client.models.generate_content(**request).text


@pytest.fixture(scope="module")
def bundle():
    return spanlock.load(recorded("gemini_openinference_automatic"))


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
def test_each_turn_and_tool_is_pinned(bundle, streamed):
    functions = tools(ran := [])
    with spanlock.replay(bundle, tools=functions):
        answer = ask(functions, streamed)
    assert (answer, ran) == (ANSWER, [])


def test_the_tools_own_spans_join_their_turns(bundle):
    with spanlock.replay(bundle, "model", ignore="result") as run:
        ask(tools(ran := [], spanlock.tool))
    assert (outline(run), len(ran)) == (STEPS, 3)
    assert {step.evidence for step in run.steps} == {"span"}


def test_a_failure_is_raised_again_for_the_sdk_to_describe():
    with pytest.raises(RuntimeError, match=r"^no such order$"):
        gemini.automatic_outcome(
            {"error": "Failed to invoke function f because of error no such order"}
        )
    assert gemini.automatic_outcome('{"result": {"result": 1}}') == {"result": 1}


def test_where_the_code_calls_its_tools_a_function_may_wrap_its_own_result():
    def wraps_it(query):
        return {"result": query}

    step = spanlock.load(recorded("gemini_openinference")).steps[1]
    plain = as_value(step, tools([])[0])
    assert (type(plain), as_value(step, wraps_it)) == (str, {"result": plain})


def test_a_call_that_only_an_override_asks_for_needs_an_override_too(bundle):
    functions = tools([])
    asks = spanlock.Override(2, tool_calls=[("search_docs", {"query": "more"})])
    with (
        pytest.raises(spanlock.ReplayError, match="Give it an Override too"),
        spanlock.replay(bundle, tools=functions, overrides=asks),
    ):
        ask(functions)
