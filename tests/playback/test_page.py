"""What a page holds, and the command that writes it. No browser is needed here."""

import json
import re
import shutil
import sys
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spanlock
from support.internals import lanes_of
from support.pages import page
from support.spans import TRACES, Trace, chat, recorded


def data_in(html):
    return json.loads(re.search(r'application/json">(.*?)</script>', html, re.DOTALL)[1])


def held(*runs, **options):
    return json.dumps(data_in(page(*runs, **options)))


def secrets_in(text):
    return set(re.findall(r"hush_\w+", text))


def secretive(word):
    trace = Trace()
    trace.conversation(
        [[("look", {"query": f"hush_args_{word}"}, f"hush_result_{word}")]],
        answer=f"hush_answer_{word}",
        question="hush_question",
        parent=trace.agent("hush_agent", at=(0, 100)),
    )
    return trace.run()


def test_the_more_private_bundle_sets_the_level_of_both_runs(bundled):
    old, new = secretive("old"), secretive("new")
    standard, redacted = bundled(old), bundled(old, "redacted")
    everything = secrets_in(held(old, new))
    results = {"hush_result_old", "hush_result_new"}
    assert len(everything) == 8 and results < everything
    for runs in ((standard, new), (new, standard)):
        assert secrets_in(held(*runs)) == everything - results
        assert secrets_in(held(*runs, reveal=True)) == everything - {"hush_result_old"}
    for runs in ((redacted,), (redacted, new), (new, redacted), (bundled(new), redacted)):
        assert secrets_in(held(*runs)) == set()
    assert secrets_in(held(new, redacted, reveal=True)) == secrets_in(held(new))


def test_a_redacted_page_has_no_unkeyed_fingerprint_and_no_key(bundled):
    redacted, new = bundled(secretive("old"), "redacted"), secretive("new")
    text = held(redacted, new)
    plain = [new.manifest.content_hash, new.steps[1].returned.fingerprint()[:12]]
    assert all(digest in held(bundled(new, "full")) + held(bundled(new)) for digest in plain)
    assert not any(digest in text for digest in [*plain, redacted.manifest.salt])


def test_a_block_store_is_opened_only_on_request(bundled, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANLOCK_KEY", "a key")
    monkeypatch.setenv("SPANLOCK_STORE", str(tmp_path / "blocks"))
    old, new = secretive("old"), secretive("new")
    redacted = bundled(old, "redacted")
    assert "hush_args_old" in spanlock.compare(redacted, new).report
    for other in (new, bundled(new), bundled(new, "redacted")):
        assert "hush" not in (text := held(redacted, other))
        assert json.loads(text)["comparison"]["differences"][0]["step"] == 1
    assert secrets_in(held(redacted, new, reveal=True)) == secrets_in(held(old, new))

    with_store = [data_in(page(*runs))["comparison"] for runs in ((redacted, new), (new, redacted))]
    assert with_store[0]["differences"][0]["path"] == "args.query"
    shutil.rmtree(tmp_path / "blocks")
    files = tmp_path / "0.parquet", new
    assert with_store == [data_in(page(*runs))["comparison"] for runs in (files, files[::-1])]

    monkeypatch.delenv("SPANLOCK_KEY")
    assert secrets_in(held(tmp_path / "0.parquet", reveal=True)) == set()


def test_a_page_grows_with_what_is_new_and_not_with_each_prompt():
    def size(turns):
        calls = [[("look", {"page": turn}, f"Page {turn}. " * 20)] for turn in range(turns)]
        return len(held(chat(calls), chat(calls, system="Be very brief.")))

    assert size(200) < 4.2 * size(50)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 10)), min_size=1, max_size=20))
def test_steps_share_a_lane_unless_they_overlap(times):
    moments = [set(range(start, start + max(length, 1))) for start, length in times]
    lanes = lanes_of([(start, start + length) for start, length in times])
    for one, other in combinations(range(len(times)), 2):
        assert lanes[one] != lanes[other] or not moments[one] & moments[other]
    assert max(lanes) + 1 == max(sum(now in during for during in moments) for now in range(40))


TREES = st.recursive(
    st.just([]),
    lambda inner: st.lists(st.tuples(st.sampled_from("abcXY"), inner), max_size=3),
    max_leaves=6,
)


