"""`spanlock.record()`."""

from collections.abc import Iterable
from types import TracebackType

from spanlock.assemble.build import build_run
from spanlock.bundle.privacy import load_privacy
from spanlock.capture.blocks import Block, is_step
from spanlock.capture.feed import still_open
from spanlock.capture.untraced import reasons_for_no_steps
from spanlock.errors import SpanlockError
from spanlock.run.manifest import ANY_STEP, LEFTOVER_WORK, Gap
from spanlock.run.privacy.scrubbing import ScrubRules, Transform, scrubbed
from spanlock.run.run import Run
from spanlock.scope.detector import LiveScope

_PASS_CONTEXT = (
    "Start the thread with contextvars.copy_context().run, or use a ThreadPoolExecutor, "
    "or open one block at a time."
)


class Recording:
    """The spans of one `with` block, in sync or async code."""

    __slots__ = ("_gaps", "_had_leftovers", "_rules", "_run", "_scope", "block")
    _scope: LiveScope

    def __init__(self, rules: ScrubRules) -> None:
        self._rules = rules
        self.block: Block | None = None
        self._run: Run | None = None
        self._gaps: list[Gap] = []
        self._had_leftovers = False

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
        self.block = Block()
        self.block.open()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        block = self.block
        assert block is not None
        block.close()
        self._scope = LiveScope()
        self._gaps = still_open(block.running)
        names = dict.fromkeys(span.name for span in block.unclaimed if is_step(span))
        self._gaps += [
            Gap(
                ANY_STEP,
                f"the span {name!r} may belong to any of several open blocks",
                _PASS_CONTEXT,
            )
            for name in names
        ]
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
        run.manifest.gaps += self._gaps
        run.manifest.scope = self._scope.of(run)
        if not run.steps:
            run.manifest.gaps += reasons_for_no_steps()
        if self._had_leftovers:
            run.manifest.boundary.not_captured.append(LEFTOVER_WORK)
        return scrubbed(run, self._rules)


def record(*, scrub: str | Iterable[str] = (), transform: Transform | None = None) -> Recording:
    """Capture what an agent does inside a `with` block. Afterwards, read the recording's `run`.

    Args:
        scrub: Keys or paths whose values are secret, besides those in the settings.
        transform: Called with each string of the run, and returns what to keep in its place.
    """
    return Recording(load_privacy().plus(scrub, transform).rules)
