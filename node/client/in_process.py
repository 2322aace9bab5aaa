"""The same operations inside the caller's process, for when no daemon runs.

Reads take no lock. A write takes the home's lock for a turn, which all of this process's threads and clients share.
"""

import _thread
import atexit
import fcntl
import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from node.api import dispatch
from node.api.opening import open_node
from node.errors import NotFound, Unavailable, from_os_error
from node.runtime import Node, View
from node.store import needs_migration
from node.system import disk
from node.system.clock import Clock
from node.system.home import LOCK_POLL_SECS, LOCK_WAIT_SECS, Home
from node.wire.routes import AnyRoute

# A turn ends once it has been idle this long, so that a loop of calls is served from one opening of the store.
_LINGER_SECS = 0.25
# A turn lasts at least this long even when others wait, or they would all spend their time opening and closing.
_TURN_SECS = 0.05
_DRAIN_POLL_SECS = 0.001
# A daemon has no socket for a moment as it starts and as it stops.
_SOCKET_WAIT_SECS = 3.0
# At exit, work that was interrupted gets this long to tidy up. Ending in the middle of it is safe, as a crash is.
_EXIT_SECS = 2.0


class _Turn(threading.Thread):
    """One spell as the home's owner. Its thread waits for the lock, and watches for when to give it up."""

    def __init__(self, home: Home, daemon_is_up: Callable[[], bool]) -> None:
        super().__init__(name="lastdb-turn", daemon=True)
        self.pid = os.getpid()
        self.node: Node | None = None
        self.over = False
        self.home = home
        self._daemon_is_up = daemon_is_up
        self._callers: set[int] = set()
        self._used_at = time.monotonic()
        self._has_lock = False
        self._failure: Exception | None = None
        self._begun, self._ending = threading.Event(), threading.Event()
        self.start()

    def perform(self, route: AnyRoute, request: object, wait_secs: float) -> bytes | None:
        """None when the turn is over, or never came because a daemon has the home."""
        thread = threading.get_ident()
        try:
            self._callers.add(thread)  # before it looks at `over`, so that the turn cannot miss it
            while self.node is None and not self._begun.wait(wait_secs):
                if not self._has_lock:
                    raise self.home.in_use()
            if self._failure:
                raise self._failure
            return None if self.over or self.node is None else dispatch.perform(self.node, route, request)
        finally:
            self._callers.discard(thread)
            self._used_at = time.monotonic()

    def end(self) -> None:
        """Waits for the lock to be free, unless calls under way still need it."""
        self._ending.set()
        if self.node and not self._callers:
            self.join()

    def run(self) -> None:
        with ExitStack() as stack:
            try:
                if lock := self.home.wait_for_lock(lambda: self._is_unneeded() or self._daemon_is_up(), math.inf):
                    stack.enter_context(lock)
                    self._has_lock = True
                    self.node = stack.enter_context(closing(open_node(self.home, Clock())))
            except Exception as error:
                self._failure = error
                stack.close()
            self.over = self.node is None
            self._begun.set()
            pause = _TURN_SECS
            with suppress(OSError):  # the home has gone
                while not (self.over or self._ending.wait(pause) or self._is_unneeded() or self.home.is_wanted()):
                    pause = LOCK_POLL_SECS
            self.over = True
            while self._callers:
                time.sleep(_DRAIN_POLL_SECS)
        self.node = None

    def _is_unneeded(self) -> bool:
        return not self._callers and (self._ending.is_set() or time.monotonic() - self._used_at > _LINGER_SECS)


_turns: dict[Path, _Turn] = {}
_busy_threads: set[int] = set()
_choosing_turn = threading.Lock()
# Held for a moment to begin a call, and from before a fork until after it.
_gate = threading.Lock()


def owns(home: Home) -> bool:
    turn = _turns.get(home.path)
    return turn is not None and turn.node is not None and not turn.over and turn.pid == os.getpid()


