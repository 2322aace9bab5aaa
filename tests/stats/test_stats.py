"""`stats` and `partitions`, over schemas with no rollup."""

import random
from collections import defaultdict
from datetime import timedelta

import pytest
from harness import DAY, HOUR, MINUTE, START_SECS, json_lines

from node.errors import Invalid, TooLarge
from node.values import limits
from node.values.times import format_time

PARTS = ("count", "min", "max", "mean", "sum", "last")


def load(node, values, **fields):
    """One row a minute, ending a minute ago."""
    node.create_schema("Cpu", hash_field="host", time_field="time")
    first = node.clock.now - len(values) * MINUTE
    rows = [{"host": "a", "time": first + n * MINUTE, "load": value, **fields} for n, value in enumerate(values)]
    assert not node.import_rows("Cpu", rows).rejected


def parts(group):
    return tuple(getattr(group, part) for part in PARTS)


def test_a_pipe_gets_json_lines_with_the_names_of_the_columns(node):
    load(node, [3, 1.5, 6, 1.5], zone="eu")
    assert json_lines(node.cli("stats", "--schema", "Cpu", "--field", "load").stdout) == [
        {"count": 4, "min": 1.5, "max": 6, "mean": 3, "sum": 12, "last": 1.5}
    ]
    options = ("--by", "zone", "--every", "2m", "--where", "host=a", "--sort", "max")
    assert json_lines(node.cli("stats", "--schema", "Cpu", "--field", "load", *options).stdout) == [
        {"zone": "eu", "time": "2027-01-15T07:58:00Z", **dict(zip(PARTS, (2, 1.5, 6, 3.75, 7.5, 1.5), strict=True))},
        {"zone": "eu", "time": "2027-01-15T07:56:00Z", **dict(zip(PARTS, (2, 1.5, 3, 2.25, 4.5, 1.5), strict=True))},
    ]


