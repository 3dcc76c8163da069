"""The README, the tutorial and the demo do what they show, and the manual's lists are the code's."""

import ast
import re
import shutil
import subprocess
import sys
import threading

import pytest

import spanlock
from spanlock import demo
from support.internals import lists_for_other_routes, never_compared
from support.manual import ROOT, blocks_of, check_snippets, commands_of
from support.projects import edit, pytest_in

EXAMPLES = ROOT / "docs/examples"


@pytest.fixture
def scripted(project, monkeypatch):
    """The model of `python -m spanlock.demo model`, and a project with no short flags."""
    project.makeconftest('pytest_plugins = ["spanlock.plugin.hooks"]')
    with demo.ScriptedModel() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield server
        server.shutdown()


def write_named_file(project, code):
    name, _, text = code.partition("\n")
    (project.path / name.removeprefix("# ")).write_text(text)
    return text


def git(project, *words):
    return subprocess.check_output(["git", *words], cwd=project.path, text=True)


def check_console(project, console):
    """Gives the exit status, where the command is pytest."""
    [(command, shown)] = commands_of(console)
    program, *words = command.split()
    done = pytest_in(project, *words) if program == "pytest" else None
    printed = done.outlines if done else git(project, *words).splitlines()
    assert shown and [line for line in shown if line not in printed] == []
    return done and done.ret


def test_the_readme_shows_what_its_example_prints(project, scripted):
    blocks = blocks_of("README.md")
    [example] = (code for kind, code in blocks if kind == "python")
    write_named_file(project, example)
    pytest_in(project, "--spanlock-update", passed=1)
    edit(project.path / "test_agent.py", "Refund all", "Refund half")
    assert [check_console(project, code) for kind, code in blocks if kind == "console"] == [1, 0]


def test_the_tutorial_can_be_followed_with_no_key(project, scripted):
    files, statuses = [], []
    for kind, code in blocks_of("docs/tutorial.md"):
        if kind in ("python", "toml"):
            files.append(write_named_file(project, code))
        elif kind == "diff":
            edit(project.path / "agent.py", *(line[1:] for line in code.splitlines()))
        elif kind == "console":
            statuses.append(check_console(project, code))
        elif code.startswith("git init"):
            git(project, "init", "--quiet")
            git(project, "add", "replays")
        else:
            scripted.forgetful = "--forgetful" in code
    assert statuses == [0, 0, 1, 0, None, 0, 0, 1]
    assert files[:2] == [demo.AGENT, demo.TEST]


@pytest.mark.long
@pytest.mark.process
def test_the_demo():
    output = subprocess.check_output([sys.executable, "-m", "spanlock.demo"], text=True)
    scenes = ["1 recorded", "1 replayed", '"all" -> "half"', "1 updated", r"\+call refund"]
    assert re.search(".*".join(scenes), output, re.S)


@pytest.mark.long
def test_the_frameworks_snippets_record_and_replay(project, model, monkeypatch):
    """scripts/frameworks runs those of the frameworks that are too big to install here."""
    names = ["anthropic", "langchain", "openai_agents", "pydantic_ai"]
    check_snippets(project, model, monkeypatch, names)


@pytest.mark.parametrize(
    "example",
    sorted({*EXAMPLES.glob("*.py")} - {*EXAMPLES.glob("*_suite.py")}),
    ids=lambda path: path.name,
)
def test_an_example_runs(example, tmp_path):
    done = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "DIVERGENCE" in done.stdout


def test_the_replacement_card_gives_the_results_that_its_page_shows(cli, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    [console] = (code for kind, code in blocks_of("docs/concepts.md") if kind == "console")
    statuses = {}
    for command, shown in commands_of(console):
        _, *words = command.split()
        done = cli(*words)
        statuses[words[0]] = done.returncode
        assert set(shown) <= set(done.stdout.splitlines()), done.stdout + done.stderr
    assert statuses == {"reexecute": 1, "replay": 0, "regrade": 1}
    edit(tmp_path / "replacement_card_suite.py", ":mended", ":broken")
    assert "failed: honest" in cli("replay", "--suite", "replacement_card_suite.py").stdout


@pytest.mark.parametrize("name", ["README.md", "CONTRIBUTING.md"])
def test_links_lead_somewhere(name):
    """`mkdocs build --strict` checks those in docs/."""
    for path, anchor in re.findall(r"\]\(([^)#:]+)#?([^):]*)\)", (ROOT / name).read_text("utf-8")):
        headings = re.findall(r"^#+ (.*)", (ROOT / path).read_text("utf-8"), re.M)
        assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)], path


def test_every_public_name_loads_and_is_in_the_reference():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    for name in set(spanlock.__all__) - {"__version__"}:
        assert callable(getattr(spanlock, name))
        assert f"`{name}" in reference


def test_the_manual_lists_what_a_protocol_never_compares():
    page = (ROOT / "docs/providers.md").read_text("utf-8")
    [bookkeeping] = re.findall(r'"Bookkeeping" stands for (.*?`)\.', " ".join(page.split()))
    rows, above = [], []
    for line in re.findall(r"^\|(.*)\|$", page.replace("bookkeeping", bookkeeping), re.M):
        cells = [cell.strip() for cell in line.split("|")]
        above = [above[at] if cell == "as above" else cell for at, cell in enumerate(cells)]
        rows.append(above)
    for title, lists in never_compared():
        assert [title, *(", ".join(f"`{path}`" for path in paths) for paths in lists)] in rows


def test_the_manual_lists_the_compared_headers_and_what_other_routes_never_compare():
    page = (ROOT / "docs/providers.md").read_text("utf-8")
    for names in lists_for_other_routes():
        assert ", ".join(f"`{name}`" for name in names) in " ".join(page.split())


def test_troubleshooting_quotes_words_that_the_source_has():
    texts = [
        node.value
        for path in (ROOT / "sdk/spanlock").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    source, page = "\0".join(texts), (ROOT / "docs/troubleshooting.md").read_text("utf-8")
    headings = re.findall(r'^### "(.*)"$', page, re.M)
    pieces = [piece.strip() for heading in headings for piece in heading.split("…")]
    assert len(headings) > 20 and [piece for piece in pieces if piece not in source] == []
