"""What the benchmarks' agents do, as span attributes in the GenAI conventions.

Their text is words from Python's manual, new in each round but for the system prompt and tools.
"""

import json
import random
from collections.abc import Iterable, Iterator
from functools import cache
from pydoc_data.topics import topics
from typing import Any, TypeAlias

from msgspec.structs import replace
from opentelemetry.trace import Tracer

from spanlock.assemble.build import build_run
from spanlock.assemble.intake import Intake
from spanlock.run.privacy.scrubbing import ScrubRules, scrubbed
from spanlock.run.run import Run
from spanlock.run.span import Span

Attributes: TypeAlias = dict[str, Any]

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "analyst"}
INSTRUMENTOR = "benchmark"

_EPOCH = 1_798_000_000 * 10**9
_RESOURCE = {
    "service.name": "analyst",
    "service.version": "1.0",
    "telemetry.sdk.language": "python",
}
_SYSTEM = (
    "You are a careful financial analyst. Search the documents first, then check each figure in "
    "the database. Answer in a few sentences, and say which source each figure came from."
)
_TOOLS = {
    "search_docs": ("Search the company's reports and return the best passage.", ["query"]),
    "query_db": ("Read one metric from the finance database.", ["metric", "currency"]),
}


def prose(dice: random.Random, length: int) -> str:
    """Words of Python's manual at their own frequency, with its punctuation and curly quotes."""
    return " ".join(dice.choices(_words(), k=length // 4))[:length]


def task(dice: random.Random, decisions: random.Random | None = None) -> list[Attributes]:
    """Six steps of about 2 KB each: a search, two queries in one turn, and three model calls."""
    decisions = decisions or dice
    history = [_text("user", prose(dice, 300))]
    steps = []
    search = [("search_docs", {"query": prose(decisions, 50)}, prose(dice, 1200))]
    queries = [
        ("query_db", {"metric": f"revenue_{year}", "currency": "USD"}, _record(dice))
        for year in decisions.sample(range(1990, 2030), 2)
    ]
    for calls in (search, queries):
        steps += _turn(dice, history, calls)
    return [*steps, _model(dice, json.dumps(history), _text("assistant", prose(decisions, 400)))]


def fan_out(dice: random.Random, calls: int) -> list[Attributes]:
    """One turn that asks for many calls at once, and the answer."""
    history = [_text("user", prose(dice, 300))]
    queries = [
        ("query_db", {"metric": f"sales_{number}", "currency": "USD"}, _record(dice))
        for number in range(calls)
    ]
    steps = _turn(dice, history, queries)
    return [*steps, _model(dice, json.dumps(history), _text("assistant", prose(dice, 400)))]


def dialogue(dice: random.Random, turns: int) -> list[str]:
    """A question and its answer for each turn: 800 new bytes."""
    return [prose(dice, 400) for _ in range(2 * turns)]


def conversation(texts: list[str]) -> Iterator[Attributes]:
    """A model call for each turn of a dialogue, which sends the whole history again."""
    dice, history = random.Random(0), "["
    for question, answer in zip(texts[::2], texts[1::2], strict=True):
        history += json.dumps(_text("user", question))
        yield _model(dice, f"{history}]", reply := _text("assistant", answer))
        history += f", {json.dumps(reply)}, "


def emit(tracer: Tracer, steps: Iterable[Attributes]) -> None:
    for attributes in steps:
        tracer.start_span(attributes["gen_ai.operation.name"], attributes=attributes).end()


def spans_of(dice: random.Random, steps: Iterable[Attributes], start: int = 0) -> list[Span]:
    """One trace, in the order in which its spans end. The tools of a turn overlap."""
    trace_id, root_id = dice.randbytes(16).hex(), dice.randbytes(8).hex()

    def span(span_id: str, parent_id: str, began: int, end: int, attributes: Attributes) -> Span:
        name = attributes["gen_ai.operation.name"]
        times = (_EPOCH + began, _EPOCH + end)
        details: Attributes = {"instrumentor": INSTRUMENTOR, "resource": _RESOURCE}
        return Span(trace_id, span_id, parent_id, name, *times, attributes, **details)

    spans, turn_began, now = [], start, start
    for attributes in steps:
        is_tool = "gen_ai.tool.name" in attributes
        began = (turn_began if is_tool else now) + dice.randrange(1, 10**6)
        end = began + dice.randrange(10**8, 10**9)
        spans.append(span(dice.randbytes(8).hex(), root_id, began, end, attributes))
        turn_began, now = turn_began if is_tool else end, max(now, end)
    return [*spans, span(root_id, "", start, now, AGENT)]


def many_tasks(dice: random.Random, steps: int) -> list[Span]:
    """Tasks one after another, with at least that many steps in all."""
    starts = range(0, -(-steps // 6) * 10**10, 10**10)
    return [span for start in starts for span in spans_of(dice, task(dice), start)]


def with_last_request_changed(spans: list[Span]) -> list[Span]:
    """The last turn that asks for tools asks for its last in another currency."""
    key = "gen_ai.output.messages"
    at = max(at for at, span in enumerate(spans) if '"USD"' in span.attributes.get(key, ""))
    output = '"EUR"'.join(spans[at].attributes[key].rsplit('"USD"', 1))
    changed = replace(spans[at], attributes={**spans[at].attributes, key: output})
    return [*spans[:at], changed, *spans[at + 1 :]]


def run_of(spans: Iterable[Span]) -> Run:
    intake = Intake()
    for span in spans:
        intake.add(span)
    return scrubbed(build_run(intake, "file"), ScrubRules())


@cache
def _words() -> list[str]:
    words = " ".join(topics.values()).split()
    return [word for word in words if len(word) < 20 and any(map(str.isalnum, word))]


def _record(dice: random.Random) -> str:
    figures = {"value": dice.randrange(10**9), "growth": round(dice.random(), 3), "audited": True}
    return json.dumps(figures | {"source": "ledger", "note": prose(dice, 300)})


def _text(role: str, content: str) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def _turn(
    dice: random.Random, history: list[dict[str, Any]], calls: list[tuple[str, Any, str]]
) -> list[Attributes]:
    """A model call and the tools that it asks for. The history grows by both."""
    ids = [f"call_{dice.randbytes(12).hex()}" for _ in calls]
    requests = [
        {"type": "tool_call", "id": call_id, "name": name, "arguments": args}
        for call_id, (name, args, _) in zip(ids, calls, strict=True)
    ]
    reply = {"role": "assistant", "parts": requests}
    steps = [_model(dice, json.dumps(history), reply)]
    history.append(reply)
    for call_id, (name, args, result) in zip(ids, calls, strict=True):
        response = {"type": "tool_call_response", "id": call_id, "response": result}
        history.append({"role": "tool", "parts": [response]})
        steps.append(
            {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": name,
                "gen_ai.tool.type": "function",
                "gen_ai.tool.description": _TOOLS[name][0],
                "gen_ai.tool.call.id": call_id,
                "gen_ai.tool.call.arguments": json.dumps(args),
                "gen_ai.tool.call.result": result,
            }
        )
    return steps


def _model(dice: random.Random, history: str, reply: dict[str, Any]) -> Attributes:
    finish_reason = "tool_call" if reply["parts"][0]["type"] == "tool_call" else "stop"
    output = json.dumps([reply | {"finish_reason": finish_reason}])
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-5",
        "gen_ai.request.temperature": 0.2,
        "gen_ai.request.max_tokens": 1024,
        "server.address": "models.example.com",
        "server.port": 443,
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": _SYSTEM}]),
        "gen_ai.tool.definitions": _definitions(),
        "gen_ai.input.messages": history,
        "gen_ai.output.messages": output,
        "gen_ai.response.id": f"chatcmpl-{dice.randbytes(12).hex()}",
        "gen_ai.response.model": "gpt-5-2026-01-01",
        "gen_ai.response.finish_reasons": (finish_reason,),
        "gen_ai.usage.input_tokens": len(history) // 4,
        "gen_ai.usage.output_tokens": len(output) // 4,
    }


def _definitions() -> str:
    return json.dumps(
        [
            {
                "type": "function",
                "name": name,
                "description": description,
                "parameters": {
                    "type": "object",
                    "properties": {key: {"type": "string"} for key in keys},
                    "required": keys,
                },
            }
            for name, (description, keys) in _TOOLS.items()
        ]
    )
