"""Reading a batch's values, and how the rest of a file settles one that reads in two ways, such as 03/04/2024."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

from lastdb_cli.files.batches import Batch
from node.errors import Invalid, quoted


@dataclass
class Convention:
    """A choice that a file makes once. The first value that fits only one choice makes it."""

    hint: str
    choice: str | None = None
    presumed: str | None = None
    conflict_is_fatal: bool = False  # Whether a value that fits only the other choice stops the file, or just its line.

    def pick(self, text: str, readings: dict[str, Any]) -> Any:
        """`readings` has the value of `text` under each choice that it fits."""
        if self.choice is None and len(readings) == 1:
            [self.choice] = readings
        if self.choice in readings or (self.choice is None and len(set(readings.values())) == 1):
            return readings[self.choice or next(iter(readings))]
        if self.choice is None:
            options = " or ".join(f"{value} ({choice})" for choice, value in readings.items())
            raise Doubt(f"{quoted(text)} may be {options}, and nothing in the file settles it.", self)
        conflict = f"{quoted(text)} does not fit the rest of the file ({self.choice})."
        raise Doubt(conflict, self) if self.conflict_is_fatal else ValueError(f"{conflict} {self.hint}")


class Doubt(Exception):
    """Its arguments are a sentence, the convention in doubt and, once it is known, the line."""


class Reader(NamedTuple):
    """`each` reads a cell, or raises ValueError or Doubt. `whole` reads a column at once, or gives up with None."""

    field: str
    each: Callable[[Any], Any]
    whole: Callable[[Sequence[Any]], Sequence[Any] | None]
    is_time: bool = False


def convert(batches: Iterator[Batch], name: str, readers: list[Reader]) -> Iterator[Batch]:
    while batch := next(batches, None):
        waiting = [reader for reader in readers if reader.is_time or batch.mixed or reader.field in batch.columns]
        while waiting and batch.lines:
            try:
                _read_column(batch, waiting[0])
                del waiting[0]
            except Doubt as doubt:
                message, convention, line = doubt.args
                if is_open := convention.choice is None:
                    next(batches := _look_ahead(chain([batch], batches), readers, convention))
                if not is_open or convention.choice is None:
                    raise Invalid(f"{name}, line {line}: {message}", convention.hint) from None
        yield batch.without_bad_rows()


def _read_column(batch: Batch, reader: Reader) -> None:
    cells, keys = batch.column(reader.field), batch.column("_key")
    if (values := cells if reader.is_time and all(keys) else reader.whole(cells)) is None:
        values, remembering, label = [], lru_cache(None, typed=True)(reader.each), f"{reader.field}: "
        for line, cell, key in zip(batch.lines, cells, keys, strict=True):
            read = reader.each if type(cell) in (list, dict) else remembering
            try:  # An exported row has its key already, and its times must stay as they were stored.
                values.append(cell if key and reader.is_time else batch.attempt(line, read, cell, label))
            except Doubt as doubt:
                raise Doubt(*doubt.args, line) from None
    if values != cells:
        batch.set_column(reader.field, values)


def _look_ahead(batches: Iterator[Batch], readers: list[Reader], convention: Convention) -> Iterator[Batch]:
    """The same batches, once a cell in them has settled `convention`. They wait on disk, since it may be far."""
    with tempfile.TemporaryFile() as spool:
        for batch in islice(batches, 2 if convention.presumed else None):
            pickle.dump(batch, spool)
            for read, cell in ((reader.each, cell) for reader in readers for cell in batch.column(reader.field)):
                with suppress(ValueError, Doubt):
                    read(cell)
            if convention.choice:
                break
        convention.choice, end = convention.choice or convention.presumed, spool.tell()
        spool.seek(0)
        while spool.tell() < end:
            yield pickle.load(spool)
    yield from batches
