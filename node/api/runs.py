"""Putting a request's rows in the order of writing. It works a column at a time, and needs no lock."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import accumulate, chain, compress, count, filterfalse, repeat
from operator import eq, floordiv, itemgetter, le, mod, mul, not_
from typing import Any

from msgspec import Struct

from node.api import addresses
from node.api.row_checks import FieldChecker
from node.errors import Invalid
from node.store import NewRows, Schema, keys
from node.values.times import parse_times
from node.wire.base import Fields

# A slice is made longer rather than part the rows of one time, which would then be stored one by one.
_MOST_ADDED_ROWS = 2048
_SAMPLED_TIMES = 256


class Batch:
    """The rows of a request, in either of the forms that it may have."""

    def __init__(self, rows: list[Fields], columns: dict[str, list[Any]]) -> None:
        lengths = set(map(len, columns.values()))
        if len(lengths) > 1 or (rows and columns):
            raise Invalid("An import has either rows, or columns that are all of one length.", "Correct the request.")
        self._rows, self._columns, self._length = rows, columns, max(lengths, default=len(rows))
        self.shapes = set(map(tuple, rows)) if rows else {tuple(columns)}

    def __len__(self) -> int:
        return self._length

    def rows(self, indexes: Sequence[int]) -> Iterator[Fields]:
        if self._rows:
            return map(self._rows.__getitem__, indexes)
        cells = zip(*(map(column.__getitem__, indexes) for column in self._columns.values()), strict=True)
        return map(dict, map(zip, repeat(tuple(self._columns)), cells))

    def column(self, name: str) -> Sequence[Any]:
        return self._columns.get(name) or list(map(dict.get, self._rows, repeat(name))) or [None] * self._length

    def fill(self, new: NewRows, indexes: Sequence[int], hash_field: str | None) -> None:
        """Give it the fields of these rows. It has their hashes already."""
        if self._rows:
            new.set_fields(_take(self._rows, indexes))
            return
        new.names = tuple(self._columns)
        new.columns = [() if name == hash_field else _take(cells, indexes) for name, cells in self._columns.items()]


class Run(Struct):
    """Some of a batch's rows. With `new` they have been checked, and have the keys that they get if their times are
    free. Otherwise they must be checked and stored one by one.

    Only a slice has the fields of its rows, which are then still in the processor's cache when they are stored.
    """

    indexes: Sequence[int]
    new: NewRows | None = None
    hash_field: str | None = None  # if its values are the hashes themselves

    def slice(self, batch: Batch, start: int, rows: int) -> "Run":
        """About that many rows. It ends with a partition if one ends soon, and otherwise with a time."""
        stop = min(start + rows, len(self.indexes))
        if (new := self.new) is None:
            return Run(self.indexes[start:stop])
        if (edge := new.edges[bisect_left(new.edges, stop)]) - stop <= rows // 2:
            stop = edge
        stop = bisect_left(new.times, new.times[stop - 1] + 1, stop, min(edge, stop + _MOST_ADDED_ROWS))
        batch.fill(new := copy(new.cut(start, stop)), indexes := self.indexes[start:stop], self.hash_field)
        return Run(indexes, new)


def runs(schema: Schema, batch: Batch, *, numbers_ties: bool) -> list[Run]:
    """A partition at a time, so that each page is written once, and in it by time.

    Without `numbers_ties`, rows that share a time are left to be stored one by one.
    """
    hash_field, everything = schema.info.key.hash_field, range(len(batch))
    hashes = _hashes(hash_cells := batch.column(hash_field or "") if schema.partitioned else ())
    time_field = schema.info.time_field
    # Where age counts from the write, a cap keeps the rows that arrived last, so they must keep their order.
    if not (time_field and everything) or schema.rules.policy.age_from == "written":
        return [Run(_grouped(hashes, everything)[0])]
    instants, unit_ns = parse_times(spelt := batch.column(time_field))
    in_order = all(map(le, instants, instants[1:]))
    order, names, edges = _grouped(hashes, everything if in_order else sorted(everything, key=instants.__getitem__))
    if (odd := FieldChecker(schema).failing(batch.shapes, batch.column)) is None:
        return [Run(order)]
    if 0 in instants:
        odd.update(compress(everything, map(not_, instants)))
    if hashes and (bad := addresses.bad_keys(names)):
        odd.update(compress(everything, map(bad.__contains__, hashes)))
    ordered = _take(instants, order)
    ties = _ties(ordered, edges)
    if not numbers_ties:
        odd.update(order[place - earlier] for place in ties for earlier in (0, 1))
    singly = [index for index in order if index in odd] if odd else []
    if odd:
        order, names, edges = _grouped(hashes, [index for index in order if index not in odd])
        ties = _ties(ordered := _take(instants, order), edges)
    if not order:
        return [Run(singly)]
    new = NewRows(names, edges, *_keys(ordered, unit_ns, ties))
    new.unix_unit_ns = unit_ns if instants is spelt and unit_ns > 1 else 0
    run = Run(order, new, hash_field if hashes is hash_cells else None)
    return [Run(singly), run] if singly else [run]


def _take(cells: Sequence[Any], indexes: Sequence[int]) -> Sequence[Any]:
    if indexes == range(len(cells)):
        return cells
    return itemgetter(*indexes)(cells) if len(indexes) > 1 else [cells[index] for index in indexes]


def _hashes(hashes: Sequence[Any]) -> Sequence[str]:
    """Each row's partition, or "" if that is no key."""
    if set(map(type, hashes)) <= {str}:
        return hashes
    return [str(hash) if type(hash) in (str, int, float) else "" for hash in hashes]


