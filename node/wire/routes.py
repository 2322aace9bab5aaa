"""The table of operations, which both the client and the server follow."""

from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

from node.wire import deleting, disk, lines, retention, rows, schemas, stats, status
from node.wire.base import Nothing, Reply

Request = TypeVar("Request", bound=Struct)
Response = TypeVar("Response", bound=Struct)

# A "read" changes nothing in the home, so it needs no lock and is safe to repeat.
Access = Literal["read", "write"]
# The threads that serve a route. "loop" is none, for work that takes less time than a thread would. "rows" is for
# writes of rows, and "control" for what an operator must be able to do however busy the node is.
Pool = Literal["loop", "read", "rows", "operate", "control"]


class Route(Generic[Request, Response]):
    def __init__(
        self,
        line: str,
        request: type[Request],
        reply: type[Response],
        access: Access,
        *,
        pool: Pool | None = None,
        atomic: bool = False,
        needs_home: bool = False,
        about_daemon: bool = False,
    ) -> None:
        self.method, self.path = line.split()
        self.request = request
        self.reply = reply
        self.access = access
        self.pool: Pool = pool or ("read" if access == "read" else "operate")
        # An error means that nothing was changed, so a client may repeat it when the node says that it is stopping.
        self.atomic = atomic
        # Its success on a home that does not exist would hide a mistyped path.
        self.needs_home = needs_home
        # Its reply says whether a daemon runs, so it must not be answered in the place of one that has no socket.
        self.about_daemon = about_daemon


AnyRoute = Route[Any, Any]

HEALTH = Route("GET /api/health", Nothing, status.Health, "read", pool="loop")
# This route is only for LastDB's apps.
IDENTITY = Route("GET /api/system/auto-identity", Nothing, Reply, "write", pool="loop")
NODE_INFO = Route("GET /api/system/node", Nothing, status.NodeInfo, "read", pool="loop", about_daemon=True)
STOP = Route("POST /api/system/stop", Nothing, status.NodeInfo, "read", pool="loop", about_daemon=True)
ACTIVITIES = Route("GET /api/system/activities", Nothing, status.Activities, "read", pool="loop")
STATUS = Route("GET /api/status", Nothing, status.StatusReply, "read", pool="control", about_daemon=True)

DECLARE = Route("POST /api/apps/declare-schema", schemas.Declare, schemas.Declared, "write")
SCHEMAS = Route("GET /api/schemas", schemas.ListSchemas, schemas.Schemas, "read")
SCHEMA = Route("GET /api/schema", schemas.SchemaRef, schemas.SchemaReply, "read")
ADD_FIELD = Route("POST /api/db/add-field", schemas.AddField, schemas.SchemaReply, "write")
TRUNCATE = Route("POST /api/db/truncate", schemas.Empty, schemas.Emptied, "write")
DROP = Route("POST /api/db/drop", schemas.Empty, schemas.Emptied, "write")

MUTATE = Route("POST /api/mutation", rows.Mutation, rows.Mutated, "write", pool="rows", atomic=True)
MUTATE_BATCH = Route(
    "POST /api/mutations/batch", rows.MutationBatch, rows.BatchMutated, "write", pool="rows", atomic=True
)
DELETE = Route("POST /api/db/delete", deleting.Delete, deleting.Deleted, "write")
IMPORT = Route("POST /api/import", rows.Import, rows.Imported, "write", pool="rows")
WRITE_LINES = Route("POST /api/lines", lines.WriteLines, lines.LinesWritten, "write", pool="rows")
GET = Route("POST /api/get", rows.Get, rows.Got, "read", pool="loop")
QUERY = Route("POST /api/query", rows.Query, rows.Page, "read")
LIST_KEYS = Route("GET /api/list", rows.ListKeys, rows.Listed, "read")
EXPORT = Route("POST /api/export", rows.Export, rows.Exported, "read")
STATS = Route("POST /api/stats", stats.Stats, stats.StatsReply, "read")
PARTITIONS = Route("GET /api/partitions", stats.ListPartitions, stats.Partitions, "read")
LEDGER = Route("GET /api/db/delete-ledger", rows.ReadAudit, rows.LedgerReply, "read")
CHANGES = Route("GET /api/db/change-log", rows.ReadAudit, rows.ChangeLog, "read")

RETENTION = Route("POST /api/db/schema-retention", retention.Retention, retention.RetentionReply, "write")
POLICY = Route("GET /api/db/schema-retention", schemas.SchemaRef, retention.RetentionReply, "read")
POLICIES = Route("GET /api/db/policies", Nothing, retention.Policies, "read")
APPLY = Route("POST /api/db/policies", retention.Apply, retention.Applied, "write")
PAUSE = Route("POST /api/db/pause", retention.Pause, retention.Paused, "write", pool="control")
PIN = Route("POST /api/db/pin", retention.SetPin, retention.Pinned, "write")
EXPLAIN = Route("POST /api/db/explain", retention.Explain, retention.Explanation, "read")
SWEEP = Route("POST /api/db/sweep", retention.Sweep, retention.Swept, "write", needs_home=True)

BACKUP = Route("POST /api/backup/create", disk.CreateBackup, disk.BackupCreated, "write", needs_home=True)
LIST_BACKUPS = Route("POST /api/backup/list", disk.BackupRef, disk.Backups, "read")
VERIFY_BACKUPS = Route("POST /api/backup/verify", disk.BackupRef, disk.BackupsVerified, "read")
RESTORE = Route("POST /api/backup/restore", disk.BackupRef, disk.Restored, "write")
COMPACT = Route("POST /api/db/compact", disk.Compact, disk.Compacted, "write", needs_home=True)
VERIFY = Route("GET /api/db/verify", Nothing, disk.Verified, "read", needs_home=True)
PUT_CHUNKS = Route("POST /api/chunks/put", disk.PutChunks, disk.ChunksPut, "write", pool="rows")
LIST_CHUNKS = Route("POST /api/chunks/list", disk.ListChunks, disk.ChunksListed, "read")
READ_CHUNK = Route("POST /api/chunks/read", disk.ReadChunk, disk.ChunkSamples, "read")

# These two answer with a stream and with plain text, and only over the socket.
FOLLOW_PATH = "/api/follow"
METRICS_PATH = "/metrics"
