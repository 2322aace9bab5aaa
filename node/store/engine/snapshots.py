"""Whole copies of a store: for a backup, for compaction, and to look into one before restoring it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import apsw

from node.errors import DiskFull
from node.store.engine import migrations
from node.store.engine.reader import explaining, stored_format
from node.store.engine.session import Session, connect
from node.store.engine.space import MARGIN_BYTES
from node.store.engine.sql_functions import register_functions
from node.store.engine.writer import WriteEngine
from node.store.rows import filing, inbox, shapes, shredding
from node.system import disk

_STEPS_BETWEEN_REPORTS = 20_000


def cut(store: WriteEngine, target: Path, report: Callable[[int], None]) -> None:
    def go_on() -> bool:
        report(disk.file_size(target))
        return store.stopping.is_set()

    disk.write_private(target, b"")
    store.wal.snapshots += 1
    try:
        with store.reading(in_transaction=False) as session:
            session.db.set_progress_handler(go_on, _STEPS_BETWEEN_REPORTS)
            try:
                session.run("VACUUM INTO ?", (str(target),))
            except apsw.FullError:
                raise DiskFull(f"There is no room for {target}.", "Free some space there.") from None
            finally:
                session.db.set_progress_handler(None)
        disk.sync(target)
    except BaseException:
        target.unlink(missing_ok=True)
        raise
    finally:
        store.wal.snapshots -= 1


def drop_erased_bytes(store: WriteEngine) -> None:
    """Those that the inbox or an unfinished pass may still hold. A full disk must not stop a backup to another."""

    def step(session: Session) -> bool:
        has_shredded = shredding.step(session, shredding.next_schema(session), disk_is_full=store.full)
        return has_shredded or (store.reserve.spare_bytes() > MARGIN_BYTES and filing.step(session))

    while store.write(step, durable=False, grows=False):
        pass


def compact(store: WriteEngine, report: Callable[[int], None]) -> tuple[int, int]:
    with store.lock:
        before = disk.file_size(store.path) + store.wal_bytes()
        drop_erased_bytes(store)
        # In a schema that takes any fields, the names of fields are users' data too.
        with store.reading() as session:
            unused = [] if inbox.look(session) else shapes.unused(session)
        with store.transaction(durable=True) as session:
            shapes.forget(session, unused)
        with store.file_beside() as new:
            cut(store, new, report)
            store.replace_file(new)
        return before, disk.file_size(store.path) + store.wal_bytes()


@contextmanager
def opened(path: Path, *, writable: bool = False) -> Iterator[Session]:
    stored_format(path)
    with explaining(path):
        db = connect(path, writable=writable)
        try:
            if writable:
                migrations.migrate(db)
            session = Session(db)
            register_functions(session)
            with db:
                session.refresh()
                yield session
                session.flush()
        finally:
            db.close()
