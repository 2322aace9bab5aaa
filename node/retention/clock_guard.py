"""Trusted time, so that a wrong wall clock never gets a live row erased.

Trusted time is the last wall time that the node believed, plus the time that has elapsed since. While the wall clock is
far from it, the clock is "in doubt", and nobody knows which of the two is right. Hiding a row can be undone and erasing
it cannot, so reads then go by the later of the two and the sweep by the earlier.
"""

import threading

from msgspec import Struct, structs

from node.errors import Conflict
from node.system.clock import Clock
from node.values.times import EARLIEST_SECS, format_second
from node.values.units import DAY_US, HOUR_US, MINUTE_US, SECOND_US, YEAR_US, format_duration

TOLERANCE_US = 10 * MINUTE_US
# Time for a machine that has just booted to set its clock from the network.
BOOT_WAIT_US = 10 * MINUTE_US
LONGEST_DOWNTIME_US = 5 * YEAR_US
SMALL_STEP_US = 7 * DAY_US
SMALL_STEP_WAIT_US = HOUR_US
# A machine with no battery for its clock starts in 1970.
_UNSET_BEFORE_US = EARLIEST_SECS * SECOND_US


class ClockReading(Struct, frozen=True, gc=False):
    """What the node knows of the time at one moment. The home keeps the last one for the next process."""

    trusted_us: int
    step_us: int = 0  # how far the wall clock is ahead of trusted time, or 0 while it is believed
    boot_id: str = ""
    elapsed_us: int = 0
    step_seen_us: int = 0  # `elapsed_us` when the wall clock took this step
    # Nothing counts the time for which a machine is off, so after a reboot trusted time may be behind by up to this
    # much. It is 0 again once the wall clock has been believed.
    downtime_limit_us: int = 0
    latest_us: int = 0  # the highest `now_us` so far, which is above the present one if the clock has been set back

    @property
    def now_us(self) -> int:
        """The later of the two times: for reads, previews, and the dates of rows and audit entries."""
        return self.trusted_us + max(self.step_us, 0)

    @property
    def sweep_us(self) -> int:
        """The earlier of the two times: for choosing what to erase."""
        return self.trusted_us + min(self.step_us, 0)

    @property
    def wall_us(self) -> int:
        return self.trusted_us + self.step_us

    @property
    def jump_us(self) -> int:
        """The step, unless it is only the time for which the machine was off."""
        return 0 if 0 < self.step_us <= self.downtime_limit_us else self.step_us

    @property
    def is_unset(self) -> bool:
        return self.wall_us < _UNSET_BEFORE_US

    @property
    def is_lost(self) -> bool:
        """Whether the real time may well be later than both of the node's times."""
        return self.is_unset or (self.step_us < 0 and self.downtime_limit_us > 0)

    @property
    def wait_us(self) -> int | None:
        """How much longer the step must stand to be believed. None if only the owner can vouch for it."""
        if abs(self.jump_us) >= SMALL_STEP_US:
            return None
        return self.step_seen_us + (SMALL_STEP_WAIT_US if self.jump_us else BOOT_WAIT_US) - self.elapsed_us

    def accepted(self) -> "ClockReading":
        return structs.replace(self, trusted_us=self.wall_us, step_us=0, downtime_limit_us=0)

    def refusal(self, consequence: str) -> Conflict:
        doubt, hint = "is not set", "Set the clock, then try again."
        if not self.is_unset:
            step = format_duration(abs(self.step_us) // SECOND_US, parts=2)
            doubt = f"is {step} {'ahead of' if self.step_us > 0 else 'behind'} the last time that the node trusted"
            hint = "Set the clock; or if it is right: lastdb sweep --accept-clock"
            if wait_us := self.wait_us:
                hint += f" (the node accepts it unasked in {format_duration(wait_us // SECOND_US + 1, parts=2)})"
        message = f"The clock reads {format_second(self.wall_us)} and {doubt}, so {consequence}."
        return Conflict(message, hint, code="clock_in_doubt")


class ClockGuard:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._lock = threading.Lock()
        self.last_write_us = 0
        self.start_from(None)

    def start_from(self, saved: ClockReading | None) -> None:
        """A home with no saved reading has nothing to doubt the wall clock by."""
        boot_id, elapsed_us = self.clock.boot_id(), self.clock.elapsed_us()
        last = saved or ClockReading(0)
        if last.boot_id != boot_id or last.elapsed_us > elapsed_us:
            # A jump ahead that was in doubt before the reboot must not now pass for downtime.
            limit_us = last.step_us - TOLERANCE_US if last.step_us > 0 else LONGEST_DOWNTIME_US
            last = structs.replace(
                last,
                step_us=self.clock.wall_us() - last.trusted_us,
                boot_id=boot_id,
                elapsed_us=elapsed_us,
                step_seen_us=0,
                downtime_limit_us=last.downtime_limit_us or limit_us,
            )
        with self._lock:
            self._reading = last

    def read(self) -> ClockReading:
        with self._lock:
            last, wall_us, elapsed_us = self._reading, self.clock.wall_us(), self.clock.elapsed_us()
            trusted_us = last.trusted_us + elapsed_us - last.elapsed_us
            step_us, seen_us, limit_us = wall_us - trusted_us, last.step_seen_us, last.downtime_limit_us
            if abs(step_us - last.step_us) > TOLERANCE_US:
                seen_us = elapsed_us
                if step_us < last.step_us > 0:  # later writes must not queue up behind those dated by that step
                    self.last_write_us = min(self.last_write_us, max(trusted_us, wall_us))
            if abs(step_us) <= TOLERANCE_US or last.trusted_us < _UNSET_BEFORE_US:
                trusted_us, step_us = wall_us, 0
                limit_us = limit_us if elapsed_us < BOOT_WAIT_US else 0
            latest_us = max(last.latest_us, trusted_us, wall_us)
            reading = ClockReading(trusted_us, step_us, last.boot_id, elapsed_us, seen_us, limit_us, latest_us)
            if step_us and (wait_us := reading.wait_us) is not None and wait_us <= 0:
                reading = reading.accepted()
            self._reading = reading
            return reading

    def now_us(self) -> int:
        return self.read().now_us

    def forget_latest(self) -> None:
        """For when whatever was dated by a clock that has since been set back has been put right."""
        with self._lock:
            self._reading = structs.replace(self._reading, latest_us=0)

    def reserve_write_times(self, count: int) -> int:
        """The first of `count` write times. Call it under the write lock.

        They never repeat or run backwards over a small step of the clock, so "newest" always means last written.
        """
        first_us = self.now_us()
        if 0 <= self.last_write_us - first_us <= 2 * TOLERANCE_US:
            first_us = self.last_write_us + 1
        self.last_write_us = first_us + count - 1
        return first_us
