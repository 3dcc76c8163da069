"""The first difference between two model calls."""

import json
from dataclasses import replace
from itertools import zip_longest

from spanlock.assemble.same_call import same_model
from spanlock.comparison.comparator import Comparator
from spanlock.comparison.difference import Change, Divergence, Level
from spanlock.comparison.messages import MessageComparer
from spanlock.comparison.values import Excerpt, Token, first_id
from spanlock.dialects.shapes.params import read_params
from spanlock.protocols.form import without_field_order
from spanlock.run.content import content_of
from spanlock.run.http import Http
from spanlock.run.message import BEGUN_CALL, NO_TOOLS, OUTPUT_CALL, TEXT, TOOL_CALL, Message
from spanlock.run.notices import NotCompared, Notice, Unseen
from spanlock.run.places import (
    FINISH_REASON,
    IN_ANSWER,
    IN_OUTPUT,
    IN_PROMPT,
    IN_TOOLS,
    MODEL,
    PARAMS,
    Place,
    Within,
    http_place,
    place_in,
)
from spanlock.run.step import ModelCall, Step, Tokens


class ModelCallComparer:
    def __init__(self, comparator: Comparator, *, strict: bool) -> None:
        self._comparator = comparator
        self._strict = strict
        self._exact = MessageComparer(comparator)
        self._loose = MessageComparer(comparator, is_loose=True)
        self.not_compared: set[Notice] = set()
        """What only one of two calls shows."""

    def compare(self, expected: Step, actual: Step) -> Divergence | None:
        comparator, index = self._comparator, expected.index
        old, new = expected.model_call, actual.model_call
        assert old is not None and new is not None
        if self._strict and (found := self.request_divergence(expected, actual)):
            return found
        failed_once = (expected.error is None) != (actual.error is None)
        failure = comparator.label_change(expected.error, actual.error, place_in(expected, "error"))
        # The wire has the failure itself, where an instrumentor has a name of its own for it.
        if failure and (failed_once or (self._strict and not (expected.http or actual.http))):
            return Divergence(index, "output", failure, "model")
        if change := _other_output_tool(old, new):
            return Divergence(index, "tool call", change, "model")
        is_answer = (
            index == comparator.expected.answer_step
            and actual.index == comparator.actual.answer_step
        )
        within = IN_ANSWER if is_answer else IN_OUTPUT
        if is_same_so_far(expected, actual):
            self.not_compared.add(NotCompared.END_OF_STREAM())
            return None
        if self._strict or _has_begun_calls(old) or _has_begun_calls(new):
            change = self._output(expected, actual, within)
            change = change or self.rest_of_response(expected, actual, within)
        elif expected.http and actual.http:
            change = self._other_choices(old, new, is_answer)
        if change := change or self._cut_off(expected, actual):
            level: Level = "answer" if change.path[0] == "answer" else "output"
            return Divergence(index, level, change, "model")
        return None

    def request_divergence(self, expected: Step, actual: Step) -> Divergence | None:
        """For model calls, and for whatever else was seen at the wire."""
        comparator, old, new = self._comparator, expected.model_call, actual.model_call
        change = self._name(expected, actual)
        if old and new:
            # Some instrumentors hide parameters along with the prompt.
            seen_alike = (old.prompt is None) == (new.prompt is None)
            seen_alike &= _evidence_of(expected) == _evidence_of(actual)
            if change := change or self._params(expected, actual, seen_alike):
                return Divergence(expected.index, "model", change, "code")
            if change := self._prompt(old, new, seen_alike, self._comparer(expected, actual)):
                return Divergence(expected.index, "prompt", change, "code")
        if not change and (both := _in_one_protocol(expected, actual)):
            place = http_place(expected, "request")
            change = comparator.optional_change(both[0].request, both[1].request, place)
        return Divergence(expected.index, "model", change, "code") if change else None

    def rest_of_response(
        self, expected: Step, actual: Step, within: Within = IN_OUTPUT
    ) -> Change | None:
        both = _in_one_protocol(expected, actual)
        if not both or both[0].is_partial or both[1].is_partial:
            return None
        failed = expected if expected.error is not None else actual
        place = http_place(failed, "response", within)
        return self._comparator.optional_change(both[0].response, both[1].response, place)

    def _cut_off(self, expected: Step, actual: Step) -> Change | None:
        """An output that ended early is no whole decision, though its words so far are the same."""
        old, new = expected.model_call, actual.model_call
        assert old is not None and new is not None
        if old.cut_off_by == new.cut_off_by or expected.error is not None:
            return None
        if old.cut_off_by and new.cut_off_by and _evidence_of(expected) != _evidence_of(actual):
            return None  # One may only say that it is incomplete, and not why.
        shows_it = bool(old.finish_reason and new.finish_reason)
        if not shows_it and _evidence_of(expected) != _evidence_of(actual):
            self.not_compared.add(NotCompared.PATH("finish_reason"))
            return None
        if not shows_it and self._comparator.expected.manifest.format_version == 1:
            return None
        olds, news = (
            f"cut off by a {call.cut_off_by}" if call.cut_off_by else "ended by the model"
            for call in (old, new)
        )
        return self._comparator.label_change(olds, news, FINISH_REASON)

    def _comparer(self, expected: Step, actual: Step) -> MessageComparer:
        if _in_one_protocol(expected, actual) or not (expected.http or actual.http):
            return self._exact
        self.not_compared.add(NotCompared.ONE_SIDED())
        return self._loose

    def _name(self, expected: Step, actual: Step) -> Change | None:
        old, new = (step.http.model if step.http else step.name for step in (expected, actual))
        if (expected.http is None) != (actual.http is None) and same_model(old, new):
            return None
        if not (old and new) and not (expected.http and actual.http):
            return None
        return self._comparator.label_change(old, new, MODEL)

    def _params(self, expected: Step, actual: Step, seen_alike: bool) -> Change | None:
        old, new = (
            step.model_call.params if step.model_call else None for step in (expected, actual)
        )
        if old is None or new is None:
            return None
        if seen_alike or not (expected.http or actual.http or (old.readable and new.readable)):
            return self._comparator.change(old, new, PARAMS)
        if not (old.readable and new.readable):
            self.not_compared.add(Unseen.PARAMS())
            return None
        olds = read_params(without_field_order(old.value)) if expected.http else old.value
        news = read_params(without_field_order(new.value)) if actual.http else new.value
        self.not_compared.update(map(Unseen.PARAM, olds.keys() ^ news.keys()))
        shared = olds.keys() & news.keys()
        before, after = (content_of({name: side[name] for name in shared}) for side in (olds, news))
        return self._comparator.change(before, after, PARAMS)

    def _prompt(
        self, old: ModelCall, new: ModelCall, seen_alike: bool, messages: MessageComparer
    ) -> Change | None:
        change, same_text = None, True
        if old.prompt and new.prompt and not self._comparator.ignores(Place(IN_PROMPT)):
            change = messages.prompt_change(old.prompt, new.prompt)
            same_text = old.prompt.fingerprint() == new.prompt.fingerprint()
        if change is None and old.tools and new.tools and bool(old.prompt) == bool(new.prompt):
            change = messages.message_change(old.tools, new.tools, IN_TOOLS)
            same_text = same_text and old.tools.fingerprint() == new.tools.fingerprint()
        elif change is None and seen_alike and old.prompt and self._traced_alike():
            # The same instrumentor has shown that it records tools, so the other call had none.
            change = messages.message_change(old.tools or NO_TOOLS, new.tools or NO_TOOLS, IN_TOOLS)
        return self._with_ids(change, same_text, old.input_tokens, new.input_tokens, IN_PROMPT)

    def _other_choices(self, old: ModelCall, new: ModelCall, is_answer: bool) -> Change | None:
        """An agent that asks for several acts on any of them."""
        is_answer = is_answer and self._comparator.expected.given_answer is None
        decisive = {TOOL_CALL, OUTPUT_CALL, TEXT} if is_answer else {TOOL_CALL}
        olds, news = (
            [
                Message(
                    choice.role, tuple([part for part in choice.parts if part.type in decisive])
                )
                for choice in (call.output or ())[1:]
            ]
            for call in (old, new)
        )
        within = IN_ANSWER if is_answer else IN_OUTPUT
        pairs = zip_longest(olds, news, fillvalue=Message("assistant"))
        return next(
            filter(None, (self._loose.message_change(*pair, within) for pair in pairs)), None
        )

    def _traced_alike(self) -> bool:
        old, new = self._comparator.expected.manifest, self._comparator.actual.manifest
        return old.instrumentors == new.instrumentors

    def _output(self, expected: Step, actual: Step, within: Within) -> Change | None:
        old, new = expected.model_call, actual.model_call
        if old is None or new is None or old.output is None or new.output is None:
            return None
        messages = self._comparer(expected, actual)
        changes = (
            messages.message_change(*pair, within) for pair in zip_longest(old.said(), new.said())
        )
        change = next(filter(None, changes), None)
        # Ids that differ with the tool calls in them are reported at those calls' steps.
        same_text = _fingerprints(old.output) == _fingerprints(new.output)
        return self._with_ids(change, same_text, old.output_tokens, new.output_tokens, within)

    def _with_ids(
        self,
        change: Change | None,
        same_text: bool,
        old: Tokens | None,
        new: Tokens | None,
        within: Within,
    ) -> Change | None:
        """Prefer the model's own token. Ids of text that was masked or ignored say nothing."""
        place = Place(tuple((*path, "tokens") for path in within))
        if (
            old is None
            or new is None
            or (change is None and not same_text)
            or self._comparator.ignores(place)
        ):
            return change
        if not (old.ids.readable and new.ids.readable):
            return change or self._comparator.change(old.ids, new.ids, place)
        texts: list[list[str]] = [
            side.texts.value if side.texts and side.texts.readable else [] for side in (old, new)
        ]
        token = first_id((old.ids.value, new.ids.value), (texts[0], texts[1]))
        if token is None or (change is not None and self._comparator.masks):
            return change
        if change is not None:
            return replace(change, token=token)
        same = Excerpt("the same text, in other tokens")
        return Change(place.reported(), same, same, token, place.narrowest(), is_wording=True)


