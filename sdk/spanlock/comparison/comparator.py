"""Content as one comparison sees it: masked, without what is ignored, and sealed alike."""

from collections.abc import Iterable, Iterator
from itertools import combinations

from spanlock.comparison.difference import Change
from spanlock.comparison.options import Options
from spanlock.comparison.values import MISSING, Excerpt, Token, first_leaves, locate, marked_whole
from spanlock.dialects.shapes.params import spellings_of
from spanlock.dialects.table import is_a_relay
from spanlock.errors import SpanlockError
from spanlock.run.canonical import RULES_VERSION, Json, digest_of
from spanlock.run.content import Content, content_of
from spanlock.run.display import content_text, printable
from spanlock.run.http import INSTRUMENTOR as WIRE
from spanlock.run.key import Key
from spanlock.run.manifest import Gap, unseen_steps
from spanlock.run.masks import filtered, parse_masks
from spanlock.run.notices import Cause, Kind
from spanlock.run.paths import Path
from spanlock.run.places import Place, selects
from spanlock.run.privacy.alike import Scrubbed, are_sealed_unlike, have_other_keys, scrubbed_alike
from spanlock.run.privacy.placeholders import PLACEHOLDER, unnumbered
from spanlock.run.privacy.scrubbing import scheme_of
from spanlock.run.privacy.sealing import Sealer, needed_key, readable_if_possible
from spanlock.run.run import Run, as_format_1, without_wire
from spanlock.run.step import WAITS, Step

_EMPTY = content_of({})


