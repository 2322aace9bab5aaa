"""PostgreSQL has typed columns, a primary key and a time index, 1 GB of warm buffers, a minimal WAL, and no autovacuum
or JIT. COPY reads CSV and commits durably. A drain is one DELETE, then VACUUM and CHECKPOINT. With partitions there
are ten, by time, and a drain drops five.
"""

import os
import pwd
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psycopg

from benchmarks import processes
from benchmarks.bench import Bench
from benchmarks.data import Dataset
from benchmarks.measure import timed, verify

NAME, PARTITIONED = "PostgreSQL", "partitioned PostgreSQL"
_CONFIG = {
    "shared_buffers": "1GB",
    "maintenance_work_mem": "256MB",
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "max_wal_size": "8GB",
    "autovacuum": "off",
    "jit": "off",
    "listen_addresses": "",
    "port": "5432",
}
_TYPES = {str: "text", int: "bigint", float: "float8"}
_OURS = "FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')"


class Table(NamedTuple):
    database: str
    copy_rate: float
    row_bytes: float


def _program() -> Path:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    return processes.program("postgres", "postgresql", *debian).resolve()


def version() -> str:
    return processes.output(_program(), "--version").split()[2]


def _connect(folder: str, database: str = "postgres") -> psycopg.Connection:
    return psycopg.connect(host=folder, port=5432, user="bench", dbname=database, autocommit=True)


@cache
def _server(bench: Bench) -> str:
    """The folder of its Unix socket."""
    postgres = _program()
    # Not in the scratch folder, which is closed to the user that PostgreSQL needs in place of root.
    folder = bench.servers.enter_context(tempfile.TemporaryDirectory(prefix="lastdb-bench-pg-"))
    options, cluster = {"cwd": folder}, f"{folder}/cluster"
    if os.geteuid() == 0:
        user = pwd.getpwnam("nobody")
        os.chown(folder, user.pw_uid, user.pw_gid)
        options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    initdb = [postgres.with_name("initdb"), cluster, "--username=bench", "--auth=trust", "--locale=C"]
    subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **options)
    words = [postgres, "-D", cluster, "-k", folder, *(f"--{name}={value}" for name, value in _CONFIG.items())]
    bench.servers.enter_context(processes.server(words, lambda: _connect(folder).close(), signal.SIGINT, **options))
    return folder


@contextmanager
def _database(bench: Bench, name: str, template: str = "template1") -> Iterator[psycopg.Connection]:
    with _connect(_server(bench)) as admin:
        admin.execute(f'DROP DATABASE IF EXISTS "{name}"')
        admin.execute(f'CREATE DATABASE "{name}" TEMPLATE "{template}" STRATEGY FILE_COPY')
    with _connect(_server(bench), name) as db:
        yield db


def _create(db: psycopg.Connection, data: Dataset, partitioned: bool) -> None:
    columns = ", ".join(f"{name} {_TYPES[type(value)]}" for name, value in data.example().items())
    layout = "PARTITION BY RANGE (time)" if partitioned else ""
    db.execute(f"CREATE TABLE samples ({columns}, PRIMARY KEY (host, time)) {layout}; CREATE INDEX ON samples (time)")
    bounds = [data.time(data.count * tenth // 10) for tenth in range(10)] + [data.end]
    for number in range(10 if partitioned else 0):
        span = f"FROM ({bounds[number]}) TO ({bounds[number + 1]})"
        db.execute(f"CREATE TABLE part_{number} PARTITION OF samples FOR VALUES {span}")


def _copy(db: psycopg.Connection, file: Path) -> None:
    with open(file, "rb") as source, db.cursor().copy("COPY samples FROM STDIN (FORMAT csv, HEADER)") as copy:
        while block := source.read(1 << 17):
            copy.write(block)


@cache
def table(bench: Bench, data: Dataset, partitioned: bool) -> Table:
    name, file = f"{partitioned}-{data.name}"[:63], bench.file(data, "csv")

    def once() -> Table:
        with _database(bench, name) as db:
            _create(db, data, partitioned)
            secs = timed(lambda: _copy(db, file))
            verify("rows that COPY stored", db.execute("SELECT count(*) FROM samples").fetchone(), (data.count,))
            db.execute("VACUUM (FREEZE, ANALYZE) samples")
            db.execute("CHECKPOINT")  # or its writes would fall on whatever is measured next
            (size,) = db.execute(f"SELECT sum(pg_relation_size(oid))::bigint {_OURS}").fetchone()
        return Table(name, data.count / secs, size / data.count)

    return bench.repeat(once)


@contextmanager
def _loaded(bench: Bench, data: Dataset, partitioned: bool) -> Iterator[psycopg.Connection]:
    with _database(bench, "work", table(bench, data, partitioned).database) as db:
        db.execute(f"CREATE EXTENSION pg_prewarm; SELECT pg_prewarm(oid) {_OURS}; SET synchronous_commit = off")
        yield db


def drain_rate(bench: Bench, data: Dataset, partitioned: bool = False) -> float:
    delete = [f"DELETE FROM samples WHERE time < {data.cutoff}", "VACUUM samples"]
    steps = [*(["DROP TABLE part_0, part_1, part_2, part_3, part_4"] if partitioned else delete), "CHECKPOINT"]

    def once() -> float:
        with _loaded(bench, data, partitioned) as db:
            secs = timed(lambda: [db.execute(step) for step in steps])
            counts = db.execute("SELECT count(*), count(*) FILTER (WHERE time >= %s) FROM samples", (data.cutoff,))
            verify("PostgreSQL's stored and live rows", counts.fetchone(), (data.half, data.half))
        return data.half / secs

    table(bench, data, partitioned)
    return bench.repeat(once)


@cache
def stats_secs(bench: Bench, data: Dataset) -> float:
    """It has no aggregate for the last value, and is spared that."""
    query = "SELECT host, count(value), min(value), max(value), avg(value), sum(value) FROM samples GROUP BY host"
    with _loaded(bench, data, False) as db:
        return bench.repeat(lambda: timed(lambda: verify("groups", len(db.execute(query).fetchall()), data.partitions)))
