"""Rows in bulk, for readers that would be slow if they took a step for each row."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from node.store.rows import keys
from node.store.rows.columns import Columns, pick
from node.store.rows.keys import Position
from node.store.rows.shapes import Layout
from node.wire.base import Fields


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
    def rests(self) -> Sequence[bytes]:
        """The second half of each position. Empty when every key is just its time."""
        rests = self._columns.rests
        return rests and pick(rests, self._indexes)

    @property
    def written(self) -> Sequence[int]:
        return pick(self._columns.written, self._indexes)

    def position(self, index: int) -> Position:
        return self._columns.position(self._indexes[index])

    def key_texts(self) -> list[str]:
        return list(map(keys.key_text, self.times, self.rests or repeat(b"")))

    def column(self, name: str) -> Sequence[Any] | None:
        """None when these rows have no such field."""
        layout = self._layout
        if (number := layout.stored.get(name)) is not None:
            return self._columns.field(number, self._indexes)
        if name == layout.hash_field:
            return [self.hash] * len(self._indexes)
        return self.key_texts() if name == layout.key_field else None

    def rows(self) -> list[Fields]:
        names = self.names
        columns = [self.column(name) or () for name in names]
        return list(map(dict, map(zip, repeat(names), zip(*columns, strict=True)))) or [{} for _ in self._indexes]
