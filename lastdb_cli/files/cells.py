"""The text of a cell as a number, a bool or JSON. An empty cell is null."""

import math
import re
from collections.abc import Callable
from typing import Any

import msgspec

from lastdb_cli.files.conventions import Convention
from lastdb_cli.files.json_rows import parse_json
from node.errors import Invalid, quoted

POINT, COMMA = "decimal point", "decimal comma"
_MARKS = {".": POINT, "point": POINT, ",": COMMA, "comma": COMMA}
_BOOLS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True)
_BOOLS |= dict.fromkeys(("false", "f", "no", "n", "off", "0"), False)


def _number_pattern(mark: str, other_mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other_mark}'\u2019\s])\d{{3}}(?:(?P=gap)\d{{3}})*"
    return re.compile(
        rf"(?P<sign>[-+\u2212]?)(?=[{mark}]?\d)(?P<whole>\d*|{grouped})"
        rf"(?:[{mark}](?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d+)?"
    )


_NUMBERS = {POINT: _number_pattern(".", ","), COMMA: _number_pattern(",", ".")}
_LONGEST_NUMBER = 400
_decode_number = msgspec.json.Decoder(int | float).decode


def decimal_convention(option: str | None, *, presume_point: bool) -> Convention:
    if option is not None and option not in _MARKS:
        raise Invalid(f"{quoted(option)} is not a decimal mark.", "Use --decimal point or --decimal comma.")
    return Convention(
        "Say which is meant with --decimal point or --decimal comma.",
        choice=_MARKS.get(option or ""),
        presumed=POINT if presume_point else None,
    )


def cell_reader(field_type: str | None, decimal: Convention) -> Callable[[str], Any] | None:
    """None for a field whose cells stay text."""

    def read_number(cell: str) -> int | float | None:
        try:
            number: int | float = _decode_number(cell)
            if decimal.choice is POINT or type(number) is int:
                return number
        except msgspec.DecodeError:
            pass
        return _read_spelled_number(cell.strip(), decimal)

    readers: dict[str | None, Callable[[str], Any]] = {
        "string": lambda cell: cell or None,
        "number": read_number,
        "bool": _read_bool,
        "json": lambda cell: parse_json(cell) if cell.strip() else None,
    }
    return readers.get(field_type)


def _read_spelled_number(text: str, decimal: Convention) -> int | float | None:
    if not text:
        return None
    readings = {
        choice: number
        for choice, pattern in _NUMBERS.items()
        if len(text) <= _LONGEST_NUMBER
        and (match := pattern.fullmatch(text))
        and abs(number := _to_number(match)) != math.inf
    }
    if not readings:
        raise ValueError(f"{quoted(text)} is not a number.")
    # Software writes 1.234 whatever the locale, but "1,234" was written for people, who differ.
    if "," in text:
        decimal.presumed = None
    return decimal.pick(text, readings)


def _to_number(match: re.Match[str]) -> int | float:
    sign, whole, gap, fraction, exponent = match.groups()
    whole = sign.replace("\u2212", "-") + (whole.replace(gap, "") if gap else whole)
    if fraction is None and exponent is None:
        return int(whole)
    return float(f"{whole}.{fraction or 0}{exponent or ''}")


def _read_bool(cell: str) -> bool | None:
    word = cell.strip().lower()
    if word and word not in _BOOLS:
        raise ValueError(f"{quoted(cell)} is not true or false.")
    return _BOOLS.get(word)
