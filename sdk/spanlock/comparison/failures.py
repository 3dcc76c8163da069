"""How a run or a call failed, as far as that bears on a verdict."""

import re

from spanlock.comparison.comparator import Comparator
from spanlock.comparison.difference import Change, Divergence
from spanlock.comparison.tree import retried
from spanlock.comparison.values import Excerpt
from spanlock.run.places import place_at
from spanlock.run.run import Run
from spanlock.run.step import TIMEOUT_WORDS, Step, tells_of_a_timeout

_UNFINISHED = re.compile(rf"{TIMEOUT_WORDS}|cancell?ed_?(error|exception)", re.I)
# Spans name a failure by its status or its exception's class, and a stream by its error's type.
_PROVIDERS_FAULT = re.compile(
    rf"^(408|429|5\d\d)$|{TIMEOUT_WORDS}|connect|rate_?limit|throttl|overloaded|unavailable"
    r"|server_?(error|exception)|resource_?exhausted|too_?many_?requests|bad_?gateway",
    re.I,
)


def has_failed(step: Step) -> bool:
    """Whether the call is known to have done nothing. One that timed out may have done it all."""
    if step.unreached == "declined":
        return True
    return step.error is not None and not step.timed_out and not _UNFINISHED.search(step.error)


def says_it_timed_out(step: Step) -> bool:
    """For a failure whose type says nothing. Most bundles keep only the message's fingerprint."""
    said = step.returned.value if step.returned and step.returned.readable else ""
    return step.error is not None and tells_of_a_timeout(str(said))


def outage_in(run: Run) -> Step | None:
    """A call that failed through its provider's fault, and that no later one made good."""
    failed = [call for call in (*run.steps, *run.exchanges) if call.error and _is_outage(call)]
    made_good = retried(run.steps) if failed else set()
    return next((call for call in failed if call.index not in made_good), None)


def crash_of(run: Run) -> str | None:
    """What the run ended in, if that was a failure."""
    calls = (step for step in run.steps if step.kind == "model" and step.parent is None)
    last = max(calls, key=lambda step: (step.end, step.index), default=None)
    is_unanswered = last is not None and has_failed(last) and run.answer_step != last.index
    return run.manifest.crash or (last.error if last and is_unanswered else None)


def other_ending(comparator: Comparator) -> Divergence | None:
    """One run crashed and the other did not, or not so, though all their steps may be equal."""
    runs = comparator.expected, comparator.actual
    old, new = (_agents_crash(run) for run in runs)
    is_live = [run.manifest.source == "live" for run in runs]
    # Only a block sees the error itself. Each instrumentor has its own name for one.
    are_alike = old == new if all(is_live) else bool(old) == bool(new)
    if are_alike or comparator.ignores(place_at("error")):
        return None
    if any(run.manifest.format_version == 1 for run in runs):
        return None
    sound = runs[0] if new else runs[1]
    if sound.steps and sound.steps[-1].error and not all(is_live):
        return None  # It may have ended in that failure, with no span around it to say so.
    if old and not (is_live[0] == is_live[1] and comparator.same_instrumentors):
        return None  # What failed around the agent may be no part of this test.
    expected, actual = (
        Excerpt(f"the run ends in {crash}" if crash else "the run ends well")
        for crash in (old, new)
    )
    last = max(len(runs[0].steps) - 1, 0)
    change = Change(("error",), expected, actual)
    return Divergence(last, "structure", change, "code", after=last + 2)


def _agents_crash(run: Run) -> str | None:
    """In a block, an assertion that fails is the test's own."""
    crash = run.manifest.crash
    return None if crash == "AssertionError" and run.manifest.source == "live" else crash


def _is_outage(call: Step) -> bool:
    if call.is_on_network or call.kind not in ("model", "embedding", "exchange"):
        return False
    status = call.http.replies[-1].status if call.http and call.http.replies else 0
    return any(_PROVIDERS_FAULT.search(str(sign)) for sign in (call.error, status))
