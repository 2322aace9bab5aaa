"""What every way of writing rows to a schema needs."""

from collections.abc import Sized

from node.api.addresses import Locator
from node.api.row_checks import FieldChecker
from node.api.schemas import users_schema
from node.errors import TooLarge
from node.store import (
    Writing,
)
from node.values import limits


class Target:
    def __init__(self, tx: Writing, name: str, now_us: int) -> None:
        self.schema = schema = users_schema(tx, name)
        self.rows = tx.rows(schema, now_us)
        self.locator = Locator(schema)
        self.checker = FieldChecker(schema)


def check_batch_size(rows: Sized, most: int = limits.BATCH_ROWS) -> None:
    if len(rows) > most:
        raise TooLarge(f"A batch holds at most {most} rows, and this has {len(rows)}.", "Send it in parts.")
