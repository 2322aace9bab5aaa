"""Checking a store against itself. Every check scans."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import apsw

from node.errors import quoted
from node.store.catalog import schemas as catalog
from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry import reindex
from node.store.rows import blocks, inbox, keys
from node.store.rows.blocks import DamagedBlock
from node.store.rows.orderings import PINNED_ROW, UNDATED_KEY
from node.store.rows.reads import ALL_ROWS


def file_problems(session: Session) -> list[str]:
    """SQLite's own check."""
    try:
        return [f"SQLite: {line}" for (line,) in session.all("PRAGMA integrity_check(20)") if line != "ok"]
    except apsw.CorruptError as error:
        return [f"SQLite: {error}"]


def damaged_blocks(session: Session) -> list[str]:
    """SQLite's own check cannot see into a block. A snapshot may be of a format that has none."""
    found = []
    for _, block in blocks.everything(session) if session.db.table_exists(None, "blocks") else ():
        try:
            block.open(session)
        except DamagedBlock as error:
            found.append(error.message)
    return found


def problems(session: Session) -> list[str]:
    if found := file_problems(session):
        return found
    if strays := session.one(
        """SELECT count(*) FROM (SELECT part FROM rows UNION ALL SELECT part FROM blocks)
        WHERE part NOT IN (SELECT p.id FROM partitions p JOIN schemas s ON s.id = p.schema)"""
    ):
        found.append(f"{strays} rows belong to no schema")
    erased = "SELECT b.id FROM erased_bodies e CROSS JOIN block_bodies b ON b.id BETWEEN e.first AND e.last"
    if strays := session.one(
        f"SELECT count(*) FROM (SELECT id FROM block_bodies EXCEPT SELECT id FROM blocks EXCEPT {erased})"
    ):
        found.append(f"{strays} blocks belong to no partition")
    if doomed := session.one(f"SELECT count(*) FROM (SELECT id FROM blocks INTERSECT {erased})"):
        found.append(f"{doomed} blocks are listed as erased")
    if unmatched := session.one(
        """SELECT count(*) FROM (SELECT name FROM (
            SELECT chunk AS name FROM rows WHERE chunk IS NOT NULL
            UNION ALL SELECT name FROM chunk_files WHERE NOT orphaned
        ) GROUP BY name HAVING count(*) != 2)"""
    ):
        found.append(f"{unmatched} chunk files do not match their manifest rows")
    found += _inbox_problems(session)
    for schema in catalog.everything(session):
        found += (f"{schema.label}: {problem}" for problem in _schema_problems(session, schema))
    return found


def _schema_problems(session: Session, schema: Schema) -> Iterator[str]:
    if schema.policy_error:
        yield schema.policy_error
    values = "json_array_length(CAST(r.body AS TEXT))"
    if unreadable := session.one(
        f"""SELECT count(*) FROM {ALL_ROWS} LEFT JOIN shapes s ON s.id = r.shape WHERE p.schema = ?
        AND CASE WHEN NOT json_valid(CAST(r.body AS TEXT)) THEN 1 WHEN r.shape = 0 THEN 0
            ELSE {values} + (s.layout ->> 1 IS NOT NULL) + (s.layout ->> 2 IS NOT NULL)
                IS NOT json_array_length(s.layout, '$[0]') END""",
        (schema.id,),
    ):
        yield f"{unreadable} rows have an unreadable body"
        return
    yield from _pin_problems(session, schema)
    yield from _block_problems(session, schema)
    if schema.is_counted:  # otherwise all of this is being worked out again
        yield from _index_problems(session, schema)


def _pin_problems(session: Session, schema: Schema) -> Iterator[str]:
    listed = set(session.all("SELECT hash, key FROM pins WHERE schema = ? AND scope = 'row'", (schema.id,)))
    flagged = session.all(
        f"SELECT p.hash, r.at, r.rest FROM {ALL_ROWS} WHERE p.schema = ? AND r.exempt >= {PINNED_ROW}",
        (schema.id,),
    )
    if unmatched := listed ^ {(hash, keys.key_text(at, rest)) for hash, at, rest in flagged}:
        yield f"{len(unmatched)} pins do not match their rows"


def _block_problems(session: Session, schema: Schema) -> Iterator[str]:
    previous = (0, keys.FIRST)
    for _, block in blocks.everything(session, "p.schema = ? ORDER BY p.hash, b.last_at, b.last_rest", (schema.id,)):
        try:
            columns = block.open(session)
        except DamagedBlock as error:
            yield error.message
            continue
        ends = (columns.count, columns.position(0), columns.position(-1), len(block.body or b""))
        is_in_order = block.part != previous[0] or previous[1] < block.first
        if ends != (block.rows, block.first, block.last, block.stored) or not is_in_order:
            yield f"the block that ends at key {keys.key_text(*block.last)} does not match its entry"
        previous = (block.part, block.last)
    plain = session.db.execute(
        f"SELECT p.id, r.at, r.rest FROM {ALL_ROWS} WHERE p.schema = ? AND p.packed", (schema.id,)
    )
    with suppress(DamagedBlock):
        if twice := sum(blocks.find(session, part, (at, rest)) is not None for part, at, rest in plain):
            yield f"{twice} rows are both plain and packed"


def _inbox_problems(session: Session) -> Iterator[str]:
    waiting = inbox.read_afresh(session)
    if damaged := waiting.damaged():
        yield from (each.message for each in damaged)
    elif waiting.all_rows() != inbox.counted_rows(session):
        yield "the count of the rows in the inbox is wrong"


def _index_problems(session: Session, schema: Schema) -> Iterator[str]:
    spec, params = schema.spec, (schema.id,)
    if wrong := session.one(
        f"""SELECT count(*) FROM {ALL_ROWS} WHERE p.schema = ? AND (r.at > p.top
            OR r.exempt & {UNDATED_KEY} != (r.rest >= x'ff')
            OR (r.stamp, r.deadline, r.undated) IS NOT ({reindex.expiry_columns_sql(spec)}))""",
        params,
    ):
        yield f"{wrong} rows have a wrong age stamp, deadline or flag"
    for hash in islice(reindex.miscounted(session, schema), 10):
        yield f"the counters of partition {quoted(hash)} do not match its rows"
    if session.one(
        """SELECT count(*) FROM (SELECT class FROM (
            SELECT class, rows, bytes, disk, undated FROM partitions WHERE schema = ?1
            UNION ALL SELECT class, -rows, -bytes, -disk, -undated FROM classes WHERE schema = ?1 AND class != ?2
        ) GROUP BY class HAVING sum(rows) OR sum(bytes) OR sum(disk) OR sum(undated))""",
        (schema.id, inbox.WAITING),
    ):
        yield "its totals do not match its partitions"
