"""Which of a turn's requests each tool result answers."""

from collections import defaultdict, deque
from collections.abc import Sequence

from msgspec.structs import replace

from spanlock.run import message as kinds
from spanlock.run.message import Message, Part, Prompt


def in_request_order(results: Sequence[Message], requests: Sequence[Part]) -> list[Message]:
    """Bind each result to its request, by id, else by name and order, and sort them alike."""
    ids = [message.parts[0].id for message in results]
    if all(ids) and ids == [request.id for request in requests]:
        return [
            Message("tool", (replace(message.parts[0], answers=position, name=request.name),))
            for position, (message, request) in enumerate(zip(results, requests, strict=True))
        ]
    waiting: dict[tuple[str, str], deque[int]] = defaultdict(deque)
    for position, request in enumerate(requests):
        for key in (("id", request.id), ("name", request.name), ("name", "")):
            waiting[key].append(position)
    taken: set[int] = set()
    bound = []
    for message in results:
        (part,) = message.parts
        known_id = part.id and ("id", part.id) in waiting
        if known_id or not part.id or not any(request.id for request in requests[:1]):
            queue = waiting[("id", part.id) if known_id else ("name", part.name)]
            while queue and queue[0] in taken:
                queue.popleft()
            if queue:
                taken.add(queue[0])
                part = replace(part, answers=queue[0], name=requests[queue[0]].name)
        bound.append(part)
    bound.sort(key=lambda part: len(requests) if part.answers is None else part.answers)
    return [Message("tool", (part,)) for part in bound]


def requests_before(link: Prompt | None) -> list[Part]:
    while link is not None and link.message.role != "assistant":
        link = link.earlier
    return link.message.parts_of(kinds.TOOL_CALL) if link else []
