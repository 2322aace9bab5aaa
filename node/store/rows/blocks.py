"""Blocks: up to 64 neighbouring rows of a partition, compressed together.

The blocks of a partition never overlap one another, though plain rows may lie among a block's rows. A packed row is
dated by its key, and has no pin, chunk or lifetime of its own. So the narrow table `blocks` is enough to count and to
choose rows, and only a block that a boundary falls in has to be opened.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, repeat
from typing import Any, Protocol, TypeVar

import msgspec
import zstandard
from msgspec import Struct

from node.errors import Conflict, quoted
from node.store.engine.migrations import PAGE_BYTES
from node.store.engine.session import Session, WrongErasure
from node.store.rows import keys
from node.store.rows.column_text import pick
from node.store.rows.columns import Columns, JoinedColumns
from node.store.rows.keys import Position
from node.values import limits

MOST_ROWS = limits.ERASE_BATCH_KEYS
# A point read decompresses a whole block, so blocks stay small, and a large row stays plain.
MOST_BYTES = 16 * 1024
LARGEST_ROW_BYTES = MOST_BYTES // 4
# A partition's plain rows are packed once there are this many. Waiting for more would cost more page writes.
WORTH_PACKING_ROWS = 16
OVERHEAD_BYTES = 48
# A body of this size would have a page to itself, and leave much of it empty.
_WASTEFUL_BYTES = range(PAGE_BYTES // 2 - 16, PAGE_BYTES * 3 // 4)

COLUMNS = "b.part, b.first_at, b.first_rest, b.last_at, b.last_rest, b.rows, b.bytes, b.stored, b.id"
BODY = "(SELECT body FROM block_bodies WHERE id = b.id)"
# The body of the block of partition `p` whose keys span the position (:at, :rest). It is empty if the body is missing.
BODY_AROUND = f"""(SELECT iif((b.first_at, b.first_rest) <= (:at, :rest), coalesce({BODY}, x''), NULL) FROM blocks b
    WHERE b.part = p.id AND (b.last_at, b.last_rest) >= (:at, :rest) ORDER BY b.last_at, b.last_rest LIMIT 1)"""
_LAST = "(b.last_at, b.last_rest)"
_encode = msgspec.json.Encoder().encode
# Keyed by the bytes themselves, so no write or rollback can make an entry wrong.
_decode = lru_cache(maxsize=128)(Columns.decode)

# TypeError comes of a missing body, and MemoryError of a damaged one that claims to be huge.
_UNREADABLE = (zstandard.ZstdError, TypeError, MemoryError)


class DamagedBlock(Conflict):
    code = "damaged_block"


class Block(Struct, gc=False):
    """`size` is that of its rows, as a byte cap counts them, and `stored` is the size of its body."""

    part: int
    first_at: int
    first_rest: bytes
    last_at: int
    last_rest: bytes
    rows: int
    size: int
    stored: int
    id: int | None = None
    body: bytes | None = None
    opened: Columns | None = None

    @property
    def first(self) -> Position:
        return self.first_at, self.first_rest

    @property
    def last(self) -> Position:
        return self.last_at, self.last_rest

    @property
    def disk_bytes(self) -> int:
        return self.stored + OVERHEAD_BYTES

    @property
    def has_room(self) -> bool:
        return self.rows < MOST_ROWS and self.size < MOST_BYTES // 2 and self.stored < _WASTEFUL_BYTES.start // 2

    def open(self, session: Session) -> Columns:
        if self.opened is None:
            try:
                columns = _decode(self.body or session.one("SELECT body FROM block_bodies WHERE id = ?", (self.id,)))
            except _UNREADABLE:
                raise self._damaged(session) from None
            if columns.count != self.rows:  # a byte cap's plan may still have the entry of a block that has shrunk
                raise self._damaged(session)
            self.opened = columns
        return self.opened

    def _damaged(self, session: Session) -> DamagedBlock:
        label, hash = session.one(
            "SELECT label, hash FROM partitions p JOIN schemas s ON s.id = p.schema WHERE p.id = ?", (self.part,)
        ) or ("", "")  # a byte cap's plan may outlive the partition
        return DamagedBlock(
            f"A block of {self.rows} rows in {label} is damaged: the keys from {keys.key_text(*self.first)} to "
            f"{keys.key_text(*self.last)}{f' in partition {quoted(hash)}' if hash else ''}.",
            "Restore a backup to get them back, or erase that span of time with `lastdb delete`.",
        )

    def rows_before(self, session: Session, position: Position) -> int:
        if position <= (self.first_at, self.first_rest):
            return 0
        if position > (self.last_at, self.last_rest):
            return self.rows
        return self.open(session).rows_before(position)


class Packed(Struct, gc=False):
    """Some of a block's rows, in key order."""

    block: Block
    indexes: Sequence[int]

    def __len__(self) -> int:
        return len(self.indexes)

    def __getitem__(self, part: slice) -> "Packed":
        return Packed(self.block, self.indexes[part])

    def where(self, marks: Iterable[object]) -> "Packed":
        return Packed(self.block, list(compress(self.indexes, marks)))

    def position(self, session: Session, index: int) -> Position:
        block, index = self.block, self.indexes[index]
        if index in (0, block.rows - 1):
            return block.last if index else block.first
        return block.open(session).position(index)

    def size(self, session: Session, hash: str) -> int:
        if len(self.indexes) == self.block.rows:
            return self.block.size
        return self.block.open(session).select(self.indexes).size() + len(hash.encode()) * len(self.indexes)

    def plain_rows(self, session: Session, hash: str) -> list[tuple[int, bytes, int, int, int, bytes]]:
        """Each row as the table `rows` would have it: at, rest, size, written, shape and body."""
        columns, indexes, hash_bytes = self.block.open(session), self.indexes, len(hash.encode())
        shapes, values = columns.rows(indexes)
        rests = pick(columns.rests, indexes) if columns.rests else repeat(b"")
        stored = zip(pick(columns.times, indexes), rests, pick(columns.written, indexes), shapes, map(_encode, values))  # noqa: B905
        return [
            (at, rest, hash_bytes + keys.text_bytes(at, rest) + len(body), written, shape, body)
            for at, rest, written, shape, body in stored
        ]


