"""The verdict of a replay: spans against spans, and what the pins saw on the way."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from spanlock.comparison.comparator import as_seen_beside, tracers_of
from spanlock.comparison.compare import compare_with
from spanlock.comparison.difference import Change, Divergence
from spanlock.comparison.effects import may_be_effect
from spanlock.comparison.failures import has_failed
from spanlock.comparison.options import Options
from spanlock.comparison.outcome import Outcome
from spanlock.comparison.values import Excerpt
from spanlock.dialects.native import INSTRUMENTOR
from spanlock.pin.journal import Journal
from spanlock.pin.notices import Refusal, not_intercepted
from spanlock.pin.result import ControlledReplay
from spanlock.run.display import step_text
from spanlock.run.message import last_results
from spanlock.run.notices import NotCompared, Notice
from spanlock.run.paths import path_text
from spanlock.run.places import step_place
from spanlock.run.run import Run, made_an_exchange
from spanlock.run.step import Step
from spanlock.run.summary import is_empty

_REQUEST_LEVELS = ("model", "prompt", "tool call")


def judge(
    journal: Journal,
    pinned_tools: Sequence[Step],
    actual: Run,
    options: Options,
    record_again: str,
    half_done: Sequence[Divergence] = (),
) -> ControlledReplay:
    plan, expected = journal.plan, journal.run
    actual = as_seen_beside(actual, expected)
    traced_alike = tracers_of(expected) - {INSTRUMENTOR} == tracers_of(actual) - {INSTRUMENTOR}
    traced_alike &= expected.manifest.wire or not any(step.http for step in actual.steps)
    if plan.model:
        # Strict comparison is promised only within one instrumentor. Across two, the requests
        # were checked as they came.
        is_strict = plan.pin_prompts and traced_alike
        options = replace(options, mode="strict" if is_strict else "semantic")
    outcome = _spans_against_spans(journal, pinned_tools, actual, options)
    found = [*journal.misses, *([] if traced_alike else journal.doubts), *outcome.divergences]

    if not journal.misses and journal.first_override is None:
        found = [*half_done, *found]
    models = [step for step in expected.steps if _is_pinned_model(step, journal)]
    pinned = sorted([*models, *pinned_tools], key=lambda step: step.index)
    leftovers = _leftovers(journal, pinned)
    _note_what_went_past(journal, leftovers, actual)
    _note_idle_overrides(journal)
    if not found and not journal.refusals and not is_empty(actual):
        is_due = (step for step in leftovers if _must_be_called(step, options, expected, actual))
        found += map(_unused, islice(is_due, 1))

    unchecked = journal.unchecked | (
        set() if traced_alike or expected.manifest.wire else _sealed_results(models)
    )
    outcome = replace(
        outcome,
        not_compared=[*outcome.not_compared, *sorted(unchecked)],
        divergences=sorted(found, key=lambda divergence: divergence.position),
        gaps=[] if journal.misses else outcome.gaps,
        ran_whole=not journal.was_interrupted and journal.first_override is None,
    )
    return ControlledReplay(outcome, journal, pinned, leftovers, record_again)


def _is_pinned_model(step: Step, journal: Journal) -> bool:
    if step.kind != "model":
        return step.kind == "embedding" and step.index in journal.served
    if journal.run.manifest.wire and step.http is None:
        # A client may fail before it sends anything, or call a route that no protocol reads.
        return journal.plan.model and step.error is None and not made_an_exchange(step, journal.run)
    return journal.plan.model


def _spans_against_spans(
    journal: Journal, pinned_tools: Sequence[Step], actual: Run, options: Options
) -> Outcome:
    """Without the differences that only follow from a miss, an override or a pinned tool."""
    expected = journal.run
    overridden = {index for index in journal.overridden if expected.steps[index].kind == "tool"}
    whole_tools = frozenset(step.index for step in pinned_tools) | overridden
    outcome = compare_with(expected, actual, replace(options, opaque=whole_tools)).outcome

    divergences = [
        divergence
        for divergence in outcome.divergences
        if _is_before_override(divergence, journal, actual)
        and not _is_skipped_answer(divergence, expected, whole_tools)
        and not _follows_from_a_miss(divergence, journal)
    ]
    return replace(outcome, divergences=divergences)


def _leftovers(journal: Journal, pinned: Sequence[Step]) -> list[Step]:
    until = len(journal.run.steps) if journal.first_override is None else journal.first_override
    asked = journal.served | {miss.step for miss in journal.misses if miss.level != "structure"}
    return [step for step in pinned if step.index < until and step.index not in asked]


def _must_be_called(step: Step, options: Options, *runs: Run) -> bool:
    is_effect = may_be_effect(step, options, *runs) and not has_failed(step)
    return options.mode != "effects" or is_effect


def _note_idle_overrides(journal: Journal) -> None:
    for number, override in enumerate(journal.plan.overrides):
        if not journal.applied[number] and not journal.misses:
            journal.refuse(Refusal.IDLE_OVERRIDE(override))


def _is_before_override(found: Divergence, journal: Journal, actual: Run) -> bool:
    """From the first override on, the test's own assertions are the judge."""
    first = journal.first_override
    if first is None or found.position[0] < first:
        return True
    if found.step != first or first not in journal.overridden:
        return False
    if found.extra is None:
        return found.level in _REQUEST_LEVELS
    # A step too many in the overridden one's place is a failed attempt at it, or came before it.
    return found.extra <= first and actual.steps[found.extra].name != journal.run.steps[first].name


