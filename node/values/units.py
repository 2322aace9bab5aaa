"""Durations and sizes, as people write and read them."""

import re
from fractions import Fraction

from node.errors import Invalid, quoted

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US
YEAR_US = 365 * DAY_US
MAX_DURATION_SECS = 100 * YEAR_US // SECOND_US
MAX_SIZE_BYTES = 10**18

_UNITS = {"year": 365 * 86400, "week": 7 * 86400, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_SPELLINGS = {spelling: seconds for name, seconds in _UNITS.items() for spelling in (name, name + "s", name[0])} | {
    "sec": 1,
    "secs": 1,
    "min": 60,
    "mins": 60,
    "hr": 3600,
    "hrs": 3600,
}
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,9})?"
_AMOUNT = re.compile(rf"({_NUMBER}) *([A-Za-z]+) *")
_DURATION = re.compile(rf"(?:{_AMOUNT.pattern})+")
_DURATION_HINT = "Write it like 90s, 15m, 12h, 30d, 2w, 1y or 1h30m."
_SIZE_UNITS = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024))
}


def parse_duration(text: str) -> int:
    """Whole seconds, from 1 second to 100 years."""

    def refuse(cause: str, hint: str = _DURATION_HINT) -> Invalid:
        return Invalid(f"{quoted(text)} {cause}", hint, code="bad_duration")

    bare = text.strip()
    if re.fullmatch(_NUMBER, bare):
        raise refuse("has no unit. A duration needs one of s, m, h, d, w, y.")
    if bare.startswith("-"):
        raise refuse("is negative. A duration must be at least 1 second.")
    if not _DURATION.fullmatch(bare):
        raise refuse("is not a duration.")
    total = Fraction(0)
    for number, unit in _AMOUNT.findall(bare):
        if unit == "M" or unit.lower() in ("mo", "mon", "month", "months"):
            raise refuse("may mean months, which differ in length.", "Use days (180d), or m for minutes.")
        if unit.lower() not in _SPELLINGS:
            raise refuse(f"has the unknown unit {quoted(unit)}. The units are s, m, h, d, w, y.")
        total += Fraction(number) * _SPELLINGS[unit.lower()]
    if total < 1 or total.denominator != 1:
        raise refuse("is not a whole number of seconds above zero.")
    if total > MAX_DURATION_SECS:
        raise refuse("is over 100 years.", "To keep rows for ever, give them no lifetime.")
    return int(total)


def _split(seconds: int) -> list[tuple[int, str]]:
    parts = []
    for name, length in _UNITS.items():
        if name != "week" and seconds >= length:
            count, seconds = divmod(seconds, length)
            parts.append((count, name))
    return parts or [(0, "second")]


def format_duration(seconds: int, *, parts: int | None = None) -> str:
    """`1h30m`. Exact, and readable by `parse_duration`, unless cut to its largest `parts`."""
    return "".join(f"{count}{name[0]}" for count, name in _split(seconds)[:parts])


def duration_in_words(seconds: int) -> str:
    return " ".join(counted(count, name) for count, name in _split(seconds))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def parse_size(text: str) -> int:
    """Bytes. KB, MB, GB and TB are powers of 1,000; KiB, MiB, GiB and TiB of 1,024."""
    match = _AMOUNT.fullmatch(text.strip() + "B" if text.strip().isdigit() else text.strip())
    if match and match[2].lower() in _SIZE_UNITS:
        size = int(Fraction(match[1]) * _SIZE_UNITS[match[2].lower()])
        if 0 < size <= MAX_SIZE_BYTES:
            return size
    raise Invalid(f"{quoted(text)} is not a size above zero.", "Write it like 500MB, 2GB or 512KiB.", code="bad_size")


def format_size(size: float) -> str:
    """Rounded, for reading."""
    for unit in ("B", "KB", "MB", "GB"):
        if abs(size) < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


def format_exact_size(size: int) -> str:
    """Readable by `parse_size` without loss."""
    factor, unit = max((factor, unit) for unit, factor in _SIZE_UNITS.items() if size % factor == 0)
    return f"{size // factor}{unit.upper().replace('I', 'i')}"
