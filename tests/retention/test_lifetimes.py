import pytest
from harness import DAY, HOUR, START_SECS, YEAR, ledger, problems

from node.errors import Invalid
from node.store import keys
from node.store.expiry import reindex


def reasons(node):
    return {entry.reason for entry in ledger(node)}


def ids(node, name="S", **options):
    return [row["id"] for row in node.query(name, **options)]


def test_keep_last_keeps_the_newest_of_each_partition_and_hides_nothing(node):
    node.series(ages=range(1500))
    node.series(ages=range(1000), hashes="b")
    assert "500 rows over the cap" in node.retention_cli("set", "Series", "--keep-last", 1000, "--yes").stdout
    assert (node.count("Series"), node.policy_status().backlog) == (2500, 500)
    node.tick()
    assert node.ages() == [*range(999, -1, -1)] * 2
    assert reasons(node) == {"keep-last"}


def test_keep_last_on_keyed_rows_goes_by_the_order_of_writing(node):
    node.create_schema("S", hash_field="id")
    node.retention_cli("set", "S", "--keep-last", 2)
    node.put_many("S", [{"id": id} for id in "zyxwz"])
    node.sweep()
    assert ids(node) == ["w", "z"]


@pytest.mark.parametrize("cap", [["--keep-last", 2], ["--max-bytes", "70"]])
def test_caps_count_neither_far_future_nor_expired_rows(node, cap):
    node.series(ages=[-2 * YEAR, -3 * YEAR, 1, 2, 3, 100])
    node.retention_cli("set", "Series", "--ttl", "1m", "--grace", "1h", *cap, "--yes")
    node.sweep()
    assert node.ages() == [100, 2, 1, -2 * YEAR, -3 * YEAR]


@pytest.mark.parametrize(("limit", "left"), [("99B", [30, 10, 20]), ("98B", [10, 20])])
def test_max_bytes_takes_the_oldest_across_partitions_until_the_rest_fit(node, limit, left):
    # Each row is a 1-byte hash, a 20-byte range key and the 12 bytes of its values.
    node.series(ages=[10, 30, 50])
    node.series(ages=[20, 40], hashes="b")
    node.retention_cli("set", "Series", "--max-bytes", limit, "--yes")
    node.tick()
    assert (node.ages(), reasons(node)) == (left, {"max-bytes"})


def test_age_from_written_ignores_the_key(node, clock):
    node.series(ages=[YEAR])
    node.retention_cli("set", "Series", "--ttl", "1m", "--age-from", "written")
    clock.advance(60)
    assert node.sweep().rows_reaped == 0
    clock.advance(us=1)
    assert node.sweep().rows_reaped == 1


@pytest.mark.parametrize(
    ("options", "time", "reason"),
    [
        (["--ttl", "1m", "--age-from", "field:t"], START_SECS - 50, "ttl"),
        (["--expires-field", "t"], START_SECS + 10, "expires"),
    ],
)
def test_a_time_in_a_field_ends_a_row_and_an_unreadable_one_does_not(node, clock, options, time, reason):
    node.create_schema("S", hash_field="id")
    kept = {"absent": {}, "empty": {"t": ""}, "null": {"t": None}, "odd": {"t": "soon"}, "zero": {"t": 0}}
    node.put_many("S", [{"id": "before", "t": time}, *({"id": id, **fields} for id, fields in kept.items())])
    node.retention_cli("set", "S", *options)
    node.put("S", {"id": "after", "t": str(time * 1000)})
    clock.advance(10, us=-1)
    assert node.sweep().rows_reaped == 0
    clock.advance(us=2)
    assert ids(node) == list(kept)
    assert (node.sweep().rows_reaped, reasons(node), node.policy_status("S").rows_undated) == (2, {reason}, 1)
    assert problems(node) == []


def test_an_index_cut_short_hides_the_right_rows_and_is_finished_by_the_sweep(node, monkeypatch):
    node.series(ages=range(5000), seen=START_SECS)
    node.series(ages=range(5000), hashes="b", seen=START_SECS - DAY)

    def fail_half_way(session, partition, *span):
        if partition.hash == "b" and span[0] != keys.FIRST:
            raise KeyboardInterrupt
        return redo(session, partition, *span)

    redo = reindex._redo
    with monkeypatch.context() as patch:
        patch.setattr(reindex, "_redo", fail_half_way)
        with pytest.raises(KeyboardInterrupt):
            node.set_retention("Series", "1h", age_from="field:seen", confirm=True)
    node.restart()
    assert node.count("Series") == node.count("Series", "a") == 5000
    node.tick()
    assert (node.stored(), node.count("Series", "a"), problems(node)) == (5000, 5000, [])


