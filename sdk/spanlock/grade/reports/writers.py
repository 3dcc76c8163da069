"""A report for the terminal, and as JSON, JUnit and Markdown. Users' text stays text in each."""

import contextlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import msgspec
from rich.cells import cell_len

from spanlock.bundle.files import replace_file
from spanlock.errors import SpanlockError
from spanlock.grade.reports import sections as parts
from spanlock.grade.reports.report import Report
from spanlock.grade.results import CaseResult
from spanlock.run.display import printable
from spanlock.run.privacy.secrets import without_credentials

_COLOURS = {"passed": "32", "failed": "31", "inconclusive": "33"}
_MOST_IN_A_COMMENT = 60_000  # GitHub takes 65,536 characters.
_MOST_ROWS = 100


def as_text(report: Report, *, colour: bool = False) -> str:
    """The headline comes last, where a terminal's reader is looking."""
    lines = []
    for section in parts.sections(report):
        rows = [[*map(_line, row)] for row in section.rows]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        table = (
            "  ".join(
                cell + " " * (width - cell_len(cell))
                for cell, width in zip(row, widths, strict=True)
            )
            for row in rows
        )
        body = [*table, *map(_line, section.lines), *_lines(section.verbatim)]
        lines += [_line(section.title), *(f"  {line}".rstrip() for line in body), ""]
    headline = parts.headline(report)
    lines.append(f"\x1b[1;{_COLOURS[report.outcome]}m{headline}\x1b[0m" if colour else headline)
    return "\n".join([*lines, f"  {_line(_versions(report))}", f"  {report.cannot_show}"])


def as_json(report: Report) -> str:
    return msgspec.json.format(without_credentials(msgspec.json.encode(report).decode()))


def as_markdown(report: Report) -> str:
    """Where all would not fit in a comment, the longest sections go."""
    blocks = ["\n".join(_markdown_section(section)) for section in parts.sections(report)]
    head = [f"## {parts.headline(report)}", f"> {report.cannot_show}", _escaped(_versions(report))]
    room, kept = _MOST_IN_A_COMMENT, set()
    for at in sorted(
        range(len(blocks)), key=lambda at: (not blocks[at].startswith("### Gates"), len(blocks[at]))
    ):
        if (room := room - len(blocks[at]) - 2) >= 0:
            kept.add(at)
    cut = [f"{len(blocks) - len(kept)} sections are left out. The JSON report has them."]
    return "\n\n".join(
        [*head, *(blocks[at] for at in sorted(kept)), *cut * (len(kept) < len(blocks))]
    )


def _markdown_section(section: parts.Section) -> Iterator[str]:
    yield (
        f"<details><summary>{section.title}</summary>\n"
        if section.is_detail
        else f"### {_escaped(section.title)}\n"
    )
    for number, row in enumerate(section.rows[: _MOST_ROWS + 1]):
        yield f"| {' | '.join(map(_escaped, row))} |" + f"\n|{'---|' * len(row)}" * (not number)
    if (more := len(section.rows) - 1 - _MOST_ROWS) > 0:
        yield f"\nThe JSON report has {more} more."
    yield from [""] * bool(section.rows and section.lines)
    yield from (f"- {_escaped(line)}" for line in section.lines)
    if section.verbatim:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", section.verbatim))])
        yield from [""] * bool(section.lines) + [f"{fence}text", *_lines(section.verbatim), fence]
    yield from ["\n</details>"] * section.is_detail


def _escaped(text: str) -> str:
    """No markup, link or mention: the word joiner keeps `@name` from calling anyone."""
    plain = re.sub(r"[\\`*_\[\]<>|&~#$!]|^[-+]|:(?=//)|(?<=www)\.", r"\\\g<0>", _line(text))
    return plain.replace("@", "@&#8288;")


