import json
import threading

from harness import DAY, START_SECS, ledger, problems, wait_for

from node.backup.manifest import Checksum
from node.client import Client
from node.destinations.folder import Folder
from node.retention.throttle import Throttle
from node.wire import routes
from node.wire.disk import CreateBackup


def back_up(node, place, *options):
    return json.loads(node.cli("backup", "create", place, *options, "--json").stdout)["backup"]["id"]


def listed(node, place):
    return [backup["id"] for backup in json.loads(node.cli("backup", "list", place, "--json").stdout)["backups"]]


def export(node, schema):
    return node.cli("export", "--schema", schema, "--include-expired").stdout


def test_an_old_backup_restores_whole_and_paused(node, spare_node, clock, place):
    node.home.config.write_text("batch_size = 7\n")
    node.series(ages=range(10), hashes="ab")
    node.put_samples("Series", "c", [{"time": START_SECS, "v": 1}])
    node.set_retention("Series", "30d")
    node.retention_cli("pin", "Series", "--hash", "a")
    back_up(node, place)
    clock.advance(60 * DAY)
    node.cli("backup", "verify", place)

    said = spare_node.cli("backup", "restore", place).stdout
    assert "paused, with 11 rows overdue" in said
    assert "erased since the backup are back" in said
    spare_node.tick()
    assert export(spare_node, "Series") == export(node, "Series")
    shown = spare_node.get_retention("Series")
    assert (shown.retention_policy.ttl_seconds, shown.pin_count, shown.pace.batch_size) == (30 * DAY, 1, 7)
    assert (spare_node.user_hash, problems(spare_node)) == (node.user_hash, [])
    spare_node.clear_retention("Series")
    assert list(spare_node.samples("Series", "c")) == [{"time": START_SECS, "v": 1}]


def test_keep_removes_only_this_homes_older_backups(node, spare_node, place):
    theirs = back_up(spare_node, place)
    ours = [back_up(node, place) for _ in range(3)]
    newest = back_up(node, place, "--keep", 2)
    assert set(listed(node, place)) == {newest, ours[-1], theirs}
    assert node.status().last_backup.id == newest


def test_keep_clears_this_homes_unfinished_backups_once_the_new_one_verifies(node, spare_node, folder, monkeypatch):
    theirs, unfinished, unreadable, good = (back_up(each, folder) for each in (spare_node, node, node, node))
    for id in (theirs, unfinished):
        (folder / id / "manifest.json").unlink()
    (folder / unreadable / "manifest.json").write_text("{")
    put = Folder.put

    def put_and_spoil(self, id, name, source):
        put(self, id, name, source)
        (folder / id / "lastdb.sqlite").write_bytes(b"spoilt")

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "put", put_and_spoil)
        assert "older ones kept" in node.cli("backup", "create", folder, "--keep", 1, code=1).stderr
    assert listed(node, folder) == [good]
    newest = back_up(node, folder, "--keep", 1)
    assert {path.name for path in folder.iterdir()} == {theirs, unreadable, newest}


def test_a_damaged_backup_is_found_and_not_restored(node, spare_node, folder):
    node.series(ages=[1])
    whole, damaged = back_up(node, folder), back_up(node, folder)
    with (folder / damaged / "lastdb.sqlite").open("r+b") as file:
        file.seek(9000)
        file.write(b"\xff")
    assert f"{damaged}: lastdb.sqlite does not match" in node.cli("backup", "verify", folder, code=1).stdout
    assert "Nothing was restored" in spare_node.cli("backup", "restore", folder, code=1).stderr
    spare_node.cli("backup", "restore", folder, "--id", whole)
    assert spare_node.stored() == 1


def test_restore_never_overwrites_rows(node, folder):
    back_up(node, folder)
    node.series(ages=[1])
    assert "has rows" in node.cli("backup", "restore", folder, code=1).stderr
    assert node.stored() == 1


