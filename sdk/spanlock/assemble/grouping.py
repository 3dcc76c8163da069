"""Which traces are one run: those that share a call, or answer each other's tool calls."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from spanlock.assemble.merge_spans import CLOCK_SLACK, is_a_call
from spanlock.assemble.same_call import Traits, agreement, traits_of
from spanlock.dialects.call import Call
from spanlock.run.message import TOOL_CALL, TOOL_RESULT

_LOOK_BACK = 256  # How many calls that began earlier may still enclose a lone one.
_LONGEST_STREAM = 600 * 10**9


class _Mark(Struct, gc=False):
    """The little that grouping must remember of a call."""

    trace: str
    start: int
    end: int
    traits: Traits


class _Request(Struct, gc=False):
    trace: str
    start: int
    prompt: str


class _Half(NamedTuple):
    start: int
    is_response: bool
    trace: str


class JoinKeys(Struct, gc=False):
    """All that could join one trace to others. It holds none of the trace's content."""

    marks: list[_Mark] = []
    lone: list[_Mark] = []
    halves: list[tuple[str, _Half]] = []
    requests: list[tuple[str, _Request]] = []
    answers: list[tuple[str, _Request]] = []


def join_keys_of(trace: str, calls: Iterable[Call]) -> JoinKeys:
    join_keys, calls = JoinKeys(), list(calls)
    steps = sorted(
        (call for call in calls if call.is_step and is_a_call(call)), key=lambda call: call.start
    )
    step_ids = {call.span_id for call in steps}
    asked: set[str] = set()
    for call in steps:
        join_keys.marks.append(mark := _Mark(trace, call.start, call.end, traits_of(call)))
        if not call.parent_id or (len(step_ids) == len(calls) and call.parent_id not in step_ids):
            join_keys.lone.append(mark)
        if call.prompt and _may_be_a_half(call):
            half = _Half(call.start, call.output is not None, trace)
            join_keys.halves.append((call.prompt.fingerprint(), half))
        for call_id, prompt in _answered(call):
            if call_id not in asked:
                join_keys.answers.append((call_id, _Request(trace, call.start, prompt)))
        for request in call.output[0].parts_of(TOOL_CALL) if call.output else ():
            asked.add(request.id)
            prompt = call.prompt.fingerprint() if call.prompt else ""
            join_keys.requests.append((request.id, _Request(trace, call.start, prompt)))
    return join_keys


class TraceGroups:
    """Takes traces one at a time, and keeps only what could join them."""

    def __init__(self) -> None:
        self._leaders: dict[str, str] = {}
        self._labels: dict[Hashable, str] = {}
        self._marks: dict[tuple[str, str], list[_Mark]] = defaultdict(list)
        self._lone: list[_Mark] = []
        self._requests: dict[str, list[_Request]] = defaultdict(list)
        self._answers: list[tuple[str, _Request]] = []
        self._halves: dict[str, list[_Half]] = defaultdict(list)
        """By their prompt."""

    def add(self, trace: str, calls: Iterable[Call], labels: Iterable[Hashable] = ()) -> None:
        """Traces that share a label, such as a conversation id, are joined too."""
        self._leaders.setdefault(trace, trace)
        for label in labels:
            self._join(trace, self._labels.setdefault(label, trace))
        self.add_join_keys(join_keys_of(trace, calls))

    def add_join_keys(self, join_keys: JoinKeys) -> None:
        """Of a trace that has been added, with no calls."""
        for mark in join_keys.marks:
            self._marks[mark.traits.kind, mark.traits.instrumentor].append(mark)
        for prompt, half in join_keys.halves:
            self._halves[prompt].append(half)
        for call_id, request in join_keys.requests:
            self._requests[call_id].append(request)
        self._lone += join_keys.lone
        self._answers += join_keys.answers

    def groups(self) -> list[list[str]]:
        self._join_answers()
        self._join_halves()
        self._join_doubles()
        members: dict[str, list[str]] = defaultdict(list)
        for trace in self._leaders:
            members[self._leader(trace)].append(trace)
        return list(members.values())

    def _join_answers(self) -> None:
        for requests in self._requests.values():
            requests.sort(key=lambda request: request.start)
        for call_id, answer in self._answers:
            requests = self._requests.get(call_id, [])
            end = bisect_right(requests, answer.start, key=lambda request: request.start)
            earlier = requests[max(0, end - _LOOK_BACK) : end][::-1]
            if earlier:  # Ids repeat, so the same conversation comes before the nearest.
                asker = next((item for item in earlier if item.prompt == answer.prompt), earlier[0])
                self._join(answer.trace, asker.trace)

    def _join_halves(self) -> None:
        for halves in self._halves.values():
            waiting: deque[_Half] = deque()
            for half in sorted(halves):
                while waiting and waiting[0].start < half.start - _LONGEST_STREAM:
                    waiting.popleft()
                if not half.is_response:
                    waiting.append(half)
                elif waiting:
                    self._join(half.trace, waiting.popleft().trace)

    def _join_doubles(self) -> None:
        """An instrumentor that misses the current span makes a trace of its own for each call."""
        for marks in self._marks.values():
            marks.sort(key=lambda mark: mark.start)
        for lone in self._lone:
            for (kind, instrumentor), marks in self._marks.items():
                if kind != lone.traits.kind or instrumentor == lone.traits.instrumentor:
                    continue
                end = bisect_right(marks, lone.start + CLOCK_SLACK, key=lambda mark: mark.start)
                fits = [
                    (agreement(mark.traits, lone.traits), (mark.start - mark.end), mark.trace)
                    for mark in marks[max(0, end - _LOOK_BACK) : end]
                    if mark.end + CLOCK_SLACK >= lone.end and mark.end > lone.start
                ]
                if fits and max(fits)[0] >= 0:
                    self._join(lone.trace, max(fits)[2])

    def _leader(self, trace: str) -> str:
        while (above := self._leaders[trace]) != trace:
            self._leaders[trace] = self._leaders[above]
            trace = above
        return trace

    def _join(self, one: str, other: str) -> None:
        self._leaders[self._leader(one)] = self._leader(other)


def group_calls(calls: Iterable[Call]) -> list[list[Call]]:
    """The calls of each run."""
    by_trace: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        by_trace[call.trace_id].append(call)
    groups = TraceGroups()
    for trace, members in by_trace.items():
        groups.add(trace, members)
    return [[call for trace in traces for call in by_trace[trace]] for traces in groups.groups()]


def _answered(call: Call) -> Iterator[tuple[str, str]]:
    """The ids of the requests that a call answers, each with the prompt that led to it."""
    if call.kind == "tool" and call.call_id:
        yield call.call_id, ""
    ids: list[str] = []
    asked_with = ""
    for link in call.prompt.backwards() if call.prompt else ():
        if link.message.role == "assistant":
            asked_with = link.earlier.fingerprint() if link.earlier else ""
            break
        ids += [part.id for part in link.message.parts_of(TOOL_RESULT) if part.id]
    yield from ((call_id, asked_with) for call_id in ids)


def _may_be_a_half(call: Call) -> bool:
    """A streamed call may be a trace for its request, and later an instant for its response."""
    is_alone = not call.parent_id and call.error is None
    return is_alone and (call.output is None or call.start == call.end)
