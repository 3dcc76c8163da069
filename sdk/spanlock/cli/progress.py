"""Progress on standard error: a bar on a terminal, and an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from spanlock.cli.terminal import tell

_SECONDS_BETWEEN_LINES = 5


class ProgressMeter:
    def __init__(self, bar: Progress | None, total_bytes: int | None) -> None:
        self._bar = bar
        self._total_bytes = total_bytes
        self._bytes = 0
        self._task = bar.add_task("Reading", total=total_bytes) if bar else None
        self._last_line = time.monotonic()

    def read(self, count: int) -> None:
        self._bytes += count
        self._show(f"Reading: {self._bytes / 1e6:,.0f} MB", self._bytes, self._total_bytes)

    def assembled(self, done: int, total: int) -> None:
        self._show(f"Assembling runs: {100 * done // total}%", done, total)

    def _show(self, text: str, done: int, total: int | None) -> None:
        if self._bar is not None and self._task is not None:
            self._bar.update(self._task, description=text, completed=done, total=total)
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            print(text, file=sys.stderr)


@contextmanager
def meter(total_bytes: int | None) -> Iterator[ProgressMeter]:
    if not sys.stderr.isatty():
        yield ProgressMeter(None, total_bytes)
        return
    with _bar() as bar:
        yield ProgressMeter(bar, total_bytes)


@contextmanager
def case_counter(total: int) -> Iterator[Callable[[str, str], None]]:
    """Gives what to call with each finished case's name and status."""
    numbers = count(1)
    if not sys.stderr.isatty():
        yield lambda name, status: tell(f"[{next(numbers)}/{total}] {name}: {status}")
        return
    with _bar() as bar:
        task = bar.add_task(f"0 of {total} cases", total=total)
        yield lambda name, status: bar.update(
            task, advance=1, description=f"{next(numbers)} of {total} cases"
        )


def _bar() -> Progress:
    columns = (TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn())
    return Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    )
