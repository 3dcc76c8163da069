"""Reading a span through the dialects, and the rules that hold for all of them."""

import re

from msgspec import UNSET
from msgspec.structs import replace

from spanlock.dialects import native, table
from spanlock.dialects.call import STEP_KINDS, Call
from spanlock.dialects.shapes.blocks import ABSENT, may_be_a_call
from spanlock.dialects.shapes.messages import settled
from spanlock.dialects.shapes.prompts import Link, PromptCache
from spanlock.dialects.shapes.values import TruncatedError, content
from spanlock.dialects.unread import ContentNames, account_for
from spanlock.run import message as kinds
from spanlock.run.canonical import clean_text, jsonable
from spanlock.run.content import HIDDEN, Content
from spanlock.run.lookup import text
from spanlock.run.message import Message, Part
from spanlock.run.notices import Cause, Unseen
from spanlock.run.objects import hides_content
from spanlock.run.span import Span
from spanlock.run.step import tells_of_a_timeout

_REQUESTS = (kinds.TOOL_CALL, kinds.OUTPUT_CALL)
_ASKS_FOR_TOOLS = frozenset({"tool_call", "tool_calls", "tool-calls", "tool_use"})
_CONTENT_FIELDS = ("prompt", "output", "args", "result")
_OUTPUTS = ("gen_ai.output.messages", "output.value")
_TYPE_AND_MESSAGE = re.compile(r"([A-Za-z_][\w.]*(?:Error|Exception))(?:: |\()(.*)", re.S)
_TYPE_ALONE = re.compile(r"(?:[a-z_]\w*\.)*[A-Z][a-z]+[A-Z]\w+(?=[:(]|$)")
_UNNAMED = re.compile(r".*(?:[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}).*", re.I)


def read_span(span: Span, cache: PromptCache) -> Call:
    """Never raises: a span that cannot be read becomes a call with a flaw."""
    call = Call(
        trace_id=span.trace_id,
        span_id=span.span_id,
        parent_id=span.parent_id,
        start=span.start,
        end=max(span.start, span.end),
        instrumentor=span.instrumentor,
        span_name=span.name,
        task_number=span.task_number,
    )
    dialects, names = table.DIALECTS.of(span)
    for dialect in dialects:
        try:
            if call.kind != "plain":
                dialect.read(span, call, cache)
        except Exception as error:  # Attributes can hold anything, and no shape may stop a run.
            _note_flaw(call, error)
    is_step = call.kind in STEP_KINDS
    if is_step:
        call.operation_step = None
    for each in (call.operation_step, call) if call.operation_step else (call,):
        try:
            _finish(span, each, cache, names)
        except Exception as error:
            _note_flaw(each, error)
    dropped = span.dropped or (span.events and any(event.dropped for event in span.events))
    if dropped and is_step and not call.flaw:
        call.flaw = Cause.DROPPED
    if call.flaw:
        held = call.flaw is Cause.MALFORMED and is_step and names.among(span.attributes)
        call.not_understood = dict.fromkeys(_CONTENT_FIELDS, held) if held else None
        _distrust(call)
    if not (call.name.isascii() and call.agent.isascii()):
        call.name, call.agent = clean_text(call.name), clean_text(call.agent)
    return call


def _note_flaw(call: Call, error: Exception) -> None:
    is_cut = isinstance(error, TruncatedError)
    call.flaw = Cause.TRUNCATED if is_cut else call.flaw or Cause.MALFORMED


def _finish(span: Span, call: Call, cache: PromptCache, names: ContentNames) -> None:
    is_step = call.kind in STEP_KINDS
    if is_step and not call.flaw and call.instrumentor != native.INSTRUMENTOR:
        account_for(span, call, names, cache.leaves)
    if span.error is not None or "error.type" in span.attributes:
        _read_failure(span, call)
    if call.kind == "plain":
        return
    if call.kind == "agent" and _is_unnamed(call.name):
        call.name = ""
    if call.agent and _is_unnamed(call.agent):
        call.agent = ""
    if not is_step:
        call.gave_output = call.kind == "agent" and not span.attributes.keys().isdisjoint(_OUTPUTS)
    elif call.kind == "model":
        for part in call.output[0].parts if call.output else ():
            if part.type == kinds.OTHER and may_be_a_call(part):
                call.unread_calls = call.unread_calls or names.among(span.attributes) or "output"
        _settle_model(call, cache)
    elif call.instrumentor != native.INSTRUMENTOR:
        _note_reprs(call)


