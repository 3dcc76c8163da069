"""Choosing the recorded call that a request repeats, by the whole request."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial

from spanlock.comparison.difference import Divergence
from spanlock.comparison.messages import MessageComparer
from spanlock.comparison.steps import StepComparer
from spanlock.pin.journal import Journal, running_inside
from spanlock.run.message import NO_TOOLS, Prompt, last_results
from spanlock.run.places import IN_TOOLS, MODEL, PARAMS, http_place, place_in
from spanlock.run.run import calls_of
from spanlock.run.step import Step, prompt_of


class CallMatcher:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._comparator = journal.comparator
        self._messages = MessageComparer(self._comparator)
        self._comparer = StepComparer(self._comparator, strict=True)
        self._keys: dict[Step, Hashable] = {}
        self._tools_digest = cache(partial(self._messages.message_digest, within=IN_TOOLS))
        calls = (
            call
            for call in calls_of(self._comparator.expected)
            if call.http and not call.is_on_network
        )
        self.waiting = dict.fromkeys(sorted(calls, key=lambda call: call.start))
        """The recorded calls that have a reply left to give."""
        self._by_key: dict[Hashable, list[Step]] = defaultdict(list)
        for call in self.waiting:
            self._by_key[self.key(call)].append(call)

    def key(self, call: Step) -> Hashable:
        """Equal for two requests that this replay holds equal."""
        if call not in self._keys:
            self._keys[call] = self._key(call)
        return self._keys[call]

    def _key(self, call: Step) -> Hashable:
        comparator, http, asked = self._comparator, call.http, call.model_call
        assert http is not None
        return (
            http.protocol or call.name,
            "" if comparator.ignores(MODEL) else http.model,
            comparator.digest(http.request, http_place(call, "request")),
            comparator.digest(call.executed, place_in(call, "args")),
            asked and comparator.digest(asked.params, PARAMS),
            asked and self._tools_digest(asked.tools or NO_TOOLS),
            asked and asked.prompt and self._messages.prompt_digest(asked.prompt),
        )

    def keyed(self, request: Step) -> list[Step]:
        return [call for call in self._by_key.get(self.key(request), ()) if call in self.waiting]

    def equal(self, request: Step) -> list[Step]:
        """A key misses another protocol, and a value that only the recording has scrubbed."""
        return self.keyed(request) or [
            call for call in self.alike(request) if self.difference(call, request) is None
        ]

    def is_repeated(self, call: Step) -> bool:
        """Whether the same request was recorded again."""
        return any(
            other is not call and other in self.waiting for other in self._by_key[self.key(call)]
        )

    def alike(self, request: Step) -> list[Step]:
        return [
            call
            for call in self.waiting
            if call.kind == request.kind and (call.kind != "exchange" or call.name == request.name)
        ]

    def difference(self, call: Step, request: Step) -> Divergence | None:
        found = self._comparer.request_divergence(call, request)
        if found is None:
            self._journal.unchecked |= self._comparer.not_compared
        return found

    def best(self, calls: Sequence[Step], request: Step) -> Step:
        """Of calls that all fit, or of which none does. The same request twice is told by turn."""
        if len(calls) == 1:
            return calls[0]
        assert request.http is not None
        prompt, inside, refers_to = prompt_of(request), running_inside.get(), request.http.refers_to
        ids = _result_ids(prompt)
        tests: Sequence[Callable[[Step], object]] = (
            lambda call: call.http and call.http.refers_to == refers_to,
            lambda call: self._digest(prompt_of(call)) == self._digest(prompt),
            lambda call: ids & _result_ids(prompt_of(call)),
            lambda call: self._tool_around(call) == (inside and inside.index),
            lambda call: call.cause is None or call.cause in self._journal.served,
            lambda call: _turns(prompt_of(call)) == _turns(prompt),
            lambda call: self._question(prompt_of(call)) == self._question(prompt),
            lambda call: self._opening(prompt_of(call)) == self._opening(prompt),
        )
        for test in tests:
            if len(calls) > 1:
                calls = [*filter(test, calls)] or calls
        return calls[0]

    def _digest(self, prompt: Prompt | None) -> str:
        return self._messages.prompt_digest(prompt) if prompt else ""

    def _question(self, prompt: Prompt | None) -> str:
        links = prompt.backwards() if prompt else ()
        return next(
            (link.message.fingerprint() for link in links if link.message.role == "user"), ""
        )

    def _opening(self, prompt: Prompt | None) -> str:
        return self._digest([*prompt.backwards()][-1] if prompt else None)

    def _tool_around(self, call: Step) -> int | None:
        steps = self._journal.run.steps
        while call.parent is not None:
            call = steps[call.parent]
            if call.kind == "tool":
                return call.index
        return None


def _result_ids(prompt: Prompt | None) -> set[str]:
    return {part.id for part in last_results(prompt)} - {""}


def _turns(prompt: Prompt | None) -> int:
    return sum(link.message.role == "assistant" for link in prompt.backwards()) if prompt else 0
