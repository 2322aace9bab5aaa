"""Moving rows between their plain and packed forms. No reader can tell that it has happened."""

from bisect import bisect_left
from itertools import accumulate
from typing import NamedTuple

import msgspec

from node.store.catalog import schemas as catalog
from node.store.engine.session import Session, WrongErasure
from node.store.rows import blocks, inserts, keys, partitions, shapes
from node.store.rows.blocks import Block, DamagedBlock, Packed
from node.store.rows.columns import Columns
from node.store.rows.counters import Entry, Partition

PACKABLE = f"""r.exempt = 0 AND r.deadline IS NULL AND r.recency IS NULL AND r.chunk IS NULL
    AND r.size <= {blocks.LARGEST_ROW_BYTES}"""
_IN_RANGE = f"r.part = ? AND (r.at, r.rest) >= (?, ?) AND (r.at, r.rest) < (?, ?) AND {PACKABLE}"
_ROWS_A_STEP = 2 * blocks.MOST_ROWS
_SELECT = f"""SELECT r.at, r.rest, r.written, r.shape, r.body, r.size FROM rows r WHERE {_IN_RANGE}
    ORDER BY r.at, r.rest LIMIT {_ROWS_A_STEP}"""
_DELETE = f"DELETE FROM rows AS r WHERE {_IN_RANGE}"
_BYTES_A_STEP = 4 * blocks.MOST_BYTES
_PARTITIONS_A_STEP = 8

_decode = msgspec.json.Decoder().decode


def waiting(session: Session, most: int = 1) -> list[tuple[int, str]]:
    """Partitions that are worth packing. A schema that is being counted or erased by request waits for that."""
    return session.all(
        f"""SELECT p.schema, p.hash FROM partitions p INDEXED BY partitions_to_pack CROSS JOIN schemas s
        WHERE p.packable >= {blocks.WORTH_PACKING_ROWS} AND s.id = p.schema AND s.is_counted AND NOT s.erasing
        ORDER BY p.id LIMIT ?""",
        (most,),
    )


def step(session: Session, now_us: int) -> bool:
    """Pack a few blocks' worth of rows. False when there was nothing to do."""
    work, steps = 0, []
    for schema_id, hash in waiting(session, _PARTITIONS_A_STEP):
        schema = catalog.get(session, schema_id)
        if work < _ROWS_A_STEP and schema and (partition := partitions.get(session, schema, hash)):
            packed = _pack_some(session, partitions.changing(session, schema, partition, now_us))
            work += 1 + (packed.rows if packed else 0)
            steps += [packed] if packed else []
    for each in steps:
        if (removed := session.run(_DELETE, (each.partition.id, *each.first, *each.end))) != each.rows:
            raise WrongErasure(f"{each.rows} rows were packed but {removed} matched")
    swap(session, [(each.partition, each.old, each.new) for each in steps])
    return work > 0


class _Packed(NamedTuple):
    """The plain rows from `first` up to `end` are in the new blocks, with every row of the old ones."""

    partition: Partition
    first: keys.Position
    end: keys.Position
    rows: int
    old: list[Block]
    new: list[Block]


def _pack_some(session: Session, partition: Partition) -> _Packed | None:
    """The first rows that lie before one and the same block, or in it."""
    found = session.all(_SELECT, (partition.id, partition.pack_from, b"", *keys.END))
    if not found or not partition.schema.spec.packs:
        partition.packable = 0
        return None
    first = found[0][:2]
    following = blocks.first_from(session, partition.id, first) if partition.packed else None
    around = following if following and following.first < first else None
    limit = around.last if around else following.first if following else keys.END
    times, rests, written, shape_ids, bodies, sizes = zip(*found[: bisect_left(found, limit)], strict=True)
    count = len(times) if sum(sizes) <= _BYTES_A_STEP else bisect_left(list(accumulate(sizes)), _BYTES_A_STEP) + 1
    values = _decode(b"[%b]" % b",".join(bodies[:count]))
    lines = times[:count], rests[:count], written[:count], shape_ids[:count], values
    columns = shapes.as_columns(session, partition.schema.info.time_field, *lines)
    try:
        old, new = _merged(session, partition, around, columns) if around else appended(session, partition, columns)
    except DamagedBlock:  # the rows that lie in it stay plain
        partition.pack_from = limit[0] + 1
        return None
    end = keys.after(columns.position(-1))
    partition.count_packable(times[:count], sizes[:count], -1)
    partition.pack_from = end[0]
    return _Packed(partition, first, end, count, old, new)


def appended(session: Session, partition: Partition, columns: Columns) -> tuple[list[Block], list[Block]]:
    """The blocks to remove and to add, for rows that no block overlaps. They first fill the block before them."""
    old, start = [], 0
    last = blocks.last_before(session, partition.id, columns.position(0)) if partition.packed else None
    new = []
    # Writing a block again is not worth it when both it and the new rows would make a nearly full one by themselves.
    if last and last.has_room and min(last.rows, columns.count) < blocks.MOST_ROWS * 3 // 4:
        try:
            start = min(blocks.MOST_ROWS - last.rows, columns.count)
            new = blocks.build(
                partition.id, partition.hash, last.open(session).followed_by(columns.select(range(start)))
            )
            old = [last]
        except DamagedBlock:
            start = 0
    while start < columns.count:
        rows = range(start, start := start + blocks.rows_that_fit(new[-1] if new else last, columns.count - start))
        new += blocks.build(partition.id, partition.hash, columns.select(rows))
    return old, new


def _merged(session: Session, partition: Partition, block: Block, late: Columns) -> tuple[list[Block], list[Block]]:
    """The blocks are of equal size, so that each has room for more late rows."""
    both = block.open(session).followed_by(late).in_key_order()
    most = -(-both.count // -(-both.count // blocks.MOST_ROWS))
    parts = [both.select(rows) for rows in blocks.cut_up(range(both.count), most)]
    return [block], [each for part in parts for each in blocks.build(partition.id, partition.hash, part)]


def swap(session: Session, swaps: list[tuple[Partition, list[Block], list[Block]]]) -> None:
    """Each partition's new blocks have every row of its old ones, so its oldest row is still there."""
    blocks.replace(session, [b for _, old, _ in swaps for b in old], [b for _, _, new in swaps for b in new])
    for partition, old, new in swaps:
        lost = partition.lost_oldest, partition.lost_bytes
        for sign, each in ((-1, old), (1, new)):
            for block in each:
                partition.count_block(session, block, sign)
        partition.lost_oldest, partition.lost_bytes = lost


def unpack(session: Session, partition: Partition, piece: Packed) -> None:
    """Make these rows plain. The partition must be `changing`."""
    spec, hash, rows = partition.schema.spec, partition.hash, []
    reads_fields = spec.age_field or spec.expires_field is not None
    for at, rest, size, written, shape, body in piece.plain_rows(session, hash):
        fields = shapes.unpack(session, hash, at, rest, shape, body) if reads_fields else {}
        stamp, deadline, undated = spec.expiry_of(hash, at, True, written, None, fields)
        partition.count(Entry(at, rest, stamp, deadline, None, undated, size, None), 1)
        stamp = None if spec.age_from == "key" else stamp
        rows.append((partition.id, at, rest, size, written, shape, body, stamp, deadline, undated))
    names = ("part", "at", "rest", "size", "written", "shape", "body", "stamp", "deadline", "undated")
    inserts.insert(session, names, rows, (("exempt", "0"),))
    partition.cut(piece)
