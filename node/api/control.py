"""The operator's hand on the sweep: pause, pin, explain, and sweep now."""

from node import activity, limits
from node.api import addresses
from node.api.policies import commit_change, sweep_blocked
from node.api.schemas import users_schema
from node.environment import KILL_SWITCH
from node.errors import Conflict, Invalid, NotFound, TooLarge, command
from node.retention import cadence, consent, explain, policy
from node.retention.clock_guard import Reading
from node.runtime import Node, View
from node.self_check import SelfCheck
from node.store import audit, catalog, keys, pins, reads
from node.store.catalog import Schema
from node.store.pins import Target
from node.store.rules import Rules
from node.store.session import Session
from node.store.survey import Outlook
from node.times import format_time
from node.wire import retention as wire
from node.wire.base import Key


def pause(node: Node, request: wire.Pause) -> wire.Paused:
    """A pause waits for no other change, since it is what an operator reaches for in a hurry."""
    with node.store.reading() as session:
        schema = None if request.schema is None else catalog.resolve(session, request.schema)
        label = schema.label if schema else None
        was = schema.paused if schema else cadence.node_paused(session)
        affected = [schema] if schema else [each for each in catalog.expiring(session) if not each.paused]
        impacts = {}
        if was and not request.paused:
            with activity.track("Counting rows"):
                now_us = node.guard.now_us()
                impacts = {s.label: consent.overdue(session, s, now_us) for s in affected if not s.info.system}
    consent.require(request, impacts)

    def work(session: Session) -> None:
        if schema:
            catalog.update(session, schema, paused=request.paused)
        else:
            session.save_setting("paused", request.paused)
        action = "pause" if request.paused else "resume"
        audit.record_change(session, node.guard.now_us(), label, action, {"paused": was}, {"paused": request.paused})

    if was != request.paused and not request.dry_run:
        node.store.write(work)
        for each in affected:
            node.state.wake(each.id, node.guard.now_us())
    with node.store.reading() as session:
        blocked = sweep_blocked(node, session, schema and catalog.get(session, schema.id))
    overdue = sum(impact.rows_taken for impact in impacts.values())
    return wire.Paused(label, request.paused, was != request.paused, overdue, blocked)


def _target(schema: Schema, key: Key) -> Target:
    if "" in (key.hash, key.range):
        raise Invalid("An empty --hash or --range names nothing.", "Leave both out to mean the whole schema.")
    if key == Key():
        return Target("schema")
    if schema.partitioned and key.range is None:
        return Target("partition", addresses.partition_of(schema, key.hash))
    hash, position = addresses.address_of(schema, key)
    return Target("row", hash, keys.key_text(*position))


def pin(node: Node, request: wire.SetPin) -> wire.Pinned:
    if len(request.reason or "") > limits.KEY_BYTES:
        raise TooLarge(f"A reason has at most {limits.KEY_BYTES} characters.", "Shorten it.")
    with node.store.reading() as session:
        schema = users_schema(session, request.schema)
    with node.state.standing_back([schema.id]), node.control:
        with node.store.reading() as session:
            schema, now_us = catalog.again(session, schema), node.guard.now_us()
            target = _target(schema, request.key)
            before = pins.find(session, schema, target)
            rows, expired = reads.count(session, schema, target.span(schema), now_us)
            if request.pinned and target.scope == "row" and not rows:
                raise _no_row(schema)
            impact = wire.Impact(rows_visible_again=expired) if request.pinned else wire.Impact()
            if before and not request.pinned:
                impact = _unpin_impact(session, schema, target, now_us)
            elif not request.pinned:
                _require_no_wider_pin(session, schema, target)
        consent.require(request, {schema.label: impact})
        changed = (before is not None) != request.pinned or bool(before and request.reason not in (None, before.reason))
        if changed and not request.dry_run:
            commit_change(node, [schema], lambda s: _store_pin(s, schema, target, request, before, now_us))
    return wire.Pinned(schema.label, target.public_key(schema), request.pinned, changed, rows, impact)


def _unpin_impact(session: Session, schema: Schema, target: Target, now_us: int) -> wire.Impact:
    rules = Rules(schema.layout, schema.policy, target.lifted_from(schema.pins))
    after = Outlook(rules, now_us, unpins_row=target.scope == "row")
    with activity.track("Counting rows"):
        return consent.impact(session, schema, Outlook(schema.rules, now_us), after, target.span(schema))


def _require_no_wider_pin(session: Session, schema: Schema, target: Target) -> None:
    if schema.pins.cover(target.hash):
        options = [] if schema.pins.whole else ["--hash", target.hash]
        raise Conflict(
            f"That has no pin of its own: the whole {'partition' if options else 'schema'} is pinned.",
            command("schema-retention", "unpin", "--schema", schema.label, *options),
            code="pinned",
        )


