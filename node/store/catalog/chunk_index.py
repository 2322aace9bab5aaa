"""The list of chunk files. A file is listed before it is written and until after it is removed."""

from msgspec import Struct

from node.store.engine.session import Session


class ChunkFile(Struct, frozen=True):
    name: str
    bytes: int
    sha256: str


def add_orphaned(session: Session, files: list[ChunkFile]) -> None:
    session.run_many(
        "INSERT OR IGNORE INTO chunk_files VALUES (?, ?, ?, 1)", [(f.name, f.bytes, f.sha256) for f in files]
    )


def attach(session: Session, name: str) -> None:
    """In the transaction that writes its manifest row."""
    session.run("UPDATE chunk_files SET loose = 0 WHERE name = ?", (name,))


def find(session: Session, name: str) -> ChunkFile:
    return ChunkFile(*session.one("SELECT name, bytes, sha256 FROM chunk_files WHERE name = ?", (name,)))


def attached(session: Session, after: str = "", limit: int = -1) -> list[ChunkFile]:
    sql = "SELECT name, bytes, sha256 FROM chunk_files WHERE name > ? AND NOT loose ORDER BY name LIMIT ?"
    return [ChunkFile(*found) for found in session.all(sql, (after, limit))]


def is_attached(session: Session, name: str) -> bool:
    return bool(session.one("SELECT NOT loose FROM chunk_files WHERE name = ?", (name,)))


def is_listed(session: Session, name: str) -> bool:
    return bool(session.one("SELECT 1 FROM chunk_files WHERE name = ?", (name,)))


def loose(session: Session, limit: int) -> list[str]:
    return [name for (name,) in session.all("SELECT name FROM chunk_files WHERE loose LIMIT ?", (limit,))]


def mark_going(session: Session, names: list[str]) -> None:
    """A real change, so that a durable commit of it also puts the earlier erasures on disk."""
    session.run_many("UPDATE chunk_files SET loose = loose + 1 WHERE name = ? AND loose", [(n,) for n in names])


def remove(session: Session, names: list[str]) -> None:
    session.run_many("DELETE FROM chunk_files WHERE name = ? AND loose", [(name,) for name in names])


def total_bytes(session: Session) -> int:
    return int(session.one("SELECT value FROM meta WHERE name = 'chunk_bytes'"))
