"""What a write may say: a row's fields, and its own lifetime."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

from msgspec import Struct

from node.errors import Invalid, close_names, command, quoted
from node.store import (
    PLAIN,
    RowOptions,
    Schema,
)
from node.values.units import MAX_DURATION_SECS, SECOND_US, parse_duration
from node.wire.base import Fields
from node.wire.schemas import EXPORT_FIELDS

_PYTHON_TYPES: dict[str, tuple[type, ...]] = {"string": (str,), "number": (int, float), "bool": (bool,)}


class FieldChecker:
    def __init__(self, schema: Schema) -> None:
        self._info = info = schema.info
        key_fields = {info.key.hash_field, info.key.range_field} - {None}
        self._allowed: frozenset[Any] | None = None if info.any_fields else frozenset({*info.fields, *key_fields})
        self._typed = [
            (name, (*_PYTHON_TYPES[kind], type(None)))
            for name, kind in info.field_types.items()
            if kind in _PYTHON_TYPES and name not in key_fields
        ]

    def check(self, fields: Fields) -> None:
        if self._allowed is None:
            if not fields.keys().isdisjoint(EXPORT_FIELDS):
                name = next(name for name in EXPORT_FIELDS if name in fields)
                raise Invalid(
                    f"The field name {name} is kept for export and import.",
                    "Rename it, or load exported rows with `lastdb import`.",
                    code="unknown_fields",
                )
        elif not self._allowed.issuperset(fields):
            raise self.unknown([name for name in fields if name not in self._allowed])
        for name, types in self._typed:
            if type(fields.get(name)) not in types:
                raise Invalid(
                    f"The field {quoted(name)} takes a {self._info.field_types[name]}, not {fields[name]!r:.80}.",
                    "Correct the value.",
                    code="wrong_type",
                )

    def failing(self, shapes: Iterable[tuple[str, ...]], column: Callable[[str], Sequence[Any]]) -> set[int] | None:
        """`check` for whole columns: the indexes of the rows with a wrong type, or None if a name may be at fault."""
        names = set(chain.from_iterable(shapes))
        if not (names.isdisjoint(EXPORT_FIELDS) and (self._allowed is None or self._allowed >= names)):
            return None
        found: set[int] = set()
        for name, types in self._typed:
            if name in names and not set(map(type, cells := column(name))).issubset(types):
                found.update(index for index, cell in enumerate(cells) if type(cell) not in types)
        return found

    def check_names(self, names: list[str]) -> None:
        if self._allowed is not None and (unknown := [name for name in names if name not in self._allowed]):
            raise self.unknown(unknown)

    def unknown(self, names: list[str]) -> Invalid:
        close = close_names(names[0], self._info.fields)
        return Invalid(
            f"{self._info.label} has no field {', '.join(map(quoted, names[:10]))}.",
            f"Did you mean {close[0]}?" if close else command("schema", "add-field", self._info.label, names[0][:80]),
            code="unknown_fields",
        )


class RowTtl(Struct, frozen=True):
    """With nothing set, this is `forever`."""

    lifetime_us: int | None = None
    last_n: int | None = None
    ephemeral: bool = False

    def own(self, written_us: int) -> RowOptions:
        if self.lifetime_us:
            return RowOptions(expires_us=written_us + self.lifetime_us)
        return RowOptions(last_n=self.last_n) if self.last_n else PLAIN


def parse_row_ttl(text: str) -> RowTtl:
    if text in ("forever", "ephemeral"):
        return RowTtl(ephemeral=text == "ephemeral")
    if ":" not in text:
        try:
            return RowTtl(parse_duration(text) * SECOND_US)
        except Invalid as error:
            error.hint += " A row's lifetime may also be forever, ephemeral, time:MS or last:N."
            raise
    match = re.fullmatch(r"(time|last):([0-9]{1,13})", text)
    if not match or not 0 < int(match[2]) <= MAX_DURATION_SECS * 1000:
        raise Invalid(
            f"{quoted(text)} is not a lifetime for a row.",
            "Write time:MS or last:N with a whole number above zero, or forever, ephemeral or a duration.",
            code="bad_duration",
        )
    return RowTtl(int(match[2]) * 1000) if match[1] == "time" else RowTtl(last_n=int(match[2]))
