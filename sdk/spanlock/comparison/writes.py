"""Requests that may change something, as effects where no tool step stands for them."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from spanlock.comparison.comparator import Comparator
from spanlock.comparison.difference import Change, Divergence, Effect
from spanlock.comparison.failures import has_failed
from spanlock.comparison.network import (
    compared_exchanges,
    equal_requests,
    nearest,
    request_change,
    writes_of_both,
)
from spanlock.comparison.values import NOTHING, Excerpt, marked_whole
from spanlock.run.canonical import Json
from spanlock.run.display import step_text
from spanlock.run.lookup import dig
from spanlock.run.run import Run, position_of
from spanlock.run.step import Step, copy_with

_MOST_CANDIDATES = 50


def compared_writes(comparator: Comparator) -> tuple[list[Step], list[Step]]:
    """A model that is offered no tools asks for them in its text or code, where only the requests
    show what was done. One that a step made is left to that step."""
    expected, actual = comparator.expected, comparator.actual
    if not (expected.manifest.network and actual.manifest.network) or has_tool_calling(expected):
        return [], []
    olds, news = ([*filter(_may_have_worked, calls)] for calls in _tried_in_each(comparator))
    return olds, news


def _tried_in_each(comparator: Comparator) -> list[list[Step]]:
    if comparator.loose_writes is None:
        runs = comparator.expected, comparator.actual
        comparator.loose_writes = [_loose_writes(comparator, run) for run in runs]
    return comparator.loose_writes


def _loose_writes(comparator: Comparator, run: Run) -> list[Step]:
    """The requests that may change something, and that no step is known to have made.

    One that may have been carried out twice comes twice.
    """
    return [
        each
        for call in compared_exchanges(comparator, run)
        if call.http
        and call.http.writes
        and call.parent is None
        and not any(map(comparator.options.names_as_read_only, (call.name, _address(call))))
        for each in (call, *(copy_with(call) for _ in range(_may_have_worked(call) - 1)))
    ]


def _may_have_worked(call: Step) -> int:
    """How many times. An attempt that timed out may have, whatever came of the next."""
    timeouts = [reply.ending == "timeout" for reply in call.http.replies] if call.http else []
    return sum(timeouts[:-1]) + (not has_failed(call) or any(timeouts[-1:]))


def undone_writes(comparator: Comparator, pairs: Sequence[tuple[Step, Step]]) -> list[Divergence]:
    """Messages may not say that a tool failed, or whether it ran, but its requests do."""
    runs = comparator.expected, comparator.actual
    if not (pairs and all(run.manifest.network for run in runs)):
        return []
    tried = _tried_in_each(comparator)
    olds, news = ([*filter(_may_have_worked, calls)] for calls in tried)
    failing = {*map(_address, tried[1])} - {*map(_address, news)}
    if failed := [old for old in olds if _address(old) in failing]:
        errors = {_address(call): call.error for call in tried[1]}
        return [
            replace(
                one, change=replace(one.change, actual=Excerpt(f"it fails with {errors[one.name]}"))
            )
            for one in other_writes(comparator, failed, [])
        ]
    for old, new in pairs:
        if (old.evidence == "requested") != (new.evidence == "requested"):
            idle = olds if old.evidence == "requested" else news
            return [] if idle else other_writes(comparator, olds, news)
    return []


def have_other_writes(comparator: Comparator) -> bool:
    """Whichever steps made them."""
    runs = comparator.expected, comparator.actual
    if not all(run.manifest.network for run in runs):
        return False
    olds, news = writes_of_both(comparator)
    return not len(olds) == len(news) == len(equal_requests(comparator, olds, news))


def has_tool_calling(run: Run) -> bool:
    """Whether a model was offered tools, or asked for one."""
    offered = (step.model_call.tools for step in run.steps if step.model_call)
    return any(step.requested for step in run.steps) or any(one and one.parts for one in offered)


def _address(call: Step) -> str:
    """The host and the path."""
    sent = call.http.request.data if call.http and call.http.request else None
    return call.name + path_in(sent)


def path_in(request: Json) -> str:
    return urlsplit(str(dig(request, "url") or "")).path


def other_writes(comparator: Comparator, olds: list[Step], news: list[Step]) -> list[Divergence]:
    partners, run = equal_requests(comparator, olds, news), comparator.expected
    missing = [old for old in olds if old not in partners]
    taken, found = set(partners.values()), list[Divergence]()

    def note(call: Step, effect: Effect, change: Change) -> None:
        step = min(position_of(call, run), len(run.steps))
        found.append(
            Divergence(step, "tool call", change, "code", effect=effect, name=_address(call))
        )

    for new in (new for new in news if new not in taken):
        if alike := [old for old in missing[:_MOST_CANDIDATES] if old.name == new.name]:
            missing.remove(old := nearest(alike, new))
            if change := request_change(comparator, old, new):
                note(old, "changed", change)
        else:
            note(new, "extra", Change((new.name,), NOTHING, marked_whole(step_text(new))))
    for old in missing:
        note(old, "missing", Change((old.name,), marked_whole(step_text(old)), NOTHING))
    return found
