"""Neighbouring rows of one partition as columns, and the bytes in which a block stores them.

Those bytes are lines of JSON under zstd: a header, the times, the write times, the rests of the keys, and then a line
for each field. A text that every row has, such as a tag, stands in its line once. A line is decoded only when it is
first needed.
"""

import threading
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from io import BytesIO
from itertools import groupby, repeat
from math import gcd
from operator import attrgetter, iadd
from typing import Any

import msgspec
import zstandard

from node.store.rows import column_text, keys, spellings
from node.store.rows.column_text import pick
from node.store.rows.keys import Position
from node.store.rows.spellings import Spelling
from node.values.units import SECOND_US

# Rows that differ in shape have two columns: each row's shape, and each row's values.
MIXED = 0
_NESTED = frozenset({dict, list})
_MANY_FIELDS = 8
_TIMES, _WRITTEN, _RESTS, _FIELDS = 1, 2, 3, 4

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class _Header(msgspec.Struct, array_like=True, gc=False):
    count: int
    shape: int
    spelt_field: int | None = None  # the column that follows from the times, and so is not stored
    spelling: Spelling | None = None


# How some rows are stored: their shape, the field that is spelt and how, and whether their keys have rests.
Form = tuple[int, int | None, Spelling | None, bool]

# Most blocks have one of a few headers.
_decode_header = lru_cache(maxsize=256)(msgspec.json.Decoder(_Header).decode)


