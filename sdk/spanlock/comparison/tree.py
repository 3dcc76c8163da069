"""One run arranged for pairing, with a digest of each step as the comparison sees it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

from spanlock.comparison.comparator import Comparator
from spanlock.comparison.messages import MessageComparer
from spanlock.run.canonical import combine
from spanlock.run.message import NO_TOOLS
from spanlock.run.places import (
    IN_ANSWER,
    IN_OUTPUT,
    IN_PROMPT,
    IN_TOOLS,
    MODEL,
    PARAMS,
    Place,
    extra_place,
    http_place,
    place_in,
)
from spanlock.run.run import Run, answer_of
from spanlock.run.step import Step, arguments_of, prompt_of

Tiebreak: TypeAlias = Callable[[Step, Step], str]
"""A digest of a conversation, from its first and its last model call."""


class StepHasher:
    def __init__(self, comparator: Comparator, *, strict: bool) -> None:
        self._comparator = comparator
        self._messages = MessageComparer(comparator)
        self.strict = strict

    def signatures(self, run: Run) -> list[str]:
        """Equal for two steps between which this comparison finds nothing."""
        if not self.strict:
            return [self.decision(step) for step in run.steps]
        if self._comparator.plain:
            return [step.fingerprint for step in run.steps]
        return [self._filtered_signature(step, run) for step in run.steps]

    def decision(self, step: Step) -> str:
        """Equal for two steps that semantic comparison would pair."""
        if step.kind in ("model", "embedding"):
            return f"{step.kind}:{step.kind == 'model' and step.error is not None}"
        args = self._comparator.digest(arguments_of(step), place_in(step, "args"))
        return f"{step.kind}:{step.name}:{args}"

    def given(self, step: Step) -> str:
        """Equal for two steps that had the same input."""
        prompt = prompt_of(step)
        return self._messages.prompt_digest(prompt) if prompt else self.decision(step)

    @property
    def tiebreaks(self) -> list[Tiebreak]:
        """What tells apart concurrent conversations that decide alike, the best tiebreak first."""

        def question(first: Step, last: Step) -> str:
            prompt = prompt_of(first)
            return self._messages.message_digest(prompt.message, IN_PROMPT) if prompt else ""

        return [
            lambda first, last: self.given(first),
            question,
            lambda first, last: self._comparator.digest(answer_of(last), Place(IN_OUTPUT)),
        ]

    def _filtered_signature(self, step: Step, run: Run) -> str:
        if step.model_call is None:
            rest = [
                self._comparator.digest(step.executed, place_in(step, "args")),
                self._comparator.digest(step.returned, place_in(step, "result")),
                step.evidence,
            ]
        else:
            within = IN_ANSWER if step.index == run.answer_step else IN_OUTPUT
            rest = [self._messages.message_digest(said, within) for said in step.model_call.said()]
            rest += (
                "" if self._comparator.ignores(MODEL) else step.name,
                self._comparator.digest(step.model_call.params, PARAMS),
                self._messages.message_digest(step.model_call.tools or NO_TOOLS, IN_TOOLS),
            )
        error = "" if self._comparator.ignores(place_in(step, "error")) else step.error or ""
        if (http := step.http) is not None:
            rest += (
                self._comparator.digest(http.request, http_place(step, "request")),
                self._comparator.digest(http.response, http_place(step, "response")),
            )
        for key, extra in sorted((step.extras or {}).items()):
            rest.append(self._comparator.digest(extra, extra_place(step, key)))
        return combine(self.decision(step), self.given(step), error, *step.path, *rest)


Unit: TypeAlias = list[Step]
"""A model call with the tools that it asked for, or any other step alone."""


class Tree:
    def __init__(self, run: Run, signer: StepHasher, opaque: Collection[int] = ()) -> None:
        """The steps inside those that are `opaque` are left out."""
        self.run = run
        self.strict = signer.strict
        left_out = set() if self.strict else retried(run.steps)
        self.units: dict[int | None, list[Unit]] = defaultdict(list)
        turns: dict[int, Unit] = {}
        for step in run.steps:
            if step.kind == "model":
                if step.index not in left_out:
                    turns[step.index] = [step]
                    self.units[step.parent].append(turns[step.index])
            elif step.cause in turns and turns[step.cause][0].parent == step.parent:
                turns[step.cause].append(step)
            else:
                self.units[step.parent].append([step])
        for index in opaque:
            self.units.pop(index, None)
        self.turns = turns
        self.signatures = signer.signatures(run)
        self.last_inside = list(range(len(run.steps)))
        for parent in sorted((index for index in self.units if index is not None), reverse=True):
            inside = self.units[parent]
            self.signatures[parent] = combine(
                self.signatures[parent], *sorted(map(self.signature, inside))
            )
            self.last_inside[parent] = max(
                self.last_inside[step.index] for unit in inside for step in unit
            )

    def signature(self, unit: Unit) -> str:
        if len(unit) == 1:
            return self.signatures[unit[0].index]
        each = self.signatures_of(unit)
        return "+".join(each if self.strict else [each[0], *sorted(each[1:])])

    def signatures_of(self, steps: Sequence[Step]) -> list[str]:
        signatures = self.signatures
        return [signatures[step.index] for step in steps]


def retried(steps: Sequence[Step]) -> set[int]:
    """Failed model attempts after which the same request was made again."""
    found: set[int] = set()
    if all(step.error is None for step in steps):
        return found
    later: set[tuple[int | None, str]] = set()
    for step in sorted(steps, key=lambda step: (step.start, step.index), reverse=True):
        if (model_call := step.model_call) is None:
            continue
        asked = model_call.prompt.message.fingerprint() if model_call.prompt else ""
        if (
            step.error is not None
            and not model_call.requests()
            and not later.isdisjoint({(step.parent, asked), (step.parent, "?")})
        ):
            found.add(step.index)
        later.update({(step.parent, asked or "?"), (step.parent, "")})
    return found
