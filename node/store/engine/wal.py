"""Checkpoints, off the writer's thread, and the bound on the WAL."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import apsw

from node.store.engine.migrations import PAGE_BYTES
from node.store.engine.session import connect
from node.system.fair_lock import FairLock

_MEGABYTE_FRAMES = 1024 * 1024 // PAGE_BYTES
_COPY_FRAMES = _MEGABYTE_FRAMES // 2
_RECYCLE_FRAMES = 16 * _MEGABYTE_FRAMES
_RETRY_FRAMES = 4 * _MEGABYTE_FRAMES
# From here on, writers wait for readers rather than let the WAL grow.
_INSIST_FRAMES = 36 * _MEGABYTE_FRAMES
# Until here, an urgent write such as a pause does not wait for a long read.
_URGENT_FRAMES = 52 * _MEGABYTE_FRAMES
_BRIEF_WAIT_MS, _LONG_WAIT_MS = 2, 10_000

SIZE_LIMIT_BYTES = (_RECYCLE_FRAMES + _RETRY_FRAMES) * PAGE_BYTES


class Wal:
    def __init__(self, path: Path, lock: FairLock, stopping: threading.Event) -> None:
        self.snapshots = 0
        self.frames = self.frames_written = self.commits = 0
        self._lock = lock
        self._stopping = stopping
        self._db = connect(path, writable=True)
        self._db.pragma("checkpoint_fullfsync", True)
        self._db.pragma("schema_version")  # a connection finds the WAL only when it first reads
        self._db.set_busy_handler(self._keep_waiting)
        self._patience_ms = 0
        self._in_use = threading.Lock()
        self._copy_at = _COPY_FRAMES
        self._recycle_at = _RECYCLE_FRAMES
        self._wanted = threading.Event()
        self._long_reads: dict[object, Callable[[], None] | None] = {}
        self._long_reads_lock = threading.Lock()
        self._closed = False
        self._copier = threading.Thread(target=self._copy_in_background, name="checkpoint", daemon=True)
        self._copier.start()

    def committed(self, _db: apsw.Connection, _name: str, frames: int) -> int:
        """The writer's WAL hook."""
        if frames < self.frames:
            self._started_over()
        self.frames_written += frames - self.frames
        self.frames = frames
        self.commits += 1
        if frames >= self._copy_at:
            self._copy_at = frames + _COPY_FRAMES
            self._wanted.set()
        return apsw.SQLITE_OK

    @property
    def crowded(self) -> bool:
        return self.frames >= self._recycle_at

    @contextlib.contextmanager
    def long_read(self, give_way: Callable[[], None] | None) -> Iterator[None]:
        """Writers wait for this read however long it takes. Meanwhile they call `give_way`, to ask it to end."""
        with self._long_reads_lock:
            self._long_reads[key := object()] = give_way
        try:
            yield
        finally:
            with self._long_reads_lock:
                del self._long_reads[key]

    def make_room(self, *, urgent: bool = False) -> None:
        """Call before a transaction. Under steady writes a background copy never catches up by itself."""
        while self._insists() and self._ask_long_reads_to_end():
            if (urgent and self.frames < _URGENT_FRAMES) or self._stopping.wait(0.001):
                return
        if self.crowded and not self.recycle(wait_ms=_LONG_WAIT_MS if self._insists() else _BRIEF_WAIT_MS):
            self._recycle_at = self.frames + _RETRY_FRAMES

    def _insists(self) -> bool:
        return self.frames >= _INSIST_FRAMES and not self.snapshots

    def _ask_long_reads_to_end(self) -> bool:
        """False when there is none."""
        with self._long_reads_lock:
            for give_way in filter(None, self._long_reads.values()):
                give_way()
            return bool(self._long_reads)

    def recycle(self, *, truncate: bool = False, wait_ms: int = _BRIEF_WAIT_MS) -> bool:
        """Copy everything to the store, so that the WAL starts over. False when a reader is in the way."""
        self._checkpoint(apsw.SQLITE_CHECKPOINT_PASSIVE)  # most of the work, without holding up writers
        mode = apsw.SQLITE_CHECKPOINT_TRUNCATE if truncate else apsw.SQLITE_CHECKPOINT_RESTART
        with self._lock:
            if done := self._checkpoint(mode, wait_ms):
                self._started_over()
        return done

    def close(self) -> None:
        self._closed = True
        self._wanted.set()
        self._copier.join()
        with self._in_use:
            self._db.close()

    def _started_over(self) -> None:
        self.frames, self._copy_at, self._recycle_at = 0, _COPY_FRAMES, _RECYCLE_FRAMES

    def _checkpoint(self, mode: int, wait_ms: int = 0) -> bool:
        with self._in_use:
            if self._closed:
                return False
            self._patience_ms = wait_ms
            try:
                self._db.wal_checkpoint(mode=mode)
            except apsw.BusyError:
                return False
        return True

    def _keep_waiting(self, attempts: int) -> bool:
        return attempts < self._patience_ms and not self._stopping.wait(0.001)

    def _copy_in_background(self) -> None:
        while self._wanted.wait() and not self._closed:
            self._wanted.clear()
            try:
                self._checkpoint(apsw.SQLITE_CHECKPOINT_PASSIVE)
            except apsw.Error:
                # The next writer tries again before it adds to the WAL, and has a caller to tell.
                self._recycle_at = 0
