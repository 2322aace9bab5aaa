"""Erasing the older half of the rows, up to the end of the last checkpoint."""

import gzip
import math
import shlex
from collections.abc import Callable, Iterator
from functools import cache, partial

import msgspec

from benchmarks import lastdb, processes, report
from benchmarks.bench import BASELINE, Bench
from benchmarks.data import LABELS, Dataset, Kind
from benchmarks.lastdb import Daemon, Drained, Install
from benchmarks.measure import verify
from benchmarks.peers import postgres, redis_server, sqlite_job
from benchmarks.report import Row, Target

BY_TTL = "by `--ttl`"
Setup = Callable[[Daemon, Dataset], object]


def by_ttl(node: Daemon, data: Dataset) -> None:
    node.set_policy(lastdb.ttl(data.cutoff))


@cache
def drained(install: Install, data: Dataset, setup: Setup = by_ttl, *, exactly_half: bool = True) -> Drained:
    def once() -> Drained:
        with install.loaded(data) as node:
            setup(node, data)
            return node.drain(data, exactly_half=exactly_half)

    install.stored(data)
    return install.bench.repeat(once)


def _series(kind: Kind, times: float, bench: Bench) -> Iterator[Row]:
    data = bench.dataset(kind)
    rate, peers = lastdb.with_baseline(bench, lambda install: drained(install, data).rate)
    peers |= bench.beside({postgres.NAME: lambda: postgres.drain_rate(bench, data)})
    if kind == "gauges":
        peers |= bench.beside(
            {
                postgres.PARTITIONED: lambda: postgres.drain_rate(bench, data, partitioned=True),
                sqlite_job.ONE_DELETE: lambda: sqlite_job.drain_rate(bench, data, None),
                redis_server.NAME: lambda: redis_server.drain_rate(bench, data),
            }
        )
    yield Row(f"Drain, {LABELS[kind]}", report.rate, rate, peers, Target("at least", times, postgres.NAME))


def hold(bench: Bench) -> Iterator[Row]:
    datasets = [bench.dataset(kind) for kind in LABELS]
    holds = lastdb.with_baseline(bench, lambda each: tuple(drained(each, data).p99_hold_secs for data in datasets))
    yield Row("A hold's p99 in those three drains", report.secs, *holds, Target("under", 0.002))


def keyed(bench: Bench) -> Iterator[Row]:
    data = bench.dataset("text", keyed=True)
    rate = drained(lastdb.ours(bench), data).rate
    limits = {sqlite_job.NAME: sqlite_job.BATCH_ROWS, sqlite_job.ONE_DELETE: None}
    peers = bench.beside({name: partial(sqlite_job.drain_rate, bench, data, limit) for name, limit in limits.items()})
    yield Row("Drain, keyed rows", report.rate, rate, peers, Target("at least", 1, sqlite_job.NAME))


def beside_ttl(bench: Bench, work: str, times: float, setup: Setup, *, exactly_half: bool = True) -> Row:
    data, ours = bench.dataset("gauges"), lastdb.ours(bench)
    rate, plain = drained(ours, data, setup, exactly_half=exactly_half).rate, drained(ours, data).rate
    return Row(work, report.rate, rate, {BY_TTL: plain}, Target("at least", times, BY_TTL))


def max_bytes(bench: Bench) -> Iterator[Row]:
    def setup(node: Daemon, data: Dataset) -> None:
        # A row's size is that of its key and its values, so this leaves about half.
        row_bytes = len(msgspec.json.encode(list(data.example().values())))
        node.set_policy(f"--max-bytes={data.half * row_bytes}B")

    yield beside_ttl(bench, "Drain by `--max-bytes`, gauges", 0.2, setup, exactly_half=False)


def own_lifetime(bench: Bench) -> Iterator[Row]:
    def setup(node: Daemon, data: Dataset) -> None:
        mutation = lastdb.mutation(next(data.later_rows()))
        key = node.http.call("/api/mutation", **mutation, ttl="1h")["key"]
        node.http.call("/api/mutation", schema=lastdb.SCHEMA, mutation_type="delete", key_value=key)
        by_ttl(node, data)

    # The same rate is wanted, and two runs of one drain differ by up to a tenth.
    yield beside_ttl(bench, "Drain, gauges of which one once had its own lifetime", 0.9, setup)


def rollup(bench: Bench) -> Iterator[Row]:
    data, ours = bench.dataset("gauges"), lastdb.ours(bench)

    def once() -> float:
        with ours.loaded(data) as node:
            node.create(name="Hourly")
            node.set_policy(lastdb.ttl(data.cutoff), "--roll-up=1h", "--into=Hourly")
            rate = node.drain(data).rate
            verify("rollup rows", node.count("Hourly"), data.partitions * math.ceil((data.cutoff - data.start) / 3600))
            return rate

    plain, target = {BY_TTL: drained(ours, data).rate}, Target("at least", 1 / 3, BY_TTL)
    yield Row("Drain with a rollup, gauges", report.rate, bench.repeat(once), plain, target)


def archive(bench: Bench) -> Iterator[Row]:
    data, name = bench.dataset("gauges"), "`export | gzip`"

    def once() -> tuple[float, float]:
        with lastdb.ours(bench).loaded(data) as node, bench.folder() as folder:
            export = shlex.join(map(str, node.words("export", "--schema", lastdb.SCHEMA)))
            piped = data.count / processes.cost(["bash", "-o", "pipefail", "-c", f"{export} | gzip"]).secs
            node.set_policy(lastdb.ttl(data.cutoff), f"--archive={folder}")
            rate = node.drain(data).rate
            lines = sum(gzip.decompress(file.read_bytes()).count(b"\n") for file in folder.rglob("*.gz"))
            verify("archived rows", lines, data.half)
            return rate, piped

    rate, piped = bench.repeat(once)
    yield Row("Drain into an archive, gauges", report.rate, rate, {name: piped}, Target("at least", 1, name))


def _beside_baseline(work: str, kind: Kind, setup: Setup, bench: Bench) -> Iterator[Row]:
    data = bench.dataset(kind)
    rates = lastdb.with_baseline(bench, lambda install: drained(install, data, setup).rate)
    yield Row(work, report.rate, *rates, Target("at least", 0.75, BASELINE))


def _keep_last(node: Daemon, data: Dataset) -> None:
    node.set_policy(f"--keep-last={data.half // data.partitions}")


def _expires_field(node: Daemon, data: Dataset) -> None:
    node.set_policy("--expires-field=expires")


CASES = {
    "gauges": partial(_series, "gauges", 3),
    "logs": partial(_series, "logs", 2),
    "text": partial(_series, "text", 2),
    "hold": hold,
    "keyed": keyed,
    "max-bytes": max_bytes,
    "own-lifetime": own_lifetime,
    "rollup": rollup,
    "archive": archive,
    "keep-last": partial(_beside_baseline, "Drain by `--keep-last`, gauges", "gauges", _keep_last),
    "expires-field": partial(_beside_baseline, "Drain by `--expires-field`, random text", "text", _expires_field),
}
