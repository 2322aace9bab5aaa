"""Pinning rows, and explaining why one stays or goes."""

from node.api import addresses
from node.api.policies import commit_change, count_rows
from node.api.schemas import users_schema
from node.errors import Conflict, Invalid, NotFound, TooLarge, command
from node.retention import cadence, confirmation, explain
from node.retention.report import shown_pin
from node.runtime import Node, View
from node.store import (
    Pin,
    PinTarget,
    Reading,
    Rules,
    Scenario,
    Schema,
    Writing,
    keys,
)
from node.values import limits
from node.wire import retention as wire
from node.wire.base import Key


def _target(schema: Schema, key: Key) -> PinTarget:
    if "" in (key.hash, key.range):
        raise Invalid("An empty --hash or --range names nothing.", "Leave both out to mean the whole schema.")
    if key == Key():
        return PinTarget("schema")
    if schema.partitioned and key.range is None:
        return PinTarget("partition", addresses.partition_of(schema, key.hash))
    hash, position = addresses.address_of(schema, key)
    return PinTarget("row", hash, keys.key_text(*position))


def pin(node: Node, request: wire.SetPin) -> wire.Pinned:
    if len(request.reason or "") > limits.KEY_BYTES:
        raise TooLarge(f"A reason has at most {limits.KEY_BYTES} characters.", "Shorten it.")
    with node.store.reading() as tx:
        schema = users_schema(tx, request.schema)
    with node.state.standing_back([schema.id]), node.control:
        with node.store.reading() as tx:
            schema, now_us = tx.reload(schema), node.guard.now_us()
            target = _target(schema, request.key)
            before = tx.find_pin(schema, target)
            rows, expired = tx.count(schema, target.span(schema), now_us)
            if request.pinned and target.scope == "row" and not rows:
                raise _no_row(schema)
        impact = wire.Impact(rows_visible_again=expired) if request.pinned else wire.Impact()
        if before and not request.pinned:
            impact = count_rows(node, lambda tx: _unpin_impact(tx, tx.reload(schema), target, now_us))
        elif not request.pinned:
            _require_no_wider_pin(schema, target)
        confirmation.require(request, {schema.label: impact})
        changed = (before is not None) != request.pinned or bool(before and request.reason not in (None, before.reason))
        if changed and not request.dry_run:
            commit_change(node, [schema], lambda s: _store_pin(s, schema, target, request, before, now_us))
    return wire.Pinned(schema.label, target.public_key(schema), request.pinned, changed, rows, impact)


def _unpin_impact(tx: Reading, schema: Schema, target: PinTarget, now_us: int) -> wire.Impact:
    rules = Rules(schema.layout, schema.policy, target.lifted_from(schema.pins))
    after = Scenario(rules, now_us, unpins_row=target.scope == "row")
    return confirmation.shown(tx.impact(schema, Scenario(schema.rules, now_us), after, target.span(schema)))


def _require_no_wider_pin(schema: Schema, target: PinTarget) -> None:
    if schema.pins.cover(target.hash):
        options = [] if schema.pins.whole else ["--hash", target.hash]
        raise Conflict(
            f"That has no pin of its own: the whole {'partition' if options else 'schema'} is pinned.",
            command("schema-retention", "unpin", "--schema", schema.label, *options),
            code="pinned",
        )


def _store_pin(
    tx: Writing,
    schema: Schema,
    target: PinTarget,
    request: wire.SetPin,
    before: Pin | None,
    now_us: int,
) -> None:
    schema = tx.reload(schema)
    if not request.pinned:
        tx.remove_pin(schema, target, now_us)
    elif target.scope == "row" and not tx.find(schema, (target.hash, schema.position(target.key)), now_us):
        raise _no_row(schema)
    elif target.scope == "partition" and len(schema.pins.partitions) >= limits.NAMED_PARTITIONS:
        raise TooLarge(f"At most {limits.NAMED_PARTITIONS} partitions can be pinned.", "Pin the whole schema.")
    else:
        tx.add_pin(schema, target, request.reason, now_us)
    action = "pin" if request.pinned else "unpin"
    tx.record_change(
        now_us, schema.label, action, *(pin and shown_pin(pin) for pin in (before, tx.find_pin(schema, target)))
    )


def _no_row(schema: Schema) -> NotFound:
    return NotFound(
        f"{schema.label} has no such row: it was never written, or has been erased.",
        command("query", "--schema", schema.label, "--include-expired"),
    )


def explain_row(view: View, request: wire.Explain) -> wire.Explanation:
    with view.store.reading() as tx:
        schema, now_us = tx.schema(request.schema), view.guard.now_us()
        if (row := tx.find(schema, addresses.address_of(schema, request.key), now_us)) is None:
            raise _no_row(schema)
        block = cadence.blocked(view.state, cadence.node_paused(tx), schema)
        return explain.explain(tx, schema, row, now_us, block)
