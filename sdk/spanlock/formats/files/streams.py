"""A file's bytes, decompressed as they are read."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO

from spanlock.errors import SpanlockError
from spanlock.otlp import limits

GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_CHUNK = 1 << 20
_HEAD = 4096


class CutShortError(Exception):
    """A compressed stream breaks off, or is damaged."""


class _Chunks(io.RawIOBase):
    """Chunks as a file, for the decompressors."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")
        self.consumed = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "bytearray | memoryview") -> int:  # type: ignore[override]
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        self.consumed += size
        return size


def chunks_of(file: IO[bytes], advance: Callable[[int], None]) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK):
        advance(len(chunk))
        yield chunk


def peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes, and all the chunks again."""
    head = b""
    try:
        while len(head) < _HEAD and (chunk := next(chunks, b"")):
            head += chunk
    except CutShortError:
        return head[:_HEAD], chain([head] if head else [], _cut_short())
    return head[:_HEAD], chain([head] if head else [], chunks)


def _cut_short() -> Iterator[bytes]:
    yield from ()
    raise CutShortError


def decompressed(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    head, chunks = peek(chunks)
    if not head.startswith((GZIP_MAGIC, ZSTD_MAGIC)):
        yield from chunks
        return
    source, size = _Chunks(chunks), 0
    if head.startswith(GZIP_MAGIC):
        read = gzip.GzipFile(fileobj=io.BufferedReader(source)).read1
    else:
        import pyarrow as pa

        read = pa.CompressedInputStream(pa.PythonFile(source, mode="r"), "zstd").read
    while True:
        try:
            chunk = read(_CHUNK)
        except (OSError, EOFError, zlib.error) as error:
            raise CutShortError from error
        if not chunk:
            return
        size += len(chunk)
        if size > limits.FREE_EXPANSION_BYTES + limits.MAX_EXPANSION * source.consumed:
            raise SpanlockError(
                f"{name} expands to more than 1 GiB plus {limits.MAX_EXPANSION} times its size, "
                "which is the limit. If you trust it, decompress it first."
            )
        yield chunk


def whole(chunks: Iterator[bytes], name: str) -> bytes:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > limits.MAX_RECORD_BYTES:
            raise limits.record_too_large(name)
    return bytes(data)


def as_file(chunks: Iterator[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Chunks(chunks))
