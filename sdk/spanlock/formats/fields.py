"""Times and attributes as the formats other than OTLP spell them."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timezone

from spanlock.otlp.from_json import attributes_of, nanoseconds
from spanlock.run.canonical import Json
from spanlock.run.span import Attributes

_ISO = re.compile(
    r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:[.,](\d+))? ?(?:Z|UTC|([+-]\d\d):?(\d\d)?)?"
)
_NESTED_KEYS = (
    "llm", "retrieval", "embedding", "input", "output", "tool", "openinference", "agent", "gen_ai",
)  # fmt: skip
_WHOLE_VALUES = (
    ".value", ".json_schema", ".parameters", "_parameters", ".arguments", ".result", ".metadata",
    ".messages", ".definitions", ".system_instructions", "gen_ai.retrieval.documents",
    "tool_arguments", "tool_response",
)  # fmt: skip


def time_of(raw: Json) -> int:
    """Nanoseconds, from ISO 8601, a pair of seconds and nanoseconds, or a count in any unit."""
    if isinstance(raw, list):
        return nanoseconds(raw[0] * 10**9 + raw[1])
    if isinstance(raw, str) and (found := _ISO.fullmatch(raw)):
        day, clock, fraction, hours, minutes = found.groups()
        moment = datetime.fromisoformat(f"{day}T{clock}{hours or '+00'}:{minutes or '00'}")
        seconds = int(moment.astimezone(timezone.utc).timestamp())
        return nanoseconds(seconds * 10**9 + int((fraction or "")[:9].ljust(9, "0")))
    has_fraction = isinstance(raw, float) or (isinstance(raw, str) and "." in raw)
    number = float(raw) if has_fraction else int(raw or 0)
    # The unit is the one that puts the time between 2001 and 2286.
    scale = next((10**power for power in (9, 6, 3) if 10**18 <= number * 10**power < 10**19), 1)
    return nanoseconds(number * scale)


def attribute_map(raw: Json) -> dict[str, Json]:
    """From a plain map, or from OTLP's list of pairs."""
    return attributes_of(raw) if isinstance(raw, list) else dict(raw or {})


def flattened(items: Iterable[tuple[str, Json]]) -> Iterable[tuple[str, Json]]:
    """Undo the nesting that Phoenix gives dotted keys."""
    for key, value in items:
        may_be_nested = key.startswith(_NESTED_KEYS) and not key.endswith(_WHOLE_VALUES)
        if may_be_nested and isinstance(value, Mapping):
            yield from flattened((f"{key}.{inner}", item) for inner, item in value.items())
        elif may_be_nested and _is_list_of_objects(value):
            yield from flattened((f"{key}.{index}", item) for index, item in enumerate(value))
        elif value is not None:
            yield key, value


def _is_list_of_objects(value: Json) -> bool:
    items = value if isinstance(value, list) else []
    return bool(items) and all(isinstance(item, Mapping) for item in items)


def scope_of(tags: Attributes) -> tuple[str, str]:
    """Jaeger and Zipkin keep the instrumentation scope in tags."""
    name, version = (
        tags.get(f"otel.scope.{part}") or tags.get(f"otel.library.{part}") or ""
        for part in ("name", "version")
    )
    return str(name), str(version)


def failure_of(tags: Attributes) -> str | None:
    flag = tags.get("error")
    if tags.get("otel.status_code") != "ERROR" and flag in (None, False, "false"):
        return None
    return str(
        tags.get("otel.status_description") or (flag if flag not in (None, True, "true") else "")
    )


def dropped_of(tags: Attributes) -> int:
    return sum(
        int(tags.get(f"otel.dropped_{what}_count") or 0) for what in ("attributes", "events")
    )
