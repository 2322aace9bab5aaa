"""The syntax of InfluxDB's line protocol: `measurement,tag=text field=1.5,count=2i,note="text" 1709294400`.

A function that meets a mistake raises ValueError, which says what it is.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, compress, repeat
from operator import lt
from typing import Any, NamedTuple

import msgspec

from node.errors import quoted
from node.values import limits

# A text value may hold newlines. One whose closing quote is not followed by a separator is taken to be unclosed, so
# that a broken line does not swallow the lines after it.
_TEXT_START = r'"(?:[^"\\]++|\\(?s:.))*+'
_TEXT = rf'{_TEXT_START}"(?=[, \t\r\n])'
_NAME = r"(?:[^\\,= \n]++|\\[,= ]?)++"


def _line_pattern(text_value: str) -> str:
    """Matches any line, as its series, its fields and the rest. They are all empty for a comment."""
    series = r"(?:[^\\ \r\n]++|\\ ?)*+"
    fields = rf'(?:[^\\ \r\n"]++|(?<==){text_value}|\\(?: |="?)?|")*+'
    return rf"[ \t]*+(?:#[^\n]*+|({series}) *+({fields}) *+([^\n]*+))\n"


_LINE = re.compile(_line_pattern(_TEXT))
# A text value that is still open at the end takes all that is left, so its line is not matched.
_WHOLE_LINE = re.compile(_line_pattern(rf'(?:{_TEXT}|{_TEXT_START}[\\"]?\Z)').encode())
_ORDINARY_BYTES = bytes(range(256)).translate(None, b' \n\\"#\t\r')
_MEASUREMENT = re.compile(r"(?:[^\\,]++|\\,?)++")
_PLAIN_SERIES = re.compile(r"[^\\,= ]++(?:,[^\\,= \n]++=[^\\,= \n]++)*+")
_TAG = re.compile(rf",({_NAME})=({_NAME})")
_FIELD = re.compile(rf"({_NAME})=({_TEXT}|[^,\n]*+)([,\n])|.+", re.DOTALL)
_WHOLE_TEXT = re.compile(rf'{_TEXT_START}"')
_FLOAT_CHARACTERS = re.compile(r"[-+.0-9eE]++")
_INTEGER = re.compile(r"(-?[0-9]{1,20})i|([0-9]{1,20})u")
_SMALL_INTEGERS = re.compile(r"(?:-?[0-9]{1,18}+i,)*+")
_BOOLEANS = {word: word[0] in "tT" for word in "t T true True TRUE f F false False FALSE".split()}  # noqa: SIM905
_ESCAPE_IN_TAG, _ESCAPE_IN_NAME, _ESCAPE_IN_TEXT = (re.compile(rf"\\([{each}])") for each in (",= ", ',= "', r'"\\'))
_FEWEST_ALIKE = 4
_decode_floats = msgspec.json.Decoder(list[float]).decode
_ENDLESS_BYTES = 2 * limits.ROW_BYTES
_ESCAPES = str.maketrans({",": r"\,", "=": r"\=", " ": r"\ "})

# Its key as InfluxDB's SHOW SERIES spells it, the names of its tags in order, and its measurement and their values.
Series = tuple[str, tuple[str, ...], list[str]]


class Lines(NamedTuple):
    """The three parts of each line that is not blank or a comment, and its number."""

    series: Sequence[str]
    fields: Sequence[str]
    times: Sequence[str]
    numbers: Sequence[int]


def in_whole_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, cut only between lines and passed on as soon as a line is whole."""
    held = b""
    for piece in pieces:
        held += piece
        whole = last_newline = held.rfind(b"\n") + 1
        if b'"' in held:
            whole = 0
            while line := _WHOLE_LINE.match(held, whole):
                whole = line.end()
        if len(held) - whole > _ENDLESS_BYTES:
            # Give up on a quote that never closes. Of an endless line, keep only enough for it to be refused.
            whole, held = last_newline, held[: last_newline + _ENDLESS_BYTES]
        if whole:
            yield held[:whole]
            held = held[whole:]
    if held:
        yield held


