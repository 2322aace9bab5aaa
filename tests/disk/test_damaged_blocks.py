"""One block of a series is damaged. Its rows are lost, and no others."""

import json

import pytest
from harness import HOUR, START_SECS, problems, run_sql
from packed import packed_rows

from node.errors import NodeError

AGES = range(192, 0, -1)
LOST = range(128, 64, -1)
INTACT = [age for age in AGES if age not in LOST]
THE_BLOCK = f"""id = (SELECT b.id FROM blocks b JOIN partitions p ON p.id = b.part
    WHERE hash = 'a' AND first_at = {START_SECS - LOST[0]}000000)"""


def overwrite(node, body):
    run_sql(node.home, f"UPDATE block_bodies SET body = ? WHERE {THE_BLOCK}", (body,))


@pytest.fixture
def whole(node):
    """Three blocks in each of two partitions."""
    node.series(ages=AGES, hashes=("a", "b"), v=1)
    node.tick()
    assert packed_rows(node) == 2 * len(AGES)
    return node


@pytest.fixture
def damaged(whole):
    overwrite(whole, b"not a block")
    return whole


def readable_ages(node):
    rows = []
    with pytest.raises(NodeError, match="damaged"):
        rows.extend(node.query("Series", "a"))
    return [START_SECS - row["time"] for row in rows]


def test_verify_names_a_damaged_block_and_reads_give_every_other_row(damaged):
    report = damaged.cli("verify", code=1).output
    assert all(str(each) in report for each in ("Series", '"a"', START_SECS - LOST[0], START_SECS - LOST[-1]))
    assert (readable_ages(damaged), damaged.ages(hash="b")) == (INTACT, list(AGES))
    export = damaged.cli("export", "--schema", "Series", code=1)
    assert len([json.loads(line) for line in export.stdout.splitlines()]) == len(AGES) + len(INTACT)
    assert damaged.get("Series", "a", START_SECS - 64)["v"] == 1
    with pytest.raises(NodeError, match="damaged"):
        damaged.get("Series", "a", START_SECS - 65)
    with pytest.raises(NodeError, match="damaged"):
        damaged.put("Series", {"host": "a", "time": START_SECS - 65})


def test_stats_refuses_only_a_span_that_has_the_damaged_block(damaged):
    with pytest.raises(NodeError, match=f"damaged.*{START_SECS - LOST[0]}"):
        damaged.stats("Series", "v")
    for span in ({"until": START_SECS - LOST[0]}, {"since": START_SECS - LOST[-1] + 1}):
        assert [group.count for group in damaged.stats("Series", "v", by=["host"], **span).groups] == [64, 64]


def test_no_flipped_bit_in_a_block_gives_wrong_rows(whole):
    ((body,),) = run_sql(whole.home, f"SELECT body FROM block_bodies WHERE {THE_BLOCK}")
    right, noticed = whole.get("Series", "a", START_SECS - 100), 0
    for bit in range(8 * len(body)):
        overwrite(whole, (int.from_bytes(body, "little") ^ 1 << bit).to_bytes(len(body), "little"))
        try:
            assert whole.get("Series", "a", START_SECS - 100) == right
        except NodeError as error:
            noticed += error.code == "damaged_block"
    assert noticed > 7 * len(body)


def test_a_block_that_claims_to_be_huge_is_only_damaged(whole):
    overwrite(whole, bytes.fromhex("28b52ffde4") + (2**50).to_bytes(8, "little") + bytes(20))
    assert readable_ages(whole) == INTACT


def test_writes_and_packing_go_on_beside_a_damaged_block(damaged, clock):
    clock.advance(HOUR)
    for ages in (range(-40, 0), [age + 0.5 for age in range(1, 41)]):
        damaged.put_many("Series", [{"host": "a", "time": START_SECS - age} for age in ages])
        damaged.tick()
    assert (len(readable_ages(damaged)), packed_rows(damaged)) == (len(INTACT) + 80, 2 * len(AGES) + 80)


def test_a_damaged_block_can_be_deleted(damaged):
    since, until = START_SECS - LOST[0], START_SECS - LOST[-1] + 1
    assert damaged.delete_rows("Series", "a", since=since, until=until, confirm=True).rows_erased == len(LOST)
    assert (damaged.ages(hash="a"), problems(damaged)) == (INTACT, [])


