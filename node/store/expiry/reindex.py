"""Bringing a schema's stored marks in line with its rules, after a change of policy or pins.

The caller holds the write lock throughout, but commits after each step so that the WAL stays small.
The schema is flagged until the last step: meanwhile reads derive the marks and the sweep waits, and
after a crash the sweep starts the work again.
"""

from collections.abc import Iterator

from node.store.catalog import schemas as catalog
from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry.rules import in_classes
from node.store.expiry.spec import ExpirySpec
from node.store.rows import keys
from node.store.rows.counters import noticed_after_us
from node.store.rows.orderings import BY_DEADLINE, BY_KEY, BY_RECENCY, PINNED_ROW

_ROWS_A_STEP = 2048
_PARTITIONS_A_STEP = 1024

SUMMED = ("rows", "ranked", "bytes", "recent", "undated", "oldest", "first_deadline")
CLASS_SUMS = "class, sum(rows), sum(ranked), sum(bytes), sum(undated) FROM partitions WHERE schema = ? GROUP BY class"


def sums_sql(spec: ExpirySpec) -> str:
    """What the columns in SUMMED should be, as aggregates over a partition's rows."""
    stamp = spec.ordering.value
    size = f"coalesce(sum(r.size) FILTER (WHERE {stamp} IS NOT NULL), 0)" if spec.counts_bytes else "0"
    return (
        f"count(*), count({stamp}), {size}, count({BY_RECENCY.value}),"
        f" count(*) FILTER (WHERE r.undated AND r.exempt < {PINNED_ROW}), min({stamp}), min({BY_DEADLINE.value})"
    )


def expiry_columns_sql(spec: ExpirySpec) -> str:
    """What (stamp, deadline, undated) should be."""
    derived = spec.derived
    return f"{'NULL' if spec.ordering is BY_KEY else derived.stamp}, {derived.deadline}, {derived.undated}"


def cap_sql(spec: ExpirySpec, cls: str) -> str:
    covered = [number for number in {0, *spec.classes.values()} if spec.covers(number)]
    return f"iif({in_classes(cls, covered)}, {spec.keep_last or 'NULL'}, NULL)"


def steps(session: Session, schema_id: int, now_us: int) -> Iterator[int]:
    """Yields the number of rows done, at each point where the caller should commit."""
    if (schema := catalog.get(session, schema_id)) is None or schema.ready:
        return
    old, new = schema.spec, schema.rules.spec
    new_rows = not (schema.is_indexed and new.indexes_rows_as(old))
    new_sums = new_rows or new.counts_bytes != old.counts_bytes
    new_caps = new.keep_last != old.keep_last or (new.keep_last and bool(new.scope) != bool(old.scope))
    if not (new_sums or new_caps):
        for hash in {hash for hash, _ in old.classes.items() ^ new.classes.items()}:
            session.run(
                "UPDATE partitions SET class = ?, keep_last = ? WHERE schema = ? AND hash = ?",
                (*new.class_and_cap(hash), schema.id, hash),
            )
        catalog.update(session, schema, expiry_spec=new)
        return

    catalog.update(session, schema, expiry_spec=new, is_indexed=False)
    done = unsaved = 0
    for partitions in _partition_pages(session, schema):
        for part, _, rows in partitions if new_rows else ():
            for count in _index_rows(session, new, part, rows):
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
    catalog.update(session, schema, is_indexed=True)


def _partition_pages(session: Session, schema: Schema) -> Iterator[list[tuple[int, str, int]]]:
    sql = "SELECT id, hash, rows FROM partitions WHERE schema = ? AND hash >= ? ORDER BY hash LIMIT ?"
    start = ""
    while page := session.all(sql, (schema.id, start, _PARTITIONS_A_STEP)):
        yield page
        start = page[-1][1] + "\0"


def _index_rows(session: Session, spec: ExpirySpec, part: int, rows: int) -> Iterator[int]:
    low = keys.FIRST
    while low != keys.END:
        high = session.one(
            "SELECT at, rest FROM rows WHERE part = ? AND (at, rest) >= (?, ?) ORDER BY at, rest LIMIT 1 OFFSET ?",
            (part, *low, _ROWS_A_STEP),
        )
        session.run(
            f"""UPDATE rows AS r SET (stamp, deadline, undated) =
                (SELECT {expiry_columns_sql(spec)} FROM partitions p WHERE p.id = r.part)
            WHERE part = ? AND (at, rest) >= (?, ?) AND (at, rest) < (?, ?)""",
            (part, *low, *(high or keys.END)),
        )
        yield _ROWS_A_STEP if high else rows % _ROWS_A_STEP or _ROWS_A_STEP
        low = high or keys.END


def _sum_partitions(session: Session, spec: ExpirySpec, parts: list[int], now_us: int) -> None:
    newest = f"max({spec.ordering.value})"
    session.run_many(
        f"""UPDATE partitions AS p SET ({", ".join(SUMMED)}, ahead) =
            (SELECT {sums_sql(spec)}, iif({newest} > ?2, {newest}, NULL) FROM rows r WHERE r.part = p.id)
        WHERE id = ?1""",
        [(part, noticed_after_us(spec, now_us)) for part in parts],
    )
