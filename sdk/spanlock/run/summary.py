"""What can be said of a run's steps without reading them, so that a long bundle opens at once."""

from collections.abc import Sequence

from spanlock.run.canonical import combine
from spanlock.run.run import Run, StoredCalls, Summary, calls_of
from spanlock.run.step import Step


def summary_of(run: Run) -> Summary | None:
    digest = steps_digest(run)
    if digest is None:
        return None
    return Summary(
        digest, step_count(run), run.answer_step, has_failed_step(run), exchange_names(run)
    )


def step_count(run: Run) -> int:
    return summary.steps if (summary := _stored(run)) else len(run.steps)


def is_empty(run: Run) -> bool:
    return not step_count(run) and not run.exchanges


def exchange_names(run: Run) -> tuple[str, ...]:
    if summary := _stored(run):
        return summary.exchanges
    return tuple(
        dict.fromkeys(exchange.name for exchange in run.exchanges if not exchange.is_on_network)
    )


def paths_of(run: Run) -> Sequence[tuple[str, ...]]:
    if isinstance(run.calls, StoredCalls):
        return run.calls.rows.skeleton.paths[: step_count(run)]
    return [step.path for step in run.steps]


def has_failed_step(run: Run) -> bool:
    return (
        summary.failed
        if (summary := _stored(run))
        else any(step.error and step.unreached != "declined" for step in run.steps)
    )


def steps_digest(run: Run) -> str | None:
    """Equal for two runs only if their steps match, one by one and in order.

    None where the steps' numbers are not their order in time, as with concurrent branches.
    """
    if summary := _stored(run):
        return summary.digest
    if not _is_sequential(run.steps):
        return None
    calls = calls_of(run)
    moments = [(call.start, call.index) for call in calls if call.http]
    moments += [  # What comes between a request's attempts comes before its last.
        (call.end, call.index)
        for call in run.exchanges
        if call.http and call.http.replies[1:] and call.is_on_network
    ]
    order = [index for _, index in sorted(moments)]
    return combine(*map(_in_its_place, calls), *([str(order)] if run.exchanges else ()))


def _in_its_place(step: Step) -> str:
    place = f"{step.fingerprint} {step.parent!s} {step.cause!s}"
    return f"{place} {step.http.refers_to}" if step.http else place


def _stored(run: Run) -> Summary | None:
    return run.calls.summary if isinstance(run.calls, StoredCalls) else None


def _is_sequential(steps: Sequence[Step]) -> bool:
    """Whether siblings began in the order of their numbers, but for the tools of one turn."""
    heads: dict[int | None, Step] = {}
    latest: dict[int | None, int] = {}
    for step in steps:
        head, began = heads.get(step.parent, step), latest.get(step.parent, step.start - 1)
        if head.kind == "model" and step.kind != "model" and step.cause == head.index:
            follows = step.start > head.start
        else:
            follows, heads[step.parent] = step.start > began, step
        if step.lanes or not follows:
            return False
        latest[step.parent] = max(began, step.start)
    return True
