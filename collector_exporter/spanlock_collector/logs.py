"""Plain log lines on standard error."""

import logging
import time

from spanlock.run.display import printable
from spanlock.run.privacy.secrets import without_credentials

_QUIET_SECONDS = 30


class _OneSafeLine(logging.Formatter):
    converter = time.gmtime  # type: ignore[assignment]

    def format(self, record: logging.LogRecord) -> str:
        return printable(without_credentials(super().format(record)))


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        _OneSafeLine("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("spanlock_collector").setLevel(logging.INFO)


class ThrottledLog:
    """Says a thing that keeps happening only now and then."""

    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger
        self._said: dict[str, float] = {}

    def warning(self, message: str) -> None:
        now, topic = time.monotonic(), message[:40]
        if now - self._said.get(topic, -_QUIET_SECONDS) >= _QUIET_SECONDS:
            self._said[topic] = now
            self._logger.warning("%s", message)
