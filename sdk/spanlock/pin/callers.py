"""Which library a call came through."""

import sys
import traceback


def is_called_from(*prefixes: str) -> bool:
    """Whether the name of any module on the stack begins with one of these."""
    frames = traceback.walk_stack(sys._getframe())
    return any(str(frame.f_globals.get("__name__")).startswith(prefixes) for frame, _ in frames)
