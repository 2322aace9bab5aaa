"""Bringing what is stored in line with a schema's rules, in small steps between which others write.

A change of rules may need each row's expiry columns worked out again (`is_indexed`), and each partition counted afresh
(`is_counted`). Both go through the schema in key order, from a stored place, so the work resumes after a crash.
Meanwhile reads work the columns out for themselves, and the sweep waits.
"""

from collections.abc import Iterator

from msgspec import structs

from node.store.catalog import schemas as catalog
from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry import caps
from node.store.expiry.spec import ExpirySpec
from node.store.rows import blocks, filing, inbox, keys, packing, partitions
from node.store.rows.counters import DISK_BYTES_SQL, Partition, own_bytes
from node.store.rows.keys import Position
from node.store.rows.orderings import BY_KEY, NEVER, PINNED_ROW

# Rewriting a row takes about ten times as long as counting one, and its bytes pass through the WAL.
_ROWS_TO_INDEX, _ROWS_TO_COUNT, _BYTES_TO_INDEX = 96, 768, 256 * 1024
_PARTITIONS_A_STEP, _BLOCKS_TO_UNPACK = 16, 2
_IN_RANGE = "r.part = ?5 AND (r.at, r.rest) >= (?6, ?7) AND (r.at, r.rest) < (?8, ?9)"


def expiry_columns_sql(spec: ExpirySpec) -> str:
    """What (stamp, deadline, undated) should be."""
    derived = spec.derived
    return f"{'NULL' if spec.ordering is BY_KEY else derived.stamp}, {derived.deadline}, {derived.undated}"


def begin(session: Session, schema: Schema, now_us: int) -> Schema:
    """Adopt the rules. A change that only moves named partitions between classes is then complete."""
    old, new = schema.spec, schema.rules.spec
    if old == new:
        return schema
    for hash in {hash for hash, _ in old.classes.items() ^ new.classes.items()}:
        if partition := partitions.get(session, schema, hash):
            partitions.changing(session, schema, partition, now_us)
            partition.cls, partition.keep_last = new.class_and_cap(hash)
    session.flush()
    same_rows = new.indexes_rows_as(old)
    same_caps = (new.keep_last, new.max_bytes) == (old.keep_last, old.max_bytes)
    if same_rows and same_caps and not (new.keep_last and bool(new.scope) != bool(old.scope)):
        return catalog.update(session, schema, expiry_spec=new)
    session.save_setting(f"recount:{schema.id}", None)
    return catalog.update(
        session, schema, expiry_spec=new, is_indexed=schema.is_indexed and same_rows, is_counted=False
    )


