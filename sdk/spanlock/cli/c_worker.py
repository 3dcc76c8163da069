"""The process that answers the C library in sdk/c, over a socket, until its host ends.

A request is its size, then fields that each end in NUL: the operation, the host's folder, three
arguments (empty for NULL) and the host's environment. An answer is a status, the report's size and
the report. Numbers are 64 bits, in the machine's order. Built libraries outlive an upgrade of
spanlock, so this format may gain operations but not change.
"""

import io
import os
import socket
import struct
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from spanlock.cli.terminal import BAD_INPUT
from spanlock.errors import SpanlockError

_CHANNEL = 3
_SIZE = struct.Struct("=Q")


def main() -> None:
    # Leave the host's family and terminal, and hold none of its files open.
    if os.fork():
        os._exit(0)
    os.setsid()
    os.closerange(_CHANNEL + 1, max(int(file.name) for file in Path("/dev/fd").iterdir()) + 1)
    with socket.socket(fileno=_CHANNEL) as channel, channel.makefile("rb") as requests:
        try:
            while len(head := requests.read(_SIZE.size)) == _SIZE.size:
                status, report = _answer(requests.read(*_SIZE.unpack(head)))
                text = report.encode(errors="backslashreplace")
                channel.sendall(_SIZE.pack(status) + _SIZE.pack(len(text)) + text)
        except ConnectionError:
            pass  # The host ended in the middle of a call.


def _answer(request: bytes) -> tuple[int, str]:
    from spanlock.run.display import printable
    from spanlock.run.privacy.secrets import without_credentials

    try:
        operation, folder, first, second, third, *variables, _ = request.split(b"\0")
        os.chdir(folder)
        os.environb.clear()
        pairs = (variable.partition(b"=") for variable in variables)
        os.environb.update({name: value for name, _, value in pairs if name})
        status, report = _OPERATIONS[operation](first, second, third)
    except SpanlockError as error:
        status, report = BAD_INPUT, str(error)
    except Exception as error:  # A fault must reach the host as an error, never as a verdict.
        status, report = BAD_INPUT, f"spanlock failed with {type(error).__name__}: {error}"
    return status, "\n".join(map(printable, without_credentials(report).split("\n")))


def _compare(expected_path: bytes, actual_path: bytes, mode: bytes) -> tuple[int, str]:
    from typer import Exit

    from spanlock.cli.commands.diff import diff
    from spanlock.comparison.options import parse_options

    if not expected_path or not actual_path:
        raise SpanlockError("A path is NULL or empty. Give spanlock_compare two files.")
    if mode:
        os.environ["SPANLOCK_MODE"] = parse_options(os.fsdecode(mode)).mode
    os.environ["NO_COLOR"] = "1"
    report, notes = io.StringIO(), io.StringIO()
    try:
        with redirect_stdout(report), redirect_stderr(notes):
            diff(os.fsdecode(expected_path), os.fsdecode(actual_path))
    except Exit as ending:
        return ending.exit_code, (report.getvalue() + notes.getvalue()).removesuffix("\n")
    raise AssertionError("diff gave no exit status")


def _check_scope(manifest_json: bytes, gpu_model: bytes, gpu_arch: bytes) -> tuple[int, str]:
    from spanlock.scope.check import check_scope
    from spanlock.scope.verdict import EXIT_STATUS

    model, arch = (text.decode(errors="replace") for text in (gpu_model, gpu_arch))
    check = check_scope(manifest_json, model, arch)
    return EXIT_STATUS[check.verdict], check.report


_OPERATIONS = {b"compare": _compare, b"check_scope": _check_scope}
