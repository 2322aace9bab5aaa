"""Pausing and resuming the sweep."""

from node.api.policies import count_rows, sweep_blocked
from node.errors import Conflict
from node.retention import cadence, confirmation
from node.runtime import Node
from node.store import Reading, Schema, Writing
from node.wire import retention as wire


def pause(node: Node, request: wire.Pause) -> wire.Paused:
    """A pause waits for no other change, since it is what an operator reaches for in a hurry."""
    pauses = node.pauses
    with node.store.reading() as tx:
        schema = None if request.schema is None else tx.schema(request.schema)
        label, changed = schema.label if schema else None, _is_paused(tx, schema) != request.paused
        affected = [schema] if schema else [each for each in tx.expiring_schemas() if not each.paused]

    def overdue(tx: Reading) -> dict[str, wire.Impact]:
        now_us = node.guard.now_us()
        return {s.label: confirmation.shown(tx.overdue(tx.reload(s), now_us)) for s in affected if not s.info.system}

    impacts = count_rows(node, overdue) if changed and not request.paused else {}
    confirmation.require(request, impacts)

    def work(tx: Writing) -> bool:
        if not request.paused and node.pauses != pauses:
            raise Conflict("A pause came while this was counting rows, and the pause stands.", "Resume again.")
        node.pauses += request.paused
        if (was := _is_paused(tx, schema)) == request.paused:
            return False
        if schema:
            tx.update_schema(schema, paused=request.paused)
        else:
            tx.save_setting("paused", request.paused)
        action = "pause" if request.paused else "resume"
        tx.record_change(node.guard.now_us(), label, action, {"paused": was}, {"paused": request.paused})
        return True

    if not request.dry_run and (changed or request.paused):
        changed = node.store.write(work)
        for each in affected:
            node.state.wake(each.id, node.guard.now_us())
    with node.store.reading() as tx:
        blocked = sweep_blocked(node, tx, schema and tx.schema_by_id(schema.id))
    return wire.Paused(label, request.paused, changed, sum(each.rows_taken for each in impacts.values()), blocked)


def _is_paused(tx: Reading, schema: Schema | None) -> bool:
    return tx.reload(schema).paused if schema else cadence.node_paused(tx)
