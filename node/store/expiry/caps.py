"""The rows that a cap counts: those that have not expired, and are not dated ahead.

Which rows those are changes with the time, and counting them at each look would cost as much as there are rows in
their grace. So a partition stores four edges, and its counters cover the rows within them. Before a cap takes
anything, `recount` moves the edges to the present, which touches only the rows that they pass.
"""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry import in_order
from node.store.rows import blocks, partitions
from node.store.rows.counters import Partition, Point
from node.store.rows.erase import Piece
from node.store.rows.orderings import BY_DEADLINE, BY_KEY, BY_RECENCY, NEVER, Ordering

_ROWS_A_STEP = 1000


class _Edge(NamedTuple):
    """An edge that is 0 leaves no row out."""

    column: str
    ordering: Ordering | None  # None stands for the ordering by age
    is_upper: bool


_EDGES = (
    _Edge("live_from", None, is_upper=False),
    _Edge("deadline_from", BY_DEADLINE, is_upper=False),
    _Edge("live_below", None, is_upper=True),
    _Edge("recent_below", BY_RECENCY, is_upper=True),
)


def edges(partition: Partition) -> tuple[int, int, int, int]:
    """The parameters of `counters_sql`."""
    return partition.live_from, partition.deadline_from, partition.live_below or NEVER, partition.recent_below or NEVER


@cache
def counters_sql(age: Ordering) -> str:
    """Aggregates over plain rows, which take the first four parameters: ranked, bytes, recent, the largest size."""
    live = f"coalesce({age.value} >= ?1, true) AND coalesce(r.deadline >= ?2, true)"
    ranked = f"FILTER (WHERE {live} AND {age.value} < ?3)"
    recent = f"count(*) FILTER (WHERE {live} AND {BY_RECENCY.value} < ?4)"
    return f"count(*) {ranked}, coalesce(sum(r.size) {ranked}, 0), {recent}, coalesce(max(r.size) {ranked}, 0)"


def too_narrow(session: Session, schema: Schema, now_us: int) -> list[str]:
    """The partitions whose edges leave out rows that now count, so that their counters are too low."""
    rules, ahead_us, found = schema.rules, schema.rules.ahead_from_us(now_us), []
    for cls in rules.offsets[BY_DEADLINE]:
        for column, ordering, is_upper in _EDGES:
            limit = ahead_us if is_upper else rules.cutoff_us(ordering or schema.spec.ordering, cls, now_us)
            found += session.all(
                f"""SELECT hash FROM partitions INDEXED BY partitions_by_{column}
                WHERE schema = ? AND class = ? AND {column} > 0 AND {column} {"<" if is_upper else ">"} ?""",
                (schema.id, cls, limit),
            )
    return list(dict.fromkeys(hash for (hash,) in found))


def _wanted(session: Session, partition: Partition, edge: _Edge, now_us: int) -> int:
    schema = partition.schema
    ordering = edge.ordering or schema.spec.ordering
    if not edge.is_upper:
        cutoff_us = schema.rules.cutoff_us(ordering, partition.cls, now_us)
        return cutoff_us if (getattr(partition, ordering.oldest) or NEVER) < cutoff_us else 0
    # An upper edge is the first row that is ahead, so that it also says when to count again.
    ahead = (schema.rules.ahead_from_us(now_us), 0, b"")
    if partition.top < ahead[0] if ordering is BY_KEY else ordering is BY_RECENCY and not partition.last_n:
        return 0
    first = next(in_order.pieces(session, partition, ordering, ahead, in_order.END, page_rows=1), None)
    return in_order.point_of(session, ordering, first, 0)[0] if first else 0


def is_current(session: Session, partition: Partition, now_us: int) -> bool:
    return all(getattr(partition, edge.column) == _wanted(session, partition, edge, now_us) for edge in _EDGES)


def recount(session: Session, partition: Partition, now_us: int) -> int:
    """Moves an edge one step towards the present. Returns about how many rows that took, and 0 when all are there."""
    for edge in _EDGES:
        old, new = getattr(partition, edge.column), _wanted(session, partition, edge, now_us)
        if old != new:
            open_at = NEVER if edge.is_upper else 0
            return _move(session, partition, edge, old or open_at, new or open_at, now_us)
    return 0


def _move(session: Session, partition: Partition, edge: _Edge, old: int, new: int, now_us: int) -> int:
    partitions.changing(session, partition.schema, partition, now_us)
    age = partition.schema.spec.ordering
    ordering, rising = edge.ordering or age, new > old
    rows = f"FROM {ordering.table} WHERE {ordering.within('?6', '?7', part='?5')}"
    far = session.one(
        f"SELECT r.{ordering.column} {rows} ORDER BY 1 {'ASC' if rising else 'DESC'} LIMIT 1 OFFSET {_ROWS_A_STEP}",
        (*edges(partition), partition.id, *sorted((old, new))),
    )
    new = new if far is None else far + rising
    if ordering is BY_KEY and partition.packed > _ROWS_A_STEP:
        low, high = sorted((old, new))
        between = blocks.overlapping(session, partition.id, (low, b""), (high, b""), descending=not rising)
        if block := next(islice(between, _ROWS_A_STEP // 4, None), None):
            new = min(new, block.last_at + 1) if rising else max(new, block.first_at)
    low, high = sorted((old, new))
    passed = list(blocks.overlapping(session, partition.id, (low, b""), (high, b""))) if ordering is BY_KEY else []

    for sign in (-1, 1):
        ranked, size, recent, largest = session.one(
            f"SELECT {counters_sql(age)} {rows}", (*edges(partition), partition.id, low, high)
        )
        partition.ranked += sign * ranked
        partition.bytes += sign * size
        partition.recent += sign * recent
        for block in passed:
            partition.weigh_block(session, block, sign)
        setattr(partition, edge.column, new % NEVER)
    partition.oversize |= largest > (partition.schema.spec.max_bytes or NEVER)
    if not (rising or edge.is_upper):
        partition.first_live = None
    return (1 if far is None else _ROWS_A_STEP) + 4 * len(passed)


def counted(
    session: Session,
    partition: Partition,
    ordering: Ordering,
    *,
    end: Point = in_order.END,
    page_rows: int = 64,
    larger_than: int = 0,
) -> Iterator[Piece]:
    """The rows within the partition's edges, oldest first. Finding those of a least size takes a scan."""
    known = partition.first_live.get(ordering.column, in_order.START) if partition.first_live else in_order.START
    low, high = partition.live_from, partition.live_below
    low, high = (0, partition.recent_below) if ordering is BY_RECENCY else (max(low, partition.oldest or 0), high)
    found = in_order.pieces(
        session,
        partition,
        ordering,
        max(known, (low, 0, b"")),
        min(end, (high or NEVER, 0, b"")),
        stamp_from=partition.live_from,
        deadline_from=partition.deadline_from,
        larger_than=larger_than,
        page_rows=page_rows,
    )
    for number, piece in enumerate(found):
        if not (number or larger_than) and (partition.deadline_from or partition.live_from):
            skip_to(partition, ordering, in_order.point_of(session, ordering, piece, 0))
        yield piece


def skip_to(partition: Partition, ordering: Ordering, point: Point) -> None:
    partition.first_live = (partition.first_live or {}) | {ordering.column: point}
