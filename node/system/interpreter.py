"""Python's settings for a process whose threads move many rows."""

import gc
import sys


def tune_for_bulk_work() -> None:
    # At the default of 5 ms, one busy thread stalls another each time that it returns from SQLite or a socket.
    sys.setswitchinterval(0.0002)
    # Rows make many short-lived containers and no cycles.
    gc.freeze()
    gc.set_threshold(50_000)
