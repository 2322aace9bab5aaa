"""Connections to the daemon, each lent to one call at a time."""

from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress

import msgspec

from node.errors import NodeError
from node.system.home import Home
from node.transport import Connection
from node.wire import routes

# With no time limit, a read waits this long, and then as long again for any sign of life from the daemon.
PATIENCE_SECS = 15.0
_IDLE_CONNECTIONS = 64


class Pool:
    """It needs no lock, since a deque's `pop` and `append` are atomic, and so a fork cannot leave one held."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._idle: deque[Connection] = deque()

    def exchange(self, method: str, target: str, body: bytes, timeout: float | None, *, read: bool) -> bytes | None:
        """None when no daemon is listening."""
        try:
            connection = self._idle.pop()
        except IndexError:
            if not (connection := Connection(self._home)).open():
                return None
        keep_waiting: Callable[[], bool] = bool
        if timeout is None and read:
            timeout, keep_waiting = PATIENCE_SECS, self._is_alive
        reply = b"".join(connection.exchange(method, target, body, timeout, keep_waiting))
        status = connection.status
        if len(self._idle) < _IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()
        if status != 200:
            raise NodeError.from_document(status, msgspec.json.decode(reply))
        return reply

    def is_listening(self) -> bool:
        with closing(Connection(self._home)) as connection:
            return connection.open()

    def _is_alive(self) -> bool:
        with closing(Connection(self._home)) as connection:
            return connection.open() and any(connection.exchange("GET", routes.HEALTH.path, b"", PATIENCE_SECS))

    def close(self) -> None:
        """Calls under way keep their connections."""
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
