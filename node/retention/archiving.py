"""A pass over a schema that has an archive: send a shipment, let the slices erase its rows, and send the next."""

import threading

from node.archive import shipping
from node.archive.shipping import Shipment
from node.destinations import open_destination
from node.errors import Unavailable, from_os_error
from node.retention.clock_guard import ClockReading
from node.retention.progress import Progress
from node.store import Due, Schema, Store, Writing
from node.system import environment
from node.system.home import Home
from node.values.policy import Settings
from node.values.units import DAY_US, SECOND_US


class Archiving:
    """Shipments are sent by another thread, so that a slow destination holds up no other policy."""

    def __init__(self, store: Store, home: Home, progress: Progress, policy: Settings) -> None:
        self.policy = policy
        self.idle = threading.Event()
        self._store, self._home, self._progress, self._address = store, home, progress, policy.archive or ""
        self._shipment: Shipment | None = None
        self._failure: Exception | None = None
        self._due_us: int | None = None  # when the shipment's rows were due; None is the present
        self._days: int | None = 1  # how much of a backlog the next shipment takes; None is all
        self._sent_any = False

    def only_archived(self, tx: Writing, schema: Schema, due: Due | None) -> Due | None:
        """Those of the due rows that are in the archive, which must now be erased. None when no more can be."""
        assert self._shipment
        archived = self._shipment.archived
        return archived.take(tx, schema, due) if due and archived.rows_taken < self._shipment.rows else None

    def has_shipped(self, schema: Schema, clock: ClockReading) -> bool:
        """If it has not, this starts a shipment. Ask again only when `idle` is set."""
        if self._failure:
            raise self._failure
        if self._shipment:
            return True
        self.idle.clear()
        threading.Thread(target=self._run, args=(schema, clock), name="archive", daemon=True).start()
        return False

    def scope(self, clock: ClockReading) -> tuple[int, bool]:
        """The time by which rows are chosen, and whether caps apply. They count rightly only at the present."""
        if self._due_us is None:
            return clock.sweep_us, not clock.step_us
        return min(self._due_us, clock.sweep_us), False

    def end_shipment(self, tx: Writing, schema: Schema, clock: ClockReading) -> bool:
        """For when the sweep has erased all that it can of the shipment. True when there is no call for another."""
        shipment, self._shipment = self._shipment, None
        assert shipment
        shipment.archived.forget_missing(tx, schema, clock.now_us)
        counters, erased_some = self._progress.counters, shipment.archived.rows_taken > 0
        if shipment.rows:
            counters.archived_row_bytes, self._sent_any = shipment.bytes // shipment.rows, True
        if self._due_us is None:
            if shipment.is_full and erased_some:
                return False
            if self._sent_any:
                counters.last_archive_us = clock.sweep_us
            return True
        if not erased_some:
            self._days = None
        elif self._days:
            fullness = max(shipment.rows / shipping.MOST_ROWS, shipment.bytes / shipping.MOST_BYTES)
            self._days = max(int(self._days * min(0.75 / fullness, 8)), 1)
        return False

    def _run(self, schema: Schema, clock: ClockReading) -> None:
        try:
            # A pass that was paused may have left a shipment on its way, and two must not carry the same rows.
            with self._progress.shipping:
                self._shipment = self._send(schema, clock)
        except OSError as error:
            # It is the destination's disk, so it must not pass for the home's being full.
            cause = from_os_error(error)
            self._failure = Unavailable(f"{self._address} failed: {cause.message}", cause.hint, code="storage_error")
        except Exception as error:
            self._failure = error
        finally:
            self.idle.set()

    def _send(self, schema: Schema, clock: ClockReading) -> Shipment:
        destination = open_destination(self._address, environment.s3_variables())
        shipment = Shipment(self._store, self._home, schema, destination)
        # A request that timed out may yet arrive. Choosing the same rows again gives its file the same name.
        due_us = shipment.check_receipts() or self._end_of_first_days(schema, clock.sweep_us)
        self._due_us = due_us if due_us < clock.sweep_us else None
        shipment.send(*self.scope(clock))
        return shipment

    def _end_of_first_days(self, schema: Schema, now_us: int) -> int:
        """The time at which just the oldest days of the backlog were due.

        The sweep goes a partition at a time. Taken that way, a long backlog would make a small file for every date in
        every shipment.
        """
        with self._store.reading() as tx:
            schema = tx.reload(schema)
            overdue = tx.oldest_overdue(schema, now_us)
        if not overdue or self._days is None:
            return now_us
        overdue_us, lifetime_us = max(overdue)
        kept_us = lifetime_us + (schema.rules.policy.grace_seconds or 0) * SECOND_US
        first_day = (now_us - overdue_us - kept_us) // DAY_US
        return (first_day + self._days) * DAY_US + kept_us
