"""The daemon stays within its operator's reach, whatever happens to its socket and however many connect to it."""

import asyncio
import logging
import resource
import socket
import tracemalloc
from contextlib import ExitStack

import pytest
from harness import json_lines, wait_for
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from node.errors import Unavailable
from node.server import followers, listeners
from node.store import Event


def few_descriptors(soft, hard):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))}


def other_server(path):
    server = socket.socket(socket.AF_UNIX)
    server.bind(str(path))
    server.listen()
    return server


def test_a_removed_socket_is_bound_again(daemon):
    open_before = daemon.connect()
    daemon.home.socket.unlink()
    wait_for(lambda: "bound again" in daemon.home.log.read_text())
    open_before.request("GET", "/health")
    assert open_before.getresponse().status == 200
    assert "has stopped" in daemon.run("node", "stop").stdout
    assert not daemon.home.socket.exists()


def test_a_start_leaves_another_servers_socket_alone(real):
    real.home.create()
    with other_server(real.home.socket):
        before = real.home.socket.stat().st_ino
        assert "Another server answers" in real.run("node", "run", code=None).stderr
        assert real.home.socket.stat().st_ino == before


def test_a_socket_that_took_the_place_of_the_nodes_outlives_it(daemon):
    with other_server(theirs := daemon.home.data / "theirs"):
        theirs.replace(daemon.home.socket)
        before = daemon.home.socket.stat().st_ino
        wait_for(lambda: "Another server answers" in daemon.home.log.read_text())
        assert daemon.stop() == 0
        assert daemon.home.socket.stat().st_ino == before


@pytest.mark.parametrize("sent", [b"", b"POST /api/get HTTP/1.1\r\nhost: x\r\ncontent-length: 9\r\n\r\n{"])
def test_the_operator_gets_in_past_more_connections_than_there_are_descriptors(real, sent):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    real.home.create()
    real.home.config.write_text(f'metrics_listen = "127.0.0.1:{address[1]}"')
    real.start(**few_descriptors(64, 64))
    with ExitStack() as held:
        for _ in range(100):
            held.enter_context(socket.create_connection(address))
            held.enter_context(real.connect().sock).sendall(sent)
        real.run("schema-retention", "pause")
        assert real.client.status().running
        assert "has stopped" in real.run("node", "stop").stdout
    assert "quiet ones are closed" in real.home.log.read_text()


def test_the_daemon_raises_its_limit_on_descriptors(real):
    real.start(**few_descriptors(64, 1024))
    for connection in [real.connect() for _ in range(200)]:
        connection.request("GET", "/health")
        assert connection.getresponse().status == 200


@pytest.mark.parametrize(
    ("stage", "sent"),
    [
        ("head", b""),
        ("head", b"GET / HTTP/1.1\r\nho"),
        ("body", b"POST / HTTP/1.1\r\nhost: x\r\ncontent-length: 9\r\n\r\n1"),
        ("idle", b"GET / HTTP/1.1\r\nhost: x\r\n\r\n"),
    ],
)
def test_a_port_hangs_up_on_a_client_that_takes_too_long(monkeypatch, stage, sent):
    now, allowed = [0], getattr(listeners.PORT_PATIENCE, stage)
    monkeypatch.setattr(listeners, "monotonic", lambda: now[0])

    async def app(scope, receive, send):
        try:
            await Response(await Request(scope, receive).body())(scope, receive, send)
        except ClientDisconnect:
            return

    async def hung_up_at(second, listener, client):
        now[0] = second
        listener.review()
        await asyncio.sleep(0.02)  # lets the loop carry out what the review began
        try:
            while client.recv(1000, socket.MSG_DONTWAIT):
                pass
        except BlockingIOError:
            return False
        return True

    async def scenario():
        listener = listeners.Listener("port", app, 10, logging.Logger("unused"), trusted=False)
        await listener.accept_on(bound := socket.create_server(("127.0.0.1", 0)))
        with socket.create_connection(bound.getsockname()) as client:
            client.sendall(sent)
            outcomes = [await hung_up_at(second, listener, client) for second in (0, 0, 0, allowed, allowed + 1)]
        await listener.close(0)
        return outcomes

    assert asyncio.run(scenario()) == [False, False, False, False, True]


def test_followers_leave_room_for_the_operator(real):
    real.start(**few_descriptors(64, 64)).client.create_schema("S")
    following = []
    with pytest.raises(Unavailable, match="as many requests and followers"):
        following.extend(real.client.follow("S") for _ in range(100))
    real.run("schema-retention", "pause")
    assert real.client.status().running
    following.clear()
    wait_for(lambda: real.http("GET", "/api/schemas")[0] == 200)


def test_followers_share_one_bound_and_only_the_slowest_are_dropped():
    everyone, line = followers.Followers(), {"text": "x" * 100_000}
    stalled = [followers.Follower(schema_id, None, lambda: None) for schema_id in range(10) for _ in range(10)]
    for follower in (*stalled, prompt := followers.Follower(0, None, lambda: None)):
        everyone.add(follower)
    heard, commits = 0, followers.BUFFER_BYTES // 400_000
    tracemalloc.start()
    try:
        for commit in range(commits):
            everyone.publish([Event(schema_id, [("", line)]) for schema_id in range(10)])
            heard += b"".join(iter(prompt.take, b"")).count(b"\n")
            if commit == 0:
                begun = {follower: follower.take() for follower in stalled}
        assert tracemalloc.get_traced_memory()[1] < 1.2 * followers.BUFFER_BYTES
    finally:
        tracemalloc.stop()
    assert (heard, prompt.ended) == (commits, False)
    dropped = next(follower for follower in stalled if follower.ended)
    first, last = json_lines(begun[dropped] + b"".join(iter(dropped.take, b"")))
    assert (first, last["event"]) == (line, "dropped")
