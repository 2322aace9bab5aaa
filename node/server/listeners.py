"""Accepting connections, within bounds on their number and on how long a client may keep one waiting."""

import asyncio
import contextlib
import logging
import resource
import socket
from time import monotonic
from typing import NamedTuple

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

_Connection = H11Protocol | HttpToolsProtocol

SOCKET_CONNECTIONS = 4096
PORT_CONNECTIONS = 512
_DESCRIPTORS = 2 * SOCKET_CONNECTIONS
_BACKLOG = 2048


class Patience(NamedTuple):
    """The seconds that a client may take: between requests, over a request's head, and over a body or a reply."""

    idle: float
    head: float
    body: float


SOCKET_PATIENCE = Patience(idle=3600, head=3600, body=3600)
PORT_PATIENCE = Patience(idle=300, head=10, body=60)


def allow_connections() -> tuple[int, int]:
    """Raise the limit on open files. Returns how many connections the socket, and each TCP port, may have.

    Whatever the limit, the store's files must still open when every listener is full.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _DESCRIPTORS:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(_DESCRIPTORS, hard), hard))
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    shared = max(descriptors - 256, descriptors // 4)
    return min(SOCKET_CONNECTIONS, shared * 3 // 4), min(PORT_CONNECTIONS, shared // 8)


class _TurnedAway(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


class Listener:
    """Serves one application. When it is full, a newcomer takes the place of the client that has been quiet longest."""

    def __init__(self, name: str, app: ASGIApp, capacity: int, log: logging.Logger, *, trusted: bool) -> None:
        self._name, self._capacity, self._log = name, capacity, log
        self._patience = SOCKET_PATIENCE if trusted else PORT_PATIENCE
        # httptools is the faster parser, but puts no bound on a request's head, and anyone may reach a TCP port.
        self._protocol: type[_Connection] = HttpToolsProtocol if trusted else H11Protocol
        self._config = uvicorn.Config(
            app,
            interface="asgi3",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=int(self._patience.idle),
        )
        self._state = ServerState()
        self._server: asyncio.Server | None = None
        # What each connection was doing at the last review, and since when. The one unchanged for longest is first.
        self._seen: dict[_Connection, tuple[object, float]] = {}
        self._was_full = False

    async def accept_on(self, bound: socket.socket) -> None:
        """In place of the socket that it had. Connections that are open stay so."""
        if self._server:
            self._server.close()
        self._server = await asyncio.get_running_loop().create_server(self._admit, sock=bound, backlog=_BACKLOG)

    def review(self) -> None:
        """Hang up on clients that have taken too long. Looking now and then costs a request nothing."""
        now = monotonic()
        for connection, (before, since) in list(self._seen.items()):
            if connection.transport is None:  # accepted, and about to be connected
                continue
            allowed_secs = self._client_may_take(connection)
            if connection not in self._state.connections:
                del self._seen[connection]
            elif (doing := (connection.cycle, allowed_secs)) != before:
                del self._seen[connection]
                self._seen[connection] = doing, now
            elif allowed_secs is not None and now - since > allowed_secs:
                self._hang_up(connection)
        self._was_full &= len(self._seen) > self._capacity // 2

    async def close(self, grace_secs: float) -> None:
        """Requests that are under way get `grace_secs` to finish."""
        if self._server:
            self._server.close()
        for connection in list(self._state.connections):
            connection.shutdown()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(grace_secs):
                while self._state.connections or self._state.tasks:
                    await asyncio.sleep(0.005)

    def _admit(self) -> asyncio.Protocol:
        if len(self._state.connections) >= self._capacity and not self._make_room():
            return _TurnedAway()
        connection = self._protocol(self._config, self._state, {})
        self._seen[connection] = None, monotonic()
        return connection

    def _make_room(self) -> bool:
        if not self._was_full:
            self._was_full = True
            self._log.warning("%s has %d connections, its most; quiet ones are closed", self._name, self._capacity)
        for connection in self._seen:
            if connection in self._state.connections and self._client_may_take(connection) is not None:
                self._hang_up(connection)
                return True
        return False

    def _client_may_take(self, connection: _Connection) -> float | None:
        """The seconds allowed for what the node awaits from this client. None while the client awaits the node."""
        if connection.cycle is None or connection.cycle.response_complete:
            return self._patience.idle if connection.timeout_keep_alive_task else self._patience.head
        return self._patience.body if connection.cycle.more_body or connection.flow.write_paused else None

    def _hang_up(self, connection: _Connection) -> None:
        del self._seen[connection]
        connection.transport.abort()
