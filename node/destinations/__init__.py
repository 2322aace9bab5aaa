"""Where backups and archives are kept: named files in folders, on a file system or in S3-compatible storage."""

from pathlib import Path
from typing import IO, Protocol

from node.destinations.folder import Folder
from node.errors import Invalid
from node.values.addresses import check_address


class Destination(Protocol):
    address: str

    def folders(self) -> list[str]:
        """The names of those at the top."""

    def staging(self, folder: str, name: str, scratch: Path) -> Path:
        """Where to write a file that is then passed to `put`."""

    def put(self, folder: str, name: str, source: Path | bytes) -> None:
        """The file appears whole or not at all, and is durable when this returns."""

    def has(self, folder: str, name: str) -> bool:
        """Whether the file is there, and durable."""

    def open(self, folder: str, name: str, scratch: Path | None = None) -> IO[bytes] | None:
        """None when there is no such file. A download has no name, and takes room in `scratch` or else in TMPDIR."""

    def remove(self, folder: str, name: str) -> None: ...

    def remove_partial(self, folder: str, name: str) -> None:
        """Clears what a `put` that was cut short left behind, and never a whole file."""

    def remove_folder(self, folder: str) -> None: ...


def open_destination(address: str, variables: dict[str, str]) -> Destination:
    """`variables` are the environment's settings for S3."""
    check_address(address)
    if not address.startswith("s3://"):
        return Folder(address)
    try:
        from node.destinations.bucket import Bucket
    except ModuleNotFoundError:
        raise Invalid(
            "S3 needs the `cloud` extra, which is not installed.",
            "pip install obstore, and restart the node.",
            code="missing_extra",
        ) from None
    return Bucket(address, variables)
