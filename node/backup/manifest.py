"""The manifest, which is written last and makes a set of files a backup."""

import builtins
import hashlib
import re
from typing import IO, Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from node.destinations import Destination
from node.errors import NotFound, quoted
from node.values.times import parse_time_us, to_datetime
from node.wire.disk import BackupInfo

MANIFEST = "manifest.json"
STORE = "lastdb.sqlite"
CONFIG = "config.toml"
CHUNKS = "chunks/"
ENCRYPTED = ".age"

_ID = re.compile(r"[0-9]{8}T[0-9]{6}\.[0-9]{6}Z-[0-9a-f]{8}")
# Only these names, so that a manifest cannot point outside its backup or the home.
FileName = Annotated[str, Meta(pattern=r"\A(lastdb\.sqlite|config\.toml|chunks/[0-9a-f]{32}\.zst)(\.age)?\Z")]


class Checksum(Struct):
    bytes: int
    sha256: str

    @classmethod
    def of(cls, file: IO[builtins.bytes]) -> "Checksum":
        """Of a file that has just been opened. It is left at its start."""
        digest = hashlib.file_digest(file, "sha256")  # type: ignore[call-overload]
        checksum = cls(file.tell(), digest.hexdigest())
        file.seek(0)
        return checksum


class Manifest(Struct, omit_defaults=True):
    """Checksums are of the files as stored, so those of an encrypted backup let nobody test a guess at its content."""

    format: int
    id: str
    created_at: str
    home: str
    rows: int
    files: dict[FileName, Checksum]
    recipient: str | None = None

    @property
    def info(self) -> BackupInfo:
        size = sum(file.bytes for file in self.files.values())
        return BackupInfo(self.id, self.created_at, self.home, self.rows, size, len(self.files), self.recipient)

    @property
    def contents(self) -> dict[str, Checksum]:
        """The files, by the names that they have in a home."""
        return {name.removesuffix(ENCRYPTED): checksum for name, checksum in self.files.items()}

    def stored_name(self, name: str) -> str:
        return name + ENCRYPTED if self.recipient else name


class Listing(NamedTuple):
    """Each is newest first. A manifest is unreadable when it is damaged, or is from a newer lastdb."""

    complete: list[Manifest]
    cut_short: list[str]
    unreadable: list[str]


def new_id(at_us: int, user_hash: str, previous_id: str | None) -> str:
    """A home's ids sort in the order that its backups were taken, whatever the clock has done."""
    if previous_id:
        at_us = max(at_us, parse_time_us(previous_id.partition("-")[0], any_year=True) + 1)
    return f"{to_datetime(at_us):%Y%m%dT%H%M%S.%f}Z-{user_hash[:8]}"


def list_backups(destination: Destination) -> Listing:
    listing = Listing([], [], [])
    for id in sorted(filter(_ID.fullmatch, destination.folders()), reverse=True):
        if (file := destination.open(id, MANIFEST)) is None:
            listing.cut_short.append(id)
            continue
        try:
            with file:
                manifest = msgspec.json.decode(file.read(), type=Manifest)
        except (msgspec.DecodeError, UnicodeDecodeError):
            manifest = None
        if manifest and manifest.id == id and manifest.stored_name(STORE) in manifest.files:
            listing.complete.append(manifest)
        else:
            listing.unreadable.append(id)
    return listing


def choose(destination: Destination, id: str | None) -> list[Manifest]:
    """The backup with this id, or all of them, newest first."""
    found = [manifest for manifest in list_backups(destination).complete if id in (None, manifest.id)]
    if not found:
        what = f"complete backup {quoted(id)}" if id else "complete backup"
        raise NotFound(
            f"{destination.address} holds no {what}.",
            "DEST is the folder that holds the backups; `lastdb backup list` shows the ids for --id.",
            code="no_backup",
        )
    return found


def remove(destination: Destination, id: str) -> None:
    """The manifest goes first, so that what is left of a backup never counts as one."""
    destination.remove(id, MANIFEST)
    destination.remove_folder(id)