def step(session: Session, schema: Schema, now_us: int) -> int:
    """Returns about how many rows it dealt with. The work is over when the schema is `ready`."""
    if (schema := begin(session, schema, now_us)).ready:
        return 0
    if filing.has_rows_of(session, [schema.label]):  # they were let in under the old rules
        filing.step(session)
        return 0
    hash, low = partitions.recount_place(session, schema)
    room, done = _ROWS_TO_COUNT if schema.is_indexed else _ROWS_TO_INDEX, 0
    if not (page := partitions.page(session, schema, hash, _PARTITIONS_A_STEP if low == keys.FIRST else 1)):
        session.save_setting(f"recount:{schema.id}", None)
        catalog.update(session, schema, is_indexed=True, is_counted=True)
        return 0
    for partition in page:
        partitions.changing(session, schema, partition, now_us)
        hash, low = partition.hash, low if partition.hash == hash else keys.FIRST
        high = _end_of_step(session, schema, partition, low, room - done)
        done += _redo(session, partition, low, high, now_us)
        hash, low = (hash + "\0", keys.FIRST) if high == keys.END else (hash, high)
        if high != keys.END or done >= room or (not schema.is_indexed and partition.disk > _BYTES_TO_INDEX // 4):
            break
    session.save_setting(f"recount:{schema.id}", (hash, low))
    return done


def _end_of_step(session: Session, schema: Schema, partition: Partition, low: Position, rows: int) -> Position:
    ends = [keys.END]
    following = "FROM rows WHERE part = ? AND (at, rest) >= (?, ?) ORDER BY at, rest"
    if not schema.is_indexed:
        size = 0
        for at, rest, row_bytes in session.all(
            f"SELECT at, rest, length(body) {following} LIMIT ?", (partition.id, *low, rows + 1)
        ):
            if size >= _BYTES_TO_INDEX or not rows:
                ends.append((at, rest))
                break
            size, rows = size + row_bytes, rows - 1
    elif partition.rows - partition.packed > rows:
        ends.append(
            session.one(f"SELECT at, rest {following} LIMIT 1 OFFSET ?", (partition.id, *low, rows)) or keys.END
        )
    most_blocks = _ROWS_TO_INDEX if schema.spec.packs else _BLOCKS_TO_UNPACK
    if partition.packed > most_blocks:
        sql = "SELECT last_at, last_rest FROM blocks WHERE part = ? AND (last_at, last_rest) >= (?, ?) ORDER BY 1, 2"
        last = session.one(f"{sql} LIMIT 1 OFFSET {most_blocks - 1}", (partition.id, *low))
        ends.append(keys.after(last) if last else keys.END)
    return min(ends)


def _redo(session: Session, partition: Partition, low: Position, high: Position, now_us: int) -> int:
    schema, partition.uncounted_from = partition.schema, low
    if low == keys.FIRST:
        partition.live_from = partition.deadline_from = partition.live_below = partition.recent_below = 0
        partition.cls, partition.keep_last = schema.spec.class_and_cap(partition.hash)
        _clear_counters(partition)
    if not schema.is_indexed:
        session.run(
            f"""UPDATE rows AS r SET (stamp, deadline, undated) =
                (SELECT {expiry_columns_sql(schema.spec)} FROM partitions p WHERE p.id = r.part) WHERE {_IN_RANGE}""",
            (*caps.edges(partition), partition.id, *low, *high),
        )
    if partition.packed and not schema.spec.packs:
        for piece in list(blocks.within(session, partition.id, low, high, bodies=True)):
            packing.unpack(session, partition, piece)
        session.flush()
        partitions.changing(session, schema, partition, now_us)
    partition.uncounted_from = None if high == keys.END else high
    plain, packed = _count(session, partition, low, high)
    if high == keys.END:
        partition.oldest, partition.first_deadline, partition.lost_oldest = 0, 0, True
    return plain + packed


def _clear_counters(partition: Partition) -> None:
    partition.ranked = partition.bytes = partition.recent = partition.undated = partition.packable = 0
    partition.disk = own_bytes(partition.hash)
    partition.ahead, partition.oversize, partition.first_live = None, False, None


def _count(session: Session, partition: Partition, low: Position, high: Position) -> tuple[int, int]:
    """Add the plain rows of the range, and the blocks that end in it, to the counters. Returns the rows of each."""
    spec = partition.schema.spec
    stamp = spec.ordering.value
    rows, ranked, size, recent, largest, undated, disk, oldest, newest, packable = session.one(
        f"""SELECT count(*), {caps.counters_sql(spec.ordering)},
            count(*) FILTER (WHERE r.undated AND r.exempt < {PINNED_ROW}),
            coalesce(sum({DISK_BYTES_SQL}), 0),
            min({stamp}), max({stamp}), count(*) FILTER (WHERE {packing.PACKABLE})
        FROM rows r WHERE {_IN_RANGE}""",
        (*caps.edges(partition), partition.id, *low, *high),
    )
    partition.ranked += ranked
    partition.bytes += size
    partition.recent += recent
    partition.undated += undated
    partition.disk += disk
    if oldest is not None:
        partition.note_new(oldest, newest, largest)
    if packable and spec.packs:
        partition.note_packable(oldest, packable)
    packed = 0
    for block in blocks.overlapping(session, partition.id, low, high) if partition.packed else ():
        if block.last < high:
            partition.weigh_block(session, block, 1)
            packed += block.rows
    return rows, packed


def miscounted(session: Session, schema: Schema) -> Iterator[str]:
    """The partitions whose counters are wrong. This scans, and changes nothing."""
    session, start = Session(session.db), ""
    checked = ("rows", "packed", "ranked", "bytes", "recent", "undated", "disk", "oldest", "first_deadline")
    waiting = inbox.look(session)
    while page := partitions.page(session, schema, start, 1024):
        fresh = [structs.replace(each, oldest=0, first_deadline=0, notice_after_us=NEVER) for each in page]
        for each in fresh:
            _clear_counters(each)
            each.packed = 1
            plain, each.packed = _count(session, each, keys.FIRST, keys.END)
            each.rows = plain + each.packed
        partitions.find_oldest(session, schema.spec.ordering, fresh)
        for stored, right in zip(page, fresh, strict=True):
            is_classed = (stored.cls, stored.keep_last) == schema.spec.class_and_cap(stored.hash)
            has_rows = stored.rows or (waiting and waiting.rows(stored.id))
            if not (has_rows and is_classed and all(getattr(stored, n) == getattr(right, n) for n in checked)):
                yield stored.hash
        start = page[-1].hash + "\0"
        session.partitions.clear()
