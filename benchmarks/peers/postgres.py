"""PostgreSQL, on a Unix socket in a temporary folder."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psycopg

from benchmarks import measure, processes
from benchmarks.bench import Bench
from benchmarks.data import Dataset, write_files
from benchmarks.measure import Run, verify

_CONFIG = {
    "shared_buffers": "1GB",
    "maintenance_work_mem": "256MB",
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "max_wal_size": "8GB",
    "autovacuum": "off",
    "jit": "off",
}
SETTINGS = (
    f"typed columns, primary key and time index; {', '.join(f'{name}={value}' for name, value in _CONFIG.items())}. "
    "A drain has warm buffers and synchronous_commit=off: DELETE by ctid, 10,000 at a time, VACUUM, CHECKPOINT. "
    "COPY reads CSV and commits durably."
)
_CREATE = """
    CREATE TABLE samples (host text, time bigint, expires bigint, cpu float8, memory bigint, note text,
                          PRIMARY KEY (host, time));
    CREATE INDEX by_time ON samples (time)"""
# Each batch starts where the last one ended, and so does not wade through dead index entries.
_DELETE = """
    WITH gone AS (
        DELETE FROM samples WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM samples WHERE time >= %s AND time < %s ORDER BY time LIMIT 10000))
        RETURNING time)
    SELECT max(time) FROM gone"""


def program() -> Path | None:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"), key=lambda path: float(path.parts[-3]))
    found = shutil.which("postgres")
    return debian[-1] if debian else Path(found).resolve() if found else None


def describe() -> str:
    if not (postgres := program()):
        return "PostgreSQL is skipped: it is not installed. Try: apt-get install postgresql"
    return f"PostgreSQL {subprocess.check_output([postgres, '--version'], text=True).split()[2]}: {SETTINGS}"


def _connect(folder: str, database: str = "postgres") -> psycopg.Connection:
    return psycopg.connect(host=folder, port=5432, user="bench", dbname=database, autocommit=True)


def _answers(folder: str) -> bool:
    try:
        _connect(folder).close()
    except psycopg.OperationalError:
        return False
    return True


@contextmanager
def _server() -> Iterator[str]:
    # Not in the scratch folder, which is closed to the user that PostgreSQL needs in place of root.
    with tempfile.TemporaryDirectory(prefix="lastdb-bench-pg-") as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:
            user = pwd.getpwnam("nobody")
            os.chown(folder, user.pw_uid, user.pw_gid)
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        postgres, cluster = program(), f"{folder}/cluster"
        initdb = [postgres.with_name("initdb"), cluster, "--username=bench", "--auth=trust", "--locale=C"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **options)
        config = _CONFIG | {"listen_addresses": "", "port": "5432", "unix_socket_directories": folder}
        words = [postgres, "-D", cluster, *(f"--{name}={value}" for name, value in config.items())]
        with processes.server(words, partial(_answers, folder), signal.SIGINT, **options):
            yield folder


@contextmanager
def _database(folder: str, template: str = "template1") -> Iterator[psycopg.Connection]:
    with _connect(folder, "template1") as admin:
        admin.execute("DROP DATABASE IF EXISTS work")
        admin.execute(f"CREATE DATABASE work TEMPLATE {template}")
    with _connect(folder, "work") as db:
        yield db


def _copy(db: psycopg.Connection, file: Path) -> None:
    with open(file, "rb") as source, db.cursor().copy("COPY samples FROM STDIN (FORMAT csv, HEADER)") as copy:
        while block := source.read(1 << 17):
            copy.write(block)


def copy(bench: Bench, file: Path, count: int) -> Run:
    def once() -> Run:
        with _database(folder) as db:
            db.execute(_CREATE)
            run = measure.run(lambda: _copy(db, file))
            verify("rows that COPY stored", db.execute("SELECT count(*) FROM samples").fetchone(), (count,))
        return run

    with _server() as folder:
        return bench.repeat_peer(once)


def _purge(db: psycopg.Connection, cutoff: int) -> None:
    reached = 0
    while reached is not None:
        (reached,) = db.execute(_DELETE, (reached, cutoff), prepare=False).fetchone()
    db.execute("VACUUM samples")
    db.execute("CHECKPOINT")


def drain(bench: Bench, data: Dataset) -> Run:
    cutoff = data.cutoff(data.half)

    def once() -> Run:
        with _database(folder, "postgres") as db:
            db.execute("SELECT pg_prewarm('samples'), pg_prewarm('samples_pkey'), pg_prewarm('by_time')")
            db.execute("SET synchronous_commit = off; CHECKPOINT")
            run = measure.run(lambda: _purge(db, cutoff))
            counts = db.execute("SELECT count(*), count(*) FILTER (WHERE time >= %s) FROM samples", (cutoff,))
            verify("PostgreSQL's stored and live rows", counts.fetchone(), (data.half, data.half))
        return run

    with _server() as folder:
        with _connect(folder) as db:
            db.execute(f"CREATE EXTENSION pg_prewarm; {_CREATE}")
            _copy(db, bench.stored("files", data, write_files) / "rows.csv")
            db.execute("VACUUM (FREEZE, ANALYZE) samples")
        return bench.repeat_peer(once)
