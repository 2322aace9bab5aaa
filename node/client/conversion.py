"""From Python's own types to the wire's. Every method of the client passes its arguments through these."""

import math
import time
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any

import msgspec

from node.errors import Invalid, quoted
from node.values import limits
from node.values.policy import FIELD_OF_KEY
from node.values.units import MAX_DURATION_SECS, parse_duration, parse_size
from node.wire.base import Key
from node.wire.rows import Get, Time

Duration = str | timedelta
# A duration as a moment means that long ago.
Moment = Time | date | timedelta
KeyPart = str | int | float | date

_SECOND, _MILLISECOND = timedelta(seconds=1), timedelta(milliseconds=1)
_encode = msgspec.json.Encoder().encode


def encode(request: object) -> bytes:
    try:
        body = _encode(request)
        # JSON has no NaN or infinity, and the encoder writes null for them. A point read has only text.
        if type(request) is not Get and (b"null" in body or time.timezone or time.daylight):
            # The hook is met only by `msgspec.Raw`, which is JSON already.
            _check([msgspec.to_builtins(request, builtin_types=(datetime,), enc_hook=lambda raw: None)])
    except (TypeError, UnicodeError, RecursionError) as error:
        raise Invalid(f"That cannot be sent as JSON: {error}.", "Use UTF-8 text and plain JSON values.") from None
    if len(body) > limits.REQUEST_BYTES:
        raise limits.request_too_large()
    return body


def _check(values: list[Any]) -> None:
    """Refuses what would arrive as something else. It adds each container's values to the list as it goes."""
    for value in values:
        kind = type(value)
        if kind is str or kind is int or value is None:
            continue
        if kind is dict:
            values += value.values()
        elif kind is list or kind is tuple:
            values += value
        elif kind is float and not math.isfinite(value):
            raise Invalid(f"{value} is not a number that JSON can hold.", "Use None, or text.", code="not_finite")
        elif isinstance(value, datetime) and value.utcoffset() is None and _local_offset(value):
            raise Invalid(
                f"The datetime {value} has no zone, so it may be local time or UTC, and here they differ.",
                "Use datetime.now(UTC), or .astimezone() for a local time.",
                code="bad_time",
            )


def _local_offset(naive: datetime) -> timedelta | None:
    # Python cannot place the first and last days of the calendar in a zone.
    return naive.astimezone().utcoffset() if datetime.min.year < naive.year < datetime.max.year else None


def key_part(value: KeyPart | None) -> str | None:
    """The text that the node makes of the same value in a row's key field."""
    if value is None or type(value) is str:
        return value
    plain = msgspec.json.decode(encode(value))
    if type(plain) not in (str, int, float):
        raise Invalid(f"The key {quoted(value)} is not text, a number or a time.", "Check it.", code="bad_key")
    return str(plain)


def key(hash: KeyPart | None, range: KeyPart | None) -> Key:
    return Key(key_part(hash), key_part(range))


def moment(value: Moment | None) -> Time | None:
    if isinstance(value, timedelta):
        if value < timedelta(0) or (value and not value % _SECOND):
            return _duration_text(value)
        value = datetime.now(UTC) - value  # the node reads only whole seconds as a duration
    _check([value])
    return value.isoformat() if isinstance(value, date) else value


def row_ttl(value: Duration | None) -> str | None:
    """Part of a millisecond counts as a whole one."""
    if isinstance(value, timedelta) and value > timedelta(0) and value % _SECOND:
        return f"time:{math.ceil(value / _MILLISECOND)}"
    return None if value is None else _duration_text(value)


def seconds(value: Duration) -> int:
    return parse_duration(_duration_text(value))


def _duration_text(value: Duration) -> str:
    """A bare number stays one, to be told that it needs a unit."""
    return f"{value.total_seconds():f}".removesuffix(".000000") + "s" if isinstance(value, timedelta) else str(value)


def timeout_secs(value: Duration | float | None) -> float | None:
    if value is None:
        return None
    secs = (
        value.total_seconds() if isinstance(value, timedelta) else seconds(value) if isinstance(value, str) else value
    )
    if not secs > 0:
        raise Invalid(f"The timeout {quoted(value)} is not above zero.", "Give it in seconds, or leave it out.")
    return min(secs, MAX_DURATION_SECS)


def settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """A policy's settings for the wire. Each may also have the command line's name and spelling."""
    named = ((FIELD_OF_KEY.get(key, key), key, value) for key, value in given.items() if value is not None)
    return {name: _setting(name, value, key.endswith("_seconds")) for name, key, value in named}


def _setting(name: str, value: Any, unit_in_name: bool) -> Any:
    if name.endswith("_seconds"):
        if isinstance(value, Mapping):
            return {key_part(hash): _setting(name, ttl, unit_in_name) for hash, ttl in value.items()}
        return value if unit_in_name and isinstance(value, int | float) else seconds(value)
    if name.endswith("_bytes") and isinstance(value, str):
        return parse_size(value)
    if name == "hash_partitions" and isinstance(value, list | tuple | set):
        return [key_part(hash) for hash in value]
    return _duration_text(value) if isinstance(value, timedelta) else value
