"""The pool of reading connections."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from node.store.engine.session import Session


class Pool:
    def __init__(self, open_session: Callable[[], Session]) -> None:
        self._open = open_session
        self._idle: list[Session] = []
        self._busy: set[Session] = set()
        self._lock = threading.Lock()
        self._all_idle = threading.Condition(self._lock)
        self._closing = False

    def take(self) -> Session:
        with self._lock:
            session = self._idle.pop() if self._idle else self._open()
            self._busy.add(session)
        return session

    def give_back(self, session: Session) -> None:
        session.inbox = None
        try:
            if session.db.in_transaction:
                session.db.execute("ROLLBACK")
        finally:
            with self._lock:
                self._busy.remove(session)
                self._idle.append(session)
                if self._closing:
                    self._all_idle.notify_all()

    def interrupt(self) -> None:
        with self._lock:
            for session in self._busy:
                session.db.interrupt()

    def close(self) -> None:
        """Waits for reads under way, which the caller has interrupted."""
        with self._lock:
            self._closing = True
            self._all_idle.wait_for(lambda: not self._busy)
            self._close_idle()

    @contextmanager
    def all_closed(self, attempts: Iterator[None]) -> Iterator[None]:
        """At the first attempt that finds no read under way. New reads wait only until the block ends."""
        for _ in attempts:
            with self._lock:
                if not self._busy:
                    self._close_idle()
                    yield
                    return

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().db.close()
