"""Reading rows, plain and packed alike. Expired rows are left out unless asked for."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, TypedDict, Unpack

from msgspec import Struct

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry import summary
from node.store.rows import blocks, inbox, keys, shapes
from node.store.rows.blocks import Packed
from node.store.rows.column_text import pick
from node.store.rows.counters import Entry, entry_columns
from node.store.rows.inbox import Inbox
from node.store.rows.keys import Position
from node.store.rows.orderings import BY_KEY, NEVER, PINNED_ROW
from node.wire.base import Fields

# A partition's hash (empty unless the schema is HashRange) and a position in it.
Address = tuple[str, Position]


class Row(Entry, gc=False):
    hash: str
    exempt: int
    written: int
    expires: int | None
    last_n: int | None
    shape: int
    body: bytes
    expired: bool
    packed: bool = False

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

    @property
    def limits_written(self) -> bool:
        return bool(self.written_since) or self.written_until != NEVER

    def holds(self, row: Row) -> bool:
        return (
            self.hash in (None, row.hash)
            and self.low <= (row.at, row.rest) < self.high
            and (keys.is_dated(row.rest) or not self.dated)
            and (not self.limits_written or self.written_since <= row.written < self.written_until)
        )

    def partitions_sql(self) -> str:
        return "p.schema = :schema" if self.hash is None else "p.schema = :schema AND p.hash = :hash"

    def rows_sql(self, skip_below: str | None = None) -> str:
        terms = ["r.part = p.id"]
        if skip_below:
            terms.append(f"(r.at, r.rest) >= (max(:low_at, {skip_below}), iif({skip_below} > :low_at, x'', :low_rest))")
        elif self.low != keys.FIRST:
            terms.append("(r.at, r.rest) >= (:low_at, :low_rest)")
        if self.high != keys.END:
            terms.append("(r.at, r.rest) < (:high_at, :high_rest)")
        if self.dated:
            terms.append("r.rest < x'ff'")
        if self.limits_written:
            terms.append("r.written >= :written_since AND r.written < :written_until")
        return " AND ".join(terms)

    def where(self) -> str:
        return f"{self.partitions_sql()} AND {self.rows_sql()}"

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


class Options(TypedDict, total=False):
    """How to read a span. Given a list as `damaged`, a damaged block is named there and skipped, and does not raise."""

    after: Address | None
    descending: bool
    include_expired: bool
    damaged: list[str] | None


def fields(session: Session, row: Row) -> Fields:
    return shapes.unpack(session, row.hash, row.at, row.rest, row.shape, row.body)


ALL_ROWS = "partitions p CROSS JOIN rows r NOT INDEXED ON r.part = p.id"


@lru_cache(maxsize=256)
def _select(schema: Schema, rows: str, where: str, packed: str = "p.packed") -> str:
    """Gives the partition's id and `packed`, then a Row, which is null if no plain row matches."""
    return f"""SELECT p.id, {packed}, {entry_columns(schema.spec.ordering)}, p.hash, r.exempt, r.written, r.expires,
            iif(r.recency IS NULL, NULL, p.last_n), r.shape, r.body, {schema.expired_sql}
        FROM partitions p LEFT JOIN rows r NOT INDEXED ON {rows} WHERE {where}"""


_HASH = 2 + Row.__struct_fields__.index("hash")
_POINT = (
    "r.part = p.id AND r.at = :at AND r.rest = :rest",
    "p.schema = :schema AND p.hash = :hash",
    f"iif(p.packed AND r.at IS NULL, {blocks.BODY_AROUND}, NULL)",
)


def find(session: Session, schema: Schema, address: Address, now_us: int) -> Row | None:
    """The stored row, expired or not."""
    hash, position = address
    at, rest = position
    found = session.one(
        _select(schema, *_POINT), {"schema": schema.id, "hash": hash, "at": at, "rest": rest, "now": now_us}
    )
    if found is None or found[2] is not None:
        return Row(*found[2:]) if found else None
    part, body = found[:2]
    stored = _waiting_row(session, part, position) if body is None else blocks.row_in(session, part, body, position)
    if stored is None:
        return None
    size = len(hash.encode()) + keys.text_bytes(at, rest) + len(stored[2])
    row = Row(at, rest, at, None, None, False, size, None, hash, 0, stored[0], None, None, *stored[1:], False, True)
    row.expired = _has_expired(session, schema, row, now_us)
    return row


def _waiting_row(session: Session, part: int, position: Position) -> tuple[int, int, bytes] | None:
    waiting = inbox.look(session)
    for piece in waiting.within(part, position, keys.after(position)) if waiting else ():
        return piece.plain_rows(session, "")[0][3:]
    return None


