"""Figures and their targets, for the terminal and as Markdown."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

Unit = Callable[[float], str]
# A row can hold several figures of one kind, each of which must meet the target.
Figures = float | tuple[float, ...]

_TESTS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}
_DATABASES = ("PostgreSQL", "InfluxDB", "Redis", "SQLite")


def secs(figure: float) -> str:
    unit, factor = ("s", 1) if figure >= 1 else ("ms", 1e3) if figure >= 1e-3 else ("µs", 1e6)
    return f"{_rounded(figure * factor)} {unit}"


def rate(figure: float) -> str:
    return f"{_rounded(figure)}/s"


def size(figure: float) -> str:
    return f"{figure / 1e6:.0f} MB" if figure >= 1e6 else f"{_rounded(figure)} B"


def percent(figure: float) -> str:
    return f"{figure:.2%}"


def _rounded(figure: float) -> str:
    return f"{float(f'{figure:.3g}'):,.10g}"


def _times(ratio: float) -> str:
    return f"{_rounded(float(f'{ratio:.2g}') if ratio < 1 else ratio)}x"


class Target(NamedTuple):
    """A ratio to another figure of the row or, with no name, a figure."""

    test: str
    limit: float
    other: str | None = None


class Row:
    """lastdb's figure beside others. A target is left out when the figure that it names was not measured."""

    def __init__(self, work: str, unit: Unit, ours: Figures, others: Mapping[str, Figures], *targets: Target) -> None:
        self.work, self.ours = work, _show(unit, ours)
        ratios = {name: tuple(map(operator.truediv, _each(ours), _each(theirs))) for name, theirs in others.items()}
        self.beside = {name: f"{name} {_show(unit, others[name])} ({_show(_times, ratios[name])})" for name in others}
        judged = {None: _each(ours)} | ratios
        self.met = {
            f"{test} {f'{_times(limit)} {other}' if other else unit(limit)}": all(
                _TESTS[test](figure, limit) for figure in judged[other]
            )
            for test, limit, other in targets
            if other in judged
        }
        self.missed = not all(self.met.values())

    def results(self, missed: str) -> list[str]:
        return [f"{'met' if met else missed}: {target}" for target, met in self.met.items()]

    def text(self) -> str:
        lines = [f"  {self.work}: {self.ours}", "; ".join(self.beside.values()), "; ".join(self.results("MISSED"))]
        return "\n      ".join(filter(None, lines))


def markdown(about: str, rows: list[Row], failures: list[str]) -> str:
    """First the table for users, of lastdb beside other databases. Then every figure, with its target."""
    head = ["Work", "lastdb", "Beside it, with lastdb's ratio"]
    peers = [[text for name, text in row.beside.items() if any(db in name for db in _DATABASES)] for row in rows]
    for_users = [[row.work, row.ours, "; ".join(texts)] for row, texts in zip(rows, peers, strict=True) if texts]
    every = [[row.work, row.ours, "; ".join(row.beside.values()), "; ".join(row.results("**missed**"))] for row in rows]
    parts = [about, "## Beside the peers", _table(head, for_users), "## Targets", _table([*head, "Target"], every)]
    return "\n\n".join([*parts, *(f"**Failed:** {failure}" for failure in failures)]) + "\n"


def _table(head: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def _each(figures: Figures) -> tuple[float, ...]:
    return figures if isinstance(figures, tuple) else (figures,)


def _show(unit: Unit, figures: Figures) -> str:
    return ", ".join(map(unit, _each(figures)))
