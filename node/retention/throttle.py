"""How long the sweep keeps the write lock, and how long it leaves it alone."""

from math import inf
from time import perf_counter

from node.store import Store
from node.values.units import SECOND_US

# How long a slice holds the write lock, commit included: when the sweep is alone, and while others write.
_HOLD_SECS = 0.0017
_SHARED_HOLD_SECS = 0.0006
# Each commit writes the same few pages again. Work that writes to many places has longer slices while it is alone.
_LONG_HOLD_SECS = 0.005
_LISTENING_SECS = 0.012  # for a writer, before the first of those
_SHARED_REST_SECS, _LONGEST_REST_SECS = 0.0005, 0.002
# Others count as writing for this long after their last write.
_WRITES_ARE_RECENT_SECS = 0.25
# The most that a slice may keep the lock from a waiting writer, to make up for having waited itself.
_LONGEST_CLAIM_SECS = 0.02
# However slow the commit, this much of a slice's time goes on erasing.
_LEAST_ERASING_SHARE = 0.3
_SMALLEST_STEP, _LARGEST_STEP = 0.3, 4.0
_SHORTEST_WAIT_SECS = 0.0001


class Throttle:
    """Short slices with rests between them while others write, but never so short that the sweep starves."""

    def __init__(self, store: Store, *, is_heavy: bool) -> None:
        self._store, self._is_heavy, self._long_from = store, is_heavy, inf
        self._writes = store.writes
        self._shared_until = 0.0
        self._is_cold = False  # other work has emptied the processor's cache, so the next step will be slow
        self._erasing_share = 0.5  # of the last slice, as against committing
        self._began = self._claimed_until = self._slice_end = self._stopped = 0.0
        self._usual_step_secs: float | None = None

    def begin_slice(self, asked_at: float) -> None:
        """Call it once the lock is taken."""
        self._began = self._stopped = now = perf_counter()
        others_wrote, self._writes = self._store.writes != self._writes, self._store.writes
        # If the last slice was long ago, the writes since then may be just as old, and say nothing about the present.
        if now > self._slice_end + _WRITES_ARE_RECENT_SECS:
            self._long_from = now + _LISTENING_SECS if self._is_heavy else inf
        elif others_wrote:
            self._shared_until = now + _WRITES_ARE_RECENT_SECS
        # A bulk load holds the lock for long. To keep up with it, the slice may run for half as long as it waited.
        claim_secs = min((now - asked_at) / 2, _LONGEST_CLAIM_SECS) if others_wrote else 0.0
        lone_secs = _LONG_HOLD_SECS if now > self._long_from else _HOLD_SECS
        hold_secs = _SHARED_HOLD_SECS if now < self._shared_until else lone_secs
        self._claimed_until, self._slice_end = (now + secs * self._erasing_share for secs in (claim_secs, hold_secs))

    def step_size(self) -> float:
        """How many usual steps the next one should be worth, to fill the slice. Each step has a cost of its own."""
        if self._usual_step_secs is None:
            return _SMALLEST_STEP
        secs = max(self._slice_end, self._claimed_until) - perf_counter()
        size = min(secs / self._usual_step_secs, _LARGEST_STEP)
        return max(size / 2 if self._is_cold else size, _SMALLEST_STEP)

    def took_step(self, size: float) -> None:
        """Call it before `should_stop`. One slow step is believed at once, and one quick step only in part."""
        if size >= _SMALLEST_STEP:
            secs = (perf_counter() - self._stopped) / size
            self._usual_step_secs = max(secs, (secs + 3 * (self._usual_step_secs or secs)) / 4)

    def should_stop(self) -> bool:
        """Call it after each step. It stops early rather than let another such step overrun the slice."""
        now = perf_counter()
        next_end, self._stopped = now + (now - self._stopped), now
        return now >= self._claimed_until and (next_end >= self._slice_end or self._store.others_wait)

    def end_slice(self, *, is_usual: bool = True) -> int:
        """The hold, in microseconds. Only a usual slice says how long the next commit will take."""
        hold_secs = perf_counter() - self._began
        if is_usual:
            self._erasing_share = max((self._stopped - self._began) / hold_secs, _LEAST_ERASING_SHARE)
        self._is_cold = not is_usual
        return round(hold_secs * SECOND_US)

    def rest_secs(self) -> float:
        """A writer's fsync must also flush what the slices have written, so a longer slice rests longer."""
        held_secs = perf_counter() - self._began
        return min(max(held_secs * 2 / 3, _SHARED_REST_SECS), _LONGEST_REST_SECS) if self.is_shared else 0.0

    @property
    def is_shared(self) -> bool:
        return perf_counter() < self._shared_until


class TokenBucket:
    """Enforces a delete rate: `rows` is how many the sweep may erase now."""

    def __init__(self) -> None:
        self.rows = 0.0
        self._at_us: int | None = None

    def refill(self, rate: int, batch_keys: int, elapsed_us: int) -> float:
        """Returns the seconds until it allows a batch."""
        earned = batch_keys if self._at_us is None else rate * (elapsed_us - self._at_us) / SECOND_US
        self.rows, self._at_us = min(self.rows + earned, max(batch_keys, rate / 20)), elapsed_us
        return max((batch_keys - self.rows) / rate, _SHORTEST_WAIT_SECS) if self.rows < batch_keys else 0.0

    def spend(self, rows: int) -> None:
        self.rows = max(self.rows - rows, 0.0)
