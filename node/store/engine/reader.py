"""Read-only access to a store, which needs no ownership of the home."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TypeVar

import apsw

from node.errors import DiskFull, Stopping
from node.store.engine import migrations
from node.store.engine.pool import Pool
from node.store.engine.session import Session, connect, damaged, explain_failure
from node.store.engine.space import MARGIN_BYTES, Reserve
from node.store.engine.sql_functions import register_functions
from node.system import ownership
from node.system.disk import file_size

T = TypeVar("T")

_SMALLEST_PAGE_BYTES = 512


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except apsw.Error as error:
        raise explain_failure(error, path) from error


def stored_format(path: Path) -> int:
    """0 when there is no store yet. Refuses a foreign, damaged or newer file without writing to it."""
    if not _is_there(path):
        return 0
    ownership.act_for_owner(path.parent)  # even a read makes a WAL
    if (reserve := Reserve(path)).free_bytes() < MARGIN_BYTES:
        reserve.release()
    with explaining(path):
        for _ in range(2):
            try:
                with closing(connect(path, writable=False)) as db:
                    return migrations.read_format(db)
            except (apsw.IOError, apsw.CantOpenError):
                if not reserve.is_out_of_room():
                    raise
                reserve.release()
    raise DiskFull(
        f"The disk that holds {path.parent} is full, or your quota on it is, so the store cannot be opened.",
        "Free a megabyte or more on it, then try again.",
    )


def _is_there(path: Path) -> bool:
    """SQLite would take each of the cases that this refuses for a new store, and the loss would go unnoticed."""
    # The WAL is looked at first, since a store that is being made gets its name before it gets a WAL.
    has_wal = file_size(wal_of(path)) > 0
    if not os.path.lexists(path):
        if has_wal:
            raise damaged(path, "it is missing, though its WAL is there")
        return False
    if not path.exists():
        raise damaged(path, f"it is a link to {path.readlink()}, which is missing")
    if file_size(path) < _SMALLEST_PAGE_BYTES:
        raise damaged(path, "it has been emptied")
    return True


def wal_of(path: Path) -> Path:
    """It is beside the file itself, if `path` is a link."""
    return Path(f"{path.resolve()}-wal")


def needs_migration(path: Path) -> bool:
    return 0 < stored_format(path) < migrations.current_format()


class ReadEngine:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.wal_path = wal_of(path)
        self.reserve = Reserve(path)
        self.stopping = threading.Event()
        self.exists = stored_format(path) > 0
        self._readers = Pool(self._open_reader)

    def reading(self, *, in_transaction: bool = True) -> AbstractContextManager[Session]:
        return self.reading_as(lambda session: session, in_transaction)

    @contextmanager
    def reading_as(self, wrap: Callable[[Session], T], in_transaction: bool = True) -> Iterator[T]:
        """A second context manager around this one would add a tenth to the time of a point read."""
        self.require_running()
        try:
            session = self._readers.take()
            try:
                if in_transaction:
                    session.db.execute("BEGIN")
                    session.refresh()
                yield wrap(session)
            finally:
                self._readers.give_back(session)
        except apsw.Error as error:
            raise explain_failure(error, self.path) from error

    def wal_bytes(self) -> int:
        return file_size(self.wal_path)

    def require_running(self) -> None:
        if self.stopping.is_set():
            raise Stopping

    def interrupt(self) -> None:
        """Make long work give up, ahead of `close`."""
        self.stopping.set()
        self._readers.interrupt()

    def close(self) -> None:
        self.interrupt()
        self._readers.close()

    def _open_reader(self) -> Session:
        db = connect(self.path, writable=False) if self.exists else connect(":memory:", writable=True)
        if not self.exists:
            migrations.migrate(db)
        session = Session(db)
        register_functions(session)
        return session
