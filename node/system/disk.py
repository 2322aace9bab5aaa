"""Files that only their owner can read, and that survive a power cut."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from node.system import ownership

# A file's device and inode, which stay the same when it is renamed.
Identity = tuple[int, int]

_NOT_SUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY)


def identity(file: Path | bytes | int) -> Identity | None:
    """Of the file at a path, or behind a descriptor. None when there is none."""
    try:
        status = os.stat(file)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


def private_opener(path: str, flags: int) -> int:
    # Only a file that is new is handed over: one that was there may be a link to a file of root's.
    try:
        descriptor = os.open(path, flags | os.O_EXCL, 0o600)
    except FileExistsError:
        return os.open(path, flags, 0o600)
    if flags & os.O_CREAT:
        ownership.hand_over(Path(path), descriptor)
    return descriptor


def make_private_folder(path: Path) -> None:
    """Missing parents are made private too."""
    if not path.is_dir():
        make_private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        ownership.hand_over(path)
        sync(path.parent)


def write_private(path: Path, content: bytes) -> None:
    """The content is on disk when this returns; its name is once the folder is synced."""
    with open(path, "wb", opener=private_opener) as file:
        file.write(content)
    sync(path)


def sync(path: Path) -> None:
    """A file or a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if not _sync_through_cache(descriptor):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync_through_cache(descriptor: int) -> bool:
    """On macOS, fsync stops at the drive's cache. False on other systems, and on network shares, which lack this."""
    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is None:
        return False
    try:
        fcntl.fcntl(descriptor, full_sync)
    except OSError as error:
        if error.errno in _NOT_SUPPORTED:
            return False
        raise
    return True


def file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


@contextmanager
def folder_lock(folder: Path, mode: int, attempts: Iterable[None] = ()) -> Iterator[None]:
    """With `attempts`, it tries once for each, so that the caller decides how long to wait."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        for _ in attempts:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
                break
        else:
            fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)


def copy_private(source: Path, target: Path) -> None:
    with source.open("rb") as original:
        save_private(original, target)


def save_private(source: IO[bytes], target: Path) -> None:
    with open(target, "wb", opener=private_opener) as copy:
        shutil.copyfileobj(source, copy, 1024 * 1024)
    sync(target)
