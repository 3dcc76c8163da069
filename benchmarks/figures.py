"""A benchmark's results, and the table that shows them."""

from collections.abc import Iterable
from dataclasses import dataclass

_UNITS = {
    "seconds": (("s", 1), ("ms", 1e-3), ("µs", 1e-6)),
    "memory": (("MB", 1e6),),
    "bytes": (("MiB", 1 << 20), ("KiB", 1 << 10)),
    "calls": (("calls", 1),),
}


@dataclass(frozen=True, kw_only=True)
class Figure:
    """A cost of spanlock's beside that of a peer or a floor. Less is better."""

    work: str
    """What comes before a colon is left out of the table where the row above has it too."""
    ours: float
    peer: str
    theirs: float
    unit: str = "seconds"
    most: float | None = None
    """The target, where it is an amount."""
    most_ratio: float | None = None
    """The target, where it is a multiple of the peer's cost."""

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def excess(self) -> float | None:
        """The cost as a multiple of its target, if it has one."""
        if self.most_ratio is not None:
            return self.ratio / self.most_ratio
        return None if self.most is None else self.ours / self.most


def table(figures: Iterable[Figure]) -> str:
    lines, subject = ["| Work | spanlock | Peer or floor | Ratio | Target |", "|---" * 5 + "|"], ""
    for figure in figures:
        before, (subject, _, detail) = subject, figure.work.partition(": ")
        work = f"…{detail}" if detail and subject == before else figure.work
        ours, theirs = (_amount(value, figure.unit) for value in (figure.ours, figure.theirs))
        row = [work, ours, f"{figure.peer}: {theirs}", _ratio(figure.ratio), _target(figure)]
        lines.append(f"| {' | '.join(row)} |")
    return "\n".join(lines)


def _target(figure: Figure) -> str:
    if figure.most_ratio is not None:
        target = _ratio(figure.most_ratio)
    elif figure.most is not None:
        target = _amount(figure.most, figure.unit)
    else:
        return ""
    excess = figure.excess or 0
    return target if excess <= 1 else f"{target}, **missed** by {excess - 1:.0%}"


def _amount(value: float, unit: str) -> str:
    scales = _UNITS[unit]
    name, size = next((scale for scale in scales if abs(value) >= scale[1]), scales[-1])
    return f"{_number(value / size)} {name}"


def _ratio(value: float) -> str:
    if 0 < value <= 1 / 8:
        return f"1/{_number(1 / value)}"
    return f"{_number(value)}\N{MULTIPLICATION SIGN}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 2):.3g}"
