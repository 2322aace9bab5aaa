import json
import threading

import pytest
from harness import DAY, HOUR, START_SECS, changes, json_lines, ledger, problems, run_sql

from node.store.expiry import preview
from node.store.rows import erase as erasing
from node.store.rows import key_ranges
from node.values import limits
from node.values.times import format_time


def keyed(node, count, name="Lease"):
    node.create_schema(name, hash_field="id")
    node.import_rows(name, [{"id": f"{n:04}", "_written_at": format_time(START_SECS * 10**6)} for n in range(count)])


def test_a_row_expires_once_it_is_older_than_its_lifetime(node, clock):
    node.series(ages=[59, 60])
    node.set_retention("Series", "1m")
    assert (node.count("Series"), node.sweep().rows_reaped) == (2, 0)
    clock.advance(us=1)
    assert (node.count("Series"), node.sweep().rows_reaped, node.ages()) == (1, 1, [59])


def test_no_read_returns_an_expired_row(node):
    node.series(ages=[1, 2, 100])
    node.set_retention("Series", "1m")
    assert node.get("Series", "a", str(START_SECS - 100)) is None
    result = node.cli("query", "--schema", "Series")
    assert len(json_lines(result.stdout)) == node.count("Series", "a") == 2
    assert "1 expired row hidden" in result.stderr
    assert node.ages() == [100, 2, 1]


def test_batches_fill_up_across_partitions_and_each_is_audited(node):
    node.series(ages=[1, 100, 101, 102], hashes=[f"h{n}" for n in range(100)])
    node.set_retention("Series", "1m", confirm=True)
    node.tick()
    entries = json_lines(node.cli("audit", "--schema", "Series").stdout)
    # A batch ends with a whole partition where those are short.
    assert [entry["keys"] for entry in entries] == [48, 63, 63, 63, 63]
    assert {(entry["caller"], entry["reason"]) for entry in entries} == {("ttl-sweep", "ttl")}
    assert json.loads(node.cli("audit", "--limit", 2, "--json").stdout)["delete_ledger"]["entries"] == entries[:2]
    assert (node.ages(), problems(node)) == ([1] * 100, [])


def test_undated_keys_stay_and_are_reported(node):
    node.create_schema("S", range_field="r")
    node.set_retention("S", "1d")
    undated = ["#x", "2024-01-01", "1700000000", "000000000015x", f"{42:020}", f"{1_700_000_000_000:020}"]
    expired = [f"{seconds:020}{suffix}" for seconds in (1_400_000_000, 1_700_000_000) for suffix in ("", "#a", ":z")]
    node.put_many("S", [{"r": key} for key in [*undated, *expired, f"{START_SECS + 400 * DAY:020}"]])
    assert node.sweep().rows_reaped == len(expired)
    assert {row["r"] for row in node.query("S")} > set(undated)
    assert "rows_undated=6 rows_far_ahead=1" in node.cli("status").stdout
    assert "6 undated rows kept" in node.retention_cli("get", "S").stdout


def test_a_policy_with_a_list_leaves_other_partitions_alone(node):
    node.series(ages=[100], hashes="ab")
    node.set_retention("Series", "1m", hash_partitions=["a", "later"], confirm=True)
    node.series(ages=[100], hashes=["later", "other"])
    node.sweep()
    assert [row["host"] for row in node.query("Series", include_expired=True)] == ["b", "other"]


@pytest.mark.usefixtures("one_batch_a_turn")
def test_a_rewrite_or_a_longer_lifetime_wins_during_a_drain(node, clock):
    keyed(node, 250)
    node.set_retention("Lease", "1m")
    clock.advance(61)
    node.one_round()
    node.put("Lease", {"id": "0249"})
    node.one_round()
    node.set_retention("Lease", "1h")
    node.tick()
    assert node.count("Lease") == 250 - 128
    node.set_retention("Lease", "1m", confirm=True)
    node.tick()
    assert list(node.query("Lease", include_expired=True)) == [{"id": "0249"}]


@pytest.mark.usefixtures("one_batch_a_turn")
def test_the_sweep_stands_back_while_a_change_is_previewed(node, monkeypatch):
    node.series(ages=range(100, 400))
    node.set_retention("Series", "1m", confirm=True)
    compare = preview.compare

    def compare_while_the_sweep_tries(*arguments):
        sweeping = threading.Thread(target=node.one_round)
        sweeping.start()
        sweeping.join()
        return compare(*arguments)

    monkeypatch.setattr(preview, "compare", compare_while_the_sweep_tries)
    assert node.clear_retention("Series").impact.rows_visible_again == node.count("Series") == 300


def test_a_merge_does_not_bring_back_an_expired_rows_fields(node, clock):
    node.create_schema("S", hash_field="id")
    node.set_retention("S", "1m")
    node.put("S", {"id": "a", "secret": 1})
    clock.advance(61)
    node.merge("S", {"id": "a", "new": 2})
    assert node.get("S", "a") == {"id": "a", "new": 2}


def test_a_deleted_expired_row_does_not_come_back(node):
    node.series(ages=[100])
    node.set_retention("Series", "1m", confirm=True)
    assert not node.delete("Series", "a", str(START_SECS - 100))
    node.clear_retention("Series")
    assert node.count("Series") == 0


def test_rows_with_one_write_time_all_go(node, clock):
    keyed(node, 250)
    clock.advance(61)
    node.set_retention("Lease", "1m", confirm=True)
    assert node.sweep().rows_reaped == 250


