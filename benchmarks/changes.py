"""`spanlock changes` over many bundles, beside loading and comparing those that changed.

One word of the system prompt is edited in 300 of 1,000 bundles, and a decision in a tenth of those.
The command's time includes git's.
"""

import contextlib
import io
import os
import random
import subprocess
from collections.abc import Iterator
from pathlib import Path

import spanlock
from benchmarks.figures import Figure
from benchmarks.timing import best_of, cpu_seconds
from benchmarks.workloads import Attributes, run_of, spans_of, task, with_last_request_changed
from spanlock.cli.main import app

_PROMPT = "gen_ai.system_instructions"


def figures(folder: Path, quick: bool) -> Iterator[Figure]:
    """One word of the system prompt is edited, and in one test of ten a decision changes too."""
    bundles, changed = (20, 6) if quick else (1000, 300)
    dice, project = random.Random(0), folder / "project"
    tasks = [task(dice) for _ in range(bundles)]
    for number, steps in enumerate(tasks):
        run = run_of(spans_of(dice, steps))
        for home in (project, folder / "old"):
            spanlock.save(run, home / f"{number}.parquet")
    os.chdir(project)
    for command in ("init", "add --all", "commit --no-verify --no-gpg-sign --message Record"):
        author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
        subprocess.run(["git", *author, *command.split()], check=True, capture_output=True)
    for number, steps in enumerate(tasks[:changed]):
        spans = spans_of(dice, map(_with_prompt_edited, steps))
        spans = spans if number % 10 else with_last_request_changed(spans)
        spanlock.save(run_of(spans), f"{number}.parquet")

    def floor() -> None:
        for number in range(changed):
            old, new = (spanlock.load(at / f"{number}.parquet") for at in (folder / "old", project))
            assert not spanlock.compare(old, new)

    def listing() -> None:
        with contextlib.redirect_stdout(output := io.StringIO()):
            app(["changes", "HEAD"], standalone_mode=False)
        assert f"prompt.system changed, in {changed} tests" in output.getvalue()

    def with_git() -> float:
        before = os.times()
        own, after = cpu_seconds(listing), os.times()
        children = after.children_user + after.children_system
        return own + children - before.children_user - before.children_system

    ours, theirs = best_of(1 if quick else 5, with_git, lambda: cpu_seconds(floor))
    yield Figure(
        work=f"`changes` in {changed} of {bundles:,} bundles",
        ours=ours,
        peer="loading and comparing those pairs",
        theirs=theirs,
        most_ratio=1.5,
    )


def _with_prompt_edited(step: Attributes) -> Attributes:
    return step | {_PROMPT: step[_PROMPT].replace("careful", "brief")} if _PROMPT in step else step
