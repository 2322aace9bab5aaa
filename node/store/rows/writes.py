"""Writing rows."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, islice, repeat
from typing import Any

import msgspec
from msgspec import Struct

from node.errors import Conflict, TooLarge, command
from node.store.catalog import audit
from node.store.catalog import schemas as catalog
from node.store.catalog.schemas import Schema
from node.store.engine.session import Event, Session, WrongErasure
from node.store.rows import blocks, erasings, keys, packing, partitions, reads
from node.store.rows.blocks import Packed
from node.store.rows.columns import Columns
from node.store.rows.erase import Due, erase
from node.store.rows.orderings import BY_KEY, NEVER
from node.store.rows.partitions import Entry, Partition
from node.store.rows.reads import Address, Row
from node.store.rows.shapes import WHOLE_OBJECT, Layout, Shape, layout_for
from node.values import limits
from node.values.units import format_size
from node.wire.base import Fields

_encode = msgspec.json.Encoder().encode

_SURELY_FITS_BYTES = 2 * limits.JSON_DEPTH
_ROWS_A_STATEMENT = 64
_KEY_COLUMNS = ("part", "at", "rest", "exempt", "undated", "size", "written", "shape", "body")
_ALL_COLUMNS = (*_KEY_COLUMNS, "stamp", "deadline", "recency", "chunk", "expires")


class RowOptions(Struct, frozen=True, gc=False):
    """What a row carries beyond its fields: a lifetime of its own, or a chunk file."""

    expires_us: int | None = None
    last_n: int | None = None
    chunk: str | None = None
    chunk_bytes: int = 0


PLAIN = RowOptions()


@cache
def _insert_sql(width: int, rows: int) -> str:
    values = ", ".join([f"({', '.join('?' * width)})"] * rows)
    return f"INSERT OR REPLACE INTO rows ({', '.join(_ALL_COLUMNS[:width])}) VALUES {values}"


class RowWriter:
    """Buffers writes to one schema within a transaction, which writes them out when it needs them.

    A write that raises has changed nothing, so a caller may go on with its other rows.
    """

    def __init__(self, session: Session, schema: Schema, now_us: int) -> None:
        self._session = session
        self.schema = schema
        self._now_us = now_us
        self._pending: dict[tuple[int, int, bytes], tuple[Any, ...]] = {}
        self._has_cut_blocks = False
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
        partition = partitions.get(self._session, self.schema, hash)
        if partition is None or at > partition.top:
            return None
        if (partition.id, at, rest) in self._pending:
            self._insert_pending()
            if self._has_cut_blocks:  # or a row that was overwritten would be both plain and packed
                self._has_cut_blocks = False
                self._session.flush()
        row = reads.find(self._session, self.schema, address, self._now_us)
        if row and row.recency is not None:  # an earlier write of this batch may have changed N
            row.last_n = partition.last_n or row.last_n
        return None if row and self._erasings and self._erase_if_doomed(row) else row

    def fields(self, row: Row) -> Fields:
        return reads.fields(self._session, row)

    def rows_in(self, span: reads.Span) -> list[Row]:
        """Those stored before the last flush, expired or not."""
        if self._erasings:
            self._session.flush()
        rows = list(reads.scan(self._session, self.schema, span, self._now_us, include_expired=True))
        return [row for row in rows if not self._erase_if_doomed(row)] if self._erasings else rows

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
        body = layout.body(fields)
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
        partition = partitions.get(self._session, self.schema, hash)
        return partition.top if partition else -1

    def append(
        self,
        hash: str,
        times: Sequence[int],
        rests: Sequence[bytes],
        written: Sequence[int],
        names: tuple[str, ...],
        columns: Sequence[Sequence[Any]],
    ) -> int:
        """Store new rows of one partition, given as a column for each name. Returns how many are already expired.

        The keys are dated, in order and not stored yet, and `rests` is empty if each is just its time. The rows have
        no lifetime of their own. If this raises, it has stored nothing, and `put` will tell which row is at fault.
        """
        schema, hash_field = self.schema, self._hash_field
        rows = _rows(hash, times, rests, names, columns)
        kinds = set(map(type, columns[names.index(hash_field)])) if hash_field else {str}
        shape = (names, hash_field if kinds == {str} else None, None)
        layout = self._layouts.get(shape) or self._new_layout(shape)
        is_usual = schema.info.time_series and schema.spec.packs and schema.ready and not self._erasings
        if is_usual and len(kinds) == 1 and layout.id != WHOLE_OBJECT:
            stored = [column for name, column in zip(names, columns, strict=True) if name in layout.stored]
            if self._pack(hash, times, rests, written, layout, stored) or self._add(
                hash, times, rests, written, layout, stored
            ):
                expired = bisect_left(times, schema.rules.key_cutoff_us(hash, self._now_us))
                self._session.events.append(Event(schema.id, _event_lines(schema, islice(rows, expired, None))))
                return expired
        checked = [(address, fields) for address, fields, _ in rows if self._encoded(address, fields)]
        return sum(self.put(*row, written_us, None) for row, written_us in zip(checked, written, strict=True))

    def _pack(
        self,
        hash: str,
        times: Sequence[int],
        rests: Sequence[bytes],
        written: Sequence[int],
        layout: Layout,
        stored: list[Sequence[Any]],
    ) -> bool:
        """Write the rows straight into blocks, if they are enough, come after all others, and are small and flat."""
        if len(times) < blocks.WORTH_PACKING_ROWS or times[0] <= self.last_time(hash):
            return False
        time_field = layout.stored.get(self.schema.info.time_field or "")
        columns = Columns.of(times, rests, written, layout.id, stored, time_field)
        if len(hash.encode()) + columns.most_row_bytes() > min(blocks.LARGEST_ROW_BYTES, self._max_bytes or NEVER):
            return False
        partition = self._changing(hash)
        if partition.cuts:
            self._session.flush()
            partition = self._changing(hash)
        packing.swap(self._session, partition, *packing.appended(self._session, partition, columns))
        return True

    def _add(
        self,
        hash: str,
        times: Sequence[int],
        rests: Sequence[bytes],
        written: Sequence[int],
        layout: Layout,
        stored: list[Sequence[Any]],
    ) -> bool:
        """Write the rows as plain ones, if they are small and flat."""
        bodies = list(map(_encode, zip(*stored, strict=True)))
        rests, hash_bytes = rests or [b""] * len(times), len(hash.encode())
        sizes = [
            hash_bytes + key + len(body) for key, body in zip(map(keys.text_bytes, times, rests), bodies, strict=True)
        ]
        largest = max(sizes)
        if largest > min(blocks.LARGEST_ROW_BYTES, self._max_bytes or NEVER) or (
            largest > _SURELY_FITS_BYTES and any(map(_may_be_too_deep, bodies))
        ):
            return False
        partition = self._changing(hash)
        partition.count_packable(times, sizes, 1)
        part, zeros = repeat(partition.id), repeat(0)
        values = zip(part, times, rests, zeros, zeros, sizes, written, repeat(layout.id), bodies)
        self._buffer().update(zip(zip(part, times, rests), values))  # noqa: B905
        return True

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

    def _changing(self, hash: str) -> Partition:
        session, schema = self._session, self.schema
        partition = partitions.get(session, schema, hash) or partitions.create(session, schema, hash)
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
            whole = len(rows) - len(rows) % _ROWS_A_STATEMENT
            if whole:
                starts = range(0, whole, _ROWS_A_STATEMENT)
                groups = (tuple(chain.from_iterable(rows[i : i + _ROWS_A_STATEMENT])) for i in starts)
                self._session.run_many(_insert_sql(width, _ROWS_A_STATEMENT), groups)
            self._session.run_many(_insert_sql(width, 1), rows[whole:])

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


def _rows(
    hash: str, times: Sequence[int], rests: Sequence[bytes], names: tuple[str, ...], columns: Sequence[Sequence[Any]]
) -> Iterator[tuple[Address, Fields, bool]]:
    for at, rest, *values in zip(times, rests or repeat(b""), *columns):  # noqa: B905
        yield (hash, (at, rest)), dict(zip(names, values, strict=True)), False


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
    if _may_be_too_deep(body):
        check_depth(fields)


def _may_be_too_deep(encoded: bytes) -> bool:
    return encoded.count(b"[") + encoded.count(b"{") > limits.JSON_DEPTH


def check_depth(fields: Fields) -> None:
    level: list[Any] = [fields]
    for _ in range(limits.JSON_DEPTH):
        inner = chain.from_iterable(item.values() if type(item) is dict else item for item in level)
        if not (level := [value for value in inner if type(value) in (dict, list)]):
            return
    raise limits.row_too_deep()
