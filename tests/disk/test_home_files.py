"""What people and programs do to a home's files: move, remove, empty and link them, and run commands as root."""

import errno
import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import DAY, LocalNode, problems

from node.errors import Conflict, Invalid, NodeError
from node.system import disk, ownership
from node.system.home import Home
from node.wire import disk as wire
from node.wire import routes

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users needs root")


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".log"}


def test_a_node_whose_home_has_moved_leaves_both_it_and_its_successor_alone(node, clock, tmp_path):
    node.series(ages=[0])
    node.put_samples("Series", "raw", [{"time": clock.now}])
    node.set_retention("Series", "1d")
    moved = node.home.path.rename(tmp_path / "moved")
    before = files(shutil.copytree(moved, node.home.path))
    clock.advance(2 * DAY)
    for attempt in (node.tick, lambda: node.put("Series", {"host": "a"}), lambda: node.count("Series")):
        with pytest.raises(NodeError, match=r"lastdb\.sqlite was replaced while the node had it open"):
            attempt()
    node.runtime.close()
    assert files(node.home.path) == before
    node.home = Home(moved)
    node.start()
    assert (node.stored(), problems(node)) == (2, [])


def test_a_store_put_in_the_place_of_an_open_one_does_not_get_its_wal(node, spare_node):
    spare_node.series("Other", ages=[1, 2])
    spare_node.stop()
    node.series(ages=range(500))
    spare_node.home.store.replace(node.home.store)
    with pytest.raises(NodeError, match="was replaced"):
        node.put("Series", {"host": "a"})
    node.runtime.close()
    node.start()
    assert (node.ages("Other"), problems(node)) == ([2, 1], [])


def empty(store):
    store.write_bytes(b"")


def link_to_nothing(store):
    store.unlink()
    store.symlink_to(store.with_name("unmounted"))


def leave_only_the_wal(store):
    store.rename(f"{store}-wal")


@pytest.mark.parametrize("harm", [empty, link_to_nothing, leave_only_the_wal])
def test_a_lost_store_is_damaged_and_not_new(real, tmp_path, harm):
    real.client.create_schema("S")
    real.client.close()
    harm(real.home.store)
    for attempt in (real.client.status, lambda: real.client.create_schema("S")):
        with pytest.raises(Conflict, match="is damaged"):
            attempt()
    with pytest.raises(NodeError):
        real.client.call(routes.BACKUP, wire.CreateBackup(str(tmp_path / "backups")))
    assert not disk.file_size(real.home.store)


def test_a_restore_refuses_a_home_with_an_empty_schema(node, spare_node, tmp_path):
    node.cli("backup", "create", tmp_path / "backups")
    spare_node.create_schema("Mine")
    assert "(Mine)" in spare_node.cli("backup", "restore", tmp_path / "backups", code=1).stderr
    assert spare_node.schema("Mine")


def test_a_path_that_is_not_utf8_is_refused(tmp_path):
    with pytest.raises(Invalid, match="is not UTF-8"):
        Home(tmp_path / os.fsdecode(b"\xff"))


@pytest.fixture(params=["the same disk", "another disk"])
def elsewhere(request, tmp_path):
    if request.param == "another disk" and not os.path.isdir("/dev/shm"):
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm" if request.param == "another disk" else tmp_path) as folder:
        yield Path(folder)


def test_restore_and_compaction_follow_a_linked_store(node, spare_node, elsewhere, tmp_path):
    spare_node.series(ages=[1, 2], text="SECRET")
    spare_node.cli("backup", "create", tmp_path / "backups")
    node.stop()
    node.home.store.symlink_to(shutil.move(node.home.store, elsewhere / "big.db"))
    (elsewhere / "reserve").write_text("someone else's")
    node.start()
    node.cli("backup", "restore", tmp_path / "backups")
    assert node.ages() == [2, 1]
    node.cli("schema", "truncate", "Series", "--yes")
    node.cli("compact")
    node.put("Series", {"host": "b"})
    node.stop()
    assert node.home.store.readlink() == elsewhere / "big.db"
    assert not any(b"SECRET" in content for content in files(elsewhere).values())
    assert sorted(os.listdir(elsewhere)) == ["big.db", "big.db-reserve", "reserve"]
    assert (elsewhere / "reserve").read_text() == "someone else's"


def strangers(folder):
    return [path for path in (folder, *folder.rglob("*")) if path.lstat().st_uid != NOBODY]


@needs_root
def test_root_leaves_every_file_to_the_homes_owner(real, tmp_path, monkeypatch):
    monkeypatch.setattr(ownership, "_acting_for", set())
    real.home.path.mkdir()
    os.chown(real.home.path, NOBODY, NOBODY)
    real.run("schema", "create", "S", "--hash-field", "host", "--time-field", "time")
    assert strangers(real.home.path) == []
    real.client.count("S")
    assert strangers(real.home.path) == []
    real.start().client.put_samples("S", "a", [{"time": 1_400_000_000}])
    real.client.call(routes.COMPACT, wire.Compact())
    real.client.call(routes.BACKUP, wire.CreateBackup(str(tmp_path / "roots-backups")))
    assert strangers(real.home.path) == []
    assert (tmp_path / "roots-backups").stat().st_uid == 0


@needs_root
def test_root_does_not_give_away_a_file_that_a_link_in_the_home_leads_to(real, tmp_path):
    real.run("schema", "create", "S")
    subprocess.run(["chown", "-R", str(NOBODY), real.home.path], check=True)
    (roots := tmp_path / "roots").touch()
    real.home.log.unlink(missing_ok=True)
    real.home.log.symlink_to(roots)
    real.run("compact")
    assert roots.stat().st_uid == 0


@needs_root
def test_any_other_user_is_refused_before_making_a_file(clock):
    with tempfile.TemporaryDirectory() as folder:
        LocalNode(folder, clock).stop()
        subprocess.run(f"chown -R {NOBODY} . && chmod -R a+rwX .", shell=True, cwd=folder, check=True)
        os.seteuid(NOBODY - 1)
        try:
            with pytest.raises(Conflict, match=f"belongs to user {NOBODY}"):
                LocalNode(folder, clock)
        finally:
            os.seteuid(0)
        assert strangers(Path(folder)) == []


@pytest.mark.parametrize("number", [errno.ENOTSUP, errno.EIO])
def test_fsync_stands_in_for_a_full_sync_only_where_that_is_not_supported(monkeypatch, tmp_path, number):
    def full_sync(descriptor, command):
        raise OSError(number, os.strerror(number))

    synced = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", full_sync)
    monkeypatch.setattr(os, "fsync", synced.append)
    try:
        disk.sync(tmp_path)
    except OSError as error:
        synced.append(errno.errorcode[error.errno])
    assert (len(synced), "EIO" in synced) == (1, number == errno.EIO)
