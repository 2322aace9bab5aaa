"""Where a table starts, and what separates its cells.

csv.Sniffer is misled by titles and decimal commas. The schema says which names to expect, so each
separator is tried, and the one that reveals them wins.
"""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from lastdb_cli.files.columns import Columns
from lastdb_cli.files.csv_export import TYPES_COLUMN

_DELIMITERS = ",;\t|"
_SEARCHED_LINES = 100
_EXCEL_SEPARATOR = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    line: int
    last_line: int
    names: list[str]
    delimiter: str
    # Whether a space follows each separator, and so is no part of the cells.
    spaced: bool


def find_header(head: str, columns: Columns) -> Header | None:
    """None when the text has no cells."""
    lines = list(islice(io.StringIO(head, newline=""), _SEARCHED_LINES))
    delimiters = _DELIMITERS
    if lines and (declared := _EXCEL_SEPARATOR.fullmatch(lines[0])):
        delimiters, lines[0] = declared[1], "\n"
    elif lines and TYPES_COLUMN in lines[0]:
        # An export starts with its header, whatever its cells contain.
        del lines[1:]
    best = [
        max(candidates, key=lambda candidate: candidate[0])
        for delimiter in delimiters
        if (candidates := list(_candidates(lines, delimiter, columns)))
    ]
    return max(best, key=lambda candidate: candidate[:2])[2] if best else None


def _candidates(
    lines: list[str], delimiter: str, columns: Columns
) -> Iterator[tuple[tuple[bool, ...], tuple[float, int], Header]]:
    """Each row that could be the header, with how much it looks like one and how well the rest fits it."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):
        rows.extend((reader.line_num, cells) for cells in reader)
    line, widest_above, is_first = 1, 0, True
    for index, (last_line, names) in enumerate(rows):
        filled = sum(1 for name in names if name.strip())
        # A title is narrower than the header, or set off by an empty row. Other rows may be data.
        if filled > widest_above:
            fields = [columns.field_for(name) for name in names]
            widths = [len(cells) for _, cells in rows[index + 1 :] if cells]
            fit = widths.count(len(names)) / len(widths) if widths else float(is_first)
            likeness = (
                not columns.missing_keys(fields),
                not columns.known.isdisjoint(fields),
                not columns.unknown(fields),
                filled > 1 and (is_first or fit > 0.5),
            )
            spaced = all(text.count(delimiter + " ") >= len(names) - 1 > 0 for text in lines[line - 1 : last_line + 1])
            yield likeness, (fit, filled), Header(line, last_line, names, delimiter, spaced)
        line, widest_above = last_line + 1, max(widest_above, filled) if filled else 0
        is_first = is_first and not filled
