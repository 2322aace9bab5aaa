"""Clocks, percentiles, memory and bytes."""

import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil

GAP_SECS = 1 / 200


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def p99(samples: Sequence[float]) -> float:
    return sorted(samples)[len(samples) * 99 // 100]


def medians(works: Sequence[Callable[[], object]], rounds: int, in_a_row: int = 1) -> list[float]:
    """They take turns, so that a slow spell of the machine falls on all alike."""
    samples: list[list[float]] = [[] for _ in works]
    for _ in range(rounds):
        for work, taken in zip(works, samples, strict=True):
            taken += [timed(work) for _ in range(in_a_row)]
    return [statistics.median(taken) for taken in samples]


def verify(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise RuntimeError(f"{what}: expected {expected}, found {found}")


@contextmanager
def meanwhile(sample: Callable[[], float], gap_secs: float) -> Iterator[list[float]]:
    """Take samples in another thread, at least one, until the block ends."""
    samples: list[float] = []
    done = threading.Event()

    def take() -> None:
        samples.append(sample())
        while not done.wait(gap_secs and gap_secs - time.monotonic() % gap_secs):
            samples.append(sample())

    with ThreadPoolExecutor(1) as pool:
        taking = pool.submit(take)
        try:
            yield samples
        finally:
            done.set()
        taking.result()


def waits_during(job: Callable[[], object], request: Callable[[], object], gap_secs: float = GAP_SECS) -> list[float]:
    """How long each of a steady flow of requests took while the job ran.

    One that stalls also holds up those that were due meanwhile. They are counted too, or a stall of seconds would be
    a single sample, which a percentile ignores.
    """
    with meanwhile(lambda: timed(request), gap_secs) as samples:
        job()
    if not gap_secs:  # requests that go back to back are not due at any time
        return samples
    return [secs - turn * gap_secs for secs in samples for turn in range(max(1, int(secs / gap_secs)))]


def rest() -> None:
    """No job, for the waits of an idle node."""
    time.sleep(1)


def peak_memory(pid: int, work: Callable[[], object]) -> float:
    """The largest resident size of a running process during the work, sampled every 20 ms."""
    process = psutil.Process(pid)
    with meanwhile(lambda: process.memory_info().rss, 0.02) as sizes:
        work()
    return max(sizes)


def bytes_written(pid: int | None = None) -> int:
    """What a process has passed to the kernel's write calls so far. Only Linux says.

    The kernel's own count of bytes for the disk is no use: it counts a whole large page of its cache for any change.
    """
    return psutil.Process(pid).io_counters().write_chars


def size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)
