"""The one rule for rows that share a time: each row of an input is kept, in order, and a repeat changes nothing.

The first row of a time has the time's key, and later ones add `#n0000001`, `#n0000002` and so on. An arriving row
stands for a stored row of its time that has the same content, unless its input already accounts for that one.
With `replace`, the rows of an input overwrite the earlier rows of their time in turn, and the rest of those go.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing

import msgspec

from node.api import crowds
from node.api.addresses import numbered, rows_of_time, time_of
from node.api.crowds import Crowd, Crowds
from node.api.inputs import Part
from node.store import Address, Row, RowWriter, Writing
from node.wire.base import Fields

_encode_sorted = msgspec.json.Encoder(order="sorted").encode

Place = tuple[Address, Row | None]


def content(fields: Fields, time_field: str | None) -> bytes:
    """Equal for equal rows. Neither the order of the fields nor the spelling of the time makes a row different."""
    return _encode_sorted({**fields, time_field: None} if time_field else fields)


class SameTime:
    """Chooses the keys in one time series for one part of an input. Tell it of each change, and call `finish` last.

    A `time` is the address of the first row of a time. A `Place` is where a row belongs, and what is there now.
    """

    def __init__(self, tx: Writing, rows: RowWriter, now_us: int, part: Part, known: Crowds) -> None:
        self._tx, self._rows, self._now_us, self._part, self._known = tx, rows, now_us, part, known
        self._schema, self._time_field = rows.schema, rows.schema.info.time_field
        self._crowds: dict[Address, Crowd] = {}
        # The store buffers writes, and `rows_in` does not see those. So these are kept, by time and then by rest.
        self._written: dict[Address, dict[bytes, tuple[Fields, int]]] = defaultdict(dict)
        self._ahead: dict[tuple[str, int], list[Row]] = {}
        self._taken: set[Address] = set()
        self._read: dict[Address, Row] = {}  # true only of addresses that are not taken
        self._searched_to: dict[tuple[Address, bytes], tuple[int, bytes]] = {}
        self._to_replace: dict[Address, Iterator[bytes]] = {}
        self._replaced: set[Address] = set()

    def place(self, time: Address, fields: Fields, own_written_us: int = -1) -> Place:
        """A stored row that is equal and that no other row stands for, or else the time's next key."""
        if (crowd := self._crowds.get(time) or self._known_crowd(time)) is None:
            if not (stored := self._stored(time)) and not self._written.get(time):
                return time, None
            if len(stored) == 1 and time not in self._written and self._is_first_and_free(time, row := stored[0]):
                # The usual case, in which an index would cost more than it saves.
                is_equal = content(self._rows.fields(row), self._time_field) == content(fields, self._time_field)
                return (time, row) if is_equal else ((time[0], numbered(time[1], 1)), None)
            crowd = self._new_crowd(time, stored)
        digest = self._digest(fields)
        start = self._searched_to.get((time, digest)) or crowd.accounted_to.get(digest, (0, b""))
        while found := crowd.first_equal(digest, *start):
            written_us, rest = found
            # Rows that bring their own write time may share it, so the input cannot account for them by it.
            if written_us != own_written_us and (until_us := self._part.accounts_until(written_us)):
                start = (own_written_us if written_us < own_written_us <= until_us else until_us + 1, b"")
                if own_written_us < 0:
                    crowd.accounted_to[digest] = self._searched_to[time, digest] = start
                continue
            start = self._searched_to[time, digest] = (written_us, rest + b"\0")
            address = (time[0], (time[1][0], rest))
            if address not in self._taken and (old := self._row(address)) and old.written == written_us:
                return address, old
        return self._next_key(time, crowd), None

    def place_exported(
        self, address: Address, fields: Fields, own_written_us: int, *, keyed: bool, replace: bool
    ) -> Place:
        """A row from an export keeps its key, unless a different row has it."""
        if (old := self._rows.find(address)) is None:
            return address, None
        is_equal = self._digest(self._rows.fields(old)) == self._digest(fields)
        # Exports that overlap hold the very same row twice: one key, one write time and one content.
        is_itself = is_equal and keyed and old.written == own_written_us
        if is_itself or ((is_equal or replace) and self._is_free(address, old)):
            return address, old
        return self.place(time_of(address), fields, own_written_us)

    def place_over(self, time: Address) -> Place:
        """The time's next row that came before this input, or else its next key."""
        if (crowd := self._crowds.get(time) or self._known_crowd(time)) is None:
            if not (stored := self._stored(time)) and not self._written.get(time):
                return time, None
            crowd = self._new_crowd(time, stored)
        if time not in self._to_replace:
            rest, written_us = crowd.last
            # If an earlier part of the input has the last row, that part has already replaced this time.
            done = self._part.accounts_until(written_us) and (time[0], (time[1][0], rest)) not in self._taken
            self._to_replace[time] = iter(()) if done else crowd.rests()
        return next(self._earlier_rows(time), None) or (self._next_key(time, crowd), None)

    def left_as_it_was(self, address: Address, old: Row) -> None:
        self._taken.add(address)
        self._part.match(old.written)

    def take_all(self, addresses: list[Address], written: list[int]) -> bool:
        """As `left_as_it_was` for many rows. Does nothing, and says so, if the input already accounts for any."""
        if not self._taken.isdisjoint(addresses) or any(map(self._part.accounts_until, written)):
            return False
        self._taken.update(addresses)
        for written_us in written:
            self._part.match(written_us)
        return True

    def read_ahead(self, hash: str, times: Iterable[int], rows: list[Row]) -> None:
        """`rows` has every stored row of these microseconds, which saves a read for each."""
        self._ahead = {(hash, at): [] for at in times}
        for row in rows:
            self._ahead.get((hash, row.at), []).append(row)

    def wrote(self, address: Address, fields: Fields, written_us: int) -> None:
        self._taken.add(address)
        time = time_of(address)
        self._written[time][address[1][1]] = (fields, written_us)
        if crowd := self._crowds.get(time):
            crowd.add(self._digest(fields), written_us, address[1][1])
        elif self._known:
            self._known.pop((self._schema.id, time), None)

    def replaced(self, time: Address) -> None:
        """A row that `place_over` placed has been kept, so the earlier rows of its time must go."""
        self._replaced.add(time)

    def deleted(self, address: Address) -> None:
        self._crowds.pop(time_of(address), None)
        self._written[time_of(address)].pop(address[1][1], None)
        self._read.pop(address, None)
        self._ahead = {}

    def finish(self) -> int:
        """Erases the rows that `replace` has displaced, and returns how many."""
        erased = 0
        for time in filter(self._replaced.__contains__, self._to_replace):
            for _, old in self._earlier_rows(time):
                if not old.pinned_in(self._schema):
                    self._rows.delete(old, "replace")
                    self._crowds.pop(time, None)
                    erased += 1
        if self._crowds:
            crowds.remember(self._known, self._schema.id, self._crowds)
        return erased

    def _digest(self, fields: Fields) -> bytes:
        return hashlib.blake2b(content(fields, self._time_field), digest_size=crowds.DIGEST_BYTES).digest()

    def _is_free(self, address: Address, row: Row) -> bool:
        return address not in self._taken and not self._part.accounts_until(row.written)

    def _is_first_and_free(self, time: Address, row: Row) -> bool:
        return row.rest == time[1][1] and not row.chunk and self._is_free(time, row)

    def _earlier_rows(self, time: Address) -> Iterator[tuple[Address, Row]]:
        for rest in self._to_replace[time]:
            address = (time[0], (time[1][0], rest))
            if (row := self._row(address)) and not row.chunk and self._is_free(address, row):
                yield address, row

    def _next_key(self, time: Address, crowd: Crowd) -> Address:
        return time[0], numbered(time[1], crowd.next_number)

    def _row(self, address: Address) -> Row | None:
        return self._read.get(address) or self._rows.find(address)

    def _known_crowd(self, time: Address) -> Crowd | None:
        """From an earlier transaction, if no other has added to that time since."""
        crowd = self._known.pop((self._schema.id, time), None) if self._known else None
        if crowd is None or crowd.last != self._last_row(time):
            return None
        if not self._part.follows(crowd.part_last_us):
            crowd.accounted_to.clear()
        self._crowds[time], crowd.part_last_us = crowd, self._part.last_us
        return crowd

    def _new_crowd(self, time: Address, stored: list[Row]) -> Crowd:
        crowd = self._crowds[time] = Crowd()
        written = self._written.get(time, {})
        for rest, (fields, written_us) in written.items():
            crowd.add(self._digest(fields), written_us, rest)
        for row in (row for row in stored if row.rest not in written):
            # The manifest of a chunk is no row of any input, so it is given a digest that matches none.
            digest = bytes(crowds.DIGEST_BYTES) if row.chunk else self._digest(self._rows.fields(row))
            crowd.add(digest, row.written, row.rest)
            if not row.last_n:  # which a later write to another row of the partition may change
                self._read[row.hash, (row.at, row.rest)] = row
        crowd.size_when_read, crowd.part_last_us = crowd.size, self._part.last_us
        return crowd

    def _stored(self, time: Address) -> list[Row]:
        if time[1][0] > self._rows.last_time(time[0]):
            return []
        if (rows := self._ahead.get((time[0], time[1][0]))) is not None:
            span = rows_of_time(time)
            return [row for row in rows if span.low <= (row.at, row.rest) < span.high]
        return self._rows.rows_in(rows_of_time(time))

    def _last_row(self, time: Address) -> tuple[bytes, int] | None:
        scan = self._tx.scan(self._schema, rows_of_time(time), self._now_us, descending=True, include_expired=True)
        with closing(scan):
            return next(((row.rest, row.written) for row in scan), None)
