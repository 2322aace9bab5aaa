"""Choosing the oldest rows of a schema, until the rest fit its byte cap.

Taking them strictly oldest first would visit every partition again and again. So each round plans which row is the
last to go, and then erases up to that row a partition at a time. New rows cannot make a plan wrong. The loss of other
rows can, once it is more than the excess that the plan leaves. That ends the round, and plans then leave half of the
excess and shrink, down to one that is made and begun in a single transaction.
"""

from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import partial

from node.store.expiry import caps, in_order, summary
from node.store.expiry.claims import PARTITION_WORK, Claim, Claims, View
from node.store.expiry.in_order import Rank
from node.store.expiry.rules import in_classes
from node.store.rows import partitions
from node.store.rows.blocks import DamagedBlock
from node.store.rows.counters import Partition
from node.store.rows.erase import Due
from node.store.rows.orderings import NEVER
from node.store.rows.partitions import Watch
from node.values.units import MINUTE_US, SECOND_US

REASON = "max-bytes"
# How much work a plan may do, where a row or a block is 1. It pauses each time it has done the least.
_LEAST_WORK, _MOST_WORK = 256, 65_536


class ByteCap:
    def __init__(self, view: View) -> None:
        self._view, self._session, self._schema = view, view.session, view.schema
        self.watch = Watch()
        # Set when a chosen row cannot be erased. It would be chosen again and again, so the cap waits for a new pass.
        self.is_stuck = False
        self._counted_us = 0
        self._took_rows = False
        self._slack = 0  # how far over the cap the schema still is when only the plan's last row is left to go

    def excess(self) -> int:
        """True only once the counters are up to date. Before that it is too high, unless some edge is too narrow."""
        rules = self._schema.rules
        stored = summary.class_total(self._session, self._schema, "bytes", rules.classes_in_scope)
        return stored + partitions.unstored_bytes(self._session, self._schema) - (rules.policy.max_bytes or NEVER)

    def claims(self) -> Claims:
        self._session.watches[self._schema.id] = self.watch
        by_block, most_work = True, _MOST_WORK
        while True:
            yield from self._recount()
            if self.is_stuck or (excess := self.excess()) <= 0:
                return
            leave = excess // 2 if self.watch.lost_bytes else 0
            self.watch.lost_bytes, self._slack, self._took_rows = 0, excess, False
            last, hashes = yield from self._plan(excess, leave, most_work, by_block=by_block)
            if self._plan_holds():
                if last is None:
                    return
                fill = partial(self._fill_through, last)
                yield from (Claim(REASON, hashes[id], fill) for id in sorted(hashes) if self._plan_holds())
                yield None
                if self._plan_holds() and not (by_block or self._took_rows or self.watch.lost_bytes):
                    return  # the rest lies in a damaged block
            # A plan by block opens nothing, and stops short by part of a block in each partition. One by row follows.
            by_block = not by_block
            most_work = min(2 * most_work, _MOST_WORK) if self._plan_holds() else max(most_work // 16, _LEAST_WORK)

    def _plan_holds(self) -> bool:
        return self.watch.lost_bytes < self._slack and self._view.now_us - self._counted_us <= MINUTE_US

    def _recount(self) -> Claims:
        session, schema, waiting = self._session, self._schema, self.watch.changed
        if self._view.now_us - self._counted_us > SECOND_US:
            self._counted_us = self._view.now_us
            waiting.update(self._miscounted())
        while waiting and not self.is_stuck:
            partition = partitions.get(session, schema, waiting.pop())
            if not (partition and schema.spec.covers(partition.cls)):
                continue
            if partition.oversize or not caps.is_current(session, partition, self._counted_us):
                yield Claim(REASON, partition.hash, self._fill_oversize)

    def _miscounted(self) -> Iterator[str]:
        """The partitions that may count a row which the cap should not, or the other way round."""
        session, schema, now_us = self._session, self._schema, self._counted_us
        yield from caps.too_narrow(session, schema, now_us)
        for bound in schema.rules.bounds(now_us):
            for page in in_order.by_oldest(session, schema, *bound, NEVER):
                yield from (hash for _, _, hash, _ in page)
        covered = f"schema = ?1 AND {in_classes('class', schema.rules.classes_in_scope)}"
        sql = f"""SELECT hash FROM partitions INDEXED BY partitions_ahead WHERE {covered} AND ahead >= ?2
            UNION ALL SELECT hash FROM partitions INDEXED BY partitions_oversize WHERE {covered} AND oversize"""
        yield from (hash for (hash,) in session.all(sql, (schema.id, schema.rules.ahead_from_us(now_us))))
        yield from (partition.hash for partition in session.changed_partitions if partition.oversize)

    def _fill_oversize(self, partition: Partition, due: Due) -> bool:
        """A row that is larger than the cap goes alone. Otherwise it would push out every older row first."""
        view = self._view
        if not view.recounted(partition, due, self._counted_us):
            return False
        if partition.oversize:
            for piece in view.counted(partition, view.age, larger_than=self._schema.spec.max_bytes):
                due.take(partition, piece)
                return False
            partitions.changing(self._session, self._schema, partition, view.now_us).oversize = False
        return True

    def _plan(
        self, excess: int, leave: int, most_work: int, *, by_block: bool
    ) -> Generator[None, None, tuple[Rank | None, dict[int, str]]]:
        """The rank of a row that is over the cap, as all before it then are, and their partitions' hashes by id."""

        def rows_of(partition: Partition) -> Iterator[tuple[Rank, int]]:
            for piece in self._view.counted(partition, self._view.age, page_rows=4):
                yield from in_order.sized(self._session, partition, piece, by_block=by_block)

        last, hashes, work, pause_at, may_pause = None, {}, 0, _LEAST_WORK, most_work > _LEAST_WORK
        with suppress(DamagedBlock):
            for entry in in_order.across_partitions(self._session, self._schema, rows_of):
                work += 1 if entry else PARTITION_WORK
                if entry:
                    # Each partition that has rows in their grace is opened before the first row comes. A plan that
                    # then ended at once would pay for them all to erase one row.
                    if last is None:
                        most_work += 2 * work if may_pause else work
                    last, size, hashes[last[1]] = entry
                    self._slack, excess = excess, excess - size
                    if excess <= leave or work >= most_work:
                        break
                if may_pause and work >= pause_at:
                    pause_at += _LEAST_WORK
                    yield None
                    if not self._plan_holds():
                        break
        return last, hashes

    def _fill_through(self, last: Rank, partition: Partition, due: Due) -> bool:
        if not self._plan_holds():
            return True
        # A row that had already expired when it was written, since the plan was made, must keep its grace.
        if partition.hash in self.watch.changed and not self._view.recounted(partition, due, self._counted_us):
            return False
        stamp, part, at, rest = last
        end = in_order.after((stamp, at, rest)) if partition.id == part else (stamp + (partition.id < part), 0, b"")
        with suppress(DamagedBlock):  # it goes whole once the plan reaches its last row
            for piece in self._view.counted(partition, self._view.age, end=end):
                rows, has_room = due.rows, self._view.take(due, partition, piece)
                self._took_rows |= due.rows > rows or not has_room
                if not has_room:
                    return False
        return True
