"""No way of replacing a bundle silently loses its assertions, its privacy or its masks."""

import pytest

import spanlock
from support.projects import TINY_AGENT, pytest_in
from support.spans import Trace, chat, write_traces


def test_import_over_a_bundle(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANLOCK_KEY", "a key")
    (old := chat()).expect(max_steps=1)
    spanlock.save(old, bundle := tmp_path / "run.parquet", "redacted", mask="uuid")
    before = bundle.read_bytes()
    write_traces(tmp_path / "long.jsonl", Trace().conversation([[("search", {}, "ok")]]))
    refused = cli("import", "long.jsonl", "-o", bundle, "--force")
    assert (refused.returncode, bundle.read_bytes()) == (
        1,
        before,
    ) and "at most 1 step" in refused.stdout

    write_traces(tmp_path / "short.jsonl", Trace().conversation([], answer="Other."))
    assert cli("import", "short.jsonl", "-o", bundle, "--force").returncode == 0
    manifest = spanlock.load(bundle).manifest
    assert bundle.read_bytes() != before
    assert (manifest.content, list(map(str, manifest.masks)), len(manifest.expectations)) == (
        "redacted",
        ["uuid"],
        1,
    )


def test_re_recording_a_bundle_that_no_test_wrote(project):
    project.makepyfile(
        agent=TINY_AGENT,
        test_it="import agent\ndef test_it(replay):\n    with replay('run'):\n        agent.ask()",
    )
    (bad := chat()).expect(never_called="look_up")
    spanlock.save(bad, bundle := project.path / "replays/run.parquet")
    assert "never calls look_up" in pytest_in(project, "--re-record", failed=1).text

    (good := chat()).expect(called="look_up")
    spanlock.save(good, bundle)
    pytest_in(project, "--re-record", passed=1)
    assert len(spanlock.load(bundle).manifest.expectations) == 1
    assert "were dropped: calls look_up" in pytest_in(project, "--re-record", passed=1).text


def test_a_run_that_was_just_recorded_must_meet_what_is_expected_of_it():
    with spanlock.record() as recording, spanlock.step("work"):
        pass
    recording.run.expect(called="work")
    with pytest.raises(AssertionError, match="failed: calls rest"):
        recording.run.expect(called="rest")


def test_a_grader_reads_a_model_steps_text_or_does_not_grade():
    def modest(run):
        return all("guarantee" not in str(step.result) for step in run.steps)

    (hidden := Trace()).model("Go.", None)
    runs = (chat(), chat(answer="I guarantee it."), hidden.run())
    assert [spanlock.regrade(run, [modest]).grades[0].result for run in runs] == [
        "passed",
        "failed",
        "not graded",
    ]


def test_an_architecture_in_other_words_proves_no_mismatch():
    recorded = '{"scope": {"device": "gpu", "gpu.arch": "sm_86"}}'
    verdicts = [
        spanlock.check_scope(recorded, gpu_arch=arch).verdict
        for arch in ("Ampere", "8.6", "gfx942")
    ]
    assert verdicts == ["unknown", "compatible", "mismatch"]


def test_a_failed_assertion_quotes_nothing_that_newer_rules_scrub(tmp_path, monkeypatch):
    (run := chat([[("order", {"item": "card", "email": "ada@example.com"}, "ok")]])).expect(
        called="order", args={"item": "pin"}
    )
    spanlock.save(run, tmp_path / "run.parquet")
    monkeypatch.chdir(tmp_path)
    assert "ada@" in spanlock.regrade(spanlock.load("run.parquet")).report
    (tmp_path / "pyproject.toml").write_text('[tool.spanlock]\nscrub = ["email"]')
    result = spanlock.regrade(spanlock.load("run.parquet"))
    assert not result.passed and "card" in result.report and "ada@" not in result.report


def test_newer_scrub_rules_change_no_stored_assertions_result(tmp_path, monkeypatch):
    run = chat([[("send", {"email": "ada@example.com"}, "ok")]], answer="Sent to ada@example.com")
    run.expect(answer_matches="^[^@]*$", answer_contains="@example.com")
    spanlock.save(run, tmp_path / "run.parquet")
    (tmp_path / "pyproject.toml").write_text('[tool.spanlock]\nscrub = ["email"]')
    monkeypatch.chdir(tmp_path)
    result = spanlock.regrade(spanlock.load("run.parquet"))
    assert [grade.result for grade in result.grades] == ["passed", "failed"]
    assert "ada@" not in result.report
