"""Adding many rows to a time series at once. Only choosing where they go, and counting them, takes a step for each
partition. The rest is done a column at a time.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, compress, pairwise, repeat
from math import gcd
from operator import add, attrgetter, gt, itemgetter, sub
from typing import Any

import msgspec
from msgspec import Struct

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry.rules import FAR_AHEAD_US
from node.store.rows import blocks, inbox, inserts, keys, packing, partitions
from node.store.rows.blocks import Block, DamagedBlock
from node.store.rows.columns import MIXED, Columns
from node.store.rows.counters import Partition
from node.store.rows.deliveries import Delivery
from node.store.rows.inbox import Inbox
from node.store.rows.orderings import NEVER
from node.store.rows.shapes import WHOLE_OBJECT, Layout
from node.values import limits
from node.values.units import SECOND_US
from node.wire.base import Fields

_encode = msgspec.json.Encoder().encode
_encode_lines = msgspec.json.Encoder().encode_lines

_PLAIN_COLUMNS = ("part", "at", "size", "written", "body", "shape", "rest")
_CONSTANTS = (("exempt", "0"), ("undated", "0"))
# Rows wait in the inbox only if they will outlive that by far, so that the sweep seldom needs it emptied.
_LEAST_LIFE_US = 2 * inbox.LONGEST_WAIT_US
_ID, _TOP = attrgetter("id"), attrgetter("top")
_OPPOSITE = bytes.maketrans(b"\0\1", b"\1\0")


class NewRows(Struct):
    """Rows with dated keys and no lifetime of their own, a partition at a time and in key order.

    The rows of `hashes[n]` are those from `edges[n]` up to `edges[n + 1]`. `rests` is empty if each key is just its
    time. The fields are a column for each of `names`, or, if the rows differ in their fields, `dicts`. An empty column
    stands for the hashes.
    """

    hashes: Sequence[str]
    edges: Sequence[int]
    times: Sequence[int]
    rests: Sequence[bytes]
    names: tuple[str, ...] = ()
    columns: Sequence[Sequence[Any]] = ()
    dicts: Sequence[Fields] = ()
    unix_unit_ns: int = 0  # set if the time field is known to be `times` as whole numbers of this unit

    def set_fields(self, dicts: Sequence[Fields]) -> None:
        if len(shapes := set(map(tuple, dicts))) == 1:
            self.names, self.columns = shapes.pop(), list(zip(*map(dict.values, dicts), strict=True))
        else:
            self.dicts = dicts

    def spans(self) -> Iterator[tuple[str, int, int]]:
        return zip(self.hashes, self.edges, self.edges[1:], strict=False)

    def fields(self) -> Sequence[Fields]:
        columns = (cells or self.each_row(self.hashes) for cells in self.columns)
        return self.dicts or list(map(dict, map(zip, repeat(self.names), zip(*columns, strict=True))))

    def addresses(self) -> Iterator[tuple[str, keys.Position]]:
        return zip(self.each_row(self.hashes), zip(self.times, self.rests or repeat(b""), strict=False), strict=True)

    def each_row(self, values: Sequence[Any]) -> Sequence[Any]:
        """From a value for each partition to one for each row."""
        if len(values) == len(self.times):
            return values
        return list(chain.from_iterable(map(repeat, values, map(sub, self.edges[1:], self.edges))))

    def cut(self, start: int, stop: int) -> "NewRows":
        if stop - start == len(self.times):
            return self
        first, last = bisect_right(self.edges, start), bisect_left(self.edges, stop)
        edges = [0, *map(sub, self.edges[first:last], repeat(start)), stop - start]
        return self._with(self.hashes[first - 1 : last], edges, itemgetter(slice(start, stop)))

    def only(self, marks: Sequence[int]) -> "NewRows":
        """The rows whose mark is 1 and not 0."""
        counts = [sum(marks[start:stop]) for start, stop in pairwise(self.edges)]
        hashes, edges = list(compress(self.hashes, counts)), list(accumulate(filter(None, counts), initial=0))
        return self._with(hashes, edges, lambda cells: list(compress(cells, marks)))

    def _with(self, hashes: Sequence[str], edges: Sequence[int], take: Callable[[Any], Any]) -> "NewRows":
        columns = list(map(take, self.columns))
        times, rests, dicts = take(self.times), take(self.rests), take(self.dicts)
        return NewRows(hashes, edges, times, rests, self.names, columns, dicts, self.unix_unit_ns)


class Appender:
    """For a schema whose rows can be packed. `layout_of` takes names and whether the hash field is text."""

    def __init__(
        self, session: Session, schema: Schema, now_us: int, layout_of: Callable[[tuple[str, ...], bool], Layout]
    ) -> None:
        self._session, self._schema, self._now_us, self._layout_of = session, schema, now_us, layout_of
        self._hash_field = schema.info.key.hash_field or "" if schema.partitioned else None
        self._largest = min(blocks.LARGEST_ROW_BYTES, schema.rules.policy.max_bytes or blocks.LARGEST_ROW_BYTES)
        self.wrote_blocks = False

    def deliver(self, rows: NewRows, written: Sequence[int], waiting: Inbox | None) -> bool:
        """Put all the rows in the inbox, if that is of use and each is new. Otherwise store none."""
        session, schema, times, edges = self._session, self._schema, rows.times, rows.edges
        waiting = waiting or inbox.empty(session)
        if not (schema.takes_deliveries and waiting.is_before(written[0]) and inbox.filed_up_to(session) is None):
            return False
        # Long runs make good blocks as they are, and large rows make none.
        if 2 * len(times) > blocks.MOST_ROWS * len(rows.hashes) or _first_row_bytes(rows) > self._largest:
            return False
        starts = list(map(times.__getitem__, edges[:-1]))
        if (oldest := min(starts)) < schema.rules.latest_cutoff_us(self._now_us + _LEAST_LIFE_US):
            return False
        found = self._stored_partitions(rows.hashes)
        parts = list(map(_ID, found.values()))
        last_times = waiting.last_times(parts)
        starts = list(compress(starts, map(found.__contains__, rows.hashes)))
        if not (all(map(gt, starts, map(_TOP, found.values()))) and all(map(gt, starts, last_times))):
            return False
        new_partitions = len(rows.hashes) - len(found) + last_times.count(-1)
        if max(times) > self._now_us + FAR_AHEAD_US // 2 or not waiting.has_room(len(times), 0, new_partitions):
            return False
        layouts, stored = self._layouts(rows)
        if stored:
            whole = self._as_columns(rows, written, layouts[0], stored)
        else:
            fields = [[layout.id for layout in layouts], list(_values(rows, layouts, stored))]
            whole = Columns.of(times, rows.rests, written, MIXED, fields)
        text = whole.text()
        if not waiting.has_room(len(times), len(text)) or len(text) > self._largest * len(times) // 2:
            return False
        # Only then could the whole hide a row that must be refused.
        if len(text) > limits.ROW_BYTES or may_be_too_deep(text):
            bodies = _encode_lines(_values(rows, layouts, stored)).splitlines()
            if _odd_rows(bodies, list(map(len, bodies)), self._largest):
                return False
        if len(found) < len(rows.hashes):
            parts = [(found.get(hash) or self._changing(hash, found)).id for hash in rows.hashes]
        inbox.add(session, self._now_us, Delivery(schema.id, oldest, parts, list(edges)), whole, text)
        return True

    def append(self, rows: NewRows, written: Sequence[int]) -> bytearray:
        """Returns a 1 for each row that it has left out: those whose time is taken, and any that need a closer look."""
        # Where the first row is huge the others probably are, and measuring them would only encode them twice.
        if _first_row_bytes(rows) > blocks.MOST_BYTES:
            return bytearray(b"\1") * len(written)
        found = self._stored_partitions(rows.hashes)
        left = self._taken(rows, found)
        if 1 in left:
            free = left.translate(_OPPOSITE)
            places = list(compress(range(len(free)), free))
            if places:
                refused = self._store(rows.only(free), list(compress(written, free)), found)
                for place in compress(places, refused):
                    left[place] = 1
            return left
        return self._store(rows, written, found)

    def _stored_partitions(self, hashes: Sequence[str]) -> dict[str, Partition]:
        session, schema = self._session, self._schema
        partitions.load(session, schema, hashes)
        found = {hash: partition for hash in hashes if (partition := session.partitions.get((schema.id, hash)))}
        if any(partition.cuts for partition in found.values()):
            session.flush()  # which may remove a partition
            return self._stored_partitions(hashes)
        return found

    def _taken(self, rows: NewRows, found: dict[str, Partition]) -> bytearray:
        times, taken = rows.times, bytearray(len(rows.times))
        for hash, start, stop in rows.spans():
            if (partition := found.get(hash)) and times[start] <= partition.top:
                late = times[start : bisect_right(times, partition.top, start, stop)]
                if stored := self._stored_times(partition, list(dict.fromkeys(late))):
                    taken[start : start + len(late)] = map(stored.__contains__, late)
        return taken

    def _stored_times(self, partition: Partition, times: list[int]) -> set[int]:
        """At least those of these times that a stored row has, or that lie in a damaged block."""
        session, stored = self._session, set[int]()
        if partition.rows > partition.packed:
            sql = """SELECT j.value FROM json_each(CAST(? AS TEXT)) j
                WHERE EXISTS (SELECT 1 FROM rows WHERE part = ? AND at = j.value)"""
            stored.update(chain.from_iterable(session.all(sql, (_encode(times), partition.id))))
        index = 0 if partition.packed else len(times)
        while index < len(times) and (block := blocks.first_from(session, partition.id, (times[index], b""))):
            start, index = bisect_left(times, block.first_at, index), bisect_right(times, block.last_at, index)
            try:
                stored.update(block.open(session).times if start < index else ())
            except DamagedBlock:
                stored.update(times[start:index])
        return stored

    def _store(self, rows: NewRows, written: Sequence[int], found: dict[str, Partition]) -> bytearray:
        """Long runs that come after all other rows of their partition go straight into blocks."""
        layouts, stored = self._layouts(rows)
        times, left = rows.times, bytearray(b"\1") * len(rows.times)
        long = [span for span in rows.spans() if span[2] - span[1] >= blocks.WORTH_PACKING_ROWS] if stored else []
        long = [span for span in long if span[0] not in found or times[span[1]] > found[span[0]].top]
        if not (long and stored):
            return self._insert(rows, written, layouts, stored, found)
        whole, swaps = self._as_columns(rows, written, layouts[0], stored), []
        for hash, start, stop in long:
            if whole.has_spelling:
                columns = whole.select(range(start, stop))
            else:  # each partition may still spell its times in one way
                cut = itemgetter(slice(start, stop))
                columns = self._as_columns(rows.cut(start, stop), cut(written), layouts[0], [*map(cut, stored)])
            partition = found[hash] = self._changing(hash, found)
            old, new = packing.appended(self._session, partition, columns)
            if all(map(self._has_small_rows, new)) and columns.is_flat():
                swaps.append((partition, old, new))
                left[start:stop] = bytes(stop - start)
        # The sweep takes partitions in this order, so it then finds neighbouring blocks on one page.
        packing.swap(self._session, sorted(swaps, key=lambda swap: swap[0].id))
        self.wrote_blocks = bool(swaps)
        if 1 in left:
            rest, places = rows.only(left), list(compress(range(len(left)), left))
            refused = self._insert(rest, list(compress(written, left)), *self._layouts(rest), found)
            for place, mark in zip(places, refused, strict=True):
                left[place] = mark
        return left

    def _has_small_rows(self, block: Block) -> bool:
        """On the whole, and such that none can be over the schema's byte cap."""
        return block.size <= min(block.rows * blocks.LARGEST_ROW_BYTES, self._schema.rules.policy.max_bytes or NEVER)

    def _as_columns(
        self, rows: NewRows, written: Sequence[int], layout: Layout, stored: list[Sequence[Any]]
    ) -> Columns:
        time_field = layout.stored.get(self._schema.info.time_field or "")
        return Columns.of(rows.times, rows.rests, written, layout.id, stored, time_field, rows.unix_unit_ns)

    def _layouts(self, rows: NewRows) -> tuple[Sequence[Layout], list[Sequence[Any]] | None]:
        """One layout and the columns that it stores, if that fits every row. Otherwise a layout for each."""
        name = self._hash_field
        if rows.columns:
            kinds = set(map(type, rows.columns[rows.names.index(name)] or [""])) if name is not None else {int}
            layout = self._layout_of(rows.names, kinds == {str})
            if len(kinds) == 1 and layout.id != WHOLE_OBJECT:
                return [layout], [
                    cells for name, cells in zip(rows.names, rows.columns, strict=True) if name in layout.stored
                ]
        return [self._layout_of(tuple(row), name is not None and type(row[name]) is str) for row in rows.fields()], None

    def _insert(
        self,
        rows: NewRows,
        written: Sequence[int],
        layouts: Sequence[Layout],
        stored: list[Sequence[Any]] | None,
        found: dict[str, Partition],
    ) -> bytearray:
        """As plain rows. A partition that has a large row, or one that may be too deep, is left out whole."""
        bodies = _encode_lines(_values(rows, layouts, stored)).splitlines()
        sizes = sizes_of(rows, bodies)
        if odd := _odd_rows(bodies, sizes, self._largest):
            left = bytearray(rows.each_row([any(odd[start:stop]) for start, stop in pairwise(rows.edges)]))
            if 1 in (marks := left.translate(_OPPOSITE)):
                rest = rows.only(marks)
                self._insert(rest, list(compress(written, marks)), *self._layouts(rest), found)
            return left
        owners = [self._changing(hash, found) for hash in rows.hashes]
        shapes = repeat(layouts[0].id) if stored else [layout.id for layout in layouts]
        insert_plain(self._session, owners, rows, written, shapes, bodies, sizes)
        return bytearray(len(bodies))

    def _changing(self, hash: str, found: dict[str, Partition]) -> Partition:
        partition = found.get(hash) or partitions.create(self._session, self._schema, hash)
        return partitions.changing(self._session, self._schema, partition, self._now_us)