def _note_reprs(call: Call) -> None:
    if call.args and isinstance(call.args.value, str) and hides_content(call.args.value):
        call.unseen |= {Unseen.PART_OF_INPUT(f"{clean_text(call.name)}.args")}
    if call.result and isinstance(call.result.value, str) and hides_content(call.result.value):
        call.unseen |= {Unseen.PART_OF_RESULT(clean_text(call.name))}


def _is_unnamed(agent: str) -> bool:
    return len(agent) >= 32 and bool(_UNNAMED.fullmatch(agent))


def _read_failure(span: Span, call: Call) -> None:
    kind, message = text(span.attributes, "error.type"), span.error or ""
    if span.error is None and not kind:
        return
    if described := _TYPE_AND_MESSAGE.match(message):
        kind, message = kind or described[1], described[2]
    for event in span.events:
        if event.name == "exception":
            kind = text(event.attributes, "exception.type") or kind
            message = text(event.attributes, "exception.message")
    if not (kind or call.is_step) and (named := _TYPE_ALONE.match(message)):
        kind = named[0]
    call.error = clean_text(kind) or "error"
    if not call.is_step or call.kind == "model":
        return
    call.timed_out = any(map(tells_of_a_timeout, (span.error or "", message)))
    if call.result is None or call.kind == "retrieval":
        call.result = content(message)


def _settle_model(call: Call, cache: PromptCache) -> None:
    """Tell content that is empty from content that is switched off."""
    content_is_on = isinstance(call.prompt, Link) and call.prompt.any_readable
    if call.prompt is not None and not content_is_on:
        call.prompt, call.withheld = None, True
    if call.tools is None and content_is_on and Unseen.TOOLS() not in call.unseen:
        call.unseen |= {Unseen.TOOLS()}
    if call.params:
        call.params = jsonable(call.params)
    if call.output is None:
        return
    choices = [*map(settled, call.output)] if content_is_on else [*call.output]
    if call.output_tools:
        choices = [with_output_calls(choice, call) for choice in choices]
    parts = choices[0].parts if choices else ()
    asks = says = False
    for part in parts:
        asks = asks or part.type in _REQUESTS
        says = says or part.content.value is not UNSET
    is_empty = content_is_on and not parts and bool(choices) and call.error is None
    if not (asks or says or is_empty) or (call.finish_reason in _ASKS_FOR_TOOLS and not asks):
        call.output, call.withheld = None, call.withheld or bool(parts)
        return
    if asks and call.tools is not None and not call.tools.parts:
        call.tools = None  # It must have been offered some.
        call.unseen |= {Unseen.TOOLS()}
    if asks and not says and not content_is_on and not choices[0].parts_of(kinds.TEXT):
        choices[0] = Message("assistant", (Part(kinds.TEXT, ABSENT), *parts))
    call.output = tuple(map(cache.intern, choices))


def with_output_calls(choice: Message, call: Call) -> Message:
    parts = [
        replace(part, type=kinds.OUTPUT_CALL)
        if part.type == kinds.TOOL_CALL and part.name in call.output_tools
        else part
        for part in choice.parts
    ]
    return Message(choice.role, tuple(parts))


def _distrust(call: Call) -> None:
    """What is left of a damaged span would pass for a whole one, so none of it is used."""
    call.prompt = call.output = call.tools = call.params = None
    call.unread, call.unread_calls = None, ""
    call.instructions = call.input_tokens = call.output_tokens = None
    hidden: Content | None = None if call.kind == "model" else HIDDEN
    call.args = call.result = hidden
