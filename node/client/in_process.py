"""The same operations inside the caller's process, for when no daemon runs."""

import atexit
import fcntl
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import IO

from node.api import dispatch
from node.api.opening import open_node
from node.errors import NotFound, from_os_error
from node.runtime import Node, View
from node.store.engine import reader
from node.system import disk
from node.system.clock import Clock
from node.system.home import Home
from node.wire import routes
from node.wire.routes import AnyRoute

# Long enough to serve a loop of calls from one opening, short enough to keep nobody waiting.
_LINGER_SECS = 0.25


class Embedded:
    """Reads take no lock. A write takes the home's lock, and gives it up soon after the last one."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._node: Node | None = None
        self._owner_lock: IO[str] | None = None
        self._in_use = threading.RLock()
        self._timer: threading.Timer | None = None

    @property
    def owns_home(self) -> bool:
        return self._node is not None

    def call(self, route: AnyRoute, body: bytes, daemon_is_up: Callable[[], bool]) -> bytes | None:
        """None when a daemon took the home while this waited for it."""
        request = dispatch.parse(route.request, body, {})
        # An empty backup or a clean bill of health would hide a mistyped path.
        if route in (routes.BACKUP, routes.VERIFY) and not self._home.store.exists():
            raise NotFound(
                f"There is no home at {self._home.path}.", "Check --data-dir or LASTDB_HOME.", code="no_home"
            )
        try:
            with self._in_use:
                if self._node is None and route.access == "read" and (reply := self._read(route, request)):
                    return reply
                if (node := self._node or self._take_home(daemon_is_up)) is None:
                    return None
                try:
                    return dispatch.perform(node, route, request)
                finally:
                    self._linger()
        except OSError as error:
            raise from_os_error(error) from error

    def _read(self, route: AnyRoute, request: object) -> bytes | None:
        """None when the store must first be brought to the current format."""
        with ExitStack() as stack:
            if self._home.data.exists():  # keeps a compaction from swapping the file meanwhile
                stack.enter_context(disk.folder_lock(self._home.data, fcntl.LOCK_SH))
            if reader.needs_migration(self._home.store):
                return None
            return dispatch.perform(stack.enter_context(closing(View(self._home, Clock()))), route, request)

    def _take_home(self, daemon_is_up: Callable[[], bool]) -> Node | None:
        if (lock := self._home.wait_for_lock(daemon_is_up)) is not None:
            try:
                self._node = open_node(self._home, Clock())
            except BaseException:
                lock.close()
                raise
            self._owner_lock = lock
            atexit.register(self.close)
        return self._node

    def _linger(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = threading.Timer(_LINGER_SECS, self.close)
        self._timer.daemon = True
        self._timer.start()

    def close(self) -> None:
        with self._in_use:
            if self._timer:
                self._timer.cancel()
            if self._node and self._owner_lock:
                with self._owner_lock:
                    node, self._node = self._node, None
                    node.close()
                atexit.unregister(self.close)
