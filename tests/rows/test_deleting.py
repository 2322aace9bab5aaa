"""Erasing a partition or a span of time on request."""

import json
from datetime import timedelta

import pytest
from harness import DAY, HOUR, START_SECS, changes, ledger, problems, run_sql

from node.api import emptying
from node.errors import Conflict, Invalid
from node.system import environment

AGES = [40, 30, 20, 10]
PERSON = "ada.lovelace@example.org"


@pytest.fixture
def two(node):
    node.series(ages=AGES, hashes=("a", "b"))
    return node


def delete(node, *options, schema="Series", code=0):
    return node.cli("delete", "--schema", schema, *options, code=code)


def requests(node):
    return [change.after for change in changes(node) if change.action == "delete"]


@pytest.mark.parametrize(
    ("options", "a", "b"),
    [
        (["--hash", "a"], [], AGES),
        (["--since", "30s", "--until", START_SECS - 10], [40, 10], [40, 10]),
        (["--hash", "b", "--since", "20s"], AGES, [40, 30]),
        (["--until", "20s"], [20, 10], [20, 10]),
    ],
)
def test_a_delete_takes_what_its_preview_counted_once_it_is_confirmed(two, options, a, b):
    taken = 8 - len(a) - len(b)
    assert f"would delete {taken} rows" in delete(two, *options, "--dry-run", "--yes").stdout
    assert f"would erase {taken} rows of Series" in delete(two, *options, code=1).stderr
    assert (two.stored(), ledger(two), requests(two)) == (8, [], [])
    assert delete(two, *options, "--yes").stdout == f"Deleted {taken} rows.\n"
    assert (two.ages(hash="a"), two.ages(hash="b")) == (a, b)
    assert sum(entry.keys for entry in ledger(two)) == requests(two)[0]["rows"] == taken
    assert problems(two) == []


@pytest.mark.parametrize(
    "options",
    [
        ["--hash", "", "--since", "1h"],
        ["--hash", "a", "--range", ""],
        ["--hash", "a", "--since", ""],
        ["--hash", "a", "--range", START_SECS - 10, "--since", "1h"],
        ["--since", "10s", "--until", "30s"],
        ["--hash", "a", "--note", "x" * 1001],
        [],
    ],
)
def test_a_doubtful_delete_takes_nothing(two, options):
    delete(two, *options, "--yes", code=2)
    assert (two.stored(), requests(two)) == (8, [])


def test_keyed_rows_go_by_their_last_write(node, clock):
    node.create_schema("S", hash_field="id")
    for id in "abca":
        node.put("S", {"id": id})
        clock.advance(60)
    assert node.delete_rows("S", until=timedelta(seconds=150), confirm=True).rows_erased == 1
    assert [row["id"] for row in node.query("S")] == ["a", "c"]
    with pytest.raises(Conflict):
        node.delete_rows("S", "a", since="1h")


def test_undated_keys_are_left_by_a_span_of_time_and_taken_with_their_partition(node):
    node.create_schema("S", hash_field="h", range_field="r")
    node.put_many("S", [{"h": "a", "r": "name"}, {"h": "a", "r": f"{START_SECS:020}"}])
    assert "undated keys" in delete(node, "--since", "1h", "--yes", schema="S").stderr
    assert [row["r"] for row in node.query("S")] == ["name"]
    assert node.delete_rows("S", "a", confirm=True).rows_erased == 1


def test_expired_rows_go_too_so_that_a_longer_lifetime_cannot_bring_them_back(two):
    two.set_retention("Series", "15s", confirm=True)
    assert two.delete_rows("Series", "a", confirm=True).rows_erased == 4
    two.clear_retention("Series")
    assert two.count("Series") == 4


@pytest.mark.parametrize("pin", [[], ["--hash", "b"], ["--hash", "b", "--range", START_SECS - 20]])
def test_a_pin_on_any_of_the_rows_refuses_the_whole_delete(two, pin):
    two.retention_cli("pin", "Series", *pin)
    for options in (["--hash", "b"], ["--since", "20s"], ["--hash", "b", "--range", START_SECS - 20]):
        assert "unpin --schema Series" in delete(two, *options, "--yes", code=1).stderr
    assert two.stored() == 8


