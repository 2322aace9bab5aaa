"""Reading a file's rows with no node, for the tests of what is read."""

import io
from typing import NamedTuple

import pytest

from lastdb_cli.files.reading import ReadOptions, read_batches
from lastdb_cli.loading import parse_constants
from node.errors import Invalid
from node.values.text import open_text
from node.wire.schemas import KeyFields, SchemaInfo


class BadLine(NamedTuple):
    line: int
    message: str


def make_schema(hash_field=None, time_field=None, types=None, fields=(), closed=False):
    key = KeyFields(hash_field, time_field)
    return SchemaInfo(
        name="0" * 64,
        identity_hash="0" * 64,
        label="Metric",
        descriptive_name="Metric",
        owner_app_id=None,
        schema_type=key.layout,
        key=key,
        fields=[field for field in (hash_field, time_field, *(types or {}), *fields) if field],
        field_types=types or {},
        time_series=time_field is not None,
        any_fields=not closed,
    )


ANYTHING = make_schema()
KEYED = make_schema("id")
NUMBERS = make_schema("id", types={"n": "number"})
SERIES = make_schema(time_field="at")
METRIC = make_schema("host", "at", {"value": "number", "ok": "bool"}, ["note"], closed=True)


class Pipe(io.RawIOBase):
    """Cannot seek, and gives a few bytes at a time."""

    def __init__(self, data):
        self.data = io.BytesIO(data)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.data.readinto(memoryview(buffer)[:4093])


def batches(data, schema, notes=None, constants=(), encoding=None, **options):
    source = open_text(io.BufferedReader(Pipe(data.encode() if isinstance(data, str) else data)), "in.csv", encoding)
    options = ReadOptions(constants=parse_constants(list(constants), schema, None), **options)
    return read_batches(source, "in.csv", schema, options, set() if notes is None else notes)


def numbered(data, schema, **options):
    found = []
    for batch in batches(data, schema, **options):
        found += [*zip(batch.lines, batch.rows(), strict=True)]
        found += [(line, BadLine(line, message)) for line, message in batch.bad.items()]
    return sorted(found, key=lambda item: item[0])


def read(data, schema, **options):
    return [row for _, row in numbered(data, schema, **options)]


def refusal(data, schema, **options):
    with pytest.raises(Invalid) as caught:
        numbered(data, schema, **options)
    return f"{caught.value.message} {caught.value.hint}"


def times(*cells, **options):
    rows = read("at\n" + "".join(f'"{cell}"\n' for cell in cells), SERIES, **options)
    return [row if isinstance(row, BadLine) else row["at"] for row in rows]


def numbers(*cells, delimiter=";", **options):
    lines = "".join(f'a{delimiter}"{cell}"\n' for cell in cells)
    rows = read(f"id{delimiter}n\n{lines}", NUMBERS, **options)
    return [row if isinstance(row, BadLine) else row["n"] for row in rows]


def said(data, schema, **options):
    """All that the user is told about a file, other than its bad lines."""
    notes = set()
    remarks = [remark for batch in batches(data, schema, notes, **options) for remark in batch.remarks]
    return " ".join([*notes, *(f"{line}: {text}" for line, text in remarks)])