def _store_pin(
    session: Session,
    schema: Schema,
    target: Target,
    request: wire.SetPin,
    before: wire.Pin | None,
    now_us: int,
) -> None:
    schema = catalog.again(session, schema)
    if not request.pinned:
        pins.remove(session, schema, target, now_us)
    elif target.scope == "row" and not reads.find(session, schema, (target.hash, schema.position(target.key)), now_us):
        raise _no_row(schema)
    elif target.scope == "partition" and len(schema.pins.partitions) >= limits.NAMED_PARTITIONS:
        raise TooLarge(f"At most {limits.NAMED_PARTITIONS} partitions can be pinned.", "Pin the whole schema.")
    else:
        pins.add(session, schema, target, request.reason, now_us)
    action = "pin" if request.pinned else "unpin"
    audit.record_change(session, now_us, schema.label, action, before, pins.find(session, schema, target))


def _no_row(schema: Schema) -> NotFound:
    return NotFound(
        f"{schema.label} has no such row: it was never written, or has been erased.",
        command("query", "--schema", schema.label, "--include-expired"),
    )


def explain_row(view: View, request: wire.Explain) -> wire.Explanation:
    with view.store.reading() as session:
        schema, now_us = catalog.resolve(session, request.schema), view.guard.now_us()
        if (row := reads.find(session, schema, addresses.address_of(schema, request.key), now_us)) is None:
            raise _no_row(schema)
        block = cadence.blocked(view.state, cadence.node_paused(session), schema)
        return explain.explain(session, schema, row, now_us, block)


def sweep(node: Node, request: wire.Sweep) -> wire.Swept:
    with node.store.reading() as session:
        named = request.schema
        schemas = catalog.expiring(session) if named is None else [catalog.resolve(session, named)]
    accepted = request.accept_clock and _accept_clock(node, request)
    if request.dry_run:
        outcomes = _rehearse(node, schemas, accepting_clock=accepted)
    else:
        outcomes = node.sweeper.run_now(schemas) if node.state.enabled else {}
        if not node.daemon:
            SelfCheck(node).upkeep()
        if not node.state.enabled:
            raise Conflict(
                f"No pass was run, because {cadence.KILLED.sentence}. It skipped: "
                f"{', '.join(schema.label for schema in schemas if not schema.info.system) or 'no policies'}.",
                f"Unset {KILL_SWITCH}{', and restart the node' if node.daemon else ''}.",
                code="sweep_disabled",
            )
    for schema in schemas:
        if schema.info.system and named is None and not outcomes[schema.label].error:
            del outcomes[schema.label]
    rows = sum(each.rows_reaped for each in outcomes.values())
    whole = not any(each.error or each.skipped for each in outcomes.values())
    in_doubt = not accepted and node.guard.read().step_us != 0
    return wire.Swept(rows, outcomes, request.dry_run, accepted, in_doubt, ok=whole)


def _rehearse(node: Node, schemas: list[Schema], *, accepting_clock: bool) -> dict[str, wire.SweptSchema]:
    outcomes = {}
    now_us = node.guard.clock.wall_us() if accepting_clock else node.guard.now_us()
    with node.store.reading() as session, activity.track("Counting rows"):
        for schema in (catalog.again(session, each) for each in schemas):
            block = cadence.blocked(node.state, cadence.node_paused(session), schema)
            outcomes[schema.label] = wire.SweptSchema(
                consent.overdue(session, schema, now_us, past_grace=True).rows_taken,
                skipped=block.sentence if block else None,
                error=policy.unreadable(schema).message if schema.policy_error else None,
            )
    return outcomes


def _accept_clock(node: Node, given: wire.Consent) -> bool:
    """False when the clock was not in doubt."""
    with node.control:
        reading, old_us = node.guard.read(), node.guard.now_us()
        if not reading.step_us:
            return False
        new_us = reading.trusted_us + reading.step_us
        with node.store.reading() as session, activity.track("Counting rows"):
            schemas = [schema for schema in catalog.expiring(session) if not schema.info.system]
            impacts = {
                each.label: consent.impact(session, each, Outlook(each.rules, old_us), Outlook(each.rules, new_us))
                for each in schemas
            }
        consent.require(given, impacts)

        def work(session: Session) -> None:
            times = ({"time": format_time(us)} for us in (reading.trusted_us, new_us))
            audit.record_change(session, new_us, None, "accept-clock", *times)
            session.save_setting("clock", Reading(new_us))

        if not given.dry_run:
            node.store.write(work)
            node.guard.start_from(None)
        return True
