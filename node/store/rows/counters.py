"""Keeping the side tables true: changes are tallied by partition, then settled once a transaction."""

from collections import defaultdict
from functools import cache
from typing import Any

from msgspec import Struct

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry.rules import FAR_AHEAD_US
from node.store.expiry.spec import ExpirySpec
from node.store.rows.orderings import BY_DEADLINE, BY_RECENCY, NEVER, PINNED_ROW, Ordering

# Half a year early, so that the clock can step back without a far row going unnoticed.
NOTICE_AHEAD_US = FAR_AHEAD_US // 2


def noticed_after_us(spec: ExpirySpec, now_us: int) -> int:
    """A byte cap must find every far row however far the clock goes back, so it notes all stamps."""
    return 0 if spec.counts_bytes else now_us + NOTICE_AHEAD_US


class Entry(Struct, gc=False):
    """What a stored row adds to the side tables. A pinned row has no stamp, deadline, recency or undated."""

    part: int
    cls: int
    hash: str
    at: int
    rest: bytes
    stamp: int | None
    deadline: int | None
    recency: int | None
    undated: bool
    size: int
    chunk: str | None


def entry_columns(ordering: Ordering) -> str:
    return (
        f"p.id, p.class, p.hash, r.at, r.rest, {ordering.value}, {BY_DEADLINE.value}, {BY_RECENCY.value},"
        f" r.undated AND r.exempt < {PINNED_ROW}, r.size, r.chunk"
    )


class CounterChanges(Struct, gc=False):
    """One partition's unsettled changes."""

    schema: Schema
    cls: int
    rows: int = 0
    ranked: int = 0
    bytes: int = 0
    recent: int = 0
    undated: int = 0
    least_stamp: int = NEVER
    least_deadline: int = NEVER
    lost_rows: bool = False
    # What a write knows of the partition. `oldest` spares most writes the search for a new head.
    oldest: int = NEVER
    top: int = -1
    greatest_stamp: int = 0
    ahead: int | None = None
    last_n: int | None = None

    def add(self, stamp: int | None, deadline: int | None, recent: bool, undated: bool, size: int) -> None:
        self.rows += 1
        if stamp is not None:
            self.ranked += 1
            self.bytes += size
            if stamp < self.least_stamp:
                self.least_stamp = stamp
            if stamp > self.greatest_stamp:
                self.greatest_stamp = stamp
        if deadline is not None and deadline < self.least_deadline:
            self.least_deadline = deadline
        if recent:
            self.recent += 1
        if undated:
            self.undated += 1

    def remove(self, entry: Entry) -> None:
        self.lost_rows = True
        self.rows -= 1
        if entry.stamp is not None:
            self.ranked -= 1
            self.bytes -= entry.size
        self.recent -= entry.recency is not None
        self.undated -= entry.undated

    def notice_ahead(self, now_us: int) -> None:
        if self.greatest_stamp > noticed_after_us(self.schema.spec, now_us):
            self.ahead = self.greatest_stamp


def of(session: Session, schema: Schema, part: int, cls: int) -> CounterChanges:
    tally: CounterChanges | None = session.counter_changes.get(part)
    if tally is None:
        if not session.counter_changes:
            session.unwritten.append(lambda: _flush(session))
        tally = session.counter_changes[part] = CounterChanges(schema, cls)
    return tally


def oldest_sql(ordering: Ordering, low: str) -> str:
    """The least value in the ordering of partition `p`, given that none is below `low`."""
    rows = f"{ordering.table} WHERE {ordering.within(low, str(NEVER))}"
    return f"(SELECT r.{ordering.column} FROM {rows} ORDER BY r.{ordering.column} LIMIT 1)"


@cache
def _update_sql(age_ordering: Ordering | None, deadlines: bool, rare: bool) -> str:
    # SQLite rewrites every index on a column that is named here, so name only what may have changed.
    changes = ["rows = rows + ?2", "ranked = ranked + ?3", "top = max(top, ?4)"]
    if age_ordering:
        changes.append(f"oldest = {oldest_sql(age_ordering, 'min(coalesce(p.oldest, ?5), ?5)')}")
    if deadlines:
        changes.append(f"first_deadline = {oldest_sql(BY_DEADLINE, 'min(coalesce(p.first_deadline, ?6), ?6)')}")
    if rare:
        changes += ["bytes = bytes + ?7", "recent = recent + ?8", "undated = undated + ?9"]
        changes += ["ahead = coalesce(max(ahead, ?10), ahead, ?10)", "last_n = coalesce(?11, last_n)"]
    return f"UPDATE partitions AS p SET {', '.join(changes)} WHERE id = ?1"


def _flush(session: Session) -> None:
    updates: dict[tuple[Ordering | None, bool, bool], list[tuple[Any, ...]]] = defaultdict(list)
    sums: dict[tuple[int, int], list[int]] = defaultdict(lambda: [0, 0, 0, 0])
    shrunk = []
    for part, tally in session.counter_changes.items():
        schema = tally.schema
        size = tally.bytes if schema.spec.counts_bytes else 0
        new_head = tally.lost_rows or tally.least_stamp < tally.oldest
        deadlines = tally.least_deadline < NEVER or (tally.lost_rows and schema.has_deadlines)
        rare = bool(size or tally.recent or tally.undated or tally.ahead or tally.last_n)
        # In the order of `_update_sql`, which takes only as many as the last one that it uses.
        params = (part, tally.rows, tally.ranked, tally.top, tally.least_stamp, tally.least_deadline)
        updates[schema.spec.ordering if new_head else None, deadlines, rare].append(
            (*params, size, tally.recent, tally.undated, tally.ahead, tally.last_n)
            if rare
            else params[: 6 if deadlines else 5 if new_head else 4]
        )
        total = sums[schema.id, tally.cls]
        total[0] += tally.rows
        total[1] += tally.ranked
        total[2] += size
        total[3] += tally.undated
        if tally.rows < 0:
            shrunk.append(part)
    for variant, params_list in updates.items():
        session.run_many(_update_sql(*variant), params_list)
    if shrunk:
        session.run("DELETE FROM partitions WHERE id IN (SELECT value FROM json_each(?)) AND rows = 0", (str(shrunk),))
    session.run_many(
        """INSERT INTO classes VALUES (?, ?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET rows = rows + ?3, ranked = ranked + ?4, bytes = bytes + ?5, undated = undated + ?6""",
        [(*key, *total) for key, total in sums.items() if any(total)],
    )
    session.counter_changes.clear()
