import json
import re
import threading

import duckdb
import pytest
from archives import archive_files, archived, exported, in_order
from harness import DAY, HOUR, MINUTE, ROOT, START_SECS, problems, run_sql

from node.archive import shipping
from node.destinations.folder import Folder
from node.errors import Invalid
from node.retention import gathering
from node.wire import routes


def archive(node, place, *options, schema="Series"):
    node.retention_cli("set", schema, *options, "--archive", place, "--yes")


def receipts(node):
    return run_sql(node.home, "SELECT count(*) FROM archive_receipts")[0][0]


@pytest.fixture
def after_sending(monkeypatch):
    """Has something happen once, when the next file has arrived and none of its rows is erased."""
    put, waiting = Folder.put, []

    def put_and_go_on(*arguments):
        put(*arguments)
        while waiting:
            waiting.pop()()

    monkeypatch.setattr(Folder, "put", put_and_go_on)
    return waiting.append


def test_erased_rows_are_in_the_archive_by_date_and_import_brings_them_back(node, spare_node, place):
    node.series("app/Load 1", ages=[1, 2 * DAY, 2 * DAY + 1, 40 * DAY], hashes="ab", note="é\n")
    before = exported(node, "app/Load 1")
    archive(node, place, "--ttl", "1d", schema="app/Load 1")
    node.tick()
    assert (node.ages("app/Load 1"), receipts(node)) == ([1, 1], 0)
    assert {path.rpartition("/")[0]: len(rows) for path, rows in archive_files(place).items()} == {
        "schema=app%2FLoad%201/date=2026-12-06": 2,
        "schema=app%2FLoad%201/date=2027-01-13": 4,
    }
    assert in_order(archived(place) + exported(node, "app/Load 1")) == before

    spare_node.series()
    spare_node.cli("import", "--schema", "Series", "-", input="\n".join(map(json.dumps, archived(place))))
    assert exported(spare_node) == archived(place)


@pytest.mark.parametrize("layout", [{"hash_field": "host", "time_field": "time"}, {"hash_field": "id"}], ids=str)
@pytest.mark.parametrize(
    ("options", "ttl"),
    [
        (["--ttl", "1h", "--age-from", "written"], None),
        (["--ttl", "3d", "--age-from", "field:time", "--grace", "1h"], None),
        (["--expires-field", "until"], None),
        (["--keep-last", "5"], None),
        (["--max-bytes", "2KB"], None),
        (["--ttl", "5d", "--age-from", "field:time", "--keep-last", "9", "--expires-field", "until"], None),
        ([], "1h"),
        ([], "last:3"),
    ],
    ids=str,
)
def test_every_lifetime_archives_just_what_it_would_have_erased(
    node, spare_node, clock, folder, monkeypatch, layout, options, ttl
):
    monkeypatch.setattr(shipping, "MOST_ROWS", 70)
    rows = [
        {"id": n, "host": "abc"[n % 3], "time": START_SECS - n * HOUR, "until": START_SECS + (n % 2) * DAY}
        for n in range(300)
    ]
    for each in (node, spare_node):
        each.create_schema("Series", **layout)
        each.put_many("Series", rows, ttl=ttl)
    before = exported(node)
    archive(node, folder, *options)
    if options:
        spare_node.retention_cli("set", "Series", *options, "--yes")
    clock.advance(2 * HOUR)
    assert node.sweep().rows_reaped == spare_node.sweep().rows_reaped > 100
    assert [row["id"] for row in exported(node)] == [row["id"] for row in exported(spare_node)]
    assert (in_order(archived(folder) + exported(node)), problems(node), receipts(node)) == (before, [], 0)


