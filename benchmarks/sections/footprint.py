"""Memory, and what a node costs while it has nothing to do. Neither should grow with the store."""

import time
from collections.abc import Iterator
from functools import partial

import psutil

from benchmarks import lastdb, measure, report
from benchmarks.bench import BASELINE, Bench
from benchmarks.data import LABELS, Dataset
from benchmarks.lastdb import SCHEMA, Install
from benchmarks.measure import verify
from benchmarks.report import Row, Target

_LARGE_ROWS = 4_000_000
_LIMITS = {"The daemon's": lastdb.MEMORY, "The command's": Target("under", 120e6)}


def _peaks(install: Install, data: Dataset) -> tuple[tuple[float, float], tuple[float, float]]:
    """The daemon's, then the command's: during the import, and while half of the rows are erased and some are read."""
    loading, costs = install.import_cost(data), []
    lines = (
        ("schema-retention", "set", "--schema", SCHEMA, lastdb.ttl(data.cutoff), "--yes"),
        ("status",),
        ("sweep",),
        ("query", "--schema", SCHEMA, f"--limit={data.count // 100}"),
    )
    with install.loaded(data) as node:
        peak = measure.peak_memory(node.process.pid, lambda: costs.extend(node.command(*line) for line in lines))
        verify("stored rows", node.stored_rows(), data.half)
    return (loading.daemon_bytes, peak), (loading.command_bytes, max(cost.peak_bytes for cost in costs))


def memory(bench: Bench) -> Iterator[Row]:
    for kind in ("gauges", "text"):
        ours, others = lastdb.with_baseline(bench, partial(_peaks, data=bench.dataset(kind)))
        for place, (whose, limit) in enumerate(_LIMITS.items()):
            work, beside = (
                f"{whose} memory, {LABELS[kind]}: import, drain",
                {name: each[place] for name, each in others.items()},
            )
            yield Row(work, report.size, ours[place], beside, limit, Target("at most", 1.3, BASELINE))


def memory_growth(bench: Bench) -> Iterator[Row]:
    small, large = bench.dataset("gauges"), bench.dataset("gauges", _LARGE_ROWS)
    name, peaks = f"{small.count:,} rows", (_peaks(lastdb.ours(bench), data) for data in (small, large))
    for (whose, limit), less, more in zip(_LIMITS.items(), *peaks, strict=True):
        work = f"{whose} memory, {large.count:,} gauges: import, drain"
        yield Row(work, report.size, more, {name: less}, limit, Target("at most", 1.25, name))


def idle_pass(bench: Bench) -> Iterator[Row]:
    ours, small = lastdb.ours(bench), bench.dataset("gauges", 10_000)
    for data in (bench.dataset("gauges", _LARGE_ROWS), bench.short_partitions()):
        name, size = f"{small.count:,} rows", f"{data.count:,} rows in {data.partitions:,} partitions"
        with ours.at_rest(data) as large, ours.at_rest(small) as base:
            for work, call in (("A pass with nothing to do", lastdb.Daemon.sweep), ("Status", lastdb.Daemon.status)):
                more, less = measure.medians([partial(call, node) for node in (large, base)], 20, 10)
                yield Row(f"{work}, {size}", report.secs, more, {name: less}, Target("at most", 1.5, name))


def idle_cpu(bench: Bench) -> Iterator[Row]:
    with lastdb.ours(bench).at_rest(bench.dataset("gauges")) as node:
        time.sleep(bench.at_most(2, 0))  # the first ticks finish the work of starting
        share = psutil.Process(node.process.pid).cpu_percent(bench.at_most(10, 1)) / 100
    yield Row("Idle CPU, with a policy", report.percent, share, {}, Target("under", 0.005))


CASES = {"memory": memory, "memory-growth": memory_growth, "idle-pass": idle_pass, "idle-cpu": idle_cpu}
