"""Reading rows. Expired rows are left out unless asked for."""

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import lru_cache
from itertools import groupby, islice
from typing import Any

import msgspec
from msgspec import Struct

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry import summary
from node.store.rows import keys, shapes
from node.store.rows.columns import Columns
from node.store.rows.counters import Entry, entry_columns
from node.store.rows.groups import RowGroup
from node.store.rows.keys import Position
from node.store.rows.orderings import NEVER, PINNED_ROW
from node.wire.base import Fields

# A partition's hash (empty unless the schema is HashRange) and a position in it.
Address = tuple[str, Position]


class Row(Entry, gc=False):
    exempt: int
    written: int
    expires: int | None
    last_n: int | None
    shape: int
    body: bytes
    expired: bool

    @property
    def key_text(self) -> str:
        return keys.key_text(self.at, self.rest)

    def pinned_in(self, schema: Schema) -> bool:
        return self.exempt >= PINNED_ROW or schema.pins.cover(self.hash)


class Span(Struct, frozen=True):
    """The keys from `low` up to `high` in one partition or in all. `dated` leaves out undated keys."""

    hash: str | None = None
    low: Position = keys.FIRST
    high: Position = keys.END
    dated: bool = False
    written_since: int = 0
    written_until: int = NEVER

    @classmethod
    def point(cls, hash: str | None, position: Position) -> "Span":
        return cls(hash, position, keys.after(position))

    @property
    def address(self) -> Address | None:
        """When the span is exactly one key."""
        return (self.hash, self.low) if self.hash is not None and self == self.point(self.hash, self.low) else None

    def where(self) -> str:
        terms = ["p.schema = :schema"]
        if self.hash is not None:
            terms.append("p.hash = :hash")
        if self.low != keys.FIRST:
            terms.append("(r.at, r.rest) >= (:low_at, :low_rest)")
        if self.high != keys.END:
            terms.append("(r.at, r.rest) < (:high_at, :high_rest)")
        if self.dated:
            terms.append("r.rest < x'ff'")
        if self.written_since or self.written_until != NEVER:
            terms.append("r.written >= :written_since AND r.written < :written_until")
        return " AND ".join(terms)

    def params(self, schema: Schema, now_us: int) -> dict[str, Any]:
        return {
            "schema": schema.id,
            "now": now_us,
            "hash": self.hash,
            "low_at": self.low[0],
            "low_rest": self.low[1],
            "high_at": self.high[0],
            "high_rest": self.high[1],
            "written_since": self.written_since,
            "written_until": self.written_until,
        }

    def narrowed(self, hash: str | None, low: Position = keys.FIRST, high: Position = keys.END) -> "Span":
        bounds = (max(self.low, low), min(self.high, high))
        return Span(hash, *bounds, self.dated, self.written_since, self.written_until)


def fields(session: Session, row: Row) -> Fields:
    return shapes.unpack(session, row.hash, row.at, row.rest, row.shape, row.body)


ALL_ROWS = "partitions p CROSS JOIN rows r NOT INDEXED ON r.part = p.id"


@lru_cache(maxsize=256)
def _select(schema: Schema, where: str) -> str:
    return (
        f"SELECT {entry_columns(schema.spec.ordering)}, r.exempt, r.written, r.expires,"
        f" iif(r.recency IS NULL, NULL, p.last_n), r.shape, r.body, {schema.expired_sql} FROM {ALL_ROWS} WHERE {where}"
    )


def find(session: Session, schema: Schema, address: Address, now_us: int) -> Row | None:
    """The stored row, expired or not."""
    hash, (at, rest) = address
    sql = _select(schema, "p.schema = :schema AND p.hash = :hash AND r.at = :at AND r.rest = :rest")
    found = session.one(sql, {"schema": schema.id, "hash": hash, "at": at, "rest": rest, "now": now_us})
    return Row(*found) if found else None


