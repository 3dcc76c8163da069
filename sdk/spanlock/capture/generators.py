"""Wrappers for tools that are generators, which pass on all that is sent or thrown into them.

The tool's span is current only while it runs, as it may be resumed or closed from another task.
"""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

from opentelemetry import trace

from spanlock.capture.emitting import current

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
