"""Rows in bulk, for readers that would be slow if they took a step for each row."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby, repeat
from operator import attrgetter
from typing import Any, Unpack, cast

import msgspec

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session, WrongErasure
from node.store.rows import blocks, keys, reads, shapes
from node.store.rows.blocks import Packed
from node.store.rows.column_text import pick
from node.store.rows.columns import MIXED, Columns
from node.store.rows.erase import Due
from node.store.rows.keys import Position
from node.store.rows.reads import Options, Row, Span
from node.store.rows.shapes import Layout
from node.wire.base import Fields

_MOST_BYTES = 64 * 1024
_decode = msgspec.json.Decoder().decode
_parts = attrgetter("at", "rest", "written", "body", "expired", "expires", "last_n", "chunk")


class RowGroup:
    """Neighbouring rows of one partition that have the same fields. Each column is decoded when it is asked for.

    `expired`, `expires` (a row's own deadline), `last_n` and `chunks` have a value for each row, or are empty when no
    row has one. Do not change what a group returns, since it may be shared.
    """

    __slots__ = ("_columns", "_indexes", "_layout", "chunks", "expired", "expires", "hash", "last_n", "names")

    def __init__(self, hash: str, layout: Layout, columns: Columns, indexes: Sequence[int]) -> None:
        self.hash, self.names = hash, layout.names
        self._layout, self._columns, self._indexes = layout, columns, indexes
        self.expired: Sequence[bool] = ()
        self.expires: Sequence[int | None] = ()
        self.last_n: Sequence[int | None] = ()
        self.chunks: Sequence[str | None] = ()

    def __len__(self) -> int:
        return len(self._indexes)

    @property
    def times(self) -> Sequence[int]:
        """The first half of each row's position, which for a dated key is its time in microseconds."""
        return pick(self._columns.times, self._indexes)

    @property
    def final_times(self) -> Sequence[int]:
        """The end of `times`, or all of it, whichever is quicker to read."""
        return self._columns.final_times if self._indexes == range(self._columns.count) else self.times

    @property
    def rests(self) -> Sequence[bytes]:
        """The second half of each position. Empty when every key is just its time."""
        rests = self._columns.rests
        return rests and pick(rests, self._indexes)

    @property
    def written(self) -> Sequence[int]:
        return pick(self._columns.written, self._indexes)

    def position(self, index: int) -> Position:
        return self._columns.position(self._indexes[index])

    def content(self) -> bytes:
        """Of two groups with the same keys, this differs whenever their fields or their own lifetimes do."""
        return msgspec.json.encode((self.names, self.expires, self.last_n, self.chunks)) + self._columns.content()

    def key_texts(self) -> list[str]:
        return keys.key_texts(self.times, self.rests)

    def column(self, name: str) -> Sequence[Any]:
        """Empty when these rows have no such field."""
        layout = self._layout
        if (number := layout.stored.get(name)) is not None:
            return self._columns.field(number, self._indexes)
        if name == layout.hash_field:
            return [self.hash] * len(self._indexes)
        return self.key_texts() if name == layout.key_field else ()

    def rows(self) -> list[Fields]:
        names = self.names
        columns = map(self.column, names)
        return list(map(dict, map(zip, repeat(names), zip(*columns, strict=True)))) or [{} for _ in self._indexes]


def groups(
    session: Session, /, schema: Schema, span: Span, now_us: int, join_rows: int = 0, **options: Unpack[Options]
) -> Generator[RowGroup, None, None]:
    """The rows that `scan` gives, in bulk. In ascending order, blocks may be joined into groups of `join_rows`."""
    marked, descending = options.get("include_expired"), options.get("descending")
    with closing(reads.pieces(session, schema, span, now_us, bodies=True, join_rows=join_rows, **options)) as found:
        for hash, partition in found:
            for kind, run in groupby(partition, type):
                if kind is not Packed:
                    yield from _of_plain(session, cast(Iterator[Row], run))
                    continue
                for piece in cast(Iterator[Packed], run):
                    expired = reads.expired_marks(session, schema, hash, piece, now_us) if marked else ()
                    if descending:
                        piece, expired = piece[::-1], expired[::-1]
                    yield from _of_packed(session, hash, piece, expired)


def groups_of(session: Session, schema: Schema, due: Due) -> list[RowGroup]:
    """The rows that are about to be erased. They come oldest first, which need not be in key order."""
    found: list[RowGroup] = []
    for each in due.block_ranges:
        whole = blocks.with_ids(session, each.partition.id, each.ids, each.last)
        if (rows := sum(block.rows for block in whole)) != sum(each.counts):
            raise WrongErasure(f"{sum(each.counts)} packed rows were chosen but {rows} were read")
        for block in whole:
            found += _of_packed(session, each.partition.hash, Packed(block, range(block.rows)), ())
    for partition, piece in due.pieces:
        if isinstance(piece, Packed):
            found += _of_packed(session, partition.hash, piece, ())
        else:
            found += _of_plain(session, reads.whole_rows(session, schema, partition.hash, piece, 0))
    return found


def _of_packed(session: Session, hash: str, piece: Packed, expired: Sequence[bool]) -> Iterator[RowGroup]:
    columns = piece.block.open(session)
    if columns.shape == MIXED:
        marks = expired or [False] * len(piece)
        yield from _of_plain(session, reads.as_rows(session, hash, piece, marks))
    else:
        group = RowGroup(hash, shapes.layout(session, columns.shape), columns, piece.indexes)
        group.expired = expired
        yield group


def _of_plain(session: Session, rows: Iterable[Row]) -> Iterator[RowGroup]:
    run: list[Row] = []
    size = 0
    for row in rows:
        if run and (row.shape != run[0].shape or row.shape == shapes.WHOLE_OBJECT or size > _MOST_BYTES):
            yield _group(session, run)
            run, size = [], 0
        run.append(row)
        size += max(len(row.body), _MOST_BYTES // blocks.MOST_ROWS + 1)
    if run:
        yield _group(session, run)


def _group(session: Session, rows: list[Row]) -> RowGroup:
    times, rests, written, bodies, *rare = zip(*map(_parts, rows), strict=True)
    values = _decode(b"[%b]" % b",".join(bodies))
    if rows[0].shape == shapes.WHOLE_OBJECT:
        layout, values = Layout(shapes.WHOLE_OBJECT, shapes.Shape(tuple(values[0]), None, None)), [values[0].values()]
    else:
        layout = shapes.layout(session, rows[0].shape)
    columns = Columns.of(times, rests, written, layout.id, list(zip(*values, strict=True)))
    group = RowGroup(rows[0].hash, layout, columns, range(len(rows)))
    expired, group.expires, group.last_n, group.chunks = (column if any(column) else () for column in rare)
    group.expired = list(map(bool, expired))
    return group
