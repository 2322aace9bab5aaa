"""What a pass is made of: claims, each on one partition for one reason.

The series of claims outlives transactions, and only says where to look. A claim reads its partition as it is in the
transaction that will erase, so it is never out of date.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry import caps
from node.store.rows.blocks import DamagedBlock, Packed
from node.store.rows.counters import Partition, Point
from node.store.rows.erase import Due, Piece
from node.store.rows.orderings import Ordering

# What it costs to open a partition's rows, where erasing one plain row costs 1.
PARTITION_WORK = 16


class Claim(NamedTuple):
    """`fill` adds rows to the Due, and returns False if it should be asked again."""

    reason: str
    hash: str | None  # None for a claim on many short partitions, whose `fill` is given no partition
    fill: Callable[[Any, Due], bool]


# None ends the Due that is being filled, so that what follows is read after it has been erased.
Claims = Iterator[Claim | None]


class View:
    """The rows as a pass sees them. `now_us` moves on as the pass does."""

    may_take_ranges = True

    def __init__(self, session: Session, schema: Schema, now_us: int, *, opens_blocks: bool = False) -> None:
        """With `opens_blocks`, and for an archive, a damaged block is passed over, since its rows must be read."""
        self.session, self.schema, self.now_us = session, schema, now_us
        self.opens_blocks = opens_blocks or bool(schema.rules.policy.archive)
        self.unreadable: DamagedBlock | None = None  # the last that was passed over
        self.age = schema.spec.ordering

    def start(self, partition: Partition, ordering: Ordering) -> Point:
        return getattr(partition, ordering.oldest) or 0, 0, b""

    def counted(self, partition: Partition, ordering: Ordering, **options: Any) -> Iterable[Piece]:
        return caps.counted(self.session, partition, ordering, **options)

    def take(self, due: Due, partition: Partition, piece: Piece) -> bool:
        """As `Due.take`. A damaged block cannot be cut, so this raises until all of it is due."""
        if isinstance(piece, Packed) and (self.opens_blocks or due.would_cut(piece)):
            try:
                piece.block.open(self.session)
            except DamagedBlock as error:
                if self.opens_blocks:
                    self.unreadable = error
                    return True
                if len(piece) < piece.block.rows:
                    raise
                return due.take(partition, piece, at_any_pace=True)
        return due.take(partition, piece)

    def recounted(self, partition: Partition, due: Due, now_us: int) -> bool:
        """Brings the counters of a cap up to that time. False when the Due ran out of time first."""
        while rows := caps.recount(self.session, partition, now_us):
            if not due.has_time(PARTITION_WORK + rows // 8):
                return False
        return True
