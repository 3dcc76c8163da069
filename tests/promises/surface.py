"""The public surface, a line for each thing. `python -m promises.surface` prints it."""

import inspect
import re
from importlib import metadata
from pathlib import Path

import typer.main

import spanlock
from spanlock.capture.steps import step
from spanlock.cli.main import app
from spanlock.plugin import flags
from spanlock.plugin.fixture import BlocksOfTest
from spanlock.settings import Settings
from spanlock_collector.cli import app as collector_app

ROOT = Path(__file__).parents[2]
MADE_BY_SPANLOCK = {
    "Comparison",
    "ControlledReplay",
    "Reexecution",
    "Regrade",
    "ReplayError",
    "Run",
    "SpanlockError",
}
"""Their constructors are not public. test_surface.py has their attributes."""


def surface():
    return [
        *_python(),
        *_commands("spanlock", app),
        *_commands("spanlock-collector", collector_app),
        *_others(),
    ]


def _python():
    for name in sorted(spanlock.__all__):
        yield f"python {name}"
        if name not in {"__version__", *MADE_BY_SPANLOCK}:
            yield from _parameters(name, getattr(spanlock, name))
    yield from _parameters("step().set_output", step("any").set_output)
    yield from _parameters("fixture", BlocksOfTest.replay, skip=1)


def _parameters(name, function, skip=0):
    for position, parameter in enumerate(
        list(inspect.signature(function).parameters.values())[skip:]
    ):
        if (keys := _unpacked(function, parameter)) is not None:
            yield from (f"python {name}(keyword {key})" for key in keys)
            continue
        is_positional = parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        is_plain = isinstance(parameter.default, str | int | float | tuple | None)
        default = (
            ""
            if parameter.default is parameter.empty
            else f"={parameter.default!r}"
            if is_plain
            else "=..."
        )
        yield f"python {name}({position if is_positional else 'keyword'} {parameter.name}{default})"


def _unpacked(function, parameter):
    """The keys of `**options: Unpack[SomeTypedDict]`."""
    if parameter.kind is not parameter.VAR_KEYWORD:
        return None
    name = re.search(r"(\w+)'?\]$", str(parameter.annotation))[1]
    return list(vars(inspect.getmodule(function))[name].__annotations__)


def _commands(name, command):
    command = typer.main.get_command(command) if isinstance(command, typer.Typer) else command
    yield f"command {name}"
    arguments = [
        parameter for parameter in command.params if parameter.param_type_name == "argument"
    ]
    for position, argument in enumerate(arguments):
        yield f"command {name} argument {position} {argument.name}"
    for option in (parameter for parameter in command.params if parameter not in arguments):
        default = "" if option.default in (None, False) else f" = {option.default}"
        yield from (
            f"command {name} {flag}{default}" for flag in (*option.opts, *option.secondary_opts)
        )
    for inner, subcommand in sorted(getattr(command, "commands", {}).items()):
        yield from _commands(f"{name} {inner}", subcommand)


def _others():
    yield from (f"pytest --spanlock-{name}" for name in flags._SHORT | flags._LONG_ONLY)
    yield from (f"pytest --{name}" for name in flags._SHORT)
    yield from (f"setting {key}" for key in Settings.__struct_encode_fields__)
    sources = "".join(
        path.read_text("utf-8") for path in Path(spanlock.__file__).parent.rglob("*.py")
    )
    yield from (
        f"variable {name}" for name in sorted(set(re.findall(r'"(SPANLOCK_[A-Z_]+)"', sources)))
    )
    yield from sorted(
        f"entry point {point.group} {point.name}"
        for point in metadata.distribution("spanlock").entry_points
    )
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "sdk/c/spanlock.h").read_text("utf-8"), flags=re.S)
    yield from (
        f"c {' '.join(found.split())}"
        for found in re.findall(r"SPANLOCK_\w+ = \d+|^[\w *]+\([^)]*\)", header, re.M)
    )
    collector = (ROOT / "collector_exporter/spanlock_collector").rglob("*.py")
    sources = "".join(path.read_text("utf-8") for path in sorted(collector))
    yield from (f"route {route}" for route in re.findall(r'"(/[a-z]+)": lambda', sources))
    yield from (f"metric {name}" for name in re.findall(r'(?:counter|gauge)\(\s*"(\w+)"', sources))


if __name__ == "__main__":
    print("\n".join(surface()))
