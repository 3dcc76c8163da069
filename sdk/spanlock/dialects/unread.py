"""What the dialects left unread of a span's content. It is compared as it is, or it is a gap.

No reader is asked what it took. Each value of the span is looked for in the call that came out.
A text that is found only under another key may be a copy or may be chance, so its place is kept.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse
from typing import Literal, TypeAlias

from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention
from spanlock.dialects.shapes.leaves import (
    Leaf,
    LeafCache,
    Leaves,
    Token,
    as_a_name,
    is_never_compared,
    places_in,
    read_in,
    without_volatile,
)
from spanlock.dialects.shapes.params import is_a_param
from spanlock.run import message as kinds
from spanlock.run.canonical import Json, canonical_bytes, jsonable
from spanlock.run.content import Content
from spanlock.run.lookup import first
from spanlock.run.message import Message
from spanlock.run.notices import Unseen
from spanlock.run.span import Attributes, Span

Side: TypeAlias = Literal["settings", "request", "response"]
_Piece: TypeAlias = tuple[Side, str, Leaves]
"""With the name of its attribute."""

_Kept: TypeAlias = dict[tuple[str, ...], list[Json]]

_POSITION = re.compile(r"\.\d+(?=\.|$)")
_IN_PIECES = re.compile(r"(^|\.)(text|content|thinking|parts|variables?\b.*)$")
_SPEAKER = re.compile(r"^(assistant|user|system): ?(None$)?")
_SAID = ("output", "prompt")
_MOST_NAMES = 20_000


class ContentNames(dict[str, tuple[Side, str, str] | None]):
    """For each attribute that is content: its side, its declared name, and the path below that."""

    def __init__(self, conventions: Sequence[Convention]) -> None:
        self.ordinary: set[str] = set()
        """Those that are known to be no content."""
        sides: tuple[Side, ...] = ("settings", "request", "response")
        self._declared = sorted(
            ((name, side) for one in conventions for side in sides for name in getattr(one, side)),
            key=lambda declared: -len(declared[0]),
        )

    def __missing__(self, key: str) -> tuple[Side, str, str] | None:
        found = None
        for name, side in self._declared:
            if key == name or (name.endswith(".") and key.startswith(name)):
                below = _POSITION.sub("", f".{key[len(name) :]}").strip(".")
                is_known = side == "settings" and is_a_param(below)
                is_known |= is_never_compared(below.rpartition(".")[2]) and "arguments" not in below
                found = None if is_known else (side, name.rstrip("."), below)
                break
        if len(self) < _MOST_NAMES:
            self[key] = found
            if found is None:
                self.ordinary.add(key)
        return found

    def among(self, attributes: Attributes) -> str:
        """The declared names of those that are content."""
        found = filter(None, map(self.__getitem__, attributes))
        return ", ".join({name: None for _, name, _ in found})


def account_for(span: Span, call: Call, names: ContentNames, cache: LeafCache) -> None:
    """Sets the call's `unread`, `not_understood` and `unread_calls`."""
    attributes = span.attributes
    whole = (call.args and call.args.value, call.result and call.result.value)
    keys = []
    for key in filterfalse(names.ordinary.__contains__, attributes):
        if key not in call.read_whole and names[key] and attributes[key] not in whole:
            keys.append(key)
    if call.kind == "embedding":  # It is compared by its input, not by its vector.
        keys = [key for key in keys if (known := names[key]) and known[0] != "response"]
    if not (keys or span.events):
        return
    said = [*(call.output or ()), *(call.prompt.messages() if call.prompt else ())]
    taken = read_in([call.args, call.result]).union(*map(cache.read_in, said))
    in_settings = read_in([Content(call.params)]) | {as_a_name(call.name), as_a_name(call.agent)}
    in_settings |= cache.read_in(call.tools) if call.tools else set()
    shows_each_call = call.kind == "model" and Unseen.MERGED_MODEL_CALLS() not in call.unseen
    pieces = [
        piece
        for key in keys
        if type(value := attributes[key]) is not str
        or (as_a_name(value) if key.endswith(".name") else value) not in taken
        for piece in _pieces(names[key], value, cache)
    ]
    pieces += _pieces_of_events(span, call, names, cache)
    places: dict[str, str] = {}
    kept: dict[str, _Kept] = defaultdict(lambda: defaultdict(list))
    for side, attribute, leaves in sorted(pieces, key=lambda piece: piece[0] != "settings"):
        may_hide_a_call = shows_each_call and side == "response"
        left = leaves.tokens - taken
        for token in left if may_hide_a_call or not left else left - in_settings:
            for leaf in leaves.by_token[token]:
                is_a_call, place = may_hide_a_call and leaf.in_a_call, ""
                if token in in_settings and not is_a_call:
                    continue
                if type(leaf.value) is str:
                    places = places or _places_of_texts(call, cache)
                    place = places.get(leaf.value, "")
                if is_a_call and not place.startswith(_SAID):
                    call.unread_calls = attribute
                elif place:
                    kept[side][leaf.keys].append(f"(the same as {place})")
                elif not (
                    _is_as_good_as_absent(token, leaf, taken, in_settings)
                    or _is_read_otherwise(token, leaf, side, call, taken, said)
                ):
                    _keep(leaf, side, attribute, call, kept[side])
        if side == "settings":  # A whole request repeats them.
            in_settings |= leaves.tokens
    call.unread = {side: _nested(paths) for side, paths in kept.items() if paths} or None


