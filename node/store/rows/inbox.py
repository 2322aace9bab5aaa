"""The inbox: new rows that are stored a request at a time, until each partition has enough to fill a block.

A collector sends a row or two for each of many partitions. Putting each in its place would write a page for each
partition, so the request is kept whole, as one delivery, and filing.py moves its rows later. Reads see them meanwhile.

A row waits for as long as its time is after its partition's `top`. So a partition's waiting rows come after all its
others, and must be filed before any other row is added to it. Like packed rows, they expire by their keys alone.
"""

import secrets
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import repeat
from typing import NamedTuple

from node.store.engine.session import Session
from node.store.rows import blocks, deliveries, shapes
from node.store.rows.blocks import Packed
from node.store.rows.columns import MIXED, Columns, Form
from node.store.rows.counters import ADD_TO_CLASS
from node.store.rows.deliveries import Contents, Delivery, Lines
from node.store.rows.keys import Position
from node.store.rows.orderings import NEVER
from node.values.times import format_time
from node.values.units import HOUR_US

# The table `classes` counts a schema's waiting rows under this class.
WAITING = -2
LONGEST_WAIT_US = HOUR_US
# All of the inbox is kept in memory, and a process with no daemon must first decode it.
_MOST_ROWS, _MOST_BYTES, _MOST_DELIVERIES = 128_000, 6 * 1024 * 1024, 2048
_BLOCKS_A_PARTITION = 2
_ROWS_A_PIECE = 256
_PLAIN_ROW_BYTES, _PARTITION_BYTES = 100, 400  # beyond the values
# Any more could not each get enough rows to pack.
_MOST_PARTITIONS = _MOST_ROWS // blocks.WORTH_PACKING_ROWS


class Damaged(NamedTuple):
    """A delivery that cannot be read."""

    label: str
    rows: int
    at_us: int

    @property
    def message(self) -> str:
        return f"{self.rows} rows that were written to {self.label} at {format_time(self.at_us)} are damaged."


