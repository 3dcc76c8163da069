"""The standard library's responses, on which urllib and urllib3 both build."""

import io
from collections.abc import Iterator
from http.client import HTTPResponse
from typing import Any

from spanlock.wire.stub import Fault, StubResponse
from spanlock.wire.tap import Tap


def watch(response: Any, tap: Tap) -> None:
    tap.begin(response.status, response.getheaders(), response.reason)
    if isinstance(recorded := getattr(response, "_content", None), io.BytesIO):  # By vcrpy.
        tap.add(recorded.getvalue())
        tap.end()
    elif response.fp is None or response.length == 0:
        tap.end()
    else:
        response.fp = _Tee(response.fp, tap, response.length, is_chunked=response.chunked)


def played(stub: StubResponse, method: str) -> HTTPResponse:
    """Raises Fault where no response is to come."""
    if not stub.status:
        list(stub.body())
    socket: Any = _Socket(stub)
    response = HTTPResponse(socket, method=method)
    response.begin()
    return response


class _Socket(io.RawIOBase):
    def __init__(self, stub: StubResponse) -> None:
        self._pieces = self._http(stub)
        self._left = memoryview(b"")

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._left:
            self._left = memoryview(next(filter(None, self._pieces), b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size

    def _http(self, stub: StubResponse) -> Iterator[bytes]:
        yield stub.head()
        try:
            yield from map(stub.framed, stub.body())
        except Fault as fault:
            if fault.kind == "timeout":
                raise TimeoutError(str(fault)) from None
            if fault.exception:
                raise ConnectionResetError(str(fault)) from None
        else:
            yield stub.tail()


class _Tee:
    """Stands between a response and its socket, where every way of reading it passes."""

    def __init__(self, real: Any, tap: Tap, length: int | None, *, is_chunked: bool) -> None:
        self._real = real
        self._tap = tap
        self._is_chunked = is_chunked
        self._left = 0 if is_chunked else length
        """Of the body, or of the chunk."""
        self._line = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def read(self, size: int = -1) -> bytes:
        data = self._through(self._real.read, size)
        if size is None or size < 0 or len(data) < size:
            self._at_the_end()
        return data

    def read1(self, size: int = -1) -> bytes:
        return self._through(self._real.read1, size)

    def readline(self, size: int = -1) -> bytes:
        return self._through(self._real.readline, size)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._tap.end("abandoned")
        self._real.close()

    def _through(self, read: Any, size: int) -> bytes:
        try:
            data: bytes = read(size)
        except BaseException as error:
            self._tap.fail(error)
            raise
        if not data and size != 0:
            self._at_the_end()
        elif self._is_chunked:
            self._add_chunks(data)
        else:
            self._tap.add(data)
            self._left = self._left and self._left - len(data)
            if self._left == 0:
                self._tap.end()
        return data

    def _at_the_end(self) -> None:
        self._tap.end("whole" if self._left is None else "broken")

    def _add_chunks(self, data: bytes) -> None:
        while data and self._tap.ending is None:
            if self._left:  # The two bytes that end a chunk are passed over, whatever they are.
                piece, data = data[: self._left], data[self._left :]
                self._tap.add(piece[: max(self._left - 2, 0)])
                self._left -= len(piece)
                continue
            line, newline, data = data.partition(b"\n")
            self._line += line
            if newline:
                try:
                    size = int(self._line.partition(b";")[0], 16)
                except ValueError:
                    size = -1
                self._left, self._line = size + 2, b""
                if size <= 0:
                    self._tap.end("broken" if size else "whole")
