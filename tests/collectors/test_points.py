"""What the lines of a collector become in a schema, and `put --format line`."""

import json
import random
import subprocess

import pytest
from harness import DAY, HOUR, START_SECS, YEAR, problems, wait_for

from node.errors import Conflict, Invalid, NotFound
from node.wire import routes
from node.wire.lines import WriteLines

T = START_SECS


def write(node, *lines, schema="M", precision="s"):
    return node.call(routes.WRITE_LINES, WriteLines(schema, "\n".join(lines).encode(), precision))


@pytest.fixture
def metrics(node):
    node.create_schema("M", hash_field="series", time_field="time")
    return node


def test_a_row_has_the_series_key_the_measurement_the_tags_and_the_fields(metrics):
    assert write(metrics, f'cpu,zone=eu,host=a load=0.5,up=t,note="ok" {T}').stored == 1
    assert metrics.get("M", "cpu,host=a,zone=eu", T) == {
        "series": "cpu,host=a,zone=eu",
        "measurement": "cpu",
        "host": "a",
        "zone": "eu",
        "time": T,
        "load": 0.5,
        "up": True,
        "note": "ok",
    }


@pytest.mark.parametrize("count", [1, 200])
def test_large_integers_and_nanoseconds_keep_their_values(metrics, count):
    values = {"a": 2**63 - 1, "b": -(2**63), "c": 2**53 + 1, "d": 2**64 - 1}
    fields = ",".join(f"{name}={value}{'u' if name == 'd' else 'i'}" for name, value in values.items())
    times = [T * 10**9 + n for n in range(count)]
    write(metrics, *(f"m {fields} {time}" for time in times), precision="ns")
    metrics.tick()
    assert list(metrics.query("M")) == [{"series": "m", "measurement": "m", "time": time, **values} for time in times]


