"""Small requests wait whole in the inbox, which changes nothing that a user can see."""

import os
import signal
import threading
from unittest.mock import patch

import pytest
from harness import DAY, HOUR, START_SECS, FakeClock, LocalNode, changes, ledger, problems, run_sql
from msgspec.structs import replace
from odd_rows import CASES
from packed import between_slices, exported, packed_rows, pin, stored_bytes

from node.errors import Conflict, DiskFull
from node.retention.long_jobs import LongJobs
from node.store.engine.session import WrongErasure
from node.store.engine.space import Reserve
from node.store.engine.writer import WriteEngine
from node.store.rows import deliveries, filing, inbox
from node.wire import routes
from node.wire.base import Key
from node.wire.lines import WriteLines
from node.wire.rows import Mutation, MutationBatch

HOSTS = ("a", "b", "c")


def waiting_rows(node):
    return int(run_sql(node.home, "SELECT total(rows) FROM classes WHERE class = ?", (inbox.WAITING,))[0][0])


def collect(node, minutes, hosts=HOSTS, schema="Series"):
    """A request for each minute, counted from the start of the test."""
    for n in minutes:
        rows = [{"host": host, "time": START_SECS + 60 * n, "v": n, "note": f"{host} at {n}."} for host in hosts]
        assert node.import_rows(schema, rows).imported == len(hosts)


@pytest.fixture
def series(node):
    node.series()
    node.set_retention("Series", "1d")
    return node


@pytest.fixture
def plain(tmp_path):
    node = LocalNode(tmp_path / "plain", FakeClock())
    node.runtime.daemon = False  # so it has no use for the inbox
    yield node
    node.stop()


@pytest.mark.parametrize("rows", CASES.values(), ids=CASES)
def test_every_value_and_spelling_of_a_time_survives_the_inbox(node, plain, rows):
    for each in (node, plain):
        each.series()
        for start in range(0, 90, 6):
            others = [row | {"host": "other", "more": [1]} for row in rows[start : start + 6]] * (start % 4 == 0)
            assert not each.import_rows("Series", rows[start : start + 6] + others).rejected
    assert run_sql(node.home, "SELECT 1 FROM inbox") or len(str(rows[0])) > 2000
    expected = exported(plain)
    assert exported(node) == expected
    deliveries._shared.clear()  # as in another process
    assert (exported(node), problems(node)) == (expected, [])
    node.runtime.long_jobs.empty_inbox()
    assert (exported(node), waiting_rows(node), problems(node)) == (expected, 0, [])


COMMANDS = (
    "export --schema Series",
    "query --schema Series --hash b --desc --limit 30",
    f"query --schema Series --since {START_SECS - 45 * 60} --until {START_SECS - 9 * 60}",
    f"query --schema Series --since {START_SECS - 45 * 60} --count",
    "query --schema Series --hash new --count",
    f"get --schema Series --hash c --range {START_SECS - 120}",
    "stats --schema Series --field v --by host --every 10m",
    "partitions --schema Series",
    f"schema-retention explain --schema Series --hash new --range {START_SECS - 60}",
    "schema-retention set --schema Series --ttl 15m --dry-run",
    "schema-retention set --schema Series --keep-last 7 --dry-run",
    "schema-retention set --schema Series --max-bytes 900B --age-from written --dry-run",
    f"delete --schema Series --since {START_SECS - 600} --dry-run",
    "sweep --dry-run",
)


@pytest.mark.parametrize("later", [0, DAY - 300], ids=["alive", "partly expired"])
def test_no_command_can_tell_waiting_rows_from_filed_ones(series, plain, later):
    plain.series()
    plain.set_retention("Series", "1d")
    for each in (series, plain):
        collect(each, range(-60, -40))
        each.runtime.long_jobs.empty_inbox()
        collect(each, range(-40, -20))
        collect(each, range(-20, 0), (*HOSTS, "new"))
        each.clock.advance(later)
    plain.runtime.daemon = True
    expected, seen = [plain.cli(*command.split()).stdout for command in COMMANDS], set()

    def look(slices):
        seen.add(waiting_rows(series))
        assert ([series.cli(*command.split()).stdout for command in COMMANDS], problems(series)) == (expected, [])

    look(0)
    with patch.object(filing, "_ROWS_A_STEP", 30), between_slices(look):
        series.runtime.long_jobs.empty_inbox()
    look(0)
    assert (max(seen), min(seen), len(seen) > 3) == (140, 0, True)


