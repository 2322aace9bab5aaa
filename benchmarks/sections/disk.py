"""Disk is the size of the store's file after an import and a clean stop, neither compacted nor vacuumed."""

from collections.abc import Iterator
from functools import partial

from benchmarks import lastdb, report
from benchmarks.bench import BASELINE, Bench
from benchmarks.data import LABELS, Kind
from benchmarks.peers import influx, postgres
from benchmarks.report import Row, Target


def _disk(kind: Kind, target: Target, bench: Bench) -> Iterator[Row]:
    data = bench.dataset(kind)
    size, peers = lastdb.with_baseline(
        bench, lambda install: (install.stored(data) / lastdb.STORE).stat().st_size / data.count
    )
    peers |= bench.beside({postgres.NAME: lambda: postgres.table(bench, data, False).row_bytes})
    if kind == "gauges":
        peers |= bench.beside({influx.NAME: lambda: influx.figures(bench, data).row_bytes})
    yield Row(f"Disk for a row, {LABELS[kind]}", report.size, size, peers, target)


CASES = {
    "gauges": partial(_disk, "gauges", Target("at most", 8)),
    "logs": partial(_disk, "logs", Target("at most", 0.2, BASELINE)),
    "text": partial(_disk, "text", Target("at most", 1, BASELINE)),
}
