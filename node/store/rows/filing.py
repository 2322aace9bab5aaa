"""Moving rows from the inbox to their partitions. No reader can tell that it has happened."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, chain
from operator import itemgetter

import msgspec

from node.store.catalog import audit
from node.store.catalog import schemas as catalog
from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.rows import appending, blocks, inbox, packing, partitions, shapes
from node.store.rows.appending import NewRows
from node.store.rows.counters import Partition
from node.store.rows.inbox import Inbox, WaitingRow
from node.store.rows.orderings import NEVER
from node.values.times import format_time

_ROWS_A_STEP, _PARTITIONS_A_STEP = 512, 32

_encode_lines = msgspec.json.Encoder().encode_lines


def is_due(session: Session, now_us: int, more_rows: int = 0) -> bool:
    """Whether the inbox should be emptied, before that many more rows come."""
    if (since_us := inbox.first_delivery_us(session)) is None:
        return False
    waiting = abs(now_us - since_us) < inbox.LONGEST_WAIT_US and inbox.look(session)
    return not waiting or waiting.is_full(more_rows)


def has_expired_rows(session: Session, schema: Schema, now_us: int) -> bool:
    """The sweep finds only rows that are filed, and their bytes must leave the inbox too."""
    waiting = inbox.look(session)
    return waiting is not None and waiting.has_rows_before(schema.id, schema.rules.latest_cutoff_us(now_us))


def step(session: Session) -> bool:
    """File some rows, and clear the inbox when none is left. False once it is empty. Till then it takes no more."""
    if (waiting := inbox.look(session)) is None:
        return False
    if session.parts_to_file is None:
        session.parts_to_file = waiting.parts()[::-1]
    parts, room = session.parts_to_file, _ROWS_A_STEP
    work: list[tuple[Partition, list[WaitingRow]]] = []
    for _ in range(min(len(parts), _PARTITIONS_A_STEP)):
        partition = _partition(session, parts[-1])
        rows = waiting.rows(partition.id, partition.top) if partition else []
        if len(rows) > room and work:
            break
        if len(rows) > room:  # rows that share a time go together, since `top` cannot tell them apart
            rows = rows[: bisect_right(rows, rows[room - 1][0], key=itemgetter(0))]
        else:
            parts.pop()
        if partition and rows:
            work.append((partition, rows))
            if (room := room - len(rows)) <= 0:
                break
    _file(session, work)
    if not parts:
        _clear(session, waiting)
    return bool(parts)


def empty(session: Session, schema: Schema | None = None) -> None:
    """All at once. Given a schema, only if the inbox has any of its rows."""
    if (waiting := inbox.look(session)) and (schema is None or waiting.has_rows_before(schema.id)):
        while step(session):
            pass
        session.flush()


def file(session: Session, waiting: Inbox, those: Iterable[Partition | None]) -> None:
    """The waiting rows of these partitions."""
    if work := [(each, rows) for each in those if each and (rows := waiting.rows(each.id, each.top))]:
        session.flush()  # a block that is about to be rewritten must not be added to
        _file(session, work)
        session.flush()


def _partition(session: Session, part: int) -> Partition | None:
    found = session.one("SELECT schema, hash FROM partitions WHERE id = ?", (part,))
    schema = catalog.get(session, found[0]) if found else None
    return partitions.get(session, schema, found[1]) if schema else None


def _file(session: Session, work: list[tuple[Partition, list[WaitingRow]]]) -> None:
    swaps, few, filed = [], [], Counter[int]()
    for partition, rows in work:
        # No waiting row is far ahead, so the time does not matter.
        partitions.changing(session, schema := partition.schema, partition, NEVER)
        filed[schema.id] += len(rows)
        if len(rows) < blocks.WORTH_PACKING_ROWS:
            few.append((partition, rows))
        else:
            columns = shapes.as_columns(session, schema.info.time_field, *list(zip(*rows, strict=True))[:5])
            swaps.append((partition, *packing.appended(session, partition, columns)))
    packing.swap(session, swaps)
    if few:
        owners, runs = zip(*few, strict=True)
        times, rests, written, shape_ids, values, _ = zip(*chain.from_iterable(runs), strict=True)
        edges = list(accumulate(map(len, runs), initial=0))
        new = NewRows([each.hash for each in owners], edges, times, rests if any(rests) else ())
        bodies = _encode_lines(values).splitlines()
        appending.insert_plain(session, owners, new, written, shape_ids, bodies, appending.sizes_of(new, bodies))
    for schema_id, rows_filed in filed.items():
        inbox.count(session, schema_id, -rows_filed)


def _clear(session: Session, waiting: Inbox) -> None:
    for label, rows, at_us in waiting.damaged():
        audit.record_change(session, at_us, label, "damaged", {"rows": rows, "written_at": format_time(at_us)}, None)
    inbox.clear(session)
    session.parts_to_file = None