def test_a_pin_on_other_rows_is_no_obstacle(two):
    two.retention_cli("pin", "Series", "--hash", "b", "--range", START_SECS - 20)
    assert two.delete_rows("Series", until="20s", confirm=True).rows_erased == 4
    two.retention_cli("pin", "Series", "--hash", "b")
    assert two.delete_rows("Series", "a", confirm=True).rows_erased == 2


def test_a_row_written_during_a_delete_stays(node, one_batch_a_turn, monkeypatch):
    node.series(ages=range(1, 3001))
    written = []

    def write_between_slices(throttle):
        if not written and 0 < node.stored() < 3000:
            written.append(True)
            node.put("Series", {"host": "a", "time": START_SECS - 1, "renewed": True}, replace=True)
            node.put("Series", {"host": "a", "time": START_SECS - 1.5})

    monkeypatch.setattr("node.retention.throttle.Throttle.rest_secs", write_between_slices)
    assert delete(node, "--hash", "a", "--yes").stdout.startswith("Deleted 3000 rows.\nKept 2 rows written")
    assert node.ages() == [1.5, 1]
    assert max(entry.keys for entry in ledger(node)) <= 64


def test_a_row_that_comes_after_the_count_found_none_is_not_taken_unconfirmed(two, monkeypatch):
    erase = emptying.erase

    def after_a_write(*arguments):
        two.put("Series", {"host": "new"})
        return erase(*arguments)

    monkeypatch.setattr(emptying, "erase", after_a_write)
    assert "would erase 1 row" in delete(two, "--hash", "new", code=1).stderr
    assert two.stored() == 9


def test_a_damaged_block_that_a_delete_cannot_cut_is_named(node):
    node.series(ages=range(1, 65))
    node.tick()
    run_sql(node.home, "UPDATE block_bodies SET body = x'00'")
    node.restart()
    assert "is damaged" in delete(node, "--since", "30s", "--yes").stdout
    assert delete(node, "--since", "1h", "--yes").stdout == "Deleted 64 rows.\n"


def test_a_delete_names_each_rollup_that_has_summaries_of_its_rows(node):
    node.series(ages=[3 * HOUR, 10], hashes=("a",), load=1)
    node.series(ages=[10], hashes=("b",), load=1)
    node.create_schema("Hourly", hash_field="host", time_field="time")
    node.set_retention("Series", "1h", roll_up="1h", into="Hourly", confirm=True)
    node.sweep()

    def named(*hash, **times):
        return [each.name for each in node.delete_rows("Series", *hash, **times, dry_run=True).remnants]

    assert (named("a"), named("b"), named(since="1h")) == (["Hourly"], [], [])
    node.clear_retention("Series")
    assert "The rollup Hourly still has" in delete(node, "--hash", "a", "--yes").stdout
    assert node.delete_rows("Hourly", "a", confirm=True).rows_erased == 1
    assert named("a") == []


def test_rows_imported_again_during_a_delete_stay(node, one_batch_a_turn, monkeypatch):
    node.series(ages=range(1, 3001))
    replies = []

    def import_between_slices(throttle):
        if not replies and 0 < node.stored() < 3000:
            replies.append(node.import_rows("Series", [{"host": "a", "time": START_SECS - n} for n in range(1, 51)]))

    monkeypatch.setattr("node.retention.throttle.Throttle.rest_secs", import_between_slices)
    node.delete_rows("Series", "a", confirm=True)
    assert (replies[0].imported, node.stored()) == (50, 50)


def test_a_delete_names_the_present_archive_and_past_ones_that_have_rows_of_its_time(two, tmp_path):
    past, present = str(tmp_path / "past"), str(tmp_path / "present")
    two.set_retention("Series", "25s", archive=past, confirm=True)
    two.sweep()
    two.set_retention("Series", archive=present)
    assert [each.name for each in two.delete_rows("Series", since="15s", dry_run=True).remnants] == [present]
    said = delete(two, "--hash", "a", "--yes").stdout
    assert f"Deleted 2 rows.\nThe archive in {past} may still have" in said
    assert present in said


