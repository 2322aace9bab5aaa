"""Counts that come from the stored counters, or from seeks that touch no live row."""

from collections.abc import Iterable
from typing import Any

from node.store.catalog import schemas as catalog
from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry.rules import FAR_AHEAD_US, in_classes
from node.store.rows import blocks, inbox
from node.store.rows.inbox import Inbox
from node.store.rows.orderings import BY_DEADLINE, BY_KEY, NEVER

_INDEX_ENTRY_BYTES = 48


def rows_by_schema(session: Session) -> dict[int, int]:
    return dict(session.all("SELECT schema, sum(rows) FROM classes GROUP BY schema"))


def users_rows(session: Session) -> dict[str, int]:
    """By label, for the schemas that have any, other than the node's own."""
    rows = rows_by_schema(session)
    return {s.label: rows[s.id] for s in catalog.everything(session) if rows.get(s.id) and not s.info.system}


def class_total(session: Session, schema: Schema, column: str, classes: list[int] | None = None) -> int:
    where = "true" if classes is None else in_classes("class", classes)
    return int(session.one(f"SELECT total({column}) FROM classes WHERE schema = ? AND {where}", (schema.id,)))


def rows_in_classes(session: Session, schema: Schema, classes: list[int]) -> int:
    total = class_total(session, schema, "rows", classes)
    if waiting := inbox.look(session):
        total += sum(waiting.rows(part) for part, cls in waiting.partitions(schema.id) if cls in classes)
    return total


def stored_rows(session: Session, schema: Schema) -> int:
    return class_total(session, schema, "rows")


def undated_rows(session: Session, schema: Schema) -> int:
    """Rows that the policy would cover, and keeps because it cannot read their time."""
    return class_total(session, schema, "undated", schema.rules.classes_with_a_rule) if schema.ready else 0


def has_undated_keys(session: Session, schema: Schema) -> bool:
    """As far as the counters know, which is only once the schema is indexed for ageing by key."""
    return schema.spec.packs and schema.is_indexed and class_total(session, schema, "undated") > 0


def has_partition(session: Session, schema: Schema, hash: str) -> bool:
    return bool(session.one("SELECT 1 FROM partitions WHERE schema = ? AND hash = ?", (schema.id, hash)))


def last_times(session: Session, schema: Schema, hashes: list[str]) -> list[tuple[str, int]]:
    """For those of these partitions that exist, a time that no row is after, unless it is in the inbox."""
    sql, params = "SELECT hash, top FROM partitions WHERE schema = ? AND hash = ?", [(schema.id, h) for h in hashes]
    found: list[Any] = session.db.executemany(sql, params).fetchall()
    return found


def bytes_by_schema(session: Session) -> dict[int, int]:
    """An estimate of the space that each one's rows, their indexes and their chunk files take."""
    sizes = {}
    for id, rows, size in session.all("SELECT schema, sum(rows), sum(disk) FROM classes GROUP BY schema"):
        has_index = (schema := catalog.get(session, id)) and schema.spec.ordering is not BY_KEY
        sizes[id] = max(size, 0) + (rows * _INDEX_ENTRY_BYTES if has_index else 0)
    return sizes


def count_rows(session: Session, schema: Schema, hash: str | None, now_us: int) -> tuple[int, int]:
    """Stored and expired rows, of one partition or of all."""
    if hash is None:
        return stored_rows(session, schema), expired_total(session, schema, now_us)
    rules = schema.rules
    counts = [
        f"(SELECT count(*) FROM {ordering.table} WHERE {rules.expired_in(ordering)})"
        for ordering in rules.offsets
        if rules.offsets[ordering] and (ordering is schema.spec.ordering or schema.has_deadlines)
    ]
    rows, expired, part, packed = session.one(
        f"""SELECT p.rows, {" + ".join(counts) or 0}, p.id, p.packed FROM partitions p
        WHERE schema = :schema AND hash = :hash""",
        {"schema": schema.id, "hash": hash, "now": now_us},
    ) or (0, 0, 0, 0)
    cutoff_us = rules.key_cutoff_us(hash, now_us)
    if waiting := inbox.look(session):
        rows, expired = rows + waiting.rows(part), expired + waiting.rows(part, cutoff_us)
    return rows, expired + (_packed_within(session, [part], 0, cutoff_us) if packed else 0)