def call(
    home: Home, route: AnyRoute, body: bytes, daemon_is_up: Callable[[], bool], wait_secs: float | None
) -> bytes | None:
    """None when the home changed hands meanwhile, so that the caller must look for a daemon again."""
    work = partial(_call, home, route, body, daemon_is_up, wait_secs)
    return _away_from_signals(work) if threading.current_thread() is threading.main_thread() else work()


def _away_from_signals(work: Callable[[], bytes | None]) -> bytes | None:
    """A signal handler may raise between any two steps of the main thread, and so leave a lock or a transaction open.

    In another thread the work goes on to its end, as it would in a daemon.
    """
    outcomes: SimpleQueue[bytes | BaseException | None] = SimpleQueue()

    def run() -> None:
        try:
            outcomes.put(work())
        except BaseException as error:
            outcomes.put(error)

    _thread.start_new_thread(run, ())  # `Thread.start` takes locks, so it is not safe to interrupt either
    if isinstance(outcome := outcomes.get(), BaseException):
        raise outcome
    return outcome


def _call(
    home: Home, route: AnyRoute, body: bytes, daemon_is_up: Callable[[], bool], wait_secs: float | None
) -> bytes | None:
    request = dispatch.parse(route.request, body, {})
    if route.needs_home and not home.store.exists():
        raise NotFound(f"There is no home at {home.path}.", "Check --data-dir or LASTDB_HOME.", code="no_home")
    thread = threading.get_ident()
    try:
        with _gate:
            _busy_threads.add(thread)
        if (turn := _turns.get(home.path)) and turn.node and turn.pid != os.getpid():
            raise Unavailable(
                "This process was forked, without Python's knowledge, with the store open.", "lastdb node start"
            )
        if route.access == "read" and not owns(home):
            if route.about_daemon and _daemon_appears(home, daemon_is_up):
                return None
            if reply := _read(home, route, request):
                return reply
        return _turn_at(home, daemon_is_up).perform(route, request, wait_secs or LOCK_WAIT_SECS)
    except OSError as error:
        raise from_os_error(error) from error
    finally:
        _busy_threads.discard(thread)


def _turn_at(home: Home, daemon_is_up: Callable[[], bool]) -> _Turn:
    with _choosing_turn:
        if (turn := _turns.get(home.path)) is None or turn.over or turn.pid != os.getpid():
            turn = _turns[home.path] = _Turn(home, daemon_is_up)
        return turn


def _daemon_appears(home: Home, daemon_is_up: Callable[[], bool]) -> bool:
    """A daemon that has the lock but no socket is still erasing, so it must not be reported as stopped."""
    deadline = time.monotonic() + _SOCKET_WAIT_SECS
    while (holder := home.holder()) and holder.daemon:
        if daemon_is_up():
            return True
        if time.monotonic() > deadline:
            raise home.in_use()
        time.sleep(LOCK_POLL_SECS)
    return False


def _read(home: Home, route: AnyRoute, request: object) -> bytes | None:
    """None when the store must first be brought to the current format."""
    with ExitStack() as stack:
        if home.data.exists():  # keeps a compaction from swapping the file meanwhile
            stack.enter_context(disk.folder_lock(home.data, fcntl.LOCK_SH))
        if needs_migration(home.store):
            return None
        return dispatch.perform(stack.enter_context(closing(View(home, Clock()))), route, request)


def _live_turns() -> list[_Turn]:
    return [thread for thread in threading.enumerate() if isinstance(thread, _Turn) and thread.pid == os.getpid()]


def let_go(home: Home) -> None:
    for turn in _live_turns():
        if home.path == turn.home.path:
            turn.end()


def _close_before_fork() -> None:
    """A child that inherits an open SQLite file believes that it has the parent's locks, and corrupts the store."""
    _gate.acquire()
    while _busy_threads:
        time.sleep(_DRAIN_POLL_SECS)
    for turn in _live_turns():
        turn.end()
        turn.join()


def _close_at_exit() -> None:
    for turn in _live_turns():
        if node := turn.node:
            node.store.interrupt()
            turn.end()
            turn.join(_EXIT_SECS)


os.register_at_fork(before=_close_before_fork, after_in_parent=_gate.release, after_in_child=_gate.release)
atexit.register(_close_at_exit)
