"""Making rollup rows from samples or from finer rollup rows, and reading a field's one value back from them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any

from node.stats.columns import Derived, Rows, Table, by_shape, cut, in_time_order, is_one_text
from node.stats.numbers import number, numbers
from node.stats.summary import PARTS, PERIOD, ROWS, SKIPPED, has_summary, is_rollup, summarise, whole_numbers
from node.values.units import SECOND_US
from node.wire.base import Fields

# The rollup rows of one partition, without their key fields, by the start of each one's period.
Periods = dict[int, Fields]

VARIED = object()
_NUMBER_OR_NULL = {int, float, type(None)}


def roll(groups: Iterable[Rows], period_secs: int, key_fields: Iterable[str | None], into: dict[str, Periods]) -> None:
    """Adds the rows to the periods of their partitions."""
    for rows in map(in_time_order, by_shape(groups)):
        starts, edges = cut(rows.times, period_secs * SECOND_US)
        periods = into.setdefault(rows.hash, {})
        for start, row in zip(starts, _rolled(rows, edges, period_secs, key_fields), strict=True):
            periods[start] = merged(periods[start], row, key_fields) if start in periods else row


def merged(one: Fields, other: Fields, key_fields: Iterable[str | None]) -> Fields:
    """Two rollup rows of one period as one."""
    return _rolled(Table("", (0, 0), (one, other)), (0, 2), 0, key_fields)[0]


def alike(periods: Periods, starts: list[int]) -> Iterator[tuple[tuple[str, ...], list[int], list[Fields]]]:
    """The rows with these starts, in runs that have the same fields."""
    low = 0
    for names, run in groupby(map(periods.__getitem__, starts), tuple):
        rows = list(run)
        yield names, starts[low : low + len(rows)], rows
        low += len(rows)


def _rolled(rows: Rows, edges: Sequence[int], period_secs: int, key_fields: Iterable[str | None]) -> list[Fields]:
    runs = list(pairwise(edges))
    own = {*key_fields, PERIOD, ROWS, SKIPPED}
    if again := is_rollup(rows):
        counts, lengths = whole_numbers(rows, ROWS), whole_numbers(rows, PERIOD)
        made = [{PERIOD: max(period_secs, *lengths[low:high]), ROWS: sum(counts[low:high])} for low, high in runs]
        summarised = _summarised(rows)
        own.update(field + part for field in summarised for part in PARTS)
    else:
        made, summarised = [{PERIOD: period_secs, ROWS: high - low} for low, high in runs], []

    plain = [name for name in rows.names if name not in own]
    tags = {name for name in plain if _keep_one_value(made, name, rows.column(name), runs, again)}
    for field in dict.fromkeys([*summarised, *(name for name in plain if name not in tags)]):
        _add_summaries(made, field, *summarise(rows, field, edges))
    return made


def _keep_one_value(
    made: list[Fields], name: str, cells: Sequence[Any], runs: list[tuple[int, int]], again: bool
) -> bool:
    """Gives each row the field's value, or null if it varied. True when there is nothing to summarise as well.

    A field of numbers needs neither, since its summary tells.
    """
    if is_one_text(cells):
        for row in made:
            row[name] = cells[0]
        return number(cells[0]) is None
    if again or not _NUMBER_OR_NULL.issuperset(map(type, cells)):
        for row, (low, high) in zip(made, runs, strict=True):
            run = cells[low:high]
            kinds = set(map(type, run))
            if again or not kinds <= _NUMBER_OR_NULL:
                row[name] = run[0] if len(kinds) == 1 and run.count(run[0]) == len(run) else None
    return False


def _add_summaries(made: list[Fields], field: str, summaries: Sequence[Any], skipped: list[int]) -> None:
    count, least, most, total, last, last_us = (field + part for part in PARTS)
    for row, summary in zip(made, summaries, strict=True):
        if summary:
            row[count], row[least], row[most], row[total], row[last], row[last_us] = summary
    if any(skipped):
        for row, values in zip(made, skipped, strict=True):
            if values and row.get(field) is None:
                row.setdefault(SKIPPED, {})[field] = values


class AsSamples(Derived):
    """Rollup rows under their samples' field names. A cell is the value that held for the whole period, or VARIED."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows.hash, {*rows.names, *_summarised(rows)}, len(rows))
        self.times, self._rows = rows.times, rows

    def _work_out(self, name: str) -> Sequence[Any]:
        rows = self._rows
        if name in rows.names:
            cells = rows.column(name)
            return [VARIED if cell is None else cell for cell in cells] if None in cells else cells
        columns = (numbers(rows.column(each))[0] for each in (ROWS, *(name + part for part in PARTS[:3])))
        return [
            least if count == of and least == most else VARIED for of, count, least, most in zip(*columns, strict=True)
        ]


def _summarised(rows: Rows) -> list[str]:
    stems = [name.removesuffix(PARTS[0]) for name in rows.names if name.endswith(PARTS[0])]
    return [stem for stem in stems if has_summary(rows, stem)]
