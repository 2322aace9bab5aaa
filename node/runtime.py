"""An open home: everything that the operations work on."""

import contextlib
import shutil
import threading
from collections.abc import Iterator
from typing import Any

from node import config
from node.errors import Conflict, NodeError
from node.retention.clock_guard import ClockGuard, ClockReading
from node.retention.long_jobs import LongJobs
from node.retention.progress import SweepState
from node.retention.sweep import Sweeper
from node.server.followers import Followers
from node.store import (
    Store,
    StoreReader,
    Writing,
)
from node.system import disk, environment
from node.system.clock import Clock
from node.system.home import Home
from node.system.log import open_log


class View:
    """A home opened to read it, which needs no lock."""

    def __init__(self, home: Home, clock: Clock, *, daemon: bool = False) -> None:
        self.home = home
        self.daemon = daemon
        self.started_us = clock.elapsed_us()
        self.config = config.load(home.config)
        self.state = SweepState(enabled=environment.sweep_enabled())
        self.guard = ClockGuard(clock)
        self.store = self._open_store()
        try:
            self.load()
        except BaseException:
            self.store.close()
            raise

    def _open_store(self) -> StoreReader:
        return StoreReader(self.home.store)

    def load(self) -> None:
        """Read what the node keeps in memory from the store."""
        with self.store.reading() as tx:
            self.user_hash = (tx.setting("user_hash", str) or "") if self.store.exists else ""
            self.guard.start_from(tx.setting("clock", ClockReading))
            self.guard.last_write_us = tx.setting("last_write_us", int) or 0
            self.state.load(tx)

    def close(self) -> None:
        self.store.close()


class Node(View):
    """A home opened by its one owner, who holds the home's lock."""

    store: Store

    def __init__(self, home: Home, clock: Clock, *, daemon: bool = False) -> None:
        home.create()
        super().__init__(home, clock, daemon=daemon)
        self.log = open_log(home.log)
        self.sweeper = Sweeper(self.store, home, self.guard, self.state, self.config, self.log)
        self.long_jobs = LongJobs(self.store, self.guard, self.state)
        self.followers = Followers()
        self.store.publish = self.followers.publish
        self.rows_written = 0
        self.crowded_times: dict[Any, Any] = {}  # a cache that node.api.crowds keeps
        self.pauses = 0  # lets a resume see that a pause has overtaken it
        self.files_in_flight: set[str] = set()
        # Held from the preview of a change until it is stored.
        self.control = threading.Lock()
        self._maintenance = threading.Lock()
        shutil.rmtree(home.scratch, ignore_errors=True)
        if daemon:  # or a node that restarts more often than the cadence would never sweep
            with self.store.reading() as tx:
                for schema in tx.expiring_schemas():
                    self.state.wake(schema.id, self.guard.now_us())

    def _open_store(self) -> Store:
        lock = self.home.held_lock
        return Store(self.home.store, {lock.path: disk.identity(lock.file.fileno())} if lock else {})

    @contextlib.contextmanager
    def maintenance(self) -> Iterator[None]:
        """For a backup, a restore or a compaction, which have the scratch folder to themselves."""
        if not self._maintenance.acquire(blocking=False):
            raise Conflict(
                "A backup, restore or compaction is already running.",
                "Try again when it is done.",
                code="busy",
            )
        try:
            self.store.require_in_place()
            disk.make_private_folder(self.home.scratch)
            yield
        finally:
            with contextlib.suppress(NodeError):
                self.store.require_in_place()  # or the folder at that path may be another home's
                shutil.rmtree(self.home.scratch, ignore_errors=True)
            self._maintenance.release()

    def save(self) -> None:
        with self.store.writing(despite_stop=True) as tx:
            self.save_in(tx)

    def save_in(self, tx: Writing) -> None:
        """Counters and trusted time."""
        tx.save_setting("clock", self.guard.read())
        tx.save_setting("last_write_us", self.guard.last_write_us)
        self.state.save(tx)

    def close(self) -> None:
        self.store.interrupt()
        try:
            self.save()
        except NodeError as error:
            self.log.error("the counters were not saved: %s", error)
        super().close()
        for handler in self.log.handlers:
            with contextlib.suppress(OSError):
                handler.close()
