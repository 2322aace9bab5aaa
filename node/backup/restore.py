"""Restoring a backup into a home that has no schemas of its own."""

from pathlib import Path
from typing import Any

from node import activity, config
from node.backup import manifest as manifests
from node.backup import schedule, verify
from node.backup.manifest import CHUNKS, CONFIG, STORE, Manifest
from node.destinations import Destination
from node.errors import Conflict, NodeError
from node.runtime import Node
from node.store import (
    ChunkFile,
    current_format,
    open_snapshot,
)
from node.system import disk, encryption
from node.upkeep import chunks
from node.wire.disk import Restored
from node.wire.status import LastBackup


def restore(node: Node, destination: Destination, id: str | None, identities: encryption.Identities) -> Restored:
    """The home is unchanged until every file has arrived and been checked."""
    with node.maintenance(), node.control:
        _require_empty(node)
        scratch, address = node.home.scratch, destination.address
        manifest, *others = manifests.choose(destination, id)
        if manifest.format > current_format():
            raise Conflict(f"The backup {manifest.id} is from a newer lastdb.", "Upgrade lastdb.", code="newer_format")
        identity = verify.identity_for(manifest, identities)
        while chunks.collect_step(node):
            pass
        chunk_files = [
            ChunkFile(name.removeprefix(CHUNKS), file.bytes, file.sha256)
            for name, file in manifest.contents.items()
            if name.startswith(CHUNKS)
        ]
        with chunks.arriving(node, chunk_files):
            _download(node, destination, manifest, identity)
            _pause(scratch / STORE, manifest, address, node.guard.now_us())
            # The settings go first: once the store is in place, a restore that was killed cannot be run again.
            _require_empty(node)
            notes = _restore_config(node, scratch / CONFIG) if CONFIG in manifest.contents else []
            with node.sweeper.between_passes():
                node.store.replace_with(scratch / STORE, lambda: _require_empty(node), node.load)
    if any(other.home != manifest.home for other in others):
        notes.append(f"{address} also has backups of other homes. This is the newest, of home {manifest.home[:8]}.")
    if backups := node.config.backup:
        notes.append(
            f"Once resumed, this home takes backups to {backups.destination}. If the original stays in use too, "
            f"first change [backup] in {node.home.config}."
        )
    node.log.info("restored backup %s; the node is paused", manifest.id)
    with node.store.reading() as tx:
        schemas = [schema for schema in tx.expiring_schemas() if not schema.info.system]
        overdue = sum(tx.overdue(each, node.guard.now_us()).rows_taken for each in schemas)
    return Restored(manifest.info, overdue, notes)


def _require_empty(node: Node) -> None:
    with node.store.reading() as tx:
        own = [schema.label for schema in tx.all_schemas() if not schema.info.system]
    if own:
        raise Conflict(
            f"{node.home.path} has rows or schemas of its own ({', '.join(own[:3])}), which a restore would remove.",
            "Restore into a new home: lastdb --data-dir NEW backup restore DEST",
            code="home_not_empty",
        )


def _download(node: Node, destination: Destination, manifest: Manifest, identity: Any) -> None:
    home = node.home
    with activity.track("Restoring files", len(manifest.files)) as progress:
        for name in manifest.contents:
            node.store.require_running()
            try:
                with verify.checked(destination, manifest, name, identity, home.scratch) as file:
                    disk.save_private(file, home.data / name if name.startswith(CHUNKS) else home.scratch / name)
            except verify.Damaged as damage:
                raise Conflict(
                    f"The backup {manifest.id} is damaged: {damage}. Nothing was restored.",
                    "Choose another with --id; `lastdb backup verify` says which are whole.",
                    code="damaged_backup",
                ) from None
            progress.done += 1
    if home.chunks.exists():
        disk.sync(home.chunks)


def _pause(snapshot: Path, manifest: Manifest, address: str, now_us: int) -> None:
    with open_snapshot(snapshot, writable=True) as tx:
        tx.save_setting("paused", True)
        tx.cancel_erasings()  # a backup is restored to get rows back
        # The time since the backup is not a jump of the clock.
        tx.save_setting("clock", None)
        tx.save_setting("last_backup", LastBackup(manifest.id, manifest.created_at, address))
        schedule.note_restore(tx)
        tx.record_change(now_us, None, "restore", None, {"backup": manifest.id, "paused": True})
    disk.sync(snapshot)


def _restore_config(node: Node, saved: Path) -> list[str]:
    """Returns what the user should know. A mistake in the saved file must not cost the rows."""
    current, notes = node.home.config, []
    try:
        defaults = config.load(saved)
    except NodeError:
        disk.copy_private(saved, aside := current.with_name("config.from-backup.toml"))
        return [f"The backup's config.toml has a mistake, so it is not in use: see {aside}."]
    if current.exists() and current.read_bytes() != saved.read_bytes():
        disk.copy_private(current, aside := current.with_name("config.before-restore.toml"))
        notes.append(f"The config.toml that was here is now {aside}.")
    disk.copy_private(saved, partial := current.with_name(".config.partial"))
    partial.rename(current)
    disk.sync(node.home.path)
    node.config = node.sweeper.config = defaults
    return notes
