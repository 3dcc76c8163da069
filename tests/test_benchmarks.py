"""The benchmarks' table. What they measure is never a test."""

import runpy
from pathlib import Path

figures = runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "figures.py")


def row(**fields):
    return figures["table"]([figures["Figure"](work="w", peer="p", **fields)]).splitlines()[-1]


def test_a_row_says_whether_its_target_holds_and_by_how_much_it_does_not():
    assert row(ours=0.02, theirs=1, most_ratio=1 / 8) == "| w | 20 ms | p: 1 s | 1/50 | 1/8 |"
    assert row(ours=180e-6, theirs=1, most=150e-6).endswith("| 150 µs, **missed** by 20% |")
    assert row(ours=0.25, theirs=1, most_ratio=1 / 8).endswith("| 1/8, **missed** by 100% |")
    assert row(ours=2048, theirs=1 << 20, unit="bytes") == "| w | 2 KiB | p: 1 MiB | 1/512 |  |"


def test_a_subject_is_named_once():
    works = ["a: b", "a: c", "d: c", "d"]
    rows = [figures["Figure"](work=work, ours=1, peer="p", theirs=1) for work in works]
    shown = [line.split(" | ")[0] for line in figures["table"](rows).splitlines()[2:]]
    assert shown == ["| a: b", "| …c", "| d: c", "| d"]
