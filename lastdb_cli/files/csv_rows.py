"""Rows of text from the lines below a table's header."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import TextIO

from lastdb_cli.files.batches import BLOCK_CHARS, RECORD_CHARS, TOO_LONG, Batch, blocks, find_fault, runs_on
from lastdb_cli.files.cells import MISSING
from lastdb_cli.files.columns import Columns
from lastdb_cli.files.csv_export import TYPES_COLUMN, restore_row
from lastdb_cli.files.header import FRAME, GAP, Header, has_values, header_names, mark_gaps
from node.errors import Invalid

csv.field_size_limit(3 * RECORD_CHARS)
_ROWS_OF_UNITS = 3
_FURTHER_HEADER, _REPEATED_HEADER = "a further header names the rows below it", "a repeated header was skipped"
_TIME = re.compile(r"\d\D+\d|\d{6}|(19|20)\d\d")  # Loosely: a time has more figures than a name or a unit has.
_ODD_STARTS = "# -("  # of a comment, a rule or a count of rows


class Table:
    def __init__(self, name: str, header: Header, columns: Columns) -> None:
        self._name, self._header, self._columns = name, header, columns
        self.is_export = TYPES_COLUMN in header.names
        # For speed, a line of the right width is examined only after a gap, or if it has one of these cells.
        cues = {name for name in header.names if columns.field_for(name) in columns.keys} | {*header.names[:1]} - {""}
        cues |= {*columns.keys, ""} if header.aligned else {*columns.keys}
        self._cues = {case(cue) for cue in cues for case in (str, str.lower, str.upper, str.title)}

    def _use_header(self, line: int, names: list[str], gap: str) -> None:
        self._fields = [name.removeprefix("'") if self.is_export else self._columns.field_for(name) for name in names]
        self._units_end, self._row_above = line + _ROWS_OF_UNITS, list[str]()
        self._gap = gap or " "  # The latest rule since the last row, or " " for only blank lines or a header.
        where = f"{self._name}, line {line}," if line else "--columns"
        self._columns.check_keys(self._fields, where, "A file with no header takes --columns.")
        self._columns.check_names([field for field in self._fields if field != TYPES_COLUMN], where)

    def batches(self, text: TextIO, notes: set[str]) -> Iterator[Batch]:
        top, mark = [text.readline(RECORD_CHARS) for _ in range(self._header.last_line)], self._header.delimiter
        if fault := TOO_LONG if RECORD_CHARS in map(len, top) else find_fault("".join(self._header.names)):
            raise Invalid(f"{self._name}, line {len(top)}: The header cannot be read.", fault)
        if any(line.strip() and not FRAME.match(line) for line in top[: self._header.lines_above]):
            notes.add(f"what stands above line {self._header.lines_above + 1} was skipped")
        self._use_header(len(top), self._header.names, "".join(top[-2:-1]).strip())
        for starts, records, bad in self._records(text):
            lines, rows, remarks = list[int](), list[list[str]](), set[tuple[int, str]]()
            width, has_no_cue = len(self._fields), self._cues.isdisjoint
            is_even = not self._gap and set(map(len, records)) == {width} and has_no_cue(chain.from_iterable(records))
            if is_even and all(cell[:1] not in _ODD_STARTS for cell in set(map(itemgetter(0), records))):
                lines, rows, self._row_above, records = starts[:-1], records, records[-1], []
            for line, cells in zip(starts, records, strict=False):
                if len(cells) != width or cells[0][:1] in _ODD_STARTS or not has_no_cue(cells) or self._gap:
                    if not (filled := "".join(cells).strip()) or FRAME.match(mark.join(cells)):
                        self._gap = filled or self._gap or ("" if line in bad else " ")
                        continue
                    names = header_names(cells[cells[0] + mark == "# " and len(cells) > 1 :], self._columns)
                    if (kind := self._kind_of(line, cells, names)) == _FURTHER_HEADER:
                        yield self._batch(lines, rows, {}, set())
                        lines, rows, width = [], [], len(names)
                    if kind in (_FURTHER_HEADER, _REPEATED_HEADER):
                        self._use_header(line, names, self._gap)
                    if kind:
                        remarks.add((line, kind))
                        continue
                    if any(self._fields[len(cells) :]) or "".join(cells[width:]).strip():
                        advice = "Is it cut short, or does a cell without quotes contain the separator?"
                        bad[line] = f"The header has {width} columns, and it has {len(cells)}. {advice}"
                        continue
                    self._gap, cells = "", (cells + [""] * width)[:width]
                lines.append(line)
                rows.append(cells)
                self._row_above = cells
            yield self._batch(lines, rows, bad, remarks)

    def _batch(self, lines: list[int], rows: list[list[str]], bad: dict[int, str], said: set[tuple[int, str]]) -> Batch:
        columns = list(zip(self._fields, zip(*rows, strict=True), strict=False))
        for number, (field, cells) in enumerate(columns, 1):
            filled = () if field else (line for line, cell in zip(lines, cells, strict=True) if cell.strip())
            bad |= dict.fromkeys(filled, f"Column {number} has a value but no name in the header.")
        batch = Batch(lines, {field: cells for field, cells in columns if field}, (), bad, said)
        return batch.parse_rows(restore_row, batch.rows()) if self.is_export else batch

    def _kind_of(self, line: int, cells: list[str], names: list[str]) -> str | None:
        """What to tell the user of a line that is not a row. `names` is how it would read as a header."""
        if self.is_export:
            return _FURTHER_HEADER if cells[-1] == TYPES_COLUMN else None
        if (fields := list(map(self._columns.field_for, names))) == self._fields:
            return _REPEATED_HEADER
        keys, row = self._columns.keys, dict(zip(self._fields, cells, strict=False))
        if (time := row.get(self._columns.schema.time_field or " ")) is None:
            blanks = " -[]" if "number" in self._columns.schema.field_types.values() else " "
            lacks_key, has_data = not all(row.get(key, "").strip(blanks) for key in keys), has_values(names)
        else:
            lacks_key, has_data = not _TIME.search(time), has_values(list(filter(_TIME.search, names)))
        fits, is_marked = len(names) == len(self._fields), cells[0].startswith("#")
        if is_marked and (lacks_key or not fits) and (has_data or self._columns.missing_keys(fields) or not keys):
            return "a comment was skipped"
        if self._header.aligned and fits and _is_part_of_a_row(cells, self._row_above, [*map(row.get, keys)]):
            cause = "is no whole row: it has no key, or the table has cells of several lines or leaves rows out"
            raise Invalid(f"{self._name}, line {line}, {cause}.", "Export the table as CSV or JSON.")
        if not has_data and self._header.lines_above < self._header.last_line:  # With --columns, no line is a header.
            shared, names_keys = len({*fields} & {*self._fields} - {""}), not self._columns.missing_keys(fields)
            if names_keys and (shared > 1 or (shared and keys and (lacks_key or is_marked or not fits))):
                return _FURTHER_HEADER
            if fits and ((shared and keys and names_keys) or _starts_anew(names, self._row_above, self._gap)):
                hint = "Split the file there. If it is a row, remove the header and name the columns with --columns."
                raise Invalid(f"{self._name}, line {line}, may be a second header or a row.", hint)
        is_heading = (lacks_key or self._gap.endswith("┐")) and not self._row_above  # A box's heading ends at a rule.
        return (
            "a row of units was skipped" if is_heading and line <= self._units_end and not has_values(cells) else None
        )

    def _records(self, text: TextIO) -> Iterator[tuple[list[int], list[list[str]], dict[int, str]]]:
        """For each block, the lines on which its records start, their cells, and the faults of those left empty."""
        header, carried, first = self._header, list[str](), self._header.last_line + 1
        mark, is_plain = header.delimiter, header.delimiter == GAP or (header.aligned and header.delimiter in "|│")
        for _, more in chain(blocks(text, self._name, first, verbatim=self.is_export), [((), [])]):
            block = "".join(lines := carried + mark_gaps(more, mark))
            is_plain = is_plain or (mark in "\t|" and '"' in block and self._is_plain(lines, len(block) >= BLOCK_CHARS))
            quote = None if is_plain else '"'
            reader = csv.reader(lines, delimiter=mark, quotechar=quote, skipinitialspace=header.spaced, strict=True)
            starts, records, bad = [first], list[list[str]](), {}
            while reader.line_num < len(lines):
                try:
                    for cells in reader:
                        records.append(cells)
                        starts.append(first + reader.line_num)
                except csv.Error as error:
                    if not more or reader.line_num < len(lines):  # Otherwise the cell may go on in the next block.
                        start, end = starts[-1], first + reader.line_num - 1
                        lost = f" Lines {start} to {end} were left out." if end > start else ""
                        bad[start] = f"A quote is out of place or not closed ({error}).{lost}"
                        records.append([])
                        starts.append(end + 1)
            carried, first = lines[starts[-1] - first :], starts[-1]
            if sum(len(line) + 6 for line in carried[:-1]) > RECORD_CHARS:  # Short lines cost memory too.
                raise runs_on(self._name, first)
            for index, cells in enumerate(records if header.aligned or find_fault(block) else ()):
                if fault := find_fault("".join(cells)):
                    bad[starts[index]] = fault
                records[index] = [] if fault else list(map(str.strip, cells)) if header.aligned else cells
            yield starts, records, bad

    def _is_plain(self, lines: list[str], may_end_in_a_cell: bool) -> bool:
        """Databases write tabs and bars with no quoting. Then a line with a stray quote has all its cells.

        In a quoted table, at most one of the two lines that start and end a cell of several lines has them all.
        """
        mark, cut, separators = self._header.delimiter, len(lines) - may_end_in_a_cell, len(self._fields) - 1
        quoted_cell = re.compile(rf'(?<![^{mark}])"(?:[^"{mark}]|"")*+"(?![^{mark}\r\n])')
        whole = [line.count(mark) == separators for line in lines[:cut] if '"' in quoted_cell.sub("", line)]
        return 2 * sum(whole) > len(whole) and all(line.count(mark) == separators for line in lines[cut:])


def _is_part_of_a_row(cells: list[str], above: list[str], keys: list[str | None]) -> bool:
    """Shells put the rest of a cell on a line with no key, or below a + or ↵, and dots for rows that they leave out."""
    goes_on = all(cell in ("", "·") or upper.endswith(("+", "↵")) for cell, upper in zip(cells, above, strict=False))
    return bool(above) and (goes_on or {*keys} == {""})


def _starts_anew(names: list[str], above: list[str], gap: str) -> bool:
    """A line opens a box or follows a count of rows, or after a gap it has words where the row above has values."""
    words = [name.strip() for name, upper in zip(names, above, strict=False) if has_values([upper])]
    has_words = words and all(words) and not any(map(MISSING.fullmatch, words))
    return bool(above and (gap.endswith(("┐", ")")) or (gap and has_words)))
