"""Output and exit statuses."""

import os
import sys
from collections.abc import Iterable

BAD_INPUT = 2
EXIT_STATUS = {"match": 0, "diverged": 1, "inconclusive": 3}


def has_colour() -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (
        sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    )


def say(lines: str | Iterable[str]) -> None:
    """Print to standard output, with users' control characters spelt out."""
    for line in lines.split("\n") if isinstance(lines, str) else lines:
        print(_safe(line))


def tell(message: str) -> None:
    """Like `say`, for what is not the command's result."""
    print("\n".join(map(_safe, message.split("\n"))), file=sys.stderr)


def _safe(line: str) -> str:
    """Runs are scrubbed already, but a command line that is echoed may hold a key."""
    from spanlock.run.display import printable
    from spanlock.run.privacy.secrets import without_credentials

    return printable(without_credentials(line))


def print_json(value: object) -> None:
    import json

    print(json.dumps(value, indent=2))
