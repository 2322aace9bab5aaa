"""What every way of writing rows to a schema needs."""

from collections.abc import Sized

from node.api.addresses import Locator, key_of
from node.api.row_checks import FieldChecker
from node.api.schemas import users_schema
from node.errors import TooLarge
from node.store.engine.session import Session
from node.store.rows.reads import Address
from node.store.rows.writes import RowWriter
from node.values import limits
from node.wire.base import Fields


class Writing:
    def __init__(self, session: Session, name: str, now_us: int) -> None:
        self.schema = schema = users_schema(session, name)
        self.rows = RowWriter(session, schema, now_us)
        self.locator = Locator(schema)
        self.checker = FieldChecker(schema)
        self.followed = schema.id in session.followed

    def announce(self, address: Address, fields: Fields, *, ephemeral: bool = False) -> None:
        """Followers hear of it once the transaction commits."""
        if self.followed:
            key = key_of(self.schema, address)
            event = {"event": "write", "key": key, "fields": fields, "ephemeral": ephemeral}
            self.rows.session.events.append((self.schema.id, key.hash or "", event))


def check_batch_size(rows: Sized) -> None:
    if len(rows) > limits.BATCH_ROWS:
        raise TooLarge(
            f"A batch holds at most {limits.BATCH_ROWS} rows, and this has {len(rows)}.", "Send it in parts."
        )
