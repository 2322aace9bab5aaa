"""Telling an input that comes again, after the sweep has folded its rows, from rows that are merely late.

The rows are gone, so only their summaries can tell. An input is a repeat if it reproduces most of those that its rows
fall in. From then on its rows are left out wherever a summary already goes as far as their time.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from math import isclose
from typing import NamedTuple

from node.api.addresses import Locator
from node.api.inputs import Resume
from node.api.runs import Batch, Run
from node.errors import NodeError
from node.stats import chain
from node.stats.columns import Table, cut, period_start
from node.stats.numbers import number
from node.stats.rollup_rows import own_fields, summarised_fields
from node.stats.summary import PARTS, summarise
from node.store import Reading, Schema
from node.values.units import SECOND_US
from node.wire.base import Fields


class _Folded(NamedTuple):
    """A rollup row, with the time of the last number that went into it."""

    fields: Fields
    last_us: int
    written_us: int


class Summaries:
    """The rows of a schema's rollups, as one transaction sees them."""

    def __init__(self, tx: Reading, schema: Schema) -> None:
        self._tx, self._schema, self._locator = tx, schema, Locator(schema)
        self._steps = [(secs * SECOND_US, rollup) for secs, rollup in chain.steps(tx, schema)]
        self._folded = cache(self._read)

    def _read(self, step: int, hash: str, start_us: int) -> _Folded | None:
        if row := self._tx.find(self._steps[step][1], (hash, (start_us, b"")), 0):
            fields = self._tx.fields(row)
            times = [number(fields[name + PARTS[-1]]) or 0 for name in summarised_fields(fields)]
            return _Folded(fields, int(max(times, default=0)), row.written)
        return None

    def cover(self, row: Fields) -> bool:
        """Whether a summary already goes as far as the row's time."""
        hash, (at_us, _) = self._locator.from_fields(row)
        found = (self._folded(step, hash, period_start(at_us, us)) for step, (us, _) in enumerate(self._steps))
        return any(folded and at_us <= folded.last_us for folded in found)

    def are_repeated_by(self, batch: Batch, runs: list[Run], before: Resume) -> bool:
        verdicts = [verdict for run in runs for verdict in self._verdicts(batch, run, before)]
        return 2 * sum(verdicts) > len(verdicts)

    def _verdicts(self, batch: Batch, run: Run, before: Resume) -> Iterator[bool]:
        partitions = self._partitions(batch, run)
        for step, (period_us, rollup) in enumerate(self._steps):
            for hash, last_start_us in self._tx.last_times(rollup, list(partitions)):
                times, indexes = partitions[hash]
                starts, edges = cut(times[: bisect_right(times, last_start_us + period_us - 1)], period_us)
                for start_us, (low, high) in zip(starts, pairwise(edges), strict=True):
                    folded = self._folded(step, hash, start_us)
                    # What has been folded since the input began may be its own earlier rows.
                    if not folded or (before.own and folded.written_us >= before.own[0][0]):
                        continue
                    high = bisect_right(times, folded.last_us, low, high)
                    goes_on_later = high == len(times) and times[-1] < folded.last_us
                    if low < high and not goes_on_later:
                        rows = Table(hash, times[low:high], list(batch.rows(indexes[low:high])))
                        yield self._reproduce(rows, folded, began_earlier=not low and bool(before.own))

    def _partitions(self, batch: Batch, run: Run) -> dict[str, tuple[Sequence[int], Sequence[int]]]:
        """For each, its rows' times in order, and their indexes in the batch."""
        if new := run.new:
            return {hash: (new.times[low:high], run.indexes[low:high]) for hash, low, high in new.spans()}
        found: dict[str, list[tuple[int, int]]] = {}
        for index, row in zip(run.indexes, batch.rows(run.indexes), strict=True):
            with suppress(NodeError):  # it will be rejected
                hash, (at_us, _) = self._locator.from_fields(row)
                found.setdefault(hash, []).append((at_us, index))
        return {hash: tuple(zip(*sorted(rows), strict=True)) for hash, rows in found.items()}  # type: ignore[misc]

    def _reproduce(self, rows: Table, folded: _Folded, *, began_earlier: bool) -> bool:
        """If the period began in an earlier request, only its last values can be compared."""
        stored, names = folded.fields, summarised_fields(folded.fields)
        tags = stored.keys() - own_fields(names) - {*chain.key_fields(self._schema)}
        if any(stored[tag] is not None and stored[tag] not in rows.column(tag) for tag in tags):
            return False
        for name in names:
            (summary,), _ = summarise(rows, name, (0, len(rows)))
            if summary is None:
                return False
            pairs = list(zip(summary, (number(stored[name + part]) or 0 for part in PARTS), strict=True))
            # A sum's last digits depend on the order of adding.
            if not all(isclose(*pair, rel_tol=1e-14) for pair in (pairs[-2:] if began_earlier else pairs)):
                return False
        return True
