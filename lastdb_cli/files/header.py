"""Where a table starts and what separates its cells. Each separator is tried on each line, for the schema's names."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from lastdb_cli.files.columns import Columns
from lastdb_cli.files.csv_export import TYPES_COLUMN

_SEARCHED_LINES = 200
_EXCEL_SEPARATOR = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
# A number, a date or a time in figures, or a name=value pair. Rows have these, and headers seldom do.
_VALUE = re.compile(r"\s*[-+\[]?\d[\d\WTZ]*$|.*\w=[\w\"]")
# What a drawn table has besides its rows: rules, and a count.
FRAME = re.compile(r"(?=.{0,3}[-=─═]{2})[-=\s+|:\u2500-\u257f]*$|\(?\d+ rows?( in set.*|\))\s*$")


class Header(NamedTuple):
    lines_above: int
    last_line: int  # The same as `lines_above` when the user gave the names.
    names: list[str]
    delimiter: str
    spaced: bool  # A space follows each separator, and is no part of the cell.
    aligned: bool  # Spaces pad the cells on either side.


def has_values(cells: list[str]) -> bool:
    return any(map(_VALUE.match, cells))


def header_names(cells: list[str], delimiter: str, columns: Columns) -> list[str]:
    """Without the mark that makes a header a comment: "#", or the "#Fields:" of servers' logs."""
    if (first := cells[0].lstrip("\ufeff")).lower() in ("#fields", "#fields:") or first + delimiter == "# ":
        return cells[1:]
    return [first if first in columns.known else re.sub(r'^#+\s*"?([^#\s].*?)"?$', r"\1", first), *cells[1:]]


def find_header(head: str, columns: Columns, given: str | None) -> Header | None:
    """`given` has the names of a table with no header, which starts at the first row that has as many cells."""
    lines, delimiters = list(islice(io.StringIO(head, newline=""), _SEARCHED_LINES)), ",;\t|│ "
    if lines and (declared := _EXCEL_SEPARATOR.fullmatch(lines[0])):
        delimiters, lines[0] = declared[1], "\n"
    elif lines and TYPES_COLUMN in lines[0]:
        del lines[1:]  # An export starts with its header, whatever its cells contain.
    found = [one for mark in delimiters for one in _candidates(lines, mark, columns, given.split(",") if given else [])]
    header = max(found, key=lambda candidate: candidate[0])[1] if found else None
    if header and not given and columns.known.isdisjoint(map(columns.field_for, header.names)):
        is_prose = len(header.names) == 1 and re.search(r"^#|\s[\d.]+\s*$", lines[header.lines_above])
        return None if is_prose or has_values(header.names) else header
    return header


def _candidates(lines: list[str], mark: str, columns: Columns, given: list[str]) -> Iterator[tuple[list[int], Header]]:
    """Each row that could be the header, with its merits, the weightiest first."""
    rows = []
    for start, text in enumerate(lines):
        with suppress(csv.Error):  # Each line is tried afresh, so that a quote in a title hides nothing.
            reader = csv.reader(lines[start:], delimiter=mark, skipinitialspace=True)
            if not FRAME.match(text) and (filled := sum(map(bool, map(str.strip, cells := next(reader))))):
                rows.append((start, start + reader.line_num, cells, filled))
    for index, (start, end, cells, filled) in enumerate(rows):
        fields = list(map(columns.field_for, names := given or header_names(cells, mark, columns)))
        fits = len(names) in [len(row[2]) for row in ([rows[index]] if given else rows[index + 1 : index + 5])]
        is_data = not given and index > 0 and filled <= rows[index - 1][3] and has_values(names)
        # Any prose splits at spaces, so they separate cells only where that gives the key and fits the rows.
        if not is_data and (mark != " " or (fits and filled > 1 and columns.are_named(fields))):
            merits = [not columns.missing_keys(fields), bool(columns.known & {*fields}), not columns.unknown(fields)]
            spaced = mark == " " or all(text.count(mark + " ") >= len(cells) - 1 > 0 for text in lines[start : end + 1])
            aligned = mark in "|│" and (f" {mark}" in lines[start] or any(map(FRAME.match, lines[end : end + 1])))
            header = Header(start, start if given else end, names, mark, spaced, aligned)
            yield [*merits, fits and len(names) > 1, -start, mark != " ", filled], header
