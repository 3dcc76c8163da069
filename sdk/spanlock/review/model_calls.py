"""Every change in what models were sent and what they said, wherever in the run that was."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from spanlock.comparison.comparator import Comparator
from spanlock.review.change import Change, Edit, Line, Section
from spanlock.review.edits import content_edits, joined, lone_edit, unequal_pairs
from spanlock.run import message as kinds
from spanlock.run.canonical import combine
from spanlock.run.content import Content, digest_or_empty
from spanlock.run.display import shortened
from spanlock.run.message import Message, Part, Prompt
from spanlock.run.places import (
    ANSWER,
    IN_ANSWER,
    IN_OUTPUT,
    IN_PROMPT,
    IN_TOOLS,
    PARAMS,
    Place,
    http_place,
    part_place,
)
from spanlock.run.run import Run
from spanlock.run.step import ModelCall, Step, arguments_of


class _Value(NamedTuple):
    subject: str
    content: Content
    place: Place


class ModelCalls:
    """One run's distinct values, in the order in which they first came."""

    def __init__(self, run: Run, comparator: Comparator) -> None:
        self._comparator = comparator
        self.models: dict[str, None] = {}
        self.agents = dict.fromkeys(" > ".join(step.path) for step in run.steps if step.path)
        self.fields: dict[str, dict[str, _Value]] = defaultdict(dict)
        self.tools: dict[str, dict[str, _Value]] = defaultdict(dict)
        self.offered: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
        """The names of the tools that each agent had."""
        self.prompts: dict[str, _Value] = {}
        self.answers: dict[str, _Value] = {}
        self.asides: dict[str, _Value] = {}
        self.results_sent: dict[str, Content] = {}
        self.echoes: dict[str, _Value] = {}
        """A turn and its results as a framework retells them in text, by what they tell of."""
        self.turns: list[tuple[int, int]] = []
        """For each call: how many parts of earlier turns it was sent, and how many it gave."""
        self._ids = {step.call_id for step in run.steps if step.call_id}
        self._produced = {step.returned.fingerprint() for step in run.steps if step.returned}
        self._said: Counter[str] = Counter()
        self._repeats: dict[Prompt, int] = {}
        self._seen: set[tuple[Message, tuple[str, ...]]] = set()
        self._calls = _calls_by_turn(run)
        self._askers: dict[Prompt, Step] = {}
        self._retold: dict[Prompt, Step] = {}
        for step in run.steps:
            if step.kind == "model" and step.model_call:
                self._request(step, step.model_call)
                self._output(step, step.model_call)
        if run.given_answer:
            self._note(self.answers, _Value("answer", run.given_answer, ANSWER))

    def _note(self, values: dict[str, _Value], value: _Value) -> None:
        if digest := self._comparator.digest(value.content, value.place):
            key = f"{value.subject} {digest}"
            if values is self.asides:  # A turn may repeat another's words.
                self._said[key] += 1
                key += f" {self._said[key]}"
            values.setdefault(key, value)

    def _note_part(self, values: dict[str, _Value], subject: str, part: Part, place: Place) -> None:
        self._note(values, _Value(subject, part.content, place))
        if part.details:
            self._note(values, _Value(f"{subject} (other fields)", part.details, place))

    def _request(self, step: Step, call: ModelCall) -> None:
        self.models[(step.http and step.http.model) or step.name] = None
        self._note(self.fields["params"], _Value("params", call.params or Content({}), PARAMS))
        if step.http:
            rest = _Value("request", step.http.request or Content({}), http_place(step, "request"))
            self._note(self.fields["request"], rest)
        offered = self.offered[step.path]
        if call.tools and (call.tools, step.path) not in self._seen:
            self._seen.add((call.tools, step.path))
            for part in call.tools.parts:
                if not self._comparator.ignores(place := part_place(IN_TOOLS, "", part)):
                    offered[part.name] = None
                    self._note_part(self.tools[part.name], f"tools.{part.name}", part, place)
        for link in call.prompt.links_beyond(self._repeats) if call.prompt else ():
            earlier = self._repeats[link.earlier] if link.earlier else 0
            self._repeats[link] = earlier + self._message(link.message, self._source(link))
        if call.prompt:
            self._askers[call.prompt] = step

    def _source(self, link: Prompt) -> str:
        """Of a message that may retell the turn before it: a digest of what it follows from."""
        message = link.message
        if link.earlier is None or any(part.type != kinds.TEXT for part in message.parts):
            return ""
        if message.role == "assistant" and (asker := self._askers.get(link.earlier)):
            said = asker.model_call.texts() if asker.model_call else []
            if asker.index not in self._calls and not _begins_with(message, said):
                return ""
            self._retold[link] = asker
            calls = self._calls.get(asker.index, [])
            return _digest("turn", *said, *map(arguments_of, calls))
        if (asker := self._retold.get(link.earlier)) and (
            calls := self._calls.get(asker.index, [])
        ):
            results = (call.returned for call in calls)
            return _digest(self._source(link.earlier), *results)
        return ""

    def _message(self, message: Message, source: str) -> int:
        """Gives the number of its parts that only repeat an output or a result."""
        repeats = 0
        for position, part in enumerate(message.parts):
            is_passed_on = message.role in ("assistant", "tool")
            if part.type == kinds.TOOL_RESULT and part.id in self._ids:
                self.results_sent[part.id] = part.content
                repeats += 1
            elif is_passed_on and part.content.fingerprint() in self._produced:
                repeats += 1
            else:
                subject = " ".join(filter(None, (f"prompt.{message.role}", message.name)))
                place = part_place(IN_PROMPT, message.role, part)
                if source and not position:
                    self.echoes.setdefault(source, _Value(subject, part.content, place))
                    repeats += 1
                else:
                    self._note_part(self.prompts, _with_kind(subject, part), part, place)
        return repeats

    def _output(self, step: Step, call: ModelCall) -> None:
        parts = [part for choice in call.output or () for part in choice.parts]
        self._produced.update(part.content.fingerprint() for part in parts)
        self.turns.append((self._repeats[call.prompt] if call.prompt else 0, len(parts)))
        if step.is_partial:  # How much had come is luck.
            return
        within = IN_OUTPUT if call.requests() else IN_ANSWER
        is_an_answer = within is IN_ANSWER and step.index not in self._calls
        for choice in call.said():
            for part in choice.parts:
                place = part_place(within, choice.role, part)
                if is_an_answer and part.type in (kinds.TEXT, kinds.OUTPUT_CALL):
                    self._note_part(self.answers, f"answer {part.name}".rstrip(), part, place)
                else:
                    self._note_part(self.asides, _with_kind("output", part), part, place)
        if step.http and step.http.response:
            place = http_place(step, "response", within)
            self._note(self.fields["response"], _Value("response", step.http.response, place))


