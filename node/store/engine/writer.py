"""The store as its owner sees it: one writing connection, shared commits, and the swap of its file."""

import fcntl
import glob
import os
import secrets
import shutil
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import apsw

from node.errors import Conflict, DiskFull, NodeError, Stopping
from node.store.engine import migrations, reader, wal
from node.store.engine.placement import Displaced, Placement
from node.store.engine.reader import ReadEngine
from node.store.engine.session import Event, Session, connect, disk_full, explain_failure
from node.store.engine.space import MARGIN_BYTES
from node.store.engine.sql_functions import register_functions
from node.system import disk
from node.system.fair_lock import FairLock

T = TypeVar("T")

_WRITER_PRAGMAS: dict[str, int | str] = {
    "secure_delete": True,
    "fullfsync": True,
    "cache_size": -12 * 1024,
    "temp_store": "memory",
    "journal_size_limit": wal.SIZE_LIMIT_BYTES,
}
_SWAP_WAIT_MS = 30_000
_AMPLE_ROOM_BYTES = 1024**3


class _Job(Generic[T]):
    result: T

    def __init__(self, work: Callable[[Session], T], durable: bool, grows: bool) -> None:
        self.work = work
        self.durable = durable
        self.grows = grows
        self.done = False
        self.error: BaseException | None = None


