"""InfluxDB 1 listens on loopback, with its reporting, monitoring and request log off. It syncs each write to its WAL,
as it does by default. Its size is that of its compressed files, once its cache has been written to them.
"""

import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from benchmarks import measure, processes
from benchmarks.bench import Bench
from benchmarks.data import Dataset, batched
from benchmarks.measure import timed, verify
from benchmarks.web import Connection

NAME = "InfluxDB"
# What InfluxDB's documentation recommends.
BATCH_LINES = 5000
_CONFIG = """
reporting-disabled = true
reporting-enabled = false
bind-address = "127.0.0.1:{rpc_port}"
[meta]
dir = "meta"
[data]
dir = "data"
wal-dir = "wal"
query-log-enabled = false
cache-snapshot-write-cold-duration = "1s"
[monitor]
store-enabled = false
[http]
bind-address = "127.0.0.1:{port}"
log-enabled = false
"""
_STATS = "SELECT count(value), min(value), max(value), mean(value), sum(value), last(value) FROM cpu GROUP BY host"


class Figures(NamedTuple):
    write_rate: float
    row_bytes: float
    stats_secs: float


def _program() -> Path:
    return processes.program("influxd", "influxdb")


def version() -> str:
    return processes.output(_program(), "version").split()[1]


def requests(lines: Iterable[bytes], size: int = BATCH_LINES) -> list[bytes]:
    return [b"".join(batch) for batch in batched(lines, size)]


def gauge_requests(bench: Bench, data: Dataset) -> list[bytes]:
    with open(bench.file(data, "line"), "rb") as lines:
        return requests(lines)


def write_rate(http: Connection, database: str, bodies: list[bytes]) -> float:
    """Of any server that speaks the line protocol, in one request after another."""
    secs = timed(lambda: [http.send(f"/write?db={database}&precision=s", body) for body in bodies])
    return sum(body.count(b"\n") for body in bodies) / secs


def _free_ports() -> tuple[int, int]:
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


@contextmanager
def _server(folder: Path) -> Iterator[Connection]:
    port, rpc_port = _free_ports()
    (folder / "config").write_text(_CONFIG.format(port=port, rpc_port=rpc_port))
    address, words = ("127.0.0.1", port), [_program(), "run", "-config", "config"]
    with processes.server(words, lambda: Connection(address).close(), cwd=folder), closing(Connection(address)) as http:
        _query(http, "CREATE DATABASE bench")
        yield http


def _query(http: Connection, text: str) -> bytes:
    return http.send(f"/query?{urlencode({'db': 'bench', 'q': text})}", b"")


def rate_for(bench: Bench, bodies: list[bytes]) -> float:
    with bench.folder() as folder, _server(folder) as http:
        return write_rate(http, "bench", bodies)


@cache
def figures(bench: Bench, data: Dataset) -> Figures:
    with bench.folder() as folder, _server(folder) as http:
        rate = write_rate(http, "bench", gauge_requests(bench, data))
        while any(file.stat().st_size for file in folder.glob("wal/**/*.wal") if file.exists()):
            time.sleep(0.5)
        groups = msgspec.json.decode(_query(http, _STATS))["results"][0]["series"]
        verify("InfluxDB's rows", sum(group["values"][0][1] for group in groups), data.count)
        secs = bench.repeat(lambda: timed(lambda: _query(http, _STATS)))
        return Figures(rate, measure.size(folder.glob("data/**/*.tsm")) / data.count, secs)