def _follows_from_a_miss(found: Divergence, journal: Journal) -> bool:
    """An unanswered call cuts the run short, which leaves its step and its turn half traced."""
    if not journal.misses:
        return False
    first = min(miss.position for miss in journal.misses)
    if found.level == "tool result" and _was_still_running(found.step, journal):
        return True
    if found.level != "structure":
        return found.position >= first
    was_cut_off = found.step in journal.served or _was_still_running(found.step, journal)
    return (found.path == "evidence" and was_cut_off) or found.position[0] >= first[0]


def _was_still_running(index: int, journal: Journal) -> bool:
    """At a miss, which may then have cancelled it."""
    steps = journal.run.steps
    missed = (steps[miss.step] for miss in journal.misses if miss.step < len(steps))
    return index < len(steps) and any(step.start < steps[index].end for step in missed)


def _is_skipped_answer(found: Divergence, expected: Run, whole_tools: frozenset[int]) -> bool:
    """The run's last model call may be inside a tool that was answered whole."""
    if (found.level, found.mover) != ("answer", "model"):
        return False
    around = expected.steps[found.step].parent
    while around is not None and around not in whole_tools:
        around = expected.steps[around].parent
    return around is not None


def _sealed_results(models: Sequence[Step]) -> set[Notice]:
    """A fingerprint of one instrumentor's spelling says nothing of a result on the wire."""
    parts = (
        part for step in models if step.model_call for part in last_results(step.model_call.prompt)
    )
    places = (step_place("tool", part.name, "result") for part in parts if part.content.sealed)
    return {NotCompared.PATH(path_text(place.narrowest())) for place in places}


def _note_what_went_past(journal: Journal, leftovers: Sequence[Step], actual: Run) -> None:
    """A pinned step that was never asked for, yet happened, reached the real thing."""
    if journal.was_interrupted:
        return
    answered = _completed(journal.run.steps[index] for index in journal.served)
    happened = _completed(actual.steps)
    for kind, name in dict.fromkeys((step.kind, step.name) for step in leftovers):
        if happened[kind, name] > answered[kind, name] + journal.applied.total():
            if kind == "tool":
                journal.refuse(not_intercepted(name, "ran", journal.plan))
            else:
                journal.refuse(Refusal.MODEL_NOT_INTERCEPTED(name))


def _completed(steps: Iterable[Step]) -> Counter[tuple[str, str]]:
    return Counter(
        (step.kind, step.name)
        for step in steps
        if step.evidence != "requested" and (step.kind == "tool" or step.error is None)
    )


def _unused(step: Step) -> Divergence:
    change = Change(
        ("steps",), Excerpt(step_text(step)), Excerpt("it was never called  (one step too few)")
    )
    return Divergence(step.index, "structure", change, "code")
