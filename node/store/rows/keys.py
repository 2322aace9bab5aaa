"""A key as a position `(at, rest)`, which is short, holds the key's time, and sorts as the key's text does.

`at` is the last microsecond whose time key sorts at or before the key. `rest` is empty for that time key
itself, what follows the 20 digits for any other dated key, and the whole text for an undated one.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from math import gcd

from node.values.times import EARLIEST_SECS, LATEST_SECS, SECOND_NS
from node.values.units import SECOND_US

Position = tuple[int, bytes]

# No UTF-8 text holds this byte, so an undated key sorts after the dated keys that share its `at`.
UNDATED = b"\xff"
DATED_END_US = (LATEST_SECS + 1) * SECOND_US
FIRST: Position = (0, b"")
END: Position = (DATED_END_US + 1, b"")

_TEN_DIGITS_US = 10**9 * SECOND_US  # from 2001 on, the seconds have ten digits
_SECONDS = re.compile(r"[0-9]{0,20}")
_MICROSECONDS = re.compile(r"\.([0-9]{0,6})")


def time_key(instant_ns: int) -> str:
    seconds, fraction = divmod(instant_ns, SECOND_NS)
    return f"{seconds:020}.{fraction:09}".rstrip("0") if fraction else f"{seconds:020}"


def time_position(instant_ns: int) -> Position:
    at, finer = divmod(instant_ns, 1000)
    return at, time_key(instant_ns)[20:].encode() if finer else b""


def plain_position(key: str) -> Position:
    """For the key of a Hash or Single schema, which is never read as a time."""
    return 0, UNDATED + key.encode()


def series_position(key: str) -> Position:
    digits = _SECONDS.findall(key)[0]
    suffix = key[len(digits) :]
    if len(digits) == 20 and EARLIEST_SECS <= int(digits) <= LATEST_SECS:
        at = int(digits) * SECOND_US + _microseconds(suffix)
        return at, b"" if key == time_key(at * 1000) else suffix.encode()
    seconds = int(digits.ljust(20, "9")) + 1 if suffix >= ":" else int(digits.ljust(20, "0"))
    at = 0 if seconds < EARLIEST_SECS else min(seconds * SECOND_US - 1, DATED_END_US)
    return (DATED_END_US if seconds > LATEST_SECS else at), UNDATED + key.encode()


def _microseconds(suffix: str) -> int:
    # A suffix that sorts after every fraction counts as the end of its second: late is the safe side.
    if fraction := _MICROSECONDS.match(suffix):
        return int(fraction[1].ljust(6, "9" if suffix[fraction.end() :] >= ":" else "0"))
    return 0 if suffix < "." else SECOND_US - 1


def after(position: Position) -> Position:
    return position[0], position[1] + b"\0"


def prefix_end(prefix: str) -> Position:
    """Just past every series key that starts with `prefix`."""
    at, rest = series_position(prefix + "\U0010ffff")
    return at, rest + UNDATED


def is_dated(rest: bytes) -> bool:
    return rest < UNDATED


def text_bytes(at: int, rest: bytes) -> int:
    if rest:
        return len(rest) + 20 if rest < UNDATED else len(rest) - 1
    return len(time_key(at * 1000)) if at % SECOND_US else 20


def key_text(at: int, rest: bytes) -> str:
    if not rest:
        return time_key(at * 1000)
    return f"{at // SECOND_US:020}{rest.decode()}" if is_dated(rest) else rest[1:].decode()


def key_texts(times: Sequence[int], rests: Sequence[bytes]) -> list[str]:
    """`key_text` for many. `rests` is empty if each key is just its time. The list may be shared."""
    if type(times) is range and not any(rests):
        return _evenly_spaced_texts(times)
    return _texts(times, rests)


@lru_cache(maxsize=64)
def _evenly_spaced_texts(times: range) -> list[str]:
    """The partitions of a series tend to share their times."""
    return _texts(times, ())


def _texts(times: Sequence[int], rests: Sequence[bytes]) -> list[str]:
    if not any(rests) and min(times) >= _TEN_DIGITS_US and gcd(*times) % SECOND_US == 0:
        return [f"0000000000{at // SECOND_US}" for at in times]
    return list(map(key_text, times, rests or repeat(b"")))
