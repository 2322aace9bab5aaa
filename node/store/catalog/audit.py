"""The audit: one ledger of erased batches, and one of changes, so that neither crowds out the other."""

from typing import Any, NamedTuple

import msgspec

from node.store.engine.session import Session, to_json
from node.store.rows.orderings import NEVER
from node.values import limits
from node.values.units import DAY_US

SWEEP = "ttl-sweep"
USER = "user"

_DROPPED_SCHEMAS = 0
_TRIM_STEP = 2000
_ADD_TOTALS = """INSERT INTO totals VALUES (?, ?, ?)
    ON CONFLICT DO UPDATE SET rows_reaped = rows_reaped + ?2, batches = batches + ?3"""


class Erasure(NamedTuple):
    at_us: int
    schema: str
    caller: str
    keys: int
    reason: str


class Change(NamedTuple):
    """`before` and `after` are whatever JSON the change recorded."""

    at_us: int
    schema: str | None
    action: str
    before: Any
    after: Any


def record_erasures(session: Session, schema_id: int, batches: list[Erasure]) -> None:
    session.run_many("INSERT INTO erasures VALUES (NULL, ?, ?, ?, ?, ?)", batches)
    _cap(session, "erasures")
    if batches[0].caller == SWEEP:
        session.run(_ADD_TOTALS, (schema_id, sum(batch.keys for batch in batches), len(batches)))


def record_change(session: Session, at_us: int, label: str | None, action: str, before: object, after: object) -> None:
    entry = (at_us, label, action, to_json(before), to_json(after))
    session.run("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?)", entry)
    _cap(session, "changes")


def _cap(session: Session, table: str) -> None:
    if (surplus := session.db.last_insert_rowid() - limits.AUDIT_ENTRIES) > 0:
        session.run(f"DELETE FROM {table} WHERE id <= ?", (surplus,))


def has_aged_entries(session: Session, now_us: int) -> bool:
    first = "(SELECT at FROM {} ORDER BY id LIMIT 1) < ?1"
    sql = f"SELECT {first.format('erasures')} OR {first.format('changes')}"
    return bool(session.one(sql, (now_us - limits.AUDIT_DAYS * DAY_US,)))


def trim(session: Session, now_us: int) -> None:
    """One step of removing entries that are past their keep."""
    for table in ("erasures", "changes"):
        session.run(
            f"DELETE FROM {table} WHERE id < (SELECT min(id) FROM {table}) + {_TRIM_STEP} AND at < ?",
            (now_us - limits.AUDIT_DAYS * DAY_US,),
        )


def pull_back(session: Session, now_us: int) -> None:
    """Entries that a wrong clock dated in the future are given the present time, or they would be kept too long."""
    for table in ("erasures", "changes"):
        session.run(f"UPDATE {table} SET at = ?1 WHERE at > ?1", (now_us,))


def totals(session: Session) -> dict[int, tuple[int, int]]:
    """Rows and batches that the sweep has erased, by schema."""
    return {id: (rows, batches) for id, rows, batches in session.all("SELECT * FROM totals")}


def keep_totals_of_dropped(session: Session, schema_id: int) -> None:
    if total := session.one("SELECT rows_reaped, batches FROM totals WHERE schema = ?", (schema_id,)):
        session.run(_ADD_TOTALS, (_DROPPED_SCHEMAS, *total))


def _page(
    session: Session, table: str, label: str | None, before: int | None, limit: int
) -> tuple[list[Any], int | None]:
    found = session.all(
        f"SELECT * FROM {table} WHERE id < ?1 AND (?2 IS NULL OR schema = ?2) ORDER BY id DESC LIMIT ?3",
        (before or NEVER, label, limit + 1),
    )
    return found[:limit], found[limit - 1][0] if len(found) > limit else None


def erasures(session: Session, label: str | None, before: int | None, limit: int) -> tuple[list[Erasure], int | None]:
    """Newest first, with the `before` of the next page."""
    page, following = _page(session, "erasures", label, before, limit)
    return [Erasure(*entry) for _, *entry in page], following


def changes(session: Session, label: str | None, before: int | None, limit: int) -> tuple[list[Change], int | None]:
    page, following = _page(session, "changes", label, before, limit)
    return [
        Change(at, schema, action, msgspec.json.decode(old), msgspec.json.decode(new))
        for _, at, schema, action, old, new in page
    ], following
