"""Choosing what the sweep erases: by age, by deadline, and by excess over a cap.

Each selector yields batches inside the transaction that erases them, and expects each batch to be erased
before it is asked for the next. An empty batch only gives the caller a chance to stop.
"""

import heapq
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cache
from itertools import islice
from typing import Any

from msgspec import Struct

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry import summary
from node.store.expiry.rules import Bound, in_classes
from node.store.rows import keys
from node.store.rows.counters import Entry, entry_columns
from node.store.rows.erase import Batch, KeyRange
from node.store.rows.orderings import BY_DEADLINE, BY_KEY, BY_RECENCY, NEVER, Ordering

_IDLE_PARTITIONS_BETWEEN_PAUSES = 64

_KEY_RANGE = f"FROM {BY_KEY.table} WHERE {BY_KEY.within('?2', '?3', part='?1')}"
NTH_KEY = f"SELECT r.at, r.rest {_KEY_RANGE} ORDER BY {BY_KEY.order} LIMIT 1 OFFSET ?4"
COUNT_KEYS = f"SELECT count(*) {_KEY_RANGE}"


class Candidates(Struct, gc=False):
    """The first `most` rows of a partition's ordering from `low` up to `below`. `whole`: that is all of them."""

    part: int
    cls: int
    hash: str
    low: int
    below: int
    most: int
    whole: bool = False


# For each ordering, the partition that a pass has come to among those that may be over a cap.
SweepPlace = dict[Ordering, int]


def due_batches(
    session: Session, schema: Schema, now_us: int, batch_keys: int, place: SweepPlace
) -> Generator[tuple[str, Batch], None, None]:
    return Selector(session, schema, now_us, batch_keys).batches(place)


class Backlog(Struct):
    """What the sweep may erase now, counted up to a limit, and how long the oldest expired row has been overdue."""

    expired: int = 0
    over_cap: int = 0
    lag_us: int = 0


