"""Whether a request carries another variable's key than it did."""

from collections.abc import Iterable

from spanlock.comparison.comparator import Comparator
from spanlock.comparison.difference import Change
from spanlock.dialects.http.keys import keys_in
from spanlock.pin.initial_state import is_a_stand_in
from spanlock.run.content import content_of
from spanlock.run.http import Reply, Request
from spanlock.run.places import http_place
from spanlock.run.step import Step


class RecordedKeys:
    def __init__(self, comparator: Comparator, replies: Iterable[Reply]) -> None:
        self._comparator = comparator
        self._used = {name for reply in replies for names in reply.keys.values() for name in names}

    def change(self, call: Step, reply: Reply, request: Request) -> Change | None:
        for where, names in keys_in(request).items() if reply.keys else ():
            recorded = reply.keys.get(where)
            if recorded and {*recorded}.isdisjoint(names) and self._chose(request, names, recorded):
                old, new = (content_of({"keys": {where: one[0]}}) for one in (recorded, names))
                if change := self._comparator.change(old, new, http_place(call, "request")):
                    return change
        return None

    def _chose(self, request: Request, names: Iterable[str], recorded: Iterable[str]) -> bool:
        """Code may well fall back on another variable, where the recorded one is not set."""
        own = {
            name for key, its in request.secrets.items() if not is_a_stand_in(key) for name in its
        }
        return not own.isdisjoint(recorded) or not self._used.isdisjoint({*names} - own)
