import json
import random
import re

import pytest
from harness import DAY, START_SECS, json_lines, problems

from lastdb_cli import batching
from lastdb_cli.files.batches import Batch
from node.errors import Invalid
from node.values.times import parse_time_ns, parse_times
from node.wire import routes, rows


def load(node, text, *options, code=0, schema="Series"):
    return json.loads(node.cli("import", "--schema", schema, "-", "--json", *options, input=text, code=code).stdout)


def counts(report):
    return {name: count for name, count in report.items() if type(count) is int and count}


def test_rows_with_one_time_are_all_kept_and_a_repeat_changes_nothing(node):
    node.series()
    text = "time,value\n" + "".join(f"2014-03-09 03:00:00,{value}\n" for value in (1, 2, 2, 3, 1))
    assert counts(load(node, text, "--set", "host=a")) == {"imported": 5}
    assert counts(load(node, text, "--set", "host=a")) == {"unchanged": 5}
    assert [str(row["value"]) for row in node.query("Series")] == list("12231")


def test_replace_overwrites_a_row_with_the_same_time(node):
    node.series(ages=[0], value=1)
    row = json.dumps({"host": "a", "time": START_SECS, "value": 2})
    assert counts(load(node, row, "--replace")) == {"replaced": 1}
    assert [row["value"] for row in node.query("Series")] == [2]


def test_rows_past_their_lifetime_are_reported_and_not_lost_to_each_other(node):
    node.series()
    node.set_retention("Series", "5d")
    ages = [0, 1, 2, 3, 4, 5, 6, 7, 8, 8]
    text = "host,time,n\n" + "".join(f"a,{START_SECS - age * DAY},{n}\n" for n, age in enumerate(ages))
    assert counts(load(node, text)) == {"imported": 10, "already_expired": 4}
    assert counts(load(node, text)) == {"unchanged": 10, "already_expired": 4}
    assert (node.count("Series"), node.stored()) == (6, 10)


def test_good_rows_are_stored_and_each_bad_line_is_named(node, tmp_path):
    node.series()
    (path := tmp_path / "in.csv").write_text("host,time\na,1700000000\nb,140214\n,1700000000\nc,1700000001\n")
    result = node.cli("import", "--schema", "Series", path, code=1)
    assert "imported=2 unchanged=0 replaced=0 rejected=2" in result.stdout
    assert "in.csv, line 3" in result.stderr
    assert "in.csv, line 4" in result.stderr


def test_a_missing_file_stops_the_import_before_any_row(node, tmp_path):
    node.series()
    (path := tmp_path / "in.csv").write_text("host,time\na,1700000000\n")
    assert "No such file" in node.cli("import", "--schema", "Series", path, tmp_path / "absent", code=1).stderr
    assert node.stored() == 0


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_a_round_trip_keeps_every_key_age_and_value(node, spare_node, clock, format):
    node.series(ages=[5, 6], formula="=1+1", number=1.5, nothing=None)
    load(node, json.dumps({"host": "a", "time": START_SECS - 5, "twin": True}))
    node.put("Series", {"host": "b"}, ttl="1h")
    node.put("Series", {"host": "c"}, ttl="last:3")
    clock.advance(100)
    spare_node.series()
    text = node.cli("export", "--schema", "Series", "--format", format).stdout_bytes
    assert counts(load(spare_node, text)) == {"imported": 5}
    assert counts(load(spare_node, text)) == {"unchanged": 5}
    exports = [json_lines(each.cli("export", "--schema", "Series").stdout) for each in (node, spare_node)]
    assert exports[0] == exports[1]


def test_an_old_export_does_not_overwrite_a_newer_row_unasked(node, clock):
    node.create_schema("S", hash_field="id")
    node.put("S", {"id": "a", "v": 1})
    old = node.cli("export", "--schema", "S").stdout
    clock.advance(100)
    node.put("S", {"id": "a", "v": 2})
    assert "written later" in load(node, old, schema="S", code=1)["rejections"][0]["message"]
    assert node.get("S", "a")["v"] == 2
    load(node, old, "--replace", schema="S")
    assert node.get("S", "a")["v"] == 1


def test_export_says_when_it_leaves_out_expired_rows(node):
    node.series(ages=[1, 2, 100])
    node.set_retention("Series", "1m")
    result = node.cli("export", "--schema", "Series", "--json")
    assert len(json.loads(result.stdout)["rows"]) == 2
    assert "1 expired row hidden" in result.stderr
    assert len(node.cli("export", "--schema", "Series", "--include-expired").stdout.splitlines()) == 3


def test_importing_the_same_fields_with_a_longer_lifetime_keeps_the_row(node, clock):
    node.create_schema("S", hash_field="id")
    node.put("S", {"id": "a"}, ttl="1m")
    assert counts(load(node, json.dumps({"id": "a", "_expires_at": START_SECS + DAY}), schema="S")) == {"replaced": 1}
    clock.advance(61)
    assert node.count("S") == 1


def test_importing_a_row_again_renews_it_where_age_counts_from_the_last_write(node, clock):
    node.create_schema("S", hash_field="id")
    node.set_retention("S", "1m")
    for expected in ({"imported": 1}, {"unchanged": 1}, {"unchanged": 1}):
        assert counts(load(node, '{"id": "a"}', schema="S")) == expected
        clock.advance(59)
        assert node.count("S") == 1