def as_junit(report: Report) -> str:
    """What did not pass is a failure or an error, and never skipped, which CI shows as green."""
    owner = "spanlock" if report.suite is None else report.suite.name
    root = ElementTree.Element("testsuites")
    suite = _element(root, "testsuite", name=f"{owner}: {report.operation}")
    facts = {"operation": report.operation, "outcome": report.outcome, **parts.versions(report)}
    facts |= {"freshness": str(report.freshness), "cannot show": report.cannot_show}
    _properties(suite, facts)
    for case in report.cases:
        _junit_case(suite, f"{owner}.{case.operation}", case)
    for gate in report.gates:
        name, limit, value, result, reason = parts.gate_row(gate)
        test = _element(suite, "testcase", classname=f"{owner}.{report.operation}.gates", name=name)
        if result != "passed":
            message = f"{value}, and must be {limit}" + f" ({reason})" * bool(reason)
            _element(test, "failure" if result == "failed" else "error", message=message)
    if report.outcome != "passed" and not suite.findall("*/failure") + suite.findall("*/error"):
        test = _element(suite, "testcase", classname=owner, name="outcome")
        _element(test, "error", message=" ".join([parts.headline(report), *report.notes]))
    _element(suite, "system-out").text = as_text(report)
    for count, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        for element in (root, suite):
            element.set(count, str(len(suite.findall(path))))
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode")
    return '<?xml version="1.0" encoding="utf-8"?>\n' + re.sub("[\ufffe\uffff]", "\ufffd", text)


def _junit_case(suite: ElementTree.Element, classname: str, case: CaseResult) -> None:
    test = _element(suite, "testcase", classname=classname, name=case.name)
    if case.spending.seconds is not None and not case.spending.recorded:
        test.set("time", f"{case.spending.seconds:.3f}")
    if fixture := case.fixture:
        facts = {"captured": fixture.recorded_at.isoformat(), "content hash": fixture.content_hash}
        _properties(test, facts | parts.terms_of([case]) | parts.boundary_of([case]))
    if case.status not in ("passed", "recorded"):
        tag = (
            "failure" if case.status in ("failed", "diverged", "stale", "out of scope") else "error"
        )
        told = parts.failure(case)
        element = _element(test, tag, type=case.status, message=f"{case.status}: {case.cause}")
        element.text = "\n".join([*map(_line, told.lines), *_lines(told.verbatim)])


def _properties(parent: ElementTree.Element, facts: dict[str, str]) -> None:
    properties = _element(parent, "properties")
    for name, value in facts.items():
        _element(properties, "property", name=name, value=value)


def _element(parent: ElementTree.Element, tag: str, /, **attributes: str) -> ElementTree.Element:
    return ElementTree.SubElement(
        parent, tag, {key: _line(text) for key, text in attributes.items()}
    )


def _versions(report: Report) -> str:
    return ", ".join(f"{name} {value}" for name, value in parts.versions(report).items())


def _line(text: str) -> str:
    return printable(re.sub(r"\s*\n\s*", " ", without_credentials(text).strip()))


def _lines(text: str) -> list[str]:
    return [*map(printable, without_credentials(text).split("\n"))] if text else []


_WRITERS: dict[str, Callable[[Report], str]] = {
    ".json": as_json,
    ".xml": as_junit,
    ".md": as_markdown,
    ".txt": as_text,
}


def check_report_path(path: Path) -> None:
    """Before any run is paid for."""
    if path.suffix.lower() not in _WRITERS or path.is_dir():
        raise SpanlockError(
            f"{path} cannot be a report. End its name in .json, .xml (JUnit), .md or .txt."
        )


def clear_report(path: Path) -> None:
    """An earlier report must not stand for a command that then fails to write its own."""
    check_report_path(path)
    with contextlib.suppress(OSError):  # Writing will say what is wrong.
        path.unlink()


def write_report(report: Report, path: Path) -> None:
    replace_file(path, f"{_WRITERS[path.suffix.lower()](report)}\n".encode())