class _Zstd(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


zstd = _Zstd()


def is_one_text(cells: Sequence[Any]) -> bool:
    """As a tag is, within a series."""
    return type(first := cells[0]) is str and first == cells[-1] and cells.count(first) == len(cells)


class Columns:
    """Its rows never change. A stored block has all of its `_texts`, and each of its `_lines` once decoded."""

    __slots__ = ("_body", "_header", "_lines", "_texts", "count", "shape")

    def __init__(self, header: _Header, lines: list[Any], texts: list[Any] | None = None, body: bytes = b"") -> None:
        self._header, self._lines, self.count, self.shape = header, lines, header.count, header.shape
        self._texts, self._body = texts or [None] * len(lines), body

    @classmethod
    def of(
        cls,
        times: Sequence[int],
        rests: Sequence[bytes],
        written: Sequence[int],
        shape: int,
        fields: Sequence[Sequence[Any]],
        time_field: int | None = None,
        unix_unit_ns: int = 0,
    ) -> "Columns":
        times = column_text.as_range(times)
        header, lines = _Header(len(times), shape), [None, times, written, rests if any(rests) else (), *fields]
        if time_field is not None and (spelling := spellings.find(times, fields[time_field], unix_unit_ns)):
            header.spelt_field, header.spelling = time_field, spelling
            lines[_FIELDS + time_field] = ()
        return cls(header, lines)

    @classmethod
    def decode(cls, body: bytes) -> "Columns":
        """Raises ZstdError if the body is damaged, which its checksum shows."""
        return cls.of_text(zstd.decompress(body), body)

    @staticmethod
    def of_text(text: bytes, body: bytes = b"") -> "Columns":
        return Columns._of_texts(BytesIO(text).readlines(), body)  # twice as quick as `split`

    @staticmethod
    def _of_texts(texts: list[bytes], body: bytes = b"") -> "Columns":
        return Columns(_decode_header(texts[0]), [None] * len(texts), list(map(bytes.rstrip, texts)), body)

    def encode(self) -> tuple[bytes, int]:
        """A block's body, and its `size`."""
        fields = self._encoded_fields()
        return zstd.compress(self._text(fields)), self._key_bytes() + self._value_bytes(fields)

    def text(self) -> bytes:
        """As a block's body is before it is compressed."""
        return self._text(self._encoded_fields())

    def _text(self, fields: list[bytes]) -> bytes:
        _, times, written, rests = self._texts[:_FIELDS]
        if times is None:
            self._lines[_TIMES] = column_text.as_range(self.times)
            times, written = (
                _encode(column_text.differences(self.times)),
                _encode(column_text.differences(column_text.as_range(self.written))),
            )
            rests = _encode([rest.decode() for rest in self.rests]) if self.rests else column_text.NOTHING
        return b"\n".join([_encode(self._header), times, written, rests, *fields])

    def content(self) -> bytes:
        """Bytes that differ whenever the rows' values do. For a stored block, nothing is decoded to get them."""
        return self._body or b"".join([_encode(self._header), *self._encoded_fields()])

    def size(self) -> int:
        """Of the rows' keys within their partition, and of their values as JSON."""
        return self._key_bytes() + self._value_bytes(self._encoded_fields())

    def is_flat(self) -> bool:
        """Whether no row has nested values, which need a closer look."""
        return all(_NESTED.isdisjoint(map(type, self._stored(line))) for line in range(_FIELDS, len(self._lines)))

    def _encoded_fields(self) -> list[bytes]:
        if self._texts[_TIMES]:
            return self._texts[_FIELDS:]
        columns = map(self._stored, range(_FIELDS, len(self._lines)))
        return [_encode(cells[0] if cells and is_one_text(cells) else cells) for cells in columns]

    def _key_bytes(self) -> int:
        times, rests = self.times, self.rests
        if not rests and gcd(*(times[:2] if type(times) is range else times)) % SECOND_US == 0:
            return keys.text_bytes(times[0], b"") * self.count
        return sum(map(keys.text_bytes, times, rests or repeat(b"")))

    def _value_bytes(self, fields: list[bytes]) -> int:
        # An array of N values has N + 1 brackets and commas, whether it is a column or a row.
        if self.shape == MIXED:
            return len(fields[1]) - self.count - 1
        count = self.count
        values = sum([len(line) * count if line[0] == column_text.QUOTE else len(line) - count - 1 for line in fields])
        if spelling := self._header.spelling:
            values += self.count * (spelling.width + 1) + 1 - len(column_text.NOTHING)
        return values + self.count * (max(len(fields), 1) + 1)

    def _stored(self, line: int) -> Sequence[Any]:
        if (found := self._lines[line]) is None:
            found = _decode(self._texts[line])
            if line < _RESTS:
                found = column_text.sums(found, self.count)
            elif line == _RESTS and found:
                found = [rest.encode() for rest in found]
            elif type(found) is str:
                found = [found] * self.count
            self._lines[line] = found
        return found  # type: ignore[no-any-return]

    @property
    def times(self) -> Sequence[int]:
        return self._stored(_TIMES)

    @property
    def final_times(self) -> Sequence[int]:
        """The end of `times`, or all of it."""
        return self.times

    @property
    def written(self) -> Sequence[int]:
        return self._stored(_WRITTEN)

    @property
    def rests(self) -> Sequence[bytes]:
        """Empty when every key is just its time."""
        return self._stored(_RESTS)

    @property
    def has_spelling(self) -> bool:
        return self._header.spelling is not None

    def position(self, index: int) -> Position:
        rests = self.rests
        return self.times[index], rests[index] if rests else b""

    def ends(self) -> tuple[Position, Position]:
        return self.position(0), self.position(-1)

    def rows_before(self, position: Position) -> int:
        index = bisect_left(self.times, position[0])
        return bisect_left(range(self.count), position, index, key=self.position) if position[1] else index

    def row(self, index: int) -> tuple[int, int, bytes]:
        """One row's write time, shape and body. A column of plain values is cut as text, which spares decoding it."""
        lines, spelt = self._encoded_fields(), self._header.spelt_field
        if spelt is not None:
            del lines[spelt]
        cells = (len(lines) >= _MANY_FIELDS and column_text.cut_all(lines, index)) or [
            column_text.cut(line, index) for line in lines
        ]
        if spelt is not None:
            cells.insert(spelt, _encode(self.field(spelt, (index,))[0]))
        shape, body = (int(cells[0]), cells[1]) if self.shape == MIXED else (self.shape, b"[%b]" % b",".join(cells))
        return self.written[index], shape, body

    def field(self, number: int, indexes: Sequence[int]) -> Sequence[Any]:
        header = self._header
        if header.spelling and number == header.spelt_field:
            return header.spelling.write(pick(self.times, indexes))
        return pick(self._stored(_FIELDS + number), indexes)

    def rows(self, indexes: Sequence[int]) -> tuple[Sequence[int], Sequence[Any]]:
        """The shape and the values of each of these rows."""
        fields = [self.field(number, indexes) for number in range(len(self._lines) - _FIELDS)]
        if self.shape == MIXED:
            return fields[0], fields[1]
        return [self.shape] * len(indexes), list(zip(*fields, strict=True)) or [()] * len(indexes)

    def select(self, indexes: Sequence[int]) -> "Columns":
        if indexes == range(self.count):
            return self
        header, texts = _Header(len(indexes), self.shape, self._header.spelt_field, self._header.spelling), self._texts
        if texts[_TIMES] and not self.rests:  # cutting the text spares decoding and encoding each value
            texts = [
                None,
                *[column_text.select_differences(texts[line], indexes) for line in (_TIMES, _WRITTEN)],
                column_text.NOTHING,
            ]
            texts += [column_text.select(text, indexes, self.count) for text in self._texts[_FIELDS:]]
            return Columns(header, [None, pick(self.times, indexes), None, (), *[None] * (len(texts) - _FIELDS)], texts)
        lines: list[Any] = [None, *[(cells := self._stored(n)) and pick(cells, indexes) for n in range(1, len(texts))]]
        if not any(lines[_RESTS]):
            lines[_RESTS] = ()
        return Columns(header, lines)

    def taken_apart(self) -> tuple[Form, list[Sequence[Any]]]:
        """The lines that have a value for each row, which start with the times and the write times."""
        header, lines = self._header, map(self._stored, range(_TIMES, len(self._lines)))
        return (header.shape, header.spelt_field, header.spelling, bool(self.rests)), list(filter(None, lines))

    @staticmethod
    def put_together(form: Form, lines: Iterable[Sequence[Any]]) -> "Columns":
        shape, spelt_field, spelling, has_rests = form
        times, written, *fields = lines
        rests = fields.pop(0) if has_rests else ()
        if spelt_field is not None:
            fields.insert(spelt_field, ())
        header = _Header(len(times), shape, spelt_field, spelling)
        return Columns(header, [None, times, written, rests if any(rests) else (), *fields])

    def followed_by(self, other: "Columns") -> "Columns":
        (form, ours), (other_form, theirs) = self.taken_apart(), other.taken_apart()
        if form == other_form:
            return self.put_together(form, [[*first, *second] for first, second in zip(ours, theirs, strict=True)])
        shape, time_field = (self.shape, self._header.spelt_field) if self.shape == other.shape else (MIXED, None)
        pairs = zip(self._spelt_out(shape), other._spelt_out(shape), strict=True)
        times, rests, written, *fields = [[*first, *second] for first, second in pairs]
        return Columns.of(times, rests, written, shape, fields, time_field)

    def _spelt_out(self, shape: int) -> list[Sequence[Any]]:
        """With no line left out. `shape` is its own, or MIXED."""
        rows, numbers = range(self.count), range(len(self._lines) - _FIELDS)
        fields = self.rows(rows) if shape == MIXED else [self.field(number, rows) for number in numbers]
        return [self.times, self.rests or [b""] * self.count, self.written, *fields]

    def in_key_order(self) -> "Columns":
        return self.select(sorted(range(self.count), key=self.position))


class JoinedColumns(Columns):
    """Whole neighbouring blocks read as one, so that a reader of many rows takes few steps for each block."""

    __slots__ = ("_counts", "_first", "_last", "_parts")

    def __init__(self, headers: Sequence[_Header], blocks: Sequence[list[bytes]]) -> None:
        self._counts, self._parts = [header.count for header in headers], list(zip(*blocks, strict=True))
        self._first, self._last = self._of_texts(blocks[0]), self._of_texts(blocks[-1])
        super().__init__(msgspec.structs.replace(headers[0], count=sum(self._counts)), [None] * len(self._parts))

    @classmethod
    def runs(cls, bodies: Iterable[bytes]) -> list["JoinedColumns"]:
        """One for each run of blocks that are stored in the same way. Raises as `decode` does."""
        blocks = list(map(BytesIO.readlines, map(BytesIO, map(zstd.decompress, bodies))))
        headers, runs, end = [_decode_header(lines[0]) for lines in blocks], [], 0
        for _, alike in groupby(headers, attrgetter("shape", "spelling")):
            start, end = end, end + len(list(alike))
            runs.append(cls(headers[start:end], blocks[start:end]))
        return runs

    def ends(self) -> tuple[Position, Position]:
        return self._first.position(0), self._last.position(-1)

    @property
    def final_times(self) -> Sequence[int]:
        return self._last.times

    def _stored(self, line: int) -> Sequence[Any]:
        if (cells := self._lines[line]) is None:
            texts = self._parts[line]
            parts: Iterable[Sequence[Any]]
            if line == _RESTS:
                parts = [
                    [rest.encode() for rest in _decode(text)] or [b""] * count
                    for text, count in zip(texts, self._counts, strict=True)
                ]
            elif line < _RESTS:
                parts = map(column_text.sums, map(_decode, texts), self._counts)
            elif texts[0][0] == column_text.QUOTE and texts.count(texts[0]) == len(texts):
                return [_decode(texts[0])] * self.count
            else:
                decoded = zip(map(_decode, texts), self._counts, strict=True)
                parts = [[each] * count if type(each) is str else each for each, count in decoded]
            cells = reduce(iadd, parts, [])
            self._lines[line] = cells = () if line == _RESTS and not any(cells) else cells
        return cells  # type: ignore[no-any-return]
