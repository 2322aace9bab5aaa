"""Taking a backup, and thinning out the old ones."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from node import activity
from node.backup import manifest as manifests
from node.backup.destinations import Destination
from node.backup.manifest import CHUNKS, CONFIG, MANIFEST, STORE, Checksum, Manifest
from node.errors import Conflict, NodeError
from node.runtime import Node
from node.store import (
    current_format,
    open_snapshot,
)
from node.system import disk
from node.values.times import format_second
from node.wire.status import LastBackup


@contextmanager
def _sweep_held_off(node: Node) -> Iterator[None]:
    """The gate is in memory only, so it dies with its process."""
    node.state.backup_running = True
    try:
        yield
    finally:
        node.state.backup_running = False


def create(node: Node, destination: Destination, address: str, keep: int | None) -> tuple[Manifest, list[str]]:
    """Returns the new backup and the ids of those removed."""
    with node.maintenance():
        scratch, now_us = node.home.scratch, node.guard.now_us()
        with node.store.reading() as tx:
            previous = tx.setting("last_backup", LastBackup)
        id = manifests.new_id(now_us, node.user_hash, previous.id if previous else None)
        try:
            with _sweep_held_off(node):
                node.store.write(node.save_in)  # which also waits for a slice of the sweep that is under way
                manifest = _copy(node, destination, id, now_us)
                path = destination.staging(id, MANIFEST, scratch / MANIFEST)
                disk.write_private(path, msgspec.json.format(msgspec.json.encode(manifest)))
                destination.put(id, MANIFEST, path)
        except BaseException:
            with suppress(NodeError, OSError):
                destination.remove(id, MANIFEST)
            raise
        removed = _thin_out(destination, manifest, keep, scratch) if keep else []
        last = LastBackup(id, manifest.created_at, address)
        node.store.write(lambda tx: tx.save_setting("last_backup", last))
        node.log.info("backup %s written to %r; %d removed", id, address, len(removed))
        return manifest, removed


def _copy(node: Node, destination: Destination, id: str, now_us: int) -> Manifest:
    snapshot = destination.staging(id, STORE, node.home.scratch / STORE)
    with node.store.reading() as tx:
        live_bytes, _ = tx.page_bytes()
    with activity.track("Cutting a snapshot", live_bytes) as progress:
        node.store.snapshot(snapshot, lambda size: setattr(progress, "done", size))
    with open_snapshot(snapshot) as tx:
        rows = sum(tx.users_rows().values())
        chunk_files = tx.attached_chunks()

    sources = {STORE: snapshot} | {CHUNKS + file.name: node.home.chunks / file.name for file in chunk_files}
    if node.home.config.exists():
        sources[CONFIG] = node.home.config
    expected = {CHUNKS + file.name: Checksum(file.bytes, file.sha256) for file in chunk_files}
    files = {}
    with activity.track("Copying files", len(sources)) as progress:
        for name, path in sources.items():
            node.store.require_running()
            files[name] = Checksum.of(path)
            if expected.get(name, files[name]) != files[name]:
                raise Conflict(f"{path} is damaged, so no backup was taken.", "lastdb verify", code="damaged_chunk")
            destination.put(id, name, path)
            progress.done += 1
    return Manifest(current_format(), id, format_second(now_us), node.user_hash, rows, files)


def _thin_out(destination: Destination, new: Manifest, keep: int, scratch: Path) -> list[str]:
    if problems := manifests.verify(destination, new, scratch):
        destination.remove(new.id, MANIFEST)
        raise Conflict(
            f"The new backup did not read back whole ({problems[0]}). It was discarded, and the older ones kept.",
            "Check the destination's disk or bucket, then try again.",
            code="damaged_backup",
        )
    complete, _ = manifests.list_backups(destination, scratch)
    older = [manifest.id for manifest in complete if manifest.home == new.home and manifest.id < new.id]
    for id in older[keep - 1 :]:
        destination.remove(id, MANIFEST)
    return older[keep - 1 :]