class Comparator:
    def __init__(self, expected: Run, actual: Run, options: Options) -> None:
        self.options = options
        # A run's own numbers say nothing of another's. Nor do those that sealing has merged.
        has_numbers = scheme_of(actual).numbered or (expected.key and scheme_of(expected).numbered)
        self._drops_numbers = bool(has_numbers) and expected is not actual
        expected, actual = readable_if_possible(expected), readable_if_possible(actual)
        expected, actual = scrubbed_alike(expected, actual)
        expected, actual = as_seen_beside(expected, actual), as_seen_beside(actual, expected)
        self.given = expected, actual
        """Before they are sealed alike."""
        self._ignore = tuple(dict.fromkeys(_in_all_spellings(options.ignore)))
        manifests = (expected.manifest, actual.manifest)
        recorded = [mask for manifest in manifests for mask in manifest.masks]
        self.masks = parse_masks([*options.masks, *(recorded if options.recorded_masks else ())])
        schemes = scheme_of(expected), scheme_of(actual)
        self.applied_masks = min(schemes, key=lambda scheme: scheme.version).as_meant(self.masks)
        self._has_other_keys = have_other_keys(*schemes)
        self.plain = not self.masks and not options.ignore and not self._drops_numbers
        self.same_instrumentors = tracers_of(expected) == tracers_of(actual)
        self._has_exact_forms = all(manifest.format_version > 1 for manifest in manifests)
        self._has_objects = all(manifest.source == "live" for manifest in manifests)
        self.replays_a_trace = actual.manifest.source == "live" != expected.manifest.source
        """If so, the code ran in a test, on replies that were composed from spans."""
        self.doubts: dict[Gap, None] = {}
        """Why some fingerprints proved nothing."""
        self.loose_writes: list[list[Step]] | None = None
        """Each run's, once `writes.py` has found them: the verdict and its report both ask."""
        self._ignored: dict[Place, bool] = {}

        sealed = [manifest for manifest in manifests if manifest.content != "full"]
        sealed.sort(key=lambda manifest: manifest.content != "redacted")
        key = _common_key(expected, actual)
        sealed_with = sealed[0].masks if sealed else ()
        self._sealer = (
            Sealer(sealed[0].content, sealed[0].scheme.as_meant(sealed_with), key)
            if sealed
            else Sealer("full", ())
        )
        self.new_masks = [mask for mask in self.masks if sealed and mask not in sealed[0].masks]
        self._lost_masks = [mask for mask in sealed_with if mask not in self.masks]
        self._unlike: Kind | None = None
        if any(manifest.rules_version != RULES_VERSION for manifest in sealed):
            self._unlike = Cause.OTHER_RULES
        elif len(sealed) == 2 and sealed[0].masks != sealed[1].masks:
            self._unlike = Cause.OTHER_MASKS
        elif are_sealed_unlike(schemes, sealed):
            self._unlike = Scrubbed.UNLIKE
        self.expected, self.actual = (
            run if run.manifest.content == self._sealer.level else self._sealer.seal(run)
            for run in (expected, actual)
        )
        self.trusts_fingerprints = not self._lost_masks
        self._key_names = {
            self._sealer.hashed_key(key): key
            for path in self._ignore
            for key in _possible_keys(path)
        }

    @property
    def predates_the_wire(self) -> bool:
        """Whether recording the expected run again would hold more."""
        old, new = self.expected.manifest, self.actual.manifest
        return old.source == new.source == "live" and old.format_version == 1 < new.format_version

    def ignores(self, place: Place) -> bool:
        if not self.options.ignore:
            return False
        if place not in self._ignored:
            self._ignored[place] = any(selects(path, place) for path in self._ignore)
        return self._ignored[place]

    def digest(self, content: Content | None, place: Place) -> str:
        """Equal for two values that this comparison holds equal."""
        if content is None or self.ignores(place):
            return ""
        if content.exact and self._counts(content):
            return self.digest(content.plain(), place) + self.digest(content.exact, place)
        if self.plain or content.hidden:
            return content.fingerprint()
        if content.readable:
            return digest_of(self.data(content, place))
        if content.outline and self.options.ignore:
            return digest_of(self._pruned(content.outline, place, ()))
        return content.digest

    def data(self, content: Content, place: Place) -> Json:
        if self.plain:
            return content.data
        data = filtered(content.data, place, self.applied_masks, self._ignore)
        return unnumbered(data) if self._drops_numbers else data

    def change(self, expected: Content, actual: Content, place: Place) -> Change | None:
        """None where the two are equal, or where either could not be seen."""
        if expected.hidden or actual.hidden or self.ignores(place):
            return None
        if expected.exact or actual.exact:
            return self._exact_change(expected, actual, place)
        if self._lost_masks and (expected.masked or actual.masked):
            lost = ", ".join(map(str, self._lost_masks))
            self.doubts[unseen_steps(Cause.LOST_MASK(printable(lost)))] = None
        if expected.fingerprint() == actual.fingerprint():
            return None
        if expected.readable and actual.readable:
            return self.data_change(self.data(expected, place), self.data(actual, place), place)
        if self.digest(expected, place) == self.digest(actual, place):
            return None
        if self._unlike:
            self.doubts[unseen_steps(self._unlike())] = None
            return None
        return self._sealed_change(expected, actual, place)

    def _counts(self, content: Content) -> bool:
        """Whether the other run would have this exact form too, for an equal value."""
        return self._has_exact_forms and (self._has_objects or not content.of_object)

    def _exact_change(self, expected: Content, actual: Content, place: Place) -> Change | None:
        old, new = expected.plain(), actual.plain()
        if not (self._counts(expected) and self._counts(actual)):
            return self.change(old, new, place)
        # The exact forms name the field, where a repr only shows that something differs.
        return self.change(expected.exact or old, actual.exact or new, place) or self.change(
            old, new, place
        )

    def optional_change(
        self, expected: Content | None, actual: Content | None, place: Place
    ) -> Change | None:
        """For an object that is left out where it is empty."""
        if expected is None and actual is None:
            return None
        empty = self._sealer.content(_EMPTY, place)
        return self.change(expected or empty, actual or empty, place)

    def sealed(self, step: Step) -> Step:
        """A step that is in neither run, made comparable with theirs."""
        return step if self._sealer.level == "full" else self._sealer.step(step)

    def lone_change(self, content: Content, place: Place, *, expected: bool) -> Change:
        """A value that only one run has."""
        shown = self.data(content, place) if content.readable else content_text(content)
        token, old, new = locate(shown, MISSING) if expected else locate(MISSING, shown)
        return Change(
            place.reported(), old, new, token if content.readable else None, place.narrowest()
        )

    def label_change(self, expected: str | None, actual: str | None, place: Place) -> Change | None:
        """For a name or an error's type, which is one token."""
        if expected == actual or self.ignores(place):
            return None
        old, new = (
            marked_whole(text) if text else Excerpt("(none)") for text in (expected, actual)
        )
        token = Token(0, expected or None, actual or None)
        return Change(place.reported(), old, new, token, place.narrowest())

    def data_change(self, expected: Json, actual: Json, place: Place) -> Change | None:
        leaves = first_leaves(expected, actual)
        if leaves is not None and self._has_other_keys:
            leaves = first_leaves(*(unnumbered(side, PLACEHOLDER) for side in (expected, actual)))
            self.doubts[unseen_steps(Scrubbed.UNLIKE())] = None
        if leaves is None:
            return None
        token, old, new = locate(leaves.expected, leaves.actual)
        return Change(
            place.reported(leaves.below),
            old,
            new,
            token,
            selector=place.narrowest(leaves.below),
            is_wording=isinstance(expected, str) and isinstance(actual, str),
        )

    def _pruned(self, outline: Json, place: Place, below: Path) -> Json:
        if not isinstance(outline, dict):
            return outline
        paths = {key: (*below, self._key_names.get(key, "?")) for key in outline}
        return {
            key: self._pruned(outline[key], place, path)
            for key, path in paths.items()
            if not any(selects(ignored, place, path) for ignored in self._ignore)
        }

    def _sealed_change(self, expected: Content, actual: Content, place: Place) -> Change:
        """Name the field by finding its hashed key among the readable side's keys."""
        originals = [self._sealer.originals.get(side.digest) for side in (expected, actual)]
        known = originals[1] or originals[0]
        below: Path = ()
        value = known.data if known else None
        outlines = [self._pruned(side.outline, place, ()) for side in (expected, actual)]
        leaves = (
            first_leaves(*outlines) if all(side.outline for side in (expected, actual)) else None
        )
        for hashed in leaves.below if leaves else ():
            keys = value if isinstance(value, dict) else {}
            key = next((key for key in keys if self._sealer.hashed_key(key) == hashed), None)
            if key is None:
                break
            below, value = (*below, key), keys[key]
        old, new = (
            Excerpt(content_text(original if original and self.options.reveal else side))
            for original, side in zip(originals, (expected, actual), strict=True)
        )
        return Change(
            place.reported(below),
            old,
            new,
            selector=place.narrowest(below),
            sealed=True,
            withheld="" if value is None else str(value),
            is_wording=isinstance(value, str) and not below,
        )


