"""The periodic self-check: sweep what is due, then keep the home tidy."""

from collections.abc import Callable
from functools import partial
from time import perf_counter

from node.backup.schedule import Scheduler
from node.errors import NodeError, Stopping
from node.retention.clock_guard import TOLERANCE_US
from node.runtime import Node
from node.upkeep import chunks, health
from node.values import limits
from node.values.units import DAY_US, MINUTE_US

_SWEEP_SECS = 1.0
_CHORE_SECS = 0.2
_REST_BETWEEN_STEPS_SECS = 0.001


class SelfCheck:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._recorder = health.Recorder(node)
        self.backups = Scheduler(node)
        self._next_minute_us = 0
        self._errors: dict[str, str] = {}

    def run_once(self) -> bool:
        """True when work is left, so that the next one should not wait for a tick."""
        in_flight = self._attempt("the sweep", lambda: self._node.sweeper.run_due(_SWEEP_SECS))
        return self.upkeep(_CHORE_SECS) or in_flight

    def upkeep(self, seconds_each: float = float("inf")) -> bool:
        """Every chore but the sweep, each for up to `seconds_each`. True when one of them ran out of time."""
        node, store = self._node, self._node.store
        steps = {
            "trimming the audit": self._trim_audit,
            "removing chunk files": lambda: chunks.collect_step(node),
        }
        # Shrinking moves pages, which is wasted work while a pass may still free them.
        if store.full or not node.sweeper.in_flight:
            steps["shrinking the store"] = store.shrink_step
        jobs = {
            "resuming unfinished work": node.long_jobs.resume,
            "emptying the inbox": node.long_jobs.empty_inbox_if_due,
            "packing rows": node.long_jobs.pack,
        }
        if not node.sweeper.in_flight:
            jobs["overwriting erased rows"] = node.long_jobs.shred
        unfinished = [self._attempt(name, partial(job, seconds_each)) for name, job in jobs.items()]
        unfinished += [self._repeat(name, step, seconds_each) for name, step in steps.items()]
        if (elapsed_us := node.guard.clock.elapsed_us()) >= self._next_minute_us:
            self._next_minute_us = elapsed_us + MINUTE_US
            self._attempt("sampling health", self._recorder.sample)
            self._attempt("saving counters", node.save)
        # Emptying the WAL holds up writers, and unfinished work would at once fill it again.
        if store.full or not any(unfinished):
            self._attempt("the checkpoint", store.checkpoint)
        self._attempt("keeping the reserve", store.keep_reserve)
        self._attempt("starting a backup", self.backups.start_if_due)
        if not node.daemon:  # the process is about to end
            self.backups.wait()
        return any(unfinished)

    def _trim_audit(self) -> bool:
        store, guard = self._node.store, self._node.guard
        clock = guard.read()
        now_us = clock.sweep_us
        # Entries that a clock since set back dated in the future would otherwise be kept for that much longer.
        if clock.latest_us - now_us > TOLERANCE_US and not clock.step_us:
            with store.writing() as tx:
                tx.pull_back_audit(guard.now_us())
            guard.forget_latest()
        with store.reading() as tx:
            if not tx.audit_has_surplus(*self._audit_bounds(now_us)):
                return False
        with store.writing() as tx:
            # A restore brings its store before the config.toml that says how long to keep that store's audit.
            if self._node.control.locked():
                return False
            tx.trim_audit(*self._audit_bounds(now_us))
        return True

    def _audit_bounds(self, now_us: int) -> tuple[int, int]:
        """The oldest time and the most entries. Both follow the lifetime, or a busy node would keep no more."""
        lifetime_us = self._node.config.audit_lifetime_us()
        return now_us - lifetime_us, limits.AUDIT_ENTRIES * lifetime_us // (limits.AUDIT_DAYS * DAY_US)

    def _repeat(self, name: str, step: Callable[[], bool], seconds: float) -> bool:
        """Run steps until one finds nothing to do, resting between them while others write."""
        store, end = self._node.store, perf_counter() + seconds
        writes = store.writes
        while self._attempt(name, step):
            if perf_counter() >= end:
                return True
            if store.writes != writes:
                store.stopping.wait(_REST_BETWEEN_STEPS_SECS)
        return False

    def _attempt(self, name: str, chore: Callable[[], bool | None]) -> bool:
        """One chore's failure stops no other, and is logged once, not at every tick."""
        try:
            result = chore()
        except Stopping:
            raise
        except Exception as error:
            if self._errors.get(name) != str(error):
                self._errors[name] = str(error)
                self._node.log.error("%s failed: %s", name, error, exc_info=not isinstance(error, NodeError))
            return False
        self._errors.pop(name, None)
        return bool(result)
