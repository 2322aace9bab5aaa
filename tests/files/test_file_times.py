"""Times as servers and languages print them, and the fields that a policy goes by."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from harness import START_SECS
from readers import KEYED, SERIES, make_schema, read, refusal, said, times

from node.values.schedule import next_run_us
from node.values.times import parse_time_ns, parse_time_us
from node.wire.policy import Settings


@pytest.mark.parametrize(
    ("cell", "iso", "options"),
    [
        ("[04/Mar/2024:10:00:03 +0100]", "2024-03-04T09:00:03Z", {}),
        ("2024-03-04 10:00:03.123456789 +0100 CET m=+0.01", "2024-03-04T09:00:03.123456789Z", {}),
        ("Mon Mar 04 2024 10:00:03 GMT-0500 (Eastern Standard Time)", "2024-03-04T15:00:03Z", {}),
        ("Mon Mar  4 10:00:03 UTC 2024", "2024-03-04T10:00:03Z", {}),
        ("Mon Mar  4 10:00:03 CET 2024", "2024-03-04T09:00:03Z", {"tz": "Europe/Oslo"}),
        ("2024-03-04T10:00+01:00[Europe/Paris]", "2024-03-04T09:00Z", {}),
        ("2024-03-04 10:00 UTC+1", "2024-03-04T09:00Z", {}),
        ("2024-03-04 10:00 Etc/GMT+1", "2024-03-04T11:00Z", {}),
        ("2024-02-29 24:00:00", "2024-03-01T00:00Z", {}),
        ("20240304", "2024-03-04T00:00Z", {}),
        ("20240304100003", "2024-03-04T10:00:03Z", {}),
        ("1.709546400e+09", "2024-03-04T10:00Z", {}),
        ("2024030410", "2024-03-04T10:00Z", {"time_format": "%Y%m%d%H"}),
        ("2024030410", "2034-02-20T06:40:10Z", {"time_format": "%s"}),
        ("04/Mar/2024:10:00:03 +0100", "2024-03-04T09:00:03Z", {"time_format": "%d/%b/%Y:%T %z"}),
        ("2024-03-04_24:00", "2024-03-05T00:00Z", {"time_format": "%F_%R"}),
        ("03/04/24 10:00", "2024-03-04T10:00Z", {"time_format": "%D"}),
    ],
)
def test_a_time_is_read_as_its_writer_meant_it(cell, iso, options):
    assert parse_time_ns(*times(cell, **options)) == parse_time_ns(iso)


@pytest.mark.parametrize("cell", ["2024-03-04-10-15", "31/Feb/2024:10:00:00 +0100", "2024-03-04 10:00 CET+1"])
def test_a_time_that_is_refused_is_not_said_to_lack_its_year(cell):
    assert "year" not in times(cell)[0].message


def test_ten_figures_that_may_be_an_hour_are_settled_by_the_file_or_refused():
    assert "--time-format" in refusal("at\n2024030410\n2024030411\n", SERIES)
    assert times("2024030410", "2024030470") == ["2024030410", "2024030470"]


@pytest.mark.parametrize(
    "data",
    [
        "Date,Time\n2024-03-15,14:30\n",
        "Time,Probe,Date\n2:30 PM,a,3/15/2024\n",
        "Date,Length,Uhrzeit\n15.03.2024,01:10,14:30:00\n",
        "Date,Time\n20240315,1430\n",
        "Date,Time\n2024-03-15 00:00:00,14:30:00\n",
        '{"date": "2024-03-15", "time": "14:30"}\n',
    ],
    ids=range(6),
)
def test_a_date_and_a_time_in_two_columns_are_one_time(data):
    for field in ("date", "time") if "ime" in data else ("date",):
        schema = make_schema(time_field=field)
        assert parse_time_us(read(data, schema, tz="+01:00")[0][field]) == parse_time_us("2024-03-15T13:30Z")
        assert "as one time" in said(data, schema)


def test_a_whole_time_or_a_duration_is_joined_to_nothing():
    assert read("at,alarm\n2024-03-15 00:00:00,07:30\n", SERIES)[0]["at"] == "2024-03-15 00:00:00"
    assert read("at,duration\n2024-03-15,07:30\n", SERIES)[0]["at"] == "2024-03-15"


def test_times_far_ahead_and_times_with_no_zone_are_remarked_on():
    assert said("at\n2024-03-04T10:00Z\n2190-03-04T10:00Z\n", SERIES) == "3: at: stored with a time over a day ahead"
    assert "taken as UTC" in said("at\n2024-03-04 10:00\n", SERIES)
    assert not said("at\n2024-03-04 10:00\n", SERIES, tz="UTC")
    assert not said('{"at": "2024-03-04 10:00", "_key": {"range": "2024-03-04T10:00:00Z"}}', SERIES)


@pytest.mark.parametrize("policy", [Settings(expires_field="until"), Settings(age_from="field:until")])
@pytest.mark.parametrize("data", ["ID,Until\na,15/03/2024 10:00\n", '{"id": "a", "UNTIL": "15 Mar 2024 10:00"}'])
def test_a_policys_field_is_read_as_a_time_field_is(data, policy):
    assert read(data, KEYED, policy=policy, tz="Asia/Tokyo") == [{"id": "a", "until": "2024-03-15T10:00:00+09:00"}]


def test_a_row_lives_until_its_local_deadline_and_unreadable_ones_are_counted(node):
    node.cli("schema", "create", "Lease", "--hash-field", "id")
    node.retention_cli("set", "Lease", "--expires-field", "until")
    deadline = datetime.fromtimestamp(START_SECS + 7200, ZoneInfo("America/Phoenix"))
    text = f"ID,Until\na,{deadline:%Y-%m-%d %H:%M:%S}\nb,soon\nc,\nd,next week\n"
    done = node.cli("import", "--schema", "Lease", "--tz", "America/Phoenix", "--json", "-", input=text)
    assert json.loads(done.stdout)["notes"] == ["-: until: stored with an unreadable time (2 lines, from line 3)."]
    node.clock.advance(7199)
    assert node.sweep().rows_reaped == 0
    node.clock.advance(2)
    assert node.sweep().rows_reaped == 1


@pytest.mark.parametrize(("days", "day"), [("MON-SUN", 4), ("sat-sun", 9), ("SUN-SUN", 10), ("WED,FRI-SUN", 6)])
def test_a_range_of_weekdays_may_end_on_sunday(days, day):
    assert next_run_us(f"0 3 * * {days}", parse_time_us("2024-03-04")) == parse_time_us(f"2024-03-{day:02}T03:00")


def test_a_deadline_takes_the_time_of_day_beside_it_and_no_other():
    options = {"policy": Settings(expires_field="until")}
    [row] = read("id,until,clock\na,2024-03-15,23:30\n", KEYED, **options)
    assert row["until"] == "2024-03-15 23:30"
    [row] = read("id,day,time,until\na,2024-03-01,23:30,2024-03-15\n", KEYED, **options)
    assert row["until"] == "2024-03-15"
