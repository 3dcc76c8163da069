"""Content taken apart into single values, so that what was read can be told from what was not."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias

import msgspec
from msgspec import Struct

from spanlock.dialects.shapes.params import canonical_name
from spanlock.dialects.shapes.values import as_literal, decoded, is_placeholder
from spanlock.run import message as kinds
from spanlock.run.canonical import MAX_DEPTH, Json, as_data
from spanlock.run.content import Content
from spanlock.run.message import Message

NEVER_COMPARED = {
    "ids": """id call_id tool_call_id tool_use_id response_id previous_response_id request_id run_id
        conversation conversation_id container item_id index idx user user_id session_id thread_id
        safety_identifier prompt_cache_key system_fingerprint ref signature thought_signature
        tool_id encrypted_content encrypted_index obfuscation""",
    "times": """created created_at completed_at create_time timestamp timings latency latency_ms
        duration duration_ms total_duration load_duration eval_duration prompt_eval_duration""",
    "usage": """usage usage_metadata token_usage token_count eval_count prompt_eval_count cost
        prompt_tokens completion_tokens total_tokens input_tokens output_tokens metrics billing
        tool_usage service_tier inference_geo cache_control cached prompt_cache_retention""",
    "scores": "logprobs avg_logprobs logprobs_result score distance embedding vector",
    "transport": """stream streaming stream_options stream_usage is_stream headers extra_headers
        default_headers http_options sdk_http_response api_key api_base base_url endpoint timeout
        request_timeout max_retries num_retries store background include encoding_format""",
    "bookkeeping": """metadata response_metadata provider_metadata llm_output x_groq run_manager
        callbacks tags config_schema color verbose chunk_count attempt""",
}
"""Of what no reader took, all that is below these keys is left out."""
LABELS = """type object role author lc kind block_type part_kind status done model model_name
    model_id model_version model_provider provider finish_reason finish_reasons stop_reason
    done_reason normalized_finish_reason native_finish_reason mime_type event.name"""
"""These only name a shape, or are read by themselves. Below an object they hide nothing."""
_TEXT_KEYS = """content contents text thinking instructions system system_instruction input output
    result response value thought page_content raw_output combined_chunk_content"""
_NAME_KEYS = "name tool_name"
_SHAPE_KEYS = """messages message choices generations candidates parts kwargs additional_kwargs data
    tools tool function functions function_declarations tool_calls tool_call function_call
    function_response tool_use tool_result blocks documents config
    json_schema automatic_function_calling_history"""
"""Only by way of these keys is a text a copy of a message's text, or of a name."""

Token: TypeAlias = str | tuple[str, str]
"""A message's text stands for itself. Any other text does so only under its key."""


@lru_cache(maxsize=4096)
def _plain(key: str) -> str:
    return key.replace("_", "").replace("-", "").lower()


_NEVER = frozenset(_plain(key) for keys in NEVER_COMPARED.values() for key in keys.split())
_LABELS = frozenset(map(_plain, LABELS.split()))
_TEXTS, _NAMES, _SHAPES = (
    frozenset(map(_plain, keys.split())) for keys in (_TEXT_KEYS, _NAME_KEYS, _SHAPE_KEYS)
)
_ARGUMENTS = frozenset({"arguments", "args", "input"})
_CALL = re.compile(r"tool.?(call|use)s?$|function.?call$", re.I)
_MADE_BY_A_MACHINE = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.]*"
    r"|\b(?=[a-z0-9_]*\d)(?:[a-z]+[_-])?[a-z0-9]{20,}\b|(?<=127\.0\.0\.1:)\d+|(?<=localhost:)\d+"
    r"|^x-[\w-]+: .*",
    re.I,
)
_REPR = re.compile(
    r" at 0x[0-9a-f]+>|^[\[(]?(?:\{'.*)?[A-Z][\w.]*\(\s*\w+=|^\w+=['\[N].* \w+=['\[N]"
)
_MAY_BE_DATA = frozenset("{[\"' \n-0123456789tfn")
_SCALAR = re.compile(r"-?\d[\d.e+-]{0,22}|true|false|null")
_UNDER_A_KEY = re.compile(r"\w*=(?:[-\d.e]+|True|False)")
_encode = msgspec.json.Encoder(enc_hook=repr).encode


