"""InfluxDB's HTTP API on the real daemon, through InfluxDB's own clients where they can make the request."""

import asyncio
import base64
import gzip
import json
import select
import socket
import tempfile
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from unittest.mock import AsyncMock

import influxdb
import influxdb_client
import pytest
from harness import YEAR, RealHome, wait_for
from influxdb.exceptions import InfluxDBClientError
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

from node.api.dispatch import HANDLERS
from node.server.line_writes import LineWrites
from node.server.pools import Pools
from node.store.engine.space import Reserve
from node.values import limits

T = 1_700_000_000


class Port:
    """A daemon with `write_listen`."""

    def __init__(self, real):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.number = free.getsockname()[1]
        real.home.create()
        real.home.config.write_text(f'write_listen = "127.0.0.1:{self.number}"')
        self.real, self.client = real.start(), real.client
        self.token = real.run("node", "token").stdout.strip()

    def schema(self, name):
        self.client.create_schema(name, hash_field="series", time_field="time")
        return name

    def connect(self):
        return HTTPConnection("127.0.0.1", self.number)

    def send(self, path, body=b"", method="POST", connect=None, **headers):
        """The status, the JSON reply if any, and the headers. A header of None is left out."""
        headers = {"Authorization": f"Token {self.token}"} | {k.replace("_", "-"): v for k, v in headers.items()}
        with closing((connect or self.connect)()) as connection:
            connection.request(method, path, body, {name: value for name, value in headers.items() if value})
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read() or "null"), reply.headers

    def v1(self, database, **options):
        options = {"password": self.token, "proxies": {"http": ""}} | options
        return closing(influxdb.InfluxDBClient("127.0.0.1", self.number, database=database, **options))

    def v2(self, **options):
        options = {"token": self.token} | options
        return influxdb_client.InfluxDBClient(f"http://127.0.0.1:{self.number}", org="any", **options)


@pytest.fixture(scope="module")
def port():
    """One daemon for the whole file, in which each test has a schema of its own."""
    with tempfile.TemporaryDirectory() as folder:
        real = RealHome(folder)
        try:
            yield Port(real)
        finally:
            real.clean_up()


TAGS = {"host": "web 1", "zone": "é,u=2"}
FIELDS = {"load": 0.5, "bytes": 2**63 - 1, "up": True, "note": 'say "hi" \\'}
ROW = {"series": r"cpu,host=web\ 1,zone=é\,u\=2", "measurement": "cpu", **TAGS, **FIELDS}


@pytest.mark.parametrize("compress", [False, True])
def test_the_version_1_client_writes(port, compress):
    name = port.schema(f"V1{compress}")
    points = [{"measurement": "cpu", "tags": TAGS, "fields": FIELDS, "time": T + n} for n in range(3)]
    with port.v1(name, gzip=compress) as client:
        assert client.ping().startswith("1.8")
        for _ in range(2):
            assert client.write_points(points, time_precision="s", batch_size=2, retention_policy="autogen")
    assert list(port.client.query(name)) == [ROW | {"time": T + n} for n in range(3)]


@pytest.mark.parametrize("compress", [False, True])
def test_the_version_2_client_writes(port, compress):
    name, lines = port.schema(f"V2{compress}"), {"trace": "one\ntwo"}
    points = [{"measurement": "cpu", "tags": TAGS, "fields": FIELDS, "time": T * 10**9 + n} for n in range(3)]
    with port.v2(enable_gzip=compress) as client:
        assert client.ping()
        with client.write_api() as in_batches:
            in_batches.write(name, record=points)
        client.write_api(SYNCHRONOUS).write(name, record=[point | {"fields": lines} for point in points])
    assert list(port.client.query(name)) == [ROW | lines | {"time": point["time"]} for point in points]


def test_the_clients_understand_the_errors(port):
    name, lines = port.schema("Errors"), [f"m v=1 {T}000000000", "m v="]
    for options, status, words in [
        ({"database": name, "password": "wrong"}, 401, "authorization failed"),
        ({"database": "Absent"}, 404, "database not found"),
        ({"database": name}, 400, "partial write: unable to parse 'm v=': line 2: .* dropped=1"),
    ]:
        with port.v1(**options) as client, pytest.raises(InfluxDBClientError, match=f"{status}: .*{words}"):
            client.write_points(lines, protocol="line")
    with port.v1(name) as client, pytest.raises(InfluxDBClientError, match="403"):
        client.create_database("Absent")
    for token, bucket, status, code in [
        ("wrong", name, 401, "unauthorized"),
        (port.token, "Absent", 404, "not found"),
        (port.token, name, 400, "invalid"),
    ]:
        with port.v2(token=token) as client, pytest.raises(ApiException) as refusal:
            client.write_api(SYNCHRONOUS).write(bucket, record=lines)
        assert (refusal.value.status, json.loads(refusal.value.body)["code"]) == (status, code)
    assert port.client.count(name) == 1
    assert port.real.http("GET", "/api/schema/Absent")[0] == 404


WHOLE_GZIP = gzip.compress(b"m v=1\n", mtime=0)  # it is in a test's id, which every worker must spell alike


