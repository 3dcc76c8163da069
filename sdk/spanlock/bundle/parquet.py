"""Runs to the bytes of a Parquet file, and back.

The footer's `spanlock.checksum` is an XXH3-128 of the file, with its own digits set to zero.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from spanlock.bundle.columns import column_of
from spanlock.bundle.decode import run_of
from spanlock.bundle.encode import rows_of
from spanlock.bundle.schema import CHECKSUM_KEY, FORMAT_KEY, SCHEMA
from spanlock.errors import SpanlockError
from spanlock.run.manifest import FORMAT_VERSION
from spanlock.run.run import Run
from spanlock.version import __version__

MAX_CONTENT_BYTES = 2 << 30
_COUNTERS = ("step", "start_ns", "input_tokens")
_ENCODINGS = frozenset({"PLAIN", "RLE", "BIT_PACKED", "DELTA_BINARY_PACKED"})
_NAMES, _TYPES = SCHEMA.names, SCHEMA.types
_PREFIX = b"xxh3-128:"
BLANK = _PREFIX + b"0" * 32
_RESTORE = "Restore it with `git checkout`, or record it again with `pytest --spanlock-re-record`."


def to_bytes(runs: Iterable[Run], *, effort: int = 3) -> bytes:
    """The runs are written as they are: seal them first. `effort` is zstd's level."""
    rows = [row for run in runs for row in rows_of(run)]
    if sum(len(row[-2]) for row in rows) >= MAX_CONTENT_BYTES:
        raise SpanlockError("A bundle holds at most 2 GiB of content. Split the run into several.")
    columns = [*map(column_of, zip(*rows, strict=True), _TYPES)]
    sink = pa.BufferOutputStream()
    # Statistics, dictionaries and Arrow's own schema would double the size of a small bundle.
    with pq.ParquetWriter(
        sink,
        SCHEMA,
        compression="zstd",
        compression_level=effort,
        use_dictionary=False,
        write_statistics=False,
        store_schema=False,
        data_page_size=8 << 20,
        column_encoding=dict.fromkeys(_COUNTERS, "DELTA_BINARY_PACKED"),
    ) as writer:
        writer.write_table(pa.Table.from_arrays(columns, schema=SCHEMA))
        writer.add_key_value_metadata({FORMAT_KEY: str(FORMAT_VERSION), CHECKSUM_KEY: BLANK})
    return signed(sink.getvalue().to_pybytes())


def from_bytes(data: bytes, name: str) -> Iterator[Run]:
    guard = partial(_as_damage, name)
    with guard():
        file = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False)
        _check(file, data, name)
        # A later release may add columns, but naming ours costs a fifth of a small file's time.
        is_ours = file.metadata.num_columns == len(SCHEMA)
        table = file.read(None if is_ours else _NAMES, use_threads=False)
        if table.schema.names != _NAMES or table.schema.types != _TYPES:
            raise ValueError("it has other columns")
        firsts = [0] if len(table) else []
        if (later := table["manifest"][1:]).null_count < len(later):
            firsts += [row for row, text in enumerate(later.to_pylist(), 1) if text is not None]
        for first, end in pairwise([*firsts, len(table)]):
            yield run_of(table.slice(first, end - first), name, guard)


@contextmanager
def _as_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        LookupError,
        TypeError,
        RecursionError,
        msgspec.MsgspecError,
    ) as error:
        raise SpanlockError(
            f"{name} is a damaged bundle: it is cut short or cannot be decoded. {_RESTORE}"
        ) from error


def _check(file: pq.ParquetFile, data: bytes, name: str) -> None:
    metadata = file.metadata.metadata or {}
    if FORMAT_KEY not in metadata:
        raise SpanlockError(
            f"{name} is a Parquet file, but not a spanlock bundle. Make one with `pytest "
            "--spanlock-update` or `spanlock import`."
        )
    if (version := int(metadata[FORMAT_KEY])) > FORMAT_VERSION:
        raise SpanlockError(
            f"{name} has bundle format {version}, which is newer than spanlock {__version__} "
            f"reads ({FORMAT_VERSION}). Upgrade spanlock."
        )
    if not _is_intact(data, metadata.get(CHECKSUM_KEY, b"")):
        raise SpanlockError(f"{name} is a damaged bundle: its checksum does not match. {_RESTORE}")
    groups = [*map(file.metadata.row_group, range(file.metadata.num_row_groups))]
    for group in groups:  # With any other encoding, the size in the footer bounds nothing.
        if not all(
            _ENCODINGS.issuperset(group.column(n).encodings) for n in range(group.num_columns)
        ):
            raise ValueError("it has an encoding that spanlock does not write")
    if sum(group.total_byte_size for group in groups) > MAX_CONTENT_BYTES:
        raise SpanlockError(
            f"{name} holds more than 2 GiB of content. Split it into smaller files."
        )


def signed(data: bytes) -> bytes:
    """The checksum covers the footer that it stands in, so the file was written with a blank."""
    at = data.rindex(BLANK)
    return data[:at] + _PREFIX + xxhash.xxh3_128_hexdigest(data).encode() + data[at + len(BLANK) :]


def _is_intact(data: bytes, checksum: bytes) -> bool:
    at = data.rfind(checksum)
    if at < 0 or len(checksum) != len(BLANK):
        return False
    view, digest = memoryview(data), xxhash.xxh3_128()
    for piece in (view[:at], BLANK, view[at + len(BLANK) :]):
        digest.update(piece)
    return _PREFIX + digest.hexdigest().encode() == checksum
