"""Tracers that keep a function's input and output as they were, in its library's own shape."""

import re
from collections.abc import Mapping

from spanlock.dialects import bodies, langchain
from spanlock.dialects.call import Call
from spanlock.dialects.genai import documents, retrieval_args
from spanlock.dialects.shapes.blocks import arguments
from spanlock.dialects.shapes.messages import is_a_message, read_messages
from spanlock.dialects.shapes.params import OFTEN_UNSEEN, read_params
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import content
from spanlock.run.canonical import Json, as_data
from spanlock.run.lookup import dig, first, listed, text

_MOST_WRAPPERS = 4
_OF_A_REQUEST = ("messages", "contents", "input", "prompt", "prompts")
_OF_A_RESPONSE = ("choices", "candidates", "generations", "message", "output", "content")
_MENTIONS_A_CALL = re.compile(r"(?:tool|function).?(?:call|use)", re.I)


def read_model(
    call: Call, given: Json, returned: Json, settings: Mapping[str, Json], cache: PromptCache
) -> None:
    """What is in no shape that is known here stays unread, and so becomes a gap."""
    call.name = call.name or text(settings, "model", "model_name")
    call.withheld = True  # With nothing readable, this is still a call.
    if (request := _request(given)) is not None:
        bodies.read_request(call, {**settings, **request}, cache)
    if call.params is None:
        call.params = read_params(settings)
        call.unseen |= OFTEN_UNSEEN
    read_output(call, returned)


def _request(given: Json) -> Mapping[str, Json] | None:
    for _ in range(_MOST_WRAPPERS):
        if isinstance(given, str) or _is_conversation(given):
            return {"messages": given}
        if isinstance(given, Mapping) and (key := next(filter(given.get, _OF_A_REQUEST), None)):
            messages = given[key]
            while isinstance(messages, list) and len(messages) == 1 and type(messages[0]) is list:
                messages = messages[0]  # LangChain sends a batch of one.
            if isinstance(messages, str) or _is_conversation(messages):
                return {**given, "messages": messages}
        given = _only_value(given)
    return None


def read_output(call: Call, returned: Json) -> None:
    for _ in range(_MOST_WRAPPERS):
        if call.output is not None or returned is None:
            return
        if _are_choices(returned):
            returned = {"choices": returned}
        if isinstance(returned, str) or _is_conversation(returned):
            if isinstance(returned, Mapping):
                bodies.read_outcome(call, returned)
            call.output = bodies.choices_of([returned])
        elif isinstance(returned, Mapping) and _is_a_response(returned):
            bodies.read_response(call, returned)
        returned = _only_value(returned)


def may_hold_a_call(returned: Json) -> bool:
    return bool(_MENTIONS_A_CALL.search(str(returned)))


def read_call(call: Call, given: Json, returned: Json) -> None:
    """A tool's, a retriever's or an embedding's."""
    if call.args is None and given is not None:
        if call.kind == "retrieval":
            call.args = retrieval_args(dig(given, "query") or given)
        elif call.kind == "embedding":
            call.args = content(listed(dig(given, "input") or given))
        else:
            call.args, call.bare_args = arguments(given), not isinstance(as_data(given), Mapping)
    if call.result is None and returned is not None and call.kind != "embedding":
        is_search = call.kind == "retrieval"
        call.result = (
            documents(dig(returned, "documents") or returned) if is_search else content(returned)
        )
        langchain.read_tool_message(returned, call.name, call)


def _only_value(wrapper: Json) -> Json:
    """What a wrapper holds, whatever it is called, if it holds just one thing."""
    values = wrapper.values() if isinstance(wrapper, Mapping) else listed(wrapper)
    filled = [value for value in values if value not in (None, "", [], {})]
    is_text_of_its_own = len(filled) == 1 and isinstance(as_data(filled[0]), str)
    return as_data(filled[0]) if len(filled) == 1 and not is_text_of_its_own else None


def _is_conversation(value: Json) -> bool:
    items = listed(value)
    return bool(items) and all(isinstance(item, str) or is_a_message(item) for item in items)


def _are_choices(value: Json) -> bool:
    return isinstance(value, list) and bool(value) and all(dig(item, "message") for item in value)


def _is_a_response(body: Mapping[str, Json]) -> bool:
    key = next((key for key in _OF_A_RESPONSE if body.get(key) is not None), None)
    if key in ("message", "output"):
        return isinstance(body[key], str) or _is_conversation(body[key])
    return key is not None and (key != "content" or bool(read_messages(first(body, key))))