class Leaf(Struct, gc=False):
    keys: tuple[str, ...]
    """Without the positions in lists."""
    value: Json
    in_a_call: bool
    """Whether it is the name or an argument of something that looks like a tool call."""

    @property
    def path(self) -> str:
        return ".".join(self.keys)


class Leaves(Struct, gc=False):
    by_token: dict[Token, list[Leaf]]
    tokens: frozenset[Token]


def is_never_compared(key: str) -> bool:
    return _role(key) in ("never", "label")


def without_volatile(value: Json) -> Json:
    """Without the ids, times and ports in it. None for a repr, which cannot be taken apart."""
    if not isinstance(value, str):
        return value
    return None if _REPR.search(value) else _MADE_BY_A_MACHINE.sub("*", value)


class LeafCache:
    """Each message is taken apart once, however many prompts repeat it."""

    def __init__(self) -> None:
        self._items: dict[tuple[str, str | bytes], Leaves] = {}
        self._messages: dict[Message, frozenset[Token]] = {}
        self._places: dict[tuple[Message, str, int], dict[str, str]] = {}

    def of(self, value: Json, path: str, depth: int = 0) -> Iterator[Leaves]:
        """The lists near the top are the long ones, so their items are remembered."""
        value = _opened(value)
        if isinstance(value, dict) and depth < 2 and _role(path.rpartition(".")[2]) != "call":
            rest = dict(value)
            for key, item in value.items():
                if isinstance(item, (list, dict)) and not is_never_compared(key):
                    yield from self.of(rest.pop(key), f"{path}.{key}", depth + 1)
            yield _gathered(rest, path)
        elif isinstance(value, (list, tuple)) and depth < 3:
            for item in value:
                if isinstance(item, list):
                    yield from self.of(item, path, depth + 1)
                else:
                    yield self.of_item(item, path)
        else:
            yield _gathered(value, path)

    def of_item(self, item: Json, path: str) -> Leaves:
        try:
            key = (path, item if type(item) is str else _encode(item))
        except (UnicodeError, TypeError, OverflowError):
            return _gathered(item, path)
        if (known := self._items.get(key)) is None:
            known = self._items[key] = _gathered(item, path)
        return known

    def read_in(self, message: Message) -> frozenset[Token]:
        if (known := self._messages.get(message)) is None:
            tokens = read_in(part.content for part in message.parts)
            tokens.update(map(as_a_name, [message.name, *(part.name for part in message.parts)]))
            tokens.add("".join(str(part.content.value) for part in message.parts_of(kinds.TEXT)))
            if any(part.failed for part in message.parts):
                tokens.add("iserror=True")
            known = self._messages[message] = frozenset(tokens)
        return known

    def places_in(self, message: Message, field: str, number: int) -> dict[str, str]:
        """Of its texts, as message `number` of a call's `field`."""
        if (known := self._places.get(key := (message, field, number))) is None:
            known = self._places[key] = {message.name: f"{field} {message.name}"}
            for position, part in reversed([*enumerate(message.parts)]):
                known |= places_in(part.content, f"{field}[{number}][{position}]")
                known[part.name] = f"{field} {part.name}"
        return known


def as_a_name(name: str) -> Token:
    return "", name


def read_in(contents: Iterable[Content | None]) -> set[Token]:
    """The tokens of values that were read. A number that is alone counts under any key."""
    tokens: set[Token] = set()
    for content in contents:
        if content is not None and content.readable:
            _add_tokens(content.value, "", tokens, 0)
    return tokens


def values_in(content: Content | None) -> set[str]:
    """Whatever their keys."""
    tokens = read_in([content and Content(content.data)])
    texts = (token if isinstance(token, str) else token[1] for token in tokens)
    return {text.rpartition("=")[2] if _UNDER_A_KEY.fullmatch(text) else text for text in texts}


def places_in(content: Content | None, place: str) -> dict[str, str]:
    """Each text in it, with the shortest path that leads there from `place`."""
    places: dict[str, str] = {}
    pending = [(place, content.value, 0)] if content is not None and content.readable else []
    for path, given, depth in pending:
        value = _opened(given)
        if type(given) is str:
            places.setdefault(value if type(value) is str else given, path)
        if isinstance(value, (dict, list, tuple)) and depth < MAX_DEPTH:
            items = sorted(value.items()) if isinstance(value, dict) else enumerate(value)
            pending += [(f"{path}.{key}", item, depth + 1) for key, item in items]
    return places


