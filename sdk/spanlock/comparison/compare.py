"""Two runs in, a verdict out."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from spanlock.comparison.comparator import Comparator
from spanlock.comparison.difference import Divergence
from spanlock.comparison.effects import (
    EffectNotice,
    effects_of,
    has_own_answer,
    judge_effects,
    may_be_effect,
)
from spanlock.comparison.failures import crash_of, has_failed
from spanlock.comparison.network import compared_exchanges, credential_paths
from spanlock.comparison.options import Mode, Names, Options, Unordered, parse_options
from spanlock.comparison.outcome import Outcome
from spanlock.comparison.result import Comparison
from spanlock.comparison.tails import Findings, findings
from spanlock.comparison.tree import StepHasher, Tree
from spanlock.comparison.writes import compared_writes
from spanlock.dialects.table import NOTHING_TRACED
from spanlock.environment import warn_once
from spanlock.errors import SpanlockError
from spanlock.run.canonical import combine
from spanlock.run.manifest import ANY_STEP, Gap, unseen_steps
from spanlock.run.masks import MaskSpec
from spanlock.run.notices import Cause, NotCompared, Notice, Unseen
from spanlock.run.places import ANSWER, IN_ANSWER, IN_OUTPUT, Place, place_in
from spanlock.run.privacy.alike import numbered_values, secret_warning
from spanlock.run.run import Run, answer_content
from spanlock.run.summary import exchange_names, is_empty, step_count, steps_digest
from spanlock.scope.verdict import ScopeCheck, compare_scopes

_MAY_BE_DECISIONS = (
    Unseen.UNANSWERED_REQUESTS,
    Unseen.EARLIER_CHUNKS,
    Unseen.PART_OF_INPUT,
    Unseen.PART_OF_ANSWER,
)


def compare(
    expected: Run,
    actual: Run,
    mode: Mode = "strict",
    ignore: Names = (),
    mask: MaskSpec = (),
    *,
    unordered: Unordered = (),
    structure_only: bool = False,
    reveal: bool = False,
    read_only: Names = (),
) -> Comparison:
    """Name the first step and token at which `actual` differs from `expected`.

    Args:
        mode: `strict` compares everything that was captured; `semantic` only the decisions;
            `effects` only the calls that may change something, in any order.
        ignore: Paths to leave out, such as `"answer"` or `"search_docs.args.query"`.
        mask: Regular expressions or presets to hide on both sides, or `{path: masks}`.
        unordered: Names of steps whose order is free. A list inside frees only its own names.
        structure_only: Compare what there is, where gaps would make the verdict inconclusive.
        reveal: Show in the report what one run has readable and the other only as a fingerprint.
        read_only: Globs of the tools that change nothing, whose calls are no effects.
    """
    for name, run in (("expected", expected), ("actual", actual)):
        if not isinstance(run, Run):
            raise SpanlockError(
                f"{name} is a {type(run).__name__}, not a run. Pass spanlock.load(path) or "
                "recording.run."
            )
    options = parse_options(mode, ignore, mask, unordered, structure_only, reveal, read_only)
    if actual.manifest.scheme.placeholders:  # Else the bundle is not worth reading whole.
        warn_once(secret_warning(expected, "spanlock.save(recording.run, path)"))
    return compare_with(expected, actual, options)


def compare_with(expected: Run, actual: Run, options: Options) -> Comparison:
    comparator = Comparator(expected, actual, options)
    scope = compare_scopes(expected.manifest.scope, actual.manifest.scope)
    if options.mode == "effects":
        found = _by_effects(comparator, scope)
    elif _are_alike(comparator):
        found = Outcome(comparator, [], [], _not_compared(comparator, ()), scope)
    else:
        found = _walked(comparator, scope)
    gaps = [
        ("expected", gap)
        for gap in (*blind_spots(comparator.expected, comparator), *comparator.doubts)
    ]
    gaps += [("actual", gap) for gap in blind_spots(comparator.actual, comparator)]
    return Comparison(replace(found, gaps=[*found.gaps, *gaps]))


def _by_effects(comparator: Comparator, scope: ScopeCheck) -> Outcome:
    effects = judge_effects(comparator)
    broken = _broken_tools(comparator)
    return Outcome(
        comparator,
        [] if is_empty(comparator.expected) or is_empty(comparator.actual) else effects.divergences,
        [("actual", gap) for gap in effects.gaps],
        _not_compared(comparator, [*effects.not_compared, *broken]),
        scope,
        [*EffectNotice.UNANSWERED.among(effects.not_compared), *broken],
    )


def _broken_tools(comparator: Comparator) -> list[Notice]:
    """A lookup that always fails is no change of effects, but may be why one comes next."""
    worked = {step.name for step in comparator.expected.steps if step.error is None}
    calls = [step for step in comparator.actual.steps if step.kind != "model"]
    worked -= {step.name for step in calls if step.error is None or step.unreached == "declined"}
    names = (step.name for step in calls if step.name in worked)
    return [NotCompared.NEW_FAILURE(name) for name in dict.fromkeys(names)]


def _are_alike(comparator: Comparator) -> bool:
    """Whether the steps' fingerprints alone show a match. Most comparisons end here."""
    old, new = comparator.expected, comparator.actual
    answers = [run.given_answer and run.given_answer.identity() for run in (old, new)]
    return (
        comparator.trusts_fingerprints
        and not comparator.options.opaque
        and old.manifest.crash == new.manifest.crash
        and (step_count(old), old.answer_step, answers[0])
        == (step_count(new), new.answer_step, answers[1])
        and (digest := steps_digest(old)) is not None
        and digest == steps_digest(new)
    )


