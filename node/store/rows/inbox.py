"""The inbox: new rows that are stored a request at a time, until each partition has enough to fill a block.

A collector sends a row or two for each of many partitions. Putting each in its place would write a page for each
partition, so the request is kept whole, as one delivery, and filing.py moves its rows later. Reads see them meanwhile.

A row waits for as long as its time is after its partition's `top`. So a partition's waiting rows come after all its
others, and must be filed before any other row is added to it. Like packed rows, they expire by their keys alone.
"""

import secrets
import threading
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import zstandard
from msgspec import Struct

from node.store.engine.session import Session
from node.store.rows import blocks, shapes
from node.store.rows.blocks import Block, Packed
from node.store.rows.columns import zstd
from node.store.rows.counters import ADD_TO_CLASS
from node.store.rows.keys import Position
from node.store.rows.orderings import NEVER
from node.values.units import HOUR_US

# The table `classes` counts a schema's waiting rows under this class.
WAITING = -2
LONGEST_WAIT_US = HOUR_US
# All of the inbox is kept in memory, and a process with no daemon must first decode it.
_MOST_ROWS, _MOST_BYTES, _MOST_DELIVERIES = 100_000, 4 * 1024 * 1024, 2048

# A row's at, rest, write time, shape and values, and the id of its delivery.
WaitingRow = tuple[int, bytes, int, int, Any, int]
_AT, _POSITION, _DELIVERY = itemgetter(0), itemgetter(0, 1), itemgetter(5)


class Delivery(Struct, array_like=True):
    """The rows of `parts[n]` are those from `edges[n]` up to `edges[n + 1]`. Their write times are consecutive.

    `rests` is empty if each key is just its time, and `shapes` has a single id if that fits every row.
    """

    schema: int
    parts: Sequence[int]
    edges: Sequence[int]
    times: Sequence[int]
    rests: Sequence[bytes]
    first_written: int
    shapes: Sequence[int]


class _Totals(NamedTuple):
    """Of a delivery and those before it. `token` is the delivery's own."""

    token: int
    rows: int
    size: int
    partitions: int


class _Contents:
    """Decoded deliveries, which all sessions share. It only grows, so each session can read its own part of it."""

    def __init__(self) -> None:
        self.rows: defaultdict[int, list[WaitingRow]] = defaultdict(list)
        self.totals = [_Totals(0, 0, 0, 0)]  # by the delivery's id
        self.oldest: dict[int, int] = {}  # by schema
        self.damaged: list[int] = []

    def add(self, token: int, size: int, delivery: Delivery, values: Sequence[Any]) -> None:
        times, first, by_part = delivery.times, delivery.first_written, self.rows
        shape_ids = repeat(delivery.shapes[0]) if len(delivery.shapes) == 1 else delivery.shapes
        columns = (times, delivery.rests or repeat(b""), range(first, first + len(times)), shape_ids, values)
        rows: list[Any] = list(zip(*columns, repeat(len(self.totals)), strict=False))
        for part, start, stop in zip(delivery.parts, delivery.edges, delivery.edges[1:], strict=False):
            by_part[part] += rows[start:stop]
        self.oldest[delivery.schema] = min(min(times), self.oldest.get(delivery.schema, NEVER))
        before = self.totals[-1]
        self.totals.append(_Totals(token, before.rows + len(rows), before.size + size, len(by_part)))

    def read_up_to(self, session: Session, last_id: int) -> None:
        sql = "SELECT id, token, body FROM inbox WHERE id BETWEEN ? AND ? ORDER BY id"
        for id, token, body in session.all(sql, (len(self.totals), last_id)):
            try:
                header, _, lines = zstd.decompress(body).partition(b"\n")
            except (zstandard.ZstdError, MemoryError):  # it costs no other delivery its rows
                self.damaged.append(id)
                self.totals.append(self.totals[-1]._replace(token=token))
            else:
                self.add(token, len(lines), _decode_delivery(header), _decode_lines(lines))


_decode_delivery = msgspec.json.Decoder(Delivery).decode
_decode_lines = msgspec.json.Decoder().decode_lines
_decoding = threading.RLock()


@lru_cache(maxsize=2)  # a long read may still see the inbox as it was before it was last cleared
def _shared(first_token: int) -> list[_Contents]:
    return [_Contents()]


