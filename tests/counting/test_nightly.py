"""Recording rates, and a live check that counts."""

import json
from collections import Counter
from itertools import cycle
from xml.etree import ElementTree

import pytest

from support.bundles import manifest_in
from support.commands import command
from support.projects import edit, pytest_in
from support.provider import Reply
from support.shop import AGENT, bundles, summary_of, usual

TESTS = """
import pytest
from agent import ask

@pytest.mark.parametrize("order", {orders})
def test_refund(replay, order):
    with replay(order, pin="network") as run:
        answer = ask(f"Refund {{order}}")
    assert answer == "Done."
    run.expect(never_called="close_account")
"""
COUNT = ("--spanlock-mode", "effects", "--spanlock-runs", "4")
NIGHT = (*COUNT, "--spanlock-live", "--junitxml=junit.xml", "--spanlock-report=report.json")
SETTINGS = '[tool.pytest.ini_options]\n[tool.spanlock]\nread-only = ["get_*"]\n'


def scripted(shop, **amounts):
    """Each order's runs refund these amounts in turn. Returns how often each has run."""
    turns, runs = {order: cycle(each) for order, each in amounts.items()}, Counter()

    def plan(question, request):
        runs[order := question.split()[-1]] += 1
        amount = next(turns[order]) if order in turns else 20
        return usual(question, amount) if isinstance(amount, int) else amount

    shop.plan = plan
    return runs


def recorded(project, orders):
    project.makepyfile(test_agent=TESTS.format(orders=[*orders]))
    project.makepyprojecttoml(SETTINGS)
    return summary_of(project, *COUNT, "--record", passed=len(orders))


def rates(project):
    stored = {name: manifest_in(data)["rate"] for name, data in bundles(project).items()}
    return {name: rate and (rate["agreed"], rate["runs"]) for name, rate in stored.items()}


def night(project, *more, red):
    """The summary of a night on whose colour the exit status, JUnit and the report agree."""
    result = pytest_in(project, *NIGHT, *more)
    suite = ElementTree.parse(project.path / "junit.xml").find("testsuite")
    report = json.loads((project.path / "report.json").read_text())
    colours = (result.ret, suite.get("failures") != "0", report["outcome"] != "passed")
    assert colours == (red, red, red), result.text
    return result.text, report


def test_chance_is_green_and_a_drop_over_the_suite_is_red_under_xdist(project, shop):
    scripted(shop, a=[20, 20, 21, 20], b=[Reply({}, 400), 20, 20, 21], c=[20, 21, 22, 23])
    summary = recorded(project, "abcdefg")
    assert rates(project) == {"a": (2, 3), "b": (1, 2), "c": (0, 3)} | dict.fromkeys("defg", (3, 3))
    assert "Warning (1 bundle): No later run agreed" in summary

    runs, before = scripted(shop, a=[21, 20], c=[21], d=[20, 20, 20, 25]), bundles(project)
    text, _ = night(project, red=False)
    assert set(runs.values()) == {4} and "7 counted" in text and "spanlock accept" not in text
    assert "[d]: 3/3 then, 3/4 now; changed effect refund, args.amount" in text
    assert "points over the suite would likely have gone unseen" in text

    scripted(shop, c=[21], **dict.fromkeys("defg", (25, 25, 25, 20)))
    text, report = night(project, "-p", "xdist", "-n2", red=True)
    assert "more than chance explains" in text and "1 failed, 7 passed" in text
    assert report["agreement"]["has_dropped"] and bundles(project) == before


