"""What every way of writing rows to a schema needs."""

from collections.abc import Sized

from node.api.addresses import Locator
from node.api.row_checks import FieldChecker
from node.api.schemas import users_schema
from node.errors import TooLarge
from node.retention.clock_guard import ClockReading
from node.store import PLAIN, Address, Row, RowOptions, Writing
from node.values import limits


class Target:
    def __init__(self, tx: Writing, name: str, clock: ClockReading) -> None:
        self.schema = schema = users_schema(tx, name)
        self.rows = tx.rows(schema, clock.now_us)
        self.locator = Locator(schema)
        self.checker = FieldChecker(schema)
        self._tx = tx
        self._clock = clock
        self._time_is_suspect = clock.is_lost or clock.jump_us > 0

    def require_date(self, own: RowOptions = PLAIN, *, timed_now: bool = False) -> None:
        """Refuse a row that a wrong write time would cut short, or would rank above later rows under a cap."""
        if not self._time_is_suspect:
            return
        rules = self.schema.rules
        ages_from_now = timed_now or rules.spec.age_from == "written"
        if self._clock.is_lost and (ages_from_now or own.expires_us or own.last_n):
            raise self._clock.refusal("the node cannot date this row")
        if own.last_n or (ages_from_now and (rules.policy.keep_last or rules.policy.max_bytes)):
            raise self._clock.refusal("the node cannot tell this row's place under its cap")

    def require_verdict(self, address: Address, old: Row | None) -> None:
        """For a write that treats an expired row as absent: refuse it if only one of the two clocks says so."""
        if self._clock.step_us and old and old.expired:
            earlier = self._tx.find(self.schema, address, self._clock.sweep_us)
            if earlier and not earlier.expired:
                raise self._clock.refusal("the node cannot tell whether the stored row has expired")


def check_batch_size(rows: Sized, most: int = limits.BATCH_ROWS) -> None:
    if len(rows) > most:
        raise TooLarge(f"A batch holds at most {most} rows, and this has {len(rows)}.", "Send it in parts.")