def test_restarts_more_frequent_than_the_cadence_still_sweep(node, clock):
    node.series(ages=[HOUR - 5])
    node.set_retention("Series", "1h")
    node.tick()
    clock.advance(10)
    node.restart()
    node.tick()
    assert node.stored() == 0


def test_a_row_goes_when_due_after_status_has_settled(node, clock):
    node.series(ages=[0])
    node.set_retention("Series", "100s")
    for _ in range(10):
        node.tick()
        clock.advance(10)
    node.tick()
    assert node.status().local_retention.settled
    clock.advance(9)
    node.tick()
    assert node.stored() == 1
    clock.advance(1)
    node.tick()
    assert (node.stored(), node.status().local_retention.settled) == (0, False)


@pytest.mark.usefixtures("one_batch_a_turn")
def test_a_large_backlog_delays_a_small_one_by_no_more_than_a_round(node):
    node.series("A", ages=range(100, 300), hashes=[f"h{n}" for n in range(1000)])
    for name in ("Y", "Z"):
        node.series(name, ages=range(100, 110))
    for name in ("A", "Z"):
        node.set_retention(name, "1m", confirm=True)
    node.one_round()
    assert (node.stored("A") >= 200_000 - 64, node.stored("Z")) == (True, 0)
    node.set_retention("Y", "1m", confirm=True)
    node.one_round()
    assert node.stored("Y") == 0
    assert (node.policy_status("A").state, node.policy_status("A").backlog_more) == ("progressing", True)


@pytest.mark.parametrize("damage", ["{not json", '{"ttl_seconds": 0}', '{"ttl_seconds": 1, "unheard_of": 1}'])
def test_a_damaged_policy_keeps_its_rows_and_fails_alone(node, clock, damage):
    for name in "AZ":
        node.series(name, ages=range(100, 110))
        node.set_retention(name, "1m", confirm=True)
    node.damage_policy("A", damage)
    node.tick()
    assert (node.count("A"), node.stored("Z")) == (10, 0)
    assert [node.policy_status(name).state for name in "AZ"] == ["failing", "idle"]
    assert "ERROR sweep of 'A' failed" in node.home.log.read_text()

    for _ in range(7):
        clock.advance(1)
        node.tick()
    assert node.policy_status("A").failures == 4  # after 0, 1, 3 and 7 seconds
    assert "A failed" in node.cli("sweep", code=1).stderr
    node.retention_cli("set", "A", "--ttl", "1d", code=1)
    node.retention_cli("clear", "A")
    node.retention_cli("set", "A", "--ttl", "1d")
    node.tick()
    assert node.policy_status("A").state == "idle"


@pytest.mark.parametrize("age_from", ["key", "field:time"])
def test_a_batch_that_matches_other_rows_than_it_chose_is_rolled_back(node, monkeypatch, age_from):
    node.series(ages=[1, 2, 100])
    node.set_retention("Series", "1m", age_from=age_from)
    monkeypatch.setattr(erasing, "ERASE_KEY", "DELETE FROM rows WHERE part = ?1 AND ?2 AND ?3 IS NOT NULL")
    monkeypatch.setattr(key_ranges, "ERASE", "DELETE FROM rows WHERE part = ?1 AND ?2")
    assert "chose 1 rows but matched 3" in node.sweep().schemas["Series"].error
    assert (node.stored(), ledger(node)) == (3, [])


def test_a_dry_run_counts_and_erases_nothing(node):
    node.series(ages=[1, 2, 3, 100])
    node.set_retention("Series", "1m", keep_last=2)
    assert "would erase 2 rows" in node.cli("sweep", "--dry-run").stdout
    assert node.stored() == 4


def test_an_idle_pass_writes_nothing(node, clock):
    node.series(ages=[0])
    node.set_retention("Series", "1m", keep_last=5)
    node.tick()
    node.tick()
    before = (node.home.store.read_bytes(), node.status().local_retention.passes)
    clock.advance(1)
    node.one_round()
    assert node.status().disk.wal_bytes == 0
    assert (node.home.store.read_bytes(), node.status().local_retention.passes - 1) == before


def test_counters_survive_a_restart(node):
    node.series(ages=[1, 100])
    node.set_retention("Series", "1m", confirm=True)
    node.tick()
    node.restart()
    status = node.policy_status()
    assert (status.rows_reaped, status.batches, status.passes, node.status().local_retention.passes) == (1, 1, 1, 1)
    assert status.exclusive_hold_us == status.max_hold_us > 0


def test_the_audit_is_bounded_and_totals_outlive_it(node, clock, monkeypatch):
    monkeypatch.setattr(limits, "AUDIT_ENTRIES", 5)
    node.series(ages=range(100, 120))
    node.set_retention("Series", "1m", batch_size=1, confirm=True)
    node.tick()
    assert (len(ledger(node)), len(changes(node))) == (5, 1)
    node.clear_retention("lastdb/Health")
    clock.advance(90 * DAY)
    node.tick()
    assert len(ledger(node)) == 5
    clock.advance(1)
    node.tick()
    assert (ledger(node), changes(node), node.policy_status().rows_reaped) == ([], [], 20)


def test_verify_names_what_is_wrong_and_changes_nothing(node):
    node.series(ages=[1, 2])
    node.runtime.long_jobs.empty_inbox()
    assert "OK: 2 rows" in node.cli("verify").stdout
    run_sql(node.home, "UPDATE partitions SET oldest = oldest + 1")
    for _ in range(2):
        assert 'Series: the counters of partition "a"' in node.cli("verify", code=1).stdout
