"""Erasing by request: a truncate, a drop or a delete. It is stored, and so goes on in steps and after a crash.

It takes only the rows that were there when it began. Write times cannot tell which those are, since an import may bring
its own, so each row written meanwhile is listed as spared.
"""

from contextlib import closing
from typing import Any

import msgspec
from msgspec import Struct

from node.store.catalog import audit
from node.store.catalog import schemas as catalog
from node.store.catalog.schemas import Schema
from node.store.engine.session import Session, to_json
from node.store.expiry import summary
from node.store.rows import filing, keys, partitions, reads, shredding
from node.store.rows.blocks import Packed
from node.store.rows.erase import Due, erase
from node.store.rows.reads import Address, Row, Span
from node.wire.base import Key

# Reading this much of a row takes about as long as erasing a small one.
_BYTES_READ_AS_WORK = 4096


class Erasing(Struct):
    """`action` and `details` go into the audit at the end, and the audit then forgets the key `forgotten`."""

    action: str
    span: Span
    details: dict[str, Any]
    forgotten: tuple[str | None, str | None] | None = None
    done_through: Address | None = None
    rows: int = 0
    id: int = 0
    finished: bool = False


def start(session: Session, schema: Schema, erasing: Erasing) -> int:
    if filing.has_rows_of(session, [schema.label]):
        filing.empty(session)
    catalog.update(session, schema, erasing=True)
    return int(session.one("INSERT INTO erasings VALUES (NULL, ?, ?) RETURNING id", (schema.id, to_json(erasing))))


def under_way(session: Session, schema: Schema) -> list[Erasing]:
    found = session.all("SELECT id, state FROM erasings WHERE schema = ?", (schema.id,)) if schema.erasing else ()
    return [msgspec.structs.replace(msgspec.json.decode(state, type=Erasing), id=id) for id, state in found]


def cancel_all(session: Session) -> None:
    session.run("DELETE FROM erasings; DELETE FROM spared; UPDATE schemas SET erasing = 0 WHERE erasing")
    session.refresh()


def spare(session: Session, erasing: Erasing, address: Address) -> None:
    if erasing.span.hash in (None, address[0]) and (erasing.done_through is None or address > erasing.done_through):
        session.run("INSERT OR IGNORE INTO spared VALUES (?, ?, ?, ?)", (erasing.id, address[0], *address[1]))


def takes(session: Session, schema: Schema, erasing: Erasing, row: Row) -> bool:
    is_ahead = erasing.done_through is None or (row.hash, (row.at, row.rest)) > erasing.done_through
    sql = "SELECT 1 FROM spared WHERE erasing = ? AND hash = ? AND at = ? AND rest = ?"
    return (
        is_ahead
        and erasing.span.holds(row)
        and not row.pinned_in(schema)
        and not session.one(sql, (erasing.id, row.hash, row.at, row.rest))
    )


def save(session: Session, erasing: Erasing) -> None:
    session.run("UPDATE erasings SET state = ? WHERE id = ?", (to_json(erasing), erasing.id))


def _fill(session: Session, schema: Schema, erasing: Erasing, due: Due, now_us: int) -> bool:
    """Moves `done_through` on. True when it has reached the end.

    What it passes over counts as work too, so that a step stays short where there is little to take.
    """
    # Only keyed rows, which are never packed, go by their write time. `takes` tests that, one row at a time.
    span = Span(erasing.span.hash, erasing.span.low, erasing.span.high)
    options: Any = {"after": erasing.done_through, "include_expired": True, "damaged": []}
    with closing(reads.pieces(session, schema, span, now_us, **options)) as found:
        for hash, pieces in found:
            partition, rows_before = partitions.get(session, schema, hash), due.rows
            if partition and not schema.pins.cover(hash):
                for piece in pieces:
                    # A block does not move `done_through`, since the plain rows among a damaged one come after it.
                    if isinstance(piece, Packed):
                        if not (due.take(partition, piece) and due.has_time(1)):
                            return False
                        continue
                    if takes(session, schema, erasing, piece) and not due.take(partition, [piece]):
                        return False
                    erasing.done_through = (hash, (piece.at, piece.rest))
                    if not due.has_time(1 + len(piece.body) // _BYTES_READ_AS_WORK):
                        return False
            erasing.done_through = (hash, keys.END)
            if due.rows == rows_before and not due.has_time():
                return False
    return True


def step(session: Session, schema: Schema, erasing: Erasing, now_us: int, *, disk_is_full: bool) -> None:
    """Nothing is packed while this is under way, so a spared row is always plain."""
    if shredding.step(session, schema.id, disk_is_full=disk_is_full):  # what a sweep left
        return
    due = Due(erasing.action)
    erasing.finished = _fill(session, schema, erasing, due, now_us)
    erasing.rows += erase(session, schema, due, audit.USER, now_us)
    if erasing.finished:
        _finish(session, schema, erasing, now_us)
        return
    if through := erasing.done_through:
        sql = "DELETE FROM spared WHERE erasing = ? AND (hash, at, rest) <= (?, ?, ?)"
        session.run(sql, (erasing.id, through[0], *through[1]))
    save(session, erasing)


def _remove(session: Session, erasing: Erasing) -> None:
    session.run("DELETE FROM spared WHERE erasing = ?", (erasing.id,))
    session.run("DELETE FROM erasings WHERE id = ?", (erasing.id,))


def _finish(session: Session, schema: Schema, erasing: Erasing, now_us: int) -> None:
    _remove(session, erasing)
    if erasing.forgotten:
        audit.forget_key(session, schema.label, Key(*erasing.forgotten))
    # A delete's entry has always been its `after`, and that of a truncate or a drop its `before`.
    sides = (None, {"rows": erasing.rows, **erasing.details})
    audit.record_change(
        session, now_us, schema.label, erasing.action, *(sides if erasing.action == "delete" else sides[::-1])
    )
    others = under_way(session, schema)
    if erasing.action == "drop" and not summary.stored_rows(session, schema):
        for other in others:
            _remove(session, other)
        catalog.remove(session, schema)
    elif not others:
        catalog.update(session, schema, erasing=False)
