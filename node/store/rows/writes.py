"""Writing rows."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any

from msgspec import Struct

from node.errors import Conflict, TooLarge, command
from node.store.catalog import audit
from node.store.catalog import schemas as catalog
from node.store.catalog.schemas import Schema
from node.store.engine.session import Event, Session, to_json
from node.store.rows import counters, keys, reads
from node.store.rows.counters import CounterChanges
from node.store.rows.erase import erase
from node.store.rows.orderings import BY_KEY, NEVER
from node.store.rows.reads import Address, Row
from node.store.rows.shapes import Layout, Shape, layout_for
from node.values import limits
from node.wire.base import Fields

# Its id, its tally, and the size of its hash.
_Partition = tuple[int, CounterChanges, int]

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

    A `put` that raises has changed nothing, so a caller may go on with its other rows.
    """

    def __init__(self, session: Session, schema: Schema, now_us: int) -> None:
        self._session = session
        self.schema = schema
        self._now_us = now_us
        self._partitions: dict[str, _Partition] = {}
        self._pending: dict[tuple[int, int, bytes], tuple[Any, ...]] = {}
        self._announced: list[tuple[Address, Fields, bool]] = []
        self._packers: dict[tuple[Any, ...], Layout] = session.cache.setdefault(("packers", schema.id), {})
        self._event: Event | None = None
        self._marks = schema.spec.marks
        self._by_key = schema.spec.ordering is BY_KEY
        key = schema.info.key
        self._hash_field = key.hash_field if schema.partitioned else None
        # A time field is kept as it was spelt, which its key is not.
        self._key_field = None if schema.info.time_series else key.range_field or key.hash_field

    def find(self, address: Address) -> Row | None:
        """The stored row, expired or not."""
        hash, (at, rest) = address
        partition = self._partitions.get(hash) or self._load(hash)
        if partition is None or at > partition[1].top:
            return None
        if (partition[0], at, rest) in self._pending:
            self._insert_pending()
        row = reads.find(self._session, self.schema, address, self._now_us)
        if row and row.recency is not None:  # an earlier write of this batch may have changed N
            row.last_n = partition[1].last_n or row.last_n
        return row

    def fields(self, row: Row) -> Fields:
        return reads.fields(self._session, row)

    def rows_in(self, span: reads.Span) -> list[Row]:
        """Those stored before the last flush, expired or not."""
        return list(reads.scan(self._session, self.schema, span, self._now_us, include_expired=True))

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
        hash_field, key_field = self._hash_field, self._key_field
        shape = (
            tuple(fields),
            hash_field if hash_field and type(fields[hash_field]) is str else None,
            key_field if key_field and type(fields[key_field]) is str else None,
        )
        packer = self._packers.get(shape) or self._new_packer(shape)
        body = packer.body(fields)
        size = len(body)
        if size > _SURELY_FITS_BYTES:
            _check_body(body, fields)

        dated = rest < keys.UNDATED
        stamp, deadline, undated = self._marks(hash, at, dated, written_us, own.expires_us, fields)
        part, changes, hash_bytes = self._partitions.get(hash) or self._load(hash) or self._create(hash)
        size += hash_bytes + keys.text_bytes(at, rest) + own.chunk_bytes
        values: tuple[Any, ...] = (part, at, rest, not dated, undated, size, written_us, packer.id, body)
        recency = None
        if own is not PLAIN or deadline is not None or not self._by_key:
            self._note(own, changes)
            if own.last_n:
                recency = at if dated else written_us
            values += (None if self._by_key else stamp, deadline, recency, own.chunk, own.expires_us)
        self._pending[part, at, rest] = values
        if old is not None:
            changes.remove(old)
        changes.add(stamp, deadline, recency is not None, undated, size)
        if at > changes.top:
            changes.top = at
        if not (expired := self.schema.rules.is_expired(changes.cls, stamp, deadline, self._now_us)):
            self.announce(address, fields)
        return expired

    def last_time(self, hash: str) -> int:
        """No row of the partition has a later time."""
        partition = self._partitions.get(hash) or self._load(hash)
        return partition[1].top if partition else -1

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
        rows = [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]
        for fields in rows:
            _check_body(to_json(fields).encode(), fields)
        positions = zip(times, rests or [b""] * len(times), strict=True)
        return sum(self.put((hash, p), f, w, None) for p, f, w in zip(positions, rows, written, strict=True))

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
        stamp, deadline, _ = self._marks(hash, at, keys.is_dated(rest), written_us, own.expires_us, fields)
        return self.schema.rules.is_expired(self.schema.spec.class_and_cap(hash)[0], stamp, deadline, self._now_us)

    def delete(self, row: Row, reason: str) -> None:
        self.require_unpinned(row)
        self._session.flush()
        erase(self._session, self.schema, [row], audit.USER, reason, self._now_us)
        self._session.flush()

    def require_unpinned(self, row: Row) -> None:
        if row.pinned_in(self.schema):
            options = self.schema.key(row.hash, row.key_text).options()
            raise Conflict(
                f"That row of {self.schema.label} is pinned, so nothing may erase or overwrite it.",
                command("schema-retention", "explain", "--schema", self.schema.label, *options),
                code="pinned",
            )

    def _flush(self) -> None:
        self._insert_pending()
        for _, changes, _ in self._partitions.values():
            changes.notice_ahead(self._now_us)
        self._partitions.clear()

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

    def _note(self, own: RowOptions, changes: CounterChanges) -> None:
        changes.last_n = own.last_n or changes.last_n
        if (own.expires_us or own.last_n) and not self.schema.own_lifetimes:
            self.schema = catalog.update(self._session, self.schema, own_lifetimes=True)
        if own.chunk:
            self._session.run("UPDATE chunk_files SET orphaned = 0 WHERE name = ?", (own.chunk,))
        if own.chunk and not self.schema.has_chunks:
            self.schema = catalog.update(self._session, self.schema, has_chunks=True)
        changes.schema = self.schema

    def _new_packer(self, shape: tuple[Any, ...]) -> Layout:
        if len("".join(shape[0]).encode()) > limits.ROW_BYTES:
            raise _row_too_large()
        if len(self._packers) > 1000:
            self._packers.clear()
        packer = self._packers[shape] = layout_for(self._session, self.schema.id, Shape(*shape))
        return packer

    def _load(self, hash: str) -> _Partition | None:
        found = self._session.one(
            "SELECT id, class, oldest, top FROM partitions WHERE schema = ? AND hash = ?",
            (self.schema.id, hash),
        )
        return None if found is None else self._remember(hash, *found)

    def _create(self, hash: str) -> _Partition:
        cls, cap = self.schema.spec.class_and_cap(hash)
        self._session.run(
            "INSERT INTO partitions (schema, class, hash, keep_last) VALUES (?, ?, ?, ?)",
            (self.schema.id, cls, hash, cap),
        )
        return self._remember(hash, self._session.db.last_insert_rowid(), cls, None, -1)

    def _remember(self, hash: str, part: int, cls: int, oldest: int | None, top: int) -> _Partition:
        changes = counters.of(self._session, self.schema, part, cls)
        changes.oldest = NEVER if oldest is None else oldest
        changes.top = top
        if not self._partitions:
            self._session.unwritten.append(self._flush)
        partition = self._partitions[hash] = (part, changes, len(hash.encode()))
        return partition


def _event_lines(schema: Schema, rows: list[tuple[Address, Fields, bool]]) -> Iterator[tuple[str, Fields]]:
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
    if body.count(b"[") + body.count(b"{") > limits.JSON_DEPTH:
        check_depth(fields)


def check_depth(fields: Fields) -> None:
    level: list[Any] = [fields]
    for _ in range(limits.JSON_DEPTH):
        inner = chain.from_iterable(item.values() if type(item) is dict else item for item in level)
        if not (level := [value for value in inner if type(value) in (dict, list)]):
            return
    raise limits.row_too_deep()
