"""Spans that the conventions define besides model and tool calls: guardrails, memory and the like.

Each becomes a step beside its span, which stays plain, so that it moves no step inside it.
"""

from spanlock.dialects.call import Call
from spanlock.run.canonical import clean_text
from spanlock.run.content import Content
from spanlock.run.step import Kind


def add_operation(
    call: Call,
    operation: str,
    name: str,
    args: Content | None = None,
    result: Content | None = None,
    kind: Kind = "custom",
    *,
    only_reads: bool = True,
) -> Call:
    call.operation_step = call.operation_step or Call(
        trace_id=call.trace_id,
        span_id=f"{call.span_id}+",
        parent_id=call.parent_id,
        start=call.start,
        end=call.end,
        instrumentor=call.instrumentor,
        span_name=call.span_name,
        task_number=call.task_number,
        kind=kind,
        name=clean_text(name) or operation,
        operation=operation,
        is_read_only=only_reads and kind == "custom",
        args=args,
        result=result,
    )
    return call.operation_step