def test_delete_names_another_row_of_the_same_time(node):
    node.series()
    twins = "host,time,v\na,1700000000,1\na,1700000000,2\n"
    load(node, twins)
    said = node.cli("delete", "--schema", "Series", "--hash", "a", "--range", 1700000000).stderr
    assert "Another row has that time: --range '00000000001700000000#" in said


def test_columns_and_rows_are_stored_alike_whatever_is_odd_about_them(node, spare_node):
    draw = random.Random(1)
    odd = {
        "host": [7, "7", 7.0, True, None, "", "x" * 2000, ["a"]],
        "time": [f"{START_SECS}.000000001", "2027-01-15T08:00:01+01:00", 20140214, None, True, {}, START_SECS * 1000],
        "v": ["text", None, True, 1.0],
    }
    for each in (node, spare_node):
        each.create_schema("S", hash_field="host", time_field="time", fields={"v": "number", "note": None})
    for share in (0, 0.002, 0.2, 0):
        many = [
            {"host": draw.choice("ab"), "time": START_SECS + draw.randrange(3000), "v": n, "note": ""}
            for n in range(1500)
        ]
        many = [
            {k: draw.choice(odd[k]) if k in odd and draw.random() < share else v for k, v in row.items()}
            for row in many
        ]
        many[700]["note"] = "x" * (1 + bool(share) * 2**20)
        columns = {name: [row[name] for row in many] for name in many[0]}
        # An empty _ttl means nothing, but takes a row off the bulk path.
        one_by_one = spare_node.import_rows("S", [row | {"_ttl": None} for row in many])
        in_bulk = node.call(routes.IMPORT, rows.Import("S", columns=columns))
        assert (in_bulk.imported, in_bulk.rejections) == (one_by_one.imported, one_by_one.rejections)
        assert bool(in_bulk.rejected) == bool(share)
        assert node.call(routes.IMPORT, rows.Import("S", columns=columns)).unchanged == in_bulk.imported
    exports = [each.cli("export", "--schema", "S").stdout for each in (node, spare_node)]
    assert len({re.sub('"_written_at":"[^"]*"', "", text) for text in exports}) == 1
    assert problems(node) == []


@pytest.mark.parametrize(
    "values",
    [
        [START_SECS, START_SECS + 1],
        [START_SECS, START_SECS * 1000, 5, -1, 0],
        [START_SECS * 10**9, 10**30],
        ["2027-01-15T08:00:00Z", "2027-01-15 09:00:00.25+01:00"],
        ["2027-01-15T08:00:00", "2027-01-15"],
        ["2027-01-15T08:00:00", "2027-01-15T08:00:00Z"],
        ["2027-01-15T08:00:00.123456789Z"],
        ["20270115", "2027-01-15"],
        ["1970-01-01", "2027-01-15", ""],
        [1.8e9, 1.8e18, 1_800_000_000_000_000_000],
    ],
)
def test_a_column_of_times_reads_as_its_values_do(values):
    def one(value):
        try:
            return parse_time_ns(value)
        except Invalid:
            return 0

    counts, unit_ns = parse_times(values)
    assert [count * unit_ns for count in counts] == list(map(one, values))


def test_an_import_shortens_its_slices_while_others_wait(node, clock, monkeypatch):
    def slice_sizes(name, others_wait):
        monkeypatch.setattr(type(node.runtime.store), "others_wait", others_wait)
        sizes.clear()
        node.series(name, ages=range(9000))
        return list(filter(None, sizes))

    def reserve(count):
        sizes.append(count)
        clock.advance(us=4 * count)
        return real(count)

    sizes, real = [], node.runtime.guard.reserve_write_times
    monkeypatch.setattr(node.runtime.guard, "reserve_write_times", reserve)
    assert max(slice_sizes("Alone", False)) >= 4096
    assert max(slice_sizes("Shared", True)[1:]) <= 768


def test_a_cap_by_write_time_keeps_the_rows_that_came_last_in_the_file(node):
    node.series()
    node.set_retention("Series", keep_last=2, age_from="written")
    node.import_rows("Series", [{"host": "a", "time": START_SECS - age} for age in range(10)])
    node.sweep()
    assert node.ages() == [9, 8]


def test_requests_bring_whole_blocks_of_partitions_that_take_turns():
    lines = [range(start, start + 100) for start in range(0, 2000, 100)]
    read = [Batch(some, {"host": [n % 3 for n in some], "n": list(some)}) for some in lines]
    sent = [request for request in batching.requests(read, 500, "host") if request.lines]
    assert [len(request.lines) for request in sent] == [384, 384, 384, 384, 464]
    assert [n for request in sent for n in request.decoded().columns["n"]] == list(range(2000))


@pytest.mark.parametrize("ragged", [False, True])
def test_followers_hear_each_live_row_of_an_import_once(node, ragged):
    node.series(ages=[5], hashes="b")
    node.set_retention("Series", "30s")
    heard = []
    node.runtime.store.publish = lambda events: heard.extend(line for event in events for _, line in event.lines)
    many = [
        {"host": host, "time": START_SECS - age, f"v{age % 2 * ragged}": age}
        for host, count in (("a", 40), ("b", 8), ("c", 1))
        for age in range(count)
    ]
    assert node.import_rows("Series", many).already_expired == 9
    live = [row for row in many if row["time"] >= START_SECS - 30]
    assert sorted(json.dumps(line["fields"]) for line in heard) == sorted(map(json.dumps, live))
