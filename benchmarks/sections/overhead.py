"""The cost of small things, beside the cost of doing nothing."""

import random
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import cycle, islice

import msgspec

from benchmarks import ours, processes
from benchmarks.bench import Bench
from benchmarks.data import Dataset, host, new_rows
from benchmarks.measure import medians
from benchmarks.ours import SCHEMA
from benchmarks.report import SECS, Row, compare
from node.client import Client
from node.transport import Connection
from node.values.units import counted
from node.wire import routes, rows
from node.wire.base import Key

_EMPTY_COMMAND = "import typer\napp = typer.Typer()\n@app.command()\ndef nothing() -> None: pass\napp()"
_IN_A_ROW = 100


def idle(bench: Bench) -> Iterator[Row]:
    """Median time of the sweep and status routes, with a policy and nothing overdue. The two daemons take turns."""
    count = bench.series().count
    for pair in ((bench.series(10_000_000), bench.series(10_000)), (Dataset(count, count), Dataset(count, 1))):
        large, small = (f"{data.count:,} rows, {counted(data.partitions, 'partition')}" for data in pair)
        with ours.at_rest(bench, pair[0]) as first, ours.at_rest(bench, pair[1]) as second:
            for work, call in (("A pass with nothing to do", Client.sweep), ("Status", Client.status)):
                secs, base = medians([partial(call, node.client) for node in (first, second)], 30, 10)
                yield compare(f"{work}, {large}", SECS, secs, {f"{small}:": base}, "at most", 1.5)


def _sender(
    connection: Connection, method: str, path: str, bodies: Iterable[bytes], proof: bytes
) -> Callable[[], None]:
    """The bodies are encoded beforehand, so that the client does the same work for every route."""
    waiting = cycle(list(bodies))

    def send() -> None:
        reply = b"".join(connection.exchange(method, path, next(waiting)))
        if connection.status != 200 or proof not in reply:
            raise RuntimeError(f"{path} answered {reply!r:.300}")

    return send


def requests(bench: Bench) -> Iterator[Row]:
    """Median round trip on one kept connection, for random keys of a loaded store with a policy. Routes take turns."""
    data, rounds, rng = bench.series(), bench.at_most(30, 3), random.Random(2)
    count = rounds * _IN_A_ROW
    keys = [(host(rng.randrange(data.partitions)), f"{data.time(rng.randrange(data.count)):020}") for _ in range(count)]
    queries = [rows.Query(SCHEMA, filter=rows.Filter(hash_range_key=rows.HashAndRange(*key))) for key in keys]
    writes = [rows.Mutation(SCHEMA, "create", fields) for fields in islice(new_rows(data.partitions), count)]
    cases = (
        ("Point read", routes.QUERY, queries, b'"note"', 2),
        ("Point read", routes.GET, [rows.Get(SCHEMA, Key(*key)) for key in keys], b'"note"', 2),
        ("Single durable write", routes.MUTATE, writes, b'"success":true', 4),
    )
    with ours.at_rest(bench, data) as node, closing(Connection(node.client.home)) as connection:
        connection.open()
        senders = [
            _sender(connection, route.method, route.path, map(msgspec.json.encode, sent), proof)
            for _, route, sent, proof, _ in cases
        ]
        empty, *figures = medians([_sender(connection, "GET", "/health", [b""], b'"ok"'), *senders], rounds, _IN_A_ROW)
    for (work, route, _, _, times), secs in zip(cases, figures, strict=True):
        yield compare(f"{work}, `{route.path}`", SECS, secs, {"`/health`": empty}, "at most", times)


def startup(bench: Bench) -> Iterator[Row]:
    """Median time of the whole process, writing to a pipe, with a daemon running. The two commands take turns."""
    run = partial(subprocess.run, check=True, stdout=subprocess.PIPE, env=processes.environment())
    with ours.at_rest(bench, bench.series()) as node:
        commands = ours.words(node.home, "status"), [sys.executable, "-c", _EMPTY_COMMAND]
        secs, empty = medians([partial(run, words) for words in commands], bench.at_most(30, 5))
    yield compare("`lastdb status`", SECS, secs, {"an empty typer command": empty}, "at most", 1.4)
