"""Loading partitions, and storing their counters when the session flushes."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from operator import ne
from typing import Any

from msgspec.structs import astuple

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry.rules import FAR_AHEAD_US
from node.store.rows import blocks, inbox
from node.store.rows.counters import ADD_TO_CLASS, Partition, own_bytes
from node.store.rows.keys import Position
from node.store.rows.orderings import BY_DEADLINE, BY_KEY, NEVER, Ordering

_COLUMNS = ["class" if name == "cls" else name for name in Partition.__struct_fields__]
_ID, _CLASS, _OLDEST = map(_COLUMNS.index, ("id", "class", "oldest"))
_SUMMED = _ROWS, _BYTES, _DISK, _ = tuple(map(_COLUMNS.index, ("rows", "bytes", "disk", "undated")))
_SELECT = f"SELECT {', '.join(_COLUMNS[: _ID + 2])} FROM partitions WHERE schema = ?"
# The table's defaults. Reading them back would slow a load of new partitions.
_NOTHING = dict.fromkeys(_COLUMNS[:_ID], 0) | dict.fromkeys(
    ("oldest", "first_deadline", "keep_last", "last_n", "ahead")
)
_NOTHING["top"] = -1


class Watch:
    """What other transactions have done to a schema while some work on it was between two of its own."""

    def __init__(self) -> None:
        self.own_transaction = 0
        self.lost_bytes = 0  # of rows that have gone, or have moved so that a walk may miss them
        self.changed: set[str] = set()


def get(session: Session, schema: Schema, hash: str) -> Partition | None:
    if (partition := session.partitions.get((schema.id, hash))) is None:
        found = session.one(f"{_SELECT} AND hash = ?", (schema.id, hash))
        return _remember(session, schema, found) if found else None
    partition.schema = schema
    return partition  # type: ignore[no-any-return]


def load(session: Session, schema: Schema, hashes: Iterable[str]) -> None:
    """Makes `get` quick for these, with one statement."""
    wanted = [(schema.id, hash) for hash in hashes if (schema.id, hash) not in session.partitions]
    for found in session.db.executemany(f"{_SELECT} AND hash = ?", wanted).fetchall() if wanted else ():
        _remember(session, schema, found)


def page(session: Session, schema: Schema, first_hash: str, most: int) -> list[Partition]:
    found = session.all(f"{_SELECT} AND hash >= ? ORDER BY hash LIMIT ?", (schema.id, first_hash, most))
    return [session.partitions.get((schema.id, each[-1])) or _remember(session, schema, each) for each in found]


def create(session: Session, schema: Schema, hash: str) -> Partition:
    cls, cap = schema.spec.class_and_cap(hash)
    if session.last_partition is None:
        session.last_partition = session.one("SELECT value FROM meta WHERE name = 'last_partition'")
        session.unwritten.insert(0, lambda: _store_last_id(session))
    id = session.last_partition = session.last_partition + 1
    sql = "INSERT INTO partitions (id, schema, class, hash, keep_last) VALUES (?, ?, ?, ?, ?)"
    session.run(sql, (id, schema.id, cls, hash, cap))
    partition = _remember(session, schema, (*_NOTHING.values(), id, hash))
    partition.cls, partition.keep_last = cls, cap
    return partition


def _store_last_id(session: Session) -> None:
    session.run("UPDATE meta SET value = ? WHERE name = 'last_partition'", (session.last_partition,))
    session.last_partition = None


def _remember(session: Session, schema: Schema, columns: tuple[Any, ...]) -> Partition:
    partition = Partition(*columns, schema)  # type: ignore[call-arg]
    if not schema.is_counted and (place := recount_place(session, schema))[0] == partition.hash:
        partition.uncounted_from = place[1]
    session.partitions[schema.id, partition.hash] = partition
    return partition


def recount_place(session: Session, schema: Schema) -> tuple[str, Position]:
    """How far the counting afresh of a schema has come."""
    return session.setting(f"recount:{schema.id}", tuple[str, Position]) or ("", (0, b""))


def changing(session: Session, schema: Schema, partition: Partition, now_us: int) -> Partition:
    partition.schema = schema
    if partition.stored is None:
        if not session.changed_partitions:
            session.unwritten.insert(0, lambda: _flush(session))
        session.changed_partitions.append(partition)
        partition.stored = astuple(partition)[: _ID + 1]
        # A byte cap must find every row that is ahead, wherever the clock goes. Otherwise only `status` looks for them.
        partition.notice_after_us = 0 if schema.spec.max_bytes else now_us + FAR_AHEAD_US // 2
    return partition


def unstored_bytes(session: Session, schema: Schema) -> int:
    """What the next flush will add to the bytes that the schema's byte cap counts."""
    changed = (p for p in session.changed_partitions if p.schema.id == schema.id and schema.spec.covers(p.cls))
    return sum(p.bytes - p.stored[_BYTES] for p in changed)