def test_rows_wait_for_an_hour_or_until_they_fill_blocks(series, clock):
    collect(series, range(-200, -140))
    clock.advance(HOUR - 1)
    series.tick()
    assert (waiting_rows(series), packed_rows(series)) == (180, 0)
    clock.advance(1)
    series.tick()
    assert (waiting_rows(series), packed_rows(series)) == (0, 180)
    collect(series, range(-140, -11))
    assert (waiting_rows(series), packed_rows(series), run_sql(series.home, "SELECT count(*) FROM inbox")) == (
        3,
        180 + 3 * 128,
        [(1,)],
    )


@pytest.mark.parametrize("policy", [{"ttl": "90m"}, {"keep_last": 9}, {"max_bytes": 9999}, {"expires_field": "v"}])
def test_rows_that_the_sweep_must_soon_see_do_not_wait(node, policy):
    node.series()
    node.set_retention("Series", **policy)
    collect(node, range(3))
    assert (waiting_rows(node), node.count("Series")) == (0, 9)


def test_other_writes_meet_the_waiting_rows(series):
    collect(series, range(20))
    again = [{"host": "a", "time": START_SECS + 60, "v": 1, "note": "a at 1."}]
    assert series.import_rows("Series", again).unchanged == 1
    series.update("Series", {"host": "b", "time": START_SECS + 120, "v": -2})
    series.put("Series", {"host": "c", "time": START_SECS + HOUR})
    assert series.get("Series", "b", START_SECS + 120) == {
        "host": "b",
        "time": START_SECS + 120,
        "v": -2,
        "note": "b at 2.",
    }
    assert ([series.count("Series", host) for host in HOSTS], problems(series)) == ([20, 20, 21], [])


@pytest.mark.parametrize("how", ["sweep", "sweep after a write", "one row", "a span", "truncate"])
def test_an_erased_row_leaves_no_bytes_in_the_inbox(series, clock, how):
    collect(series, range(20))
    assert b"a at 3." in stored_bytes(series.home.path)
    if how.startswith("sweep"):
        if how != "sweep":  # which files that partition alone
            series.put("Series", {"host": "a", "time": START_SECS + HOUR})
        clock.advance(DAY + 200)
        assert series.sweep("Series").rows_reaped == 12
    elif how == "one row":
        assert series.delete("Series", "a", START_SECS + 180)
    elif how == "a span":
        series.delete_rows("Series", until=START_SECS + 200, confirm=True)
    else:
        series.cli("schema", "truncate", "Series", "--yes")
    series.restart()
    assert (b"a at 3." in stored_bytes(series.home.path), b"a at 4." in stored_bytes(series.home.path)) == (
        False,
        how != "truncate",
    )


def test_rows_that_expire_while_they_wait_are_rolled_up_once(series, clock):
    series.create_schema("Hourly", hash_field="host", time_field="time")
    series.set_retention("Series", roll_up_seconds=HOUR, into="Hourly")
    collect(series, range(20))
    clock.advance(2 * DAY)
    assert (waiting_rows(series), series.count("Series"), series.policy_status().lag_secs > DAY / 2) == (60, 0, True)
    series.tick()
    assert [(row["v_count"], row["v_sum"]) for row in series.query("Hourly")] == [(20, 190)] * 3
    assert (series.stored(), sum(entry.keys for entry in ledger(series, "Series")), problems(series)) == (0, 60, [])


@pytest.mark.parametrize("old_rows", [2, 70], ids=["short", "packed"])
def test_a_partition_outlives_its_filed_rows_while_others_wait(series, clock, old_rows):
    series.series(ages=range(DAY - 99, DAY - 99 + old_rows))
    collect(series, range(5), ["a"])
    clock.advance(100)
    assert (series.sweep("Series").rows_reaped, waiting_rows(series)) == (old_rows, 5)
    assert ([row["v"] for row in series.query("Series")], problems(series)) == ([0, 1, 2, 3, 4], [])


