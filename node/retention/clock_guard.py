"""Trusted time, so that a wall clock that jumps neither erases nor hides a live row."""

import threading

from msgspec import Struct

from node.system.clock import Clock
from node.values.units import DAY_US, HOUR_US, MINUTE_US

TOLERANCE_US = 10 * MINUTE_US
LONGEST_DOWNTIME_US = 45 * DAY_US
SMALL_STEP_US = 7 * DAY_US
SMALL_STEP_WAIT_US = HOUR_US


class ClockReading(Struct, frozen=True, gc=False):
    """`step_us` is how far the wall clock is from trusted time, or 0 while it is followed."""

    trusted_us: int
    step_us: int = 0
    step_since_us: int = 0


class ClockGuard:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._lock = threading.Lock()
        self.last_write_us = 0
        self.start_from(None)

    def start_from(self, saved: ClockReading | None) -> None:
        with self._lock:
            self._elapsed_us = self.clock.elapsed_us()
            self._reading = _at_start(self.clock.wall_us(), saved)

    def read(self) -> ClockReading:
        with self._lock:
            wall_us, elapsed_us = self.clock.wall_us(), self.clock.elapsed_us()
            last = self._reading
            trusted_us = last.trusted_us + elapsed_us - self._elapsed_us
            step_us = wall_us - trusted_us
            since_us = (
                last.step_since_us if last.step_us and abs(step_us - last.step_us) <= TOLERANCE_US else trusted_us
            )
            has_stood = abs(step_us) < SMALL_STEP_US and trusted_us - since_us >= SMALL_STEP_WAIT_US
            follow = abs(step_us) <= TOLERANCE_US or has_stood
            self._reading = ClockReading(wall_us) if follow else ClockReading(trusted_us, step_us, since_us)
            self._elapsed_us = elapsed_us
            return self._reading

    def now_us(self) -> int:
        """For cutoffs: the earlier of the two clocks."""
        reading = self.read()
        return reading.trusted_us + min(reading.step_us, 0)

    def reserve_write_times(self, count: int) -> int:
        """The first of `count` write times, by the later of the two clocks. Call it under the write lock.

        They never repeat or run backwards over a small step, so "newest" always means last written.
        """
        reading = self.read()
        first_us = reading.trusted_us + max(reading.step_us, 0)
        if 0 <= self.last_write_us - first_us <= 2 * TOLERANCE_US:
            first_us = self.last_write_us + 1
        self.last_write_us = first_us + count - 1
        return first_us


def _at_start(wall_us: int, saved: ClockReading | None) -> ClockReading:
    if saved is None:
        return ClockReading(wall_us)
    gap_us = wall_us - saved.trusted_us
    plausible = -TOLERANCE_US <= gap_us <= LONGEST_DOWNTIME_US
    same_step = saved.step_us and -TOLERANCE_US <= gap_us - saved.step_us <= LONGEST_DOWNTIME_US
    # A restart does not make a doubted jump forward any more likely to be right.
    if same_step and (saved.step_us > 0 or not plausible):
        return ClockReading(wall_us - saved.step_us, saved.step_us, saved.step_since_us)
    return ClockReading(wall_us) if plausible else ClockReading(saved.trusted_us, gap_us, saved.trusted_us)