def test_one_test_fails_alone_an_outage_is_inconclusive_and_a_ban_holds_on_any_run(project, shop):
    recorded(project, "ab")
    runs = scripted(shop, a=[25])
    text, _ = night(project, red=True)
    assert "FAILED ALONE: none of 8 runs was good" in text and runs == {"a": 8, "b": 4}
    advice = text.partition("If the change is intended: pytest ")[2].splitlines()[0].split()

    scripted(shop, a=[20, Reply({}, 429), 20, 20])
    assert "Left out as inconclusive, as in an outage: 1 run" in night(project, red=False)[0]
    scripted(shop, a=[Reply({}, 503)])
    text, report = night(project, red=True)
    assert "INCONCLUSIVE: 4 of 4 runs" in text and report["outcome"] == "inconclusive"

    scripted(shop, b=[20, 20, [("close_account", {"order": "b"})], 20])
    assert "never calls close_account" in night(project, red=True)[0]

    scripted(shop, a=[25])
    pytest_in(project, *advice, passed=2)
    night(project, red=False)


def test_a_bundle_with_no_rate_is_judged_by_one_run_until_the_advice_is_followed(project, shop):
    project.makepyfile(test_agent=TESTS.format(orders=["a"]))
    pytest_in(project, "--record", passed=1)
    runs = scripted(shop, a=[25, 20, 20, 20])
    text, _ = night(project, red=True)
    assert runs == {"a": 1}
    advice = text.partition("To measure one: pytest ")[2].splitlines()[0].split()
    pytest_in(project, *advice, passed=1)
    pytest_in(project, *advice, passed=1)
    assert rates(project) == {"a": (6, 8)}
    night(project, red=False)

    edit(project.path / "agent.py", "careful", "kind")
    scripted(shop)
    pytest_in(project, "--spanlock-update", passed=1)
    assert rates(project) == {"a": (6, 8)}


def test_the_settings_that_recording_suggests_make_the_runs_agree(project, shop):
    reasons = cycle(["It came a week late", "The parcel was late", "Late delivery of the goods"])
    looks = cycle([1, 2, 3])

    def plan(question, request):
        look, refund = usual(question, reason=next(reasons))
        return [look] * next(looks) + [refund] * question.endswith("a")

    shop.plan = plan
    tests = TESTS.format(orders=["a", "b"]).replace('run.expect(never_called="close_account")', "")
    project.makepyfile(test_agent=tests)
    summary = summary_of(project, *COUNT, "--record", passed=2)
    assert "run.expect(called=\"get_order\", args={'order': 'b'})" in summary
    pasted = summary[summary.index("[tool.spanlock]") : summary.index("b only reads")]
    assert 'read-only = ["get_order"]' in pasted and 'ignore = ["refund.args.reason"]' in pasted
    assert rates(project) == {"a": (1, 3), "b": (1, 3)}

    project.makepyprojecttoml(f"[tool.pytest.ini_options]\n{pasted}")
    summary = summary_of(project, *COUNT, "--record", "--spanlock-read-only=gte_*", passed=2)
    assert rates(project) == {"a": (4, 4), "b": (4, 4)}
    assert summary.count("'gte_*' matches no tool") == 1
    summary = summary_of(project, *COUNT[:2], "--re-record", "--spanlock-read-only=*", passed=2)
    assert summary.count("'*' matches every tool") == 1 and "would pass too" in summary


def test_an_upgrade_is_one_page_with_list_prices(project, shop, monkeypatch):
    recorded(project, "a")
    monkeypatch.setenv("MODEL", "gpt-4o-mini")
    shop.plan = lambda question, request: usual(question)[1:]
    _, report = night(project, "--spanlock-report=upgrade.md", red=False)
    (case,) = report["cases"]
    assert case["recorded_spending"]["cost"] > case["spending"]["cost"] > 0
    page = (project.path / "upgrade.md").read_text().replace("\\", "")
    assert "| a | unchanged | 3/3 then, 4/4 now | 5 -> 3 | 15 -> 10 |" in page
    assert "Models: gpt-4o -> gpt-4o-mini" in page


@pytest.mark.parametrize(
    "flags", [["--spanlock-mode=loose"], ["--semantic", "--spanlock-mode=effects"]]
)
def test_a_mode_that_cannot_be_meant_is_a_usage_error(project, flags):
    result = pytest_in(project, *flags)
    assert result.ret == pytest.ExitCode.USAGE_ERROR and "mode" in result.text


