"""Whether the packages that use OpenTelemetry fit together, by their installed metadata alone.

Many of them allow a new OpenTelemetry SDK only some time after it is out. An installer that takes
that SDK first then falls back to an old release, or leaves a requirement unmet.
"""

import platform
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from spanlock.dialects.table import PACKAGES
from spanlock.version import __version__

_OTEL = "opentelemetry-"
_SDK = "opentelemetry-sdk"
_CONTRIB = "opentelemetry-instrumentation>=0.58b0"
"""The release that goes with the oldest SDK that spanlock takes. Instrumentors build on it."""


@dataclass(frozen=True)
class _Installed:
    version: str
    needs: list[Requirement]
    """Of OpenTelemetry's packages."""
    is_from_an_index: bool
    installer: str


class Installation:
    def __init__(self) -> None:
        self._all: dict[str, _Installed] = {}
        for found in metadata.distributions():
            # Of two with one name, the first is the one that is imported.
            if (name := canonicalize_name(found.name or "")) not in self._all:
                self._all[name] = _Installed(
                    found.version,
                    [need for need in _requirements(found) if need.name.startswith(_OTEL)],
                    found.read_text("direct_url.json") is None,
                    (found.read_text("INSTALLER") or "").strip(),
                )
        floors = map(Requirement, filter(None, [*(one.min_version for one in PACKAGES), _CONTRIB]))
        self._floors = [floor for floor in floors if floor.name in self._all]
        self._faults = [*self._too_old(), *self._conflicts()]

    @property
    def is_healthy(self) -> bool:
        return not self._faults

    def lines(self) -> Iterator[str]:
        sdk = f"{_SDK} {self._all[_SDK].version}" if _SDK in self._all else f"no {_SDK}"
        yield f"spanlock {__version__} on Python {platform.python_version()}, with {sdk}"
        yield from self.fault_lines()
        if self.is_healthy:
            yield "The packages that use OpenTelemetry fit together."
            yield "To check what is captured of an agent: spanlock doctor -- python agent.py"

    def fault_lines(self) -> Iterator[str]:
        yield from self._faults
        if self._faults:
            yield f"  Fix: {self._command()}"
        if floors := [f'"{floor}"' for floor in self._floors if not self._meets(floor)]:
            yield f"  So that it does not come back, add {' '.join(floors)} to your requirements."

    def _meets(self, need: Requirement) -> bool:
        return need.specifier.contains(self._all[need.name].version, prereleases=True)

    def _too_old(self) -> Iterator[str]:
        for floor in self._floors:
            if not self._meets(floor):
                yield (
                    f"Too old: {floor.name} {self._all[floor.name].version}. An installer falls "
                    "back this far when later releases do not yet allow the newest OpenTelemetry "
                    "SDK."
                )

    def _conflicts(self) -> Iterator[str]:
        for name, one in sorted(self._all.items()):
            for need in one.needs:
                if need.name in self._all and not self._meets(need):
                    yield (
                        f"Conflict: {name} {one.version} needs {need.name}{need.specifier}, but "
                        f"{self._all[need.name].version} is installed."
                    )

    def _command(self) -> str:
        """An installer heeds only the packages that it is given, so this gives it all that count.

        OpenTelemetry's own may move either way. No other may go back.
        """
        users = {name: one for name, one in sorted(self._all.items()) if one.needs}
        implied = {
            need.name for one in users.values() if one.is_from_an_index for need in one.needs
        }
        raised = {floor.name for floor in self._floors if not self._meets(floor)}
        needs = [
            floor for floor in self._floors if floor.name in raised or floor.name.startswith(_OTEL)
        ]
        for name, one in users.items():
            if name in raised:
                continue
            if not one.is_from_an_index:
                needs += one.needs
            elif not name.startswith(_OTEL):
                needs.append(Requirement(f"{name}>={one.version.partition('+')[0]}"))
            elif name not in implied:
                needs.append(Requirement(name))
        wanted: dict[str, SpecifierSet] = defaultdict(SpecifierSet)
        for need in needs:
            wanted[need.name] &= need.specifier
        by_uv = _SDK in self._all and self._all[_SDK].installer == "uv"
        # Every shell takes double quotes, and Windows' cmd takes no others.
        words = (f'"{name}{bounds}"' if bounds else name for name, bounds in wanted.items())
        return f"{'uv pip' if by_uv else 'python -m pip'} install {' '.join(words)}"


def _requirements(found: metadata.Distribution) -> Iterator[Requirement]:
    for text in found.requires or ():
        try:
            need = Requirement(text)
        except InvalidRequirement:  # Old packages hold forms that are no longer valid.
            continue
        if need.marker is None or need.marker.evaluate({"extra": ""}):
            need.name = canonicalize_name(need.name)
            yield need
