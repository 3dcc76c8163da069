"""`--spanlock-report`: the session's blocks as the one report."""

from pathlib import Path

from spanlock.grade.reports.report import report_of
from spanlock.grade.reports.writers import write_report
from spanlock.plugin.flags import flag
from spanlock.plugin.ledger import Ledger
from spanlock.run.display import counted


def write_reports(ledger: Ledger, paths: list[Path], exit_status: int) -> None:
    entries = sorted(ledger.latest(), key=lambda entry: entry.test)
    cases, settings = [entry.result for entry in entries if entry.result], ledger.settings()
    warnings = (text for entry in entries for text in entry.warnings)
    notes = list(dict.fromkeys(text for text in warnings if not text.startswith("Stale")))
    if left_out := len(entries) - len(cases):
        notes.append(f"Left out: {counted(left_out, 'block')} of skipped or xfail tests.")
    report = report_of(
        cases,
        settings.freshness(strict=flag(ledger.config, "strict-freshness")),
        target_version=settings.target_version,
        notes=notes,
    )
    # A test may fail before its block is made, or never be collected.
    if exit_status and report.outcome == "passed":
        report.outcome = "failed" if exit_status == 1 else "inconclusive"
        report.notes.append(f"pytest ended with exit status {exit_status}; see its own output.")
    for path in paths:
        write_report(report, path)
