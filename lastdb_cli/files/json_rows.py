"""Rows from JSON: one object a line, or a document of objects laid out in any way."""

import json
import re
from typing import Any, TextIO

import msgspec

from lastdb_cli.files.lines import NOT_TEXT, RECORD_CHARS, TOO_LONG, BadLine, Lines, Row, Rows
from node.errors import Invalid, TooLarge
from node.values.text import UNDECODABLE

_ARRAY = r'\[\s*[\[\]{"0-9]'
_OBJECT_OF_MANY_LINES = r'\{([^\r\n]*[,{\[])?[ \t]*[\r\n]+[ \t"]'
_DOCUMENT = re.compile(rf"\s*({_ARRAY}|{_OBJECT_OF_MANY_LINES})")
# A few lines are tried, so that a bad first line is only a bad line.
_JSON_LINES = re.compile(r'\s*+(\{|([^\r\n]*+[\r\n]++){1,4}\{\s*"\w[^"]*"\s*:)')
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_BLOCK_CHARS = 1024 * 1024
_TOO_DEEP = "It is nested too deeply."

_decode = msgspec.json.Decoder().decode


def is_document(head: str) -> bool:
    return _DOCUMENT.match(head) is not None


def is_json_lines(head: str) -> bool:
    return _JSON_LINES.match(head) is not None


def count_rows(head: str) -> int:
    """Roughly: the objects that are inside no other."""
    rows = depth = 0
    for brace in re.findall("[{}]", head):
        rows += depth == 0
        depth = depth + 1 if brace == "{" else max(depth - 1, 0)
    return rows


def parse_json(text: str) -> Any:
    """Raises ValueError with a sentence for the user."""
    try:
        return _decode(text)
    except msgspec.DecodeError as error:
        raise ValueError(f"It is not valid JSON: {str(error).removeprefix('JSON is malformed: ')}.") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def _parse_row(line: int, text: str) -> Row | BadLine:
    try:
        row = parse_json(text)
    except ValueError as error:
        return BadLine(line, str(error))
    return row if type(row) is dict else BadLine(line, 'It is not a JSON object, like {"id": "a"}.')


def line_rows(lines: Lines) -> Rows:
    for number, line in enumerate(lines, 1):
        lines.record_chars = 0
        if lines.fault and (fault := lines.take_fault()):
            yield number, BadLine(number, fault)
        elif not line.isspace():
            yield number, _parse_row(number, line)


def document_rows(text: TextIO, name: str) -> Rows:
    """The objects in an array, or one after another. Only one block of the file is in memory."""
    # Only the standard decoder says where a value ends, but it also lets NaN and broken escapes through.
    find_end = json.JSONDecoder(parse_int=str).raw_decode
    block, start, line, in_array = "", 0, 1, False
    while True:
        gap = _BETWEEN_VALUES.match(block, start)
        assert gap is not None
        line, start = line + gap[0].count("\n"), gap.end()
        if block.startswith("]" if in_array else "[", start):
            start, in_array = start + 1, not in_array
            continue
        try:
            end = find_end(block, start)[1]
        except RecursionError:
            raise Invalid(f"{name}, line {line}: {_TOO_DEEP}", "Remove that row.") from None
        except json.JSONDecodeError as error:
            # The value may only be cut by the end of the block, so it is at fault once more text is no help.
            if len(block) - start < RECORD_CHARS and (more := text.read(_BLOCK_CHARS)):
                block, start = block[start:] + more, 0
                continue
            if start == len(block) and not in_array:
                return
            raise _malformed(name, line, start, error) from None
        value, start = block[start:end], end
        if UNDECODABLE in value:
            yield line, BadLine(line, NOT_TEXT)
        else:
            yield line, _parse_row(line, value)
        line += value.count("\n")


def _malformed(name: str, line: int, start: int, error: json.JSONDecodeError) -> Invalid | TooLarge:
    runs_on = error.msg.startswith("Unterminated") or error.pos - start >= RECORD_CHARS // 2
    if runs_on and len(error.doc) - start >= RECORD_CHARS:
        return TooLarge(f"{name}, line {line}: {TOO_LONG}", "Give an array of rows, or one row a line.")
    line += error.doc.count("\n", start, error.pos)
    cause = "the file ends too soon" if error.pos == len(error.doc) else error.msg
    return Invalid(f"{name}, line {line}: It is not valid JSON ({cause}).", "Mend it there, and run it again.")
