"""Pinning rows, and explaining why one stays or goes."""

from contextlib import nullcontext

from node.api import addresses
from node.api.policies import commit_change, count_rows
from node.api.schemas import users_schema
from node.errors import Conflict, Invalid, NotFound, TooLarge, command
from node.retention import cadence, confirmation, explain
from node.retention.clock_guard import ClockReading
from node.retention.report import shown_pin
from node.runtime import Node, View
from node.store import (
    Pin,
    PinTarget,
    Reading,
    Rules,
    Scenario,
    Schema,
    Span,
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


def _span(schema: Schema, key: Key, target: PinTarget) -> Span:
    """A time means every row that has it, and a key as the node writes it means that row alone."""
    if (
        target.scope == "row"
        and schema.info.time_series
        and not keys.is_dated(keys.series_position(key.range or "")[1])
    ):
        return addresses.rows_of_time((target.hash, schema.position(target.key)))
    return target.span(schema)


def _pins_in(tx: Reading, schema: Schema, target: PinTarget, span: Span, now_us: int) -> dict[PinTarget, Pin | None]:
    """Each thing that the request names, with the pin that it has."""
    targets = [target]
    if target.scope == "row":
        targets = [
            PinTarget("row", row.hash, row.key_text) for row in tx.scan(schema, span, now_us, include_expired=True)
        ]
    return {each: tx.find_pin(schema, each) for each in targets}


def pin(node: Node, request: wire.SetPin) -> wire.Pinned:
    if len(request.reason or "") > limits.KEY_BYTES:
        raise TooLarge(f"A reason has at most {limits.KEY_BYTES} characters.", "Shorten it.")
    with node.store.reading() as tx:
        schema = users_schema(tx, request.schema)
    # A new pin can only save rows, so it need not wait for another change to be counted.
    with node.state.standing_back([schema.id]), nullcontext() if request.pinned else node.control:
        with node.store.reading() as tx:
            schema, now_us = tx.reload(schema), node.guard.now_us()
            target = _target(schema, request.key)
            span = _span(schema, request.key, target)
            before = _pins_in(tx, schema, target, span, now_us)
            rows, expired = tx.count(schema, span, now_us)
            if request.pinned and target.scope == "row" and not rows:
                raise _no_row(schema)
        impact = wire.Impact(rows_visible_again=expired) if request.pinned else wire.Impact()
        if any(before.values()) and not request.pinned:
            impact = count_rows(node, lambda tx: _unpin_impact(tx, tx.reload(schema), target, span, node.guard.read()))
        elif not request.pinned:
            _require_no_wider_pin(schema, target)
        confirmation.require(request, {schema.label: impact})
        changed = any(_changes(request, pin) for pin in before.values())
        pin_again = command("schema-retention", "pin", "--schema", schema.label, *request.key.options())

        def work(tx: Writing) -> None:
            _store_pins(tx, tx.reload(schema), target, span, request, now_us)
            if impact.rows_taken and not request.confirm_expire_existing:
                node.state.undo_windows.open(tx, schema, schema.policy, pin_again, node.guard.now_us())

        if changed and not request.dry_run:
            commit_change(node, [schema], work)
            if request.pinned:
                node.state.undo_windows.undone(schema, pin_again)
    undo = None if request.pinned else node.state.undo_windows.shown(schema, node.guard.read())
    return wire.Pinned(schema.label, target.public_key(schema), request.pinned, changed, rows, impact, undo)


def _changes(request: wire.SetPin, pin: Pin | None) -> bool:
    return (pin is not None) != request.pinned or bool(pin and request.reason not in (None, pin.reason))


def _unpin_impact(tx: Reading, schema: Schema, target: PinTarget, span: Span, clock: ClockReading) -> wire.Impact:
    rules = Rules(schema.layout, schema.policy, target.lifted_from(schema.pins))
    unpins_row = target.scope == "row"
    return confirmation.of_change(
        clock, lambda at_us: tx.impact(schema, Scenario(schema.rules, at_us), Scenario(rules, at_us, unpins_row), span)
    )


def _require_no_wider_pin(schema: Schema, target: PinTarget) -> None:
    if schema.pins.cover(target.hash):
        options = [] if schema.pins.whole else ["--hash", target.hash]
        raise Conflict(
            f"That has no pin of its own: the whole {'partition' if options else 'schema'} is pinned.",
            command("schema-retention", "unpin", "--schema", schema.label, *options),
            code="pinned",
        )


def _store_pins(tx: Writing, schema: Schema, target: PinTarget, span: Span, request: wire.SetPin, now_us: int) -> None:
    if not (pins := _pins_in(tx, schema, target, span, now_us)):
        raise _no_row(schema)
    if request.pinned and target.scope == "partition" and len(schema.pins.partitions) >= limits.NAMED_PARTITIONS:
        raise TooLarge(f"At most {limits.NAMED_PARTITIONS} partitions can be pinned.", "Pin the whole schema.")
    changing = [each for each, pin in pins.items() if _changes(request, pin)]
    for each in changing:
        if request.pinned:
            tx.add_pin(schema, each, request.reason, now_us)
        else:
            tx.remove_pin(schema, each, now_us)
    for each in changing[:1]:  # the rows of one time share an entry
        shown = (pin and shown_pin(pin) for pin in (pins[each], tx.find_pin(schema, each)))
        tx.record_change(now_us, schema.label, "pin" if request.pinned else "unpin", *shown)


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
