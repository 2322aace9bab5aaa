"""One schema's turn in a pass: a short transaction of batches, and what follows from it."""

import logging
import sys
from threading import Event
from time import perf_counter, sleep
from typing import NamedTuple

from node.config import Config
from node.errors import Conflict, DiskFull, NodeError, Stopping
from node.retention import cadence, policy
from node.retention.archiving import Archiving
from node.retention.clock_guard import ClockGuard, ClockReading
from node.retention.long_jobs import LongJobs
from node.retention.progress import SweepState
from node.retention.throttle import Throttle
from node.stats import fold
from node.store import (
    SWEEP,
    DamagedBlock,
    Due,
    Schema,
    Store,
    SweepPlace,
    Writing,
)
from node.system.home import Home
from node.values import limits
from node.values.schedule import check_schedule
from node.wire.retention import SweptSchema

_STAND_BACK_SECS = 0.005
_SHIPPING_WAIT_SECS = 0.05
_MOST_SLICE_BYTES = 1024 * 1024
_MOST_SHREDDING_STEPS = 3


class Job:
    """One schema's part in a pass."""

    def __init__(self, schema: Schema, store: Store) -> None:
        self.schema = schema
        self.throttle = Throttle(store, is_heavy=bool(schema.rules.policy.into or schema.rules.policy.archive))
        self.outcome = SweptSchema()
        self.done = False
        self.asked_for = self.is_shredding = False
        self.place = SweepPlace()
        self.archiving: Archiving | None = None
        self.awaited: Event | None = None  # what the job waits for, when that is not the passing of time
        self.batches = self.hold_us = 0
        self.failed_passes = 0  # in a row, before this one
        # Set once the disk has filled: one batch of this many keys to a commit.
        self.keys_on_full_disk: int | None = None

    def start_again(self) -> None:
        """Forget how far the job has come, so that it looks at every row afresh."""
        self.place, self.archiving, self.awaited = SweepPlace(), None, None


class _Slice(NamedTuple):
    rows: int = 0
    batches: int = 0
    shredded: bool = False
    finished: bool = False
    wait_secs: float = 0.0


