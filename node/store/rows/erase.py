"""The one erase path. Nothing else deletes from `rows`."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from node.store.catalog import audit
from node.store.catalog.schemas import Schema
from node.store.engine.session import Event, Session
from node.store.rows import counters
from node.store.rows.counters import Entry
from node.store.rows.orderings import PINNED_ROW
from node.values import limits
from node.wire.base import Fields


class KeyRange(Struct, gc=False):
    """The `count` dated, unpinned rows of a partition from `low` through the position (`at`, `rest`).

    Only for rows that add nothing else to the side tables: no deadline, recency, chunk or counted bytes.
    """

    part: int
    cls: int
    hash: str
    low: int
    at: int
    rest: bytes
    count: int


Batch = Sequence[KeyRange | Entry]

ERASE_RUN = "DELETE FROM rows WHERE part = ? AND at >= ? AND (at, rest) <= (?, ?) AND exempt = 0"
ERASE_KEY = f"DELETE FROM rows WHERE part = ? AND at = ? AND rest = ? AND exempt < {PINNED_ROW}"


class WrongErasure(RuntimeError):
    """The rows erased were not the rows chosen. Raising it rolls the transaction back."""


def erase(session: Session, schema: Schema, batch: Batch, caller: str, reason: str, now_us: int) -> int:
    """Erase one batch and audit it, in the caller's transaction. Returns the number of rows."""
    chosen = 0
    runs, keys, files = [], [], []
    for item in batch:
        if schema.pins.cover(item.hash):
            raise WrongErasure(f"a batch of {schema.label} reached into a pin")
        changes = counters.of(session, schema, item.part, item.cls)
        if isinstance(item, KeyRange):
            runs.append((item.part, item.low, item.at, item.rest))
            chosen += item.count
            changes.rows -= item.count
            changes.ranked -= item.count
            changes.lost_rows = True
        else:
            keys.append((item.part, item.at, item.rest))
            chosen += 1
            changes.remove(item)
            if item.chunk:
                files.append((item.chunk,))

    db = session.db
    before = db.total_changes()
    if runs:
        db.executemany(ERASE_RUN, runs)
    if keys:
        db.executemany(ERASE_KEY, keys)
    erased = db.total_changes() - before
    if erased != chosen or erased > limits.ERASE_BATCH_KEYS:
        raise WrongErasure(f"a batch of {schema.label} chose {chosen} rows but matched {erased}")

    if files:
        db.executemany("UPDATE chunk_files SET orphaned = 1 WHERE name = ?", files)
    audit.record_erasures(session, schema.id, [audit.Erasure(now_us, schema.label, caller, erased, reason)])
    session.events.append(Event(schema.id, _event_lines(batch, reason)))
    return erased


def _event_lines(batch: Batch, reason: str) -> Iterator[tuple[str, Fields]]:
    counts: Counter[str] = Counter()
    for item in batch:
        counts[item.hash] += item.count if isinstance(item, KeyRange) else 1
    for hash, count in counts.items():
        yield hash, {"event": "erase", "count": count, "reason": reason}
