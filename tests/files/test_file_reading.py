import gzip
import io
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from readers import (
    ANYTHING,
    KEYED,
    METRIC,
    NUMBERS,
    SERIES,
    BadLine,
    make_schema,
    numbered,
    numbers,
    read,
    refusal,
    times,
)

from lastdb_cli.files.csv_export import write_csv
from node.errors import TooLarge
from node.values import limits
from node.values.times import parse_time_ns

ROWS = [
    {"host": "a", "at": "2024-03-04 10:00:00", "value": 1234.5, "ok": True, "note": "café €5"},
    {"host": "b", "at": "2024-03-15T22:30:00Z", "value": None, "ok": False, "note": ""},
]
HEADER = "host,at,value,ok,note\n"
BODY = "a,2024-03-04 10:00:00,1234.5,true,café €5\nb,2024-03-15T22:30:00Z,,false,\n"
CSV = HEADER + BODY
JSON_LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
LAYOUTS = {
    "plain": CSV,
    "tabs": CSV.replace(",", "\t"),
    "decimal commas": CSV.replace(",", ";").replace("1234.5", "1.234,5"),
    "excel separator": "sep=;\n" + CSV.replace(",", ";"),
    "title": "Report, March\n\n" + CSV,
    "padded title": "Report,,,,\nhost,a,,,\n" + CSV,
    "empty rows": HEADER + "\n  \n" + BODY + ",,,,\n",
    "header in capitals": " HOST ,At,Value ,OK,Note\n" + BODY,
    "spaced": CSV.replace(",", ", "),
    "trailing columns": CSV.replace("\n", ",,\n"),
    "json lines": JSON_LINES,
    "json array": json.dumps(ROWS),
    "pretty array": json.dumps(ROWS, indent=2, ensure_ascii=False),
    "pretty objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
}
SAVED_AS = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without bom": lambda text: text.encode("utf-16-le"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_gives_the_same_rows_however_it_was_saved(layout, saved_as):
    assert read(SAVED_AS[saved_as](LAYOUTS[layout]), METRIC) == ROWS


@pytest.mark.parametrize("data", ["", "\n \n", "[]", HEADER, "\ufeff"])
def test_an_empty_file_has_no_rows(data):
    assert read(data, METRIC) == []


def test_untyped_cells_stay_exactly_as_written():
    assert read("id, Zip ,f\n007, 1e3 ,'=1\n", KEYED) == [{"id": "007", "Zip": " 1e3 ", "f": "'=1"}]


def test_a_table_is_found_without_any_known_name():
    assert read("Report\nx;y\n1,5;2,5\n", ANYTHING) == [{"x": "1,5", "y": "2,5"}]
    assert read("note\nhello\n", ANYTHING) == [{"note": "hello"}]


def test_a_data_row_is_not_taken_for_the_header():
    assert 'no "id"' in refusal("kind,value\nid,3\nx,4\n", KEYED)


def test_each_bad_line_is_named_and_the_rest_are_read():
    data = 'Title\nid,n\n"a\nb",1\nc,x\nd\ne,1,2\n"f"g,1\nh,2\n"i,3\nj,4\n'
    found = dict(numbered(data, NUMBERS))
    assert (found.pop(3), found.pop(9)) == ({"id": "a\nb", "n": 1}, {"id": "h", "n": 2})
    assert [bad.line for bad in found.values()] == [5, 6, 7, 8, 10]
    assert found[5].message == 'n: "x" is not a number.'
    assert "Lines 10 to 11 were left out" in found[10].message


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("at,value\n1,2\n", "--set host=VALUE"),
        ('{"at": 1}\n', "--set host=VALUE"),
        ("host,at,Host\n", '"host" more than once'),
        ("host,at,valeu\n", 'Rename "valeu" to "value"'),
        ("host,at,zone\n", "lastdb schema add-field Metric zone"),
        (b"PK\x03\x04\x14\x00\x00\x00" + bytes(range(256)), "as CSV"),
        ('[{"host": "a", "at": 1},\n{"host": }]', "line 2"),
        ('[{"host": "a", "at": 1},', "ends too soon"),
    ],
    ids=range(8),
)
def test_a_fault_of_the_whole_file_comes_before_any_row(data, words):
    assert words in refusal(data, METRIC)


