"""Bringing a schema's index in line with its policy, with progress."""

from node import activity
from node.store import Schema, Store


def finish(store: Store, schema: Schema, now_us: int) -> None:
    with store.reading() as tx:
        rows = tx.stored_rows(schema)
    with activity.track(f"Indexing {schema.label}", rows) as progress:
        store.reindex(schema.id, now_us, lambda done: setattr(progress, "done", done))
