"""A trace's spans as scrubbed JSON Lines, for the spool's aside."""

import contextlib
from collections.abc import Callable, Iterable, Iterator

import msgspec

from spanlock.assemble.build import build_run
from spanlock.assemble.intake import Intake
from spanlock.errors import SpanlockError
from spanlock.run.canonical import Json, as_data
from spanlock.run.content import Content
from spanlock.run.places import place_at
from spanlock.run.privacy.scrubbing import Scrubber, ScrubRules
from spanlock.run.rewriting import ContentLister
from spanlock.run.span import Attributes, Event, Log, Span
from spanlock_collector.spool.fragments import items_of

_SPAN = place_at("span")
_Clean = Callable[[str, Json], Json]
"""Takes a value's name, and the value."""


def scrubbed_files(
    fragments: Callable[[], Iterable[tuple[int, bytes]]], rules: ScrubRules
) -> Iterator[tuple[str, bytes]]:
    """A fragment that cannot be read cannot be scrubbed either, and is left out."""
    scrubber, intake = _SpanScrubber(rules), Intake()
    for _, data in fragments():
        with contextlib.suppress(msgspec.MsgspecError, RecursionError):
            for item in items_of(data):
                _record(item, scrubber.search)
                with contextlib.suppress(Exception):  # This may be why the trace is set aside.
                    intake.add(item)
    with contextlib.suppress(Exception):
        scrubber.learn_from(intake)
    for number, data in fragments():
        with contextlib.suppress(msgspec.MsgspecError, RecursionError):
            records = [_record(item, scrubber.clean) for item in items_of(data)]
            yield f"{number}.jsonl", msgspec.json.Encoder().encode_lines(records)


class _SpanScrubber:
    def __init__(self, rules: ScrubRules) -> None:
        # A path is a place in a run. Among spans, its last key is hidden at any depth.
        fields = (*rules.fields, *(path.rpartition(".")[2] for path in rules.fields))
        self._scrubbers = [Scrubber(ScrubRules(fields, hooks)) for hooks in (rules.hooks, ())]

    def learn_from(self, intake: Intake) -> None:
        contents = ContentLister().new_in(build_run(intake, "collector", intake.calls()))
        for scrubber in self._scrubbers:
            scrubber.learn(contents)

    def search(self, name: str, value: Json) -> None:
        for scrubber in self._scrubbers:
            scrubber.search(_named(name, value), _SPAN)

    def clean(self, name: str, value: Json) -> Json:
        hooked, plain = self._scrubbers
        content = _named(name, value)
        try:
            clean = hooked.content(content, _SPAN)
        except SpanlockError:  # What the hook fails on is kept for its author to see.
            clean = plain.content(content, _SPAN)
        if clean is content:
            return value
        [data] = clean.data.values()
        was_text = isinstance(value, str) and not isinstance(data, str)
        return msgspec.json.encode(data).decode() if was_text else data


def _named(name: str, value: Json) -> Content:
    return Content({name.rpartition(".")[2]: as_data(value)})


def _record(item: Span | Log, clean: _Clean) -> Json:
    ids = {"trace_id": item.trace_id, "span_id": item.span_id}
    if isinstance(item, Log):
        return ids | _event(item.event, clean) | {"body": clean("body", item.event.body)}
    failure = {"code": 2, "message": clean("message", item.error)}
    return ids | {
        "parent_span_id": item.parent_id,
        "name": clean("span", item.name),
        "start_time_unix_nano": item.start,
        "end_time_unix_nano": item.end,
        "attributes": _attributes(item.attributes, clean),
        "events": [_event(event, clean) for event in item.events],
        "status": {} if item.error is None else failure,
        "scope": {"name": item.instrumentor, "version": item.instrumentor_version},
        "resource": {"attributes": _attributes(item.resource, clean)},
        "dropped_attributes_count": item.dropped,
    }


def _event(event: Event, clean: _Clean) -> dict[str, Json]:
    return {
        "name": clean("event", event.name),
        "attributes": _attributes(event.attributes, clean),
        "time_unix_nano": event.time,
        "dropped_attributes": event.dropped,
    }


def _attributes(attributes: Attributes, clean: _Clean) -> dict[str, Json]:
    return {key: clean(key, value) for key, value in attributes.items()}
