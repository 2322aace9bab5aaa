"""Reading a schema together with its rollups, as they will be once the sweep has caught up.

Expired rows that wait to be folded are folded here, in memory, so the answer does not depend on when the sweep runs.
"""

import heapq
from bisect import bisect_left
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import compress, groupby
from operator import itemgetter

from msgspec import structs

from node.stats import chain
from node.stats.columns import Retimed, Rows, Table, as_dicts, by_shape, chosen, in_time_order, period_start
from node.stats.rollup_rows import Periods, alike, merged, roll
from node.stats.summary import is_rollup
from node.store import Reading, RowGroup, Schema, Span
from node.values.units import SECOND_US

# Enough to spread the cost of each step, and few enough that no step keeps other threads waiting.
_ROWS_AT_ONCE = 2048


def read(tx: Reading, schema: Schema, span: Span, now_us: int) -> Generator[tuple[str, Rows], None, None]:
    """Rows in time order, with their schema's label. With a rollup, some lie outside the times of `span`."""
    schemas = [schema, *chain.rollups(tx, schema)]
    with ExitStack() as stack:
        streams = []
        for level, (each, wider) in enumerate(zip(schemas, _spans(schemas, span), strict=True)):
            groups = tx.groups(
                each, wider, now_us, include_expired=bool(chain.period_secs(each)), join_rows=_ROWS_AT_ONCE
            )
            streams.append(_batches(level, stack.enter_context(closing(groups))))
        for hash, batches in groupby(heapq.merge(*streams, key=itemgetter(0, 1)), itemgetter(0)):
            partition = _Partition(schemas, hash, now_us)
            for _, level, batch in batches:
                yield from partition.stored(level, batch)
            yield from partition.go_on_to(len(schemas))


def read_by_write_time(tx: Reading, schema: Schema, span: Span, now_us: int) -> Generator[tuple[str, Rows], None, None]:
    """As `read`, for rows whose keys are not times."""
    with closing(tx.groups(schema, span, now_us)) as groups:
        for _, _, batch in _batches(0, groups):
            for rows in by_shape(Retimed(group, group.written) for group in batch):
                yield schema.label, in_time_order(rows)


def _spans(schemas: list[Schema], span: Span) -> Iterator[Span]:
    """A period that the span starts in is read to say so, and one that it ends in is read whole."""
    longest_us = max(map(chain.period_secs, schemas)) * SECOND_US
    if not longest_us or not span.dated:
        yield from [span] * len(schemas)
        return
    high = period_start(span.high[0] - 1, longest_us) + longest_us, b""
    yield structs.replace(span, high=high)
    yield from [structs.replace(span, low=(period_start(span.low[0], longest_us), b""), high=high)] * len(schemas[1:])


def _batches(level: int, groups: Iterable[RowGroup]) -> Iterator[tuple[str, int, list[RowGroup]]]:
    batch: list[RowGroup] = []
    rows = 0
    for group in groups:
        if batch and (rows >= _ROWS_AT_ONCE or group.hash != batch[0].hash):
            yield batch[0].hash, level, batch
            batch, rows = [], 0
        batch.append(group)
        rows += len(group)
    if batch:
        yield batch[0].hash, level, batch


class _Partition:
    """One partition's way through the schemas, finest first."""

    def __init__(self, schemas: list[Schema], hash: str, now_us: int) -> None:
        self._schemas, self._hash, self._now_us = schemas, hash, now_us
        self._key_fields = chain.key_fields(schemas[0])
        self._level = 0
        # What the sweep has yet to fold into this level, and out of it.
        self._arriving: Periods = {}
        self._leaving: Periods = {}

    def stored(self, level: int, batch: list[RowGroup]) -> Iterator[tuple[str, Rows]]:
        yield from self.go_on_to(level)
        alive: list[Rows] = []
        expired: list[Rows] = []
        for group in batch:
            joining = self._join_arrivals(group) if self._arriving and is_rollup(group) else ()
            if not joining and len(set(group.expired)) < 2:
                (expired if any(group.expired) else alive).append(group)
                continue
            flags = group.expired or [False] * len(group)
            for rows, wanted in ((alive, False), (expired, True)):
                if indexes := [index for index, flag in enumerate(flags) if flag == wanted and index not in joining]:
                    rows.append(chosen(group, indexes))
        yield from self._pass(alive, expired)

    def _join_arrivals(self, group: RowGroup) -> list[int]:
        """Moves the stored rows that are about to be added to among the arrivals, and returns their indexes."""
        times = group.times
        indexes = list(compress(range(len(times)), map(self._arriving.__contains__, times)))
        # Only a pin keeps a row alive before the cutoff, and nothing is added to a pinned row.
        indexes = [i for i in indexes if times[i] >= self._cutoff_us() or (group.expired and group.expired[i])]
        for index, row in zip(indexes, as_dicts(chosen(group, indexes)) if indexes else (), strict=True):
            start_us = times[index]
            self._arriving[start_us] = merged(row, self._arriving[start_us], self._key_fields)
        return indexes

    def go_on_to(self, level: int) -> Iterator[tuple[str, Rows]]:
        while self._level < level:
            if self._arriving:
                starts = sorted(self._arriving)
                expired = bisect_left(starts, self._cutoff_us())
                yield from self._pass(self._arrivals(starts[expired:]), self._arrivals(starts[:expired]))
            self._level, self._arriving, self._leaving = self._level + 1, self._leaving, {}

    def _arrivals(self, starts: list[int]) -> list[Rows]:
        own = {self._key_fields[0]: self._hash} if self._key_fields[0] else {}
        runs = alike(self._arriving, starts)
        return [Table(self._hash, times, [row | own for row in rows]) for _, times, rows in runs]

    def _cutoff_us(self) -> int:
        return self._schemas[self._level].rules.key_cutoff_us(self._hash, self._now_us)

    def _pass(self, alive: list[Rows], expired: list[Rows]) -> Iterator[tuple[str, Rows]]:
        schema = self._schemas[self._level]
        if expired and self._level + 1 < len(self._schemas):
            roll(expired, chain.period_secs(schema), self._key_fields, {self._hash: self._leaving})
        for rows in by_shape(alive):
            yield schema.label, rows
