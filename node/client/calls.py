"""How a request reaches its node: over the socket when a daemon runs, and otherwise in this process."""

import os
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING, Self
from urllib.parse import urlencode

import msgspec

from node import activity
from node.errors import Invalid, NodeError, NotRunning, TooLarge
from node.system.home import Home
from node.transport import Connection, Disconnected
from node.values import limits
from node.wire import routes, rows
from node.wire.base import Fields, Nothing
from node.wire.routes import Request, Response, Route
from node.wire.status import Activity, NodeInfo

if TYPE_CHECKING:
    from node.client.in_process import Embedded


class Caller:
    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self.home = Home(home)
        self.user_hash = ""  # the home's identity, from the last reply
        self._connection = Connection(self.home)
        self._embedded: Embedded | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()
        if self._embedded:
            self._embedded.close()

    def call(self, route: Route[Request, Response], request: Request) -> Response:
        try:
            body = msgspec.json.encode(request)
        except (TypeError, UnicodeError, RecursionError) as error:
            raise Invalid(f"That cannot be sent as JSON: {error}.", "Use UTF-8 text and plain JSON values.") from None
        if len(body) > limits.REQUEST_BYTES:
            raise limits.request_too_large()
        reply = msgspec.json.decode(self._send(route, body), type=route.reply)
        self.user_hash = getattr(reply, "user_hash", "")
        return reply

    def _send(self, route: routes.AnyRoute, body: bytes) -> bytes:
        if (self._embedded and self._embedded.owns_home) or not self._connection.open():
            if self._embedded is None:
                from node.client.in_process import Embedded

                self._embedded = Embedded(self.home)
            if (reply := self._embedded.call(route, body, self._connection.open)) is not None:
                return reply
        target, payload = (_target(route.path, body), b"") if route.method == "GET" else (route.path, body)
        try:
            reply = b"".join(self._connection.exchange(route.method, target, payload))
        except Disconnected:
            if route.access == "read" and not self._connection.open():
                return self._send(route, body)
            raise
        if self._connection.status != 200:
            raise NodeError.from_document(self._connection.status, msgspec.json.decode(reply))
        return reply

    def daemon(self) -> NodeInfo | None:
        """The running daemon, if there is one."""
        info = self.call(routes.NODE_INFO, Nothing()) if self._connection.open() else None
        return info if info and info.running else None

    def activities(self) -> list[Activity]:
        """The long work under way. Safe to call from another thread, while this client waits for a reply."""
        with Caller(self.home.path) as other:
            return other.call(routes.ACTIVITIES, Nothing()).activities if other.daemon() else activity.running()

    def follow(self, schema: str, hash: str | None = None) -> Iterator[Fields]:
        """Every write and erasure after this call returns, until the node stops or drops this follower."""
        connection = Connection(self.home)
        if not connection.open():
            raise NotRunning
        target = _target(routes.FOLLOW_PATH, msgspec.json.encode(rows.Follow(schema, hash)))
        parts = connection.exchange("GET", target)
        first = next(parts)
        if connection.status != 200:
            with closing(connection):
                raise NodeError.from_document(connection.status, msgspec.json.decode(first + b"".join(parts)))
        return _events(connection, first, parts)


def _target(path: str, body: bytes) -> str:
    query = {name: value for name, value in msgspec.json.decode(body).items() if value is not None}
    target = f"{path}?{urlencode(query)}" if query else path
    if len(target) > limits.URL_BYTES:  # the server's parser would refuse it, and not in JSON
        raise TooLarge("That name or key is too long.", "Check it.")
    return target


def _events(connection: Connection, pending: bytes, parts: Iterator[bytes]) -> Iterator[Fields]:
    decode_lines = msgspec.json.Decoder().decode_lines
    with closing(connection):
        for part in chain([b""], parts):
            lines, _, pending = (pending + part).rpartition(b"\n")
            yield from decode_lines(lines)
