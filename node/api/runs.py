"""Sorting a request's rows into runs of one partition. It works a column at a time, and needs no lock."""

from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import floordiv, itemgetter
from typing import Any

from msgspec import Struct

from node.api import addresses
from node.api.row_checks import FieldChecker
from node.errors import Invalid
from node.store import Schema, keys
from node.values.times import parse_times_ns
from node.wire.base import Fields

_RUN_ROWS = 256
# A run is made longer rather than part the rows of one time, which would then be stored one by one.
_LONGEST_RUN_ROWS = 2048
# Fewer rows than this are quicker one by one.
_FEWEST_BULK_ROWS = 3


class Batch:
    """The rows of a request, in either of the forms that it may have."""

    def __init__(self, rows: list[Fields], columns: dict[str, list[Any]]) -> None:
        lengths = set(map(len, columns.values()))
        if len(lengths) > 1 or (rows and columns):
            raise Invalid("An import has either rows, or columns that are all of one length.", "Correct the request.")
        self._rows, self._columns, self._length = rows, columns, max(lengths, default=len(rows))
        self._names = tuple(columns)

    def __len__(self) -> int:
        return self._length

    def rows(self, indexes: Sequence[int]) -> Iterator[Fields]:
        if self._rows:
            return map(self._rows.__getitem__, indexes)
        cells = zip(*(map(column.__getitem__, indexes) for column in self._columns.values()), strict=True)
        return map(dict, map(zip, repeat(self._names), cells))

    def column(self, name: str) -> Sequence[Any]:
        return self._columns.get(name) or list(map(dict.get, self._rows, repeat(name))) or [None] * self._length

    def table(self, indexes: Sequence[int]) -> tuple[tuple[str, ...], list[Sequence[Any]]] | None:
        """The names and columns of two or more rows, or None if they differ in their fields."""
        take = itemgetter(*indexes)
        if self._columns:
            return self._names, list(map(take, self._columns.values()))
        shapes = set(map(tuple, rows := take(self._rows)))
        return (shapes.pop(), list(zip(*map(dict.values, rows), strict=True))) if len(shapes) == 1 else None


class Table(Struct, gc=False):
    """Checked rows of one partition of a time series, in order, with the keys that they get if their times are free."""

    hash: str
    times: Sequence[int]
    rests: Sequence[bytes]
    names: tuple[str, ...]
    columns: list[Sequence[Any]]

    def only(self, places: Sequence[int]) -> "Table":
        times, rests, *columns = (
            [cells[n] for n in places] if cells else () for cells in (self.times, self.rests, *self.columns)
        )
        return Table(self.hash, times, rests, self.names, [*columns])


class Run(Struct, gc=False):
    """Some of a batch's rows. Without a table they must be checked and stored one by one."""

    indexes: Sequence[int]
    table: Table | None = None


def runs(schema: Schema, batch: Batch) -> Iterator[Run]:
    """In the order of writing: a partition at a time, so that each page is written once, and in it by time."""
    time_field, checker = schema.info.time_field, FieldChecker(schema)
    instants = parse_times_ns(batch.column(time_field)) if time_field else None
    singly: list[int] = []  # rows to store one by one, which may be of many partitions
    for hash, indexes in _partitions(schema, batch).items():
        if instants is None or len(indexes) < 2 or (schema.partitioned and not addresses.is_key(hash)):
            singly += indexes
            continue
        times_ns = sorted(arrived := itemgetter(*indexes)(instants))
        if tuple(times_ns) != arrived:
            if schema.rules.policy.age_from == "written":  # a cap then keeps the rows that arrived last
                singly += indexes
                continue
            indexes = sorted(indexes, key=instants.__getitem__)
        start = bisect_right(times_ns, 0)  # past the rows whose time cannot be read
        singly += indexes[:start]
        while start < len(indexes):
            end = min(start + _RUN_ROWS, len(indexes))
            end = min(bisect_right(times_ns, times_ns[end - 1], end), start + _LONGEST_RUN_ROWS)
            some = indexes[start:end]
            if end - start >= _FEWEST_BULK_ROWS and (table := batch.table(some)) and checker.accepts(*table):
                if singly:
                    yield from _one_by_one(singly)
                    singly = []
                yield Run(some, Table(hash, *_keys(times_ns[start:end]), *table))
            else:
                singly += some
            start = end
    yield from _one_by_one(singly)


def _one_by_one(indexes: Sequence[int]) -> Iterator[Run]:
    return (Run(indexes[start : start + _RUN_ROWS]) for start in range(0, len(indexes), _RUN_ROWS))


def _partitions(schema: Schema, batch: Batch) -> dict[str, Sequence[int]]:
    """The indexes of each partition's rows."""
    if not (schema.partitioned and schema.info.key.hash_field):
        return {"": range(len(batch))}
    hashes = batch.column(schema.info.key.hash_field)
    if set(map(type, hashes)) != {str}:
        hashes = [str(hash) if type(hash) in (str, int, float) else "" for hash in hashes]
    found: dict[str, list[int]] = defaultdict(list)
    deque(map(list.append, map(found.__getitem__, hashes), range(len(hashes))), maxlen=0)
    return dict(found)


def _keys(times_ns: list[int]) -> tuple[Sequence[int], Sequence[bytes]]:
    """The two halves of each row's position. The second is empty if every key is just its time."""
    times = list(map(floordiv, times_ns, repeat(1000)))
    if sum(times) * 1000 == sum(times_ns) and len(set(times)) == len(times):
        return times, ()
    rests: list[bytes] = []
    for instant_ns, count in Counter(times_ns).items():
        rests += addresses.numbered_rests(keys.time_position(instant_ns), count)
    return times, rests
