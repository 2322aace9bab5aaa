"""A quick way to erase the expired rows of short partitions, of which a schema may have hundreds of thousands.

Reading each such partition and its few rows into memory would cost three times as much as erasing them. So here SQL
both counts the rows and keeps the counters. That is simple only for rows that have nothing but an age by key.
"""

from collections.abc import Generator, Iterable
from typing import NamedTuple

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.rows import blocks, partitions
from node.store.rows.orderings import BY_KEY, NEVER

IS_SHORT = f"""p.rows < {blocks.WORTH_PACKING_ROWS} AND NOT (p.packed OR p.live_from OR p.live_below)
    AND p.first_deadline IS NULL AND p.last_n IS NULL AND p.disk < {2 * blocks.MOST_BYTES}"""
ERASE = "DELETE FROM rows WHERE part = ? AND at < ? AND exempt = 0"
_CHOOSE = f"""SELECT ?1, p.hash, p.class, ?2, count(r.at), sum(r.size), sum({partitions.DISK_BYTES_SQL}), p.rows
    FROM partitions p CROSS JOIN {BY_KEY.table} WHERE p.id = ?1 AND p.schema = ?3 AND p.class = ?4 AND {IS_SHORT}
    AND {BY_KEY.within("0", "?2")}"""
_SUBTRACT = f"""UPDATE partitions AS p SET rows = rows - ?2, ranked = ranked - ?2, packable = max(packable - ?2, 0),
    bytes = bytes - ?3, disk = disk - ?4,
    oldest = (SELECT r.at FROM {BY_KEY.table} WHERE {BY_KEY.within("0", str(NEVER))} ORDER BY 1 LIMIT 1)
    WHERE id = ?1"""


class KeyRange(NamedTuple):
    """The erasable rows of a partition whose time is less than `below`."""

    part: int
    hash: str
    cls: int
    below: int
    rows: int
    size: int
    disk: int
    partition_rows: int


def choose(
    session: Session, schema: Schema, cls: int, parts: Iterable[int], below: int
) -> Generator[KeyRange, None, None]:
    """One for each partition, which has no rows if the partition is no longer short. Each is read when asked for."""
    cursor = session.db.executemany(_CHOOSE, ((part, below, schema.id, cls) for part in parts))
    try:
        yield from map(KeyRange._make, cursor)
    finally:
        cursor.close(force=True)


def subtract(session: Session, schema: Schema, erased: list[KeyRange]) -> None:
    """Keep the counters, once the rows are gone. The ranges are all of one class."""
    emptied = [each for each in erased if each.rows == each.partition_rows]
    session.run_many(_SUBTRACT, [(r.part, r.rows, r.size, r.disk) for r in erased if r.rows < r.partition_rows])
    session.run_many("DELETE FROM partitions WHERE id = ?", [each[:1] for each in emptied])
    _, hashes, classes, _, rows, sizes, disks, _ = zip(*erased, strict=True)
    disk = sum(disks) + sum(partitions.own_bytes(each.hash) for each in emptied)
    session.run(partitions.ADD_TO_CLASS, (schema.id, classes[0], -sum(rows), -sum(sizes), -disk, 0))
    for hash in hashes:
        session.partitions.pop((schema.id, hash), None)
