"""`spanlock.record()`."""

import dataclasses
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from datetime import datetime
from types import TracebackType

from msgspec.structs import replace
from opentelemetry import trace
from opentelemetry.sdk.trace import Span, TracerProvider

from spanlock.adapters.declarations import declarations_for
from spanlock.assemble.build import build_run
from spanlock.bundle.privacy import load_privacy
from spanlock.capture.blocks import Block, is_step
from spanlock.capture.clock import frozen_clock, in_zone, is_coarse, local_zone, this_second
from spanlock.capture.convert import span_of
from spanlock.capture.feed import still_open
from spanlock.capture.observers import OBSERVERS
from spanlock.dialects.http.credentials import path_of
from spanlock.dialects.library import Package
from spanlock.dialects.reader import read_span
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.table import PACKAGES
from spanlock.errors import SpanlockError
from spanlock.run.assertions.checks import require
from spanlock.run.manifest import Gap, unseen_steps
from spanlock.run.notices import Cause, Unseen
from spanlock.run.privacy.scrubbing import ScrubRules, Transform, scrubbed
from spanlock.run.run import Calls, Run, SpanView
from spanlock.run.summary import is_empty
from spanlock.scope.detector import LiveScope
from spanlock.settings import allowed_hosts
from spanlock.wire.table import unknown_versions


class Recording:
    """The spans of one `with` block, in sync or async code."""

    __slots__ = (
        "_allow",
        "_exit",
        "_frozen_at",
        "_gaps",
        "_had_leftovers",
        "_network",
        "_rules",
        "_run",
        "_scope",
        "_span_gaps",
        "_wire_gaps",
        "_zone",
        "block",
        "error",
    )  # fmt: skip
    _scope: LiveScope

    def __init__(
        self,
        rules: ScrubRules,
        *,
        network: bool = False,
        allow: Sequence[str] = (),
        frozen_at: datetime | None = None,
        zone: str | None = None,
    ) -> None:
        self._network, self._allow, self._frozen_at = network, allow, frozen_at
        self._zone = zone
        self._exit = ExitStack()
        self._rules = rules
        self.block: Block | None = None
        self._run: Run | None = None
        self._gaps: list[Gap] = []
        self._span_gaps: list[Gap] = []
        self._wire_gaps: list[Gap] = []
        self._had_leftovers = False
        self.error: BaseException | None = None
        """What the block ended in. Not public."""

    @property
    def run(self) -> Run:
        if self.block is None or self.block.is_open:
            raise SpanlockError("The run is not finished. Read it after the `with` block.")
        if self._run is None:
            self._run = self._assemble(self.block)
        return self._run

    def __enter__(self) -> "Recording":
        if self.block is not None:
            raise SpanlockError("A recording is used once. Call spanlock.record() again.")
        with ExitStack() as stack:
            if self._frozen_at is not None:
                stack.enter_context(frozen_clock(self._frozen_at))
                self._zone = self._zone or local_zone()
                stack.enter_context(in_zone(self._zone))
            OBSERVERS.acquire()
            stack.callback(OBSERVERS.release)
            self.block = Block(network=self._network, allow=self._allow)
            self.block.keeps_own_time = self._frozen_at is not None or is_coarse()
            self.block.open()
            self._exit = stack.pop_all()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        block = self.block
        assert block is not None
        with self._exit:
            block.close()
        self.error = self.error or error
        self._scope = LiveScope()
        left_open = _left_open_after_its_call(block)
        self._gaps = still_open(span for span in block.running if span not in left_open)
        self._span_gaps = still_open(left_open)
        waiting = [attempt for attempt in list(block.in_flight) if not attempt.tap.status]
        reasons = [Cause.OPEN_REQUEST(path_of(attempt.request.url)) for attempt in waiting]
        reasons += map(Cause.UNCLAIMED_REQUEST, dict.fromkeys(block.unclaimed_requests))
        self._wire_gaps = [*map(unseen_steps, reasons)]
        block.in_flight.clear()
        names = dict.fromkeys(span.name for span in block.unclaimed if is_step(span))
        self._gaps += [unseen_steps(Cause.UNCLAIMED_SPAN(repr(name))) for name in names]
        self._had_leftovers = any(map(is_step, block.leftovers))

    async def __aenter__(self) -> "Recording":
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.__exit__(kind, error, traceback)

    def _assemble(self, block: Block) -> Run:
        run = build_run(block.feed.intake, "live")
        manifest, view = run.manifest, run.span_view
        leftovers = [Unseen.LEFTOVER_WORK()] if self._had_leftovers else []
        if view is None and (self._wire_gaps or block.not_captured):
            view = SpanView(run.steps, run.answer_step, manifest.gaps, manifest.boundary)
        if view is not None:
            gaps = self._gaps + self._span_gaps + ([] if view.steps else reasons_for_no_spans())
            view = replace(
                view, gaps=(*view.gaps, *gaps), boundary=view.boundary.without(leftovers)
            )
        gaps = self._gaps + self._wire_gaps + (reasons_for_no_steps() if is_empty(run) else [])
        unseen = sorted({*block.not_captured, *leftovers})
        unseen += map(Unseen.CLIENT_VERSION, sorted(unknown_versions))
        manifest = replace(
            manifest,
            gaps=(*manifest.gaps, *gaps),
            boundary=manifest.boundary.without(unseen),
            scope=self._scope.of(run),
            crash=type(self.error).__name__ if _is_a_crash(self.error) else manifest.crash,
            read_only={**declarations_for(run.steps), **manifest.read_only},
            network=self._network,
            attempts=block.sees_attempts,
            frozen=self._frozen_at is not None,
            time_zone=self._zone if self._frozen_at else None,
            recorded_at=self._frozen_at or manifest.recorded_at,
            key_variables=tuple(sorted(block.key_variables.names)),
        )
        run = dataclasses.replace(
            run, calls=Calls(run.steps, run.exchanges, view), manifest=manifest
        )
        run = scrubbed(run, self._rules, block.feed.intake.secrets)
        return dataclasses.replace(run, require=require)


