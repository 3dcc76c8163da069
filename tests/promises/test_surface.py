"""A program written against a release keeps working: no line of surface.txt ever goes or changes."""

from operator import attrgetter
from pathlib import Path

import pytest
import typer.main

import spanlock
from promises.surface import ROOT, surface
from spanlock.cli.main import app
from spanlock_collector.cli import app as collector_app
from support.spans import chat

PROMISED = Path(__file__).with_name("surface.txt").read_text("utf-8").splitlines()

COMPARISON = "verdict mode report to_dict divergence.step divergence.level divergence.path"
EXECUTION = "verdict mode report to_dict divergence operation grades passed live cannot_show"
ATTRIBUTES = {
    "run": "steps answer recorded_at expect",
    "step": "index kind name evidence path args result error",
    "comparison": f"{COMPARISON} divergence.token.index divergence.token.expected divergence.token.actual",
    "block": "answer expect inputs steps result",
    "replay": f"{EXECUTION} pinned overridden caveats",
    "regrade": "operation passed grades scores report cannot_show to_dict",
    "grade": "name kind version weight result score reason model rubric",
    "scope": "verdict report",
}


def test_nothing_that_was_promised_has_gone():
    now = set(surface())
    assert [line for line in PROMISED if line not in now] == []


def test_nothing_became_public_by_accident():
    assert [line for line in surface() if line not in PROMISED] == [], (
        "If it is meant, add it to surface.txt."
    )


def test_results_keep_their_attributes(tmp_path):
    @spanlock.tool
    def look_up(city):
        return "clear"

    def recorded(city):
        with spanlock.record() as recording:
            look_up(city)
        return recording.run

    spanlock.save(run := recorded("Oslo"), tmp_path / "run.parquet", "full")
    with spanlock.replay(tmp_path / "run.parquet", pin="tools") as block:
        look_up("Oslo")
    regrade = spanlock.regrade(run, [lambda run: True])
    objects = {
        "run": run,
        "step": run.steps[0],
        "comparison": spanlock.compare(run, recorded("Rome")),
        "block": block,
        "replay": block.result,
        "regrade": regrade,
        "grade": regrade.grades[0],
        "scope": spanlock.check_scope('{"scope": {"device": "cpu"}}'),
    }
    for name, attributes in ATTRIBUTES.items():
        assert len(attrgetter(*attributes.split())(objects[name])) == len(attributes.split())


@pytest.mark.parametrize("root", [app, collector_app], ids=["spanlock", "spanlock-collector"])
def test_every_command_has_an_example_and_every_flag_its_help(root):
    root = typer.main.get_command(root)
    for command in [*root.commands.values(), *([root] if root.invoke_without_command else [])]:
        assert "Example: spanlock" in command.help, command.name
        assert [parameter.name for parameter in command.params if not parameter.help] == []


def test_the_manual_names_every_setting_variable_route_and_metric():
    manual = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    names = [
        line.split()[1]
        for line in PROMISED
        if line.startswith(("setting", "variable", "route", "metric"))
    ]
    assert [name for name in names if name not in manual] == []


def test_a_block_shows_only_what_the_manual_names_and_takes_no_misspelt_answer():
    block = spanlock.replay(chat())
    assert [name for name in dir(block) if name[0] != "_"] == sorted(ATTRIBUTES["block"].split())
    with pytest.raises(AttributeError):
        block.anwser = 25
    with pytest.raises(AttributeError):
        spanlock.record().answer = 25