@pytest.mark.parametrize(
    "options",
    [
        {"tz": "Mars/Base"},
        {"tz": "../x"},
        {"time_format": "%d/%m"},
        {"time_format": "%Y-%m-%d %I:%M"},
        {"time_format": "%Y-%m-%d %Z"},
        {"time_format": "%Q"},
        {"encoding": "rot13"},
    ],
)
def test_a_bad_option_is_named(options):
    [value] = options.values()
    assert value in refusal(CSV, METRIC, **options)


def test_a_time_option_is_not_ignored_for_lack_of_a_time_field():
    assert "--time-field" in refusal("id\na\n", KEYED, tz="Europe/Berlin")


def test_constants_are_typed_and_override_the_file():
    rows = read("at,value\n1709294400,junk\n", METRIC, constants=["HOST=a", "value=1.500"])
    assert rows == [{"host": "a", "at": "1709294400", "value": 1.5}]
    assert "--set value" in refusal(CSV, METRIC, constants=["value=x"])


def test_a_key_column_stands_for_the_key_fields():
    assert read('_key,x\n"{""hash"":""a""}",1\n', KEYED) == [{"_key": {"hash": "a"}, "x": "1"}]


def test_one_stray_byte_spoils_one_line_of_a_file_said_to_be_utf_8():
    good, bad = read("id\ncafé\n".encode() + b"caf\xe9\n", KEYED, encoding="utf-8")
    assert (good, bad.line) == ({"id": "café"}, 3)


def test_bytes_that_do_not_decode_spoil_only_their_line():
    data = b"id\n" + (b"a" * 999 + b"\n") * 1100 + b"caf\xe9\nz\n"
    *_, bad, last = read(data, KEYED)
    assert (bad.line, last) == (1102, {"id": "z"})
    assert "--encoding" in bad.message
    assert read(data, KEYED, encoding="cp1252")[-2] == {"id": "café"}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["0,123", "1 234,5", "\u22122", "1,5E3"], [0.123, 1234.5, -2, 1500.0]),
        (["007", "+1", ".5", "1'000", " ", str(10**30)], [7, 1, 0.5, 1000, None, 10**30]),
    ],
)
def test_the_file_settles_its_decimal_mark(cells, expected):
    assert repr(numbers(*cells)) == repr(expected)


def test_evidence_may_be_far_away():
    found = numbers("1.234", "x", *["7"] * 5000, "0,5")
    assert (found[0], found[1].line, found[-1], len(found)) == (1234, 3, 0.5, 5003)


def test_an_unsettled_number_is_refused_until_an_option_settles_it():
    message = refusal("id;n\na;7\nb;1.234\n", NUMBERS)
    assert all(words in message for words in ("line 3", '"1.234"', "--decimal"))
    assert numbers("1.234", decimal="comma") == [1234]


def test_between_commas_a_point_is_decimal_unless_the_file_shows_otherwise():
    assert numbers("1.234", delimiter=",") == [1.234]
    assert numbers("1.234", "2,5", delimiter=",") == [1234, 2.5]
    assert "--decimal" in refusal('id,n\na,"1,234"\n', NUMBERS)


@pytest.mark.parametrize(
    "cell", ["x", "inf", "1e999", "1_000", "12,34.5", "10²", "2,5", "9" * 5000 + "x"], ids=range(8)
)
def test_what_is_not_a_number_in_this_file_is_a_bad_line(cell):
    assert numbers("0.5", cell)[1].line == 3


def test_times_that_the_node_reads_are_left_alone():
    cells = ["2024-03-04 10:00", "2024-03-04T10:00:00.123456789+01:00", "1709294400.5"]
    assert times(*cells) == cells


