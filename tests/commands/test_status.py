import io
import random
import shlex
import shutil
import socket
import subprocess
import urllib.error
import urllib.request

import pytest
from harness import DAY, HOUR, ROOT, YEAR
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console

from lastdb_cli.render.dashboard import Dashboard
from node.values import limits
from node.values.units import format_size

needs_promtool = pytest.mark.skipif(
    not shutil.which("promtool"), reason="promtool is not installed; .ci/run fetches it"
)


@pytest.fixture
def behind(node):
    node.series(ages=[1, 2, DAY])
    node.set_retention("Series", "1h", confirm=True)
    return node


def screen(node, width=80):
    console = Console(file=io.StringIO(), width=width, height=24)
    console.print(Dashboard(node.status(), fit=True))
    return console.file.getvalue().splitlines()


def kill_switch(node, monkeypatch):
    monkeypatch.setenv("LASTDB_TTL_SWEEP", "no")
    node.restart()


WAYS = {
    "kill switch": kill_switch,
    "node is paused": lambda node, _: node.cli("schema-retention", "pause"),
    "Series: paused": lambda node, _: node.retention_cli("pause", "Series"),
    "pinned": lambda node, _: node.retention_cli("pin", "Series"),
    "failing": lambda node, _: node.damage_policy("Series"),
    "clock jumped": lambda node, _: node.clock.jump(-YEAR),
    "backup": lambda node, patch: patch.setattr(node.runtime.state, "backup_running", True),
    "schedule": lambda node, _: node.set_retention("Series", schedule="@yearly"),
}


@pytest.mark.parametrize("way", WAYS)
def test_check_names_the_way_that_the_sweep_was_stopped(behind, monkeypatch, way):
    WAYS[way](behind, monkeypatch)
    behind.tick()
    assert behind.stored() == 3
    assert way in behind.cli("status", "--check", code=1).stdout


def test_check_names_a_stall_and_a_delete_rate(behind, clock):
    clock.advance(62)
    assert "stalled" in behind.cli("status", "--check", "--max-lag", "1y", code=1).stdout
    behind.series(ages=range(DAY, DAY + 10))
    behind.set_retention("Series", delete_rate=1)
    behind.one_round()
    assert "delete rate" in behind.cli("status", "--check", code=1).stdout
    behind.tick()
    assert behind.cli("status", "--check").stdout.startswith("OK")


def test_a_stopped_node_is_a_fault_unless_cron_sweeps(real):
    real.client.create_schema("S", time_field="time")
    real.client.set_retention("S", "1d")
    assert "not running" in real.run("status", "--check", code=1).stdout
    real.run("status", "--check", "--no-daemon")
    real.client.put("S", {"time": 1_400_000_000})
    assert "lag" in real.run("status", "--check", "--no-daemon", code=1).stdout


