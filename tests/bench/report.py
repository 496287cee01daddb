"""Figures, and the two Markdown tables that show them."""

from dataclasses import dataclass
from types import SimpleNamespace


@dataclass(frozen=True)
class Ratio:
    """Augury's figure over another of the same run, or over a fixed bound."""

    figure: str
    ours: float
    other: float
    beside: str
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    def cells(self, judged):
        ratio = self.ours / self.other
        target = verdict = ""
        if self.at_most or self.at_least:
            target = f"≤ {self.at_most:.3g}" if self.at_most else f"≥ {self.at_least:.3g}"
            met = ratio <= self.at_most if self.at_most else ratio >= self.at_least
            verdict = "not judged" if not judged else "met" if met else "**missed**"
        ours, other = (f"{_number(value)} {self.unit}" for value in (self.ours, self.other))
        return [self.figure, ours, f"{self.beside}: {other}", _number(ratio), target, verdict]


@dataclass(frozen=True)
class Race:
    """One piece of work, as measured for each contestant. Augury is the first."""

    work: str
    runs: list[SimpleNamespace]

    def rows(self):
        ours = self.runs[0]
        for run in self.runs:
            cells = [self.work if run is ours else "", run.contestant]
            for name in ("wall", "cpu", "megabytes"):
                value = getattr(run, name)
                times = "" if run is ours else f" ({value / getattr(ours, name):.2f}×)"
                cells.append(_number(value) + times)
            yield [*cells, f"{run.mock_cpu / run.wall:.0%}"]


def tables(figures, judged):
    ratios = [figure.cells(judged) for figure in figures if isinstance(figure, Ratio)]
    races = [row for figure in figures if isinstance(figure, Race) for row in figure.rows()]
    both = [
        table(["Figure", "Augury", "Beside", "Ratio", "Target", "Verdict"], ratios),
        table(["Work", "Contestant", "Wall, s", "CPU, s", "Peak memory, MB", "Mock busy"], races),
    ]
    return "\n\n".join(filter(None, both))


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows] if rows else []
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")
