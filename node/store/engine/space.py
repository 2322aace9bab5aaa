"""Disk space. Erasing needs room in the WAL, so a reserve file is given up when the disk fills."""

import errno
import math
import os
import tempfile
from pathlib import Path

from node.system.disk import file_size, private_opener

_MEGABYTE = 1024 * 1024
# Room for SQLite to open the store, and for a small transaction.
MARGIN_BYTES = _MEGABYTE // 4


class Reserve:
    def __init__(self, store: Path) -> None:
        self._store = store.resolve()
        self._folder = str(self._store.parent)
        # The reserve must be on the store's disk. The folder that a link leads to may hold other people's files.
        self._path = self._store.with_name(f"{self._store.name}-reserve" if store.is_symlink() else "reserve")
        self._more_bytes = 0

    @property
    def held(self) -> bool:
        return self._path.exists()

    def allow_for(self, more_bytes: int) -> None:
        """It is kept larger by the most that has been asked for, so that it is not written again and again."""
        self._more_bytes = max(self._more_bytes, more_bytes)

    def hold(self, size: int) -> bool:
        """Make it at least that large at once. False, with the reserve given up, when there is no room."""
        self.allow_for(size)
        if (missing := size - file_size(self._path)) > 0:
            self._grow(math.ceil(missing / _MEGABYTE))
        return self.held

    def spare_bytes(self) -> int:
        """What other work may take, with the reserve given up, and still leave the sweep its room."""
        return self.free_bytes() + file_size(self._path) - _MEGABYTE

    def free_bytes(self) -> int:
        usage = os.statvfs(self._folder)
        return usage.f_bavail * usage.f_frsize

    def is_out_of_room(self) -> bool:
        """After a failure. It tries a write, because a quota does not show in the free space."""
        try:
            with tempfile.TemporaryFile(dir=self._folder) as probe:
                probe.write(os.urandom(MARGIN_BYTES))
        except OSError as error:
            return error.errno in (errno.ENOSPC, errno.EDQUOT)
        return self.free_bytes() < MARGIN_BYTES

    def release(self) -> None:
        self._path.unlink(missing_ok=True)
        self._more_bytes = 0

    def keep(self) -> bool:
        """Take the reserve, or size it to the store, where there is room to spare. Returns `held`."""
        wanted = min(max(file_size(self._store) // 32 // _MEGABYTE, 1), 16) + round(self._more_bytes / _MEGABYTE)
        have = file_size(self._path) // _MEGABYTE
        if have > 2 * wanted:
            os.truncate(self._path, wanted * _MEGABYTE)
        elif have < wanted:
            spare = self.free_bytes() // _MEGABYTE - 1
            if (more := min(wanted - have, spare // 2 or spare)) > 0:
                self._grow(more)
        return self.held

    def _grow(self, megabytes: int) -> None:
        try:
            with open(self._path, "ab", opener=private_opener) as reserve:
                for _ in range(megabytes):
                    reserve.write(os.urandom(_MEGABYTE))  # zeros take no room where files are compressed
        except OSError:
            self.release()
