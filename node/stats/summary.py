"""The one aggregator, of samples and of rollup rows, for `stats` and for rollups.

It works on runs of rows, which `edges` bound: run N is the rows from edges[N] up to edges[N + 1].
"""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from itertools import pairwise
from math import fsum
from typing import Any

from node.stats.columns import Rows
from node.stats.numbers import LARGEST_SUM, Number, number, numbers
from node.store import pick

# A rollup row has these fields, and one field for each part of each summary: load_count, load_min and so on.
PERIOD, ROWS, SKIPPED = "_period_seconds", "_rows", "_skipped"
PARTS = ("_count", "_min", "_max", "_sum", "_last", "_last_us")

Summary = tuple[int, Number, Number, Number, Number, int]


def is_rollup(rows: Rows) -> bool:
    return PERIOD in rows.names and ROWS in rows.names


def has_summary(names: Collection[str], field: str) -> bool:
    return all(field + part in names for part in PARTS)


def whole_numbers(rows: Rows, name: str) -> list[int]:
    """One of a rollup's own counts, which a round trip through CSV may have made text."""
    return [int(value or 0) for value in numbers(rows.column(name))[0]]


def summarise(rows: Rows, field: str, edges: Sequence[int]) -> tuple[Sequence[Summary | None], list[int]]:
    """For each run, its summary if it has numbers, and how many of its values are not numbers.

    Within a run, the rows must be in time order.
    """
    nothing = [None] * (len(edges) - 1)
    if is_rollup(rows):
        skipped = _skipped_before(rows, field, edges)
        if not has_summary(rows.names, field):
            return nothing, skipped
        read = [numbers(rows.column(field + part), LARGEST_SUM) for part in PARTS]
        columns, combine = [column for column, _ in read], _of_summaries
        if all(whole for _, whole in read):
            return combine(columns, edges), skipped
        usable = [None not in summary for summary in zip(*columns, strict=True)]
    elif field in rows.names:
        cells = rows.column(field)
        values, whole = numbers(cells)
        if whole:
            return _of_samples([values, _times_to_find_last(rows, edges)], edges), [0] * len(nothing)
        columns, combine = [values, list(rows.times)], _of_samples
        usable = [value is not None for value in values]
        skipped = [usable[low:high].count(False) - cells[low:high].count(None) for low, high in pairwise(edges)]
    else:
        return nothing, [0] * len(nothing)

    kept = [index for index, is_usable in enumerate(usable) if is_usable]
    edges = [bisect_left(kept, edge) for edge in edges]
    found = iter(combine([pick(column, kept) for column in columns], sorted(set(edges))))
    return [next(found) if low < high else None for low, high in pairwise(edges)], skipped


def combined(summaries: Sequence[Summary]) -> Summary:
    if len(summaries) == 1:
        return summaries[0]
    return _of_summaries(list(zip(*summaries, strict=True)), (0, len(summaries)))[0]


def _times_to_find_last(rows: Rows, edges: Sequence[int]) -> Sequence[int]:
    """One run needs only the times at its end, so the others are not decoded."""
    return final if len(edges) == 2 and (final := rows.final_times)[0] < final[-1] else rows.times


def _of_samples(columns: Sequence[Sequence[Any]], edges: Sequence[int]) -> list[Summary]:
    """The times may lack their first `unread`."""
    values, times = columns
    summaries, unread = [], len(values) - len(times)
    for low, high in pairwise(edges):
        run, end = values if high - low == len(values) else values[low:high], high - unread
        last_us = times[end - 1]
        # Of values that share the last time the greatest is taken, so that the order of folding does not matter.
        tied = high - low > 1 and times[end - 2] == last_us
        last = max(values[unread + bisect_left(times, last_us, low, end) : high]) if tied else run[-1]
        summaries.append((high - low, min(run), max(run), _total(run), last, last_us))
    return summaries


def _of_summaries(columns: Sequence[Sequence[Any]], edges: Sequence[int]) -> list[Summary]:
    summaries = []
    for low, high in pairwise(edges):
        counts, least, most, sums, lasts, times = (column[low:high] for column in columns)
        last_us, last = max(zip(times, lasts, strict=True))
        summaries.append((sum(counts), min(least), max(most), _total(sums), last, last_us))
    return summaries


def _total(values: Sequence[Number]) -> Number:
    """Exact for integers, and rounded only once for floats."""
    return total if type(values[0]) is int and type(total := sum(values)) is int else fsum(values)


def _skipped_before(rows: Rows, field: str, edges: Sequence[int]) -> list[int]:
    """For each run of rollup rows, how many of the samples' values were not numbers."""
    if SKIPPED not in rows.names and field not in rows.names:
        return [0] * (len(edges) - 1)

    def skipped(counts: Any, one_value: Any, samples: int) -> int:
        if one_value is not None and number(one_value) is None:  # every sample had it, so `_skipped` need not say
            return samples
        return int(number(counts.get(field)) or 0) if type(counts) is dict else 0

    absent = [None] * len(rows.times)
    listed, cells = (rows.column(name) if name in rows.names else absent for name in (SKIPPED, field))
    each = list(map(skipped, listed, cells, whole_numbers(rows, ROWS)))
    return [sum(each[low:high]) for low, high in pairwise(edges)]