class Inbox:
    """As one transaction sees it. It may still hold rows that have been filed, but never gives them."""

    def __init__(self, session: Session, contents: Contents, last_id: int) -> None:
        self._session, self._contents, self._last_id = session, contents, last_id
        self._totals = contents.totals[last_id]

    def holds(self, part: int) -> bool:
        """Whether it may have bytes of that partition's rows, filed or not."""
        return part in self._contents.by_part

    def has_rows_before(self, schema_id: int, at: int) -> bool:
        """Filed or not. It errs towards yes."""
        return self._contents.oldest.get(schema_id, NEVER) < at

    def parts(self) -> list[int]:
        """In order. It may give some that have no row here."""
        contents = self._contents
        if len(parts := contents.parts) < len(contents.by_part):
            parts = contents.parts = sorted(contents.by_part)
        return parts

    def first_delivery_us(self) -> int:
        return int(self._session.one("SELECT at FROM inbox WHERE id = 1"))

    def _pieces(self, part: int, low: int, below: int, top: int | None) -> list[tuple[Form, Lines, range]]:
        """The waiting rows from one time up to another. A writer gives the `top` that it has yet to store."""
        if not (forms := self._contents.by_part.get(part)):
            return []
        if top is None and (top := self._session.one("SELECT top FROM partitions WHERE id = ?", (part,))) is None:
            return []
        pieces = []
        for form, lines in forms:
            times, end = lines[0], bisect_right(lines[1], self._totals.last_written)
            if rows := range(bisect_left(times, max(low, top + 1), hi=end), bisect_left(times, below, hi=end)):
                pieces.append((form, lines, rows))
        return pieces

    def rows(self, part: int, below: int = NEVER, top: int | None = None) -> int:
        """How many of the partition's rows wait, and have a time less than that."""
        return sum(len(rows) for _, _, rows in self._pieces(part, 0, below, top))

    def all_rows(self) -> int:
        return sum(map(self.rows, list(self._contents.by_part)))

    def first_time(self, part: int) -> int:
        return min((lines[0][rows.start] for _, lines, rows in self._pieces(part, 0, NEVER, None)), default=NEVER)

    def first_rows(self, part: int, most: int, top: int, time_field: str | None) -> Columns | None:
        """About that many. Rows that share a time go together, since `top` cannot tell them apart."""
        pieces = self._pieces(part, 0, NEVER, top)
        if ends := [lines[0][rows[most - 1]] + 1 for _, lines, rows in pieces if len(rows) > most]:
            pieces = self._pieces(part, 0, min(ends), top)
        return self._joined(pieces, time_field) if pieces else None

    def _joined(self, pieces: list[tuple[Form, Lines, range]], time_field: str | None = None) -> Columns:
        each = [
            Columns.put_together(form, [line[rows.start : rows.stop] for line in lines]) for form, lines, rows in pieces
        ]
        rows = reduce(Columns.followed_by, each).in_key_order() if len(each) > 1 else each[0]
        if rows.shape != MIXED and (rows.has_spelling or not time_field):
            return rows
        # The rows of one partition may share a shape or a spelling, though those of their deliveries did not.
        lines = rows.times, rows.rests, rows.written, *rows.rows(range(rows.count))
        return shapes.as_columns(self._session, time_field, *lines)

    def last_times(self, parts: Iterable[int]) -> list[int]:
        """For the writer: each partition's last time here, or -1."""
        return list(map(self._contents.last_times.get, parts, repeat(-1)))

    def within(self, part: int, low: Position, high: Position, *, descending: bool = False) -> Iterator[Packed]:
        """As `blocks.within`."""
        if pieces := self._pieces(part, low[0], high[0] + 1, None):
            block = blocks.for_reading(part, self._joined(pieces))
            rows = range(block.rows_before(self._session, low), block.rows_before(self._session, high))
            yield from (Packed(block, some) for some in blocks.cut_up(rows, _ROWS_A_PIECE)[:: -1 if descending else 1])

    def partitions(self, schema_id: int) -> list[tuple[int, int]]:
        """The id and class of each of the schema's partitions that may have rows here."""
        sql = "SELECT p.id, class FROM json_each(?) j CROSS JOIN partitions p ON p.id = j.value WHERE schema = ?"
        return self._session.all(sql, (str(self.parts()), schema_id))

    def has_room(self, rows: int, size: int, new_partitions: int = 0) -> bool:
        totals = self._totals
        fits = totals.rows + rows <= _MOST_ROWS and totals.size + size <= _MOST_BYTES
        return fits and totals.partitions + new_partitions <= _MOST_PARTITIONS and self._last_id < _MOST_DELIVERIES

    def is_before(self, written_us: int) -> bool:
        return self._totals.last_written < written_us

    def is_full(self, more_rows: int) -> bool:
        """Whether it should be filed before that many more rows come. A row too many would start another block."""
        _, rows, size, partitions, _ = self._totals
        fills_blocks = rows + more_rows > partitions * _BLOCKS_A_PARTITION * blocks.MOST_ROWS
        return fills_blocks or not self.has_room(more_rows, more_rows * size // max(rows, 1))

    def filed_bytes(self) -> int:
        """A generous estimate of the space that its rows will take."""
        _, rows, size, partitions, _ = self._totals
        plain_rows = min(rows, partitions * blocks.WORTH_PACKING_ROWS)
        return size + _PLAIN_ROW_BYTES * plain_rows + _PARTITION_BYTES * partitions

    def damaged(self) -> list[Damaged]:
        sql = "SELECT label, rows, at FROM inbox i JOIN schemas s ON s.id = i.schema WHERE i.id = ?"
        return [Damaged(*found) for id in self._contents.damaged if (found := self._session.one(sql, (id,)))]


def look(session: Session) -> Inbox | None:
    """None when it is empty."""
    sql = "SELECT (SELECT token FROM inbox WHERE id = 1), id, token FROM inbox ORDER BY id DESC LIMIT 1"
    if (ends := session.one(sql)) is None:
        return None
    first_token, last_id, token = ends
    return Inbox(session, deliveries.decoded(session, first_token, last_id, token), last_id)


def empty(session: Session) -> Inbox:
    return Inbox(session, Contents(), 0)


def read_afresh(session: Session) -> Inbox:
    """From the stored bytes, and not from what was decoded before."""
    contents = Contents()
    contents.read_up_to(session, NEVER)
    return Inbox(session, contents, len(contents.totals) - 1)


def add(session: Session, now_us: int, delivery: Delivery, rows: Columns, text: bytes) -> None:
    """`text` is that of the rows. The caller has seen that there is room."""
    token, body = secrets.randbits(62) + 1, deliveries.encode(delivery, text)
    id, first_token, token_before = session.one(
        """INSERT INTO inbox VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id,
            (SELECT token FROM inbox i WHERE i.id = 1), (SELECT token FROM inbox i WHERE i.id = inbox.id - 1)""",
        (token, delivery.schema, now_us, rows.count, body),
    )
    count(session, delivery.schema, rows.count, len(body))
    deliveries.remember(session, (first_token or token, token_before or 0, token), id, len(text), delivery, rows)


def count(session: Session, schema_id: int, rows: int, disk: int = 0) -> None:
    session.run(ADD_TO_CLASS, (schema_id, WAITING, rows, 0, disk, 0))


def counted_rows(session: Session) -> int:
    return int(session.one("SELECT total(rows) FROM classes WHERE class = ?", (WAITING,)))


def filed_up_to(session: Session) -> int | None:
    """While the inbox is being emptied, the id of the partition that is next."""
    return session.setting("filed_up_to", int)


def note_filed_up_to(session: Session, part: int | None) -> None:
    session.save_setting("filed_up_to", part)


def clear(session: Session) -> None:
    """For when every row has been filed."""
    session.run("DELETE FROM inbox; DELETE FROM classes WHERE class = ?", (WAITING,))
    note_filed_up_to(session, None)
    deliveries.let_go()
