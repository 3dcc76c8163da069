"""What every protocol has, and the rules that they share."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from spanlock.protocols.answer import Answer
from spanlock.protocols.fields import Fields, Volatile, without_earlier, without_empties
from spanlock.protocols.streams import Event, Framing, merge
from spanlock.run import message as kinds
from spanlock.run.canonical import Json, as_data
from spanlock.run.content import content_of
from spanlock.run.message import Message, Part

BEDROCK_INVOKE = r"/model/(?P<model>.+)/(?P<chunks>invoke)(?P<stream>-with-response-stream)?$"
UNKNOWN_SHAPE = (TypeError, LookupError, AttributeError, ValueError, RecursionError)
"""What a reader raises for a shape that it does not know, which is then compared whole."""
SIGNED = "signed"
"""Among a part's details. A signature varies, but a provider refuses history that lacks it."""


class ParsedRequest(Struct):
    """A request, taken apart."""

    model: str
    items: list[Json]
    """The messages, still unread, since most of them were read in an earlier request."""
    tools: list[Part]
    params: Fields
    """Everything else."""


class ParsedResponse(Struct):
    """A response, taken apart."""

    choices: list[Message]
    rest: Fields
    id: str = ""
    finish_reason: str = ""
    input_tokens: Json = None
    output_tokens: Json = None


class Protocol:
    name: ClassVar[str]
    title: ClassVar[str]
    routes: ClassVar[tuple[str, ...]]
    """How a call's path ends. Groups may give the `model`, and say that it is a `stream`."""
    non_model_route: ClassVar[str] = "(?!)"
    """Routes that take the same request but are no model call, such as counting tokens."""
    embeds: ClassVar[bool] = False
    framing: ClassVar[Framing] = "sse"
    streams_by_default: ClassVar[bool] = False
    needs_call_ids: ClassVar[bool] = True
    result_wrappers: ClassVar[tuple[str, ...]] = ()
    """Where a tool's result must be an object: the keys under which callers put any other."""
    streamed_keys: ClassVar[frozenset[str]] = frozenset()
    """The keys whose text a stream sends in pieces."""
    usual_finish_reasons: ClassVar[tuple[str, str]] = ("stop", "tool_calls")
    """The finish reasons of an answer and of a request for tools."""

    in_request: ClassVar[Volatile] = Volatile("stream")
    in_block: ClassVar[Volatile] = Volatile()
    in_response: ClassVar[Volatile] = Volatile()

    def recognises(self, body: Mapping[str, Json], model: str) -> bool:
        return isinstance(body.get("messages"), list)

    def is_its_response(self, body: Mapping[str, Json]) -> bool:
        """For a whole response that an instrumentor kept, where there is no route to go by."""
        return False

    def read_request(self, body: Fields) -> ParsedRequest:
        raise NotImplementedError

    def read_message(self, item: Json) -> Message:
        raise NotImplementedError

    def form_of_request(self, body: Mapping[str, Json]) -> Iterator[str]:
        """See `form.py`."""
        return iter(())

    def form_of_item(self, item: Mapping[str, Json], before: Json) -> Iterator[str]:
        """Of one that `read_message` can read, given the item before it."""
        return iter(())

    def read_response(self, body: Fields, request: Mapping[str, Json]) -> ParsedResponse:
        raise NotImplementedError

    def write(self, answer: Answer, request: Mapping[str, Json]) -> Json:
        raise NotImplementedError

    def to_events(self, whole: Json, request: Mapping[str, Json]) -> Iterator[Event]:
        """A whole response as a stream."""
        yield Event("", whole)

    def add_event(self, whole: dict[str, Json], name: str, data: dict[str, Json]) -> None:
        merge(whole, data, self.streamed_keys)

    def finish(self, whole: dict[str, Json]) -> None:
        """After the last event."""

    def from_events(self, events: Iterable[Event]) -> dict[str, Json]:
        """A stream as the whole response that it adds up to. This takes the events apart."""
        whole: dict[str, Json] = {}
        for name, data in events:
            if name == "error" or (isinstance(data, dict) and data.get("type") == "error"):
                is_wrapped = isinstance(data, dict) and data.keys() - {"type"} == {"error"}
                whole["error"] = data["error"] if is_wrapped else data
            elif not isinstance(data, dict):
                if data != "[DONE]" and name != "ping":
                    keep_event(whole, name, data)
            elif data.get("type", name) not in ("ping", "keepalive"):
                self.add_event(whole, name, data)
        self.finish(whole)
        return whole

    def whole_of(self, events: Iterable[Event]) -> Json:
        """As it would have come unstreamed, without the values that later events replaced."""
        return without_earlier(self.from_events(events))

    def part(self, kind: str, value: Json, rest: Json = None, **labels: Json) -> Part:
        """`rest` is what the block has besides."""
        details = rest and without_empties(self.in_block.pruned(rest))
        return Part(
            kind, content_of(value), details=content_of(details) if details else None, **labels
        )

    def whole_part(self, kind: str, block: Json, name: str = "", **labels: Json) -> Part:
        fields = Fields(block) if isinstance(block, dict) else block
        return Part(kind, content_of(self.in_block.pruned(fields)), name, **labels)

    def call_part(self, name: str, arguments: Json, call_id: str, rest: Json = None) -> Part:
        value = {} if arguments in (None, "") else arguments
        return self.part(kinds.TOOL_CALL, value, rest, name=name, id=call_id)

    def result_part(self, value: Json, call_id: str, rest: Fields, *, failed: bool = False) -> Part:
        """Its own name stays among the details, since its label gets that of its request."""
        name = str(rest.get("name") or rest.get("tool_name") or "")
        if isinstance(value, list) and value:
            blocks = [self._unwrapped(block) for block in value]
            value = blocks[0] if len(blocks) == 1 and blocks != value else blocks
        value = "" if value is None else value
        if self.needs_call_ids and not call_id:
            rest = Fields(rest | {"call_id": "(none)"})
        return self.part(kinds.TOOL_RESULT, value, rest, name=name, id=call_id, failed=failed)

    def definition(self, fields: Fields, rest: Json = None) -> Part:
        fields.drop("type", "function")
        name = fields.take_text("name") or str(fields.get("type", ""))
        if "parameters" not in fields:
            schemas = ("input_schema", "inputSchema", "parametersJsonSchema")
            fields.put_back("parameters", fields.take(*schemas, "parameters_json_schema"))
        schema = fields.take("parameters")  # Its keys are the user's, so none is volatile.
        value = self.in_block.pruned(fields) | ({} if schema is None else {"parameters": schema})
        return self.part(kinds.TOOL_DEFINITION, value, rest, name=name)

    def message(
        self, role: str, parts: Sequence[Part], rest: Json = None, name: str = ""
    ) -> Message:
        kept = [part for part in parts if not _is_empty_text(part)]
        if role == "assistant" and len(kept) > 1:
            kept = whole_texts(kept)
        if others := rest and without_empties(self.in_block.pruned(rest)):
            kept.append(Part(kinds.OTHER, content_of(others)))
        return Message(role, tuple(kept), name)

    def _unwrapped(self, block: Json) -> Json:
        if not isinstance(block, dict):
            return block
        fields = Fields(block)
        fields.take("cache_control")
        is_text = fields.get("type") in (None, "text", "input_text", "output_text")
        if is_text and fields.keys() - {"type"} in ({"text"}, {"json"}):
            return fields.take("text", "json")
        return dict(fields)


