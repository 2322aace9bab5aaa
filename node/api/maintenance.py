"""Compaction and verification."""

from node import activity
from node.runtime import Node, View
from node.store import Reading
from node.system import disk
from node.upkeep import chunks
from node.wire import disk as wire
from node.wire.base import Nothing


def compact(node: Node, request: wire.Compact) -> wire.Compacted:
    store = node.store
    with store.reading() as tx:
        live_bytes, _ = tx.page_bytes()
    store.require_room_for_copy("Compaction", live_bytes)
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
