"""Noticing that the files which a node has open are no longer the ones in its home.

An open file can still be written after it has been removed, renamed or replaced, but nobody would find those writes.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from node.errors import Stopping, Unavailable
from node.system import disk


class Displaced(Stopping):
    code = "displaced"

    def __init__(self, problem: str) -> None:
        Unavailable.__init__(
            self,
            f"{problem} while the node had it open, so the node has stopped. It writes and erases nothing more.",
            "Put the home back or restore a backup, then start the node again. Stop a node before moving its files.",
        )


class Placement:
    """`lock` has the home's lock file, which stays the same when the store is opened again."""

    def __init__(self, store: Path, wal: Path, lock: Mapping[Path, disk.Identity | None]) -> None:
        self._store, self._wal = os.fsencode(store), os.fsencode(wal)
        self._lock = self._open = {os.fsencode(path): identity for path, identity in lock.items()}

    def store_opened(self) -> None:
        self._open = {path: disk.identity(path) for path in (self._store, self._wal)} | self._lock

    def store_closing(self) -> None:
        self._open = self._lock

    def problem(self) -> str | None:
        """Runs before every commit, at the cost of one `stat` a file. Any thread may call it."""
        files = self._open
        for path, identity in files.items():
            try:
                status = os.stat(path)
            except (FileNotFoundError, NotADirectoryError):
                fate = "moved or removed"
            else:
                if (status.st_dev, status.st_ino) != identity:
                    fate = "replaced"
                elif not status.st_size and path is self._store:
                    fate = "emptied"
                else:
                    continue
            # If the set of files has changed meanwhile, it was this node that swapped them.
            return f"{os.fsdecode(path)} was {fate}" if files is self._open else None
        return None
