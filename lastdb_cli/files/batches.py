"""A file is read a block of lines at a time, and each block's rows a column at a time, so that loops run in C."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, repeat
from typing import Any, NamedTuple, TextIO

from node.errors import TooLarge
from node.values import limits
from node.values.text import UNDECODABLE

Row = dict[str, Any]
Blocks = Iterator[tuple[Sequence[int], list[str]]]  # The lines on which some records start, and their texts.

BLOCK_CHARS = 100_000
RECORD_CHARS = 4 * limits.ROW_BYTES  # Quotes and escapes make a row longer in a file than in the store.
_SKIPPED_CHARS = 64 * limits.ROW_BYTES
TOO_LONG = f"It is longer than a row may be ({limits.ROW_BYTES >> 20} MiB)."
COLOUR_CODE = re.compile(r"\x1b\[[\d;]*[mK]")
# Characters that no valid text has. Each stands in a line for what was wrong with it.
OVERLONG, ZEROED = "\udcfe", "\udcfd"
_FAULTS = {
    UNDECODABLE: "It has bytes that do not decode. Save it as UTF-8, or use `lastdb import --encoding`.",
    OVERLONG: TOO_LONG,
    ZEROED: "It is damaged by a run of NUL bytes, such as a power cut leaves.",
}


class Noted(NamedTuple):
    """A value, with something that the user should hear about it."""

    value: Any
    remark: str


@dataclass
class Batch:
    """Rows and their line numbers. Rows that share their fields are in `columns`, and others in `mixed`."""

    lines: Sequence[int]
    columns: dict[str, Sequence[Any]]
    mixed: Sequence[Row] = ()
    bad: dict[int, str] = field(default_factory=dict)
    remarks: set[tuple[int, str]] = field(default_factory=set)

    def attempt(self, line: int, read: Callable[[Any], Any], item: Any, label: str = "") -> Any:
        """`read` returns a value, perhaps Noted, or raises ValueError with a sentence for the user."""
        try:
            if type(value := read(item)) is not Noted:
                return value
            self.remarks.add((line, label + value.remark))
            return value.value
        except ValueError as error:
            self.bad.setdefault(line, f"{label}{error}")

    def parse_rows(self, parse: Callable[[Any], Any], items: Iterable[Any]) -> "Batch":
        self.columns, self.mixed = {}, list(map(self.attempt, self.lines, repeat(parse), items))
        return self.without_bad_rows()

    def rows(self) -> Sequence[Row]:
        return self.mixed or [dict(zip(self.columns, row)) for row in zip(*self.columns.values())]  # noqa: B905

    def column(self, name: str) -> Sequence[Any]:
        return self.columns.get(name) or [row.get(name) for row in self.mixed] or [None] * len(self.lines)

    def set_column(self, name: str, values: Sequence[Any]) -> None:
        if not self.mixed:
            self.columns[name] = values
        for row, value in zip(self.mixed, values, strict=False):
            if value is not None or name in row:
                row[name] = value

    def without_bad_rows(self) -> "Batch":
        if self.bad:
            good = [line not in self.bad for line in self.lines]
            self.lines, self.mixed = list(compress(self.lines, good)), list(compress(self.mixed, good))
            self.columns = {name: list(compress(values, good)) for name, values in self.columns.items()}
        return self


def find_fault(text: str) -> str | None:
    return next((message for mark, message in _FAULTS.items() if mark in text), None)


def runs_on(name: str, line: int) -> TooLarge:
    hint = "Look there for a quote or a bracket that is not closed, or for missing line ends."
    return TooLarge(f"{name}, line {line}: {TOO_LONG} The rest was not read.", hint)


def blocks(text: TextIO, name: str, first: int = 1, size: int = BLOCK_CHARS, verbatim: bool = False) -> Blocks:
    """With a `size` of 0, each line is given as soon as it arrives."""
    while block := (start := text.read(size)) + (piece := text.readline(RECORD_CHARS)):
        # The last piece may be long and has no line end inside it, so only its start goes through the splitting.
        lines, skipped = io.StringIO(start + piece[:1], newline="").readlines(), 0
        lines[-1] += piece[1:]
        while len(piece) == RECORD_CHARS and not piece.endswith(("\n", "\r")):
            lines[-1], piece, skipped = OVERLONG + "\n", text.readline(RECORD_CHARS), skipped + RECORD_CHARS
            if skipped >= _SKIPPED_CHARS:
                raise runs_on(name, first + len(lines) - 1)
        if ("\0" in block or "\ufeff" in block) and not verbatim:  # Joined files each bring a byte-order mark.
            lines = [ZEROED + "\n" if "\0\0\0\0" in line else line.lstrip("\ufeff") for line in lines]
        yield range(first, first + len(lines)), lines
        first += len(lines)