def test_chunks_are_archived_as_their_samples(node, spare_node, clock, folder):
    node.series()
    samples = [{"time": START_SECS - age, "v": 1} for age in (2 * HOUR, 5, 5, 1)]
    node.put_samples("Series", "a", samples)
    archive(node, folder, "--ttl", "1d")
    clock.advance(2 * DAY)
    damaged = next(node.home.chunks.iterdir())
    whole = damaged.read_bytes()
    damaged.write_bytes(b"x")
    assert "does not match its checksum" in node.sweep().schemas["Series"].error
    damaged.write_bytes(whole)
    node.sweep()
    node.tick()
    assert (node.stored(), list(node.home.chunks.iterdir())) == (0, [])
    spare_node.series()
    spare_node.cli("import", "--schema", "Series", "-", input="\n".join(map(json.dumps, archived(folder))))
    assert list(spare_node.query("Series")) == [{"host": "a", **sample} for sample in samples]


def test_a_rollup_and_an_archive_each_get_every_row_once(node, folder, monkeypatch):
    monkeypatch.setattr(shipping, "MOST_ROWS", 70)
    node.series(ages=range(2 * DAY, 2 * DAY + 300 * MINUTE, MINUTE), v=1)
    node.series("Hourly")
    before = exported(node)
    archive(node, folder, "--ttl", "1d", "--roll-up", "1h", "--into", "Hourly")
    node.tick()
    assert (archived(folder), node.stored()) == (before, 0)
    assert sum(row["_rows"] for row in node.query("Hourly")) == 300


def test_while_the_destination_fails_rows_stay_and_the_policy_is_failing(node, clock, folder):
    node.series(ages=[100, 200])
    archive(node, folder, "--ttl", "1m")
    (in_the_way := folder / "schema=Series/date=2027-01-15").write_text("a file")
    node.tick()
    assert (node.stored(), node.policy_status().state) == (2, "failing")
    assert f"{folder} failed" in node.cli("status", "--check", code=1).stdout
    in_the_way.unlink()
    clock.advance(1)
    node.tick()
    assert (node.stored(), len(archived(folder)), node.policy_status().state, receipts(node)) == (0, 2, "idle", 0)


def test_a_bucket_that_refuses_gives_its_own_reason(node, bucket):
    node.series(ages=[100])
    archive(node, missing := "s3://missing/" + "long/" * 40 + "prefix", "--ttl", "1m")
    assert f"{missing} failed: NoSuchBucket: The specified bucket does not exist" in node.cli("sweep", code=1).output


def test_a_disk_that_is_not_mounted_gets_no_rows_in_its_place(node, folder, tmp_path, after_sending):
    node.series(ages=[100, 200])
    archive(node, folder, "--ttl", "1m")
    after_sending(lambda: node.set_retention("Series", "1y"))
    node.tick()
    folder.rename(elsewhere := tmp_path / "unmounted")
    folder.mkdir()
    archive(node, folder, "--ttl", "1m")
    assert "Mount its disk" in node.cli("sweep", code=1).output
    assert (node.stored(), list(folder.iterdir())) == (2, [])
    elsewhere.replace(folder)
    node.series(ages=[300])
    node.sweep()
    assert (node.stored(), len(archived(folder))) == (0, 3)


def test_a_destination_that_hangs_holds_up_no_writer_and_no_other_policy(node, folder, after_sending):
    for name in ("Series", "Other"):
        node.series(name, ages=[100])
    after_sending((go_on := threading.Event()).wait)
    archive(node, folder, "--ttl", "1m")
    try:
        node.one_round()
        node.put("Series", {"host": "a"})
        node.set_retention("Other", "1m", confirm=True)
        assert (node.sweep("Other").rows_reaped, node.stored()) == (1, 2)
    finally:
        go_on.set()
    node.tick()
    assert node.stored() == 1


def test_a_row_that_is_rewritten_after_it_was_sent_is_not_erased_unsent(node, folder, after_sending):
    node.series(ages=[100, 200], v="old")
    archive(node, folder, "--ttl", "1m")
    after_sending(lambda: node.put("Series", {"host": "a", "time": START_SECS - 100, "v": "new"}, replace=True))
    node.tick()
    assert [row["v"] for row in exported(node)] == ["new"]
    node.sweep()
    assert ([row["v"] for row in archived(folder)], node.stored(), receipts(node)) == (["old", "old", "new"], 0, 0)


