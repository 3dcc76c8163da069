"""What a bundle hands on when a command replaces it: its privacy, masks and assertions."""

from collections.abc import Sequence
from pathlib import Path

from typer import Exit

from spanlock.bundle.privacy import Privacy
from spanlock.cli.terminal import EXIT_STATUS, say
from spanlock.errors import SpanlockError
from spanlock.formats.load import read_one
from spanlock.pin.execution import assertion_lines
from spanlock.run.assertions.checks import assertions_to_carry, check_assertions
from spanlock.run.assertions.grades import shortfalls
from spanlock.run.manifest import ContentLevel
from spanlock.run.masks import Mask, parse_masks
from spanlock.run.privacy.scrubbing import ScrubRules, named_fields, scrubbed_afresh
from spanlock.run.run import Run, keep_assertion


class Predecessor:
    """There is nothing to hand on where the bundle is missing or damaged."""

    def __init__(self, bundle: Path, privacy: Privacy) -> None:
        self._bundle = bundle
        try:
            old = read_one(bundle, privacy) if bundle.exists() else None
        except SpanlockError:
            old = None
        self.level: ContentLevel | None = old.manifest.content if old else None
        self._masks = old.manifest.masks if old else []
        self._scrubbed = old.manifest.scrubbed if old else []
        self._assertions = assertions_to_carry(old) if old else []

    def masks(self, more: Sequence[Mask]) -> list[Mask]:
        return parse_masks([*self._masks, *more])

    def scrubbed_alike(self, run: Run) -> Run:
        return scrubbed_afresh(run, ScrubRules(named_fields(self._scrubbed)))

    def hand_assertions_to(self, run: Run, level: ContentLevel, *, structure_only: bool) -> None:
        """Ends the command unless the run meets them."""
        if not self._assertions:
            return
        for assertion in self._assertions:
            keep_assertion(run, assertion)
        grades = check_assertions(
            None, run, redacted=level == "redacted", structure_only=structure_only
        )
        if short := shortfalls(grades):
            say(assertion_lines(grades))
            say(f"{self._bundle} is not replaced. To drop them, delete it first.")
            raise Exit(EXIT_STATUS["diverged" if short[0].result == "failed" else "inconclusive"])
