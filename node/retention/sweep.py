"""The sweep: one pass at a time, in which each schema takes a short turn each round."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from time import perf_counter, sleep

from node import activity
from node.config import Config
from node.errors import DiskFull, NodeError, Stopping
from node.retention import cadence, marks, pacing, policy
from node.retention.clock_guard import ClockGuard
from node.retention.counters import SweepState
from node.schedule import check_schedule
from node.store import audit, catalog
from node.store.catalog import Schema
from node.store.erase import erase
from node.store.selectors import CapWalk, Selector
from node.store.session import Session
from node.store.store import Store
from node.store.write_lock import WriteLock
from node.units import SECOND_US
from node.wire.retention import SweptSchema

_LOOK_FOR_DUE_US = SECOND_US // 20
_LONGEST_WAIT_SECS = 0.05
_STAND_BACK_SECS = 0.005


class _Job:
    """One schema's part in a pass."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.outcome = SweptSchema()
        self.done = False
        self.walk = CapWalk()
        self.batches = self.hold_us = 0
        self.erasing_share = 0.5
        # Set once the disk has filled: one batch of this many keys to a commit.
        self.cramped_keys: int | None = None


class Sweeper:
    def __init__(self, store: Store, guard: ClockGuard, state: SweepState, config: Config, log: logging.Logger) -> None:
        self.config = config
        self._store = store
        self._guard = guard
        self._state = state
        self._log = log
        self._courtesy = pacing.Courtesy(store)
        self._round_lock = WriteLock()
        self._jobs: dict[int, _Job] = {}
        self._pass_rows: int | None = None  # None while no user's schema has had a turn in this pass
        self._looked = (-1, 0)

    @property
    def in_flight(self) -> bool:
        return bool(self._jobs)

    def run_due(self, seconds: float) -> bool:
        """Work on what is due, for one round or about this long. True when the pass is not finished."""
        end = perf_counter() + seconds
        self._looked = (-1, 0)
        while self._state.enabled:
            with self._round_lock:
                self._admit_due()
                self._round()
            if not self._jobs or perf_counter() >= end:
                break
        return self.in_flight

    def run_now(self, schemas: list[Schema]) -> dict[str, SweptSchema]:
        """Sweep these to the end, whatever their schedules, as part of the pass that is running if one is."""
        with self._round_lock:
            jobs = [self._admit(schema) for schema in schemas]
            for job in jobs:
                job.walk = CapWalk()
        with activity.track("Erasing rows") as progress:
            while not all(job.done for job in jobs):
                with self._round_lock:
                    self._round()
                progress.done = sum(job.outcome.rows_reaped for job in jobs)
        return {job.schema.label: job.outcome for job in jobs}

    @contextmanager
    def between_passes(self) -> Iterator[None]:
        """End the running pass, and start none."""
        with self._round_lock:
            for job in list(self._jobs.values()):
                self._end(job)
            yield

    def _admit_due(self) -> None:
        state, now_us = self._state, self._guard.now_us()
        wakings, looked_us = self._looked
        if wakings == state.wakings and 0 <= now_us - looked_us < _LOOK_FOR_DUE_US:
            return
        self._looked = (state.wakings, now_us)
        with self._store.reading() as session:
            schemas, paused = catalog.expiring(session), cadence.node_paused(session)
        held_by_backup = False
        for schema in schemas:
            if cadence.due_us(schema, state.schemas[schema.id], self.config, now_us) <= now_us:
                if (block := cadence.blocked(state, paused, schema)) is None:
                    self._admit(schema)
                held_by_backup |= block is cadence.BACKUP and not schema.info.system
        state.counters.skipped_backup += held_by_backup and not self._jobs

    def _admit(self, schema: Schema) -> _Job:
        if schema.id not in self._jobs:
            self._jobs[schema.id] = _Job(schema)
            self._state.schemas[schema.id].running = True
        return self._jobs[schema.id]

    def _round(self) -> None:
        if not self._jobs:
            return
        jobs = list(self._jobs.values())
        wait_secs = min([self._turn(job) for job in jobs])
        self._state.counters.skipped_backup += any(job.outcome.skipped == cadence.BACKUP.sentence for job in jobs)
        if not self._jobs:
            if self._pass_rows is not None:
                self._state.counters.passes += 1
                self._state.counters.settled = self._pass_rows == 0
            self._pass_rows = None
        elif wait_secs:
            self._guard.clock.wait(self._store.stopping, min(wait_secs, _LONGEST_WAIT_SECS))

    def _turn(self, job: _Job) -> float:
        """Returns how long the job must wait before its next turn. A failure ends this job alone."""
        if self._state.changing[job.schema.id]:
            return _STAND_BACK_SECS
        try:
            self._store.make_room()
            wait_secs = self._slice(job)
        except Stopping:
            raise
        except Exception as error:
            if isinstance(error, DiskFull) and job.cramped_keys != 1:
                job.cramped_keys = (job.cramped_keys or 64) // 4
                job.walk = CapWalk()
            else:
                self._fail(job, error)
            return 0.0
        if not job.done and not wait_secs and (rest_secs := self._courtesy.rest_secs()):
            sleep(rest_secs)
        return wait_secs

    def _slice(self, job: _Job) -> float:
        store, progress = self._store, self._state.schemas[job.schema.id]
        asked_at = perf_counter()
        with store.lock:
            self._courtesy.begin_slice(asked_at, job.erasing_share)
            # The policy, the time and the batches are all read inside the transaction that erases.
            with store.transaction() as session:
                schema, now_us = catalog.get(session, job.schema.id), self._guard.now_us()
                block = cadence.blocked(self._state, cadence.node_paused(session), schema)
                if schema is None or block:
                    job.outcome.skipped = block.sentence if block else None
                    self._end(job)
                    return 0.0
                _require_readable(schema)
                pace = cadence.pace(schema.policy, self.config)
                keys = min(pace.batch_size, pace.delete_rate or pace.batch_size, job.cramped_keys or pace.batch_size)
                most_rows = float("inf")
                if pace.delete_rate:
                    if wait_secs := pacing.refill(progress, pace.delete_rate, keys, self._guard.clock.elapsed_us()):
                        return max(wait_secs, 0.0001)
                    most_rows = progress.allowance
                if job.cramped_keys and store.full:
                    most_rows = keys
                if schema.ready:
                    rows, batches, finished = self._erase_some(session, schema, job, now_us, keys, most_rows)
            if not schema.ready:
                marks.bring_in_line(store, schema.id, now_us)
                return 0.0
            if rows:
                hold_us, job.erasing_share = self._courtesy.end_slice()
                progress.held_lock(hold_us)
                progress.last_erase_us = now_us
                progress.allowance -= rows if pace.delete_rate else 0
                job.outcome.rows_reaped += rows
                job.batches += batches
                job.hold_us += hold_us
                job.cramped_keys = job.cramped_keys if store.full else None
            progress.counters.failures_in_a_row = 0
            if finished:
                progress.counters.passes += 1
                progress.counters.last_run_us, progress.woken_us = now_us, None
                self._end(job)
        return 0.0

    def _erase_some(
        self, session: Session, schema: Schema, job: _Job, now_us: int, keys: int, most_rows: float
    ) -> tuple[int, int, bool]:
        """Rows, batches, and whether nothing is left."""
        rows = batches = 0
        state, should_stop = self._state, self._courtesy.should_stop
        with closing(Selector(session, schema, now_us, keys).batches(job.walk)) as chosen:
            for reason, batch in chosen:
                if state.backup_running:
                    return rows, batches, False
                if batch:
                    rows += erase(session, schema, batch, audit.SWEEP, reason, now_us)
                    batches += 1
                if rows + keys > most_rows or should_stop():
                    return rows, batches, False
        return rows, batches, True

    def _fail(self, job: _Job, error: Exception) -> None:
        expected = isinstance(error, NodeError)
        job.outcome.error = str(error) if expected else f"{type(error).__name__}: {error}"
        self._log.error("sweep of %r failed: %s", job.schema.label, job.outcome.error, exc_info=not expected)
        progress = self._state.schemas[job.schema.id]
        progress.woken_us = None
        progress.counters.failures += 1
        progress.counters.failures_in_a_row += 1
        progress.counters.last_failure_us = self._guard.now_us()
        progress.counters.last_error = job.outcome.error
        self._state.counters.failures += not job.schema.info.system
        self._end(job)

    def _end(self, job: _Job) -> None:
        job.done = True
        del self._jobs[job.schema.id]
        self._state.schemas[job.schema.id].running = False
        outcome = job.outcome
        if not job.schema.info.system and (outcome.rows_reaped or not outcome.skipped):
            self._pass_rows = (self._pass_rows or 0) + outcome.rows_reaped + bool(outcome.error)
        if outcome.rows_reaped:
            self._log.info(
                "swept %r: rows_reaped=%d batches=%d exclusive_hold_us=%d%s",
                job.schema.label,
                outcome.rows_reaped,
                job.batches,
                job.hold_us,
                f"; stopped because {outcome.skipped}" if outcome.skipped else "",
            )


def _require_readable(schema: Schema) -> None:
    if (stored := policy.stored_policy(schema)) and stored.schedule is not None:
        check_schedule(stored.schedule)
