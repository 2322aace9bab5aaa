"""Memory, idle CPU and disk."""

import time
from collections.abc import Iterator

import psutil

from benchmarks import ours
from benchmarks.bench import Bench
from benchmarks.data import Dataset
from benchmarks.measure import peak_memory
from benchmarks.ours import SCHEMA
from benchmarks.peers import sqlite_job
from benchmarks.report import BYTES, MEGABYTES, PERCENT, Row, bound, compare
from node.system.home import Home

_FLAT = 1.25


def _peaks(bench: Bench, data: Dataset) -> list[int]:
    """Of the daemon and of the command line, while half of the rows are drained."""
    with ours.loaded(bench, data) as node, peak_memory(node.pid) as peak:
        ttl = f"{ours.lifetime_secs(data.cutoff(data.half))}s"
        costs = [
            node.command("schema-retention", "set", "--schema", SCHEMA, "--ttl", ttl, "--yes"),
            node.command("status"),
            node.command("sweep"),
            node.command("query", "--schema", SCHEMA, "--limit", str(data.count // 100)),
        ]
        node.verify_left(data, data.half)
    return [peak.bytes, max(cost.peak_bytes for cost in costs)]


def _idle_cpu(bench: Bench, secs: int) -> float:
    with ours.at_rest(bench, bench.series()) as node:
        time.sleep(2)  # the first ticks finish the work of starting
        return psutil.Process(node.pid).cpu_percent(secs) / 100


def memory(bench: Bench) -> Iterator[Row]:
    """Peak resident size over the import that loaded the home (for a kept home, as measured then), and over set,
    status, a sweep of half of the rows and a query. Flat is taken to mean within a quarter.
    """
    small, large = bench.series(), bench.series(10_000_000)
    for work, measure in (("import", ours.load_peaks), ("drain", _peaks)):
        figures = zip(("Daemon", "CLI"), (150e6, 120e6), measure(bench, small), measure(bench, large), strict=True)
        for who, limit, less, more in figures:
            name, base = f"{who}, {work}", {f"{small.count:,} rows:": less}
            yield bound(f"{name}, either size", MEGABYTES, max(less, more), "under", limit)
            yield compare(f"{name}, {large.count:,} rows", MEGABYTES, more, base, "at most", _FLAT)
    secs = bench.at_most(15, 2)
    yield bound(f"Idle CPU over {secs} s, with a policy", PERCENT, _idle_cpu(bench, secs), "under", 0.005)


def disk(bench: Bench) -> Iterator[Row]:
    """The store's file after loading and a clean stop, neither compacted nor vacuumed."""
    data = bench.series()
    size = Home(ours.stored(bench, data)).store.stat().st_size / data.count
    peers = {}
    if bench.peers:
        peers["SQLite job"] = (sqlite_job.stored(bench, data) / sqlite_job.FILE).stat().st_size / data.count
    yield compare(f"Disk per row, {data.count:,} rows", BYTES, size, peers, "under", 1)
