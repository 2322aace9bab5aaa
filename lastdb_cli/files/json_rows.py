"""Rows from JSON: one object a line, or a document of objects laid out in any way."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

import msgspec

from lastdb_cli.files.batches import BLOCK_CHARS, RECORD_CHARS, Batch, Blocks, Noted, Row, blocks, find_fault, runs_on
from lastdb_cli.files.columns import Columns
from node.errors import Invalid

_DOCUMENT = re.compile(r'\s*(\[\s*[\[\]{"]|\{([^\r\n]*[,{\[])?[ \t]*[\r\n]+[ \t"])')  # an array, or a laid-out object
# For JSON Lines a few lines are tried, so that a bad first line is only a bad line.
JSON_START = re.compile(_DOCUMENT.pattern + r'|[\s\0]*+($|\{|([^\r\n]*+[\r\n]++){1,4}\{\s*"[\w@][^"]*"\s*:)')
_BETWEEN_VALUES = re.compile(r"[\s,]*+(?P<bracket>[\[\]]?)")
_decode_row = msgspec.json.Decoder(dict).decode
_TEXT_OR_NAN = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|NaN')


def parse_json(text: str) -> Any:
    """Raises ValueError with a sentence for the user."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error).split(": ", 1)[-1]
        raise ValueError(f"It is not valid JSON: {cause}.") from None


def parse_row(text: str) -> Row:
    if fault := find_fault(text):
        raise ValueError(fault)
    if type(row := parse_json(text)) is not dict:
        raise ValueError('It is not a JSON object, like {"id": "a"}.')
    return row


def _parse_loosely(text: str) -> Row | Noted:
    """Also takes the NaN that Python writes, and the bare colour codes that loggers leave in strings."""
    with_nulls = _TEXT_OR_NAN.sub(lambda found: found[1] or "null", text) if "NaN" in text else text
    row = parse_row(with_nulls.replace("\x1b", "\\u001b"))
    return row if with_nulls == text else Noted(row, "NaN was read as null")


def read_batches(text: TextIO, head: str, name: str, columns: Columns) -> Iterator[Batch]:
    is_checked = False
    for lines, texts in _document_blocks(text, name) if _DOCUMENT.match(head) else blocks(text, name):
        try:
            batch = Batch(lines, {}, list(map(_decode_row, texts)))
        except (ValueError, RecursionError):
            filled = {line: record for line, record in zip(lines, texts, strict=True) if record.strip()}
            batch = Batch(list(filled), {}).parse_rows(_parse_loosely, filled.values())
        columns.match_rows(batch.mixed)
        if not is_checked and (names := sorted(set[str]().union(*batch.mixed))):  # They stand for a header.
            columns.check_keys(names, name, "A key field may be a nested one, like tags.host.")
            is_checked = True
        yield batch


def _document_blocks(text: TextIO, name: str) -> Blocks:
    """The objects in an array, or one after another."""
    # Of the decoders, only the standard one says where a value ends, which gives each row its line and its bound.
    find_end = json.JSONDecoder(parse_int=str, strict=False).raw_decode
    block, start, line, in_array, lines, texts = "", 0, 1, False, list[int](), list[str]()
    while gap := _BETWEEN_VALUES.match(block, start):
        line, start = line + gap[0].count("\n"), gap.start("bracket")
        if gap["bracket"] == ("]" if in_array else "["):
            start, in_array = start + 1, not in_array
            continue
        try:
            end = find_end(block, start)[1]
        except RecursionError:
            raise Invalid(f"{name}, line {line}: It is nested too deeply.", "Remove that row.") from None
        except json.JSONDecodeError as error:
            yield lines, texts
            # The value may only be cut by the end of the block, so it is at fault once more text is no help.
            if (size := len(block) - start) < RECORD_CHARS and (more := text.read(max(BLOCK_CHARS, size))):
                block, start, lines, texts = block[start:] + more, 0, [], []
                continue
            if not size and not in_array:
                return
            if size >= RECORD_CHARS and (error.msg.startswith("Unterminated") or error.pos - start > size // 2):
                raise runs_on(name, line) from None
            line += block.count("\n", start, error.pos)
            cause = "the file ends too soon" if error.pos == len(block) else error.msg
            raise Invalid(f"{name}, line {line}: It is not valid JSON ({cause}).", "Mend it there.") from None
        lines.append(line)
        texts.append(block[start:end])
        line, start = line + texts[-1].count("\n"), end
