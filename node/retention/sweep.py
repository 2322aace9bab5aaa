"""The sweep. A pass lasts until no schema has anything left to erase, and there is only ever one.

It goes in rounds. In each, every schema in the pass gets one slice, which is one short transaction, so that a large
backlog delays neither the other schemas nor the writers.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from node import activity
from node.config import Config
from node.errors import NodeError
from node.retention import cadence, gathering
from node.retention.clock_guard import ClockGuard, ClockReading
from node.retention.progress import SweepState
from node.retention.slices import Job, Slicer
from node.store import Schema, Store
from node.system.fair_lock import FairLock
from node.system.home import Home
from node.values.units import SECOND_US
from node.wire.retention import SweptSchema

# During a pass, other schemas are checked this often, and join it if they have fallen due.
_LOOK_FOR_DUE_US = SECOND_US // 20
# A wait for a delete rate is taken in steps, so that a pause or a new policy need not wait as long.
_LONGEST_WAIT_SECS = 0.05


class Sweeper:
    def __init__(
        self, store: Store, home: Home, guard: ClockGuard, state: SweepState, config: Config, log: logging.Logger
    ) -> None:
        self.config = config
        self._store = store
        self._guard = guard
        self._state = state
        self._log = log
        self._slicer = Slicer(store, home, guard, state, log)
        self._round_lock = FairLock()
        self._jobs: dict[int, Job] = {}
        self._pass_found_work: bool | None = None  # None while no user's schema has had a slice in this pass
        self._last_look = (-1, 0)  # `state.wakings` and the time, when the due schemas were last looked for

    @property
    def in_flight(self) -> bool:
        return bool(self._jobs)

    def run_due(self, seconds: float) -> bool:
        """Work on what is due, for one round or about this long. True when the pass is not finished."""
        end = perf_counter() + seconds
        self._last_look = (-1, 0)
        while self._state.enabled:
            with self._round_lock:
                self._admit_due()
                self._round()
            if not self._jobs or perf_counter() >= end:
                break
        return self.in_flight

    def run_now(self, schemas: list[Schema]) -> dict[str, SweptSchema]:
        """Sweep these to the end without waiting for anything. If a pass is running, they join it."""
        with self._round_lock:
            with self._store.reading() as tx:
                for schema in schemas:
                    self._end_undo_window(schema, cadence.node_paused(tx), None)
            jobs = [self._admit(schema) for schema in schemas]
            for job in jobs:
                job.start_again()
                job.asked_for = True
        with activity.track("Erasing rows") as progress:
            while not all(job.done for job in jobs):
                with self._round_lock:
                    self._round()
                progress.done = sum(job.outcome.rows_reaped for job in jobs)
        return {job.schema.label: job.outcome for job in jobs}

    @contextmanager
    def between_passes(self) -> Iterator[None]:
        """End the running pass, and start no other until the block is left."""
        with self._round_lock:
            for job in list(self._jobs.values()):
                self._end(job)
            yield

    def _admit_due(self) -> None:
        """Add to the pass each schema that is due."""
        state, clock = self._state, self._guard.read()
        now_us, (wakings, looked_us) = clock.sweep_us, self._last_look
        if wakings == state.wakings and 0 <= now_us - looked_us < _LOOK_FOR_DUE_US:
            return
        self._last_look = (state.wakings, now_us)
        with self._store.reading() as tx:
            schemas, paused = tx.expiring_schemas(), cadence.node_paused(tx)
        held_by_backup = False
        for schema in schemas:
            self._end_undo_window(schema, paused, clock)
            if cadence.due_us(schema, state.schemas[schema.id], self.config, now_us) <= now_us:
                block = cadence.blocked(state, paused, schema)
                if block is None and schema.id not in self._jobs and not self._lets_rows_gather(schema, clock):
                    self._admit(schema)
                held_by_backup |= block is cadence.BACKUP and not schema.info.system
        state.counters.skipped_backup += held_by_backup and not self._jobs

    def _lets_rows_gather(self, schema: Schema, clock: ClockReading) -> bool:
        """True when rows are overdue but not yet worth a pass. The next look is then arranged."""
        progress, now_us = self._state.schemas[schema.id], clock.sweep_us
        urgent = progress.woken_us is not None or progress.counters.failures_in_a_row or self._store.full
        if urgent or cadence.pace(schema.policy, self.config).schedule:
            return False
        try:
            with self._store.reading() as tx:
                late_us = gathering.lateness_us(tx, tx.reload(schema), progress, clock)
        except NodeError:  # the pass will meet the same fault, and fail alone
            return False
        if late_us is None or late_us >= 0:
            return False
        progress.gathering_seen_us, progress.next_look_us = now_us, now_us + min(-late_us, cadence.cadence_us(schema))
        return True

    def _end_undo_window(self, schema: Schema, paused: bool, clock: ClockReading | None) -> None:
        """With no `clock`, it ends early. It stays while something else stops the sweep, so that `undo` still works."""
        state = self._state
        if cadence.blocked(state, paused, schema) is cadence.UNDO_WINDOW and state.undo_windows.close(schema, clock):
            state.wake(schema.id, self._guard.now_us())

    def _admit(self, schema: Schema) -> Job:
        if schema.id not in self._jobs:
            self._jobs[schema.id] = Job(schema, self._store)
            self._state.schemas[schema.id].running = True
        return self._jobs[schema.id]

    def _round(self) -> None:
        if not self._jobs:
            return
        jobs = list(self._jobs.values())
        wait_secs = min([self._slice(job) for job in jobs])
        self._state.counters.skipped_backup += any(job.outcome.skipped == cadence.BACKUP.sentence for job in jobs)
        if not self._jobs:
            if self._pass_found_work is not None:
                self._state.counters.passes += 1
                self._state.counters.settled = not self._pass_found_work
            self._pass_found_work = None
        elif wait_secs and (awaited := next((job.awaited for job in jobs if job.awaited), None)):
            awaited.wait(min(wait_secs, _LONGEST_WAIT_SECS))
            self._store.require_running()
        elif wait_secs:
            self._guard.clock.wait(self._store.stopping, min(wait_secs, _LONGEST_WAIT_SECS))

    def _slice(self, job: Job) -> float:
        wait_secs = self._slicer.take(job, self.config)
        if job.done:
            self._end(job)
        return wait_secs

    def _end(self, job: Job) -> None:
        job.done = True
        del self._jobs[job.schema.id]
        self._state.schemas[job.schema.id].running = False
        outcome = job.outcome
        if not job.schema.info.system and (outcome.rows_reaped or not outcome.skipped):
            self._pass_found_work = bool(self._pass_found_work or outcome.rows_reaped or outcome.error)
        if outcome.rows_reaped:
            self._log.info(
                "swept %r: rows_reaped=%d batches=%d exclusive_hold_us=%d%s",
                job.schema.label,
                outcome.rows_reaped,
                job.batches,
                job.hold_us,
                f"; stopped because {outcome.skipped}" if outcome.skipped else "",
            )