@pytest.mark.parametrize(
    ("path", "body", "options", "status", "words"),
    [
        ("/write", b"m v=1", {}, 400, "database is required"),
        ("/write?db=lastdb/Health", b"m v=1", {}, 409, "lastdb/Health is written by the node alone"),
        ("/write?db=Bad", b"m v=", {}, 400, "unable to parse 'm v='"),
        ("/write?db=Bad", b"\xff\x00\r\x1b", {}, 400, "unable to parse"),
        ("/write?db=Bad&precision=d", b"m v=1", {}, 400, "invalid precision"),
        ("/write?db=Bad", b"m v=1", {"Content_Encoding": "gzip"}, 400, "The body is not whole gzip"),
        ("/write?db=Bad", WHOLE_GZIP[:-4], {"Content_Encoding": "gzip"}, 400, "The body is not whole gzip"),
        ("/write?db=Bad", b"m v=1", {"Content_Encoding": "br"}, 415, "The node cannot read"),
        ("/write?db=Bad", None, {"Content_Length": str(limits.LINES_BYTES + 1)}, 413, "A write holds at most"),
        ("/write?db=Bad", None, {"method": "GET"}, 405, "/write does not take GET"),
    ],
)
def test_a_bad_request_stores_nothing_and_says_why(port, path, body, options, status, words):
    port.schema("Bad")
    for connect in (port.connect, port.real.connect):
        got, reply, headers = port.send(path, body, connect=connect, **options)
        assert (got, reply["error"][: len(words)], headers["X-Influxdb-Error"][: len(words)]) == (status, words, words)
    assert port.client.count("Bad") == 0


def test_the_size_limit_counts_decompressed_and_chunked_bodies(port):
    path, comment = f"/write?db={port.schema('Large')}", b"m v=1\n" + b"#" * limits.LINES_BYTES
    assert port.send(path, gzip.compress(comment, 1), Content_Encoding="gzip")[0] == 413
    assert port.send(path, iter([comment]))[0] == 413
    assert port.send(path, iter([WHOLE_GZIP, WHOLE_GZIP]), Content_Encoding="gzip")[0] == 204
    assert port.client.count("Large") == 2


def test_the_port_takes_the_token_in_each_way_and_nothing_in_its_place(port):
    path = f"/write?db={port.schema('Token')}"

    def statuses(token):
        basic = base64.b64encode(f"anyone:{token}".encode()).decode()
        ways = [f"Token {token}", f"Bearer {token}", f"Token anyone:{token}", f"Basic {basic}"]
        replies = [port.send(path, b"m v=1", Authorization=way.strip()) for way in ways]
        return {reply[0] for reply in [*replies, port.send(f"{path}&u=anyone&p={token}", b"m v=1", Authorization=None)]}

    for wrong in ("", port.token[:-1], port.token + "0"):
        assert statuses(wrong) == {401}
    assert port.send(path, b"m v=1", Authorization="Basic é")[0] == 401
    assert (port.client.count("Token"), statuses(port.token), port.client.count("Token")) == (0, {204}, 5)

    old, file = port.token, port.real.home.write_token
    assert (port.real.run("node", "token").stdout.strip(), file.stat().st_mode & 0o777) == (old, 0o600)
    file.unlink()
    assert statuses("") == statuses(old) == {401}
    port.token = json.loads(port.real.run("node", "token", "--json").stdout)["token"]
    old, port.token = port.token, port.real.run("node", "token", "--new").stdout.strip()
    assert (statuses(old), statuses(port.token)) == ({401}, {204})


def test_the_port_does_nothing_but_write(port):
    others = [(route.method, route.path) for route in HANDLERS] + [("GET", "/metrics"), ("GET", "/api/follow")]
    assert {port.send(path, b"{}", method)[0] for method, path in others} == {404}
    assert port.send("/write?db=Absent", Authorization=None)[0] == 401  # which says nothing of what exists
    assert port.send("/ping", method="HEAD", Authorization=None)[0] == 204


def test_the_socket_takes_lines_with_no_token(port):
    name = port.schema("Socket")
    for path in (f"/write?db={name}", f"/api/v2/write?bucket={name}"):
        assert port.send(path, b"m v=1", connect=port.real.connect, Authorization=None)[0] == 204
    assert port.client.count(name) == 2


def test_slow_uploads_share_one_bound_on_memory_and_the_rest_are_told_to_retry(port):
    path, nearly_all = f"/write?db={port.schema('Slow')}", b"#" * (limits.LINES_BYTES - 1)
    with ExitStack() as slow:
        uploads = {}
        for _ in range(5):
            connection = slow.enter_context(closing(port.connect()))
            headers = {"Authorization": f"Token {port.token}", "Content-Length": str(limits.LINES_BYTES)}
            connection.request("POST", path, nearly_all, headers)
            uploads[connection.sock] = connection
        reply = uploads[select.select(uploads, [], [], 20)[0][0]].getresponse()
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
        assert port.send(path, b"m v=1", connect=port.real.connect)[0] == 204
    wait_for(lambda: port.send(path, b"m v=1")[0] == 204)
    assert port.client.count("Slow") == 2


def test_a_trouble_that_may_pass_asks_the_collector_to_send_its_lines_again(node, clock, monkeypatch):
    application = LineWrites(node.runtime, Pools(places=1), wants_token=False).application
    node.create_schema("M", hash_field="series", time_field="time")

    def status():
        scope, sent = {"type": "http", "method": "POST", "path": "/write", "query_string": b"db=M", "headers": []}, []
        body = AsyncMock(return_value={"type": "http.request", "body": b"m v=1"})
        asyncio.run(application(scope, body, AsyncMock(side_effect=sent.append)))
        return sent[0]["status"]

    with monkeypatch.context() as disk:
        disk.setattr(Reserve, "keep", lambda reserve: False)
        node.runtime.store.keep_reserve()
        assert status() == 503
    clock.jump(-50 * YEAR)
    assert status() == 503
    clock.jump(50 * YEAR)
    assert (status(), node.count("M")) == (204, 1)


def test_with_no_write_listen_the_token_command_says_so(real):
    assert "No port takes writes yet" in real.run("node", "token").stderr
    real.home.config.write_text('write_listen = "8086"')
    assert "write_listen is" in real.run("node", "run", code=2).stderr