@pytest.mark.parametrize(
    ("precision", "time"), [("h", T // 3600), ("m", T // 60), ("ms", T * 1000), ("us", T * 10**6), ("ns", T * 10**9)]
)
def test_one_instant_is_one_point_in_every_precision(metrics, precision, time):
    write(metrics, f"m a=1 {T}")
    write(metrics, f"m b=2 {time}", precision=precision)
    assert [(row["a"], row["b"]) for row in metrics.query("M")] == [(1, 2)]


@pytest.mark.parametrize("hash_field", ["series", "host", "measurement", None])
def test_points_merge_by_series_and_time_and_a_retry_changes_nothing(node, hash_field):
    """Against a dict. Unless the hash is the series key, different series share partitions and times."""
    node.create_schema("M", hash_field=hash_field, time_field="time")
    chance, expected = random.Random(0), {}
    everyone = [("cpu", {"host": "a"}), ("cpu", {"host": "a", "core": "0"}), ("mem", {"host": "a"}), ("cpu", {})]
    for number in range(12):
        lines, one_shape = [], number % 2
        for _ in range(60):
            name, tags = chance.choice(everyone[0:3:2] if one_shape else everyone)
            time = T + chance.randrange(20 * number + 20)
            fields = {"v": chance.randrange(3)} if one_shape else chance.choice([{"v": 7}, {"w": 8}, {"core_id": "0"}])
            series = ",".join([name, *chance.sample([f"{k}={v}" for k, v in tags.items()], len(tags))])
            lines.append(f"{series} {','.join(f'{k}={json.dumps(v)}' for k, v in fields.items())} {time}")
            expected.setdefault((name, *tags, time), {"measurement": name, **tags, "time": time}).update(fields)
        assert write(node, *lines).stored == 60
        before = list(node.query("M"))
        assert write(node, *lines).stored == 60
        assert list(node.query("M")) == before
        node.tick()
    stored = [{k: v for k, v in row.items() if k != "series" and (k, v) != ("host", "cpu")} for row in node.query("M")]
    assert len(stored) == len(expected)
    assert [row for row in expected.values() if row not in stored] == []
    assert problems(node) == []


def test_more_series_than_fit_in_a_run_share_one_time(node):
    node.create_schema("M", time_field="time")
    lines = [f"m,id={n} v={n} {T}" for n in range(5000)]
    assert (write(node, *lines).unchanged, write(node, *lines).unchanged, node.count("M")) == (0, 5000, 5000)


def test_a_retry_passes_a_pin_but_a_change_does_not(metrics):
    write(metrics, f"m v=1 {T}")
    metrics.retention_cli("pin", "M")
    assert write(metrics, f"m v=1 {T}").unchanged == 1
    assert "pinned" in write(metrics, f"m v=2 {T}").bad_lines[0].message
    assert metrics.get("M", "m", T)["v"] == 1


def test_expired_points_merge_too_so_that_a_longer_lifetime_or_a_rollup_has_them_whole(metrics):
    metrics.set_retention("M", "1h")
    assert write(metrics, f"m a=1 {T - DAY}", f"m b=2 {T - DAY}").already_expired == 2
    assert [(row["a"], row["b"]) for row in metrics.query("M", include_expired=True)] == [(1, 2)]


def test_a_point_that_is_visible_again_does_not_bring_back_expired_fields(metrics, clock):
    metrics.set_retention("M", "1h", age_from="written")
    write(metrics, f"m old=1 {T}")
    clock.advance(2 * HOUR)
    write(metrics, f"m new=2 {T}")
    assert list(metrics.query("M")) == [{"series": "m", "measurement": "m", "time": T, "new": 2}]


def test_lines_with_no_time_get_the_present_and_overwrite_nothing(metrics):
    write(metrics, "m a=1", "m b=2", "m a=3")
    write(metrics, "m a=4")
    rows = list(metrics.query("M"))
    assert [(row["a"], row.get("b")) for row in rows] == [(1, 2), (3, None), (4, None)]
    assert {row["time"] // 10**6 for row in rows} == {T}


def test_a_node_with_no_idea_of_the_time_dates_no_line(metrics, clock):
    clock.jump(-50 * YEAR)
    with pytest.raises(Conflict, match="clock"):
        write(metrics, "m v=1")
    assert write(metrics, f"m v=1 {T}").stored == 1


def test_a_series_key_past_the_limit_is_shortened_and_stays_distinct(metrics):
    label = "é" * 2000
    assert write(metrics, f"m,label={label}1 v=1 {T}", f"m,label={label}2 v=2 {T}").stored == 2
    rows = list(metrics.query("M"))
    assert ({row["label"] for row in rows}, len({row["series"] for row in rows})) == ({f"{label}1", f"{label}2"}, 2)


def test_bad_lines_are_named_by_number_and_the_rest_are_stored(node):
    node.cli("schema", "create", "M", "--hash-field=series", "--time-field=time", "--field=measurement", "--field=v")
    good = [f'm v="{"x" * 100}\n" {T + n}' for n in range(12_000)]
    report = write(node, "# comment", "m v=", *good, f"m other=1 {T}", *["nonsense"] * 100)
    assert (report.stored, report.rejected, node.count("M"), len(report.bad_lines)) == (12_000, 102, 12_000, 20)
    named = [(bad.line, bad.text, bad.well_formed) for bad in report.bad_lines[:3]]
    assert named == [(2, "m v=", False), (24_003, f"m other=1 {T}", True), (24_004, "nonsense", False)]


def test_only_an_existing_time_series_takes_lines(node):
    node.create_schema("Keyed", hash_field="series")
    with pytest.raises(Invalid, match="has no time field"):
        write(node, f"m v=1 {T}", schema="Keyed")
    with pytest.raises(NotFound):
        write(node, f"m v=1 {T}")
    assert "M" not in node.cli("schema", "list").stdout.split()


def test_put_names_bad_lines_goes_on_and_exits_1(metrics):
    text = f"\ufeffm v=1 {T}\r\nm v=2 {T}000\r\nm v=3 {T + 1}".encode()
    result = metrics.cli("put", "--schema=M", "--format=line", "--precision=s", input=text, code=1)
    assert (result.stdout, [row["v"] for row in metrics.query("M", "m")]) == ("Stored 2 lines.\n", [1, 3])
    assert "Line 2: Its time is not in the years 1990 to 2200 at precision s; it would fit" in result.stderr
    metrics.cli("put", "--schema=M", "--format=line", "--ttl=1h", "m v=1", code=2)
    assert json.loads(metrics.cli("put", "--schema=M", "--format=line", "--json", "n v=1").stdout)["stored"] == 1


@pytest.mark.parametrize("with_daemon", [False, True])
def test_put_stores_each_line_as_it_arrives(real, with_daemon):
    (real.start() if with_daemon else real).client.create_schema("M", hash_field="series", time_field="time")
    put = real.spawn("put", "--schema=M", "--format=line", stdin=subprocess.PIPE, bufsize=0)
    for count, sent in enumerate([b'm v=1\nm s="two\n', b'lines"\nm v', b"=3\n"], start=1):
        put.stdin.write(sent)
        wait_for(lambda count=count: real.client.count("M") == count)
    assert (put.communicate()[0], put.returncode) == (b"Stored 3 lines.\n", 0)
    assert [row.get("v") or row["s"] for row in real.client.query("M")] == [1, "two\nlines", 3]
