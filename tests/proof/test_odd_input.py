"""Our parsers against plain Python, malformed requests on every route, and names that must stay data."""

import json
import os
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from itertools import count
from urllib.parse import quote, urlencode

import msgspec
import pytest
from harness import DAY, START_SECS, ledger, problems
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import inspect
from prometheus_client.parser import text_string_to_metric_families

from node.api.dispatch import HANDLERS
from node.api.row_checks import parse_row_ttl
from node.errors import Invalid
from node.store.rows import keys
from node.values import schedule, times, units
from node.wire import routes
from node.wire.rows import Filter, Query


def examples(many):
    return settings(
        max_examples=many, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


def pieced(*pieces, max_size=6):
    """Text that is nearly right far more often than random text is."""
    return st.lists(st.sampled_from(pieces), max_size=max_size).map("".join)


def nearly(*pieces):
    return pieced(*pieces, "0", "1", "30", "9" * 25, ".", "-", " ", "\n", "\0", "\u0663", "²") | st.text(max_size=8)


DURATIONS = st.integers(1, units.MAX_DURATION_SECS)
INSTANTS_NS = st.integers(times.EARLIEST_SECS * 10**9, (times.LATEST_SECS + 1) * 10**9 - 1)


@examples(100)
@given(DURATIONS, st.integers(1, units.MAX_SIZE_BYTES))
def test_durations_and_sizes_read_back_as_written(seconds, size):
    assert units.parse_duration(units.format_duration(seconds)) == seconds
    assert units.parse_duration(units.duration_in_words(seconds)) == seconds
    assert units.parse_size(units.format_exact_size(size)) == size


@examples(300)
@given(nearly("s", "m", "M", "d", "y", "days", "MB", "KiB", "e9", "nan", "time:", "last:", "forever", ":"))
def test_a_duration_size_or_row_lifetime_is_in_range_or_refused(text):
    with suppress(Invalid):
        assert 1 <= units.parse_duration(text) <= units.MAX_DURATION_SECS
        assert re.search("[a-zA-Z]", text)
    with suppress(Invalid):
        assert 1 <= units.parse_size(text) <= units.MAX_SIZE_BYTES
    with suppress(Invalid):
        ttl = parse_row_ttl(text)
        assert text == "forever" or 0 < (ttl.lifetime_us or ttl.last_n) <= units.MAX_DURATION_SECS * 10**6


@examples(200)
@given(INSTANTS_NS, st.integers(-1439, 1439))
def test_every_spelling_of_an_instant_gives_the_same_time(ns, offset_minutes):
    seconds, fraction = divmod(ns, 10**9)
    local = datetime.fromtimestamp(seconds, timezone(timedelta(minutes=offset_minutes))).isoformat()
    basic = f"{datetime.fromtimestamp(seconds, UTC):%Y%m%dT%H%M%S}"
    spellings = [ns, str(ns), f"{seconds}.{fraction:09}", f"{local[:19]}.{fraction:09}{local[19:]}"]
    assert {times.parse_time_ns(each) for each in (*spellings, f"{basic}.{fraction:09}Z")} == {ns}
    assert {times.parse_time_ns(ns // unit) - ns // unit * unit for unit in (10**3, 10**6, 10**9)} == {0}
    assert times.parse_time_us(times.format_time(ns // 1000)) == ns // 1000


@examples(300)
@given(
    nearly("2024-03-01", "0001-01-01", "9999-12-31", "T", "23:59:60", "12:00", "Z", "+23:59", "W01", "1700000000")
    | st.floats()
    | st.integers()
    | st.sampled_from([None, True, [], {}])
)
def test_a_time_is_in_range_or_refused(value):
    with suppress(Invalid):
        assert times.EARLIEST_SECS <= times.parse_time_ns(value) // 10**9 <= times.LATEST_SECS


CRON_FIELDS = st.sampled_from(["*", "*", "*", "0", "1", "31", "*/0", "*/5", "5-1", "L", "LW", "5L", "1#5", "²", "FEB"])


@examples(200)
@given(st.lists(CRON_FIELDS, min_size=4, max_size=7).map(" ".join) | nearly("@daily", "@", "*", "m", "d"))
def test_a_schedule_is_refused_or_always_has_a_later_run(text):
    try:
        schedule.check_schedule(text)
    except Invalid:
        return
    assert schedule.next_run_us(text, START_SECS * 10**6 + 1) > START_SECS * 10**6 + 1


EDGE_SECS = (42, times.EARLIEST_SECS - 1, times.EARLIEST_SECS, START_SECS, START_SECS + 1, times.LATEST_SECS)
RANGE_KEYS = st.builds(
    lambda seconds, digits, suffix: f"{seconds:020}"[:digits] + suffix,
    st.sampled_from([*EDGE_SECS, times.LATEST_SECS + 1]),
    st.sampled_from([20, 20, 20, 20, 19, 12, 0]),
    pieced(".", ".5", "0", "00000", "1", "9", "99999", "#", "/", ":", "x", "\0", "é", "\U0010ffff", max_size=4),
).filter(bool)


@examples(300)
@given(st.lists(RANGE_KEYS, min_size=8, max_size=16, unique=True))
def test_positions_sort_as_their_keys_do_and_give_them_back(texts):
    assert [keys.key_text(*position) for position in sorted(map(keys.series_position, texts))] == sorted(texts)
    for text in texts:
        at, rest = keys.series_position(text)
        dated = re.match("[0-9]{20}", text) and times.EARLIEST_SECS <= int(text[:20]) <= times.LATEST_SECS
        assert keys.is_dated(rest) == bool(dated)
        assert not dated or at // 10**6 == int(text[:20])


@examples(100)
@given(INSTANTS_NS)
def test_a_time_has_the_position_of_its_key(ns):
    assert keys.time_position(ns) == keys.series_position(keys.time_key(ns))


HASHES = st.sampled_from(["a", "a\0", "ab", "é"])
SCHEMA_NUMBERS = count()


@examples(60)
@given(st.sets(st.tuples(HASHES, RANGE_KEYS), min_size=8, max_size=20), st.data())
def test_filters_and_cursors_agree_with_plain_python(node, stored, data):
    node.create_schema(name := f"S{next(SCHEMA_NUMBERS)}", hash_field="h", range_field="r")
    node.put_many(name, [{"h": h, "r": r} for h, r in stored])
    some_key = st.sampled_from(sorted(r for _, r in stored)) | RANGE_KEYS
    hash, start, end = data.draw(st.tuples(HASHES, some_key, some_key))
    prefix, size = start[: data.draw(st.integers(0, len(start)))], data.draw(st.integers(1, 5))
    for wanted, keep in [
        ({}, lambda h, r: True),
        ({"HashKey": hash}, lambda h, r: h == hash),
        ({"RangeKey": start}, lambda h, r: r == start),
        ({"RangePrefix": prefix}, lambda h, r: r.startswith(prefix)),
        ({"RangeRange": {"start": start, "end": end}}, lambda h, r: start <= r < end),
        ({"HashRangeKey": {"hash": hash, "range": start}}, lambda h, r: (h, r) == (hash, start)),
        ({"HashRangePrefix": {"hash": hash, "prefix": prefix}}, lambda h, r: h == hash and r.startswith(prefix)),
        ({"HashRangeRange": {"hash": hash, "start": start, "end": end}}, lambda h, r: h == hash and start <= r < end),
        ({"HashRangeKeys": [[hash, end], [hash, start]]}, lambda h, r: h == hash and r in (start, end)),
    ]:
        for order in ("asc", "desc"):
            expected = sorted((key for key in stored if keep(*key)), reverse=order == "desc")
            query = Query(name, filter=msgspec.convert(wanted, Filter), limit=size, sort_order=order)
            pages = [node.call(routes.QUERY, query)]
            while pages[-1].has_more:
                pages.append(node.call(routes.QUERY, msgspec.structs.replace(query, cursor=pages[-1].next_cursor)))
            assert [(row.key.hash, row.key.range) for page in pages for row in page.results] == expected, wanted
            assert pages[0].total_count == len(expected)
            skipped = node.call(routes.QUERY, msgspec.structs.replace(query, offset=2))
            assert [(row.key.hash, row.key.range) for row in skipped.results] == expected[2 : 2 + size]


PRINTABLE = ["it's", '"; DROP TABLE rows; --', "../../up", "/a/b", "[bold red]x[/]", "\\n{0}%s?:now", "日本語\u202e"]
CONTROLS = ["a\0b", "\0" * 1024, "\x1b[2J\x1b]0;x\x07", "two\nlines\r", "\x9b31m"]
TEXTS = [*PRINTABLE, *CONTROLS, "", " ", "x" * 1025, "30d", "100y", "last:1", "time:1", "ephemeral", "@daily"]
TEXTS += ["9999-12-31T23:59:59-23:59", "0001-01-01", "2020-01-01", f"{START_SECS:020}#x", "field:v", "field:\0"]
NUMBERS = [0, 1, 2, 64, -1, 1_700_000_000, 10**9, 10**18, 2**63, 10**400]
SCALARS = st.sampled_from([*TEXTS, *NUMBERS, None, True, 0.5, 1e308, "\ud800"])
ANYTHING = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.sampled_from(["hash", "range", ""]), SCALARS)
LAYOUTS = {
    "Series": {"hash_field": "h", "time_field": "t"},
    "Pairs": {"hash_field": "h", "range_field": "t"},
    "Keyed": {"hash_field": "h"},
    "Ranged": {"range_field": "t"},
    "Single": {},
}
NAMES = st.sampled_from([*LAYOUTS, *LAYOUTS, "lastdb/Health", "Missing"])
ROWS = st.fixed_dictionaries(
    {"h": st.just("a") | ANYTHING, "t": st.just(1_700_000_000) | ANYTHING},
    optional=dict.fromkeys(["v", "_key", "_ttl", "_written_at", "_expires_at"], ANYTHING),
)


def shaped_like(kind, by_name, name=None):
    """JSON that fits a wire type, so that it gets past validation, with values that nobody meant."""
    match kind:
        case inspect.StrType() | inspect.DictType() if name in by_name:
            return by_name[name]
        case inspect.StructType():
            fields = {f.encode_name: shaped_like(f.type, by_name, f.name) for f in kind.fields}
            required = {f.encode_name: fields.pop(f.encode_name) for f in kind.fields if f.required}
            some = st.lists(st.sampled_from(list(fields)), max_size=3) if fields else st.just([])
            return some.flatmap(lambda names: st.fixed_dictionaries(required | {n: fields[n] for n in names}))
        case inspect.UnionType():
            return st.one_of(shaped_like(each, by_name, name) for each in kind.types if each != inspect.NoneType())
        case inspect.ListType():
            return st.lists(shaped_like(kind.item_type, by_name, name), min_size=1, max_size=2)
        case inspect.TupleType():
            return st.tuples(*(shaped_like(each, by_name) for each in kind.item_types))
        case inspect.DictType():
            names = NAMES if name == "policies" else st.sampled_from(TEXTS)
            return st.dictionaries(names, shaped_like(kind.value_type, by_name), max_size=2)
        case inspect.LiteralType():
            return st.sampled_from(kind.values)
        case inspect.StrType():
            return st.just("a") | st.sampled_from(TEXTS)
        case inspect.IntType() | inspect.FloatType():
            return st.sampled_from(NUMBERS)
        case inspect.BoolType():
            return st.booleans()
    return ANYTHING


ROUTES = [route for route in HANDLERS if route is not routes.STOP]


def answered_in_kind(daemon, method, path, body=None):
    status, reply = daemon.http(method, path, body)
    assert status == 200 or (status in (400, 404, 409, 413, 503) and reply["error"] and reply["message"]), (path, reply)


def test_no_request_on_any_route_gets_a_500(real, tmp_path):
    daemon = real.start({"LASTDB_SELF_CHECK_SECS": "0.5"})
    (tmp_path / "file").touch()
    places = ["backups", "file", "file/below", "nul\0", "x" * 300, "it's [a]\n日本語"]
    by_name = dict.fromkeys(["schema", "schema_name"], NAMES)
    by_name |= dict.fromkeys(["fields_and_values", "rows", "samples"], ROWS)
    by_name |= {"destination": st.sampled_from([f"{tmp_path}/{place}" for place in places]), "aws": st.just({})}
    by_name["archive"] = st.sampled_from([f"{tmp_path}/{places[-1]}", "nul\0", "relative", ""])
    for route in ROUTES:
        for name, layout in LAYOUTS.items():
            daemon.client.create_schema(name, **layout)
            daemon.client.import_rows(name, [{"h": "a", "t": 1_700_000_000, "v": 1}])
        kind = inspect.type_info(route.request)

        @examples(min(15 * len(kind.fields), 100) or 1)
        @given(st.just(route), shaped_like(kind, by_name))
        def send(route, request):
            request.pop("delete_rate", None)  # a sweep would then be slow, as asked
            if route.method == "GET":
                answered_in_kind(daemon, "GET", f"{route.path}?{urlencode(request)}")
            else:
                answered_in_kind(daemon, "POST", route.path, request)

        send()
    assert daemon.client.status().local_retention.failures == 0
    assert problems(daemon.client) == []
    assert "Traceback" not in daemon.home.log.read_text()


def test_bytes_that_are_no_request_are_refused_on_every_route(daemon):
    bodies = [b"", b"{", b"null", b"[]", b"[[]]", b"7", b'{"x":1}', b"\xff\xfe", b'{"schema":"\xff"}', b"[" * 5000]
    bodies += [b'{"schema":"\\ud800"}', b'{"schema":NaN}', b'{"limit":%s}' % (b"9" * 5000), b'{"schema":{"x":1e999}}']
    queries = ["?", "?=", "?schema=%ff%00", "?limit=-1", "?limit=1e999", "?ttl=1s", "?schema=a&cursor=%C3%A9", "/"]
    for route in ROUTES:
        for body in bodies if route.method == "POST" else ():
            answered_in_kind(daemon, "POST", route.path, body)
        for query in queries:
            answered_in_kind(daemon, route.method, route.path + query)
        answered_in_kind(daemon, "DELETE", route.path)
    for query in queries:
        answered_in_kind(daemon, "GET", routes.FOLLOW_PATH + query)
    for junk in (b"\0\xff\r\n\r\n", b"GET /\xff HTTP/1.1\r\n\r\n", b"POST / HTTP/1.1\r\ncontent-length: -1\r\n\r\n"):
        with daemon.connect().sock as raw:
            raw.sendall(junk)
            assert raw.recv(12) == b"HTTP/1.1 400"
    assert "Traceback" not in daemon.home.log.read_text()


@pytest.mark.parametrize("odd", PRINTABLE + CONTROLS, ids=lambda text: ascii(text[:12]))
def test_an_odd_partition_is_only_a_partition(node, clock, odd):
    others = [odd[:-1], "a", odd.partition("\0")[0] + "other"]
    node.series(ages=[0], hashes=[odd, *others], until=clock.now + DAY)
    node.set_retention("Series", "2d", hash_partitions=[odd], expires_field="until", hash_ttl_seconds={odd: 3 * DAY})
    assert problems(node) == []
    node.clear_retention("Series", "expires-field")
    node.put_samples("Series", odd, [{"time": clock.now}])
    assert all(re.fullmatch(r"[0-9a-f]+\.zst", path.name) for path in node.home.chunks.iterdir())
    clock.advance(4 * DAY)
    assert node.sweep().rows_reaped == 2
    assert sorted(row["host"] for row in node.query("Series")) == sorted(others)


@pytest.mark.parametrize("odd", PRINTABLE)
def test_an_odd_name_is_only_a_name(node, clock, tmp_path, odd):
    node.create_schema(odd, hash_field=f"{odd}1")
    node.put_many(odd, [{f"{odd}1": "old", odd: clock.now - DAY}, {f"{odd}1": odd, odd: clock.now}])
    node.set_retention(odd, "1h", age_from=f"field:{odd}", confirm=True)
    assert (node.sweep().rows_reaped, problems(node)) == (1, [])
    assert list(node.query(odd)) == [{f"{odd}1": odd, odd: clock.now}]
    assert [entry.schema for entry in ledger(node, odd)] == [odd]

    families = text_string_to_metric_families(node.cli("status", "--prometheus").stdout)
    assert {sample.labels.get("schema") for family in families for sample in family.samples} == {None, odd}
    (exported := tmp_path / "policies.toml").write_text(node.cli("schema-retention", "export").stdout)
    assert json.loads(node.cli("schema-retention", "apply", exported, "--json").stdout)["unchanged"].count(odd) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "policies.toml"]


def test_an_odd_name_is_only_a_name_in_a_url(daemon):
    for odd in PRINTABLE:
        daemon.client.create_schema(odd)
        assert daemon.http("GET", f"/api/schema/{quote(odd, safe='')}")[1]["schema"]["label"] == odd
        assert daemon.client.schema(odd).label == odd


@pytest.mark.parametrize("odd", CONTROLS, ids=lambda text: ascii(text[:12]))
def test_a_name_with_a_control_character_is_refused(node, odd):
    for name, field in ((odd[:20], "id"), ("Fine", odd[:20])):
        with pytest.raises(Invalid, match="control character"):
            node.create_schema(name, hash_field=field)


def test_stored_text_never_acts_on_a_terminal(real):
    name, odd = "[bold]S[/]\u202e", "[red]x[/]\x1b]0;title\x07\x1b[2J\x9b31m\u202e"
    real.client.create_schema(name, hash_field="host", time_field="time")
    real.client.put(name, {"host": odd, odd: odd})
    real.client.set_retention(name, "1d", hash_partitions=[odd])
    real.start()
    for words, shown in [
        (("schema-retention", "pin", "--schema", name, "--hash", odd, "--reason", odd), "[red]x[/]"),
        (("schema-retention", "get", "--schema", name), "[red]x[/]"),
        (("query", "--schema", name), "[red]x[/]"),
        (("export", "--schema", name), "[red]x[/]"),
        (("export", "--schema", name, "--format", "csv"), "[red]x[/]"),
        (("schema-retention", "export"), "[red]x[/]"),
        (("audit", "--changes"), "[red]x[/]"),
        (("get", "--schema", odd), "[red]x[/]"),
        (("status",), "[bold]S[/]"),
    ]:
        text = on_a_terminal(real, *words)
        assert shown in text, words
        assert not re.search("\x07|\x1b\\[2J|\x9b|\u202e", text), words


def on_a_terminal(real, *words):
    ours, theirs = os.openpty()
    process = real.spawn(*words, stdout=theirs, stderr=theirs, env={"COLUMNS": "400", "TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # Linux ends a terminal with an error
        while data := terminal.read(65536):
            shown += data
    process.wait()
    return shown.decode()
