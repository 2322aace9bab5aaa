"""Truncating and dropping schemas, through the one erase path."""

from contextlib import closing
from itertools import islice

from node import activity
from node.api.schemas import users_schema
from node.errors import Conflict, command
from node.retention import confirmation
from node.runtime import Node
from node.store.catalog import audit, pins
from node.store.catalog import schemas as catalog
from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry import summary
from node.store.rows import counters, reads
from node.store.rows.erase import erase
from node.values import limits
from node.values.units import counted
from node.wire import schemas as wire

_BATCHES_A_COMMIT = 8


def truncate(node: Node, request: wire.Empty) -> wire.Emptied:
    return _empty(node, request, "truncate")


def drop(node: Node, request: wire.Empty) -> wire.Emptied:
    return _empty(node, request, "drop")


def _empty(node: Node, request: wire.Empty, action: str) -> wire.Emptied:
    with node.control:
        with node.store.reading() as session:
            schema = users_schema(session, request.schema)
            rows, pin_count = summary.stored_rows(session, schema), pins.count(session, schema)
        if pin_count:
            raise Conflict(
                f"{schema.label} has {counted(pin_count, 'pin')}, so its rows cannot all be erased.",
                command("schema-retention", "get", "--schema", schema.label),
                code="pinned",
            )
        if not request.confirm_expire_existing:
            also = ", then the schema and its policy" if action == "drop" else ""
            effect = f"erase all {counted(rows, 'row')} of {schema.label}{also}"
            raise confirmation.needed(effect, rows_taken=rows, rows_covered=rows)
        with activity.track(f"Erasing {schema.label}", rows) as progress:
            finished = False
            while not finished:
                erased, finished = node.store.write(lambda s: _erase_some(node, s, schema, action), durable=False)
                progress.done += erased
        # Also puts the erasures on disk.
        change = (schema.label, action, {"rows": progress.done, "policy": schema.policy}, None)
        node.store.write(lambda session: audit.record_change(session, node.guard.now_us(), *change))
    if action == "drop":
        node.followers.end(schema.id)
        node.state.schemas.pop(schema.id, None)
    return wire.Emptied(schema.label, progress.done)


def _erase_some(node: Node, session: Session, schema: Schema, action: str) -> tuple[int, bool]:
    """Short transactions keep the WAL small and let other schemas be written meanwhile."""
    schema, now_us, size = catalog.reload(session, schema), node.guard.now_us(), limits.ERASE_BATCH_KEYS
    with closing(reads.scan(session, schema, reads.Span(), now_us, include_expired=True)) as scan:
        rows = list(islice(scan, size * _BATCHES_A_COMMIT))
    for start in range(0, len(rows), size):
        erase(session, schema, rows[start : start + size], audit.USER, action, now_us)
    finished = len(rows) < size * _BATCHES_A_COMMIT
    if finished and action == "drop":
        counters.flush(session)
        audit.keep_totals_of_dropped(session, schema.id)
        catalog.remove(session, schema)
    return len(rows), finished