def _is_a_crash(error: BaseException | None) -> bool:
    return bool(error.code) if isinstance(error, SystemExit) else isinstance(error, Exception)


def _left_open_after_its_call(block: Block) -> list[Span]:
    """Instrumentors lose a span when a stream is left or fails. The wire has what it would say."""
    intake, found = block.feed.intake, []
    calls = intake.wire_calls() if block.running else []
    for running in list(block.running):
        span = span_of(running)
        inside = [
            call
            for call in calls
            if call.start >= span.start and call.parent_id in (span.span_id, span.parent_id)
        ]
        if inside and read_span(span, PromptCache()).kind == "model":
            span.end = inside[0].end
            intake.add(span)
            found.append(running)
    return found


def record(
    *,
    scrub: str | Iterable[str] = (),
    transform: Transform | None = None,
    network: bool = False,
    allow: str | Iterable[str] = (),
    freeze_time: bool = False,
) -> Recording:
    """Capture what an agent does inside a `with` block. Afterwards, read the recording's `run`.

    Args:
        scrub: Keys or paths whose values are secret, besides those in the settings.
        transform: Called with each string of the run, and returns what to keep in its place.
        network: Keep every HTTP exchange, for `pin="network"`. Save the run as `full`.
        allow: Hosts, as `host` or `host:port`, whose exchanges are not kept.
        freeze_time: Stop the clock, so that a replay with `freeze_time` sees the same time.
    """
    return Recording(
        load_privacy().plus(scrub, transform).rules,
        network=network,
        allow=allowed_hosts(allow) if network else (),
        frozen_at=this_second() if freeze_time else None,
    )


_FRAMEWORKS = [package for package in PACKAGES if package.tracing and not package.is_client]
_CLIENTS = [package for package in PACKAGES if package.is_client]


def reasons_for_no_steps() -> list[Gap]:
    """A model that is called over HTTP needs no instrumentor, so only a framework is named."""
    return _provider_faults() or _libraries_in_use(_FRAMEWORKS)


def reasons_for_no_spans() -> list[Gap]:
    """For a comparison with a bundle that holds only what instrumentors saw."""
    return _provider_faults() or _libraries_in_use(_FRAMEWORKS) or _libraries_in_use(_CLIENTS)


def _provider_faults() -> list[Gap]:
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return [unseen_steps(Cause.SDK_OFF())]
    provider = trace.get_tracer_provider()
    if isinstance(provider, TracerProvider | trace.ProxyTracerProvider) or hasattr(
        provider, "add_span_processor"
    ):
        return []
    name = f"{type(provider).__module__}.{type(provider).__qualname__}"
    return [unseen_steps(Cause.OTHER_PROVIDER(name))]


def _libraries_in_use(packages: list[Package]) -> list[Gap]:
    switches = [package.tracing for package in packages if package.module in sys.modules]
    fix = (
        "Call the agent inside the block, with its tracing on (under pytest, from "
        f"conftest.py): {'; or '.join(switches)}. Code of your own takes @spanlock.tool "
        "and spanlock.step()."
    )
    return [unseen_steps(Cause.NO_STEPS_IN_BLOCK(), fix)] if switches else []
