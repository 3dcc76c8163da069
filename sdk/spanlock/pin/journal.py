"""What happened in one replay, as its model and tool pins both report it."""

import threading
from collections import Counter
from contextvars import ContextVar

from spanlock.comparison.difference import Change, Divergence
from spanlock.comparison.lens import Lens
from spanlock.comparison.options import Options
from spanlock.comparison.tokens import Excerpt
from spanlock.pin.plan import Override, Plan
from spanlock.run.privacy.scrubbing import Scrubber, ScrubRules
from spanlock.run.run import Run
from spanlock.run.step import Step

running_inside: ContextVar[Step | None] = ContextVar("spanlock.tool", default=None)
"""The recorded step of the tool that is really running, whose inner steps are pinned."""


class Journal:
    def __init__(self, run: Run, plan: Plan, options: Options, rules: ScrubRules) -> None:
        self.run = run
        self.plan = plan
        self.lens = Lens(run, run, options)
        self.scrubber = Scrubber(rules)
        self.lock = threading.RLock()
        self.served: set[int] = set()
        self.misses: list[Divergence] = []
        self.doubts: list[Divergence] = []
        """Differences in a request that an instrumentor's own spelling could explain."""
        self.unchecked: set[str] = set()
        """Arguments that a tool got besides the model's, and that no span recorded."""
        self.refusals: list[str] = []
        self.loosely_served: set[int] = set()
        """Model steps whose recorded answer went to a changed request."""
        self.applied: Counter[int] = Counter()
        """How often each override applied, by its place in the plan."""
        self.overridden: set[int] = set()
        self.first_override: int | None = None

    def override_for(
        self, step: Step | None, tool: str | None = None, due: Step | None = None
    ) -> Override | None:
        """`due` is the recorded call in whose place stands one that matches no step."""
        for number, override in enumerate(self.plan.overrides):
            by_number = step is not None and override.target == step.index
            most = (
                override.times
                if override.times is not None
                else 1
                if tool is None and override.fails
                else None
            )
            if (by_number or override.target == tool) and (
                most is None or self.applied[number] < most
            ):
                self.applied[number] += 1
                step = step or (due if self.first_override is None else None)
                index = step.index if step else self.next_step()
                self.overridden.update([index] if step else [])
                self.first_override = min(
                    index, index if self.first_override is None else self.first_override
                )
                return override
        return None

    def next_step(self) -> int:
        """Where a call that the bundle does not have would stand."""
        return max(self.served, default=-1) + 1

    def miss(self, found: Divergence) -> str:
        self.misses.append(found)
        return (
            f"spanlock: this call differs from the recording at step {found.step}, {found.path}, "
            "and is not answered."
        )

    def miss_as_extra(self, call: str) -> str:
        change = Change(
            "steps", Excerpt("no more such calls"), Excerpt(f"{call}  (one step too many)")
        )
        return self.miss(Divergence(self.next_step(), "structure", change, "code"))

    def refuse(self, reason: str) -> str:
        reason = self.scrubber.label(reason)
        if reason not in self.refusals:
            self.refusals.append(reason)
        return f"spanlock: {reason}"
