"""A redacted run made readable again from its block store."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from spanlock.bundle.store import BlockStore
from spanlock.errors import MissingBlockError
from spanlock.run.canonical import Json
from spanlock.run.content import Content, content_of
from spanlock.run.places import Place
from spanlock.run.privacy.redacted import needed_key
from spanlock.run.rewriting import Rewriter
from spanlock.run.run import Run
from spanlock.run.step import Step

_RECORD_AGAIN = "pytest --re-record, or for a suite, spanlock record --force"


class _Opener(Rewriter):
    def __init__(self, fetch: Callable[[str, int], Json]) -> None:
        super().__init__()
        self._fetch = fetch
        self._index = 0

    def content(self, content: Content, place: Place) -> Content:
        if not content.sealed:
            return content
        return content_of(self._fetch(content.block or content.digest, self._index))

    def label(self, text: str) -> str:
        return str(self._fetch(text, self._index))

    def _step(self, step: Step, gives_answer: bool) -> Step:
        self._index = step.index
        return super()._step(step, gives_answer)


def opened(run: Run, location: str | None) -> Run:
    """Raises MissingBlockError at the first block that is missing or damaged."""
    key = needed_key(run)
    if not run.manifest.has_blocks:
        raise MissingBlockError(
            f"{run.origin} is redacted, and was recorded with no block store to hold its content. "
            f"Set SPANLOCK_STORE and record it again: {_RECORD_AGAIN}"
        )
    store = BlockStore(location) if location else None
    values: dict[str, Json] = {}

    def fetch(block_id: str, step: int) -> Json:
        if block_id not in values:
            data = store.get(block_id) if store else None
            if data is None or key.block_id(data) != block_id:
                cause = (
                    "no block store is set"
                    if store is None
                    else f"it is {'missing from' if data is None else 'damaged in'} {location}"
                )
                raise MissingBlockError(
                    f"{run.origin} needs the block {block_id} for step {step}, but {cause}. Set "
                    f"SPANLOCK_STORE to the store that has it, or record it again: {_RECORD_AGAIN}"
                )
            values[block_id] = msgspec.json.decode(data)
        return values[block_id]

    readable = _Opener(fetch).rewrite(run)
    readable.manifest = replace(
        readable.manifest, content="full", key_id=None, salt=None, has_blocks=False
    )
    return readable


def blocks_of(run: Run) -> set[str]:
    """The ids of the blocks that a run uses. This needs no key."""
    found: set[str] = set()
    if run.manifest.has_blocks:
        _Opener(lambda block_id, step: found.add(block_id)).rewrite(run)
    return found