def _has_expired(session: Session, schema: Schema, packed: Row, now_us: int) -> bool:
    rules, spec = schema.rules, schema.rules.spec
    if spec.packs:
        return packed.at < rules.key_cutoff_us(packed.hash, now_us)
    # The policy has changed, and re-indexing has yet to unpack this row.
    stamp, deadline, _ = spec.expiry_of(packed.hash, packed.at, True, packed.written, None, fields(session, packed))
    return rules.is_expired(spec.class_and_cap(packed.hash)[0], stamp, deadline, now_us)


def plain_rows(session: Session, schema: Schema, part: int, span: Span, now_us: int) -> list[Row]:
    """Those between the span's two keys, expired or not. For a few rows it is much quicker than `scan`."""
    rows = "r.part = p.id AND (r.at, r.rest) >= (:low_at, :low_rest) AND (r.at, r.rest) < (:high_at, :high_rest)"
    sql = _select(schema, rows, "p.id = :part ORDER BY r.at, r.rest")
    found = session.all(sql, span.params(schema, now_us) | {"part": part})
    return [Row(*each[2:]) for each in found if each[2] is not None]


def unpacked(session: Session, schema: Schema, hash: str, piece: Packed, now_us: int) -> list[Row]:
    return as_rows(session, hash, piece, expired_marks(session, schema, hash, piece, now_us) or [False] * len(piece))


def as_rows(session: Session, hash: str, piece: Packed, expired: Sequence[bool]) -> list[Row]:
    return [
        Row(at, rest, at, None, None, False, size, None, hash, 0, written, None, None, shape, body, gone, True)
        for (at, rest, size, written, shape, body), gone in zip(piece.plain_rows(session, hash), expired, strict=True)
    ]


def expired_marks(session: Session, schema: Schema, hash: str, piece: Packed, now_us: int) -> Sequence[bool]:
    """For each row. Empty when none has expired."""
    rules, spec = schema.rules, schema.rules.spec
    if spec.packs:
        if piece.block.first_at >= (cutoff_us := rules.key_cutoff_us(hash, now_us)):
            return ()
        expired = piece.block.rows_before(session, (cutoff_us, b""))
        marks = [index < expired for index in piece.indexes]
    else:
        marks = [
            _has_expired(session, schema, row, now_us) for row in as_rows(session, hash, piece, [False] * len(piece))
        ]
    return marks if any(marks) else ()


def _packed(
    session: Session,
    schema: Schema,
    part: int,
    span: Span,
    now_us: int,
    include_expired: bool,
    waiting: Inbox | None,
    **options: Any,
) -> Iterator[Packed]:
    """The rows that are in blocks or in the inbox."""

    def within(low: Position, high: Position) -> Iterator[Packed]:
        stored = blocks.within(session, part, low, high, **options)
        if not (waiting and waiting.holds(part)):
            return stored
        if options.get("descending"):
            return chain(waiting.within(part, low, high, descending=True), stored)
        return chain(stored, waiting.within(part, low, high))

    hash = span.hash or ""
    cutoff = (schema.rules.key_cutoff_us(hash, now_us), b"")
    low = span.low if include_expired else max(span.low, cutoff)
    by_field = not (include_expired or schema.rules.spec.packs)
    if not (by_field or span.limits_written):
        # A group in which only some rows have expired is slow to read, so blocks are not joined across the cutoff.
        if options.get("join_rows") and not options["descending"] and low < cutoff < span.high:
            return chain(within(low, cutoff), within(cutoff, span.high))
        return within(low, span.high)

    def kept(piece: Packed) -> Packed:
        if span.limits_written:
            written = pick(piece.block.open(session).written, piece.indexes)
            piece = piece.where(span.written_since <= each < span.written_until for each in written)
        marks = expired_marks(session, schema, hash, piece, now_us) if by_field and piece else ()
        return piece.where(not expired for expired in marks) if marks else piece

    options["bodies"] = True
    return filter(None, map(kept, within(low, span.high)))


def _skip_below(schema: Schema) -> str | None:
    """SQL for the key cutoff of partition `p`, or 0 if it has rows that the cutoff does not apply to."""
    if not (schema.ready and schema.spec.ordering is BY_KEY and schema.rules.lifetimes_us):
        return None
    exempt = "p.undated OR EXISTS (SELECT 1 FROM pins WHERE schema = p.schema AND scope = 'row' AND hash = p.hash)"
    return f"iif({exempt}, 0, coalesce({schema.rules.below_sql(BY_KEY)}, 0))"


