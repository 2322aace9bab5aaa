"""Writing rows."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import Any

import msgspec
from msgspec import Struct

from node.errors import Conflict, TooLarge, command
from node.store.catalog import audit
from node.store.catalog import schemas as catalog
from node.store.catalog.schemas import Schema
from node.store.engine.session import Event, Session, WrongErasure
from node.store.rows import blocks, erasings, filing, inbox, inserts, keys, partitions, reads
from node.store.rows.appending import Appender, NewRows, may_be_too_deep
from node.store.rows.blocks import Packed
from node.store.rows.counters import Entry, Partition
from node.store.rows.erase import Due, erase
from node.store.rows.orderings import BY_KEY
from node.store.rows.reads import Address, Row
from node.store.rows.shapes import Layout, Shape, layout_for
from node.values import limits
from node.values.units import format_size
from node.wire.base import Fields

_encode = msgspec.json.Encoder().encode

_SURELY_FITS_BYTES = 2 * limits.JSON_DEPTH
_EXISTS = "SELECT 1 FROM rows WHERE part = ? AND at = ? AND rest = ?"
_KEY_COLUMNS = ("part", "at", "rest", "exempt", "undated", "size", "written", "shape", "body")
_ALL_COLUMNS = (*_KEY_COLUMNS, "stamp", "deadline", "recency", "chunk", "expires")


class RowOptions(Struct, frozen=True, gc=False):
    """What a row carries beyond its fields: a lifetime of its own, or a chunk file."""

    expires_us: int | None = None
    last_n: int | None = None
    chunk: str | None = None
    chunk_bytes: int = 0


PLAIN = RowOptions()


class RowWriter:
    """Buffers writes to one schema within a transaction, which writes them out when it needs them.

    A write that raises has changed nothing, so a caller may go on with its other rows.
    """

    def __init__(self, session: Session, schema: Schema, now_us: int) -> None:
        self._session = session
        self.schema = schema
        self._now_us = now_us
        self._pending: dict[tuple[int, int, bytes], tuple[Any, ...]] = {}
        self._has_cut_blocks = self._has_unflushed_blocks = self._missed = False
        self._announced: list[tuple[Address, Fields, bool]] = []
        self._layouts: dict[tuple[Any, ...], Layout] = session.cache.setdefault(("layouts", schema.id), {})
        self._event: Event | None = None
        self._expiry_of = schema.spec.expiry_of
        self._by_key = schema.spec.ordering is BY_KEY
        self._max_bytes = schema.rules.policy.max_bytes
        key = schema.info.key
        self._hash_field = key.hash_field if schema.partitioned else None
        # A time field is kept as it was spelt, which its key is not.
        self._key_field = None if schema.info.time_series else key.range_field or key.hash_field
        self._inbox = inbox.look(session) if schema.info.time_series else None
        self._erasings = erasings.under_way(session, schema)
        if any(each.action == "drop" for each in self._erasings):
            raise Conflict(
                f"{schema.label} is being dropped, so nothing was written.",
                f"If that was interrupted, finish it: {command('schema', 'drop', schema.label)}",
                code="being_dropped",
            )

    def find(self, address: Address) -> Row | None:
        """The stored row, expired or not."""
        hash, (at, rest) = address
        partition = self._partition(hash)
        if partition is None or at > partition.top:
            return None
        self._show_blocks()
        if (partition.id, at, rest) in self._pending:
            self._insert_pending()
            if self._has_cut_blocks:  # or a row that was overwritten would be both plain and packed
                self._has_cut_blocks = False
                self._session.flush()
        # Where keys tend to be new, asking only whether one is there saves most of the work.
        if self._missed and not partition.packed and not self._session.one(_EXISTS, (partition.id, at, rest)):
            return None
        row = reads.find(self._session, self.schema, address, self._now_us)
        self._missed = row is None
        return row if row and self._is_current(partition, row) else None

    def _is_current(self, partition: Partition, row: Row) -> bool:
        """Brings a stored row in line with this transaction. False if it has had to go."""
        if row.recency is not None:  # an earlier write of this batch may have changed N
            row.last_n = partition.last_n or row.last_n
        return not (self._erasings and self._erase_if_doomed(row))

    def fields(self, row: Row) -> Fields:
        return reads.fields(self._session, row)

    def rows_in(self, span: reads.Span) -> list[Row]:
        """Between two keys of one partition, expired or not. It may miss what `put` wrote since the last flush."""
        self._show_blocks()
        if self._erasings:
            self._session.flush()
        if (partition := self._partition(span.hash or "")) and not partition.packed:
            rows = reads.plain_rows(self._session, self.schema, partition.id, span, self._now_us)
        else:
            rows = list(reads.scan(self._session, self.schema, span, self._now_us, include_expired=True))
        return [row for row in rows if partition and self._is_current(partition, row)]

    def _show_blocks(self) -> None:
        """A read looks for blocks only in a partition whose stored counters say that it has some."""
        if self._has_unflushed_blocks:
            self._has_unflushed_blocks = False
            self._session.flush()

    def _erase_if_doomed(self, row: Row) -> bool:
        """A row that a truncate or delete has yet to reach goes now, so that no write builds on it or stands for it."""
        for erasing in self._erasings:
            if erasings.takes(self._session, self.schema, erasing, row):
                self.delete(row, erasing.action)
                erasing.rows += 1
                erasings.save(self._session, erasing)
                return True
        return False

    def put(self, address: Address, fields: Fields, written_us: int, old: Row | None, own: RowOptions = PLAIN) -> bool:
        """Replace `old`, which is what `find` gave. Returns whether the new row is already expired."""
        hash, (at, rest) = address
        if old is not None:
            self.require_unpinned(old)
            if old.chunk:
                raise Conflict(
                    "That row is the manifest of a chunk, and cannot be overwritten.",
                    "Delete it first, which also removes the chunk.",
                    code="chunk_manifest",
                )
        layout, body, size = self._encoded(address, fields, own.chunk_bytes)
        dated = rest < keys.UNDATED
        stamp, deadline, undated = self._expiry_of(hash, at, dated, written_us, own.expires_us, fields)
        partition = self._changing(hash)
        if old is not None and old.packed:
            partition.cut(self._packed(partition, old))
            self._has_cut_blocks = True
        elif old is not None:
            partition.count(old, -1)

        values: tuple[Any, ...] = (partition.id, at, rest, not dated, undated, size, written_us, layout.id, body)
        recency = None
        if own is not PLAIN or deadline is not None or not self._by_key:
            self._note(own, partition)
            if own.last_n:
                recency = at if dated else written_us
            values += (None if self._by_key else stamp, deadline, recency, own.chunk, own.expires_us)
        self._buffer()[partition.id, at, rest] = values
        partition.count(Entry(at, rest, stamp, deadline, recency, undated, size, own.chunk), 1)
        for erasing in self._erasings:
            erasings.spare(self._session, erasing, address)
        if not (expired := self.schema.rules.is_expired(partition.cls, stamp, deadline, self._now_us)):
            self.announce(address, fields)
        return expired

    def _encoded(self, address: Address, fields: Fields, chunk_bytes: int = 0) -> tuple[Layout, bytes, int]:
        """The row's layout, body and size. Raises if it may not be stored."""
        hash, position = address
        hash_field, key_field = self._hash_field, self._key_field
        shape = (
            tuple(fields),
            hash_field if hash_field and type(fields[hash_field]) is str else None,
            key_field if key_field and type(fields[key_field]) is str else None,
        )
        layout = self._layouts.get(shape) or self._new_layout(shape)
        body = _encode(layout.values(fields))
        if len(body) > _SURELY_FITS_BYTES:
            _check_body(body, fields)
        size = len(body) + len(hash.encode()) + keys.text_bytes(*position) + chunk_bytes
        if self._max_bytes and size > self._max_bytes:
            self._refuse_if_capped(hash, size)
        return layout, body, size

    def _refuse_if_capped(self, hash: str, size: int) -> None:
        schema = self.schema
        if schema.rules.spec.class_and_cap(hash)[0] in schema.rules.classes_in_scope:
            raise TooLarge(
                f"That row takes {size} bytes, and {schema.label} may hold only {format_size(self._max_bytes or 0)}.",
                f"Raise the cap: {command('schema-retention', 'set', '--schema', schema.label, '--max-bytes', 'SIZE')}",
            )

    def last_time(self, hash: str) -> int:
        """No row of the partition has a later time."""
        partition = self._partition(hash)
        return partition.top if partition else -1

    def deliver(self, rows: NewRows, written: range) -> bool:
        """Store all the rows in the inbox, or none. Nothing else may be written with this writer."""
        appender = self._appender(rows)
        if is_stored := appender is not None and appender.deliver(rows, written, self._inbox):
            lines = _event_lines(self.schema, _heard(rows, bytes(len(written))))
            self._session.events.append(Event(self.schema.id, lines))
        return is_stored

    def _appender(self, rows: NewRows) -> Appender | None:
        """None unless the rows can be stored in bulk."""
        schema = self.schema
        if not (schema.info.time_series and schema.spec.packs and schema.ready) or self._erasings:
            return None
        if max(map(len, map("".join, set(map(tuple, rows.dicts)) or [rows.names]))) > limits.ROW_BYTES // 4:
            return None
        return Appender(self._session, schema, self._now_us, self._layout_of)

    def append(self, rows: NewRows, written: Sequence[int]) -> tuple[Sequence[int], int]:
        """Store the rows whose times no stored row has, in bulk, as far as that is straightforward.

        Returns the places of the rows that are left for `put`, and how many of the others are already expired.
        """
        session, schema, everything = self._session, self.schema, range(len(written))
        if (appender := self._appender(rows)) is None:
            return everything, 0
        if self._pending:
            session.flush()
        if self._inbox:
            partitions.load(session, schema, rows.hashes)
            filing.file(session, self._inbox, [partitions.get(session, schema, hash) for hash in rows.hashes])
        left = appender.append(rows, written)
        self._has_unflushed_blocks |= appender.wrote_blocks
        unheard, expired = bytearray(left), 0
        for hash, start, stop in rows.spans() if min(rows.times) < schema.rules.latest_cutoff_us(self._now_us) else ():
            live = bisect_left(rows.times, schema.rules.key_cutoff_us(hash, self._now_us), start, stop)
            expired += left.count(0, start, live)
            unheard[start:live] = b"\1" * (live - start)
        session.events.append(Event(schema.id, _event_lines(schema, _heard(rows, unheard))))
        return list(compress(everything, left)) if 1 in left else (), expired

    def _layout_of(self, names: tuple[str, ...], hash_is_text: bool) -> Layout:
        shape = (names, self._hash_field if hash_is_text else None, None)
        return self._layouts.get(shape) or self._new_layout(shape)

    def announce(self, address: Address, fields: Fields, *, ephemeral: bool = False) -> None:
        """Followers hear of the row when the transaction commits. `put` does this for the rows that it stores."""
        events = self._session.events
        if not events or events[-1] is not self._event:
            self._announced = []
            self._event = Event(self.schema.id, _event_lines(self.schema, self._announced))
            events.append(self._event)
        self._announced.append((address, fields, ephemeral))

    def would_expire(self, address: Address, fields: Fields, written_us: int, own: RowOptions) -> bool:
        """What `put` would return."""
        hash, (at, rest) = address
        stamp, deadline, _ = self._expiry_of(hash, at, keys.is_dated(rest), written_us, own.expires_us, fields)
        return self.schema.rules.is_expired(self.schema.spec.class_and_cap(hash)[0], stamp, deadline, self._now_us)

    def delete(self, row: Row, reason: str) -> None:
        self.require_unpinned(row)
        self._session.flush()
        if self._inbox and self._inbox.holds(self._changing(row.hash).id):  # or the row's bytes could stay there
            filing.empty(self._session)
            self._inbox = None
        partition, due = self._changing(row.hash), Due(reason)
        due.take(partition, self._packed(partition, row) if row.packed else [row])
        erase(self._session, self.schema, due, audit.USER, self._now_us)

    def require_unpinned(self, row: Row) -> None:
        if row.pinned_in(self.schema):
            options = self.schema.key(row.hash, row.key_text).options()
            raise Conflict(
                f"That row of {self.schema.label} is pinned, so nothing may erase or overwrite it.",
                command("schema-retention", "explain", "--schema", self.schema.label, *options),
                code="pinned",
            )

    def _partition(self, hash: str) -> Partition | None:
        """With no row left in the inbox, so that nothing else here has to know of it."""
        partition = partitions.get(self._session, self.schema, hash)
        filing.file(self._session, self._inbox, [partition])
        return partition

    def _changing(self, hash: str) -> Partition:
        session, schema = self._session, self.schema
        partition = self._partition(hash) or partitions.create(session, schema, hash)
        return partitions.changing(session, schema, partition, self._now_us)

    def _packed(self, partition: Partition, row: Row) -> Packed:
        if (piece := blocks.find(self._session, partition.id, (row.at, row.rest))) is None:
            raise WrongErasure("a packed row is no longer in its block")
        return piece

    def _buffer(self) -> dict[tuple[int, int, bytes], tuple[Any, ...]]:
        if not self._pending:
            self._session.unwritten.append(self._insert_pending)
        return self._pending

    def _insert_pending(self) -> None:
        by_width: dict[int, list[tuple[Any, ...]]] = {}
        # In key order, each page is visited once.
        for key in sorted(self._pending):
            values = self._pending[key]
            by_width.setdefault(len(values), []).append(values)
        self._pending.clear()
        for width, rows in by_width.items():
            inserts.insert(self._session, _ALL_COLUMNS[:width], rows)

    def _note(self, own: RowOptions, partition: Partition) -> None:
        partition.last_n = own.last_n or partition.last_n
        if (own.expires_us or own.last_n) and not self.schema.own_lifetimes:
            self.schema = catalog.update(self._session, self.schema, own_lifetimes=True)
        if own.chunk:
            self._session.run("UPDATE chunk_files SET orphaned = 0 WHERE name = ?", (own.chunk,))
        if own.chunk and not self.schema.has_chunks:
            self.schema = catalog.update(self._session, self.schema, has_chunks=True)

    def _new_layout(self, shape: tuple[Any, ...]) -> Layout:
        if len("".join(shape[0]).encode()) > limits.ROW_BYTES:
            raise _row_too_large()
        if len(self._layouts) > 1000:
            self._layouts.clear()
        layout = self._layouts[shape] = layout_for(self._session, self.schema.id, Shape(*shape))
        return layout


