"""The gate passes only if runs were compared in its window, and each of them matched."""

import time
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

import pytest

import spanlock
from spanlock.bundle.parquet import to_bytes
from spanlock.comparison.options import parse_options
from spanlock_collector.baselines import Baselines, read_baselines
from spanlock_collector.gate import Summary, Window, settled
from spanlock_collector.layout import RUNS, new_file, open_output, partition_of
from spanlock_collector.progress import note_drained, note_progress
from support.spans import Trace, text
from support.verdicts import HIDDEN, with_lost_spans

MATCH, DIVERGED, OPEN = "match", "diverged", "inconclusive"
SECOND = timedelta(seconds=1)


def run(case=None, tool="f", question="Go.", lost=False, **details):
    resource = {"service.name": "shop", "service.version": "1"}
    trace = Trace(resource=resource).conversation(
        [[(tool, {}, "ok")]], question=question, **details
    )
    made = trace.run()
    made.manifest.case = case
    return with_lost_spans(made) if lost else made


NOW = run().recorded_at


class Staging:
    def __init__(self, folder):
        self.folder = folder / "baselines"
        self.output = open_output(str(folder / "out"))

    def keep(self, name, baseline, **options):
        spanlock.save(baseline, self.folder / f"{name}.parquet", **options)

    def arrive(self, *runs, cut_short=""):
        baselines = Baselines(self.folder, parse_options("semantic"))
        for each in runs:
            each.manifest.check = baselines.check(each, "standard", cut_short)
            self.write(each)

    def write(self, run):
        partition = partition_of(run.manifest.service, run.recorded_at)
        self.output.write(new_file(partition, RUNS), to_bytes([run]))

    def verdict(self, since=NOW, require_all=False, wait=0, **limits):
        baselines, window = read_baselines(self.folder), Window(since, **limits)
        summarise = partial(Summary, self.output, window, baselines, require_all=require_all)
        return settled(self.output, summarise, wait).verdict


@pytest.fixture
def staging(tmp_path):
    staging = Staging(tmp_path)
    staging.keep("billing/refund", run())
    return staging


@pytest.mark.parametrize(
    ("arrivals", "verdict"),
    [
        ([], OPEN),
        ([{}], MATCH),
        ([{"case": "refund", "question": "Other."}], MATCH),
        ([{"case": "billing/refund"}], MATCH),
        ([{"question": "Other."}], OPEN),
        ([{}, {"question": "Other.", "tool": "g"}], MATCH),
        ([{}, {"tool": "g"}], DIVERGED),
        ([{}, {"tool": "g", "system": "Be terse."}], DIVERGED),
        ([{}, {"tool": "g", "case": "refund", "question": "Other."}], DIVERGED),
        ([{}, {"case": "refnud"}], OPEN),
        ([{}, {"lost": True}], OPEN),
        ([{"lost": True}, {"tool": "g"}], DIVERGED),
    ],
    ids=str,
)
def test_the_worst_run_decides(arrivals, verdict, staging):
    staging.arrive(*(run(**details) for details in arrivals))
    assert staging.verdict() == verdict


@pytest.mark.parametrize(
    ("window", "counts"),
    [
        ({"since": NOW + SECOND}, False),
        ({"until": NOW}, False),
        ({"until": NOW + SECOND}, True),
        ({"service": "shop", "version": "1"}, True),
        ({"service": "bank"}, False),
        ({"version": "2"}, False),
    ],
    ids=str,
)
def test_only_a_match_inside_the_window_passes(window, counts, staging):
    staging.arrive(run())
    assert staging.verdict(**window) == (MATCH if counts else OPEN)


def test_a_trace_of_no_known_case_holds_up_every_service(staging):
    staging.arrive(run())
    unread = run()
    unread.manifest.service = unread.manifest.target_version = None
    unread.manifest.check = Baselines(staging.folder, parse_options()).undecided("", "unreadable")
    staging.write(unread)
    assert staging.verdict(service="shop", version="1") == OPEN


def test_a_match_is_not_enough_while_runs_are_missing(staging):
    staging.arrive(run())
    assert staging.verdict(require_all=True) == MATCH
    staging.keep("margin", run(question="Margin?"))
    assert (staging.verdict(), staging.verdict(require_all=True)) == (MATCH, OPEN)
    staging.arrive(run(question="Other."), cut_short="it was")
    assert staging.verdict() == MATCH
    staging.arrive(run(), cut_short="it was")
    assert staging.verdict() == OPEN


def asserting(**checks):
    baseline = run()
    baseline.expect(**checks)
    return baseline