@pytest.mark.parametrize("verb", ["truncate", "drop"])
def test_emptying_takes_a_damaged_block_and_the_plain_rows_among_its_own(whole, verb):
    whole.put("Series", {"host": "a", "time": START_SECS - 100.5})
    overwrite(whole, b"not a block")
    assert json.loads(whole.cli("schema", verb, "Series", "--yes", "--json").stdout)["rows_erased"] == 2 * len(AGES) + 1
    assert (packed_rows(whole), problems(whole)) == (0, [])


@pytest.mark.parametrize("pace", [{}, {"batch_size": 8}, {"delete_rate": 50}], ids=str)
def test_a_damaged_block_expires_with_its_last_row_and_holds_up_no_other_partition(
    damaged, clock, one_batch_a_turn, pace
):
    damaged.set_retention("Series", "100s", confirm=True, **pace)
    damaged.sweep()
    assert len(damaged.ages(hash="b")) <= 100
    clock.advance(HOUR)
    damaged.sweep()
    assert (damaged.ages(), problems(damaged)) == ([], [])


@pytest.mark.parametrize(("cap", "most_in_b"), [({"keep_last": 100}, 100), ({"max_bytes": 350}, 10)], ids=str)
def test_a_cap_still_bounds_a_schema_with_a_damaged_block(damaged, cap, most_in_b):
    damaged.set_retention("Series", confirm=True, **cap)
    damaged.sweep()
    assert most_in_b // 2 <= len(damaged.ages(hash="b")) <= most_in_b


def test_a_reindex_that_meets_a_damaged_block_holds_up_no_other_schema(damaged, monkeypatch):
    damaged.series("Unharmed", ages=AGES)
    damaged.cli("schema-retention", "pause")  # or the sweep would finish the index
    with monkeypatch.context() as crash:
        crash.setattr("node.retention.long_jobs.LongJobs.reindex", lambda *_: None)
        for name in ("Series", "Unharmed"):
            damaged.set_retention(name, "1d", age_from="written")
    damaged.restart()
    damaged.tick()
    assert run_sql(damaged.home, "SELECT label FROM schemas WHERE NOT is_counted") == [("Series",)]
    damaged.delete_rows("Series", "a", since=START_SECS - LOST[0], until=START_SECS - LOST[-1] + 1, confirm=True)
    damaged.tick()
    assert (damaged.ages(hash="a"), packed_rows(damaged), problems(damaged)) == (INTACT, 0, [])


@pytest.mark.parametrize("way", ["rollup", "archive"])
@pytest.mark.parametrize("rule", [{"ttl": "10s"}, {"keep_last": 10}, {"max_bytes": 700}], ids=str)
def test_a_rollup_or_an_archive_goes_round_a_damaged_block(damaged, folder, way, rule):
    damaged.create_schema("Hourly", hash_field="host", time_field="time")
    reader = {"roll_up": "1h", "into": "Hourly"} if way == "rollup" else {"archive": str(folder)}
    damaged.set_retention("Series", confirm=True, **rule, **reader)
    erased = damaged.sweep("Series").rows_reaped
    assert damaged.ages(hash="b") == list(range(10, 0, -1))
    assert erased == len(AGES) + len(INTACT) - 20
    assert way == "archive" or sum(row["_rows"] for row in damaged.query("Hourly")) == erased
    # A byte cap cannot tell whether all of the block is over it.
    assert "max_bytes" in rule or "lastdb delete" in damaged.sweep("Series").schemas["Series"].error

    damaged.delete_rows("Series", "a", since=START_SECS - LOST[0], until=START_SECS - LOST[-1] + 1, confirm=True)
    assert (damaged.sweep("Series").ok, damaged.ages(hash="a"), problems(damaged)) == (True, list(range(10, 0, -1)), [])


def test_a_change_of_policy_that_meets_a_damaged_block_says_that_it_stands(damaged):
    with pytest.raises(NodeError, match="The change stands"):
        damaged.set_retention("Series", "1d", age_from="written")
    assert damaged.get_retention("Series").retention_policy.age_from == "written"


def test_a_backup_with_a_damaged_block_never_replaces_a_whole_one(whole, spare_node, folder, clock):
    whole.cli("backup", "create", folder, "--keep", "1")
    older = list(folder.iterdir())
    overwrite(whole, b"not a block")
    clock.advance(1)
    assert "is damaged" in whole.cli("backup", "create", folder, "--keep", "1", code=1).output
    assert list(folder.iterdir()) == older

    whole.cli("backup", "create", folder)
    assert "is damaged" in whole.cli("backup", "verify", folder, code=1).output
    spare_node.cli("backup", "restore", folder)
    assert readable_ages(spare_node) == INTACT
