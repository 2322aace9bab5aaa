"""Read-only access to a store, which needs no ownership of the home."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import apsw

from node.errors import Stopping
from node.store.engine import migrations
from node.store.engine.pool import Pool
from node.store.engine.session import Session, connect, explain_failure
from node.store.engine.space import Reserve
from node.store.expiry.spec import register_functions
from node.system.disk import file_size


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except apsw.Error as error:
        raise explain_failure(error, path) from error


def stored_format(path: Path) -> int:
    """0 when there is no store yet. Refuses a foreign, damaged or newer file without writing to it."""
    if not file_size(path):
        return 0
    Reserve(path).release_if_full()
    with explaining(path):
        db = connect(path, writable=False)
        try:
            return migrations.read_format(db)
        finally:
            db.close()


def needs_migration(path: Path) -> bool:
    return 0 < stored_format(path) < migrations.current_format()


class ReadEngine:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.wal_path = path.with_name(path.name + "-wal")
        self.reserve = Reserve(path)
        self.stopping = threading.Event()
        self.exists = stored_format(path) > 0
        self._readers = Pool(self._open_reader)

    @contextmanager
    def reading(self, *, in_transaction: bool = True) -> Iterator[Session]:
        self.require_running()
        try:
            session = self._readers.take()
            try:
                if in_transaction:
                    session.db.execute("BEGIN")
                    session.refresh()
                yield session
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
