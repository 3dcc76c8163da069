"""Pairing two runs' steps by ever weaker keys, in linear time.

Pairing only decides what is compared with what. A poor pairing can make a report less clear, but
never makes two different runs match.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

from spanlock.comparison.options import Options
from spanlock.comparison.tree import StepHasher, Tiebreak, Tree, Unit
from spanlock.run.canonical import combine
from spanlock.run.step import Step


class Alignment:
    def __init__(self, old_count: int, new_count: int) -> None:
        self.new_of: list[int | None] = [None] * old_count
        self.old_of: list[int | None] = [None] * new_count

    @property
    def finished(self) -> bool:
        return None not in self.new_of or None not in self.old_of

    def pair(self, old: int, new: int) -> None:
        self.new_of[old], self.old_of[new] = new, old

    def grow(self, olds: Sequence[Hashable], news: Sequence[Hashable]) -> None:
        """Pair equal keys that stand next to a pair, or at either end of the lists."""
        sweeps = ((range(len(olds)), 0, 1), (range(len(olds))[::-1], len(news) - 1, -1))
        for order, candidate, direction in sweeps:
            for old in order:
                if (
                    self.new_of[old] is None
                    and 0 <= candidate < len(news)
                    and self.old_of[candidate] is None
                    and olds[old] == news[candidate]
                ):
                    self.pair(old, candidate)
                partner = self.new_of[old]
                candidate = -1 if partner is None else partner + direction

    def match(
        self,
        olds: Sequence[Hashable],
        news: Sequence[Hashable],
        allowed: Callable[[int, int], bool] = lambda old, new: True,
        *,
        unique_only: bool = False,
    ) -> None:
        """Pair equal keys wherever they stand, the first with the first, so that no pairs cross."""
        free: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for old, key in enumerate(olds):
            if self.new_of[old] is None:
                free[key][0].append(old)
        for new, key in enumerate(news):
            if self.old_of[new] is None:
                free[key][1].append(new)
        for waiting, candidates in free.values():
            if unique_only and not len(waiting) == len(candidates) == 1:
                continue
            for old, new in zip(waiting, candidates, strict=False):
                if allowed(old, new):
                    self.pair(old, new)

    def anchor(self, olds: Sequence[Hashable], news: Sequence[Hashable]) -> None:
        """For a key that is strong enough to be trusted at a distance."""
        self.grow(olds, news)
        if not self.finished:
            self.match(olds, news, unique_only=True)
            self.grow(olds, news)


_Key: TypeAlias = Callable[[Unit], Hashable]


class UnitPairing:
    """Pairs the units inside one parent: by signature where it can, and else by weaker keys."""

    def __init__(
        self,
        trees: tuple[Tree, Tree],
        olds: list[Unit],
        news: list[Unit],
        signer: StepHasher,
        options: Options,
    ) -> None:
        self._olds = olds
        self._news = news
        self._signer = signer
        self._exact = [*map(trees[0].signature, olds)], [*map(trees[1].signature, news)]
        self._loose = _may_move(olds, options), _may_move(news, options)
        self._alignment = Alignment(len(olds), len(news))

    def alignment(self, tiebreaks: Sequence[Tiebreak]) -> Alignment:
        old_signatures, new_signatures = self._exact
        if old_signatures == new_signatures and not any(map(any, self._loose)):
            self._alignment.grow(*self._exact)
        elif not self._pair_as_conversations(tiebreaks):
            self._pair_up_to_first_change()
            self._pair_by_content()
        return self._alignment

    def _either_may_move(self, old: int, new: int) -> bool:
        return self._loose[0][old] or self._loose[1][new]

    def _pair_as_conversations(self, tiebreaks: Sequence[Tiebreak]) -> bool:
        """Twins in concurrent branches are told apart by the conversation that they belong to."""
        if sorted(self._exact[0]) != sorted(self._exact[1]):
            return False
        for with_paths in (True, False):
            old_keys = _in_conversation(self._olds, self._exact[0], with_paths)
            new_keys = _in_conversation(self._news, self._exact[1], with_paths)
            if Counter(old_keys) != Counter(new_keys):
                continue
            for tiebreak in tiebreaks:
                finer = (
                    _with_tiebreak(self._olds, old_keys, tiebreak),
                    _with_tiebreak(self._news, new_keys, tiebreak),
                )
                self._alignment.match(*finer, self._either_may_move)
            self._alignment.match(old_keys, new_keys)
            return True
        return False

    def _pair_up_to_first_change(self) -> None:
        """Where both runs have come the same way to a model call, those two are to be compared."""
        olds, news = self._exact
        pairs = enumerate(zip(olds, news, strict=False))
        first = next((index for index, (old, new) in pairs if old != new), None)
        if first is None or self._either_may_move(first, first):
            return
        if self._olds[first][0].kind == self._news[first][0].kind == "model":
            comes_later = olds[first] in news[first:] or news[first] in olds[first:]
            for index in range(first if self._signer.strict and comes_later else first + 1):
                self._alignment.pair(index, index)

    def _pair_by_content(self) -> None:
        alignment, signer = self._alignment, self._signer
        alignment.anchor(*self._exact)
        alignment.match(*self._exact, self._either_may_move)
        strong_keys: list[_Key] = [
            lambda unit: signer.given(unit[0]),
            lambda unit: tuple(sorted(map(signer.decision, unit))),
        ]
        weak_keys: list[_Key] = [
            lambda unit: (unit[0].path, _shape(unit)),
            _shape,
            lambda unit: unit[0].kind,
        ]
        for key in strong_keys:
            if not alignment.finished:
                alignment.anchor(*self._keyed(key))
        for key in weak_keys:
            if not alignment.finished:
                keys = self._keyed(key)
                alignment.grow(*keys)
                alignment.match(*keys, self._either_may_move)

    def _keyed(self, key: _Key) -> tuple[list[Hashable], list[Hashable]]:
        """Weaker keys cost more, and only units without a partner need them."""

        def keys(units: list[Unit], partners: list[int | None]) -> list[Hashable]:
            paired = zip(units, partners, strict=True)
            return [key(unit) if partner is None else None for unit, partner in paired]

        return keys(self._olds, self._alignment.new_of), keys(self._news, self._alignment.old_of)


def pair_tools(
    trees: tuple[Tree, Tree],
    olds: Sequence[Step],
    news: Sequence[Step],
    signer: StepHasher,
    *,
    blind: bool,
) -> Alignment:
    """The tools of one turn. Where a model's output is hidden, only names can pair them."""
    alignment = Alignment(len(olds), len(news))
    exact = trees[0].signatures_of(olds), trees[1].signatures_of(news)
    alignment.grow(*exact)
    if not alignment.finished:
        alignment.match(*exact)
    weaker: list[Callable[[Step], str]] = [signer.decision, lambda step: step.name]
    if not blind:
        weaker.append(lambda step: step.kind)
    for key in weaker:
        if not alignment.finished:
            keys = [*map(key, olds)], [*map(key, news)]
            alignment.grow(*keys)
            alignment.match(*keys)
    return alignment