def test_a_new_partition_does_not_inherit_the_rows_of_one_that_has_gone(series, clock):
    series.tick()  # so that the last partition is not one of the node's own
    collect(series, [0], ["stays", "z"])
    series.merge("Series", {"host": "z", "time": START_SECS}, ttl="1s")
    clock.advance(2)
    assert (series.sweep("Series").rows_reaped, waiting_rows(series)) == (1, 1)
    collect(series, [1], ["stays"])
    collect(series, [2], ["new"])
    assert ([row["note"] for row in series.query("Series", "new")], problems(series)) == (["new at 2."], [])


def test_a_batch_over_two_schemas_does_not_bring_back_a_deleted_row(series):
    series.series("Other", ages=[0])
    collect(series, [0], ["z"])
    puts = [Mutation("Other", "put", {"host": host, "time": START_SECS - n}) for n, host in enumerate("abb", 1)]
    puts.insert(1, Mutation("Series", "delete", key_value=Key("z", str(START_SECS))))
    with patch.object(LongJobs, "empty_inbox_of"):  # as when the row arrives just before the batch does
        series.call(routes.MUTATE_BATCH, MutationBatch(puts))
    assert (series.count("Series"), series.ages("Other", "b"), problems(series)) == (0, [3, 2], [])


def test_refused_writes_do_not_keep_the_inbox_from_emptying(series):
    def refuse(slices):
        assert slices < 10
        with pytest.raises(Conflict):
            series.compare_and_swap("Series", {"host": "x", "time": START_SECS, "v": 1}, "v", 0)

    collect(series, [0], [f"h{n}" for n in range(200)])
    with between_slices(refuse):
        series.runtime.long_jobs.empty_inbox()
    assert (waiting_rows(series), series.count("Series")) == (0, 200)


@pytest.mark.parametrize(
    "command",
    [
        "schema-retention set --schema Series --keep-last 5",
        f"schema-retention pin --schema Series --hash h1 --range {START_SECS}",
        f"delete --schema Series --hash h1 --range {START_SECS}",
        "schema truncate Series --yes",
    ],
)
def test_no_change_files_the_whole_inbox_in_one_transaction(series, monkeypatch, command):
    collect(series, [0], [f"h{n}" for n in range(200)])
    monkeypatch.setattr(filing, "empty", None)
    series.cli(*command.split())
    assert (waiting_rows(series), problems(series)) == (0, [])


@pytest.mark.parametrize("change", [{"ttl": "5m"}, {"keep_last": 5}, {"ttl": "5m", "age_from": "field:time"}])
def test_a_policy_is_set_and_obeyed_even_if_there_is_no_room_to_file_first(series, change):
    collect(series, range(-20, 0))
    with patch.object(LongJobs, "empty_inbox", side_effect=DiskFull("No room.", "")):
        pin(series, "a", START_SECS - 600)
        series.set_retention("Series", confirm=True, **change)
    assert (series.sweep("Series").rows_reaped, series.count("Series"), problems(series)) == (44, 16, [])


def test_a_disk_that_is_nearly_full_keeps_no_rows_waiting(series):
    collect(series, [0])
    with patch.object(Reserve, "free_bytes", lambda _: 50 * 2**20):
        series.tick()
        assert waiting_rows(series) == 0
        collect(series, [1])
    assert (waiting_rows(series), series.count("Series")) == (0, 6)


@pytest.fixture
def cramped(small_disk, clock):
    """Many rows wait, from when the disk had plenty of room."""
    node = LocalNode(small_disk / "home", clock)
    node.series()
    node.series("Big")
    node.import_rows("Big", [{"host": "a", "time": START_SECS - n, "v": os.urandom(99).hex()} for n in range(1, 5000)])
    with patch("node.store.store._ROOM_FOR_INBOX_BYTES", 0):
        for n in range(10):
            rows = [{"host": f"h{host}", "time": START_SECS + n, "v": os.urandom(40).hex()} for host in range(1000)]
            node.import_rows("Series", rows)
        node.import_rows("Big", [{"host": "b", "time": START_SECS}])
        yield node
        node.stop()


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(12 * 2**20))


