"""The machine's clocks. Tests put a fake in their place."""

import threading
import time

# Linux's monotonic clock stops during sleep; macOS's does not.
_ELAPSED = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Clock:
    def wall_us(self) -> int:
        return time.time_ns() // 1000

    def elapsed_us(self) -> int:
        """Never steps, and counts sleep."""
        return time.clock_gettime_ns(_ELAPSED) // 1000

    def wait(self, stop: threading.Event, seconds: float) -> None:
        stop.wait(seconds)
