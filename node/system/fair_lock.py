"""A lock that serves its waiters in order."""

import threading
from collections import deque


class FairLock:
    """Re-entrant, and first come, first served, so that neither the sweep nor writers can starve the other."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._owner: int | None = None
        self._depth = 0
        self.waiting: deque[tuple[int, threading.Lock]] = deque()

    def __enter__(self) -> None:
        me = threading.get_ident()
        with self._guard:
            if self._owner in (None, me):
                self._owner = me
                self._depth += 1
                return
            turn = threading.Lock()
            turn.acquire()
            self.waiting.append((me, turn))
        try:
            turn.acquire()
        except BaseException:  # Ctrl-C: give up the place in the queue, or the lock if it has just come
            with self._guard:
                if self._owner != me:
                    self.waiting.remove((me, turn))
                    raise
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        with self._guard:
            self._depth -= 1
            if self._depth == 0:
                self._owner = None
                if self.waiting:
                    self._owner, turn = self.waiting.popleft()
                    self._depth = 1
                    turn.release()
