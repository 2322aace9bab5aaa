"""The list of chunk files. A file is listed before it is written and until after it is removed."""

from msgspec import Struct

from node.store.engine.session import Session


class ChunkFile(Struct, frozen=True):
    """An orphaned file has no manifest row, because that has been erased or is not written yet."""

    name: str
    bytes: int
    sha256: str
    orphaned: bool = False


def add_orphaned(session: Session, files: list[ChunkFile]) -> None:
    session.run_many(
        "INSERT OR IGNORE INTO chunk_files VALUES (?, ?, ?, 1)", [(f.name, f.bytes, f.sha256) for f in files]
    )


def find(session: Session, name: str) -> ChunkFile | None:
    found = session.one("SELECT name, bytes, sha256, orphaned > 0 FROM chunk_files WHERE name = ?", (name,))
    return ChunkFile(*found) if found else None


def attached(session: Session, after: str = "", limit: int = -1) -> list[ChunkFile]:
    sql = "SELECT name, bytes, sha256 FROM chunk_files WHERE name > ? AND NOT orphaned ORDER BY name LIMIT ?"
    return [ChunkFile(*found) for found in session.all(sql, (after, limit))]


def orphaned(session: Session, limit: int) -> list[str]:
    return [name for (name,) in session.all("SELECT name FROM chunk_files WHERE orphaned LIMIT ?", (limit,))]


def condemn(session: Session, names: list[str]) -> None:
    """Change the entries of files about to be removed, so that a durable commit has something to sync."""
    session.run_many(
        "UPDATE chunk_files SET orphaned = orphaned + 1 WHERE name = ? AND orphaned", [(n,) for n in names]
    )


def remove(session: Session, names: list[str]) -> None:
    session.run_many("DELETE FROM chunk_files WHERE name = ? AND orphaned", [(name,) for name in names])


def total_bytes(session: Session) -> int:
    return int(session.one("SELECT value FROM meta WHERE name = 'chunk_bytes'"))
