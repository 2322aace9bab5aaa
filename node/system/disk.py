"""Files that only their owner can read, and that survive a power cut."""

import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def make_private_folder(path: Path) -> None:
    """Missing parents are made private too."""
    if not path.is_dir():
        make_private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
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
        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):  # on macOS, fsync stops at the drive's cache
            fcntl.fcntl(descriptor, full_sync)
        else:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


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
    with source.open("rb") as original, open(target, "wb", opener=private_opener) as copy:
        shutil.copyfileobj(original, copy, 1024 * 1024)
    sync(target)
