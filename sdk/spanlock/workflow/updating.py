"""Updating one bundle: when a replay's failure calls for it, and what its attempts cost."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from spanlock.errors import SpanlockError
from spanlock.pin.plan import Plan
from spanlock.pin.preflight import needed_level
from spanlock.pin.reuse import Limits, Reused, tokens_of
from spanlock.run.display import at_most, counted
from spanlock.run.run import Run
from spanlock.run.step import Step

_OLD_IDS = (
    "Some unchanged requests were paid for too: later calls refer to their answers by id, and the "
    "provider may no longer have the recorded ones."
)
_STARTED_AGAIN = (
    "Those counts include an attempt that was stopped early, in which recorded requests were "
    "answered from the bundle."
)


class UpdateCost(Struct):
    """Model calls that reached a provider, and those that recording again would have added."""

    paid_calls: int = 0
    paid_tokens: int = 0
    saved_calls: int = 0
    saved_tokens: int = 0
    tools_ran: dict[str, int] = {}
    had_old_ids: bool = False
    """Whether an answer was asked for again, as a live call would have sent its id."""
    started_again: bool = False


@dataclass
class Update:
    limits: Limits = field(default_factory=Limits)
    paid: list[Run] = field(default_factory=list)
    """The run of each attempt so far."""
    cost: UpdateCost = field(default_factory=UpdateCost)
    holds_old_answers: bool = False
    must_restart: bool = False

    def note(self, reused: Reused, run: Run) -> None:
        if host := reused.left_over_for:
            self.must_restart = False
            raise SpanlockError(
                f"A request to {host} holds a token that a replay gave, so it was not sent and "
                "nothing is recorded. Make the client that keeps the token inside each test."
            )
        self.limits, self.must_restart = reused.limits, reused.must_restart
        self.holds_old_answers |= reused.from_bundle
        self.paid.append(run)
        cost, calls = self.cost, _model_calls(run)
        tokens = sum(map(tokens_of, calls))
        cost.paid_calls += max(0, len(calls) - len(reused.calls) - reused.denied)
        cost.paid_tokens += max(0, tokens - sum(reused.calls))
        cost.saved_calls = max(0, len(calls) - cost.paid_calls)
        cost.saved_tokens = max(0, tokens - cost.paid_tokens)
        cost.started_again = len(self.paid) > 1
        cost.had_old_ids = bool(reused.limits.expired)
        ran = Counter(step.name for step in run.steps if _ran_here(step)) - Counter(reused.tools)
        cost.tools_ran = dict(Counter(cost.tools_ran) + ran)


def cost_of_replay(expected: Run, plan: Plan) -> UpdateCost:
    """For a bundle that needed no update."""
    calls = _model_calls(expected)
    tokens = sum(map(tokens_of, calls))
    return UpdateCost(0, 0, len(calls), tokens) if plan.model else UpdateCost(len(calls), tokens)


def cost_lines(costs: Sequence[UpdateCost]) -> list[str]:
    def total(name: str) -> int:
        return sum(getattr(cost, name) for cost in costs)

    tools = sum((Counter(cost.tools_ran) for cost in costs), Counter[str]())
    ran = [f"{name} ({count})" for name, count in sorted(tools.items())]
    return [
        *([f"Tools that really ran for the update: {', '.join(at_most(ran, 20))}"] if ran else []),
        *([_STARTED_AGAIN] if ran and total("started_again") else []),
        *([_OLD_IDS] if total("had_old_ids") else []),
        f"Paid for {counted(total('paid_calls'), 'model call')} and {total('paid_tokens'):,} "
        f"tokens; saved {counted(total('saved_calls'), 'call')} and {total('saved_tokens'):,} "
        "tokens.",
    ]


def lacks_what_pins_need(bundle: Run, plan: Plan) -> bool:
    """As when a pin was added to the test."""
    plan, manifest = plan.for_bundle(bundle), bundle.manifest
    is_too_private = needed_level(plan, manifest.content) != manifest.content
    return is_too_private or (plan.network and not manifest.network)


def _model_calls(run: Run) -> list[Step]:
    return [step for step in run.steps if step.kind in ("model", "embedding")]


def _ran_here(step: Step) -> bool:
    is_local = step.kind == "tool" and not step.hosted and not step.unreached
    return is_local and step.evidence != "requested"
