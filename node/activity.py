"""The long work under way in this process, for progress bars."""

from collections.abc import Iterator
from contextlib import contextmanager

from node.wire.status import Activity

_running: dict[int, Activity] = {}


@contextmanager
def track(name: str, total: int | None = None) -> Iterator[Activity]:
    activity = Activity(name, total=total)
    _running[id(activity)] = activity
    try:
        yield activity
    finally:
        del _running[id(activity)]


def running() -> list[Activity]:
    return list(_running.values())
