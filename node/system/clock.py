"""The machine's clocks. Tests put a fake in their place."""

import sys
import threading
import time
from functools import cache
from pathlib import Path

# Linux's monotonic clock stops during sleep; macOS's does not.
_SINCE_BOOT = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Clock:
    def wall_us(self) -> int:
        return time.time_ns() // 1000

    def elapsed_us(self) -> int:
        """The time since the machine booted, sleep included. Setting the wall clock does not change it."""
        return time.clock_gettime_ns(_SINCE_BOOT) // 1000

    def boot_id(self) -> str:
        """Differs from one boot to the next, and from one machine to another."""
        return _boot_id()

    def wait(self, stop: threading.Event, seconds: float) -> None:
        stop.wait(seconds)


@cache
def _boot_id() -> str:
    if sys.platform == "darwin":
        import subprocess

        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], text=True).strip()
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