def split_lines(data: bytes, first_number: int) -> Lines:
    """It refuses nothing. Bytes that are not UTF-8 stay in their line, which `check_text` then refuses."""
    data = data.removesuffix(b"\n") + b"\n"
    text, marks = data.decode(errors="surrogateescape"), data.translate(None, _ORDINARY_BYTES)
    # Most lines are just three words.
    if marks == b"  \n" * (count := len(marks) // 3) and all(words := text[:-1].replace("\n", " ").split(" ")):
        return Lines(words[0::3], words[1::3], words[2::3], range(first_number, first_number + count))
    series, fields, times = zip(*_LINE.findall(text), strict=True)
    numbers = list(accumulate((1 + each.count("\n") for each in fields[:-1]), initial=first_number))
    columns: list[Sequence[Any]] = [series, fields, [time.strip(" \t\r") for time in times], numbers]
    kept = [first or rest for first, rest in zip(series, columns[2], strict=True)]
    return Lines(*(list(compress(column, kept)) for column in columns))


def check_text(text: str) -> None:
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise ValueError("It is not UTF-8 text.") from None
    if size > limits.ROW_BYTES:
        raise ValueError(f"It is over {limits.ROW_BYTES} bytes.")


def parse_series(text: str) -> Series:
    # Most collectors send a series just as its key is spelt.
    if _PLAIN_SERIES.fullmatch(text):
        words = text.replace(",", "=").split("=")
        if all(map(lt, names := tuple(words[1::2]), names[1:])):
            return text, names, words[::2]
    if not (found := _MEASUREMENT.match(text)):
        raise ValueError("It has no measurement.")
    measurement, tags, position = _unescaped(found[0], _ESCAPE_IN_NAME), {}, found.end()
    while position < len(text):
        if not (tag := _TAG.match(text, position)):
            raise ValueError(f"{quoted(text[position:].removeprefix(','))} does not start with a tag like name=value.")
        name, value = (_unescaped(part, _ESCAPE_IN_TAG) for part in tag.groups())
        if name in tags:
            raise ValueError(f"It has the tag {quoted(name)} twice.")
        tags[name], position = value, tag.end()
    names = tuple(sorted(tags))
    pairs = (f",{name.translate(_ESCAPES)}={tags[name].translate(_ESCAPES)}" for name in names)
    key = measurement.replace(",", r"\,").replace(" ", r"\ ") + "".join(pairs)
    return key, names, [measurement, *map(tags.__getitem__, names)]


def parse_fields(text: str) -> dict[str, Any]:
    if not text:
        raise ValueError("It has no fields.")
    fields = {}
    for name, value, _ in _FIELD.findall(text + "\n"):
        if not name:
            raise ValueError("Its fields are not all like name=value, with commas between.")
        fields[_unescaped(name, _ESCAPE_IN_NAME)] = _value(value)
    return fields


def parse_field_columns(texts: Sequence[str]) -> dict[str, list[Any]]:
    """What `parse_fields` gives for each text, but much sooner. Raises ValueError unless all have the same fields."""
    joined = "\n".join(texts) + "\n"
    if '"' in joined or "\\" in joined:
        words = _FIELD.split(joined)[1:]  # each field's name, value and separator, and an empty word
        names, values, marks = words[0::4], words[1::4], words[2::4]
    else:  # with nothing escaped, splitting is much faster
        words = joined.replace(",", "=,=").replace("\n", "=\n=").split("=")[:-1]
        names, values, marks = words[0::3], words[1::3], words[2::3]
    width, count = marks.index("\n") + 1, len(texts)
    if marks != ([","] * (width - 1) + ["\n"]) * count or names != names[:width] * count or not all(names[:width]):
        raise ValueError("The lines have different fields.")
    return {_unescaped(names[n], _ESCAPE_IN_NAME): _values(values[n::width]) for n in range(width)}


def parse_alike(texts: Sequence[str]) -> dict[int, dict[str, Any]]:
    """By index, what `parse_fields` gives for those texts that can be read as columns along with others."""
    groups: dict[tuple[str, str, int], list[int]] = defaultdict(list)
    for index, text in enumerate(texts):
        # Texts that agree in their first name, last name and number of fields nearly always agree in the rest.
        first, last = text[: text.find("=")], text[text.rfind(",") + 1 : text.rfind("=")]
        groups[first, last, text.count("=")].append(index)
    parsed: dict[int, dict[str, Any]] = {}
    for indexes in (each for each in groups.values() if len(each) >= _FEWEST_ALIKE):
        with suppress(ValueError):
            columns = parse_field_columns([texts[index] for index in indexes])
            rows = map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True)))
            parsed.update(zip(indexes, rows, strict=True))
    return parsed


def _unescaped(text: str, escape: re.Pattern[str]) -> str:
    return escape.sub(r"\1", text) if "\\" in text else text


def _values(texts: Sequence[str]) -> list[Any]:
    if _FLOAT_CHARACTERS.fullmatch("".join(texts)):
        with suppress(msgspec.DecodeError):  # JSON has fewer ways to spell a number, and drops the sign of -0
            if "-0" not in texts and len(floats := _decode_floats(f"[{','.join(texts)}]")) == len(texts):
                return floats
    elif _SMALL_INTEGERS.fullmatch(joined := ",".join(texts) + ","):
        return list(map(int, joined.split("i,")[:-1]))
    return list(map(_value, texts))


def _value(text: str) -> float | int | str | bool:
    if integer := _INTEGER.fullmatch(text):
        if -(2**63) <= (whole := int(text[:-1])) < (2**63 if integer[1] else 2**64):
            return whole
    elif _FLOAT_CHARACTERS.fullmatch(text):
        with suppress(ValueError):
            if math.isfinite(number := float(text)):
                return number
    elif _WHOLE_TEXT.fullmatch(text):
        return _unescaped(text[1:-1], _ESCAPE_IN_TEXT)
    elif text in _BOOLEANS:
        return _BOOLEANS[text]
    raise ValueError(f"The value {quoted(text)} is not a number that fits in 64 bits, a boolean or text in quotes.")
