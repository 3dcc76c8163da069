"""Spans sorted by trace in a temporary file, so that memory does not follow an input's size."""

import pickle
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import Any, cast

import msgspec
from msgspec.structs import astuple

from spanlock.errors import SpanlockError
from spanlock.otlp.limits import too_deep
from spanlock.run.span import Event, Log, Span

_IN_MEMORY = 16 << 20
_A_BATCH = 512 << 10
_BUFFER = 32 << 10
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode


def _packed(item: Span | Log) -> bytes:
    """MessagePack is four times as fast as pickle, but has no long integers or lone surrogates."""
    if isinstance(item, Span):
        with suppress(OverflowError, UnicodeError):
            return _encode(astuple(item))
    return pickle.dumps(item)


def _unpacked(data: bytes) -> Span | Log:
    if data.startswith(pickle.PROTO):
        item: Span | Log = pickle.loads(data)  # Ours, from a file that has no name.
        return item
    span = Span(*_decode(data))
    if span.events:
        span.events = [Event(**cast(Any, event)) for event in span.events]
    return span


class SpanStore:
    """Everything is added before `traces` is called, and read after."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY, buffering=_BUFFER)  # noqa: SIM115
        self._starts: dict[str, int] = {}
        self._unwritten: dict[str, list[tuple[int, bytes]]] = defaultdict(list)
        self._unwritten_bytes = 0
        self._places: dict[str, array[int]] = defaultdict(lambda: array("q"))
        """For each item of a trace: its start in time, then its offset and size in the file."""

    def add(self, item: Span | Log) -> None:
        start = -1  # Logs come out before the spans that they belong to.
        if isinstance(item, Span):
            start = item.start
            self._starts[item.trace_id] = min(start, self._starts.get(item.trace_id, start))
        try:
            data = _packed(item)
        except RecursionError:
            raise too_deep(f"A span of the trace {item.trace_id}") from None
        self._unwritten[item.trace_id].append((start, data))
        self._unwritten_bytes += len(data)
        if self._unwritten_bytes > _IN_MEMORY:
            self._write()

    def traces(self) -> list[str]:
        """Those that have a span, oldest first."""
        self._write()
        return sorted(self._starts, key=lambda trace: (self._starts[trace], trace))

    def batches(self, traces: Iterable[str]) -> Iterator[list[str]]:
        """The same traces, as many at a time as take little memory."""
        batch, size = list[str](), 0
        for trace in traces:
            batch.append(trace)
            if (size := size + sum(self._places[trace][2::3])) > _A_BATCH:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def items(self, traces: Iterable[str]) -> Iterator[Span | Log]:
        for places in (self._places[trace] for trace in traces):
            each = sorted(zip(places[::3], places[1::3], places[2::3], strict=True))
            first, extent = places[1], places[-2] + places[-1] - places[1]
            if extent <= _A_BATCH:  # Most traces lie in one piece.
                data = self._read(first, extent)
                yield from [_unpacked(data[at - first : at - first + size]) for _, at, size in each]
            else:
                yield from (_unpacked(self._read(at, size)) for _, at, size in each)

    def close(self) -> None:
        with suppress(OSError):  # What could not be written is no longer wanted.
            self._file.close()

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def _write(self) -> None:
        """Trace by trace, so that one read of the disk serves many spans."""
        offset = self._file.tell()
        try:
            for trace, items in self._unwritten.items():
                places = self._places[trace]
                for start, data in items:
                    places.extend((start, offset, len(data)))
                    offset += len(data)
                self._file.write(b"".join([data for _, data in items]))
            self._file.flush()
        except OSError as error:
            raise SpanlockError(
                f"Cannot sort the spans in the temporary folder: {error}. Set TMPDIR to one "
                "with room."
            ) from error
        self._unwritten.clear()
        self._unwritten_bytes = 0