def pieces(
    session: Session,
    schema: Schema,
    span: Span,
    now_us: int,
    *,
    after: Address | None = None,
    descending: bool = False,
    include_expired: bool = False,
    **options: Any,
) -> Generator[tuple[str, Iterable[Row | Packed]], None, None]:
    """Each partition's hash with its rows, in key order. `options` are those of `blocks.within`."""
    direction, beyond = ("DESC", "<") if descending else ("ASC", ">")
    steps, waiting = [(span, "")], inbox.look(session)
    if waiting and (damaged := options.get("damaged")) is not None and after is None:
        damaged += [each.message for each in waiting.damaged() if each.label == schema.label]
    if after is not None:
        hash, position = after
        # The rest of the cursor's partition, then the later partitions: each is one seek.
        steps = [(span, f" AND p.hash {beyond} :after")]
        if span.hash in (None, hash):
            remainder = {"high": position} if descending else {"low": keys.after(position)}
            steps.insert(0, (span.narrowed(hash, **remainder), ""))
    order = f"ORDER BY p.hash {direction}, r.at {direction}, r.rest {direction}"
    for step, later in steps:
        rows = (
            step.rows_sql() if include_expired else f"{step.rows_sql(_skip_below(schema))} AND NOT {schema.expired_sql}"
        )
        params = step.params(schema, now_us) | {"after": after[0] if after else None}
        sql = _select(schema, rows, f"{step.partitions_sql()}{later} {order}")
        with closing(session.db.execute(sql, params)) as cursor:
            for (part, packed, hash), found in groupby(cursor, itemgetter(0, 1, _HASH)):
                plain = (Row(*each[2:]) for each in found if each[2] is not None)
                if not (packed or (waiting and waiting.holds(part))):
                    yield hash, plain
                    continue
                options["descending"] = descending
                own = step.narrowed(hash)
                in_blocks = _packed(session, schema, part, own, now_us, include_expired, waiting, **options)
                yield hash, blocks.interleave(session, plain, in_blocks, descending=descending)


def only_row(session: Session, schema: Schema, span: Span, now_us: int, options: Options) -> list[Row] | None:
    """The quick way to read a span of one key. None when `pieces` must be used."""
    if options.get("after") is None and (address := span.address):
        with suppress(blocks.DamagedBlock):
            row = find(session, schema, address, now_us)
            return [row] if row and (options.get("include_expired") or not row.expired) else []
    return None


def scan(
    session: Session, /, schema: Schema, span: Span, now_us: int, **options: Unpack[Options]
) -> Generator[Row, None, None]:
    """In key order. Close the iterator before the transaction ends."""
    if (rows := only_row(session, schema, span, now_us, options)) is not None:
        yield from rows
        return
    descending = options.get("descending")
    with closing(pieces(session, schema, span, now_us, bodies=True, **options)) as found:
        for hash, partition in found:
            for piece in partition:
                if isinstance(piece, Packed):
                    # The caller may want only one row, so the rest are not built until it asks for a second.
                    for part in (piece[-1:], piece[:-1]) if descending else (piece[:1], piece[1:]):
                        yield from (
                            unpacked(session, schema, hash, part, now_us)[:: -1 if descending else 1] if part else ()
                        )
                else:
                    yield piece


def count(session: Session, schema: Schema, span: Span, now_us: int) -> tuple[int, int]:
    """The rows stored in the span, and how many of them are expired."""
    if schema.ready and span == Span(span.hash):
        return summary.count_rows(session, schema, span.hash, now_us)
    params = span.params(schema, now_us)
    stored, expired = session.one(
        f"SELECT count(*), total({schema.expired_sql}) FROM {ALL_ROWS} WHERE {span.where()}", params
    )
    waiting = inbox.look(session)
    sql = f"SELECT id, hash, packed FROM partitions p WHERE {span.partitions_sql()} AND (packed OR :any_wait)"
    for part, hash, packed in session.all(sql, params | {"any_wait": waiting is not None}):
        if packed or (waiting and waiting.holds(part)):
            rows, live = (
                sum(map(len, _packed(session, schema, part, span.narrowed(hash), now_us, every, waiting, damaged=[])))
                for every in (True, False)
            )
            stored, expired = stored + rows, expired + rows - live
    return stored, int(expired)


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
            ends = (_end_time(session, schema, hash, now_us, last=last) for last in (False, True))
            yield PartitionSummary(hash, stored - expired, *ends)


def _end_time(session: Session, schema: Schema, hash: str, now_us: int, *, last: bool) -> int | None:
    with closing(pieces(session, schema, Span(hash, dated=True), now_us, descending=last, damaged=[])) as found:
        for _, partition in found:
            for piece in partition:
                return piece.position(session, -last)[0] if isinstance(piece, Packed) else piece.at
    return None


def whole_rows(session: Session, schema: Schema, hash: str, entries: list[Entry], now_us: int) -> list[Row]:
    return [row for entry in entries if (row := find(session, schema, (hash, (entry.at, entry.rest)), now_us))]
