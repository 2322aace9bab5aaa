"""From what users give (a key, a row's fields, a time) to a place in the store."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

from node.errors import Invalid, NotFound, TooLarge, command, quoted
from node.store import (
    Address,
    Position,
    Schema,
    Span,
    keys,
)
from node.values import limits
from node.values.times import format_time, parse_time_ns, parse_time_us
from node.values.units import SECOND_US, parse_duration
from node.wire.base import Fields, Key
from node.wire.rows import Time

_SINGLE = ("", keys.plain_position(""))
_NUMBERED = re.compile(rb"[.0-9]*#n([0-9]{7})")


def _key_text(value: Any, field: str) -> str:
    if type(value) is str and value:
        if len(value) > limits.KEY_BYTES // 4 and len(value.encode()) > limits.KEY_BYTES:
            raise TooLarge(f"The key {quoted(field)} is over {limits.KEY_BYTES} bytes.", "Use a shorter one.")
        return value
    if type(value) in (int, float):
        return _key_text(str(value), field)
    cause = "is missing or empty" if value in (None, "") else f"is {quoted(value)}, not text or a number"
    raise Invalid(f"The key field {quoted(field)} {cause}.", "Give it a value.", code="bad_key")


def is_key(text: str) -> bool:
    return 0 < len(text.encode()) <= limits.KEY_BYTES


def bad_keys(texts: Sequence[str]) -> set[str]:
    """Those that fail `is_key`."""
    is_fine = all(texts) and max(map(len, map(str.encode, texts))) <= limits.KEY_BYTES
    return set() if is_fine else {text for text in texts if not is_key(text)}


def range_position(schema: Schema, text: str) -> Position:
    """In a time series, a time in any spelling stands for its key."""
    position = keys.series_position(text)
    if schema.info.time_series and not keys.is_dated(position[1]):
        return keys.time_position(parse_time_ns(text))
    return position


def bound_position(schema: Schema, text: str) -> Position:
    """One end of a range of keys, which need not be a key itself."""
    with contextlib.suppress(Invalid):
        return range_position(schema, text)
    return keys.series_position(text)


def _fraction(time: Position) -> bytes:
    """What follows the seconds in the key of a time."""
    return time[1] or (keys.key_text(*time)[20:].encode() if time[0] % SECOND_US else b"")


def rows_of_time(time: Address) -> Span:
    """The time's own key, and those that add `#` and more to it."""
    hash, position = time
    return Span(hash, position, (position[0], _fraction(position) + b"$"))


def time_of(address: Address) -> Address:
    """The address of the first row of this row's time. A key that is not made from a time is its own."""
    hash, (at, rest) = address
    if b"#" not in rest:
        return address
    fraction = rest.partition(b"#")[0]
    return hash, (at, b"" if fraction == _fraction((at, b"")) else fraction)


def numbered(time: Position, number: int) -> Position:
    """The key of a time's row, counting from 0."""
    if number >= limits.ROWS_OF_ONE_TIME:
        raise TooLarge(
            f"At most {limits.ROWS_OF_ONE_TIME} rows of a partition can share a time.", "Give the rows finer times."
        )
    return (time[0], numbered_form(time) % number) if number else time


def numbered_form(time: Position) -> bytes:
    """Give it a number above 0 with `%` for the second half of that row's position."""
    return _fraction(time) + b"#n%07d"


def number_in_time(rest: bytes) -> int:
    """The reverse of `numbered`. Any other key counts as 0."""
    return int(found[1]) if rest and (found := _NUMBERED.fullmatch(rest)) else 0


def _parts(schema: Schema, key: Key) -> list[tuple[str, str | None, str | None]]:
    """The name, value and field of each part of a key."""
    return [("hash", key.hash, schema.info.key.hash_field), ("range", key.range, schema.info.key.range_field)]


def check_key_parts(schema: Schema, key: Key) -> None:
    for part, value, field in _parts(schema, key):
        if value and field is None:
            raise Invalid(
                f"{schema.label} is a {schema.layout} schema, so its keys have no {part}.",
                f"Leave out --{part}.",
                code="bad_key",
            )


