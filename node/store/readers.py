"""The pool of reading connections."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from node.store.session import Session


class Readers:
    def __init__(self, open_session: Callable[[], Session]) -> None:
        self._open = open_session
        self._idle: list[Session] = []
        self._busy: set[Session] = set()
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._closers = 0
        self._shut = False

    def take(self) -> Session:
        with self._lock:
            while self._shut:
                self._changed.wait()
            session = self._idle.pop() if self._idle else self._open()
            self._busy.add(session)
        return session

    def give_back(self, session: Session) -> None:
        try:
            if session.db.in_transaction:
                session.db.execute("ROLLBACK")
        finally:
            with self._lock:
                self._busy.remove(session)
                self._idle.append(session)
                if self._closers:
                    self._changed.notify_all()

    def interrupt(self) -> None:
        with self._changed:
            for session in self._busy:
                session.db.interrupt()

    @contextmanager
    def all_closed(self) -> Iterator[None]:
        """Waits for reads under way. New ones wait until the block ends."""
        try:
            with self._changed:
                self._closers += 1
                # One long read should not hold up every short one, but short ones must not go on for ever.
                self._changed.wait_for(lambda: not self._busy, timeout=10)
                self._shut = True
                self._changed.wait_for(lambda: not self._busy)
                while self._idle:
                    self._idle.pop().db.close()
            yield
        finally:
            with self._changed:
                self._closers -= 1
                self._shut = False
                self._changed.notify_all()
