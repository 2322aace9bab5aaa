"""What the sweep has done and is doing. The store counts the erased rows itself, so that a crash loses none."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import msgspec
from msgspec import Struct, structs

from node.retention.throttle import TokenBucket
from node.retention.undo import UndoWindows
from node.store import Reading, Writing

_RECENT_HOLDS = 2000


class NodeCounters(Struct):
    passes: int = 0
    failures: int = 0
    skipped_backup: int = 0
    settled: bool = False


class SchemaCounters(Struct):
    passes: int = 0
    failures: int = 0
    failures_in_a_row: int = 0
    exclusive_hold_us: int = 0
    max_hold_us: int = 0
    last_run_us: int = 0
    last_failure_us: int = 0
    last_error: str | None = None
    last_archive_us: int = 0
    archived_row_bytes: int = 0  # the mean size of a row in the last shipment


class Progress:
    """What the sweep knows of one schema. Only `counters` outlives the process."""

    def __init__(self) -> None:
        self.counters = SchemaCounters()
        self.saved = SchemaCounters()  # as they are in the store, so that unchanged ones are not written again
        self.running = False
        self.woken_us: int | None = None  # when something made it due at once
        self.gathering_seen_us = self.next_look_us = 0  # the last look that left rows to gather, and the next
        self.last_erase_us = 0
        self.shipping = threading.Lock()  # held while rows are on their way to the archive
        self.tokens = TokenBucket()
        self._holds: deque[int] = deque(maxlen=_RECENT_HOLDS)

    def held_lock(self, hold_us: int) -> None:
        self.counters.exclusive_hold_us += hold_us
        self.counters.max_hold_us = max(self.counters.max_hold_us, hold_us)
        self._holds.append(hold_us)

    @property
    def p99_hold_us(self) -> int:
        holds = sorted(self._holds)
        return holds[len(holds) * 99 // 100] if holds else 0


class SweepState:
    """What the sweep shares with the requests that steer it or report on it."""

    def __init__(self, *, enabled: bool) -> None:
        self.enabled = enabled
        self.backup_running = False
        self.counters = NodeCounters()
        self.schemas: defaultdict[int, Progress] = defaultdict(Progress)
        self.undo_windows = UndoWindows()
        self.changing: list[frozenset[int]] = []  # the schemas of each change that is being previewed
        self.wakings = 0  # counts calls of `wake`, so that a running pass notices one

    def load(self, tx: Reading) -> None:
        self.counters = tx.setting("counters", NodeCounters) or NodeCounters()
        self.undo_windows.load(tx)
        self.schemas.clear()
        for schema_id, saved in tx.sweep_counters().items():
            progress = self.schemas[schema_id]
            progress.counters = msgspec.json.decode(saved, type=SchemaCounters)
            progress.saved = structs.replace(progress.counters)

    def save(self, tx: Writing) -> None:
        tx.save_setting("counters", self.counters)
        self.undo_windows.save(tx)
        changed = {id: each for id, each in list(self.schemas.items()) if each.counters != each.saved}
        tx.save_sweep_counters({id: each.counters for id, each in changed.items()})
        for each in changed.values():
            each.saved = structs.replace(each.counters)

    def wake(self, schema_id: int, now_us: int) -> None:
        """Have the sweep erase from this schema at once, unless it has a schedule."""
        self.schemas[schema_id].woken_us = now_us
        self.wakings += 1

    def stands_back(self, schema_id: int) -> bool:
        return any(schema_id in ids for ids in tuple(self.changing))

    @contextmanager
    def standing_back(self, schema_ids: Iterable[int]) -> Iterator[None]:
        """Keep the sweep off these schemas, so that it does not race a change meant to save their rows."""
        self.changing.append(ids := frozenset(schema_ids))
        try:
            yield
        finally:
            self.changing.remove(ids)
