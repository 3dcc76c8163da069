"""The first difference between two steps that have been paired."""

from dataclasses import replace

from spanlock.comparison.comparator import Comparator
from spanlock.comparison.difference import Change, Divergence, Level, Mover
from spanlock.comparison.model_calls import ModelCallComparer
from spanlock.comparison.values import NOTHING, Excerpt, Token
from spanlock.dialects.native import INSTRUMENTOR
from spanlock.run.content import Content, content_of, visible
from spanlock.run.display import call_text, step_text
from spanlock.run.http import INSTRUMENTOR as WIRE
from spanlock.run.manifest import ANY_STEP
from spanlock.run.notices import NotCompared, Notice
from spanlock.run.places import (
    IN_ANSWER,
    IN_OUTPUT,
    MODEL,
    extra_place,
    place_at,
    place_in,
)
from spanlock.run.run import Run
from spanlock.run.step import APPROVAL, Step, arguments_of

_EVIDENCE = ("requested", "inferred", "span")
_EXTRAS: dict[str, Level] = {
    "settings": "model",
    "facts": "prompt",
    "request": "prompt",
    "response": "output",
    APPROVAL: "tool call",
}
_MOVERS: dict[Level, Mover] = {"output": "model", "tool result": "tool"}


class StepComparer:
    def __init__(self, comparator: Comparator, *, strict: bool) -> None:
        self._comparator = comparator
        self._strict = strict
        self._model_calls = ModelCallComparer(comparator, strict=strict)
        self._skipped: set[Notice] = set()

    @property
    def not_compared(self) -> set[Notice]:
        """Fields that only one run's instrumentor emits."""
        return self._model_calls.not_compared | self._skipped

    def compare(self, expected: Step, actual: Step) -> Divergence | None:
        if expected.fingerprint == actual.fingerprint and self._comparator.trusts_fingerprints:
            return None
        found = self._in_what_was_read(expected, actual)
        return found or (self._in_extras(expected, actual) if self._strict else None)

    def _in_what_was_read(self, expected: Step, actual: Step) -> Divergence | None:
        change = self._agent(expected, actual) or self._execution(expected, actual)
        if change := change or other_pause(self._comparator, expected, actual):
            return Divergence(expected.index, "structure", change, "code")
        if expected.model_call and actual.model_call:
            return self._model_calls.compare(expected, actual)
        if expected.http and actual.http and self._strict:
            return self.request_divergence(expected, actual) or self._response(expected, actual)
        return call_divergence(self._comparator, expected, actual, strict=self._strict)

    def request_divergence(self, expected: Step, actual: Step) -> Divergence | None:
        """For two calls that were seen at the wire."""
        found = self._model_calls.request_divergence(expected, actual)
        if found or expected.kind != "embedding":
            return found
        return other_arguments(self._comparator, expected, actual)

    def _in_extras(self, expected: Step, actual: Step) -> Divergence | None:
        """Each instrumentor leaves something else unread, so only its own spans are a measure."""
        comparator, olds, news = self._comparator, expected.extras or {}, actual.extras or {}
        is_alike = expected.instrumentor == actual.instrumentor and not comparator.replays_a_trace
        is_alike &= (expected.evidence, bool(expected.http)) == (actual.evidence, bool(actual.http))
        is_alike &= expected.index not in comparator.options.opaque  # A pin stood in for it.
        is_answer = expected.index == comparator.expected.answer_step
        for key, level in _EXTRAS.items() if olds or news else ():
            place = extra_place(expected, key, IN_ANSWER if is_answer else IN_OUTPUT)
            old, new = olds.get(key), news.get(key)
            if key == APPROVAL and expected.paused != actual.paused:
                continue  # That is reported as what it is.
            if not (change := comparator.optional_change(old, new, place)):
                continue
            if _has_gap(expected, comparator.expected) or _has_gap(actual, comparator.actual):
                return None
            if not (is_alike or (key == "facts" and old and new)):
                self._skipped.add(NotCompared.UNREAD(key))
            elif expected.kind == "model":
                return Divergence(expected.index, level, change, _MOVERS.get(level, "code"))
            else:
                level = "tool result" if key == "response" else "tool call"
                return Divergence(expected.index, level, change, _MOVERS.get(level, "code"))
        return None

    def _response(self, expected: Step, actual: Step) -> Divergence | None:
        change = self._model_calls.rest_of_response(expected, actual)
        return Divergence(expected.index, "output", change, "model") if change else None

    def _agent(self, expected: Step, actual: Step) -> Change | None:
        if not self._strict or expected.path == actual.path:
            return None
        if expected.instrumentor != actual.instrumentor or not self._comparator.same_instrumentors:
            self._skipped.add(NotCompared.PATH("agent"))
            return None
        old, new = (content_of("/".join(step.path)) for step in (expected, actual))
        place = place_in(expected, "agent")
        if self._comparator.change(old, new, place) is None:  # A mask may hide the difference.
            return None
        return self._comparator.label_change(old.value, new.value, place)

    def _execution(self, expected: Step, actual: Step) -> Change | None:
        """A tool that one run ran, and the other only asked for or turned down."""
        idle, ran = sorted((expected, actual), key=lambda step: _EVIDENCE.index(step.evidence))
        manifests = self._comparator.expected.manifest, self._comparator.actual.manifest
        declined = [step.unreached == "declined" for step in (expected, actual)]
        if declined[0] != declined[1] and all(one.format_version > 1 for one in manifests):
            old, new = (
                Excerpt(f"{step_text(step)}, {'' if is_declined else 'not '}turned down")
                for step, is_declined in zip((expected, actual), declined, strict=True)
            )
            return Change(("evidence",), old, new)
        if idle.evidence == ran.evidence:
            return None
        idle_run = (
            self._comparator.expected if idle is expected else self._comparator.actual
        ).manifest
        # A live run lists spanlock among its instrumentors only if such a tool did run.
        was_watched = (
            idle is actual and ran.instrumentor == INSTRUMENTOR and idle_run.source == "live"
        )
        was_watched |= ran.instrumentor == WIRE and ran.evidence == "span" and idle_run.wire
        if idle.evidence == "inferred" and not (
            was_watched or idle.instrumentor == ran.instrumentor
        ):
            return None
        hidden = {gap.field for gap in idle_run.gaps}
        has_such_spans = ran.evidence == "span" and (
            was_watched or ran.instrumentor in idle_run.instrumentors
        )
        shows_results = ran.evidence == "inferred" and "prompt" not in hidden
        if ANY_STEP in hidden or not (has_such_spans or shows_results):
            return None
        old, new = (
            Excerpt(f"{step_text(step)}, {'run' if step is ran else 'asked for but not run'}")
            for step in (expected, actual)
        )
        return Change(("evidence",), old, new)