class Slicer:
    def __init__(self, store: Store, home: Home, guard: ClockGuard, state: SweepState, log: logging.Logger) -> None:
        self._store = store
        self._home = home
        self._guard = guard
        self._state = state
        self._log = log
        self._long_jobs = LongJobs(store, guard, state)

    def take(self, job: Job, config: Config) -> float:
        """Returns how long the job must wait before its next turn. A failure ends this job alone."""
        if job.awaited and not job.awaited.is_set():
            return _SHIPPING_WAIT_SECS
        job.awaited = None
        if self._state.stands_back(job.schema.id):
            return _STAND_BACK_SECS
        try:
            wait_secs = self._run_slice(job, config)
        except Stopping:
            raise
        except Exception as error:
            if isinstance(error, DiskFull) and job.keys_on_full_disk != 1:
                job.keys_on_full_disk = (job.keys_on_full_disk or limits.ERASE_BATCH_KEYS) // 4
                job.start_again()
            elif isinstance(error, DamagedBlock) and job.schema.rules.policy.into and not job.place.opens_blocks:
                job.place = SweepPlace(opens_blocks=True)  # which is slower, but can go round it
            else:
                self._fail(job, error)
            return 0.0
        if not job.done and not wait_secs and (rest_secs := job.throttle.rest_secs()):
            sleep(rest_secs)
        return wait_secs

    def _run_slice(self, job: Job, config: Config) -> float:
        asked_at = perf_counter()
        # The policy, the time and the batches are all read inside the transaction that erases.
        with self._store.writing() as tx:
            job.throttle.begin_slice(asked_at)
            schema, clock = tx.schema_by_id(job.schema.id), self._guard.read()
            block = cadence.blocked(self._state, cadence.node_paused(tx), schema)
            if schema is None or block:
                job.outcome.skipped, job.done = block.sentence if block else None, True
                return 0.0
            schedule = cadence.pace(schema.policy, config).schedule
            if schedule not in (None, cadence.pace(job.schema.policy, config).schedule) and not job.asked_for:
                job.done = True  # it has just been told to wait for another time
                return 0.0
            if policy.stored_policy(schema) and schedule is not None:
                check_schedule(schedule)
            # Rows that a user has asked to erase must not be rolled up or archived first.
            if schema.erasing or not schema.ready:
                self._long_jobs.step(tx, schema, clock.now_us)
                return 0.0
            # With no room for this, some is first made by erasing the rows that are filed already.
            while tx.inbox_has_expired_rows(schema, clock.sweep_us) and self._store.has_spare_room():
                if tx.filing_step() and (self._store.full or job.throttle.should_stop()):
                    return 0.0
            if not self._is_archived(schema, job, clock):
                return _SHIPPING_WAIT_SECS
            sliced = self._slice(tx, schema, job, config, clock)
        self._record(job, sliced, clock.sweep_us)
        return sliced.wait_secs

    def _is_archived(self, schema: Schema, job: Job, clock: ClockReading) -> bool:
        """False while the rows that are to be erased next are on their way to the policy's archive."""
        if job.archiving and job.archiving.policy != schema.policy:
            job.start_again()
        if not (schema.policy and schema.policy.archive):
            return True
        if job.archiving is None:
            job.archiving = Archiving(self._store, self._home, self._state.schemas[schema.id], schema.policy)
        if job.archiving.has_shipped(schema, clock):
            return True
        job.place, job.awaited = SweepPlace(), job.archiving.idle
        return False

    def _slice(self, tx: Writing, schema: Schema, job: Job, config: Config, clock: ClockReading) -> _Slice:
        state, pace = self._state, cadence.pace(schema.policy, config)
        keys = min(limit for limit in (pace.batch_size, pace.delete_rate, job.keys_on_full_disk) if limit)
        most_rows = keys if job.keys_on_full_disk else sys.maxsize
        if pace.delete_rate:
            bucket = state.schemas[schema.id].tokens
            if wait_secs := bucket.refill(pace.delete_rate, keys, clock.elapsed_us):
                return _Slice(wait_secs=wait_secs)
            most_rows = min(most_rows, int(bucket.rows) // keys * keys)
        # On a full disk, what has been erased must give its room back at once.
        if (job.is_shredding or self._store.full or tx.has_enough_to_shred(schema.id)) and self._shred(tx, job):
            return _Slice(shredded=True)
        rows = batches = size = 0
        rollup, archiving, throttle = fold.target(tx, schema), job.archiving, job.throttle
        # Which rows a cap counts depends on the time, so neither time is safe for it while they disagree.
        due_us, caps = archiving.scope(clock) if archiving else (clock.sweep_us, not clock.step_us)
        while rows + keys <= most_rows and size < _MOST_SLICE_BYTES and not state.backup_running:
            empty = Due("", keys, most_rows - rows, throttle.step_size())
            due = tx.next_due(schema, due_us, job.place, empty, caps=caps)
            step_size = due.steps if due else 0
            if archiving:
                due = archiving.only_archived(tx, schema, due)
            if due is None:
                job.is_shredding = tx.has_bodies_to_shred(schema.id)
                finished = not job.is_shredding and (not archiving or archiving.end_shipment(tx, schema, clock))
                return _Slice(rows, batches, finished=finished)
            folded = tx.groups_of(schema, due) if rollup else []
            rows += tx.erase(schema, due, SWEEP, clock.now_us)
            if rollup:
                fold.fold(tx, schema, rollup, folded, clock.now_us)
            batches, size = batches + len(due.batches), size + due.bytes
            throttle.took_step(step_size)
            if throttle.should_stop():
                break
        return _Slice(rows, batches)

    def _shred(self, tx: Writing, job: Job) -> bool:
        """False when there was nothing to do. Most of its time goes on the commit, so it is bounded by its steps."""
        is_full, steps = self._store.full, 0
        while steps < (1 if is_full else _MOST_SHREDDING_STEPS) and not (steps and job.throttle.should_stop()):
            job.is_shredding = tx.shredding_step(job.schema.id, disk_is_full=is_full)
            if not job.is_shredding:
                break
            steps += 1
        return steps > 0

    def _record(self, job: Job, sliced: _Slice, now_us: int) -> None:
        progress = self._state.schemas[job.schema.id]
        job.failed_passes = max(job.failed_passes, progress.counters.failures_in_a_row)
        progress.counters.failures_in_a_row = 0
        if sliced.rows or sliced.shredded:
            progress.held_lock(hold_us := job.throttle.end_slice(is_usual=not sliced.shredded))
            job.hold_us += hold_us
        if sliced.rows:
            progress.last_erase_us = now_us
            progress.tokens.spend(sliced.rows)
            job.outcome.rows_reaped += sliced.rows
            job.batches += sliced.batches
            job.keys_on_full_disk = job.keys_on_full_disk if self._store.full else None
        if sliced.finished and (damage := job.place.unreadable):
            progress.counters.failures_in_a_row = job.failed_passes  # so that passes grow further apart
            self._fail(job, Conflict(f"{damage.message} It stays, and other rows are swept. {damage.hint}", ""))
        elif sliced.finished:
            progress.counters.passes += 1
            progress.counters.last_run_us, progress.woken_us, job.done = now_us, None, True

    def _fail(self, job: Job, error: Exception) -> None:
        expected = isinstance(error, NodeError)
        job.outcome.error, job.done = str(error) if expected else f"{type(error).__name__}: {error}", True
        self._log.error("sweep of %r failed: %s", job.schema.label, job.outcome.error, exc_info=not expected)
        progress = self._state.schemas[job.schema.id]
        progress.woken_us = None
        progress.counters.failures += 1
        progress.counters.failures_in_a_row += 1
        progress.counters.last_failure_us = self._guard.read().sweep_us
        progress.counters.last_error = job.outcome.error
        self._state.counters.failures += not job.schema.info.system
