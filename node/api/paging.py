"""One page of rows, which ends at a number of rows or of bytes. It is encoded a group at a time as it is read."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from typing import Any, cast

import msgspec

from node.stats.where import Where
from node.store import RowGroup, RowList, Schema, keys, pick
from node.wire.base import Key

Rows = RowGroup | RowList

_PAGE_BYTES = 16 * 1024 * 1024

_encode = msgspec.json.Encoder().encode


class Page:
    """`items` takes the place of the list of rows in a reply. Each item is the JSON of one or more of them."""

    def __init__(self, schema: Schema, form: Callable[[Rows], Sequence[Any]], limit: int) -> None:
        self._schema, self._form, self._limit = schema, form, limit
        self._room = _PAGE_BYTES
        self._last: tuple[Rows, int] | None = None
        self.items: list[Any] = []
        self.rows = 0
        self.has_more = False

    def fill(self, scans: Iterable[Generator[Rows, None, None]], where: Where | None = None, offset: int = 0) -> None:
        for scan in scans:
            with closing(scan):
                for group in scan:
                    chosen = where.select(cast(Any, group)) if where else range(len(group))
                    if offset:
                        chosen, offset = chosen[offset:], max(offset - len(chosen), 0)
                    if chosen and self._take(group, chosen) < len(chosen):
                        self.has_more = True
                        return

    @property
    def cursor(self) -> Key | None:
        """The key of the last row, if more follow."""
        if not (self.has_more and self._last):
            return None
        group, index = self._last
        hash = group.hashes[index] if isinstance(group, RowList) else group.hash
        return self._schema.key(hash, keys.key_text(*group.position(index)))

    def _take(self, group: Rows, chosen: Sequence[int]) -> int:
        """Returns how many of the chosen rows there was room for."""
        if self._room <= 0 or not (count := min(len(chosen), self._limit - self.rows)):
            return 0
        rows = pick(self._form(group), chosen[:count])
        data = _encode(rows)
        if len(data) > self._room:
            count = count * self._room // len(data) + 1
            data, self._room = _encode(rows[:count]), 0
        self.items.append(msgspec.Raw(memoryview(data)[1:-1]))
        self._room -= len(data)
        self.rows += count
        self._last = (group, chosen[count - 1])
        return count