def test_every_kind_of_question_agrees_with_plain_python(node):
    chance = random.Random(1)
    rows = [
        {"host": host, "time": START_SECS - age * 7, "load": chance.randrange(800) / 8, "zone": host * 2}
        | ({"code": chance.choice([200, 404, 500])} if age > 2500 or age % 5 else {})
        for host in "abc"
        for age in range(1, 3000)
    ]
    node.create_schema("Cpu", hash_field="host", time_field="time")
    node.import_rows("Cpu", rows)
    for by, every, where, hash, since in [
        ([], None, {}, None, 0),
        (["host"], HOUR, {}, None, START_SECS - 7000),
        (["zone", "code"], None, {}, None, 0),
        (["code"], 10 * MINUTE, {"zone": "bb"}, None, 0),
        ([], MINUTE, {"code": 404}, "c", START_SECS - 9001),
    ]:
        groups = defaultdict(list)
        for row in rows:
            if since <= row["time"] < START_SECS - 70 and hash in (None, row["host"]) and where.items() <= row.items():
                period = every and format_time(row["time"] // every * every * 1_000_000)
                groups[(*map(row.get, by), period)].append((row["time"], row["load"]))
        asked = {"by": by, "every": every and f"{every}s", "where": where, "since": since or None}
        reply = node.stats("Cpu", "load", hash, until=START_SECS - 70, **asked)
        assert len(reply.groups) == len(groups)
        for group in reply.groups:
            times, values = zip(*sorted(groups[(*group.by.values(), group.time)]), strict=True)
            expected = len(times), min(values), max(values), sum(values) / len(values), sum(values), values[-1]
            assert parts(group) == pytest.approx(expected, rel=1e-14)


def test_numbers_in_text_are_read_and_other_values_are_skipped_and_counted(node):
    load(node, ["1.5", " 007 ", "+.5", "1e1", None, "n/a", "", "NaN", "inf", "1_0", "1e999", True, [1], 1e308])
    result = node.cli("stats", "--schema", "Cpu", "--field", "load")
    assert json_lines(result.stdout) == [{"count": 4, "min": 0.5, "max": 10, "mean": 4.75, "sum": 19, "last": 10}]
    assert "Skipped 9 values" in result.stderr


@pytest.mark.parametrize("odd", ["nan", "inf", True, 1e308, 10**400])
def test_one_odd_value_among_numbers_is_skipped(node, odd):
    load(node, [1, odd, 2])
    reply = node.stats("Cpu", "load")
    assert (parts(reply.groups[0]), reply.skipped) == ((2, 1, 2, 1.5, 3, 2), 1)


def test_integers_add_up_exactly_and_decimals_without_noise(node):
    load(node, [2**64 - 1, 2**53 + 1])
    assert node.stats("Cpu", "load").groups[0].sum == 2**64 + 2**53
    node.put_many("Cpu", [{"host": "b", "load": 0.1}, {"host": "b", "load": 0.2}])
    assert parts(node.stats("Cpu", "load", "b").groups[0])[3:5] == (0.15, 0.3)


def test_groups_of_any_type_stay_apart_and_in_order(node):
    node.create_schema("Cpu", hash_field="host", time_field="time")
    kinds = [9, 10, "1", True, [1], None]
    node.put_many("Cpu", [{"host": "a", "load": 1, "count": kind} for kind in [1, *reversed(kinds)]])
    printed = json_lines(node.cli("stats", "--schema", "Cpu", "--field", "load", "--by", "count").stdout)
    assert [(repr(line["by_count"]), line["count"]) for line in printed] == [(repr(kind), 1) for kind in [1, *kinds]]


@pytest.mark.parametrize("tied", [2, 70])
def test_of_values_that_share_the_last_time_the_greatest_is_last(node, tied):
    load(node, list(range(1000, 1200)))
    node.import_rows("Cpu", [{"host": "a", "time": START_SECS, "load": tied - n} for n in range(tied)])
    node.tick()
    assert node.stats("Cpu", "load").groups[0].last == tied


def test_a_tag_that_changes_between_blocks_is_read_from_each(node):
    node.create_schema("Cpu", hash_field="host", time_field="time")
    rows = [{"host": "a", "time": START_SECS - n, "load": 1, "zone": "ab"[n // 256 % 2]} for n in range(1024)]
    node.import_rows("Cpu", rows)
    node.tick()
    assert [group.count for group in node.stats("Cpu", "load", by="zone").groups] == [512, 512]


def test_expired_rows_do_not_count(node):
    load(node, [1, 2, 4])
    node.set_retention("Cpu", "2m")
    assert node.stats("Cpu", "load").groups[0].sum == 6


def test_weeks_start_on_mondays(node):
    load(node, [1])
    assert node.stats("Cpu", "load", every=timedelta(weeks=1)).groups[0].time == "2027-01-11T00:00:00Z"


@pytest.mark.parametrize("key", ["hash_field", "range_field"])
def test_rows_whose_keys_are_not_times_go_by_their_last_write(node, clock, key):
    node.create_schema("Job", **{key: "id"})
    for id, secs in (("z", 9), ("a", 5), ("m", 2)):
        node.put("Job", {"id": id, "secs": secs})
        clock.advance(DAY)
    assert parts(node.stats("Job", "secs").groups[0]) == (3, 2, 9, pytest.approx(16 / 3), 16, 2)
    recent = node.stats("Job", "secs", since="2d", every="1d")
    if key == "hash_field":
        assert [group.sum for group in recent.groups] == [5, 2]
    else:
        assert (recent.groups, len(recent.notes)) == ([], 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--field", "laod"], "Did you mean load?"),
        (["--field", "load", "--by", "hots"], "Did you mean host?"),
        (["--field", "load", "--where", "zoen=eu"], "Did you mean zone?"),
        (["--field", "load", "--by", "time"], "--every"),
        (["--field", "host"], "--by"),
        (["--field", "load", "--every", "5"], "no unit"),
        (["--field", "load", "--since", "1d", "--until", "2d"], "--since is the older"),
        (["--field", "load", "--chart"], "needs --every or --by"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(node, options, cause):
    load(node, [1], zone="eu")
    assert cause in node.cli("stats", "--schema", "Cpu", *options, code=2).stderr


def test_chunks_are_not_passed_over_in_silence(node):
    load(node, [1])
    node.put_samples("Cpu", "a", [{"time": START_SECS, "load": 2}])
    with pytest.raises(Invalid, match="holds chunks"):
        node.stats("Cpu", "load")


def test_too_many_groups_are_refused(node, monkeypatch):
    monkeypatch.setattr(limits, "STATS_GROUPS", 3)
    load(node, [1, 2, 3, 4])
    assert len(node.stats("Cpu", "load", every="1m", since="3m").groups) == 3
    with pytest.raises(TooLarge):
        node.stats("Cpu", "load", every="1m")


def test_partitions_have_their_unexpired_rows_and_times(node):
    node.series(ages=[DAY + 1, HOUR, 601], hashes=["quiet"])
    node.series(ages=[600], hashes=["busy"])
    node.series(ages=[DAY + 1], hashes=["gone"])
    node.set_retention("Series", "1d", confirm=True)
    quiet = {"hash": "quiet", "rows": 2, "oldest": "2027-01-15T07:00:00Z", "newest": "2027-01-15T07:49:59Z"}
    assert [each.hash for each in node.partitions("Series")] == ["busy", "quiet"]
    assert json_lines(node.cli("partitions", "--schema", "Series", "--silent-for", "10m").stdout) == [quiet]


def test_a_silent_partition_is_found_beyond_a_page_of_busy_ones(node):
    node.series(ages=[1], hashes=[f"busy{number}" for number in range(limits.PAGE_ROWS)])
    node.series(ages=[HOUR], hashes=["quiet"])
    assert [each.hash for each in node.partitions("Series", silent_for="10m")] == ["quiet"]
    assert len(list(node.partitions("Series"))) == limits.PAGE_ROWS + 1


def test_both_are_served_over_http(daemon):
    daemon.client.create_schema("Cpu", hash_field="host", time_field="time")
    daemon.client.put("Cpu", {"host": "a", "time": "2024-03-01T12:00:00Z", "load": 0.5})
    status, reply = daemon.http("POST", "/api/stats", {"schema": "Cpu", "field": "load", "by": ["host"]})
    assert (status, reply["groups"][0]["by"], reply["groups"][0]["max"]) == (200, {"host": "a"}, 0.5)
    status, reply = daemon.http("GET", "/api/partitions?schema=Cpu&silent_for_seconds=600")
    assert (status, reply["partitions"][0]["newest"]) == (200, "2024-03-01T12:00:00Z")
