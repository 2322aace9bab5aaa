"""The sweep's own choice of rows, made without erasing any: for `status`, a dry run, `explain` and archives."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry import byte_cap, caps, in_order, summary
from node.store.expiry.claims import View
from node.store.expiry.selection import Walk
from node.store.rows import partitions
from node.store.rows.blocks import Packed
from node.store.rows.counters import Partition, Point
from node.store.rows.erase import Due, Piece, marked
from node.store.rows.keys import Position
from node.store.rows.orderings import BY_DEADLINE, BY_KEY, BY_RECENCY, Ordering


def rehearse(
    session: Session, schema: Schema, now_us: int, *, expired: bool = True, caps: bool = True
) -> Iterator[Due]:
    """What a whole pass would take. It works in a read transaction."""
    # This session is never flushed, so the walk changes its counters only in memory.
    view = _Pretence(Session(session.db), schema, now_us)
    walk = Walk(view, expired=expired, caps=caps)
    while (due := walk.next_due(now_us, Due(""))) is not None:
        if due.rows:
            view.erase(due)
            yield due


class Backlog(NamedTuple):
    """What the sweep may erase now, each counted up to about a limit."""

    expired: int = 0
    over_cap: int = 0


def backlog(session: Session, schema: Schema, now_us: int, limit: int) -> Backlog:
    if not schema.ready:
        return Backlog()
    over_cap = 0
    for due in rehearse(session, schema, now_us, expired=False):
        if (over_cap := over_cap + due.rows) >= limit:
            break
    return Backlog(summary.expired_total(session, schema, now_us, past_grace=True, limit=limit), over_cap)


def is_over_cap(session: Session, schema: Schema, address: tuple[str, Position], now_us: int) -> bool:
    return any(
        partition.hash == address[0] and address[1] in _positions(session, piece)
        for due in rehearse(session, schema, now_us, expired=False)
        for partition, piece in due.pieces
    )


def _positions(session: Session, piece: Piece) -> list[Position]:
    return [in_order.point_of(session, BY_KEY, piece, index)[1:] for index in range(len(piece))]


class _Pretence(View):
    """Hides the rows that it has been told are erased."""

    may_take_ranges = False

    def __init__(self, session: Session, schema: Schema, now_us: int) -> None:
        super().__init__(session, schema, now_us)
        self._starts: dict[tuple[int, Ordering], Point] = {}
        self._taken: dict[int, set[Position]] = {}

    def erase(self, due: Due) -> None:
        session = self.session
        ordering = {"expires": BY_DEADLINE, "last": BY_RECENCY}.get(due.reason, self.age)
        for partition, piece in due.pieces:
            following = in_order.after(in_order.point_of(session, ordering, piece, -1))
            if due.reason in ("ttl", "expires"):
                self._starts[partition.id, ordering] = following
                continue
            partitions.changing(session, self.schema, partition, self.now_us)
            if isinstance(piece, Packed):
                partition.ranked -= len(piece)
                partition.bytes -= piece.size(session, partition.hash) if self.schema.spec.max_bytes else 0
            else:
                for row in piece:
                    partition.count(row, -1)
                partition.rows += len(piece)  # they are still there to be stepped over
            is_oversize = due.reason == byte_cap.REASON and partition.oversize
            if not is_oversize:
                caps.skip_to(partition, ordering, following)
            if is_oversize or ordering is BY_RECENCY:  # these are not the oldest by age, so they are listed
                self._taken.setdefault(partition.id, set()).update(_positions(session, piece))

    def start(self, partition: Partition, ordering: Ordering) -> Point:
        return self._starts.get((partition.id, ordering)) or super().start(partition, ordering)

    def counted(self, partition: Partition, ordering: Ordering, **options: Any) -> Iterable[Piece]:
        found = super().counted(partition, ordering, **options)
        if taken := self._taken.get(partition.id):
            left = (marked(piece, [key not in taken for key in _positions(self.session, piece)]) for piece in found)
            return filter(None, left)
        return found
