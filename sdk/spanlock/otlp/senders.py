"""A listener's senders. Past a limit the quietest gives way, so none can hold up another."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from spanlock.otlp.endpoint import Limit, RefusalError

MOST_CONNECTIONS = 1000
MOST_BYTES = 256 << 20
"""Of the requests that are arriving, or waiting to be decoded."""
DECODERS = 4
_WORDING: dict[Limit, str] = {
    "connections": f"The limit of {MOST_CONNECTIONS:,} connections is reached.",
    "request_bytes": f"The limit of {MOST_BYTES >> 20} MiB of unfinished requests is reached.",
}


@dataclass(eq=False)
class Sender:
    drop: Callable[[RefusalError], object]
    size: int = 0
    is_served: bool = False
    """Its request has come whole, so it is no longer dropped."""


class Senders:
    def __init__(self, note_limit: Callable[[Limit], None]) -> None:
        self._note_limit = note_limit
        self._lock = threading.Lock()
        self._senders: OrderedDict[Sender, None] = OrderedDict()
        """The quietest first."""
        self._size = 0

    @contextmanager
    def joined(self, drop: Callable[[RefusalError], object]) -> Iterator[Sender]:
        """Raises RefusalError where every other sender is being served."""
        sender = Sender(drop)
        with self._lock:
            self._senders[sender] = None
        try:
            self.heard(sender, 0)
            yield sender
        finally:
            with self._lock:
                self._remove(sender)

    def heard(self, sender: Sender, size: int) -> None:
        """It now holds `size` bytes. Raises RefusalError if no other can make room for them."""
        with self._lock:
            if sender not in self._senders:
                return
            self._senders.move_to_end(sender)
            self._size += size - sender.size
            sender.size = size
            dropped = list(self._excess())
        for other, limit in dropped:
            self._note_limit(limit)
            refusal = RefusalError("busy", _WORDING[limit])
            if other is sender:
                raise refusal
            other.drop(refusal)

    def _excess(self) -> Iterator[tuple[Sender, Limit]]:
        if len(self._senders) <= MOST_CONNECTIONS and self._size <= MOST_BYTES:
            return
        for sender in [sender for sender in self._senders if not sender.is_served]:
            is_crowded = len(self._senders) > MOST_CONNECTIONS
            if is_crowded or (sender.size and self._size > MOST_BYTES):
                self._remove(sender)
                yield sender, "connections" if is_crowded else "request_bytes"

    def _remove(self, sender: Sender) -> None:
        if sender in self._senders:
            del self._senders[sender]
            self._size -= sender.size
