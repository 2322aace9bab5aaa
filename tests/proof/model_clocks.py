"""The true time, the wall clock, and what a node that cannot see the true time should make of the wall clock."""

from dataclasses import dataclass

from model import DAY, HOUR, MINUTE, YEAR, Refused

TOLERANCE = 10 * MINUTE


@dataclass
class Clocks:
    true: int
    wall: int
    trusted: int
    uptime: int = HOUR
    stood: int = 0  # for how long the wall clock has been left alone
    unseen_downtime: int = 0  # after a reboot, the longest gap that passes for downtime
    last_write: int = 0
    # The worst errors of a wall clock that the documented rules, or the owner, had the node believe. They are all
    # that excuses an erasure that is early by the true time.
    misled_ahead: int = 0
    misled_behind: int = 0

    @property
    def now(self):
        return max(self.wall, self.trusted)

    @property
    def for_sweep(self):
        return min(self.wall, self.trusted)

    @property
    def step(self):
        return self.wall - self.trusted

    @property
    def is_downtime(self):
        return 0 < self.step <= self.unseen_downtime

    @property
    def is_unset(self):
        return self.wall < 20 * YEAR

    def write_times(self, count):
        first = self.now
        if 0 <= self.last_write - first <= 2 * TOLERANCE:  # they keep their order over a tolerated step back
            first = self.last_write + 1
        self.last_write = first + count - 1
        return range(first, first + count)

    def require_date(self, *, ranked_by_it):
        """For a write whose lifetime or place under a cap depends on when the node says it was made."""
        if self.is_unset or (self.step < 0 and self.unseen_downtime):
            raise Refused("clock_in_doubt")
        if ranked_by_it and self.step > 0 and not self.is_downtime:
            raise Refused("clock_in_doubt")
        assert self.now >= self.true - self.misled_behind, "dated too early by the true time"

    def advance(self, us):
        self.true, self.wall, self.trusted = self.true + us, self.wall + us, self.trusted + us
        self.uptime, self.stood = self.uptime + us, self.stood + us
        if self.step > 0 and self.unseen_downtime:  # a slow clock looks like a shorter downtime, and dates rows at once
            self.misled_behind = max(self.misled_behind, self.true - self.wall)
        if abs(self.step) <= TOLERANCE:
            self.follow()
        elif self.stood >= 10 * MINUTE if self.is_downtime else self.stood >= HOUR and abs(self.step) < 7 * DAY:
            self.accept()

    def jump(self, us):
        was_ahead = self.step > 0
        self.wall += us
        if abs(us) > TOLERANCE:
            self.stood = 0
            if was_ahead and us < 0:
                self.last_write = min(self.last_write, self.now)
        self.advance(0)

    def reboot(self, downtime, wall):
        self.unseen_downtime = self.unseen_downtime or (self.step - TOLERANCE if self.step > 0 else 5 * YEAR)
        self.true, self.wall, self.uptime, self.stood = self.true + downtime, wall, 0, 0
        self.advance(0)

    def follow(self):
        self.trusted = self.wall
        self.misled_ahead = max(self.misled_ahead, self.wall - self.true)
        self.misled_behind = max(self.misled_behind, self.true - self.wall)
        if self.uptime >= 10 * MINUTE:
            self.unseen_downtime = 0

    def accept(self):
        self.follow()
        self.unseen_downtime = 0

    def begin_a_home(self, last_write):
        self.unseen_downtime, self.last_write = 5 * YEAR, last_write
        self.follow()
