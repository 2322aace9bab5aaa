"""Re-indexing, erasing by request, filing and packing. Each goes in slices, so that writers barely wait."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from math import inf
from time import perf_counter, sleep

from node import activity
from node.errors import Conflict, DiskFull
from node.retention import cadence
from node.retention.clock_guard import ClockGuard
from node.retention.progress import SweepState
from node.retention.throttle import Throttle
from node.store import Erasing, Reading, Schema, Store, Writing

# A step rewrites or erases about one large row at most, so this bounds the bytes of a slice.
_MOST_STEPS = 4
# Packed rows are small, and packing needs long slices to keep up with a bulk load.
_MOST_PACKING_STEPS = 64


class LongJobs:
    def __init__(self, store: Store, guard: ClockGuard, state: SweepState) -> None:
        self._store, self._guard, self._state = store, guard, state
        # The self-check works a fraction of a second at a time, and must remember meanwhile that others are writing.
        self._chore_throttle = Throttle(store, is_heavy=True)

    def reindex(self, schema: Schema) -> None:
        """Returns when the schema's index suits its policy."""
        with self._store.reading() as tx:
            rows = tx.stored_rows(schema)
        with activity.track(f"Indexing {schema.label}", rows) as progress:

            def step(tx: Writing, now_us: int) -> bool:
                if (current := tx.schema_by_id(schema.id)) is None or current.ready:
                    return False
                progress.done = min(progress.done + self._reindex_step(tx, current, now_us), rows)
                return True

            self._run(step)

    def erase(self, schema: Schema, rows: int, start: Callable[[], int]) -> int:
        """Carry out the erasing that `start` stores and numbers. Returns how many rows it took."""
        with self._state.standing_back([schema.id]):
            self.empty_inbox_of([schema.label])
            id = start()
            with activity.track(f"Erasing {schema.label}", rows) as progress:

                def step(tx: Writing, now_us: int) -> bool:
                    current = tx.reload(schema)
                    if (erasing := next((e for e in tx.erasings_under_way(current) if e.id == id), None)) is None:
                        raise Conflict(f"{schema.label} was replaced while its rows were being erased.", "Try again.")
                    tx.erase_step(current, erasing, now_us, disk_is_full=self._store.full)
                    progress.done = erasing.rows
                    return not erasing.finished

                self._run(step)
        self._store.write(lambda tx: None)  # slices are not synced, and this is
        return progress.done

    def resume(self, seconds: float) -> bool:
        """Work on what a crash or an upgrade left unfinished. True when there is more."""
        with self._store.reading() as tx:
            waiting = [schema for schema in tx.schemas_with_unfinished_work() if self._next_step(tx, schema)]
        more, failure = False, None
        for schema in waiting:
            try:
                more = more or self._run(partial(self._step_if_there, schema.id), seconds)
            except (Conflict, DiskFull) as error:  # the other schemas must not wait for a damaged block, or for room
                failure = error
        if failure and not more:
            raise failure
        return more

    def _step_if_there(self, schema_id: int, tx: Writing, now_us: int) -> bool:
        return (schema := tx.schema_by_id(schema_id)) is not None and self.step(tx, schema, now_us)

    def step(self, tx: Writing, schema: Schema, now_us: int) -> bool:
        """One step of the schema's unfinished work. False when none may be done now."""
        work = self._next_step(tx, schema)
        if isinstance(work, Erasing):
            tx.erase_step(schema, work, now_us, disk_is_full=self._store.full)
        elif work:
            self._reindex_step(tx, schema, now_us)
        return bool(work)

    def _reindex_step(self, tx: Writing, schema: Schema, now_us: int) -> int:
        """Unpacking can fill the disk, so it stops while there is still room to change the policy back."""
        if tx.inbox_has_rows_of([schema.label]):
            self._store.require_spare_room()
        size = sum(tx.page_bytes())
        rows = tx.reindex_step(schema, now_us)
        if sum(tx.page_bytes()) > size and not schema.rules.spec.packs:  # going back to packed rows makes room
            self._store.require_spare_room(self._store.wal_bytes())
        return rows

    def _next_step(self, tx: Reading, schema: Schema) -> Erasing | bool:
        """An erasing whose command has gone goes on only when the sweep could, so that a pause stops it."""
        if self._state.stands_back(schema.id):
            return False
        if schema.erasing and self._state.enabled and not (schema.paused or cadence.node_paused(tx)):
            return tx.erasings_under_way(schema)[0]
        return not schema.ready

    def empty_inbox(self, seconds: float = inf) -> bool:
        """True when there is more."""

        def step(tx: Writing, now_us: int) -> bool:
            self._store.require_spare_room()
            return tx.filing_step()

        return self._run(step, seconds, _MOST_PACKING_STEPS)

    def empty_inbox_if_due(self, seconds: float = inf, more_rows: int = 0) -> bool:
        """`more_rows` are about to come."""
        with self._store.reading() as tx:
            is_due = tx.inbox_is_due(
                self._guard.now_us(), more_rows, is_short_of_room=not self._store.has_room_for_inbox()
            )
        return is_due and self.empty_inbox(seconds)

    def empty_inbox_of(self, names: Iterable[str]) -> None:
        """Before a change to these schemas that would otherwise do this in one long transaction."""
        with self._store.reading() as tx:
            has_rows = tx.inbox_has_rows_of(names)
        if has_rows:
            with suppress(DiskFull):  # the change may need none of it, and may be just what frees the disk
                self.empty_inbox()

    def shred(self, seconds: float) -> bool:
        """Finish overwriting what a pass that was cut short has erased. True when there is more."""
        with self._store.reading() as tx:
            if tx.schema_to_shred() is None:
                return False
        return self._run(lambda tx, _: tx.shredding_step(tx.schema_to_shred(), disk_is_full=self._store.full), seconds)

    def pack(self, seconds: float) -> bool:
        """True when there is more."""
        with self._store.reading() as tx:
            if not tx.rows_to_pack():
                return False
        return self._run(Writing.pack_step, seconds, _MOST_PACKING_STEPS)

    def _run(self, step: Callable[[Writing, int], bool], seconds: float = inf, most_steps: int = _MOST_STEPS) -> bool:
        """Repeats the step until it returns False, or the time is up. True in the latter case."""
        throttle = self._chore_throttle if seconds < inf else Throttle(self._store, is_heavy=True)
        has_failed, end = False, perf_counter() + seconds
        while (asked_at := perf_counter()) < end:
            try:
                with self._store.writing() as tx:
                    throttle.begin_slice(asked_at)
                    now_us = self._guard.now_us()
                    for _ in range(1 if self._store.full else most_steps):
                        if not (more := step(tx, now_us)) or throttle.should_stop():
                            break
                has_failed = False
            except DiskFull:  # the first failure frees the WAL and the reserve
                if has_failed:
                    raise
                has_failed = True
                continue
            if not more:
                return False
            throttle.end_slice()
            if rest_secs := throttle.rest_secs():
                sleep(rest_secs)
        return True
