"""Chunk files, which hold compressed raw samples. Each belongs to one row, its manifest.

A file with no manifest is orphaned, and the self-check removes it.
"""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from node import chunk_files
from node.errors import Conflict
from node.runtime import Node, View
from node.store import ChunkFile
from node.system import disk

_FILES_A_STEP = 256


def describe(content: bytes) -> ChunkFile:
    # A name is never used twice, so removing an old file cannot hit a new one.
    return ChunkFile(f"{secrets.token_hex(16)}.zst", len(content), hashlib.sha256(content).hexdigest())


@contextmanager
def arriving(node: Node, files: list[ChunkFile]) -> Iterator[None]:
    """Write the files and their manifests inside this block. They start as orphans, so that a crash leaks none."""
    names = {file.name for file in files}
    node.files_in_flight.update(names)
    try:
        node.store.require_room(sum(file.bytes for file in files))
        if files:
            node.store.write(lambda tx: tx.add_orphaned_chunks(files), grows=True)
            disk.make_private_folder(node.home.chunks)
        yield
    finally:
        node.files_in_flight.difference_update(names)


def collect_step(node: Node) -> bool:
    """Remove some orphaned files. True if it did."""
    with node.store.reading() as tx:
        if not tx.orphaned_chunks(1):
            return False
    # Under the lock, no file gains a manifest and no backup starts while the files are chosen. The commit is
    # durable, or a power cut could bring back a manifest whose file has gone.
    with node.store.writing(durable=True) as tx:
        if node.state.backup_running:
            return False
        orphaned = tx.orphaned_chunks(_FILES_A_STEP + len(node.files_in_flight))
        names = [name for name in orphaned if name not in node.files_in_flight]
        tx.condemn_chunks(names)
    for name in names:
        node.store.require_in_place()  # a restored home at the same path has files of the same names
        (node.home.chunks / name).unlink(missing_ok=True)
    if names:
        if node.home.chunks.exists():
            disk.sync(node.home.chunks)
        with node.store.writing() as tx:
            tx.remove_chunks(names)
    return bool(names)


def check(view: View) -> tuple[int, list[str]]:
    """The number of chunk files, and what is wrong with them."""
    count, problems, after = 0, [], ""
    while True:
        with view.store.reading() as tx:
            files = tx.attached_chunks(after, _FILES_A_STEP)
        if not files:
            break
        count, after = count + len(files), files[-1].name
        for file in files:
            try:
                chunk_files.read(view.store, view.home.chunks, file)
            except Conflict as error:
                problems.append(error.message)
    for path in view.home.chunks.glob("*"):
        with view.store.reading() as tx:
            if not tx.chunk_file(path.name) and path.exists():
                problems.append(f"The file {path} belongs to no manifest.")
    return count, problems
