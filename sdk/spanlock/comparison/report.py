"""The report: short, safe on a terminal, and ending in the next command."""

from collections import Counter

from spanlock.comparison.difference import Divergence, Mover
from spanlock.comparison.effects import effects_of, has_own_answer
from spanlock.comparison.failures import outage_in
from spanlock.comparison.hints import Syntax, hints
from spanlock.comparison.outcome import Outcome
from spanlock.comparison.values import Excerpt, Token
from spanlock.comparison.writes import compared_writes, have_other_writes
from spanlock.run.display import as_json, at_most, counted, printable, shortened
from spanlock.run.manifest import Gap
from spanlock.run.paths import path_text
from spanlock.run.summary import paths_of, step_count

FORMAT_1_NOTE = (
    "A bundle of format 1 (from an older spanlock) holds only what instrumentors saw, and not "
    "the model's whole requests and responses. To check more, record it again."
)
_CONTEXT = 44  # Characters on each side of the differing word.
_MOST_GAPS = 4
_BOLD, _RED, _GREEN, _YELLOW, _REVERSE = "1", "31", "32", "33", "7"
_MOVERS: dict[Mover, str] = {
    "code": "the code or prompt (other input)",
    "model": "the model (same input, other output)",
    "tool": "a tool (same arguments, other result)",
}


def render(outcome: Outcome, syntax: Syntax, *, colour: bool = False, advice: bool = True) -> str:
    report = _Report(outcome, syntax, colour)
    if outcome.divergences:
        return "\n".join(report.divergence() + (report.advice() if advice else []))
    if not outcome.gaps:
        return "\n".join(report.match())
    lines = report.inconclusive(
        "no difference was found, but some of the run was not captured", outcome.gaps
    )
    return "\n".join(lines + (fixes(outcome.gaps) if advice else []))


def unfit_to_record(itself: Outcome, syntax: Syntax, *, colour: bool = False) -> str:
    """For a run that is inconclusive even when it is compared with itself."""
    gaps = [("this run", gap) for side, gap in itself.gaps if side == "actual"]
    headline = "nothing is recorded, as no later run could be checked against it"
    return "\n".join(_Report(itself, syntax, colour).inconclusive(headline, gaps) + fixes(gaps))


def _gap_lines(gaps: list[tuple[str, Gap]]) -> list[str]:
    """One line for each cause, with the steps that it touches."""
    causes: dict[tuple[str, str], dict[int | None, None]] = {}
    for run, gap in gaps:
        causes.setdefault((run, str(gap.reason)), {})[gap.step] = None
    lines = []
    for (run, reason), steps in list(causes.items())[:_MOST_GAPS]:
        numbers = [str(step) for step in steps if step is not None]
        listed = ", ".join(numbers[:5]) + (
            f" and {len(numbers) - 5} more" if len(numbers) > 5 else ""
        )
        where = f" at step{'s' if len(numbers) > 1 else ''} {listed}" if numbers else ""
        lines.append(f"  {f'{run}:':<10}{printable(reason)}{where}")
    if len(causes) > _MOST_GAPS:
        lines.append(f"  and {counted(len(causes) - _MOST_GAPS, 'more cause')}")
    return lines


def fixes(gaps: list[tuple[str, Gap]]) -> list[str]:
    return [f"Next: {fix}" for fix in dict.fromkeys(printable(gap.fix) for _, gap in gaps)]