def other_pause(comparator: Comparator, expected: Step, actual: Step) -> Change | None:
    """An approval that is no longer asked for changes nothing that the model sees."""
    runs, place = (comparator.expected, comparator.actual), place_in(expected, APPROVAL)
    if expected.paused == actual.paused or not all(run.manifest.wire for run in runs):
        return None
    old, new = (
        Excerpt(
            f"{step_text(step)}, which {'pauses' if step.paused else 'does not pause'} for a person"
        )
        for step in (expected, actual)
    )
    return (
        None
        if comparator.ignores(place)
        else Change(place.reported(), old, new, selector=place.narrowest())
    )


def _has_gap(step: Step, run: Run) -> bool:
    return any(gap.step == step.index for gap in run.manifest.gaps)


_WHOLE_CALL = 120  # Up to this many characters, a tool call is shown whole.


def call_divergence(
    comparator: Comparator, expected: Step, actual: Step, *, strict: bool
) -> Divergence | None:
    if expected.kind == "embedding" and not strict:
        return None
    found = _other_name(comparator, expected, actual) or other_arguments(
        comparator, expected, actual
    )
    return found or (_other_outcome(comparator, expected, actual) if strict else None)


def _other_name(comparator: Comparator, expected: Step, actual: Step) -> Divergence | None:
    if expected.kind == "embedding":
        change = comparator.label_change(expected.name, actual.name, MODEL)
        return Divergence(expected.index, "model", change, "code") if change else None
    # Each instrumentor names a retriever its own way.
    are_comparable = expected.kind != "retrieval" or expected.instrumentor == actual.instrumentor
    if expected.name == actual.name and expected.requested and actual.requested:
        asked = (step.asked_for or step.name for step in (expected, actual))
        change = comparator.label_change(next(asked), next(asked), place_at("name"))
        return Divergence(expected.index, "tool call", change, "model") if change else None
    if expected.name == actual.name or not are_comparable:
        return None
    old, new = (
        Excerpt(step_text(step), 0, len(step.name) if step.kind == "tool" else 0)
        for step in (expected, actual)
    )
    change = Change(("name",), old, new, Token(0, expected.name, actual.name))
    level: Level = "structure" if expected.kind == "custom" else "tool call"
    is_swapped = expected.asked_for or actual.asked_for
    mover = "code" if is_swapped else _chooser(expected, actual)
    return Divergence(expected.index, level, change, mover)


