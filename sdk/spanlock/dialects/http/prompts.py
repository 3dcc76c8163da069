"""A request's messages as a prompt. Only those that no earlier request had are read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
import xxhash
from msgspec.structs import replace

from spanlock.dialects.shapes.messages import requests_before, split_results
from spanlock.dialects.shapes.prompts import Link, PromptCache
from spanlock.dialects.table import PACKAGES
from spanlock.protocols.protocol import UNKNOWN_SHAPE, Protocol
from spanlock.run.canonical import Json
from spanlock.run.content import content_of
from spanlock.run.message import OTHER, TOOL_CALL, TOOL_RESULT, Message, Part

_SORTERS = [package.in_stable_order for package in PACKAGES if package.in_stable_order]
_encode = msgspec.json.Encoder().encode
_digest, _DIGEST_SIZE = xxhash.xxh3_128_digest, 16


class History(NamedTuple):
    prompt: Link | None = None
    issuers: tuple[str, ...] = ()
    """Of the ids in it."""
    form: frozenset[str] = frozenset()


class PromptReader:
    def __init__(self, cache: PromptCache) -> None:
        self._prompt_cache = cache
        self._known: dict[bytes, History] = {}
        """By a hash of the items so far."""
        self._calls: dict[str, tuple[str, int]] = {}
        """By id: a requested tool, and its place in its turn."""

    def note_calls(self, choice: Message) -> None:
        for position, part in enumerate(choice.parts_of(TOOL_CALL)):
            self._calls[part.id] = part.name, position

    def read(
        self,
        protocol: Protocol,
        items: Sequence[Json],
        cleaned: Callable[[Part, list[str]], Part],
    ) -> History:
        """`cleaned` adds to a list the issuers of the ids in a part."""
        items = items or [None]
        digests = b"".join(map(_digest, map(_encode, [protocol.name, *items])))

        def first(count: int) -> bytes:
            return _digest(digests[: _DIGEST_SIZE * (count + 1)])

        done = next((count for count in range(len(items), 0, -1) if first(count) in self._known), 0)
        known = self._known[first(done)] if done else History()
        link, issuers, form = known.prompt, list(known.issuers), known.form
        turn: list[Message] = []
        for position in range(done, len(items) + 1):
            messages = _messages(protocol, items[position]) if position < len(items) else []
            if turn and (not messages or messages[0].role != turn[-1].role):
                link = self._prompt_cache.extend(link, self._bound(turn, link))
                self._known[first(position)] = History(link, tuple(issuers), form)
                turn = []
            form = form.union(_form(protocol, items, position)) if messages else form
            for message in messages:
                for sort in _SORTERS:
                    message = sort(message, link.message if link else None)
                parts = tuple([cleaned(part, issuers) for part in message.parts])
                turn.append(Message(message.role, parts, message.name))
        return History(link, tuple(issuers), form)

    def _bound(self, turn: list[Message], link: Link | None) -> list[Message]:
        """Where the provider keeps the history, a result comes with no request before it."""
        results = [message.parts[0] for message in turn if message.role == "tool"]
        if not results or requests_before(link) or turn[0].role == "assistant":
            return turn
        return [
            Message("tool", (self._with_its_call(message.parts[0]),))
            if message.role == "tool"
            else message
            for message in turn
        ]

    def _with_its_call(self, result: Part) -> Part:
        if not result.id:
            return result
        if result.id not in self._calls:  # It is from another run, and so is no chance.
            details = (result.details.value if result.details else {}) | {"call_id": result.id}
            return replace(result, details=content_of(details))
        name, position = self._calls[result.id]
        return replace(result, name=name, answers=position)


def _messages(protocol: Protocol, item: Json) -> list[Message]:
    if item is None:
        return [Message("user")]
    try:
        message = protocol.read_message(item)
    except UNKNOWN_SHAPE:
        return [Message("user", (Part(OTHER, content_of(item)),))]
    if message.role not in ("user", "tool", "function") and message.parts_of(TOOL_RESULT):
        # A result loses its message's role, and no provider takes one from this speaker.
        role = Part(OTHER, content_of({"role": message.role}))
        message = Message(message.role, (*message.parts, role), message.name)
    return [
        replace(one, role="user") if one.role == "tool" and not one.parts_of(TOOL_RESULT) else one
        for one in split_results(message.role, list(message.parts), message.name)
    ]


def _form(protocol: Protocol, items: Sequence[Json], position: int) -> Iterator[str]:
    with suppress(*UNKNOWN_SHAPE):  # Such an item is compared whole.
        if isinstance(item := items[position], dict):
            yield from protocol.form_of_item(item, items[position - 1] if position else None)