def _first_row_bytes(rows: NewRows) -> int:
    return len(_encode(rows.cut(0, 1).fields()))


def _values(rows: NewRows, layouts: Sequence[Layout], stored: list[Sequence[Any]] | None) -> Iterator[Any]:
    return zip(*stored, strict=True) if stored else map(Layout.values, layouts, rows.fields())


def _odd_rows(bodies: list[bytes], sizes: list[int], largest: int) -> list[bool]:
    """For each row, whether it is large or may be too deep. Empty if none is."""
    if max(sizes) <= min(2 * limits.JSON_DEPTH, largest):
        return []
    odd = [size > largest or may_be_too_deep(body) for size, body in zip(sizes, bodies, strict=True)]
    return odd if any(odd) else []


def insert_plain(
    session: Session,
    owners: Sequence[Partition],
    rows: NewRows,
    written: Sequence[int],
    shapes: Iterable[int],
    bodies: Sequence[bytes],
    sizes: Sequence[int],
) -> None:
    """For rows that could be packed. `owners` has their partitions, which must be `changing`."""
    for partition, (_, start, stop) in zip(owners, rows.spans(), strict=True):
        partition.count_packable(rows.times[start:stop], sizes[start:stop], 1)
    ids = rows.each_row([partition.id for partition in owners])
    columns = [ids, rows.times, sizes, written, bodies, shapes, *([rows.rests] if rows.rests else ())]
    constants = _CONSTANTS if rows.rests else (*_CONSTANTS, ("rest", "x''"))
    inserts.insert(session, _PLAIN_COLUMNS[: len(columns)], list(zip(*columns, strict=False)), constants)


def sizes_of(rows: NewRows, bodies: list[bytes]) -> list[int]:
    if rows.rests or gcd(*rows.times) % SECOND_US:
        key_bytes: Iterator[int] = map(keys.text_bytes, rows.times, rows.rests or repeat(b""))
    else:
        key_bytes = repeat(keys.text_bytes(rows.times[0], b""))
    hash_bytes = rows.each_row(list(map(len, map(str.encode, rows.hashes))))
    return list(map(add, map(add, map(len, bodies), hash_bytes), key_bytes))


def may_be_too_deep(encoded: bytes) -> bool:
    return encoded.count(b"[") + encoded.count(b"{") > limits.JSON_DEPTH
