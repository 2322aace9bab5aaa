"""lastdb, driven through its daemon, client and command line."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import apsw

from benchmarks import measure, processes
from benchmarks.bench import Bench
from benchmarks.data import START, Dataset, json_lines
from benchmarks.measure import Run, verify
from node.client import Client
from node.wire import routes
from node.wire.base import Fields
from node.wire.retention import Pause
from node.wire.rows import Query

SCHEMA = "Samples"
_FIELDS = {"expires": "number", "cpu": "number", "memory": "number", "note": "string"}
_LOAD_PEAKS = "load-peaks.json"


def words(home: Path, *arguments: str | Path) -> processes.Words:
    return [processes.script("lastdb"), "--data-dir", home, *arguments]


def lifetime_secs(cutoff: int = START - 86_400) -> int:
    """The lifetime that expires the rows before this time; by default, none."""
    return int(time.time()) - cutoff


@dataclass
class Daemon:
    client: Client
    pid: int

    @property
    def home(self) -> Path:
        return self.client.home.path

    def command(self, *arguments: str | Path, stdin: Iterable[bytes] = ()) -> processes.Cost:
        return processes.cost(words(self.home, *arguments), stdin)

    def create(self, name: str = SCHEMA, *, keyed: bool = False) -> None:
        fields = _FIELDS | ({"time": "number"} if keyed else {})
        self.client.create_schema(name, hash_field="host", time_field=None if keyed else "time", fields=fields)

    def expire(self, cutoff: int, **settings: Any) -> None:
        """Set a policy, by default a lifetime with this cutoff, without starting a pass."""
        self.client.call(routes.PAUSE, Pause(paused=True, schema=SCHEMA))
        self.client.set_retention(SCHEMA, confirm=True, **(settings or {"ttl_seconds": lifetime_secs(cutoff)}))
        self.client.call(routes.PAUSE, Pause(paused=False, schema=SCHEMA, confirm_expire_existing=True))

    def drain(self, expected: int) -> Run:
        # The route answers before the last checkpoint, which belongs to the drain.
        with closing(apsw.Connection(str(self.client.home.store))) as store:
            _checkpoint(store)
            run = measure.run(
                lambda: (verify("erased", self.client.sweep(SCHEMA).rows_reaped, expected), _checkpoint(store))
            )
        return run._replace(p99_hold_secs=self.client.status().local_retention.policies[SCHEMA].p99_hold_us / 1e6)

    def verify_left(self, data: Dataset, erased: int, added: int = 0) -> None:
        # A cap hides nothing, so the keys must show that it was the oldest rows that went.
        live = Query(SCHEMA, limit=0, since=None if data.keyed else data.cutoff(erased))
        counts = self.client.count(SCHEMA, include_expired=True), self.client.call(routes.QUERY, live).total_count
        verify("lastdb's stored and live rows", counts, (data.count - erased + added,) * 2)


def _checkpoint(store: apsw.Connection) -> None:
    while True:
        try:
            if not store.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
                return
        except apsw.BusyError:
            pass
        time.sleep(0.0001)


@contextmanager
def daemon(home: Path, *, ticking: bool = True) -> Iterator[Daemon]:
    environment = processes.environment(**({} if ticking else {"LASTDB_SELF_CHECK_SECS": "1000000"}))
    with Client(home) as client, processes.server(words(home, "node", "run"), client.daemon, env=environment) as pid:
        yield Daemon(client, pid)


@contextmanager
def empty(bench: Bench) -> Iterator[Daemon]:
    with bench.folder() as home, daemon(Path(home)) as node:
        node.create()
        yield node


def _load(home: Path, data: Dataset) -> None:
    rows = (fields | {"_written_at": fields["time"]} for fields in data.rows()) if data.keyed else data.rows()
    with daemon(home) as node, measure.peak_memory(node.pid) as peak:
        node.create(keyed=data.keyed)
        cost = node.command("import", "--schema", SCHEMA, "-", stdin=json_lines(rows))
        verify("rows loaded", node.client.schema(SCHEMA).rows, data.count)
    (home / _LOAD_PEAKS).write_text(json.dumps([peak.bytes, cost.peak_bytes]))


def stored(bench: Bench, data: Dataset) -> Path:
    return bench.stored("lastdb", data, _load)


def load_peaks(bench: Bench, data: Dataset) -> list[int]:
    """The daemon's and the command's peak memory while the home was loaded."""
    return json.loads((stored(bench, data) / _LOAD_PEAKS).read_text())


@contextmanager
def loaded(bench: Bench, data: Dataset, *, ticking: bool = False) -> Iterator[Daemon]:
    with bench.copy(stored(bench, data)) as home, daemon(home, ticking=ticking) as node:
        yield node


@contextmanager
def at_rest(bench: Bench, data: Dataset) -> Iterator[Daemon]:
    """Running as usual, with a policy and nothing overdue."""
    with loaded(bench, data, ticking=True) as node:
        node.client.set_retention(SCHEMA, ttl_seconds=lifetime_secs())
        verify("erased", node.client.sweep().rows_reaped, 0)
        yield node


@contextmanager
def writing(home: Path) -> Iterator[Callable[[Fields], object]]:
    with Client(home) as client:
        yield lambda fields: client.put(SCHEMA, fields)