def _packed_within(session: Session, parts: Iterable[int], low: int, below: int, limit: int = NEVER) -> int:
    total = 0
    for part in parts:
        for piece in blocks.within(session, part, (low, b""), (below, b""), damaged=[]):
            if (total := total + len(piece.indexes)) >= limit:
                return limit
    return total


def expired_total(
    session: Session, schema: Schema, now_us: int, *, past_grace: bool = False, limit: int = NEVER
) -> int:
    total = 0
    for ordering, cls, below in schema.rules.bounds(now_us):
        grace_us = schema.rules.grace_us(cls) if past_grace else 0
        overdue = f"p.schema = :schema AND p.class = :class AND p.{ordering.oldest} < :below"
        params = {"schema": schema.id, "class": cls, "below": below - grace_us, "now": now_us - grace_us}
        if ordering is BY_KEY:
            parts = session.db.execute(f"SELECT p.id FROM {ordering.partitions} WHERE {overdue} AND p.packed", params)
            total += _packed_within(session, (part for (part,) in parts), 0, below - grace_us, limit - total)
        total += session.one(
            f"""SELECT count(*) FROM (SELECT 1 FROM {ordering.partitions} CROSS JOIN {ordering.table}
            WHERE {overdue} AND {schema.rules.expired_in(ordering)} LIMIT :limit)""",
            params | {"limit": limit - total},
        )
    rules = schema.rules
    for waiting, part, cls in _maybe_expired_in_inbox(session, schema, now_us):
        total += waiting.rows(part, rules.cutoff_us(BY_KEY, cls, now_us - past_grace * rules.grace_us(cls)))
    return min(total, limit)


def _maybe_expired_in_inbox(session: Session, schema: Schema, now_us: int) -> list[tuple[Inbox, int, int]]:
    """Each such partition's id and class. Rows expire there only if no daemon has run, or the clock has jumped."""
    waiting = inbox.look(session)
    if not (waiting and schema.ready and waiting.has_rows_before(schema.id, schema.rules.latest_cutoff_us(now_us))):
        return []
    return [(waiting, part, cls) for part, cls in waiting.partitions(schema.id)]


def oldest_overdue(session: Session, schema: Schema, now_us: int) -> list[tuple[int, int]]:
    """At least once for each rule that has rows to erase: how long the oldest has been erasable, and its lifetime."""
    found, rules = [], schema.rules
    for waiting, part, cls in _maybe_expired_in_inbox(session, schema, now_us):
        if (overdue_us := rules.cutoff_us(BY_KEY, cls, now_us - rules.grace_us(cls)) - waiting.first_time(part)) > 0:
            found.append((overdue_us, rules.lifetimes_us[cls]))
    for ordering, cls, below in rules.erasable_bounds(now_us):
        oldest, lifetime = f"p.{ordering.oldest}", str(schema.rules.lifetimes_us.get(cls))
        if ordering is BY_DEADLINE:
            first = f"{ordering.table} WHERE {ordering.within(oldest, str(NEVER))} ORDER BY r.deadline LIMIT 1"
            lifetime = f"(SELECT max(r.deadline - r.written, 0) FROM {first})"
        found += session.all(
            f"""SELECT ?3 - {oldest}, {lifetime} FROM {ordering.partitions}
            WHERE p.schema = ?1 AND p.class = ?2 AND {oldest} < ?3 ORDER BY {oldest} LIMIT 1""",
            (schema.id, cls, below),
        )
    return found


def rows_ahead(session: Session, schema: Schema, now_us: int, limit: int) -> int:
    """The covered rows that are dated over a year ahead."""
    if not (schema.ready and schema.rules.policy.uses_age):
        return 0
    ordering, far_us = schema.spec.ordering, now_us + FAR_AHEAD_US + 1
    ahead = f"p.schema = ?1 AND p.ahead >= ?2 AND {in_classes('p.class', schema.rules.classes_in_scope)}"
    partitions = "partitions p INDEXED BY partitions_ahead"
    total: int = session.one(
        f"""SELECT count(*) FROM (SELECT 1 FROM {partitions} CROSS JOIN {ordering.table}
        WHERE {ahead} AND {ordering.within("?2", str(NEVER))} LIMIT ?3)""",
        (schema.id, far_us, limit),
    )
    parts = session.all(
        f"SELECT p.id FROM {partitions} WHERE {ahead} AND p.packed LIMIT ?3", (schema.id, far_us, limit)
    )
    return total + _packed_within(session, (part for (part,) in parts), far_us, NEVER, limit - total)