class Inbox:
    """As one transaction sees it. It may still hold rows that have been filed, but never gives them."""

    def __init__(self, session: Session, contents: _Contents, last_id: int) -> None:
        self._session, self._contents, self._last_id = session, contents, last_id

    def holds(self, part: int) -> bool:
        """Whether it may have bytes of that partition's rows, filed or not."""
        return part in self._contents.rows

    def has_rows_before(self, schema_id: int, at: int = NEVER) -> bool:
        """Filed or not. It errs towards yes."""
        return self._contents.oldest.get(schema_id, NEVER) < at

    def parts(self) -> list[int]:
        return sorted(self._contents.rows)

    def rows(self, part: int, top: int | None = None) -> list[WaitingRow]:
        """The waiting rows of a partition, in key order. A writer gives the `top` that it has yet to store."""
        if not (rows := self._contents.rows.get(part)):
            return []
        if top is None and (top := self._session.one("SELECT top FROM partitions WHERE id = ?", (part,))) is None:
            return []
        end = bisect_right(rows, self._last_id, key=_DELIVERY)
        return rows[bisect_right(rows, top, hi=end, key=_AT) : end]

    def last_times(self, parts: Iterable[int]) -> list[int]:
        """For the writer: each partition's last time here, or -1."""
        return [rows[-1][0] if rows else -1 for rows in map(self._contents.rows.get, parts)]

    def between(self, part: int, low: Position, high: Position) -> list[WaitingRow]:
        rows = self.rows(part)
        return rows[bisect_left(rows, low, key=_POSITION) : bisect_left(rows, high, key=_POSITION)]

    def within(self, part: int, low: Position, high: Position, *, descending: bool = False) -> Iterator[Packed]:
        """As `blocks.within`. These blocks have no id or sizes, and so serve only for reading."""
        rows = self.between(part, low, high)
        for start in range(0, len(rows), blocks.MOST_ROWS)[:: -1 if descending else 1]:
            some = rows[start : start + blocks.MOST_ROWS]
            columns = shapes.as_columns(self._session, None, *list(zip(*some, strict=True))[:5])
            block = Block(part, *some[0][:2], *some[-1][:2], len(some), 0, 0, opened=columns)
            yield Packed(block, range(len(some)))

    def partitions(self, schema_id: int) -> list[tuple[int, str, int]]:
        """The id, hash and class of each of the schema's partitions that may have rows here."""
        sql = "SELECT p.id, hash, class FROM json_each(?) j CROSS JOIN partitions p ON p.id = j.value WHERE schema = ?"
        return self._session.all(sql, (str(self.parts()), schema_id))

    @property
    def totals(self) -> _Totals:
        return self._contents.totals[self._last_id]

    def is_full(self, more_rows: int) -> bool:
        """Whether it should be filed before that many more rows come. A row too many would start another block."""
        _, rows, size, partitions = self.totals
        fills_blocks = rows + more_rows > partitions * blocks.MOST_ROWS
        fits = has_room(self, more_rows, more_rows * size // max(rows, 1))
        return fills_blocks or not fits or self._last_id >= _MOST_DELIVERIES

    def damaged(self) -> list[tuple[str, int, int]]:
        """The schema, the rows and the time of each delivery that cannot be read."""
        sql = "SELECT label, rows, at FROM inbox i JOIN schemas s ON s.id = i.schema WHERE i.id = ?"
        return [found for id in self._contents.damaged if (found := self._session.one(sql, (id,)))]


def look(session: Session) -> Inbox | None:
    """None when it is empty."""
    sql = "SELECT (SELECT token FROM inbox WHERE id = 1), id, token FROM inbox ORDER BY id DESC LIMIT 1"
    if (ends := session.one(sql)) is None:
        return None
    first_token, last_id, token = ends
    with _decoding:
        shared = _shared(first_token)
        if (known := len(shared[0].totals) - 1) < last_id:
            token = session.one("SELECT token FROM inbox WHERE id = ?", (known,)) or 0
        # The tokens differ if a delivery was rolled back, or if this store is a copy that has gone its own way.
        if shared[0].totals[min(known, last_id)].token != token:
            shared[0] = _Contents()
        if len(shared[0].totals) <= last_id:
            shared[0].read_up_to(session, last_id)
        return Inbox(session, shared[0], last_id)


def has_room(waiting: Inbox | None, rows: int, size: int) -> bool:
    if waiting:
        rows, size = rows + waiting.totals.rows, size + waiting.totals.size
    return rows <= _MOST_ROWS and size <= _MOST_BYTES


def add(session: Session, now_us: int, delivery: Delivery, values: Sequence[Any], lines: bytes) -> None:
    """`lines` has the `values` of each row as JSON. The caller has seen that there is room."""
    token, body = secrets.randbits(62) + 1, zstd.compress(b"%b\n%b" % (msgspec.json.encode(delivery), lines))
    id, first_token, token_before = session.one(
        """INSERT INTO inbox SELECT NULL, ?, ?, ?, ?, (SELECT max(id) FROM partitions), ? RETURNING id,
            (SELECT token FROM inbox i WHERE i.id = 1), (SELECT token FROM inbox i WHERE i.id = inbox.id - 1)""",
        (token, delivery.schema, now_us, len(values), body),
    )
    count(session, delivery.schema, len(values), len(body))
    with _decoding:  # this only spares `look` from decoding what is at hand
        (contents,) = _shared(first_token or token)
        if (len(contents.totals), contents.totals[-1].token) == (id, token_before or 0):
            contents.add(token, len(lines), delivery, values)


def count(session: Session, schema_id: int, rows: int, disk: int = 0) -> None:
    session.run(ADD_TO_CLASS, (schema_id, WAITING, rows, 0, disk, 0))


def first_delivery_us(session: Session) -> int | None:
    found: int | None = session.one("SELECT at FROM inbox WHERE id = 1")
    return found


def clear(session: Session) -> None:
    """For when every row has been filed."""
    session.run("DELETE FROM inbox; DELETE FROM classes WHERE class = ?", (WAITING,))
    _shared.cache_clear()
