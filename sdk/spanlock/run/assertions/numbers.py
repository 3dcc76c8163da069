"""Assertions about values that were scrubbed to numbered placeholders."""

from collections.abc import Sequence

from spanlock.run.canonical import Json
from spanlock.run.content import Content, content_of
from spanlock.run.display import as_json
from spanlock.run.expectation import Expectation
from spanlock.run.privacy.placeholders import APART, has_numbers, series_in, stands_for, unnumbered
from spanlock.run.privacy.scrubbing import is_fresh, scheme_of
from spanlock.run.rewriting import ContentLister
from spanlock.run.run import Run
from spanlock.run.scheme import FIRST

UNSURE = (
    "a secret was replaced by a numbered placeholder, so its value is unknown; record with "
    "SPANLOCK_KEY"
)


def without_numbers(check: Expectation) -> Expectation:
    return check.rewritten(lambda content, place: _unnumbered(content))


def _unnumbered(content: Content) -> Content:
    is_numbered = content.readable and has_numbers(content.value)
    return content_of(unnumbered(content.value)) if is_numbered else content


def stored_for(run: Run, bundle: Run, stored: Sequence[Expectation]) -> list[Expectation]:
    """A bundle's numbers hold in a replay of it, and not in a run that has its own."""
    ours, theirs = scheme_of(run), scheme_of(bundle)
    collides = run is not bundle and bool(ours.numbered) and ours.series == theirs.series
    checks = [*map(without_numbers, stored)] if collides else [*stored]
    is_current = is_fresh(run) and ours.version != FIRST and ours.placeholders
    return [check.rewritten(run.scrub) for check in checks] if is_current else checks


def is_excused(wanted: Content) -> bool:
    """Whether the value was numbered with a run, whose comparisons list it as not compared."""
    return has_numbers(wanted.value) and APART not in series_in(str(wanted.value))


def stored_twins(
    own: Sequence[Expectation], stored: Sequence[Expectation]
) -> dict[tuple[object, ...], Expectation]:
    """By the identity of an assertion that a test states: its stored form, if that has numbers."""
    waiting = [one for one in stored if one.value and one.value.readable]
    waiting = [one for one in waiting if one.value and has_numbers(one.value.value)]
    twins = {}
    for check in own if waiting else ():
        for one in waiting:
            is_alike = check.identity[:-1] == one.identity[:-1] and check.value and one.value
            if is_alike and stands_for(_text(without_numbers(one)), _text(check)):
                twins[check.identity] = one
                waiting.remove(one)
                break
    return twins


def _text(check: Expectation) -> str:
    return as_json(check.value and check.value.data)


def was_given_numbers(run: Run, bundle: Run) -> bool:
    """Whether the run holds the bundle's own placeholders, as a replay does."""
    series = scheme_of(bundle).series
    contents = (content for content, _ in ContentLister().new_in(run) if content.readable)
    is_its_own = scheme_of(run).series == series
    return not is_its_own and any(series in series_in(str(one.value)) for one in contents)


def may_be_same(found: Json, wanted: Json, run: Run) -> bool:
    """For two values that are not surely equal: whether numbers could be hiding that they are."""
    if not isinstance(found, str | int | float) or not isinstance(wanted, str | int | float):
        return False
    found, wanted = str(found), str(wanted)
    if has_numbers(wanted):
        return stands_for(wanted, found)
    # A fresh run's scrubber has seen the assertion, and would have numbered an equal value.
    return has_numbers(found) and not is_fresh(run) and stands_for(found, wanted)