def _grouped(hashes: Sequence[str], indexes: Sequence[int]) -> tuple[Sequence[int], list[str], Sequence[int]]:
    """The indexes in order of their hashes, those hashes, and the places where each one's rows begin and end."""
    if not hashes:
        return indexes, [""], [0, len(indexes)]
    names = sorted(set(ours := _take(hashes, indexes)))
    if len(names) == len(indexes):
        return sorted(indexes, key=hashes.__getitem__), names, range(len(names) + 1)
    groups: dict[str, list[int]] = {name: [] for name in names}
    deque(map(list.append, map(groups.__getitem__, ours), indexes), maxlen=0)
    return list(chain.from_iterable(groups.values())), names, list(accumulate(map(len, groups.values()), initial=0))


def _ties(ordered: Sequence[int], edges: Sequence[int]) -> list[int]:
    """The place of each row that has the partition and the time of the one before it."""
    equal = bytes(map(eq, ordered, ordered[1:]))
    return list(filterfalse(set(edges).__contains__, compress(count(1), equal))) if 1 in equal else []


def _keys(instants: Sequence[int], unit_ns: int, ties: list[int]) -> tuple[Sequence[int], Sequence[bytes]]:
    """The two halves of each row's position. The second is empty if every key is just its time."""
    scale, factor = (floordiv, 1000) if unit_ns == 1 else (mul, unit_ns // 1000)
    if factor == 1:
        times = instants
    elif len(set(instants[:_SAMPLED_TIMES])) < _SAMPLED_TIMES // 2:  # partitions that share times can share objects
        times = list(map({each: scale(each, factor) for each in set(instants)}.__getitem__, instants))
    else:
        times = list(map(scale, instants, repeat(factor)))
    if unit_ns == 1 and any(map(mod, instants, repeat(1000))):
        rests = [rest for _, rest in map(keys.time_position, instants)]
    else:
        rests = [b""] * len(times) if ties else []
    first = previous = -1
    for place in ties:
        if place != previous + 1:
            first = place - 1
            form = addresses.numbered_form((times[first], rests[first]))
        rests[previous := place] = form % (place - first)
    return times, rests