@pytest.mark.parametrize(
    ("save", "undo"),
    [
        (["pin", "--hash", "a"], ["unpin", "--hash", "a", "--yes"]),
        (["set", "--ttl", "1y"], ["set", "--ttl", "1m", "--yes"]),
        (["pause"], ["resume", "--yes"]),
    ],
    ids=["pin", "longer lifetime", "pause"],
)
def test_a_row_that_is_saved_after_it_was_sent_stays_and_is_not_sent_again(
    node, clock, folder, after_sending, save, undo
):
    node.series(ages=[1, 100, 200], hashes="ab")
    before = exported(node)
    archive(node, folder, "--ttl", "1m")
    after_sending(lambda: node.retention_cli(save[0], "Series", *save[1:]))
    node.tick()
    assert node.ages(hash="a") == [200, 100, 1]
    node.restart()
    clock.advance(DAY)
    node.retention_cli(undo[0], "Series", *undo[1:])
    node.sweep()
    assert (archived(folder), node.stored(), receipts(node)) == (before, 0, 0)


def test_a_saved_row_that_is_edited_under_its_old_write_time_is_sent_again(node, folder, after_sending):
    node.series(ages=[100], v="old")
    archive(node, folder, "--ttl", "1m")
    after_sending(lambda: node.set_retention("Series", "1y"))
    node.tick()
    node.import_rows("Series", [row | {"v": "new"} for row in exported(node)], replace=True)
    node.set_retention("Series", "1m", confirm=True)
    node.tick()
    assert sorted(row["v"] for row in archived(folder)) == ["new", "old"]


@pytest.mark.parametrize("rows", [1, 200], ids=["plain", "packed"])
def test_an_edit_under_the_old_write_time_just_after_sending_is_not_erased_unsent(node, folder, after_sending, rows):
    node.create_schema("Series", hash_field="host", time_field="time")
    node.import_rows("Series", [{"host": "a", "time": START_SECS - 100 - n, "v": "old"} for n in range(rows)])
    edited = [row | {"v": "new"} for row in exported(node)]
    archive(node, folder, "--ttl", "1m")

    def edit():
        node.delete_rows("Series", "a", confirm=True)
        node.import_rows("Series", edited)

    after_sending(edit)
    node.tick()
    node.sweep()
    assert ([row for row in archived(folder) if row["v"] == "new"], node.stored()) == (edited, 0)


def test_rows_go_to_a_new_destination_even_if_the_old_one_has_them(node, folder, tmp_path, after_sending):
    node.series(ages=[100])
    archive(node, folder, "--ttl", "1m")
    after_sending(lambda: archive(node, tmp_path / "new"))
    node.tick()
    assert (len(archived(tmp_path / "new")), node.stored(), receipts(node)) == (1, 0, 0)
    said = node.cli("delete", "--schema", "Series", "--hash", "a", "--yes").output
    assert str(folder) in said
    assert str(tmp_path / "new") in said


def test_a_file_that_arrives_after_its_request_failed_adds_no_row(node, clock, folder, monkeypatch):
    node.series(ages=range(100))
    archive(node, folder, "--ttl", "50s")
    late = []

    def time_out(*arguments):
        late.append(arguments)
        raise TimeoutError

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "put", time_out)
        node.tick()
    clock.advance(HOUR)
    node.tick()
    Folder.put(*late[0])
    assert (len(archived(folder)), node.stored()) == (100, 0)


def test_a_cap_takes_no_live_row_in_place_of_one_that_is_not_yet_archived(node, folder, after_sending):
    node.series(ages=range(1000, 1200), hashes="abc")
    archive(node, folder, "--keep-last", "100")
    late = [{"host": host, "time": START_SECS - age} for host in "abc" for age in (*range(2000, 2090), 1)]
    after_sending(lambda: node.import_rows("Series", late))
    node.tick()
    node.sweep()
    assert node.ages(hash="b") == [*range(1098, 999, -1), 1]
    assert (len(archived(folder)), node.stored()) == (3 * 191, 300)


