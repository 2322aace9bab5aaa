"""Instants: ISO 8601, or a Unix number whose unit is beyond doubt."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import repeat
from math import gcd
from operator import floordiv, itemgetter, sub
from typing import Any

from node.errors import Invalid, quoted

EARLIEST_SECS = 631_152_000  # 1990-01-01
LATEST_SECS = 7_289_654_399  # the last second of 2200
SECOND_NS = 1_000_000_000
# In a policy's field, these mean that the row has no such time.
NO_TIME = (None, "", 0, "0", "0.0")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_EARLIEST_NS = EARLIEST_SECS * SECOND_NS
_END_NS = (LATEST_SECS + 1) * SECOND_NS
_NUMBER = re.compile(r"[0-9]{1,30}(\.[0-9]{1,30})?")
_NANOSECONDS = re.compile(r"[.,][0-9]{6}([0-9]{1,3})")


def parse_time_ns(value: object, *, any_year: bool = False) -> int:
    """Nanoseconds since 1970. ISO 8601 without a zone is UTC. `any_year` lifts the range for ISO only."""
    if type(value) is int:
        return _unix_ns(value, value)
    if type(value) is not str and type(value) is not float:
        raise _refuse(value, "is not a time.")
    text = str(value).strip()
    if text[4:5] != "-" and (number := _NUMBER.fullmatch(text)):
        return _unix_ns(Decimal(text) if number[1] else int(text), value)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise _refuse(value, "is not a time.") from None
    instant_ns = to_us(moment) * 1000
    if len(text) > 19 and (finer := _NANOSECONDS.search(text)):
        instant_ns += int(finer[1].ljust(3, "0"))
    if not any_year and not _EARLIEST_NS <= instant_ns < _END_NS:
        raise _refuse(value, "is outside the years 1990 to 2200.")
    return instant_ns


def parse_times(values: Sequence[Any]) -> tuple[Sequence[int], int]:
    """A whole column as counts of one unit since 1970, and that unit in nanoseconds. What is not a time gives 0.

    Unix numbers that share a unit are given back as they are.
    """
    kinds = set(map(type, values))
    if kinds == {int}:
        unit_ns = _time_or_zero(least := min(values)) // max(least, 1)
        if unit_ns and max(values) * unit_ns < _END_NS:
            return values, unit_ns
    if len(kinds) > 1 or not kinds <= {str, float}:
        return list(map(_time_or_zero, values)), 1
    distinct = list(set(values))
    instants, unit_ns = _iso_us(distinct) if kinds == {str} else None, 1000
    if instants is None:
        in_ns = list(map(_time_or_zero, distinct))
        instants, unit_ns = (in_ns, 1) if gcd(*in_ns) % 1000 else ([each // 1000 for each in in_ns], 1000)
    return list(map(dict(zip(distinct, instants, strict=True)).__getitem__, values)), unit_ns


def _iso_us(texts: list[str]) -> list[int] | None:
    """None unless all are ISO 8601, no finer than microseconds, and alike in having a zone or not."""
    try:
        if set(map(itemgetter(4), texts)) != {"-"} or _NANOSECONDS.search(" ".join(texts)):
            return None
        moments = list(map(datetime.fromisoformat, texts))
        spans = map(sub, moments, repeat(_EPOCH if moments[0].tzinfo else _NAIVE_EPOCH))
        instants = list(map(floordiv, spans, repeat(_MICROSECOND)))
    except (IndexError, TypeError, ValueError):
        return None
    return instants if min(instants) * 1000 >= _EARLIEST_NS and max(instants) * 1000 < _END_NS else None


def _time_or_zero(value: object) -> int:
    try:
        return parse_time_ns(value)
    except Invalid:
        return 0


def _unix_ns(number: int | Decimal, value: object) -> int:
    # The range spans less than a factor of 1,000, so at most one unit fits.
    for unit_ns in (SECOND_NS, 1_000_000, 1000, 1):
        if _EARLIEST_NS <= (instant_ns := number * unit_ns) < _END_NS:
            return int(instant_ns)
    raise _refuse(value, "is not in the years 1990 to 2200 as Unix s, ms, µs or ns.")


def _refuse(value: object, cause: str) -> Invalid:
    return Invalid(
        f"{quoted(value)} {cause}",
        "Write it like 2024-03-01T12:00:00Z or 1709294400; `lastdb import` also takes --time-format.",
        code="bad_time",
    )


def parse_time_us(value: object, *, any_year: bool = False) -> int:
    return parse_time_ns(value, any_year=any_year) // 1000


def to_us(moment: datetime) -> int:
    return (moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)) // _MICROSECOND


def to_datetime(instant_us: int) -> datetime:
    return _EPOCH + _MICROSECOND * instant_us


def format_time(instant_us: int) -> str:
    return (_NAIVE_EPOCH + _MICROSECOND * instant_us).isoformat() + "Z"


def format_second(instant_us: int) -> str:
    return format_time(instant_us - instant_us % 1_000_000)
