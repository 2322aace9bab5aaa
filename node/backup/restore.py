"""Restoring a backup into a home that has no rows."""

from pathlib import Path

from node import activity, chunks, config, disk
from node.backup import manifest as manifests
from node.backup.destinations import Destination
from node.backup.manifest import CHUNKS, CONFIG, STORE, Manifest
from node.errors import Conflict
from node.retention import consent
from node.runtime import Node
from node.store import audit, catalog, migrations, snapshots, summary
from node.store.chunk_index import ChunkFile
from node.wire.status import LastBackup


def restore(node: Node, destination: Destination, address: str, id: str | None) -> tuple[Manifest, int]:
    """Returns the backup, and how many of its rows are overdue. Until the last step the home is unchanged."""
    with node.maintenance(), node.control:
        _require_empty(node)
        scratch = node.home.scratch
        manifest = manifests.choose(destination, address, id, scratch)[0]
        if manifest.format > migrations.current_format():
            raise Conflict(f"The backup {manifest.id} is from a newer lastdb.", "Upgrade lastdb.", code="newer_format")
        while chunks.collect_step(node):
            pass
        chunk_files = [
            ChunkFile(name.removeprefix(CHUNKS), file.bytes, file.sha256)
            for name, file in manifest.files.items()
            if name.startswith(CHUNKS)
        ]
        with chunks.arriving(node, chunk_files):
            _download(node, destination, manifest)
            defaults = config.load(scratch / CONFIG) if CONFIG in manifest.files else node.config
            _pause(scratch / STORE, manifest, address, node.guard.now_us())
            with node.sweeper.between_passes(), node.store.lock:
                _require_empty(node)
                if CONFIG in manifest.files:
                    _replace_config(node, scratch / CONFIG)
                node.store.replace_file(scratch / STORE)
                node.config = node.sweeper.config = defaults
                node.followers.end()
                node.load()
    node.log.info("restored backup %s; the node is paused", manifest.id)
    with node.store.reading() as session:
        schemas = [schema for schema in catalog.expiring(session) if not schema.info.system]
        return manifest, sum(consent.overdue(session, each, node.guard.now_us()).rows_taken for each in schemas)


def _require_empty(node: Node) -> None:
    with node.store.reading() as session:
        filled = list(summary.users_rows(session))
    if filled:
        raise Conflict(
            f"{node.home.path} has rows (in {', '.join(filled[:3])}), and a restore never overwrites rows.",
            "Restore into a new home: lastdb --data-dir NEW backup restore DEST",
            code="home_not_empty",
        )


def _download(node: Node, destination: Destination, manifest: Manifest) -> None:
    home = node.home
    with activity.track("Restoring files", len(manifest.files)) as progress:
        for name, path, problems in manifests.checked_files(destination, manifest, home.scratch):
            node.store.require_running()
            if problems or path is None:
                raise Conflict(
                    f"The backup {manifest.id} is damaged: {problems[0]}. Nothing was restored.",
                    "Choose another with --id; `lastdb backup verify` says which are whole.",
                    code="damaged_backup",
                )
            disk.copy_private(path, home.data / name if name.startswith(CHUNKS) else home.scratch / name)
            progress.done += 1
    if home.chunks.exists():
        disk.sync(home.chunks)


def _pause(snapshot: Path, manifest: Manifest, address: str, now_us: int) -> None:
    with snapshots.opened(snapshot, writable=True) as session:
        session.save_setting("paused", True)
        # The time since the backup is not a jump of the clock.
        session.save_setting("clock", None)
        session.save_setting("last_backup", LastBackup(manifest.id, manifest.created_at, address))
        audit.record_change(session, now_us, None, "restore", None, {"backup": manifest.id, "paused": True})
    disk.sync(snapshot)


def _replace_config(node: Node, new: Path) -> None:
    current = node.home.config
    if current.exists() and current.read_bytes() != new.read_bytes():
        disk.copy_private(current, current.with_name("config.before-restore.toml"))
    disk.copy_private(new, current)
    disk.sync(node.home.path)
