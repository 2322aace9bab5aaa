"""Pausing and resuming the sweep."""

from node import activity
from node.api.policies import sweep_blocked
from node.errors import Conflict
from node.retention import cadence, confirmation
from node.runtime import Node
from node.store.catalog import audit
from node.store.catalog import schemas as catalog
from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.wire import retention as wire


def pause(node: Node, request: wire.Pause) -> wire.Paused:
    """A pause waits for no other change, since it is what an operator reaches for in a hurry."""
    pauses = node.pauses
    with node.store.reading() as session:
        schema = None if request.schema is None else catalog.resolve(session, request.schema)
        label, changed = schema.label if schema else None, _is_paused(session, schema) != request.paused
        affected = [schema] if schema else [each for each in catalog.expiring(session) if not each.paused]
        impacts = {}
        if changed and not request.paused:
            with activity.track("Counting rows"):
                now_us = node.guard.now_us()
                impacts = {s.label: confirmation.overdue(session, s, now_us) for s in affected if not s.info.system}
    confirmation.require(request, impacts)

    def work(session: Session) -> bool:
        if not request.paused and node.pauses != pauses:
            raise Conflict("A pause came while this was counting rows, and the pause stands.", "Resume again.")
        node.pauses += request.paused
        if (was := _is_paused(session, schema)) == request.paused:
            return False
        if schema:
            catalog.update(session, schema, paused=request.paused)
        else:
            session.save_setting("paused", request.paused)
        action = "pause" if request.paused else "resume"
        audit.record_change(session, node.guard.now_us(), label, action, {"paused": was}, {"paused": request.paused})
        return True

    if not request.dry_run and (changed or request.paused):
        changed = node.store.write(work)
        for each in affected:
            node.state.wake(each.id, node.guard.now_us())
    with node.store.reading() as session:
        blocked = sweep_blocked(node, session, schema and catalog.get(session, schema.id))
    return wire.Paused(label, request.paused, changed, sum(each.rows_taken for each in impacts.values()), blocked)


def _is_paused(session: Session, schema: Schema | None) -> bool:
    return catalog.reload(session, schema).paused if schema else cadence.node_paused(session)
