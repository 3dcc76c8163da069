"""Choosing the recorded step that answers a tool call."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from spanlock.adapters.interception import ToolCall
from spanlock.adapters.outcomes import as_failure, as_value, refuse_a_repr
from spanlock.adapters.rebuilding import NotRebuiltError
from spanlock.adapters.table import is_handled_by_its_framework
from spanlock.assemble.same_call import same_name
from spanlock.assemble.tool_names import offered_as
from spanlock.comparison.difference import Change, Divergence
from spanlock.comparison.values import Excerpt
from spanlock.dialects.table import instrumentor_named
from spanlock.errors import SpanlockError
from spanlock.pin.journal import Journal, running_inside
from spanlock.pin.notices import Refusal, how_to_let_it_run
from spanlock.pin.plan import Override, Plan
from spanlock.pin.tools.finishing import ToolFinishOrder
from spanlock.run.content import Content, content_of, visible
from spanlock.run.display import call_text, step_text
from spanlock.run.http import INSTRUMENTOR as WIRE
from spanlock.run.message import last_results
from spanlock.run.notices import NotCompared, Notice
from spanlock.run.objects import to_json
from spanlock.run.places import Place, step_place
from spanlock.run.run import Run
from spanlock.run.step import Step

_LONGEST_REUSED_ID = 12  # Short ids, such as call_0, repeat from turn to turn.


class UnansweredCallError(SpanlockError):
    """Raised in place of running a pinned tool. The block fails even if the agent catches it."""


@dataclass(frozen=True)
class _Decision:
    step: Step | None
    override: Override | None = None
    runs: bool = False


class ToolPins:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        run, plan = journal.run, journal.plan
        self._running = with_steps_inside(run, plan)
        self._sent = {
            (step.cause, part.id): part.content
            for step in run.steps
            if step.model_call
            for part in last_results(step.model_call.prompt)
        }
        self._steps: dict[str, list[Step]] = defaultdict(list)
        for step in run.steps:
            if step.kind == "tool" and step.evidence != "requested" and not step.hosted:
                self._steps[step.name].append(step)
        with_spans = {
            step.instrumentor
            for step in run.steps
            if step.kind == "tool" and step.evidence == "span"
        }
        self.pinned = [
            step
            for step in run.steps
            if step.kind == "tool"
            and step.evidence != "requested"
            and not step.hosted
            and plan.pins_tool(step.name)
            and step.index not in self._running
            and not step.unreached
            and not (step.name in run.manifest.answer_tools and step.instrumentor == WIRE)
            and not _is_frameworks_own(step, with_spans - {WIRE})
        ]
        self._finish = ToolFinishOrder(journal, self.pinned)

    def call(self, call: ToolCall, run: Callable[[], Any]) -> Any:
        decision = self._decide(call)
        if decision.runs:
            with _inside(decision.step):
                return run()
        if decision.step:
            self._finish.wait(decision.step)
        return self._answer(decision, call)

    async def call_async(self, call: ToolCall, run: Callable[[], Awaitable[Any]]) -> Any:
        decision = self._decide(call)
        if decision.runs:
            with _inside(decision.step):
                return await run()
        if decision.step:
            await self._finish.wait_async(decision.step)
        return self._answer(decision, call)

    def _answer(self, decision: _Decision, call: ToolCall) -> Any:
        try:
            return _outcome(decision, call, self._sent, self._journal.run)
        except NotRebuiltError as error:
            advice = how_to_let_it_run(call.name, self._journal.plan)
            message = self._journal.refuse(Refusal.NOT_REBUILT(call.name, error, advice))
            raise UnansweredCallError(message) from None

    def _decide(self, call: ToolCall) -> _Decision:
        journal, inside = self._journal, running_inside.get()
        name = self._recorded_name(call)
        place = step_place("tool", name, "args")
        with journal.lock:
            args = journal.scrubber.clean(call.given or content_of(to_json(call.args)), place)
            waiting = [
                step for step in self._steps.get(name, ()) if step.index not in journal.served
            ]
            if (
                inside
                and inside.name == name
                and all(step.parent != inside.index for step in waiting)
            ):
                return _Decision(inside, runs=True)  # The same call, at a second layer.
            step = self._match(waiting, call, args, place)
            if call.turned_down and step is None and journal.first_override is not None:
                return _Decision(None, runs=True)  # It reaches nothing, so it needs no answer.
            due = next(iter(waiting), None)
            override = None if call.turned_down else journal.override_for(step, name, due)
            will_be_retried = override and override.fails and override.times is not None
            if step and not will_be_retried:
                journal.served.add(step.index)
            if override:
                return _Decision(step, override)
            if not journal.plan.pins_tool(name) or (step and step.index in self._running):
                return _Decision(step, runs=True)
            if step is None or not journal.admits(step):
                raise UnansweredCallError(self._miss(waiting, name, args, place))
            journal.unchecked.update(_unrecorded_arguments(step, args))
            return _Decision(step)

    def _recorded_name(self, call: ToolCall) -> str:
        if len(names := offered_as(call.name, self._steps)) > 1:
            return self._one_of(names, call)
        if names or not call.relayed:
            return names[0] if names else call.name
        return next((name for name in self._steps if same_name(name, call.name)), call.name)

    def _one_of(self, names: list[str], call: ToolCall) -> str:
        """Tools of one name run one function, so only arguments and order tell them apart."""
        steps = (step for name in names for step in self._steps[name])
        waiting = [step for step in steps if step.index not in self._journal.served]
        args = call.given or content_of(to_json(call.args))
        step = self._match(waiting, call, args, step_place("tool", names[0], "args"))
        return (step or next(iter(waiting), self._steps[names[0]][0])).name

    def _match(
        self, waiting: list[Step], call: ToolCall, args: Content, place: Place
    ) -> Step | None:
        """Calls that are alike in every way are answered in their recorded order."""
        inside = running_inside.get()
        by_id = [step for step in waiting if call.id and step.call_id == call.id]
        # Where the model is pinned, an id is proof enough: the arguments came from the bundle.
        if len(by_id) == 1 and self._journal.plan.model and len(call.id) > _LONGEST_REUSED_ID:
            return by_id[0]
        ranked = sorted(
            waiting,
            key=lambda step: (
                step not in by_id,
                inside is not None and step.parent != inside.index,
                step.index,
            ),
        )
        for exactly in (True, False):
            for step in ranked:
                if any(
                    self._change(recorded, args, place, exactly) is None
                    for recorded in _arguments(step)
                ):
                    return step
        return None

    def _change(
        self, recorded: Content, given: Content, place: Place, exactly: bool
    ) -> Change | None:
        """A function may get more than the model asked for: defaults, or a connection."""
        old, new = recorded.data, given.data
        if not exactly and isinstance(new, dict):
            recorded, given = recorded.plain(), given.plain()  # The verdict compares the rest.
            if isinstance(old, dict):
                given = content_of({key: new[key] for key in old if key in new})
            elif len(new) == 1:
                given = content_of(*new.values())
        return self._journal.comparator.change(recorded, given, place)

    def _miss(self, waiting: list[Step], name: str, args: Content, place: Place) -> str:
        for step in waiting[:1]:
            if change := self._change(_arguments(step)[-1], args, place, exactly=True):
                change = replace(
                    change,
                    expected=Excerpt(step_text(step)),
                    actual=Excerpt(call_text(name, args.data)),
                )
                by_model = step.requested and not self._journal.plan.model
                return self._journal.miss(
                    Divergence(step.index, "tool call", change, "model" if by_model else "code")
                )
        return self._journal.miss_as_extra(call_text(name, args.data))


def _arguments(step: Step) -> list[Content]:
    return [
        content for content in (visible(step.executed), visible(step.requested)) if content
    ] or [content_of({})]


def _unrecorded_arguments(step: Step, given: Content) -> list[Notice]:
    """With no span, a bundle knows only what the model asked for."""
    asked, args = _arguments(step)[0].data, given.data
    if step.evidence == "span" or not isinstance(asked, dict) or not isinstance(args, dict):
        return []
    return [NotCompared.PATH(f"{step.name}.args.{key}") for key in args.keys() - asked.keys()]


def _outcome(
    decision: _Decision, call: ToolCall, sent: Mapping[tuple[int | None, str], Content], run: Run
) -> Any:
    if decision.override is not None:
        if (error := decision.override.error()) is not None:
            raise error
        return (
            call.synthetic(decision.override.returns)
            if call.synthetic
            else decision.override.returns
        )
    step = decision.step
    assert step is not None
    if call.recorded is not None:
        return call.recorded(step, sent.get((step.cause, step.call_id)) if step.call_id else None)
    if step.error is not None and step.evidence == "span":
        raise as_failure(step)
    value = as_value(
        step, call.function, asker=None if step.cause is None else run.steps[step.cause]
    )
    if run.manifest.format_version > 1:
        refuse_a_repr(value, step, call.function)
    return value


@contextmanager
def _inside(step: Step | None) -> Iterator[None]:
    token = running_inside.set(step)
    try:
        yield
    finally:
        running_inside.reset(token)


def with_steps_inside(run: Run, plan: Plan) -> set[int]:
    """Tools that must run for their inner steps to be reached. One is answered whole if it holds
    only retrievals, which cannot be pinned, or if it is pinned by name and nothing inside it is."""
    found: set[int] = set()
    for step in reversed(run.steps):
        is_pinned = (
            plan.model
            if step.kind == "model"
            else step.kind == "tool" and not step.hosted and plan.pins_tool(step.name)
        )
        if step.parent is not None and (
            is_pinned or step.index in found or (step.kind == "model" and plan.all_tools)
        ):
            found.add(step.parent)
    return found


def _is_frameworks_own(step: Step, with_tool_spans: set[str]) -> bool:
    """A handoff, or a call that a framework turned down, reaches no function of the user's."""
    if step.name in instrumentor_named(step.instrumentor).control_tools:
        return True
    return step.evidence == "inferred" and (
        step.instrumentor in with_tool_spans or is_handled_by_its_framework(step)
    )