@pytest.mark.parametrize(
    ("cell", "iso"),
    [
        ("2024/03/04 10:00", "2024-03-04T10:00Z"),
        ("2024-3-4", "2024-03-04T00:00Z"),
        ("15.03.2024 10:00:05", "2024-03-15T10:00:05Z"),
        ("3/15/2024 1:05 PM", "2024-03-15T13:05Z"),
        ("4 Mar 2024", "2024-03-04T00:00Z"),
        ("March 4th, 2024 at 3pm", "2024-03-04T15:00Z"),
        ("Mon, 04 Mar 2024 10:00:00 GMT", "2024-03-04T10:00Z"),
        ("Mon Mar 04 2024 10:00:00 GMT+0100 (CET)", "2024-03-04T09:00Z"),
        ("2024-03-04 10:00:00.123456789 UTC", "2024-03-04T10:00:00.123456789Z"),
    ],
)
def test_unambiguous_spellings_become_iso(cell, iso):
    assert parse_time_ns(*times(cell)) == parse_time_ns(iso)


@pytest.mark.parametrize(
    "cell",
    [
        "March 2024",
        "Monday March 2024",
        "4 March",
        "10:00",
        "03/04/24",
        "04-Mar-24",
        "2024-13-01",
        "2024-03-04 10:00 CET+1",
        "2024-03-04 24:00:01",
        "31/02/2024",
        "4 Mar 2024 10.30",
        "2024-03-04 10:00 CST",
    ],
)
def test_no_part_of_a_time_is_invented_or_ignored(cell):
    _, bad = times("1709294400", cell)
    assert cell in bad.message
    assert "--time-format" in bad.message


def test_the_file_settles_the_order_of_day_and_month():
    assert times("03/04/2024", "13/04/2024")[0] == "2024-04-03T00:00:00+00:00"
    assert times("03/04/2024", "04/13/2024")[0] == "2024-03-04T00:00:00+00:00"
    message = refusal("at\n04/04/2024\n03/04/2024\n", SERIES)
    assert all(words in message for words in ("line 3", '"03/04/2024"', "--time-format"))
    assert "line 3" in refusal("at\n13/04/2024\n04/13/2024\n", SERIES)


def test_a_time_format_decides_alone():
    good, bad = times("20140214", "2014-02-14", time_format="%Y%m%d")
    assert (good, bad.line) == ("2014-02-14T00:00:00+00:00", 3)


def test_a_zone_applies_only_to_times_without_one():
    assert times("2024-07-01 12:00", "2024-07-01 12:00Z", "1709294400", tz="Europe/Berlin") == [
        "2024-07-01T12:00:00+02:00",
        "2024-07-01 12:00Z",
        "1709294400",
    ]
    assert times("2024-07-01", tz="+05:30") == ["2024-07-01T00:00:00+05:30"]


@pytest.mark.parametrize(
    ("day", "before", "after"), [("2024-10-27", "+02:00", "+01:00"), ("2024-03-31", "+01:00", "+02:00")]
)
def test_a_time_in_a_clock_change_needs_its_side_named(day, before, after):
    cell = f"{day}T02:30:00"
    assert "--dst" in times(cell, tz="Europe/Berlin")[0].message
    assert times(cell, tz="Europe/Berlin", dst="before") == [cell + before]
    assert times(cell, tz="Europe/Berlin", dst="after") == [cell + after]


def test_a_row_without_a_time_is_not_given_the_present():
    assert read('{"at": 1709294400}\n{"x": 1}\n', SERIES)[1] == BadLine(2, "at: The time is missing.")


def test_bad_json_lines_are_named_and_the_rest_are_read():
    data = b'oops\n{"a": 1}\n\n[1]\n{"a": Infinity}\n{"a": ' + b"[" * 100_000 + b'\n{"a": 2}'
    found = [row.line if isinstance(row, BadLine) else row for row in read(data, ANYTHING)]
    assert found == [1, {"a": 1}, 4, 5, 6, {"a": 2}]


