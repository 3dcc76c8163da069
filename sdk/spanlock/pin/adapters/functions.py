"""Plain functions, named in `tools=[...]`.

The agent holds its own references to them, in tables and closures, so replacing a module's
attribute would miss those. The function object's code is swapped instead.
"""

import inspect
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import Any

from spanlock.capture.tools import Tool, is_decorated
from spanlock.pin.tools.finding import code_holder

_DISPATCH = "<dispatch>"
_BODIES: dict[Callable[[Any], bool], tuple[str, str]] = {
    inspect.isasyncgenfunction: (
        "async def",
        "async for item in call(*args, **kwargs): yield item",
    ),
    inspect.isgeneratorfunction: ("def", "return (yield from call(*args, **kwargs))"),
    inspect.iscoroutinefunction: ("async def", "return await call(*args, **kwargs)"),
    callable: ("def", "return call(*args, **kwargs)"),
}
_lock = threading.Lock()
_holders: Counter[FunctionType] = Counter()
_originals: dict[FunctionType, CodeType] = {}


@contextmanager
def intercepted(entry: Any, name: str, *, traced: bool) -> Iterator[None]:
    function = code_holder(entry)
    assert function is not None
    if is_decorated(function):
        yield
        return
    forget = getattr(entry, "cache_clear", lambda: None)  # A cache would mix real and pinned.
    with _lock:
        if not _holders[function]:
            _swap(function, name, traced)
        _holders[function] += 1
    forget()
    try:
        yield
    finally:
        forget()
        with _lock:
            _holders[function] -= 1
            if not _holders[function]:
                function.__code__ = _originals.pop(function)
                del _holders[function], vars(function)["__signature__"]


def _swap(function: FunctionType, name: str, traced: bool) -> None:
    signature = inspect.signature(function)
    real = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    real.__kwdefaults__, real.__annotations__ = function.__kwdefaults__, function.__annotations__
    vars(real).update(vars(function))
    dispatch = Tool(real, name, traced=traced).wrapper()
    _originals[function] = function.__code__
    vars(function)["__signature__"] = signature
    function.__code__ = _trampoline(function, dispatch)


def _trampoline(function: FunctionType, dispatch: Callable[..., Any]) -> CodeType:
    """Code that calls `dispatch`, with as many free variables as the function has cells."""
    keyword, body = next(shape for test, shape in _BODIES.items() if test(function))
    cells = "".join(f"cell{number}," for number in range(len(function.__closure__ or ())))
    source = f"""
def outer({cells}):
    {keyword} trampoline(*args, **kwargs):
        if 0: ({cells})
        call = {_DISPATCH!r}
        {body}
"""
    code = compile(source, "<spanlock>", "exec")
    for _ in range(2):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    constants = tuple(
        dispatch if constant == _DISPATCH else constant for constant in code.co_consts
    )
    own = function.__code__  # Some frameworks read a tool's source as they wrap it.
    return code.replace(
        co_consts=constants,
        co_name=own.co_name,
        co_filename=own.co_filename,
        co_firstlineno=own.co_firstlineno,
    )