@pytest.mark.parametrize("limit", [["--ttl", "10s"], ["--keep-last", "1"]], ids=str)
def test_a_trickle_makes_a_file_an_hour_and_is_not_reported_as_lag(node, clock, folder, limit):
    node.series()
    archive(node, folder, *limit)
    for _ in range(30):
        node.put("Series", {"host": "a"})
        clock.advance(5 * MINUTE)
        node.tick()
        assert (node.policy_status().lag_secs, node.policy_status().state) == (0, "idle")
    assert sorted(map(len, archive_files(folder).values())) == [1, 12, 12]


def test_a_fileful_does_not_wait_for_the_hour(node, clock, folder, monkeypatch):
    monkeypatch.setattr(gathering, "_FILEFUL_BYTES", 100_000)
    node.series()
    archive(node, folder, "--keep-last", "1")
    for _ in range(25):
        node.put("Series", {"host": "a", "text": "x" * 10_000})
        clock.advance(10)
        node.tick()
    assert sorted(map(len, archive_files(folder).values())) == [1, 10, 10]


def test_a_long_backlog_of_many_partitions_makes_one_file_for_each_date(node, folder, monkeypatch):
    monkeypatch.setattr(shipping, "MOST_ROWS", 500)
    node.series(ages=range(2 * DAY, 22 * DAY, 3 * HOUR), hashes=map(str, range(20)))
    archive(node, folder, "--ttl", "25h", "--grace", "1h")
    node.tick()
    dates = [path.split("/")[1] for path in archive_files(folder)]
    assert (len(dates), len(set(dates)), len(archived(folder))) == (21, 21, 3200)


def test_large_rows_are_spread_over_files_of_a_bounded_size(node, folder, monkeypatch):
    monkeypatch.setattr(shipping, "MOST_BYTES", 100_000)
    node.series(ages=[100], hashes=map(str, range(50)), text="x" * 10_000)
    archive(node, folder, "--ttl", "1m")
    node.tick()
    assert list(map(len, archive_files(folder).values())) == [10] * 5


def test_the_documented_query_reads_the_archives_of_two_nodes(node, spare_node, tmp_path, monkeypatch):
    for each, hosts, fields in ((node, "ab", {"load": 1}), (spare_node, "bc", {"load": 2.5, "extra": "x"})):
        each.series("Cpu", ages=[2 * DAY, 3 * DAY, 2000 * DAY], hashes=hosts, **fields)
        archive(each, tmp_path / "history", "--ttl", "1d", schema="Cpu")
        each.tick()
    monkeypatch.chdir(tmp_path)
    query = re.search(r"```sql\n(.*?)```", (ROOT / "docs/archives.md").read_text(), re.DOTALL)[1]
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        assert db.sql(query).fetchall() == [("a", 2, 1), ("b", 4, 2.5), ("c", 2, 2.5)]


def test_a_schema_of_any_name_gets_a_folder_of_its_own(node, folder):
    for name in (names := ["..", "a/b", "a%2Fb", "語" * 199 + "1", "語" * 199 + "2"]):
        node.series(name, ages=[100])
        archive(node, folder, "--ttl", "1m", schema=name)
    assert node.sweep().rows_reaped == len(list(folder.glob("schema=*/date=*/*.jsonl.gz"))) == len(names)
    assert len(list(folder.iterdir())) == len(names)


def test_an_archive_that_makes_no_sense_is_refused(node, folder):
    node.series()
    node.tick()
    unfit = ("gs://b", node.home.chunks, __file__)
    for schema, place in (*(("Series", each) for each in unfit), ("lastdb/Health", folder)):
        node.retention_cli("set", schema, "--ttl", "1d", "--archive", place, code=2)
    definition = {"name": "App", "descriptive_name": "App", "schema_type": "Single", "fields": ["a"]}
    declared = {"app_id": "app", "schema": definition, "retention": {"ttl_seconds": 60, "archive": str(folder)}}
    with pytest.raises(Invalid, match="only the owner"):
        node._send(routes.DECLARE, json.dumps(declared).encode())
