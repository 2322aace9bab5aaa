"""From a collector to an answer: line protocol in, and `stats` out."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import msgspec

from benchmarks import agents, lastdb, measure, report
from benchmarks.bench import Bench
from benchmarks.data import Dataset
from benchmarks.lastdb import SCHEMA, Daemon
from benchmarks.measure import p99, timed, verify
from benchmarks.peers import influx, postgres
from benchmarks.report import Row, Target

_STATS = msgspec.json.encode({"schema": SCHEMA, "field": "value", "by": ["host"]})
# The most that Telegraf sends at once by default.
_AGENT_BATCH_LINES = 1000


def _write(node: Daemon, bodies: list[bytes], rows: int) -> float:
    node.create(hash_field="series")
    rate = influx.write_rate(node.http, SCHEMA, bodies)
    verify("rows written", node.count(), rows)
    return rate


def _write_rate(bench: Bench, bodies: list[bytes], rows: int) -> float:
    def once() -> float:
        with lastdb.ours(bench).empty(stepped=False) as node:
            return _write(node, bodies, rows)

    return bench.repeat(once)


def _collected(later_secs: int, bench: Bench, data: Dataset) -> AbstractContextManager[Daemon]:
    """Here `host` is a tag of each row. After an import it is the key.

    An hour later the inbox has been filed, as InfluxDB's cache has been written to its files when it is measured.
    """

    def fill(home: Path) -> None:
        with ours.daemon(home) as node:
            _write(node, influx.gauge_requests(bench, data), data.count)
            node.tick(later_secs)

    ours = lastdb.ours(bench)
    return ours.copy_of(bench.stored(f"collected-{later_secs}-{data.name}", fill, keep=False))


def _imported(bench: Bench, data: Dataset) -> AbstractContextManager[Daemon]:
    return lastdb.ours(bench).loaded(data)


def _stats_secs(node: Daemon) -> float:
    """Without the start of a command or the decoding of the reply, as for the peers."""
    return timed(lambda: node.http.send("/api/stats", _STATS))


def write(bench: Bench) -> Iterator[Row]:
    data = bench.dataset("gauges")
    rate = _write_rate(bench, influx.gauge_requests(bench, data), data.count)
    peers = bench.beside({influx.NAME: lambda: influx.figures(bench, data).write_rate})
    yield Row("Durable writes by line protocol", report.rate, rate, peers, Target("at least", 0.5, influx.NAME))


def write_shapes(bench: Bench) -> Iterator[Row]:
    def row(what: str, bodies: list[bytes], rows: int) -> Row:
        rate = _write_rate(bench, bodies, rows)
        peers = bench.beside({influx.NAME: lambda: influx.rate_for(bench, bodies)})
        return Row(f"Durable writes by line protocol, {what}", report.rate, rate, peers)

    for series in (7000, 20_000):
        data = bench.dataset("gauges", partitions=series)
        yield row(f"{data.partitions:,} series", influx.gauge_requests(bench, data), data.count)
    hosts, rounds = bench.at_most(100, 2), 100
    for size in (_AGENT_BATCH_LINES, agents.LINES_A_HOST):
        bodies = influx.requests(agents.lines(hosts, rounds), size)
        yield row(f"shaped as Telegraf's, {size:,} lines to a request", bodies, hosts * rounds * agents.POINTS_A_HOST)


def _stats(how: str, opened: Callable[[Bench, Dataset], AbstractContextManager[Daemon]], bench: Bench) -> Iterator[Row]:
    data = bench.dataset("gauges")
    with opened(bench, data) as node:
        counts = [group["count"] for group in msgspec.json.decode(node.http.send("/api/stats", _STATS))["groups"]]
        verify("groups and their rows", (len(counts), sum(counts)), (data.partitions, data.count))
        secs = bench.repeat(partial(_stats_secs, node))
        command = partial(node.command, "stats", "--schema", SCHEMA, "--field=value", "--by=host")
        peak = measure.peak_memory(node.process.pid, command)
    peers = {influx.NAME: lambda: influx.figures(bench, data).stats_secs}
    peers = bench.beside(peers | {postgres.NAME: lambda: postgres.stats_secs(bench, data)})
    work, targets = "`stats --by host`", (Target("at most", 1, influx.NAME), Target("at most", 2, postgres.NAME))
    yield Row(f"{work} of {data.count:,} gauges, {how}", report.secs, secs, peers, *targets)
    yield Row(f"The daemon's memory during {work}, {how}", report.size, peak, {}, lastdb.MEMORY)


def reads_during_stats(bench: Bench) -> Iterator[Row]:
    data = bench.dataset("gauges")
    with _imported(bench, data) as node, node.connect() as http:
        read = lastdb.point_read(http, data)
        busy = bench.gather(lambda: measure.waits_during(partial(_stats_secs, node), read))
        idle = bench.gather(lambda: measure.waits_during(measure.rest, read))
    target = Target("under", 3, "idle")
    yield Row("A point read's p99 during `stats`", report.secs, p99(busy), {"idle": p99(idle)}, target)


CASES = {
    "write": write,
    "write-shapes": write_shapes,
    "stats": partial(_stats, "written by line protocol", partial(_collected, 3600)),
    "stats-inbox": partial(_stats, "just written by line protocol", partial(_collected, 0)),
    "stats-imported": partial(_stats, "imported", _imported),
    "reads-during-stats": reads_during_stats,
}
