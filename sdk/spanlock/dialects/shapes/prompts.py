"""Prompts, built so that a conversation which resends its history costs only what is new."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby

from msgspec import UNSET

from spanlock.dialects.shapes.leaves import LeafCache
from spanlock.dialects.shapes.messages import (
    in_request_order,
    joined,
    read_messages,
    read_tools,
    requests_before,
    settled,
    with_whole_texts,
)
from spanlock.dialects.shapes.standard import standard_messages
from spanlock.dialects.shapes.values import structured, unflatten, with_prefix
from spanlock.run import message as kinds
from spanlock.run.canonical import Json
from spanlock.run.lookup import listed
from spanlock.run.memo import by_text
from spanlock.run.message import Message, Prompt
from spanlock.run.span import Attributes


class Link(Prompt):
    """A prompt that knows, without a walk, what its messages hold."""

    __slots__ = ("any_hidden", "any_readable", "any_unbound")

    def __init__(self, earlier: "Link | None", message: Message) -> None:
        Prompt.__init__(self, earlier, message)
        readable = hidden = unbound = False
        if earlier:
            readable, hidden = earlier.any_readable, earlier.any_hidden
            unbound = earlier.any_unbound
        for part in message.parts:
            if part.content.value is not UNSET:
                readable = True
            elif part.content.hidden:
                hidden = True
            if part.type == kinds.TOOL_RESULT and part.answers is None:
                unbound = True
        self.any_readable: bool = readable
        self.any_hidden: bool = hidden
        self.any_unbound: bool = unbound


_PIECE = 32 << 10


@dataclass(eq=False, slots=True)
class JsonPrefix:
    """The JSON text of a list of messages, but for its closing bracket."""

    base: Link | None
    pieces: list[str]
    """In pieces, as copying a long history for each step would cost more than all else."""
    length: int
    link: Link | None
    is_standard: bool = True

    def begins(self, text: str) -> bool:
        """A comma where the bracket was can only begin a further message."""
        if not text.startswith(",", self.length):
            return False
        offset = 0
        for piece in self.pieces:
            if not text.startswith(piece, offset):
                return False
            offset += len(piece)
        return True

    def grow(self, text: str) -> None:
        """Take in the rest of a text that this opens."""
        added = text[self.length : -1]
        if not text.isascii():  # Python compares quickly only characters that are stored alike.
            self.pieces = [text[:-1]]
        elif self.pieces and len(self.pieces[-1]) < _PIECE:
            self.pieces[-1] += added
        else:
            self.pieces.append(added)
        self.length = len(text) - 1


_RECENT = 16  # How many conversations can interleave and still have only their tails decoded.


class PromptCache:
    """Keeps each distinct message and prompt once."""

    def __init__(self) -> None:
        self.leaves = LeafCache()
        self.was_standard = False
        """Whether the last list given to `from_json` had only what the conventions define."""
        self._messages: dict[str, Message] = {}
        self._links: dict[tuple[Link | None, Message], Link] = {}
        self._tools: dict[str | tuple[str, ...], Message] = {}
        self._vocabulary: dict[Json, Json] = {}
        self._instructions: dict[str, Link | None] = {}
        self._recent_text: deque[JsonPrefix] = deque(maxlen=_RECENT)
        self._recent_items: deque[tuple[list[tuple[str, Json]], int, Link | None]] = deque(
            maxlen=_RECENT
        )

    def intern(self, message: Message) -> Message:
        return self._messages.setdefault(message.identity(), message)

    def tools(self, raw: Json) -> Message:
        if isinstance(raw, str):
            key: str | tuple[str, ...] = raw
        elif isinstance(raw, (list, tuple)) and all(isinstance(item, str) for item in raw):
            key = tuple(raw)
        else:
            return self.intern(read_tools(raw))
        if key not in self._tools:
            read = _tools_of_text if isinstance(raw, str) else read_tools
            self._tools[key] = self.intern(read(raw))
        return self._tools[key]

    def tokens(self, items: list[Json]) -> list[Json]:
        """The same ids or texts, with one object for each distinct one."""
        if not set(map(type, items)) <= {int, str}:
            return items
        return [*map(self._vocabulary.setdefault, items, items)]

    def instructions(self, raw: Json) -> Link | None:
        """System instructions, as text or as a list of parts."""
        if raw is None or raw == "":
            return None
        if not isinstance(raw, str):
            return self.extend(None, _instructions(raw))
        if raw not in self._instructions:
            self._instructions[raw] = self.extend(None, _instructions_of_text(raw))
        return self._instructions[raw]

    def from_json(self, base: Link | None, raw: Json) -> Link | None:
        """Add a list of messages, structured or as JSON text."""
        self.was_standard = False
        if not isinstance(raw, str) or not raw.endswith("]"):
            return self.extend(base, read_messages(structured(raw)))
        for prefix in self._recent_text:
            if prefix.length < len(raw) and prefix.base is base and prefix.begins(raw):
                self._recent_text.remove(prefix)
                added = "[" + raw[prefix.length + 1 :]
                break
        else:
            prefix, added = JsonPrefix(base, [], 0, base), raw
        messages = standard_messages(added)
        self.was_standard = prefix.is_standard = prefix.is_standard and messages is not None
        if messages is None:
            items = structured(added)
            messages, is_open = read_messages(items), isinstance(items, list) and bool(items)
        else:
            is_open = bool(messages)
        prefix.link = self.extend(prefix.link, messages)
        if is_open:
            prefix.grow(raw)
            self._recent_text.appendleft(prefix)
        return prefix.link

    def from_flat(
        self, attributes: Attributes, prefix: str, read: Callable[[Json], list[Message]]
    ) -> Link | None:
        """Add messages that are flattened into keys such as `prefix.0.role`."""

        def number(item: tuple[str, Json]) -> int:
            digits = item[0][len(prefix) :].partition(".")[0]
            return int(digits) if digits.isdecimal() else -1

        tail = items = with_prefix(attributes, prefix)
        link, last = None, -1
        for entry in self._recent_items:
            known_items, known_last, known = entry
            size = len(known_items)
            if items[:size] == known_items and all(
                number(item) > known_last for item in items[size:]
            ):
                link, tail, last = known, items[size:], known_last
                self._recent_items.remove(entry)
                break
        if tail := [item for item in tail if number(item) >= 0]:
            last = max(map(number, tail))
            raws = listed(unflatten(tail, prefix))
            link = self.extend(link, [message for raw in raws for message in read(raw)])
        if items:
            self._recent_items.appendleft((items, last, link))
        return link

    def extend(self, link: Link | None, messages: Iterable[Message]) -> Link | None:
        for role, group in groupby(messages, _grouping_role):
            batch = list(group)
            if role in ("assistant", "tool"):
                # The turn may have begun in the cached part.
                while link and link.message.role == role == _grouping_role(link.message):
                    batch.insert(0, link.message)
                    link = link.earlier  # type: ignore[assignment]
                if role == "tool":
                    batch = in_request_order(batch, requests_before(link))
                else:
                    batch = [with_whole_texts(joined(batch))]
            for message in batch:
                link = self.link(link, settled(message) if link and link.any_readable else message)
        return link

    def link(self, earlier: Link | None, message: Message) -> Link:
        key = (earlier, self._messages.setdefault(message.identity(), message))
        link = self._links.get(key)
        if link is None:
            link = self._links[key] = Link(*key)
        return link


def _instructions(raw: Json) -> list[Message]:
    try:
        parts = structured(raw)
    except ValueError:
        parts = raw  # Plain text that begins with a bracket.
    return read_messages({"role": "system", "parts": parts})


_instructions_of_text = by_text(_instructions)
_tools_of_text = by_text(read_tools)


def _is_read_whole(raw: Json, read: Callable[[str], list[Message]]) -> bool:
    cache = LeafCache()
    taken = frozenset().union(*map(cache.read_in, read(raw)))
    return all(leaves.tokens <= taken for leaves in cache.of(raw, ""))


are_whole_instructions = by_text(lambda text: _is_read_whole(text, _instructions_of_text))
are_whole_tools = by_text(lambda text: _is_read_whole(text, lambda raw: [_tools_of_text(raw)]))


def _grouping_role(message: Message) -> str:
    if message.role != "tool":
        return message.role
    for part in message.parts:
        if part.type == kinds.TOOL_RESULT:
            return "tool"
    return kinds.OBSERVATION
