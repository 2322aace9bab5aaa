"""The inbox: new rows that are stored a request at a time, until each partition has enough to fill a block.

A collector sends a row or two for each of many partitions. Putting each in its place would write a page for each
partition, so the request is kept whole, as one delivery, and filing.py moves its rows later. Reads see them meanwhile.

A row waits for as long as its time is after its partition's `top`. So a partition's waiting rows come after all its
others, and must be filed before any other row is added to it. Like packed rows, they expire by their keys alone.
"""

import secrets
import threading
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import filterfalse, repeat
from operator import sub
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec
import zstandard
from msgspec import Struct

from node.store.engine.session import Session
from node.store.rows import blocks, shapes
from node.store.rows.blocks import Packed
from node.store.rows.columns import MIXED, Columns, Form, zstd
from node.store.rows.counters import ADD_TO_CLASS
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
# Any more could not each get enough rows to pack.
_MOST_PARTITIONS = _MOST_ROWS // blocks.WORTH_PACKING_ROWS


class Delivery(Struct, array_like=True):
    """The first line of a delivery. Its rows follow as those of a block do, a partition at a time.

    The rows of `parts[n]` are those from `edges[n]` up to `edges[n + 1]`.
    """

    schema: int
    oldest: int
    parts: Sequence[int]
    edges: Sequence[int]


class _Totals(NamedTuple):
    """Of a delivery and those before it. Write times only rise from one delivery to the next."""

    token: int = 0
    rows: int = 0
    size: int = 0
    partitions: int = 0
    last_written: int = 0


# Some rows in key order, as `Columns.taken_apart` gives them.
_Lines = list[list[Any]]


class _Contents:
    """Decoded deliveries, which all sessions share. It only grows, so each session can read its own part of it."""

    def __init__(self) -> None:
        self.by_part: dict[int, list[tuple[Form, _Lines]]] = {}
        self._by_form: defaultdict[Form, dict[int, _Lines]] = defaultdict(dict)
        self.last_times: dict[int, int] = {}  # by partition
        self.oldest: dict[int, int] = {}  # by schema
        self.totals = [_Totals()]  # by the delivery's id
        self.damaged: list[int] = []
        self.parts: list[int] = []  # sorted, when they were last asked for
        self.growing = threading.Lock()

    def add(self, token: int, size: int, delivery: Delivery, rows: Columns) -> None:
        (form, lines), parts, edges, before = rows.taken_apart(), delivery.parts, delivery.edges, self.totals[-1]
        known = self._by_form[form]
        for part in filterfalse(known.__contains__, parts):
            known[part] = [[] for _ in lines]
            self.by_part.setdefault(part, []).append((form, known[part]))
        # These loops run in C, since a request may have as many partitions as rows.
        targets, cuts = zip(*map(known.__getitem__, parts), strict=True), list(map(slice, edges, edges[1:]))
        for lists, line in zip(targets, map(list, lines), strict=True):
            deque(map(list.extend, lists, map(line.__getitem__, cuts)), maxlen=0)
        self.last_times.update(zip(parts, map(rows.times.__getitem__, map(sub, edges[1:], repeat(1))), strict=True))
        self.oldest[delivery.schema] = min(delivery.oldest, self.oldest.get(delivery.schema, NEVER))
        self.totals.append(
            _Totals(token, before.rows + rows.count, before.size + size, len(self.by_part), rows.written[-1])
        )

    def read_up_to(self, session: Session, last_id: int) -> None:
        sql = "SELECT id, token, schema, body FROM inbox WHERE id BETWEEN ? AND ? ORDER BY id"
        for id, token, schema_id, body in session.all(sql, (len(self.totals), last_id)):
            try:
                if zstandard.frame_content_size(body) > 2 * _MOST_BYTES:
                    raise zstandard.ZstdError
                head, _, text = zstd.decompress(body).partition(b"\n")
            except zstandard.ZstdError:  # it costs no other delivery its rows
                self.damaged.append(id)
                self.oldest.setdefault(schema_id, NEVER - 1)
                self.totals.append(self.totals[-1]._replace(token=token))
            else:
                self.add(token, len(text), _decode(head), Columns.of_text(text))


