"""Adding the rows of an input to a schema, so that repeating the input changes nothing."""

from contextlib import suppress
from itertools import chain, repeat

from msgspec import Struct, json

from node.api.inputs import Part
from node.api.same_time import SameTime, content
from node.api.writing import Target
from node.errors import Conflict
from node.retention.clock_guard import ClockReading
from node.runtime import Node
from node.stats import fold
from node.stats.columns import Table
from node.store import PLAIN, Address, NewRows, Row, RowGroup, RowOptions, Span, Writing
from node.wire.base import Fields

_SCANNED_FOR_EACH_ROW = 4

_encode = json.Encoder().encode


class Added(Struct, gc=False):
    """`existed`: a live row had the key. `unchanged`: it is the row that was there. `expired`: it is hidden."""

    address: Address
    existed: bool
    unchanged: bool
    expired: bool


class Loader(Target):
    """Every change to the rows of a time series goes through these methods. Call `finish` after the last."""

    def __init__(self, node: Node, tx: Writing, name: str, clock: ClockReading, part: Part) -> None:
        super().__init__(tx, name, clock)
        self._part = part
        self._displaced: list[Table] = []
        self._time_field = self.schema.info.time_field
        self._same_time = SameTime(tx, self.rows, clock.now_us, part, node.crowded_times) if self._time_field else None

    def add(self, address: Address, fields: Fields, written_us: int, own: RowOptions, *, replace: bool) -> Added:
        """In a time series the row joins the others of its time, or with `replace` takes their place."""
        if self._same_time is None:
            return self.keep(address, fields, written_us, own, self.rows.find(address))
        place, old = self._same_time.place_over(address) if replace else self._same_time.place(address, fields)
        # A later part would replace this row if the input forgot that it has it, so then it is written afresh.
        added = self.keep(
            place, fields, written_us, own, old, rewrite=replace and self._part.is_full, is_equal=not replace
        )
        if replace:
            self._same_time.replaced(address)
        return added

    def add_exported(
        self,
        address: Address,
        fields: Fields,
        written_us: int,
        own: RowOptions,
        *,
        keyed: bool,
        aged: bool,
        replace: bool,
    ) -> Added:
        """For a row that brings its whole key (`keyed`), its own write time (`aged`), or both."""
        if self._same_time and not (keyed and replace):
            own_written_us = written_us if aged else -1
            address, old = self._same_time.place_exported(address, fields, own_written_us, keyed=keyed, replace=replace)
        else:
            old = self.rows.find(address)
        is_older = aged and old is not None and written_us < old.written
        if is_older and not replace:
            self.require_verdict(address, old)
        if old and is_older and not (replace or old.expired or self._is_same(old, fields, own)):
            raise Conflict("The stored row was written later than this one; --replace overwrites it.", "")
        added = self.keep(address, fields, written_us, own, old, aged=aged)
        if aged and self._same_time:
            self._part.match(written_us)
        return added

    def write(
        self, address: Address, fields: Fields, written_us: int, old: Row | None, own: RowOptions = PLAIN
    ) -> bool:
        """Overwrites `old`, which is what `rows.find` gave. Returns whether the new row is already expired."""
        self.require_date(own)
        expired = self.rows.put(address, fields, written_us, old, own)
        if self._same_time:
            self._same_time.wrote(address, fields, written_us)
        return expired

    def merge(self, address: Address, fields: Fields, written_us: int, old: Row | None, own: RowOptions | None) -> bool:
        """As `write`, but a live row keeps its other fields, and its own lifetime unless `own` is given."""
        self.require_verdict(address, old)
        if old and not old.expired:
            fields = self.rows.fields(old) | fields
            if own is None and (old.expires or old.last_n):
                own = RowOptions(old.expires, old.last_n)
        return self.write(address, fields, written_us, old, own or PLAIN)

    def keep_for_rollup(self, old: Row, fields: Fields, *, increments: bool) -> None:
        """For an expired row that a merge takes for absent. It must still count, unless all of it is corrected."""
        if self.schema.rules.policy.into and ((stored := self.rows.fields(old)).keys() - fields.keys() or increments):
            self._displaced.append(Table(old.hash, [old.at], [stored]))

    def fold_displaced(self) -> None:
        """Call it once every loader of the transaction has finished, since one of them may write to the rollup."""
        if self._displaced and (into := fold.target(self._tx, self.schema)):
            fold.fold(self._tx, self.schema, into, self._displaced, self._clock.now_us)

    def is_repeat(self, new: NewRows, *, matches: bool) -> bool:
        """For rows of one partition whose times are taken. It reads the stored rows in one go, if they are not many.

        With `matches`, it says whether `add` would leave every row as it is, and then the input accounts for them.
        """
        (hash,), times = new.hashes, new.times
        # Rows that all share a time may be joining a great many others, which `SameTime` need not read again. And
        # only `find` can tell which rows a delete has yet to reach.
        if self._same_time is None or times[0] == times[-1] or self.schema.erasing:
            return False
        span, now_us = Span(hash, (times[0], b""), (times[-1] + 1, b"")), self._clock.now_us
        stored, expired = self._tx.count(self.schema, span, now_us)
        with suppress(Conflict):  # a damaged block; one by one, only the rows that fall in it are refused
            if matches and new.columns and (stored, expired) == (len(times), 0):
                groups = list(self._tx.groups(self.schema, span, now_us))
                written = [us for group in groups for us in group.written]
                if self._has_same_rows(new, groups) and self._same_time.take_all(list(new.addresses()), written):
                    return True
            if stored <= len(times) * _SCANNED_FOR_EACH_ROW:
                self._same_time.read_ahead(hash, times, self.rows.rows_in(span))
        return False

    def _has_same_rows(self, new: NewRows, stored: list[RowGroup]) -> bool:
        if self.schema.rules.policy.age_from == "written":
            return False
        if any(g.expires or g.last_n or g.chunks or g.names != new.names for g in stored):
            return False
        positions = chain.from_iterable(zip(g.times, g.rests or repeat(b""), strict=False) for g in stored)
        return list(positions) == list(zip(new.times, new.rests or repeat(b""), strict=False)) and all(
            # As JSON, since Python takes 1, 1.0 and True for equal.
            _encode(cells or new.each_row(new.hashes))
            == _encode([cell for group in stored for cell in group.column(name) or ()])
            for name, cells in zip(new.names, new.columns, strict=True)
            if name != self._time_field
        )

    def delete(self, address: Address, old: Row, reason: str) -> None:
        self.rows.delete(old, reason)
        if self._same_time:
            self._same_time.deleted(address)

    def finish(self) -> int:
        """Returns how many rows `replace` erased, beyond those that it overwrote."""
        return self._same_time.finish() if self._same_time else 0

    def keep(
        self,
        address: Address,
        fields: Fields,
        written_us: int,
        own: RowOptions,
        old: Row | None,
        *,
        aged: bool = False,
        rewrite: bool = False,
        is_equal: bool = False,
    ) -> Added:
        """Writes the row, unless `old` is that row already and writing would not lengthen its life.

        `is_equal` says that their fields have been compared already.
        """
        if old is None:
            return Added(address, False, False, self.write(address, fields, written_us, None, own))
        same = self._is_same(old, fields, own, is_equal) and not (aged and written_us > old.written)
        if old.expired:
            rewrite = rewrite or not self.rows.would_expire(address, fields, written_us, own)
        elif not aged and self.schema.rules.policy.age_from == "written":  # a row that is sent again is still wanted
            rewrite = rewrite or not (old.chunk or old.pinned_in(self.schema))
        if same and not rewrite:
            if self._same_time:
                self._same_time.left_as_it_was(address, old)
            return Added(address, not old.expired, True, bool(old.expired))
        expired = self.write(address, fields, written_us, old, own)
        return Added(address, not old.expired, same and (expired or not old.expired), expired)

    def _is_same(self, old: Row, fields: Fields, own: RowOptions, is_equal: bool = False) -> bool:
        if (old.expires, old.last_n) != (own.expires_us, own.last_n):
            return False
        return is_equal or content(self.rows.fields(old), self._time_field) == content(fields, self._time_field)