def keep_event(whole: dict[str, Json], name: str, data: Json) -> None:
    """One that the protocol does not know."""
    # Its name may be all that it says.
    named = {str(name): data} if without_empties([data]) else str(name)
    whole.setdefault("events", []).append(named if name else data)


def note_signature(fields: Fields, *keys: str) -> None:
    for key in keys:
        if fields.take(key):
            fields[SIGNED] = True


def json_or_text(text: str) -> Json:
    """Arguments that came in pieces. A stream that was cut leaves them as text."""
    return as_data(text) if text.strip() else {}


def _is_empty_text(part: Part) -> bool:
    return part.type == kinds.TEXT and part.content.value == "" and part.details is None


def whole_texts(
    parts: Sequence[Part], prose: Container[str] = (kinds.TEXT, kinds.REASONING)
) -> list[Part]:
    """Where a model's text was cut into blocks is only chunking."""
    kept: list[Part] = []
    for (kind, is_text), group in groupby(parts, _kind_and_is_text):
        if not (is_text and kind in prose):
            kept += group
            continue
        pending: list[Part] = []
        for part in group:
            pending.append(part)
            if part.details is not None:
                kept.append(_joined(pending))
                pending = []
        kept += [_joined(pending)] if pending else []
    return kept


def _kind_and_is_text(part: Part) -> tuple[str, bool]:
    return part.type, isinstance(part.content.value, str)


def _joined(pieces: Sequence[Part]) -> Part:
    if len(pieces) == 1:
        return pieces[0]
    return replace(pieces[-1], content=content_of("".join(part.content.value for part in pieces)))
