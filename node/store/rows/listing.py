"""Rows in bulk for a reader that wants each row whole, as `query` and `export` do.

Short partitions and rows of differing shapes would make many tiny groups, each of which costs as much as several
rows. So only the rows of one block come as a group, and the others are gathered as they are.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, repeat
from typing import Any, Unpack

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.rows import keys, reads, shapes
from node.store.rows.blocks import Packed
from node.store.rows.column_text import pick
from node.store.rows.columns import MIXED
from node.store.rows.groups import RowGroup
from node.store.rows.keys import Position
from node.store.rows.reads import Options, Row, Span
from node.wire.base import Fields

_FEWEST_GROUPED_ROWS = 6
_MOST_ROWS = 128
_MOST_BYTES = 256 * 1024

# A row's hash, at, rest, write time, own deadline, own last:N and fields.
_Loose = tuple[str, int, bytes, int, int | None, int | None, Fields]


class RowList:
    """Neighbouring rows of any partitions and shapes. It has what a RowGroup has, but a hash for each row."""

    def __init__(self, rows: list[_Loose]) -> None:
        self.hashes, self.times, self.rests, self.written, expires, last_n, self._rows = zip(*rows, strict=True)
        self.expires, self.last_n = (column if any(column) else () for column in (expires, last_n))

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def names(self) -> set[str]:
        return set(chain.from_iterable(self._rows))

    def position(self, index: int) -> Position:
        return self.times[index], self.rests[index]

    def key_texts(self) -> list[str]:
        return keys.key_texts(self.times, self.rests)

    def column(self, name: str) -> Sequence[Any]:
        """None for each row that lacks the field."""
        return list(map(dict.get, self._rows, repeat(name)))

    def rows(self) -> Sequence[Fields]:
        return self._rows


def listing(
    session: Session, /, schema: Schema, span: Span, now_us: int, **options: Unpack[Options]
) -> Generator[RowGroup | RowList, None, None]:
    """The rows that `scan` gives, with its options, but without saying which of them are expired."""
    if (rows := reads.only_row(session, schema, span, now_us, options)) is not None:
        yield from (RowList([_loose(session, row)]) for row in rows)
        return
    loose: list[_Loose] = []
    size, most = 0, 2  # few at first, since the reader may want only one
    with closing(reads.pieces(session, schema, span, now_us, bodies=True, **options)) as found:
        for hash, partition in found:
            for piece in partition:
                if not isinstance(piece, Packed):
                    loose.append(_loose(session, piece))
                    size += len(piece.body)
                else:
                    piece, columns = piece[::-1] if options.get("descending") else piece, piece.block.open(session)
                    if columns.shape == MIXED or len(piece) < _FEWEST_GROUPED_ROWS:
                        loose += _unpacked(session, hash, piece)
                        size += piece.block.size * len(piece) // piece.block.rows
                    else:
                        if loose:
                            yield RowList(loose)
                            loose, size = [], 0
                        yield RowGroup(hash, shapes.layout(session, columns.shape), columns, piece.indexes)
                if len(loose) >= most or size > _MOST_BYTES:
                    yield RowList(loose)
                    loose, size, most = [], 0, min(4 * most, _MOST_ROWS)
    if loose:
        yield RowList(loose)


def _loose(session: Session, row: Row) -> _Loose:
    fields = shapes.unpack(session, row.hash, row.at, row.rest, row.shape, row.body)
    return row.hash, row.at, row.rest, row.written, row.expires, row.last_n, fields


def _unpacked(session: Session, hash: str, piece: Packed) -> Iterator[_Loose]:
    columns = piece.block.open(session)
    shape_ids, values = columns.rows(piece.indexes)
    for index, written, shape, row in zip(
        piece.indexes, pick(columns.written, piece.indexes), shape_ids, values, strict=True
    ):
        at, rest = columns.position(index)
        is_whole = shape == shapes.WHOLE_OBJECT
        yield (
            hash,
            at,
            rest,
            written,
            None,
            None,
            row if is_whole else shapes.layout(session, shape).fields(hash, at, rest, list(row)),
        )
