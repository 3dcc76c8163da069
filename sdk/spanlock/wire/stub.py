"""A response to give in the provider's place."""

import re
from asyncio import sleep as sleep_async
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from http.client import responses
from time import sleep
from typing import Literal

from spanlock.dialects.http.reader import SentRequest
from spanlock.run.http import FAILURE, REASON, Reply

FINAL_URL = ":url"
"""Among a reply's headers: where a client got to that follows redirects out of sight."""
_POLL = 0.001


class Fault(Exception):
    """The connection fails here. Each client raises this as an exception of its own."""

    def __init__(
        self, kind: Literal["timeout", "broken"], exception: str = "", message: str | None = None
    ) -> None:
        """An agent may show the model the message, so it is the recorded one where there is one."""
        super().__init__("spanlock: this call fails in the replay." if message is None else message)
        self.kind = kind
        self.exception = exception
        """The name of the class that was recorded."""


def _never() -> bool:
    return False


@dataclass
class StubResponse:
    status: int
    """Zero where the call fails before any response."""
    headers: Sequence[tuple[str, str]] = ()
    pieces: Sequence[bytes] = ()
    fault: Callable[[], Fault] | None = None
    """What follows the last piece."""
    must_wait: Callable[[], bool] = _never
    """Asked each millisecond until it is false before the end: the fault, else the last piece."""
    release: Callable[[bytes], bytes | None] = bytes
    """Gives a piece as it is to be sent, or None for as long as it must be held back."""
    reason: str = ""
    final_url: str = ""
    sent: SentRequest | None = None
    """The request as it was read to choose this, so that it need not be read again."""

    def body(self) -> Iterator[bytes]:
        """Raises Fault."""
        last = len(self.pieces) - (self.fault is None)
        for piece in self.pieces[:last]:
            while (released := self.release(piece)) is None:
                sleep(_POLL)
            yield released
        while self.must_wait():
            sleep(_POLL)
        if self.fault:
            raise self.fault()
        yield from self.pieces[last:]

    async def body_async(self) -> AsyncIterator[bytes]:
        last = len(self.pieces) - (self.fault is None)
        for piece in self.pieces[:last]:
            while (released := self.release(piece)) is None:
                await sleep_async(_POLL)
            yield released
        while self.must_wait():
            await sleep_async(_POLL)
        if self.fault:
            raise self.fault()
        for piece in self.pieces[last:]:
            yield piece

    @property
    def is_chunked(self) -> bool:
        return len(self.pieces) > 1 or self.fault is not None

    @property
    def phrase(self) -> str:
        return self.reason or responses.get(self.status, "Unknown")

    def recorded_fault(self) -> Fault | None:
        """Where the call failed with no response, and did not have to be given up."""
        is_recorded = isinstance(self.fault, partial) and self.fault.func is Fault
        return self.fault() if self.fault and is_recorded and not self.status else None

    def all_headers(self) -> list[tuple[str, str]]:
        if any(name == "content-length" for name, _ in self.headers):  # It answers a HEAD.
            return [*self.headers]
        if self.is_chunked:
            return [*self.headers, ("transfer-encoding", "chunked")]
        return [*self.headers, ("content-length", str(sum(map(len, self.pieces))))]

    def head(self) -> bytes:
        """With `framed` and `tail`: the response as HTTP/1.1, for a client's own parser."""
        lines = [f"HTTP/1.1 {self.status} {self.phrase}"]
        lines += [f"{name}: {value}" for name, value in self.all_headers()]
        return "\r\n".join([*lines, "", ""]).encode("latin-1", "replace")

    @classmethod
    def of(cls, reply: Reply, pieces: Iterable[bytes]) -> "StubResponse":
        """As it was received."""
        headers = [(name, value) for name, value in reply.headers.value] if reply.headers else []
        notes = dict(headers)
        stub = cls(
            reply.status,
            [header for header in headers if not header[0].startswith(":")],
            [*filter(None, pieces)],
            reason=notes.get(REASON, ""),
            final_url=notes.get(FINAL_URL, ""),
        )
        if reply.ending == "timeout" or reply.ending == "broken":
            stub.fault = partial(Fault, reply.ending, reply.exception, notes.get(FAILURE))
        return stub

    def framed(self, piece: bytes) -> bytes:
        return b"%x\r\n%b\r\n" % (len(piece), piece) if self.is_chunked and piece else piece

    def tail(self) -> bytes:
        return b"0\r\n\r\n" if self.is_chunked else b""


def with_errno(kind: type[OSError], message: str) -> OSError:
    found = re.fullmatch(r"\[Errno (-?\d+)\] (.*)", message, re.S)
    return kind(int(found[1]), found[2]) if found else kind(message)
