"""How a request reaches its node: over the socket when a daemon runs, and otherwise in this process."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain
from types import ModuleType
from typing import Any, Self
from urllib.parse import urlencode

import msgspec

from node import __version__, activity
from node.client import conversion
from node.client.conversion import Duration, KeyPart
from node.client.pool import Pool
from node.errors import NodeError, NotRunning, Stopping, TooLarge, Unavailable
from node.system.home import Home
from node.transport import Connection, Disconnected, Undelivered
from node.values import limits
from node.wire import routes, rows
from node.wire.base import Fields, Nothing
from node.wire.routes import AnyRoute, Request, Response, Route
from node.wire.status import Activity, NodeInfo

# The pauses before each repeat of a request that a daemon is known not to have carried out.
_RETRY_SECS = (0, 0.01, 0.1)


class Caller:
    def __init__(self, home: str | os.PathLike[str] | None = None, *, timeout: Duration | float | None = None) -> None:
        """`timeout` bounds each wait for the node. Without one, a read gives up only on a frozen daemon."""
        self.home = Home(home)
        self.timeout = conversion.timeout_secs(timeout)
        self.user_hash = ""  # the home's identity, from the last reply
        self._pool = Pool(self.home)
        self._in_process: ModuleType | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets a client of the same home, with connections of its own."""
        return type(self), (self.home.path,), {"timeout": self.timeout}

    def close(self) -> None:
        """Let go of the connections and the home. A later call takes them again."""
        self._pool.close()
        if self._in_process:
            self._in_process.let_go(self.home)

    def call(self, route: Route[Request, Response], request: Request) -> Response:
        return self._call_for(route.reply, route, request)

    def _call_for(self, kind: type[Response], route: Route[Request, Any], request: Request) -> Response:
        body = conversion.encode(request)
        try:
            reply = msgspec.json.decode(self._send(route, body), type=kind)
        except (NodeError, msgspec.ValidationError) as error:
            misunderstood = not isinstance(error, NodeError) or error.code in ("bad_request", "unknown_route")
            if misunderstood and (notice := self.version_notice()):
                raise Unavailable(f"{error} {notice}", "lastdb node restart", code="other_version") from error
            raise
        self.user_hash = getattr(reply, "user_hash", "")
        return reply

    def _send(self, route: AnyRoute, body: bytes) -> bytes:
        while True:
            if not (self._in_process and self._in_process.owns(self.home)) and (reply := self._ask_daemon(route, body)):
                return reply
            if reply := self._ask_in_process(route, body):
                return reply

    def _ask_daemon(self, route: AnyRoute, body: bytes) -> bytes | None:
        """None when no daemon is listening."""
        target, payload = (_target(route.path, body), b"") if route.method == "GET" else (route.path, body)
        read, attempt = route.access == "read", 0
        while True:
            try:
                return self._pool.exchange(route.method, target, payload, self.timeout, read=read)
            except Unavailable as error:
                if error.code not in (Disconnected.code, Stopping.code):
                    raise
                self._pool.close()  # the idle connections lead to the same daemon, or are a parent process's too
                not_done = isinstance(error, Undelivered) or (error.code == Stopping.code and route.atomic)
                if not (read or not_done) or attempt == len(_RETRY_SECS):
                    raise
            time.sleep(_RETRY_SECS[attempt])
            attempt += 1

    def _ask_in_process(self, route: AnyRoute, body: bytes) -> bytes | None:
        from node.client import in_process  # the whole node, which a client of a daemon never needs

        self._in_process = in_process
        return in_process.call(self.home, route, body, self._pool.is_listening, self.timeout)

    def daemon(self) -> NodeInfo | None:
        """The running daemon, if there is one."""
        reply = self._ask_daemon(routes.NODE_INFO, b"{}")
        return msgspec.json.decode(reply, type=NodeInfo) if reply else None

    def version_notice(self) -> str | None:
        """A sentence for the user, if the daemon is not the same version as this client."""
        with suppress(OSError):
            if self.home.socket.exists() and (owner := self.home.holder()) and owner.version not in (None, __version__):
                return f"The node runs lastdb {owner.version}, and this is {__version__}."
        return None

    def activities(self) -> list[Activity]:
        """The long work under way."""
        return self.call(routes.ACTIVITIES, Nothing()).activities if self.daemon() else activity.running()

    def follow(self, schema: str, hash: KeyPart | None = None) -> Iterator[Fields]:
        """Every write and erasure after this call returns, until the node stops or drops this follower."""
        target = _target(routes.FOLLOW_PATH, conversion.encode(rows.Follow(schema, conversion.key_part(hash))))
        connection = Connection(self.home)
        if not connection.open():
            raise NotRunning
        # The time limit is for the first answer only, since a schema may be quiet for any length of time.
        parts = connection.exchange("GET", target, b"", self.timeout, lambda: connection.status == 200)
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
