"""Sealing: a copy of a run with fingerprints in place of what its content level withholds."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from spanlock.errors import MissingBlockError, SpanlockError
from spanlock.run.canonical import Json, digest_of
from spanlock.run.content import HIDDEN, Content
from spanlock.run.http import Reply
from spanlock.run.key import Key, SealCache
from spanlock.run.manifest import ContentLevel, Gap, most_private, unseen_steps
from spanlock.run.masks import Mask, filtered
from spanlock.run.notices import Cause, Notice
from spanlock.run.patterns import Limit, PatternCostError
from spanlock.run.places import Place
from spanlock.run.privacy.placeholders import has_numbers, unnumbered
from spanlock.run.privacy.scrubbing import require_scrub_key, scheme_of
from spanlock.run.rewriting import Rewriter
from spanlock.run.run import Run, changed, rehashed, reworded
from spanlock.run.scheme import UNNAMED
from spanlock.run.step import ModelCall, Step

_OUTLINE_KEYS = 32
_OUTLINE_DEPTH = 3


class Sealer(Rewriter):
    def __init__(
        self,
        level: ContentLevel,
        masks: Sequence[Mask],
        key: Key | None = None,
        *,
        with_blocks: bool = False,
        leaves_gaps: bool = False,
    ) -> None:
        """With `leaves_gaps`, a mask that reaches its limit costs a value and not the whole run."""
        super().__init__(goes_by_path=bool(masks))
        self.level = level
        self.masks = tuple(masks)
        self._key = key if level == "redacted" else None
        self._with_blocks = with_blocks and self._key is not None
        self._memory = self._key.memory if self._key else SealCache()
        self._known: dict[str, Content] = {}
        """The memory is bounded, and one run may hold more."""
        self._leaves_gaps = leaves_gaps
        self._gaps: dict[Gap, None] = {}
        self._labels: dict[str, str] = {}
        self.originals: dict[str, Content] = {}
        """What each fingerprint was made of."""
        self.blocks: dict[str, bytes] = {}
        """What a block store needs, to open the run again."""

    def seal(self, run: Run) -> Run:
        held = run.manifest.content
        if most_private(held, self.level) != self.level:
            raise SpanlockError(
                f"{run.origin or 'The run'} is {held} and keeps some content as fingerprints "
                f"only, so it cannot become a {self.level} bundle. Record or import it again with "
                f"content={self.level}."
            )
        if held == "redacted":
            return run
        self._gaps = {}
        sealed = rehashed(run) if self.level == "full" else self.rewrite(run)
        # Content that is already sealed keeps the masks that went into its fingerprints.
        self.masks = self.masks if held == "full" else run.manifest.masks
        key, test = self._key, run.manifest.test
        scheme = scheme_of(run).with_numbers_of(run.manifest.scheme)
        if key:
            sealed = reworded(sealed, _without_names)
            scheme = replace(scheme, numbered=scheme.numbered and (UNNAMED,))
        manifest = replace(
            sealed.manifest,
            content=self.level,
            masks=self.masks,
            key_id=key.id if key else None,
            salt=key.secret if key and key.is_salt else None,
            has_blocks=self._with_blocks,
            scheme=scheme,
            gaps=(*sealed.manifest.gaps, *self._gaps),
            test=test.partition("[")[0] if key and test else test,
        )
        return changed(sealed, manifest=manifest, key=key or sealed.key)

    def content(self, content: Content, place: Place) -> Content:
        if not (self._key or (place.private and self.level != "full")):
            return content
        if content.value is UNSET:
            return self._signed(content) if self._key and content.digest else content
        digest = content.digest or content.fingerprint()
        if self.masks:  # They go in first, since they cannot be applied to a hash.
            try:
                data = filtered(content.data, place, self.masks)
            except PatternCostError as error:
                if not self._leaves_gaps:
                    raise
                self._gaps[unseen_steps(Limit.PATTERN(error.limit))] = None
                return HIDDEN
            sealed = self._sealed(data, masked_digest := digest_of(data), content)
            sealed.masked = masked_digest != digest
        else:
            sealed = self._known.get(digest) or self._remembered(content, digest)
        self.originals[sealed.digest] = content
        if self._with_blocks and (block := self._block(content.value)) != sealed.digest:
            return replace(sealed, block=block)
        return sealed

    def reply(self, reply: Reply, step: Step, model_call: ModelCall | None) -> Reply:
        """It is never compared, so it needs no fingerprint: only a block, where there are any."""

        def block(content: Content | None) -> Content | None:
            if content is None or not self._with_blocks:
                return None
            return Content(digest=self._block(content.value))

        if not (self._key or step.is_on_network) or self.level == "full":
            return reply
        return replace(reply, headers=block(reply.headers), body=block(reply.body))

    def label(self, text: str) -> str:
        if self._key and text not in self._labels:
            self._labels[text] = self._block(text)
        return self._labels.get(text, text)

    def identifier(self, text: str) -> str:
        if self._key is None:
            return text
        return self.label(text) if self._with_blocks else ""

    def hashed_key(self, key: str) -> str:
        hashed = _hashed_key(key)
        return self._signed_key(hashed) if self._key else hashed

    def _remembered(self, content: Content, digest: str) -> Content:
        if self._key is None:  # Only a key's memory outlasts this sealer.
            sealed = self._known[digest] = self._sealed(content.data, digest, content)
            return sealed
        known = self._memory.contents
        sealed = known.get(digest) or known.keep(
            digest, self._sealed(content.data, digest, content)
        )
        self._known[digest] = sealed
        return sealed

    def _sealed(self, data: Json, digest: str, original: Content) -> Content:
        if has_numbers(original.value):
            digest = digest_of(data := unnumbered(data))
        outline = _outline(data, _OUTLINE_DEPTH) if _has_outline(data) else None
        sealed = Content(digest=digest, outline=outline)
        return self._signed(sealed) if self._key else sealed

    def _signed(self, sealed: Content) -> Content:
        assert self._key is not None
        outline = sealed.outline and self._keyed(sealed.outline)
        return Content(digest=self._key.sign(sealed.digest), outline=outline, masked=sealed.masked)

    def _signed_key(self, hashed: str) -> str:
        assert self._key is not None
        known = self._memory.keys
        return known.get(hashed) or known.keep(hashed, self._key.sign(hashed)[:8])

    def _keyed(self, outline: dict[str, Json]) -> dict[str, Json]:
        assert self._key is not None
        sign = self._key.sign
        return {
            self._signed_key(key): self._keyed(item) if type(item) is dict else sign(item)[:16]
            for key, item in outline.items()
        }

    def _block(self, value: Json) -> str:
        assert self._key is not None
        block_id = self._key.block_id(block := msgspec.json.encode(value))
        if self._with_blocks:
            self.blocks[block_id] = block
        return block_id


def _without_names(reason: Notice) -> Notice:
    """A span's name may hold what a user typed."""
    names_a_span = reason.kind in (Cause.MALFORMED_SPAN, Cause.OPEN_SPAN, Cause.UNCLAIMED_SPAN)
    return reason.kind("(redacted)") if names_a_span else reason


