"""Quick ways to erase expired rows that nobody needs to read first: SQL counts them, and removes them as one range.

A schema may have hundreds of thousands of short partitions, and reading each into memory would cost three times as
much as erasing its rows. So SQL also keeps their counters, which is simple for rows that have only an age by key.
"""

from collections.abc import Generator, Iterable
from typing import NamedTuple

import msgspec

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session, WrongErasure
from node.store.rows import blocks, inbox
from node.store.rows.counters import ADD_TO_CLASS, DISK_BYTES_SQL, Partition, own_bytes
from node.store.rows.orderings import BY_KEY, NEVER

IS_SHORT = f"""p.rows < {blocks.WORTH_PACKING_ROWS} AND NOT (p.packed OR p.undated OR p.live_from OR p.live_below)
    AND p.first_deadline IS NULL AND p.last_n IS NULL AND p.disk < {2 * blocks.MOST_BYTES}"""
ERASE = "DELETE FROM rows WHERE part = ? AND at < ? AND exempt = 0"
ERASE_BLOCKS = "DELETE FROM blocks WHERE part = ? AND last_at <= ?"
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
    """A partition's first blocks, through the key that ends the last. `ids` is JSON, and `counts` has their rows."""

    partition: Partition
    last_at: int
    last_rest: bytes
    ids: str
    counts: list[int]
    size: int
    stored: int
    has_plain_rows: bool  # among them


_FIRST_BLOCKS = f"""SELECT last, (SELECT max(last_rest) FROM blocks WHERE part = ?1 AND last_at = last), ids, counts,
        size, stored, ?4 AND EXISTS (SELECT 1 FROM {BY_KEY.table} WHERE {BY_KEY.within("?5", "last + 1", "?1")})
    FROM (SELECT max(last_at) AS last, json_group_array(id) AS ids, json_group_array(rows) AS counts,
            sum(bytes) AS size, sum(stored) AS stored
        FROM blocks WHERE part = ?1 AND last_at < coalesce(
            (SELECT last_at FROM blocks WHERE part = ?1 AND last_at < ?2 ORDER BY last_at LIMIT 1 OFFSET ?3), ?2))"""


def first_blocks(session: Session, partition: Partition, below: int, most: int) -> BlockRange | None:
    """Up to `most` blocks that end before `below`. Blocks that end at the same time are taken or left together."""
    params = (partition.id, below, most, partition.rows > partition.packed, partition.oldest)
    last_at, last_rest, ids, counts, *rest = session.one(_FIRST_BLOCKS, params)
    return BlockRange(partition, last_at, last_rest, ids, msgspec.json.decode(counts), *rest) if last_at else None


def erase_blocks(session: Session, ranges: list[BlockRange]) -> int:
    """Returns the rows that they held. Their partitions must be `changing`."""
    before, wanted = session.db.total_changes(), sum(len(each.counts) for each in ranges)
    session.run_many(ERASE_BLOCKS, [(each.partition.id, each.last_at) for each in ranges])
    if (matched := session.db.total_changes() - before) != wanted:
        raise WrongErasure(f"{wanted} blocks were chosen but {matched} matched")
    session.run_many(blocks.DELETE_BODIES, [(each.ids,) for each in ranges])
    for each in ranges:
        each.partition.lose_blocks(sum(each.counts), each.size, each.stored + blocks.OVERHEAD_BYTES * len(each.counts))
    return sum(sum(each.counts) for each in ranges)
