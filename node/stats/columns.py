"""Rows as columns, which is the only form in which this package handles them."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, reduce
from itertools import chain
from operator import iadd
from typing import Any, Protocol

from node.store import pick
from node.values.times import EARLIEST_SECS
from node.values.units import SECOND_US
from node.wire.base import Fields

# Periods are counted from the earliest time that a key can have. It is a Monday, so weeks start on Mondays.
_ORIGIN_US = EARLIEST_SECS * SECOND_US


class Rows(Protocol):
    """Rows of one partition that have the same fields. The store's RowGroup is one."""

    @property
    def hash(self) -> str: ...

    @property
    def times(self) -> Sequence[int]: ...

    @property
    def final_times(self) -> Sequence[int]:
        """The end of `times`, or all of it."""

    @property
    def names(self) -> Collection[str]: ...

    def column(self, name: str, /) -> Sequence[Any]: ...

    def __len__(self) -> int: ...


class Derived:
    """Rows whose columns are worked out when they are first asked for."""

    times: Sequence[int]

    def __init__(self, hash: str, names: Collection[str], count: int) -> None:
        self.hash, self.names, self._count = hash, names, count
        self._columns: dict[str, Sequence[Any]] = {}

    def __len__(self) -> int:
        return self._count

    @property
    def final_times(self) -> Sequence[int]:
        return self.times

    def column(self, name: str) -> Sequence[Any]:
        if name not in self._columns:
            self._columns[name] = self._work_out(name)
        return self._columns[name]

    def _work_out(self, name: str) -> Sequence[Any]:
        raise NotImplementedError


class Table(Derived):
    """Made from rows as dicts. A field that one of them lacks is null there."""

    def __init__(self, hash: str, times: Sequence[int], rows: Sequence[Fields]) -> None:
        super().__init__(hash, dict.fromkeys(chain.from_iterable(rows)), len(rows))
        self.times, self._rows = times, rows

    def _work_out(self, name: str) -> Sequence[Any]:
        return [row.get(name) for row in self._rows]


class _Joined(Derived):
    def __init__(self, parts: Sequence[Rows]) -> None:
        super().__init__(parts[0].hash, parts[0].names, sum(map(len, parts)))
        self._parts = parts

    @cached_property
    def times(self) -> Sequence[int]:  # type: ignore[override]
        return reduce(iadd, [part.times for part in self._parts], [])

    @property
    def final_times(self) -> Sequence[int]:
        return self._parts[-1].final_times

    def _work_out(self, name: str) -> Sequence[Any]:
        return reduce(iadd, [part.column(name) for part in self._parts], [])


class _Chosen(Derived):
    def __init__(self, rows: Rows, indexes: Sequence[int]) -> None:
        super().__init__(rows.hash, rows.names, len(indexes))
        self.times, self._rows, self._indexes = pick(rows.times, indexes), rows, indexes

    def _work_out(self, name: str) -> Sequence[Any]:
        return pick(self._rows.column(name), self._indexes)


class Retimed(Derived):
    def __init__(self, rows: Rows, times: Sequence[int]) -> None:
        super().__init__(rows.hash, rows.names, len(rows))
        self.times, self._rows = times, rows

    def _work_out(self, name: str) -> Sequence[Any]:
        return self._rows.column(name)


def joined(parts: Sequence[Rows]) -> Rows:
    """The parts must be of one partition, and have the same fields."""
    return parts[0] if len(parts) == 1 else _Joined(parts)


def chosen(rows: Rows, indexes: Sequence[int]) -> Rows:
    return rows if indexes == range(len(rows)) else _Chosen(rows, indexes)


def in_time_order(rows: Rows) -> Rows:
    times = list(rows.times)
    return rows if times == sorted(times) else _Chosen(rows, sorted(range(len(times)), key=times.__getitem__))


def by_shape(groups: Iterable[Rows]) -> list[Rows]:
    """Joins those that have one partition and the same fields, since the work costs less on longer columns."""
    alike: dict[tuple[str, tuple[str, ...]], list[Rows]] = {}
    for group in groups:
        alike.setdefault((group.hash, tuple(group.names)), []).append(group)
    return list(map(joined, alike.values()))


def as_dicts(rows: Rows) -> list[Fields]:
    return [dict(zip(rows.names, cells, strict=True)) for cells in zip(*map(rows.column, rows.names), strict=True)]


def period_start(at_us: int, period_us: int) -> int:
    return at_us - (at_us - _ORIGIN_US) % period_us


def cut(times: Sequence[int], period_us: int) -> tuple[list[int], list[int]]:
    """The start of each period that has some of these sorted times, and the indexes that bound the periods."""
    starts, edges, edge, end = [], [0], 0, len(times)
    while edge < end:
        starts.append(start := period_start(times[edge], period_us))
        edges.append(edge := bisect_left(times, start + period_us, edge))
    return starts, edges
