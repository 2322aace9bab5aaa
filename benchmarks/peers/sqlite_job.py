"""The usual cron job: a table with a key index and a time index, purged in batches."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw
import msgspec

from benchmarks import measure, processes
from benchmarks.bench import Bench
from benchmarks.data import COLUMNS, Dataset, batched
from benchmarks.measure import Run, verify
from node.wire.base import Fields

SETTINGS = (
    "SQLite job: the same apsw, in process; key columns and the other fields as JSON; key index and time index; WAL, "
    "4 KiB pages, 64 MiB cache, secure_delete OFF, synchronous NORMAL (FULL for its writer), a checkpoint outside the "
    "lock every 16 MiB. Beside a writer, which retries every 0.1 ms, it rests 1 ms between batches. "
    "sqlite-utils: `insert --batch-size 10000` into a WAL table with the same indexes."
)
FILE = "job.sqlite"
_CHECKPOINT_FRAMES = 4096
_INSERT = "INSERT INTO samples VALUES (?, ?, ?)"
_OLD = "SELECT rowid FROM samples WHERE time < :cutoff LIMIT :limit"
# Finding each partition's bound first lets the job erase in time order, which dirties the fewest table pages.
_FIND_BOUNDS = """
    CREATE TEMP TABLE bounds (host TEXT PRIMARY KEY, time INTEGER) WITHOUT ROWID;
    INSERT INTO bounds
    SELECT host, (SELECT time FROM samples WHERE host = each.host ORDER BY time DESC LIMIT 1 OFFSET ?)
    FROM (SELECT DISTINCT host FROM samples) AS each;
    SELECT max(time) + 1 FROM bounds"""
_OVER_CAP = """SELECT samples.rowid FROM samples INDEXED BY by_time CROSS JOIN bounds USING (host)
    WHERE samples.time < :cutoff AND samples.time <= bounds.time LIMIT :limit"""


def _connect(folder: Path, synchronous: str = "normal") -> apsw.Connection:
    db = apsw.Connection(str(folder / FILE))
    db.set_busy_handler(lambda _: time.sleep(0.0001) is None)
    pragmas = {"journal_mode": "wal", "synchronous": synchronous, "secure_delete": "off", "cache_size": -65536}
    for name, value in pragmas.items():
        db.pragma(name, value)
    return db


def _create(db: apsw.Connection, columns: str, key: str = "host, time") -> None:
    db.execute(f"CREATE TABLE samples (host TEXT, time INTEGER, {columns}, PRIMARY KEY ({key}))")
    db.execute("CREATE INDEX by_time ON samples (time)")


def _values(fields: Fields) -> tuple[str, int, str]:
    return fields.pop("host"), fields.pop("time"), msgspec.json.encode(fields).decode()


def _load(folder: Path, data: Dataset) -> None:
    with closing(_connect(folder)) as db:
        _create(db, "body TEXT", "host" if data.keyed else "host, time")
        for batch in batched(data.rows(), 100_000):
            with db:
                db.executemany(_INSERT, map(_values, batch))


def stored(bench: Bench, data: Dataset) -> Path:
    return bench.stored("sqlite", data, _load)


class Job:
    def __init__(self, folder: Path, db: apsw.Connection) -> None:
        self.folder = folder
        self._db = db
        self._frames = 0
        db.set_wal_hook(self._committed)  # in place of the automatic checkpoint, which would be timed as a hold

    def _committed(self, _db: apsw.Connection, _name: str, frames: int) -> int:
        self._frames = frames
        return apsw.SQLITE_OK

    def drain(self, cutoff: int, limit: int, *, keep_last: int | None = None, rest_secs: float = 0) -> Run:
        db, began, holds, erased = self._db, time.monotonic(), [], limit
        if keep_last:
            cutoff = db.execute(_FIND_BOUNDS, (keep_last,)).get
        delete = f"DELETE FROM samples WHERE rowid IN ({_OVER_CAP if keep_last else _OLD}); COMMIT"
        while erased == limit:
            db.execute("BEGIN IMMEDIATE")
            holds.append(measure.timed(lambda: db.execute(delete, {"cutoff": cutoff, "limit": limit})))
            erased = db.changes()
            if self._frames >= _CHECKPOINT_FRAMES:
                db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_PASSIVE)
            if rest_secs:
                time.sleep(rest_secs)
        db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        return Run(began, time.monotonic() - began, measure.p99(holds))

    def verify_left(self, data: Dataset, erased: int, added: int = 0) -> None:
        counts = self._db.execute("SELECT count(*), sum(time >= ?) FROM samples", (data.cutoff(erased),)).get
        verify("the SQLite job's stored and live rows", counts, (data.count - erased + added,) * 2)


@contextmanager
def loaded(bench: Bench, data: Dataset) -> Iterator[Job]:
    with bench.copy(stored(bench, data)) as folder, closing(_connect(folder)) as db:
        yield Job(folder, db)


@contextmanager
def writing(folder: Path) -> Iterator[Callable[[Fields], object]]:
    with closing(_connect(folder, "full")) as db:
        db.wal_autocheckpoint(0)  # or the writer would be timed copying the job's pages
        yield lambda fields: db.execute(_INSERT, _values(fields))


def insert_with_sqlite_utils(bench: Bench, file: Path, count: int) -> Run:
    with bench.folder() as folder:
        with closing(_connect(Path(folder))) as db:
            _create(db, ", ".join(f"{name} {'TEXT' if name == 'note' else 'NUMERIC'}" for name in COLUMNS[2:]))
        options = ["--csv", "--no-detect-types"] if file.suffix == ".csv" else ["--nl"]
        insert = [processes.script("sqlite-utils"), "insert", Path(folder, FILE), "samples", file]
        cost = processes.cost([*insert, *options, "--batch-size", "10000", "--silent"])
        with closing(_connect(Path(folder))) as db:
            verify("rows that sqlite-utils stored", db.execute("SELECT count(*) FROM samples").get, count)
    return Run(0.0, cost.secs)
