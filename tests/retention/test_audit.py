"""Reading the audit by time, and keeping it for longer."""

import pytest
from harness import DAY, HOUR, START_SECS, YEAR, changes, json_lines, ledger

from node.backup import restore
from node.values import limits


@pytest.fixture
def hourly(node, clock):
    """A change of policy and an erasure at START_SECS, and at each of the next three hours."""
    for hour in range(4):
        clock.advance(HOUR * bool(hour))
        node.series(ages=[DAY])
        node.set_retention("Series", f"{hour + 1}m", confirm=True)
        node.sweep()
    return node


@pytest.mark.parametrize("part", [[], ["--changes"]])
def test_the_audit_is_read_from_since_up_to_until(hourly, monkeypatch, part):
    monkeypatch.setattr(limits, "AUDIT_PAGE_ENTRIES", 1)

    def hours(*options):
        entries = json_lines(hourly.cli("audit", "--schema", "Series", *part, *options).stdout)
        return [entry["at"][11:13] for entry in entries]

    assert hours("--since", START_SECS + HOUR, "--until", "2027-01-15T11:00:00Z") == ["10", "09"]
    assert hours("--since", "90m") == ["11", "10"]
    assert hours("--until", "90m", "--limit", 1) == ["09"]
    assert "not a time" in hourly.cli("audit", *part, "--since", "", code=2).stderr


def test_config_keeps_the_audit_longer_and_more_of_it(hourly, clock, monkeypatch):
    monkeypatch.setattr(limits, "AUDIT_ENTRIES", 2)
    hourly.home.config.write_text('audit_lifetime = "1y"')
    hourly.restart()
    clock.advance(YEAR - 3 * HOUR)
    hourly.tick()
    assert (len(ledger(hourly, "Series")), len(changes(hourly, "Series"))) == (4, 4)
    clock.advance(HOUR + 1)
    hourly.tick()
    assert len(changes(hourly, "Series")) == 2


def test_a_restored_audit_is_not_trimmed_before_its_config_arrives(hourly, spare_node, clock, monkeypatch, tmp_path):
    hourly.home.config.write_text('audit_lifetime = "1y"')
    hourly.cli("backup", "create", tmp_path / "backups")
    clock.advance(100 * DAY)
    restore_config = restore._restore_config

    def after_a_self_check(*arguments):
        spare_node.self_check.upkeep()
        return restore_config(*arguments)

    monkeypatch.setattr(restore, "_restore_config", after_a_self_check)
    spare_node.cli("backup", "restore", tmp_path / "backups")
    spare_node.tick()
    assert len(ledger(spare_node, "Series")) == 4


@pytest.mark.parametrize("lifetime", ['"6m"', '"89d"', "365", '"forever"'])
def test_a_doubtful_audit_lifetime_is_refused(real, lifetime):
    real.home.path.mkdir()
    real.home.config.write_text(f"audit_lifetime = {lifetime}")
    assert "config.toml" in real.run("schema", "create", "S", code=2).stderr
