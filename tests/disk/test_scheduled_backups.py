import json
import os
import threading

import pytest
from harness import DAY, HOUR, MINUTE, START_SECS, wait_for

from node import config
from node.destinations.folder import Folder
from node.errors import Invalid


def configure(home, destination, more=""):
    home.path.mkdir(exist_ok=True)
    home.config.write_text(f'[backup]\ndestination = "{destination}"\n{more}')


@pytest.fixture
def scheduled(node, folder):
    configure(node.home, folder, 'schedule = "0 3 * * *"\nkeep = 2\n')
    os.utime(node.home.config, (START_SECS, START_SECS))
    node.restart()
    node.create_schema("S")
    return node


def tick(node):
    node.tick()
    node.self_check.backups.wait()


def taken(node):
    return [backup["created_at"] for backup in json.loads(node.cli("backup", "list", "--json").stdout)["backups"]]


def test_backups_follow_the_schedule_through_restarts_and_are_thinned_out(scheduled, clock):
    tick(scheduled)
    clock.advance(19 * HOUR - 1)
    scheduled.restart()
    tick(scheduled)
    assert taken(scheduled) == ["2027-01-15T08:00:00Z"]
    for seconds in (1, HOUR, 3 * DAY):
        clock.advance(seconds)
        tick(scheduled)
        tick(scheduled)
    assert taken(scheduled) == ["2027-01-19T04:00:00Z", "2027-01-16T03:00:00Z"]
    assert "is overdue by 2d1h" in scheduled.home.log.read_text()
    scheduled.cli("status", "--check")


def test_a_failed_backup_is_reported_everywhere_and_tried_again(scheduled, clock, folder):
    folder.write_text("a file in the way")
    tick(scheduled)
    clock.advance(MINUTE - 1)
    tick(scheduled)
    assert scheduled.home.log.read_text().count(f"the backup to '{folder}' failed") == 1
    assert f"The backup to {folder} failed" in scheduled.cli("status").stdout
    assert f"The backup to {folder} failed" in scheduled.cli("status", "--check", code=1).stdout
    assert "lastdb_backup_failing 1.0" in scheduled.cli("status", "--prometheus").stdout
    folder.unlink()
    clock.advance(1)
    tick(scheduled)
    assert len(taken(scheduled)) == 1
    assert "lastdb_backup_failing 0.0" in scheduled.cli("status", "--prometheus").stdout
    scheduled.cli("status", "--check")


def test_an_overdue_backup_is_reported_until_one_goes_to_its_destination(scheduled, clock, tmp_path):
    clock.advance(HOUR)
    scheduled.cli("backup", "create", tmp_path / "elsewhere")
    assert "is overdue by 1h" in scheduled.cli("status").stdout
    assert "is overdue by 1h" in scheduled.cli("status", "--check", code=1).stdout
    assert "lastdb_backup_overdue_seconds 3600.0" in scheduled.cli("status", "--prometheus").stdout
    scheduled.cli("status", "--check", "--max-lag", "2h")
    scheduled.cli("backup", "create")
    scheduled.cli("status", "--check")


def test_the_self_check_goes_on_during_a_backup_and_sees_it_hang(scheduled, clock, monkeypatch):
    put, go_on = Folder.put, threading.Event()
    monkeypatch.setattr(Folder, "put", lambda *arguments: (go_on.wait(), put(*arguments)))
    try:
        scheduled.tick()
        wait_for(lambda: scheduled.status().backup_running)
        clock.advance(HOUR)
        scheduled.tick()
        assert scheduled.status().scheduled_backup.overdue_secs == 0
        clock.advance(DAY)
        scheduled.tick()
        assert "is overdue" in scheduled.home.log.read_text()
    finally:
        go_on.set()
    tick(scheduled)


def test_a_restored_home_takes_no_backups_until_it_is_resumed(scheduled, spare_node, clock, folder):
    tick(scheduled)
    clock.advance(3 * DAY)
    assert f"Once resumed, this home takes backups to {folder}" in spare_node.cli("backup", "restore", folder).stdout
    tick(spare_node)
    assert len(taken(scheduled)) == 1
    spare_node.cli("schema-retention", "resume", "--yes")
    tick(spare_node)
    assert len(taken(scheduled)) == 2


def test_with_no_daemon_the_sweep_takes_the_backup(real, folder):
    configure(real.home, folder)
    real.client.create_schema("S")
    real.run("sweep")
    real.run("sweep")
    assert len(list(folder.glob("*/manifest.json"))) == 1


def test_a_daemon_backs_up_to_s3_with_its_own_settings(real, bucket):
    configure(real.home, bucket)
    real.client.create_schema("S")
    real.start()
    wait_for(lambda: real.client.status().last_backup)
    assert real.run("backup", "verify", bucket).stdout.endswith(": ok\n")


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('destinaton = "/b"', "Did you mean destination"),
        ("keep = 3", "destination"),
        ('destination = "backups"', "absolute folder"),
        ('destination = "/b"\nkeep = 0', "keep"),
        ('destination = "/b"\nschedule = "nightly"', "nightly"),
        ('destination = "/b"\nrecipient = "age1short"', "age public key"),
    ],
)
def test_a_mistake_in_the_table_is_refused(tmp_path, table, said):
    (path := tmp_path / "config.toml").write_text(f"[backup]\n{table}\n")
    with pytest.raises(Invalid) as error:
        config.load(path)
    assert said in f"{error.value.message} {error.value.hint}"
