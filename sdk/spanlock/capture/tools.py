"""`@spanlock.tool`."""

import inspect
from collections.abc import AsyncGenerator, Callable, Collection, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial, wraps
from typing import Any, TypeAlias, TypeVar, overload

from opentelemetry import trace

from spanlock.adapters.declarations import declare_function
from spanlock.adapters.interception import DECORATED, ToolCall, decorated_names
from spanlock.adapters.rebuilding import unrebuildable
from spanlock.adapters.state import watch_state
from spanlock.capture.blocks import pins_here
from spanlock.capture.emitting import (
    as_text,
    current,
    is_listened_to,
    note_failure,
    note_inputs,
    note_output,
    note_types,
    start_span,
)
from spanlock.dialects.native import OBSTACLE, READ_ONLY
from spanlock.dialects.table import PACKAGES
from spanlock.errors import SpanlockError
from spanlock.run.values.reading import Reading, as_list, as_object, read_value

Streaming: TypeAlias = tuple[Any, trace.Span, Callable[[Any], None]]
"""The real generator or a pin's list, the span, and what to call with each item."""
Stream: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any]], AbstractContextManager[Streaming]]


def generator(stream: Stream) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with stream(args, kwargs) as (source, span, keep):
            source = source if inspect.isgenerator(source) else (item for item in source)
            resume: Callable[[Any], Any] = source.send
            sent = None
            while True:
                try:
                    with current(span):
                        item = resume(sent)
                except StopIteration as stop:
                    return stop.value
                keep(item)
                try:
                    resume, sent = source.send, (yield item)
                except BaseException as error:
                    resume, sent = source.throw, error

    return wrapper


def async_generator(stream: Stream) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with stream(args, kwargs) as (source, span, keep):
            source = source if inspect.isasyncgen(source) else _one_by_one(source)
            resume: Callable[[Any], Any] = source.asend
            sent = None
            while True:
                try:
                    with current(span):
                        item = await resume(sent)
                except StopAsyncIteration:
                    return
                keep(item)
                try:
                    resume, sent = source.asend, (yield item)
                except BaseException as error:
                    resume, sent = source.athrow, error

    return wrapper


async def _one_by_one(items: Iterable[Any]) -> AsyncGenerator[Any, Any]:
    for item in items:
        yield item


Function = TypeVar("Function", bound=Callable[..., Any])

