"""Walking two runs side by side, and collecting every step at which they differ."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from spanlock.comparison.answers import answer_divergence
from spanlock.comparison.comparator import Comparator, could_show
from spanlock.comparison.difference import Change, Divergence, Mover
from spanlock.comparison.exchanges import ExchangeComparer
from spanlock.comparison.failures import other_ending
from spanlock.comparison.network import network_divergences
from spanlock.comparison.ordering import Pair, first_swap
from spanlock.comparison.pairing import Alignment, UnitPairing, pair_tools
from spanlock.comparison.steps import StepComparer
from spanlock.comparison.tree import StepHasher, Tree, Unit
from spanlock.comparison.values import Excerpt
from spanlock.run.display import content_text, shortened, step_text
from spanlock.run.manifest import ANY_STEP
from spanlock.run.run import Run
from spanlock.run.step import Step, prompt_of
from spanlock.run.summary import is_empty

_IN_ORDER = object()


class Walk:
    """After construction, `divergences` holds the differences, the first one first."""

    def __init__(self, comparator: Comparator, *, strict: bool, by_wording: bool = True) -> None:
        """Unless `by_wording`, steps that decide alike pair in turn, whatever their wording."""
        self._comparator = comparator
        self._options = comparator.options
        self._strict = strict
        self._comparer = StepComparer(comparator, strict=strict)
        self._signer = StepHasher(comparator, strict=strict)
        self._old = Tree(comparator.expected, self._signer, comparator.options.opaque)
        self._new = Tree(comparator.actual, self._signer)
        self._trees = (self._old, self._new)
        self._tiebreaks = self._signer.tiebreaks if by_wording and not strict else []
        self._horizon = min(map(_first_hidden_output, (comparator.expected, comparator.actual)))
        self._parents: list[tuple[Step | None, Step | None]] = [(None, None)]
        self.partners: dict[int, Step] = {}
        self.divergences: list[Divergence] = []
        while self._parents:
            self._walk_children(*self._parents.pop())
        if self._tiebreaks and self._has_only_swaps():
            in_turn = Walk(comparator, strict=False, by_wording=False)
            if not in_turn.divergences:  # Twins were paired crosswise.
                self.divergences, self.partners = [], in_turn.partners
        if not self.divergences:
            self._check_conversations()
        self._check_answer()
        if ending := other_ending(comparator):
            self.divergences.append(ending)
        if all(map(_is_whole, (comparator.expected, comparator.actual))):
            exchanges = ExchangeComparer(comparator, self.partners, strict=strict)
            self.divergences += exchanges.divergences()
            self.divergences += network_divergences(comparator, strict=strict)
        self.divergences.sort(key=lambda found: found.position)
        self.not_compared = self._comparer.not_compared

    def _has_only_swaps(self) -> bool:
        return bool(self.divergences) and all(found.change.swapped for found in self.divergences)

    def _walk_children(self, old_parent: Step | None, new_parent: Step | None) -> None:
        olds = self._old.units.get(old_parent.index if old_parent else None, [])
        news = self._new.units.get(new_parent.index if new_parent else None, [])
        alignment = UnitPairing(self._trees, olds, news, self._signer, self._options).alignment(
            self._tiebreaks
        )
        pairs: list[Pair] = []
        for old, partner in zip(olds, alignment.new_of, strict=True):
            if partner is not None:
                pairs += self._walk_unit(old, news[partner])
        self._note_unpaired(olds, news, alignment, old_parent, new_parent)
        if swap := first_swap([pair for pair in pairs if pair.family is not None]):
            early, late = (_with_its_question(pair.expected) for pair in swap)
            change = Change(
                ("order",),
                Excerpt(f"{early}, then {late}"),
                Excerpt(f"{late}, then {early}"),
                swapped=tuple(pair.expected.name for pair in swap),
            )
            self.divergences.append(Divergence(swap[0].expected.index, "structure", change, "code"))

    def _walk_unit(self, old: Unit, new: Unit) -> list[Pair]:
        self._walk_pair(old[0], new[0])
        pairs = [Pair(old[0], new[0], self._family(old[1:] or old, old[0].index))]
        if len(old) == 1 and len(new) == 1:
            return pairs
        olds, news = old[1:], new[1:]
        turn = ("turn", old[0].index)
        if self._old.signatures_of(olds) == self._new.signatures_of(news):
            for tool, twin in zip(olds, news, strict=True):
                self._walk_pair(tool, twin)
                pairs.append(Pair(tool, twin, self._family([tool], turn)))
            return pairs
        blind = any(head.output_hidden or head.is_partial for head in (old[0], new[0]))
        alignment = pair_tools(self._trees, olds, news, self._signer, blind=blind)
        if self._strict and not blind:
            self._restore_order(olds, alignment)
        for tool, partner in zip(olds, alignment.new_of, strict=True):
            if partner is not None:
                self._walk_pair(tool, news[partner])
                pairs.append(Pair(tool, news[partner], self._family([tool], turn)))
        if None in alignment.new_of or None in alignment.old_of:
            self._note_unpaired(
                [[tool] for tool in olds],
                [[tool] for tool in news],
                alignment,
                old[0],
                new[0],
                blind=blind,
            )
        return pairs

    def _restore_order(self, olds: Sequence[Step], alignment: Alignment) -> None:
        """Strictly, the order of a turn's requests is part of the model's output."""
        named = self._options.unordered_names
        paired = {
            index: partner
            for index, partner in enumerate(alignment.new_of)
            if partner is not None and olds[index].name not in named
        }
        for index, partner in zip(paired, sorted(paired.values()), strict=True):
            alignment.pair(index, partner)

    def _walk_pair(self, old: Step, new: Step) -> None:
        self.partners[old.index] = new
        if found := self._comparer.compare(old, new):
            is_outcome = found.level in ("tool result", "output")
            self.divergences.append(
                replace(found, after=self._old.last_inside[old.index]) if is_outcome else found
            )
        if old.index in self._old.units or new.index in self._new.units:
            self._parents.append((old, new))

    def _family(self, steps: Sequence[Step], otherwise: Hashable) -> Hashable:
        """None for steps that may come anywhere."""
        options = self._options
        if not options.anywhere and not options.groups:
            return otherwise
        names = {step.name for step in steps}
        if names <= options.anywhere:
            return None
        return next((group for group in options.groups if names <= group), otherwise)

    def _note_unpaired(
        self,
        olds: list[Unit],
        news: list[Unit],
        alignment: Alignment,
        old_lead: Step | None,
        new_lead: Step | None,
        *,
        blind: bool = False,
    ) -> None:
        """The leads are the steps that the two lists follow."""
        sides = (
            (self._old, self._new, olds, news, alignment.new_of, new_lead),
            (self._new, self._old, news, olds, alignment.old_of, old_lead),
        )
        for tree, other, units, others, partners, lead in sides:
            if None not in partners:
                continue
            position = 0 if lead is None else lead.index + 1
            for unit, partner in zip(units, partners, strict=True):
                if partner is not None:
                    position = other.last_inside[others[partner][-1].index] + 1
                    continue
                instead = other.run.steps[position] if position < len(other.run.steps) else None
                for step in unit:
                    index = step.index if tree is self._old else position
                    if self._absence_counts(step, other.run, index, blind):
                        self.divergences.append(
                            _unpaired(index, step, instead, missing=tree is self._old)
                        )

    def _absence_counts(self, step: Step, run: Run, index: int, blind: bool) -> bool:
        """Whether `run` would have shown this step, had it taken it."""
        if not could_show(step, run):
            return False
        if step.operation and self._comparator.replays_a_trace:
            return step.instrumentor in run.manifest.instrumentors
        if self._options.structure_only:
            return not blind or (
                step.evidence == "span" and step.instrumentor in run.manifest.instrumentors
            )
        return not blind and index <= self._horizon and _is_whole(run)

    def _check_conversations(self) -> None:
        """Equal turns may still have been dealt to different conversations."""
        for index, (old, *_) in self._old.turns.items():
            new = self.partners.get(index)
            if new is None or old.cause is None or new.cause is None:
                continue
            partner = self.partners.get(old.cause)
            if partner is None or partner.index == new.cause:
                continue
            heard = self._old.turns.get(old.cause, [])[1:], self._new.turns.get(new.cause, [])[1:]
            if all(self._family(tools, _IN_ORDER) is _IN_ORDER for tools in heard):
                expected, actual = (
                    Excerpt(f"a model call that follows {', '.join(map(step_text, tools))}")
                    for tools in heard
                )
                change = Change(("order",), expected, actual)
                self.divergences.append(Divergence(index, "structure", change, "model"))
                return

    def _check_answer(self) -> None:
        comparator = self._comparator
        whole = self._options.structure_only or (
            _is_whole(comparator.expected) and _is_whole(comparator.actual)
        )
        if not whole:
            # With steps unseen, the last output that was seen need not be the answer.
            return
        found = answer_divergence(comparator, self.partners)
        if found and not any(
            known.level == "answer" and known.step == found.step for known in self.divergences
        ):
            self.divergences.append(found)


def _with_its_question(step: Step) -> str:
    """Two calls to one model are told apart by what they were asked."""

    if (prompt := prompt_of(step)) is None or not prompt.message.parts:
        return step_text(step)
    return f"{step_text(step)} ({shortened(content_text(prompt.message.parts[0].content), 30)})"


def _first_hidden_output(run: Run) -> float:
    hidden = (
        gap.step for gap in run.manifest.gaps if gap.field == "output" and gap.step is not None
    )
    return min((index for index in hidden if run.steps[index].output_hidden), default=float("inf"))


def _is_whole(run: Run) -> bool:
    return not is_empty(run) and not any(gap.field == ANY_STEP for gap in run.manifest.gaps)


def _unpaired(index: int, step: Step, instead: Step | None, *, missing: bool) -> Divergence:
    there = Excerpt(f"{step_text(step)}{'' if missing else '  (one step too many)'}")
    other = step_text(instead) if instead else "the end of the run"
    absent = Excerpt(f"{other}{'  (one step too few)' if missing else ''}")
    change = Change(("steps",), *((there, absent) if missing else (absent, there)))
    mover: Mover = "model" if step.requested else "code"
    return Divergence(index, "structure", change, mover, extra=None if missing else step.index)
