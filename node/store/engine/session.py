"""One SQLite connection, with its cache and the work that its transaction still owes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import apsw
import msgspec

from node.errors import Conflict, DiskFull, NodeError, Stopping, Unavailable

T = TypeVar("T")
Params = Sequence[Any] | Mapping[str, Any]

_BUSY_TIMEOUT_MS = 10_000
_MOST_KEPT_PARTITIONS = 20_000


def connect(path: Path | str, *, writable: bool, unchanging: bool = False) -> apsw.Connection:
    """An `unchanging` file is read with no lock and no WAL."""
    flags = apsw.SQLITE_OPEN_READWRITE if writable else apsw.SQLITE_OPEN_READONLY
    if unchanging:
        path, flags = f"{Path(path).as_uri()}?immutable=1", flags | apsw.SQLITE_OPEN_URI
    db = apsw.Connection(str(path), flags=flags, statementcachesize=200)
    db.set_busy_timeout(_BUSY_TIMEOUT_MS)
    # Otherwise SQLite plans a statement again whenever a bound LIMIT changes.
    db.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
    return db


def explain_failure(error: apsw.Error, path: Path) -> Exception:
    """The failure in the user's terms, unless it is a fault in this program."""
    if isinstance(error, apsw.FullError):
        return disk_full(path)
    if isinstance(error, apsw.InterruptError):
        return Stopping()
    if isinstance(error, apsw.CorruptError | apsw.NotADBError):
        return damaged(path, str(error))
    if isinstance(error, apsw.BusyError):
        return Unavailable(f"Another program has locked {path}.", "Close it, then try again.", code="busy")
    if isinstance(error, apsw.IOError | apsw.CantOpenError | apsw.ReadOnlyError | apsw.PermissionsError):
        return Unavailable(
            f"Cannot use {path}: {error}.",
            "Check the disk, its free space and the file's permissions, then try again.",
            code="io_error",
        )
    return error


def damaged(path: Path, evidence: str) -> NodeError:
    return Conflict(
        f"{path} is damaged or is not a lastdb store ({evidence}). It was left as it is.",
        "Run `lastdb verify`, or restore a backup into a new home: lastdb --data-dir NEW backup restore DEST",
        code="damaged_store",
    )


def disk_full(path: Path) -> NodeError:
    return DiskFull(
        f"The disk that holds {path.parent} is full, or your quota on it is, so nothing was written.",
        "Free some space, or shorten a lifetime: the sweep still runs, and writes resume by themselves.",
    )


class WrongErasure(RuntimeError):
    """The rows removed were not the rows chosen. Raising it rolls the transaction back."""


class Event(NamedTuple):
    """What followers of a schema hear once a transaction commits: each key's hash with a line about it.

    `lines` is a generator, which costs nothing when nobody follows. Without it, the schema is gone, and without a
    schema, all are.
    """

    schema_id: int | None
    lines: Iterable[tuple[str, dict[str, Any]]] | None = None


class Session:
    """Used by one thread at a time."""

    def __init__(self, db: apsw.Connection) -> None:
        self.db = db
        self.generation = -1
        # Whatever follows from the catalog: schemas, names, shapes and SQL. Each module has its own keys.
        self.cache: dict[Any, Any] = {}
        self.begun = 0  # how many write transactions
        # Only the writer changes a partition's counters, so it keeps them from one transaction to the next.
        self.partitions: dict[tuple[int, str], Any] = {}
        self.changed_partitions: list[Any] = []
        self.watches: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self.last_partition: int | None = None  # an id that the next flush will store
        self.inbox: object = None  # keeps the decoded inbox of this transaction in memory
        self.unwritten: list[Callable[[], None]] = []
        self.events: list[Event] = []

    def begin_writing(self) -> None:
        self.db.execute("BEGIN IMMEDIATE")
        self.begun, self.inbox = self.begun + 1, None
        self.refresh()
        if len(self.partitions) > _MOST_KEPT_PARTITIONS:
            self.partitions.clear()

    def flush(self) -> None:
        """Write what is buffered. The list is taken from its end, where rows are, before the counters of them."""
        while self.unwritten:
            self.unwritten.pop()()

    def refresh(self) -> None:
        """Bring the cache in line with the catalog as this transaction sees it."""
        generation = self.db.execute("SELECT value FROM meta WHERE name = 'generation'").get
        if generation != self.generation:
            self.generation = generation
            self.cache = {}

    def forget(self) -> None:
        """After a rollback."""
        self.generation = -1
        self.cache = {}
        self.partitions.clear()
        self.changed_partitions.clear()
        self.unwritten.clear()
        self.last_partition = None

    def one(self, sql: str, params: Params = ()) -> Any:
        """The only row, bare when it has one column; None when there is no row."""
        return self.db.execute(sql, params).get

    def all(self, sql: str, params: Params = ()) -> list[Any]:
        return self.db.execute(sql, params).fetchall()

    def run(self, sql: str, params: Params = ()) -> int:
        self.db.execute(sql, params)
        return self.db.changes()

    def run_many(self, sql: str, params: Iterable[Params]) -> None:
        self.db.executemany(sql, params)

    def count_changes(self, sql: str, params: Iterable[Params]) -> int:
        """As `run_many`, and returns how many rows that changed."""
        before = self.db.total_changes()
        self.db.executemany(sql, params)
        return self.db.total_changes() - before

    def page_bytes(self) -> tuple[int, int]:
        """Bytes in use, and bytes free inside the file."""
        pages, free, size = (self.db.pragma(name) for name in ("page_count", "freelist_count", "page_size"))
        return (pages - free) * size, free * size

    def setting(self, name: str, kind: type[T]) -> T | None:
        stored = self.one("SELECT value FROM meta WHERE name = ?", (name,))
        return None if stored is None else msgspec.json.decode(stored, type=kind)

    def save_setting(self, name: str, value: object) -> None:
        """None removes it."""
        if value is None:
            self.run("DELETE FROM meta WHERE name = ?", (name,))
        else:
            self.run("INSERT OR REPLACE INTO meta VALUES (?, ?)", (name, to_json(value)))


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
