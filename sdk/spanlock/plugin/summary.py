"""The end of a session: counts, failures by cause, unused bundles, the next command and reports."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import pytest

from spanlock.bundle.transcript.files import delete_bundle
from spanlock.environment import shown
from spanlock.grade.counting.counts import agreement_lines, agreement_of
from spanlock.grade.reports.report import report_of
from spanlock.grade.reports.writers import write_report
from spanlock.plugin.causes import Group, groups_of
from spanlock.plugin.entry import Entry, Failure, Status
from spanlock.plugin.flags import flag, record_command
from spanlock.plugin.ledger import Ledger
from spanlock.plugin.unused import is_filtered, is_left_behind, unused_bundles
from spanlock.review.change import BundleChanges
from spanlock.review.grouping import review_of
from spanlock.review.text import as_text
from spanlock.run.display import at_most, counted, printable
from spanlock.run.notices import Warn
from spanlock.workflow.updating import cost_lines
from spanlock.workflow.variation import pattern_warnings, setup_lines

_MOST = 10


_RATE_TEST = "spanlock::rate_of_good_runs"


def fail_if_dropped(ledger: Ledger, session: pytest.Session) -> None:
    """As a test of its own, so that the exit status, JUnit and any other plugin all know."""
    counts = [entry.count for entry in ledger.latest() if entry.count]
    if (agreement := agreement_of(counts)) and agreement.has_dropped:
        text, log = "\n".join(agreement_lines(agreement, counts)), ledger.config.hook
        place = ("spanlock", None, _RATE_TEST.partition("::")[2])
        session.testscollected += 1
        for report in (
            pytest.TestReport(_RATE_TEST, place, {}, "failed", text, "call"),
            pytest.TestReport(_RATE_TEST, place, {}, "passed", None, "teardown"),
        ):
            log.pytest_runtest_logreport(report=report)


def finish_session(ledger: Ledger, exit_status: int) -> None:
    entries, deletes = ledger.latest(), flag(ledger.config, "delete-unused")
    taken = {Path(entry.taken_from) for entry in entries if entry.taken_from}
    is_finished = exit_status in (0, 1) and not ledger.config.getoption("collectonly")
    unused = (
        unused_bundles(ledger, entries, everywhere=bool(deletes or taken)) if is_finished else []
    )
    moved = [path for path in sorted(taken) if is_left_behind(path, entries, unused)]
    unused = [one for one in unused if one.path not in moved]
    ledger.deleted = [one.path for one in unused if deletes and one.is_sure]
    ledger.unused = [one.path for one in unused if one.path not in ledger.deleted]
    for path in (*moved, *ledger.deleted):
        delete_bundle(path)
    if paths := ledger.report_paths():
        write_reports(ledger, paths, exit_status)


def write_summary(terminal: Any, ledger: Ledger) -> None:
    entries, unused = ledger.latest(), ledger.unused
    counts = Counter(entry.status for entry in entries)
    failed = any(entry.status in get_args(Failure) for entry in entries)
    totals = [f"{counts[status]} {status}" for status in get_args(Status) if counts[status]]
    if unused:
        totals.append(f"{len(unused)} unused")
    if ledger.deleted:
        totals.append(f"{len(ledger.deleted)} deleted")
    counted_tests = [entry.count for entry in entries if entry.count]
    agreement = agreement_of(counted_tests)
    failed |= bool(agreement and agreement.has_dropped)
    terminal.section("spanlock")
    terminal.line(", ".join(totals), bold=True, red=failed, green=not failed)
    for line in (
        *agreement_lines(agreement, counted_tests),
        *as_text(review_of(_changes(entries)), most_inputs=_MOST),
        *_by_cause(groups_of(entries)),
        *_noise(entries),
        *_rates(entries),
        *_files(ledger, entries),
    ):
        terminal.line(printable(line))
    unchecked = sorted({field for entry in entries for field in entry.not_compared})
    if unchecked and (ledger.is_recording or terminal.verbosity > 0):
        terminal.line(f"Not compared: {printable(', '.join(unchecked))}")
    for note in dict.fromkeys(note for entry in entries for note in entry.notes):
        terminal.line(note)
    warnings: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        for one in entry.warnings:
            warnings[one.text].append(entry.name)
    for warning, names in warnings.items():
        whose = counted(len(names), "bundle")
        terminal.line(f"Warning ({whose}): {printable(warning)}", yellow=True)
        if len(names) < len(entries):
            terminal.line(printable(f"    in {', '.join(at_most(sorted(names), 4))}"))
    for warning in _pattern_warnings(ledger, entries):
        terminal.line(f"Warning: {warning}", yellow=True)
    if flag(ledger.config, "update"):
        for line in cost_lines([entry.cost for entry in entries if entry.cost]):
            terminal.line(printable(line), bold=True)
    if counts["missing"]:
        terminal.line(f"To record what is missing: {record_command(ledger.config)}", bold=True)
    if pinned := sum(entry.is_pinned and entry.status == "diverged" for entry in entries):
        terminal.line(
            f"If the change is intended, update the {counted(pinned, 'pinned run')}: "
            "pytest --spanlock-update",
            bold=True,
        )
    if pending := sum(entry.is_pending for entry in entries):
        terminal.line(
            f"To take the {counted(pending, 'new run')} without running again: spanlock accept",
            bold=True,
        )


def _changes(entries: list[Entry]) -> list[BundleChanges]:
    return [entry.changes for entry in entries if entry.changes]


def _files(ledger: Ledger, entries: list[Entry]) -> list[str]:
    def listed(heading: str, lines: list[str]) -> list[str]:
        return [heading, *(f"  {line}" for line in at_most(lines, 2 * _MOST))] if lines else []

    renames = [
        f"{shown(Path(entry.taken_from))} -> {shown(Path(entry.bundle))}"
        for entry in entries
        if entry.taken_from
    ]
    lines = listed("Bundles reused for renamed tests:", renames)
    lines += listed("Deleted, as no test used them:", [*map(shown, ledger.deleted)])
    heading = "No test used these bundles. If their tests are gone: pytest --spanlock-delete-unused"
    if flag(ledger.config, "delete-unused"):
        heading = "These were not used, and are kept since a test that did not run may use them:"
        if is_filtered(ledger):
            lines.append("No bundle is deleted while tests are filtered out. Run them all.")
    return lines + listed(heading, [*map(shown, ledger.unused)])


def _rates(entries: list[Entry]) -> list[str]:
    rates = {entry.test: entry.rate for entry in entries if entry.rate}.values()
    if not rates:
        return []
    agreed, runs = sum(rate.agreed for rate in rates), sum(rate.runs for rate in rates)
    lines = [f"Rates of {counted(len(rates), 'test')}: {agreed} of {runs} later runs agreed."]
    return lines + setup_lines({one.name: one.variation for one in entries if one.variation})


def _pattern_warnings(ledger: Ledger, entries: list[Entry]) -> list[str]:
    tools = sorted({name for entry in entries for name in entry.tools})
    globs = [glob for entry in entries for glob in entry.read_only]
    is_whole = not is_filtered(ledger) and not any("::" in arg for arg in ledger.config.args)
    return pattern_warnings(globs, tools, is_whole=is_whole)


def _by_cause(groups: list[Group]) -> list[str]:
    lines = []
    for group in groups[:_MOST]:
        names = ", ".join(at_most([entry.name for entry in group.entries], 4))
        lines += [group.headline, *(f"    {line}" for line in (names, *group.notes()))]
    if len(groups) > _MOST:
        lines.append(f"and {counted(len(groups) - _MOST, 'more cause')}")
    return lines


def _noise(entries: list[Entry]) -> list[str]:
    alike: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.test):
        alike[tuple(entry.noise)].append(entry)
    return [
        line
        for noise, (first, *others) in alike.items()
        for line in _story(first, noise, f" and {len(others)} more" if others else "")
    ]


def _story(entry: Entry, lines: Sequence[str], others: str = "") -> list[str]:
    return [f"{shown(Path(entry.bundle))}{others}: {lines[0]}", *lines[1:]] if lines else []


def write_reports(ledger: Ledger, paths: list[Path], exit_status: int) -> None:
    entries = sorted(ledger.latest(), key=lambda entry: entry.test)
    cases, settings = [entry.result for entry in entries if entry.result], ledger.settings()
    warnings = (one for entry in entries for one in entry.warnings)
    # A stale bundle is in its own case's result.
    notes = list(dict.fromkeys(one.text for one in warnings if one.kind != Warn.STALE.name))
    notes += _pattern_warnings(ledger, entries)
    if flag(ledger.config, "update"):
        notes += cost_lines([entry.cost for entry in entries if entry.cost])
    if left_out := len(entries) - len(cases):
        notes.append(f"Left out: {counted(left_out, 'block')} of skipped or xfail tests.")
    report = report_of(
        cases,
        settings.freshness(strict=flag(ledger.config, "strict-freshness")),
        target_version=settings.target_version,
        notes=notes,
        changes=_changes(entries),
    )
    # A test may fail before its block is made, or never be collected.
    if exit_status and report.outcome == "passed":
        report.outcome = "failed" if exit_status == 1 else "inconclusive"
        report.notes.append(f"pytest ended with exit status {exit_status}; see its own output.")
    for path in paths:
        write_report(report, path)
