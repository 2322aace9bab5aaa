"""Counts that come from the side tables, or from seeks that touch no live row."""

from node.store.catalog import schemas as catalog
from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry.rules import in_classes
from node.store.rows.orderings import BY_DEADLINE, NEVER


def rows_by_schema(session: Session) -> dict[int, int]:
    return dict(session.all("SELECT schema, sum(rows) FROM classes GROUP BY schema"))


def users_rows(session: Session) -> dict[str, int]:
    """By label, for the schemas that have any, other than the node's own."""
    rows = rows_by_schema(session)
    return {s.label: rows[s.id] for s in catalog.everything(session) if rows.get(s.id) and not s.info.system}


def class_total(session: Session, schema: Schema, column: str, classes: list[int] | None = None) -> int:
    where = "true" if classes is None else in_classes("class", classes)
    return int(session.one(f"SELECT total({column}) FROM classes WHERE schema = ? AND {where}", (schema.id,)))


def stored_rows(session: Session, schema: Schema) -> int:
    return class_total(session, schema, "rows")


def undated_rows(session: Session, schema: Schema) -> int:
    """Rows that the policy would cover, and keeps because it cannot read their time."""
    return class_total(session, schema, "undated", schema.rules.classes_with_a_rule) if schema.ready else 0


def has_undated_keys(session: Session, schema: Schema) -> bool:
    """As far as the side tables know, which is only while the schema is aged by key."""
    by_key = schema.spec.age_from == "key" and schema.spec.expires_field is None
    return by_key and class_total(session, schema, "undated") > 0


def has_partition(session: Session, schema: Schema, hash: str) -> bool:
    return bool(session.one("SELECT 1 FROM partitions WHERE schema = ? AND hash = ?", (schema.id, hash)))


def count_rows(session: Session, schema: Schema, hash: str | None, now_us: int) -> tuple[int, int]:
    """Stored and expired rows, of one partition or of all."""
    if hash is None:
        return stored_rows(session, schema), expired_total(session, schema, now_us)
    counts = session.one(
        f"SELECT p.rows, {expired_in_partition(schema)} FROM partitions p WHERE schema = :schema AND hash = :hash",
        {"schema": schema.id, "hash": hash, "now": now_us},
    )
    return counts or (0, 0)


def expired_in_partition(schema: Schema, where: str = "true") -> str:
    """SQL that counts the expired rows of partition `p`."""
    counts = [
        f"(SELECT count(*) FROM {ordering.table} WHERE {schema.rules.expired_in(ordering)} AND {where})"
        for ordering in schema.rules.offsets
        if schema.rules.offsets[ordering] and (ordering is schema.spec.ordering or schema.has_deadlines)
    ]
    return f"({' + '.join(counts) or 0})"


def expired_total(
    session: Session,
    schema: Schema,
    now_us: int,
    *,
    past_grace: bool = False,
    limit: int = NEVER,
    amount: str = "1",
    where: str = "true",
) -> int:
    """The sum of `amount` over the expired rows, which by default counts them up to `limit`."""
    total = 0
    for ordering, cls, below in schema.rules.bounds(now_us):
        grace_us = schema.rules.grace_us(cls) if past_grace else 0
        total += session.one(
            f"""SELECT coalesce(sum(amount), 0) FROM (
                SELECT {amount} AS amount FROM {ordering.partitions} CROSS JOIN {ordering.table}
                WHERE p.schema = :schema AND p.class = :class AND p.{ordering.oldest} < :below
                    AND {schema.rules.expired_in(ordering)} AND {where} LIMIT :limit)""",
            {
                "schema": schema.id,
                "class": cls,
                "below": below - grace_us,
                "now": now_us - grace_us,
                "limit": limit - total,
            },
        )
    return total


def far_ahead_total(session: Session, schema: Schema, now_us: int, amount: str = "1", limit: int = NEVER) -> int:
    """The sum of `amount` over the covered rows that are dated over a year ahead."""
    ordering = schema.spec.ordering
    total = session.one(
        f"""SELECT total(amount) FROM (
            SELECT {amount} AS amount FROM partitions p INDEXED BY partitions_ahead CROSS JOIN {ordering.table}
            WHERE p.schema = :schema AND p.ahead >= :far AND {in_classes("p.class", schema.rules.classes_in_scope)}
                AND {ordering.within(":far", str(NEVER))} LIMIT :limit)""",
        {"schema": schema.id, "far": schema.rules.ahead_from_us(now_us), "limit": limit},
    )
    return int(total)


def oldest_overdue(session: Session, schema: Schema, now_us: int) -> list[tuple[int, int]]:
    """For each rule that has rows to erase: how long the oldest of them has been erasable, and its lifetime."""
    found = []
    for ordering, cls, below in schema.rules.erasable_bounds(now_us):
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


def lag_us(session: Session, schema: Schema, now_us: int) -> int:
    return max((overdue_us for overdue_us, _ in oldest_overdue(session, schema, now_us)), default=0)


def rows_ahead(session: Session, schema: Schema, now_us: int, limit: int) -> int:
    uses_age = schema.ready and schema.rules.policy.uses_age
    return far_ahead_total(session, schema, now_us, limit=limit) if uses_age else 0
