"""Backups, compaction, verification and chunks."""

from msgspec import Struct

from node.wire.base import Fields, Positive, Reply, Strict
from node.wire.rows import Rejection, Time
from node.wire.schemas import SchemaRef


class BackupPlace(Strict):
    """`destination` is an absolute folder or s3://bucket/prefix; `aws` holds the caller's variables for S3.

    With no destination, it is that of config.toml, and the variables are the node's own.
    """

    destination: str | None = None
    aws: dict[str, str] = {}


class BackupRef(BackupPlace):
    """`identity` is the text of an age key file."""

    id: str | None = None
    identity: str | None = None


class CreateBackup(BackupPlace):
    keep: Positive | None = None
    recipient: str | None = None


class BackupInfo(Struct):
    id: str
    created_at: str
    home: str
    rows: int
    bytes: int
    files: int
    recipient: str | None


class BackupCreated(Reply):
    backup: BackupInfo
    removed: list[str]


class Backups(Reply):
    """`incomplete` names backups that have no readable manifest, and so do not count."""

    backups: list[BackupInfo]
    incomplete: list[str]


class BackupsVerified(Reply):
    """`checksums_only` names the encrypted backups that were not opened, since no identity was given."""

    problems: dict[str, list[str]]
    checksums_only: list[str]


class ScheduledBackup(Struct, kw_only=True):
    """`failures` are since the last success. `next_run_secs` is null until a new home has a schema, and until a
    restored one is resumed.
    """

    destination: str
    schedule: str
    encrypted: bool
    next_run_secs: int | None
    overdue_secs: int
    failures: int
    last_error: str | None


class Restored(Reply):
    backup: BackupInfo
    rows_overdue: int
    notes: list[str]
    paused: bool = True


class Compact(Strict):
    dry_run: bool = False


class Compacted(Reply):
    """In a dry run, `bytes_after` is an estimate."""

    bytes_before: int
    bytes_after: int
    dry_run: bool


class Verified(Reply):
    rows: int
    chunks: int
    problems: list[str]


class PutChunks(SchemaRef):
    hash: str | None
    samples: list[Fields]


class ChunksPut(Reply):
    chunks: int = 0
    unchanged: int = 0
    samples: int = 0
    already_expired: int = 0
    bytes: int = 0
    rejections: list[Rejection] = []


class ChunkSpan(SchemaRef):
    hash: str | None
    since: Time | None = None
    until: Time | None = None


class ListChunks(ChunkSpan):
    cursor: str | None = None


class ChunkRef(Struct):
    range: str
    hour: int
    first_us: int


class ChunksListed(Reply):
    """In order of their last samples. `since` and `until` come back as fixed times."""

    chunks: list[ChunkRef]
    since: str
    until: str
    next_cursor: str | None


class ReadChunk(ChunkSpan, kw_only=True):
    range: str


class ChunkSamples(Reply):
    times_us: list[int]
    samples: list[Fields]
