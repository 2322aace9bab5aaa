"""Passing committed writes and erasures to those who follow a schema."""

import threading
from collections.abc import Callable

import msgspec

from node.store import Event

BUFFER_BYTES = 8 * 1024 * 1024
_DROPPED = {"event": "dropped", "message": "This follower fell behind and has missed events."}


class Follower:
    def __init__(self, schema_id: int, hash: str | None, wake: Callable[[], object]) -> None:
        self.schema_id = schema_id
        self.hash = hash
        self.ended = False
        self._wake = wake
        self._lock = threading.Lock()
        self._buffer = bytearray()

    def offer(self, lines: bytes) -> None:
        """Never blocks: a writer must not wait for a slow follower."""
        with self._lock:
            if self.ended:
                return
            if len(self._buffer) > BUFFER_BYTES:
                lines, self.ended = msgspec.json.encode(_DROPPED) + b"\n", True
            self._buffer += lines
        self._wake()

    def end(self) -> None:
        self.ended = True
        self._wake()

    def take(self) -> tuple[bytes, bool]:
        """The lines so far, and whether they are the last."""
        with self._lock:
            lines, self._buffer = bytes(self._buffer), bytearray()
            return lines, self.ended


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
            if schema_id in (None, follower.schema_id):
                follower.end()

    def publish(self, events: list[Event]) -> None:
        """Called after each commit, so whoever follows by then hears of it."""
        for schema_id, lines in events if self._all else ():
            if lines is None:
                self.end(schema_id)
            elif followers := [follower for follower in self._all if follower.schema_id == schema_id]:
                told = list(lines)
                for follower in followers:
                    if wanted := [line for hash, line in told if follower.hash in (None, hash)]:
                        follower.offer(self._encode_lines(wanted))
