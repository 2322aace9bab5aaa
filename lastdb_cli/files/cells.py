"""The text of a cell as a number, a bool or JSON. An empty cell is null."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from lastdb_cli.files.batches import COLOUR_CODE, Noted
from lastdb_cli.files.conventions import Convention, Reader
from lastdb_cli.files.json_rows import parse_json
from node.errors import quoted

POINT, COMMA = "point", "comma"
_TRUE, _FALSE = ("true", "t", "yes", "y", "on", "1"), ("false", "f", "no", "n", "off", "0")
# A sign, the whole part (perhaps in groups of three, with the gap between them), the fraction and the exponent.
_NUMBER = r"([-+\u2212]?)(?=[D]?\d)(\d*|[1-9]\d?\d?([G'\u2019\s])\d{3}(?:\3\d{3})*)(?:[D](\d*))?([eE][-+]?\d+)?"
_NUMBERS = {POINT: _NUMBER.replace("D", ".").replace("G", ","), COMMA: _NUMBER.replace("D", ",").replace("G", ".")}
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]+)?")
_MISSING = re.compile(r"(?i)[-(<#]?(nan|null|\\N|n[/.]?a\.?|none|nil|missing|un(available|known|defined))[)>]?|[-?—]+")
_decode_numbers = msgspec.json.Decoder(list[int | float]).decode
decimal_convention = partial(Convention, "Give --decimal point or --decimal comma.", presumed=POINT)


def read_cell(read: Callable[[str], Any], cell: Any) -> Any:
    """A value that JSON has typed is left alone, and a mark for a missing value is null."""
    if type(cell) is not str or not (cell := COLOUR_CODE.sub("", cell).strip()):
        return None if cell == "" else cell
    return Noted(None, f"{quoted(cell)} was read as null") if _MISSING.fullmatch(cell) else read(cell)


def cell_reader(field: str, kind: str, decimal: Convention) -> Reader:
    def read_numbers(cells: Sequence[Any]) -> Sequence[Any] | None:
        try:
            numbers = _decode_numbers(text := f"[{','.join(cells)}]")
            return numbers if len(numbers) == len(cells) and (decimal.choice == POINT or "." not in text) else None
        except (TypeError, ValueError):
            return None if str in set(map(type, cells)) else cells

    if kind == "string":
        return Reader(field, lambda cell: cell or None, lambda cells: cells if all(cells) else None)
    read: Any = {"number": partial(_read_number, decimal=decimal), "bool": _read_bool, "json": parse_json}[kind]
    return Reader(field, partial(read_cell, read), read_numbers if kind == "number" else lambda cells: None)


def _read_number(text: str, decimal: Convention) -> Any:
    if decimal.choice == POINT and (plain := _PLAIN_NUMBER.fullmatch(text)):
        return float(text) if plain[1] else int(text)
    readings = {}
    for choice, pattern in _NUMBERS.items():
        if len(text) <= 400 and (match := re.fullmatch(pattern, text)):
            sign, whole, gap, fraction, exponent = match.groups()
            whole = sign.replace("\u2212", "-") + whole.replace(gap or " ", "")
            is_whole = fraction is None and exponent is None
            readings[choice] = int(whole) if is_whole else float(f"{whole}.{fraction or 0}{exponent or ''}")
    if not readings or math.inf in map(abs, readings.values()):
        raise ValueError(f"{quoted(text)} is not a number.")
    if "," in text:  # Software writes 1.234 whatever the locale, but "1,234" was written for people, who differ.
        decimal.presumed = None
    return decimal.pick(text, readings)


def _read_bool(text: str) -> bool:
    if (word := text.lower()) not in _TRUE + _FALSE:
        raise ValueError(f"{quoted(text)} is not true or false.")
    return word in _TRUE
