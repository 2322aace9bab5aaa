"""An installed lastdb, this one or the baseline, driven only through its commands and its documented HTTP."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import apsw
import msgspec

from benchmarks import measure, processes
from benchmarks.bench import BASELINE, Bench
from benchmarks.data import START, Dataset, Fields
from benchmarks.measure import verify
from benchmarks.report import Target
from benchmarks.web import Connection

T = TypeVar("T")

OURS = "lastdb"
SCHEMA = "Samples"
MEMORY = Target("under", 150e6)
SCRIPTS = Path(__file__).with_name("scripts")
STORE = Path("data/lastdb.sqlite")
_SOCKET = Path("data/folddb.sock")
_IMPORT_COST = "import-cost.json"
_RANDOM_KEYS = 2000


class Drained(NamedTuple):
    rate: float
    p99_hold_secs: float


class ImportCost(NamedTuple):
    secs: float
    command_bytes: float
    daemon_bytes: float


def ttl(cutoff: int = START - 86_400) -> str:
    """The option that expires the rows before this time; by default, none."""
    return f"--ttl={int(time.time()) - cutoff}s"


def mutation(fields: Fields, schema: str = SCHEMA) -> Fields:
    return {"schema": schema, "mutation_type": "put", "fields_and_values": fields}


def key(host: str, at: int) -> Fields:
    return {"hash": host, "range": f"{at:020}"}


def batch(rows: Iterable[Fields], schema: str = SCHEMA) -> bytes:
    """A body for /api/mutations/batch."""
    return msgspec.json.encode({"mutations": [mutation(fields, schema) for fields in rows]})


def _sender(http: Connection, path: str, requests: Iterable[Fields], proof: bytes) -> Callable[[], None]:
    """Each call sends the next request, and checks the reply without decoding it."""
    bodies = map(msgspec.json.encode, requests)
    return lambda: verify(f"{path} answered with {proof}", proof in http.send(path, next(bodies)), True)


def _keys(data: Dataset) -> Iterator[Fields]:
    return cycle([key(host, at) for host, at in data.random_keys(_RANDOM_KEYS)])


def point_read(http: Connection, data: Dataset) -> Callable[[], None]:
    return _sender(http, "/api/get", ({"schema": SCHEMA, "key": each} for each in _keys(data)), b'"time"')


def point_query(http: Connection, data: Dataset) -> Callable[[], None]:
    queries = ({"schema_name": SCHEMA, "filter": {"HashRangeKey": each}} for each in _keys(data))
    return _sender(http, "/api/query", queries, b'"time"')


def single_write(http: Connection, data: Dataset, schema: str = SCHEMA) -> Callable[[], None]:
    rows = data.later_rows()
    next(rows)  # the first row takes longer to make than to write
    return _sender(http, "/api/mutation", (mutation(fields, schema) for fields in rows), b'"success":true')


@dataclass
class Daemon:
    program: Path
    home: Path
    process: processes.Process
    http: Connection

    def words(self, *arguments: str | Path) -> processes.Words:
        return [self.program, "--data-dir", self.home, *arguments]

    def command(self, *arguments: str | Path, stdin: Iterable[bytes] = ()) -> processes.Cost:
        return processes.cost(self.words(*arguments), stdin)

    def connect(self) -> closing[Connection]:
        return closing(Connection(str(self.home / _SOCKET)))

    def create(self, data: Dataset | None = None, name: str = SCHEMA, hash_field: str = "host") -> None:
        """Without data, it is a series that takes any fields."""
        example, series = data.example() if data else {}, not (data and data.keyed)
        key = {"hash_field": hash_field} | ({"range_field": "time"} if series else {})
        types = {field: "String" if isinstance(value, str) else "Number" for field, value in example.items()}
        types = {field: kind for field, kind in types.items() if field not in key.values()}
        schema = {"name": name, "key": key, "fields": [*key.values(), *types], "field_types": types}
        self.http.call("/api/apps/declare-schema", schema=schema | {"time_series": series, "any_fields": not data})

    def load(self, file: Path, count: int) -> processes.Cost:
        cost = self.command("import", "--schema", SCHEMA, file)
        verify("rows imported", self.stored_rows(), count)
        return cost

    def count(self, schema: str = SCHEMA, **options: Any) -> int:
        return self.http.call("/api/query", schema_name=schema, limit=0, **options)["total_count"]

    def stored_rows(self) -> int:
        return self.count(include_expired=True)

    def used_pages(self) -> int:
        with self._store() as store:
            return store.pragma("page_count") - store.pragma("freelist_count")

    def _store(self) -> closing[apsw.Connection]:
        return closing(apsw.Connection(str(self.home / STORE)))

    def read_rate(self, command: str, data: Dataset) -> float:
        """Of a command that prints every row."""
        return data.count / self.command(command, "--schema", SCHEMA).secs

    def set_policy(self, *options: str) -> None:
        self.command("schema-retention", "set", "--schema", SCHEMA, "--yes", *options)

    def status(self) -> Fields:
        return self.http.call("/api/status")["status"]

    def truncate(self) -> int:
        return self.http.call("/api/db/truncate", schema=SCHEMA, confirm_expire_existing=True)["rows_erased"]

    def sweep(self) -> int:
        return self.http.call("/api/db/sweep", schema=SCHEMA)["rows_reaped"]

    def drain(self, data: Dataset, *, exactly_half: bool = True) -> Drained:
        # The route answers before the last checkpoint, which belongs to the drain.
        with self._store() as store:
            _checkpoint(store)
            began, erased = time.perf_counter(), self.sweep()
            _checkpoint(store)
            secs = time.perf_counter() - began
        verify("stored rows", self.stored_rows(), data.count - erased)
        if exactly_half:  # a cap hides nothing, so the times must show that it was the oldest rows that went
            verify("erased and newer rows", (erased, self.count(since=data.cutoff)), (data.half, data.half))
        return Drained(erased / secs, self.status()["local_retention"]["policies"][SCHEMA]["p99_hold_us"] / 1e6)

    def tick(self, skip_secs: int = 0) -> None:
        """Move the clocks on, and run the self-check until it has nothing left to do."""
        processes.ask(self.process, skip_secs)


def _checkpoint(store: apsw.Connection) -> None:
    while True:
        try:
            if not store.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
                return
        except apsw.BusyError:
            pass
        time.sleep(0.0001)


@dataclass(frozen=True)
class Install:
    bench: Bench
    bin: Path

    @property
    def program(self) -> Path:
        return self.bin / "lastdb"

    def script(self, name: str) -> processes.Words:
        """Run by this install's own Python, which must not find another's code in the current folder."""
        return [self.bin / "python", "-I", SCRIPTS / name]

    @contextmanager
    def daemon(self, home: Path, *, stepped: bool = True) -> Iterator[Daemon]:
        """A stepped daemon runs its self-check at its start and then only on `tick`, so no work begins untimed."""
        words = [*(self.script("stepped_node.py") if stepped else [self.program]), "--data-dir", home, "node", "run"]
        connect = partial(Connection, str(home / _SOCKET))
        with processes.helper(words, lambda: connect().close()) as process:
            if stepped:
                processes.ask(process)
            with closing(connect()) as http:
                yield Daemon(self.program, home, process, http)

    @contextmanager
    def empty(self, *, stepped: bool = True) -> Iterator[Daemon]:
        with self.bench.folder() as home, self.daemon(home, stepped=stepped) as node:
            yield node

    @contextmanager
    def copy_of(self, source: Path, *, stepped: bool = True) -> Iterator[Daemon]:
        with self.bench.copy(source) as home, self.daemon(home, stepped=stepped) as node:
            yield node

    def stored(self, data: Dataset) -> Path:
        """A home into which the rows were imported. This lastdb's are never kept, since its code may change."""

        def fill(home: Path) -> None:
            costs, file = [], self.bench.file(data)
            with self.daemon(home) as node:
                node.create(data)
                peak = measure.peak_memory(node.process.pid, lambda: costs.append(node.load(file, data.count)))
                secs = costs[0].secs + measure.timed(node.tick)  # with the work that it left to the self-check
            (home / _IMPORT_COST).write_text(json.dumps([secs, costs[0].peak_bytes, peak]))

        keep = self.bin == self.bench.baseline
        return self.bench.stored(f"{BASELINE if keep else OURS}-{data.name}", fill, keep=keep)

    def import_cost(self, data: Dataset) -> ImportCost:
        """As it was when that home was filled."""
        return ImportCost(*json.loads((self.stored(data) / _IMPORT_COST).read_text()))

    def loaded(self, data: Dataset) -> AbstractContextManager[Daemon]:
        return self.copy_of(self.stored(data))

    @contextmanager
    def at_rest(self, data: Dataset) -> Iterator[Daemon]:
        """Running as usual, with a policy and nothing overdue."""
        with self.copy_of(self.stored(data), stepped=False) as node:
            node.set_policy(ttl())
            verify("erased", node.sweep(), 0)
            yield node


def ours(bench: Bench) -> Install:
    return Install(bench, Path(sys.executable).parent)


def of_baseline(bench: Bench, figure: Callable[[Install], T]) -> dict[str, T]:
    """Empty if there is no baseline."""
    return bench.beside({BASELINE: lambda: figure(Install(bench, bench.baseline))})


def with_baseline(bench: Bench, figure: Callable[[Install], T]) -> tuple[T, dict[str, T]]:
    return figure(ours(bench)), of_baseline(bench, figure)


def each(bench: Bench, make: Callable[[Install], T]) -> dict[str, T]:
    mine, baseline = with_baseline(bench, make)
    return {OURS: mine} | baseline
