"""Sweeping on request, and accepting a clock that has jumped."""

from collections import defaultdict

from msgspec import structs

from node.api.policies import count_rows
from node.errors import Conflict
from node.retention import cadence, confirmation, policy
from node.runtime import Node
from node.store import Reading, Scenario, Schema, Writing
from node.system.environment import KILL_SWITCH
from node.upkeep.self_check import SelfCheck
from node.values.times import format_time
from node.wire import retention as wire


def sweep(node: Node, request: wire.Sweep) -> wire.Swept:
    with node.store.reading() as tx:
        named = request.schema
        schemas = tx.expiring_schemas() if named is None else [tx.schema(named)]
    accepted = request.accept_clock and _accept_clock(node, request)
    if request.dry_run:
        outcomes = count_rows(node, lambda tx: _rehearse(node, tx, schemas, accepting_clock=accepted))
    else:
        outcomes = _run(node, schemas) if node.state.enabled else {}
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


def _run(node: Node, schemas: list[Schema]) -> dict[str, wire.SweptSchema]:
    """A rollup may be given overdue rows after its own turn has ended, so it then gets another."""
    outcomes = latest = node.sweeper.run_now(schemas)
    while filled := {each.policy.into for each in schemas if each.policy and latest[each.label].rows_reaped} - {None}:
        latest = defaultdict(wire.SweptSchema, node.sweeper.run_now([each for each in schemas if each.label in filled]))
        for label, outcome in latest.items():
            outcomes[label] = structs.replace(outcome, rows_reaped=outcomes[label].rows_reaped + outcome.rows_reaped)
    return outcomes


def _rehearse(node: Node, tx: Reading, schemas: list[Schema], *, accepting_clock: bool) -> dict[str, wire.SweptSchema]:
    outcomes = {}
    clock = node.guard.read().accepted() if accepting_clock else node.guard.read()
    for schema in (tx.reload(each) for each in schemas):
        block = cadence.blocked(node.state, cadence.node_paused(tx), schema)
        overdue = tx.overdue(schema, clock.sweep_us, past_grace=True)
        outcomes[schema.label] = wire.SweptSchema(
            overdue.rows_expired if clock.step_us else overdue.rows_taken,
            skipped=block.sentence if block and block is not cadence.UNDO_WINDOW else None,
            error=policy.unreadable(schema).message if schema.policy_error else None,
        )
    return outcomes


def _accept_clock(node: Node, given: wire.Confirmation) -> bool:
    """False when the clock was not in doubt."""
    with node.control:
        reading = node.guard.read()
        old_us, new_us = reading.sweep_us, reading.wall_us
        if reading.is_unset:
            raise reading.refusal("it cannot be accepted")
        if not reading.step_us:
            return False

        def impacts(tx: Reading) -> dict[str, wire.Impact]:
            schemas = [schema for schema in tx.expiring_schemas() if not schema.info.system]
            return {
                each.label: confirmation.shown(
                    tx.impact(each, Scenario(each.rules, old_us), Scenario(each.rules, new_us))
                )
                for each in schemas
            }

        confirmation.require(given, count_rows(node, impacts))

        def work(tx: Writing) -> None:
            times = ({"time": format_time(us)} for us in (reading.trusted_us, new_us))
            tx.record_change(new_us, None, "accept-clock", *times)
            tx.save_setting("clock", reading.accepted())

        if not given.dry_run:
            node.store.write(work)
            node.guard.start_from(reading.accepted())
        return True
