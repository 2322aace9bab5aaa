"""Loading rows in bulk: each good row is stored, each bad one is named, and a repeat changes nothing."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from node.api import runs
from node.api.inputs import Part, Resume
from node.api.loading import Added, Loader
from node.api.repeats import Summaries
from node.api.row_checks import parse_row_ttl
from node.api.runs import Batch, Run
from node.api.schemas import users_schema
from node.api.writing import Target, check_batch_size
from node.errors import Invalid, NodeError, quoted
from node.runtime import Node
from node.store import PLAIN, NewRows, RowOptions, Schema, Writing, pick
from node.values import limits
from node.values.times import parse_time_us
from node.wire.base import Fields, Key
from node.wire.rows import Import, Imported, Rejection
from node.wire.schemas import EXPORT_FIELDS

# Checks and stores one row, given its write time.
AddRow = Callable[[Loader, Fields, int], Added]

_FIRST_SLICE_ROWS = 1024
# How long a slice aims to hold the write lock: while others write too, and while nobody does.
_SHARED_HOLD_US = 3_000
_LONE_HOLD_US = 20_000

_FEWEST_ROWS_FOR_A_SCAN = 8
_SURE_REPEAT_ROWS = 256
_MOST_WAITING_ROWS = 10_000

_COUNTS = ("imported", "unchanged", "replaced", "already_expired", "erased", "already_summarised")


def import_rows(node: Node, request: Import, add: AddRow | None = None) -> Imported:
    """It writes in slices, so a failure may leave some of the rows stored. The last slice syncs them all.

    `add` takes the place of the rule for rows that share a time. It gets at least each row whose time is taken.
    """
    batch = Batch(request.rows, request.columns)
    check_batch_size(batch, limits.IMPORT_ROWS)
    resume = Resume.parse(request.resume)
    with node.store.reading() as tx:
        schema = users_schema(tx, request.schema)
    if request.replace:
        node.long_jobs.empty_inbox_of([request.schema])
    left = runs.runs(schema, batch, numbers_ties=add is None)[::-1]
    may_repeat_folded = add is None and schema.rules.policy.into is not None
    if may_repeat_folded and not resume.repeats_folded:
        with node.store.reading() as tx:
            repeats = Summaries(tx, schema).are_repeated_by(batch, left, resume)
        resume = msgspec.structs.replace(resume, repeats_folded=repeats)
    total, start, slice_rows, is_shared = Imported(), 0, _FIRST_SLICE_ROWS, False
    while left:
        if not (start or resume.repeats_folded) and (delivered := _deliver(node, schema, batch, left[-1], resume)):
            total.imported, resume = total.imported + len(left.pop().indexes), delivered
            continue
        run = left[-1].slice(batch, start, slice_rows)
        if (start := start + len(run.indexes)) == len(left[-1].indexes):
            start, left = 0, left[:-1]
        work, writes = _Slice(node, request, schema, batch, add, resume, run), node.store.writes
        report, resume = node.store.write(work.store, durable=not left, grows=True)
        node.rows_written += report.imported + report.replaced
        for count in _COUNTS:
            setattr(total, count, getattr(total, count) + getattr(report, count))
        total.rejections += report.rejections
        # The input's other rows are then likely to be stored too, and the sweep may fold them before it gets there.
        if may_repeat_folded and report.unchanged >= _SURE_REPEAT_ROWS and not report.imported:
            resume = msgspec.structs.replace(resume, repeats_folded=True)
        # A writer that has come once is likely to come again, even if it is not waiting just now.
        is_shared = is_shared or node.store.writes > writes + 1
        slice_rows = work.next_size(is_shared=is_shared)
    total.rejections.sort(key=lambda rejection: rejection.index)
    total.rejected, total.resume = len(total.rejections), resume.token()
    return total


def deliver_all(node: Node, schema: Schema, rows: list[Fields]) -> bool:
    """Store the rows in the inbox if all of them will go there, each at a time of its own. Otherwise store none."""
    batch = Batch(rows, {})
    first, *others = runs.runs(schema, batch, numbers_ties=False)
    return not others and _deliver(node, schema, batch, first, Resume.parse(None)) is not None


def _deliver(node: Node, schema: Schema, batch: Batch, run: Run, before: Resume) -> Resume | None:
    """Store the whole run in the inbox, if it will go. Only a daemon is there later to file it."""
    count = len(run.indexes)
    if not (node.daemon and run.new and schema.takes_deliveries and count <= _MOST_WAITING_ROWS):
        return None
    if not (node.store.has_room_for_inbox() and (new := run.slice(batch, 0, count).new)):
        return None
    node.long_jobs.empty_inbox_if_due(more_rows=count)

    def work(tx: Writing) -> Resume | None:
        target, first_us = Target(tx, schema.label, node.guard.read()), node.guard.reserve_write_times(0)
        if target.schema.info != schema.info or not target.rows.deliver(new, range(first_us, first_us + count)):
            return None
        node.guard.reserve_write_times(count)
        node.rows_written += count
        return Part(before, first_us, count).resume()

    return node.store.write(work, grows=True)


class _Slice:
    """The rows that one transaction stores."""

    def __init__(
        self, node: Node, request: Import, schema: Schema, batch: Batch, add: AddRow | None, before: Resume, run: Run
    ) -> None:
        self._node, self._request, self._schema, self._batch, self._before = node, request, schema, batch, before
        self._add = add or partial(_add, replace=request.replace)
        self._matches = add is None and not request.replace
        self._run, self.rows = run, len(run.indexes)
        self._began_us, self._others_waited = 0, False
        self._summaries: Summaries | None = None

    def store(self, tx: Writing) -> tuple[Imported, Resume]:
        node = self._node
        self._began_us = node.guard.clock.elapsed_us()
        clock, first_us = node.guard.read(), node.guard.reserve_write_times(self.rows)
        part, report = Part(self._before, first_us, self.rows), Imported()
        loader = Loader(node, tx, self._request.schema, clock, part)
        loader.require_date()
        self._summaries = Summaries(tx, loader.schema) if self._before.repeats_folded else None
        written = range(first_us, first_us + self.rows)
        # The rows were checked without the lock, so the schema may since have been dropped and made differently.
        if self._run.new and loader.schema.info == self._schema.info and not self._summaries:
            self._in_bulk(loader, self._run.new, written, report)
        else:
            self._one_by_one(loader, self._run.indexes, written, report)
        report.erased = loader.finish()
        self._others_waited = node.store.others_wait
        return report, part.resume()

    def next_size(self, *, is_shared: bool) -> int:
        """The rows for the next slice, judging by how long this one has taken."""
        held_us = max(self._node.guard.clock.elapsed_us() - self._began_us, 1)
        wanted_us = _SHARED_HOLD_US if is_shared or self._others_waited else _LONE_HOLD_US
        return max(min(self.rows * wanted_us // held_us, 4 * self.rows), 1)

    def _in_bulk(self, loader: Loader, new: NewRows, written: range, report: Imported) -> None:
        left, report.already_expired = loader.rows.append(new, written)
        report.imported = self.rows - len(left)
        start, plain = 0, list[int]()
        while start < len(left):
            # The rows that are left of one partition.
            edge = new.edges[bisect_right(new.edges, left[start])]
            places = left[start : (start := bisect_left(left, edge, start))]
            if len(places) < _FEWEST_ROWS_FOR_A_SCAN:
                plain += places
            elif loader.is_repeat(
                new.cut(places[0], places[-1] + 1), matches=self._matches and places[-1] - places[0] < len(places)
            ):
                report.unchanged += len(places)
            else:
                self._one_by_one(loader, pick(self._run.indexes, places), pick(written, places), report)
        self._one_by_one(loader, pick(self._run.indexes, plain), pick(written, plain), report)

    def _one_by_one(self, loader: Loader, indexes: Sequence[int], written: Sequence[int], report: Imported) -> None:
        for index, fields, written_us in zip(indexes, self._batch.rows(indexes), written, strict=True):
            try:
                if self._summaries and self._summaries.cover(fields):
                    report.unchanged += 1
                    report.already_summarised += 1
                    continue
                added = self._add(loader, fields, written_us)
            except NodeError as error:
                report.rejections.append(Rejection(index, error.message))
                continue
            if added.unchanged:
                report.unchanged += 1
            elif added.existed:
                report.replaced += 1
            else:
                report.imported += 1
            report.already_expired += added.expired


def _add(loader: Loader, fields: Fields, written_us: int, replace: bool) -> Added:
    if fields.keys().isdisjoint(EXPORT_FIELDS):
        address = loader.locator.from_fields(fields)
        loader.checker.check(fields)
        return loader.add(address, fields, written_us, PLAIN, replace=replace)
    fields = dict(fields)
    given_key, written_at, expires_at, ttl = (fields.pop(name, None) for name in EXPORT_FIELDS)
    if written_at:
        written_us = parse_time_us(written_at)
    own = PLAIN
    if ttl:
        if (parsed := parse_row_ttl(str(ttl))).ephemeral:
            raise Invalid("An ephemeral row cannot be imported.", "Send it with `lastdb put`.")
        own = parsed.own(written_us)
    if expires_at:
        own = RowOptions(parse_time_us(expires_at), own.last_n)
    try:
        key = msgspec.convert(given_key or {}, Key)
    except msgspec.ValidationError:
        raise Invalid(f"_key is {quoted(given_key)}, not a hash and a range.", "Leave it out.") from None
    address = loader.locator.with_key(fields, key)
    loader.checker.check(fields)
    if not (key.range or written_at):
        return loader.add(address, fields, written_us, own, replace=replace)
    return loader.add_exported(
        address, fields, written_us, own, keyed=bool(key.range), aged=bool(written_at), replace=replace
    )
