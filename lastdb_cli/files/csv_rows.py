"""Rows of text from the lines below a table's header."""

import csv
from itertools import islice

from lastdb_cli.files.header import Header
from lastdb_cli.files.lines import RECORD_CHARS, BadLine, Lines, Row, Rows
from node.errors import Invalid

csv.field_size_limit(RECORD_CHARS)


def table_rows(lines: Lines, name: str, header: Header, fields: list[str]) -> Rows:
    """`fields` has a name for each column, or "" where the header has none."""
    source = iter(lines)
    for _ in islice(source, header.last_line):
        lines.record_chars = 0
    if fault := lines.take_fault():
        raise Invalid(f"{name}, line {header.line}: The header cannot be read.", fault)
    reader = csv.reader(source, delimiter=header.delimiter, skipinitialspace=header.spaced, strict=True)
    plain_width = len(fields) if all(fields) else None
    first_line = line = header.last_line + 1
    while True:
        try:
            for cells in reader:
                lines.record_chars = 0
                if lines.fault and (fault := lines.take_fault()):
                    yield line, BadLine(line, fault)
                elif len(cells) == plain_width and cells[0].strip():
                    yield line, dict(zip(fields, cells))  # noqa: B905 (the keyword halves the speed)
                elif any(map(str.strip, cells)):
                    yield line, _uneven_row(line, fields, cells, header.delimiter)
                line = first_line + reader.line_num
            return
        except csv.Error as error:
            lines.record_chars, lines.fault = 0, None
            last_line = header.last_line + reader.line_num
            lost = f" Lines {line} to {last_line} were left out." if last_line > line else ""
            yield line, BadLine(line, f"A quote is out of place or not closed ({error}).{lost}")
            line = last_line + 1


def _uneven_row(line: int, fields: list[str], cells: list[str], delimiter: str) -> Row | BadLine:
    """Columns without a name may come and go, as long as they are empty."""
    if any(fields[len(cells) :]):
        return BadLine(line, f"It ends after {len(cells)} of the header's {len(fields)} columns.")
    for index, cell in enumerate(cells):
        if cell.strip() and not (index < len(fields) and fields[index]):
            return BadLine(
                line,
                f"Column {index + 1} has a value but no name in the header. "
                f"Name it, or put quotes around a cell that contains {delimiter!r}.",
            )
    return {field: cell for field, cell in zip(fields, cells, strict=False) if field}
