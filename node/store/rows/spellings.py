"""The ways in which a time field is usually written. A block stores the way, and not a second copy of each time."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice, repeat
from operator import floordiv, mul
from typing import Any

from msgspec import Struct

from node.values.times import format_time
from node.values.units import HOUR_US, MINUTE_US, SECOND_US

_ISO = re.compile(r"[0-9-]{10}([T ])[0-9:]{8}(?:\.([0-9]{1,6}))?(Z|([+-][0-9]{2}):?([0-9]{2})|)")
_MOST_KNOWN_TIMES = 16_384
_UNIX_UNITS_NS = (10**9, 10**6, 10**3, 1)


class Spelling(Struct, frozen=True, array_like=True):
    """A count of `unit_ns` since 1970 if that is set, and otherwise ISO 8601. `width` is its length as JSON."""

    width: int
    unit_ns: int = 0
    separator: str = ""
    decimals: int = 0
    zone: str = ""
    offset_us: int = 0
    is_text: bool = False  # for a count

    def write(self, times: Sequence[int]) -> list[Any]:
        if (unit_ns := self.unit_ns) and not self.is_text:
            if type(times) is range and times.step * 1000 % unit_ns == 0:
                first, step = times.start * 1000 // unit_ns, times.step * 1000 // unit_ns
                return list(range(first, first + step * len(times), step))
            scale, factor = (mul, 1000) if unit_ns == 1 else (floordiv, unit_ns // 1000)
            return list(map(scale, times, repeat(factor)))
        # The partitions of a series tend to share their times.
        known = _known_texts(self)
        with suppress(KeyError):
            return list(map(known.__getitem__, times))
        distinct = list(set(times)) if len(times) > _MOST_KNOWN_TIMES // 64 else times
        texts = self._texts(distinct)
        if len(known) + len(texts) > _MOST_KNOWN_TIMES:
            known.clear()
        known.update(islice(zip(distinct, texts, strict=True), _MOST_KNOWN_TIMES))
        return texts if distinct is times else list(map(dict(zip(distinct, texts, strict=True)).__getitem__, times))

    def _texts(self, times: Sequence[int]) -> list[str]:
        if self.unit_ns:
            return [str(at * 1000 // self.unit_ns) for at in times]
        if self.offset_us:
            times = [at + self.offset_us for at in times]
        separator, zone, minutes = self.separator, self.zone, _minutes_and_seconds()
        if not self.decimals:
            return [f"{_hour(at // HOUR_US, separator)}{minutes[at // SECOND_US % 3600]}{zone}" for at in times]
        end = self.decimals + 1
        return [
            f"{_hour(at // HOUR_US, separator)}{minutes[at // SECOND_US % 3600]}."
            f"{str(SECOND_US + at % SECOND_US)[1:end]}{zone}"
            for at in times
        ]


def find(times: Sequence[int], values: Sequence[Any], unix_unit_ns: int = 0) -> Spelling | None:
    """The spelling that gives back exactly these values from these times. A caller may know them to be Unix numbers."""
    first, spelling = values[0], None
    if (is_text := type(first) is str and first.isdecimal()) or unix_unit_ns or type(first) is int:
        unit_ns = unix_unit_ns or next((u for u in _UNIX_UNITS_NS if str(times[0] * 1000 // u) == str(first)), 0)
        ends = (times[0], times[-1]) if type(times) is range else (min(times), max(times))
        # Python takes 1.0 for 1, so the comparison at the end would not tell them apart.
        is_one_type = is_text or unix_unit_ns or set(map(type, values)) == {int}
        if unit_ns and is_one_type and len({len(str(at * 1000 // unit_ns)) for at in ends}) == 1:
            spelling = Spelling(len(str(first)) + 2 * is_text, unit_ns, is_text=is_text)
    elif type(first) is str and (parts := _ISO.fullmatch(first)):
        separator, fraction, zone, hours, minutes = parts.groups("")
        offset_us = int(hours) * HOUR_US + int(hours[0] + minutes) * MINUTE_US if hours else 0
        spelling = Spelling(len(first) + 2, 0, separator, len(fraction), zone, offset_us)
    return spelling if spelling and (unix_unit_ns or spelling.write(times) == list(values)) else None


@lru_cache(maxsize=4)
def _known_texts(spelling: Spelling) -> dict[int, str]:
    return {}


@lru_cache(maxsize=4096)
def _hour(hours: int, separator: str) -> str:
    return format_time(hours * HOUR_US)[:14].replace("T", separator)


@cache
def _minutes_and_seconds() -> list[str]:
    return [f"{minute:02}:{second:02}" for minute in range(60) for second in range(60)]
