"""The SQLite job is the usual cron job, in process on the same apsw: typed columns, a key index and a time index, WAL,
4 KiB pages, a 64 MiB cache and no `secure_delete`. It erases 1,000 rows to a transaction so that writers get a turn,
or all with one DELETE, and only its writes wait for an fsync.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw

from benchmarks.bench import Bench
from benchmarks.data import Dataset, Fields, batched
from benchmarks.measure import timed, verify

NAME, ONE_DELETE = "SQLite job", "SQLite, one DELETE"
BATCH_ROWS = 1000
FILE = "job.sqlite"
_CHECKPOINT_FRAMES = 4096
_TYPES = {str: "TEXT", int: "INTEGER", float: "REAL"}


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.db = apsw.Connection(str(folder / FILE))
        self.db.set_busy_handler(lambda _: time.sleep(0.0001) is None)
        pragmas = {"journal_mode": "wal", "secure_delete": "off", "cache_size": -65536}
        for name, value in (pragmas | {"wal_autocheckpoint": _CHECKPOINT_FRAMES}).items():
            self.db.pragma(name, value)

    def close(self) -> None:
        self.db.close()

    def create(self, data: Dataset) -> None:
        columns = ", ".join(f"{name} {_TYPES[type(value)]}" for name, value in data.example().items())
        self.db.execute(f"CREATE TABLE samples ({columns}, PRIMARY KEY ({'host' if data.keyed else 'host, time'}))")
        self.db.execute("CREATE INDEX by_time ON samples (time)")

    def insert(self, rows: list[Fields]) -> None:
        self.db.pragma("synchronous", "full")
        with self.db:
            insert = f"INSERT INTO samples VALUES ({', '.join('?' * len(rows[0]))})"
            self.db.executemany(insert, map(tuple, map(dict.values, rows)))

    def load(self, rows: Iterable[Fields]) -> None:
        for batch in batched(rows, 100_000):
            self.insert(batch)

    def purge(self, cutoff: int, limit: int | None, rest_secs: float = 0) -> None:
        self.db.pragma("synchronous", "normal")
        old = f"FROM samples WHERE time < {cutoff}"
        delete = f"DELETE FROM samples WHERE rowid IN (SELECT rowid {old} LIMIT {limit})" if limit else f"DELETE {old}"
        self.db.execute(delete)
        while self.db.changes() == limit:
            time.sleep(rest_secs)
            self.db.execute(delete)
        self.checkpoint()

    def checkpoint(self) -> None:
        with suppress(apsw.BusyError):  # a writer's own checkpoint is under way
            self.db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_PASSIVE)

    def count(self, since: int = 0) -> int:
        return self.db.execute("SELECT count(*) FROM samples WHERE time >= ?", (since,)).get


def stored(bench: Bench, data: Dataset) -> Path:
    def fill(folder: Path) -> None:
        with closing(Job(folder)) as job:
            job.create(data)
            job.load(data.rows())

    return bench.stored(f"sqlite-{data.name}", fill)


@contextmanager
def loaded(bench: Bench, data: Dataset) -> Iterator[Job]:
    with bench.copy(stored(bench, data)) as folder, closing(Job(folder)) as job:
        yield job


def drain_rate(bench: Bench, data: Dataset, limit: int | None) -> float:
    def once() -> float:
        with loaded(bench, data) as job:
            secs = timed(lambda: job.purge(data.cutoff, limit))
            verify("the SQLite job's stored and live rows", (job.count(), job.count(data.cutoff)), (data.half,) * 2)
        return data.half / secs

    stored(bench, data)
    return bench.repeat(once)
