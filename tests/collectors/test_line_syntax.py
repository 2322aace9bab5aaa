"""Reading InfluxDB's line protocol. Unless a case says otherwise, InfluxDB 1.6 gave the same answer."""

import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from influxdb_client import Point

from node.api.points import PointReader
from node.values import limits
from node.values.line_protocol import in_whole_lines, parse_alike, parse_fields, parse_series, split_lines

T = 1_800_000_000
READER = PointReader("series", "time", "s")


def rows(data):
    return READER.rows(split_lines(data if isinstance(data, bytes) else data.encode(), 1))


@pytest.mark.parametrize(
    ("line", "series", "rest"),
    [
        ("m v=1", "m", {"v": 1.0}),
        ("\t m  v=1 ", "m", {"v": 1.0}),
        ("m,b=1,a.b=2,a=3 v=1", "m,a=3,a.b=2,b=1", {"a": "3", "a.b": "2", "b": "1", "v": 1.0}),
        (
            r"m,a\ b\,c\=d=e\ f\,g\=h i\ j\,k\=l\"=1",
            r"m,a\ b\,c\=d=e\ f\,g\=h",
            {"a b,c=d": "e f,g=h", 'i j,k=l"': 1.0},
        ),
        (r"m,t=C:\a\\b v=1", r"m,t=C:\a\\b", {"t": r"C:\a\\b", "v": 1.0}),
        ('m,t="é "v"=1', 'm,t="é', {"t": '"é', '"v"': 1.0}),
        ("m a=1.,b=-.5,c=1E+3,d=01", "m", {"a": 1.0, "b": -0.5, "c": 1000.0, "d": 1.0}),
        ("m a=9223372036854775807i,b=-9223372036854775808i", "m", {"a": 2**63 - 1, "b": -(2**63)}),
        ("m a=18446744073709551615u", "m", {"a": 2**64 - 1}),  # InfluxDB takes these from version 2
        ("m a=t,b=FALSE,c=True", "m", {"a": True, "b": False, "c": True}),
        (r'm a="x\"y\\z\n",b="",c="p,q=r s"', "m", {"a": 'x"y\\z\\n', "b": "", "c": "p,q=r s"}),
        ('m a="two\nlines"', "m", {"a": "two\nlines"}),
        ("m v=1,v=2", "m", {"v": 2.0}),
    ],
)
def test_a_line_becomes_a_row(line, series, rest):
    for ending in ("", "\n", "\r\n"):  # InfluxDB refuses the last
        (row,) = rows(f"# a comment\n\n{line} {T}{ending}")
        assert row == {"series": series, "measurement": "m", "time": T, **rest}
        assert {name: type(row[name]) for name in rest} == {name: type(value) for name, value in rest.items()}


def test_a_measurement_may_have_escapes():
    assert rows(r"m\ x\,y\=z v=1") == [{"series": r"m\ x\,y=z", "measurement": "m x,y=z", "time": None, "v": 1.0}]


@pytest.mark.parametrize(
    ("cause", "lines"),
    [
        ("no measurement", [",t=a v=1"]),
        ("no fields", ["m", "m\tv=1"]),
        ("a tag like", ["m,t= v=1", "m,=a v=1", "m,t v=1", "m, v=1", "m,t=a=b v=1"]),
        ("twice", ["m,a=1,a=2 v=1"]),
        ("not all like name=value", ["m v=1,", "m =1", "m v", "m 1800000000"]),
        ("The value", ["m v=", "m v=1_0", "m v=nan", "m v=1e400", "m v=1.5i", "m v=1e", "m v=tRUE", 'm v="a', "m v=٣"]),
        ("64 bits", ["m v=9223372036854775808i", "m v=18446744073709551616u", "m v=-1u", f"m v={'9' * 5000}i"]),
        ("whole number", ["m v=1 5.0", "m v=1 5 6", "m v=1 +5", f"m v=1 {'9' * 5000}"]),
        ("would fit the precision ms", [f"m v=1 {T}000"]),
        ("not UTF-8", [b'm v="\xff"', b"m,t=\xff v=1"]),
        ("over 1048576 bytes", [f'm v="{"é" * limits.ROW_BYTES}"']),
    ],
)
def test_a_bad_line_is_refused_with_its_cause(cause, lines):
    for line in lines:
        (refusal,) = rows(line)
        assert isinstance(refusal, str)
        assert cause in refusal