def test_a_store_that_was_damaged_before_its_checksum_was_taken_is_found(node, folder):
    node.series(ages=range(1000))
    store = folder / back_up(node, folder) / "lastdb.sqlite"
    store.write_bytes(store.read_bytes()[:-8192] + bytes(8192))
    manifest = json.loads(store.with_name("manifest.json").read_text())
    with store.open("rb") as file:
        manifest["files"][store.name]["sha256"] = Checksum.of(file).sha256
    store.with_name("manifest.json").write_text(json.dumps(manifest))
    assert "SQLite:" in node.cli("backup", "verify", folder, code=1).stdout


def test_a_running_pass_stops_for_a_backup_while_writes_go_on(node, folder, monkeypatch):
    monkeypatch.setattr(Throttle, "should_stop", lambda self: True)
    node.series(ages=range(100, 400))
    node.set_retention("Series", "1m", batch_size=8, confirm=True)
    node.one_round()
    assert 0 < (before := node.policy_status().rows_reaped) < 300
    put, seen = Folder.put, []

    def put_slowly(self, *arguments):
        node.tick()
        node.put("Series", {"host": "new"})
        seen.append((node.policy_status().rows_reaped, node.policy_status().reason, node.sweep().ok))
        put(self, *arguments)

    monkeypatch.setattr(Folder, "put", put_slowly)
    node.call(routes.BACKUP, CreateBackup(str(folder)))
    assert set(seen) == {(before, "backup", False)}
    assert node.status().local_retention.skipped_backup > 0
    node.tick()
    assert node.policy_status().rows_reaped == 300


def test_a_backup_during_writes_and_a_drain_has_rows_and_audit_that_agree(daemon, spare_node, folder):
    client = daemon.client
    client.create_schema("S", hash_field="host", time_field="time")
    client.import_rows("S", [{"host": f"h{n % 50}", "time": 1_400_000_000 + n} for n in range(10_000)])
    client.set_retention("S", "1d", delete_rate=3000, confirm=True)
    stop = threading.Event()

    def write():
        with Client(daemon.home.path) as writer:
            while not stop.is_set():
                writer.put_many("S", [{"host": "left"}, {"host": "right"}])

    (writing := threading.Thread(target=write)).start()
    try:
        wait_for(lambda: ledger(client) and client.count("S", "left"))
        client.call(routes.BACKUP, CreateBackup(str(folder)))
    finally:
        stop.set()
        writing.join()
    spare_node.cli("backup", "restore", folder)
    left, right = (spare_node.count("S", host, include_expired=True) for host in ("left", "right"))
    erased = sum(entry.keys for entry in ledger(spare_node))
    assert left == right > 0
    assert spare_node.stored("S") - left - right + erased == 10_000
    assert (spare_node.policy_status("S").rows_reaped, problems(spare_node)) == (erased, [])


def test_a_daemon_uses_the_callers_credentials_for_a_backup_in_many_parts(daemon, spare_node, bucket):
    daemon.client.create_schema("S", hash_field="id")
    daemon.client.put_many("S", [{"id": n, "text": "x" * 900_000} for n in range(20)])
    daemon.run("backup", "create", bucket, "--keep", 1)
    spare_node.cli("backup", "restore", bucket)
    assert spare_node.count("S") == 20


def test_a_missing_bucket_is_named(node, bucket):
    for verb in ("create", "list"):
        assert "NoSuchBucket" in node.cli("backup", verb, "s3://absent", code=1).stderr


def test_a_mistake_in_the_saved_config_does_not_cost_the_rows(node, spare_node, folder):
    node.series(ages=[1])
    node.home.config.write_text("batchsize = 1\n")
    back_up(node, folder)
    assert "config.from-backup.toml" in spare_node.cli("backup", "restore", folder).stdout
    spare_node.restart()
    assert spare_node.stored() == 1


def test_the_last_backup_taken_is_the_newest_whatever_the_clock_did(node, clock, folder):
    clock.jump(400 * DAY)
    node.cli("sweep", "--accept-clock")
    back_up(node, folder)
    clock.jump(-400 * DAY)
    newest = back_up(node, folder, "--keep", 1)
    assert listed(node, folder) == [newest]
