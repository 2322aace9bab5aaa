"""The daemon lets overdue rows gather, and erases them together."""

import pytest
from harness import DAY, HOUR, MINUTE, ledger

from node.store import Store


def stored_after(node, seconds):
    node.clock.advance(seconds)
    node.tick()
    return node.stored()


def expiring_now(node, kind, lifetime):
    """One row, at the end of a lifetime of this kind."""
    node.series()
    settings = {
        "ttl": {"ttl_seconds": lifetime},
        "partition": {"ttl": "10y", "hash_ttl_seconds": {"a": lifetime}},
        "field": {"expires_field": "until"},
    }
    if kind != "own":
        node.set_retention("Series", **settings[kind])
    row = {"host": "a", "time": node.clock.now, "until": node.clock.now + lifetime}
    node.put("Series", row, ttl=f"{lifetime}s" if kind == "own" else None)
    node.tick()
    node.clock.advance(lifetime)


@pytest.mark.parametrize("kind", ["ttl", "partition", "field", "own"])
@pytest.mark.parametrize(("lifetime", "wait"), [(HOUR, 36), (30 * DAY, 15 * MINUTE)])
def test_a_row_waits_a_hundredth_of_its_lifetime_and_15_minutes_at_most(node, kind, lifetime, wait):
    expiring_now(node, kind, lifetime)
    assert (stored_after(node, wait - 1), node.count("Series")) == (1, 0)
    status = node.policy_status()
    assert (status.state, status.reason, status.backlog, status.lag_secs) == ("idle", "gathering", 1, 0)
    node.cli("status", "--check", "--max-lag", "1s")
    assert stored_after(node, 1) == 0


def test_lag_counts_from_the_end_of_the_wait_and_get_shows_the_wait(node, clock):
    expiring_now(node, "ttl", 30 * DAY)
    clock.advance(20 * MINUTE)
    assert node.policy_status().lag_secs == 5 * MINUTE
    assert "wait up to 15 minutes" in node.retention_cli("get", "Series").stdout


def test_a_steady_stream_is_erased_in_few_visits(node):
    node.series(ages=range(0, 2 * DAY, MINUTE))
    node.set_retention("Series", "2d")
    for _ in range(64):
        stored_after(node, MINUTE)
    assert [entry.keys for entry in ledger(node, "Series")] == [15] * 4


@pytest.mark.parametrize("reason", ["sweep", "schedule", "full disk", "old row"])
def test_what_does_not_wait(node, reason, monkeypatch):
    expiring_now(node, "ttl", 30 * DAY)
    assert stored_after(node, 1) == 1
    if reason == "sweep":
        node.sweep()
    elif reason == "schedule":
        node.set_retention("Series", schedule="30s")
        assert node.get_retention("Series").gather_secs is None
    elif reason == "full disk":
        monkeypatch.setattr(Store, "full", True)
    else:
        node.put("Series", {"host": "b", "time": node.clock.now - 31 * DAY})
    assert stored_after(node, MINUTE) == 0


@pytest.mark.parametrize("cap", ["keep_last", "max_bytes"])
def test_a_cap_is_let_go_over_by_a_hundredth_for_15_minutes_at_most(node, clock, cap):
    def add(count):
        node.put_many("Series", [{"host": "a", "time": clock.now - 0.001 * n} for n in range(1, count + 1)])

    node.series(ages=range(1, 1001))
    node.set_retention("Series", **{cap: 1000 if cap == "keep_last" else 33_000})
    assert stored_after(node, 1) == 1000
    add(3)
    assert (stored_after(node, 15 * MINUTE - 1), node.policy_status().lag_secs) == (1003, 0)
    assert stored_after(node, 1) <= 1000
    add(12)
    assert stored_after(node, 1) <= 1000


def test_a_small_cap_is_kept_at_once(node, clock):
    node.series(ages=[1, 2, 3], hashes=map(str, range(200)))
    node.set_retention("Series", keep_last=3)
    node.tick()
    node.put("Series", {"host": "7"})
    assert stored_after(node, 1) == 600
