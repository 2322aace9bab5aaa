"""Keeping the store's files no larger than they need to be, a step at each self-check."""

from node.store.engine.migrations import PAGE_BYTES
from node.store.engine.writer import WriteEngine
from node.store.rows import inbox

_MEGABYTE = 1024 * 1024
_VACUUM_STEP_PAGES = 64
_FULL_DISK_VACUUM_STEP_PAGES = 8


class Shrinker:
    def __init__(self, store: WriteEngine) -> None:
        self._store = store
        self._shrinking = False
        self._frames_written = 0

    def checkpoint(self) -> None:
        """Copy the WAL to the store. Cut its file back once writes have stopped, or a burst is over."""
        store = self._store
        recent_bytes = abs(store.wal.frames_written - self._frames_written) * PAGE_BYTES
        self._frames_written = store.wal.frames_written
        if size := store.wal_bytes():
            with store.explaining():
                store.wal.recycle(truncate=store.full or not recent_bytes or size > max(4 * recent_bytes, _MEGABYTE))

    def shrink_step(self) -> bool:
        """Give some free pages back to the file system, from a quarter free until none is. True if it did."""
        store = self._store
        with store.reading() as session:
            used, free = session.page_bytes()
        self._shrinking = free > 0 and (self._shrinking or store.full or 3 * free > max(used, _MEGABYTE))
        if self._shrinking:
            store.make_room()
            pages = _FULL_DISK_VACUUM_STEP_PAGES if store.full else _VACUUM_STEP_PAGES
            with store.transaction() as session:
                session.all(f"PRAGMA incremental_vacuum({pages})")
        return self._shrinking

    def keep_reserve(self) -> None:
        with self._store.reading() as session:  # rows in the inbox must be filed before they can be erased
            self._store.reserve.allow_for(waiting.filed_bytes() if (waiting := inbox.look(session)) else 0)
        self._store.keep_reserve()
