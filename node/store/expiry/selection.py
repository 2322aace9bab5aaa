"""Choosing what the sweep erases: by age, by deadline, and by excess over a cap.

A pass is a series of claims, each on one partition for one reason. The series outlives transactions, and only says
where to look. A claim reads the partition as it is in the transaction that will erase, so it can never be out of date.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry import caps, in_order, summary
from node.store.expiry.in_order import Rank
from node.store.expiry.rules import in_classes
from node.store.rows import partitions
from node.store.rows.blocks import DamagedBlock, Packed
from node.store.rows.erase import Due, Piece, marked
from node.store.rows.orderings import BY_DEADLINE, BY_KEY, BY_RECENCY, NEVER, Ordering
from node.store.rows.partitions import Partition, Point, Watch
from node.values import limits
from node.values.units import MINUTE_US, SECOND_US

_PARTITIONS_A_PAGE = 1024
# A plan for a byte cap does between these amounts of work, where a row or a block is 1. It pauses after the least.
_LEAST_PLAN_WORK, _MOST_PLAN_WORK = 256, 65_536
_PARTITION_WORK = 16


class _Claim(NamedTuple):
    """`fill` adds rows to the Due, and returns False if it should be asked again."""

    reason: str
    hash: str
    fill: Callable[[Partition, Due], bool]


# None ends the Due that is being filled, so that what follows is read after it has been erased.
_Claims = Iterator[_Claim | None]


class SweepPlace:
    """How far a pass has come in one schema. Make a new one if its transaction was rolled back."""

    def __init__(self) -> None:
        self.walk: Walk | None = None


def next_due(
    session: Session,
    schema: Schema,
    now_us: int,
    place: SweepPlace,
    *,
    batch_keys: int = limits.ERASE_BATCH_KEYS,
    most_rows: int = NEVER,
    caps: bool = True,
) -> Due | None:
    """None when the pass is over. Erase it, or those of its rows that `only` leaves, before asking for another."""
    walk = place.walk
    if not (walk and walk.made_for == (session, session.generation, caps) and walk.now_us <= now_us):
        walk = place.walk = Walk(session, schema, now_us, expired=True, caps=caps)
    return walk.next_due(now_us, Due("", batch_keys, most_rows))


def rehearse(
    session: Session, schema: Schema, now_us: int, *, expired: bool = True, caps: bool = True
) -> Iterator[Due]:
    """What a whole pass would take. It changes nothing, and works in a read transaction."""
    walk = Rehearsal(Session(session.db), schema, now_us, expired=expired, caps=caps)
    while (due := walk.next_due(now_us, Due(""))) is not None:
        if due.rows:
            walk.pretend_erased(due)
            yield due


class Walk:
    def __init__(self, session: Session, schema: Schema, now_us: int, *, expired: bool, caps: bool) -> None:
        self.made_for = (session, session.generation, caps)
        self.now_us = now_us
        self._session, self._schema, self._age = session, schema, schema.spec.ordering
        self._claims = self._all_claims(expired=expired, caps=caps)
        self._claim: _Claim | None = None
        self._last = Due("")
        self._left_rows = False
        self._watch = Watch()
        self._planned_us = 0

    def next_due(self, now_us: int, due: Due) -> Due | None:
        self.now_us, self._watch.own_transaction = now_us, self._session.begun
        # The caller would not erase some rows. They would come up again and again, so their partition must wait.
        self._left_rows |= bool(self._last.left) and self._last.reason == "max-bytes"
        if self._claim and self._claim.hash in self._last.left:
            self._claim = None
        self._last = due
        while due.has_time():
            try:
                claim = self._claim = self._claim or next(self._claims)
            except StopIteration:
                return due if due.rows else None
            if claim is None:
                break
            due.reason = claim.reason
            if partition := partitions.get(self._session, self._schema, claim.hash):
                try:
                    if not claim.fill(partition, due):
                        break
                except DamagedBlock:  # `verify` names it, and the other partitions must not wait for it
                    self._left_rows |= claim.reason == "max-bytes"
            self._claim = None
        return due

    def _all_claims(self, *, expired: bool, caps: bool) -> _Claims:
        """The caps come last and in this order, so that each counts only the rows that the earlier ones leave."""
        schema, policy = self._schema, self._schema.rules.policy
        if schema.rules.frozen or not schema.ready:
            return
        if expired:
            yield from self._expired("ttl", self._age)
            if schema.has_deadlines:
                yield from self._expired("expires", BY_DEADLINE)
        if caps and (schema.own_lifetimes or policy.keep_last or policy.max_bytes):
            yield from self._cap_claims()

    def _cap_claims(self) -> _Claims:
        schema, policy = self._schema, self._schema.rules.policy
        undercounted = caps.too_narrow(self._session, schema, self.now_us)
        if schema.own_lifetimes:
            yield from self._over_row_cap("last", BY_RECENCY, undercounted)
        if policy.keep_last:
            yield from self._over_row_cap("keep-last", self._age, undercounted)
        if policy.max_bytes and (undercounted or self._excess_bytes() > 0):
            yield from self._over_byte_cap()

    # Expired rows

    def _expired(self, reason: str, ordering: Ordering) -> _Claims:
        fill = partial(self._fill_expired, ordering)
        for bound in self._schema.rules.erasable_bounds(self.now_us):
            if bound.ordering is ordering:
                for page in in_order.by_oldest(self._session, self._schema, *bound, _PARTITIONS_A_PAGE):
                    # Partitions with neighbouring ids share pages of the store.
                    yield from (_Claim(reason, hash, fill) for _, _, hash in sorted(page, key=lambda each: each[1]))
                    yield None

    def _fill_expired(self, ordering: Ordering, partition: Partition, due: Due) -> bool:
        rules = self._schema.rules
        erasable_us = self.now_us - rules.grace_us(partition.cls)
        end = (rules.cutoff_us(ordering, partition.cls, erasable_us), 0, b"")
        by_age = rules.cutoff_us(self._age, partition.cls, erasable_us) if ordering is BY_DEADLINE else 0
        found = in_order.pieces(
            self._session, partition, ordering, self._start(partition, ordering), end, stamp_from=by_age
        )
        return all(due.take(partition, piece) for piece in found)

    def _start(self, partition: Partition, ordering: Ordering) -> Point:
        return getattr(partition, ordering.oldest) or 0, 0, b""

    # Caps on rows

    def _over_row_cap(self, reason: str, ordering: Ordering, undercounted: list[str]) -> _Claims:
        fill, last = partial(self._fill_excess, ordering), 0
        if undercounted:
            yield from (_Claim(reason, hash, fill) for hash in undercounted)
            yield None
        while page := self._session.all(
            f"""SELECT id, hash FROM partitions INDEXED BY partitions_over_cap WHERE schema = ? AND id > ?
            AND class >= 0 AND (ranked > keep_last OR recent > last_n) ORDER BY id LIMIT {_PARTITIONS_A_PAGE}""",
            (self._schema.id, last),
        ):
            yield from (_Claim(reason, hash, fill) for _, hash in page)
            yield None
            last = page[-1][0]

    def _recounted(self, partition: Partition, due: Due, now_us: int) -> bool:
        while rows := caps.recount(self._session, partition, now_us):
            if not due.has_time(_PARTITION_WORK + rows // 8):
                return False
        return True

    def _fill_excess(self, ordering: Ordering, partition: Partition, due: Due) -> bool:
        if (cap := getattr(partition, ordering.cap)) is None or partition.cls < 0:
            return True
        if not self._recounted(partition, due, self.now_us):
            return False
        if (excess := getattr(partition, ordering.counter) - cap) > 0:
            for piece in self._counted(partition, ordering, page_rows=min(excess, 64)):
                if not due.take(partition, piece[:excess]):
                    return False
                if (excess := excess - len(piece)) <= 0:
                    break
        return True

    def _counted(self, partition: Partition, ordering: Ordering, **options: Any) -> Iterable[Piece]:
        return caps.counted(self._session, partition, ordering, **options)

    # The cap on bytes

    def _excess_bytes(self) -> int:
        schema, rules = self._schema, self._schema.rules
        stored = summary.class_total(self._session, schema, "bytes", rules.classes_in_scope)
        return stored + partitions.unstored_bytes(self._session, schema) - (rules.policy.max_bytes or NEVER)

    def _over_byte_cap(self) -> _Claims:
        """Rounds of: bring the counters up to date, plan which row is the last to go, and erase up to it.

        Erasing a partition at a time is far quicker than in strict order. The plan stays true unless the schema
        loses other rows. If it does, plans get smaller, down to a size that is made and begun in one transaction.
        """
        self._session.watches[self._schema.id] = watch = self._watch
        by_block, most_work = True, _MOST_PLAN_WORK
        while not self._left_rows:
            if self.now_us - self._planned_us > SECOND_US:
                self._planned_us = self.now_us
                watch.changed.update(self._miscounted())
            while watch.changed and not self._left_rows:
                partition = partitions.get(self._session, self._schema, hash := watch.changed.pop())
                if partition and self._schema.spec.covers(partition.cls) and not self._is_settled(partition):
                    yield _Claim("max-bytes", hash, self._fill_oversize)
            if self._left_rows or (excess := self._excess_bytes()) <= 0:
                return
            watch.lost_rows = False
            last, hashes = None, set[str]()
            for step in self._plan(excess, most_work, hashes, by_block=by_block):
                if step is None:
                    yield None
                if not self._plan_holds():
                    break
                last = step or last
            if self._plan_holds():
                if last is None:
                    return
                fill = partial(self._fill_through, last)
                yield from (_Claim("max-bytes", hash, fill) for hash in self._by_id(hashes) if self._plan_holds())
                yield None
            # A plan by block opens nothing, and stops short by part of a block in each partition. One by row follows.
            by_block = not by_block
            most_work = 2 * most_work if self._plan_holds() else most_work // 16
            most_work = min(max(most_work, _LEAST_PLAN_WORK), _MOST_PLAN_WORK)

    def _plan_holds(self) -> bool:
        return not self._watch.lost_rows and self.now_us - self._planned_us <= MINUTE_US

    def _miscounted(self) -> Iterator[str]:
        session, schema, now_us = self._session, self._schema, self._planned_us
        yield from caps.too_narrow(session, schema, now_us)
        for bound in schema.rules.bounds(now_us):
            for page in in_order.by_oldest(session, schema, *bound, NEVER):
                yield from (hash for _, _, hash in page)
        covered = f"schema = ?1 AND {in_classes('class', schema.rules.classes_in_scope)}"
        sql = f"""SELECT hash FROM partitions INDEXED BY partitions_ahead WHERE {covered} AND ahead >= ?2
            UNION ALL SELECT hash FROM partitions INDEXED BY partitions_oversize WHERE {covered} AND oversize"""
        yield from (hash for (hash,) in session.all(sql, (schema.id, schema.rules.ahead_from_us(now_us))))
        yield from (partition.hash for partition in session.changed_partitions if partition.oversize)

    def _is_settled(self, partition: Partition) -> bool:
        return not partition.oversize and caps.is_current(self._session, partition, self._planned_us)

    def _fill_oversize(self, partition: Partition, due: Due) -> bool:
        """A row that is larger than the cap goes alone. Otherwise it would push out every older row first."""
        if not self._recounted(partition, due, self._planned_us):
            return False
        if partition.oversize:
            for piece in self._counted(partition, self._age, larger_than=self._schema.spec.max_bytes):
                due.take(partition, piece)
                return False
            partitions.changing(self._session, self._schema, partition, self.now_us).oversize = False
        return True

    def _plan(self, excess: int, most_work: int, hashes: set[str], *, by_block: bool) -> Iterator[Rank | None]:
        """Ranks that are over the cap, in order, with None for a pause. `hashes` gets their partitions."""

        def rows_of(partition: Partition) -> Iterator[tuple[Rank, int]]:
            for piece in self._counted(partition, self._age, page_rows=4):
                yield from in_order.sized(self._session, partition, piece, by_block=by_block)

        work, pause_at = 0, _LEAST_PLAN_WORK
        with suppress(DamagedBlock):
            for entry in in_order.across_partitions(self._session, self._schema, rows_of):
                work += 1 if entry else _PARTITION_WORK
                if entry:
                    hashes.add(entry[2])
                    yield entry[0]
                    excess -= entry[1]
                    if excess <= 0 or work >= most_work:
                        return
                if most_work > work >= pause_at:
                    pause_at += _LEAST_PLAN_WORK
                    yield None

    def _by_id(self, hashes: set[str]) -> list[str]:
        found = filter(None, (partitions.get(self._session, self._schema, hash) for hash in hashes))
        return [partition.hash for partition in sorted(found, key=lambda partition: partition.id)]

    def _fill_through(self, last: Rank, partition: Partition, due: Due) -> bool:
        stamp, part, at, rest = last
        end = in_order.after((stamp, at, rest)) if partition.id == part else (stamp + (partition.id < part), 0, b"")
        found = self._counted(partition, self._age, end=end) if self._plan_holds() else ()
        return all(due.take(partition, piece) for piece in found)


class Rehearsal(Walk):
    """A walk that erases nothing. Its session is never flushed, so it changes the counters only in memory."""

    def __init__(self, session: Session, schema: Schema, now_us: int, *, expired: bool, caps: bool) -> None:
        super().__init__(session, schema, now_us, expired=expired, caps=caps)
        self._starts: dict[tuple[int, Ordering], Point] = {}
        self._taken: dict[int, set[tuple[int, bytes]]] = {}

    def pretend_erased(self, due: Due) -> None:
        session = self._session
        ordering = {"expires": BY_DEADLINE, "last": BY_RECENCY}.get(due.reason, self._age)
        for partition, piece in due.pieces:
            following = in_order.after(in_order.point_of(session, ordering, piece, -1))
            if due.reason in ("ttl", "expires"):
                self._starts[partition.id, ordering] = following
                continue
            partitions.changing(session, self._schema, partition, self.now_us)
            if isinstance(piece, Packed):
                partition.ranked -= len(piece)
                partition.bytes -= piece.size(session, partition.hash) if self._schema.spec.max_bytes else 0
            else:
                for row in piece:
                    partition.count(row, -1)
                partition.rows += len(piece)  # they are still there to be read
            is_oversize = due.reason == "max-bytes" and partition.oversize
            if not is_oversize:
                caps.skip_to(partition, ordering, following)
            if is_oversize or ordering is BY_RECENCY:  # they are not the oldest by age
                self._taken.setdefault(partition.id, set()).update(self._positions(piece))

    def _positions(self, piece: Piece) -> list[tuple[int, bytes]]:
        return [in_order.point_of(self._session, BY_KEY, piece, index)[1:] for index in range(len(piece))]

    def _start(self, partition: Partition, ordering: Ordering) -> Point:
        return self._starts.get((partition.id, ordering)) or super()._start(partition, ordering)

    def _counted(self, partition: Partition, ordering: Ordering, **options: Any) -> Iterable[Piece]:
        found = super()._counted(partition, ordering, **options)
        if taken := self._taken.get(partition.id):
            return filter(None, (marked(each, [key not in taken for key in self._positions(each)]) for each in found))
        return found


class Backlog(NamedTuple):
    """What the sweep may erase now, each counted up to about a limit."""

    expired: int = 0
    over_cap: int = 0


def backlog(session: Session, schema: Schema, now_us: int, limit: int) -> Backlog:
    if not schema.ready:
        return Backlog()
    over_cap = 0
    for due in rehearse(session, schema, now_us, expired=False):
        if (over_cap := over_cap + due.rows) >= limit:
            break
    return Backlog(summary.expired_total(session, schema, now_us, past_grace=True, limit=limit), over_cap)


def is_over_cap(session: Session, schema: Schema, address: tuple[str, tuple[int, bytes]], now_us: int) -> bool:
    return any(
        in_order.point_of(session, BY_KEY, piece, index)[1:] == address[1]
        for due in rehearse(session, schema, now_us, expired=False)
        for partition, piece in due.pieces
        if partition.hash == address[0]
        for index in range(len(piece))
    )


def oldest(session: Session, schema: Schema, most_rows: int, reason: str) -> Due:
    """Some of the oldest rows across the partitions, expired or not."""

    def rows_of(partition: Partition) -> Iterator[tuple[Rank, tuple[Partition, Piece]]]:
        for piece in in_order.pieces(session, partition, schema.spec.ordering, in_order.START, in_order.END):
            for index, (rank, _) in enumerate(in_order.sized(session, partition, piece, by_block=False)):
                yield rank, (partition, piece[index : index + 1])

    due = Due(reason, most_rows=most_rows)
    for _, (partition, row), _ in filter(None, in_order.across_partitions(session, schema, rows_of)):
        if not due.take(partition, row):
            break
    return due
