"""A destination on a file system."""

import shutil
from pathlib import Path
from typing import IO

from node.system import disk


class Folder:
    def __init__(self, address: str) -> None:
        self.address = address
        self._root = Path(address)

    def folders(self) -> list[str]:
        return [entry.name for entry in self._root.iterdir() if entry.is_dir()] if self._root.exists() else []

    def staging(self, folder: str, name: str, scratch: Path) -> Path:
        # In place, so that it needs no room on the home's disk.
        disk.make_private_folder((partial := self._partial(folder, name)).parent)
        return partial

    def put(self, folder: str, name: str, source: Path | bytes) -> None:
        partial = self.staging(folder, name, Path())
        if isinstance(source, bytes):
            disk.write_private(partial, source)
        elif source != partial:
            disk.copy_private(source, partial)
        partial.rename(self._root / folder / name)
        disk.sync(partial.parent)

    def has(self, folder: str, name: str) -> bool:
        if found := (path := self._root / folder / name).is_file():
            disk.sync(path.parent)  # whoever renamed it may have been killed before this step
        return found

    def open(self, folder: str, name: str, scratch: Path | None = None) -> IO[bytes] | None:
        path = self._root / folder / name
        return path.open("rb") if path.is_file() else None

    def remove(self, folder: str, name: str) -> None:
        if (path := self._root / folder / name).exists():
            path.unlink()
            disk.sync(path.parent)

    def remove_partial(self, folder: str, name: str) -> None:
        self._partial(folder, name).unlink(missing_ok=True)

    def remove_folder(self, folder: str) -> None:
        if (self._root / folder).exists():
            shutil.rmtree(self._root / folder)

    def _partial(self, folder: str, name: str) -> Path:
        # Query engines that read a whole folder skip the names that begin with a dot.
        path = self._root / folder / name
        return path.with_name(f".{path.name}.partial")
