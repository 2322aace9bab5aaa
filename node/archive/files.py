"""The files of an archive: gzipped JSON Lines in export's form, in a folder for each schema and date."""

import hashlib
import re
import shlex
import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, Future
from functools import cached_property
from pathlib import Path

import msgspec

from node import records
from node.chunk_files import Content
from node.errors import Unavailable
from node.store import RowGroup, Schema, keys
from node.system import disk
from node.values.times import to_datetime
from node.values.units import DAY_US

# Higher levels make the sweep wait for the compressor.
_GZIP_LEVEL = 4
_GZIP_FORMAT = 16 + zlib.MAX_WBITS
_PART_BYTES = 1024 * 1024
# File systems allow a name 255 bytes.
_LONGEST_LABEL_BYTES = 240
_NOT_IN_A_NAME = re.compile(r"[^-\w.\x80-\U0010ffff]")
_encode_lines = msgspec.json.Encoder().encode_lines


def lines(schema: Schema, group: RowGroup) -> list[bytes]:
    return _encode_lines(records.exported(schema, group)).splitlines(keepends=True)


def sample_lines(schema: Schema, manifest_line: bytes, content: Content) -> bytes:
    """A chunk goes in as its samples, each a row with a key of its own, so that they can be queried and imported."""
    manifest = msgspec.json.decode(manifest_line)
    key, chunk_id = manifest["_key"], manifest["_key"]["range"].rpartition("#")[2]
    partition = {hash_field: key["hash"]} if (hash_field := schema.info.key.hash_field) else {}
    ages = {name: manifest[name] for name in ("_written_at", "_expires_at")}
    return _encode_lines(
        partition | sample | {"_key": key | {"range": f"{keys.time_key(at * 1000)}#{chunk_id}{number:04}"}} | ages
        for number, (at, sample) in enumerate(zip(content.times_us, content.samples, strict=True))
    )


def row_times(group: RowGroup) -> Sequence[int]:
    """The time that files each row under a date: that in its key, or else that of its last write."""
    if not (rests := group.rests):
        return group.times
    return [
        at if keys.is_dated(rest) else written
        for at, rest, written in zip(group.times, rests, group.written, strict=True)
    ]


def folder(schema: Schema, day: int) -> str:
    """`day` counts from 1970. Query engines read such names as columns, and undo the escapes."""
    return f"{_schema_folder(schema)}/date={to_datetime(day * DAY_US):%Y-%m-%d}"


def make_folder(schema: Schema, address: str) -> None:
    """This is done once, when the archive is set, so that a disk which is later not mounted can be noticed."""
    if address.startswith("/"):
        disk.make_private_folder(Path(address, _schema_folder(schema)))


def require_folder(schema: Schema, address: str) -> None:
    if address.startswith("/") and not (path := Path(address, _schema_folder(schema))).is_dir():
        raise Unavailable(
            f"{address} failed: its folder {path.name} has gone. Mount its disk, or make that folder again.",
            shlex.join(["mkdir", "-p", str(path)]),
            code="storage_error",
        )


def _schema_folder(schema: Schema) -> str:
    label = _NOT_IN_A_NAME.sub(lambda match: f"%{ord(match[0]):02X}", schema.label)
    if len(label.encode()) > _LONGEST_LABEL_BYTES:
        label = f"{re.sub('%..', '_', label)[:50]}~{hashlib.sha256(label.encode()).hexdigest()[:16]}"
    return f"schema={label}"


class File:
    """One file, made in memory. `compressing` must have a single thread, which works while more lines are made."""

    def __init__(self, compressing: Executor) -> None:
        self.digests: list[bytes] = []
        self._compressing = compressing
        self._lines = bytearray()
        self._parts: list[Future[bytes]] = []

    @cached_property
    def _compressor(self) -> "zlib._Compress":
        return zlib.compressobj(_GZIP_LEVEL, wbits=_GZIP_FORMAT)

    def add(self, lines: Iterable[bytes], digests: Iterable[bytes]) -> None:
        self._lines += b"".join(lines)
        self.digests += digests
        if len(self._lines) >= _PART_BYTES:
            self._parts.append(self._compressing.submit(self._compressor.compress, self._lines))
            self._lines = bytearray()

    def name(self, user_hash: str) -> str:
        """The same rows of the same node always get the same name, so sending them again adds nothing."""
        return f"{user_hash[:16]}-{hashlib.sha256(b''.join(self.digests)).hexdigest()[:24]}.jsonl.gz"

    def content(self) -> bytes:
        parts = [part.result() for part in self._parts]
        return b"".join([*parts, self._compressor.compress(self._lines), self._compressor.flush()])
