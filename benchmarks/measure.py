"""Clocks, percentiles and memory."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

import psutil


class Run(NamedTuple):
    """`began` is on the monotonic clock, which processes share."""

    began: float
    secs: float
    p99_hold_secs: float = 0.0


@dataclass
class Peak:
    bytes: int = 0


def run(work: Callable[[], object]) -> Run:
    began = time.monotonic()
    work()
    return Run(began, time.monotonic() - began)


def timed(work: Callable[[], object]) -> float:
    return run(work).secs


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
def peak_memory(pid: int) -> Iterator[Peak]:
    """The largest resident size of a running process, sampled every 10 ms."""
    process, peak, done = psutil.Process(pid), Peak(), threading.Event()

    def sample() -> None:
        with suppress(psutil.NoSuchProcess):
            while True:
                peak.bytes = max(peak.bytes, process.memory_info().rss)
                if done.wait(0.01):
                    return

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peak
    finally:
        done.set()
        sampler.join()
