"""The result of a controlled replay."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from spanlock.comparison.difference import Divergence
from spanlock.comparison.hints import Syntax, lost_history, suggested_mask
from spanlock.comparison.network import compared_exchanges
from spanlock.comparison.outcome import Outcome, Verdict
from spanlock.comparison.report import fixes, render
from spanlock.errors import SpanlockError
from spanlock.pin.execution import Execution, assertion_lines, step_counts
from spanlock.pin.journal import Journal
from spanlock.pin.notices import TRACE_THE_TOOLS, Caveat
from spanlock.run.display import applicable, at_most, counted, printable, shortened, step_text
from spanlock.run.http import INSTRUMENTOR as WIRE
from spanlock.run.notices import Notice, Unseen
from spanlock.run.run import Run
from spanlock.run.step import Step

_MOST = 5


class ControlledReplay(Execution):
    """A comparison, with what was pinned, overridden and live while it was made."""

    operation = "controlled replay"
    cannot_show = (
        "A controlled replay proves nothing about today's model or tools where they are pinned: "
        "their answers are the recorded ones."
    )

    def __init__(
        self,
        outcome: Outcome,
        journal: Journal,
        pinned: Sequence[Step],
        leftovers: Sequence[Step],
        record_again: str,
    ) -> None:
        super().__init__(outcome)
        self._journal = journal
        self._leftovers = leftovers
        self._record_again = record_again
        plan, fixed = journal.plan, {step.index for step in pinned}
        self.pinned = step_counts([step for step in pinned if step.index not in journal.overridden])
        if plan.network:
            hosts = Counter(
                call.name
                for call in compared_exchanges(outcome.comparator, outcome.comparator.expected)
            )
            self.pinned += [
                f"{host} ({counted(count, 'request')})" for host, count in hosts.items()
            ]
        initial_state = {
            f"tools finish in the order {plan.finish_order}": plan.finish_order is not None,
            "the clock is frozen at the recorded time": plan.freeze_time,
            f"random is seeded with {plan.seed}": plan.seed is not None,
        }
        self.overridden = [*map(str, plan.overrides), *applicable(initial_state)]
        self._untraced = [
            step
            for step in journal.run.steps
            if step.kind == "tool"
            and step.instrumentor == WIRE
            and step.evidence != "span"
            and not step.unreached
            and not step.hosted
            and plan.pins_tool(step.name)
        ]
        """Tools that were to be pinned, and that only the model's messages show."""
        skipped = fixed | journal.overridden
        ran = [
            step
            for step in journal.run.steps
            if step.index not in skipped
            and step.evidence != "requested"
            and not step.unreached
            and not (plan.model and (step.hosted or (step.kind == "embedding" and step.http)))
            and step.parent not in skipped
        ]
        if outcome.divergences:
            ran = [*_as_far_as_they_ran(ran, outcome.comparator.actual)]
        unseen = journal.run.manifest.boundary.not_captured
        self.live = (
            step_counts(ran)
            + [*map(str, Unseen.OUTPUT_FUNCTION.among(unseen))]
            + [f"calls to the provider at {route}" for route in sorted(journal.went_live)]
            + [f"connections to {address}" for address in plan.allow]
        )

    @property
    def verdict(self) -> Verdict:
        return "diverged" if self._journal.refusals else self.outcome.verdict

    @property
    def was_interrupted(self) -> bool:
        return self._journal.was_interrupted

    @property
    def was_refused(self) -> bool:
        return bool(self._journal.refusals)

    @property
    def is_frozen(self) -> bool:
        return self._journal.plan.freeze_time

    @property
    def is_a_mismatch(self) -> bool:
        """Whether the run left its bundle, and did not only meet a refusal."""
        journal = self._journal
        return bool(self.outcome.divergences) and bool(journal.misses or not journal.refusals)

    @property
    def caveats(self) -> list[str]:
        return [*map(str, (*self.standing_caveats, *self.particular_caveats))]

    @property
    def standing_caveats(self) -> list[Notice]:
        unguarded = [Caveat.UNGUARDED()] if self._journal.plan.network else []
        return [Caveat.RECORDED_ANSWERS(), Caveat.SIDE_EFFECTS(), *unguarded]

    @property
    def main_caveats(self) -> list[Notice]:
        """For a summary of many tests."""
        live = Caveat.UNGUARDED if self._journal.plan.network else Caveat.SIDE_EFFECTS
        return [Caveat.RECORDED_ANSWERS(), live()]

    @property
    def particular_caveats(self) -> list[Notice]:
        journal, caveats = self._journal, []
        if not journal.plan.pin_prompts:
            caveats.append(Caveat.PROMPTS_NOT_PINNED())
        if served := sorted(journal.loosely_served):
            caveats.append(Caveat.LOOSELY_SERVED(", ".join(map(str, served))))
        if names := sorted({step.name for step in self._untraced if step.evidence == "requested"}):
            caveats.append(Caveat.NO_RESULT(", ".join(names)))
        if routes := sorted(journal.went_live):
            caveats.append(Caveat.WENT_LIVE(", ".join(routes), self._record_again))
        if journal.first_override is not None:
            caveats.append(Caveat.OVERRIDDEN(journal.first_override))
        return caveats

    @property
    def cause(self) -> str:
        refusals = self._journal.refusals
        return printable(str(refusals[0])) if refusals else super().cause

    @property
    def report(self) -> str:
        return "\n".join([self.render(Syntax(self._record_again)), *assertion_lines(self.grades)])

    def render(self, syntax: Syntax, *, colour: bool = False) -> str:
        outcome, refusals = self.outcome, self._journal.refusals
        lines = [f"REFUSED: {printable(reason.with_advice)}" for reason in refusals[:_MOST]]
        if not refusals or self._journal.misses:
            lines += render(outcome, syntax, colour=colour, advice=False).split("\n")
        lines += [f"  {printable(line)}" for line in self._unanswered()]
        for label, items in (
            ("pinned", self.pinned),
            ("overridden", self.overridden),
            ("live", self.live),
        ):
            lines.append(f"  {label}: {printable('; '.join(items)) or 'nothing'}")
        lines += [f"  {caveat}" for caveat in self.caveats] if self.verdict == "match" else []
        is_about_steps = any(found.level == "structure" for found in outcome.divergences[:1])
        if self._untraced and (refusals or is_about_steps):
            lines.append(
                "This bundle's tool calls were seen only in the model's messages, so spanlock "
                f"does not know which functions to stand in for. {TRACE_THE_TOOLS}"
            )
        if outcome.divergences and not refusals:
            lines += lost_history(outcome)
            if mask := suggested_mask(outcome.divergences[0].change):
                if self.is_frozen and mask.pattern in ("timestamp", "date"):
                    lines.append("freeze_time cannot reach a time that was read before the block.")
                lines.append(
                    printable(
                        f"This may change on every run. If it is meant to, add {syntax.mask(mask)}"
                    )
                )
            lines.append(self._last_advice(syntax))
        elif not refusals or self._journal.misses:
            lines += [] if outcome.divergences else fixes(outcome.gaps)
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "misses": [
                {"step": miss.step, "level": miss.level, "path": miss.path}
                for miss in self._journal.misses
            ],
            "leftovers": [step.index for step in self._leftovers],
            "refusals": [reason.with_advice for reason in self._journal.refusals],
            "caveats": self.caveats,
        }

    def _last_advice(self, syntax: Syntax) -> str:
        first, found = self._journal.first_override, self.outcome.divergences[0]
        if first is not None and found in self._journal.misses and found.step > first:
            return "The bundle has no answer for this call. Give it an Override too."
        if syntax.update and not self._journal.plan.overrides:
            return f"If the change is intended: {printable(syntax.update)}"
        return f"If the change is intended, record it live: {printable(self._record_again)}"

    def _unanswered(self) -> list[str]:
        misses = [
            f"not in the bundle, at step {miss.step}: "
            + (f"{miss.path} is " if _is_a_field(miss) else "")
            + shortened(miss.change.actual.text, 80)
            for miss in self._journal.misses[:_MOST]
        ]
        if misses and self._leftovers:  # They only follow from the miss.
            return [
                *misses,
                f"recorded but not reached after that: {counted(len(self._leftovers), 'step')}",
            ]
        left = [
            f"recorded but not called, at step {step.index}: {shortened(step_text(step), 80)}"
            for step in self._leftovers
        ]
        return misses + at_most(left, _MOST)


def _as_far_as_they_ran(recorded: Sequence[Step], actual: Run) -> Iterator[Step]:
    left = Counter((step.kind, step.name) for step in actual.steps if step.evidence != "requested")
    for step in recorded:
        if left[step.kind, step.name]:
            left[step.kind, step.name] -= 1
            yield step


def _is_a_field(miss: Divergence) -> bool:
    """Of a request on the network, whose bare value would say nothing."""
    return bool(miss.change.request) and miss.level != "structure"


class ReplayError(SpanlockError):
    """A controlled replay did not match, or broke a stored assertion. `result` says how."""

    def __init__(self, result: ControlledReplay) -> None:
        super().__init__(f"\n{result.report}")
        self.result = result
