"""The replay that the calling code is in."""

from typing import TYPE_CHECKING

from spanlock.capture.blocks import Block, current_block

if TYPE_CHECKING:
    from spanlock.pin.controls import Controls

controls_by_block: dict[Block, "Controls"] = {}


def active_controls() -> "Controls | None":
    if not controls_by_block or (block := current_block()) is None:
        return None
    return next(filter(None, map(controls_by_block.get, block.chain)), None)