def other_arguments(comparator: Comparator, expected: Step, actual: Step) -> Divergence | None:
    """Requested arguments are held to requested ones, and executed to executed, where both are."""
    level: Level = "tool call" if expected.kind in ("tool", "retrieval") else "prompt"
    chooser = _chooser(expected, actual)
    pairs: list[tuple[Content | None, Content | None, Mover]] = [
        (visible(expected.requested), visible(actual.requested), chooser),
        (visible(expected.executed), visible(actual.executed), "code"),
    ]
    if not any(old and new for old, new, _ in pairs):
        pairs = [(arguments_of(expected), arguments_of(actual), chooser)]
    for old, new, mover in pairs:
        if old and new and (change := comparator.change(old, new, place_in(expected, "args"))):
            change = _as_whole_calls(comparator, change, expected, old, new)
            return Divergence(expected.index, level, change, mover)
    return None


def _chooser(expected: Step, actual: Step) -> Mover:
    return "model" if expected.requested and actual.requested else "code"


def _as_whole_calls(
    comparator: Comparator, change: Change, step: Step, old: Content, new: Content
) -> Change:
    if not (old.readable and new.readable):
        return change
    key = next((key for key in change.path[1:] if isinstance(key, str)), "")
    excerpts = []
    for args, leaf in ((old, change.expected), (new, change.actual)):
        text = call_text(step.name, comparator.data(args, place_in(step, "args")))
        found = text.find(leaf.text, max(0, text.find(f"{key}=")) + len(key))
        is_escaped_there = found < 0 and leaf is not NOTHING
        if len(text) > _WHOLE_CALL or is_escaped_there:
            return change
        excerpts.append(Excerpt(text, max(found, 0) + leaf.start, max(found, 0) + leaf.end))
    return replace(change, expected=excerpts[0], actual=excerpts[1])


def _other_outcome(comparator: Comparator, expected: Step, actual: Step) -> Divergence | None:
    old, new, place = expected.returned, actual.returned, place_in(expected, "result")
    change = None
    if (expected.evidence, expected.instrumentor) == (actual.evidence, actual.instrumentor):
        change = comparator.label_change(expected.error, actual.error, place_in(expected, "error"))
        lone = None if old and new else visible(old or new)
        if lone and not comparator.ignores(place):
            change = change or comparator.lone_change(lone, place, expected=old is not None)
    if old and new:
        change = change or comparator.change(old, new, place)
    if change is None:
        return None
    if expected.kind == "custom":
        return Divergence(expected.index, "output", change, "code")
    return Divergence(expected.index, "tool result", change, "tool")
