"""The differences between two runs' exchanges on the network.

A request is compared as a tool's arguments are, and its response as a tool's result is.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os.path import commonprefix

from spanlock.comparison.comparator import Comparator
from spanlock.comparison.difference import RANKS, Change, Divergence, Level, Mover
from spanlock.comparison.values import NOTHING, Excerpt
from spanlock.protocols.traffic import is_allowed
from spanlock.run.canonical import Json
from spanlock.run.display import step_text
from spanlock.run.places import exchange_place, http_place
from spanlock.run.run import Run, position_of
from spanlock.run.step import Step

_MOST_UNPAIRED = 20  # Each is held to all the others, and only the first is reported in full.


def network_divergences(comparator: Comparator, *, strict: bool) -> list[Divergence]:
    expected, actual = comparator.expected, comparator.actual
    if not (expected.manifest.network and actual.manifest.network):
        return []
    olds, news = _exchanges_of_both(comparator)
    partners = equal_requests(comparator, olds, news)
    taken = set(partners.values())
    missing = [old for old in olds if old not in partners]
    found: list[Divergence] = []
    for new in (new for new in news if new not in taken):
        if len(found) >= _MOST_UNPAIRED:
            break
        alike = [old for old in missing if old.name == new.name]
        if not alike:
            found.append(unrecorded(comparator, [], olds, new))
            continue
        missing.remove(old := nearest(alike, new))
        partners[old] = new
        if change := request_change(comparator, old, new):
            found.append(at_exchange(old, expected, "tool call", change, "code"))
    found += [
        at_exchange(
            old,
            expected,
            "structure",
            Change((old.name,), Excerpt(f"{step_text(old)}  (one call too few)"), NOTHING),
            "code",
        )
        for old in missing
    ]
    if strict and not found:
        found += _other_responses(comparator, partners)
    return found or [*other_order(comparator, partners)][:1]


def compared_exchanges(comparator: Comparator, run: Run) -> list[Step]:
    return [
        exchange
        for exchange in run.exchanges
        if exchange.http
        and exchange.is_on_network
        and not (
            exchange.http.is_optional or is_allowed(exchange.http.address, comparator.options.allow)
        )
        and not comparator.ignores(exchange_place(exchange))
    ]


def writes_of_both(comparator: Comparator) -> tuple[list[Step], list[Step]]:
    olds, news = (
        [call for call in calls if call.http and call.http.writes]
        for calls in _exchanges_of_both(comparator)
    )
    return olds, news


def _exchanges_of_both(comparator: Comparator) -> tuple[list[Step], list[Step]]:
    """Less those that the expected run made inside opaque steps, which did not run again."""
    expected, opaque = comparator.expected, comparator.options.opaque
    olds, news = (compared_exchanges(comparator, run) for run in (expected, comparator.actual))
    return [old for old in olds if not is_inside(old, expected, opaque)], news


def is_inside(call: Step, run: Run, steps: Collection[int]) -> bool:
    while steps and call.parent is not None:
        if call.parent in steps:
            return True
        call = run.steps[call.parent]
    return False


class _BeforeItsStep(Divergence):
    """Whatever differs in that step follows from this."""

    @property
    def position(self) -> tuple[int, int, int]:
        return self.step, min(RANKS.values()) - 1, -self.step


def at_exchange(call: Step, run: Run, level: Level, change: Change, mover: Mover) -> Divergence:
    """One that nothing ties to a step is taken for the work of a tool that was running."""
    if call.parent is not None:
        return Divergence(call.parent, level, change, mover)
    for step in run.steps:
        if step.kind == "tool" and step.start <= call.start <= step.end:
            return Divergence(step.index, level, change, mover)
    return _BeforeItsStep(position_of(call, run), level, change, mover)


def credential_paths(run: Run) -> set[str]:
    return {
        f"{exchange.name}.request.{field}"
        for exchange in run.exchanges
        for field in (exchange.http.credentials if exchange.http else ())
    }


def request_digest(comparator: Comparator, call: Step) -> str:
    assert call.http is not None
    return comparator.digest(call.http.request, http_place(call, "request"))


def request_change(comparator: Comparator, old: Step, new: Step) -> Change | None:
    """Another address explains all that differs besides."""
    assert old.http and old.http.request and new.http and new.http.request
    place, sides = http_place(old, "request"), (old.http.request, new.http.request)
    change = None
    if all(side.readable for side in sides):
        lines = (
            {
                key: item
                for key, item in comparator.data(side, place).items()
                if key in ("method", "url")
            }
            for side in sides
        )
        change = comparator.data_change(next(lines), next(lines), place)
    change = change or comparator.change(*sides, place)
    return change and replace(change, request=step_text(old))


def nearest(calls: Sequence[Step], new: Step) -> Step:
    """The first of those that agree with it in most."""
    sent, address = _sent(new), _url(new)

    def distance(old: Step) -> tuple[int, ...]:
        recorded, known = _sent(old), _url(old)
        shared = len(commonprefix([known, address]))  # noqa: RUF071
        fields = [
            key in _fields(recorded, part) and _fields(recorded, part)[key] == item
            for part in ("query", "body")
            for key, item in _fields(sent, part).items()
        ]
        return known != address, -shared, recorded.get("method") != sent.get("method"), -sum(fields)

    return min(calls, key=distance)


def unrecorded(
    comparator: Comparator, waiting: Sequence[Step], recorded: Sequence[Step], new: Step
) -> Divergence:
    """For a request that none of those still `waiting` is equal to."""
    run = comparator.expected
    # One that was made already, and to another address, has nothing to do with this.
    rivals = [*waiting, *(old for old in recorded if _url(old) == _url(new))]
    near = nearest(rivals, new) if rivals else None
    if near and (change := request_change(comparator, near, new)):
        return at_exchange(near, run, "tool call", change, "code")
    extra = Excerpt(f"{step_text(new)}  (one call too many)")
    change = Change((new.name,), NOTHING, extra, request=step_text(near) if near else "")
    if near:
        return at_exchange(near, run, "structure", change, "code")
    return Divergence(len(run.steps), "structure", change, "code")


def equal_requests(comparator: Comparator, olds: list[Step], news: list[Step]) -> dict[Step, Step]:
    """Equal requests that ran side by side may have got each other's responses."""

    def whole(call: Step) -> Hashable:
        assert call.http is not None
        response = comparator.digest(call.http.response, http_place(call, "response"))
        return request_digest(comparator, call), response

    partners: dict[Step, Step] = {}
    keys: list[Callable[[Step], Hashable]] = [whole, partial(request_digest, comparator)]
    for key in keys:
        free: dict[Hashable, deque[Step]] = defaultdict(deque)
        taken = set(partners.values())
        for new in news:
            if new not in taken:
                free[key(new)].append(new)
        for old in olds if free else ():
            if old not in partners and (queue := free.get(key(old))):
                partners[old] = queue.popleft()
    return partners


