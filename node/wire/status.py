"""What the node says about itself."""

from typing import Literal

from msgspec import Struct

from node.wire.base import Reply
from node.wire.disk import ScheduledBackup
from node.wire.policy import Settings
from node.wire.retention import UndoWindow

State = Literal["idle", "progressing", "waiting", "paused", "disabled", "failing", "stalled"]


class PolicyStatus(Struct, kw_only=True):
    """`backlog` stops at 10,000, and `backlog_more` then says that there is more."""

    state: State
    reason: str | None
    ttl_seconds: int | None
    policy: Settings | None
    rows: int
    backlog: int
    backlog_more: bool
    lag_secs: int
    passes: int
    rows_reaped: int
    batches: int
    failures: int
    exclusive_hold_us: int
    max_hold_us: int
    p99_hold_us: int
    next_run_secs: int | None
    last_error: str | None
    rows_undated: int
    rows_far_ahead: int
    pins: int
    undo: UndoWindow | None = None


class LocalRetention(Struct, kw_only=True):
    enabled: bool
    paused: bool
    passes: int
    rows_reaped: int
    failures: int
    settled: bool
    in_flight: bool
    skipped_backup: int
    clock_step_secs: int | None
    clock_wait_secs: int | None = None
    policies: dict[str, PolicyStatus]
    system: dict[str, PolicyStatus]
    proposals: dict[str, Settings]


class Disk(Struct, kw_only=True):
    live_bytes: int
    reclaimable_bytes: int
    wal_bytes: int
    chunk_bytes: int
    free_bytes: int
    full: bool

    @property
    def total_bytes(self) -> int:
        return self.live_bytes + self.reclaimable_bytes + self.wal_bytes + self.chunk_bytes


class LastBackup(Struct):
    id: str
    at: str
    destination: str


class Usage(Struct):
    """What a schema stores, and how that changed over the last day. `bytes` are on disk, with its chunk files."""

    rows: int
    bytes: int
    rows_gained: int
    bytes_gained: int


class Growing(Usage):
    """A schema that keeps growing, and whose rows have no lifetime."""

    schema: str


class Trends(Struct):
    """Evenly spaced health samples over at most the last day, oldest first."""

    span_secs: int = 0
    disk_bytes: list[int] = []
    rows: list[int] = []
    writes_per_sec: list[float] = []
    memory_bytes: list[int] = []


class Status(Struct, kw_only=True):
    running: bool
    pid: int | None
    version: str
    home: str
    now: str
    uptime_secs: int | None
    local_retention: LocalRetention
    disk: Disk
    backup_running: bool
    last_backup: LastBackup | None
    scheduled_backup: ScheduledBackup | None = None
    schemas: dict[str, Usage]
    growing: list[Growing]
    trends: Trends


class StatusReply(Reply):
    status: Status


class Health(Reply):
    status: str = "ok"


class NodeInfo(Reply):
    running: bool
    pid: int
    sweep_enabled: bool


class Activity(Struct):
    """Long work under way. `total` is null when it is not known."""

    name: str
    done: int = 0
    total: int | None = None


class Activities(Reply):
    activities: list[Activity]
