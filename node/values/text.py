"""Bytes to text, for every file that a person may have saved."""

import codecs
import gzip
import io
import re
import tomllib
import zlib
from pathlib import Path
from typing import Any, TypeAlias

import chardet

from node.errors import Invalid, TooLarge, quoted
from node.values import limits

Text: TypeAlias = "io.TextIOWrapper[io.BufferedReader[Any]]"

UTF_8 = "utf-8-sig"
_PREVIEW_BYTES = 1024 * 1024
# Stands for bytes that do not decode, so that a reader can refuse one line and go on. No valid text has it.
UNDECODABLE = "\udcff"
MARK_UNDECODABLE = "lastdb_mark"
codecs.register_error(MARK_UNDECODABLE, lambda error: (UNDECODABLE, error.end))

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = (*(f"cp{number}" for number in range(1250, 1257)), "cp932", "cp949", "gb18030", "big5hkscs")
# Runs of NULs, colour codes and columns of figures say nothing of a log's language, and make it look like binary data.
_NOT_LANGUAGE = re.compile(rb"\0{4,}|\x1b|[\t-?]{8,}")


class _Gzip(gzip.GzipFile):
    def readinto(self, buffer: Any) -> int:
        try:
            return super().readinto(buffer)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise Invalid(f"{self.name} is a damaged gzip file: {error}.", "Copy or compress it again.") from None


def open_text(binary: Any, name: str, encoding: str | None = None) -> Text:
    """Unzip and decode a buffered stream, which need not seek. Lines end at LF, CRLF or CR, and keep their ends."""
    stream = io.BufferedReader(binary, _PREVIEW_BYTES)
    if stream.peek().startswith(b"\x1f\x8b"):
        stream = io.BufferedReader(_Gzip(name, "rb", fileobj=stream), _PREVIEW_BYTES)
    sample = _NOT_LANGUAGE.sub(lambda noise: b" " * len(noise[0]), stream.peek())
    found = chardet.detect(sample, max_bytes=_PREVIEW_BYTES, include_encodings=_UNICODE + _CODE_PAGES)
    if not (encoding := encoding or found["encoding"]):
        raise Invalid(f"{name} is not text: it looks like {found['mime_type']}.", "Unpack it, or save it as CSV.")
    try:
        codec = codecs.lookup(encoding).name
        # A file that starts as ASCII may go on as UTF-8, and a byte-order mark is never content.
        return io.TextIOWrapper(stream, UTF_8 if codec in ("ascii", "utf-8") else codec, MARK_UNDECODABLE, newline="")
    except LookupError:
        raise Invalid(f"{quoted(encoding)} is not an encoding.", "Name one like utf-8 or cp1251.") from None


def read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as binary, open_text(binary, str(path)) as text:
        content = re.sub(r"\r\n?", "\n", text.read(2 * limits.SETTINGS_FILE_BYTES + 2))
    if len(content) > limits.SETTINGS_FILE_BYTES:
        limit = f"{limits.SETTINGS_FILE_BYTES >> 20} MiB"
        raise TooLarge(f"{path} is over {limit}, the limit for a settings file.", "Check that it is the right file.")
    if UNDECODABLE in content:
        line = content.count("\n", 0, content.index(UNDECODABLE)) + 1
        raise Invalid(f"{path}, line {line}, has bytes that are not text.", "Save it as UTF-8.")
    try:  # The added line end makes a fault on the last line carry its number.
        return tomllib.loads(content + "\n")
    except ValueError as error:
        raise Invalid(f"{path} is not valid TOML: {error}.", 'Write each setting as name = "value".') from None
    except RecursionError:
        raise Invalid(f"{path} is nested too deeply.", "Check that it is the right file.") from None