def test_a_deep_document_is_refused():
    assert "nested too deeply" in refusal("[" * 100_000, ANYTHING)


def test_an_array_longer_than_a_block_keeps_its_rows_and_lines():
    rows = [{"id": str(number), "pad": "x" * 1000} for number in range(3000)]
    assert list(numbered(json.dumps(rows, indent=1), KEYED)) == [(2 + 4 * n, row) for n, row in enumerate(rows)]


@pytest.mark.parametrize(("start", "end"), [("id\na\n", "\nb\n"), ('{"id":"a"}\n\n', '\n{"id":"b"}')])
def test_an_overlong_line_is_a_bad_line(start, end):
    first, bad, last = read(start + "x" * 5 * limits.ROW_BYTES + end, KEYED)
    assert (first, bad.line, last) == ({"id": "a"}, 3, {"id": "b"})


@pytest.mark.parametrize(
    ("start", "filler"),
    [(b"id\n", b"x"), (b'id\n"', b"x" * 63 + b"\n"), (b'{"id":"', b"x"), (b'[{"id":"', b"x")],
)
def test_a_gzip_bomb_is_refused_in_little_memory(start, filler):
    bomb = gzip.compress(start) + gzip.compress(filler * (2**20 // len(filler))) * 2000
    read("id\n", KEYED)
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge):
            read(bomb, KEYED)
        assert tracemalloc.get_traced_memory()[1] < 50 * 2**20
    finally:
        tracemalloc.stop()


STAMPS = {"_key": {"hash": "a", "range": None}, "_written_at": "2024-03-04T10:00:00Z", "_expires_at": None}


def exported(rows, schema):
    out = io.BytesIO()
    write_csv(iter(rows), schema, out)
    return out.getvalue()


def test_an_export_has_no_formulas():
    row = {"id": "=1+1", "@x": "-x", "n": -1, "t": "\tx", "q": "'x", "no": None} | STAMPS
    assert exported([row], KEYED).decode("utf-8-sig").split("\r\n") == [
        '"id","\'@x","n","t","q","no","_key","_written_at","_expires_at","_ttl","_lastdb_types"',
        '"\'=1+1","\'-x","-1","\'\tx","\'\'x","","{""hash"":""a"",""range"":null}",'
        '"2024-03-04T10:00:00Z","","","{""n"":""json"",""no"":""null""}"',
        "",
    ]


def test_fields_beyond_the_last_column_still_read_back():
    rows = [{f"f{n}": n for n in range(limits.SCHEMA_FIELDS + 5)} | STAMPS]
    assert read(exported(rows, ANYTHING), ANYTHING) == rows


AWKWARD = [
    "id",
    "ID",
    " id",
    "n",
    "at",
    "",
    " ",
    "'",
    "=1",
    "_lastdb_types",
    "a\r\nb",
    "\0",
    "sep=;",
    "\n{}\n",
    "TRUE",
]
TEXTS = st.sampled_from(AWKWARD) | st.text(",;\"'=-\t\r\n {}") | st.text()
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=3,
)
MORE_STAMPS = st.sampled_from([{}, {"_ttl": "last:3"}, {"_expires_at": "2030-01-01T00:00:00Z"}])


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(st.tuples(st.dictionaries(TEXTS, VALUES, max_size=4), MORE_STAMPS), max_size=4), st.booleans())
def test_an_export_reads_back_to_the_same_rows(stored, closed):
    rows = [fields | STAMPS | more for fields, more in stored]
    names = [name for fields, _ in stored for name in fields] if closed else []
    schema = make_schema("id", "at", {"n": "number"}, names, closed)
    # As JSON, because 1 == 1.0 == True.
    assert json.dumps(read(exported(rows, schema), schema), sort_keys=True) == json.dumps(rows, sort_keys=True)
