"""How fast expired rows go, with no client."""

from collections.abc import Iterator
from functools import cache
from statistics import median
from typing import Any

from benchmarks import ours
from benchmarks.bench import Bench
from benchmarks.data import Dataset
from benchmarks.measure import Run
from benchmarks.peers import disk_cache, postgres, redis_server, sqlite_job
from benchmarks.report import RATE, SECS, Row, compare

JOB = "SQLite LIMIT {:,}"
_BOTH_LIMITS = (1000, 10_000)
_STEADY_ROUNDS = 9


@cache
def our_drain(bench: Bench, data: Dataset, **policy: Any) -> Run:
    def once() -> Run:
        with ours.loaded(bench, data) as node:
            node.expire(data.cutoff(data.half), **policy)
            run = node.drain(data.half)
            node.verify_left(data, data.half)
        return run

    return bench.repeat(once)


@cache
def _job_drain(bench: Bench, data: Dataset, limit: int, keep_last: int | None) -> Run:
    def once() -> Run:
        with sqlite_job.loaded(bench, data) as job:
            run = job.drain(data.cutoff(data.half), limit, keep_last=keep_last)
            job.verify_left(data, data.half)
        return run

    return bench.repeat_peer(once)


def _jobs(bench: Bench, data: Dataset, limits: tuple[int, ...], keep_last: int | None = None) -> dict[str, Run]:
    return {JOB.format(limit): _job_drain(bench, data, limit, keep_last) for limit in limits if bench.peers}


def _row(work: str, data: Dataset, run: Run, peers: dict[str, Run], times: float) -> Row:
    rates = {name: data.half / each.secs for name, each in peers.items()}
    return compare(
        f"Drain {data.half:,} of {data.count:,} rows, {work}", RATE, data.half / run.secs, rates, "at least", times
    )


def drain(bench: Bench) -> Iterator[Row]:
    """The older half of a copy of a loaded store is erased, up to the end of the last checkpoint, and what is left
    is checked. A ratio is to the fastest peer in its row.
    """
    data = bench.series()
    run, jobs, others = our_drain(bench, data), _jobs(bench, data, _BOTH_LIMITS), {}
    if bench.peers:
        if postgres.program():
            others["PostgreSQL"] = postgres.drain(bench, data)
        if redis_server.program():
            others["Redis"] = bench.repeat_peer(lambda: redis_server.drain(bench, data))
        others["diskcache"] = bench.repeat_peer(lambda: disk_cache.drain(bench, data))
    yield _row(f"{data.partitions:,} partitions: every peer", data, run, others | jobs, 2)
    yield _row(f"{data.partitions:,} partitions: the SQLite job", data, run, jobs, 5)


def shapes(bench: Bench) -> Iterator[Row]:
    """The same drain on other layouts and policies. Keyed rows have random keys. Deadlines rise with time, so the
    SQLite job does for them what it does for ages.
    """
    series = bench.series()
    count, last = series.count, series.half // series.partitions
    one, short, keyed = Dataset(count, 1), Dataset(count, count // 5), Dataset(count, 1, keyed=True)
    for work, data, policy, limits, times in (
        ("1 partition", one, {}, _BOTH_LIMITS, 2),
        (f"`--keep-last {last}`", series, {"keep_last": last}, _BOTH_LIMITS, 2),
        (f"{short.partitions:,} partitions", short, {}, (1000,), 1),
        ("keyed by write time", keyed, {}, (1000,), 1),
        ("`--expires-field`", series, {"expires_field": "expires"}, (1000,), 1),
    ):
        run = our_drain(bench, data, **policy)
        yield _row(work, data, run, _jobs(bench, data, limits, policy.get("keep_last")), times)


def steady(bench: Bench) -> Iterator[Row]:
    """In each round the cutoff moves past one more row of every long partition. The figure is the median round,
    with its checkpoint.
    """
    data = bench.series()
    size, runs, peers = data.partitions, [], {}
    totals = range(size, data.half + 1, size)[:_STEADY_ROUNDS]
    with ours.loaded(bench, data) as node:
        for total in totals:
            node.expire(data.cutoff(total))
            runs.append(node.drain(size))
        node.verify_left(data, totals[-1])
    if bench.peers:
        with sqlite_job.loaded(bench, data) as job:
            peers[JOB.format(1000)] = size / median(job.drain(data.cutoff(total), 1000).secs for total in totals)
            job.verify_left(data, totals[-1])
    work = f"One expired row in each of {size:,} partitions, {len(totals)} rounds"
    yield compare(work, RATE, size / median(run.secs for run in runs), peers, "at least", 1)


def hold(bench: Bench) -> Iterator[Row]:
    """From begin to commit of each transaction of the first drain. lastdb's figure is `p99_hold_us` in its status."""
    data = bench.series()
    peers = {name: run.p99_hold_secs for name, run in _jobs(bench, data, (1000,)).items()}
    yield compare("Exclusive hold, p99", SECS, our_drain(bench, data).p99_hold_secs, peers, "at most", 0.1)
