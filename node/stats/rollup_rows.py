"""Making rollup rows from samples or from finer rollup rows, and reading a field's one value back from them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any

from node.stats.columns import Derived, Rows, Table, by_shape, cut, in_time_order
from node.stats.numbers import number, numbers
from node.stats.summary import PARTS, PERIOD, ROWS, SKIPPED, has_summary, is_rollup, summarise, whole_numbers
from node.store import is_one_text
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
    if of_rollups := is_rollup(rows):
        counts, lengths = whole_numbers(rows, ROWS), whole_numbers(rows, PERIOD)
        made = [{PERIOD: max(period_secs, *lengths[low:high]), ROWS: sum(counts[low:high])} for low, high in runs]
        summarised = summarised_fields(rows.names)
    else:
        made, summarised = [{PERIOD: period_secs, ROWS: high - low} for low, high in runs], []

    own = {*key_fields, *own_fields(summarised)}
    plain = [name for name in rows.names if name not in own]
    tags = {name for name in plain if _keep_one_value(made, name, rows.column(name), runs, of_rollups)}
    for field in dict.fromkeys([*summarised, *(name for name in plain if name not in tags)]):
        _add_summaries(made, field, *summarise(rows, field, edges))
    return made


def _keep_one_value(
    made: list[Fields], name: str, cells: Sequence[Any], runs: list[tuple[int, int]], of_rollups: bool
) -> bool:
    """Gives each made row the field's value, or null if it varied. True when the field has no number to summarise.

    A field that has only numbers is left out, since its summary shows whether it varied.
    """
    if is_one_text(cells):
        for row in made:
            row[name] = cells[0]
        return number(cells[0]) is None
    if of_rollups or not _NUMBER_OR_NULL.issuperset(map(type, cells)):
        for row, (low, high) in zip(made, runs, strict=True):
            run = cells[low:high]
            kinds = set(map(type, run))
            if of_rollups or not kinds <= _NUMBER_OR_NULL:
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
        self._summarised = summarised_fields(rows.names)
        super().__init__(rows.hash, {*rows.names, *self._summarised}, len(rows))
        self.times, self._rows = rows.times, rows

    def _work_out(self, name: str) -> Sequence[Any]:
        rows = self._rows
        # Samples may have both `temp` and `temp_max`. A rollup row's `temp_max` is then not the value that they had.
        if name in rows.names and name not in own_fields(self._summarised):
            cells = rows.column(name)
            return [VARIED if cell is None else cell for cell in cells] if None in cells else cells
        if name not in self._summarised:
            return [VARIED] * len(rows)
        columns = (numbers(rows.column(each))[0] for each in (ROWS, *(name + part for part in PARTS[:3])))
        return [
            least if count == of and least == most else VARIED for of, count, least, most in zip(*columns, strict=True)
        ]


def summarised_fields(names: Collection[str]) -> list[str]:
    """The samples' fields that a rollup row with these names has summaries of."""
    stems = [name.removesuffix(PARTS[0]) for name in names if name.endswith(PARTS[0])]
    return [stem for stem in stems if has_summary(names, stem)]


def own_fields(summarised: Iterable[str]) -> set[str]:
    """The fields that a rollup works out, as against those that it copies from the samples."""
    return {PERIOD, ROWS, SKIPPED, *(field + part for field in summarised for part in PARTS)}
