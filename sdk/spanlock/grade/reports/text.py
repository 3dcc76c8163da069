"""A report for the terminal, and users' text made safe for any format."""

import re

from rich.cells import cell_len

from spanlock.grade.reports import sections as parts
from spanlock.grade.reports.report import Report
from spanlock.run.display import printable
from spanlock.run.privacy.secrets import without_credentials

_COLOURS = {"passed": "32", "failed": "31", "inconclusive": "33"}


def as_text(report: Report, *, colour: bool = False) -> str:
    """The headline comes last, where a terminal's reader is looking."""
    lines = []
    for section in parts.sections(report):
        rows = [[*map(safe_line, row)] for row in section.rows]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        table = (
            "  ".join(
                cell + " " * (width - cell_len(cell))
                for cell, width in zip(row, widths, strict=True)
            )
            for row in rows
        )
        body = [*table, *map(safe_line, section.lines), *safe_lines(section.verbatim)]
        lines += [safe_line(section.title), *(f"  {line}".rstrip() for line in body), ""]
    headline = parts.headline(report)
    lines.append(f"\x1b[1;{_COLOURS[report.outcome]}m{headline}\x1b[0m" if colour else headline)
    return "\n".join([*lines, f"  {safe_line(versions_line(report))}", f"  {report.cannot_show}"])


def versions_line(report: Report) -> str:
    return ", ".join(f"{name} {value}" for name, value in parts.versions(report).items())


def safe_line(text: str) -> str:
    return printable(re.sub(r"\s*\n\s*", " ", without_credentials(text).strip()))


def safe_lines(text: str) -> list[str]:
    return [*map(printable, without_credentials(text).split("\n"))] if text else []