def model_changes(comparator: Comparator, old: ModelCalls, new: ModelCalls) -> Iterator[Change]:
    yield from _in_sequence(comparator, "answer", old.answers, new.answers)
    if comparator.same_instrumentors:
        yield from _of_names(
            "decision", "The agents that take part changed", old.agents, new.agents
        )
    if not comparator.ignores(Place((("model",),))):
        yield from _of_names("input", "The model changed", old.models, new.models)
    yield from _in_sequence(comparator, "input", old.prompts, new.prompts)
    for source, echo in old.echoes.items():
        if source in new.echoes:  # Otherwise what it follows from is listed.
            yield from _of_values(comparator, "input", echo, new.echoes[source])
    yield from _of_tools(comparator, old, new)
    for field in sorted(old.fields.keys() & new.fields.keys()):
        section: Section = "other" if field == "response" else "input"
        yield from _of_field(comparator, section, old.fields[field], new.fields[field])
    gave_alike = [gave for _, gave in old.turns] == [gave for _, gave in new.turns]
    if gave_alike and old.turns != new.turns:
        more = "more" if sum(map(sum, new.turns)) > sum(map(sum, old.turns)) else "less"
        yield Change("input", "", f"The model is sent {more} of the earlier turns")
    yield from _in_sequence(comparator, "other", old.asides, new.asides)


