"""`query` and `export` read rows in groups. Their answers must not depend on how the rows fall into groups."""

import json

import pytest
from harness import START_SECS, json_lines, run_sql

from lastdb_cli.render import rows as render
from node.api import paging
from node.errors import Conflict, Invalid
from node.values.times import format_time
from node.wire import routes, rows


def log(node, count=700):
    """In key order, over three partitions and two shapes."""
    node.series()
    many = [
        {"host": host, "time": START_SECS - count + n, "status": 200 if n % 7 else 500}
        | ({} if n // 90 % 2 else {"n": n})
        for host in "abc"
        for n in range(count)
    ]
    node.import_rows("Series", many)
    return many


@pytest.mark.parametrize("order", ["asc", "desc"])
@pytest.mark.parametrize("where", [{}, {"status": "500"}, {"status": 500, "host": "b"}, {"n": 3}, {"status": True}])
@pytest.mark.parametrize(("offset", "limit"), [(0, None), (65, 1), (130, 1100), (5000, 5)])
def test_pages_add_up_to_the_rows_that_were_asked_for(node, order, where, offset, limit):
    many = log(node)[:: 1 if order == "asc" else -1]
    wanted = [row for row in many if all(str(row.get(name)) == str(value) for name, value in where.items())]
    pages = list(node.pages(rows.Query("Series", limit=limit, offset=offset, sort_order=order, where=where)))
    assert [result.fields for page in pages for result in page.results] == wanted[offset:][:limit]
    assert {page.total_count for page in pages} == {len(wanted)}
    assert pages[-1].has_more == (limit is not None and offset + limit < len(wanted))
    assert all(r.key.range == f"{r.fields['time']:020}" for page in pages for r in page.results)


def test_where_hides_expired_rows_and_counts_those_that_match(node):
    log(node, 70)
    node.set_retention("Series", "35s", confirm=True)
    result = node.cli("query", "--schema", "Series", "--where", "status=500", "--where", "host=a")
    assert [row["n"] for row in json_lines(result.stdout)] == [35, 42, 49, 56, 63]
    assert "5 expired rows hidden" in result.stderr
    assert node.cli("query", "--schema", "Series", "--where", "status=500", "--count").stdout == "15\n"
    assert node.count("Series", where={"status": 500}, include_expired=True) == 30


def test_where_names_a_field_that_the_schema_lacks(node):
    node.create_schema("S", hash_field="id", fields={"status": None})
    with pytest.raises(Invalid, match="staus"):
        list(node.query("S", where={"staus": 1}))


def test_export_takes_a_partition_and_times(node, clock):
    many = log(node, 100)
    text = node.cli("export", "--schema", "Series", "--hash", "b", "--since", "30s", "--until", START_SECS - 10).stdout
    assert [(row["host"], row["time"]) for row in json_lines(text)] == [("b", row["time"]) for row in many[70:90]]
    node.create_schema("Keyed", hash_field="id")
    for id in "abc":
        node.put("Keyed", {"id": id})
        clock.advance(10)
    assert [row["id"] for page in node.export_pages("Keyed", since="25s") for row in page.rows] == ["b", "c"]
    assert [row["id"] for page in node.export_pages("Keyed", "a") for row in page.rows] == ["a"]


@pytest.mark.parametrize("name", ["plain", 'a"b\\', "é\n\x7f", "", "__class__"])
def test_an_export_spells_names_and_times_alike_in_long_groups_and_short_ones(node, name):
    node.series()
    many = [{"host": "a" if n else "b", "time": START_SECS + n, name: [n, {"x": None}]} for n in range(40)]
    added = [
        {
            "_key": {"hash": row["host"], "range": f"{row['time']:020}"},
            "_written_at": format_time(START_SECS * 10**6 + 250_000 * n),
            "_expires_at": format_time((START_SECS + 99) * 10**6) if n == 5 else None,
        }
        for n, row in enumerate(many)
    ]
    whole = list(map(dict.__or__, many, added))
    node.import_rows("Series", whole)
    lines = [json.dumps(row, separators=(",", ":"), ensure_ascii=False) for row in whole[1:] + whole[:1]]
    assert node.cli("export", "--schema", "Series").stdout_bytes.decode() == "\n".join(lines) + "\n"
    assert node.call(routes.QUERY, rows.Query("Series", ["absent"], limit=20)).results[9].fields == {}


def test_a_page_of_large_rows_ends_early_and_loses_none(node, monkeypatch):
    monkeypatch.setattr(paging, "_PAGE_BYTES", 5000)
    node.series(ages=range(100), text="x" * 900)
    pages = list(node.export_pages("Series"))
    assert max(len(page.rows) for page in pages) <= 6
    assert [START_SECS - row["time"] for page in pages for row in page.rows] == list(range(100))[::-1]


def test_a_table_shows_times_as_times(capsys):
    times = [START_SECS, START_SECS * 1000 + 250, START_SECS * 10**9 + 1, "2027-01-15 09:00+01:00", "never"]
    render.table([{"time": time, "n": START_SECS} for time in times], len(times), ["time"])
    shown = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    endings = ["00Z", "00.25Z", "00.000000001Z", "00Z"]
    assert shown == [[time, str(START_SECS)] for time in [*(f"2027-01-15T08:00:{end}" for end in endings), "never"]]


def test_a_damaged_block_is_skipped_and_reported(node):
    node.series(ages=range(200), hashes="ab")
    ((lost,),) = run_sql(node.home, "SELECT rows FROM blocks WHERE id = 2")
    run_sql(node.home, "UPDATE block_bodies SET body = x'00' WHERE id = 2")
    for command in (["query"], ["query", "--desc"], ["export"]):
        result = node.cli(*command, "--schema", "Series", code=1)
        assert len(json_lines(result.stdout)) == 400 - lost
        assert "1 damaged block" in result.stderr
    assert len(json.loads(node.cli("query", "--schema", "Series", "--json", code=1).stdout)["damaged"]) == 1
    seen = []
    with pytest.raises(Conflict, match="damaged"):
        seen.extend(node.query("Series"))
    assert len(seen) == 400 - lost
    again = node.import_rows("Series", [{"host": "a", "time": START_SECS - age} for age in range(200)])
    assert (again.unchanged, again.rejected) == (200 - lost, lost)