def _heard(rows: NewRows, unheard: bytes | bytearray) -> Iterator[tuple[Address, Fields, bool]]:
    for address, fields, is_unheard in zip(rows.addresses(), rows.fields(), unheard, strict=True):
        if not is_unheard:
            yield address, fields, False


def _event_lines(schema: Schema, rows: Iterable[tuple[Address, Fields, bool]]) -> Iterator[tuple[str, Fields]]:
    for (hash, position), fields, ephemeral in rows:
        key = schema.key(hash, keys.key_text(*position))
        yield key.hash or "", {"event": "write", "key": key, "fields": fields, "ephemeral": ephemeral}


def _row_too_large() -> TooLarge:
    return TooLarge(
        f"A row may hold at most {limits.ROW_BYTES} bytes.",
        "Split it, or store raw samples with `chunk put`.",
    )


def _check_body(body: bytes, fields: Fields) -> None:
    if len(body) > limits.ROW_BYTES:
        raise _row_too_large()
    if may_be_too_deep(body):
        check_depth(fields)


def check_depth(fields: Fields) -> None:
    level: list[Any] = [fields]
    for _ in range(limits.JSON_DEPTH):
        inner = chain.from_iterable(item.values() if type(item) is dict else item for item in level)
        if not (level := [value for value in inner if type(value) in (dict, list)]):
            return
    raise limits.row_too_deep()
