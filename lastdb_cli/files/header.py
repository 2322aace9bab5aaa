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

GAP = "\x1f"  # Stands for two or more spaces, which separate the columns of a table that has no rules between them.
_SEARCHED_LINES, _SEARCHED_COMMENTS = 200, 2000
# A number, a date in figures, a time of day, or a name=value pair. Rows have these, and headers seldom do.
_VALUE = re.compile(r"\s*[-+\[]?\d[\d\WTZ]*$|.{0,200}(\w=[\w\"]|\d:\d\d:\d\d)")
# What a drawn table has besides its rows: rules, and a count.
FRAME = re.compile(r"(?=.{0,3}[-=─═]{2})[-=\s+|:,;\u2500-\u257f]*$|\(?\d+ rows?( in set.*|( affected)?\))\s*$")


class Header(NamedTuple):
    lines_above: int
    last_line: int  # The same as `lines_above` when the user gave the names.
    names: list[str]
    delimiter: str
    spaced: bool  # A space follows each separator, and is no part of the cell.
    aligned: bool  # Spaces pad the cells on either side.


def has_values(cells: list[str]) -> bool:
    return any(map(_VALUE.match, cells))


def mark_gaps(lines: list[str], delimiter: str) -> list[str]:
    return [re.sub("  +", GAP, line.strip()) + "\n" for line in lines] if delimiter == GAP else lines


def header_names(cells: list[str], columns: Columns) -> list[str]:
    """Without the mark that makes a header a comment: "#", or the "#Fields:" of servers' logs."""
    if marked := re.match(r"#fields:?(\s|$)", cells[0], re.IGNORECASE):
        return cells[0][marked.end() :].split() + cells[1:]
    first = cells[0] if cells[0] in columns.known else re.sub(r'^#+\s*"?([^#\s].*?)"?$', r"\1", cells[0])
    return [first, *cells[1:]]


def find_header(head: str, columns: Columns, given: list[str]) -> Header | None:
    """`given` has the names of a table with no header, which starts at the first row that has as many cells."""
    lines, marks = list(islice(io.StringIO(head, newline=""), _SEARCHED_COMMENTS)), f",;\t|│{GAP} "
    del lines[1 if TYPES_COLUMN in lines[0] else _SEARCHED_LINES + sum(line[0] == "#" for line in lines) :]
    found = [one for mark in marks for one in _candidates(mark_gaps(lines, mark), mark, columns, given)]
    return max(found, key=lambda candidate: candidate[0], default=([], None))[1]


def _candidates(lines: list[str], mark: str, columns: Columns, given: list[str]) -> Iterator[tuple[list[int], Header]]:
    """Each row that could be the header, with its merits, the weightiest first."""
    rows = []
    for start, text in enumerate(lines):
        with suppress(csv.Error):  # Each line is tried afresh, so that a quote in a title hides nothing.
            reader = csv.reader(lines[start:], delimiter=mark, skipinitialspace=True)
            if not FRAME.match(text) and (filled := sum(map(bool, map(str.strip, cells := next(reader))))):
                rows.append((start, start + reader.line_num, cells[cells[0] + mark == "# " :], filled))
    for index, (start, end, cells, filled) in enumerate(rows):
        fields, text = list(map(columns.field_for, names := given or header_names(cells, columns))), lines[start]
        below = rows[index : index + 1] if given else rows[index + 1 : index + 5]
        widths = [0 if lines[row[0]].startswith("#") else len(row[2]) for row in below]
        fits, is_named = len(names) in widths, not columns.known.isdisjoint(fields)
        is_data = not given and has_values(names) and (not is_named or (index > 0 and filled <= rows[index - 1][3]))
        # Any prose splits at spaces or is one column, so that counts only for a line with no other separator.
        is_loose, has_marks = mark in " " + GAP, re.search("[,;\t|]", text)
        is_ruled = any(map(FRAME.match, lines[end : end + 1]))
        is_even = {*widths} - {0} == {len(names)} or (is_ruled and mark == GAP)
        is_table = not is_loose or (is_named and not has_marks and filled > 1 and is_even)
        if not is_named:  # With no name to go by, a header must stand right above its rows, and not read as prose.
            is_table &= (fits and widths[0] > 0) or not below
            is_table &= len(names) > 1 or not (has_marks or re.search(r"^#|\s[\d.]+$", text.strip()))
        if is_table and not is_data and (fits or not given):
            merits = [not columns.missing_keys(fields), is_named, not columns.unknown(fields), fits and len(names) > 1]
            spaced = mark == " " or all(line.count(mark + " ") >= len(cells) - 1 > 0 for line in lines[start : end + 1])
            is_padded = f" {mark}" in text and (mark in "|│" or text.rfind(mark) == lines[: end + 1][-1].rfind(mark))
            header = Header(start, start if given else end, names, mark, spaced, is_padded or is_ruled)
            yield [*merits, not is_loose, -start, mark != " ", filled], header
            if all(merits):
                return
