"""Backups, compaction and verification."""

import tempfile
from pathlib import Path

from node import activity
from node.backup import create, manifest, restore
from node.backup.destinations import open_destination
from node.errors import DiskFull, Invalid
from node.runtime import Node, View
from node.store import (
    MARGIN_BYTES,
    Reading,
)
from node.system import disk
from node.upkeep import chunks
from node.values.units import format_size
from node.wire import disk as wire
from node.wire.base import Nothing


def create_backup(node: Node, request: wire.CreateBackup) -> wire.BackupCreated:
    destination = open_destination(request.destination, request.aws)
    if Path(request.destination).resolve().is_relative_to(node.home.data.resolve()):
        raise Invalid("A backup cannot go inside the home's data folder.", "Choose a folder on another disk.")
    made, removed = create.create(node, destination, request.destination, request.keep)
    return wire.BackupCreated(made.info, removed)


def list_backups(view: View, request: wire.BackupRef) -> wire.Backups:
    with tempfile.TemporaryDirectory() as scratch:
        complete, incomplete = manifest.list_backups(open_destination(request.destination, request.aws), Path(scratch))
    return wire.Backups([each.info for each in complete], incomplete)


def verify_backups(view: View, request: wire.BackupRef) -> wire.BackupsVerified:
    destination = open_destination(request.destination, request.aws)
    with tempfile.TemporaryDirectory() as scratch:
        chosen = manifest.choose(destination, request.destination, request.id, Path(scratch))
        problems = {each.id: manifest.verify(destination, each, Path(scratch)) for each in chosen}
    return wire.BackupsVerified(problems, ok=not any(problems.values()))


def restore_backup(node: Node, request: wire.BackupRef) -> wire.Restored:
    destination = open_destination(request.destination, request.aws)
    return restore.restore(node, destination, request.destination, request.id)


def compact(node: Node, request: wire.Compact) -> wire.Compacted:
    store = node.store
    with store.reading() as tx:
        live_bytes, _ = tx.page_bytes()
    if (free := store.free_bytes()) < live_bytes + live_bytes // 10 + MARGIN_BYTES:
        raise DiskFull(
            f"Compaction needs room for a copy of {format_size(live_bytes)}, and {format_size(free)} is free. "
            "Nothing was changed.",
            "Free some space, or shorten a lifetime: the sweep gives space back without a copy.",
        )
    if request.dry_run:
        return wire.Compacted(disk.file_size(node.home.store) + store.wal_bytes(), live_bytes, dry_run=True)
    with node.maintenance(), activity.track("Compacting", live_bytes) as progress:
        before, after = store.compact(lambda size: setattr(progress, "done", size))
        while chunks.collect_step(node):
            pass
    node.log.info("compacted from %d to %d bytes", before, after)
    return wire.Compacted(before, after, dry_run=False)


def _check_store(tx: Reading) -> tuple[list[str], int]:
    """Its problems and, if it has none, its rows."""
    problems = tx.problems()
    return problems, 0 if problems else sum(tx.users_rows().values())


def verify(view: View, request: Nothing) -> wire.Verified:
    with activity.track("Verifying"):
        problems, rows = view.store.long_read(_check_store)
        if problems:
            return wire.Verified(0, 0, problems, ok=False)
        count, problems = chunks.check(view)
        return wire.Verified(rows, count, problems, ok=not problems)
