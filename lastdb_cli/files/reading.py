"""Rows from a file in any format that `import` reads. The content tells the format, never the name."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lastdb_cli.files import dates, json_rows
from lastdb_cli.files.batches import Batch, Row
from lastdb_cli.files.cells import cell_reader, convert, decimal_convention
from lastdb_cli.files.columns import Columns
from lastdb_cli.files.csv_rows import Table
from lastdb_cli.files.header import find_header
from node.errors import Invalid
from node.values.text import MARK_UNDECODABLE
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


def read_batches(text: Any, name: str, schema: SchemaInfo, options: ReadOptions, notes: set[str]) -> Iterator[Batch]:
    """`text` is from `open_text`. A fault of the whole file is raised, and what else matters goes in `notes`."""
    ages = [field for field in (schema.time_field, options.policy.age_field) if field]
    dated = dict.fromkeys(filter(None, [*ages, options.policy.expires_field]))
    if not dated and (options.tz or options.time_format):
        hint = "Leave them out, create the schema with --time-field, or first set a policy that goes by a field."
        raise Invalid(f"--tz and --time-format apply to a time field, and {schema.label} has none.", hint)
    columns, decimal = Columns(schema, dated, options.constants), decimal_convention(options.decimal)
    spellings = dates.Spellings(options.tz, options.time_format, options.dst, notes)
    head = text.buffer.peek().decode(text.encoding, MARK_UNDECODABLE)
    if json_rows.JSON_START.match(head):
        batches = json_rows.read_batches(text, head, name, columns)
        types = {field: str(kind) for field, kind in schema.field_types.items() if kind in ("number", "bool")}
    elif header := find_header(head, columns, options.columns.split(",") if options.columns else []):
        batches = (table := Table(name, header, columns)).batches(text, notes)
        types = {} if table.is_export else {**schema.field_types, "_key": "json"}
        # Where the comma is the decimal mark, spreadsheets separate cells with something else.
        decimal.presumed = decimal.presumed if header.delimiter == "," else None
    else:
        lacks = "row with as many cells as --columns" if options.columns else f"header with {schema.label}'s fields"
        raise Invalid(f"{name} has no {lacks}.", "If it is a table, name its columns, like --columns time,value.")

    def complete(batch: Batch) -> Batch:
        for field, value in options.constants.items():
            batch.set_column(field, [value] * len(batch.lines))
        notes.update(filter(None, (dates.join_date_and_clock(batch, field, field in ages) for field in dated)))
        return batch

    readers = [cell_reader(field, kind, decimal) for field, kind in types.items() if field not in options.constants]
    readers += [dates.time_reader(f, spellings, is_key=f == schema.time_field, is_age=f in ages) for f in dated]
    return convert(map(complete, batches), name, readers)