def _calls_by_turn(run: Run) -> dict[int, list[Step]]:
    """By model step. A call that no message asks for is of the turn before it, as in ReAct."""
    calls: dict[int, list[Step]] = {}
    latest: dict[object, int] = {}
    for step in run.steps:
        if step.kind == "model":
            latest[step.parent, step.lanes] = step.index
        elif step.kind == "tool" and step.name not in run.manifest.answer_tools:
            turn = latest.get((step.parent, step.lanes)) if step.cause is None else step.cause
            if turn is not None and (step.cause is not None or turn != run.answer_step):
                calls.setdefault(turn, []).append(step)
    return calls


def _begins_with(message: Message, said: Sequence[Content]) -> bool:
    told = message.parts[0].content if message.parts else None
    if told is None or not (told.readable and said and said[0].readable):
        return False
    return str(told.value).startswith(str(said[0].value).strip())


def _digest(start: str, *contents: Content | None) -> str:
    return combine(start, *map(digest_or_empty, contents))


def _with_kind(subject: str, part: Part) -> str:
    if part.type == kinds.TEXT:
        return subject
    return f"{subject} ({' '.join(filter(None, (part.type.replace('_', ' '), part.name)))})"


def _in_sequence(
    comparator: Comparator, section: Section, olds: dict[str, _Value], news: dict[str, _Value]
) -> Iterator[Change]:
    """Each value is held to the one of its subject that took its place."""
    if olds.keys() == news.keys():
        if section == "input" and [*olds] != [*news]:
            yield Change(section, "", "The prompt's messages come in another order")
        return
    for subject in dict.fromkeys(value.subject for value in (*olds.values(), *news.values())):
        keys = [[key for key in side if side[key].subject == subject] for side in (olds, news)]
        for before, after in unequal_pairs(*keys):
            old = None if before is None or keys[0][before] in news else olds[keys[0][before]]
            new = None if after is None or keys[1][after] in olds else news[keys[1][after]]
            yield from _of_values(comparator, section, old, new)


def _of_values(
    comparator: Comparator, section: Section, old: _Value | None, new: _Value | None
) -> Iterator[Change]:
    if old and new:
        edits = content_edits(comparator, old.content, new.content, old.place)
        # Each edit of an input stands alone, so that tests which share one are listed under it.
        for edit in edits if section == "input" or not edits else [joined(edits)]:
            yield Change(section, old.subject, "changed", edit)
    elif old:
        yield Change(section, old.subject, "is gone", lone_edit(comparator, "-", *old[1:]))
    elif new:
        yield Change(section, new.subject, "is new", lone_edit(comparator, "+", *new[1:]))


def _of_field(
    comparator: Comparator, section: Section, olds: dict[str, _Value], news: dict[str, _Value]
) -> Iterator[Change]:
    """A call that has no counterpart is held to the other run's first."""
    gone = [value for key, value in olds.items() if key not in news]
    come = [value for key, value in news.items() if key not in olds]
    for old, new in zip_longest(gone, come) if olds and news else ():
        if (old and new) or section == "input":
            sides = old or next(iter(olds.values())), new or next(iter(news.values()))
            yield from _of_values(comparator, section, *sides)


def _of_tools(comparator: Comparator, old: ModelCalls, new: ModelCalls) -> Iterator[Change]:
    if not (old.models and new.models):
        return
    for name in {**old.tools, **new.tools}:
        yield from _in_sequence(
            comparator, "input", old.tools.get(name, {}), new.tools.get(name, {})
        )
    shared = old.tools.keys() & new.tools.keys()
    for agent in sorted(old.offered.keys() & new.offered.keys()):
        olds, news = ([name for name in run.offered[agent] if name in shared] for run in (old, new))
        if olds != news:
            verb = "is offered other tools" if agent else "The tools on offer changed"
            verb = "The tools come in another order" if {*olds} == {*news} else verb
            subject = "" if {*olds} == {*news} else " > ".join(agent)
            yield Change("input", subject, verb, _list_edit(olds, news))


def _of_names(
    section: Section, verb: str, olds: Iterable[str], news: Iterable[str]
) -> Iterator[Change]:
    if (before := sorted(olds)) != (after := sorted(news)):
        yield Change(section, "", verb, _list_edit(before, after))


def _list_edit(olds: Sequence[str], news: Sequence[str]) -> Edit:
    before, after = (", ".join(names) or "(none)" for names in (olds, news))
    lines = Line("-", shortened(before, 300)), Line("+", shortened(after, 300))
    return Edit(lines, combine(before, after))
