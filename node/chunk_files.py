"""Reading a chunk file."""

import hashlib
from pathlib import Path

import msgspec
from msgspec import Struct

from node.errors import Conflict
from node.store import ChunkFile, StoreReader
from node.wire.base import Fields


class Content(Struct):
    """What a chunk file holds, as JSON under zstd."""

    times_us: list[int]
    samples: list[Fields]


def read(store: StoreReader, folder: Path, file: ChunkFile) -> bytes | None:
    """None when its manifest has been erased meanwhile."""
    try:
        packed = (folder / file.name).read_bytes()
    except FileNotFoundError:
        with store.reading() as tx:
            if (listed := tx.chunk_file(file.name)) is None or listed.orphaned:
                return None
        raise _damaged(folder / file.name, "is missing") from None
    if hashlib.sha256(packed).hexdigest() != file.sha256:
        raise _damaged(folder / file.name, "does not match its checksum")
    return packed


def unpack(packed: bytes) -> Content:
    import zstandard

    return msgspec.json.decode(zstandard.decompress(packed), type=Content)


def _damaged(path: Path, how: str) -> Conflict:
    return Conflict(
        f"The chunk {path} {how}.",
        "Copy it back from a backup, or delete its manifest row.",
        code="damaged_chunk",
    )
