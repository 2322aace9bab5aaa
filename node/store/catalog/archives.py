"""Where each schema's rows have been archived, and receipts for the archived rows that are not yet erased."""

from typing import NamedTuple

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.rows.reads import Span


class Receipt(NamedTuple):
    """If the destination has this file, then it holds the rows that have these digests. No key or value is kept."""

    id: int
    destination: str
    folder: str
    name: str
    due_us: int  # the time at which the rows were found to be due
    digests: bytes


def widen(session: Session, schema: Schema, destination: str, first_us: int, last_us: int) -> None:
    """Note that rows of these times are about to be archived."""
    session.run(
        "INSERT INTO archives VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE "
        "SET first_at = min(first_at, excluded.first_at), last_at = max(last_at, excluded.last_at)",
        (schema.id, destination, first_us, last_us),
    )


def holding(session: Session, schema: Schema, span: Span) -> list[str]:
    """The destinations, past ones too, that were sent rows of the span's times, in any partition."""
    since_us, until_us = (span.low[0], span.high[0]) if schema.is_series else (span.written_since, span.written_until)
    found = session.all(
        "SELECT destination FROM archives WHERE schema = ? AND last_at >= ? AND first_at <= ?",
        (schema.id, since_us, until_us),
    )
    return [destination for (destination,) in found]


def receipts(session: Session, schema: Schema) -> list[Receipt]:
    sql = "SELECT id, destination, folder, name, due_at, digests FROM archive_receipts WHERE schema = ?"
    return [Receipt(*row) for row in session.all(sql, (schema.id,))]


def add_receipt(
    session: Session, schema: Schema, destination: str, folder: str, name: str, due_us: int, digests: bytes
) -> int:
    """Returns its id."""
    values = (schema.id, destination, folder, name, due_us, digests)
    session.run("INSERT INTO archive_receipts VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)
    return session.db.last_insert_rowid()


def shorten_receipts(session: Session, left: dict[int, bytes]) -> None:
    """`left` has the digests that each receipt keeps. One that keeps none is removed."""
    session.run_many("DELETE FROM archive_receipts WHERE id = ?", [(id,) for id, kept in left.items() if not kept])
    session.run_many("UPDATE archive_receipts SET digests = ?2 WHERE id = ?1", [row for row in left.items() if row[1]])