@lru_cache(maxsize=1024)
def _hashed_key(key: str) -> str:
    return digest_of(key)[:8]


def _has_outline(data: Json) -> bool:
    return isinstance(data, dict) and 0 < len(data) <= _OUTLINE_KEYS


def _outline(data: dict[str, Json], depth: int) -> dict[str, Json]:
    return {
        _hashed_key(key): _outline(item, depth - 1)
        if type(item) is not str and depth > 1 and _has_outline(item)
        else digest_of(item)[:16]
        for key, item in data.items()
    }


def needed_key(run: Run) -> Key:
    if run.key is None:
        raise SpanlockError(
            f"{run.origin or 'The run'} is redacted with a key, and SPANLOCK_KEY is missing or "
            "wrong. Set it to the key that the bundle was recorded with. To change the key, delete "
            "the bundle and record it again."
        )
    return run.key


def require_key(run: Run) -> None:
    """A wrong key is an error, and must be one before an agent's run is paid for."""
    if run.manifest.content == "redacted":
        needed_key(run)
    require_scrub_key(run)


def readable_run(run: Run) -> Run:
    """With its content from the block store. It is an error if the key or a block is missing."""
    return run.open_blocks() if run.open_blocks else run


def readable_if_possible(run: Run) -> Run:
    """Without its key or its blocks, a redacted run stays as it is."""
    try:
        return readable_run(run) if run.key else run
    except MissingBlockError:
        return run
