import json
import signal
import stat
import subprocess
import time

import pytest
from harness import RealHome, json_lines, wait_for

from node.client import Client
from node.errors import Unavailable
from node.server import followers
from node.system import log

KILL_SWITCH = {"LASTDB_TTL_SWEEP": "0"}


def old_rows(real, count=100):
    real.client.create_schema("S", hash_field="host", time_field="time")
    real.client.import_rows("S", [{"host": "a", "time": 1_400_000_000 + n} for n in range(count)])


def test_the_main_job(real, tmp_path):
    (path := tmp_path / "cpu.csv").write_text("time,value\n" + "".join(f"{1_400_000_000 + n},1\n" for n in range(500)))
    assert real.run("node", "start").stdout == f"export LASTDB_HOME={real.home.path}\n"
    assert "already running" in real.run("node", "start").stderr
    real.run("schema", "create", "S", "--hash-field", "host", "--time-field", "time")
    real.run("import", "--schema", "S", "--set", "host=a", path)
    real.run("schema-retention", "set", "--schema", "S", "--ttl", "30d", "--yes")
    wait_for(lambda: real.client.status().local_retention.passes)
    first, second, *_ = real.run("status").stdout.splitlines()
    assert first.startswith("Local retention: enabled=true policies=1 passes=1 rows_reaped=500 failures=0 settled=")
    assert second.startswith("  S: state=idle ttl_seconds=2592000 rows_reaped=500 batches=8 exclusive_hold_us=")
    assert "swept 'S': rows_reaped=500 batches=8" in real.home.log.read_text()
    real.run("node", "stop")
    assert real.run("status", code=3).stdout.startswith("The node is not running")


def test_without_a_daemon_nothing_sweeps_unasked(real):
    old_rows(real)
    said = real.run("schema-retention", "set", "--schema", "S", "--ttl", "1d", "--yes").stdout
    assert "nothing is erased until `lastdb node start` or `lastdb sweep`" in said
    assert real.client.count("S", include_expired=True) == 100
    assert json.loads(real.run("sweep", "--json").stdout)["rows_reaped"] == 100
    assert real.client.count("lastdb/Health", "node") == 1
    real.run("follow", "--schema", "S", code=3)


def test_a_read_does_not_create_the_home(real):
    real.run("status", code=3)
    failure = json.loads(real.run("query", "--schema", "S", "--json", code=1).stdout)
    assert (failure["ok"], failure["error"]) == (False, "unknown_schema")
    assert not real.home.path.exists()


def test_export_pipes_into_import_on_one_home(real):
    old_rows(real, 10_000)
    real.client.create_schema("Copy", hash_field="host", time_field="time")
    export = real.spawn("export", "--schema", "S")
    assert real.spawn("import", "--schema", "Copy", "-", stdin=export.stdout).wait() == 0
    assert real.client.count("Copy") == 10_000


def test_a_writer_names_the_holder_of_the_lock_and_a_reader_does_not_wait(real):
    old_rows(real)
    real.client.close()
    with real.home.try_lock(), Client(real.home.path, timeout=0.05) as other:
        assert other.count("S") == 100
        with pytest.raises(Unavailable, match=r"in use by process \d+"):
            other.sweep()


@pytest.mark.parametrize("value", ["0", "OFF"])
def test_the_daemons_kill_switch_keeps_every_row(real, value):
    old_rows(real)
    real.client.set_retention("S", "1d", confirm=True)
    real.start({"LASTDB_TTL_SWEEP": value})
    assert "kill switch" in real.run("sweep", code=1).stderr
    assert "enabled=false" in real.run("status").stdout
    assert (real.client.count("S"), real.client.count("S", include_expired=True)) == (0, 100)


def test_a_kill_switch_that_the_daemon_lacks_is_pointed_out(daemon):
    for command in (["sweep"], ["node", "start"]):
        assert "still erasing" in daemon.run(*command, env=KILL_SWITCH, code=1).stderr
    assert "still erasing" in daemon.run("status", env=KILL_SWITCH).stdout


