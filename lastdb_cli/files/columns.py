"""The names in a file, matched to a schema's fields."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem

from lastdb_cli.files.batches import COLOUR_CODE, Row
from node.errors import Invalid, close_names, command, quoted
from node.wire.schemas import EXPORT_FIELDS, SchemaInfo


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _listed(names: Iterable[str]) -> str:
    first = [quoted(name) for name in names if name][:13]
    return ", ".join(first[:12]) + (", ..." if first[12:] else "") or "none"


class Columns:
    def __init__(self, schema: SchemaInfo, policy_fields: Iterable[str], given: Iterable[str]) -> None:
        """`given` names the fields that `--set` supplies."""
        self.schema = schema
        self.known = {*schema.fields, *policy_fields, *EXPORT_FIELDS}
        spellings = Counter(map(_fold, self.known))
        self._by_folded = {_fold(field): field for field in self.known if spellings[_fold(field)] == 1}
        not_in_file = (None, *map(self.field_for, given))
        self.keys = [key for key in (schema.key.hash_field, schema.key.range_field) if key and key not in not_in_file]

    def field_for(self, name: str) -> str:
        bare = COLOUR_CODE.sub("", name).strip()
        return name if name in self.known else self._by_folded.get(_fold(bare), bare)

    def match_rows(self, rows: Sequence[Row]) -> None:
        """Give JSON rows the fields that they spell in another case, or nest as tags.host is."""
        for name in set[str]().union(*rows) - self.known:
            for row in rows if (field := self.field_for(name)) in self.known else ():
                if name in row and field not in row:
                    row[field] = row.pop(name)
        for path, row in ((field, row) for field in self.known if "." in field for row in rows):
            with suppress(LookupError, TypeError):
                row.setdefault(path, reduce(getitem, path.split("."), row))
        for parent in self.unknown({field.partition(".")[0] for field in self.known}):
            for row in (row for row in rows if isinstance(row.get(parent), dict)):  # Its members are the fields.
                row |= {f"{parent}.{name}": value for name, value in row.pop(parent).items()}

    def missing_keys(self, fields: Collection[str]) -> list[str]:
        return [key for key in self.keys if key not in fields and "_key" not in fields]

    def unknown(self, fields: Iterable[str]) -> list[str]:
        return [] if self.schema.any_fields else [f for f in fields if f and f not in self.known]

    def check_keys(self, fields: Collection[str], where: str, other_way: str) -> None:
        for key in self.missing_keys(fields):
            cause = f"{where} has no {quoted(key)}, a key field of {self.schema.label}. It has {_listed(fields)}."
            raise Invalid(cause, f"Name a column so, or give every row one value with --set {key}=VALUE. {other_way}")

    def check_names(self, fields: Collection[str], where: str) -> None:
        if repeated := [field for field, count in Counter(fields).items() if field and count > 1]:
            raise Invalid(f"{where} names {_listed(repeated)} more than once.", "Rename or remove one.")
        if unknown := self.unknown(fields):
            label, close = self.schema.label, close_names(unknown[0], self.schema.fields)
            add = command("schema", "add-field", label, unknown[0][:200])
            cause = f"{where} has {_listed(unknown)}, which {label} lacks. Its fields are {_listed(self.schema.fields)}"
            raise Invalid(f"{cause}.", f"Rename {quoted(unknown[0])} to {quoted(close[0])}." if close else add)
