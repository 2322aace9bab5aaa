"""A disk that fails, under a real store: errors injected through a SQLite VFS."""

import errno
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import apsw
import pytest
from harness import DAY, LocalNode, ledger, problems, wait_for

from node.errors import DiskFull, NodeError
from node.store.engine import space
from node.wire import disk as wire
from node.wire import routes

FAULTS = {
    "write": ("write", apsw.IOError),
    "sync": ("sync", apsw.IOError),
    "read": ("read", apsw.IOError),
    "full": ("write", apsw.FullError),
}
LIVE_AGES, OVERDUE_AGES = range(20), range(2 * DAY, 2 * DAY + 150)


class File(apsw.VFSFile):
    def __init__(self, disk, name, flags):
        self.disk, self.is_wal = disk, bool(flags[0] & apsw.SQLITE_OPEN_WAL)
        self.read_only = flags[0] & apsw.SQLITE_OPEN_READONLY
        super().__init__(disk.base, name, flags)

    def xLock(self, level):
        # A read-only connection tries this as it closes. SQLite ignores the failure, but apsw would raise it.
        if self.read_only and level > apsw.SQLITE_LOCK_SHARED:
            raise apsw.BusyError
        super().xLock(level)

    def xRead(self, amount, offset):
        self.disk.before("read", self)
        return super().xRead(amount, offset)

    def xWrite(self, data, offset):
        self.disk.before("write", self)
        self.disk.wal_unsynced |= self.is_wal
        super().xWrite(data, offset)

    def xSync(self, flags):
        self.disk.before("sync", self)
        super().xSync(flags)
        self.disk.wal_unsynced &= not self.is_wal
        self.disk.wal_syncs += self.is_wal


class Disk(apsw.VFS):
    def __init__(self):
        self.base = apsw.vfs_names()[0]
        self.before = lambda operation, file: None
        self.wal_unsynced, self.wal_syncs = False, 0
        super().__init__("faulty", self.base, makedefault=True)

    def xOpen(self, name, flags):
        return File(self, name, flags)

    @contextmanager
    def watched(self, before):
        usual, self.before = self.before, before
        try:
            yield
        finally:
            self.before = usual

    @contextmanager
    def failing(self, fault, *, after=0, times=10**9):
        """Lets `after` such operations through first. Yields the list of those that it failed."""
        (failing_operation, error), seen, failed = FAULTS[fault], count(), []

        def before(operation, file):
            if operation == failing_operation and after <= next(seen) < after + times:
                failed.append(operation)
                raise error(f"injected {fault} fault")

        with self.watched(before):
            yield failed


@pytest.fixture
def disk():
    disk = Disk()
    yield disk
    disk.unregister()
    apsw.set_default_vfs(disk.base)


@pytest.fixture
def node(disk, node):
    node.create_schema("Live", hash_field="id")
    node.series(ages=LIVE_AGES)
    node.set_retention("Series", "1d")
    # From a new WAL, so that no checkpoint in the background adds syncs of its own.
    node.runtime.store.checkpoint()
    node.put("Series", {"host": "a", "time": node.clock.now, "first": True}, replace=True)
    return node


def add_overdue(node):
    return node.import_rows("Series", [{"host": "b", "time": node.clock.now - age} for age in OVERDUE_AGES]).imported


def write(node, id):
    node.put_many("Live", [{"id": f"{id}-{n}", "text": "x" * 3000} for n in range(3)])


def sweep(node, id):
    if error := node.sweep("Series").schemas["Series"].error:
        assert "Cannot use" in error or "is full" in error


def checkpoint(node, id):
    node.runtime.store.checkpoint()


def compact(node, id):
    node.call(routes.COMPACT, wire.Compact())


def places():
    """Each of the first operations, and then ever fewer."""
    place = 0
    while True:
        yield place
        place += 1 + place // 12


@pytest.mark.parametrize("times", [1, 10**9], ids=["once", "lasting"])
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("work", [write, sweep, checkpoint, compact])
def test_a_fault_at_any_point_is_explained_and_loses_nothing(node, disk, work, fault, times):
    acknowledged, overdue = [], 0
    for place in places():
        write(node, f"before{place}")
        acknowledged.append(f"before{place}")
        overdue += add_overdue(node)
        if fault == "read":  # or the cache would answer
            node.restart()
        with disk.failing(fault, after=place, times=times) as failed:
            try:
                work(node, f"during{place}")
                acknowledged += [f"during{place}"] * (work is write)
            except NodeError as error:
                refusal = error
                assert (refusal.code in ("io_error", "disk_full"), bool(failed)) == (True, True), refusal
        # With no restart.
        assert node.sweep().ok
        if not failed:
            break
    write(node, "after")

    node.restart()
    stored = [row["id"].partition("-")[0] for row in node.query("Live")]
    assert all(stored.count(id) == 3 for id in {*stored, *acknowledged, "after"})
    assert node.ages() == sorted(LIVE_AGES, reverse=True)
    assert sum(entry.keys for entry in ledger(node, "Series")) == node.policy_status().rows_reaped == overdue
    assert problems(node) == []