@pytest.mark.parametrize("setting", [{"LASTDB_TTL_SWEEP": "maybe"}, {"LASTDB_SELF_CHECK_SECS": "nan"}])
def test_a_doubtful_setting_stops_the_start(real, setting):
    assert next(iter(setting)) in real.run("node", "start", env=setting, code=2).stderr
    assert not real.client.daemon()


def test_only_the_owner_gets_in(real, tmp_path):
    real.home.path.mkdir(mode=0o755)
    real.start(umask=0)
    old_rows(real)
    real.client.put_samples("S", "a", [{"time": int(time.time())}])
    real.run("backup", "create", tmp_path / "backups")
    for root in (real.home.path, tmp_path / "backups"):
        for path in (root, *root.rglob("*")):
            assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path


def test_a_home_too_deep_for_a_socket_address_works(tmp_path):
    deep = RealHome(tmp_path / ("d" * 120) / "home")
    try:
        deep.start().run("schema", "create", "S")
        deep.stop(signal.SIGKILL)
        assert deep.home.socket.exists()
        assert json.loads(deep.start().run("status", "--json").stdout)["status"]["running"]
    finally:
        deep.clean_up()


def test_follow_prints_writes_ephemeral_rows_and_erasures(daemon):
    old_rows(daemon)
    follower = daemon.spawn("follow", "--schema", "S", "--hash", "a", text=True)
    assert "Following" in follower.stderr.readline()
    daemon.client.put("S", {"host": "other"})
    daemon.client.put("S", {"host": "a", "n": 1})
    daemon.client.put("S", {"host": "a", "n": 2}, ttl="ephemeral")
    daemon.client.set_retention("S", "1d", confirm=True)
    daemon.client.sweep()
    assert daemon.client.count("S", "a", include_expired=True) == 1
    assert daemon.stop() == 0
    first, second, *erasures = json_lines(follower.stdout.read())
    assert [(event["fields"]["n"], event["ephemeral"]) for event in (first, second)] == [(1, False), (2, True)]
    assert (sum(event["count"] for event in erasures), follower.wait()) == (100, 3)


def test_a_follower_that_falls_behind_is_told_and_dropped(daemon):
    daemon.client.create_schema("S")
    events = daemon.client.follow("S")
    sent = 3 * followers.BUFFER_BYTES // 500_000
    for _ in range(sent):
        daemon.client.put("S", {"text": "x" * 500_000}, ttl="ephemeral")
    kinds = [event["event"] for event in events]
    assert kinds[-1] == "dropped"
    assert len(kinds) < sent


def test_ctrl_c_and_a_broken_pipe_are_quiet(daemon):
    old_rows(daemon, 10_000)
    follower = daemon.spawn("follow", "--schema", "S")
    follower.stderr.readline()
    follower.send_signal(signal.SIGINT)
    assert (follower.wait(), follower.stderr.read()) == (130, b"")
    for format in ("jsonl", "csv"):
        export = daemon.spawn("export", "--schema", "S", "--format", format)
        export.stdout.readline()
        export.stdout.close()
        assert export.stderr.read() == b""


def test_put_writes_each_line_as_it_arrives(daemon):
    daemon.client.create_schema("S", hash_field="id")
    put = daemon.spawn("put", "--schema", "S", stdin=subprocess.PIPE, bufsize=0)
    put.stdin.write(b'{"id": "a"}\n')
    wait_for(lambda: daemon.client.get("S", "a"))
    put.stdin.write(b'{"no": "key"}\n')
    assert put.wait() == 2
    assert b"through line 1 were stored" in put.stderr.read()


def test_the_log_is_bounded(node):
    for _ in range(60):
        node.runtime.log.info("x" * 100_000)
    sizes = [path.stat().st_size for path in node.home.data.glob("node.log*")]
    assert len(sizes) == log.OLD_FILES + 1
    assert max(sizes) <= log.FILE_BYTES


def test_a_mistyped_home_is_not_backed_up_or_called_healthy(real, tmp_path):
    for command in (["backup", "create", tmp_path / "backups"], ["verify"], ["status", "--check", "--no-daemon"]):
        result = real.run(*command, code=1)
        assert "There is no home at" in result.stdout + result.stderr
    assert not real.home.path.exists()
