"""The sweep's counters for each schema, which the store keeps without reading them."""

from node.store.engine.session import Session, to_json


def load(session: Session) -> dict[int, str]:
    return dict(session.all("SELECT schema, counters FROM sweep_counters"))


def save(session: Session, counters: dict[int, object]) -> None:
    session.run_many(
        "INSERT OR REPLACE INTO sweep_counters SELECT id, ?2 FROM schemas WHERE id = ?1",
        [(schema_id, to_json(values)) for schema_id, values in counters.items()],
    )
