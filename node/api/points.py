"""From lines of InfluxDB's line protocol to the rows of a time series."""

import hashlib
from collections.abc import Container, Iterator, Sequence
from functools import cache, lru_cache
from itertools import repeat, takewhile
from typing import Any

from node.errors import quoted
from node.stats.summary import PERIOD
from node.store import is_one_text
from node.values import limits, line_protocol
from node.values.line_protocol import Lines
from node.values.times import EARLIEST_SECS, LATEST_SECS, SECOND_NS
from node.wire.base import Fields
from node.wire.lines import Precision
from node.wire.schemas import EXPORT_FIELDS

_UNIT_NS: dict[Precision, int] = {
    "ns": 1,
    "us": 1000,
    "ms": 1_000_000,
    "s": SECOND_NS,
    "m": 60 * SECOND_NS,
    "h": 3600 * SECOND_NS,
}
_REMEMBERED_SERIES_CHARS = 500
_RESERVED = frozenset({*EXPORT_FIELDS, PERIOD})

# The names and values of the fields that a row has ahead of its time.
_Series = tuple[tuple[str, ...], tuple[str, ...]]


def series_of(row: Fields, time_field: str) -> tuple[tuple[str, Any], ...]:
    """What a row has ahead of its time. Only this order tells a stored row's tags from its other text."""
    return tuple(takewhile(lambda item: item[0] != time_field, row.items()))


class PointReader:
    """A row has its series key, its measurement, its tags, its time and its fields, in that order."""

    def __init__(self, hash_field: str | None, time_field: str, precision: Precision) -> None:
        self._hash_field, self._time_field, self._precision = hash_field, time_field, precision

    def columns(self, lines: Lines) -> dict[str, list[Any]] | None:
        """None unless every line is good, has a time, and has the same names of tags and fields as the others."""
        try:
            distinct = list(set(lines.times))
            times = list(map(dict(zip(distinct, self._times(distinct), strict=True)).__getitem__, lines.times))
            line_protocol.check_text("".join(lines.series) + "".join(lines.fields))
            texts = list(set(lines.series))
            all_names, values = zip(*self._each_series(texts), strict=True)
            (names,) = set(all_names)
            fields = line_protocol.parse_field_columns(lines.fields)
        except ValueError:
            return None
        columns: dict[str, list[Any]] = {}
        for name, tags in zip(names, zip(*values, strict=True), strict=True):
            if is_one_text(tags):
                columns[name] = [tags[0]] * len(times)
            else:
                columns[name] = list(map(dict(zip(texts, tags, strict=True)).__getitem__, lines.series))
        columns[self._time_field] = times
        return _joined(columns, fields)

    def rows(self, lines: Lines) -> list[Fields | str]:
        """For each line its row, or why it has none. A row's time is None if its line has no time."""
        alike, time_of = line_protocol.parse_alike(lines.fields), cache(lambda text: self._times([text])[0])
        rows: list[Fields | str] = []
        for index, (series, fields, time, _) in enumerate(zip(*lines, strict=True)):
            try:
                line_protocol.check_text(series + fields)
                row: Fields = dict(zip(*next(self._each_series([series])), strict=True))
                values = alike.get(index) or line_protocol.parse_fields(fields)
                row[self._time_field] = time_of(time) if time else None
                rows.append(_joined(row, values))
            except ValueError as error:
                rows.append(str(error))
        return rows

    def _each_series(self, texts: Sequence[str]) -> Iterator[_Series]:
        parse = _remembered_series if max(map(len, texts)) <= _REMEMBERED_SERIES_CHARS else _series
        return map(parse, texts, repeat(self._hash_field), repeat(self._time_field))

    def _times(self, texts: Sequence[str]) -> list[int]:
        """As they were sent, since the node can tell the unit of a Unix time. Minutes and hours become seconds."""
        unit_ns, digits = _UNIT_NS[self._precision], "".join(texts)
        if not (digits.isascii() and digits.isdigit() and len(digits) <= 30 * len(texts)):
            raise ValueError(f"Its time, {quoted(texts[0])}, is not a whole number from 0 up.")
        times = list(map(int, texts))
        for time in (min(times), max(times)):
            if not _is_plausible(time * unit_ns):
                fitting = [name for name, unit in _UNIT_NS.items() if _is_plausible(time * unit)]
                advice = f"; it would fit the precision {fitting[0]}" if fitting else ""
                raise ValueError(f"Its time is not in the years 1990 to 2200 at precision {self._precision}{advice}.")
        return times if unit_ns <= SECOND_NS else [time * unit_ns // SECOND_NS for time in times]


def _is_plausible(instant_ns: int) -> bool:
    return EARLIEST_SECS <= instant_ns // SECOND_NS <= LATEST_SECS


def _series(text: str, hash_field: str | None, time_field: str) -> _Series:
    key, tags, values = line_protocol.parse_series(text)
    names = (_remembered_names if len(text) <= _REMEMBERED_SERIES_CHARS else _names)(tags, hash_field, time_field)
    return names, (_short_enough(key), *values) if len(names) > len(values) else tuple(values)


def _names(tags: tuple[str, ...], hash_field: str | None, time_field: str) -> tuple[str, ...]:
    _, *names = _joined(_joined({time_field: None}, {"measurement": None}), dict.fromkeys(tags))
    return tuple(names) if hash_field is None or hash_field in names else (hash_field, *names)


_remembered_names = lru_cache(maxsize=1024)(_names)
_remembered_series = lru_cache(maxsize=16_384)(_series)


def _short_enough(key: str) -> str:
    """Containers can have more labels than fit in a key. The row still has each tag whole."""
    if len(encoded := key.encode()) <= limits.KEY_BYTES:
        return key
    return f"{encoded[: limits.KEY_BYTES - 33].decode(errors='ignore')}#{hashlib.sha256(encoded).hexdigest()[:32]}"


def _joined(row: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    """InfluxDB lets a field have the name of a tag, and shows the second of the two with `_1` added."""
    if more.keys().isdisjoint(_RESERVED) and len(joined := row | more) == len(row) + len(more):
        return joined
    joined, taken = dict(row), {*row, *more, *_RESERVED}
    for name, value in more.items():
        if name in row or name in _RESERVED:
            taken.add(name := _free_name(name, taken))
        joined[name] = value
    return joined


def _free_name(name: str, taken: Container[str]) -> str:
    number = 1
    while (free := f"{name}_{number}") in taken:
        number += 1
    return free
