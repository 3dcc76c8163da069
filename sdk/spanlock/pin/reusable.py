"""Which recorded answers may stand in a new recording, beside live ones."""

from collections.abc import Iterator

from spanlock.pin.plan import Plan
from spanlock.protocols.streams import read_events
from spanlock.protocols.traffic import is_allowed
from spanlock.run.canonical import Json
from spanlock.run.content import Content
from spanlock.run.privacy.secrets import PLACEHOLDER
from spanlock.run.run import Run, calls_of
from spanlock.run.step import Step

_SHORTEST_ID = 6
# An item with one of these is sent back whole, so its provider need not have kept it.
_WHOLE = ("arguments", "args", "input", "function", "content", "encrypted_content")


def is_reusable(call: Step) -> bool:
    """For a call to a provider: whether it has a whole answer, with nothing scrubbed out."""
    if call.http is None or not call.http.replies or call.error or call.is_partial:
        return False
    reply = call.http.replies[-1]
    return not reply.failed and reply.status > 0 and _is_whole(reply.body)


def tools_to_reuse(run: Run, plan: Plan) -> frozenset[str]:
    """A tool with steps or exchanges inside it must run, or the new bundle would lack them."""
    parents = {call.parent for call in calls_of(run)}
    tools = [step for step in run.steps if step.kind == "tool" and plan.pins_tool(step.name)]
    unfit = (
        step.name
        for step in tools
        if step.index in parents or step.obstacle or not _is_whole(step.returned)
    )
    return frozenset(step.name for step in tools).difference(unfit)


def writes_in(run: Run, plan: Plan) -> list[Step]:
    """The exchanges that may have changed something, of those that the plan answers."""
    return [
        call
        for call in (run.exchanges if plan.network else ())
        if call.http
        and call.is_on_network
        and call.http.writes
        and not (call.http.is_optional or is_allowed(call.http.address, plan.allow))
    ]


def expiring_ids(call: Step) -> set[str]:
    """Those in a reply that name something on the provider's side, such as a stored response."""
    if call.http is None or not call.http.replies:
        return set()
    reply = call.http.replies[-1]
    if reply.body is None or not reply.body.readable or reply.encoding != "text":
        return set()
    found = [pair for event in read_events(reply.body.value) for pair in _ids(event.data, 0)]
    carried = {id for id, is_carried in found if is_carried}
    carried.update(part.id for part in (call.model_call.requests() if call.model_call else ()))
    return {id.rpartition("/")[2] for id, _ in found if len(id) >= _SHORTEST_ID} - carried


def _ids(data: Json, depth: int) -> Iterator[tuple[str, bool]]:
    """Each with whether it belongs to an item that is sent back whole."""
    if isinstance(data, list):
        for item in data:
            yield from _ids(item, depth + 1)
    elif isinstance(data, dict):
        is_whole = depth > 0 and any(data.get(key) not in (None, []) for key in _WHOLE)
        for key, item in data.items():
            if isinstance(item, str):
                if key.lower().endswith("id") or (key == "name" and "/" in item):
                    yield item, is_whole
            elif key not in ("arguments", "args", "input", "metadata", "tools"):
                yield from _ids(item, depth + 1)


def _is_whole(content: Content | None) -> bool:
    return content is None or (content.readable and not PLACEHOLDER.search(str(content.value)))
