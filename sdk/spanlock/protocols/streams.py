"""Streams as events, whatever their framing, and events added up to a whole response."""

import re
import struct
import zlib
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from spanlock.protocols.fields import EARLIER
from spanlock.run.canonical import Json, as_data

Framing: TypeAlias = Literal["sse", "lines", "eventstream", "chunks"]
"""Server-sent events, JSON lines, AWS event frames, or those frames around a model's own bytes."""

CONTENT_TYPES: dict[Framing, str] = {
    "sse": "text/event-stream",
    "lines": "application/x-ndjson",
    "eventstream": "application/vnd.amazon.eventstream",
    "chunks": "application/vnd.amazon.eventstream",
}

_LINE_END = re.compile(r"\r\n|\r|\n")
_SSE_FIELD = re.compile(r"(event|exception|data|id|retry|): ?(.*)", re.S)
_STRING_HEADER = 7


class Event(NamedTuple):
    name: str
    data: Json
    """Text where it is not JSON."""


class _Chunk(msgspec.Struct):
    content: bytes = msgspec.field(default=b"", name="bytes")


def read_events(text: str) -> list[Event]:
    text = text.removeprefix("\ufeff")
    whole = as_data(text)
    if whole is not text:
        return [Event("", item) for item in (whole if isinstance(whole, list) else [whole])]
    if text.startswith("{"):
        return [Event("", as_data(line)) for line in _LINE_END.split(text) if line.strip()]
    events = []
    for kind, name, payload in _server_sent(text):
        data = as_data(payload)
        is_failure = kind == "exception"
        events.append(Event("error", {name: data}) if is_failure else Event(name, data))
    return events


def write_events(events: Iterable[Event], framing: Framing) -> bytes:
    lines = []
    for name, data in events:
        payload = data if isinstance(data, str) else msgspec.json.encode(data).decode()
        if framing == "lines":
            lines.append(f"{payload}\n")
        elif framing != "chunks" or not isinstance(data, str):
            lines.append(_block("event", "chunk" if framing == "chunks" else name, payload))
    text = "".join(lines)
    return text.encode() if framing in ("sse", "lines") else text_as_frames(text)


def frames_as_text(data: bytes) -> str:
    """AWS event frames as server-sent events, which scrubbing can read. Raises ValueError."""
    blocks, at = [], 0
    while len(data) - at >= 12:
        size, head, check = struct.unpack_from(">III", data, at)
        if size < head + 16 or check != zlib.crc32(data[at : at + 8]):
            raise ValueError("not an event stream")
        if at + size > len(data):
            break  # A client drops half a frame too.
        frame = data[at : at + size - 4]
        if data[at + size - 4 : at + size] != struct.pack(">I", zlib.crc32(frame)):
            raise ValueError("a damaged frame")
        headers = dict(_frame_headers(frame[12 : 12 + head]))
        payload, kind = frame[12 + head :], headers.get(":message-type")
        name = headers.get(f":{kind}-type", "")
        if name == "chunk":
            payload = msgspec.json.decode(payload, type=_Chunk).content
        if kind not in ("event", "exception") or b"\r" in payload or not name.isprintable():
            raise ValueError("a frame that text cannot hold")
        blocks.append(_block(kind, name, payload.decode()))
        at += size
    return "".join(blocks)


def text_as_frames(text: str) -> bytes:
    frames = []
    for kind, name, data in _server_sent(text):
        payload = data.encode()
        if name == "chunk":
            payload = msgspec.json.encode({"bytes": payload})
        headers = {f":{kind}-type": name, ":content-type": "application/json"}
        head = b"".join(
            struct.pack(f">B{len(key)}sBH", len(key), key.encode(), _STRING_HEADER, len(raw)) + raw
            for key, value in (headers | {":message-type": kind}).items()
            for raw in [value.encode()]
        )
        frame = struct.pack(">II", len(head) + len(payload) + 16, len(head))
        frame += struct.pack(">I", zlib.crc32(frame)) + head + payload
        frames.append(frame + struct.pack(">I", zlib.crc32(frame)))
    return b"".join(frames)


def merge(
    whole: dict[str, Json], piece: dict[str, Json], streamed_keys: Collection[str] = ()
) -> None:
    """Add an event to the response so far. Texts under `streamed_keys` come in pieces."""
    for key, new in piece.items():
        old = whole.get(key)
        if isinstance(new, dict) and isinstance(old, dict | None):
            whole[key] = old or {}
            merge(whole[key], new, streamed_keys)
        elif isinstance(new, list) and isinstance(old, list | None):
            whole[key] = _merged_list(old or [], new, streamed_keys)
        elif key in streamed_keys and isinstance(new, str) and isinstance(old, str):
            whole[key] = old + new
        elif old is None or old == "":
            whole[key] = old if new is None else new
        elif new not in (None, "", old):
            whole.setdefault(key + EARLIER, []).append(old)
            whole[key] = new


def _merged_list(olds: list[Json], news: list[Json], streamed_keys: Collection[str]) -> list[Json]:
    for new in news:
        if not isinstance(new, dict):
            olds.append(new)
            continue
        same = (old for old in reversed(olds) if "index" in new and _continues(new, old))
        if (old := next(same, None)) is None:
            olds.append(old := {})
        merge(old, new, streamed_keys)
    return olds


def _continues(new: dict[str, Json], old: Json) -> bool:
    """Some servers give every element the index 0, and tell them apart by type or id."""
    return (
        isinstance(old, dict)
        and old.get("index") == new["index"]
        and (not new.get("type") or not old.get("type") or new["type"] == old["type"])
        and not (_names_a_call(new) and _names_a_call(old) and new["id"] != old["id"])
    )


def _names_a_call(element: dict[str, Json]) -> bool:
    function = element.get("function")
    return bool(element.get("id") and isinstance(function, dict) and function.get("name"))


def _server_sent(text: str) -> Iterator[tuple[str, str, str]]:
    """Lines that are no fields are an event too: some servers end a stream with bare JSON."""
    kind, name = "event", ""
    lines: list[str] = []
    bare: list[str] = []
    for line in (*_LINE_END.split(text), ""):
        field = _SSE_FIELD.fullmatch(line)
        if not line:
            yield from ((kind, name, "\n".join(some)) for some in (lines, bare) if some)
            kind, name, lines, bare = "event", "", [], []
        elif field is None:
            bare.append(line)
        elif field[1] == "data":
            lines.append(field[2])
        elif field[1] in ("event", "exception"):
            kind, name = field[1], field[2]


def _block(kind: str, name: str, payload: str) -> str:
    lines = "".join(f"data: {line}\n" for line in payload.split("\n"))
    return f"{kind}: {name}\n{lines}\n" if name else f"{lines}\n"


def _frame_headers(head: bytes) -> Iterator[tuple[str, str]]:
    at = 0
    while at < len(head):
        start = at + 1 + head[at]
        if head[start : start + 1] != bytes([_STRING_HEADER]):
            raise ValueError("a header that is not text")
        end = start + 3 + int.from_bytes(head[start + 1 : start + 3], "big")
        yield head[at + 1 : start].decode(), head[start + 3 : end].decode()
        at = end
