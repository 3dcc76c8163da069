"""One block under a plan: its recording, with the pins and the initial state around it."""

from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime

from spanlock.assemble.tool_names import offered_as
from spanlock.capture.clock import this_second
from spanlock.capture.recording import Recording
from spanlock.comparison.compare import compare_with
from spanlock.comparison.options import Options
from spanlock.patches import Patches, SharedPatches
from spanlock.pin import initial_state
from spanlock.pin.connections import guard_sockets
from spanlock.pin.controls import Controls
from spanlock.pin.execution import Execution, Reexecution
from spanlock.pin.journal import Journal, journals
from spanlock.pin.judging import judge
from spanlock.pin.model.timing import shorten_sleeps, stop_skipping
from spanlock.pin.plan import Plan
from spanlock.pin.preflight import preflight, tool_names_in
from spanlock.pin.reuse import Reuse
from spanlock.pin.sdks.table import patch_sdks
from spanlock.pin.tools.functions import find_functions, intercepted
from spanlock.run.assertions.checks import check_assertions
from spanlock.run.assertions.grades import Grade
from spanlock.run.privacy.scrubbing import ScrubRules, scrubbed_like
from spanlock.run.run import Run, as_judged_against


def _apply(patches: Patches) -> None:
    shorten_sleeps(patches)
    guard_sockets(patches)
    patch_sdks(patches)


_PATCHES = SharedPatches(_apply)


class Session:
    """With a plan that controls nothing, this is a plain recording."""

    def __init__(
        self,
        expected: Run | None,
        plan: Plan,
        options: Options,
        rules: ScrubRules,
        record_again: str,
        *,
        is_recording: bool = False,
        reuse: Reuse | None = None,
    ) -> None:
        self.reuse = reuse
        self._is_recording = is_recording or expected is None
        plan = plan if expected is None or is_recording else plan.for_bundle(expected)
        self._plan = plan
        self._options = options = replace(options, allow=plan.allow)
        self._record_again = record_again
        self.expected = expected
        self._controls: Controls | None = None
        names = tool_names_in(expected) if expected and plan.functions else set()
        self._functions = find_functions(
            plan.functions, names | {str(override.target) for override in plan.overrides}
        )
        if expected is not None and plan.controls:
            journal = Journal(preflight(plan, expected, record_again), plan, options, rules)
            self._controls = Controls(journal, self._functions)
        self.recording = Recording(
            rules,
            network=plan.records_network,
            allow=plan.allow,
            frozen_at=(moment := self._frozen_at()),
            zone=expected.manifest.time_zone
            if expected and moment == expected.recorded_at
            else None,
        )
        self._exit = ExitStack()

    def _frozen_at(self) -> datetime | None:
        """A live run sees the recorded time only where the bundle's prompts all hold that."""
        if not self._plan.freeze_time:
            return None
        if self.reuse and self.reuse.frozen_at:
            return self.reuse.frozen_at  # At any other time, no request would be equal.
        if self._is_recording or self.expected is None:
            return this_second()
        is_held = self._plan.controls or self.expected.manifest.frozen
        return self.expected.recorded_at if is_held else None

    def open(self) -> None:
        plan, controls, expected = self._plan, self._controls, self.expected
        with ExitStack() as stack:
            if controls is not None:
                _PATCHES.acquire()
                stack.callback(_PATCHES.release)
            if controls is not None and plan.model:
                stack.enter_context(initial_state.stand_in_keys(controls.journal.run.manifest))
                stack.callback(stop_skipping)
            for name, function in self._functions.items():
                traced = self._is_recording or (expected is not None and _shows(expected, name))
                stack.enter_context(intercepted(function, name, traced=traced))
            if plan.seed is not None:
                stack.enter_context(initial_state.seeded(plan.seed, with_ids=plan.records_network))
            block = stack.enter_context(self.recording).block
            assert block is not None
            if expected is not None and not self._is_recording:
                block.sees_attempts = expected.manifest.attempts
            if controls is not None:
                block.interceptor, journals[block] = controls.tools, controls.journal
                block.provider, controls.journal.own_threads = controls, block.threads
                block.key_variables.recorded = controls.journal.run.manifest.key_variables
                stack.callback(journals.pop, block)
            elif self.reuse is not None:
                block.interceptor = block.provider = self.reuse
            self._exit = stack.pop_all()

    def close(self, error: BaseException | None = None) -> None:
        self.recording.error = error
        self._exit.close()

    @property
    def was_interrupted(self) -> bool:
        return self._controls is not None and self._controls.journal.was_interrupted

    def result(self, run: Run) -> Execution | None:
        """None where there is no bundle to compare with."""
        result: Execution
        if (controls := self._controls) is not None:
            result = judge(
                controls.journal,
                controls.tools.pinned,
                run,
                self._options,
                self._record_again,
                controls.network.left_half_done() if controls.network else (),
            )
        elif self.expected is not None:
            result = Reexecution(compare_with(self.expected, run, self._options).outcome)
        else:
            return None
        result.grades = self.grades(run)
        return result

    def as_judged(self, run: Run) -> Run:
        bundle = None if self._is_recording else self.expected
        return as_judged_against(scrubbed_like(run, bundle), bundle)

    def grades(self, run: Run, *, redacted: bool = False) -> list[Grade]:
        """A bundle's assertions hold neither for its replacement nor for an overridden run."""
        expected = self.expected
        return check_assertions(
            None if self._is_recording or self._plan.overrides else expected,
            self.as_judged(run),
            redacted=redacted or (expected is not None and expected.manifest.content == "redacted"),
            structure_only=self._options.structure_only,
        )


def _shows(bundle: Run, tool: str) -> bool:
    """Whether a function in `tools=` needs spans of ours. A run must have those that its bundle
    has, and no others, but a call of a tool that the bundle never made must not go unseen."""
    names = offered_as(tool, {step.name for step in bundle.steps if step.kind == "tool"})
    if not names:
        return bundle.manifest.wire
    return any(step.name in names and step.instrumentor == "spanlock" for step in bundle.steps)
