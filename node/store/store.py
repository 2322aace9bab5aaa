"""An open store: its transactions, and the work on its files that no transaction can do."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypeVar

from node.errors import DiskFull
from node.store.engine import long_reads, snapshots
from node.store.engine.reader import ReadEngine
from node.store.engine.session import Event, disk_full
from node.store.engine.shrinking import Shrinker
from node.store.engine.space import MARGIN_BYTES
from node.store.engine.writer import WriteEngine
from node.store.transactions import Reading, Writing
from node.system import disk
from node.values.units import format_size

T = TypeVar("T")

_ROOM_FOR_INBOX_BYTES = 64 * 1024 * 1024


class StoreReader:
    """Needs no ownership of the home. A store that does not exist yet reads as an empty one."""

    def __init__(self, path: Path, engine: ReadEngine | None = None) -> None:
        self._reader = engine = engine or ReadEngine(path)
        self.exists, self.stopping = engine.exists, engine.stopping
        self.require_running, self.interrupt, self.close = engine.require_running, engine.interrupt, engine.close
        self.wal_bytes = engine.wal_bytes

    def free_bytes(self) -> int:
        return self._reader.reserve.free_bytes()

    def reading(self) -> AbstractContextManager[Reading]:
        """A read holds back the WAL, so never wait on a client inside one."""
        return self._reader.reading_as(Reading)

    def long_read(self, work: Callable[[Reading], T]) -> T:
        """For a read whose time grows with the data. `work` may be cut short and run again, and must not write."""
        with self.reading() as tx:
            return work(tx)

    @property
    def full(self) -> bool:
        """Whether writes are refused for lack of space."""
        return self.exists and not self._reader.reserve.held


class Store(StoreReader):
    """Only the process that holds the home's lock may open one. `publish` gets the events of each commit."""

    def __init__(self, path: Path, home_lock: Mapping[Path, disk.Identity | None]) -> None:
        self.publish: Callable[[list[Event]], None] = lambda events: None
        self._writer = WriteEngine(path, lambda events: self.publish(events), home_lock)
        super().__init__(path, self._writer)
        self.require_in_place = self._writer.require_in_place
        files = Shrinker(self._writer)
        self.checkpoint, self.shrink_step, self.keep_reserve = files.checkpoint, files.shrink_step, files.keep_reserve

    def long_read(self, work: Callable[[Reading], T]) -> T:
        return long_reads.run(self._writer, lambda session: work(Reading(session)))

    def write(self, work: Callable[[Writing], T], *, durable: bool = True, grows: bool = False) -> T:
        """For a request. Writes that arrive together share a commit, and so an fsync.

        `grows` marks work that a full disk refuses, so that the sweep has room. There, `work` may run twice.
        """
        return self._writer.write(lambda session: work(Writing(session)), durable=durable, grows=grows)

    @contextmanager
    def writing(self, *, durable: bool = False, despite_stop: bool = False) -> Iterator[Writing]:
        """For a slice of background work, which has a transaction to itself."""
        self._writer.make_room()
        with self._writer.transaction(durable=durable, despite_stop=despite_stop) as session:
            yield Writing(session)

    @property
    def full(self) -> bool:
        return self._writer.full

    @property
    def writes(self) -> int:
        """How many writes of rows there have been, so that background work can tell when to step lightly."""
        return self._writer.writes

    @property
    def others_wait(self) -> bool:
        """Whether another thread is waiting for the running write transaction to end."""
        return bool(self._writer.lock.waiting)

    def has_room_for_inbox(self) -> bool:
        """Erasing a waiting row takes room, since it is filed first. So a disk that may soon be full has none."""
        return not self.full and self.free_bytes() > _ROOM_FOR_INBOX_BYTES

    def has_spare_room(self, size: int = 0) -> bool:
        """Filing and unpacking must never take the room that the sweep needs to free a full disk."""
        return self._writer.reserve.spare_bytes() > size + MARGIN_BYTES

    def require_spare_room(self, size: int = 0) -> None:
        if not self.has_spare_room(size):
            raise disk_full(self._writer.path)

    def require_room(self, size: int) -> None:
        if self.free_bytes() < size + MARGIN_BYTES:
            raise disk_full(self._writer.path)

    def require_room_for_copy(self, purpose: str, size: int) -> None:
        if (free := self.free_bytes()) < size + size // 10 + MARGIN_BYTES:
            raise DiskFull(
                f"{purpose} needs room for a copy of {format_size(size)}, and {format_size(free)} is free. "
                "Nothing was changed.",
                "Free some space, or shorten a lifetime: the sweep gives space back without a copy.",
            )

    def snapshot(self, target: Path, report: Callable[[int], None]) -> None:
        """A consistent copy with no erased byte in it, on disk when this returns. `report` gets its size so far."""
        snapshots.drop_erased_bytes(self._writer)
        snapshots.cut(self._writer, target, report)

    def compact(self, report: Callable[[int], None]) -> tuple[int, int]:
        """Rewrite the store while reads go on and writes wait. Returns its size before and after."""
        return snapshots.compact(self._writer, report)

    def replace_with(self, snapshot: Path, check: Callable[[], None], then: Callable[[], None]) -> None:
        """No write comes between `check`, the swap of the files and `then`."""
        with self._writer.lock:
            check()
            self._writer.replace_file(snapshot)
            self.publish([Event(None)])
            then()


@contextmanager
def open_snapshot(path: Path, *, writable: bool = False) -> Iterator[Writing]:
    """A snapshot that nobody else has open. A writable one is first brought to the current format."""
    with snapshots.opened(path, writable=writable) as session:
        yield Writing(session)
