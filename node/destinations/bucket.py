"""A destination in S3-compatible storage."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from node.destinations.s3_settings import store_arguments
from node.errors import Unavailable

_PART_BYTES = 5 * 1024 * 1024  # the least that S3 takes
_MOST_PARTS = 9_000  # S3 allows 10,000
_PARTS_AT_ONCE = 2


class Bucket:
    def __init__(self, address: str, variables: dict[str, str]) -> None:
        self.address = address
        bucket, _, prefix = address.removeprefix("s3://").partition("/")
        with self._explaining():
            self._store = S3Store(bucket, prefix=prefix.strip("/") or None, **store_arguments(variables))

    def folders(self) -> list[str]:
        with self._explaining():
            return list(obstore.list_with_delimiter(self._store)["common_prefixes"])

    def staging(self, folder: str, name: str, scratch: Path) -> Path:
        return scratch

    def put(self, folder: str, name: str, source: Path | bytes) -> None:
        size = len(source) if isinstance(source, bytes) else source.stat().st_size
        part_bytes = max(_PART_BYTES, size // _MOST_PARTS)
        with self._explaining():
            obstore.put(self._store, f"{folder}/{name}", source, chunk_size=part_bytes, max_concurrency=_PARTS_AT_ONCE)

    def has(self, folder: str, name: str) -> bool:
        return self._size(f"{folder}/{name}") is not None

    def open(self, folder: str, name: str, scratch: Path | None = None) -> IO[bytes] | None:
        if (size := self._size(path := f"{folder}/{name}")) is None:
            return None
        with ExitStack() as on_failure:
            file = on_failure.enter_context(tempfile.TemporaryFile(dir=scratch))
            # The time limit covers a whole response, so a large file comes in ranges.
            for start in range(0, size, _PART_BYTES):
                with self._explaining():
                    part = obstore.get_range(self._store, path, start=start, end=min(start + _PART_BYTES, size))
                file.write(part)
            file.seek(0)
            on_failure.pop_all()
        return file

    def remove(self, folder: str, name: str) -> None:
        if self.has(folder, name):  # so that credentials which may not delete fail only when there is need to
            with self._explaining():
                obstore.delete(self._store, f"{folder}/{name}")

    def remove_partial(self, folder: str, name: str) -> None:
        """Only the bucket's lifecycle rule can clear an incomplete upload, since obstore cannot list them."""

    def remove_folder(self, folder: str) -> None:
        with self._explaining():
            for page in obstore.list(self._store, f"{folder}/", chunk_size=1000):
                obstore.delete(self._store, [item["path"] for item in page])

    def _size(self, path: str) -> int | None:
        with self._explaining():
            try:
                return obstore.head(self._store, path)["size"]
            except FileNotFoundError:
                return None

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            raise Unavailable(
                f"{self.address} failed: {_cause(error)}",
                "Check the bucket, the network and the AWS_* variables, then try again.",
                code="storage_error",
            ) from error


def _cause(error: Exception) -> str:
    """S3's own reason comes last in obstore's text, after so much else that it would be cut off."""
    text = " ".join(str(error).partition("Debug source")[0].split())
    return (": ".join(re.findall(r"<(?:Code|Message)>([^<]+)", text)) or text)[:400]