class WriteEngine(ReadEngine):
    def __init__(
        self, path: Path, publish: Callable[[list[Event]], None], home_lock: Mapping[Path, disk.Identity | None]
    ) -> None:
        super().__init__(path)
        self._file = path.resolve()  # `path` may be a link to another disk
        self._placement = Placement(path, self.wal_path, home_lock)
        self._displacement: str | None = None
        self.lock = FairLock()
        self._publish = publish
        self._jobs: deque[_Job[Any]] = deque()
        self._unsynced = False
        self.writes = 0
        for left_by_a_crash in self._file.parent.glob(f"{glob.escape(self._file.name)}-copy-*"):
            left_by_a_crash.unlink()
        if not path.exists():
            self._create()
        self._open_writer()
        self.exists = True

    def _create(self) -> None:
        """A store gets its name only once it is whole, so an empty file always means damage."""
        with self.file_beside() as new:
            with reader.explaining(self.path), closing(connect(new, writable=True)) as db:
                migrations.migrate(db)
                db.wal_checkpoint()  # closing would do this too, but keep quiet about a failure
            disk.sync(new)
            os.replace(new, self._file)
        disk.sync(self._file.parent)

    @contextmanager
    def file_beside(self) -> Iterator[Path]:
        """An empty file on the store's disk, which is removed afterwards unless it has been renamed."""
        path = Path(f"{self._file}-copy-{secrets.token_hex(4)}")
        try:
            disk.write_private(path, b"")  # SQLite gives its other files the same mode and owner
            yield path
        finally:
            path.unlink(missing_ok=True)

    def require_in_place(self) -> None:
        """Stop for good if the store, its WAL or the home's lock is no longer the file at its path."""
        if problem := self._displacement or self._placement.problem():
            self._displacement = problem
            self.stopping.set()
            raise Displaced(problem)

    def require_running(self) -> None:
        if self.stopping.is_set():
            raise Displaced(self._displacement) if self._displacement else Stopping()

    def _open_reader(self) -> Session:
        self.require_in_place()  # or this connection could be to another store than the others
        return super()._open_reader()

    def _open_writer(self) -> None:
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
        self._placement.store_opened()
        self._must_reopen = False
        with self.explaining():
            if growth := self._growth_waiting(self._writer):  # which the last run may have left
                self.reserve.hold(growth + MARGIN_BYTES)
        self.full = not self.reserve.keep()

    def write(self, work: Callable[[Session], T], *, durable: bool, grows: bool) -> T:
        try:
            return self._submit(_Job(work, durable, grows))
        except DiskFull:  # the failure itself has freed the WAL and the reserve
            try:
                return self._submit(_Job(work, durable, grows))
            finally:
                if grows:  # a write may just have been too large, and another program must not get the reserve for that
                    self.keep_reserve()

    def keep_reserve(self) -> None:
        with self.lock:
            self.require_in_place()
            self.full = not self.reserve.keep()

    def _submit(self, job: _Job[T]) -> T:
        self.make_room(urgent=not job.grows)
        self.writes += job.grows
        self._jobs.append(job)
        with self.lock:
            if not job.done:
                self._commit_together([self._jobs.popleft() for _ in range(len(self._jobs))])
        if job.error:
            raise job.error
        return job.result

    def _commit_together(self, jobs: list[_Job[Any]]) -> None:
        try:
            if self.full and any(job.grows for job in jobs):
                self.keep_reserve()
            with self.transaction(durable=any(job.durable for job in jobs)) as session:
                for job in jobs:
                    self._run(job, session, alone=len(jobs) == 1)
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

    def _growth_waiting(self, session: Session) -> int:
        """How much larger the next checkpoint will make the store. Nothing, where there is ample room for it."""
        if self.reserve.free_bytes() > _AMPLE_ROOM_BYTES:
            return 0
        return max(sum(session.page_bytes()) - disk.file_size(self.path), 0)

    def _require_room_to_checkpoint(self, session: Session) -> None:
        """Pages that fit in the WAL but not in the store would stay there, and leave the sweep no room.

        So the reserve holds their room, where neither a later transaction nor another program can take it.
        """
        # The size is read before the room, so that a checkpoint meanwhile errs on the safe side.
        if growth := self._growth_waiting(session):
            session.db.cache_flush()  # so that this transaction's room in the WAL is taken already
            needed = growth + MARGIN_BYTES
            if not (self.reserve.free_bytes() >= needed if self.full else self.reserve.hold(needed)):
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
                session.begin_writing()
                yield session
                self._commit(session)
            except BaseException as error:
                self._roll_back(session)
                if isinstance(error, apsw.Error):
                    raise self._explain(error) from error
                if isinstance(error, OSError):
                    self.require_in_place()
                raise

    def _commit(self, session: Session) -> None:
        session.flush()
        self._require_room_to_checkpoint(session)
        self.require_in_place()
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
        self.require_in_place()
        # SQLite reports an I/O error when a quota runs out, or when the disk fills while the WAL's index grows.
        no_room = isinstance(error, apsw.IOError) and self.reserve.is_out_of_room()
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

    def make_room(self, *, urgent: bool = False) -> None:
        """Call before a transaction, and without the lock where possible."""
        if self.full or self.wal.crowded:
            with suppress(DiskFull), self.explaining():
                if self.full:
                    self.wal.recycle(truncate=True)
                self.wal.make_room(urgent=urgent)

    def replace_file(self, new: Path) -> None:
        """Swap in another store, which is already on disk. A crash leaves one or the other, whole."""
        with self.file_beside() as beside:
            shutil.move(new, beside, lambda source, target: disk.copy_private(Path(source), Path(target)))
            self._swap_in(beside)

    def _swap_in(self, new: Path) -> None:
        # Commands that read without the daemon share the lock on the folder.
        with (
            self.lock,
            disk.folder_lock(self.path.parent, fcntl.LOCK_EX, self._wait_for_readers()),
            self._readers.all_closed(self._wait_for_readers()),
        ):
            with self.explaining():  # closing would do this too, but keep quiet about a failure
                self.wal.recycle(truncate=True)
            self.require_in_place()
            self._placement.store_closing()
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
                os.replace(new, self._file)
                disk.sync(self._file.parent)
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
            if self._displacement:
                # SQLite does not checkpoint a store that has moved. That would leave the last writes out of it, and
                # in a WAL that the next store at this path would take for its own.
                with suppress(apsw.Error):
                    self.wal.recycle(truncate=True)
            self._close_writer()

    def _close_writer(self) -> None:
        with reader.explaining(self.path):
            self.wal.close()
            self._writer.db.close()
