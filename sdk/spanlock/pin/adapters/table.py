"""The adapters, each applied once its framework is imported."""

import contextlib
import sys
import threading
from collections.abc import Callable, Collection
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

from spanlock.capture.patches import Patches
from spanlock.pin.adapters import (
    google_genai,
    langchain,
    mcp,
    openai_agents,
    openllmetry,
    pydantic_ai,
)


class Adapter(NamedTuple):
    package: str
    instrumentor: str
    """Part of the name of the instrumentors that record this framework."""
    apply: Callable[[Patches], None]


ADAPTERS = (
    Adapter("pydantic_ai", "pydantic-ai", pydantic_ai.apply),
    Adapter("langchain_core", "langchain", langchain.apply),
    Adapter("agents", "openai_agents", openai_agents.apply),
    Adapter("mcp", "mcp", mcp.apply),
    Adapter("google.genai", "google_genai", google_genai.apply),
    Adapter(openllmetry.PACKAGE, "opentelemetry.instrumentation.openai.v1", openllmetry.apply),
)


class Adapters:
    def __init__(self) -> None:
        self._patches = Patches()
        self._waiting: list[Adapter] = []
        self._lock = threading.Lock()

    def begin(self, patches: Patches) -> None:
        self._patches, self._waiting = patches, list(ADAPTERS)

    def refresh(self, instrumentors: Collection[str] = ()) -> None:
        """An agent may import its framework inside the block, so the bundle's is loaded first."""
        with self._lock:
            for adapter in list(self._waiting):
                if any(adapter.instrumentor in name for name in instrumentors) and _is_installed(
                    adapter.package
                ):
                    import_module(adapter.package)
                if adapter.package in sys.modules:
                    self._waiting.remove(adapter)
                    # Another package of that name, or a version without the seam: its tools are
                    # then reported as not intercepted.
                    with contextlib.suppress(ImportError, AttributeError):
                        adapter.apply(self._patches)


def _is_installed(package: str) -> bool:
    try:
        return find_spec(package) is not None
    except ImportError:
        return False
