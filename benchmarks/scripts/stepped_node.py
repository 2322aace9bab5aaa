"""Any installed lastdb's command line, with a self-check that runs on request and clocks that can skip ahead.

The daemon's work is its own, unchanged. Only its waiting is replaced: where the self-check would sleep until the next
tick, it prints a line and reads one. That line has the seconds by which both clocks then move, as they do when a
machine wakes from sleep.
"""

import os
import sys
import threading
import time

TICK_SECS = 999_983  # no other wait is this long, so it tells the self-check's apart

skipped_ns = 0
real_wait, wall_ns, clock_ns = threading.Event.wait, time.time_ns, time.clock_gettime_ns


def wait(event: threading.Event, timeout: float | None = None) -> bool:
    global skipped_ns
    if timeout == TICK_SECS:
        print(flush=True)
        if line := sys.stdin.readline():
            skipped_ns += int(line) * 10**9
            return event.is_set()
    return real_wait(event, timeout)


if __name__ == "__main__":
    os.environ["LASTDB_SELF_CHECK_SECS"] = str(TICK_SECS)
    threading.Event.wait = wait
    time.time_ns = lambda: wall_ns() + skipped_ns
    time.clock_gettime_ns = lambda clock: clock_ns(clock) + skipped_ns
    from lastdb_cli.main import main

    main()
