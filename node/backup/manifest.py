"""The manifest, which is written last and makes a set of files a backup, and the checks against it."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from node import activity
from node.backup.destinations import Destination
from node.errors import NotFound, quoted
from node.store import (
    open_snapshot,
)
from node.values.times import parse_time_us, to_datetime
from node.wire.disk import BackupInfo

MANIFEST = "manifest.json"
STORE = "lastdb.sqlite"
CONFIG = "config.toml"
CHUNKS = "chunks/"

_ID = re.compile(r"[0-9]{8}T[0-9]{6}\.[0-9]{6}Z-[0-9a-f]{8}")
# Only these names, so that a manifest cannot point outside its backup or the home.
FileName = Annotated[str, Meta(pattern=r"\A(lastdb\.sqlite|config\.toml|chunks/[0-9a-f]{32}\.zst)\Z")]


class Checksum(Struct):
    bytes: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "Checksum":
        with path.open("rb") as file:
            return cls(path.stat().st_size, hashlib.file_digest(file, "sha256").hexdigest())


class Manifest(Struct):
    format: int
    id: str
    created_at: str
    home: str
    rows: int
    files: dict[FileName, Checksum]

    @property
    def info(self) -> BackupInfo:
        size = sum(file.bytes for file in self.files.values())
        return BackupInfo(self.id, self.created_at, self.home, self.rows, size, len(self.files))


def new_id(at_us: int, user_hash: str, previous_id: str | None) -> str:
    """A home's ids sort in the order that its backups were taken, whatever the clock has done."""
    if previous_id:
        at_us = max(at_us, parse_time_us(previous_id.partition("-")[0], any_year=True) + 1)
    return f"{to_datetime(at_us):%Y%m%dT%H%M%S.%f}Z-{user_hash[:8]}"


def list_backups(destination: Destination, scratch: Path) -> tuple[list[Manifest], list[str]]:
    """The complete backups, newest first, and the ids of the others."""
    complete, incomplete = [], []
    for id in sorted(filter(_ID.fullmatch, destination.ids()), reverse=True):
        path = destination.fetch(id, MANIFEST, scratch / MANIFEST)
        try:
            manifest = msgspec.json.decode(path.read_bytes() if path else b"", type=Manifest)
        except (msgspec.DecodeError, UnicodeDecodeError):
            manifest = None
        if manifest and manifest.id == id and STORE in manifest.files:
            complete.append(manifest)
        else:
            incomplete.append(id)
    return complete, incomplete


def choose(destination: Destination, address: str, id: str | None, scratch: Path) -> list[Manifest]:
    """The backup with this id, or all of them, newest first."""
    found = [manifest for manifest in list_backups(destination, scratch)[0] if id in (None, manifest.id)]
    if not found:
        what = f"complete backup {quoted(id)}" if id else "complete backup"
        raise NotFound(
            f"{address} holds no {what}.",
            "DEST is the folder that holds the backups; `lastdb backup list` shows the ids for --id.",
            code="no_backup",
        )
    return found


def checked_files(
    destination: Destination, manifest: Manifest, scratch: Path
) -> Iterator[tuple[str, Path | None, list[str]]]:
    """Each file's name, a local copy that lasts until the next, and what is wrong with it."""
    for name, checksum in manifest.files.items():
        path = destination.fetch(manifest.id, name, scratch / "fetched")
        if path is None:
            yield name, None, [f"{name} is missing"]
        elif Checksum.of(path) != checksum:
            yield name, path, [f"{name} does not match its checksum"]
        elif name == STORE:
            with open_snapshot(path) as tx:
                problems = tx.file_problems()
            yield name, path, problems
        else:
            yield name, path, []


def verify(destination: Destination, manifest: Manifest, scratch: Path) -> list[str]:
    found: list[str] = []
    with activity.track(f"Verifying {manifest.id}", len(manifest.files)) as progress:
        for _, _, problems in checked_files(destination, manifest, scratch):
            found += problems
            progress.done += 1
    return found
