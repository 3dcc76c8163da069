"""The spool's parts together, and whether it has room."""

import shutil
from pathlib import Path

from spanlock_collector.layout import service_in, service_part
from spanlock_collector.progress import Pending
from spanlock_collector.spool.aside import Aside
from spanlock_collector.spool.clock import IdleClock
from spanlock_collector.spool.database import Database
from spanlock_collector.spool.ledger import Ledger
from spanlock_collector.spool.outbox import Outbox, QueuedChange
from spanlock_collector.spool.traces import WaitingTraces

_ASIDE_SHARE = 4
_RESERVE_BYTES = 128 << 20  # Emptying the spool is a transaction too, and needs room.


class Spool:
    def __init__(self, folder: Path, most_bytes: int, group_by: str | None) -> None:
        self._most_bytes = most_bytes
        self.database = Database(folder)
        self.id: str = self.database.query("SELECT id FROM identity")[0][0]
        self.clock = IdleClock()
        self.traces = WaitingTraces(self.database, group_by)
        self.ledger = Ledger(self.database)
        self.outbox = Outbox(self.database)
        self.aside = Aside(folder, most_bytes // _ASIDE_SHARE)
        self.outbox.withdraw_drafts()

    @property
    def size(self) -> int:
        return self.traces.size + self.outbox.size

    def account(self) -> tuple[int, list[Pending]]:
        """The last number received, and what is not yet in the output, as of one moment."""
        with self.database.lock:
            received, queue = self.traces.last_number(), self.outbox.queue()
            traces = self.traces.oldest_that_matter()
        pending = []
        for number, service, trace in traces:
            part = service and service_part(service)
            what = f"the trace {trace}{f' of {part}' if part else ''} has not ended"
            pending.append(Pending(number, part, what))
        files = {service_in(queued.file): queued for queued in sorted(queue, key=_newest_first)}
        pending += [
            Pending(queued.number, service, f"{queued.file} has not been written")
            for service, queued in files.items()
        ]
        return received, pending

    def shortage(self) -> str | None:
        """Why nothing more can be taken now."""
        if self.size >= self._most_bytes:
            return "The spool has reached --max-spool."
        try:
            disk = shutil.disk_usage(self.database.folder)
        except OSError as error:
            return f"The spool's folder cannot be used ({error.strerror})."
        if disk.free < min(_RESERVE_BYTES, disk.total // 2):
            return "The spool's disk is nearly full."
        return None


def _newest_first(queued: QueuedChange) -> int:
    return -queued.number
