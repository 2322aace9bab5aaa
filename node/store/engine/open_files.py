"""Checking a snapshot that is in an open file. The file needs no name, so that no crash can leave it behind."""

import os
from contextlib import closing
from typing import IO, Any

import apsw

from node.store import integrity
from node.store.engine import migrations
from node.store.engine.session import Session


class _ReadOnlyFile:
    """The methods are those that SQLite asks of a file which never changes."""

    def __init__(self, descriptor: int) -> None:
        self.xRead = lambda amount, offset: os.pread(descriptor, amount, offset)
        self.xFileSize = lambda: os.fstat(descriptor).st_size
        self.xDeviceCharacteristics = lambda: apsw.SQLITE_IOCAP_IMMUTABLE
        self.xSectorSize = lambda: migrations.PAGE_BYTES
        self.xFileControl = lambda operation, pointer: False
        self.xUnlock = lambda level: None
        self.xClose = lambda: None


class _Descriptors(apsw.VFS):
    """A file system in which a file's name is the number of its descriptor."""

    def xFullPathname(self, name: str) -> str:
        return name

    def xOpen(self, name: Any, flags: list[int]) -> Any:
        return _ReadOnlyFile(int(name.filename()))


_DESCRIPTORS = _Descriptors("lastdb-descriptors", base="")


def snapshot_problems(file: IO[bytes], *, in_blocks: bool) -> list[str]:
    """SQLite's own check, which holds for a store of any format, and with `in_blocks` that of each block."""
    file.flush()
    try:
        db = apsw.Connection(str(file.fileno()), flags=apsw.SQLITE_OPEN_READONLY, vfs="lastdb-descriptors")
        with closing(db):
            db.pragma("temp_store", "memory")
            found = integrity.file_problems(session := Session(db))
            return integrity.damaged_blocks(session) if in_blocks and not found else found
    except (apsw.CorruptError, apsw.NotADBError) as error:
        return [f"SQLite: {error}"]