def _places_of_texts(call: Call, cache: LeafCache) -> dict[str, str]:
    """Where each was first read. A place outlasts a change of its text that a test ignores."""
    prompt = call.prompt.messages() if call.prompt else []
    fields = {"tools": [call.tools] if call.tools else [], "prompt": prompt, "output": call.output}
    places = {call.name: "its name", call.agent: "its agent"}
    places |= places_in(Content(call.params), "params")
    for field, messages in fields.items():
        for number, message in reversed([*enumerate(messages or ())]):
            places |= cache.places_in(message, field, number)
    return places | places_in(call.result, "result") | places_in(call.args, "args")


def _pieces(known: tuple[Side, str, str] | None, value: Json, cache: LeafCache) -> list[_Piece]:
    if known is None:
        return []
    side, attribute, below = known
    if below or side == "settings":
        return [(side, attribute, cache.of_item(value, below))]
    return [(side, attribute, leaves) for leaves in cache.of(value, "")]


def _pieces_of_events(
    span: Span, call: Call, names: ContentNames, cache: LeafCache
) -> Iterator[_Piece]:
    """An event is content by its name, or has attributes that would be content on the span."""
    for event in span.events:
        if known := names[event.name]:
            fields = {key: item for key, item in event.attributes.items() if "." not in key}
            own = first(event.attributes, "gen_ai.event.content", "body")
            yield known[0], known[1], cache.of_item(own or [event.body, fields], "")
        body = event.body if isinstance(event.body, Mapping) else {}
        for key, value in (*event.attributes.items(), *body.items()):
            if "." in key and key not in call.read_whole:
                yield from _pieces(names[key], value, cache)


def _is_as_good_as_absent(token: Token, leaf: Leaf, *read: set[Token]) -> bool:
    """A false flag, unless it contradicts what was read."""
    opposite = str(token).replace("=False", "=True")
    return leaf.value is False and not any(opposite in tokens for tokens in read)


def _is_read_otherwise(
    token: Token, leaf: Leaf, side: Side, call: Call, taken: set[Token], said: Iterable[Message]
) -> bool:
    """A number that is a whole result, or a text that was read joined to others, or sorted."""
    if not isinstance(leaf.value, str):
        return f"={str(token).rpartition('=')[2]}" in taken
    if not _IN_PIECES.search(leaf.path):
        return (said_so := _SPEAKER.sub("", leaf.value)) != leaf.value and said_so in taken
    texts = (
        part.content.value
        # An answer such as "yes" is no piece of the prompt that has that word.
        for message in ((call.output or ()) if side == "response" else said)
        for part in message.parts
        if part.type in (kinds.TEXT, kinds.REASONING) and isinstance(part.content.value, str)
    )
    is_reworked = side != "response" and call.has_stable_prompt and "\n" in leaf.value
    return is_reworked or any(leaf.value in text for text in texts)


def _keep(leaf: Leaf, side: Side, attribute: str, call: Call, kept: _Kept) -> None:
    read = {"request": call.prompt, "response": call.output}.get(side, True)
    if (value := without_volatile(jsonable(leaf.value))) is None:
        return
    if call.kind == "model" and read is None:
        if isinstance(leaf.value, str) and not is_a_param(leaf.path.partition(".")[0]):
            field = "prompt" if side == "request" else "output"
            call.not_understood = {field: attribute} | (call.not_understood or {})
    elif call.kind in ("tool", "retrieval") and call.args is None and call.result is None:
        field = "result" if side == "response" else "args"
        call.not_understood = {field: attribute} | (call.not_understood or {})
    else:
        kept[leaf.keys].append(value)


def _nested(kept: _Kept) -> dict[str, Json]:
    """Under their own keys again, by which secrets are found and fields are ignored."""
    below: dict[str, _Kept] = defaultdict(lambda: defaultdict(list))
    for keys, values in kept.items():
        below[keys[0] if keys else "value"][keys[1:]] += values
    return {
        key: _in_order(inner[()]) if inner.keys() == {()} else _nested(inner)
        for key, inner in sorted(below.items())
    }


def _in_order(values: list[Json]) -> Json:
    """Sorted, since parallel results come in any order."""
    return values[0] if len(values) == 1 else sorted(values, key=canonical_bytes)
