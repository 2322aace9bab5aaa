"""Which values are numbers. Text that spells one counts, since a CSV file cannot tell the two apart."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta

Number = int | float

# No count of values below this can add up to more than a float holds.
LARGEST_VALUE = 1e280
LARGEST_SUM = 1e300

_DECIMAL = re.compile(r"\s*[+-]?(?:([0-9]{1,280}+)|(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?)\s*")


class _Usual(msgspec.Struct, array_like=True):
    """A struct, because msgspec studies a bare list type anew on each call."""

    cells: list[Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | Annotated[float, Meta(gt=-1e280, lt=1e280)]]


def number(value: Any, largest: float = LARGEST_VALUE) -> Number | None:
    if type(value) is str and (spelt := _DECIMAL.fullmatch(value)):
        value = (int if spelt[1] else float)(value.strip())
    return value if type(value) in (int, float) and abs(value) < largest else None


def numbers(cells: Sequence[Any], largest: float = LARGEST_VALUE) -> tuple[list[Any], bool]:
    """Each cell as a number or None, and whether all are numbers."""
    try:
        return msgspec.convert([cells], _Usual, strict=False).cells, True
    except (msgspec.ValidationError, UnicodeError):
        found = [number(cell, largest) for cell in cells]
        return found, None not in found
