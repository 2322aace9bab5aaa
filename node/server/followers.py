"""Passing committed writes and erasures to those who follow a schema, within one bound on memory for them all."""

import re
import threading
from collections import deque
from collections.abc import Callable

import msgspec

from node.store import Event

BUFFER_BYTES = 32 * 1024 * 1024
_DROPPED = msgspec.json.encode({"event": "dropped", "message": "This follower fell behind and has missed events."})
# Lines are sent in small pieces, because each connection keeps its own copy of a piece that it cannot send yet.
# A piece ends with a line, unless it lies inside a longer one.
_PIECES = re.compile(rb".{0,16383}\n|.{16384}", re.DOTALL)


class Follower:
    def __init__(self, schema_id: int, hash: str | None, wake: Callable[[], object]) -> None:
        self.topic = schema_id, hash
        self.ended = False
        self.unsent_bytes = 0
        self._wake = wake
        self._lock = threading.Lock()
        self._pieces: deque[bytes] = deque()

    def offer(self, pieces: list[bytes], size: int) -> None:
        """Never blocks: a writer must not wait for a slow follower."""
        with self._lock:
            self._pieces += pieces
            self.unsent_bytes += size
        self._wake()

    def drop(self) -> None:
        """Discard what is unsent, but for the end of a line that may have been begun."""
        with self._lock:
            kept: deque[bytes] = deque()
            while self._pieces and not (kept and kept[-1].endswith(b"\n")):
                kept.append(self._pieces.popleft())
            kept.append(_DROPPED + b"\n")
            self._pieces, self.ended = kept, True
        self._wake()

    def end(self) -> None:
        self.ended = True
        self._wake()

    def take(self) -> bytes:
        """The next piece. Empty when there is none yet."""
        with self._lock:
            piece = self._pieces.popleft() if self._pieces else b""
            self.unsent_bytes -= len(piece)
            return piece


class Followers:
    def __init__(self) -> None:
        self._all: tuple[Follower, ...] = ()
        self._encode_lines = msgspec.json.Encoder().encode_lines

    def add(self, follower: Follower) -> None:
        self._all += (follower,)

    def remove(self, follower: Follower) -> None:
        self._all = tuple(other for other in self._all if other is not follower)

    def end(self, schema_id: int | None = None) -> None:
        for follower in self._all:
            if schema_id in (None, follower.topic[0]):
                follower.end()

    def publish(self, events: list[Event]) -> None:
        """Called after each commit, so whoever follows by then hears of it."""
        if not self._all:
            return
        self._drop_furthest_behind()
        for schema_id, lines in events:
            if lines is None:
                self.end(schema_id)
            elif topics := {hash: each for (id, hash), each in self._by_topic().items() if id == schema_id}:
                told = list(lines)
                for hash, followers in topics.items():
                    if text := self._encode_lines([line for of, line in told if hash in (None, of)]):
                        pieces = _PIECES.findall(text)
                        for follower in followers:
                            follower.offer(pieces, len(text))

    def _by_topic(self) -> dict[tuple[int, str | None], list[Follower]]:
        topics: dict[tuple[int, str | None], list[Follower]] = {}
        for follower in self._all:
            if not follower.ended:
                topics.setdefault(follower.topic, []).append(follower)
        return topics

    def _drop_furthest_behind(self) -> None:
        """The followers of a topic share its pieces, so together they hold what the slowest of them does."""
        while True:
            slowest = [max(followers, key=_unsent_bytes) for followers in self._by_topic().values()]
            if sum(map(_unsent_bytes, slowest)) <= BUFFER_BYTES:
                return
            max(slowest, key=_unsent_bytes).drop()


def _unsent_bytes(follower: Follower) -> int:
    return follower.unsent_bytes
