"""CSV that is safe in a spreadsheet and reads back to the same rows, in the form that docs/files.md describes."""

import codecs
import csv
import re
import tempfile
from collections.abc import Iterable
from functools import partial
from typing import Any, BinaryIO

import msgspec

from lastdb_cli.files.batches import Row
from lastdb_cli.files.json_rows import parse_json
from node.values import limits
from node.wire.schemas import EXPORT_FIELDS, SchemaInfo

TYPES_COLUMN = "_lastdb_types"  # It says what cells cannot: which are not text, and what an empty one means.
# Every row would repeat these, so they go unsaid.
_USUAL_TYPES = {"_key": "json", "_expires_at": "null"}
# A spreadsheet runs what starts like a formula. An apostrophe prevents that, so it needs a guard too.
_guard = partial(re.compile(r"\A(?=['\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20])").sub, "'")
_decode_types = msgspec.json.Decoder(dict[str, str | tuple[Any]]).decode


def write_csv(rows: Iterable[Row], schema: SchemaInfo, out: BinaryIO) -> None:
    keys = filter(None, (schema.key.hash_field, schema.key.range_field))
    fields = dict.fromkeys(filter(_can_head_a_column, [*keys, *schema.fields]))
    with tempfile.SpooledTemporaryFile(limits.ROW_BYTES) as spool:
        if schema.any_fields:  # The header depends on the last row, so the rows wait on disk.
            for row in rows:
                for field in row:
                    if field not in fields and len(fields) < limits.SCHEMA_FIELDS and _can_head_a_column(field):
                        fields[field] = None
                spool.write(msgspec.json.encode(row) + b"\n")
            spool.seek(0)
            rows = map(msgspec.json.decode, spool)
        columns = dict.fromkeys([*fields, *EXPORT_FIELDS], "")
        # Excel needs the byte-order mark to read UTF-8. The quotes keep a spreadsheet that also splits at
        # semicolons from finding a formula inside a cell.
        writer = csv.writer(codecs.getwriter("utf-8-sig")(out), quoting=csv.QUOTE_ALL)
        writer.writerow([*map(_guard, columns), TYPES_COLUMN])
        writer.writerows(_to_cells(row, columns) for row in rows)


def _can_head_a_column(field: str) -> bool:
    reserved = field in EXPORT_FIELDS or field == TYPES_COLUMN
    return not reserved and bool(field.strip()) and len(field) <= limits.NAME_CHARS and field.isprintable()


def _to_cells(row: Row, empty_cells: dict[str, str]) -> list[str]:
    cells, types = empty_cells.copy(), dict[str, Any]()
    for field, value in row.items():
        if field not in cells:
            types[field] = [value]
        elif value is None:
            types[field] = "null"
        elif not isinstance(value, str):
            cells[field], types[field] = msgspec.json.encode(value).decode(), "json"
        elif value:
            cells[field] = _guard(value)
        else:
            types[field] = "text"
    unusual = {field: kind for field, kind in types.items() if _USUAL_TYPES.get(field) != kind}
    return [*cells.values(), msgspec.json.encode(unusual).decode() if unusual else ""]


def restore_row(cells: Row) -> Row:
    try:
        types = _USUAL_TYPES | _decode_types(cells.pop(TYPES_COLUMN) or "{}")
    except (msgspec.DecodeError, RecursionError):
        raise ValueError(f"{TYPES_COLUMN} is not as export wrote it.") from None
    row = {field: kind[0] for field, kind in types.items() if isinstance(kind, tuple)}
    for field, cell in cells.items():
        kind = types.get(field)
        if not cell and kind in ("null", "text"):
            row[field] = None if kind == "null" else ""
        elif cell and kind == "json":  # A spreadsheet saves its bools in capitals.
            row[field] = parse_json(cell.lower() if cell in ("TRUE", "FALSE") else cell)
        elif cell:
            row[field] = cell.removeprefix("'")
    return row
