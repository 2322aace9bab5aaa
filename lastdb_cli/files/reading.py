"""Rows from a file in any format that `import` reads. The content tells the format, never the name."""

import io
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import BinaryIO

from lastdb_cli.files import json_rows
from lastdb_cli.files.cells import cell_reader, decimal_convention
from lastdb_cli.files.columns import Columns
from lastdb_cli.files.conventions import Convention, Readers, convert
from lastdb_cli.files.csv_export import TYPES_COLUMN, restore_rows, unguard
from lastdb_cli.files.csv_rows import table_rows
from lastdb_cli.files.dates import TimeReader
from lastdb_cli.files.header import find_header
from lastdb_cli.files.lines import BadLine, Lines, Row, Rows
from node.errors import Invalid
from node.values.text import MARK_UNDECODABLE, Text, open_text, preview
from node.wire.schemas import EXPORT_FIELDS, SchemaInfo

__all__ = ["BadLine", "ReadOptions", "read_json_lines", "read_rows"]

_HELD_BACK_ROWS = 1_000
_EXPORT_FIELD_TYPES = dict.fromkeys(EXPORT_FIELDS, "string") | {"_key": "json"}


@dataclass(frozen=True)
class ReadOptions:
    constants: dict[str, str] = field(default_factory=dict)
    tz: str | None = None
    time_format: str | None = None
    dst: str | None = None
    decimal: str | None = None
    encoding: str | None = None


def read_rows(source: BinaryIO, name: str, schema: SchemaInfo, options: ReadOptions) -> Rows:
    """Each row or bad line, with its line number.

    A fault of the whole file raises Invalid or TooLarge: from this call when it is in the first rows,
    and otherwise from the iterator.
    """
    name = "Standard input" if name == "-" else name
    columns = Columns(schema, options.constants)
    constants = _read_constants(schema, columns, options)
    time_readers = _time_readers(schema, options)
    text = open_text(source, name, options.encoding)
    head = preview(text)
    # No more than the preview could contain, so that long rows do not fill memory.
    held_back = min(_HELD_BACK_ROWS, max(len(head.splitlines()), json_rows.count_rows(head)) + 1)

    cell_readers: Readers = {}
    if json_rows.is_document(head):
        rows = _with_keys_checked(json_rows.document_rows(text, name), held_back, columns, name)
    elif json_rows.is_json_lines(head):
        rows = _with_keys_checked(json_rows.line_rows(Lines(text, name)), held_back, columns, name)
    else:
        rows, cell_readers = _read_table(text, head, name, schema, columns, options)
    readers = {key: read for key, read in cell_readers.items() if key not in constants} | time_readers
    if readers or constants:
        rows = convert(rows, name, constants, readers, schema.time_field)
    return chain(list(islice(rows, held_back)), rows)


def read_json_lines(source: BinaryIO) -> Rows:
    """UTF-8 JSON Lines, each row as soon as its line arrives."""
    text = io.TextIOWrapper(source, "utf-8-sig", MARK_UNDECODABLE, newline="\n")
    try:
        yield from json_rows.line_rows(Lines(text, "Standard input"))
    finally:
        if not source.closed:
            text.detach()


def _with_keys_checked(rows: Rows, count: int, columns: Columns, name: str) -> Rows:
    """JSON has no header, so the names in its first rows stand for one."""
    first = list(islice(rows, count))
    if names := dict.fromkeys(key for _, row in first if isinstance(row, dict) for key in row):
        columns.check_keys(names, name)
    return chain(first, rows)


def _read_table(
    text: Text, head: str, name: str, schema: SchemaInfo, columns: Columns, options: ReadOptions
) -> tuple[Rows, Readers]:
    header = find_header(head, columns)
    if header is None:
        is_blank = len(content := text.read(len(head) + 1)) == len(head) and not content.strip()
        if is_blank:
            return iter(()), {}
        raise Invalid(f"{name} has no header near its top.", "Put the column names on its first line.")
    is_export = TYPES_COLUMN in header.names
    fields = [unguard(cell) if is_export else columns.field_for(cell) for cell in header.names]
    where = f"{name}, line {header.line},"
    columns.check_keys(fields, where)
    rows = table_rows(Lines(text, name), name, header, fields)
    columns.check_names([column for column in fields if column != TYPES_COLUMN], where)
    if is_export:
        return restore_rows(rows), {}
    # Where the comma is the decimal mark, spreadsheets separate cells with something else.
    decimal = decimal_convention(options.decimal, presume_point=header.delimiter == ",")
    return rows, _cell_readers(schema, fields, decimal)


def _cell_readers(schema: SchemaInfo, fields: Collection[str], decimal: Convention) -> Readers:
    types = {**schema.field_types, **_EXPORT_FIELD_TYPES}
    return {column: read for column in fields if (read := cell_reader(types.get(column), decimal))}


def _time_readers(schema: SchemaInfo, options: ReadOptions) -> Readers:
    reader = TimeReader(options.tz, options.time_format, options.dst)
    if schema.time_field is not None:
        return {schema.time_field: reader.read}
    if options.tz or options.time_format:
        raise Invalid(
            f"--tz and --time-format apply to a time field, and {schema.label} has none.",
            "Leave them out, or create the schema with --time-field.",
        )
    return {}


def _read_constants(schema: SchemaInfo, columns: Columns, options: ReadOptions) -> Row:
    fields = [columns.field_for(name) for name in options.constants]
    columns.check_names(fields, "--set")
    constants: Row = dict(zip(fields, options.constants.values(), strict=True))
    decimal = decimal_convention(options.decimal or "point", presume_point=True)
    for column, read in _cell_readers(schema, fields, decimal).items():
        try:
            constants[column] = read(constants[column])
        except ValueError as error:
            raise Invalid(f"--set {column}: {error}", "Give a value of the field's type.") from None
    return constants