@pytest.mark.parametrize(
    ("schema", "remedy", "rows_left"),
    [
        ("Big", "schema truncate Big", 0),
        ("Big", "schema-retention set --schema Big --keep-last 5", 6),
        ("Series", "schema-retention set --schema Series --ttl 10s", 0),
    ],
)
def test_the_reserve_has_room_to_file_the_inbox_on_a_full_disk(cramped, small_disk, clock, schema, remedy, rows_left):
    cramped.tick()
    fill(small_disk)
    assert waiting_rows(cramped) == 10_001
    cramped.cli(*remedy.split(), "--yes")
    clock.advance(600)
    cramped.tick()
    assert (cramped.stored(schema), problems(cramped)) == (rows_left, [])


def test_filing_never_takes_the_room_that_the_sweep_needs(cramped, small_disk, clock):
    cramped.restart()  # before any self-check has made the reserve larger
    fill(small_disk)
    clock.advance(2 * HOUR)
    cramped.tick()
    cramped.set_retention("Big", "10s", confirm=True)
    for _ in range(3):
        clock.advance(600)
        cramped.tick()
    assert (cramped.count("Big", "a", include_expired=True), cramped.count("Series")) == (0, 10_000)


def test_a_wrong_count_does_not_keep_the_inbox_from_emptying(series):
    collect(series, [0])
    run_sql(series.home, "UPDATE classes SET rows = rows + 1 WHERE class = ?", (inbox.WAITING,))
    assert problems(series) == ["the count of the rows in the inbox is wrong"]
    series.runtime.long_jobs.empty_inbox()
    assert (series.stored(), problems(series)) == (3, [])


def test_a_backup_has_no_byte_of_a_row_that_was_swept_after_it_waited(series, clock, folder):
    collect(series, [0])
    series.merge("Series", {"host": "a", "time": START_SECS}, ttl="1s")
    clock.advance(2)
    assert series.sweep("Series").rows_reaped == 1
    series.cli("backup", "create", folder)
    assert (b"a at 0." in stored_bytes(folder), b"b at 0." in stored_bytes(folder)) == (False, True)


def test_a_request_that_was_rolled_back_is_never_read(series):
    collect(series, [0])
    with patch.object(WriteEngine, "_commit", side_effect=DiskFull("No room.", "")), pytest.raises(DiskFull):
        collect(series, [1])
    assert [row["v"] for row in series.query("Series", "a")] == [0]
    collect(series, [2, 3])
    series.runtime.long_jobs.empty_inbox()
    assert ([row["v"] for row in series.query("Series", "a")], problems(series)) == ([0, 2, 3], [])


def test_the_inbox_is_not_cleared_while_a_row_is_unfiled(series):
    collect(series, range(3))
    with patch.object(inbox.Inbox, "parts", lambda _: [1]), pytest.raises(WrongErasure):
        series.runtime.long_jobs.empty_inbox()
    assert (series.count("Series"), len(exported(series).splitlines()), problems(series)) == (9, 9, [])


def test_a_restored_copy_does_not_share_later_requests(series, spare_node, folder):
    collect(series, [0])
    series.cli("backup", "create", folder)
    spare_node.cli("backup", "restore", folder)
    collect(series, [1])
    collect(spare_node, [2])
    assert [[row["v"] for row in each.query("Series", "a")] for each in (series, spare_node)] == [[0, 1], [0, 2]]


def test_a_damaged_request_is_named_and_costs_no_other_row(series):
    for minute, hosts in enumerate((HOSTS, ["a", "only here"], HOSTS)):
        collect(series, [minute], hosts)
    run_sql(series.home, "UPDATE inbox SET body = x'00' WHERE id = 2")
    message = "2 rows that were written to Series at 2027-01-15T08:00:00Z are damaged."
    assert message in problems(series)
    deliveries._shared.clear()  # as after a restart
    read = series.cli("query", "--schema", "Series", code=1)
    assert (len(read.stdout.splitlines()), message in read.stderr) == (6, True)
    series.runtime.long_jobs.empty_inbox()
    assert ([row["v"] for row in series.query("Series", "a")], series.stored(), problems(series)) == ([0, 2], 6, [])
    assert (changes(series)[0].action, changes(series)[0].before) == ("damaged", {"rows": 2})


