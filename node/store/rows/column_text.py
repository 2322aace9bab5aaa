"""One column of a block as a line of JSON, and ways to take values from it without decoding them all."""

import re
from collections.abc import Sequence
from itertools import accumulate, repeat
from math import gcd
from operator import floordiv, mul, sub
from typing import TypeVar

import msgspec

T = TypeVar("T")

NOTHING = b"[]"
QUOTE, _BRACE, _BRACKET = b'"{['

_decode_raw = msgspec.json.Decoder(list[msgspec.Raw]).decode


def pick(column: Sequence[T], indexes: Sequence[int]) -> Sequence[T]:
    if type(indexes) is range and indexes.step == 1:
        return column if len(indexes) == len(column) else column[indexes.start : indexes.stop]
    return [column[index] for index in indexes]


def _is_only_numbers(line: bytes) -> bool:
    """Or other values that have no comma in them."""
    return not (QUOTE in line or _BRACE in line or line.rfind(_BRACKET))


def select(line: bytes, indexes: Sequence[int], count: int) -> bytes:
    """Of its `count` values."""
    if line == NOTHING or line[0] == QUOTE:
        return line
    if not _is_only_numbers(line):
        return b"[%b]" % b",".join(pick(_decode_raw(line), indexes))
    if 0 < (start := count - len(indexes)) < count and indexes == range(start, count):  # as the sweep leaves a block
        return b"[" + line.split(b",", start)[-1]
    return b"[%b]" % b",".join(pick(line[1:-1].split(b","), indexes))


def cut(line: bytes, index: int) -> bytes:
    """One value of a column, as JSON."""
    if line[0] == QUOTE:
        return line
    return (
        line.split(b",", index + 1)[index].strip(b"[]") if _is_only_numbers(line) else bytes(_decode_raw(line)[index])
    )


def cut_all(lines: list[bytes], index: int) -> list[bytes] | None:
    """As `cut` of each, in one step. None unless all are free of text and nested values."""
    if QUOTE in (text := b"\n".join(lines)) or _BRACE in text or text.count(_BRACKET) > len(lines):
        return None
    return re.findall(rb"\[%b([^,\]]*+).*+" % (b"[^,]*+," * index), text)


def differences(numbers: Sequence[int]) -> list[int]:
    """The first number, a unit, and each step in that unit. The steps of a range are left out."""
    if type(numbers) is range:
        return [numbers.start, numbers.step]
    steps = list(map(sub, numbers[1:], numbers))
    if not any(steps):
        return [numbers[0], 0]
    unit = 1 if steps[0] == 1 else gcd(*steps)
    return [numbers[0], unit, *(steps if unit == 1 else map(floordiv, steps, repeat(unit)))]


def as_range(numbers: Sequence[int]) -> Sequence[int]:
    """The same numbers, as a range if they are evenly spaced."""
    if type(numbers) is range or len(numbers) < 2 or not (step := numbers[1] - numbers[0]):
        return numbers
    spaced = range(numbers[0], numbers[0] + step * len(numbers), step)
    return spaced if spaced[-1] == numbers[-1] and list(spaced) == list(numbers) else numbers


def sums(differences: list[int], count: int) -> Sequence[int]:
    first, unit, *steps = differences
    if steps:
        return list(accumulate(steps if unit == 1 else map(mul, steps, repeat(unit)), initial=first))
    return range(first, first + unit * count, unit) if unit else [first] * count


def select_differences(line: bytes, indexes: Sequence[int]) -> bytes:
    """As `select`, for a line of `differences`."""
    first, unit, *steps = msgspec.json.decode(line)
    if type(indexes) is range and indexes.step == 1:
        start = sum(steps[: indexes.start]) if steps else indexes.start
        steps = steps[indexes.start : indexes.stop - 1]
    else:
        places = pick(list(accumulate(steps, initial=0)), indexes) if steps else indexes
        start, steps = places[0], list(map(sub, places[1:], places))
    return msgspec.json.encode([first + unit * start, unit, *steps])
