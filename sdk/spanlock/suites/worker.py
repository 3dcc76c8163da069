"""The process that runs one case. Only this one ever imports the agent."""

import asyncio
import contextlib
import inspect
import io
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any, cast

import msgspec

from spanlock.bundle.parquet import from_bytes, to_bytes
from spanlock.bundle.privacy import Privacy, load_privacy
from spanlock.capture.child import run_child
from spanlock.capture.proxy.upstreams import for_comparing_with
from spanlock.comparison.compare import compare_with
from spanlock.comparison.hints import Syntax
from spanlock.errors import SpanlockError
from spanlock.formats.load import read_one
from spanlock.grade.results import CaseResult
from spanlock.pin.child import replay_child
from spanlock.pin.execution import Execution, Reexecution
from spanlock.pin.initial_state import stand_in_keys
from spanlock.pin.result import ControlledReplay
from spanlock.pin.reuse import Reuse
from spanlock.pin.session import Session
from spanlock.run.display import as_json
from spanlock.run.objects import to_json
from spanlock.run.privacy.scrubbing import scheme_of, scrubbed_like
from spanlock.run.privacy.sealing import readable_if_possible
from spanlock.run.run import Run, scrub_text, with_answer, with_manifest
from spanlock.run.summary import is_empty
from spanlock.suites.isolation import Attempt, Job, Reusing
from spanlock.workflow.flow import note_comparison
from spanlock.workflow.verifying import why_no_replay


class _CrashError(Exception):
    """The target failed by itself. Its own output says how."""

    def __init__(self, cause: str, run: Run | None = None) -> None:
        super().__init__(cause)
        self.run = run


def main() -> None:
    job_pipe, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # Nothing that the agent prints can pass for the reply.
    for stream in (sys.stdout, sys.stderr):  # Windows would give them a legacy code page.
        cast(io.TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="backslashreplace")
    job: Job = pickle.load(job_pipe)
    threading.Thread(target=_end_with_parent, args=(job_pipe,), daemon=True).start()
    sys.path[:0] = [job.home, str(Path.cwd())]
    made = Attempt(CaseResult(name=job.name, operation=job.operation))
    try:
        _attempt(job, made)
    except SpanlockError as error:
        made.case.end("error", str(error))
    sys.stdout.flush()
    replies.write(msgspec.json.encode(made) + b"\n")
    replies.flush()


def _end_with_parent(job_pipe: IO[bytes]) -> None:
    os.read(job_pipe.fileno(), 1)
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _attempt(job: Job, made: Attempt) -> None:
    privacy = load_privacy().plus(job.scrub)
    expected = read_one(job.bundle, privacy) if job.bundle else None
    reuse = _reuse(job.reuse, job, privacy) if job.reuse else None
    made.reused = reuse.reused if reuse else None
    run_target = _run_function if isinstance(job.target, str) else _run_command
    run: Run | None
    try:
        run, result = run_target(job, expected, privacy, reuse)
    except _CrashError as error:
        made.case.end("crashed", str(error))
        run = error.run
    else:
        syntax = Syntax(
            job.record_again, "--semantic", "--reveal", job.record_again, True, job.update
        )
        note_comparison(
            made.case, run, result, expected, job.options, syntax, strict_only=job.strict_only
        )
        if isinstance(result, ControlledReplay) and result.verdict != "match":
            made.is_a_mismatch = result.is_a_mismatch
            made.why_no_replay = why_no_replay(result, job.plan, replace(syntax, flags=False))
    run = run and scrubbed_like(run, expected)  # Its parent could not scrub it again.
    run = run and with_manifest(run, scheme=scheme_of(run))
    made.run = b"" if run is None or is_empty(run) else to_bytes([run], effort=1)


def _reuse(given: Reusing, job: Job, privacy: Privacy) -> Reuse:
    bundle = readable_if_possible(read_one(given.bundle, privacy)) if given.bundle else None
    paid = [run for data in given.paid for run in from_bytes(data, job.name)]
    return Reuse(bundle, paid, given.limits, given.plan, job.options, privacy.rules)


def _run_function(
    job: Job, expected: Run | None, privacy: Privacy, reuse: Reuse | None
) -> tuple[Run, Execution | None]:
    pinned = expected if job.plan.model else None
    with stand_in_keys(pinned.manifest) if pinned else contextlib.nullcontext():
        target, *tools = (_imported(str(name)) for name in (job.target, *job.plan.functions))
    plan = replace(job.plan, functions=tuple(tools))
    session = Session(expected, plan, job.options, privacy.rules, job.record_again, reuse=reuse)
    answer = failure = None
    session.open()
    try:
        answer = _converse(target, job.inputs)
    except BaseException as error:  # Even sys.exit(0) leaves the case unfinished.
        failure = error
    finally:
        session.close(failure)
    run = session.recording.run
    if failure is not None and not session.was_interrupted:
        print(scrub_text(run.scrub, _traceback(failure)), file=sys.stderr)
        raise _CrashError(f"the target raised {type(failure).__name__}", run)
    if answer is not None:
        run = with_manifest(with_answer(run, answer), suite=job.suite)
    return run, session.result(run)


def _converse(target: Callable[[Any], Any], inputs: list[Any]) -> object:
    """All turns share one event loop, as an async client is bound to its first."""
    answer, loop = None, asyncio.new_event_loop()
    with contextlib.closing(loop):
        for given in inputs:
            answer = target(given)
            if inspect.isawaitable(answer):
                asyncio.set_event_loop(loop)
                answer = loop.run_until_complete(answer)
            if isinstance(answer, Iterator | AsyncIterator):
                raise TypeError(
                    "the target gave a generator or a stream. Read it to its end in the target"
                )
    return answer


def _imported(reference: str) -> Any:
    try:
        return resolve_name(reference)
    except BaseException as error:
        if _is_wrong_name(error):
            raise SpanlockError(
                f"{reference} cannot be imported ({error}). Write it as module:function, from the "
                "suite's folder or the working folder."
            ) from None
        print(_traceback(error), file=sys.stderr)
        raise _CrashError(f"{reference} cannot be imported ({type(error).__name__})") from None


def _is_wrong_name(error: BaseException) -> bool:
    """An error from inside a module is the agent's own, and its message may hold a secret."""
    places = {frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)}
    return isinstance(error, ImportError | AttributeError | ValueError) and "<module>" not in places


def _traceback(error: BaseException) -> str:
    inside = error.__traceback__ and error.__traceback__.tb_next
    return "".join(traceback.format_exception(type(error), error, inside))


def _run_command(
    job: Job, expected: Run | None, privacy: Privacy, reuse: Reuse | None
) -> tuple[Run, Execution | None]:
    os.chdir(job.home)
    given = to_json(job.inputs[0] if len(job.inputs) == 1 else job.inputs)
    os.environ["SPANLOCK_INPUT"] = given if isinstance(given, str) else as_json(given)
    result: Execution | None = None
    was_interrupted = False
    if expected is not None and job.plan.controls:
        result, child = replay_child(expected, job.target, job.plan, job.options, job.record_again)
        was_interrupted = result.was_interrupted
    else:
        child = run_child(
            job.target, addresses=for_comparing_with(expected), provider=reuse, rules=privacy.rules
        )
        if expected is not None:
            result = Reexecution(compare_with(expected, child.run, job.options).outcome)
    if child.status and not was_interrupted:
        raise _CrashError(f"the command ended with exit status {child.status}", child.run)
    return child.run, result
