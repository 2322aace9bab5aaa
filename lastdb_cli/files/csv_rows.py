"""Rows of text from the lines below a table's header."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
from typing import TextIO

from lastdb_cli.files.batches import BLOCK_CHARS, RECORD_CHARS, TOO_LONG, Batch, blocks, find_fault, runs_on
from lastdb_cli.files.columns import Columns
from lastdb_cli.files.csv_export import TYPES_COLUMN, restore_row, unguard
from lastdb_cli.files.header import FRAME, Header, has_values, header_names
from node.errors import Invalid

csv.field_size_limit(3 * RECORD_CHARS)
_ROWS_OF_UNITS = 3


class Table:
    def __init__(self, name: str, header: Header, columns: Columns) -> None:
        self._name, self._header, self._columns = name, header, columns
        self.is_export = TYPES_COLUMN in header.names
        self._use_header(header.last_line, header.names)
        keys = {*columns.keys, TYPES_COLUMN}
        keys |= {name for name, field in zip(header.names, self._fields, strict=True) if field in keys}
        # Only a row that has one of these cells is looked at as a further header.
        self._key_names = {case(key) for key in keys for case in (str, str.lower, str.upper, str.title)}

    def _use_header(self, line: int, names: list[str]) -> None:
        self._fields = list(map(unguard if self.is_export else self._columns.field_for, names))
        self._units_end, where = line + _ROWS_OF_UNITS, f"{self._name}, line {line}," if line else "--columns"
        self._columns.check_keys(self._fields, where, "A file with no header takes --columns.")
        self._columns.check_names([field for field in self._fields if field != TYPES_COLUMN], where)

    def batches(self, text: TextIO, notes: set[str]) -> Iterator[Batch]:
        top = [text.readline(RECORD_CHARS) for _ in range(self._header.last_line)]
        if fault := TOO_LONG if RECORD_CHARS in map(len, top) else find_fault("".join(self._fields)):
            raise Invalid(f"{self._name}, line {len(top)}: The header cannot be read.", fault)
        if any(line.strip() and not FRAME.match(line) for line in top[: self._header.lines_above]):
            notes.add(f"what stands above line {self._header.lines_above + 1} was skipped")
        for starts, records, bad in self._records(text):
            lines, rows, remarks = list[int](), list[list[str]](), set[tuple[int, str]]()
            width, names_no_key = len(self._fields), self._key_names.isdisjoint
            for line, cells in zip(starts, records, strict=False):
                if len(cells) != width or cells[0][:1] in "# -\ufeff" or not names_no_key(cells) or self._units_end:
                    if not "".join(cells).strip() or FRAME.match(self._header.delimiter.join(cells)):
                        continue
                    if (kind := self._kind_of(line, cells)) == "header":
                        yield self._batch(lines, rows, {}, {(line, "a further header names the rows below it")})
                        self._use_header(line, header_names(cells, self._header.delimiter, self._columns))
                        lines, rows, width = [], [], len(self._fields)
                    elif kind != "row":
                        remarks.add((line, f"{kind} was skipped"))
                    elif any(self._fields[len(cells) :]) or "".join(cells[width:]).strip():
                        advice = f"Is it cut short, or does a cell without quotes contain {self._header.delimiter!r}?"
                        bad[line] = f"The header has {width} columns, and it has {len(cells)}. {advice}"
                    if kind != "row" or line in bad:
                        continue
                    self._units_end, cells = 0, (cells + [""] * width)[:width]
                lines.append(line)
                rows.append(cells)
            yield self._batch(lines, rows, bad, remarks)

    def _batch(self, lines: list[int], rows: list[list[str]], bad: dict[int, str], said: set[tuple[int, str]]) -> Batch:
        columns = list(zip(self._fields, zip(*rows, strict=True), strict=False))
        for number, (field, cells) in enumerate(columns, 1):
            filled = () if field else (line for line, cell in zip(lines, cells, strict=True) if cell.strip())
            bad |= dict.fromkeys(filled, f"Column {number} has a value but no name in the header.")
        batch = Batch(lines, {field: cells for field, cells in columns if field}, (), bad, said)
        return batch.parse_rows(restore_row, batch.rows()) if self.is_export else batch

    def _kind_of(self, line: int, cells: list[str]) -> str:
        """What is not a row of data has words where its time should be, or lacks its key or its width."""
        if self.is_export:
            return "header" if cells[-1] == TYPES_COLUMN else "row"
        columns, row = self._columns, dict(zip(self._fields, cells, strict=False))
        time = row.get(columns.schema.time_field or " ")
        is_keyless = not all(row.get(key) for key in columns.keys) if time is None else not re.search(r"\b\d", time)
        fields = list(map(columns.field_for, names := header_names(cells, self._header.delimiter, columns)))
        is_misfit, is_marked = is_keyless or len(names) != len(self._fields), cells[0].startswith("#")
        if fields == self._fields:
            return "a repeated header"
        if self._header.lines_above < self._header.last_line and columns.are_named(fields) and not has_values(names):
            if is_misfit or is_marked or len({*fields} & {*self._fields}) > 1:
                return "header"
            if all(columns.field_for(row.get(key, "")) == key for key in columns.keys):
                hint = "Split the file there. If it is a row, remove the header and name the columns with --columns."
                raise Invalid(f"{self._name}, line {line}, may be a second header or a row.", hint)
        if is_keyless and line <= self._units_end and not is_marked and not has_values(cells):
            return "a row of units"
        return "a comment" if is_marked and is_misfit else "row"

    def _records(self, text: TextIO) -> Iterator[tuple[list[int], list[list[str]], dict[int, str]]]:
        """For each block, the lines on which its records start, their cells, and the faults of those left empty."""
        header, carried, first = self._header, list[str](), self._header.last_line + 1
        mark, is_plain = header.delimiter, header.aligned
        for _, more in chain(blocks(text, self._name, first, nul_is_text=self.is_export), [((), [])]):
            block = "".join(lines := carried + more)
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
                    start, end = starts[-1], first + reader.line_num - 1
                    lost = f" Lines {start} to {end} were left out." if end > start else ""
                    bad[start] = f"A quote is out of place or not closed ({error}).{lost}"
                    records.append([])
                    starts.append(end + 1)
            if more:  # The last record may go on in the next block, so it is read again there.
                del records[-1], starts[-1]
                bad.pop(starts[-1], None)
                carried, first = lines[starts[-1] - first :], starts[-1]
                if sum(len(line) + 6 for line in carried[:-1]) > RECORD_CHARS:  # Short lines cost memory too.
                    raise runs_on(self._name, first)
            for index, cells in enumerate(records if header.aligned or find_fault(block) else ()):
                if fault := find_fault("".join(cells)):
                    bad[starts[index]] = fault
                records[index] = [] if fault else list(map(str.strip, cells)) if header.aligned else cells
            yield starts, records, bad

    def _is_plain(self, lines: list[str], may_end_in_a_cell: bool) -> bool:
        """Databases write tabs and bars with no quoting. Then each line with a stray quote has all its cells."""
        mark, cut = self._header.delimiter, len(lines) - may_end_in_a_cell
        quoted_cell = re.compile(rf'(?<![^{mark}])"(?:[^"{mark}]|"")*+"(?![^{mark}\r\n])')
        stray = [line for line in lines[:cut] if '"' in quoted_cell.sub("", line)]
        return bool(stray) and all(line.count(mark) == len(self._fields) - 1 for line in stray + lines[cut:])
