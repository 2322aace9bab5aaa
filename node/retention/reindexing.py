"""Bringing a schema's stored marks in line with its policy, with progress."""

from node import activity
from node.store.catalog import schemas as catalog
from node.store.engine.writer import Store
from node.store.expiry import reindex, summary


def finish(store: Store, schema_id: int, now_us: int) -> None:
    """Reads go on; writes wait."""
    with store.transaction() as session:
        schema = catalog.get(session, schema_id)
        if schema is None or schema.ready:
            return
        with activity.track(f"Indexing {schema.label}", summary.stored_rows(session, schema)) as progress:
            for done in reindex.steps(session, schema, now_us):
                progress.done = done
                store.commit_and_go_on(session)
