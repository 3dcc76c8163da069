"""Whether two spans can be of one call, and their union if they are."""

import re

from msgspec import Struct
from msgspec.structs import fields, replace

from spanlock.dialects.call import Call
from spanlock.run import message as kinds
from spanlock.run.canonical import combine
from spanlock.run.content import Content, digest_or_empty, visible
from spanlock.run.message import Message
from spanlock.run.notices import Unseen

_FIELDS = tuple(field.name for field in fields(Call))
_RELEASE = re.compile(r"-(?:\d{3,}|latest)(?:-.*)?")
_BY_ID = 8  # More than all other evidence together.
_IN_PART = (Unseen.PART_OF_INPUT, Unseen.PART_OF_RESULT)


class Traits(Struct, frozen=True, gc=False):
    """What two instrumentors would agree on about one call. Empty is unknown."""

    kind: str
    name: str
    instrumentor: str
    id: str
    given: str
    returned: str
    tokens: int | None
    failed: bool


def traits_of(call: Call) -> Traits:
    if call.kind == "model":
        given = _digest_of(call.prompt.message) if call.prompt else ""
        returned = _digest_of(call.output[0]) if call.output else ""
    else:
        lone = call.bare_args and call.args is not None and not isinstance(call.args.data, dict)
        given, returned = "" if lone else digest_or_empty(call.args), ""
    return Traits(
        str(call.kind),
        call.name,
        call.instrumentor,
        call.response_id or call.call_id,
        given,
        returned,
        call.usage.input_tokens if call.usage else None,
        call.error is not None,
    )


def agreement(one: Traits, other: Traits) -> int:
    """How much evidence says that two overlapping spans are one call. Negative: they are not."""
    if one.kind != other.kind:
        return -1
    if one.id and other.id:
        is_same = one.id == other.id and (one.kind == "model" or same_name(one.name, other.name))
        return _BY_ID if is_same else -1
    if not same_name(one.name, other.name) or (one.kind == "model" and one.failed != other.failed):
        return -1
    score = 0
    for mine, theirs in ((one.returned, other.returned), (one.given, other.given)):
        if mine and theirs:
            # Frameworks reshape a prompt on its way out, so an equal output outweighs it.
            if mine != theirs and not score:
                return -1
            score += 2 if mine == theirs else -1
    same_usage = one.tokens is not None and one.tokens == other.tokens
    both_failed = one.failed and other.failed  # A failed call has no result, and often no id.
    return score + (same_usage or both_failed)


def same_name(one: str, other: str) -> bool:
    """Also true of `vendor/big` and `big-2026-01-01`, and of `server__db__query` and `query`."""
    short, long = sorted((one.rpartition("/")[2], other.rpartition("/")[2]), key=len)
    return (
        not short
        or short == long
        or long.startswith(f"{short}-")
        or long.endswith((f"_{short}", f":{short}"))
    )


def same_model(recorded: str, asked: str) -> bool:
    """Instrumentors add a provider or a release to the name. A size, as in `-mini`, is neither."""
    short, long = sorted((name.rpartition("/")[2] for name in (recorded, asked)), key=len)
    if long.startswith(f"{short}-"):
        return bool(_RELEASE.fullmatch(long, len(short)))
    return same_name(recorded, asked)


def united(outer: Call, inner: Call) -> Call:
    """The richer content wins. For a model that is nearer the wire; for a tool, the framework's."""
    is_model = outer.kind == "model"
    best, other = (inner, outer) if is_model else (outer, inner)
    if _richness(other) > _richness(best) or (is_model and _is_a_summary(best, other)):
        best, other = other, best
    merged = replace(best)
    for name in _FIELDS:
        mine = getattr(merged, name)
        if mine is None or mine == "" or (isinstance(mine, Content) and mine.hidden):
            theirs = getattr(other, name)
            setattr(merged, name, mine if theirs is None else theirs)
    merged.parent_id = outer.parent_id
    if other.has_stable_prompt and other.prompt:
        merged.prompt, merged.has_stable_prompt = other.prompt, True
    if whole := next((call for call in (best, other) if call.first_prompt), None):
        merged.prompt, merged.output = whole.prompt, whole.output
    if other.runs_tools == "traced":
        merged.runs_tools = "traced"
    if best.params is not None and other.params:
        merged.params = other.params | best.params
    if not is_model:
        merged.name = outer.name or inner.name
        merged.bare_args = best.bare_args if visible(best.args) else other.bare_args
    elif best.output is not None:
        merged.error = best.error
    merged.unseen = best.unseen & other.unseen if _richness(other) else best.unseen
    if not is_model:  # A span that shows a value only in part does not make another's whole.
        merged.unseen |= {field for field in best.unseen | other.unseen if field.kind in _IN_PART}
    if best.facts and other.facts:
        merged.facts = other.facts | best.facts
    if best.unread and other.unread:
        sides = best.unread.keys() | other.unread.keys()
        merged.unread = {
            side: other.unread.get(side, {}) | best.unread.get(side, {}) for side in sides
        }
    if best.output is not None:
        merged.unread_calls = best.unread_calls
    merged.withheld = best.withheld or other.withheld
    merged.timed_out = best.timed_out or other.timed_out
    merged.is_read_only = best.is_read_only or other.is_read_only
    merged.is_paused = best.is_paused or other.is_paused
    merged.was_resumed = best.was_resumed or other.was_resumed
    merged.seen = best.seen if any(best.seen) else other.seen
    merged.relayed = best.relayed and other.relayed
    merged.output_tools = best.output_tools | other.output_tools
    if merged.output_tools:
        declared = (call.output for call in (best, other) if call.output_tools and call.output)
        merged.output = next(declared, merged.output)
    return merged


def _is_a_summary(call: Call, other: Call) -> bool:
    """Some instrumentors make one text of a prompt, and leave the tool calls out of an output."""
    if call.asks_for_tools or not (other.asks_for_tools and call.prompt and other.prompt):
        return False
    return _digest_of(call.prompt.message) != _digest_of(other.prompt.message)


def _richness(call: Call) -> int:
    contents = (call.prompt, call.output, visible(call.args), visible(call.result))
    return sum(content is not None for content in contents)


def _digest_of(message: Message) -> str:
    calls = [part for part in message.parts if part.type in (kinds.TOOL_CALL, kinds.OUTPUT_CALL)]
    if message.role == "tool":
        return ""  # Each layer spells a result its own way.
    parts = calls or message.parts_of(kinds.TEXT)
    if not parts or any(part.content.hidden for part in parts):
        return ""
    return combine(*[part.content.fingerprint() for part in parts])