def _add_tokens(value: Json, key: str, tokens: set[Token], depth: int) -> None:
    if type(value) is str and value[:1] in _MAY_BE_DATA:
        tokens.add(value)  # As it is too, which spares opening each copy of it.
        value = _opened(value)
    if type(value) is str:
        for kind in _kinds_under(key):
            tokens.add(value if kind is None else (kind, value))
    elif isinstance(value, dict) and depth < MAX_DEPTH:
        for inner, item in value.items():
            _add_tokens(item, inner, tokens, depth + 1)
    elif isinstance(value, (list, tuple)) and depth < MAX_DEPTH:
        for item in value:
            _add_tokens(item, key, tokens, depth + 1)
    elif value is not None:
        tokens.add(_token(key, value))


def _opened(value: Json) -> Json:
    """Some exports turn every value into text, and some instrumentors encode it twice."""
    if type(value) is not str or value[:1] not in _MAY_BE_DATA:
        return value
    if value[0] == value[-1] == "'":
        value = value[1:-1]
    elif value[0] == '"' or _SCALAR.fullmatch(value):
        value = decoded(value)
    return as_data(as_literal(value))


def _token(key: str, value: Json) -> str:
    number = int(value) if isinstance(value, float) and value.is_integer() else value
    return f"{_spelt(key)}={number!s}"


@lru_cache(maxsize=4096)
def _kinds_under(key: str) -> frozenset[str | None]:
    """A copy of a value that was read may stand in a message's shape, or anywhere else."""
    return frozenset({_kind_of_text((key,)), _spelt(key)} if key else {None})


@lru_cache(maxsize=4096)
def _kind_of_text(keys: tuple[str, ...]) -> str | None:
    """None for a message's text, empty for a name, and else the key."""
    *above, last = [*map(_plain, keys)] or ["text"]
    if all(key in _SHAPES or key in _TEXTS for key in above):
        if last in _NAMES:
            return ""
        if last in _TEXTS or last in _SHAPES:
            return None
    return _spelt(keys[-1]) or "value"


@lru_cache(maxsize=4096)
def _spelt(key: str) -> str:
    return _plain(canonical_name(key))


def _gathered(value: Json, path: str) -> Leaves:
    found: dict[Token, list[Leaf]] = {}
    for key in reversed(path.split(".")):
        value = {key: value} if key else value
    _gather(value, (), "", found)
    return Leaves(found, frozenset(found))


@lru_cache(maxsize=4096)
def _role(key: str) -> str:
    plain = _plain(key)
    roles = {"never": plain in _NEVER, "label": plain in _LABELS, "arguments": plain in _ARGUMENTS}
    return next((role for role, fits in roles.items() if fits), "call" if _CALL.search(key) else "")


def _gather(
    value: Json, keys: tuple[str, ...], within: str, found: dict[Token, list[Leaf]]
) -> None:
    """`within` is empty, or `call`, or `arguments`, where an `id` is the model's own word."""
    if type(value) is str and value[:1] in _MAY_BE_DATA:
        value = _opened(value)
    if isinstance(value, dict) and len(keys) < MAX_DEPTH:
        if not within and type(kind := value.get("type")) is str and _role(kind) == "call":
            within = "call"
        for key, item in value.items():
            role = "" if within == "arguments" else _role(key)
            if item is None or role == "never" or (role == "label" and not isinstance(item, dict)):
                continue
            goes_deeper = role == ("arguments" if within else "call")
            _gather(item, (*keys, key), role if goes_deeper else within, found)
    elif isinstance(value, (list, tuple)):
        for item in value:
            _gather(item, keys, within, found)
    elif value not in (None, "") and not is_placeholder(value):
        key = keys[-1] if keys else ""
        in_a_call = within == "arguments" or (within == "call" and key == "name")
        if type(value) is not str:
            token: Token = _token(key, value)
        else:
            token = value if (under := _kind_of_text(keys)) is None else (under, value)
        found.setdefault(token, []).append(Leaf(keys, value, in_a_call))
