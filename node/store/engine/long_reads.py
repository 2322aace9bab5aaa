"""Reads that may take long, such as `verify` and previews, without letting the WAL grow meanwhile.

The WAL cannot start over while a read is open. So a long read that is in its way is interrupted, and runs again on a
copy of the store, which holds nothing back. Writers may have to wait for the copying, which is much the quicker.
"""

from collections.abc import Callable
from contextlib import closing, suppress
from typing import TypeVar

import apsw

from node.store.engine import migrations
from node.store.engine.reader import explaining
from node.store.engine.session import Session, connect
from node.store.engine.sql_functions import register_functions
from node.store.engine.writer import WriteEngine

T = TypeVar("T")

_COPY_STEP_PAGES = 2048
_STEPS_BETWEEN_LOOKS = 100_000
# What a copy must leave free for the WAL and for new rows.
_SPARE_BYTES = 256 * 1024 * 1024


def run(store: WriteEngine, work: Callable[[Session], T]) -> T:
    store.make_room()
    with store.reading() as session, suppress(apsw.InterruptError), store.wal.long_read(session.db.interrupt):
        return work(session)
    store.make_room()
    with store.reading() as session, store.wal.long_read(give_way=None):
        if (copy := _copy(store, session)) is None:
            return work(session)  # with no room for a copy, writers wait for the read itself
    with explaining(store.path), closing(copy):
        copy.set_progress_handler(store.stopping.is_set, _STEPS_BETWEEN_LOOKS)
        register_functions(session := Session(copy))
        session.refresh()
        return work(session)


def _copy(store: WriteEngine, source: Session) -> apsw.Connection | None:
    """Page for page, so that `verify` finds the same in it. Its file has no name, and so goes when it is closed."""
    if store.reserve.free_bytes() < sum(source.page_bytes()) + _SPARE_BYTES:
        return None
    with store.file_beside() as path:
        try:
            with closing(connect(path, writable=True)) as target:
                target.pragma("page_size", migrations.PAGE_BYTES)
                target.pragma("journal_mode", "off")
                target.pragma("synchronous", "off")
                with target.backup("main", source.db, "main") as backup:
                    while not backup.step(_COPY_STEP_PAGES):
                        store.require_running()
        except (apsw.FullError, apsw.IOError):  # a quota does not show in the free space
            return None
        return connect(path, writable=False, unchanging=True)
