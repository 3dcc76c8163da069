"""Messages and tool definitions in any shape, as canonical messages."""

import re
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from itertools import groupby

from msgspec.structs import replace

from spanlock.dialects.shapes.blocks import ABSENT, is_a_block, read_block, tool_call, tool_result
from spanlock.dialects.shapes.values import content, decoded, structured
from spanlock.protocols.protocol import whole_texts
from spanlock.run import message as kinds
from spanlock.run.canonical import Json, NotJsonError
from spanlock.run.content import content_of
from spanlock.run.lookup import dig, first, listed, text
from spanlock.run.message import Message, Part, Prompt

_ROLES = {"model": "assistant", "ai": "assistant", "human": "user", "function": "tool"}
_LANGCHAINS = re.compile(r"(ai|human|system|tool|function)(?:Message)?(?:Chunk)?", re.I)


def read_messages(raw: Json, role: str = "user") -> list[Message]:
    return [message for item in listed(raw) for message in read_message(item, role)]


def read_message(raw: Json, role: str = "user") -> list[Message]:
    """One raw message may be several: each tool result becomes a message of its own."""
    raw = without_langchain_wrapper(raw)
    if not isinstance(raw, (dict, Mapping)):
        if not isinstance(raw, str):
            raise NotJsonError("a message is neither an object nor text")
        raw = {"content": raw}
    if "role" not in raw and (raw.get("type") not in (None, "message") or _is_a_bare_block(raw)):
        part = read_block(raw)  # An item of the Responses API, or a system instruction's part.
        own_role = "assistant" if role == "user" and part and part.type != kinds.TEXT else role
        return split_results(own_role, [part] if part else [], "")
    role = text(raw, "role").lower() or role
    role = _ROLES.get(role, role)
    return split_results(role, _parts(raw, role), text(raw, "name"))


def _is_a_bare_block(raw: Mapping[str, Json]) -> bool:
    return {"content", "parts", "tool_calls", "function_call"}.isdisjoint(raw) and is_a_block(raw)


def without_langchain_wrapper(raw: Json) -> Json:
    """LangChain serialises a message as `{lc, kwargs}`, as `{type, data}`, or with only a type."""
    if not isinstance(raw, (dict, Mapping)) or "role" in raw:
        return raw
    inner = first(raw, "kwargs", "data", "lc_kwargs")
    if isinstance(inner, (dict, Mapping)) and "content" in inner:
        names = (text(inner, "role", "type"), str(dig(raw, "id", -1)), text(raw, "type"))
        known = next(filter(None, map(_LANGCHAINS.fullmatch, names)), None)
        return {**inner, "role": known[1] if known else names[0] or names[2]}
    known = _LANGCHAINS.fullmatch(text(raw, "type")) if "content" in raw else None
    return {**raw, "role": known[1]} if known else raw


def is_a_message(raw: Json) -> bool:
    """Or a block, or an item of the Responses API."""
    raw = without_langchain_wrapper(raw)
    if not isinstance(raw, Mapping):
        return False
    if "role" in raw:
        return not {"content", "parts", "tool_calls", "function_call"}.isdisjoint(raw)
    return "parts" in raw or "tool_calls" in raw or is_a_block(raw)


def joined(messages: Sequence[Message]) -> Message:
    """One assistant turn, however it was split, with its tool calls last."""
    if len(messages) == 1 and messages[0].role == "assistant" and _ends_in_its_calls(messages[0]):
        return messages[0]
    parts = [part for message in messages for part in message.parts]
    parts.sort(key=lambda part: part.type == kinds.TOOL_CALL)
    return Message("assistant", tuple(parts), messages[0].name if messages else "")


def _ends_in_its_calls(message: Message) -> bool:
    has_asked = False
    for part in message.parts:
        if part.type == kinds.TOOL_CALL:
            has_asked = True
        elif has_asked:
            return False
    return True


def with_whole_texts(turn: Message) -> Message:
    """A turn that was streamed may go into the history in pieces, cut wherever its chunks ended."""
    if len(turn.parts) < 2 or len(turn.parts_of(kinds.TEXT)) < 2:
        return turn
    # Reasoning is left in its items, as each may stand for one that the provider keeps.
    parts = whole_texts(turn.parts, (kinds.TEXT,))
    return turn if len(parts) == len(turn.parts) else Message(turn.role, tuple(parts), turn.name)


def as_choices(turns: Sequence[Sequence[Message]], *, several: bool) -> tuple[Message, ...]:
    """Unless several choices were asked for, several messages are the items of one."""
    if several:
        return tuple(map(joined, turns))
    return (joined([message for turn in turns for message in turn]),)


def read_tools(raw: Json) -> Message:
    """Tool definitions, as one message with a part for each."""
    parts = []
    for item in listed(structured(raw)):
        item = structured(item)
        declared = (
            first(item, "function_declarations", "functionDeclarations")
            if isinstance(item, (dict, Mapping))
            else None
        )
        parts += [_definition(definition) for definition in declared or [item]]
    return Message("tools", tuple(parts))


def _definition(raw: Json) -> Part:
    if not isinstance(raw, (dict, Mapping)):
        return Part(kinds.TOOL_DEFINITION, content(raw))
    inner = first(raw, "function", "toolSpec")
    fields = dict(inner if isinstance(inner, (dict, Mapping)) else raw)
    name = str(fields.pop("name", None) or fields.get("type") or "")
    for spelling in ("parameters", "input_schema", "inputSchema", "parameters_json_schema"):
        if spelling in fields:
            fields["parameters"] = decoded(fields.pop(spelling))
    if fields.get("type") == "function":
        del fields["type"]
    fields.pop("cache_control", None)
    kept = {key: value for key, value in fields.items() if value is not None}
    return Part(kinds.TOOL_DEFINITION, content_of(kept), name=name)


