"""Rows from a file in any format that `import` reads. The content tells the format, never the name."""

import io
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from lastdb_cli.files import dates, json_rows
from lastdb_cli.files.batches import Batch, Row, blocks
from lastdb_cli.files.cells import cell_reader, decimal_convention
from lastdb_cli.files.columns import Columns
from lastdb_cli.files.conventions import convert
from lastdb_cli.files.csv_rows import Table
from lastdb_cli.files.header import find_header
from node.errors import Invalid
from node.values.text import MARK_UNDECODABLE, UTF_8, Text
from node.wire.policy import Settings
from node.wire.schemas import SchemaInfo


class ReadOptions(NamedTuple):
    tz: str | None = None
    time_format: str | None = None
    dst: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    columns: str | None = None
    constants: Row = {}
    policy: Settings = Settings()


class BadLine(NamedTuple):
    line: int
    message: str


def read_batches(text: Text, name: str, schema: SchemaInfo, options: ReadOptions, notes: set[str]) -> Iterator[Batch]:
    """A fault of the whole file raises Invalid or TooLarge. What the user should hear about it is added to `notes`."""
    ages = [field for field in (schema.time_field, options.policy.age_field) if field]
    dated = dict.fromkeys(filter(None, [*ages, options.policy.expires_field]))
    if not dated and (options.tz or options.time_format):
        hint = "Leave them out, create the schema with --time-field, or first set a policy that goes by a field."
        raise Invalid(f"--tz and --time-format apply to a time field, and {schema.label} has none.", hint)
    columns, decimal = Columns(schema, dated, options.constants), decimal_convention(options.decimal)
    spellings = dates.Spellings(options.tz, options.time_format, options.dst, notes)
    head = text.buffer.peek().decode(text.encoding, MARK_UNDECODABLE)
    if json_rows.JSON_START.match(head) or not head.strip():
        batches = json_rows.read_batches(text, head, name, columns)
        types = {field: str(kind) for field, kind in schema.field_types.items() if kind in ("number", "bool")}
    elif header := find_header(head, columns, options.columns):
        batches = (table := Table(name, header, columns)).batches(text, notes)
        types = {} if table.is_export else {**schema.field_types, "_key": "json"}
        # Where the comma is the decimal mark, spreadsheets separate cells with something else.
        decimal.presumed = decimal.presumed if header.delimiter == "," else None
    else:
        hint = "If it is a table, name its columns with --columns, like --columns time,value."
        raise Invalid(f"{name} has no header: no line near its top names the fields of {schema.label}.", hint)

    def complete(batch: Batch) -> Batch:
        for field, value in options.constants.items():
            batch.set_column(field, [value] * len(batch.lines))
        notes.update(filter(None, (dates.join_date_and_clock(batch, field) for field in ages)))
        return batch

    readers = [cell_reader(field, kind, decimal) for field, kind in types.items() if field not in options.constants]
    readers += [dates.time_reader(f, spellings, is_key=f == schema.time_field, is_age=f in ages) for f in dated]
    return convert(map(complete, batches), name, readers)


def read_json_lines(source: BinaryIO) -> Iterator[tuple[int, Row | BadLine]]:
    """UTF-8 JSON Lines: each row, or why its line is bad, as soon as the line arrives."""
    text = io.TextIOWrapper(source, UTF_8, MARK_UNDECODABLE, newline="\n")
    for [number], [line] in (block for block in blocks(text, "Standard input", size=0) if block[1][0].strip()):
        try:
            yield number, json_rows.parse_row(line)
        except ValueError as error:
            yield number, BadLine(number, str(error))
