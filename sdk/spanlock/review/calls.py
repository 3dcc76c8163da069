"""Every change in what was called: tools, retrievals, blocks and HTTP exchanges."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import chain

from spanlock.comparison.comparator import Comparator, could_show
from spanlock.comparison.effects import may_be_effect
from spanlock.comparison.failures import has_failed
from spanlock.comparison.network import compared_exchanges, other_order
from spanlock.comparison.steps import other_pause
from spanlock.comparison.writes import compared_writes, path_in
from spanlock.review.change import Change, Edit, Line, Section, Sign
from spanlock.review.edits import content_edits, joined, value_edits, whole_edit
from spanlock.run.canonical import Json, combine
from spanlock.run.content import Content, visible
from spanlock.run.display import as_json, call_text, shortened, step_text
from spanlock.run.places import Place, extra_place, http_place, place_in
from spanlock.run.run import Run
from spanlock.run.step import APPROVAL, Step, arguments_of

_WHOLE_CALL = 120  # Up to this many characters, a changed call is shown whole.
_MOST_CANDIDATES = 50


class CallChanges:
    def __init__(self, comparator: Comparator) -> None:
        self._comparator = comparator
        old, new = comparator.expected, comparator.actual
        self._olds, self._news = self._calls_in(old, new), self._calls_in(new, old)
        self._partners = self._paired()
        self._compared_writes = {*chain(*compared_writes(comparator))}

    def changes(
        self, sent: tuple[Mapping[str, Content], Mapping[str, Content]]
    ) -> Iterator[Change]:
        """`sent` has each run's results as the model was sent them, by their calls' ids."""
        alike = []
        for old in self._olds:
            if (new := self._partners.get(old)) is None:
                yield self._lone(old, "-", "is no longer called")
            elif decided := [
                *self._other_arguments(old, new),
                *self._other_fate(old, new),
                *self._other_pause(old, new),
            ]:
                yield from decided
            else:
                alike.append((old, new))
                yield from self._other_result(
                    old, new, sent[0].get(old.call_id), sent[1].get(new.call_id)
                )
                yield from self._other_question(old, new)
        taken = set(self._partners.values())
        known = {self._asked(old) for old in self._olds} if len(taken) < len(self._news) else ()
        for new in self._news:
            if new not in taken:
                is_repeat = self._asked(new) in known
                yield self._lone(new, "+", "is called once more" if is_repeat else "is now called")
        yield from self._other_order(alike)
        yield from self._other_order_of_requests()

    def _calls_in(self, run: Run, other: Run) -> list[Step]:
        calls = [step for step in run.steps if step.kind != "model" and could_show(step, other)]
        if other.manifest.wire:
            calls += [exchange for exchange in run.exchanges if not exchange.is_on_network]
        return calls + (compared_exchanges(self._comparator, run) if other.manifest.network else [])

    def _paired(self) -> dict[Step, Step]:
        """Equal calls first, and then each with the likest of its name."""
        partners: dict[Step, Step] = {}
        keys: list[Callable[[Step], Hashable]] = [
            lambda step: step.fingerprint,
            lambda step: (self._asked(step), _fate(step)),
            self._asked,
            lambda step: (step.kind, _subject(step), path_in(self._data(step))),
            lambda step: (step.kind, _subject(step)),
        ]
        for key in keys:
            if len(partners) in (len(self._olds), len(self._news)):
                break
            free: dict[Hashable, list[Step]] = defaultdict(list)
            taken = set(partners.values())
            for new in self._news:
                if new not in taken:
                    free[key(new)].append(new)
            for old in self._olds:
                if old not in partners and (queue := free.get(key(old))):
                    partners[old] = self._likest(old, queue) if key in keys[-2:] else queue[0]
                    queue.remove(partners[old])
        return partners

    def _likest(self, old: Step, news: list[Step]) -> Step:
        def distance(new: Step) -> int:
            return len([*value_edits(self._data(old), self._data(new))])

        return min(news[:_MOST_CANDIDATES], key=distance) if len(news) > 1 else news[0]

    def _asked(self, step: Step) -> Hashable:
        return step.kind, step.name, self._comparator.digest(*_arguments(step))

    def _data(self, step: Step) -> Json:
        args, place = _arguments(step)
        return self._comparator.data(args, place) if args and args.readable else None

    def _text(self, step: Step) -> str:
        if (data := self._data(step)) is None or step.kind == "exchange":
            body = data.get("body") if step.is_on_network and isinstance(data, dict) else data
            return step_text(step) + ("" if body is None else call_text(" ", body))
        return call_text(step.name, data)

    def _section(self, *steps: Step) -> Section:
        comparator = self._comparator
        runs = comparator.expected, comparator.actual
        if any(may_be_effect(s, comparator.options, *runs) and not has_failed(s) for s in steps):
            return "effect"
        if any(map(self._writes, steps)):
            return "effect"
        return "input" if steps[0].kind == "embedding" else "decision"

    def _writes(self, step: Step) -> bool:
        """A request that may change something, made by a tool that may."""
        comparator = self._comparator
        if not step.is_on_network or step.parent is None or step.error is not None:
            return step in self._compared_writes
        runs = comparator.expected, comparator.actual
        tool = runs[step not in self._olds].steps[step.parent]
        return bool(step.http and step.http.writes) and may_be_effect(
            tool, comparator.options, *runs
        )

    def _lone(self, step: Step, sign: Sign, verb: str) -> Change:
        data, fate = self._data(step), _fate(step)
        text = self._text(step) + (note := f", which {fate}" if fate else "")
        edit = whole_edit(sign, text, " ".join(sorted(data)) if isinstance(data, dict) else "")
        key = combine(edit.key, self._comparator.digest(*_arguments(step)))
        lines = edit.lines
        if lines[0].text != text and isinstance(data, dict):  # No argument is cut off for another.
            texts = [f"{step.name}(", *(f"  {name}={as_json(data[name])}" for name in sorted(data))]
            lines = tuple(whole_edit(sign, one).lines[0] for one in (*texts, f"){note}"))
        # Other requests to the same host may be as they were.
        subject = _subject(step) + (path_in(data) if step.is_on_network else "")
        return Change(self._section(step), subject, verb, Edit(lines, key, edit.field))

    def _other_arguments(self, old: Step, new: Step) -> Iterator[Change]:
        if old.fingerprint == new.fingerprint:
            return
        (before, place), (after, _) = _arguments(old), _arguments(new)
        for sides, verb in (
            ((before, after), "is called with other arguments"),
            ((visible(old.executed), visible(new.executed)), "runs with other arguments"),
        ):
            if sides[0] and sides[1]:
                edits = content_edits(self._comparator, sides[0], sides[1], place)
                if edits:
                    edit = self._in_its_call(joined(edits), old, new)
                    yield Change(self._section(old, new), _subject(old), verb, edit)
                    return

    def _in_its_call(self, edit: Edit, old: Step, new: Step) -> Edit:
        """The arguments that stayed say which call this is, but are no part of the change."""
        texts = self._text(old), self._text(new)
        if self._data(old) is None:
            digests = (self._comparator.digest(*_arguments(step)) for step in (old, new))
            return Edit(edit.lines, combine(*digests))
        if texts[0] == texts[1] or max(map(len, texts)) > _WHOLE_CALL:
            return Edit((Line(" ", shortened(texts[1])), *edit.lines), edit.key, edit.field)
        whole = joined([*value_edits(*texts)]).lines
        marks = [(line.start, line.end) for line in whole if line.text in texts]
        spans = marks if len(marks) == len(whole) == 2 else [(0, 0)] * 2
        lines = Line("-", texts[0], *spans[0]), Line("+", texts[1], *spans[1])
        return Edit(lines, edit.key, edit.field)

    def _other_fate(self, old: Step, new: Step) -> Iterator[Change]:
        before, after = _fate(old), _fate(new)
        if before != after and not self._comparator.ignores(place_in(old, "error")):
            lines = (
                Line(" ", shortened(self._text(new), _WHOLE_CALL)),
                Line("-", before or "succeeds"),
                Line("+", after or "succeeds"),
            )
            edit = Edit(lines, combine(before, after))
            yield Change(self._section(old, new), _subject(old), "ends in another way", edit)

    def _other_pause(self, old: Step, new: Step) -> Iterator[Change]:
        if other_pause(self._comparator, old, new):
            verb = f"{'now' if new.paused else 'no longer'} pauses for a person"
            edit = Edit((Line(" ", shortened(self._text(new), _WHOLE_CALL)),))
            yield Change(self._section(old, new), old.name, verb, edit)

    def _other_question(self, old: Step, new: Step) -> Iterator[Change]:
        before, after = ((step.extras or {}).get(APPROVAL) for step in (old, new))
        place = extra_place(old, APPROVAL)
        if before and after and (edits := content_edits(self._comparator, before, after, place)):
            yield Change("decision", old.name, "shows the person something else", joined(edits))

    def _other_result(self, old: Step, new: Step, *sent: Content | None) -> Iterator[Change]:
        if old.is_partial or new.is_partial:
            return
        sides, place = (old.returned, new.returned), place_in(old, "result")
        if old.kind == "exchange" and old.http and new.http:
            sides, place = (old.http.response, new.http.response), http_place(old, "response")
        for (before, after), verb in (
            (sides, "returns something else"),
            (sent, "has its result put to the model in another form"),
        ):
            if (
                before
                and after
                and (edits := content_edits(self._comparator, before, after, place))
            ):
                yield Change("input", _subject(old), verb, joined(edits))
                return

    def _other_order(self, pairs: list[tuple[Step, Step]]) -> Iterator[Change]:
        """Of calls that waited for each other in both runs."""
        free = self._comparator.options.unordered_names
        latest: dict[Hashable, tuple[Step, Step]] = {}
        for old, new in pairs:
            if old.kind == "exchange" or old.name in free:
                continue
            first, twin = latest.setdefault((old.parent, old.lanes), (old, new))
            if new.index >= twin.index:
                latest[old.parent, old.lanes] = old, new
            elif (
                _waited(first, old)
                and _waited(new, twin)
                and self._asked(first) != self._asked(old)
            ):
                one, other = first.name, old.name
                if one == other:
                    one, other = (shortened(self._text(step)) for step in (first, old))
                lines = Line("-", f"{one}, then {other}"), Line("+", f"{other}, then {one}")
                yield Change("decision", old.name, "is called earlier", Edit(lines, one))

    def _other_order_of_requests(self) -> Iterator[Change]:
        partners = {old: new for old, new in self._partners.items() if old.is_on_network}
        for found in other_order(self._comparator, partners):
            before, after = found.change.expected.text, found.change.actual.text
            edit = Edit((Line("-", before), Line("+", after)), before)
            yield Change("decision", "", "Requests on the network come in another order", edit)


def _waited(early: Step, late: Step) -> bool:
    is_one_turn = early.cause is not None and early.cause == late.cause
    return not is_one_turn and early.lanes == late.lanes and early.end <= late.start


def _arguments(step: Step) -> tuple[Content | None, Place]:
    if step.kind == "exchange" and step.http:
        return step.http.request, http_place(step, "request")
    return arguments_of(step), place_in(step, "args")


def _subject(step: Step) -> str:
    sent = step.http.request.data if step.http and step.http.request else None
    has_method = step.is_on_network and isinstance(sent, dict)
    return f"{sent.get('method')} {step.name}" if has_method and sent else step.name


def _fate(step: Step) -> str:
    if step.unreached == "declined":
        return "is turned down"
    if step.error is not None:
        return f"fails with {step.error}"
    is_open = step.evidence == "requested" and not step.hosted
    return "is never run, or not seen to" if is_open else ""
