"""Pairing the items of two lists by ever weaker keys, in linear time.

Pairing only decides what is compared with what. A poor pairing can make a report less clear, but
never makes two different runs match.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence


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
