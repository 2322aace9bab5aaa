"""Bytes to text, for every file that a person may have saved."""

import codecs
import gzip
import io
import re
import tomllib
import zlib
from pathlib import Path
from typing import IO, Any, TypeAlias

from node.errors import Invalid, TooLarge, quoted
from node.values import limits

Text: TypeAlias = "io.TextIOWrapper[io.BufferedReader[Any]]"

PREVIEW_BYTES = 1024 * 1024
# Stands for bytes that do not decode, so that a reader can refuse one line and go on. No valid text has it.
UNDECODABLE = "\udcff"
MARK_UNDECODABLE = "lastdb_mark"
codecs.register_error(MARK_UNDECODABLE, lambda error: (UNDECODABLE, error.end))

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Almost any bytes decode as Windows-1252. These would be garbled: UTF-8's accents, punctuation and
# byte-order mark, and a word in another alphabet.
_NOT_WINDOWS_1252 = re.compile(rb"\xc3[\x80-\xbf]|\xe2\x80|\xef\xbb\xbf|[\xb0-\xff]{5}")
_GZIP_MAGIC = b"\x1f\x8b"


class _Borrowed(io.RawIOBase):
    """Fills each read, so that a peek at a pipe sees as far as one at a file. Leaves the stream open."""

    def __init__(self, stream: IO[bytes] | gzip.GzipFile, name: str) -> None:
        self._stream = stream
        self._name = name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        filled = 0
        try:
            while filled < len(buffer) and (data := self._stream.read(len(buffer) - filled)):
                buffer[filled : filled + len(data)] = data
                filled += len(data)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise Invalid(f"{self._name} is a damaged gzip file: {error}.", "Copy or compress it again.") from None
        return filled


def open_text(binary: IO[bytes], name: str = "The input", encoding: str | None = None) -> Text:
    """Unzip and decode. Lines end at LF, CRLF or CR, and keep their ends. `binary` need not seek."""
    stream = io.BufferedReader(_Borrowed(binary, name), PREVIEW_BYTES)
    if stream.peek().startswith(_GZIP_MAGIC):
        stream = io.BufferedReader(_Borrowed(gzip.GzipFile(fileobj=stream), name), PREVIEW_BYTES)
    try:
        codec = codecs.lookup(encoding or _detect_encoding(stream.peek(), name)).name
        # A file that starts as ASCII may go on as UTF-8, and a byte-order mark is never content.
        codec = "utf-8-sig" if codec in ("ascii", "utf-8") else codec
        return io.TextIOWrapper(stream, codec, MARK_UNDECODABLE, newline="")
    except LookupError:
        raise Invalid(f"{quoted(encoding)} is not an encoding.", "Name one like utf-8 or cp1251.") from None


def _detect_encoding(head: bytes, name: str) -> str:
    import chardet

    found = chardet.detect(
        head,
        max_bytes=PREVIEW_BYTES,
        include_encodings=_ENCODINGS,
        no_match_encoding="utf-8",
        compat_names=False,
    )
    encoding = found["encoding"]
    if encoding is None:
        raise Invalid(
            f"{name} is not text: it looks like {found['mime_type']}.",
            "Unpack it, or save it as UTF-8 text (from a spreadsheet, as CSV).",
        )
    if encoding == "cp1252" and _NOT_WINDOWS_1252.search(head):
        raise Invalid(
            f"{name} is neither UTF-8 nor Windows-1252 throughout.",
            "Save it as UTF-8, or name its encoding, like `lastdb import --encoding cp1251`.",
        )
    return encoding


def preview(text: Text) -> str:
    """The start of a stream that nothing has read yet, without consuming it."""
    return text.buffer.peek().decode(text.encoding, "replace")


def read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as binary:
        text = open_text(binary, str(path))
        data = text.buffer.read(limits.SETTINGS_FILE_BYTES + 1)
    if len(data) > limits.SETTINGS_FILE_BYTES:
        raise TooLarge(
            f"{path} is over {limits.SETTINGS_FILE_BYTES >> 20} MiB, the limit for a settings file.",
            "Check that it is the right file, or split it.",
        )
    content = io.StringIO(data.decode(text.encoding, MARK_UNDECODABLE), newline=None).read()
    if UNDECODABLE in content:
        line = content.count("\n", 0, content.index(UNDECODABLE)) + 1
        raise Invalid(f"{path}, line {line}, has bytes that are not text.", "Save it as UTF-8.")
    try:
        # The added line end makes a fault on the last line carry its number.
        return tomllib.loads(content + "\n")
    except ValueError as error:
        raise Invalid(f"{path} is not valid TOML: {error}.", 'Write each setting as name = "value".') from None
    except RecursionError:
        raise Invalid(f"{path} is nested too deeply.", "Check that it is the right file.") from None
