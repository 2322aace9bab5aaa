import json

import pytest
from harness import START_SECS, json_lines, ledger

from node.errors import Invalid
from node.wire import routes
from node.wire.base import Key
from node.wire.rows import Mutation, MutationBatch


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        ({}, []),
        ({"hash_field": "h"}, ["--hash", "x"]),
        ({"range_field": "r"}, ["--range", "7"]),
        ({"hash_field": "h", "range_field": "r"}, ["--hash", "x", "--range", "7"]),
    ],
)
def test_put_get_and_delete_in_each_layout(node, keys, options):
    node.create_schema("S", **keys)
    row = {"h": "x", "r": 7, "nested": {"a": [1, None, 2**70]}}
    node.cli("put", "--schema", "S", json.dumps(row | {"old": 1}))
    node.cli("put", "--schema", "S", json.dumps(row))
    assert json.loads(node.cli("get", "--schema", "S", *options).stdout) == row
    node.cli("delete", "--schema", "S", *options)
    node.cli("get", "--schema", "S", *options, code=1)
    node.cli("delete", "--schema", "S", *options)
    assert [(entry.caller, entry.keys) for entry in ledger(node)] == [("user", 1)]


@pytest.mark.parametrize("options", [[], ["--range", "1700000000"], ["--hash", "", "--range", "1"]])
def test_delete_needs_a_key(node, options):
    node.series(ages=[1])
    node.cli("delete", "--schema", "Series", *options, code=2)
    assert node.stored() == 1


@pytest.mark.parametrize(
    "time",
    [1392388200, 1392388200_000, "1392388200000000", 1392388200 * 10**9, 1392388200.0, "2014-02-14T15:30:00+01:00"],
)
def test_one_instant_has_one_key(node, time):
    node.series()
    assert node.put("Series", {"host": "a", "time": time}) == Key("a", "00000000001392388200")
    assert node.get("Series", "a", "2014-02-14 14:30:00") == {"host": "a", "time": time}


@pytest.mark.parametrize("time", ["20140214", 20140214, 0, "1969-01-01", "soon", True, [1]])
def test_a_doubtful_time_is_refused(node, time):
    node.series()
    with pytest.raises(Invalid):
        node.put("Series", {"host": "a", "time": time})


def test_a_fraction_follows_the_seconds(node):
    node.series()
    assert node.put("Series", {"host": "a", "time": 1392388200.25}).range == "00000000001392388200.25"
    finest = "2014-02-14T14:30:00.000000001Z"
    assert node.put("Series", {"host": "a", "time": finest}).range == "00000000001392388200.000000001"


def test_rows_with_no_time_get_the_present_and_never_collide(node):
    node.series(ages=[0])
    node.put_many("Series", [{"host": "a", "n": n} for n in range(100)])
    node.restart()
    node.put("Series", {"host": "a", "n": 100})
    assert [row.get("n") for row in node.query("Series")] == [None, *range(101)]


def test_a_key_fills_in_the_fields_and_must_agree_with_them(node):
    node.create_schema("S", hash_field="h", range_field="r")
    node.call(routes.MUTATE, Mutation("S", "create", {"v": 1}, Key("a", "b")))
    assert node.get("S", "a", "b") == {"v": 1, "h": "a", "r": "b"}
    with pytest.raises(Invalid, match="fields give"):
        node.call(routes.MUTATE, Mutation("S", "create", {"h": "other"}, Key("a", "b")))


def test_a_batch_is_all_or_nothing_and_reads_its_own_writes(node):
    node.create_schema("A", hash_field="id")
    node.create_schema("B", hash_field="id")
    steps = [
        Mutation("A", "create", {"id": "x", "a": 1}),
        Mutation("B", "create", {"id": "x"}),
        Mutation("A", "update", {"id": "x", "b": 2}),
        Mutation("B", "delete", key_value=Key("x")),
    ]
    with pytest.raises(Invalid, match="Mutation 5"):
        node.call(routes.MUTATE_BATCH, MutationBatch([*steps, Mutation("A", "create", {})]))
    assert (node.count("A"), ledger(node)) == (0, [])
    node.call(routes.MUTATE_BATCH, MutationBatch(steps))
    assert (node.get("A", "x"), node.count("B")) == ({"id": "x", "a": 1, "b": 2}, 0)


def test_query_takes_times_and_durations_and_pages_through(node):
    node.series(ages=range(2500), hashes="ab")

    def ages(*options):
        rows = json_lines(node.cli("query", "--schema", "Series", *options).stdout)
        return [START_SECS - row["time"] for row in rows]

    assert ages() == [*range(2499, -1, -1)] * 2
    assert ages("--hash", "b", "--since", "3s", "--until", START_SECS) == [3, 2, 1]
    assert ages("--desc", "--limit", 1001) == list(range(1001))
    assert node.cli("query", "--schema", "Series", "--since", "1m", "--count").stdout == "122\n"
    document = json.loads(node.cli("query", "--schema", "Series", "--json").stdout)
    assert (len(document["results"]), document["returned_count"], document["has_more"]) == (5000, 5000, False)


def test_since_goes_by_the_last_write_of_a_keyed_row(node, clock):
    node.create_schema("S", hash_field="id")
    node.put("S", {"id": "old"})
    clock.advance(100)
    node.put("S", {"id": "new"})
    assert list(node.query("S", since="1m")) == [{"id": "new"}]


def test_rows_of_very_many_shapes_read_back(node):
    node.create_schema("S", hash_field="id")
    rows = [{"id": f"{n:04}", f"field{n}": n} for n in range(1200)]
    node.put_many("S", rows)
    assert list(node.query("S")) == rows


def test_put_reads_json_lines_and_a_bad_line_stores_nothing(real):
    real.run("schema", "create", "S", "--hash-field", "id")
    assert "Line 2" in real.run("put", "--schema", "S", input='{"id": "a"}\n{oops\n', code=2).stderr
    assert "Line 3" in real.run("put", "--schema", "S", input='{"id": "a"}\n\n{"x": 1}\n', code=2).stderr
    assert real.client.count("S") == 0
    real.run("put", "--schema", "S", input='{"id": "a"}\n{"id": "b"}\n')
    assert real.client.count("S") == 2


def test_since_says_that_it_leaves_out_undated_keys(node):
    node.create_schema("S", range_field="r")
    node.put("S", {"r": "2014-04-10"})
    result = node.cli("query", "--schema", "S", "--since", "2014-01-01", "--count")
    assert (result.stdout, "undated" in result.stderr) == ("0\n", True)
