"""Walking rows from the oldest, in one partition or across all, without touching any row that comes later."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.rows import blocks, partitions
from node.store.rows.blocks import DamagedBlock, Packed
from node.store.rows.counters import Entry, Partition, Point, entry_columns
from node.store.rows.erase import Piece
from node.store.rows.orderings import BY_KEY, NEVER, Ordering

START: Point = (0, 0, b"")
END: Point = (NEVER, 0, b"")
_PAGE_ROWS, _PAGE_BYTES = 64, 256 * 1024

# Where a row stands among those of all partitions: its stamp, its partition's id, and its key.
Rank = tuple[int, int, int, bytes]


@cache
def _select(ordering: Ordering, age: Ordering) -> str:
    key, start, end = "r.at, r.rest", "?3, ?4", "?6, ?7"
    key, start, end = (
        (key, "?2, ?4", "?5, ?7") if ordering is BY_KEY else (ordering.order, f"?2, {start}", f"?5, {end}")
    )
    return f"""SELECT {entry_columns(age)} FROM {ordering.table}
        WHERE r.part = ?1 AND ({key}) >= ({start}) AND ({key}) < ({end}) AND {ordering.erasable}
            AND coalesce({age.value} >= ?8, true) AND coalesce(r.deadline >= ?9, true) AND r.size > ?11
        ORDER BY {ordering.order} LIMIT ?10"""


def pieces(
    session: Session,
    partition: Partition,
    ordering: Ordering,
    start: Point,
    end: Point,
    *,
    stamp_from: int = 0,
    deadline_from: int = 0,
    larger_than: int = 0,
    page_rows: int = _PAGE_ROWS,
) -> Iterator[Piece]:
    """The erasable rows from `start` up to `end`. Rows with an earlier stamp or deadline are passed over."""

    def plain(start: Point, most: int) -> Iterator[list[Entry]]:
        sql = _select(ordering, partition.schema.spec.ordering)
        while found := session.all(sql, (partition.id, *start, *end, stamp_from, deadline_from, most, larger_than)):
            yield (page := [Entry(*each) for each in found])
            if len(page) < most:
                return
            start, most = after(point_of(session, ordering, page, -1)), min(2 * most, most_rows)

    # Each row that a page passes is read whole, so a page of large rows is short.
    most_rows = min(_PAGE_ROWS, _PAGE_BYTES * partition.rows // max(partition.disk, 1) + 1)
    pages = plain(start, min(page_rows, most_rows)) if partition.rows > partition.packed else iter(())
    if not partition.packed or ordering is not BY_KEY:
        return pages
    packed = blocks.within(session, partition.id, (start[0], start[2]), (end[0], end[2]))
    if larger_than:
        packed = _larger(session, partition, packed, larger_than)
    return _merged(session, pages, packed) if partition.rows > partition.packed else packed


def _larger(session: Session, partition: Partition, packed: Iterable[Packed], size: int) -> Iterator[Packed]:
    for piece in (piece for piece in packed if piece.block.size > size):
        with suppress(DamagedBlock):
            if large := piece.where(row[2] > size for row in piece.plain_rows(session, partition.hash)):
                yield large


def _merged(session: Session, pages: Iterator[list[Entry]], packed: Iterable[Packed]) -> Iterator[Piece]:
    run: list[Entry] = []
    for each in blocks.interleave(session, (row for page in pages for row in page), packed):
        if run and (isinstance(each, Packed) or len(run) == _PAGE_ROWS):
            yield run
            run = []
        if isinstance(each, Packed):
            yield each
        else:
            run.append(each)
    if run:
        yield run


def point_of(session: Session, ordering: Ordering, piece: Piece, index: int) -> Point:
    if isinstance(piece, Packed):
        at, rest = piece.position(session, index)
        return at, at, rest
    row = piece[index]
    return getattr(row, ordering.column), row.at, row.rest


def after(point: Point) -> Point:
    return point[0], point[1], point[2] + b"\0"


def sized(session: Session, partition: Partition, piece: Piece, *, by_block: bool) -> list[Any]:
    """The rank and size of each row.

    By block, packed rows have one entry, which is quick since it opens nothing. So do those of a damaged block.
    """
    if not isinstance(piece, Packed):
        return [((row.stamp, partition.id, row.at, row.rest), row.size) for row in piece]
    if not by_block:
        with suppress(DamagedBlock):
            rows = piece.plain_rows(session, partition.hash)
            return [((at, partition.id, at, rest), size) for at, rest, size, *_ in rows]
    at, rest = piece.position(session, 0)
    return [((at, partition.id, at, rest), piece.size(session, partition.hash))]


def by_oldest(
    session: Session, schema: Schema, ordering: Ordering, cls: int, below: int, most: int, test: str = "NULL"
) -> Iterator[Any]:
    """Pages of (oldest value, id, hash, `test`), for the class's partitions that have a value less than `below`."""
    oldest, last = f"p.{ordering.oldest}", (-1, 0)
    select = f"SELECT {oldest}, p.id, p.hash, {test} FROM {ordering.partitions} WHERE p.schema = ?1 AND p.class = ?2"
    sql = f"""{select} AND {oldest} = ?3 AND p.id > ?4
        UNION ALL {select} AND {oldest} > ?3 AND {oldest} < ?5 ORDER BY 1, 2 LIMIT ?6"""
    while page := session.all(sql, (schema.id, cls, *last, below, most)):
        yield page
        if len(page) < most:
            return
        last = page[-1][:2]


def across_partitions(session: Session, schema: Schema, rows_of: Any) -> Iterator[tuple[Rank, Any, str] | None]:
    """Merges what `rows_of(partition)` gives, which is (rank, anything) in order, and adds the partition's hash.

    A partition is opened only when its oldest row could be next. None is a chance to pause.
    """
    classes = (by_oldest(session, schema, schema.spec.ordering, c, NEVER, 64) for c in schema.rules.classes_in_scope)
    unopened = heapq.merge(*((each for page in pages for each in page) for pages in classes))
    heap: list[tuple[Rank, Any, str, Iterator[Any]]] = []
    following = next(unopened, None)
    while heap or following:
        if following and (not heap or following[:2] <= heap[0][0][:2]):
            hash, following = following[2], next(unopened, None)
            rows = iter(rows_of(partition) if (partition := partitions.get(session, schema, hash)) else ())
            if first := next(rows, None):
                heapq.heappush(heap, (first[0], first[1], hash, rows))
            yield None
            continue
        rank, value, hash, rows = heap[0]
        yield rank, value, hash
        if later := next(rows, None):
            heapq.heapreplace(heap, (later[0], later[1], hash, rows))
        else:
            heapq.heappop(heap)