def _walked(comparator: Comparator, scope: ScopeCheck) -> Outcome:
    walk = findings(comparator, strict=comparator.options.strict)
    divergences = (
        [] if is_empty(comparator.expected) or is_empty(comparator.actual) else walk.divergences
    )
    excused = [] if comparator.options.strict else _new_failures(comparator, walk)
    if scope.verdict == "mismatch" and (first := _reworded_first(comparator, walk)):
        decisions = (
            findings(comparator, strict=False).divergences
            if comparator.options.strict
            else divergences
        )
        divergences = [found for found in decisions if not _is_rewording(found)]
        excused.append(NotCompared.WORDING(first.step))
    not_compared = [*_not_compared(comparator, walk.not_compared), *excused]
    return Outcome(comparator, divergences, [], not_compared, scope, excused)


def _new_failures(comparator: Comparator, walk: Findings) -> list[Notice]:
    """A failure is a result and no decision, but whoever runs today's tools wants to know."""
    names = (
        new.name
        for old, new in walk.pairs
        if new.kind != "model"
        and new.error is not None
        and old.error is None
        and not comparator.ignores(place_in(new, "error"))
    )
    return [NotCompared.NEW_FAILURE(name) for name in dict.fromkeys(names)]


def _is_rewording(found: Divergence) -> bool:
    return (
        found.level in ("output", "answer") and found.mover == "model" and found.change.is_wording
    )


def _reworded_first(comparator: Comparator, walk: Findings) -> Divergence | None:
    """Hardware can excuse a model's wording, and only where nothing else moved before it."""
    if walk.divergences and not comparator.options.strict:
        walk = findings(comparator, strict=True)
    return next(filter(_is_rewording, walk.divergences[:1]), None)


def _not_compared(comparator: Comparator, one_sided: Iterable[Notice]) -> list[Notice]:
    options = comparator.options
    manifests = (comparator.expected.manifest, comparator.actual.manifest)
    fields = set(one_sided)
    unseen = {field for manifest in manifests for field in manifest.boundary.not_captured}
    fields.update(field for field in unseen if options.strict or field.kind in _MAY_BE_DECISIONS)
    if options.mode == "semantic":
        fields.update(map(NotCompared.EXCHANGE, exchange_names(comparator.expected)))
    elif options.mode == "effects":
        runs = comparator.expected, comparator.actual
        compared = {*chain(*compared_writes(comparator))}
        calls = (call for run in runs for call in compared_exchanges(comparator, run))
        fields.update(
            NotCompared.EXCHANGE(one.name)
            for one in calls
            if one.http and one.http.writes and one not in compared
        )
    if options.mode != "effects" and all(manifest.network for manifest in manifests):
        fields.update(map(NotCompared.CREDENTIAL, credential_paths(comparator.expected)))
    fields.update(numbered_values(*comparator.given))
    if options.structure_only:
        fields.update(NotCompared.GAP(gap.field) for manifest in manifests for gap in manifest.gaps)
    ignored = [*map(NotCompared.PATH, options.ignore)]
    return [*ignored, *sorted(fields.difference(ignored))]


def blind_spots(run: Run, comparator: Comparator) -> list[Gap]:
    """The run's gaps in what this comparison compares."""
    if is_empty(run):
        known = [gap for gap in run.manifest.gaps if gap.field == ANY_STEP]
        return known or [unseen_steps(Cause.NO_STEPS(), NOTHING_TRACED)]
    if comparator.options.structure_only:
        return []
    return [gap for gap in run.manifest.gaps if _matters(gap, run, comparator)]


def _matters(gap: Gap, run: Run, comparator: Comparator) -> bool:
    if gap.step is None:
        return True
    step, strict = run.steps[gap.step], comparator.options.strict
    if comparator.options.mode == "effects" and not step.output_hidden:
        runs = (comparator.expected, comparator.actual)
        is_effect = may_be_effect(step, comparator.options, *runs) and not has_failed(step)
        return is_effect and gap.field == "args" and not comparator.ignores(place_in(step, "args"))
    if gap.field == "output":
        is_answer = gap.step == run.answer_step
        if step.output_hidden:
            return True  # The calls that it may have asked for are hidden with it.
        if strict:
            return not comparator.ignores(Place(IN_ANSWER if is_answer else IN_OUTPUT))
        return is_answer and run.given_answer is None and not comparator.ignores(ANSWER)
    compared = strict or (gap.field == "args" and step.kind != "embedding")
    return compared and not comparator.ignores(place_in(step, gap.field))


def decisions_digest(run: Run, options: Options) -> str:
    """Runs with one digest match by their effects in that mode, and otherwise semantically.

    The order of steps within other steps is left aside.
    """
    comparator = Comparator(run, run, options)
    run, signer = comparator.expected, StepHasher(comparator, strict=False)
    if options.mode == "effects":
        answer = comparator.digest(run.given_answer, ANSWER) if has_own_answer(run) else ""
        effects = sorted(map(signer.decision, effects_of(run, options)))
        return combine(*effects, answer, crash_of(run) or "")
    tree = Tree(run, signer)
    answer = comparator.digest(answer_content(run), ANSWER)
    ending = ["crashed"] if run.manifest.crash else []
    return combine(*map(tree.signature, tree.units[None]), answer, *ending)