def test_lag_and_backlog_are_of_the_overdue_rows(behind):
    status = behind.policy_status()
    assert (status.rows, status.backlog, status.lag_secs) == (3, 1, DAY - HOUR - HOUR // 100)
    behind.series(ages=range(HOUR + 1, HOUR + 10_001))
    assert "backlog=10000+" in behind.cli("status").stdout


def test_200_policies_fit_one_screen_with_trouble_first(node, clock):
    for number in range(200):
        node.series(f"Series{number:03}-with-a-rather-long-name")
        node.set_retention(f"Series{number:03}-with-a-rather-long-name", "30d")
    node.damage_policy("Series150-with-a-rather-long-name")
    for _ in range(3):
        node.series("[red]Grows", ages=range(50))
        node.tick()
        clock.advance(60)
    node.series("[red]Grows", ages=range(50))
    lines = screen(node)
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80
    first_policy = lines[lines.index(next(line for line in lines if line.startswith("SCHEMA"))) + 1]
    assert first_policy.startswith("Series150")
    assert "failing" in first_policy
    text = "\n".join(lines)
    assert all(part in text for part in ("Node up 3m", "more: lastdb status --all", "Backup   never", "▁"))
    assert "lastdb schema-retention set --schema '[red]Grows' --ttl 30d" in text


def test_the_disks_size_and_change_agree_between_samples(node, clock):
    node.tick()
    clock.advance(30)
    node.series(ages=range(20), text=random.Random(0).randbytes(50_000).hex())
    status = node.status()
    size, before = status.disk.total_bytes, status.trends.disk_bytes[0]
    assert size - before > 40_000
    (line,) = (line for line in screen(node) if line.startswith("Disk"))
    assert format_size(size) in line
    assert f"+{format_size(size - before)} in 30s" in line


def test_piped_status_has_a_line_for_the_disk_and_one_for_backups(behind, tmp_path):
    def pairs(name):
        (line,) = (line for line in behind.cli("status").stdout.splitlines() if line.startswith(f"{name}: "))
        return dict(pair.split("=") for pair in shlex.split(line)[1:])

    assert int(pairs("Disk")["total_bytes"]) == behind.status().disk.total_bytes
    assert pairs("Backup")["last_at"] == "null"
    behind.cli("backup", "create", tmp_path / "my backups")
    assert pairs("Backup")["destination"] == str(tmp_path / "my backups")


def test_health_is_sampled_each_minute_and_expires_under_the_ordinary_sweep(behind, clock):
    for _ in range(4):
        behind.tick()
        clock.advance(30)
    samples = list(behind.query("lastdb/Health", "node"))
    assert [sample["time"] for sample in samples] == ["2027-01-15T08:00:00Z", "2027-01-15T08:01:00Z"]
    assert samples[0]["memory_bytes"] > 10**7
    assert next(behind.query("lastdb/Health", "schema:Series"))["rows_reaped"] == 1
    behind.retention_cli("set", "lastdb/Health", "--ttl", "90s", "--yes")
    behind.tick()
    retention = behind.status().local_retention
    assert (retention.system["lastdb/Health"].rows_reaped, retention.rows_reaped) == (2, 1)
    behind.cli("put", "--schema", "lastdb/Health", '{"subject": "x"}', code=1)
    behind.cli("schema", "drop", "lastdb/Health", "--yes", code=1)


def test_the_health_cap_holds_with_the_sweep_off(node, clock, monkeypatch):
    monkeypatch.setattr(limits, "HEALTH_ROWS", 5)
    kill_switch(node, monkeypatch)
    for _ in range(10):
        node.tick()
        clock.advance(20 * DAY)
    assert node.stored("lastdb/Health") == 5
    assert node.count("lastdb/Health") == 1


def test_metrics_are_served_on_a_port_that_serves_nothing_else(real):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    real.home.path.mkdir()
    real.home.config.write_text(f'metrics_listen = "127.0.0.1:{port}"\n')
    real.start().client.create_schema('a"b\\', hash_field="id")
    real.client.set_retention('a"b\\', "1d")
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    text = fetch(f"http://127.0.0.1:{port}/metrics").read().decode()
    families = {family.name: family.samples for family in text_string_to_metric_families(text)}
    assert [(each.labels, each.value) for each in families["lastdb_policy_ttl_seconds"]] == [({"schema": 'a"b\\'}, DAY)]
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(f"http://127.0.0.1:{port}/api/schemas")
    connection = real.connect()
    connection.request("GET", "/metrics")
    assert b"lastdb_up 1" in connection.getresponse().read()


@needs_promtool
def test_promtool_accepts_the_metrics_and_the_alert_rules(behind):
    metrics = behind.cli("status", "--prometheus").stdout
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    rules = ROOT / "docs/alerts.yml"
    subprocess.run(["promtool", "check", "rules", rules], check=True)
    used = {
        word
        for word in rules.read_text().replace("{", " ").replace("(", " ").replace("[", " ").split()
        if "lastdb_" in word
    }
    assert used
    assert all(f"# TYPE {name.rstrip(')')} " in metrics for name in used)