def test_names_that_clash_are_all_kept():
    (row,) = rows(f"m,a=tag,measurement=x,time=y a=1,a_1=2,series=3,time=4,_ttl=5 {T}")
    assert row == {
        "series": "m,a=tag,measurement=x,time=y",
        "measurement": "m",
        "time": T,
        "a": "tag",
        "measurement_1": "x",
        "time_1": "y",
        "a_2": 1.0,
        "a_1": 2.0,
        "series_1": 3.0,
        "time_2": 4.0,
        "_ttl_1": 5.0,
    }


def test_an_unclosed_quote_costs_only_its_own_line():
    lines = split_lines(b'm v="open 1\nm v=2 2\nm v="a\nb" 3\nm v=4 4', 1)
    assert list(zip(lines.numbers, lines.times, strict=True)) == [(1, "1"), (2, "2"), (3, "3"), (5, "4")]


def test_an_endless_line_is_refused_in_bounded_memory():
    pieces = [b"m v=1\nm v=", *[b"1" * 500_000] * 20, b"\nm v=3\n"]
    kept = b"".join(in_whole_lines(pieces))
    assert len(kept) < 3 * limits.ROW_BYTES
    first, endless, last = kept.splitlines()
    assert (first, last) == (b"m v=1", b"m v=3")
    assert rows(endless) == ["It is over 1048576 bytes."]


NAMES = st.text('ab ,="é#', min_size=1, max_size=3)
VALUES = st.one_of(
    st.floats(allow_nan=False, allow_infinity=False),
    st.integers(-(2**63), 2**63 - 1),
    st.booleans(),
    st.text('a ,="\\\n#', max_size=6),
)
POINTS = st.tuples(st.dictionaries(NAMES, NAMES, max_size=2), st.dictionaries(NAMES, VALUES, min_size=1, max_size=3))


@given(st.lists(POINTS, max_size=4), st.data())
def test_what_the_real_client_writes_is_read_back_however_it_is_cut(points, data):
    points = [({f"t{k}": v for k, v in tags.items()}, {f"f{k}": v for k, v in more.items()}) for tags, more in points]
    written = (Point.from_dict({"measurement": "m", "tags": tags, "fields": fields}) for tags, fields in points)
    body = "\n".join(point.to_line_protocol() for point in written).encode()
    size = data.draw(st.integers(1, 30))
    parts = in_whole_lines(body[at : at + size] for at in range(0, len(body), size))
    read = [row | {"series": ""} for part in parts for row in rows(part)]
    assert read == [{"series": "", "measurement": "m", "time": None, **tags, **fields} for tags, fields in points]


PIECES = st.sampled_from(["v=", "w=", "v", "=", ",", ",", "1", "2.5", "e308", "i", "u", "t", '"', "\\", "9" * 19])


@settings(max_examples=1000)
@given(st.lists(st.lists(PIECES, max_size=4).map(lambda pieces: "v=" + "".join(pieces)), min_size=1, max_size=2))
def test_reading_fields_as_columns_accepts_and_gives_only_what_reading_each_line_does(texts):
    texts = [*split_lines("".join(f"m {text}\n" for text in texts * 2).encode(), 1).fields]
    for index, fields in parse_alike(texts).items():
        assert repr(fields) == repr(parse_fields(texts[index]))


WORDS = st.text("ab.é=,\\", max_size=2)


@settings(max_examples=1000)
@given(WORDS, st.lists(st.tuples(WORDS, WORDS), max_size=3))
def test_the_short_way_to_read_a_series_gives_only_what_the_long_way_does(measurement, tags):
    text = measurement + "".join(f",{name}={value}" for name, value in tags)

    def parsed():
        try:
            return parse_series(text)
        except ValueError as error:
            return str(error)

    short = parsed()
    with mock.patch("node.values.line_protocol._PLAIN_SERIES", re.compile("(?!)")):
        assert parsed() == short


def test_lines_of_one_shape_are_read_as_columns():
    lines = split_lines(f'm,h=a v=1,n=2i,s="x y" {T}\nn,h=b v=1.5,n=-9223372036854775808i,s="" {T + 1}\n'.encode(), 1)
    assert READER.columns(lines) == {
        "series": ["m,h=a", "n,h=b"],
        "measurement": ["m", "n"],
        "h": ["a", "b"],
        "time": [T, T + 1],
        "v": [1.0, 1.5],
        "n": [2, -(2**63)],
        "s": ["x y", ""],
    }
