"""Each limit, at its boundary and just past it, with the daemon and the commands under a cap on memory."""

import gzip
import json
import os
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from harness import RealHome, problems
from msgspec.structs import replace

from node.errors import TooLarge
from node.values import limits
from node.wire import routes
from node.wire.rows import Filter, Query

MB = 1024 * 1024
DAEMON_BYTES, COMMAND_BYTES = 1024 * MB, 384 * MB


def capped(size):
    # With one of glibc's arenas for each thread, the cap would depend on the number of cores.
    return {
        "env": {"MALLOC_ARENA_MAX": "2"},
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (size, size)),
    }


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    real = RealHome(tmp_path_factory.mktemp("limits") / "home")
    with pytest.MonkeyPatch.context() as patch:  # this runs before the fixture that does so for each test
        for name in [name for name in os.environ if name.startswith(("LASTDB_", "AWS_"))]:
            patch.delenv(name)
        real.start(**capped(DAEMON_BYTES))
    yield real
    real.clean_up()


@pytest.fixture
def daemon(shared):
    shared.home.log.write_text("")
    shared.http("POST", routes.DROP.path, {"schema": "T", "confirm_expire_existing": True})
    shared.client.create_schema("T", hash_field="id")
    yield shared
    assert shared.daemon.poll() is None
    assert "Traceback" not in shared.home.log.read_text()
    assert problems(shared.client) == []


def mutation(value, id=b"a"):
    return b'{"schema":"T","mutation_type":"put","fields_and_values":{"id":"%s","v":%s}}' % (id, value)


def outcome(daemon, body, route=routes.MUTATE, headers=None):
    """The status, and the error if any. The node may refuse a request before it has all been sent."""
    connection = daemon.connect()
    try:
        with suppress(ConnectionError):
            connection.request("POST", route.path, body, headers or {})
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read()).get("error")
    finally:
        connection.close()


OK, TOO_LARGE, TOO_DEEP = (200, None), (413, "too_large"), (400, "too_deep")


def command(daemon, *arguments, **options):
    process = daemon.spawn(*arguments, text=True, **capped(COMMAND_BYTES), **options)
    _, said = process.communicate()
    assert "Traceback" not in said, said
    return process.returncode, said


def test_the_limits_are_the_documented_ones():
    assert (limits.REQUEST_BYTES, limits.ROW_BYTES, limits.KEY_BYTES) == (64 * MB, MB, 1024)
    assert (limits.REQUEST_VALUES, limits.BATCH_ROWS, limits.SCHEMAS) == (2_000_000, 10_000, 10_000)
    assert limits.JSON_DEPTH == 64


def test_a_request_holds_64_mb(daemon):
    rows = [mutation(b'"%s"' % (b"x" * (MB - 100)), b"%d" % n) for n in range(64)]
    body = (b"[%s]" % b",".join(rows)).ljust(limits.REQUEST_BYTES)
    assert outcome(daemon, body + b" ", routes.MUTATE_BATCH) == TOO_LARGE
    assert daemon.client.count("T") == 0
    assert outcome(daemon, body, routes.MUTATE_BATCH) == OK
    assert sum(len(row["v"]) for row in daemon.client.query("T")) == 64 * (MB - 100)


def test_many_large_requests_at_once_take_turns_in_memory(daemon):
    body = b"," * limits.REQUEST_BYTES  # read whole, and then quick to refuse
    with ThreadPoolExecutor(20) as pool:
        assert set(pool.map(lambda _: outcome(daemon, body), range(20))) == {TOO_LARGE}


def test_a_request_of_unstated_length_is_cut_off_at_the_limit(daemon):
    assert outcome(daemon, (b" " * MB for _ in range(65))) == TOO_LARGE


def test_a_huge_stated_length_is_refused_before_any_body_is_sent(daemon):
    assert outcome(daemon, None, headers={"content-length": 10**12}) == TOO_LARGE


def test_the_client_refuses_a_request_that_is_too_large(daemon):
    with pytest.raises(TooLarge, match="64 MB"):
        daemon.client.put("T", {"id": "a", "v": "x" * limits.REQUEST_BYTES})


def test_a_compressed_request_is_refused_unopened(daemon):
    assert outcome(daemon, gzip.compress(mutation(b"1")), headers={"content-encoding": "gzip"}) == (400, "bad_request")


