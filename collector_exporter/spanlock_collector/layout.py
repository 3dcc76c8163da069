"""Where a run goes in the output: service=NAME/date=YYYY-MM-DD/runs-TIME-ID.parquet.

The hidden `.verdicts-*.json` files are the gate's.
"""

import re
import secrets
from collections.abc import Iterator
from datetime import date, datetime, timezone
from functools import lru_cache
from urllib.parse import quote

from spanlock.bundle.folder import Folder
from spanlock.run.canonical import digest_of
from spanlock.run.privacy.secrets import without_credentials

_NAME = re.compile(
    r"service=[^/]+/date=(\d{4}-\d\d-\d\d)/"
    r"(?:runs-(\d{8})T\d{6}-[0-9a-f]{16}\.parquet|\.verdicts-(\d{8})T\d{6}-[0-9a-f]{16}\.json)"
)
RUNS, LONE_VERDICTS = "runs-{}.parquet", ".verdicts-{}.json"
EFFORT = 3
"""The zstd level of the files."""
_LONGEST_SERVICE = 120
_UNKNOWN = "unknown"


def open_output(location: str) -> Folder:
    return Folder(location, "the output", "Check --out and its credentials.")


@lru_cache(maxsize=256)
def service_part(service: str | None) -> str:
    name = re.sub(r"\.$", "%2E", quote(without_credentials(service or _UNKNOWN), safe=""))
    return name if len(name) <= _LONGEST_SERVICE else digest_of(service)


def partition_of(service: str | None, began: datetime) -> str:
    return f"service={service_part(service)}/date={began:%Y-%m-%d}"


def service_in(file: str) -> str | None:
    """None where its runs could be of any."""
    part = file.partition("/")[0].removeprefix("service=")
    return None if part == _UNKNOWN else part


def new_file(partition: str, form: str) -> str:
    """The random part keeps apart the instances that share an output."""
    moment = f"{datetime.now(timezone.utc):%Y%m%dT%H%M%S}"
    return f"{partition}/{form.format(f'{moment}-{secrets.token_hex(8)}')}"


def files_until(output: Folder, last: date) -> Iterator[str]:
    """Those that a collector wrote, of runs that began up to that day."""
    for name in output.names():
        if (found := _NAME.fullmatch(name)) and found[1] <= f"{last}":
            yield name


def files_since(output: Folder, first: date) -> Iterator[str]:
    """Those whose runs may have gone on that day or later. A late span comes within a day."""
    eve = f"{date.fromordinal(max(first.toordinal() - 1, 1))}"
    for name in output.names():
        found = _NAME.fullmatch(name)
        if found and (found[1] >= eve or (found[2] or found[3]) >= eve.replace("-", "")):
            yield name
