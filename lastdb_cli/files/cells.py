"""Cells as values, and how the rest of a file settles one that reads in two ways, such as 1,234 or 03/04/2024."""

import math
import pickle
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from lastdb_cli.files.batches import COLOUR_CODE, Batch, Noted
from lastdb_cli.files.json_rows import parse_json
from node.errors import Invalid, quoted

POINT, COMMA = "point", "comma"
_TRUE, _FALSE = ("true", "t", "yes", "y", "on", "1"), ("false", "f", "no", "n", "off", "0")
# A sign, the whole part (perhaps in groups of three, with the gap between them), the fraction and the exponent.
_NUMBER = r"([-+\u2212]?)(?=[D]?\d)(\d*|[1-9]\d?\d?([G'\u2019\s])\d{3}(?:\3\d{3})*)(?:[D](\d*))?([eE][-+]?\d+)?"
_NUMBERS = {POINT: _NUMBER.replace("D", ".").replace("G", ","), COMMA: _NUMBER.replace("D", ",").replace("G", ".")}
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]+)?")
MISSING = re.compile(r"(?i)[-(<#]?(nan|null|\\N|n[/.]?a\.?|none|nil|missing|un(available|known|defined))[)>]?|[-?—]+")
_decode_numbers = msgspec.json.Decoder(list[int | float]).decode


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


def read_cell(read: Callable[[str], Any], cell: Any) -> Any:
    """A value that JSON has typed is left alone, and a mark for a missing value is null."""
    if type(cell) is not str or not (cell := COLOUR_CODE.sub("", cell).strip()):
        return None if cell == "" else cell
    return Noted(None, f"{quoted(cell)} was read as null") if MISSING.fullmatch(cell) else read(cell)


def cell_reader(field: str, kind: str, decimal: Convention) -> Reader:
    def read_numbers(cells: Sequence[Any]) -> Sequence[Any] | None:
        try:
            numbers = _decode_numbers(text := f"[{','.join(cells)}]")
            return numbers if len(numbers) == len(cells) and (decimal.choice == POINT or "." not in text) else None
        except (TypeError, ValueError):
            return None if str in set(map(type, cells)) else cells

    if kind == "string":
        return Reader(field, lambda cell: cell or None, lambda cells: cells if all(cells) else None)
    read: Any = {"number": partial(_read_number, decimal=decimal), "bool": _read_bool, "json": parse_json}[kind]
    return Reader(field, partial(read_cell, read), read_numbers if kind == "number" else lambda cells: None)


def _read_number(text: str, decimal: Convention) -> Any:
    if decimal.choice == POINT and (plain := _PLAIN_NUMBER.fullmatch(text)):
        return float(text) if plain[1] else int(text)
    readings = {}
    for choice, pattern in _NUMBERS.items():
        if len(text) <= 400 and (match := re.fullmatch(pattern, text)):
            sign, whole, gap, fraction, exponent = match.groups()
            whole = sign.replace("\u2212", "-") + whole.replace(gap or " ", "")
            is_whole = fraction is None and exponent is None
            readings[choice] = int(whole) if is_whole else float(f"{whole}.{fraction or 0}{exponent or ''}")
    if not readings or math.inf in map(abs, readings.values()):
        raise ValueError(f"{quoted(text)} is not a number.")
    if "," in text:  # Software writes 1.234 whatever the locale, but "1,234" was written for people, who differ.
        decimal.presumed = None
    return decimal.pick(text, readings)


def _read_bool(text: str) -> bool:
    if (word := text.lower()) not in _TRUE + _FALSE:
        raise ValueError(f"{quoted(text)} is not true or false.")
    return word in _TRUE


decimal_convention = partial(Convention, "Give --decimal point or --decimal comma.", presumed=POINT)
