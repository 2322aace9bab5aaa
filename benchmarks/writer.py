"""A client in another process that makes single durable writes and times each."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import PARTITIONS
from benchmarks.data import new_rows
from node.wire.base import Fields

Opener = Callable[[Path], AbstractContextManager[Callable[[Fields], object]]]

_WARM_UP_WRITES = 5


class Write(NamedTuple):
    began: float
    secs: float
    failed: bool


def _write_until_told(opener: Opener, path: Path, gap_secs: float, parent: Connection) -> None:
    writes: list[Write] = []
    with opener(path) as write:
        for fields in new_rows(PARTITIONS):
            began, failed = time.monotonic(), False
            try:
                write(fields)
            except Exception:
                failed = True
            writes.append(Write(began, time.monotonic() - began, failed))
            if len(writes) == _WARM_UP_WRITES:
                parent.send(None)
            if gap_secs:  # missed turns are skipped, so that a stall is not followed by a burst
                time.sleep(gap_secs - time.monotonic() % gap_secs)
            if parent.poll():
                break
    parent.send(writes)


@contextmanager
def writing(opener: Opener, path: Path, gap_secs: float) -> Iterator[list[Write]]:
    """The list is filled when the block ends."""
    context = multiprocessing.get_context("spawn")
    near, far = context.Pipe()
    process = context.Process(target=_write_until_told, args=(opener, path, gap_secs, far))
    process.start()
    far.close()
    writes: list[Write] = []
    try:
        near.recv()
        yield writes
        near.send(None)
        writes += near.recv()
    finally:
        process.terminate()
        process.join()
