"""A pytest plugin that `import --test` alone loads, to try a test where it will run."""

import asyncio
import contextlib
import importlib
import inspect
import os
import sys
import time
import traceback
from collections.abc import AsyncIterable, Callable, Generator, Iterator, Sequence
from itertools import count
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any
from uuid import UUID

import msgspec
import pytest
import time_machine

from spanlock.adapters.table import takes_a_state
from spanlock.cli.scaffold.findings import VARIABLE, Findings, Order, Probe
from spanlock.cli.scaffold.signature import Parameter, given, leaves, parameters_of
from spanlock.cli.scaffold.templates import marker
from spanlock.cli.scaffold.turns import opening_texts
from spanlock.comparison.hints import suggested_mask
from spanlock.errors import SpanlockError
from spanlock.pin.block import ReplayBlock
from spanlock.pin.execution import Execution
from spanlock.pin.plan import Override
from spanlock.pin.replay import replay
from spanlock.pin.result import ControlledReplay
from spanlock.pin.tools.functions import find_functions
from spanlock.run.masks import PRESETS

# So that whatever the agent takes from the clock differs from the trace, as it will another day.
_LATER = ((400 * 24 + 13) * 60 + 17) * 60 + 19
_GRAPH = (Parameter("text", "value", marker=marker(0)), Parameter("thread_id", "thread"))


class _Trial:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._findings = Findings()
        self._blocks: list[ReplayBlock] = []
        self._clock = contextlib.ExitStack()
        self._clock.enter_context(time_machine.travel(time.time() + _LATER))

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        order, arguments = self._order, pyfuncitem.funcargs
        with self._clock:
            module = importlib.import_module(order.module)
            if order.probes:
                self._findings = _probed(module, order)
                return True
        fixture: Any = arguments["replay"]

        def noting(*args: Any, **kwargs: Any) -> ReplayBlock:
            self._blocks.append(fixture(*args, **kwargs))
            return self._blocks[-1]

        arguments["replay"] = noting
        return None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        yield
        if call.when == "call" or (call.excinfo and not self._findings.report):
            self._note(call.excinfo.value if call.excinfo else None)
            Path(self._order.findings).write_bytes(msgspec.json.encode(self._findings))

    def _note(self, error: BaseException | None) -> None:
        findings = self._findings
        findings.passed = error is None
        if error is None:
            return
        findings.report = "".join(traceback.format_exception_only(error)).strip()
        if isinstance(error, pytest.fail.Exception):
            findings.report = str(error)
            findings.failure = "" if not error.pytrace else "did not raise"
        else:
            findings.failure = "assertion" if isinstance(error, AssertionError) else "exception"
        with contextlib.suppress(SpanlockError):  # The block may not have begun.
            for result in (block.result for block in self._blocks):
                if result is None or result.verdict == "match":
                    findings.matched = True
                    continue
                if findings.failure == "exception" and not _was_interrupted(result):
                    continue  # The agent's own error is why steps are missing.
                findings.report = result.report
                for first in result.outcome.divergences[:1]:
                    mask = suggested_mask(first.change)
                    findings.reached = first.step
                    findings.mask = mask if mask and mask.pattern in PRESETS else None


def _was_interrupted(result: Execution) -> bool:
    return isinstance(result, ControlledReplay) and result.was_interrupted


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    # A project's `addopts` must not make this run live, or write anything.
    for name, value in list(vars(config.option).items()):
        if name.startswith("spanlock_") and (value is True or name == "spanlock_report"):
            setattr(config.option, name, None)


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    """This is called before any conftest.py is read, which may import the agent."""
    pluginmanager.register(_Trial(msgspec.json.decode(os.environ[VARIABLE], type=Order)))


def _probed(module: ModuleType, order: Order) -> Findings:
    function = attrgetter(order.function)(module)
    homes = _homes_of(set(order.functions), module)
    classes: dict[str, type] = {}
    is_a_graph = takes_a_state(function)
    parameters = _GRAPH if is_a_graph else parameters_of(function, classes)
    probes = [Probe(given(parameters, with_defaults=False), takes_state=is_a_graph)]
    if given(parameters, with_defaults=True) != probes[0].parameters:
        # With other markers, or the target would take it for the first call's conversation.
        probes.append(Probe(given(parameters_of(function, {}, count(1000)), with_defaults=True)))
    for probe in probes:
        tools = [module, *homes] if order.functions else []
        barred = [Override(name, raises=RuntimeError) for name in order.unpinned]
        block = replay(order.bundle, tools=tools, unpinned=order.unpinned, overrides=barred)
        # Its first request is all that is wanted, and the block refuses that.
        with contextlib.suppress(Exception, SystemExit), block:
            _call(function, probe, classes)
        with contextlib.suppress(SpanlockError):
            probe.sent = opening_texts(step for step in block.steps if step.parent is None)
    return Findings(probes, [home.__name__ for home in homes])


def _homes_of(names: set[str], target: ModuleType) -> list[ModuleType]:
    """The project's modules that hold the tools which `tools=[target]` would miss."""
    names -= find_functions([target], names).keys()
    homes = []
    for module in list(sys.modules.values()):
        path = str(getattr(module, "__dict__", {}).get("__file__"))
        if names and path.startswith(str(Path.cwd())) and "-packages" not in path:
            found = names & find_functions([module], names).keys()
            homes += [module] if found else []
            names -= found
    return homes


def _call(function: Callable[..., Any], probe: Probe, classes: dict[str, type]) -> None:
    if probe.takes_state:
        state = {"messages": [{"role": "user", "content": marker(0)}]}
        args, kwargs = [state, {"configurable": {"thread_id": marker(1)}}], dict[str, Any]()
    else:
        is_alone = not any(one.role == "value" for one in leaves(probe.parameters))
        args, kwargs = _arguments(probe.parameters, classes, is_alone=is_alone)
    probe.gives = "value"
    outcome = function(*args, **kwargs)
    if inspect.isawaitable(outcome) or isinstance(outcome, AsyncIterable):
        probe.gives = "awaitable" if inspect.isawaitable(outcome) else "async items"
        asyncio.run(_finish(outcome))
    elif isinstance(outcome, Iterator):
        probe.gives = "items"
        list(outcome)


async def _finish(outcome: Any) -> None:
    if inspect.isawaitable(outcome):
        await outcome
    else:
        async for _ in outcome:
            pass


def _arguments(
    parameters: Sequence[Parameter], classes: dict[str, type], *, is_alone: bool
) -> tuple[list[Any], dict[str, Any]]:
    """`is_alone` where only a history can bring the user's message."""
    kinds: dict[str, Callable[[str], Any]] = {"str": str, "UUID": lambda mark: UUID(int=int(mark))}
    values: dict[Parameter, Any] = {}
    for one in parameters:
        if one.role == "object":
            args, kwargs = _arguments(one.fields, classes, is_alone=is_alone)
            values[one] = classes[one.kind](*args, **kwargs)
        elif one.role == "history":
            values[one] = [{"role": "user", "content": one.marker}] if is_alone else []
        else:
            values[one] = None if one.role == "unknown" else kinds.get(one.kind, int)(one.marker)
    return (
        [value for one, value in values.items() if one.is_positional],
        {one.name: value for one, value in values.items() if not one.is_positional},
    )
