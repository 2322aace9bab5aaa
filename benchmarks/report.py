"""Figures, targets and their Markdown."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

_TESTS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


class Unit(NamedTuple):
    show: Callable[[float], str]


def _time(secs: float) -> str:
    return f"{secs:.2f} s" if secs >= 1 else f"{secs * 1e3:.3g} ms" if secs >= 1e-3 else f"{secs * 1e6:.0f} µs"


SECS = Unit(_time)
RATE = Unit(lambda rate: f"{float(f'{rate:.3g}'):,.0f} rows/s")
MEGABYTES = Unit(lambda size: f"{size / 1e6:.0f} MB")
BYTES = Unit(lambda size: f"{size:.0f} B")
PERCENT = Unit(lambda share: f"{share:.2%}")
COUNT = Unit(lambda count: f"{count:,.0f}")


class Row(NamedTuple):
    work: str
    lastdb: str
    beside: str = ""
    ratio: str = ""
    target: str = ""
    result: str = ""


class Growth(NamedTuple):
    work: str
    small: str
    large: str
    growth: str
    command_memory: str
    daemon_memory: str


def compare(
    work: str, unit: Unit, ours: float, others: Mapping[str, float], test: str | None = None, times: float = 1
) -> Row:
    """The ratio is ours over the best of the others: the highest of rates, and otherwise the lowest."""
    target = f"{test} {times:g}x" if test else ""
    if not others:
        return Row(work, unit.show(ours), target=target, result="no peer" if test else "")
    ratio = ours / (max if unit is RATE else min)(others.values())
    beside = "; ".join(f"{name} {unit.show(figure)}" for name, figure in others.items())
    return Row(work, unit.show(ours), beside, f"{ratio:.2f}x", target, _verdict(ratio, test, times) if test else "")


def bound(work: str, unit: Unit, ours: float, test: str, limit: float) -> Row:
    return Row(work, unit.show(ours), target=f"{test} {unit.show(limit)}", result=_verdict(ours, test, limit))


def _verdict(figure: float, test: str, limit: float) -> str:
    return "met" if _TESTS[test](figure, limit) else "**missed**"


def table(rows: Sequence[Row | Growth]) -> str:
    if not rows:
        return ""
    names = [name.replace("_", " ") for name in rows[0]._fields]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [names, ["---"] * len(names), *rows])
