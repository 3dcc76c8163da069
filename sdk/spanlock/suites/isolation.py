"""Each case gets a process of its own, so that a crash, a hang or left-over state stays there."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any

import msgspec

from spanlock.comparison.options import Options
from spanlock.errors import SpanlockError
from spanlock.grade.results import CaseResult
from spanlock.pin.plan import Plan
from spanlock.pin.reuse import Limits, Reused
from spanlock.run.manifest import SuiteVersions

# The working folder joins sys.path only later, so that no file there shadows spanlock's imports.
_START = (
    "import sys; sys.path = [*filter(None, sys.path)]; "
    "from spanlock.suites.worker import main; main()"
)
_SECONDS_TO_EXIT = 5  # For the agent's own exporters to flush.
_TAIL_BYTES, _TAIL_LINES = 1 << 16, 12


@dataclass(frozen=True)
class Reusing:
    """What an update may answer from."""

    bundle: str | None
    paid: list[bytes]
    limits: Limits
    plan: Plan


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    operation: str
    suite: SuiteVersions
    target: str | Sequence[str]
    home: str
    """The suite file's folder."""
    inputs: list[Any]
    bundle: str | None
    """The one to compare with."""
    options: Options
    plan: Plan
    scrub: tuple[str, ...]
    strict_only: bool
    record_again: str
    update: str
    reuse: Reusing | None = None


class Attempt(msgspec.Struct):
    case: CaseResult
    run: bytes = b""
    """As a full bundle. It comes through a pipe, so that it reaches no disk unsealed."""
    reused: Reused | None = None
    is_a_mismatch: bool = False
    why_no_replay: str = ""


def attempt(job: Job, timeout: float) -> Attempt:
    try:
        pickled_job = pickle.dumps(job)
    except Exception as error:
        raise SpanlockError(
            f"The input cannot be sent to the target ({type(error).__name__}). Give plain data."
        ) from None
    replies: list[bytes] = []
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [sys.executable, "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            start_new_session=True,
        )
        talk = threading.Thread(target=_talk, args=(process, pickled_job, replies), daemon=True)
        try:
            talk.start()
            deadline = time.monotonic() + timeout
            # A process that the agent forked keeps the pipe open after a crash.
            while talk.is_alive() and process.poll() is None and time.monotonic() < deadline:
                talk.join(0.1)
            if has_ended := process.poll() is not None:
                talk.join(_SECONDS_TO_EXIT)
            reply = replies[0] if replies else None
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0 if reply is None else _SECONDS_TO_EXIT)
        finally:
            _end(process)
        result = Attempt(CaseResult(name=job.name, operation=job.operation))
        if reply is None and not has_ended:
            result.case.end("timed out", f"it took more than {timeout:g} s")
        elif reply and reply.endswith(b"\n"):
            result = msgspec.json.decode(reply, type=Attempt)
        else:
            result.case.end("crashed", f"its process ended with exit status {process.returncode}")
        if result.case.status in ("crashed", "timed out"):
            result.case.detail = _tail(output)
    return result


def _talk(process: "subprocess.Popen[bytes]", pickled_job: bytes, replies: list[bytes]) -> None:
    """The worker's input stays open: its closing tells a worker that this process has gone."""
    assert process.stdin is not None and process.stdout is not None
    with contextlib.suppress(OSError, ValueError):
        process.stdin.write(pickled_job)
        process.stdin.flush()
    with process.stdout:
        replies.append(process.stdout.readline())


def _end(process: "subprocess.Popen[bytes]") -> None:
    """With whatever the agent started."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    with contextlib.suppress(OSError):
        assert process.stdin is not None
        process.stdin.close()


def _tail(output: IO[bytes]) -> str:
    start = output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
    lines = output.read().decode(errors="replace").rstrip().splitlines()
    return "\n".join(lines[bool(start) :][-_TAIL_LINES:])  # A cut line may hold half a secret.
