"""The audit: one ledger of erased batches, and one of changes, so that neither crowds out the other."""

from typing import Any, NamedTuple

import msgspec

from node.store.engine.session import Session, to_json
from node.store.rows.orderings import NEVER
from node.wire.base import Key

SWEEP = "ttl-sweep"
USER = "user"

_LEDGERS = ("erasures", "changes")
_FORGOTTEN = "(deleted)"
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


class AuditPage(NamedTuple):
    schema: str | None
    limit: int
    before: int | None = None
    since_us: int = 0
    until_us: int = NEVER


def record_erasures(session: Session, schema_id: int, whole: Erasure, batches: list[int]) -> None:
    """One entry for each batch of the whole."""
    session.run(
        "INSERT INTO erasures SELECT NULL, ?, ?, ?, value, ? FROM json_each(?)",
        (whole.at_us, whole.schema, whole.caller, whole.reason, str(batches)),
    )
    if whole.caller == SWEEP:
        session.run(_ADD_TOTALS, (schema_id, whole.keys, len(batches)))


def record_change(session: Session, at_us: int, label: str | None, action: str, before: object, after: object) -> None:
    entry = (at_us, label, action, to_json(before), to_json(after))
    session.run("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?)", entry)


def has_surplus(session: Session, oldest_us: int, most_entries: int) -> bool:
    """Whether `trim` has anything to remove."""
    first = "SELECT at < ? OR id <= (SELECT max(id) FROM {0}) - ? FROM {0} ORDER BY id LIMIT 1"
    return any(session.one(first.format(table), (oldest_us, most_entries)) for table in _LEDGERS)


def trim(session: Session, oldest_us: int, most_entries: int) -> None:
    """One step of removing the entries that are too old or too many."""
    for table in _LEDGERS:
        session.run(
            f"DELETE FROM {table} WHERE id < (SELECT min(id) FROM {table}) + {_TRIM_STEP}"
            f" AND (at < ? OR id <= (SELECT max(id) FROM {table}) - ?)",
            (oldest_us, most_entries),
        )


def forget_key(session: Session, label: str, key: Key) -> None:
    """Blank a deleted row's key, or a deleted partition's hash, where past changes of pins and policies name it."""
    found = session.all(
        "SELECT id, before, after FROM changes WHERE schema = ? AND instr(before || after, ?)",
        (label, to_json(key.hash or key.range or "")),
    )
    for id, *sides in found:
        blanked = [to_json(_without(msgspec.json.decode(side), key)) for side in sides]
        session.run("UPDATE changes SET before = ?, after = ? WHERE id = ?", (*blanked, id))


def _without(side: Any, key: Key) -> Any:
    if not isinstance(side, dict):
        return side
    if (pinned := side.get("key")) and pinned["hash"] == key.hash and key.range in (None, pinned["range"]):
        side["key"] = {part: value and _FORGOTTEN for part, value in pinned.items()}
    if key.range is None:
        if hashes := side.get("hash_partitions"):
            side["hash_partitions"] = [_FORGOTTEN if hash == key.hash else hash for hash in hashes]
        if key.hash in (lifetimes := side.get("hash_ttl_seconds") or {}):
            lifetimes[_FORGOTTEN] = lifetimes.pop(key.hash)
    return {name: _without(value, key) if name == "policy" else value for name, value in side.items()}


def pull_back(session: Session, now_us: int) -> None:
    """Entries that a wrong clock dated in the future are given the present time, or they would be kept too long."""
    for table in _LEDGERS:
        session.run(f"UPDATE {table} SET at = ?1 WHERE at > ?1", (now_us,))


def totals(session: Session) -> dict[int, tuple[int, int]]:
    """Rows and batches that the sweep has erased, by schema."""
    return {id: (rows, batches) for id, rows, batches in session.all("SELECT * FROM totals")}


def keep_totals_of_dropped(session: Session, schema_id: int) -> None:
    if total := session.one("SELECT rows_reaped, batches FROM totals WHERE schema = ?", (schema_id,)):
        session.run(_ADD_TOTALS, (_DROPPED_SCHEMAS, *total))


def _page(session: Session, table: str, wanted: AuditPage) -> tuple[list[Any], int | None]:
    found = session.all(
        f"SELECT * FROM {table} WHERE id < ?1 AND (?2 IS NULL OR schema = ?2) AND at >= ?3 AND at < ?4"
        " ORDER BY id DESC LIMIT ?5",
        (wanted.before or NEVER, wanted.schema, wanted.since_us, wanted.until_us, wanted.limit + 1),
    )
    return found[: wanted.limit], found[-2][0] if len(found) > wanted.limit else None


def erasures(session: Session, wanted: AuditPage) -> tuple[list[Erasure], int | None]:
    """Newest first, with the `before` of the next page."""
    page, following = _page(session, "erasures", wanted)
    return [Erasure(*entry) for _, *entry in page], following


def changes(session: Session, wanted: AuditPage) -> tuple[list[Change], int | None]:
    page, following = _page(session, "changes", wanted)
    return [
        Change(at, schema, action, msgspec.json.decode(old), msgspec.json.decode(new))
        for _, at, schema, action, old, new in page
    ], following
