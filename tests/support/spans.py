"""Spans made to order, and the recorded ones."""

import gzip
import json
import random
from itertools import count
from pathlib import Path

from spanlock import record
from spanlock.assemble.build import build_run
from spanlock.assemble.intake import Intake
from spanlock.run.span import Span

TRACES = Path(__file__).parents[1] / "traces"
EPOCH = 1_798_000_000 * 10**9
MS = 10**6


def recorded(stack, variant="base"):
    return TRACES / stack / f"{variant}.jsonl.gz"


def recorded_text(stack="pydantic_ai_native", variant="base"):
    return gzip.decompress(recorded(stack, variant).read_bytes()).decode()


def captured(work):
    with record() as recording:
        work()
    return recording.run


def run_of(spans):
    intake = Intake()
    for span in spans:
        intake.add(span)
    return build_run(intake, "file")


def outline(run):
    """Such as `model search >model model`, where `>` marks a step inside another."""
    return " ".join(
        ">" * (step.parent is not None)
        + (step.name if step.kind in ("tool", "custom") else step.kind)
        for step in run.steps
    )


def found(result):
    """A verdict, or the step, level and path of a divergence."""
    first = result.divergence
    return (first.step, first.level, first.path) if first else result.verdict


def text(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


class Trace:
    """Times are in milliseconds. With no `at=`, each span follows the one before."""

    def __init__(self, seed=None, instrumentor="test", resource=None):
        self.random = random.Random(seed)
        self.trace_id = self.id(32)
        self.instrumentor = instrumentor
        self.resource = resource or {}
        self.spans = []
        self._clock = count(0, 10)

    def id(self, digits=16):
        return f"{self.random.getrandbits(4 * digits):0{digits}x}"

    def json(self, value):
        """The same value, with its keys and spacing left to chance."""

        def shuffled(item):
            if isinstance(item, dict):
                return {
                    key: shuffled(item[key]) for key in self.random.sample(list(item), len(item))
                }
            return [shuffled(inner) for inner in item] if isinstance(item, list) else item

        return json.dumps(shuffled(value), indent=self.random.choice([None, 1]))

    def span(self, name, attributes=None, at=None, parent=None, **fields):
        start = next(self._clock)
        start, end = at or (start, start + 5)
        fields = {"instrumentor": self.instrumentor, "resource": self.resource} | fields
        span = Span(
            fields.pop("trace_id", self.trace_id),
            self.id(),
            parent.span_id if parent else "",
            name,
            EPOCH + round(start * MS),
            EPOCH + round(end * MS),
            attributes or {},
            **fields,
        )
        self.spans.append(span)
        return span

    def agent(self, name, **where):
        return self.span(
            name, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}, **where
        )

    def tool(self, name, args=None, result="ok", call_id=None, **where):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.arguments": self.json(args or {}),
            "gen_ai.tool.call.result": result if isinstance(result, str) else self.json(result),
        }
        return self.span(
            name, attributes | ({"gen_ai.tool.call.id": call_id} if call_id else {}), **where
        )

    def model(self, prompt, reply, extra=None, **where):
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "m",
            "gen_ai.request.temperature": 0,
        }
        if prompt is not None:
            attributes["gen_ai.input.messages"] = json.dumps(
                [text("user", prompt)] if isinstance(prompt, str) else prompt
            )
        if reply is not None:
            attributes["gen_ai.output.messages"] = self.json(
                [text("assistant", reply) if isinstance(reply, str) else reply]
            )
        return self.span("chat", attributes | (extra or {}), **where)

    def conversation(
        self,
        turns,
        answer="Done.",
        question="Go.",
        system="Be brief.",
        tool_spans=True,
        ids=None,
        start=None,
        **where,
    ):
        """Each turn is a list of `(name, args, result)`. A turn's tools race each other."""
        history = [text("system", system), text("user", question)]
        now = next(self._clock) if start is None else start
        for calls in turns:
            call_ids = [ids(index) if ids else f"call_{self.id()}" for index in range(len(calls))]
            parts = [
                {"type": "tool_call", "id": call_id, "name": name, "arguments": self.json(args)}
                for call_id, (name, args, _) in zip(call_ids, calls, strict=True)
            ]
            self.model(
                history, reply := {"role": "assistant", "parts": parts}, at=(now, now + 5), **where
            )
            results = []
            for call_id, (name, args, result) in zip(call_ids, calls, strict=True):
                began = now + 6 + self.random.random() * 6
                if tool_spans:
                    self.tool(
                        name,
                        args,
                        result,
                        call_id,
                        at=(began, began + self.random.random() * 6),
                        **where,
                    )
                results.append(
                    {
                        "role": "tool",
                        "parts": [
                            {"type": "tool_call_response", "id": call_id, "response": result}
                        ],
                    }
                )
            history = [
                *history,
                reply,
                *(self.random.sample(results, len(results)) if all(call_ids) else results),
            ]
            now += 20
        self.model(history, answer, at=(now, now + 5), **where)
        self._clock = count(now + 10, 10)
        return self

    def run(self):
        return run_of(self.random.sample(self.spans, len(self.spans)))

    def request(self):
        """As an OTLP/JSON export request."""

        def pairs(attributes):
            kinds = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}
            return [
                {"key": key, "value": {kinds[type(value)]: value}}
                for key, value in attributes.items()
            ]

        spans = [
            {
                "traceId": span.trace_id,
                "spanId": span.span_id,
                "parentSpanId": span.parent_id,
                "name": span.name,
                "startTimeUnixNano": str(span.start),
                "endTimeUnixNano": str(span.end),
                "attributes": pairs(span.attributes),
                "status": {} if span.error is None else {"code": 2, "message": span.error},
            }
            for span in self.spans
        ]
        scoped = {"scope": {"name": self.instrumentor}, "spans": spans}
        return {
            "resourceSpans": [
                {"resource": {"attributes": pairs(self.resource)}, "scopeSpans": [scoped]}
            ]
        }


def write_traces(path, *traces):
    path.write_text("".join(json.dumps(trace.request()) + "\n" for trace in traces))
    return path


def chat(turns=(), **details):
    return Trace().conversation(turns, **details).run()
