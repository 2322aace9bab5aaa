"""Choosing what the sweep erases: by age, by deadline, and by excess over a cap."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from operator import itemgetter

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry import byte_cap, caps, in_order
from node.store.expiry.claims import Claim, Claims, View
from node.store.expiry.in_order import Rank
from node.store.expiry.rules import Bound
from node.store.rows import key_ranges, partitions
from node.store.rows.blocks import DamagedBlock, Packed
from node.store.rows.counters import Partition
from node.store.rows.erase import Due, Piece
from node.store.rows.orderings import BY_DEADLINE, BY_KEY, BY_RECENCY, Ordering

_PARTITIONS_A_PAGE = 1024
_PARTITIONS_A_LOAD = 8


class SweepPlace:
    """How far a pass has come in one schema. Make a new one if its transaction was rolled back."""

    def __init__(self, *, opens_blocks: bool = False) -> None:
        self.walk: Walk | None = None
        self.opens_blocks = opens_blocks

    @property
    def unreadable(self) -> DamagedBlock | None:
        """A block that is due, and has been left because its rows would have to be read first."""
        return self.walk.view.unreadable if self.walk else None


def next_due(session: Session, schema: Schema, now_us: int, place: SweepPlace, due: Due, *, caps: bool) -> Due | None:
    """Fills the Due, unless the pass is over. Erase it, or the rows that `only` leaves, before asking for another."""
    walk = place.walk
    if not (walk and walk.made_for == (session, session.generation, caps) and walk.view.now_us <= now_us):
        view = View(session, schema, now_us, opens_blocks=place.opens_blocks)
        walk = place.walk = Walk(view, expired=True, caps=caps)
    return walk.next_due(now_us, due)


class Walk:
    """One pass over one schema."""

    def __init__(self, view: View, *, expired: bool, caps: bool) -> None:
        self.view, self._session, self._schema = view, view.session, view.schema
        self.made_for = (view.session, view.session.generation, caps)
        policy = view.schema.rules.policy
        self._takes_blocks = view.may_take_ranges and not view.opens_blocks
        self._takes_ranges = self._takes_blocks and not (policy.into or view.schema.has_chunks)
        self._byte_cap = byte_cap.ByteCap(view)
        self._claims = self._all_claims(expired=expired, with_caps=caps)
        self._claim: Claim | None = None
        self._last = Due("")

    def next_due(self, now_us: int, due: Due) -> Due | None:
        self.view.now_us, self._byte_cap.watch.own_transaction = now_us, self._session.begun
        # Rows that the caller would not erase would come up again and again, so their partition must wait.
        self._byte_cap.is_stuck |= bool(self._last.left) and self._last.reason == byte_cap.REASON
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
            partition = None if claim.hash is None else partitions.get(self._session, self._schema, claim.hash)
            if partition or claim.hash is None:
                try:
                    if not claim.fill(partition, due):
                        break
                except DamagedBlock:  # `verify` names it, and the other partitions must not wait for it
                    self._byte_cap.is_stuck |= claim.reason == byte_cap.REASON
            self._claim = None
        return due

    def _all_claims(self, *, expired: bool, with_caps: bool) -> Claims:
        """The caps come last and in this order, so that each counts only the rows that the earlier ones leave."""
        schema, policy = self._schema, self._schema.rules.policy
        if schema.rules.frozen or not schema.ready:
            return
        if expired:
            yield from self._expired("ttl", self.view.age)
            if schema.has_deadlines:
                yield from self._expired("expires", BY_DEADLINE)
        if with_caps and (schema.own_lifetimes or policy.keep_last or policy.max_bytes):
            undercounted = caps.too_narrow(self._session, schema, self.view.now_us)
            if schema.own_lifetimes:
                yield from self._over_row_cap("last", BY_RECENCY, undercounted)
            if policy.keep_last:
                yield from self._over_row_cap("keep-last", self.view.age, undercounted)
            if policy.max_bytes and (undercounted or self._byte_cap.excess() > 0):
                yield from self._byte_cap.claims()

    def _claim_each(self, claim: Claim, hashes: list[str]) -> Claims:
        for start in range(0, len(hashes), _PARTITIONS_A_LOAD):
            partitions.load(self._session, self._schema, some := hashes[start : start + _PARTITIONS_A_LOAD])
            yield from (Claim(claim.reason, hash, claim.fill) for hash in some)
        yield None

    def _expired(self, reason: str, ordering: Ordering) -> Claims:
        claim = Claim(reason, "", partial(self._fill_expired, ordering))
        is_short = key_ranges.IS_SHORT if ordering is BY_KEY and self._takes_ranges else "false"
        for bound in self._schema.rules.erasable_bounds(self.view.now_us):
            if bound.ordering is ordering:
                for page in in_order.by_oldest(self._session, self._schema, *bound, _PARTITIONS_A_PAGE, is_short):
                    page.sort(key=itemgetter(1))  # partitions with neighbouring ids share pages of the store
                    if len(page) > _PARTITIONS_A_PAGE // 2:  # reading it was work enough for a step
                        yield None
                    others = [hash for _, _, hash, short in page if not short]
                    if len(others) < len(page):
                        waiting = [(id, hash) for _, id, hash, short in page if short]
                        yield Claim(reason, None, partial(self._fill_ranges, bound, waiting, others))
                        yield None
                    yield from self._claim_each(claim, others)

    def _fill_ranges(
        self, bound: Bound, waiting: list[tuple[int, str]], others: list[str], none: None, due: Due
    ) -> bool:
        """A partition that no range suits is added to `others`."""
        done, parts = 0, (id for id, _ in waiting)
        with closing(key_ranges.choose(self._session, self._schema, bound.cls, parts, bound.below)) as found:
            for rows in found:
                if not (rows.rows and due.take_range(rows)):
                    if rows.rows and due.rows:
                        break
                    others.append(waiting[done][1])
                done += 1
        del waiting[:done]
        return not waiting

    def _fill_expired(self, ordering: Ordering, partition: Partition, due: Due) -> bool:
        view, rules = self.view, self._schema.rules
        erasable_us = view.now_us - rules.grace_us(partition.cls)
        start, end = view.start(partition, ordering), (rules.cutoff_us(ordering, partition.cls, erasable_us), 0, b"")
        by_age = rules.cutoff_us(view.age, partition.cls, erasable_us) if ordering is BY_DEADLINE else 0
        has_edges = partition.live_from or partition.live_below
        if ordering is BY_KEY and self._takes_blocks and partition.packed and not has_edges:
            is_done = self._fill_blocks(partition, end[0], due)
            if is_done is not None:
                return is_done
        for piece in in_order.pieces(self._session, partition, ordering, start, end, stamp_from=by_age):
            if not view.take(due, partition, piece):
                return False
        return True

    def _fill_blocks(self, partition: Partition, below: int, due: Due) -> bool | None:
        """The quick way, in one read. None when it leaves the rest to the usual way."""
        if not (most := due.room_in_blocks()):
            return False if due.block_ranges else None
        whole, edge = key_ranges.first_blocks(self._session, partition, below, most)
        if whole:
            due.take_blocks(whole)
        if key_ranges.has_plain_rows(self._session, partition, below):
            return False if whole else None
        if edge:
            return self.view.take(due, partition, Packed(edge, range(edge.rows_before(self._session, (below, b"")))))
        return not whole or len(whole.counts) < most

    def _over_row_cap(self, reason: str, ordering: Ordering, undercounted: list[str]) -> Claims:
        claim, last = Claim(reason, "", partial(self._fill_excess, ordering)), 0
        if undercounted:
            yield from self._claim_each(claim, undercounted)
        while page := self._session.all(
            f"""SELECT id, hash FROM partitions INDEXED BY partitions_over_cap WHERE schema = ? AND id > ?
            AND class >= 0 AND (ranked > keep_last OR recent > last_n) ORDER BY id LIMIT {_PARTITIONS_A_PAGE}""",
            (self._schema.id, last),
        ):
            yield from self._claim_each(claim, [hash for _, hash in page])
            last = page[-1][0]

    def _fill_excess(self, ordering: Ordering, partition: Partition, due: Due) -> bool:
        if (cap := getattr(partition, ordering.cap)) is None or partition.cls < 0:
            return True
        if not self.view.recounted(partition, due, self.view.now_us):
            return False
        if (excess := getattr(partition, ordering.counter) - cap) > 0:
            for piece in self.view.counted(partition, ordering, page_rows=min(excess, 64)):
                if not self.view.take(due, partition, piece[:excess]):
                    return False
                if (excess := excess - len(piece)) <= 0:
                    break
        return True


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
