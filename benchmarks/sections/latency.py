"""What a writer feels during a drain."""

import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import NamedTuple

from benchmarks import measure, ours, writer
from benchmarks.bench import Bench
from benchmarks.data import Dataset
from benchmarks.measure import Run, p99
from benchmarks.peers import sqlite_job
from benchmarks.report import COUNT, RATE, SECS, Row, bound, compare
from benchmarks.sections.drains import JOB, our_drain
from benchmarks.writer import Write

_PACED_GAP_SECS = 1 / 200
_MOST_DRAINS = 50

Trial = Callable[[Bench, Dataset, float], tuple[Run, list[Write]]]


class Felt(NamedTuple):
    latencies: list[float]
    failures: int
    drain_secs: float


def _idle(bench: Bench, data: Dataset, gap_secs: float) -> tuple[Run, list[Write]]:
    with ours.loaded(bench, data) as node, writer.writing(ours.writing, node.home, gap_secs) as writes:
        run = measure.run(lambda: time.sleep(bench.at_most(6 if gap_secs else 2, 1)))
    return run, writes


def _beside_sweep(bench: Bench, data: Dataset, gap_secs: float) -> tuple[Run, list[Write]]:
    with ours.loaded(bench, data) as node:
        node.expire(data.cutoff(data.half))
        with writer.writing(ours.writing, node.home, gap_secs) as writes:
            run = node.drain(data.half)
        node.verify_left(data, data.half, sum(not write.failed for write in writes))
    return run, writes


def _beside_job(bench: Bench, data: Dataset, gap_secs: float) -> tuple[Run, list[Write]]:
    with sqlite_job.loaded(bench, data) as job:
        with writer.writing(sqlite_job.writing, job.folder, gap_secs) as writes:
            run = job.drain(data.cutoff(data.half), 1000, rest_secs=0.001)
        job.verify_left(data, data.half, sum(not write.failed for write in writes))
    return run, writes


def _gather(trial: Trial, bench: Bench, data: Dataset, gap_secs: float) -> Felt:
    latencies, failures, spans = [], 0, []
    while len(latencies) < bench.at_most(1000, 20) and len(spans) < _MOST_DRAINS:
        run, writes = trial(bench, data, gap_secs)
        latencies += [write.secs for write in writes if 0 <= write.began - run.began < run.secs]
        failures += sum(write.failed for write in writes)
        spans.append(run.secs)
    return Felt(latencies, failures, median(spans))


def latency(bench: Bench) -> Iterator[Row]:
    """Another process makes single durable writes to the partitions being drained. Only writes begun during a drain
    count, and drains are repeated until there are enough. Back-to-back writes have no target.
    """
    data = bench.series()
    alone = {"no client": data.half / our_drain(bench, data).secs}
    for pace, gap_secs in (("200 writes a second", _PACED_GAP_SECS), ("Back-to-back writes", 0.0)):
        idle, busy = (_gather(trial, bench, data, gap_secs) for trial in (_idle, _beside_sweep))
        job = {}
        if bench.peers:
            felt = _gather(_beside_job, bench, data, gap_secs).latencies
            job[f"{JOB.format(1000)} ({len(felt):,} samples)"] = p99(felt)
        work = f"{pace}: p99 during a drain ({len(busy.latencies):,} samples)"
        for name, unit, figure, others, *target in (
            (work, SECS, p99(busy.latencies), {"idle": p99(idle.latencies)}, "under", 3),
            (work, SECS, p99(busy.latencies), job, "at most", 0.2),
            (f"{pace}: the drain", RATE, data.half / busy.drain_secs, alone, "at least", 0.25),
        ):
            yield compare(name, unit, figure, others, *(target if gap_secs else ()))
        yield compare(f"{pace}: median", SECS, median(busy.latencies), {"idle": median(idle.latencies)})
        yield bound(f"{pace}: failures", COUNT, busy.failures, "at most", 0)