def test_grace_delays_erasure_but_not_expiry(node, clock):
    node.series(ages=[60])
    node.retention_cli("set", "Series", "--ttl", "1m", "--grace", "5m")
    clock.advance(300)
    assert (node.count("Series"), node.sweep().rows_reaped, node.policy_status().lag_secs) == (0, 0, 0)
    clock.advance(us=1)
    assert node.sweep().rows_reaped == 1


def test_a_partitions_own_lifetime_may_be_longer_or_shorter(node):
    node.series(ages=[10, 11, 60, 61, HOUR, HOUR + 1], hashes=["long", "plain", "short"])
    node.retention_cli("set", "Series", "--ttl", "1m", "--hash-ttl", "long=1h", "--hash-ttl", "short=10s")
    node.sweep()
    assert node.ages() == [HOUR, 61, 60, 11, 10, 60, 11, 10, 10]


@pytest.mark.parametrize("ttl", ["time:60000", "1m"])
def test_a_rows_own_lifetime_needs_no_policy(node, clock, ttl):
    node.create_schema("S", hash_field="id")
    node.cli("put", "--schema", "S", "--ttl", ttl, '{"id": "a"}')
    clock.advance(60, us=-1)
    node.tick()
    assert ids(node) == ["a"]
    clock.advance(us=1)
    assert ids(node) == []
    clock.advance(1)
    node.tick()
    assert (node.stored("S"), reasons(node)) == (0, {"expires"})


def test_put_resets_a_lifetime_a_merge_keeps_it_and_none_outlasts_the_policy(node, clock):
    node.create_schema("S", hash_field="id")
    node.set_retention("S", "1h")
    node.put_many("S", [{"id": "merged"}, {"id": "put"}], ttl="1m")
    node.merge("S", {"id": "merged", "x": 1})
    node.put("S", {"id": "put"})
    node.put("S", {"id": "forever"}, ttl="forever")
    node.put("S", {"id": "long"}, ttl="1y")
    clock.advance(61)
    assert ids(node) == ["forever", "long", "put"]
    clock.advance(HOUR)
    assert ids(node) == []


def test_last_n_touches_only_its_own_kind_and_is_trimmed_after_a_restart(node):
    node.series(ages=[500])
    for n in range(5):
        node.cli("put", "--schema", "Series", "--ttl", "last:2", f'{{"host": "a", "n": {n}}}')
    node.put("Series", {"host": "b", "n": 9}, ttl="last:1")
    node.restart()
    node.tick()
    assert [row.get("n") for row in node.query("Series")] == [None, 3, 4, 9]
    assert reasons(node) == {"last"}


@pytest.mark.parametrize("ttl", ["last:0", "time:-1", "time:", "30", "head:1", ""])
def test_a_bad_row_lifetime_stores_nothing(node, ttl):
    node.series()
    with pytest.raises(Invalid):
        node.put("Series", {"host": "a"}, ttl=ttl)
    assert node.stored() == 0


def test_a_schedule_says_when_and_a_missed_run_is_made_up_once(node, clock):
    node.series(ages=[100])
    node.retention_cli("set", "Series", "--ttl", "1m", "--schedule", "0 9 * * *", "--yes")
    clock.advance(HOUR, us=-1)
    node.restart()
    node.tick()
    assert (node.stored(), node.policy_status().state, node.policy_status().reason) == (1, "waiting", "schedule")
    clock.advance(us=1)
    node.tick()
    assert node.stored() == 0

    node.series(ages=[0])
    node.stop()
    clock.advance(3 * DAY + HOUR)
    node.start()
    node.tick()
    node.tick()
    status = node.policy_status()
    assert (node.stored(), status.passes, status.next_run_secs) == (0, 2, 23 * HOUR)


def test_sweep_ignores_the_schedule(node):
    node.series(ages=[100])
    node.retention_cli("set", "Series", "--ttl", "1m", "--schedule", "@daily", "--yes")
    assert "Erased 1 row" in node.cli("sweep").stdout


@pytest.mark.parametrize(("rate", "batch"), [(5, 5), (100, 10)])
def test_the_delete_rate_and_batch_size_set_the_pace(node, clock, rate, batch):
    node.series(ages=range(100, 300))
    node.retention_cli("set", "Series", "--ttl", "1m", "--delete-rate", rate, "--batch-size", 10, "--yes")
    assert node.sweep().rows_reaped == 200
    assert clock.wall_us() / 1e6 - START_SECS == pytest.approx(200 / rate, rel=0.06)
    assert {entry.keys for entry in ledger(node)} == {batch}


def test_a_new_schedule_stops_a_running_pass(node):
    node.series(ages=range(100, 200))
    node.set_retention("Series", "1m", delete_rate=10, confirm=True)
    node.one_round()
    node.set_retention("Series", schedule="@yearly")
    node.tick()
    assert (node.stored(), node.policy_status().reason) == (90, "schedule")