def _parts(raw: Mapping[str, Json], role: str) -> list[Part]:
    blocks = listed(first(raw, "parts", "content"))
    parts = [part for block in blocks if (part := read_block(block))]
    if role == "tool" and not any(
        part.type in (kinds.TOOL_RESULT, kinds.OBSERVATION) for part in parts
    ):
        return [tool_result({**raw, "content": raw["parts"]} if "parts" in raw else raw)]
    if reasoning := raw.get("reasoning_content"):
        parts.insert(0, Part(kinds.REASONING, content(reasoning)))
    if refusal := raw.get("refusal"):
        parts.append(Part(kinds.TEXT, content(refusal)))
    if not any(part.type == kinds.TOOL_CALL for part in parts):  # Some list each call twice.
        parts += [tool_call(call) for call in _calls_beside(raw)]
    if not parts and "content" not in raw and "parts" not in raw:
        parts.append(Part(kinds.TEXT, ABSENT))
    return parts


def _calls_beside(raw: Mapping[str, Json]) -> list[Json]:
    """LangChain keeps apart those that it could not parse, and at times has only the provider's."""
    calls = listed(structured(first(raw, "tool_calls", "function_call")))
    calls += listed(raw.get("invalid_tool_calls"))
    if calls or not isinstance(more := raw.get("additional_kwargs"), Mapping):
        return calls
    return listed(structured(first(more, "tool_calls", "function_call")))


def split_results(role: str, parts: list[Part], name: str) -> list[Message]:
    if len(parts) == 1:
        is_result = parts[0].type == kinds.TOOL_RESULT
        return [Message("tool", (parts[0],)) if is_result else Message(role, (parts[0],), name)]
    messages = []
    for is_result, group in groupby(parts, lambda part: part.type == kinds.TOOL_RESULT):
        if is_result:
            messages += [Message("tool", (part,)) for part in group]
        else:
            messages.append(Message(role, tuple(group), name))
    return messages or [Message(role, (), name)]


def settled(message: Message) -> Message:
    """Where content is known to be on, a field that is absent was empty."""
    for part in message.parts:
        if part.content is ABSENT:
            break
    else:
        return message
    parts = []
    for part in message.parts:
        if part.content is not ABSENT:
            parts.append(part)
        elif part.type != kinds.TEXT:
            parts.append(
                replace(part, content=content_of({} if part.type == kinds.TOOL_CALL else ""))
            )
    return Message(message.role, tuple(parts), message.name)


def in_request_order(results: Sequence[Message], requests: Sequence[Part]) -> list[Message]:
    """Bind each result to its request, by id, else by name and order, and sort them alike."""
    bound: list[Message] = []
    for result, request in zip(results, requests, strict=False):
        if (part := result.parts[0]).id != request.id or not part.id:
            break
        bound.append(Message("tool", (_bound(part, len(bound), requests),)))
    if len(bound) == len(results) == len(requests):
        return bound
    parts = _without_false_ids([message.parts[0] for message in results], requests)
    return [Message("tool", (part,)) for part in _bound_one_by_one(parts, requests)]


def _bound(result: Part, position: int, requests: Sequence[Part]) -> Part:
    request = requests[position]
    return replace(result, answers=position, name=request.name, id=request.id or result.id)


def _bound_one_by_one(results: Sequence[Part], requests: Sequence[Part]) -> list[Part]:
    waiting: dict[tuple[str, str], deque[int]] = defaultdict(deque)
    for position, request in enumerate(requests):
        for key in (("id", request.id), ("name", request.name), ("name", "")):
            waiting[key].append(position)
    have_ids = bool(requests and requests[0].id)
    taken: set[int] = set()
    parts = []
    for part in results:
        by_id = part.id and (have_ids or ("id", part.id) in waiting)
        queue = waiting.get(("id", part.id) if by_id else ("name", part.name), deque())
        while queue and queue[0] in taken:
            queue.popleft()
        if queue:
            taken.add(queue[0])
        parts.append(_bound(part, queue[0], requests) if queue else part)
    return sorted(parts, key=lambda part: len(requests) if part.answers is None else part.answers)


def _without_false_ids(results: Sequence[Part], requests: Sequence[Part]) -> Sequence[Part]:
    """Some instrumentors give a request and its result different ids. Any other is a real fault."""
    ids = [part.id for part in results]
    if set(ids) <= {request.id for request in requests} or len(set(ids)) < len(ids):
        return results
    # For Gemini, which has none, they make one of the name and the part's place in its message.
    are_made_up = ids == [f"{request.name}_{place}" for place, request in enumerate(requests)]
    are_made_up &= all(request.id.startswith(f"{request.name}_") for request in requests)
    # For the Responses API, they take an item's id for that of its call.
    are_items = bool(requests) and all(request.id.startswith("fc_") for request in requests)
    are_items &= all(result_id.startswith("call_") for result_id in ids)
    return [replace(part, id="") for part in results] if are_made_up or are_items else results


def requests_before(link: Prompt | None) -> list[Part]:
    while link is not None and link.message.role != "assistant":
        link = link.earlier
    return link.message.parts_of(kinds.TOOL_CALL) if link else []
