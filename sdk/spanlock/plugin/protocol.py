"""A test that may need several runs: to update it, to count, or to prove a new bundle."""

from collections.abc import Callable

import pytest

from spanlock.pin.result import ControlledReplay
from spanlock.plugin.attempts import Attempt, Attempts
from spanlock.plugin.flags import flag
from spanlock.plugin.ledger import Ledger
from spanlock.plugin.purpose import RunPurpose
from spanlock.plugin.repeating import Repeater
from spanlock.plugin.updating import Updater
from spanlock.run.display import printable
from spanlock.run.notices import Warn
from spanlock.workflow.verifying import replay_warning


def run_test(
    item: pytest.Item, nextitem: pytest.Item | None, ledger: Ledger, own_hook: Callable[..., object]
) -> None:
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    attempts = Attempts(item, own_hook)
    repeater = Repeater(attempts, ledger)
    if more := flag(item.config, "add-runs"):
        shown = repeater.add_runs(more)
    elif flag(item.config, "update"):
        shown = repeater.after(Updater(attempts, ledger).run(), may_retry=False)
    else:
        shown = repeater.after(attempts.run(RunPurpose()), may_retry=True)
    if _has_something_to_prove(shown) and ledger.settings().verify:
        _verify(shown, attempts.run(RunPurpose("verify")))
    attempts.publish(shown, nextitem)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _has_something_to_prove(attempt: Attempt) -> bool:
    """Only where running the test again reaches nothing, and so costs nothing."""
    cases = attempt.cases
    is_foretold = any(
        warning.kind == Warn.WILL_FAIL.name for case in cases for warning in case.entry.warnings
    )
    is_new = attempt.passed and any(case.was_written for case in cases)
    return is_new and not is_foretold and all(case.task.plan.is_offline for case in cases)


def _verify(recording: Attempt, replay: Attempt) -> None:
    if (failure := replay.failure) is None:
        return
    for recorded, case in zip(recording.cases, replay.cases, strict=False):
        result = case.block.result if case.block.is_finished else None
        if isinstance(result, ControlledReplay) and result.verdict != "match":
            recorded.entry.warn(replay_warning(result, case.task.plan, case.syntax()))
            return
    crash = getattr(failure.longrepr, "reprcrash", None)
    said = printable((crash.message if crash else failure.longreprtext).partition("\n")[0][:200])
    is_private = any(case.flow.level == "redacted" for case in recording.cases)
    plan = recording.cases[0].task.plan
    advice = (
        "If it cannot run twice in one process, set verify = false in [tool.spanlock]."
        if plan.network and not plan.pins_tools
        else 'If it relies on what a pinned tool does besides returning, use pin="network".'
    )
    cause = "the test itself fails when it is run again" + ("" if is_private else f" ({said})")
    recording.cases[0].entry.warn(Warn.DOES_NOT_REPLAY(f"{cause}. {advice}"))
