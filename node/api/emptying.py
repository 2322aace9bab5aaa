"""Truncating and dropping schemas."""

from collections.abc import Callable

from node.api.schemas import users_schema
from node.errors import Conflict, command
from node.retention import confirmation
from node.runtime import Node
from node.store import Erasing, Reading, Schema, Span, Writing
from node.values.units import counted
from node.wire import schemas as wire


def truncate(node: Node, request: wire.Empty) -> wire.Emptied:
    return _empty(node, request, "truncate")


def drop(node: Node, request: wire.Empty) -> wire.Emptied:
    return _empty(node, request, "drop")


def _empty(node: Node, request: wire.Empty, action: str) -> wire.Emptied:
    with node.store.reading() as tx:
        schema = users_schema(tx, request.schema)
        rows = tx.stored_rows(schema)
        _require_no_pins(tx, schema)
    if not request.confirm_expire_existing:
        also = ", then the schema and its policy" if action == "drop" else ""
        effect = f"erase all {counted(rows, 'row')} of {schema.label}{also}"
        raise confirmation.needed(effect, rows_taken=rows, rows_covered=rows)
    erasing = Erasing(action, Span(), {"policy": schema.policy and schema.policy.stored()})
    erased = erase(node, schema, erasing, rows, _require_no_pins)
    if action == "drop":
        with node.store.reading() as tx:
            if remaining := tx.schema_by_id(schema.id):  # a pin that came meanwhile has kept rows
                _require_no_pins(tx, remaining)
        node.state.schemas.pop(schema.id, None)
    return wire.Emptied(schema.label, erased)


def erase(node: Node, schema: Schema, erasing: Erasing, rows: int, check: Callable[[Reading, Schema], None]) -> int:
    """`check` runs in the transaction that begins the erasing, and may refuse it."""

    def start(tx: Writing) -> int:
        check(tx, current := tx.reload(schema))
        return tx.start_erasing(current, erasing)

    return node.long_jobs.erase(schema, rows, lambda: node.store.write(start, durable=False))


def _require_no_pins(tx: Reading, schema: Schema) -> None:
    if pin_count := tx.pin_count(schema):
        raise Conflict(
            f"{schema.label} has {counted(pin_count, 'pin')}, so its rows cannot all be erased.",
            command("schema-retention", "get", "--schema", schema.label),
            code="pinned",
        )