def find_oldest(session: Session, ordering: Ordering, partitions: list[Partition]) -> None:
    """Seek each one's oldest stamp and first deadline, which are no less than they were."""
    params = [(partition.id, partition.oldest, partition.first_deadline, partition.packed) for partition in partitions]
    found: list[Any] = session.db.executemany(_oldest_sql(ordering), params).fetchall()
    for partition, (oldest, packed, deadline) in zip(partitions, found, strict=True):
        partition.oldest = oldest if packed is None or (oldest is not None and oldest < packed) else packed
        partition.first_deadline = deadline


@cache
def _oldest_sql(age: Ordering) -> str:
    oldest, deadline = (
        f"(SELECT r.{each.column} FROM {each.table} WHERE {each.within(low, str(NEVER), '?1')} ORDER BY 1 LIMIT 1)"
        for each, low in ((age, "?2"), (BY_DEADLINE, "?3"))
    )
    packed = "(SELECT first_at FROM blocks WHERE part = ?1 ORDER BY last_at, last_rest LIMIT 1)"
    return f"SELECT {oldest}, iif(?4 AND {age is BY_KEY}, {packed}, NULL), iif(?3 IS NULL, NULL, {deadline})"


@cache
def _update_sql(changed: tuple[bool, ...]) -> str:
    # SQLite rewrites every index on a column that is named, so the columns after `top` are named only if they changed.
    named = [number for number, is_named in enumerate((True,) * _CLASS + changed) if is_named]
    return f"UPDATE partitions SET {', '.join(f'{_COLUMNS[n]} = ?{n + 1}' for n in named)} WHERE id = ?{_ID + 1}"


def _rewrite_blocks(session: Session, partitions: Iterable[Partition]) -> None:
    old, new, shrunk = [], [], []
    for partition in partitions:
        for block, gone in (partition.cuts or {}).values():
            partition.count_block(session, block, -1)
            is_start = gone[-1] < len(gone)
            kept = range(len(gone), block.rows) if is_start else sorted(set(range(block.rows)).difference(gone))
            smaller = blocks.build(partition.id, partition.hash, block.open(session).select(kept)) if kept else []
            for each in smaller:
                partition.count_block(session, each, 1)
            if len(smaller) == 1 and gone[-1] < kept[-1]:
                shrunk.append((block, smaller[0]))
            else:
                old.append(block)
                new += smaller
        partition.cuts = None
    blocks.replace(session, old, new)
    if shrunk:
        blocks.shrink(session, shrunk)


def _flush(session: Session) -> None:
    changed: list[Partition] = session.changed_partitions
    _rewrite_blocks(session, [partition for partition in changed if partition.cuts])
    for ordering in {partition.schema.spec.ordering for partition in changed if partition.lost_oldest}:
        find_oldest(session, ordering, [p for p in changed if p.lost_oldest and p.schema.spec.ordering is ordering])
    updates: dict[tuple[bool, ...], list[tuple[Any, ...]]] = defaultdict(list)
    classes: dict[tuple[int, int], tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
    emptied, waiting = [], None if all(partition.rows for partition in changed) else inbox.look(session)
    for partition in changed:
        old: Any = partition.stored
        if not (old[_ROWS] or old[_DISK]):  # the partition is new
            partition.disk += own_bytes(partition.hash)
        new, schema_id = astuple(partition)[: _ID + 1], partition.schema.id
        classes[schema_id, old[_CLASS]][0].append(old)
        # During a re-index an emptied partition may have counts left over, and they must go with it.
        if partition.rows or (waiting and waiting.rows(partition.id, top=partition.top)):
            classes[schema_id, partition.cls][1].append(new)
            updates[() if new[_CLASS:] == old[_CLASS:] else tuple(map(ne, new[_CLASS:], old[_CLASS:]))].append(new)
        else:
            emptied.append((partition.id,))
            del session.partitions[schema_id, partition.hash]
        if session.watches and (watch := session.watches.get(schema_id)) and watch.own_transaction != session.begun:
            # A walk takes partitions by their oldest row, so one that gets an older row may end up behind it.
            has_moved = (partition.oldest or NEVER) < (old[_OLDEST] or 0)
            watch.lost_bytes += partition.lost_bytes + (old[_BYTES] if has_moved else 0)
            watch.changed.add(partition.hash)
        partition.stored, partition.lost_bytes, partition.lost_oldest = None, 0, False
    for columns, rows in updates.items():
        session.run_many(_update_sql(columns), rows)
    if emptied:
        session.run_many("DELETE FROM partitions WHERE id = ?", emptied)
    session.run_many(
        ADD_TO_CLASS,
        [
            (*key, *(sum([each[n] for each in new]) - sum([each[n] for each in old]) for n in _SUMMED))
            for key, (old, new) in classes.items()
        ],
    )
    changed.clear()
