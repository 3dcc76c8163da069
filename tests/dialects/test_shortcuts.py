"""Each fast path gives what the plain one does."""

import json
from fnmatch import fnmatchcase

from hypothesis import given, settings
from hypothesis import strategies as st

from spanlock.dialects.shapes.messages import read_messages
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.standard import standard_messages
from spanlock.dialects.table import DIALECTS
from spanlock.formats.files import streams
from spanlock.formats.files.tracefile import read_trace_file
from spanlock.run.span import Span
from support.spans import TRACES, text

seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)

words = st.sampled_from(["", "hi", "é", "\N{ROCKET}", "]", '{"a": 1.0}', "__REDACTED__"])
values = words | st.sampled_from([None, 1, {"a": [True]}, [{"type": "text", "text": "hi"}]])
ids = st.sampled_from([None, "", "a", "b"])


def shape(kind, required, **optional):
    return st.fixed_dictionaries({"type": st.just(kind), **required}, optional=optional)


parts = (
    shape("text", {"content": words})
    | shape("tool_call", {"name": words}, id=ids, arguments=values)
    | shape("tool_call_response", {}, id=ids, name=ids, response=values, result=values)
)
messages = st.fixed_dictionaries(
    {
        "role": st.sampled_from(["system", "user", "assistant", "tool"]),
        "parts": st.lists(parts, max_size=3),
    },
    optional={"name": ids, "finish_reason": ids},
)


@seeded
@given(st.lists(messages, max_size=3))
def test_standard_messages_are_read_as_any_others(items):
    fast = standard_messages(json.dumps(items))
    if fast is None:
        assert any(item["role"] == "tool" for item in items)
    else:
        assert repr(fast) == repr(read_messages(items))


def test_a_field_beyond_the_standard_is_left_to_the_plain_reader():
    message = text("assistant", "hi")
    assert standard_messages(json.dumps([message]))
    assert standard_messages(json.dumps([message | {"refusal": "no"}])) is None
    message["parts"][0]["thought"] = True
    assert standard_messages(json.dumps([message])) is None


@seeded
@given(st.lists(st.tuples(st.integers(0, 3), words, st.sampled_from([1, 9000])), max_size=8))
def test_a_prompt_is_the_same_whatever_was_read_before(edits):
    book, history = PromptCache(), []
    for dropped, word, length in edits:
        del history[len(history) - dropped // 2 :]
        history.append(text("assistant" if dropped % 2 else "user", "." + word * length))
        raw = json.dumps(history, ensure_ascii=False)
        plain = PromptCache().extend(None, read_messages(history))
        assert book.from_json(None, raw).fingerprint() == plain.fingerprint()


def shows_signs(span, signs):
    return (
        any(fnmatchcase(span.instrumentor, name) for name in signs.instrumentors)
        or any(key in span.attributes for key in signs.attributes)
        or (signs.matches and signs.matches(span))
    )


def test_a_span_gets_every_dialect_whose_signs_it_shows():
    spans = [
        item
        for path in TRACES.glob("*/base.jsonl.gz")
        for item in read_trace_file(streams.decompressed(iter([path.read_bytes()]), "f"), "f")
        if isinstance(item, Span)
    ]
    picked = [
        (*(one for one in DIALECTS.all if shows_signs(span, one.CONVENTION)),) for span in spans
    ]
    assert [DIALECTS.of(span).dialects for span in spans] == picked
    assert len({dialect for dialects in picked for dialect in dialects}) > 10
