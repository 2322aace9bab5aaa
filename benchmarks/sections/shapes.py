"""Shapes of data that blocks do not favour. None may take over a third longer than with the baseline."""

from collections.abc import Callable, Iterator
from functools import partial

import msgspec

from benchmarks import lastdb, measure, report
from benchmarks.bench import BASELINE, Bench
from benchmarks.data import STEP_SECS, Dataset, batched
from benchmarks.lastdb import Install
from benchmarks.measure import timed, verify
from benchmarks.report import Row, Target

_NO_SLOWER = Target("at least", 0.75, BASELINE)
_ROWS = 200_000
_SHAPES: dict[str, tuple[str, Callable[[Bench], Dataset]]] = {
    "one-partition": ("One partition", lambda bench: bench.dataset("gauges", _ROWS, 1)),
    "short": ("Short partitions", Bench.short_partitions),
    "late": ("One row in 20 late", lambda bench: bench.dataset("gauges", _ROWS, 200, order="late")),
    "shuffled": ("Shuffled rows", lambda bench: bench.dataset("gauges", _ROWS, 200, order="shuffled")),
    "wide": ("Rows of 100 fields", lambda bench: bench.dataset("wide", 20_000, 20)),
    "large": ("Rows of 1 MB", lambda bench: bench.dataset("large", 100, 2)),
}


def _shape(name: str, bench: Bench) -> Iterator[Row]:
    label, data = _SHAPES[name][0], _SHAPES[name][1](bench)

    def rates(install: Install) -> tuple[float, ...]:
        with install.loaded(data) as node:
            (read_secs,) = measure.medians([lastdb.point_read(node.http, data)], bench.at_most(300, 5))
            export = node.read_rate("export", data)
            node.set_policy(lastdb.ttl(data.cutoff))
            return data.count / install.import_cost(data).secs, export, 1 / read_secs, node.drain(data).rate

    work = f"{label}, {data.count:,} rows: import, export, point reads, drain"
    yield Row(work, report.rate, *lastdb.with_baseline(bench, rates), _NO_SLOWER)


def _writing_among(work: str, later_secs: int, bench: Bench) -> Iterator[Row]:
    """Writes at random places of the loaded rows, with the upkeep that they cause."""
    data = bench.dataset("gauges")

    def rate(install: Install, count: int, size: int) -> float:
        keys = data.random_keys(bench.at_most(count, 10))
        # Without its key, a write would add a second row at that time.
        rows = [lastdb.mutation({"value": -1}) | {"key_value": lastdb.key(host, at + later_secs)} for host, at in keys]
        bodies = [msgspec.json.encode({"mutations": part}) for part in batched(rows, size)]
        with install.loaded(data) as node:
            secs = timed(lambda: ([node.http.send("/api/mutations/batch", body) for body in bodies], node.tick()))
            verify("rows", node.count(), data.count + len(set(keys)) * bool(later_secs))
        return len(rows) / secs

    rates = lastdb.with_baseline(bench, lambda install: (rate(install, 1000, 1), rate(install, 10_000, 1000)))
    yield Row(f"{work}: singly, 1,000 to a batch", report.rate, *rates, _NO_SLOWER)


def large_log(bench: Bench) -> Iterator[Row]:
    data = _SHAPES["large"][1](bench)

    def peak(install: Install) -> float:
        with install.loaded(data) as node:
            with measure.meanwhile(lambda: measure.size(node.home.glob(f"{lastdb.STORE}-wal")), 0.002) as sizes:
                verify("rows erased", node.truncate(), data.count)
            return max(1, *sizes)

    work, target = f"The WAL during a truncate of {data.count:,} rows of 1 MB", Target("at most", 64 * 2**20)
    yield Row(work, report.size, *lastdb.with_baseline(bench, peak), target)


CASES = {name: partial(_shape, name) for name in _SHAPES} | {
    "large-wal": large_log,
    "rewrite": partial(_writing_among, "Rewriting settled gauges", 0),
    "insert": partial(_writing_among, "Late writes among settled gauges", STEP_SECS // 2),
}