def build(part: int, hash: str, columns: Columns) -> list[Block]:
    """One block, or as many as it takes for each to be of a good size."""
    body, size = columns.encode()
    size += len(hash.encode()) * columns.count
    if (size > MOST_BYTES or len(body) in _WASTEFUL_BYTES) and columns.count > 1:
        most = -(-columns.count // max(-(-size // MOST_BYTES), 2))
        return [
            block for rows in cut_up(range(columns.count), most) for block in build(part, hash, columns.select(rows))
        ]
    times, rests = columns.times, columns.rests or (b"",)
    return [Block(part, times[0], rests[0], times[-1], rests[-1], columns.count, size, len(body), None, body, columns)]


def rows_that_fit(guide: Block | None, rows: int) -> int:
    """How many of these the next block should have. One of a bad size is encoded twice, so another is a guide."""
    if guide is None:
        return min(rows, MOST_ROWS)
    rows = min(rows, MOST_ROWS, max(guide.rows * MOST_BYTES * 9 // (10 * guide.size), 1))
    return -(-rows // 2) if rows * guide.stored // guide.rows in _WASTEFUL_BYTES else rows


def cut_up(indexes: range, most: int) -> list[range]:
    return [indexes[start : start + most] for start in range(0, len(indexes), most)]


_ENTRY = "part = ? AND last_at = ? AND last_rest = ? AND id = ? AND rows = ?"


def replace(session: Session, old: list[Block], new: list[Block]) -> None:
    """New bodies go at the end of their table, so that a commit fills whole pages and dirties few."""
    if old:
        _change_each(session, f"DELETE FROM blocks WHERE {_ENTRY}", [_entry(block) for block in old])
        session.run_many("DELETE FROM block_bodies WHERE id = ?", [(block.id,) for block in old])
    if new:
        first_id = 1 + (session.one("SELECT seq FROM sqlite_sequence WHERE name = 'block_bodies'") or 0)
        for id, block in enumerate(new, first_id):
            block.id = id
        session.run_many("INSERT INTO block_bodies VALUES (?, ?)", [(block.id, block.body) for block in new])
        session.run_many(
            "INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [(b.part, b.last_at, b.last_rest, b.first_at, b.first_rest, b.rows, b.size, b.stored, b.id) for b in new],
        )


def shrink(session: Session, changes: list[tuple[Block, Block]]) -> None:
    """Each block gives its place to one that has its last row and some of the others, which dirties fewer pages."""
    _change_each(
        session,
        f"UPDATE blocks SET first_at = ?, first_rest = ?, rows = ?, bytes = ?, stored = ? WHERE {_ENTRY}",
        [(new.first_at, new.first_rest, new.rows, new.size, new.stored, *_entry(old)) for old, new in changes],
    )
    _change_each(session, "UPDATE block_bodies SET body = ? WHERE id = ?", [(new.body, old.id) for old, new in changes])


def _entry(block: Block) -> tuple[Any, ...]:
    return block.part, block.last_at, block.last_rest, block.id, block.rows


def _change_each(session: Session, sql: str, params: list[tuple[Any, ...]]) -> None:
    if (matched := session.count_changes(sql, params)) != len(params):
        raise WrongErasure(f"{len(params)} blocks were chosen but {matched} matched")


def _select(comparison: str, *, bodies: bool) -> str:
    order = "DESC" if "<" in comparison else "ASC"
    return f"""SELECT {COLUMNS}{f", {BODY}" if bodies else ""} FROM blocks b
        WHERE b.part = ? AND {_LAST} {comparison} (?, ?) ORDER BY b.last_at {order}, b.last_rest {order} LIMIT ?"""


_SELECT = {(way, bodies): _select(way, bodies=bodies) for way in (">=", "<") for bodies in (False, True)}


def first_from(session: Session, part: int, position: Position, *, body: bool = False) -> Block | None:
    """The block that would hold this key, or else the next one."""
    found = session.one(_SELECT[">=", body], (part, *position, 1))
    return Block(*found) if found else None


def last_before(session: Session, part: int, position: Position) -> Block | None:
    found = session.one(_SELECT["<", False], (part, *position, 1))
    return Block(*found) if found else None


def find(session: Session, part: int, position: Position) -> Packed | None:
    block = first_from(session, part, position, body=True)
    if block and block.first <= position:
        index = block.rows_before(session, position)
        if block.open(session).position(index) == position:
            return Packed(block, range(index, index + 1))
    return None


def row_in(session: Session, part: int, body: bytes, position: Position) -> tuple[int, int, bytes] | None:
    """The write time, shape and body of one row, given its block's body. This is the quick way, for point reads."""
    try:
        columns = _decode(body)
    except _UNREADABLE:
        find(session, part, position)  # which names the block
        raise
    index = columns.rows_before(position)
    return columns.row(index) if index < columns.count and columns.position(index) == position else None


def overlapping(
    session: Session, part: int, low: Position, high: Position, descending: bool = False, bodies: bool = False
) -> Iterator[Block]:
    """Read in pages, so that no cursor is open while the caller changes the table."""
    if descending and high != keys.END and (block := first_from(session, part, high)) and block.first < high:
        yield block
    sql, start, most = _SELECT["<" if descending else ">=", bodies], high if descending else low, 2 if bodies else 16
    while True:
        page = []
        for found in (cursor := session.db.execute(sql, (part, *start, most))):
            if found[3:5] < low if descending else found[1:3] >= high:
                cursor.close()
                break
            page.append(Block(*found))
        yield from page
        if len(page) < most:
            return
        start, most = page[-1].last if descending else keys.after(page[-1].last), min(8 * most, 64)


_BODIES = f"""SELECT {BODY} FROM blocks b WHERE b.part = ? AND {_LAST} >= (?, ?) AND {_LAST} < (?, ?)
    ORDER BY b.last_at, b.last_rest LIMIT ?"""


def for_reading(part: int, columns: Columns) -> Block:
    """It has no id or sizes, and so serves for nothing else."""
    first, last = columns.ends()
    return Block(part, *first, *last, columns.count, 0, 0, opened=columns)


def with_ids(session: Session, part: int, ids: Sequence[int], last: Position) -> list[Block]:
    """The first blocks of a partition, up to that key, with neighbours as one."""
    sql = "SELECT body FROM json_each(?) j LEFT JOIN block_bodies b ON b.id = j.value"
    try:
        runs = JoinedColumns.runs(body for (body,) in session.all(sql, (str(list(ids)),)))
    except _UNREADABLE:  # opened one at a time, the damaged block will be named
        return list(overlapping(session, part, keys.FIRST, keys.after(last)))
    return [for_reading(part, columns) for columns in runs]


def _joined(session: Session, part: int, low: Position, high: Position, most_rows: int) -> Iterator[Block]:
    """As `overlapping`, but neighbours come as one block."""
    most = max(most_rows // MOST_ROWS, 1)
    # To cut a joined block, all its times must be decoded.
    if low > keys.FIRST and (block := first_from(session, part, low, body=True)) and block.first < low:
        yield block
        low = keys.after(block.last)
    while bodies := session.all(_BODIES, (part, *low, *high, most)):
        try:
            runs = JoinedColumns.runs(body for (body,) in bodies)
        except _UNREADABLE:  # read one at a time, the damaged block will be named
            break
        for columns in runs:
            yield (block := for_reading(part, columns))
            low = keys.after(block.last)
        if len(bodies) < most:
            if high == keys.END:  # no block lies across it
                return
            break
    yield from overlapping(session, part, low, high, bodies=True) if low < high else ()


def within(
    session: Session,
    part: int,
    low: Position,
    high: Position,
    *,
    descending: bool = False,
    bodies: bool = False,
    damaged: list[str] | None = None,
    join_rows: int = 0,
) -> Iterator[Packed]:
    """The packed rows from `low` up to `high`. Given a list, a damaged block is named there, and does not raise."""
    if join_rows and not descending:
        found = _joined(session, part, low, high, join_rows)
    else:
        found = overlapping(session, part, low, high, descending, bodies)
    for block in found if low < high else ():
        try:
            if bodies:
                block.open(session)
            if low[0] < block.first_at and block.last_at < high[0]:
                yield Packed(block, range(block.rows))
            elif indexes := range(block.rows_before(session, low), block.rows_before(session, high)):
                yield Packed(block, indexes)
        except DamagedBlock as error:
            if damaged is None:
                raise
            damaged.append(error.message)


class _Positioned(Protocol):
    at: int
    rest: bytes


R = TypeVar("R", bound=_Positioned)


def interleave(
    session: Session, plain: Iterator[R], packed: Iterable[Packed], *, descending: bool = False
) -> Iterator[R | Packed]:
    """Merge a partition's plain and packed rows by key."""
    row = next(plain, None)
    for piece in packed:
        while row is not None:
            try:
                count = bisect_left(piece.indexes, piece.block.rows_before(session, (row.at, row.rest)))
            except DamagedBlock:  # it can still be erased whole
                break
            if count == (0 if descending else len(piece)):
                break
            first, piece = (piece[count:], piece[:count]) if descending else (piece[:count], piece[count:])
            if first:
                yield first
            yield row
            row = next(plain, None)
        yield piece
    if row is not None:
        yield row
        yield from plain


def everything(session: Session, where: str = "true", params: Sequence[Any] = ()) -> Iterator[tuple[str, Block]]:
    """With the hash of each one's partition."""
    sql = f"SELECT p.hash, {COLUMNS}, {BODY} FROM partitions p CROSS JOIN blocks b ON b.part = p.id WHERE {where}"
    return ((hash, Block(*block)) for hash, *block in session.db.execute(sql, params))
