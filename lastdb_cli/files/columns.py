"""The names in a file, matched to a schema's fields."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

from node.errors import Invalid, close_names, command, quoted
from node.wire.schemas import EXPORT_FIELDS, SchemaInfo


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def _listed(names: Iterable[str]) -> str:
    first = [quoted(name) for name in names if name][:13]
    return ", ".join(first[:12]) + (", ..." if first[12:] else "") or "none"


class Columns:
    """`given` names the fields that `--set` supplies."""

    def __init__(self, schema: SchemaInfo, given: Iterable[str]) -> None:
        self._schema = schema
        self.known = {*schema.fields, *EXPORT_FIELDS}
        spellings = Counter(map(_fold, self.known))
        self._by_folded = {_fold(field): field for field in self.known if spellings[_fold(field)] == 1}
        self._given = {self.field_for(name) for name in given}

    def field_for(self, name: str) -> str:
        if name in self.known:
            return name
        return self._by_folded.get(_fold(name), name.strip())

    def missing_keys(self, fields: Collection[str]) -> list[str]:
        keys = () if "_key" in fields else (self._schema.key.hash_field, self._schema.key.range_field)
        return [key for key in keys if key is not None and key not in fields and key not in self._given]

    def unknown(self, fields: Iterable[str]) -> list[str]:
        return [] if self._schema.any_fields else [f for f in fields if f and f not in self.known]

    def check_keys(self, fields: Collection[str], where: str) -> None:
        for key in self.missing_keys(fields):
            raise Invalid(
                f"{where} has no {quoted(key)}, a key field of {self._schema.label}. It has {_listed(fields)}.",
                f"Name a column {quoted(key)}, or give every row one value with --set {key}=VALUE.",
            )

    def check_names(self, fields: Collection[str], where: str) -> None:
        if repeated := [field for field, count in Counter(fields).items() if field and count > 1]:
            raise Invalid(f"{where} names {_listed(repeated)} more than once.", "Rename or remove one.")
        if unknown := self.unknown(fields):
            close = close_names(unknown[0], self._schema.fields)
            raise Invalid(
                f"{where} has {_listed(unknown)}, which {self._schema.label} lacks. "
                f"Its fields are {_listed(self._schema.fields)}.",
                f"Rename {quoted(unknown[0])} to {quoted(close[0])}."
                if close
                else command("schema", "add-field", self._schema.label, unknown[0][:200]),
            )
