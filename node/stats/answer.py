"""The answer of `stats`, built up from rows that it does not keep."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from node.errors import TooLarge, quoted
from node.stats.columns import Rows, chosen, cut
from node.stats.numbers import Number
from node.stats.rollup_rows import VARIED, AsSamples
from node.stats.summary import PERIOD, Summary, combined, has_summary, is_rollup, summarise, whole_numbers
from node.stats.where import Where
from node.store import is_one_text
from node.values import limits
from node.values.times import format_time
from node.values.units import SECOND_US, format_duration
from node.wire import stats as wire

_SUMMARIES_BEFORE_COMBINING = 16

# A value that is grouped by, after the rank of its type, so that any two compare and true is not taken for 1.
_Value = tuple[int, Any]
_RANKS = {int: 0, float: 0, str: 1, bool: 2, type(None): 4}
_NESTED = 3


class Answer:
    def __init__(self, request: wire.Stats, hash_field: str | None, times_us: tuple[int, int] | None) -> None:
        """`hash_field` names the partitions, if there are any. With `times_us`, only rows in that range count."""
        self._request, self._hash_field, self._times_us = request, hash_field, times_us
        self._every_us = (request.every_seconds or 0) * SECOND_US
        self._where = Where(request.where)
        self._groups: defaultdict[tuple[tuple[_Value, ...], int], list[Summary]] = defaultdict(list)
        self._skipped = 0
        self._notes: dict[str, None] = {}

    def add(self, rows: Rows, label: str) -> None:
        """The rows are in time order, and come from the schema with that label."""
        request, rollup = self._request, is_rollup(rows)
        if request.field not in rows.names and not (rollup and has_summary(rows.names, request.field)):
            return
        if request.where:
            if rollup:
                self._note_varied(rows, label, "--where leaves them out", *request.where)
            if not (matching := self._where.select(AsSamples(rows) if rollup else rows)):
                return
            rows = chosen(rows, matching)
        if rollup:
            self._note_periods(rows, label)
        if self._times_us:
            if not (within := range(*(bisect_left(rows.times, at_us) for at_us in self._times_us))):
                return
            rows = chosen(rows, within)
        if rollup:
            self._note_varied(rows, label, "--by has them under null", *request.by)
        for by, alike in self._split(rows):
            starts, edges = cut(alike.times, self._every_us) if self._every_us else ([0], [0, len(alike)])
            summaries, skipped = summarise(alike, request.field, edges)
            self._skipped += sum(skipped)
            for start_us, summary in zip(starts, summaries, strict=True):
                if summary:
                    (parts := self._groups[by, start_us]).append(summary)
                    if len(parts) == _SUMMARIES_BEFORE_COMBINING:
                        parts[:] = [combined(parts)]
        if len(self._groups) > limits.STATS_GROUPS:
            raise TooLarge(
                f"The answer has over {limits.STATS_GROUPS} groups.",
                "Use a longer --every or fewer --by, or narrow it with --since or --where.",
            )

    def _split(self, rows: Rows) -> Iterator[tuple[tuple[_Value, ...], Rows]]:
        samples = AsSamples(rows) if is_rollup(rows) else rows
        columns = [self._by_column(samples, name) for name in self._request.by]
        if all(len(column) == 1 for column in columns):
            yield tuple(column[0] for column in columns), rows
            return
        members = defaultdict(list)
        full = (column * len(rows) if len(column) == 1 else column for column in columns)
        for index, by in enumerate(zip(*full, strict=True)):
            members[by].append(index)
        yield from ((by, chosen(rows, indexes)) for by, indexes in members.items())

    def _by_column(self, rows: Rows, name: str) -> list[_Value]:
        """One value stands for all, when they are the same."""
        if name == self._hash_field:
            return [_ranked(rows.hash)]
        cells = rows.column(name) if name in rows.names else [None]
        return [_ranked(cells[0])] if is_one_text(cells) else list(map(_ranked, cells))

    def _note_varied(self, rows: Rows, label: str, effect: str, *names: str) -> None:
        samples = AsSamples(rows)
        for name in names:
            if name in samples.names and VARIED in (cells := samples.column(name)):
                since_us, until_us = self._times_us or (0, rows.times[-1] + 1)
                if VARIED in cells[bisect_left(rows.times, since_us) : bisect_left(rows.times, until_us)]:
                    self._notes[f"{label} has periods in which {quoted(name)} varied, so {effect}."] = None

    def _note_periods(self, rows: Rows, label: str) -> None:
        times, lengths = rows.times, whole_numbers(rows, PERIOD)
        since_us, until_us = self._times_us or (0, times[-1] + 1)
        low, high = bisect_left(times, since_us), bisect_left(times, until_us)
        effects = []
        if low and times[low - 1] + lengths[low - 1] * SECOND_US > since_us:
            effects.append((lengths[low - 1], "the one that --since falls in is left out"))
        if self._times_us and high > low and times[high - 1] + lengths[high - 1] * SECOND_US > until_us:
            effects.append((lengths[high - 1], "the one that --until falls in counts whole"))
        effects += [
            (secs, "--every counts each one where it starts")
            for secs in set(lengths[low:high])
            if secs and self._every_us % (secs * SECOND_US)
        ]
        for secs, effect in effects:
            self._notes[f"{label} has only whole periods of {format_duration(secs)}, so {effect}."] = None

    def reply(self) -> wire.StatsReply:
        groups = []
        for by, start_us in sorted(self._groups):
            count, least, most, total, last, _ = combined(self._groups.pop((by, start_us)))
            values = (msgspec.json.decode(value) if rank == _NESTED else value for rank, value in by)
            time = format_time(start_us) if self._every_us else None
            mean = least if least == most else _rounded(total / count)
            named = dict(zip(self._request.by, values, strict=True))
            groups.append(wire.Group(named, time, count, least, most, mean, _rounded(total), last))
        return wire.StatsReply(groups, self._skipped, sorted(self._notes))


def _ranked(value: Any) -> _Value:
    value = None if value is VARIED else value
    rank = _RANKS.get(type(value), _NESTED)
    return rank, msgspec.json.encode(value, order="sorted") if rank == _NESTED else value


def _rounded(value: Number) -> Number:
    """A float's last digits depend on the order of adding, which a sweep changes."""
    return value if type(value) is int else float(f"{value:.15g}")
