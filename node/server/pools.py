"""The threads that do the work of requests."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from node.errors import Unavailable
from node.wire.routes import Pool

T = TypeVar("T")

_THREADS: dict[Pool, int] = {"read": 8, "rows": 32, "operate": 32, "control": 8}
_BULK_BYTES = 256 * 1024


class Pools:
    """They are apart, so that writes waiting for the lock hold up neither reads nor the operator.

    Only `places` requests may be under way, which leaves the socket connections for those in the control pool.
    """

    def __init__(self, places: int) -> None:
        self._executors = {name: ThreadPoolExecutor(threads, name) for name, threads in _THREADS.items()}
        # A single thread keeps one large batch at a time in memory as objects.
        self._bulk = ThreadPoolExecutor(1, "bulk")
        self._free_places = places

    async def run(self, pool: Pool, work: Callable[[], T], size: int = 0) -> T:
        """`size` is that of the request's body."""
        executor = self._bulk if pool == "rows" and size > _BULK_BYTES else self._executors[pool]
        if pool == "control":
            return await asyncio.get_running_loop().run_in_executor(executor, work)
        with self.place():
            return await asyncio.get_running_loop().run_in_executor(executor, work)

    @contextmanager
    def place(self) -> Iterator[None]:
        if not self._free_places:
            raise Unavailable(
                "The node has as many requests and followers as it can take, so this one was not begun.",
                "Try again shortly.",
                code="busy",
            )
        self._free_places -= 1
        try:
            yield
        finally:
            self._free_places += 1
