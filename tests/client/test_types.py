"""Python's own types, as arguments and in rows."""

import time
import uuid
from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from harness import HOUR

from node.errors import Invalid
from node.wire import routes
from node.wire.rows import Mutation


@pytest.fixture
def zone(monkeypatch):
    def choose(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield choose
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    "id", [42, -1, 1.5, 1e22, 2**70, uuid.UUID(int=7), date(2024, 1, 2), datetime.now(UTC)], ids=type
)
def test_a_row_is_found_by_the_value_that_is_its_key(node, id):
    node.create_schema("S", hash_field="a", range_field="b")
    node.put("S", {"a": id, "b": id, "n": 1})
    assert node.get("S", id, id)["n"] == node.count("S", id) == len(list(node.query("S", id))) == 1
    assert node.delete("S", id, id)


@pytest.mark.parametrize("id", [True, [1], float("nan"), object()], ids=type)
def test_other_values_are_not_keys(node, id):
    node.create_schema("S", hash_field="id")
    with pytest.raises(Invalid):
        node.get("S", id)


def test_times_are_datetimes_dates_or_timedeltas(node, clock):
    node.series(ages=[3 * HOUR, 2 * HOUR, HOUR])
    now = datetime.fromtimestamp(clock.now, timezone(timedelta(hours=-7)))

    def ages(**span):
        return [(clock.now - row["time"]) // HOUR for row in node.query("Series", **span)]

    assert ages(since=now - timedelta(hours=2)) == ages(since=timedelta(hours=2)) == [2, 1]
    assert ages(since=now.date(), until=timedelta(minutes=90)) == [3, 2]
    assert node.get("Series", "a", now - timedelta(hours=1))
    node.put_samples("Series", 7, [{"time": now - timedelta(minutes=n), "n": n} for n in (1, 9)])
    assert [sample["n"] for sample in node.samples("Series", 7, since=timedelta(minutes=5), until=now)] == [1]


def test_an_age_with_part_of_a_second_is_exact(real):
    real.client.create_schema("S", time_field="time")
    real.client.put_many("S", [{"time": datetime.now(UTC) - timedelta(hours=n), "n": n} for n in (1, 3)])
    assert [row["n"] for row in real.client.query("S", since=timedelta(hours=2, microseconds=1))] == [1]


@pytest.mark.parametrize("ttl", [timedelta(minutes=5), timedelta(milliseconds=1500)])
def test_a_timedelta_is_a_rows_lifetime(node, clock, ttl):
    node.create_schema("S", hash_field="id")
    node.put("S", {"id": "a"}, ttl=ttl)
    node.merge("S", {"id": "b"}, ttl=ttl)
    node.put_many("S", [{"id": "c"}], ttl=ttl)
    clock.advance(ttl.total_seconds() - 0.001)
    assert node.count("S") == 3
    clock.advance(0.002)
    assert node.count("S") == 0


@pytest.mark.parametrize("ttl", [timedelta(0), timedelta(seconds=-1), timedelta(microseconds=-1), timedelta.max, 60])
def test_a_doubtful_lifetime_is_refused(node, ttl):
    node.create_schema("S", hash_field="id")
    for call in (lambda: node.put("S", {"id": "a"}, ttl=ttl), lambda: node.set_retention("S", ttl)):
        with pytest.raises(Invalid) as refusal:
            call()
        assert refusal.value.code == "bad_duration"


def test_settings_have_the_command_lines_names_and_spellings_or_the_wires(node):
    node.series("A")
    node.series("B")
    hour = timedelta(hours=1)
    spelt = node.set_retention("A", 24 * hour, grace="5m", max_bytes="500MB", hash_ttl={7: hour}, schedule=hour)
    wire = node.set_retention(
        "B", ttl_seconds=86400, grace_seconds=300, max_bytes=500_000_000, hash_ttl_seconds={"7": 3600}, schedule="3600s"
    )
    assert spelt.retention_policy == wire.retention_policy
    assert node.set_retention("B", grace_seconds=hour).retention_policy.grace_seconds == 3600


@pytest.mark.parametrize("number", [float("nan"), float("inf"), float("-inf")])
def test_nan_and_infinity_are_refused_at_any_depth(node, number):
    node.series()
    row = {"host": "a", "time": node.clock.now, "deep": {"values": [1, (None, number)]}}
    for call in (
        lambda: node.put("Series", row),
        lambda: node.put_many("Series", [row]),
        lambda: node.import_rows("Series", [row]),
        lambda: node.put_samples("Series", "a", [row]),
        lambda: node.call(routes.MUTATE, Mutation("Series", "update", row)),
        lambda: list(node.query("Series", since=number)),
    ):
        with pytest.raises(Invalid, match="not a number that JSON can hold"):
            call()
    assert node.stored() == 0


def test_a_datetime_with_no_zone_is_refused_where_local_time_is_not_utc(node, zone):
    node.series()
    naive = datetime(2027, 1, 15, 7)
    zone("UTC0")
    node.put("Series", {"host": "a", "time": naive})
    assert node.get("Series", "a", naive.replace(tzinfo=UTC))
    zone("PST8")
    for call in (
        lambda: node.put("Series", {"host": "b", "time": naive}),
        lambda: node.get("Series", "a", naive),
        lambda: node.query("Series", since=naive),
    ):
        with pytest.raises(Invalid, match="has no zone"):
            call()
