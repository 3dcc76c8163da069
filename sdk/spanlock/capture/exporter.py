"""`spanlock.BundleExporter`."""

import logging
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from spanlock.bundle.privacy import load_privacy
from spanlock.bundle.save import bundle_bytes, content_warning
from spanlock.capture.convert import span_of
from spanlock.capture.feed import size_of
from spanlock.capture.run_files import FileForEachRun, OneFile, Running, Trigger, folder_for
from spanlock.environment import warn_once
from spanlock.run.manifest import ContentLevel, unseen_steps
from spanlock.run.masks import MaskSpec, parse_masks
from spanlock.run.notices import Cause
from spanlock.run.privacy.scrubbing import scrubbed_for_sealing
from spanlock.run.run import Run, with_manifest
from spanlock.run.span import Log
from spanlock.scope.detector import LiveScope

_lock = threading.RLock()
_forks = 0


def _count_fork() -> None:
    global _lock, _forks
    _lock, _forks = threading.RLock(), _forks + 1


if hasattr(os, "register_at_fork"):  # A child that was made during a write would inherit its locks.
    os.register_at_fork(
        before=lambda: _lock.acquire(),
        after_in_parent=lambda: _lock.release(),
        after_in_child=_count_fork,
    )


class BundleExporter(SpanExporter):
    """Writes each run as a bundle when it has finished.

    Args:
        path: A folder gets a bundle for each run. A `.parquet` file takes all spans as one run,
            when the provider is flushed or shut down. The default is `SPANLOCK_OUT`, else the
            folder `spanlock-bundles`.
        content: The default is `SPANLOCK_CONTENT`, else `standard`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        content: ContentLevel | None = None,
        *,
        mask: MaskSpec = (),
    ) -> None:
        self._path = Path(path or os.environ.get("SPANLOCK_OUT") or "spanlock-bundles").absolute()
        self._privacy = load_privacy()
        self._level = self._privacy.level(content)
        self._masks = parse_masks(mask)
        self._forks = _forks
        kind = OneFile if self._path.suffix == ".parquet" else FileForEachRun
        self._files = kind(self._path, self._encoded)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        for span in spans:
            self.take(span)
        is_written = self.write(None, Trigger.EXPORT)
        return SpanExportResult.SUCCESS if is_written else SpanExportResult.FAILURE

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self.write(None, Trigger.FLUSH)

    def shutdown(self) -> None:
        self.write(None, Trigger.END)

    @property
    def writes_each_run(self) -> bool:
        return isinstance(self._files, FileForEachRun)

    def take(self, item: ReadableSpan | Log) -> int:
        """Gives its size in bytes, and never raises."""
        with _lock:
            files = self._own_files()
            try:
                if isinstance(item, Log):
                    files.add(item, False)
                    return 0
                files.add(span := span_of(item), item.parent is not None and item.parent.is_remote)
                return size_of(span)
            except Exception as error:
                trace = item.trace_id if isinstance(item, Log) else f"{item.context.trace_id:032x}"
                files.note(trace, unseen_steps(Cause.UNREADABLE_SPAN(type(error).__name__)))
                return 0

    def write(self, running: Running, trigger: Trigger) -> bool:
        with _lock:
            try:
                return self._own_files().write(running, trigger)
            except Exception as error:  # Its message may hold content that is not scrubbed.
                logging.getLogger("spanlock").error("spanlock: Cannot write: %r", type(error))
                return False

    def _own_files(self) -> OneFile | FileForEachRun:
        """A forked child leaves to its parent both the spans that it inherited and the one file."""
        if self._forks != _forks:
            self._forks, self._files = _forks, FileForEachRun(folder_for(self._path), self._encoded)
        return self._files

    def _encoded(self, run: Run) -> bytes:
        run = with_manifest(run, scope=LiveScope().of(run))
        clean = scrubbed_for_sealing(run, self._privacy.rules)
        warn_once(content_warning(self._level))
        return bundle_bytes(clean, self._level, self._masks, self._privacy, leaves_gaps=True)
