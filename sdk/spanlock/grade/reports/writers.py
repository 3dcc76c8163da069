"""Writing a report in the format that its file's suffix names."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import msgspec

from spanlock.bundle.files import replace_file
from spanlock.errors import SpanlockError
from spanlock.grade.reports.junit import as_junit
from spanlock.grade.reports.markdown import as_markdown
from spanlock.grade.reports.report import Report
from spanlock.grade.reports.text import as_text
from spanlock.run.privacy.secrets import without_credentials


def as_json(report: Report) -> str:
    return msgspec.json.format(without_credentials(msgspec.json.encode(report).decode()))


_WRITERS: dict[str, Callable[[Report], str]] = {
    ".json": as_json,
    ".xml": as_junit,
    ".md": as_markdown,
    ".txt": as_text,
}


def check_report_path(path: Path) -> None:
    """Before any run is paid for."""
    if path.suffix.lower() not in _WRITERS or path.is_dir():
        raise SpanlockError(
            f"{path} cannot be a report. End its name in .json, .xml (JUnit), .md or .txt."
        )


def clear_report(path: Path) -> None:
    """An earlier report must not stand for a command that then fails to write its own."""
    check_report_path(path)
    with contextlib.suppress(OSError):  # Writing will say what is wrong.
        path.unlink()


def write_report(report: Report, path: Path) -> None:
    replace_file(path, f"{_WRITERS[path.suffix.lower()](report)}\n".encode())
