"""Lines of bounded length, and what a reader makes of each: a row or a reason."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TextIO

from node.errors import TooLarge
from node.values import limits
from node.values.text import UNDECODABLE

# Quotes and escapes make a row longer in a file than in the store.
RECORD_CHARS = 4 * limits.ROW_BYTES
TOO_LONG = f"It is longer than a row may be ({limits.ROW_BYTES >> 20} MiB)."
NOT_TEXT = "It has bytes that do not decode. Save it as UTF-8, or use `lastdb import --encoding`."
_SKIPPED_CHARS = 64 * limits.ROW_BYTES


@dataclass(frozen=True)
class BadLine:
    line: int
    message: str


Row = dict[str, Any]
Rows = Iterator[tuple[int, Row | BadLine]]


class Lines:
    """Feeds a parser. After each record the parser takes any `fault`, and sets `record_chars` to 0."""

    def __init__(self, text: TextIO, name: str) -> None:
        self._read_line = partial(text.readline, RECORD_CHARS)
        self._name = name
        self._record_start = 0
        self.record_chars = 0
        self.fault: str | None = None

    def __iter__(self) -> Iterator[str]:
        for number, line in enumerate(iter(self._read_line, ""), 1):
            if not self.record_chars:
                self._record_start = number
            self.record_chars += len(line)
            if self.record_chars >= RECORD_CHARS:
                self._skip_record(line, number)
                line = "\n"
            elif UNDECODABLE in line:
                self.fault = NOT_TEXT
            yield line

    def take_fault(self) -> str | None:
        fault, self.fault = self.fault, None
        return fault

    def _skip_record(self, piece: str, number: int) -> None:
        while piece and not piece.endswith(("\n", "\r")) and self.record_chars < _SKIPPED_CHARS:
            piece = self._read_line()
            self.record_chars += len(piece)
        # Inside a quoted cell, or in a line without end, there is no telling where the next row starts.
        if number != self._record_start or self.record_chars >= _SKIPPED_CHARS:
            raise TooLarge(
                f"{self._name}, line {self._record_start}: {TOO_LONG} The rest was not read.",
                "Look there for a quote that is not closed, or for missing line ends.",
            )
        self.fault = TOO_LONG
