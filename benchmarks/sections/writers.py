"""How long single durable writes take, at 200 a second, while the node does a long job."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, partial
from statistics import median
from typing import NamedTuple

from benchmarks import lastdb, measure, report
from benchmarks.bench import BASELINE, Bench
from benchmarks.data import Dataset, batched
from benchmarks.lastdb import SCHEMA, Daemon, Install
from benchmarks.measure import GAP_SECS, p99, timed, verify, waits_during
from benchmarks.peers import sqlite_job
from benchmarks.report import Row, Target
from benchmarks.sections.drain import drained

_OTHER = "Other"
_DRAIN = "during a drain"
# It prepares a job, and gives the function that does it.
Job = Callable[[Daemon, Dataset], Callable[[], object]]


class Felt(NamedTuple):
    p99_secs: float
    median_secs: float
    job_secs: float


@cache
def _felt(job: Job, install: Install, schema: str = SCHEMA, gap_secs: float = GAP_SECS) -> Felt:
    data, spans = install.bench.dataset("text"), []

    def once() -> list[float]:
        with install.loaded(data) as node, node.connect() as http:
            node.create(data, _OTHER)
            work, write = job(node, data), lastdb.single_write(http, data, schema)
            write()  # the first one fills caches
            return waits_during(lambda: spans.append(timed(work)), write, gap_secs)

    install.stored(data)
    waits = install.bench.gather(once)
    return Felt(p99(waits), median(waits), median(spans))


def _resting(node: Daemon, data: Dataset) -> Callable[[], object]:
    return measure.rest


def _draining(node: Daemon, data: Dataset) -> Callable[[], object]:
    node.set_policy(lastdb.ttl(data.cutoff))
    return lambda: verify("rows erased", node.sweep(), data.half)


def _reindexing(node: Daemon, data: Dataset) -> Callable[[], object]:
    request = {"action": "set", "schema": SCHEMA, "ttl_seconds": 86_400, "age_from": "written"}
    # The tick finishes whatever the route has left to the self-check.
    return lambda: (node.http.call("/api/db/schema-retention", **request, confirm_expire_existing=True), node.tick())


def _truncating(node: Daemon, data: Dataset) -> Callable[[], object]:
    return lambda: verify("rows erased", node.truncate(), data.count)


def _beside_sqlite_job(bench: Bench, data: Dataset) -> float:
    with sqlite_job.loaded(bench, data) as job, closing(sqlite_job.Job(job.folder)) as writer:
        rows, purge = data.later_rows(), partial(job.purge, data.cutoff, sqlite_job.BATCH_ROWS, rest_secs=0.001)
        return p99(waits_during(purge, lambda: writer.insert([next(rows)])))


def _in_drain(install: Install, gap_secs: float = GAP_SECS) -> Felt:
    return _felt(_draining, install, SCHEMA, gap_secs)


def _p99s(felt: dict[str, Felt]) -> dict[str, float]:
    return {name: each.p99_secs for name, each in felt.items()}


def drain(bench: Bench) -> Iterator[Row]:
    data, ours = bench.dataset("text"), lastdb.ours(bench)
    felt, others = lastdb.with_baseline(bench, _in_drain)
    rates = {name: data.half / each.job_secs for name, each in others.items()} | {"alone": drained(ours, data).rate}
    others["idle"] = _felt(_resting, ours)
    beside = _p99s(others) | bench.beside({sqlite_job.NAME: partial(_beside_sqlite_job, bench, data)})
    as_before = Target("at most", 1.3, BASELINE)
    targets = as_before, Target("under", 3, "idle"), Target("at most", 0.2, sqlite_job.NAME)
    yield Row(f"A writer's p99 {_DRAIN}", report.secs, felt.p99_secs, beside, *targets)
    medians = {name: each.median_secs for name, each in others.items()}
    yield Row(f"A writer's median {_DRAIN}", report.secs, felt.median_secs, medians, as_before)
    target = Target("at least", 0.25, "alone")
    yield Row("That drain, beside the writer", report.rate, data.half / felt.job_secs, rates, target)


def back_to_back(bench: Bench) -> Iterator[Row]:
    felt, others = lastdb.with_baseline(bench, partial(_in_drain, gap_secs=0))
    work, target = f"The p99 of back-to-back writes {_DRAIN}", Target("at most", 1.3, BASELINE)
    yield Row(work, report.secs, felt.p99_secs, _p99s(others), target)


def packing(bench: Bench) -> Iterator[Row]:
    data, name = bench.dataset("gauges", 200_000), f"{BASELINE} {_DRAIN}"

    def once() -> list[float]:
        with lastdb.ours(bench).empty() as node, node.connect() as http:
            node.create(data)
            for rows in batched(data.rows(), 1000):
                node.http.send("/api/mutations/batch", lastdb.batch(rows))
            before, write = node.used_pages(), lastdb.single_write(http, data)
            write()  # the first one fills caches
            waits = waits_during(node.tick, write)
            verify("the self-check packed rows", node.used_pages() < before, True)
            return waits

    secs = p99(bench.gather(once))
    beside = {f"{who} {_DRAIN}": felt.p99_secs for who, felt in lastdb.of_baseline(bench, _in_drain).items()}
    yield Row("A writer's p99 during packing", report.secs, secs, beside, Target("at most", 1.3, name))


def _long_job(what: str, job: Job, bench: Bench) -> Iterator[Row]:
    """The writer uses another schema. It should wait for about one slice, as it does for the sweep."""
    felt, others = lastdb.with_baseline(bench, lambda install: _felt(job, install, _OTHER))
    beside = _p99s(others | {_DRAIN: _in_drain(lastdb.ours(bench))})
    what = f"{what} of {bench.dataset('text').count:,} rows"
    yield Row(f"A writer's p99 during a {what}", report.secs, felt.p99_secs, beside, Target("at most", 2, _DRAIN))
    yield Row(f"That {what}", report.secs, felt.job_secs, {name: each.job_secs for name, each in others.items()})


CASES = {
    "drain": drain,
    "back-to-back": back_to_back,
    "packing": packing,
    "reindex": partial(_long_job, "re-index", _reindexing),
    "truncate": partial(_long_job, "truncate", _truncating),
}
