"""Moving rows from the inbox to their partitions. No reader can tell that it has happened."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain

import msgspec

from node.store.catalog import audit
from node.store.catalog import schemas as catalog
from node.store.catalog.schemas import Schema
from node.store.engine.session import Session, WrongErasure
from node.store.rows import appending, blocks, inbox, packing, partitions
from node.store.rows.appending import NewRows
from node.store.rows.columns import Columns
from node.store.rows.counters import Partition
from node.store.rows.inbox import Inbox
from node.store.rows.orderings import NEVER

_ROWS_A_STEP, _PARTITIONS_A_STEP = 384, 32

_encode_lines = msgspec.json.Encoder().encode_lines


def is_due(session: Session, now_us: int, more_rows: int, *, is_short_of_room: bool) -> bool:
    """Whether the inbox should be emptied, before that many more rows come."""
    if (waiting := inbox.look(session)) is None:
        return False
    is_old = abs(now_us - waiting.first_delivery_us()) >= inbox.LONGEST_WAIT_US
    return is_old or is_short_of_room or waiting.is_full(more_rows) or inbox.filed_up_to(session) is not None


def has_rows_of(session: Session, names: Iterable[str]) -> bool:
    """Whether the inbox may have rows of these schemas, filed or not."""
    if (waiting := inbox.look(session)) is None:
        return False
    return any(waiting.has_rows_before(schema.id, NEVER) for name in names if (schema := catalog.find(session, name)))


def has_expired_rows(session: Session, schema: Schema, now_us: int) -> bool:
    """The sweep finds only rows that are filed, and their bytes must leave the inbox too."""
    waiting = inbox.look(session)
    return waiting is not None and waiting.has_rows_before(schema.id, schema.rules.latest_cutoff_us(now_us))


def step(session: Session) -> bool:
    """File some rows, and clear the inbox when none is left. False once it is empty. Till then it takes no more."""
    if (waiting := inbox.look(session)) is None:
        return False
    parts, room, work = waiting.parts(), _ROWS_A_STEP, []
    place = bisect_left(parts, inbox.filed_up_to(session) or 0)
    for part in parts[place : place + _PARTITIONS_A_STEP]:
        partition = _partition(session, part)
        if partition and (rows := _first_rows(waiting, partition, _ROWS_A_STEP)):
            work.append((partition, rows))
            room -= rows.count
            if rows.count >= _ROWS_A_STEP:  # it may have more
                break
        place += 1
        if room <= 0:
            break
    _file(session, work)
    if place < len(parts):
        inbox.note_filed_up_to(session, parts[place])
        return True
    _clear(session, waiting)
    return False


def _first_rows(waiting: Inbox, partition: Partition, most: int) -> Columns | None:
    return waiting.first_rows(partition.id, most, partition.top, partition.schema.info.time_field)


def empty(session: Session) -> None:
    """All at once."""
    while step(session):
        pass


def file(session: Session, waiting: Inbox | None, those: Iterable[Partition | None]) -> None:
    """The waiting rows of these partitions."""
    if waiting and (work := [(each, rows) for each in those if each and (rows := _first_rows(waiting, each, NEVER))]):
        session.flush()  # a block that is about to be rewritten must not be added to
        _file(session, work)


def _partition(session: Session, part: int) -> Partition | None:
    found = session.one("SELECT schema, hash FROM partitions WHERE id = ?", (part,))
    schema = catalog.get(session, found[0]) if found else None
    return partitions.get(session, schema, found[1]) if schema else None


def _file(session: Session, work: list[tuple[Partition, Columns]]) -> None:
    swaps, few, filed = [], [], Counter[int]()
    for partition, columns in work:
        # No waiting row is far ahead, so the time does not matter.
        partitions.changing(session, schema := partition.schema, partition, NEVER)
        filed[schema.id] += columns.count
        if columns.count < blocks.WORTH_PACKING_ROWS:
            few.append((partition, columns))
        else:
            swaps.append((partition, *packing.appended(session, partition, columns)))
    packing.swap(session, swaps)
    if few:
        _insert(session, *zip(*few, strict=True))
    for schema_id, rows in filed.items():
        inbox.count(session, schema_id, -rows)
    session.flush()  # reads tell what waits by the stored `top`


def _insert(session: Session, owners: Sequence[Partition], runs: Sequence[Columns]) -> None:
    lines = ((run.times, run.rests or [b""] * run.count, run.written, *run.rows(range(run.count))) for run in runs)
    times, rests, written, shape_ids, values = (list(chain.from_iterable(line)) for line in zip(*lines, strict=True))
    edges = list(accumulate((run.count for run in runs), initial=0))
    new = NewRows([each.hash for each in owners], edges, times, rests if any(rests) else ())
    bodies = _encode_lines(values).splitlines()
    appending.insert_plain(session, owners, new, written, shape_ids, bodies, appending.sizes_of(new, bodies))


def _clear(session: Session, waiting: Inbox) -> None:
    # The count is quick to read. It is wrong only beside damage, and then the rows themselves decide.
    if inbox.counted_rows(session) and (left := waiting.all_rows()):
        raise WrongErasure(f"the inbox was to be cleared, but {left} of its rows were not filed")
    damaged = waiting.damaged()
    inbox.clear(session)
    for each in damaged:
        audit.record_change(session, each.at_us, each.label, "damaged", {"rows": each.rows}, None)
    if damaged:  # a partition that had no other row is removed by the flush
        for (part,) in session.all("SELECT id FROM partitions WHERE NOT rows"):
            if partition := _partition(session, part):
                partitions.changing(session, partition.schema, partition, NEVER)
        session.flush()