def test_a_request_holds_two_million_values(daemon):
    def batch(values):
        # Each row has 5 values and its list's items, and is itself one.
        sizes = [values // 8 - 6] * 7 + [values - 7 * (values // 8) - 6]
        return b"[%s]" % b",".join(mutation(b"[%s0]" % (b"0," * (n - 1)), b"%d" % i) for i, n in enumerate(sizes))

    assert outcome(daemon, batch(limits.REQUEST_VALUES + 1), routes.MUTATE_BATCH) == TOO_LARGE
    assert outcome(daemon, batch(limits.REQUEST_VALUES), routes.MUTATE_BATCH) == OK


def test_tiny_values_are_counted_before_they_fill_memory(daemon):
    assert outcome(daemon, mutation(b"[%s{}]" % (b"{}," * 20 * MB))) == TOO_LARGE


def test_commas_inside_text_are_not_values(daemon):
    rows = [mutation(b'"\\"%s"' % (b",[{" * 300_000), b"%d" % n) for n in range(3)]
    assert outcome(daemon, b"[%s]" % b",".join(rows), routes.MUTATE_BATCH) == OK


@pytest.mark.parametrize("letter", ["x", "é"])
def test_a_row_holds_1_mb(daemon, letter):
    text = letter * ((limits.ROW_BYTES - len('[""]')) // len(letter.encode()))
    daemon.client.put("T", {"id": "a", "v": text})
    with pytest.raises(TooLarge, match="A row may hold"):
        daemon.client.put("T", {"id": "a", "v": text + "x"})
    with pytest.raises(TooLarge, match="A row may hold"):
        daemon.client.merge("T", {"id": "a", "more": 1})
    with pytest.raises(TooLarge, match="A row may hold"):
        daemon.client.put("T", {"id": "a", text + "xxxxx": 1})
    assert daemon.client.get("T", "a") == {"id": "a", "v": text}


@pytest.mark.parametrize("letter", ["x", "é", "😀"])
@pytest.mark.parametrize("part", ["h", "r"])
def test_a_key_holds_1_kb(daemon, part, letter):
    daemon.client.create_schema("Keys", hash_field="h", range_field="r")
    row = {"h": "a", "r": "a", part: letter * (limits.KEY_BYTES // len(letter.encode()))}
    daemon.client.put("Keys", row)
    assert daemon.client.get("Keys", row["h"], row["r"]) == row
    with pytest.raises(TooLarge, match="1024 bytes"):
        daemon.client.put("Keys", row | {part: row[part] + "x"})


def test_a_batch_holds_10_000_rows_and_an_import_65_536(daemon):
    client, rows = daemon.client, [{"id": n} for n in range(limits.BATCH_ROWS + 1)]
    for send in (client.put_many, lambda name, rows: client.put_samples(name, "a", rows)):
        with pytest.raises(TooLarge, match="10000 rows"):
            send("T", rows)
    with pytest.raises(TooLarge, match="65536 rows"):
        client.import_rows("T", [{"id": n} for n in range(limits.IMPORT_ROWS + 1)])
    assert client.count("T") == 0
    assert client.put_many("T", rows[1:]) == client.import_rows("T", rows[1:]).unchanged == limits.BATCH_ROWS


def test_a_filter_names_10_000_keys(node):
    node.create_schema("Keys", hash_field="h", range_field="r")
    node.put("Keys", {"h": "a", "r": "7"})
    keys = [("a", str(n)) for n in range(limits.BATCH_ROWS + 1)]
    assert node.call(routes.QUERY, Query("Keys", filter=Filter(hash_range_keys=keys[1:]))).total_count == 1
    with pytest.raises(TooLarge):
        node.call(routes.QUERY, Query("Keys", filter=Filter(hash_range_keys=keys)))


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"k":', b"}")])
def test_a_row_is_nested_64_deep(daemon, opening, closing):
    def nested(depth):
        return mutation(opening * (depth - 1) + b"0" + closing * (depth - 1))

    assert outcome(daemon, nested(limits.JSON_DEPTH)) == OK
    for depth in (limits.JSON_DEPTH + 1, *range(960, 1001, 4), 100_000):  # Python's own limit is near 1,000
        assert outcome(daemon, nested(depth)) == TOO_DEEP
    assert daemon.client.get("T", "a") == json.loads(nested(limits.JSON_DEPTH))["fields_and_values"]


def test_a_home_holds_10_000_schemas(node):
    node.create_schema("S0")
    first = node.schema("S0")
    with node.runtime.store.writing() as tx:  # far quicker than a request for each
        for name in (f"S{number}" for number in range(2, limits.SCHEMAS)):
            tx.create_schema(replace(first, label=name, descriptive_name=name, identity_hash=name), name)
    node.create_schema("Last")
    with pytest.raises(TooLarge, match="10000 schemas"):
        node.create_schema("OneMore")
    assert node.create_schema("S0").resolution == "reuse"
    node.cli("schema", "drop", "S0", "--yes")
    node.create_schema("OneMore")
    node.tick()
    assert node.status().local_retention.failures == 0


def test_a_policy_names_10_000_partitions_with_100_lifetimes(node):
    node.series(ages=[0, 5000], hashes=["1", "9999"])
    lifetimes = {str(n): 1 + n % 100 for n in range(limits.NAMED_PARTITIONS)}
    for one_more in ({"more": 1}, {"1": 101}):
        with pytest.raises(TooLarge):
            node.set_retention("Series", hash_ttl_seconds=lifetimes | one_more, confirm=True)
    node.set_retention("Series", hash_ttl_seconds=lifetimes)
    assert (node.sweep().rows_reaped, node.stored(), problems(node)) == (2, 2, [])


def test_a_name_too_long_for_a_url_is_refused_like_any_other(daemon):
    code, said = command(daemon, "schema", "show", "x" * 70_000)
    assert (code in (1, 2), "Error:" in said) == (True, True)


def test_the_metrics_port_cuts_off_an_endless_header(real):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    real.home.create()
    real.home.config.write_text(f'metrics_listen = "127.0.0.1:{address[1]}"')
    real.start(**capped(DAEMON_BYTES))
    with socket.create_connection(address) as client, pytest.raises(ConnectionError):
        client.sendall(b"GET /metrics HTTP/1.1\r\nx: " + b"x" * 64 * MB)
    assert real.client.daemon()


def test_an_import_names_each_row_past_a_limit_and_stores_the_rest(daemon, tmp_path):
    values = ['"fine"', json.dumps("x" * MB), json.dumps("x" * 5 * MB), *("[" * n + "]" * n for n in (64, 990, 9000))]
    lines = [f'{{"id":"{n}","v":{value}}}' for n, value in enumerate(values)] + [json.dumps({"id": "k" * 1025})]
    (tmp_path / "rows.gz").write_bytes(gzip.compress("\n".join([*lines, '{"id":"last"}']).encode(), 1))
    code, said = command(daemon, "import", "--schema", "T", tmp_path / "rows.gz")
    assert (code, [n for n in range(1, 9) if f"line {n}:" in said]) == (1, [2, 3, 4, 5, 6, 7])
    assert [row["id"] for row in daemon.client.query("T")] == ["0", "last"]


@pytest.mark.parametrize(
    ("start", "filler"),
    [(b'{"id":"', b"x"), (b'[{"id":"', b"x"), (b"id,v\na,", b"x"), (b'id,v\na,"', b"x\n"), (b"[", b"[")],
    ids=["json lines", "json", "csv", "open quote", "brackets"],
)
def test_a_small_gzip_file_that_holds_one_endless_row_is_refused(daemon, tmp_path, start, filler):
    member = gzip.compress(filler * (MB // len(filler)))
    (tmp_path / "rows.gz").write_bytes(gzip.compress(start) + member * 2048)
    code, said = command(daemon, "import", "--schema", "T", tmp_path / "rows.gz")
    assert (code in (1, 2), "Error:" in said, daemon.client.count("T")) == (True, True, 0)


def test_rows_of_tiny_values_stay_within_the_memory_of_an_import(daemon, tmp_path):
    # As objects, these take 25 times their size.
    rows = (b'{"id":"%d","v":[%s{}]}\n' % (n, b"{}," * 300_000) for n in range(16))
    (tmp_path / "rows.gz").write_bytes(gzip.compress(b"".join(rows), 1))
    assert command(daemon, "import", "--schema", "T", tmp_path / "rows.gz")[0] == 0
    assert daemon.client.count("T") == 16


def test_put_refuses_an_endless_line(daemon):
    with open("/dev/zero") as endless:
        code, said = command(daemon, "put", "--schema", "T", stdin=endless)
    assert (code, "longer than a row may be" in said) == (1, True)
