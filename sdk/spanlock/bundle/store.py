"""The block store: a redacted bundle's content, in a folder or object store outside git.

Each value is JSON in `ab/ab....block`, named by its keyed digest, which is checked on every read. A
bundle's value names its block in `block`, or else by its `digest`.
"""

import re
from collections.abc import Callable, Iterable, Mapping

import msgspec

from spanlock.bundle.folder import Folder
from spanlock.errors import MissingBlockError
from spanlock.run.canonical import Json
from spanlock.run.content import Content, content_of
from spanlock.run.places import Place
from spanlock.run.privacy.sealing import needed_key
from spanlock.run.rewriting import Rewriter
from spanlock.run.run import Run, with_manifest
from spanlock.run.step import Step

_BLOCK_NAME = re.compile(r"([0-9a-f]{2})/(\1[0-9a-f]{30})\.block")


class BlockStore:
    def __init__(self, location: str) -> None:
        self.location = location
        self._folder = Folder(location, "the block store", "Check SPANLOCK_STORE.")

    def put(self, blocks: Mapping[str, bytes]) -> None:
        if self._folder.local and not self._folder.local.exists():
            self._folder.write(".gitignore", b"*\n")
        for block_id, data in blocks.items():
            if self.get(block_id) != data:
                self._folder.write(_name(block_id), data, private=True)

    def get(self, block_id: str) -> bytes | None:
        name = _name(block_id)
        return self._folder.read(name) if _BLOCK_NAME.fullmatch(name) else None

    def ids(self) -> set[str]:
        """Only files that spanlock could have written count as blocks."""
        return {found[2] for found in map(_BLOCK_NAME.fullmatch, self._folder.names()) if found}

    def delete(self, block_ids: Iterable[str]) -> None:
        for block_id in block_ids:
            self._folder.delete(_name(block_id))


def _name(block_id: str) -> str:
    return f"{block_id[:2]}/{block_id}.block"


_RECORD_AGAIN = "pytest --spanlock-re-record, or for a suite, spanlock record --force"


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
            f"{run.origin} is redacted, and was recorded with no block store (the place outside "
            "git that holds a redacted bundle's content). Set SPANLOCK_STORE to a folder and "
            f"record it again: {_RECORD_AGAIN}"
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
    return with_manifest(readable, content="full", key_id=None, salt=None, has_blocks=False)


def blocks_of(run: Run) -> set[str]:
    """The ids of the blocks that a run uses. This needs no key."""
    found: set[str] = set()
    if run.manifest.has_blocks:
        _Opener(lambda block_id, step: found.add(block_id)).rewrite(run)
    return found