def grown(tree):
    """Capitals are agents, and the other letters tools."""
    trace = Trace(seed=0)

    def build_tree(nodes, parent, start, width):
        for number, (name, inner) in enumerate(nodes):
            began = start + (number + 0.1) * width / 3
            make = trace.agent if name.isupper() else trace.tool
            span = make(name, parent=parent, at=(began, began + width / 4))
            build_tree(inner, span, began, width / 4)

    build_tree([("a", []), ("b", tree)], None, 0, 10**6)
    return trace.run()


def check_rows(runs, mode="strict"):
    data = data_in(page(*runs, mode=mode))
    above, seen = [], [[] for _ in runs]
    for row in data["rows"]:
        assert row["depth"] <= len(above)
        above[row["depth"] :] = [row]
        for side, index in enumerate(row.get("steps", ())):
            if index is not None:
                seen[side].append(index)
                parents = [outer["steps"][side] for outer in above[:-1] if "steps" in outer]
                is_moved = side and mode == "effects"  # An effect pairs from anywhere.
                assert is_moved or runs[side].steps[index].parent == (
                    parents[-1] if parents else None
                )
    assert [sorted(steps) for steps in seen] == [list(range(len(run.steps))) for run in runs]
    result = spanlock.compare(*runs, mode)
    found = data["comparison"]["differences"]
    assert data["comparison"]["verdict"] == result.verdict
    assert [each["step"] for each in found[:1]] == (
        [result.divergence.step] if result.divergence else []
    )
    for each in found:
        assert (
            each["path"] != "steps"
            or "effect" in each
            or None in data["rows"][each["row"]]["steps"]
        )


@settings(max_examples=60)
@given(TREES, TREES, st.sampled_from(["strict", "semantic", "effects"]))
def test_each_step_of_two_runs_has_one_row_under_its_parent(old, new, mode):
    check_rows([grown(old), grown(new)], mode)


def test_real_runs_of_any_shape_can_be_set_side_by_side():
    runs = [run for path in sorted(TRACES.glob("features/*")) for run in spanlock.load_all(path)]
    assert len(runs) > 20
    for pair in zip(runs, runs[1:] + runs[:1], strict=True):
        check_rows(pair)


def test_the_command_takes_diffs_flags_and_gives_no_verdict_of_its_own(cli, tmp_path):
    files = [recorded("pydantic_ai_native", name) for name in ("base", "prompt_edit")]
    for flags, verdict in (
        ((), "diverged"),
        (("--semantic",), "match"),
        (("--mode", "effects", "--read-only", "search_*"), "match"),
        (("--mask-in", "prompt.system=careful|concise"), "match"),
    ):
        done = cli("playback", *files, "-o", "new/page.html", *flags)
        assert (done.returncode, done.stderr) == (0, "")
        assert "new/page.html" in done.stdout and "Nothing was run" in done.stdout
        html = (tmp_path / "new/page.html").read_text("utf-8")
        assert data_in(html)["comparison"]["verdict"] == verdict
        assert str(TRACES) not in html


@pytest.mark.skipif(sys.platform == "win32", reason="The stand-in browser is a shell script")
def test_open_hands_the_page_to_the_browser(cli, tmp_path, monkeypatch):
    (script := tmp_path / "browser").write_text('#!/bin/sh\nprintf %s "$1" > opened\n')
    script.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(script))
    assert cli("playback", recorded("openai_otel"), "-o", "a b.html", "--open").returncode == 0
    assert (tmp_path / "opened").read_text() == (tmp_path / "a b.html").resolve().as_uri()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("0.parquet", "-o", "0.parquet"), "Give one that ends in .html"),
        (("0.parquet", "-o", "old.html", "--mode", "loose"), "'semantic' or 'effects'"),
        (("0.parquet", "gone.parquet", "-o", "old.html"), "gone.parquet"),
        (("0.parquet", "-o", "old.html/page.html"), "Cannot write old.html/page.html"),
    ],
)
def test_bad_input_is_named_and_changes_no_file(cli, bundled, tmp_path, arguments, complaint):
    bundled(chat())
    (tmp_path / "old.html").write_text("An earlier page")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = cli("playback", *arguments)
    assert done.returncode == 2 and complaint in done.stderr and "Traceback" not in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