def _shape(unit: Unit) -> Hashable:
    return unit[0].kind, tuple(sorted(step.name for step in unit if step.kind != "model"))


def _may_move(units: list[Unit], options: Options) -> list[bool]:
    """Which units ran beside another, or are named in `unordered=`."""
    named = options.unordered_names
    loose = [
        bool(unit[0].lanes) or (bool(named) and any(step.name in named for step in unit))
        for unit in units
    ]
    latest = 0
    for index in range(1, len(units)):
        head, earlier = units[index][0], units[latest][0]
        if head.start < earlier.end or head.start == earlier.start:
            loose[index] = loose[latest] = True
        if head.end >= earlier.end:
            latest = index
    return loose


def _in_conversation(units: list[Unit], signatures: list[str], with_paths: bool) -> list[Hashable]:
    conversations: dict[int | None, list[str]] = {}
    places = []
    for (head, *_), signature in zip(units, signatures, strict=True):
        turns = conversations.get(head.cause) or list(head.path if with_paths else ())
        conversations[head.index] = turns
        places.append((turns, len(turns)))
        turns.append(signature)
    digests = {id(turns): "" for turns, _ in places}
    for turns, _ in places:
        digests[id(turns)] = digests[id(turns)] or combine(*turns)
    return [(digests[id(turns)], position) for turns, position in places]


def _with_tiebreak(units: list[Unit], keys: list[Hashable], tiebreak: Tiebreak) -> list[Hashable]:
    """Each key with a tiebreak from its whole conversation, so that the turns stay together."""
    firsts: dict[int | None, Step] = {}
    lasts: dict[Step, Step] = {}
    for head, *_ in units:
        firsts[head.index] = firsts.get(head.cause, head)
        lasts[firsts[head.index]] = head
    tiebreaks = {first: tiebreak(first, last) for first, last in lasts.items()}
    return [(key, tiebreaks[firsts[unit[0].index]]) for unit, key in zip(units, keys, strict=True)]
