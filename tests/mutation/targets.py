"""The code that decides verdicts, and the tests that reach it inside one process."""

_REPORT = "report render caveats cause to_dict __repr__ __str__"

# Each module, with its functions that only word a report.
MODULES = {
    "spanlock.comparison.align": "",
    "spanlock.comparison.answers": "",
    "spanlock.comparison.blind_spots": "",
    "spanlock.comparison.compare": "",
    "spanlock.comparison.decisions": "",
    "spanlock.comparison.lens": "lone_change _sealed_change",
    "spanlock.comparison.messages": "_unlike_parts _kind _part_text _label_change",
    "spanlock.comparison.options": "",
    "spanlock.comparison.ordering": "",
    "spanlock.comparison.outcome": "decisions first_move moved_first",
    "spanlock.comparison.result": f"{_REPORT} _divergence_dict",
    "spanlock.comparison.siblings": "",
    "spanlock.comparison.steps": "_as_whole_calls",
    "spanlock.comparison.values": "locate",
    "spanlock.comparison.walk": "_with_its_question _unpaired",
    "spanlock.run.masks": _REPORT,
    "spanlock.run.message": "",
    "spanlock.run.places": "",
    "spanlock.run.step": _REPORT,
    "spanlock.run.summary": "",
    "spanlock.scope.verdict": "",
    "spanlock.pin.execution": f"{_REPORT} assertion_lines step_counts",
    "spanlock.pin.fitness": "",
    "spanlock.pin.model.gist": "",
    "spanlock.pin.journal": "",
    "spanlock.pin.judging": "",
    "spanlock.pin.model.pins": "",
    "spanlock.pin.result": f"{_REPORT} __init__ _unanswered",
    "spanlock.pin.tools.pins": "_miss",
    "spanlock.grade.gates": "",
    "spanlock.grade.graders.grading": "",
    "spanlock.grade.reports.report": "",
    "spanlock.grade.results": "describe_bundle",
    "spanlock.grade.usage": "_lack",
    "spanlock.run.assertions.checks": "",
    "spanlock.run.assertions.grades": f"{_REPORT} told",
    "spanlock.run.assertions.unknowns": "",
    "spanlock.plugin.case": "voice re_record",
    "spanlock.plugin.fixture": "_put_cause_in_short_summary",
    "spanlock.plugin.hooks": "",
    "spanlock.plugin.trials": "",
    "spanlock.plugin.verdict": "explanation_of _playback",
    "spanlock.plugin.writing": "_lost_assertions _pin_warning",
    "spanlock_collector.baselines": "_cause",
    "spanlock_collector.gate": f"{_REPORT} lines _advice _ranked _some",
}

TESTS = [
    "bundle",
    "collector",
    "comparison",
    "dialects",
    "grade",
    "pin",
    "plugin",
    "privacy",
    "run",
    "scope",
]

# A test that asks for one of these starts a process, which would not see the mutant.
PROCESS_FIXTURES = {"cli", "collector", "node_agent", "spanlock_here"}
