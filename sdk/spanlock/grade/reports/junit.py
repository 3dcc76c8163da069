"""A report as JUnit XML."""

import re
from xml.etree import ElementTree

from spanlock.grade.reports import sections as parts
from spanlock.grade.reports.report import Report
from spanlock.grade.reports.text import as_text, safe_line, safe_lines
from spanlock.grade.results import CaseResult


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
            message = f"{value}, and must be {limit}" + (f" ({reason})" if reason else "")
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
        element.text = "\n".join([*map(safe_line, told.lines), *safe_lines(told.verbatim)])


def _properties(parent: ElementTree.Element, facts: dict[str, str]) -> None:
    properties = _element(parent, "properties")
    for name, value in facts.items():
        _element(properties, "property", name=name, value=value)


def _element(parent: ElementTree.Element, tag: str, /, **attributes: str) -> ElementTree.Element:
    return ElementTree.SubElement(
        parent, tag, {key: safe_line(text) for key, text in attributes.items()}
    )