def is_same_so_far(expected: Step, actual: Step) -> bool:
    """Whether a stream was left before its end, and the other began with the same words."""
    if not (expected.is_partial or actual.is_partial):
        return False
    olds, news = (_pieces_so_far(step) for step in (expected, actual))
    return all(
        old.startswith(new) or new.startswith(old) for old, new in zip(olds, news, strict=False)
    )


def _has_begun_calls(call: ModelCall) -> bool:
    return any(choice.parts_of(BEGUN_CALL) for choice in call.output or ())


def _pieces_so_far(step: Step) -> list[str]:
    """Its text, and then each tool call. Arguments may be half of a JSON text."""
    said = step.model_call.output[0].parts if step.model_call and step.model_call.output else ()
    calls = [part for part in said if part.type in (TOOL_CALL, OUTPUT_CALL, BEGUN_CALL)]
    texts = [part.content.value if part.content.readable else "" for part in calls]
    texts = [
        text if isinstance(text, str) else json.dumps(text, ensure_ascii=False) if text else ""
        for text in texts
    ]
    named = (
        f"{part.name}({''.join(text.split())}" for part, text in zip(calls, texts, strict=True)
    )
    return [str(step.result or ""), *named]


def _in_one_protocol(expected: Step, actual: Step) -> tuple[Http, Http] | None:
    old, new = expected.http, actual.http
    return (old, new) if old and new and old.protocol == new.protocol else None


def _evidence_of(step: Step) -> tuple[bool, str]:
    return (True, step.http.protocol) if step.http else (False, step.instrumentor)


def _other_output_tool(old: ModelCall, new: ModelCall) -> Change | None:
    """Which of several output tools ends a run is a decision, whatever its arguments."""
    before, after = _output_tools(old), _output_tools(new)
    if not before or not after or before == after:
        return None
    expected, actual = (Excerpt(f"{name}(...)", 0, len(name)) for name in (before, after))
    return Change(("name",), expected, actual, Token(0, before, after))


def _output_tools(model_call: ModelCall) -> str:
    calls = (part for choice in model_call.output or () for part in choice.parts_of(OUTPUT_CALL))
    return ", ".join(call.name for call in calls)


def _fingerprints(messages: tuple[Message, ...]) -> list[str]:
    return [message.fingerprint() for message in messages]
