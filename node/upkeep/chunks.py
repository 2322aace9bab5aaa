"""Chunk files: raw samples, compressed, each owned by one manifest row."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from node.errors import Conflict
from node.runtime import Node, View
from node.store.catalog import chunk_index
from node.store.catalog.chunk_index import ChunkFile
from node.store.engine.session import disk_full
from node.store.engine.space import MARGIN_BYTES
from node.system import disk

_FILES_A_STEP = 256


def describe(content: bytes) -> ChunkFile:
    # A name is never used twice, so removing an old file cannot hit a new one.
    return ChunkFile(f"{secrets.token_hex(16)}.zst", len(content), hashlib.sha256(content).hexdigest())


@contextmanager
def arriving(node: Node, files: list[ChunkFile]) -> Iterator[None]:
    """Write the files and attach them inside this. After a failure or a crash they are loose, and so collected."""
    names = {file.name for file in files}
    node.files_in_flight.update(names)
    try:
        if node.store.reserve.free_bytes() < sum(file.bytes for file in files) + MARGIN_BYTES:
            raise disk_full(node.home.store)
        if files:
            node.store.write(lambda session: chunk_index.add_orphaned(session, files), grows=True)
            disk.make_private_folder(node.home.chunks)
        yield
    finally:
        node.files_in_flight.difference_update(names)


def read(view: View, file: ChunkFile) -> bytes | None:
    """None when its manifest has been erased meanwhile."""
    try:
        content = (view.home.chunks / file.name).read_bytes()
    except FileNotFoundError:
        with view.store.reading() as session:
            if not chunk_index.is_attached(session, file.name):
                return None
        raise _damaged(view.home.chunks / file.name, "is missing") from None
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise _damaged(view.home.chunks / file.name, "does not match its checksum")
    return content


def _damaged(path: Path, how: str) -> Conflict:
    return Conflict(
        f"The chunk {path} {how}.",
        "Copy it back from a backup, or delete its manifest row.",
        code="damaged_chunk",
    )


def collect_step(node: Node) -> bool:
    """Remove some loose files. True if it did."""
    with node.store.reading() as session:
        if not chunk_index.loose(session, 1):
            return False
    # Under the lock, no file can be attached and no backup can start between choosing and spec.
    with node.store.transaction(durable=True) as session:
        if node.state.backup_running:
            return False
        loose = chunk_index.loose(session, _FILES_A_STEP + len(node.files_in_flight))
        names = [name for name in loose if name not in node.files_in_flight]
        chunk_index.mark_going(session, names)
    for name in names:
        (node.home.chunks / name).unlink(missing_ok=True)
    if names:
        if node.home.chunks.exists():
            disk.sync(node.home.chunks)
        with node.store.transaction() as session:
            chunk_index.remove(session, names)
    return bool(names)


def check(view: View) -> tuple[int, list[str]]:
    """The number of chunk files, and what is wrong with them."""
    count, problems, after = 0, [], ""
    while True:
        with view.store.reading() as session:
            files = chunk_index.attached(session, after, _FILES_A_STEP)
        if not files:
            break
        count, after = count + len(files), files[-1].name
        for file in files:
            try:
                read(view, file)
            except Conflict as error:
                problems.append(error.message)
    for path in view.home.chunks.glob("*"):
        with view.store.reading() as session:
            if not chunk_index.is_listed(session, path.name) and path.exists():
                problems.append(f"The file {path} belongs to no manifest.")
    return count, problems