@pytest.mark.parametrize("fault", ["write", "sync", "full"])
def test_reads_and_status_go_on_while_writes_fail(node, disk, fault):
    with disk.failing(fault):
        with pytest.raises(NodeError) as refusal:
            node.put("Live", {"id": "a"})
        node.tick()
        assert (node.get("Live", "a"), node.count("Series")) == (None, len(LIVE_AGES))
        assert node.status().running
    assert refusal.value.status == (507 if fault == "full" else 503)
    assert str(node.home.data) in refusal.value.message
    node.put("Live", {"id": "a"})


def test_a_used_up_quota_is_a_full_disk(node, disk, monkeypatch):
    """SQLite calls it an I/O error, and the free space does not show it. Only giving up the reserve makes room."""
    overdue, reserve = add_overdue(node), node.home.data / "reserve"

    def sqlite_writes(operation, file):
        if operation == "write" and reserve.exists():
            raise apsw.IOError("disk I/O error")

    def over_quota(*args, **kwargs):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    with disk.watched(sqlite_writes), monkeypatch.context() as quota:
        quota.setattr(tempfile, "TemporaryFile", over_quota)
        quota.setattr(space, "private_opener", over_quota)
        with pytest.raises(DiskFull, match="quota"):
            node.put("Live", {"id": "a"})
        assert node.sweep().rows_reaped == overdue
    node.put("Live", {"id": "a"})
    assert reserve.exists()


def test_a_failing_read_is_an_error_and_never_an_absent_row(node, disk):
    node.put("Live", {"id": "a"})
    node.restart()
    with disk.failing("read"), pytest.raises(NodeError, match="Cannot use"):
        node.get("Live", "a")
    assert node.get("Live", "a") == {"id": "a"}


def crash_images(disk, home, folder, work):
    """Copies of the home as a crash would leave it, just before each sync during `work`."""
    images, thread = [], threading.current_thread()

    def before(operation, file):
        if operation == "sync" and threading.current_thread() is thread:
            images.append(shutil.copytree(home, folder / f"crash{len(images)}"))

    with disk.watched(before):
        work()
    assert images
    return images


def test_a_crash_at_any_sync_of_a_compaction_leaves_a_home_that_opens(node, disk, tmp_path, clock):
    for image in crash_images(disk, node.home.path, tmp_path, lambda: compact(node, None)):
        after = LocalNode(image, clock)
        try:
            assert (after.count("Series"), problems(after)) == (len(LIVE_AGES), [])
        finally:
            after.stop()


def test_a_crash_at_any_sync_of_the_first_start_leaves_a_home_that_opens(disk, tmp_path, clock):
    home = tmp_path / "new"
    for image in crash_images(disk, home, tmp_path, lambda: LocalNode(home, clock).stop()):
        after = LocalNode(image, clock)
        try:
            after.create_schema("Live")
        finally:
            after.stop()


@pytest.mark.parametrize(
    "change",
    [
        lambda node: node.put("Live", {"id": "a"}),
        lambda node: node.import_rows("Live", [{"id": "a"}]),
        lambda node: node.delete("Series", "a", str(node.clock.now)),
        lambda node: node.put_samples("Series", "raw", [{"time": node.clock.now}]),
        lambda node: node.create_schema("Another"),
        lambda node: node.set_retention("Series", "2d", age_from="written"),
        lambda node: node.clear_retention("Series"),
        lambda node: node.retention_cli("pin", "Series", "--hash", "a"),
        lambda node: node.retention_cli("pause", "Series"),
        lambda node: node.cli("schema", "truncate", "Series", "--yes"),
    ],
)
def test_a_change_is_synced_before_it_is_acknowledged(node, disk, change):
    with disk.failing("sync"), pytest.raises((NodeError, AssertionError), match="Cannot use"):
        change(node)


def test_a_durable_write_leaves_nothing_unsynced_even_after_a_queued_one(node, disk):
    syncs = disk.wal_syncs
    node.put("Live", {"id": "queued"}, durable=False)
    assert (disk.wal_unsynced, disk.wal_syncs) == (True, syncs)
    node.put("Live", {"id": "durable"})
    assert not disk.wal_unsynced


def test_a_durable_write_that_finds_its_work_done_by_a_queued_one_still_syncs(node, disk):
    node.put("Live", {"id": "a"}, durable=False)
    assert node.import_rows("Live", [{"id": "a"}]).unchanged == 1
    assert not disk.wal_unsynced


def test_the_sweep_does_not_wait_for_a_sync(node, disk):
    overdue = add_overdue(node)
    syncs = disk.wal_syncs
    assert node.sweep().rows_reaped == overdue
    assert disk.wal_syncs == syncs


def write_together(node, many):
    """The outcome of each of `many` writes that wait for the same commit."""
    store = node.runtime.store._writer
    with ThreadPoolExecutor(many) as pool, store.lock:
        writes = [pool.submit(node.put, "Live", {"id": n}) for n in range(many)]
        wait_for(lambda: len(store.lock.waiting) == many)
    return [each.exception() for each in writes]


def test_writes_that_arrive_together_share_one_sync(node, disk):
    syncs = disk.wal_syncs
    assert write_together(node, 16) == [None] * 16
    assert (disk.wal_syncs, disk.wal_unsynced, node.count("Live")) == (syncs + 1, False, 16)


def test_a_failed_sync_fails_every_write_that_shared_it(node, disk):
    with disk.failing("sync"):
        assert {error.code for error in write_together(node, 16)} == {"io_error"}
    assert (node.count("Live"), problems(node)) == (0, [])
