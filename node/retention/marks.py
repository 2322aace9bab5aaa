"""Bringing a schema's stored marks in line with its policy, with progress."""

from node import activity
from node.store import catalog, remark, summary
from node.store.store import Store


def bring_in_line(store: Store, schema_id: int, now_us: int) -> None:
    """Reads go on; writes wait."""
    with store.transaction() as session:
        schema = catalog.get(session, schema_id)
        if schema is None or schema.ready:
            return
        with activity.track(f"Indexing {schema.label}", summary.stored_rows(session, schema)) as progress:
            for done in remark.steps(session, schema, now_us):
                progress.done = done
                store.commit_and_go_on(session)