def scan(
    session: Session,
    schema: Schema,
    span: Span,
    now_us: int,
    *,
    after: Address | None = None,
    descending: bool = False,
    include_expired: bool = False,
) -> Generator[Row, None, None]:
    """In key order. Close the iterator before the transaction ends."""
    if after is None and (address := span.address):
        if (row := find(session, schema, address, now_us)) and (include_expired or not row.expired):
            yield row
        return
    direction, beyond = ("DESC", "<") if descending else ("ASC", ">")
    steps = [(span, "")]
    if after is not None:
        hash, position = after
        # The rest of the cursor's partition, then the later partitions: each is one seek.
        steps = [(span, f" AND p.hash {beyond} :after")]
        if span.hash in (None, hash):
            remainder = {"high": position} if descending else {"low": keys.after(position)}
            steps.insert(0, (span.narrowed(hash, **remainder), ""))
    alive = "" if include_expired else f" AND NOT {schema.expired_sql}"
    for step, later in steps:
        order = f"ORDER BY p.hash {direction}, r.at {direction}, r.rest {direction}"
        sql = _select(schema, f"{step.where()}{later}{alive} {order}")
        params = step.params(schema, now_us) | {"after": after[0] if after else None}
        with closing(session.db.execute(sql, params)) as cursor:
            for found in cursor:
                yield Row(*found)


def count(session: Session, schema: Schema, span: Span, now_us: int) -> tuple[int, int]:
    """The rows stored in the span, and how many of them are expired."""
    if schema.ready and span == Span(span.hash):
        return summary.count_rows(session, schema, span.hash, now_us)
    stored, expired = session.one(
        f"SELECT count(*), total({schema.expired_sql}) FROM {ALL_ROWS} WHERE {span.where()}",
        span.params(schema, now_us),
    )
    return stored, int(expired)


def groups(
    session: Session,
    schema: Schema,
    span: Span,
    now_us: int,
    *,
    after: Address | None = None,
    descending: bool = False,
    include_expired: bool = False,
    damaged: list[str] | None = None,
) -> Generator[RowGroup, None, None]:
    """The rows of `scan`, in bulk. Given a list, a damaged block is described there and skipped, and does not raise."""
    found = scan(session, schema, span, now_us, after=after, descending=descending, include_expired=include_expired)
    with closing(found):
        for _, run in groupby(found, lambda row: (row.hash, row.shape or row.rest + bytes(str(row.at), "ascii"))):
            while rows := list(islice(run, 64)):
                values = [msgspec.json.decode(row.body) for row in rows]
                if rows[0].shape:
                    layout = shapes.layout(session, rows[0].shape)
                else:
                    layout = shapes.Layout(0, shapes.Shape(tuple(values[0]), None, None))
                    values = [list(values[0].values())]
                times, rests, written = zip(*((r.at, r.rest, r.written) for r in rows), strict=True)
                columns = Columns.of(times, rests, written, 1, list(zip(*values, strict=True)))
                group = RowGroup(rows[0].hash, layout, columns, range(len(rows)))
                group.expired, group.expires, group.last_n, group.chunks = (
                    column if any(column) else ()
                    for column in zip(*((bool(r.expired), r.expires, r.last_n, r.chunk) for r in rows), strict=True)
                )
                yield group


class PartitionSummary(Struct):
    """Of the rows that a read would give. The times are those of dated keys, and None when there are none."""

    hash: str
    rows: int
    oldest_us: int | None
    newest_us: int | None


def partitions(session: Session, schema: Schema, now_us: int, after: str | None = None) -> Iterator[PartitionSummary]:
    """In order of hash, leaving out those whose rows have all expired."""
    sql = "SELECT hash FROM partitions WHERE schema = ? AND hash >= ? ORDER BY hash"
    for (hash,) in session.db.execute(sql, (schema.id, "" if after is None else after + "\0")):
        stored, expired = count(session, schema, Span(hash), now_us)
        if stored > expired:
            ends = []
            for descending in (False, True):
                with closing(scan(session, schema, Span(hash, dated=True), now_us, descending=descending)) as rows:
                    ends.append(next((row.at for row in rows), None))
            yield PartitionSummary(hash, stored - expired, *ends)