def address_of(schema: Schema, key: Key) -> Address:
    """A whole key, as `get` and `delete` take it."""
    check_key_parts(schema, key)
    for part, value, field in _parts(schema, key):
        if field is not None and not value:
            raise Invalid(
                f"A key of {schema.label} needs a {part}: the row's {quoted(field)}.",
                f"Add --{part}, or see {command('query', '--schema', schema.label)}",
                code="bad_key",
            )
        if field is not None:
            _key_text(value, field)
    if not schema.is_series:
        return "", keys.plain_position(key.hash or "")
    return key.hash or "", range_position(schema, key.range or "")


def no_such_row(schema: Schema) -> NotFound:
    return NotFound(f"{schema.label} has no such row.", command("query", "--schema", schema.label))


def partition_of(schema: Schema, hash: str | None) -> str:
    check_key_parts(schema, Key(hash))
    if schema.partitioned and not hash:
        raise Invalid(f"{schema.label} has partitions, and none was named.", "Add --hash.", code="bad_key")
    return _key_text(hash, "hash") if hash else ""


def key_of(schema: Schema, address: Address) -> Key:
    return schema.key(address[0], keys.key_text(*address[1]))


def cursor_address(schema: Schema, key: Key) -> Address:
    if schema.is_series:
        return (key.hash or "") if schema.partitioned else "", schema.position(key.range or "")
    return "", schema.position(key.hash or "")


def time_range_us(since: Time | None, until: Time | None, now_us: int) -> tuple[int, int]:
    """The end is exclusive."""
    since_us = 0 if since is None else _moment_us(since, now_us)
    return since_us, keys.DATED_END_US if until is None else _moment_us(until, now_us)


def _moment_us(value: Time, now_us: int) -> int:
    """A time, or a duration meaning that long ago."""
    if isinstance(value, str) and value.strip()[-1:].isalpha() and ":" not in value:
        return max(now_us - parse_duration(value) * SECOND_US, 0)
    return min(max(parse_time_us(value, any_year=True), 0), keys.DATED_END_US)


class Locator:
    """Finds where rows of one schema belong."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._hash_field = schema.info.key.hash_field
        self._range_field = schema.info.key.range_field
        self._time_series = schema.info.time_series
        # Partitions of a series tend to share their timestamps.
        self._times: dict[Any, Position] = {}

    def from_fields(self, fields: Fields) -> Address:
        hash = "" if self._hash_field is None else _key_text(fields.get(self._hash_field), self._hash_field)
        if self._range_field is None:
            return ("", keys.plain_position(hash)) if hash else _SINGLE
        value = fields.get(self._range_field)
        if not self._time_series:
            return hash, keys.series_position(_key_text(value, self._range_field))
        if type(value) is not str and type(value) is not int:
            return hash, self._time_position(value)
        if (position := self._times.get(value)) is None:
            position = self._times[value] = self._time_position(value)
        return hash, position

    def _time_position(self, value: Any) -> Position:
        if value in (None, ""):
            raise Invalid(
                f"The time field {quoted(self._range_field)} is missing or empty.",
                "Give it a time.",
                code="bad_key",
            )
        return keys.time_position(parse_time_ns(value))

    def with_key(self, fields: Fields, key: Key) -> Address:
        """Fills in the key fields that `fields` lacks, and refuses those that disagree with `key`."""
        schema = self._schema
        check_key_parts(schema, key)
        position = range_position(schema, _key_text(key.range, self._range_field or "")) if key.range else None
        if key.hash and self._hash_field is not None:
            fields.setdefault(self._hash_field, key.hash)
        if position and self._range_field is not None:
            fields.setdefault(self._range_field, format_time(position[0]) if self._time_series else key.range)
        address = self.from_fields(fields)
        own = key_of(schema, address)
        # Rows of a time series that share a time differ in what follows it.
        same_range = not position or (position[0] == address[1][0] if self._time_series else position == address[1])
        if not same_range or (key.hash and key.hash != own.hash):
            part, given, found = ("hash", key.hash, own.hash) if same_range else ("range", key.range, own.range)
            raise Invalid(
                f"The key's {part} is {quoted(given)}, but the row's fields give {quoted(found)}.",
                "Make them agree, or leave one out.",
                code="key_mismatch",
            )
        return address[0], position or address[1]
