"""Truncating and dropping schemas, through the one erase path."""

from contextlib import closing
from itertools import islice

from node import activity
from node.api.schemas import users_schema
from node.errors import Conflict, command
from node.retention import confirmation
from node.runtime import Node
from node.store import (
    USER,
    Schema,
    Span,
    Writing,
)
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
        with node.store.reading() as tx:
            schema = users_schema(tx, request.schema)
            rows, pin_count = tx.stored_rows(schema), tx.pin_count(schema)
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
        node.store.write(lambda tx: tx.record_change(node.guard.now_us(), *change))
    if action == "drop":
        node.state.schemas.pop(schema.id, None)
    return wire.Emptied(schema.label, progress.done)


def _erase_some(node: Node, tx: Writing, schema: Schema, action: str) -> tuple[int, bool]:
    """Short transactions keep the WAL small and let other schemas be written meanwhile."""
    schema, now_us, size = tx.reload(schema), node.guard.now_us(), limits.ERASE_BATCH_KEYS
    with closing(tx.scan(schema, Span(), now_us, include_expired=True)) as scan:
        rows = list(islice(scan, size * _BATCHES_A_COMMIT))
    for start in range(0, len(rows), size):
        tx.erase(schema, rows[start : start + size], USER, action, now_us)
    finished = len(rows) < size * _BATCHES_A_COMMIT
    if finished and action == "drop":
        tx.remove_schema(schema)
    return len(rows), finished
