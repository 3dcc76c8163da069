"""`spanlock.replay()`: controlled replay outside pytest."""

import os
from collections.abc import Iterable

from spanlock.bundle.privacy import load_privacy
from spanlock.comparison.options import Mode, Names, Unordered, parse_options
from spanlock.environment import warn_once
from spanlock.errors import SpanlockError
from spanlock.formats.load import read_one
from spanlock.pin.block import BlockState, ReplayBlock
from spanlock.pin.plan import FinishOrder, Override, parse_plan
from spanlock.pin.result import ControlledReplay, ReplayError
from spanlock.pin.session import Session
from spanlock.run.masks import MaskSpec
from spanlock.run.privacy.alike import secret_warning
from spanlock.run.privacy.scrubbing import Transform
from spanlock.run.run import Run
from spanlock.settings import allowed_hosts

_RECORD_AGAIN = 'spanlock.save(recording.run, path, content="full")'


def replay(
    bundle: Run | str | os.PathLike[str],
    pin: Names = ("model", "tools"),
    *,
    tools: Iterable[object] = (),
    overrides: Override | Iterable[Override] = (),
    pin_prompts: bool = True,
    allow: Names = (),
    finish_order: FinishOrder | None = None,
    freeze_time: bool = False,
    seed: int | None = None,
    mode: Mode = "strict",
    ignore: Names = (),
    mask: MaskSpec = (),
    unordered: Unordered = (),
    scrub: Names = (),
    transform: Transform | None = None,
    unpinned: Names = (),
    read_only: Names = (),
) -> ReplayBlock:
    """Run a `with` block with its model and tools answered from a bundle or a trace file.

    The block raises `ReplayError` unless its run matches and meets the stored assertions, even if
    it ends in an error of its own. Afterwards, `result` says what was pinned, overridden and live.

    Args:
        pin: `"network"`, `"model"`, `"tools"`, or the names of tools.
        unpinned: Tools that run, though `"tools"` is pinned.
        tools: Functions that no framework or decorator intercepts, or modules that hold them.
        overrides: Synthetic outcomes in place of recorded ones.
        pin_prompts: False knowingly serves recorded answers to changed prompts.
        allow: Hosts, as `host` or `host:port`, that stay live with the network pinned.
        finish_order: How parallel tools finish: `"recorded"`, `"reversed"` or step numbers.
        freeze_time: Stop the clock at the time of the recording.
        seed: Seed `random` for the block. With the network pinned, your own `uuid4()` too.
    """
    hosts = allowed_hosts(allow)
    plan = parse_plan(
        pin, tools, pin_prompts, overrides, hosts, finish_order, freeze_time, seed, unpinned
    )
    if not plan.controls:
        raise SpanlockError(
            "replay() pins nothing. Give a pin, such as pin='network', or use record() and "
            "compare()."
        )
    options = parse_options(mode, ignore, mask, unordered, read_only=read_only)
    privacy = load_privacy().plus(scrub, transform)
    expected = bundle if isinstance(bundle, Run) else read_one(bundle, privacy)
    warn_once(secret_warning(expected, _RECORD_AGAIN))

    def end(error: BaseException | None) -> None:
        if error is None or _needs_a_verdict(error, block.session):
            result = block.session.result(block.settled_run())
            if isinstance(result, ControlledReplay) and not result:
                raise ReplayError(result) from error

    block = BlockState(lambda: Session(expected, plan, options, privacy.rules, _RECORD_AGAIN), end)
    return ReplayBlock(block)


def _needs_a_verdict(error: BaseException, session: Session) -> bool:
    """The caller may expect the error, which would then hide a change."""
    if not isinstance(error, Exception | SystemExit):
        return False
    is_a_skip = any(kind.__name__ == "SkipTest" for kind in type(error).__mro__)
    return session.was_interrupted or not (is_a_skip or isinstance(error, SpanlockError))
