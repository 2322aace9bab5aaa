"""The store as its owner sees it: one writing connection, shared commits, and the swap of its file."""

import fcntl
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import apsw

from node.errors import Conflict, DiskFull, NodeError
from node.store.engine import migrations, reader, wal
from node.store.engine.reader import ReadEngine
from node.store.engine.session import Event, Session, connect, disk_full, explain_failure
from node.store.engine.space import MARGIN_BYTES
from node.store.expiry.spec import register_functions
from node.system import disk
from node.system.fair_lock import FairLock

T = TypeVar("T")

_WRITER_PRAGMAS: dict[str, int | str] = {
    "secure_delete": True,
    "fullfsync": True,
    "cache_size": -24 * 1024,
    "temp_store": "memory",
    "journal_size_limit": wal.SIZE_LIMIT_BYTES,
}
_SWAP_WAIT_MS = 30_000


class _Job(Generic[T]):
    result: T

    def __init__(self, work: Callable[[Session], T], durable: bool, grows: bool) -> None:
        self.work = work
        self.durable = durable
        self.grows = grows
        self.done = False
        self.error: BaseException | None = None


class WriteEngine(ReadEngine):
    def __init__(self, path: Path, publish: Callable[[list[Event]], None]) -> None:
        super().__init__(path)
        self.lock = FairLock()
        self._publish = publish
        self._jobs: deque[_Job[Any]] = deque()
        self._unsynced = False
        self.writes = 0
        self._open_writer()
        self.exists = True

    def _open_writer(self) -> None:
        if not self.path.exists():
            disk.write_private(self.path, b"")  # SQLite gives its other files the same mode
        with reader.explaining(self.path):
            db = connect(self.path, writable=True)
            try:
                migrations.migrate(db)
                for name, value in _WRITER_PRAGMAS.items():
                    db.pragma(name, value)
                self.wal = wal.Wal(self.path, self.lock, self.stopping)
            except BaseException:
                db.close()
                raise
        db.set_wal_hook(self.wal.committed)  # which also turns off SQLite's own checkpoints
        self._writer = Session(db)
        self._durable: bool | None = None
        register_functions(self._writer)
        self._must_reopen = False
        self.full = not self.reserve.keep()

    def write(self, work: Callable[[Session], T], *, durable: bool, grows: bool) -> T:
        try:
            return self._submit(_Job(work, durable, grows))
        except DiskFull:  # the failure itself has freed the WAL and the reserve
            return self._submit(_Job(work, durable, grows))

    def _submit(self, job: _Job[T]) -> T:
        self.make_room()
        self.writes += job.grows
        self._jobs.append(job)
        with self.lock:
            if not job.done:
                self._commit_together([self._jobs.popleft() for _ in range(len(self._jobs))])
        if job.error:
            raise job.error
        return job.result

    def _commit_together(self, jobs: list[_Job[Any]]) -> None:
        grows = any(job.grows for job in jobs)
        try:
            if self.full and grows:
                self.full = not self.reserve.keep()
            with self.transaction(durable=any(job.durable for job in jobs)) as session:
                for job in jobs:
                    self._run(job, session, alone=len(jobs) == 1)
                if grows and not self.full:
                    self._require_room_to_checkpoint(session)
        except BaseException as error:
            for job in jobs:
                job.error = error
        finally:
            for job in jobs:
                job.done = True

    def _run(self, job: _Job[Any], session: Session, *, alone: bool) -> None:
        if job.grows and self.full:
            job.error = disk_full(self.path)
        elif alone:
            job.result = job.work(session)
        else:
            events = len(session.events)
            try:
                with session.db:
                    job.result = job.work(session)
                    session.flush()
            except apsw.Error:  # SQLite may have ended the whole transaction
                raise
            except Exception as error:
                job.error = error
                del session.events[events:]
                session.forget()
                session.refresh()

    def _require_room_to_checkpoint(self, session: Session) -> None:
        """Pages that fit in the WAL but not in the store would stay there, and leave the sweep no room."""
        if (free := self.reserve.free_bytes()) < 1 << 30:
            growth = sum(session.page_bytes()) - disk.file_size(self.path)
            if growth > 0 and free < 2 * growth + MARGIN_BYTES:
                raise apsw.FullError

    @contextmanager
    def transaction(self, *, durable: bool = False, despite_stop: bool = False) -> Iterator[Session]:
        with self.lock:
            if not despite_stop:
                self.require_running()
            if self._must_reopen:
                self._open_writer()
            session = self._writer
            try:
                if durable != self._durable:
                    session.db.pragma("synchronous", "full" if durable else "normal")
                    self._durable = durable
                self._begin(session)
                yield session
                self._commit(session)
            except BaseException as error:
                self._roll_back(session)
                if isinstance(error, apsw.Error):
                    raise self._explain(error) from error
                raise

    def commit_and_go_on(self, session: Session) -> None:
        """Inside a transaction: make the work so far permanent, and keep the lock."""
        self._commit(session)
        self.require_running()
        self.wal.make_room()
        self._begin(session)

    def _begin(self, session: Session) -> None:
        session.db.execute("BEGIN IMMEDIATE")
        session.refresh()

    def _commit(self, session: Session) -> None:
        session.flush()
        commits = self.wal.commits
        session.db.execute("COMMIT")
        # SQLite syncs only a commit that changed a page. If this one changed none but an earlier queued write is
        # still unsynced, rewrite the header to force the sync that the caller was promised.
        if self._durable and self._unsynced and self.wal.commits == commits:
            session.db.pragma("application_id", migrations.APPLICATION_ID)
        if self.wal.commits != commits:
            self._unsynced = not self._durable
        if session.events:
            events, session.events = session.events, []
            self._publish(events)

    def _roll_back(self, session: Session) -> None:
        session.forget()
        session.events.clear()
        if session.db.in_transaction:
            session.db.execute("ROLLBACK")

    def _explain(self, error: apsw.Error) -> Exception:
        # Where the disk fills while the WAL's index grows, SQLite reports an I/O error.
        no_room = isinstance(error, apsw.IOError) and self.reserve.free_bytes() < MARGIN_BYTES
        if no_room or isinstance(error, apsw.FullError):
            self.reserve.release()
            with self.lock, suppress(apsw.Error):
                self.full = True
                self.wal.recycle(truncate=True)
            return disk_full(self.path)
        return explain_failure(error, self.path)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """For work on the files outside a transaction."""
        try:
            yield
        except apsw.Error as error:
            raise self._explain(error) from error

    def make_room(self) -> None:
        """Call before a transaction, and without the lock where possible."""
        if self.full or self.wal.crowded:
            with suppress(DiskFull), self.explaining():
                if self.full:
                    self.wal.recycle(truncate=True)
                self.wal.make_room()

    def replace_file(self, new: Path) -> None:
        """Swap in another store, which is already on disk. A crash leaves one or the other, whole."""
        # Commands that read without the daemon share the lock on the folder.
        with (
            self.lock,
            disk.folder_lock(self.path.parent, fcntl.LOCK_EX, self._wait_for_readers()),
            self._readers.all_closed(self._wait_for_readers()),
        ):
            with self.explaining():  # closing would do this too, but keep quiet about a failure
                self.wal.recycle(truncate=True)
            self._must_reopen = True  # the next write tries again, should the disk fail meanwhile
            try:
                self._close_writer()
                # The last connection to close removes the WAL. If it stays, the new file must not meet it.
                if self.wal_path.exists():
                    raise Conflict(
                        f"Another program has {self.path} open, so it was not replaced.",
                        "Close that program, then try again.",
                        code="busy",
                    )
                os.replace(new, self.path)
                disk.sync(self.path.parent)
            finally:
                self._open_writer()

    def _wait_for_readers(self) -> Iterator[None]:
        """Yields each time that it is worth looking again, and gives up in the end."""
        for _ in range(_SWAP_WAIT_MS):
            yield
            self.stopping.wait(0.001)
            self.require_running()
        raise Conflict(f"A long read kept {self.path} from being replaced.", "Try again when it is done.", code="busy")

    def close(self) -> None:
        super().close()
        with self.lock, suppress(NodeError):
            self._close_writer()

    def _close_writer(self) -> None:
        with reader.explaining(self.path):
            self.wal.close()
            self._writer.db.close()
