"""The random seed and the API keys that a block starts with."""

import os
import random
import sys
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

from opentelemetry.sdk.trace import id_generator

from spanlock.patches import Patches
from spanlock.pin.tools.functions import is_the_projects
from spanlock.protocols.services import key_prefix, needed_keys
from spanlock.run.manifest import Manifest

NO_KEY = "unused-under-replay"


class _SeededEntropy:
    """Takes the place of `os` in `uuid`, as callers hold `uuid4` itself.

    Each of the project's functions has its own series, which no other can shift. Libraries keep
    fresh ids, since they send some to services that have seen those of the last run.
    """

    def __init__(self, seed: int) -> None:
        self._series = cache(lambda *caller: random.Random(f"{seed} {caller}"))

    def __getattr__(self, name: str) -> object:
        return getattr(os, name)

    def urandom(self, size: int) -> bytes:
        caller = sys._getframe(2)
        module = sys.modules.get(name := caller.f_globals.get("__name__", ""))
        if module and not is_the_projects(module):
            return os.urandom(size)
        return self._series(name, caller.f_code.co_name).randbytes(size)


@contextmanager
def seeded(seed: int, *, with_ids: bool) -> Iterator[None]:
    state, patches = random.getstate(), Patches()
    # Span ids come from `random` too: they would repeat, and would shift the agent's numbers.
    patches.set(id_generator, "random", random.Random())
    if with_ids:
        patches.set(uuid, "os", _SeededEntropy(seed))
    random.seed(seed)
    try:
        yield
    finally:
        patches.restore()
        random.setstate(state)


def stand_ins(variables: Iterable[str], *, apart: bool = False) -> dict[str, str]:
    """Where they are `apart`, a request shows which variable it took its key from."""
    marks = {name: f"-{zlib.crc32(name.encode()):08x}-" if apart else "-" for name in variables}
    return {name: key_prefix(name) + NO_KEY.replace("-", mark, 1) for name, mark in marks.items()}


def is_a_stand_in(key: str) -> bool:
    return key.endswith(NO_KEY.partition("-")[2])


@contextmanager
def stand_in_keys(manifest: Manifest) -> Iterator[None]:
    """SDKs refuse to build a client without a key, though a pinned model needs none."""
    missing = needed_keys(manifest.key_variables, os.environ) - os.environ.keys()
    os.environ.update(stand_ins(missing, apart=manifest.network))
    try:
        yield
    finally:
        for name in missing:
            os.environ.pop(name, None)