def _other_responses(comparator: Comparator, partners: Mapping[Step, Step]) -> Iterator[Divergence]:
    for old, new in partners.items():
        assert old.http is not None and new.http is not None
        place = http_place(old, "response")
        is_whole = not (old.is_partial or new.is_partial)
        if is_whole and (
            change := comparator.optional_change(old.http.response, new.http.response, place)
        ):
            change = replace(change, request=step_text(old))
            yield at_exchange(old, comparator.expected, "tool result", change, "tool")


def other_order(comparator: Comparator, partners: Mapping[Step, Step]) -> Iterator[Divergence]:
    """Of a write and any other request that one thread or task made. Reads go in any order."""
    free = comparator.options.unordered_names
    last_write: dict[tuple[int, int], Step] = {}
    latest: dict[tuple[int, int], Step] = {}
    for old in sorted(partners, key=lambda call: call.start):
        new = partners[old]
        assert old.http is not None and new.http is not None
        if old.name in free:
            continue
        worker, writes = (old.http.worker, new.http.worker), old.http.writes
        before = (latest if writes else last_write).get(worker)
        if before and before.fingerprint != old.fingerprint and _overtakes(old, before, partners):
            first, then = step_text(before), step_text(old)
            sides = Excerpt(f"{first}, then {then}"), Excerpt(f"{then}, then {first}")
            change = Change(("order",), *sides, swapped=(before.name, old.name))
            yield at_exchange(before, comparator.expected, "structure", change, "code")
        if worker not in latest or partners[latest[worker]].start < new.start:
            latest[worker] = old
        if writes:
            last_write[worker] = old


def _overtakes(call: Step, before: Step, partners: Mapping[Step, Step]) -> bool:
    """A request that is tried again has not been made until its last attempt."""
    earlier, start = partners[before], partners[call].start
    is_retried = earlier.http is not None and len(earlier.http.replies) > 1
    return start < earlier.start or (
        is_retried and before.end <= call.start and start < earlier.end
    )


def _sent(call: Step) -> dict[str, Json]:
    data = call.http.request.data if call.http and call.http.request else None
    return data if isinstance(data, dict) else {}


def _fields(sent: Mapping[str, Json], part: str) -> dict[str, Json]:
    return fields if isinstance(fields := sent.get(part), dict) else {"": fields}


def _url(call: Step) -> list[str]:
    """The scheme, the host, and each segment of the path."""
    return str(_sent(call).get("url", f"://{call.name}")).replace("://", "/").split("/")