def backlog(session: Session, schema: Schema, now_us: int, limit: int) -> Backlog:
    if not schema.ready or schema.rules.frozen:
        return Backlog()
    policy, lag_us, rows = schema.rules.policy, summary.lag_us(session, schema, now_us), 0
    expired = summary.expired_total(session, schema, now_us, past_grace=True, limit=limit) if lag_us else 0
    for ordering in [schema.spec.ordering] * bool(policy.keep_last) + [BY_RECENCY] * schema.own_lifetimes:
        with closing(excesses(session, schema, ordering, now_us)) as claims:
            rows += sum(max(claim.most, 0) for claim in islice(claims, limit))
    if policy.max_bytes and (excess := excess_bytes(session, schema, now_us)) > 0:
        ranked, size = (summary.class_total(session, schema, column) for column in ("ranked", "bytes"))
        rows += -(-excess * ranked // size)  # as rows of the average size
    return Backlog(expired, rows, lag_us)


class Selector:
    """The batches of one schema at one instant."""

    def __init__(self, session: Session, schema: Schema, now_us: int, batch_keys: int) -> None:
        self._session = session
        self._schema = schema
        self._now_us = now_us
        self._size = batch_keys
        self._age = schema.spec.ordering
        self._in_runs = self._age is BY_KEY and not (
            schema.has_deadlines or schema.has_chunks or schema.spec.counts_bytes
        )

    def batches(self, walk: SweepPlace) -> Generator[tuple[str, Batch], None, None]:
        """Each batch with its reason. The caps come last, so that they count only what would stay."""
        schema, policy = self._schema, self._schema.rules.policy
        if schema.rules.frozen:
            return
        selectors: list[tuple[str, Generator[Batch, None, None]]] = [("ttl", self._expired(self._age))]
        if schema.has_deadlines:
            selectors.append(("expires", self._expired(BY_DEADLINE)))
        if schema.own_lifetimes:
            selectors.append(("last", self._over_cap(BY_RECENCY, walk)))
        if policy.keep_last:
            selectors.append(("keep-last", self._over_cap(self._age, walk)))
        if policy.max_bytes:
            selectors.append(("max-bytes", self._over_bytes()))
        for reason, batches in selectors:
            with closing(batches):
                for batch in batches:
                    yield reason, batch
            self._session.flush()

    def _expired(self, ordering: Ordering) -> Generator[Batch, None, None]:
        bounds = [bound for bound in self._schema.rules.erasable_bounds(self._now_us) if bound.ordering is ordering]
        return self._fill(self._overdue(bounds), ordering, alive=False)

    def _overdue(self, bounds: list[Bound]) -> Generator[Candidates | None, None, None]:
        size = self._size
        for ordering, cls, below in bounds:
            params = (self._schema.id, cls, below, size + 1 if self._in_runs else 0)
            with closing(self._session.db.execute(overdue_sql(ordering), params)) as partitions:
                for part, hash, low, count in partitions:
                    whole = 0 < count <= size
                    yield Candidates(part, cls, hash, low, below, count if whole else NEVER, whole)

    def _over_cap(self, ordering: Ordering, walk: SweepPlace) -> Generator[Batch, None, None]:
        return self._fill(self._excesses(ordering, walk), ordering, alive=True)

    def _excesses(self, ordering: Ordering, walk: SweepPlace) -> Generator[Candidates | None, None, None]:
        idle = 0
        with closing(excesses(self._session, self._schema, ordering, self._now_us, walk.get(ordering, 0))) as found:
            for claim in found:
                # This partition may not be finished when the transaction ends, so the next starts with it.
                walk[ordering] = claim.part
                if claim.most > 0:
                    yield claim
                elif (idle := idle + 1) % _IDLE_PARTITIONS_BETWEEN_PAUSES == 0:
                    yield None

    def _fill(
        self, claims: Generator[Candidates | None, None, None], ordering: Ordering, *, alive: bool
    ) -> Generator[Batch, None, None]:
        take = self._take_run if self._in_runs else self._key_taker(ordering, alive=alive)
        batch: list[Any] = []
        room = self._size
        with closing(claims):
            for claim in claims:
                while claim and claim.most:
                    room -= take(claim, min(room, claim.most), batch)
                    if not room:
                        yield batch
                        batch, room = [], self._size
                if claim is None:
                    yield batch
                    batch, room = [], self._size
        if batch:
            yield batch

    def _take_run(self, claim: Candidates, count: int, batch: list[Any]) -> int:
        low = claim.low
        if claim.whole and count == claim.most:
            at, rest = claim.below - 1, keys.UNDATED
        elif last := self._session.db.execute(NTH_KEY, (claim.part, low, claim.below, count - 1)).get:
            at, rest = last
        else:
            claim.most, claim.whole = self._session.one(COUNT_KEYS, (claim.part, low, claim.below)), True
            return 0
        batch.append(KeyRange(claim.part, claim.cls, claim.hash, low, at, rest, count))
        claim.low = at
        claim.most -= count
        return count

    def _key_taker(self, ordering: Ordering, *, alive: bool) -> Callable[[Candidates, int, list[Any]], int]:
        def take(claim: Candidates, count: int, batch: list[Any]) -> int:
            found = first_entries(self._session, self._schema, ordering, claim, count, self._now_us, alive=alive)
            batch += (entry for _, entry in found)
            claim.most = claim.most - count if len(found) == count else 0
            claim.low = found[-1][0] if found else claim.low
            return len(found)

        return take

    def _over_bytes(self) -> Generator[Batch, None, None]:
        excess = excess_bytes(self._session, self._schema, self._now_us)
        while excess > 0:
            batch = []
            for entry in oldest(self._session, self._schema, self._size, self._now_us, alive=True):
                if excess > 0:
                    batch.append(entry)
                    excess -= entry.size
            if not batch:
                return
            yield batch
            self._session.flush()


@cache
def overdue_sql(ordering: Ordering) -> str:
    head = f"p.{ordering.oldest}"
    return f"""SELECT p.id, p.hash, {head},
            (SELECT count(*) FROM (SELECT 1 FROM {ordering.table} WHERE {ordering.within(head, "?3")} LIMIT ?4))
        FROM {ordering.partitions} WHERE p.schema = ?1 AND p.class = ?2 AND {head} < ?3 ORDER BY {head}"""


def first_entries(
    session: Session,
    schema: Schema,
    ordering: Ordering,
    claim: Candidates,
    count: int,
    now_us: int,
    *,
    alive: bool | None,
) -> list[tuple[int, Entry]]:
    """With the ordering's value of each. `alive` is judged as in a read; None takes rows either way."""
    if (sql := session.cache.get(("first", schema.id, ordering, alive))) is None:
        test = "true" if alive is None else f"{schema.expired_sql} = {int(not alive)}"
        sql = session.cache["first", schema.id, ordering, alive] = (
            f"SELECT r.{ordering.column}, {entry_columns(schema.spec.ordering)}"
            f" FROM partitions p CROSS JOIN {ordering.table}"
            f" WHERE p.id = :part AND {ordering.within(':low', ':below')} AND {test}"
            f" ORDER BY {ordering.order} LIMIT :count"
        )
    params = {"part": claim.part, "low": claim.low, "below": claim.below, "now": now_us, "count": count}
    return [(found[0], Entry(*found[1:])) for found in session.db.execute(sql, params)]


def excesses(
    session: Session, schema: Schema, ordering: Ordering, now_us: int, first_part: int = 0
) -> Generator[Candidates, None, None]:
    """The partitions whose counters are over a cap, with how many rows too many each really has.

    Expired rows and rows far ahead are in the counters but do not count, so that may be none.
    """
    if (sql := session.cache.get(("excess", schema.id, ordering))) is None:
        far_ahead = f"(SELECT count(*) FROM {ordering.table} WHERE {ordering.within(':far', str(NEVER))})"
        expired = summary.expired_in_partition(schema, f"{ordering.erasable} AND r.{ordering.column} < :far")
        low = f"max(p.oldest, coalesce({schema.rules.below_sql(ordering)}, 0))" if ordering.oldest else "0"
        sql = session.cache["excess", schema.id, ordering] = f"""
            SELECT p.id, p.class, p.hash, {low}, :far,
                iif(p.{ordering.counter} > p.{ordering.cap},
                    p.{ordering.counter} - p.{ordering.cap} - {far_ahead} - {expired}, 0)
            FROM partitions p INDEXED BY partitions_over_cap
            WHERE p.schema = :schema AND p.id >= :first
                AND p.class >= 0 AND (p.ranked > p.keep_last OR p.recent > p.last_n) ORDER BY p.id"""
    params = {"schema": schema.id, "first": first_part, "now": now_us, "far": schema.rules.ahead_from_us(now_us)}
    with closing(session.db.execute(sql, params)) as partitions:
        for partition in partitions:
            yield Candidates(*partition)


def excess_bytes(session: Session, schema: Schema, now_us: int) -> int:
    rules, ordering = schema.rules, schema.spec.ordering
    excess = summary.class_total(session, schema, "bytes", rules.classes_in_scope) - (rules.policy.max_bytes or NEVER)
    if excess > 0:
        kept = f"{in_classes('p.class', rules.classes_in_scope)} AND {ordering.value} < {rules.ahead_from_us(now_us)}"
        excess -= summary.far_ahead_total(session, schema, now_us, "r.size")
        excess -= summary.expired_total(session, schema, now_us, amount="r.size", where=kept)
    return excess


def oldest(session: Session, schema: Schema, count: int, now_us: int, *, alive: bool | None) -> list[Entry]:
    """The oldest covered rows, across partitions. Only partitions whose head could place are opened."""
    ordering, far_us = schema.spec.ordering, schema.rules.ahead_from_us(now_us)
    sql = f"""SELECT p.oldest, p.id, p.class, p.hash FROM {ordering.partitions}
        WHERE p.schema = ? AND p.class = ? AND p.oldest < ? ORDER BY p.oldest"""
    best: list[tuple[int, int, int, bytes, Entry]] = []
    with ExitStack() as cursors:
        by_class: Iterable[Iterator[Any]] = [
            cursors.enter_context(closing(session.db.execute(sql, (schema.id, cls, far_us))))
            for cls in schema.rules.classes_in_scope
        ]
        for head, part, cls, hash in heapq.merge(*by_class):
            full = len(best) == count
            if full and (head, part) > best[-1][:2]:
                break
            claim = Candidates(part, cls, hash, head, best[-1][0] + 1 if full else far_us, count)
            found = first_entries(session, schema, ordering, claim, count, now_us, alive=alive)
            best = sorted([*best, *((stamp, part, e.at, e.rest, e) for stamp, e in found)])[:count]
    return [ranked[-1] for ranked in best]
