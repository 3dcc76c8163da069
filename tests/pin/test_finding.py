"""Whatever `tools=` is given, the function that does the work is the one that is held back."""

import contextlib
import functools
from types import ModuleType, SimpleNamespace
from typing import ClassVar

import pytest

from spanlock import ReplayError, SpanlockError, replay
from support.spans import Trace


def weather(city):
    return "live"


def forecast(city):
    return "live"


def module(name="project", file="project.py", **members):
    vars(made := ModuleType(name)).update(members, __file__=file)
    return made


def outcome(*tools, function=weather):
    """What the function gives where the bundle has the tool `weather`."""
    trace = Trace(0)
    trace.tool("weather", {"city": "Oslo"}, "recorded")
    result = "refused"
    with contextlib.suppress(ReplayError), replay(trace.run(), "tools", tools=tools):
        result = function("Oslo")
    return result


@pytest.mark.parametrize(
    "entry",
    [
        {"weather": forecast},
        SimpleNamespace(name="weather", func=forecast),
        SimpleNamespace(tool_name="weather", func=forecast),
        SimpleNamespace(name=7, metadata=SimpleNamespace(name="weather"), func=forecast),
        module(weather=forecast),
        module(TOOLS={"weather": forecast, "retries": 3}),
        module(tools=module("project.tools", weather=forecast)),
    ],
    ids=["mapping", "name", "tool_name", "metadata", "module", "table", "imported module"],
)
def test_a_function_is_pinned_under_the_name_that_the_agent_knows_it_by(entry):
    assert outcome(entry, function=forecast) == "recorded"


@pytest.mark.parametrize(
    "library", [{"name": "acme", "file": "site-packages/acme.py"}, {"name": "json.tool"}], ids=str
)
def test_a_librarys_function_of_the_same_name_is_not_taken_for_the_tool(library):
    project = module(lib=module(**library, weather=forecast), own=module(weather=weather))
    assert outcome(project) == "recorded"


def test_a_constant_of_the_same_name_is_not_taken_for_the_tool():
    assert outcome(module(weather="sunny", own=module(weather=weather))) == "recorded"


def test_a_tool_in_the_same_table_that_the_bundle_lacks_does_not_run():
    project = module(TOOLS={"weather": weather, "forecast": forecast})
    assert outcome(project, function=forecast) == "refused"


def test_a_table_with_no_recorded_tool_is_left_alone():
    project = module(weather=weather, FORMATS={"forecast": forecast})
    assert outcome(project, function=forecast) == "live"


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ("weather", "not the name 'weather'"),
        (functools.partial(weather), "no Python function"),
        (type("Weather", (), {"forward": weather}), "no Python function"),
    ],
    ids=["name", "partial", "class"],
)
def test_what_is_no_function_is_refused_at_once(entry, reason):
    with pytest.raises(SpanlockError, match=reason):
        outcome(entry)


def test_the_users_function_is_found_below_a_frameworks_own_wrapper():
    def traced(function):
        scope = {"__name__": "pytest.tracing", "function": function}
        return functools.wraps(function)(eval("lambda city: function(city)", scope))

    kind = type("Tool", (), {"__module__": "pytest", "name": "weather"})
    (tool := kind()).func = traced(forecast)
    assert outcome(tool, function=forecast) == "recorded"


def test_a_tracers_decorator_goes_on_running_around_a_pinned_function():
    scope = {"__name__": "mlflow.tracing", "function": weather, "spans": (spans := [])}
    traced = functools.wraps(weather)(
        eval("lambda city: spans.append(city) or function(city)", scope)
    )
    assert (outcome(traced, function=traced), spans) == ("recorded", ["Oslo"])


def test_a_decorator_from_the_tools_own_module_is_held_back_with_it():
    ran = []

    @functools.wraps(forecast)
    def audited(city):
        ran.append(city)
        return forecast(city)

    (tool := type("Tool", (), {"name": "weather"})()).func = audited
    assert (outcome(tool, function=audited), ran) == ("recorded", [])


def test_a_librarys_ready_made_tool_is_held_back_like_any_other():
    ready_made = eval("lambda city: 'live'", {"__name__": "pytest.tools"})
    (tool := type("Tool", (), {"__module__": "pytest", "name": "weather"})()).func = ready_made
    assert outcome(tool, function=ready_made) == "recorded"


def test_a_tool_that_its_frameworks_adapter_covers_needs_no_function():
    tools = pytest.importorskip("langchain_core.tools")

    class Remote(tools.BaseTool):
        name: str = "remote"
        description: str = "Asks a server."
        _run: ClassVar = print

    assert outcome(Remote(), weather) == "recorded"
