"""A row's whole life. Each minute of a fake clock, every host writes a row in one commit, and its oldest expires."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import msgspec

from benchmarks import lastdb, measure, report
from benchmarks.bench import Bench
from benchmarks.data import STEP_SECS, Dataset, Fields, batched
from benchmarks.lastdb import Install
from benchmarks.measure import timed, verify
from benchmarks.peers import sqlite_job
from benchmarks.report import Row, Target

_JOB_MINUTES = 15
_JOB = f"{sqlite_job.NAME} every {_JOB_MINUTES} minutes"
# The measured minutes hold a whole number of sweeps, each 15 minutes, and of packings, each 16.
_WARM_UP_MINUTES, _MINUTES = 32, 240


class Life(NamedTuple):
    bytes: float
    secs: float


def _minutes(data: Dataset) -> list[list[Fields]]:
    """The rows of each minute from now on, for no longer than the older half takes to expire."""
    count = min(_WARM_UP_MINUTES + _MINUTES, data.half // data.partitions) * data.partitions
    return list(batched(islice(data.later_rows(int(time.time())), count), data.partitions))


def _life(data: Dataset, steps: list[Callable[[], object]], stored: Callable[[], int], pid: int | None) -> Life:
    warm_up = len(steps) * _WARM_UP_MINUTES // (_WARM_UP_MINUTES + _MINUTES)
    for step in steps[:warm_up]:
        step()
    before, rows = measure.bytes_written(pid), (len(steps) - warm_up) * data.partitions
    secs = sum(map(timed, steps[warm_up:]))
    written = measure.bytes_written(pid) - before
    verify("erasing kept up with writing", stored() <= data.count + (_JOB_MINUTES + 2) * data.partitions, True)
    return Life(written / rows, secs / rows)


def _lastdb(data: Dataset, install: Install) -> Life:
    def minute(body: bytes) -> None:
        node.http.send("/api/import", body)
        node.tick(STEP_SECS)

    with install.loaded(data) as node:
        bodies = [msgspec.json.encode({"schema": lastdb.SCHEMA, "rows": rows}) for rows in _minutes(data)]
        node.set_policy(lastdb.ttl(data.start))
        life = _life(data, [partial(minute, body) for body in bodies], node.stored_rows, node.process.pid)
        verify("new rows", node.count(since=data.end), len(bodies) * data.partitions)
        return life


def _job(bench: Bench, data: Dataset) -> Life:
    def minute(number: int, rows: list[Fields]) -> None:
        job.insert(rows)
        job.checkpoint()
        if number % _JOB_MINUTES == 0:
            job.purge(data.start + number * STEP_SECS, None)

    with sqlite_job.loaded(bench, data) as job:
        return _life(data, [partial(minute, *each) for each in enumerate(_minutes(data), 1)], job.count, None)


def life(bench: Bench) -> Iterator[Row]:
    data = bench.dataset("gauges")
    ours, others = lastdb.with_baseline(bench, partial(_lastdb, data))
    others |= bench.beside({_JOB: partial(_job, bench, data)})
    for place, (work, unit, times) in enumerate((("bytes written", report.size, 1 / 3), ("time", report.secs, 1))):
        beside = {name: each[place] for name, each in others.items()}
        target = Target("at most", times, _JOB)
        yield Row(f"A gauge's whole life in the steady state: {work}", unit, ours[place], beside, target)


CASES = {"life": life}