def test_chunks_are_deleted_by_the_whole_hour(node):
    node.create_schema("Raw", hash_field="host", time_field="time")
    node.put_samples("Raw", "a", [{"time": START_SECS - age} for age in range(600, 3 * HOUR + 1, 600)])
    with pytest.raises(Invalid, match="by the hour"):
        node.delete_rows("Raw", since="90m", confirm=True)
    assert node.delete_rows("Raw", since="2h", confirm=True).rows_erased == 2
    node.tick()
    assert (len(list(node.samples("Raw", "a"))), len(list(node.home.chunks.iterdir()))) == (6, 1)


def test_the_audit_has_the_note_the_count_and_the_user_even_when_nothing_was_found(two, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "grace")
    delete(two, "--hash", "a", "--until", "15s", "--note", "request 114", "--yes")
    delete(two, "--hash", "nobody", "--note", "request 115")
    user = environment.user()
    assert user.startswith("grace as ")
    assert requests(two) == [
        {"rows": 0, "user": user, "note": "request 115"},
        {"rows": 3, "user": user, "note": "request 114", "until": "2027-01-15T07:59:45Z"},
    ]


def test_a_delete_names_the_backups_and_the_policy_that_it_does_not_reach(two, tmp_path):
    two.set_retention("Series", hash_ttl={"a": "1d"})
    two.cli("backup", "create", tmp_path / "backups")
    for said in (delete(two, "--hash", "a", code=1).stderr, delete(two, "--hash", "a", "--yes").stdout):
        assert f"The backups in {tmp_path / 'backups'} may still have" in said
        assert "The policy still names that partition" in said
    assert [each.kind for each in two.delete_rows("Series", "b", dry_run=True).remnants] == ["backup"]


@pytest.mark.parametrize("with_daemon", [False, True])
def test_after_compaction_a_deleted_key_is_in_no_file(real, with_daemon):
    def files_with_it():
        files = [path for path in real.home.path.rglob("*") if path.is_file()]
        return [path.name for path in files if PERSON.encode() in path.read_bytes()]

    db = real.start().client if with_daemon else real.client
    db.create_schema("Visits", hash_field="who", time_field="time")
    db.create_schema("Profile", hash_field="who")
    db.import_rows("Visits", [{"who": who, "time": START_SECS - n} for who in (PERSON, "bob") for n in range(500)])
    db.put("Profile", {"who": PERSON})
    db.set_retention("Visits", hash_ttl={PERSON: 50 * timedelta(days=365)})
    db.clear_retention("Visits")
    for schema in ("Visits", "Profile"):
        for verb in ("pin", "unpin"):
            real.run("schema-retention", verb, "--schema", schema, "--hash", PERSON)
    assert files_with_it()
    for schema in ("Visits", "Profile"):
        real.run("delete", "--schema", schema, "--hash", PERSON, "--note", "request 114", "--yes")
    real.run("compact")
    assert files_with_it() == []
    audit = real.run("audit", "--changes").stdout
    assert (audit.count("request 114"), audit.count('"action":"pin"'), db.count("Visits")) == (2, 2, 500)


def test_a_delete_over_http(daemon):
    daemon.client.create_schema("S", hash_field="who", time_field="time")
    daemon.client.put_many("S", [{"who": who, "time": START_SECS - DAY} for who in "ab"])
    request = {"schema": "S", "hash": "a", "note": "request 114", "user": "privacy desk"}
    status, reply = daemon.http("POST", "/api/db/delete", request)
    assert (status, reply["error"], reply["rows_taken"]) == (409, "confirmation_required", 1)
    assert daemon.http("POST", "/api/db/delete", request | {"untill": "1h", "confirm_expire_existing": True})[0] == 400
    assert daemon.http("POST", "/api/db/delete", request | {"confirm_expire_existing": True})[1]["rows_erased"] == 1
    assert requests(daemon.client) == [{"rows": 1, "user": "privacy desk", "note": "request 114"}]
    assert json.loads(daemon.run("query", "--schema", "S").stdout)["who"] == "b"
