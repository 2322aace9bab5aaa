"""Bringing a schema's stored marks in line with its rules, after a change of policy or pins.

The caller holds the write lock throughout, but commits after each step so that the WAL stays small.
The schema is flagged until the last step: meanwhile reads derive the marks and the sweep waits, and
after a crash the sweep starts the work again.
"""

from collections.abc import Iterator

from node.store import catalog, keys
from node.store.catalog import Schema
from node.store.lanes import BY_DEADLINE, BY_KEY, BY_RECENCY, PINNED_ROW
from node.store.marking import Marking
from node.store.rules import in_classes
from node.store.session import Session
from node.store.tally import noticed_after_us

_ROWS_A_STEP = 2048
_PARTITIONS_A_STEP = 1024

SUMMED = ("rows", "ranked", "bytes", "recent", "doubts", "oldest", "first_deadline")
CLASS_SUMS = "class, sum(rows), sum(ranked), sum(bytes), sum(doubts) FROM partitions WHERE schema = ? GROUP BY class"


def sums_sql(marking: Marking) -> str:
    """What the columns in SUMMED should be, as aggregates over a partition's rows."""
    stamp = marking.lane.value
    size = f"coalesce(sum(r.size) FILTER (WHERE {stamp} IS NOT NULL), 0)" if marking.weighed else "0"
    return (
        f"count(*), count({stamp}), {size}, count({BY_RECENCY.value}),"
        f" count(*) FILTER (WHERE r.doubt AND r.exempt < {PINNED_ROW}), min({stamp}), min({BY_DEADLINE.value})"
    )


def marks_sql(marking: Marking) -> str:
    """What (stamp, deadline, doubt) should be."""
    derived = marking.derived
    return f"{'NULL' if marking.lane is BY_KEY else derived.stamp}, {derived.deadline}, {derived.doubt}"


def cap_sql(marking: Marking, cls: str) -> str:
    covered = [number for number in {0, *marking.classes.values()} if marking.covers(number)]
    return f"iif({in_classes(cls, covered)}, {marking.keep_last or 'NULL'}, NULL)"


def steps(session: Session, schema: Schema, now_us: int) -> Iterator[int]:
    """Yields the number of rows done, at each point where the caller should commit."""
    old, new = schema.marking, schema.rules.marking
    new_rows = not (schema.marked and new.marks_rows_as(old))
    new_sums = new_rows or new.weighed != old.weighed
    new_caps = new.keep_last != old.keep_last or (new.keep_last and bool(new.scope) != bool(old.scope))
    if not (new_sums or new_caps):
        for hash in {hash for hash, _ in old.classes.items() ^ new.classes.items()}:
            session.run(
                "UPDATE partitions SET class = ?, keep_last = ? WHERE schema = ? AND hash = ?",
                (*new.class_and_cap(hash), schema.id, hash),
            )
        catalog.update(session, schema, marking=new)
        return

    catalog.update(session, schema, marking=new, marked=False)
    done = unsaved = 0
    for partitions in _partition_pages(session, schema):
        for part, _, rows in partitions if new_rows else ():
            for count in _mark_rows(session, new, part, rows):
                done, unsaved = done + count, unsaved + count
                if unsaved >= _ROWS_A_STEP:
                    unsaved = 0
                    yield done
        if new_sums:
            _sum_partitions(session, new, [part for part, _, _ in partitions], now_us)
        session.run_many(
            "UPDATE partitions SET class = ?, keep_last = ? WHERE id = ?",
            [(*new.class_and_cap(hash), part) for part, hash, _ in partitions],
        )
        done += 0 if new_rows else sum(rows for _, _, rows in partitions)
        yield done
    session.run("DELETE FROM classes WHERE schema = ?", (schema.id,))
    session.run(f"INSERT INTO classes SELECT schema, {CLASS_SUMS}", (schema.id,))
    catalog.update(session, schema, marked=True)


def _partition_pages(session: Session, schema: Schema) -> Iterator[list[tuple[int, str, int]]]:
    sql = "SELECT id, hash, rows FROM partitions WHERE schema = ? AND hash >= ? ORDER BY hash LIMIT ?"
    start = ""
    while page := session.all(sql, (schema.id, start, _PARTITIONS_A_STEP)):
        yield page
        start = page[-1][1] + "\0"


def _mark_rows(session: Session, marking: Marking, part: int, rows: int) -> Iterator[int]:
    low = keys.FIRST
    while low != keys.END:
        high = session.one(
            "SELECT at, rest FROM rows WHERE part = ? AND (at, rest) >= (?, ?) ORDER BY at, rest LIMIT 1 OFFSET ?",
            (part, *low, _ROWS_A_STEP),
        )
        session.run(
            f"""UPDATE rows AS r SET (stamp, deadline, doubt) =
                (SELECT {marks_sql(marking)} FROM partitions p WHERE p.id = r.part)
            WHERE part = ? AND (at, rest) >= (?, ?) AND (at, rest) < (?, ?)""",
            (part, *low, *(high or keys.END)),
        )
        yield _ROWS_A_STEP if high else rows % _ROWS_A_STEP or _ROWS_A_STEP
        low = high or keys.END


def _sum_partitions(session: Session, marking: Marking, parts: list[int], now_us: int) -> None:
    newest = f"max({marking.lane.value})"
    session.run_many(
        f"""UPDATE partitions AS p SET ({", ".join(SUMMED)}, ahead) =
            (SELECT {sums_sql(marking)}, iif({newest} > ?2, {newest}, NULL) FROM rows r WHERE r.part = p.id)
        WHERE id = ?1""",
        [(part, noticed_after_us(marking, now_us)) for part in parts],
    )
