"""Quick ways to erase expired rows that nobody needs to read first: SQL counts them, and removes them as one range.

A schema may have hundreds of thousands of short partitions, and reading each into memory would cost three times as
much as erasing its rows. So SQL also keeps their counters, which is simple for rows that have only an age by key.
"""

from collections.abc import Generator, Iterable, Sequence
from typing import NamedTuple

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session, WrongErasure
from node.store.rows import blocks, inbox, shredding
from node.store.rows.blocks import Block
from node.store.rows.counters import ADD_TO_CLASS, DISK_BYTES_SQL, Partition, own_bytes
from node.store.rows.keys import Position
from node.store.rows.orderings import BY_KEY, NEVER

IS_SHORT = f"""p.rows < {blocks.WORTH_PACKING_ROWS} AND NOT (p.packed OR p.undated OR p.live_from OR p.live_below)
    AND p.first_deadline IS NULL AND p.last_n IS NULL AND p.disk < {2 * blocks.MOST_BYTES}"""
ERASE = "DELETE FROM rows WHERE part = ? AND at < ? AND exempt = 0"
ERASE_BLOCKS = "DELETE FROM blocks WHERE part = ? AND (last_at, last_rest) <= (?, ?)"
_CHOOSE = f"""SELECT ?1, p.hash, p.class, ?2, count(r.at), sum(r.size), sum({DISK_BYTES_SQL}), p.rows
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
    waiting, emptied, kept = inbox.look(session), list[KeyRange](), list[KeyRange]()
    for each in erased:
        (kept if each.rows < each.partition_rows or (waiting and waiting.rows(each.part)) else emptied).append(each)
    session.run_many(_SUBTRACT, [(each.part, each.rows, each.size, each.disk) for each in kept])
    session.run_many("DELETE FROM partitions WHERE id = ?", [each[:1] for each in emptied])
    _, hashes, classes, _, rows, sizes, disks, _ = zip(*erased, strict=True)
    disk = sum(disks) + sum(own_bytes(each.hash) for each in emptied)
    session.run(ADD_TO_CLASS, (schema.id, classes[0], -sum(rows), -sum(sizes), -disk, 0))
    for hash in hashes:
        session.partitions.pop((schema.id, hash), None)


class BlockRange(NamedTuple):
    """A partition's first blocks, through the key that ends the last. The columns have a value for each block."""

    partition: Partition
    last: Position
    counts: Sequence[int]
    sizes: Sequence[int]
    stored: Sequence[int]
    ids: Sequence[int]


_FIRST_BLOCKS = f"""SELECT {blocks.COLUMNS}, iif(b.last_at >= ?2, {blocks.BODY}, NULL) FROM blocks b
    WHERE b.part = ?1 AND b.first_at < ?2
        AND b.last_at <= coalesce((SELECT min(last_at) FROM blocks WHERE part = ?1 AND last_at >= ?2), ?2)
    ORDER BY b.last_at, b.last_rest LIMIT ?3"""
_ANY_PLAIN_ROW = f"SELECT 1 FROM {BY_KEY.table} WHERE {BY_KEY.within('?2', '?3', '?1')} LIMIT 1"


def first_blocks(
    session: Session, partition: Partition, below: int, most: int
) -> tuple[BlockRange | None, Block | None]:
    """Up to `most` blocks: those that end before `below`, and then the one that `below` falls in."""
    found = session.all(_FIRST_BLOCKS, (partition.id, below, most))
    edge = Block(*found.pop()) if found and found[-1][3] >= below else None
    if not found:
        return None, edge
    *_, counts, sizes, stored, ids, _ = zip(*found, strict=True)
    return BlockRange(partition, found[-1][3:5], counts, sizes, stored, ids), edge


def has_plain_rows(session: Session, partition: Partition, below: int) -> bool:
    params = (partition.id, partition.oldest, below)
    return partition.rows > partition.packed and session.one(_ANY_PLAIN_ROW, params) is not None


def erase_blocks(session: Session, ranges: list[BlockRange]) -> int:
    """Returns the rows that they held. Their partitions must be `changing`."""
    ids, rows = [id for each in ranges for id in each.ids], 0
    if (matched := session.count_changes(ERASE_BLOCKS, [(r.partition.id, *r.last) for r in ranges])) != len(ids):
        raise WrongErasure(f"{len(ids)} blocks were chosen but {matched} matched")
    shredding.add(session, ranges[0].partition.schema.id, ids, sum(sum(each.stored) for each in ranges) // len(ids))
    for partition, _, counts, sizes, stored, _ in ranges:
        partition.lose_blocks(count := sum(counts), sum(sizes), sum(stored) + blocks.OVERHEAD_BYTES * len(counts))
        rows += count
    return rows
