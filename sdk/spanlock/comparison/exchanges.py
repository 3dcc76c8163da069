"""The differences between two runs' exchanges, and in what their requests refer to."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from spanlock.comparison.comparator import Comparator
from spanlock.comparison.difference import Change, Divergence
from spanlock.comparison.model_calls import ModelCallComparer
from spanlock.comparison.network import equal_requests, writes_of_both
from spanlock.comparison.values import NOTHING, Excerpt
from spanlock.run.display import step_text
from spanlock.run.places import exchange_place, http_place
from spanlock.run.run import Run, calls_of, position_of
from spanlock.run.step import Step


class ExchangeComparer:
    def __init__(
        self, comparator: Comparator, partners: Mapping[int, Step], *, strict: bool
    ) -> None:
        """`partners` has the actual step for each expected one that was paired."""
        self._comparator = comparator
        self._strict = strict
        self._calls = ModelCallComparer(comparator, strict=True)
        self._partners = dict(partners)

    def divergences(self) -> list[Divergence]:
        """Semantic comparison asks only that the same exchanges are made."""
        comparator = self._comparator
        if not (comparator.expected.manifest.wire and comparator.actual.manifest.wire):
            return []
        olds, news = self._by_owner(comparator.expected), self._by_owner(comparator.actual)
        owners: dict[int | None, int | None] = {None: None}
        owners |= {index: step.index for index, step in self._partners.items()}
        found = [
            divergence
            for old, new in owners.items()
            if (old in olds or new in news) and old not in comparator.options.opaque
            for divergence in self._compare(olds.get(old, []), news.get(new, []), old)
        ]
        if found or not self._strict:
            return found
        return [*self._other_order(), *self._other_references()][:1]

    def _by_owner(self, run: Run) -> dict[int | None, list[Step]]:
        owned: dict[int | None, list[Step]] = defaultdict(list)
        for exchange in run.exchanges:
            if not (exchange.is_on_network or self._comparator.ignores(exchange_place(exchange))):
                owned[exchange.parent].append(exchange)
        return owned

    def _compare(
        self, olds: list[Step], news: list[Step], owner: int | None
    ) -> Iterator[Divergence]:
        run, left = self._comparator.expected, list(news)
        for fits in (
            lambda old, new: old.fingerprint == new.fingerprint,
            lambda old, new: self._calls.request_divergence(old, new) is None,
            lambda old, new: True,
        ):
            for old in olds:
                if old.index not in self._partners:
                    alike = (new for new in left if new.name == old.name and fits(old, new))
                    if (new := next(alike, None)) is not None:
                        self._partners[old.index] = new
                        left.remove(new)
        for old in olds:
            if (new := self._partners.get(old.index)) is None:
                there = Excerpt(step_text(old))
                yield Divergence(
                    position_of(old, run), "structure", Change((old.name,), there, NOTHING), "code"
                )
            elif self._strict and (found := self._difference(old, new)):
                yield found
        for new in left:
            position = min(position_of(new, self._comparator.actual), len(run.steps))
            change = Change((new.name,), NOTHING, Excerpt(f"{step_text(new)}  (one call too many)"))
            yield Divergence(position if owner is None else owner, "structure", change, "code")

    def _difference(self, old: Step, new: Step) -> Divergence | None:
        position = position_of(old, self._comparator.expected)
        if found := self._calls.request_divergence(old, new):
            return Divergence(position, "prompt", found.change, "code")
        change = self._calls.rest_of_response(old, new)
        return Divergence(position, "output", change, "model") if change else None

    def _other_order(self) -> Iterator[Divergence]:
        run = self._comparator.expected
        for pairs in (self._in_one_line(), *self._by_worker()) if run.exchanges else ():
            for (early, its_partner), (late, partner) in pairwise(pairs):
                if (
                    partner.start < its_partner.start
                    and "exchange" in (early.kind, late.kind)
                    and not (early.is_on_network and late.is_on_network)
                ):
                    first, then = step_text(early), step_text(late)
                    sides = Excerpt(f"{first}, then {then}"), Excerpt(f"{then}, then {first}")
                    change = Change(("order",), *sides, swapped=(early.name, late.name))
                    yield Divergence(position_of(early, run), "structure", change, "code")

    def _in_one_line(self) -> list[tuple[Step, Step]]:
        """Where nothing ran side by side, the order is no luck."""
        comparator = self._comparator
        olds, news = _in_time(comparator.expected), _in_time(comparator.actual)
        if not news or comparator.options.unordered_names:
            return []
        return [(old, self._partners[old.index]) for old in olds if old.index in self._partners]

    def _by_worker(self) -> Iterable[list[tuple[Step, Step]]]:
        """Nor is it among one thread's or task's calls to providers and writes on the network."""
        comparator = self._comparator
        runs = comparator.expected, comparator.actual
        if not all(run.manifest.attempts for run in runs):  # A proxy cannot tell workers apart.
            return ()
        partners, calls = equal_requests(comparator, *writes_of_both(comparator)), calls_of(runs[0])
        partners |= {calls[index]: new for index, new in self._partners.items()}
        makers: dict[str, set[int]] = defaultdict(set)
        for call in calls:
            if call.http:
                makers[call.fingerprint].add(call.http.worker)
        lines: dict[Hashable, list[tuple[Step, Step]]] = defaultdict(list)
        for old, new in sorted(partners.items(), key=lambda pair: pair[0].start):
            # Equal calls of several workers may have been paired crosswise.
            is_fixed = len(makers[old.fingerprint]) == 1
            if (
                old.http
                and new.http
                and is_fixed
                and old.name not in comparator.options.unordered_names
            ):
                lines[old.parent, old.http.worker, new.http.worker].append((old, new))
        return lines.values()

    def _other_references(self) -> Iterator[Divergence]:
        """Two calls that are alike in all else may stand for each other, if they do throughout."""
        comparator = self._comparator
        olds, news = calls_of(comparator.expected), calls_of(comparator.actual)
        forth: dict[int, int] = {}
        back: dict[int, int] = {}
        for index, new in sorted(self._partners.items()):
            old = olds[index]
            if not (old.http and new.http) or len(old.http.refers_to) != len(new.http.refers_to):
                continue
            for was, now in zip(old.http.refers_to, new.http.refers_to, strict=True):
                partner = self._partners.get(was, news[now])
                is_stable = (forth.setdefault(was, now), back.setdefault(now, was)) == (now, was)
                if is_stable and partner.fingerprint == news[now].fingerprint:
                    continue
                place = http_place(old, "request")
                if not comparator.ignores(place):
                    change = Change(place.reported(), _id_from(olds[was]), _id_from(news[now]))
                    yield Divergence(
                        position_of(old, comparator.expected), "prompt", change, "code"
                    )
                    return


def _in_time(run: Run) -> Sequence[Step]:
    """The calls to providers, if they came one after another."""
    calls = sorted(
        (call for call in calls_of(run) if call.http and not call.is_on_network),
        key=lambda call: call.start,
    )
    overlap = any(early.end > late.start for early, late in pairwise(calls))
    return [] if overlap or any(step.lanes for step in run.steps) else calls


def _id_from(issuer: Step) -> Excerpt:
    where = issuer.name if issuer.kind == "exchange" else f"step {issuer.index}"
    return Excerpt(f"an id that the provider issued at {where}")