class _Report:
    def __init__(self, outcome: Outcome, syntax: Syntax, colour: bool) -> None:
        self._outcome = outcome
        self._syntax = syntax
        self._colour = colour

    def match(self) -> list[str]:
        comparator = self._outcome.comparator
        mode = comparator.options.described_mode
        lines = [
            f"{self._paint('MATCH', _BOLD, _GREEN)} ({mode}): "
            f"{counted(step_count(comparator.expected), 'step')}"
        ]
        if comparator.options.mode == "effects":
            lines = [lines[0].rpartition(": ")[0] + f": {self._equal_effects()}"]
        if comparator.masks:
            lines.append(f"  masked: {printable(', '.join(map(str, comparator.masks)))}")
        if self._outcome.not_compared:
            lines.append(
                f"  not compared: {printable(', '.join(map(str, self._outcome.not_compared)))}"
            )
        if comparator.predates_the_wire and comparator.options.mode != "effects":
            lines.append(f"  {FORMAT_1_NOTE}")
        return lines + self._scope()

    def _equal_effects(self) -> str:
        comparator = self._outcome.comparator
        count = len(effects_of(comparator.actual, comparator.options, comparator.expected))
        count += len(compared_writes(comparator)[1])
        answers = has_own_answer(comparator.expected) or has_own_answer(comparator.actual)
        if not count:
            return f"neither run has an effect{', and the answers are equal' if answers else ''}"
        return counted(count, "effect") + (" and the answer" if answers else "")

    def inconclusive(self, headline: str, gaps: list[tuple[str, Gap]]) -> list[str]:
        outcome = self._outcome
        lines = [f"{self._paint('INCONCLUSIVE', _BOLD, _YELLOW)}: {headline}"]
        lines += _gap_lines(gaps) + self._scope()
        if (
            outcome.comparator.expected.steps
            and outcome.comparator.actual.steps
            and not outcome.comparator.doubts
            and not outage_in(outcome.comparator.actual)
        ):
            lines.append(f"To compare only what there is, add {self._syntax.structure_only}")
        return lines

    def divergence(self) -> list[str]:
        outcome = self._outcome
        first = outcome.divergences[0]
        change = first.change
        paths = paths_of(outcome.comparator.expected)
        agents = paths[first.step] if first.step < len(paths) else ()
        inside = f" (in {printable(' > '.join(agents))})" if agents and len({*paths}) > 1 else ""
        path = printable(first.path) + (
            "" if change.message is None else f" (message {change.message})"
        )
        by_effects = outcome.comparator.options.mode == "effects"
        lines = [
            self._paint(f"DIVERGENCE at step {first.step}", _BOLD, _RED)
            + inside
            + (f": {effect_line(first)}" if first.effect else ""),
            *([] if first.effect else [f"  level:    {first.level}"]),
            f"  expected: {self._excerpt(change.expected, _RED)}",
            f"  actual:   {self._excerpt(change.actual, _GREEN)}",
        ]
        if change.request:
            lines.append(f"  nearest recorded request: {printable(shortened(change.request, 160))}")
        if (token := change.token) is not None:
            lines.append(f"  token:    {path}, {_unit(token)} {token.index}: {token_text(token)}")
        elif first.level != "structure":
            lines.append(f"  field:    {path}")
        if by_effects:
            more = [*map(divergence_line, outcome.divergences[1:])]
            return lines + [f"  also:     {line}" for line in at_most(more, 5)] + self._scope()
        lines.append(f"  matched before: {counted(min(first.step, len(paths)), 'step')}")
        if rest := outcome.divergences[1:]:
            lines.append(f"  also changed: {_summary(first, rest)}")
        if (mover := outcome.moved_first) and (move := outcome.first_move):
            where = (
                ""
                if (move.step, move.level) == (first.step, first.level)
                else f", at step {move.step}, {printable(move.path)}"
            )
            lines.append(f"  changed first: {_MOVERS[mover]}{where}")
        if outcome.effects:
            named = [*dict.fromkeys(map(effect_line, outcome.effects))]
            lines.append(f"  effects:  {'; '.join(at_most(named, 3))}")
        elif outcome.ran_whole and have_other_writes(outcome.comparator):
            lines.append("  effects:  the same calls, but they write something else on the network")
        elif outcome.ran_whole:
            lines.append(
                f"  effects:  {'unchanged, as far as seen' if outcome.gaps else 'unchanged'}"
            )
        return lines + self._scope()

    def advice(self) -> list[str]:
        lines = map(printable, hints(self._outcome, self._syntax))
        return [
            *lines,
            f"If the change is intended: {self._paint(printable(self._syntax.accept), _BOLD)}",
        ]

    def _scope(self) -> list[str]:
        scope, comparator = self._outcome.scope, self._outcome.comparator
        on_gpu = any(
            run.manifest.scope.get("device") == "gpu"
            for run in (comparator.expected, comparator.actual)
        )
        return [f"  {printable(scope.report)}"] if on_gpu or scope.verdict == "mismatch" else []

    def _excerpt(self, excerpt: Excerpt, colour: str) -> str:
        text, start, end = excerpt.text, excerpt.start, excerpt.end
        word = shortened(text[start:end], 60)
        before, after = text[:start], text[end:]
        if len(text) > 3 * _CONTEXT:
            if len(before) > _CONTEXT + 3:
                before = "..." + _from_word_start(before[-_CONTEXT:])
            after = shortened(after, 2 * _CONTEXT - min(len(before), _CONTEXT))
        if word.isspace():
            word = word.replace(" ", "\N{MIDDLE DOT}")
        return printable(before) + self._paint(printable(word), _REVERSE, colour) + printable(after)

    def _paint(self, text: str, *codes: str) -> str:
        return f"\x1b[{';'.join(codes)}m{text}\x1b[0m" if self._colour and text else text


