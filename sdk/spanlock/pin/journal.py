"""What happened in one replay, as its model and tool pins both report it."""

import math
import threading
from collections import Counter
from contextvars import ContextVar
from functools import cached_property

from spanlock.capture.blocks import Block, current_block
from spanlock.comparison.comparator import Comparator
from spanlock.comparison.difference import Change, Divergence
from spanlock.comparison.options import Options
from spanlock.comparison.values import Excerpt
from spanlock.dialects.http.network import addresses_in
from spanlock.pin.plan import Override, Plan
from spanlock.run.notices import Notice
from spanlock.run.privacy.scrubbing import ScrubRules, require_scrub_key, scrubber_for
from spanlock.run.run import Run
from spanlock.run.step import Step

running_inside: ContextVar[Step | None] = ContextVar("spanlock.tool", default=None)
"""The recorded step of the tool that is really running, whose inner steps are pinned."""


journals: dict[Block, "Journal"] = {}


def active_journal() -> "Journal | None":
    """That of the replay that the calling code is in."""
    if not journals or (block := current_block()) is None:
        return None
    return next(filter(None, map(journals.get, block.chain)), None)


class Journal:
    def __init__(self, run: Run, plan: Plan, options: Options, rules: ScrubRules) -> None:
        self.run = run
        self.plan = plan
        self.comparator = Comparator(run, run, options)
        require_scrub_key(run)
        self.scrubber = scrubber_for(run, rules)
        self.lock = threading.RLock()
        self.allowed = set(plan.allow)
        """Hosts and addresses that may be reached."""
        self.host_names: dict[str, str] = {}
        """By an address that the bundle gave: the name that was looked up."""
        self.open_addresses: set[tuple[str, object]] = set()
        """Those that the block has connected to."""
        self.listeners: set[tuple[str, object]] = set()
        """Those that a connection was accepted at, from which a server may answer."""
        self.older_threads = set(threading.enumerate())
        self.own_threads: set[threading.Thread] = set()
        """Those that the block's code has started."""
        self.served: set[int] = set()
        self.misses: list[Divergence] = []
        self.doubts: list[Divergence] = []
        """Differences in a request that an instrumentor's own spelling could explain."""
        self.unchecked: set[Notice] = set()
        """What a call had that the bundle does not show, such as a tool's further arguments."""
        self.refusals: list[Notice] = []
        self.went_live: set[str] = set()
        """The routes of providers that were reached, as a bundle of format 1 allows."""
        self.loosely_served: set[int] = set()
        """Model steps whose recorded answer went to a changed request."""
        self.applied: Counter[int] = Counter()
        """How often each override applied, by its place in the plan."""
        self.overridden: set[int] = set()
        self.first_override: int | None = None

    @property
    def answers_every_provider(self) -> bool:
        """Under a format 1 bundle, some calls still go out."""
        return self.plan.model and self.run.manifest.format_version > 1

    @cached_property
    def lookups(self) -> dict[str, list[str]]:
        """By name: the addresses that the recorded run found, which are none where it failed."""
        found: dict[str, list[str]] = {}
        for call in self.run.exchanges:
            if call.http and (addresses := addresses_in(call.http)) is not None:
                found[call.name] = [*dict.fromkeys(found.get(call.name, []) + addresses)]
        return found

    def admits(self, step: Step) -> bool:
        """Whether a tool call or an exchange that equals this one may have its result now."""
        return True

    def override_for(
        self, step: Step | None, tool: str | None = None, due: Step | None = None
    ) -> Override | None:
        """`due` is the recorded call in whose place stands one that matches no step."""
        for number, override in enumerate(self.plan.overrides):
            is_target = override.target == tool or (
                step is not None and override.target == step.index
            )
            if is_target and self.applied[number] < _most_times(override, is_model=tool is None):
                self.applied[number] += 1
                self._note_override(step or (due if self.first_override is None else None))
                return override
        return None

    def _note_override(self, step: Step | None) -> None:
        index = self.next_step() if step is None else step.index
        if step is not None:
            self.overridden.add(index)
        if self.first_override is None or index < self.first_override:
            self.first_override = index

    @property
    def was_interrupted(self) -> bool:
        """Whether a call went unanswered, so that any later exception only follows from that."""
        return bool(self.misses or self.refusals)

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
            ("steps",), Excerpt("no more such calls"), Excerpt(f"{call}  (one step too many)")
        )
        return self.miss(Divergence(self.next_step(), "structure", change, "code"))

    def refuse(self, reason: Notice) -> str:
        """Gives the message for the call that is refused."""
        reason = reason.with_facts(self.scrubber.label)
        if reason not in self.refusals:
            self.refusals.append(reason)
        return f"spanlock: {reason.with_advice}"


def _most_times(override: Override, *, is_model: bool) -> float:
    if override.times is not None:
        return override.times
    return 1 if is_model and override.fails else math.inf
