"""The point at which a replay can answer a tool call in place of the tool."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import wraps
from inspect import iscoroutinefunction
from types import SimpleNamespace
from typing import Any, Protocol

from spanlock.patches import Patches
from spanlock.run.content import Content
from spanlock.run.step import Step


@dataclass(frozen=True)
class ToolCall:
    name: str
    args: Any
    id: str = ""
    function: Callable[..., Any] | None = None
    """Its return annotation says what type a recorded result had."""
    recorded: Callable[[Step, Content | None], Any] | None = None
    """Gives or raises a recorded outcome in a framework's own shape. It gets the step, and the
    result as the model was sent it."""
    synthetic: Callable[[Any], Any] | None = None
    """The same for an override's value."""
    relayed: bool = False
    """Whether the model knows the tool under a longer name, as with a tool server's prefix."""
    turned_down: bool = False
    """Whether the framework refused the arguments, so that nothing can take the tool's place."""
    plain: Callable[[Any], object] = lambda result: result
    """A result without the framework's wrapper."""
    keeps_result: bool = False
    """Whether that and `args` are the step's, as its span and the next prompt may have others."""
    obstacle: Callable[[Any], str] = lambda outcome: ""
    """Of what the tool returned or raised: what it does that no pin could stand in for."""
    is_only_seen: bool = False
    """Whether pins are left to a layer further in."""
    gives_answer: bool = False
    """Whether this is the tool with which an agent ends its run."""
    given: Content | None = None
    """The arguments with their exact form, where they have one."""
    has_waited: bool = False
    """Whether the framework has put the call to a person, without ever stopping the run."""
    state_changes: Callable[[], object] = lambda: None
    """Afterwards: what it has written to the agent's state, which no prompt may show."""
    questions: Callable[[object], list[object]] = lambda outcome: []
    """Of what it raised: what it has put to a person."""


class ToolInterceptor(Protocol):
    def call(self, call: ToolCall, run: Callable[[], Any]) -> Any: ...

    async def call_async(self, call: ToolCall, run: Callable[[], Awaitable[Any]]) -> Any: ...


class CallStatus(Protocol):
    """What became of a call on its way to the function. Reaching that undoes the last two."""

    is_paused: bool
    was_resumed: bool
    is_declined: bool
    is_bypassed: bool


class ToolObserver(ToolInterceptor, Protocol):
    def status_of(self, name: str, call_id: str) -> AbstractContextManager[CallStatus]:
        """It goes to the call's span, if that is open at any time in the `with` block."""

    def pause(self, questions: Sequence[object], *, stops_the_tool: bool) -> None: ...


_finder = SimpleNamespace(find=lambda: None)


def find_interceptors_with(patches: Patches, find: Callable[[], ToolObserver | None]) -> None:
    patches.set(_finder, "find", find)


def current_interceptor() -> ToolObserver | None:
    """That of the block that the calling code is in."""
    interceptor: ToolObserver | None = _finder.find()
    return interceptor


def note_pause(*questions: object, stops_the_tool: bool = False) -> None:
    """The agent waits for a person, and not over one call. That is a step of its own.

    With `stops_the_tool`, it raises through any tool around it, and is then that call's pause.
    """
    if interceptor := current_interceptor():
        interceptor.pause(questions, stops_the_tool=stops_the_tool)


def pausing(asks: Callable[..., Any]) -> Callable[..., Any]:
    """A framework's function that asks a person, with each call of it noted."""

    def ask(*args: Any, **kwargs: Any) -> Any:
        note_pause()
        return asks(*args, **kwargs)

    async def ask_async(*args: Any, **kwargs: Any) -> Any:
        return await ask(*args, **kwargs)

    return wraps(asks)(ask_async if iscoroutinefunction(asks) else ask)


decorated_names: set[str] = set()
"""The tools that `@spanlock.tool` has wrapped, and that can therefore be pinned."""
intercepted_names: Counter[str] = Counter()
"""Those that `tools=` has wrapped, in the blocks that are open."""
DECORATED = "_spanlock_tool"


def is_decorated(function: object) -> bool:
    return hasattr(function, DECORATED)