def _from_word_start(text: str) -> str:
    _, space, rest = text.partition(" ")
    return rest if space and len(rest) > _CONTEXT // 2 else text


def _unit(token: Token) -> str:
    if token.is_models_own:
        return "token"
    is_spacing = not f"{token.expected or ''}{token.actual or ''}".strip()
    return "white space before word" if is_spacing else "word"


def _summary(first: Divergence, rest: list[Divergence]) -> str:
    def same(other: Divergence) -> bool:
        return other.token is not None and (other.path, other.token) == (first.path, first.token)

    repeats = sum(map(same, rest))
    levels = Counter(found.level for found in rest if not same(found))
    nouns = {"structure": "added, missing or moved step", "model": "model setting"}
    parts = [
        counted(count, nouns.get(level, level)) if level != "answer" else "the answer"
        for level, count in levels.items()
    ]
    return ", ".join(([f"the same in {counted(repeats, 'later step')}"] if repeats else []) + parts)


def cause_line(outcome: Outcome) -> str:
    """Equal for failures that have one cause, in whichever test and step it shows."""
    if not outcome.divergences:
        return printable(str(outcome.gaps[0][1].reason))
    return divergence_line(outcome.divergences[0])


def divergence_line(found: Divergence) -> str:
    change = found.change
    if found.effect:
        return effect_line(found) + (f": {token_text(change.token)}" if change.token else "")
    if change.token is not None:
        return f"{place_line(found)}: {token_text(change.token)}"
    if change.sealed:
        return place_line(found)
    return printable(
        f"{found.level}: {shortened(change.expected.text, 60)} -> "
        f"{shortened(change.actual.text, 60)}"
    )


def effect_line(found: Divergence) -> str:
    """It holds no value, so any report may show it."""
    if found.effect == "crash":
        return "the agent crashed"
    field = f", {found.path}" if found.effect == "changed" else ""
    return printable(f"{found.effect} effect {found.name}{field}")


def place_line(found: Divergence) -> str:
    if found.effect:
        return effect_line(found)
    path = path_text(found.change.selector or found.change.path)
    return found.level if path == found.level else f"{found.level}, {printable(path)}"


def token_text(token: Token) -> str:
    def side(text: str | None, number: int | None) -> str:
        shown = "(nothing)" if text is None else printable(as_json(shortened(text, 60)))
        return shown if number is None else f"{shown} (id {number})"

    return f"{side(token.expected, token.expected_id)} -> {side(token.actual, token.actual_id)}"
