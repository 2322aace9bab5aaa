"""Overwriting the bodies of the whole blocks that the sweep has erased, a moment later in the same pass.

The sweep goes a partition at a time, but bodies lie in the order in which they were written. Deleting each one with its
block would write a page for every few. So they are listed as ranges of ids, and then deleted in that order.
"""

from collections.abc import Sequence

from node.store.engine.migrations import PAGE_BYTES
from node.store.engine.session import Session

# By then there are enough neighbours, or they hold back enough space.
_ENOUGH_RANGES, _ENOUGH_BYTES = 256, 8 * 1024 * 1024
_BYTES_A_STEP, _MOST_BODIES_A_STEP = 16 * PAGE_BYTES, 320


def add(session: Session, schema_id: int, ids: Sequence[int], body_bytes: int) -> None:
    """`body_bytes` is about the size of each."""
    ranges = _ranges(sorted(ids))
    session.run_many("INSERT INTO erased_bodies VALUES (?, ?, ?, ?)", [(schema_id, *r, body_bytes) for r in ranges])


def _ranges(ids: list[int]) -> list[tuple[int, int]]:
    """The first and last of each run of consecutive ids."""
    starts = [0, *(place for place in range(1, len(ids)) if ids[place] != ids[place - 1] + 1)]
    return [(ids[start], ids[stop - 1]) for start, stop in zip(starts, [*starts[1:], len(ids)], strict=True)]


def has_enough(session: Session, schema_id: int) -> bool:
    sql = "SELECT count(*), total((last - first + 1) * body_bytes) FROM erased_bodies WHERE schema = ?"
    ranges, size = session.one(sql, (schema_id,))
    return bool(ranges >= _ENOUGH_RANGES or size >= _ENOUGH_BYTES)


def has_any(session: Session, schema_id: int) -> bool:
    return session.one("SELECT 1 FROM erased_bodies WHERE schema = ? LIMIT 1", (schema_id,)) is not None


def next_schema(session: Session) -> int | None:
    """One that has bodies left."""
    found: int | None = session.one("SELECT min(schema) FROM erased_bodies")
    return found


def step(session: Session, schema_id: int | None, *, disk_is_full: bool = False) -> bool:
    """False when there was nothing to do. On a full disk it writes as little as it can."""
    room, bodies_left = (1, 1) if disk_is_full else (_BYTES_A_STEP, _MOST_BODIES_A_STEP)
    sql = "SELECT first, last, body_bytes FROM erased_bodies WHERE schema = ? ORDER BY first LIMIT 64"
    ranges: list[tuple[int, int]] = []
    for first, last, body_bytes in session.all(sql, (schema_id,)):
        count = min(last - first + 1, bodies_left, room // body_bytes + 1)
        is_elsewhere = not ranges or (first - ranges[-1][1]) * body_bytes > PAGE_BYTES
        ranges.append((first, first + count - 1))
        room, bodies_left = room - count * body_bytes - is_elsewhere * PAGE_BYTES, bodies_left - count
        if room <= 0 or not bodies_left:
            break
    if ranges:
        session.run_many("DELETE FROM block_bodies WHERE id BETWEEN ? AND ?", ranges)
        session.run(
            """DELETE FROM erased_bodies WHERE schema = ?1 AND first <= ?2 AND last <= ?2;
            UPDATE erased_bodies SET first = ?2 + 1 WHERE schema = ?1 AND first <= ?2""",
            (schema_id, ranges[-1][1]) * 2,
        )
    return bool(ranges)