def test_a_suite_counts_in_the_same_way(project, shop):
    cases = [{"name": "a", "input": "Refund a", "checks": {"never_called": "close_account"}}]
    options = {"mode": "effects", "read_only": "get_*"}
    project.makepyfile(
        suite=f"import spanlock\nsuite = spanlock.Suite(name='s', target='agent:ask', cases={cases}, options={options})"
    )
    suite = ("--suite", "suite.py", "--runs", "4")
    assert command("record", *suite).returncode == 0 and rates(project) == {"a": (3, 3)}
    for amounts, status, said in [
        ([25, 20, 20, 20], 0, "3/3 then, 3/4 now"),
        ([25], 1, "none of 6 runs was good"),
        ([[("close_account", {"order": "a"})]], 1, "never calls close_account"),
    ]:
        scripted(shop, a=amounts)
        done = command("reexecute", *suite)
        assert done.returncode == status and said in done.stdout, done.stdout
    scripted(shop, a=[Reply({}, 429)])
    assert command("reexecute", *suite[:2]).returncode == 3


def test_free_text_in_the_answer_is_named_and_the_setting_mends_the_rate(project, shop):
    project.makepyprojecttoml(SETTINGS)
    project.makepyfile(
        test_agent="""
        import secrets
        from agent import ask

        def test_refund(replay):
            with replay(pin="model") as run:
                run.answer = {"status": ask("Refund a"), "message": f"Dear number {secrets.token_hex()}"}
        """
    )
    assert 'ignore = ["answer.message"]' in summary_of(project, *COUNT, "--record", passed=1)
    project.makepyprojecttoml(SETTINGS + 'ignore = ["answer.message"]')
    assert "3 of 3 later runs agreed" in summary_of(project, *COUNT, "--re-record", passed=1)


def test_an_agent_whose_tools_are_not_seen_is_warned_of(project, shop):
    shop.plan = lambda question, request: []
    project.makepyfile(agent=AGENT.replace("return [get_order, refund]", "return []"))
    project.makepyfile(test_agent=TESTS.format(orders=["a"]).replace("close_", "delete_"))
    assert "can never fail" in summary_of(project, "--record", passed=1)
    edit(project.path / "test_agent.py", 'run.expect(never_called="delete_account")', "")
    pytest_in(project, "--re-record", passed=1)
    assert "pass their functions in tools=" in summary_of(project, *COUNT, "--record", passed=1)


def test_a_function_in_tools_is_seen_at_night_though_the_bundle_never_called_it(
    project, shop, monkeypatch
):
    shop.plan = lambda question, request: []
    project.makepyfile(
        test_agent="""
        import os
        from agent import post

        def add_note():
            pass

        def test_note(replay):
            with replay(pin=("network", "add_note"), tools=[add_note]) as run:
                post("/v1/chat/completions", {"model": "m", "messages": [{"role": "user", "content": "Hi"}] * 2})
                if os.environ.get("NOTES"):
                    add_note()
            run.expect(never_called="add_note")
        """
    )
    pytest_in(project, *COUNT, "--record", passed=1)
    pytest_in(project, passed=1)
    monkeypatch.setenv("NOTES", "1")
    pytest_in(project, failed=1)
    assert "never calls add_note" in night(project, red=True)[0]


def test_a_rate_that_is_added_to_a_bundle_is_not_said_to_be_replayed(project, shop):
    project.makepyfile(test_agent=TESTS.format(orders=["a"]))
    project.makepyprojecttoml(SETTINGS)
    summary_of(project, "--record", passed=1)
    runs = scripted(shop)
    summary = summary_of(project, *COUNT, "--record", passed=1)
    assert runs == {"a": 4} and "1 counted" in summary and "replayed" not in summary
