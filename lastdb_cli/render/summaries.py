"""What `stats` and `partitions` print, other than charts."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from lastdb_cli import output
from node.wire import stats as wire
from node.wire.base import Fields

Part = Literal["count", "min", "max", "mean", "sum", "last"]
PARTS: tuple[Part, ...] = get_args(Part)


def flat(group: wire.Group) -> Fields:
    """A field that was grouped by gets `by_` before its name, if a column has that name."""
    own = ({"time": group.time} if group.time else {}) | {part: getattr(group, part) for part in PARTS}
    return {f"by_{name}" if name in own else name: value for name, value in group.by.items()} | own


def figure(value: float) -> str:
    """Rounded for reading: whole from 1,000 up, and to four digits below that."""
    return f"{round(value):,}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def label(value: Any) -> str:
    return value if isinstance(value, str) else output.compact_json(value)


def moment(time: str | None, unit_secs: int = 1) -> str:
    """Without the parts that are zero in every multiple of the unit."""
    return (time or "-")[: 19 if unit_secs % 60 else 16 if unit_secs % 86400 else 10].replace("T", " ")


def table(request: wire.Stats, groups: Sequence[wire.Group]) -> None:
    every = request.every_seconds
    headers = [*groups[0].by, *["TIME (UTC)"] * bool(every), *map(str.upper, PARTS)]
    rows = (
        [
            *map(label, group.by.values()),
            *([moment(group.time, every)] if every else []),
            *(figure(getattr(group, part)) for part in PARTS),
        ]
        for group in groups
    )
    output.table(headers, rows, figures=len(PARTS) + bool(every))


def partitions(found: Sequence[wire.Partition]) -> None:
    rows = ((each.hash or "-", f"{each.rows:,}", moment(each.oldest), moment(each.newest)) for each in found)
    output.table(("PARTITION", "ROWS", "OLDEST (UTC)", "NEWEST (UTC)"), rows, figures=3)
