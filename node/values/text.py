"""Bytes to text, for every file that a person may have saved."""

import codecs
import gzip
import io
import re
import tomllib
import zlib
from pathlib import Path
from typing import Any

import chardet

from node.errors import Invalid, TooLarge, quoted
from node.values import limits

UTF_8 = "utf-8-sig"
GZIP_FAULTS = (EOFError, gzip.BadGzipFile, zlib.error)
_PREVIEW_BYTES = 1024 * 1024
# Stands for bytes that do not decode, so that a reader can refuse one line and go on. No valid text has it.
UNDECODABLE = "\udcff"
MARK_UNDECODABLE = "lastdb_mark"
codecs.register_error(MARK_UNDECODABLE, lambda error: (UNDECODABLE, error.end))

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = (*(f"cp{number}" for number in range(1250, 1257)), "cp932", "cp949", "gb18030", "big5hkscs", "koi8-r")


def _evidence(head: bytes) -> bytes:
    """The words that show the encoding. Figures, signs such as °C, colour codes and damage would mislead chardet."""
    if re.search(rb"[\0-\6]", head := re.sub(rb"\0{4,}|\x1b", lambda noise: b" " * len(noise[0]), head)):
        return head  # It is UTF-16, or no text at all.
    words = [word for word in re.findall(rb"[@-\xff]+", b"" if head.isascii() else head) if not word.isascii()][:5000]
    valid = [word for word in words if word.decode(errors="ignore").encode() == word]
    lettered = [word for word in words if len(word) > (1 if max(word) >= 0xC0 else 3)]
    return b"".join(word + b" " for word in dict.fromkeys(valid if 2 * len(valid) >= len(words) else lettered))


def open_text(binary: Any, name: str, encoding: str | None = None) -> "io.TextIOWrapper[Any]":
    """Unzip and decode a buffered stream, which need not seek. Lines end at LF, CRLF or CR, and keep their ends."""
    stream = io.BufferedReader(binary, _PREVIEW_BYTES)
    if stream.peek().startswith(b"\x1f\x8b"):
        stream = io.BufferedReader(gzip.GzipFile(fileobj=stream), _PREVIEW_BYTES)
    plain = "ascii" if (head := stream.peek()).isascii() else "cp1252"
    found = chardet.detect(_evidence(head), include_encodings=_UNICODE + _CODE_PAGES, empty_input_encoding=plain)
    if not (encoding := encoding or found["encoding"]):
        raise Invalid(f"{name} is not text: it looks like {found['mime_type']}.", "Unpack it, or save it as CSV.")
    try:
        codec = codecs.lookup(encoding).name
        # A file that starts as ASCII may go on as UTF-8, and a byte-order mark is never content.
        return io.TextIOWrapper(stream, UTF_8 if codec in ("ascii", "utf-8") else codec, MARK_UNDECODABLE, newline="")
    except LookupError:
        raise Invalid(f"{quoted(encoding)} is not an encoding.", "Name one like utf-8 or cp1251.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as binary, open_text(binary, str(path)) as text:
            text.reconfigure(newline=None)
            content = text.read(limits.SETTINGS_FILE_BYTES + 1)
        if len(content) > limits.SETTINGS_FILE_BYTES:
            raise TooLarge(f"{path} is over {limits.SETTINGS_FILE_BYTES >> 20} MiB.", "Is it a settings file?")
        if UNDECODABLE in content:
            line = content.count("\n", 0, content.index(UNDECODABLE)) + 1
            raise Invalid(f"{path}, line {line}, has bytes that are not text.", "Save it as UTF-8.")
        return tomllib.loads(content + "\n")  # The added line end makes a fault on the last line carry its number.
    except (ValueError, RecursionError, *GZIP_FAULTS) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise Invalid(f"{path} is not valid TOML: {cause}.", 'Write each setting as name = "value".') from None
