"""Taking a backup, and thinning out the old ones."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from node import activity
from node.backup import manifest as manifests
from node.backup import verify
from node.backup.manifest import CHUNKS, CONFIG, MANIFEST, STORE, Checksum, Manifest
from node.destinations import Destination
from node.errors import Conflict, NodeError
from node.runtime import Node
from node.store import current_format, open_snapshot
from node.system import encryption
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


def create(node: Node, destination: Destination, keep: int | None, recipient: str | None) -> tuple[Manifest, list[str]]:
    """Returns the new backup and the ids of those removed."""
    node.home.check_destination(destination.address)
    with node.maintenance():
        now_us = node.guard.now_us()
        with node.store.reading() as tx:
            previous = tx.setting("last_backup", LastBackup)
        id = manifests.new_id(now_us, node.user_hash, previous.id if previous else None)
        manifest = Manifest(current_format(), id, format_second(now_us), node.user_hash, 0, {}, recipient)
        try:
            with _sweep_held_off(node):
                node.store.write(node.save_in)  # which also waits for a slice of the sweep that is under way
                _copy(node, destination, manifest, replaces_older=bool(keep))
                destination.put(id, MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))
        except BaseException:
            with suppress(NodeError, OSError):
                manifests.remove(destination, id)
            raise
        if keep and (problems := verify.problems(destination, manifest, scratch=node.home.scratch)):
            manifests.remove(destination, id)
            raise Conflict(
                f"The new backup did not read back whole ({problems[0]}). It was discarded, and the older ones kept.",
                "Check the destination's disk or bucket, then try again.",
                code="damaged_backup",
            )
        last = LastBackup(id, manifest.created_at, destination.address)
        node.store.write(lambda tx: tx.save_setting("last_backup", last))
        removed = _thin_out(destination, manifest, keep) if keep else []
        node.log.info("backup %s written to %r; %d removed", id, destination.address, len(removed))
        return manifest, removed


def _copy(node: Node, destination: Destination, manifest: Manifest, *, replaces_older: bool) -> None:
    """Fills in the manifest's rows and files."""
    scratch = node.home.scratch
    # What is to be encrypted never touches the destination before it is.
    snapshot = scratch / STORE if manifest.recipient else destination.staging(manifest.id, STORE, scratch / STORE)
    _cut(node, snapshot)
    with open_snapshot(snapshot) as tx:
        manifest.rows = sum(tx.users_rows().values())
        chunk_files = tx.attached_chunks()
        # Once it is encrypted, the node cannot look into it again.
        if manifest.recipient and (problems := tx.file_problems()):
            raise Conflict(f"The snapshot is damaged ({problems[0]}).", "lastdb verify", code="damaged_backup")
        if replaces_older and (problems := tx.damaged_blocks()):
            raise Conflict(
                f"{problems[0]} An older backup may still have those rows, so none was taken and none removed.",
                "Take one without --keep. Then restore an older one, or erase that span of time with `lastdb delete`.",
                code="damaged_block",
            )

    sources = {STORE: snapshot} | {CHUNKS + file.name: node.home.chunks / file.name for file in chunk_files}
    if node.home.config.exists():
        sources[CONFIG] = node.home.config
    expected = {CHUNKS + file.name: Checksum(file.bytes, file.sha256) for file in chunk_files}
    with activity.track("Copying files", len(sources)) as progress:
        for name, path in sources.items():
            node.store.require_running()
            if name in expected and _checksum(path) != expected[name]:
                raise Conflict(f"{path} is damaged, so no backup was taken.", "lastdb verify", code="damaged_chunk")
            stored_name, stored = manifest.stored_name(name), path
            if manifest.recipient:
                stored = destination.staging(manifest.id, stored_name, scratch / "encrypted")
                _require_room(node, stored, path.stat().st_size)
                encryption.encrypt(path, stored, manifest.recipient)
            manifest.files[stored_name] = _checksum(stored)
            destination.put(manifest.id, stored_name, stored)
            progress.done += 1
    (scratch / STORE).unlink(missing_ok=True)  # so that reading the backup back needs no more room than taking it
    (scratch / "encrypted").unlink(missing_ok=True)


def _cut(node: Node, snapshot: Path) -> None:
    with node.store.reading() as tx:
        live_bytes, _ = tx.page_bytes()
    _require_room(node, snapshot, live_bytes)
    with activity.track("Cutting a snapshot", live_bytes) as progress:
        node.store.snapshot(snapshot, lambda size: setattr(progress, "done", size))


def _require_room(node: Node, copy: Path, size: int) -> None:
    """A backup that runs unattended must not fill the home's disk, and so make writes fail."""
    if copy.is_relative_to(node.home.scratch):
        node.store.require_room_for_copy("This backup", size)


def _checksum(path: Path) -> Checksum:
    with path.open("rb") as file:
        return Checksum.of(file)


def _thin_out(destination: Destination, new: Manifest, keep: int) -> list[str]:
    listing = manifests.list_backups(destination)
    older = [manifest.id for manifest in listing.complete if manifest.home == new.home and manifest.id < new.id]
    # An id ends with the start of its home's identity. Another home's backup may still be on its way.
    cut_short = [id for id in listing.cut_short if id.endswith(f"-{new.home[:8]}") and id < new.id]
    for id in (removed := older[keep - 1 :] + cut_short):
        manifests.remove(destination, id)
    return removed