# Frameworks pass these to a tool beside the model's arguments, and they differ on every run.
_INJECTED_TYPES = {
    (package.module.partition(".")[0], name)
    for package in PACKAGES
    for name in package.context_types
}
_RESULT = "gen_ai.tool.call.result"


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *,
    name: str | None = None,
    exclude: Collection[str] = (),
    read_only: bool = False,
    tracer_provider: trace.TracerProvider | None = None,
) -> Callable[[Function], Function]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    exclude: Collection[str] = (),
    read_only: bool = False,
    tracer_provider: trace.TracerProvider | None = None,
) -> Any:
    """Trace a function as a tool call, with its arguments and its result, and let it be pinned.

    Args:
        name: The tool's name, if it is not the function's.
        exclude: Parameters to leave out, such as a client or a connection.
        read_only: The tool changes nothing, so `mode="effects"` leaves its calls out.
        tracer_provider: A provider to use in place of the global one.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(function):
            raise SpanlockError(
                f"@spanlock.tool takes a function. To name it, write name={function!r}."
            )
        known_as = name or getattr(
            getattr(function, "func", function), "__name__", type(function).__name__
        )
        decorated_names.add(known_as)
        declare_function(known_as, _where_defined(function), read_only=read_only)
        wrapper = Tool(function, known_as, exclude, tracer_provider, read_only=read_only).wrapper()
        setattr(wrapper, DECORATED, True)
        return wrapper

    return decorate if function is None else decorate(function)


def _where_defined(function: Callable[..., Any]) -> str:
    function = getattr(function, "func", function)
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def _is_injected(value: object) -> bool:
    return any(
        (kind.__module__.partition(".")[0], kind.__name__) in _INJECTED_TYPES
        for kind in type(value).__mro__
    )


def _state_readers(value: object) -> list[Callable[[Any], object]]:
    library = type(value).__module__
    return [
        package.context_state
        for package in PACKAGES
        if package.context_state and library.startswith(package.module) and _is_injected(value)
    ]


class Tool:
    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        exclude: Collection[str] = (),
        provider: trace.TracerProvider | None = None,
        *,
        traced: bool = True,
        read_only: bool = False,
    ) -> None:
        self._function = function
        self._name = name
        self._exclude = [exclude] if isinstance(exclude, str) else exclude
        self._provider = provider
        self._traced = traced
        self._read_only = read_only
        self._signature = inspect.signature(function)

    def wrapper(self) -> Callable[..., Any]:
        function = self._function
        if inspect.isasyncgenfunction(function):
            return wraps(function)(async_generator(self._stream))
        if inspect.isgeneratorfunction(function):
            return wraps(function)(generator(self._stream))
        return wraps(function)(
            self._coroutine() if inspect.iscoroutinefunction(function) else self._plain()
        )

    def _named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        try:
            bound = self._signature.bind(*args, **kwargs).arguments
        except TypeError:  # The call itself is about to say what is wrong.
            bound = {"args": args, **kwargs}
        named: dict[str, Any] = {}
        for position, (key, value) in enumerate(bound.items()):
            parameter = self._signature.parameters.get(key)
            if parameter is not None and parameter.kind is parameter.VAR_KEYWORD:
                named.update(value)
            elif position or key not in ("self", "cls"):
                named[key] = value
        return named

    @contextmanager
    def _call(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Iterator[tuple[ToolCall, trace.Span]]:
        named = self._named(args, kwargs)
        arguments = {
            key: read_value(value)
            for key, value in named.items()
            if key not in self._exclude and not _is_injected(value)
        }
        states = [
            partial(read, value) for value in named.values() for read in _state_readers(value)
        ]
        obstacle = watch_state(*states)
        whole = as_object(arguments)
        given = whole.content if whole.adds_to_plain else None
        call = ToolCall(
            self._name, whole.plain, function=self._function, obstacle=obstacle, given=given
        )
        if not self._traced:
            yield call, trace.INVALID_SPAN
            return
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": self._name,
            "gen_ai.tool.call.arguments": as_text(call.args),
        }
        span = start_span(f"execute_tool {self._name}", attributes, self._provider)
        if self._read_only:
            span.set_attribute(READ_ONLY, True)
        note_inputs(span, whole, {f"args.{key}": part for key, part in arguments.items()})
        try:
            yield call, span
            if found := obstacle(None):
                span.set_attribute(OBSTACLE, found)
        except BaseException as error:
            note_failure(span, error)
            raise
        finally:
            span.end()

    def _note_result(self, span: trace.Span, result: Reading, items: Iterable[Reading]) -> None:
        """`items` are the values that a pin would have to make again."""
        if not span.is_recording():
            return
        is_kept = note_output(span, _RESULT, result) & note_types(span, result)
        for item in items:
            if not is_kept and (item.adds_to_plain or not item.is_whole):
                kind = item.unreadable or item.outermost
            else:
                kind = unrebuildable(item, self._function)
            if kind:
                span.set_attribute(OBSTACLE, f"makes a value that no bundle can hold ({kind})")
                return

    def _plain(self) -> Callable[..., Any]:
        function, always = self._function, self._provider is not None

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if not (always or is_listened_to()):
                return function(*args, **kwargs)
            interceptor, run = pins_here(), partial(function, *args, **kwargs)
            with self._call(args, kwargs) as (call, span), current(span):
                result = interceptor.call(call, run) if interceptor else run()
                self._note_result(span, reading := read_value(result), [reading])
                return result

        return wrapper

    def _coroutine(self) -> Callable[..., Any]:
        function, always = self._function, self._provider is not None

        async def wrapper(*args: Any, **kwargs: Any) -> Any:
            if not (always or is_listened_to()):
                return await function(*args, **kwargs)
            interceptor, run = pins_here(), partial(function, *args, **kwargs)
            with self._call(args, kwargs) as (call, span), current(span):
                result = await (interceptor.call_async(call, run) if interceptor else run())
                self._note_result(span, reading := read_value(result), [reading])
                return result

        return wrapper

    @contextmanager
    def _stream(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Streaming]:
        """A generator's result is what it yielded, which a pin gives as a list."""
        run = partial(self._function, *args, **kwargs)
        if self._provider is None and not is_listened_to():
            yield run(), trace.INVALID_SPAN, lambda item: None
            return
        interceptor, is_finished = pins_here(), True
        items: list[Reading] = []
        with self._call(args, kwargs) as (call, span):
            source = interceptor.call(call, run) if interceptor else run()
            try:
                yield source, span, lambda item: items.append(read_value(item))
            except GeneratorExit:
                is_finished = False
                raise
            finally:
                self._note_result(span, as_list(items, is_finished=is_finished), items)