def test_a_reader_sees_whole_requests_while_they_come_and_are_filed(series):
    writer = threading.Thread(target=collect, args=(series, range(600)))
    writer.start()
    while writer.is_alive():
        groups = series.stats("Series", "v", by=["host"]).groups
        assert len({group.count for group in groups}) <= 1
        assert all(group.sum == sum(range(group.count)) for group in groups)
    assert (series.count("Series"), packed_rows(series) > 1000) == (1800, True)


def test_waiting_rows_outlive_a_kill_and_are_read_with_no_daemon(daemon):
    daemon.client.create_schema("Series", hash_field="host", time_field="time")
    collect(daemon.client, range(-9000, -8995))
    daemon.stop(signal.SIGKILL)
    assert (waiting_rows(daemon), len(daemon.run("query", "--schema", "Series").stdout.splitlines())) == (15, 15)
    assert "OK: 15 rows" in daemon.run("verify").stdout


def test_lines_that_overwrite_a_point_do_not_keep_the_others_from_waiting(node):
    node.create_schema("Series", hash_field="series", time_field="time")
    for secs in range(START_SECS, START_SECS + 3):
        lines = f"cpu v=1 {secs}\nsystem load=1 {secs}\nsystem load=2,uptime=3i {secs}\nmem v=4 {secs}\n"
        assert node.call(routes.WRITE_LINES, WriteLines("Series", lines.encode(), "s")).stored == 4
    assert (waiting_rows(node), node.count("Series")) == (6, 9)
    assert {(row["load"], row["uptime"]) for row in node.query("Series", "system")} == {(2, 3)}


PARTS = ["system,host=a load=1,cpus=2i {}", "mem,host=a used=3i {}", 'system,host=a up="a day" {}']
FIELDS = ("typed:number", "measurement", "series", "host", "host_1", "load", "cpus", "used", "up")


def test_the_parts_of_a_point_wait_as_one_row(node):
    node.create_schema("M", hash_field="series", time_field="time")
    lines = "\n".join([*PARTS, "bad"]).format(*[START_SECS] * 3).encode()
    report = node.call(routes.WRITE_LINES, WriteLines("M", lines, "s"))
    assert (report.stored, report.unchanged, report.rejected, waiting_rows(node)) == (3, 0, 1, 2)
    row = node.get("M", "system,host=a", START_SECS)
    assert (row["load"], row["cpus"], row["up"]) == (1, 2, "a day")
    assert node.call(routes.WRITE_LINES, WriteLines("M", lines, "s")).unchanged == 3


@pytest.mark.parametrize("hash_field", ["series", "host"])
@pytest.mark.parametrize(
    "line",
    [
        "system,host=a load=1 {}",
        "system,host=a load=5 {}",
        "system,host=a host=7 {}",
        'system,host=a typed="wrong" {}',
        "system,host=b typed=1 {}",
        "system,host=a typed=1 {}",
        "system,host=a typed=1",
        "system,host=a unknown=1 {}",
        f"system,host=a typed=1 {START_SECS - 2 * DAY}",
    ],
)
def test_joining_the_parts_of_a_point_gives_the_rows_and_counts_of_merging_them_in_turn(node, plain, hash_field, line):
    answers = []
    for each in (node, plain):
        fields = (f"--field={name}" for name in FIELDS if name != hash_field)
        each.cli("schema", "create", "M", f"--hash-field={hash_field}", "--time-field=time", *fields)
        each.set_retention("M", "1d")
        lines = "\n".join(part.format(START_SECS) for part in [*PARTS, line]).encode()
        reports = [each.call(routes.WRITE_LINES, WriteLines("M", lines, "s")) for _ in range(1 + ("{}" in line))]
        rows = [list(row.items()) for row in each.query("M", include_expired=True) if "{}" in line]
        answers.append(([replace(report, user_hash="") for report in reports], rows, each.count("M")))
    assert answers[0] == answers[1]
