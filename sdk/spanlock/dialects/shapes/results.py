"""Which of a turn's requests each tool result answers."""

from collections import defaultdict, deque
from collections.abc import Sequence

from msgspec.structs import replace

from spanlock.run import message as kinds
from spanlock.run.message import Message, Part, Prompt


def in_request_order(results: Sequence[Message], requests: Sequence[Part]) -> list[Message]:
    """Bind each result to its request, by id, else by name and order, and sort them alike."""
    parts = [message.parts[0] for message in results]
    ids = [part.id for part in parts]
    if all(ids) and ids == [request.id for request in requests]:
        bound = [_bound(part, position, requests) for position, part in enumerate(parts)]
    else:
        bound = _bound_one_by_one(_without_false_ids(parts, requests), requests)
    return [Message("tool", (part,)) for part in bound]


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
