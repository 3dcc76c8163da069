"""What spanlock costs when it is installed and nothing is being recorded.

No tracer provider is set. Where the application has one, a decorated call emits its span.
The pytest session that spanlock is added to has an empty plugin.
"""

import os
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider

import spanlock
from benchmarks.figures import Figure
from benchmarks.timing import best_of

_CALLS = 20_000
_SESSIONS = """
import os, sys, time, pytest

assert pytest.main([]) == 0 and "spanlock" not in sys.modules
for name, plugin in [("bare", "empty_plugin"), ("loaded", "spanlock")] * int(sys.argv[1]):
    if os.fork() == 0:
        began = time.process_time()
        status = pytest.main(["-p", plugin])
        with open(name, "a") as file:
            print(time.process_time() - began, file=file)
        os._exit(status)
    assert os.wait()[1] == 0
"""


def figures(folder: Path, quick: bool) -> Iterator[Figure]:
    span = _span()  # First, while no part of spanlock's capture has been loaded.
    yield from (_decorated_call(2 if quick else 50), span, _plugin(folder, 1 if quick else 30))


def _decorated_call(rounds: int) -> Figure:
    def look_up(metric: str, currency: str) -> str:
        return metric

    def timed(function: Callable[..., str]) -> Callable[[], float]:
        call = "function('revenue', currency='USD')"
        timer = timeit.Timer(call, timer=time.process_time, globals={"function": function})
        return lambda: timer.timeit(_CALLS) / _CALLS

    bare, decorated = best_of(rounds, timed(look_up), timed(spanlock.tool(look_up)))
    return Figure(
        work="Idle: added to a `@spanlock.tool` call",
        ours=decorated - bare,
        peer="the bare call",
        theirs=bare,
        most=0.3e-6,
    )


def _span() -> Figure:
    """Counting function calls can show that nothing is added, which no clock can."""
    tracer = TracerProvider().get_tracer("benchmark")

    def calls() -> int:
        tracer.start_span("warming up").end()
        events: list[str] = []
        sys.setprofile(lambda frame, event, argument: events.append(event))
        tracer.start_span("counted").end()
        sys.setprofile(None)
        return sum(event.endswith("call") for event in events)

    before = calls()
    with spanlock.record():
        calls()
    return Figure(
        work="Idle: a span, after a block",
        ours=calls(),
        peer="before any",
        theirs=before,
        unit="calls",
        most_ratio=1,
    )


def _plugin(folder: Path, rounds: int) -> Figure:
    """Starting Python and importing pytest vary by more than the target, so both are done once."""
    (folder / "test_nothing.py").write_text("def test_nothing():\n    pass\n")
    (folder / "empty_plugin.py").touch()  # pytest reads all entry points to load any plugin.
    command = [sys.executable, "-c", _SESSIONS, str(rounds)]
    environment = os.environ | {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONDONTWRITEBYTECODE": "",  # An installed package is not compiled on every start.
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
    }
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    bare, loaded = (
        min(map(float, (folder / name).read_text().split())) for name in ("bare", "loaded")
    )
    return Figure(
        work="Idle: added to a pytest session",
        ours=loaded - bare,
        peer="the session",
        theirs=bare,
        most=10e-3,
    )
