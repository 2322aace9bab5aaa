"""Python's settings for a process whose threads move many rows."""

import gc
import sys
import time

_EXPECTED_FOR_SECS = 0.1
_SECS_BETWEEN_RESTS = 0.0001
_REST_SECS = 0.00001


def tune_for_bulk_work() -> None:
    # At the default of 5 ms, one busy thread stalls another each time that it returns from SQLite or a socket.
    sys.setswitchinterval(0.0002)
    # Rows make many short-lived containers and no cycles.
    gc.freeze()
    gc.set_threshold(50_000)


class Courtesy:
    """While point reads keep arriving, a long read rests briefly and often.

    Otherwise one of them now and then waits milliseconds for its turn, whatever the switch interval.
    """

    def __init__(self) -> None:
        self._expected_until = self._next_rest = 0.0

    def expect_point_reads(self) -> None:
        self._expected_until = time.monotonic() + _EXPECTED_FOR_SECS

    def give_way(self) -> None:
        if self._next_rest < time.monotonic() < self._expected_until:
            time.sleep(_REST_SECS)
            self._next_rest = time.monotonic() + _SECS_BETWEEN_RESTS


courtesy = Courtesy()
