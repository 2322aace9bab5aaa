"""Where backups are kept. Each backup is a set of files under its id."""

import shutil
from pathlib import Path
from typing import Protocol

from node.errors import Invalid, quoted
from node.system import disk


class Destination(Protocol):
    def ids(self) -> list[str]: ...

    def staging(self, id: str, name: str, scratch: Path) -> Path:
        """Where to write a file that is then passed to `put`."""

    def put(self, id: str, name: str, source: Path) -> None:
        """The file appears whole or not at all."""

    def fetch(self, id: str, name: str, scratch: Path) -> Path | None:
        """A local file to read, which may be `scratch`; None when the backup has no such file."""

    def remove(self, id: str, manifest: str) -> None:
        """The manifest goes first, so that what is left of a backup never counts as one."""


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def ids(self) -> list[str]:
        return [entry.name for entry in self._root.iterdir() if entry.is_dir()] if self._root.exists() else []

    def staging(self, id: str, name: str, scratch: Path) -> Path:
        # In place, so that a backup needs no room on the home's disk.
        path = self._root / id / f"{name}.partial"
        disk.make_private_folder(path.parent)
        return path

    def put(self, id: str, name: str, source: Path) -> None:
        partial = self.staging(id, name, source)
        if source != partial:
            disk.copy_private(source, partial)
        partial.rename(self._root / id / name)
        disk.sync(partial.parent)

    def fetch(self, id: str, name: str, scratch: Path) -> Path | None:
        path = self._root / id / name
        return path if path.is_file() else None

    def remove(self, id: str, manifest: str) -> None:
        if (folder := self._root / id).exists():
            (folder / manifest).unlink(missing_ok=True)
            disk.sync(folder)
            shutil.rmtree(folder)


def open_destination(address: str, aws: dict[str, str]) -> Destination:
    if address.startswith("s3://"):
        try:
            from node.backup.bucket import Bucket
        except ModuleNotFoundError:
            raise Invalid(
                "Backups to S3 need the `cloud` extra, which is not installed.",
                "pip install obstore, and restart the node.",
                code="missing_extra",
            ) from None
        return Bucket(address, aws)
    if not address.startswith("/") or "\0" in address:
        raise Invalid(
            f"{quoted(address)} is not a place for backups.", "Give an absolute folder or s3://bucket/prefix."
        )
    return Folder(Path(address))