_decode = msgspec.json.Decoder(Delivery).decode
# By the token of the first delivery. A long read may still see the inbox as it was before it was last cleared.
_shared: WeakValueDictionary[int, _Contents] = WeakValueDictionary()
_latest: deque[_Contents] = deque(maxlen=1)  # which stays in memory between transactions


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

    def __init__(self, session: Session, contents: _Contents, last_id: int) -> None:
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
        if len(contents.parts) < len(contents.by_part):
            contents.parts = sorted(contents.by_part)
        return contents.parts

    def first_delivery_us(self) -> int:
        return int(self._session.one("SELECT at FROM inbox WHERE id = 1"))

    def _pieces(self, part: int, low: int, below: int, top: int | None) -> list[tuple[Form, _Lines, range]]:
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

    def first_time(self, part: int) -> int:
        return min((lines[0][rows.start] for _, lines, rows in self._pieces(part, 0, NEVER, None)), default=NEVER)

    def first_rows(self, part: int, most: int, top: int, time_field: str | None) -> Columns | None:
        """About that many. Rows that share a time go together, since `top` cannot tell them apart."""
        pieces = self._pieces(part, 0, NEVER, top)
        if ends := [lines[0][rows[most - 1]] + 1 for _, lines, rows in pieces if len(rows) > most]:
            pieces = self._pieces(part, 0, min(ends), top)
        return self._joined(pieces, time_field) if pieces else None

    def _joined(self, pieces: list[tuple[Form, _Lines, range]], time_field: str | None = None) -> Columns:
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

    def damaged(self) -> list[Damaged]:
        sql = "SELECT label, rows, at FROM inbox i JOIN schemas s ON s.id = i.schema WHERE i.id = ?"
        return [Damaged(*found) for id in self._contents.damaged if (found := self._session.one(sql, (id,)))]


def look(session: Session) -> Inbox | None:
    """None when it is empty."""
    sql = "SELECT (SELECT token FROM inbox WHERE id = 1), id, token FROM inbox ORDER BY id DESC LIMIT 1"
    if (ends := session.one(sql)) is None:
        return None
    first_token, last_id, token = ends
    contents = _shared.get(first_token) or _share(first_token)
    if len(contents.totals) <= last_id:
        with contents.growing:
            known = len(contents.totals) - 1
            if contents.totals[-1].token == (session.one("SELECT token FROM inbox WHERE id = ?", (known,)) or 0):
                contents.read_up_to(session, last_id)
    # The tokens differ if a delivery was rolled back, or if this store is a copy that has gone its own way.
    if len(contents.totals) <= last_id or contents.totals[last_id].token != token:
        contents = _Contents()
        contents.read_up_to(session, last_id)
        _shared[first_token] = contents
    session.inbox = contents
    _latest.append(contents)
    return Inbox(session, contents, last_id)


def _share(first_token: int) -> _Contents:
    contents = _shared[first_token] = _Contents()
    return contents


def empty(session: Session) -> Inbox:
    return Inbox(session, _Contents(), 0)


def read_afresh(session: Session) -> Inbox:
    """From the stored bytes, and not from what was decoded before."""
    contents = _Contents()
    contents.read_up_to(session, NEVER)
    return Inbox(session, contents, len(contents.totals) - 1)


def add(session: Session, now_us: int, delivery: Delivery, rows: Columns, text: bytes) -> None:
    """`text` is that of the rows. The caller has seen that there is room."""
    token, body = secrets.randbits(62) + 1, zstd.compress(b"%b\n%b" % (msgspec.json.encode(delivery), text))
    id, first_token, token_before = session.one(
        """INSERT INTO inbox VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id,
            (SELECT token FROM inbox i WHERE i.id = 1), (SELECT token FROM inbox i WHERE i.id = inbox.id - 1)""",
        (token, delivery.schema, now_us, rows.count, body),
    )
    count(session, delivery.schema, rows.count, len(body))
    # This only spares `look` from decoding what is at hand.
    session.inbox = contents = _shared.get(first_token or token) or _share(first_token or token)
    with contents.growing:
        if (len(contents.totals), contents.totals[-1].token) == (id, token_before or 0):
            contents.add(token, len(text), delivery, rows)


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
    _latest.clear()
