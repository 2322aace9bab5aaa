"""A file's batches, gathered into requests of a good size. Rows that share their fields travel as columns."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import iconcat, itemgetter
from typing import Any, NamedTuple

import msgspec

from lastdb_cli.files.batches import Batch
from node.values import limits

# The node packs a series best when each request brings many rows of each partition. Memory sets the bound.
_REQUEST_WEIGHT = 12 * 1024 * 1024
# What a value weighs besides its text, as an object in memory.
_VALUE_WEIGHT = 16
_LONG_ROW_BYTES = 1000

_encode = msgspec.json.Encoder().encode


class Request(NamedTuple):
    """A batch whose rows are JSON, which takes less memory and spares the client a search of every value for NaN."""

    lines: Sequence[int]
    columns: Any
    mixed: Any
    bad: dict[int, str]
    remarks: set[tuple[int, str]]

    @classmethod
    def of(cls, batch: Batch) -> "Request":
        columns, mixed = (msgspec.Raw(_encode(rows)) for rows in (batch.columns, batch.mixed))
        return cls(batch.lines, columns, mixed, batch.bad, batch.remarks)

    def decoded(self) -> Batch:
        return Batch(self.lines, msgspec.json.decode(self.columns), msgspec.json.decode(self.mixed))

    def halves(self) -> list["Request"]:
        return list(map(Request.of, _halves(self.decoded())))


def requests(batches: Iterable[Batch], most_rows: int, hash_field: str | None = None) -> Iterator[Request]:
    """The same rows, faults and remarks, in the same order."""
    return map(Request.of, _gathered(batches, most_rows, hash_field))


def _gathered(batches: Iterable[Batch], most_rows: int, hash_field: str | None) -> Iterator[Batch]:
    gathered, names, weight, count = list[Batch](), list[str](), 0, 0
    for batch, more in (part for whole in batches for part in _weighed(_as_columns(whole), most_rows)):
        differs = batch.lines and list(batch.columns) != names
        if differs or weight + more > _REQUEST_WEIGHT:
            yield _joined(gathered)
            gathered, names, weight, count = [], list(batch.columns), 0, 0
        gathered.append(batch)
        weight, count = weight + more, count + len(batch.lines) + len(batch.bad)
        while count > most_rows:
            gathered = [_joined(gathered)]
            rows = len(gathered[0].lines)
            gathered = _split(gathered[0], _whole_blocks(gathered[0], hash_field, most_rows))
            yield gathered.pop(0)  # and no name is left that would keep its rows in memory
            count = len(gathered[0].lines)
            weight = weight * count // max(rows, 1)
    yield _joined(gathered)


def _halves(batch: Batch) -> list[Batch]:
    return _split(batch, len(batch.lines) // 2)


def _whole_blocks(batch: Batch, hash_field: str | None, most_rows: int) -> int:
    """The most rows that would fill whole blocks if the partitions take turns, as they do in a file in time order.

    The node must write a block again for each partition whose last block an earlier request left unfilled.
    """
    hashes = batch.columns.get(hash_field or "", [None])[: most_rows // 8]
    turn = limits.ERASE_BATCH_KEYS * len(set(map(str, hashes)) or [None])
    return most_rows // turn * turn or most_rows


def _split(batch: Batch, middle: int) -> list[Batch]:
    """The first part takes the faults and remarks."""
    first, second = (
        Batch(batch.lines[cut], {name: values[cut] for name, values in batch.columns.items()}, batch.mixed[cut])
        for cut in (slice(middle), slice(middle, None))
    )
    first.bad, first.remarks = batch.bad, batch.remarks
    return [first, second]


def _as_columns(batch: Batch) -> Batch:
    # A few rows with many fields are quicker as they are.
    if batch.mixed and 0 < len(batch.mixed[0]) < len(batch.mixed) and len(set(map(tuple, batch.mixed))) == 1:
        batch.columns = {name: list(map(itemgetter(name), batch.mixed)) for name in batch.mixed[0]}
        batch.mixed = []
    return batch


def _weighed(batch: Batch, most_rows: int) -> Iterator[tuple[Batch, int]]:
    """The batch in parts that each fit a request. A row that JSON cannot carry becomes a fault."""
    try:
        data = _encode(batch.mixed or batch.columns)
    except (UnicodeError, RecursionError) as error:
        if len(batch.lines) == 1:
            yield Batch([], {}, [], batch.bad | {batch.lines[0]: f"It cannot be stored as JSON: {error}."}), 0
            return
    else:
        # Long rows gain nothing from large requests, so their values are not worth counting: assume the worst.
        is_long = len(data) > _LONG_ROW_BYTES * len(batch.lines)
        weight = 4 * len(data) if is_long else len(data) + _VALUE_WEIGHT * sum(map(data.count, b",[{"))
        if len(batch.lines) <= (most_rows if weight <= _REQUEST_WEIGHT else 1):
            yield batch, weight
            return
    for half in _halves(batch):
        yield from _weighed(half, most_rows)


def _joined(batches: list[Batch]) -> Batch:
    filled = [batch for batch in batches if batch.lines]
    names = filled[0].columns if filled else ()
    return Batch(
        _chained(batch.lines for batch in filled),
        {name: _chained(batch.columns[name] for batch in filled) for name in names},
        _chained(batch.mixed for batch in filled),
        {line: fault for batch in batches for line, fault in batch.bad.items()},
        {remark for batch in batches for remark in batch.remarks},
    )


def _chained(parts: Iterable[Iterable[Any]]) -> list[Any]:
    return reduce(iconcat, parts, [])