def _possible_keys(pattern: str) -> Iterator[str]:
    """A dot may be between two keys, or inside one."""
    words = pattern.split(".")
    return (".".join(words[start:end]) for start, end in combinations(range(len(words) + 1), 2))


def _in_all_spellings(paths: Iterable[str]) -> Iterator[str]:
    """The wire keeps each provider's own names, where spans have one for all."""
    for path in paths:
        yield path
        field, name, *below = (*path.split("."), "")
        if path == "model":
            yield from ("response.model", "request.deployment")
        elif field == "params" and name:
            yield from (".".join([field, other, *below[:-1]]) for other in spellings_of(name))


def _common_key(expected: Run, actual: Run) -> Key | None:
    redacted = [run for run in (expected, actual) if run.manifest.content == "redacted"]
    if len({run.manifest.key_id for run in redacted}) > 1:
        raise SpanlockError(
            f"{expected.origin} and {actual.origin} are redacted with different keys, so their "
            "fingerprints cannot be compared. Record both with the same SPANLOCK_KEY."
        )
    return needed_key(redacted[0]) if redacted else None


def tracers_of(run: Run) -> set[str]:
    """The instrumentors that say what a run's prompts and agents are."""
    return {name for name in run.manifest.instrumentors if not is_a_relay(name)} - {WIRE}


def as_seen_beside(run: Run, other: Run) -> Run:
    """Against spans alone, a run's own spans are the better witness, if they show as much."""
    if other.manifest.format_version == 1:
        return as_format_1(run)
    if not run.manifest.wire or other.manifest.wire or (view := run.span_view) is None:
        return run
    shows_models = any(step.model_call for step in view.steps)
    shows_models = shows_models and len(view.gaps) <= len(run.manifest.gaps)
    shows_models = shows_models and not any(step.obstacle == WAITS for step in run.steps)
    return without_wire(run) if shows_models else run


def could_show(step: Step, run: Run) -> bool:
    """Whether `run` would have this step, had it taken it. Few instrumentors trace these."""
    if run.manifest.wire or not (step.hosted or step.http):
        return True
    return not step.hosted and (step.kind == "model" or step.kind in run.manifest.boundary.recorded)
