"""A partition's counters in memory, and what each row or block adds to them."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from node.store.catalog.schemas import Schema
from node.store.engine.migrations import PAGE_BYTES
from node.store.engine.session import Session, WrongErasure
from node.store.rows import blocks
from node.store.rows.blocks import Block, DamagedBlock, Packed
from node.store.rows.keys import Position
from node.store.rows.orderings import BY_DEADLINE, BY_RECENCY, NEVER, PINNED_ROW, Ordering

# Space on disk is estimated from these: what a row and a partition take beyond their text, and the largest row that
# fits in its page. A larger row, and a chunk file, take whole pages or file blocks.
ROW_OVERHEAD_BYTES, _PARTITION_OVERHEAD_BYTES, _IN_PAGE_BYTES, _FILE_BLOCK_BYTES = 24, 120, 2000, 4096
DISK_BYTES_SQL = f"""r.size + {ROW_OVERHEAD_BYTES} + CASE
    WHEN r.chunk IS NOT NULL THEN -r.size & {_FILE_BLOCK_BYTES - 1}
    WHEN r.size > {_IN_PAGE_BYTES} THEN ({_IN_PAGE_BYTES // 2} - r.size) & {PAGE_BYTES - 1} ELSE 0 END"""
ADD_TO_CLASS = """INSERT INTO classes (schema, class, rows, bytes, disk, undated) VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET rows = rows + ?3, bytes = bytes + ?4, disk = disk + ?5, undated = undated + ?6"""


def own_bytes(hash: str) -> int:
    return _PARTITION_OVERHEAD_BYTES + 2 * len(hash)


def _unfilled_bytes(size: int, chunk: str | None = None) -> int:
    return -size % _FILE_BLOCK_BYTES if chunk else (_IN_PAGE_BYTES // 2 - size) % PAGE_BYTES * (size > _IN_PAGE_BYTES)


# A place in an ordering: the ordering's value, then the key.
Point = tuple[int, int, bytes]


class Entry(Struct, gc=False):
    """What a plain row adds to the counters. A pinned row has no stamp, deadline or recency, and is not undated."""

    at: int
    rest: bytes
    stamp: int | None
    deadline: int | None
    recency: int | None
    undated: bool
    size: int
    chunk: str | None


def entry_columns(ordering: Ordering) -> str:
    return (
        f"r.at, r.rest, {ordering.value}, {BY_DEADLINE.value}, {BY_RECENCY.value},"
        f" r.undated AND r.exempt < {PINNED_ROW}, r.size, r.chunk"
    )


class Partition(Struct, gc=False, eq=False):
    """The fields up to `id` are the columns of `partitions`, which format_1.sql and format_2.sql explain.

    Call `changing` before any change.
    """

    rows: int
    ranked: int
    bytes: int
    disk: int
    packed: int
    packable: int
    pack_from: int
    top: int
    cls: int
    keep_last: int | None
    oldest: int | None
    first_deadline: int | None
    recent: int
    undated: int
    last_n: int | None
    ahead: int | None
    oversize: int
    live_from: int
    deadline_from: int
    live_below: int
    recent_below: int
    id: int
    hash: str
    schema: Schema
    # While the partition is being counted afresh, the rows from here on are left to that count.
    uncounted_from: Position | None = None
    # For each ordering, a point before which a cap counts no row, so that those rows are stepped over only once.
    first_live: dict[str, Point] | None = None
    # The rest is what the next flush needs.
    stored: tuple[Any, ...] | None = None
    notice_after_us: int = 0
    lost_bytes: int = 0
    lost_oldest: bool = False
    cuts: dict[int | None, tuple[Block, Sequence[int]]] | None = None

    def count(self, row: Entry, sign: int) -> None:
        """`sign` is 1 for a row that is added, and -1 for one that is removed."""
        self.rows += sign
        stamp, deadline, recency, size = row.stamp, row.deadline, row.recency, row.size
        if sign < 0:
            self.lost_bytes += size
            self.lost_oldest |= stamp == self.oldest or (deadline is not None and deadline == self.first_deadline)
        elif row.at > self.top:
            self.top = row.at
        if self.uncounted_from and (row.at, row.rest) >= self.uncounted_from:
            return
        self.disk += sign * (size + ROW_OVERHEAD_BYTES)
        if size > _IN_PAGE_BYTES or row.chunk:
            self.disk += sign * _unfilled_bytes(size, row.chunk)
        if row.undated:
            self.undated += sign
        is_live = stamp is None or stamp >= self.live_from
        if deadline is not None:
            is_live = is_live and deadline >= self.deadline_from
            if sign > 0 and deadline < (self.first_deadline or NEVER):
                self.first_deadline = deadline
        if recency is not None and is_live and recency < (self.recent_below or NEVER):
            self.recent += sign
            self._may_be_first(BY_RECENCY.column, recency)
        if stamp is None:
            return
        if is_live and stamp < (self.live_below or NEVER):
            self.ranked += sign
            self.bytes += sign * size
        if sign > 0:
            self.note_new(stamp, stamp, size)
        is_plain = deadline is None and recency is None and row.chunk is None
        if is_plain and size <= blocks.LARGEST_ROW_BYTES and self.schema.spec.packs:
            self.note_packable(stamp, sign)

    def count_packable(self, times: Sequence[int], sizes: Sequence[int], sign: int) -> None:
        """As `count`, for many rows that are in order and could be packed. Remove rows this way only to pack them."""
        start, stop = bisect_left(times, self.live_from), bisect_left(times, self.live_below or NEVER)
        self.rows += sign * len(times)
        self.disk += sign * (sum(sizes) + ROW_OVERHEAD_BYTES * len(times))
        if max(sizes) > _IN_PAGE_BYTES:
            self.disk += sign * sum(map(_unfilled_bytes, sizes))
        self.ranked += sign * max(stop - start, 0)
        self.bytes += sign * sum(sizes[start:stop])
        self.note_packable(times[0], sign * len(times))
        if sign > 0:
            self.top = max(self.top, times[-1])
            self.note_new(times[0], times[-1], max(sizes))
        else:
            self.lost_bytes += sum(sizes)

    def note_packable(self, first: int, rows: int) -> None:
        if not self.packable or first < self.pack_from:
            self.pack_from = first
        self.packable = max(self.packable + rows, 0)

    def note_new(self, oldest: int, newest: int, largest: int) -> None:
        """Of rows that have just been counted: the range of their stamps, and a size that none exceeds."""
        if self.oldest is None or oldest < self.oldest:
            self.oldest = oldest
        if newest > self.notice_after_us and newest > (self.ahead or 0):
            self.ahead = newest
        spec = self.schema.spec
        if spec.max_bytes and largest > spec.max_bytes:
            self.oversize = True
        if self.first_live:
            self._may_be_first(spec.ordering.column, oldest)

    def _may_be_first(self, column: str, value: int) -> None:
        if self.first_live and column in self.first_live:
            self.first_live[column] = min(self.first_live[column], (value, 0, b""))

    def count_block(self, session: Session, block: Block, sign: int) -> None:
        self.rows += sign * block.rows
        self.packed += sign * block.rows
        if sign < 0:
            self.lost_bytes += block.size
            self.lost_oldest |= block.first_at == self.oldest
        elif block.last_at > self.top:
            self.top = block.last_at
        if self.uncounted_from is None or block.last < self.uncounted_from:
            self.weigh_block(session, block, sign)

    def lose_blocks(self, rows: int, size: int, disk: int) -> None:
        """Its oldest blocks, all at once. Only for a partition whose edges leave out no row."""
        self.rows, self.packed, self.ranked = self.rows - rows, self.packed - rows, self.ranked - rows
        self.bytes, self.disk = self.bytes - size, self.disk - disk
        self.lost_bytes, self.lost_oldest = self.lost_bytes + size, True

    def weigh_block(self, session: Session, block: Block, sign: int) -> None:
        self.disk += sign * block.disk_bytes
        rows, size = self.live_in(session, block) if self.live_from or self.live_below else (block.rows, block.size)
        self.ranked += sign * rows
        self.bytes += sign * size
        if sign > 0:
            self.note_new(block.first_at, block.last_at, block.size)

    def live_in(self, session: Session, block: Block) -> tuple[int, int]:
        """The rows and bytes of the block that a cap counts."""
        try:
            start, stop = (block.rows_before(session, (at, b"")) for at in (self.live_from, self.live_below or NEVER))
        except DamagedBlock:  # counting too little is the safe side
            return 0, 0
        return (stop - start, Packed(block, range(start, stop)).size(session, self.hash)) if start < stop else (0, 0)

    def cut(self, piece: Packed) -> None:
        """Take these rows out of their block. It is rewritten at the next flush, once for all its cuts."""
        if self.cuts is None:
            self.cuts = {}
        block = piece.block
        gone = piece.indexes
        if known := self.cuts.get(block.id):
            block, gone = known[0], sorted({*known[1], *gone})
            if len(gone) != len(known[1]) + len(piece):
                raise WrongErasure("a packed row was chosen twice")
        self.cuts[block.id] = (block, gone)