@pytest.mark.parametrize(
    ("baseline", "options", "verdict"),
    [
        (run(), {}, MATCH),
        (run(tool="g"), {}, OPEN),
        (run(), {"mask": "uuid"}, OPEN),
        (asserting(max_steps=9), {}, OPEN),
    ],
)
def test_a_match_lasts_only_as_long_as_its_baseline(baseline, options, verdict, staging):
    staging.arrive(run())
    staging.keep("billing/refund", baseline, **options)
    assert staging.verdict() == verdict


@pytest.mark.parametrize(
    ("checks", "content", "verdict"),
    [
        ({"called": "f"}, "standard", MATCH),
        ({"called": "f"}, "redacted", MATCH),
        ({"never_called": "f"}, "standard", DIVERGED),
        ({"answer_equals": "Done."}, "redacted", OPEN),
    ],
)
def test_a_match_must_meet_the_baselines_assertions(checks, content, verdict, staging):
    staging.keep("billing/refund", asserting(**checks), content=content)
    staging.arrive(run())
    assert staging.verdict() == verdict
    staging.arrive(run(answer="Other."))
    assert staging.verdict() == DIVERGED


@pytest.mark.parametrize(("tool", "verdict"), [("f", MATCH), ("g", MATCH), ("h", DIVERGED)])
def test_any_baseline_of_the_same_input_may_match_but_no_hidden_one(tool, verdict, staging):
    staging.keep("second", run(tool="g"))
    staging.keep(".pending/third", run(tool="h"))
    staging.arrive(run(tool=tool))
    assert staging.verdict() == verdict


def test_the_gate_waits_for_the_last_case_and_for_what_came_with_it(staging, monkeypatch):
    def last_case():
        staging.arrive(run(question="Margin?"))
        note_progress(staging.output, "spool", time.time())

    def straggler():
        staging.arrive(run(tool="g"))
        note_drained(staging.output, "spool")

    staging.keep("margin", run(question="Margin?"))
    staging.arrive(run())
    meanwhile = [last_case, lambda: None, straggler]
    clock = SimpleNamespace(
        monotonic=time.monotonic, sleep=lambda _: meanwhile and meanwhile.pop(0)()
    )
    monkeypatch.setattr("spanlock_collector.gate.time", clock)
    assert staging.verdict(wait=60) == MATCH and len(meanwhile) == 3
    assert staging.verdict(require_all=True, wait=60) == DIVERGED


def test_a_collector_that_still_holds_runs_when_the_wait_ends_is_no_pass(staging):
    staging.arrive(run())
    note_progress(staging.output, "spool", 0)
    assert staging.verdict() == OPEN


def test_a_folder_with_no_baseline_is_refused(tmp_path):
    with pytest.raises(spanlock.SpanlockError, match="holds no bundle"):
        read_baselines(tmp_path)


def test_a_baseline_is_found_by_the_case_that_it_was_recorded_as(staging):
    staging.keep("imported", run("margin", tool="g", question="Margin?"))
    staging.arrive(run("margin", tool="g", question="Other."))
    assert staging.verdict() == MATCH


def test_a_baseline_that_might_match_counts_before_one_that_differs(staging):
    staging.keep("second", run(tool="g", lost=True))
    staging.arrive(run(tool="g"))
    assert staging.verdict() == OPEN


def test_of_several_baselines_that_differ_the_one_that_matched_longest_is_named(staging):
    staging.keep("second", run(tool="g"))
    staging.arrive(arrival := run(tool="g", answer="Other."))
    assert (arrival.manifest.check.baseline, arrival.manifest.check.step) == ("second", 2)


def prompted(prompt, tool="f"):
    """A tool runs, and then a model is asked."""
    trace = Trace()
    trace.tool(tool)
    trace.model(prompt, "Ok")
    return trace.run()


@pytest.mark.parametrize(
    "prompt", [None, HIDDEN, [text("user", "Hi"), text("user", HIDDEN)], [text("system", "Hi")]]
)
def test_an_input_that_cannot_be_seen_ties_no_run_to_a_baseline(prompt, staging):
    staging.keep("unseen", prompted(prompt))
    staging.arrive(run(), prompted(prompt, tool="g"))
    assert staging.verdict() == MATCH


def test_a_run_is_tied_to_its_baseline_by_the_words_of_its_first_prompt(staging):
    def history(thought):
        earlier = {"role": "assistant", "parts": [{"type": "reasoning", "content": thought}]}
        return [text("user", "Hi"), earlier, text("user", "And?")]

    staging.keep("follow-up", prompted(history("One.")))
    staging.arrive(run(), prompted(history("Two."), tool="g"))
    assert staging.verdict() == DIVERGED
