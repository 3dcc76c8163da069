"""Whether a request carries another variable's key than it did, or none."""

from collections.abc import Iterable

from spanlock.comparison.comparator import Comparator
from spanlock.comparison.difference import Change
from spanlock.dialects.http.keys import is_a_header
from spanlock.dialects.http.reader import SentRequest
from spanlock.pin.initial_state import is_a_stand_in
from spanlock.run.content import content_of
from spanlock.run.http import Reply, Request
from spanlock.run.places import http_place
from spanlock.run.step import Step


class RecordedKeys:
    def __init__(self, comparator: Comparator) -> None:
        self._comparator = comparator
        self._were_set = {*comparator.expected.manifest.key_variables}

    def change(self, call: Step, reply: Reply, sent: SentRequest) -> Change | None:
        request = sent.request
        for where, recorded in reply.keys.items():
            names = sent.keys.get(where, ())
            if names and ({*recorded} & {*names} or not self._chose(request, names, recorded)):
                continue
            if not names and not _has_dropped(request, where, recorded):
                continue
            old, new = (
                content_of({"keys": {where: next(iter(one), "(none)")}})
                for one in (recorded, names)
            )
            if change := self._comparator.change(old, new, http_place(call, "request")):
                return change
        return None

    def _chose(self, request: Request, names: Iterable[str], recorded: Iterable[str]) -> bool:
        """Code may well fall back on another variable, where the recorded one is not set."""
        own = _really_set(request)
        return not own.isdisjoint(recorded) or not self._were_set.isdisjoint({*names} - own)


def _has_dropped(request: Request, where: str, recorded: Iterable[str]) -> bool:
    """A header that is gone though its variable is set. Code may send none where it is not."""
    return (
        is_a_header(where) and where not in request.headers and {*recorded} <= _really_set(request)
    )


def _really_set(request: Request) -> set[str]:
    return {name for key, its in request.secrets.items() if not is_a_stand_in(key) for name in its}
